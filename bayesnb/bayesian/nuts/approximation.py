"""A rough approximation to the posterior, made in NumPy, from which the sampler's coordinates are chosen."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesnb.bayesian.nuts.coordinates import Frame
from bayesnb.bayesian.nuts.likelihood import Data, PaddedRows
from bayesnb.core.arrays import Floats, cholesky, diagonal, lower_inverse, outer

_OFFSETS = np.array([-3.0, -1.2, 0.0, 1.2, 3.0])  # Of a log hyperparameter from its centre: to 2 prior sds.
_REACH = 4.0  # Offsets are squashed by x / √(x² + 4²), so that a polynomial in them stays bounded.
_SQUASHED = _OFFSETS / np.hypot(_OFFSETS, _REACH)
NODES = np.reshape(np.meshgrid(_OFFSETS, _OFFSETS, indexing="ij"), (2, -1, 1, 1))


class Information(NamedTuple):
    """A quadratic approximation to the log likelihood of F in Σ = Q F Fᵀ Qᵀ, near F = I."""

    rows: Any  # (G, B): the equivalent sample size
    curvature: Any  # (G, B, b, b): the second derivative along each entry of F
    slope: Any  # (G, B, b): the first derivative along each log Fⱼⱼ


class Approximation(NamedTuple):
    """Guesses at the posterior's location and width. Entries that a model has no use for are ``None``."""

    tail: Any  # (K,): log(degrees of freedom − 1).
    axes: Any  # (K, B, b, b): each class's principal axes,
    variance: Any  # (K, B, b): and its variance along them.
    frame: Frame | None = None  # For the covariance that has the LKJ prior.
    tuning: Any = None  # The tuning of its coordinates, or the coefficients from which ``interpolated`` gives that.
    curvature: Any = None  # (G, B, b, b): the likelihood's, if rows depend on that covariance directly.
    hierarchy: Any = None  # A ``hierarchical.Guess``.


def around(data: Data, covariance: Floats, lkj: tuple[Any, Any] | None = None) -> Approximation:
    """The approximation around a guess at the class covariances. If they have an LKJ prior, ``lkj`` is its
    concentration and the prior sd of the log scales."""
    axes, variance = principal(covariance)
    if lkj is None:
        return Approximation(data.tail, axes, variance)
    frame = frame_of(covariance, data.scatter, data.pooled(data.statistics.count))
    scatter = diagonal(frame.basis_inverse @ data.scatter @ frame.basis_inverse.mT).clip(0)
    rows = data.pooled(np.maximum(data.statistics.count - 1, 0.0))
    curvature = np.broadcast_to(scatter[..., None, :], frame.basis.shape).copy()
    information = Information(rows, curvature, scatter - rows[..., None])
    return Approximation(data.tail, axes, variance, frame, tuning(frame, information, *lkj), curvature)


def tuning(frame: Frame, information: Information, concentration: Any, scale_sd: float) -> Floats:
    """(G, B, b, 6 + b), in logs, for ``coordinates.lkj_covariance``: the centre and width of log Fⱼⱼ; three numbers
    for T; and the widths of F's lower entries, after each row's sum of them. ``concentration`` may be (G, 1, 1)."""
    b = frame.lengths.shape[-1]
    scale_precision = 1 / scale_sd**2
    m = b - 1 + 2 * concentration if b > 1 else np.full_like(concentration, scale_precision / 2, dtype=float)
    precision = (m * frame.lengths)[..., None] + information.curvature
    below = np.tri(b, k=-1)

    # One Newton step to the mode of each log Fⱼⱼ. An entry off the diagonal that the data determine adds a
    # degree of freedom to the diagonal entries in its row and its column.
    pinned = below * information.curvature / precision
    df = m - np.arange(b) + information.slope + diagonal(information.curvature) + pinned.sum(-1) + pinned.sum(-2)
    df = (df + np.sqrt(df**2 + 4)) / 2

    # T takes the share ω of each log scale's variance v that leaves its coordinates independent of F's.
    rows = information.rows[..., None]
    v = 1 / (2 * rows + scale_precision)
    omega = m / (m + rows + 1) / (1 + frame.leverage * rows * v)
    squares = df / diagonal(precision), 1 / (2 * df), omega * v, 1 / (1 - omega), omega / ((1 - omega) * v)
    lower = -below * np.log(precision)
    return np.concatenate([np.log(np.stack(squares, axis=-1)), lower.sum(axis=-1, keepdims=True), lower], axis=-1) / 2


