"""A rough picture of the posterior, in NumPy, around which the sampler's coordinates are laid."""

from typing import Any, NamedTuple

import numpy as np

from bayesnb.bayesian.coordinates import Frame
from bayesnb.bayesian.likelihood import Data
from bayesnb.core.arrays import Floats, diagonal, outer


class Reference(NamedTuple):
    """Entries that a model has no use for are ``None``."""

    centres: dict[str, Any]  # Of the logarithms of the positive hyperparameters, and of the other vectors.
    axes: Any  # (K, B, b, b): each class's principal axes,
    variance: Any  # (K, B, b): and its variance along them.
    frame: Frame | None = None  # Of the covariance that has the LKJ prior.
    # The scatter that informs it, in the frame: its eigenvalues (K or G, B, b), and how much of each
    # eigenvector lies along each of the frame's directions (K or G, B, b, b).
    spectrum: Any = None
    overlap: Any = None
    own_share: Any = None  # (K, B, b): the share of each class's variance that its own rows supply.
    shared_variance: Any = None  # (K, B, b): the shared covariance along each class's axes.
    row_columns: Any = None  # (K,), and
    row_distance: Any = None  # (K, n): see ``coordinates.row_weights``.


def first_reference(model: str, data: Data, prior: dict[str, Any], df: Floats) -> Reference:
    """From the statistics alone. ``df`` (K,) is a guess at the Student-t degrees of freedom."""
    count = data.statistics.count
    b, classes = data.block_size, data.classes
    centres: dict[str, Any] = {"tail": np.log(np.clip(df - 1, 1, 30))}
    pooled = data.scatter_root @ data.scatter_root.mT
    rows = count.sum(axis=0, keepdims=True) if data.tied else count
    freedom = np.maximum(count - 1, count / 2)
    if model in ("conjugate", "jeffreys"):
        weight = prior.get("covariance_rows", 0.0)
        return Reference(centres, *_principal((pooled + weight * np.eye(b)) / (rows + weight)[..., None, None]))
    if model == "independent":
        freedom = freedom.sum(axis=0, keepdims=True) if data.tied else freedom
        guess = _lkj_mode(pooled, freedom, prior["concentration"], 1.0, prior["scale_sd"])
        return Reference(centres, *_principal(guess), *_framed(guess, pooled, rows))

    row_weight = None
    if data.heavy_tails and not data.has_gaps and not data.tied:
        # The rows' weights are sampled, and start equal. A rough fit's own weights can be far off with few rows.
        assert data.rows is not None
        row_weight, centres["tail"] = np.ones(data.rows.frequency.shape), np.full(classes, np.log(7.0))
        pooled = data.moments(row_weight).scatter
    concentration = prior["concentration"] * b
    total = pooled.sum(axis=0, keepdims=True)
    shared = _lkj_mode(total, freedom.sum(axis=0, keepdims=True), concentration, prior["scale"], prior["doubt"])
    centres |= {name: np.log(prior[name]) for name in ("mean_sd", "separation") if name in prior}
    centres["concentration"] = np.log(concentration)
    centres |= {"pooling": np.log(prior["pooling"] * (b + 1)), "log_size": np.zeros(classes)}
    return hierarchical_reference(data, centres, shared, row_weight)


def hierarchical_reference(data: Data, centres: dict[str, Any], shared: Floats, row_weight: Floats | None) -> Reference:
    """Around given values of the hyperparameters, the shared covariance and the Student-t rows' weights."""
    b = data.block_size
    if data.tied:
        rows = data.statistics.count.sum(axis=0, keepdims=True)
        (axes, variance), scatter = _principal(shared), data.scatter_root @ data.scatter_root.mT
        return Reference(centres, axes, variance, *_framed(shared, scatter, rows), shared_variance=variance)

    count, _, _, scatter = data.moments(row_weight)
    df, size = b + 1 + np.exp(centres["pooling"]), np.exp(centres["log_size"])[:, None, None, None]
    own = (size * df * shared + scatter) / (df + count)[..., None, None]
    rows = np.sum(df * count / (df + count), axis=0, keepdims=True)
    # However far a class's rows spread, they pull on the shared covariance only through the class's own.
    typical = np.sum((df / (df + count))[..., None, None] * shared @ np.linalg.solve(own, scatter), 0, keepdims=True)
    frame, *_ = _framed(shared, typical, rows)
    axes, variance = _principal(own)
    own_share = np.sum(axes * (scatter @ axes), axis=-2) / (variance * (df + count)[..., None])
    shares = np.clip(own_share, 0, 1), np.sum(axes * (shared @ axes), axis=-2)
    reference = Reference(centres, axes, variance, frame, *_spectrum(frame, scatter / size), *shares)
    if row_weight is None:
        return reference
    # A row pulls its class's covariance towards itself, so it tells less of its own weight than d columns would.
    columns = data.columns * (1 - b / (df + count[:, 0]))
    tail = 1 + np.exp(centres["tail"])[:, None]
    distance = np.maximum((tail + columns[:, None]) / row_weight - tail, 0.01 * columns[:, None])
    return reference._replace(row_columns=columns, row_distance=distance)


def _lkj_mode(scatter: Floats, rows: Floats, concentration: float, scale: float, scale_sd: float) -> Floats:
    """A typical covariance under an LKJ prior and a Gaussian likelihood.

    In units of the columns' scales the prior is Wishart(m, I / m), and the mode shares the scatter's eigenvectors,
    each eigenvalue p solving m p² + (n − m) p = λ. The scales are in turn the mode's own, drawn to their prior.
    """
    b = scatter.shape[-1]
    m, n, pull = b - 1 + 2 * concentration, rows[..., None], 1 / (2 * scale_sd**2)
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


def _principal(covariance: Floats) -> tuple[Any, Any]:
    variance, axes = np.linalg.eigh(covariance)
    return axes, np.maximum(variance, 1e-15 * variance[..., -1:])


def _framed(covariance: Floats, scatter: Floats, rows: Floats) -> tuple[Any, Any, Any]:
    scale = np.sqrt(diagonal(covariance))
    axes, lengths = _principal(covariance / outer(scale))
    basis = scale[..., :, None] * axes * np.sqrt(lengths)[..., None, :]
    inverse = axes.mT / scale[..., None, :] / np.sqrt(lengths)[..., :, None]
    leverage = np.maximum(np.sum(inverse**2, axis=-2) * diagonal(scatter) / (rows[..., None] + 1e-300) - 1, 0.0)
    frame = Frame(basis, inverse, np.log(lengths * scale**2).sum(axis=-1), lengths, leverage)
    return frame, *_spectrum(frame, scatter)


def _spectrum(frame: Frame, scatter: Floats) -> tuple[Floats, Floats]:
    spectrum, axes = np.linalg.eigh(frame.basis_inverse @ scatter @ frame.basis_inverse.mT)
    return np.maximum(spectrum, 0.0), axes**2
