"""A rough picture of the posterior, in NumPy, around which the sampler's coordinates are laid."""

from typing import Any, NamedTuple

import numpy as np

from bayesnb.bayesian.nuts.coordinates import Frame
from bayesnb.bayesian.nuts.likelihood import Data, PaddedRows
from bayesnb.core.arrays import Floats, cholesky, diagonal, lower_inverse, outer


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
    gaps: Any = None  # The mean and root of ``coordinates.gaps``.


def around(data: Data, covariance: Floats, framed: bool = False) -> Reference:
    """From a guess at the class covariances, which are ``framed`` if they have an LKJ prior."""
    guess = Reference({"tail": data.tail}, *principal(covariance))
    if not framed:
        return guess
    frame = frame_of(covariance, data.scatter, data.pooled(data.statistics.count))
    lengths, overlap = spectrum(frame, data.scatter)
    return guess._replace(frame=frame, spectrum=lengths, overlap=overlap)


def of_gaps(rows: PaddedRows, covariance: Floats) -> tuple[Floats, Floats]:
    """With precision Λ, gaps m and observed cells o: x_m | x_o ~ Normal(−Λ_mm⁻¹ Λ_mo x_o, Λ_mm⁻¹)."""
    assert rows.gaps is not None
    (_, n, _), precision = rows.centred.shape, np.linalg.inv(covariance)
    row, column, real = rows.gaps.row[:, None], rows.gaps.column.T, rows.gaps.real.T
    block = precision[row[..., None] // n, column[:, :, None], column[:, None, :]]
    whitener = cholesky(np.where(real[:, :, None] & real[:, None, :], block, np.eye(real.shape[1])))
    root = lower_inverse(whitener).mT
    pull = (rows.centred[..., :-1] @ precision)[row // n, row % n, column] * real
    return -(root @ root.mT @ pull[..., None])[..., 0].T.copy(), np.moveaxis(root, 0, -1).copy()


def lkj_mode(scatter: Floats, rows: Floats, concentration: float, scale: float, scale_sd: float) -> Floats:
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


def principal(covariance: Floats) -> tuple[Any, Any]:
    variance, axes = np.linalg.eigh(covariance)
    return axes, np.maximum(variance, 1e-15 * variance[..., -1:])


def frame_of(covariance: Floats, scatter: Floats, rows: Floats) -> Frame:
    scale = np.sqrt(diagonal(covariance))
    axes, lengths = principal(covariance / outer(scale))
    basis = scale[..., :, None] * axes * np.sqrt(lengths)[..., None, :]
    inverse = axes.mT / scale[..., None, :] / np.sqrt(lengths)[..., :, None]
    leverage = np.maximum(np.sum(inverse**2, axis=-2) * diagonal(scatter) / (rows[..., None] + 1e-300) - 1, 0.0)
    return Frame(basis, inverse, np.log(lengths * scale**2).sum(axis=-1), lengths, leverage)


def spectrum(frame: Frame, scatter: Floats) -> tuple[Floats, Floats]:
    lengths, axes = np.linalg.eigh(frame.basis_inverse @ scatter @ frame.basis_inverse.mT)
    return np.maximum(lengths, 0.0), axes**2