def coefficients(at_nodes: Floats) -> Floats:
    """The coefficients of the polynomial through a function's values at the ``NODES``, along the first axis."""
    powers = np.vander(_SQUASHED, increasing=True)
    return np.tensordot(np.linalg.inv(np.kron(powers, powers)), at_nodes, axes=1)


def interpolated(coefficients: Array, offset: Array) -> Array:
    """(1, …): a smooth function of two hyperparameters, at an ``offset`` of their logs from their centres.

    It stands in for ``tuning``, whose formulas and their derivatives would make compilation much longer.
    """
    t = offset * lax.rsqrt(offset * offset + _REACH**2)
    degree = np.arange(len(_SQUASHED))
    powers = jnp.ones((2, len(degree)))
    for i in degree[1:]:  # A power's derivative would be NaN at zero.
        powers *= jnp.where(degree >= i, t[:, None], 1.0)
    basis = jnp.ravel(powers[0, :, None] * powers[1])
    return (basis @ coefficients.reshape(len(basis), -1)).reshape(1, *coefficients.shape[1:])


def of_gaps(rows: PaddedRows, covariance: Floats) -> tuple[Floats, Floats]:
    """The gaps' conditional mean (m, P), and a root (m, m, P) of their covariance, padded as the sampler holds them."""
    assert rows.gaps is not None
    n = rows.centred.shape[1]
    precision = np.linalg.inv(covariance)
    row, column, real = rows.gaps.row[:, None], rows.gaps.column.T, rows.gaps.real.T
    block = precision[row[..., None] // n, column[:, :, None], column[:, None, :]]
    whitener = cholesky(np.where(real[:, :, None] & real[:, None, :], block, np.eye(real.shape[1])))
    root = lower_inverse(whitener).mT
    pull = (rows.centred[..., :-1] @ precision)[row // n, row % n, column] * real
    return -(root @ root.mT @ pull[..., None])[..., 0].T.copy(), np.moveaxis(root, 0, -1).copy()


def lkj_mode(scatter: Floats, rows: Floats, concentration: float, scale: float, scale_sd: float) -> Floats:
    """A typical covariance under an LKJ prior and a Gaussian likelihood.

    In units of the columns' scales the prior is Wishart(m, I / m), and the mode shares the scatter's eigenvectors,
    each eigenvalue p solving m p² + (n − m) p = λ. The scales are in turn the mode's own, shrunk towards their prior.
    """
    b = scatter.shape[-1]
    m = b - 1 + 2 * concentration
    n = rows[..., None]
    pull = 1 / (2 * scale_sd**2)  # The rows that a log variance's prior is worth.
    log_variance = np.log((diagonal(scatter) + 1e-300) / (n + 1e-300) + (n < 1) * scale**2 + 1e-12)
    log_variance += pull / (n + pull) * (2 * np.log(scale) - log_variance)
    if b == 1:
        return np.exp(log_variance)[..., None]
    for _ in range(4):
        unit = outer(np.exp(log_variance / 2))
        lengths, axes = np.linalg.eigh(scatter / unit)
        lengths = np.maximum(lengths, 1e-15 * lengths[..., -1:])
        radical = np.sqrt((n - m) ** 2 + 4 * m * lengths) + np.abs(n - m) + 1e-12
        p = np.where(n > m, 2 * lengths / radical, radical / (2 * m))
        mode = (axes * p[..., None, :]) @ axes.mT * unit
        log_variance = (m * np.log(diagonal(mode)) + pull * 2 * np.log(scale)) / (m + pull)
    return mode


def principal(covariance: Floats) -> tuple[Any, Any]:
    variance, axes = np.linalg.eigh(covariance)
    return axes, np.maximum(variance, 1e-15 * variance[..., -1:])


def frame_of(covariance: Floats, scatter: Floats, rows: Floats) -> Frame:
    scale = np.sqrt(diagonal(covariance))
    axes, lengths = principal(covariance / outer(scale))
    basis = scale[..., :, None] * axes * np.sqrt(lengths)[..., None, :]
    inverse = axes.mT / scale[..., None, :] / np.sqrt(lengths)[..., :, None]
    leverage = np.maximum(np.sum(inverse**2, axis=-2) * diagonal(scatter) / (rows[..., None] + 1e-300) - 1, 0.0)
    return Frame(basis, inverse, np.log(lengths * scale**2).sum(axis=-1), lengths, leverage, np.log(scale))


def spectrum(frame: Frame, scatter: Floats) -> tuple[Floats, Floats]:
    lengths, axes = np.linalg.eigh(frame.basis_inverse @ scatter @ frame.basis_inverse.mT)
    return np.maximum(lengths, 0.0), axes**2
