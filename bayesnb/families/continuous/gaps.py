"""Distances of rows with gaps, for all draws at once and many patterns of gaps at a time."""

from collections.abc import Iterator

import numpy as np

from bayesnb.core.arrays import Floats, Integers, Mask, patterns, spans

_CHUNK = 1 << 19  # Numbers in the matrices that are factored together.
_SHARING = 1 << 12  # Rows with one pattern share a factorisation if that saves so many numbers.


def batches(chosen: Mask, depth: int) -> Iterator[tuple[Integers, Integers]]:
    """Rows (r, P) and their chosen columns (m, P), for P patterns with r rows and m chosen columns each.

    Rows with none chosen are passed over. Each entry of an m × m matrix will hold ``depth`` numbers.
    """
    widths, alone = chosen.sum(axis=1), np.ones(len(chosen), dtype=bool)
    for pattern, rows in patterns(chosen):
        if len(rows) > 1 and (len(rows) - 1) * depth * widths[rows[0]] ** 2 >= _SHARING:
            alone[rows] = False
            yield rows[:, None], np.flatnonzero(pattern)[:, None]
    for width in np.unique(widths[alone & (widths > 0)]).tolist():
        rows = np.flatnonzero(alone & (widths == width))
        for span in spans(len(rows), _CHUNK // (depth * width * (width + 1))):
            yield rows[None, span], np.nonzero(chosen[rows[span]])[1].reshape(-1, width).T


def quadratic_forms(columns: Iterator[Floats], vectors: Floats) -> tuple[Floats, Floats]:
    """vᵀ A⁻¹ v (r, …) and ½ log |A| (…), for ``vectors`` (m, r, …) and the ``columns`` of A from its diagonal down.

    This is Cholesky's algorithm with the many matrices along the last axes, where LAPACK would take one at a time.
    """
    m = len(vectors)
    root, log_root = np.empty((m, m, *vectors.shape[2:])), np.zeros(vectors.shape[2:])
    for j, column in enumerate(columns):
        if j:
            column = column - np.einsum("ki...,k...->i...", root[:j, j:], root[:j, j])
            vectors[j] -= np.einsum("ki...,k...->i...", vectors[:j], root[:j, j])
        reciprocal = 1 / np.sqrt(column[0])
        np.multiply(column[1:], reciprocal, out=root[j, j + 1 :])
        vectors[j] *= reciprocal
        log_root -= np.log(reciprocal)
    return np.einsum("ki...,ki...->i...", vectors, vectors), log_root
