"""The conditional distribution of the gaps in a Gaussian row, given its observed cells.

With precision Λ = Σ⁻¹, a residual r = x − μ, gaps m and observed cells o:

    r_m | r_o ~ Normal(−Λ_mm⁻¹ Λ_mo r_o, Λ_mm⁻¹)        log |Σ_oo| = log |Σ| + log |Λ_mm|

The distance of the observed cells is that of the whole row, with its gaps at that conditional mean.

Residuals here are (C, rows, d), for C distributions at once. NaN is a gap, and all C have the same gaps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesnb.core.arrays import Floats, Integers, Mask, diagonal, pattern_codes, spans

_CHUNK = 1 << 19  # Numbers in the matrices that are factored together: 4 MB.
# Rows with the same pattern of gaps share a factorisation if that saves this many numbers, enough to repay one more
# iteration of a Python loop.
_SHARING = 1 << 12


class Conditioned(NamedTuple):
    residual: Floats  # (C, rows, d): with each gap at its conditional mean.
    log_determinant: Floats  # (C, rows): log |Λ_mm|, which is zero for a complete row.
    variance: Floats  # (C, rows, d): the conditional variance of each gap, and zero elsewhere.
    scatter: Floats | None  # (C, d, d): the weighted sum over rows of the gaps' conditional covariance.


def conditioned(residual: Floats, precision: Floats, weights: Floats | None = None) -> Conditioned:
    """Condition under a ``precision`` (C, d, d). The ``scatter`` is summed only if the rows have ``weights``."""
    count, _, d = residual.shape
    gaps = np.isnan(residual[0])
    residual = np.where(gaps, 0.0, residual)
    log_determinant = np.zeros(residual.shape[:2])
    variance = np.zeros(residual.shape)
    scatter = None if weights is None else np.zeros((count, d, d))
    if not gaps.any():
        return Conditioned(residual, log_determinant, variance, scatter)
    pull = residual @ precision
    for rows, columns in batches(gaps, count):
        cells = (slice(None), rows.T[:, None, :], columns.T[:, :, None])  # (C, P, m, r)
        pairs = (slice(None), columns.T[:, :, None], columns.T[:, None, :])  # (C, P, m, m)
        residual[cells], covariance, log_determinant[:, rows] = _conditional(precision[pairs], pull[cells])
        variance[cells] = diagonal(covariance)[..., None]
        if scatter is not None and weights is not None:
            np.add.at(scatter, pairs, weights[rows].sum(axis=0)[:, None, None] * covariance)  # type: ignore[arg-type]
    return Conditioned(residual, log_determinant, variance, scatter)


class ConditionedOnFactors(NamedTuple):
    residual: Floats  # (C, rows, d): with each gap at its conditional mean.
    log_determinant: Floats  # (C, rows): log |Λ_mm|, which is zero for a complete row.
    hidden: Floats  # (C, rows): from 0 to q, the effective number of factors that the gaps leave undetermined.


def conditioned_on_factors(residual: Floats, basis: Floats, precision: Floats) -> ConditionedOnFactors:
    """Condition under Σ = U Ψ Uᵀ + (I − U Uᵀ), at a cost that is linear in the columns.

    The ``basis`` U (d, q) is orthonormal, and ``precision`` (C or 1, q, q) is Ψ⁻¹. Then Λ = I + U A Uᵀ, with
    A = Ψ⁻¹ − I. Where there are more gaps than factors, Woodbury's identity replaces Λ_mm by the q × q matrix
    I + A U_mᵀ U_m, which has the same determinant.
    """
    q = basis.shape[1]
    gaps = np.isnan(residual[0])
    residual = np.where(gaps, 0.0, residual)
    a = precision - np.eye(q)
    pull = residual @ basis @ a  # At the gaps, Λ r is U_m times this.
    log_determinant, hidden = np.zeros((2, *residual.shape[:2]))
    for rows, columns in batches(gaps, len(precision)):
        u = basis[columns.T]  # (P, m, q)
        if len(columns) > q:
            gram = u.mT @ u
            of_factors = gram @ precision[:, None]
            mean, inverse, log_determinant[:, rows] = _conditional(np.eye(q) + a[:, None] @ gram, pull[:, rows.T].mT)
            mean = u @ mean
        else:
            of_factors = u @ precision[:, None] @ u.mT
            block = np.eye(len(columns)) - u @ u.mT + of_factors
            mean, inverse, log_determinant[:, rows] = _conditional(block, u @ pull[:, rows.T].mT)
        residual[:, rows.T[:, None, :], columns.T[:, :, None]] = mean
        hidden[:, rows] = np.sum(inverse * of_factors, axis=(-2, -1))[:, None]
    return ConditionedOnFactors(residual, log_determinant, hidden)


def _conditional(block: Floats, pull: Floats) -> tuple[Floats, Floats, Floats]:
    """The gaps' mean and covariance, and log |Λ_mm| (C, 1, P), from Λ_mm (C, P, m, m) and Λ_mo r_o (C, P, m, r)."""
    covariance = np.linalg.inv(block)
    return -covariance @ pull, covariance, np.linalg.slogdet(block).logabsdet[:, None]


def batches(chosen: Mask, depth: int) -> Iterator[tuple[Integers, Integers]]:
    """Rows (r, P) and their chosen columns (m, P), for P patterns with r rows and m chosen columns each.

    Rows with no chosen column are skipped. The batches are sized for ``depth`` m × m matrices for each pattern.
    """
    widths = chosen.sum(axis=1)
    pattern = pattern_codes(chosen)
    shared = (np.bincount(pattern)[pattern] - 1) * depth * widths**2 >= _SHARING
    sharing = np.flatnonzero(shared)
    for code in np.unique(pattern[sharing]):
        rows = sharing[pattern[sharing] == code]
        yield rows[:, None], np.flatnonzero(chosen[rows[0]])[:, None]
    for width in np.unique(widths[~shared & (widths > 0)]).tolist():
        rows = np.flatnonzero(~shared & (widths == width))
        for span in spans(len(rows), _CHUNK // (depth * width * (width + 1))):
            yield rows[None, span], np.nonzero(chosen[rows[span]])[1].reshape(-1, width).T


def quadratic_forms(columns: Iterator[Floats], vectors: Floats) -> tuple[Floats, Floats]:
    """vᵀ A⁻¹ v (r, …) and ½ log |A| (…), for ``vectors`` (m, r, …) and the ``columns`` of A from its diagonal down.

    This is Cholesky's algorithm, vectorised over many small matrices along the last axes. LAPACK would loop over them.
    """
    m = len(vectors)
    root = np.empty((m, m, *vectors.shape[2:]))
    log_root = np.zeros(vectors.shape[2:])
    for j, column in enumerate(columns):
        if j:
            column = column - np.einsum("ki...,k...->i...", root[:j, j:], root[:j, j])
            vectors[j] -= np.einsum("ki...,k...->i...", vectors[:j], root[:j, j])
        reciprocal = 1 / np.sqrt(column[0])
        np.multiply(column[1:], reciprocal, out=root[j, j + 1 :])
        vectors[j] *= reciprocal
        log_root -= np.log(reciprocal)
    return np.einsum("ki...,ki...->i...", vectors, vectors), log_root
