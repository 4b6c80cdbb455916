"""Changes of coordinates under which the posterior is nearly standard normal.

Each function takes standard coordinates to one of the model's variables, and also returns the log Jacobian, so
the posterior is exactly the model's whatever the approximation holds. A good one only makes NUTS quick.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesnb.bayesian.nuts.densities import Covariance
from bayesnb.bayesian.nuts.matrices import applied, applied_to_many, cholesky, lower_inverse, strictly_lower

_BEND = 0.03  # (x + √(x² + this)) / 2 is always positive, and is near x above 0.25, as the cube roots nearly all are.


class Frame(NamedTuple):
    """A guess Q Qᵀ at a covariance (G, B, b, b). Q's columns are the eigenvectors of the guessed correlation,
    the narrowest first, scaled; ``lengths`` are their eigenvalues."""

    basis: Any
    basis_inverse: Any
    log_det: Any
    lengths: Any
    leverage: Any  # (G, B, b): the extra curvature of the likelihood when one column's scale changes alone.
    log_scale: Any  # (G, B, b)


def zero_sum(u: Array) -> Array:
    """K − 1 coordinates, turned into the plane of K numbers that sum to zero."""
    plane = np.linalg.svd(np.ones((1, len(u) + 1)))[2][1:]
    return u @ plane


def lkj_covariance(
    u: dict[str, Array], frame: Frame, tuning: Array, own_rows: tuple[Any, Any] | None
) -> tuple[Covariance, Array, Array]:
    """Σ = T Q F Fᵀ Qᵀ T, with F lower triangular and T diagonal, under an LKJ prior; its log scales; and the log
    Jacobian, column by column.

    LKJ(η) is the correlation of a Wishart with m = b − 1 + 2η degrees of freedom, and Bartlett's decomposition
    makes the entries of a Wishart's F independent. If Σ is the covariance of its ``own_rows``, given as m and their
    curvature, their likelihood is inverse-Wishart, and the entries of F⁻¹ are the independent ones. Each is scaled
    for prior and data together, by ``approximation.tuning``.
    """
    b = frame.lengths.shape[-1]
    centre, log_width, _, log_gain, _, log_rest = (tuning[..., i] for i in range(6))
    widths = jnp.exp(tuning)
    width, t_width, gain, pull = (widths[..., i] for i in range(1, 5))
    excess = width * u["diagonal"]
    log_diagonal = centre + excess
    pivots = jnp.exp(log_diagonal)
    log_jacobian = log_width + (b + 1 - np.arange(b)) * log_diagonal
    if b == 1:
        root = frame.basis * pivots[..., None]
        log_scale = frame.log_scale + log_diagonal
        return Covariance(root, 1 / root, 2 * log_scale[..., 0]), log_scale, log_jacobian

    lower = strictly_lower(u["lower"], b)
    if own_rows:
        m, curvature = own_rows
        precision = m * frame.lengths[..., :, None] * (pivots[..., :, None] * pivots[..., None, :]) ** 2 + curvature
        inverse = jax.lax.rsqrt(precision) * lower + np.eye(b) / pivots[..., None]
        factor = lower_inverse(inverse)
        log_jacobian += (b - 1) * log_diagonal - jnp.sum(np.tri(b, k=-1) * jnp.log(precision), axis=-1) / 2
    else:
        size = jnp.exp(excess.mean(axis=-1))[..., None, None]  # So that all of F grows together.
        factor = size * widths[..., 6:] * lower + np.eye(b) * pivots[..., None]
        inverse = lower_inverse(factor)
        log_jacobian += (b - 1) / 2 * excess + log_rest

    # With few rows the scales are far less certain than the correlations, and changing one would
    # need many entries of F to move together. T changes one scale with one coordinate. Its coordinates are auxiliary:
    # given Σ they are normal, so they integrate to one.
    log_t = t_width * u["scale"]
    t = jnp.exp(log_t)
    root = t[..., None] * (frame.basis @ factor)
    log_scale = jnp.log(jnp.sum(root * root, axis=-1)) / 2
    extra = gain * u["scale"] - pull * (log_scale - frame.log_scale)
    log_jacobian += (b + 1) * log_t + log_gain - extra * extra / 2
    whitener = inverse @ frame.basis_inverse / t[..., None, :]
    return Covariance(root, whitener, frame.log_det + 2 * (log_diagonal + log_t).sum(axis=-1)), log_scale, log_jacobian


def inverse_wishart_covariance(u: dict[str, Array], df: Array, scatter: Array) -> tuple[Covariance, Array]:
    """Σ = L Lᵀ for L = C A⁻¹ and C Cᵀ = scatter. If Σ is InverseWishart(df, scatter), then A's entries below the
    diagonal are standard normal, and each on it is a chi variable."""
    b = scatter.shape[-1]
    chi_df = df[..., None] - np.arange(b)[::-1]
    width = jax.lax.rsqrt(2 * chi_df)
    log_diagonal = jnp.log(chi_df) / 2 + width * u["diagonal"]
    bartlett = jnp.exp(log_diagonal)[..., None] * np.eye(b)
    if b > 1:
        bartlett += strictly_lower(u["lower"], b)
    c = cholesky(scatter)
    log_det_c = jnp.log(jnp.linalg.diagonal(c)).sum(axis=-1)
    log_det = 2 * (log_det_c - log_diagonal.sum(axis=-1))
    log_jacobian = (b + 1) * jnp.sum(log_det - log_det_c) + jnp.sum((np.arange(b) + 2) * log_diagonal + jnp.log(width))
    return Covariance(c @ lower_inverse(bartlett), bartlett @ lower_inverse(c), log_det), log_jacobian


def class_mean(
    noise: Array, axes: Array, variance: Array, centre: Array, rows: Array, prior_sd: Any
) -> tuple[Array, Array]:
    """A mean (K, B, b) under a Normal(0, prior_sd) prior, from ``rows`` rows around ``centre``.

    Along the class's principal ``axes``, one row has the given ``variance``, and so does ``noise``.
    """
    precision = rows[..., None] + variance / prior_sd**2
    along = rows[..., None] / precision * applied(axes.mT, centre) + noise * jax.lax.rsqrt(precision)
    return applied(axes, along), -jnp.log(precision).sum() / 2


def row_weights(
    u: Array, frequency: Array, df: Array, columns: Array, distance: Array, shift: Array, stretch: Array
) -> tuple[Array, Array]:
    """Given all else, a Student-t row's weight is Gamma((df + columns) / 2, (df + distance) / 2). The cube root of
    that is very nearly normal (Wilson and Hilferty, 1931), where the skew of a logarithm would shorten NUTS's steps.

    A class's weights also move together: by ``shift`` (K,) in logs, and ``stretch`` (K,) times as freely as
    independent ones would. Padding is standard normal. The Jacobian is that of the weights' logarithms.
    """
    real = frequency > 0
    together = jnp.sqrt(frequency / (frequency.sum(axis=1, keepdims=True) + 1e-300))
    stretched = u + together * ((stretch - 1) * jnp.sum(together * u, axis=1))[:, None]
    shape = (df + columns)[:, None] / 2
    sd = jax.lax.rsqrt(shape * jnp.where(real, frequency, 1.0)) / 3
    normal = 1 + sd * (stretched - sd)
    square = normal * normal + _BEND
    root = (normal + jnp.sqrt(square)) / 2
    weight = jnp.exp(shift)[:, None] * 2 * shape / (df[:, None] + distance) * root**3
    log_jacobian = together**2 * jnp.log(stretch)[:, None] - jnp.where(real, jnp.log(shape * square), u**2) / 2
    return weight, log_jacobian


def gaps(u: Array, real: Array, mean: Array, root: Array) -> tuple[Array, Array]:
    """Each of P rows' m missing cells, about normal with this ``mean`` (m, P) and covariance ``root`` (m, m, P).
    The Jacobian is constant. Padding is standard normal."""
    return mean + applied_to_many(root, u), jnp.where(real, 0.0, -(u**2) / 2)
