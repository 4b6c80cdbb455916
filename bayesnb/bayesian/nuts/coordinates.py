"""Changes of coordinates under which the posterior is nearly standard normal.

Each function takes standard coordinates to one of the model's variables, and also returns the log Jacobian, so
the posterior is exactly the model's whatever ``reference`` holds. A good reference only makes NUTS quick.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesnb.bayesian.nuts.densities import Covariance
from bayesnb.bayesian.nuts.matrices import (
    applied,
    applied_to_many,
    cholesky,
    diagonal,
    lower_inverse,
    strictly_lower,
    times,
)


class Frame(NamedTuple):
    """A guess Q Qᵀ at a covariance (G, B, b, b). Q's columns are the eigenvectors of the guessed correlation,
    the narrowest first, scaled; ``lengths`` are their eigenvalues."""

    basis: Any
    basis_inverse: Any
    log_det: Any
    lengths: Any
    leverage: Any  # (G, B, b): how much harder than usual the data resist a change of one column's scale alone.


class Information(NamedTuple):
    """What the likelihood says of F in Σ = Q F Fᵀ Qᵀ, near F = I."""

    rows: Any  # (G, B): the sample size that it is worth
    curvature: Any  # (G, B, b, b): of each entry of F
    slope: Any  # (G, B, b): along each log Fⱼⱼ


def zero_sum(u: Array) -> Array:
    """K − 1 coordinates, turned into the plane of K numbers that sum to zero."""
    plane = np.linalg.svd(np.ones((1, len(u) + 1)))[2][1:]
    return u @ plane


def lkj_covariance(
    u: dict[str, Array], frame: Frame, information: Information, concentration: Any, scale_sd: Any, of_rows: bool
) -> tuple[Covariance, Array]:
    """Σ = T Q F Fᵀ Qᵀ T, with F lower triangular and T diagonal, under an LKJ prior.

    LKJ(η) is the correlation of a Wishart with m = b − 1 + 2η degrees of freedom, and Bartlett's decomposition
    makes the entries of a Wishart's F independent. If Σ is the covariance ``of_rows``, their likelihood is
    inverse-Wishart, and the entries of F⁻¹ are the independent ones. Each is scaled for prior and data together.
    """
    b = frame.lengths.shape[-1]
    scale_precision = 1 / scale_sd**2
    m = b - 1 + 2 * concentration if b > 1 else scale_precision / 2
    prior_precision = m * frame.lengths[..., :, None]
    precision = prior_precision + information.curvature
    below = np.tri(b, k=-1)

    # One Newton step to the mode of each log Fⱼⱼ. An entry off the diagonal that the data pin down gives a
    # degree of freedom back to the two diagonal entries that it lies between.
    own = diagonal(precision)
    pinned = below * information.curvature / precision
    df = m - np.arange(b) + information.slope + diagonal(information.curvature) + pinned.sum(-1) + pinned.sum(-2)
    df = (df + jnp.sqrt(df**2 + 4)) / 2
    width = jax.lax.rsqrt(2 * df)
    excess = width * u["diagonal"]
    log_diagonal = jnp.log(df / own) / 2 + excess
    pivots = jnp.exp(log_diagonal)
    log_jacobian = jnp.sum(jnp.log(width) + (b + 1 - np.arange(b)) * log_diagonal) + (b + 1) / 2 * frame.log_det.sum()
    if b == 1:
        root = frame.basis * pivots[..., None]
        return Covariance(root, 1 / root, frame.log_det + 2 * log_diagonal[..., 0]), log_jacobian

    lower = strictly_lower(u["lower"], b)
    if of_rows:
        precision = prior_precision * (pivots[..., :, None] * pivots[..., None, :]) ** 2 + information.curvature
        inverse = jax.lax.rsqrt(precision) * lower + np.eye(b) / pivots[..., None]
        factor = lower_inverse(inverse)
        log_jacobian += (b - 1) * log_diagonal.sum()
    else:
        size = excess.mean(axis=-1)[..., None, None]  # So that all of F grows together.
        factor = jnp.exp(size) * jax.lax.rsqrt(precision) * lower + np.eye(b) * pivots[..., None]
        inverse = lower_inverse(factor)
        log_jacobian += below.sum() * size.sum()
    log_jacobian -= jnp.sum(below * jnp.log(precision)) / 2
    root = times(frame.basis, factor)

    # With few rows the scales are far less certain than the correlations, and moving one would take a
    # concerted change of F. T does it alone. Its coordinates are extra: given Σ they are normal, so they
    # integrate to one, and their share ω of each log scale's variance v leaves them independent of F.
    rows = information.rows[..., None]
    v = 1 / (2 * rows + scale_precision)
    omega = m / (m + rows + 1) / (1 + frame.leverage * rows * v)
    log_t = jnp.sqrt(omega * v) * u["scale"]
    rest = jnp.log(jnp.sum(root**2, axis=-1) / jnp.sum(frame.basis**2, axis=-1)) / 2
    extra = jnp.sqrt(1 - omega) * u["scale"] - jnp.sqrt(omega / ((1 - omega) * v)) * rest
    log_jacobian += jnp.sum((b + 1) * log_t - (extra**2 + jnp.log(1 - omega)) / 2)

    t = jnp.exp(log_t)
    whitener = times(inverse, frame.basis_inverse) / t[..., None, :]
    log_det = frame.log_det + 2 * (log_diagonal + log_t).sum(axis=-1)
    return Covariance(t[..., None] * root, whitener, log_det), log_jacobian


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
    log_det_c = jnp.log(diagonal(c)).sum(axis=-1)
    log_det = 2 * (log_det_c - log_diagonal.sum(axis=-1))
    log_jacobian = (b + 1) * jnp.sum(log_det - log_det_c) + jnp.sum((np.arange(b) + 2) * log_diagonal + jnp.log(width))
    return Covariance(times(c, lower_inverse(bartlett)), times(bartlett, lower_inverse(c)), log_det), log_jacobian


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
    u: Array, frequency: Array, df: Array, columns: Array, distance: Array, shift: Array
) -> tuple[Array, Array]:
    """Given all else, a Student-t row's weight is Gamma((df + columns) / 2, (df + distance) / 2).

    ``shift`` (K,) moves a class's weights along with the size of its covariance. Padding is standard normal.
    The weights are returned as logarithms.
    """
    real, shape = frequency > 0, df + columns
    log_sd = jnp.log(2 / shape)[:, None] / 2
    sd = jnp.exp(log_sd) * jax.lax.rsqrt(jnp.where(real, frequency, 1.0))
    log_weight = shift[:, None] - 2 * log_sd - jnp.log((df[:, None] + distance) / 2) + sd * (u - sd / 2)
    return log_weight, jnp.where(real, log_sd, -(u**2) / 2)


def gaps(u: Array, real: Array, mean: Array, root: Array) -> tuple[Array, Array]:
    """Each of P rows' m missing cells, about normal with this ``mean`` (m, P) and covariance ``root`` (m, m, P).
    The Jacobian is constant. Padding is standard normal."""
    return mean + applied_to_many(root, u), jnp.where(real, 0.0, -(u**2) / 2)
