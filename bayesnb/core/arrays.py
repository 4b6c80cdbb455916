"""Type aliases for arrays, and a few array operations that NumPy lacks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def spans(total: int, size: int) -> list[slice]:
    """Consecutive slices of at most ``size`` that cover ``range(total)``."""
    size = max(1, size)
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def groups(codes: Integers, count: int) -> list[Integers]:
    """The positions of each code from 0 to ``count - 1``, in their original order."""
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")  # NumPy radix-sorts small types.
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


def totals(codes: Integers, weights: Floats, count: int = 0) -> Floats:
    """The sum of the weights of each code, for at least ``count`` codes."""
    return np.bincount(codes, weights, count).astype(np.float64, copy=False)


def column_products(left: Floats, right: Floats) -> Floats:
    """The dot product of each column of one matrix with that of another."""
    return np.einsum("ij,ij->j", left, right)


def pattern_codes(mask: Mask) -> Integers:
    """For each row of a (rows, columns) mask, the number of its pattern among the distinct ones."""
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    return np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]


def patterns(mask: Mask) -> Iterator[tuple[Mask, Integers]]:
    """Each distinct row of a (rows, columns) mask, with the positions of the rows that have it."""
    if len(mask):
        codes = pattern_codes(mask)
        for rows in groups(codes, codes.max() + 1):
            yield mask[rows[0]], rows


def placed(values: Floats, position: Integers, length: int, axis: int = 0) -> Floats:
    """An array of zeros that is ``length`` long on ``axis``, with ``values`` at the given positions on that axis."""
    shape = list(values.shape)
    shape[axis] = length
    result = np.zeros(shape)
    np.moveaxis(result, axis, 0)[position] = np.moveaxis(values, axis, 0)
    return result


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """``numerator / denominator``, and zero where the denominator is zero."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def log_mean_exp(values: Floats, axis: int = -1) -> Floats:
    """log(mean(exp(values))) without overflow or underflow."""
    top = np.nan_to_num(values.max(axis=axis, keepdims=True), neginf=0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).mean(axis=axis)) + top.squeeze(axis)


def diagonal(matrices: Floats) -> Floats:
    """The diagonals of a stack of matrices."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def outer(vectors: Floats) -> Floats:
    """v vᵀ for a stack of vectors."""
    return vectors[..., :, None] * vectors[..., None, :]


def cholesky(matrices: Floats) -> Floats:
    """Lower Cholesky factors. If rounding has left a matrix singular, its diagonal is raised by the rounding error."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if matrices.ndim > 2:
            return np.stack([cholesky(matrix) for matrix in matrices])
        rounding = 4 * len(matrices) * np.finfo(float).eps
        return np.linalg.cholesky(matrices + rounding * np.diag(np.diag(matrices)))


def lower_inverse(lower: Floats) -> Floats:
    """Inverses of a stack of lower triangular matrices, by recursion on 2 × 2 blocks.

    NumPy has no triangular inverse for stacks, and its general one is slower.
    """
    size = lower.shape[-1]
    if size == 1:
        return 1 / lower
    half = size // 2
    first, second = lower_inverse(lower[..., :half, :half]), lower_inverse(lower[..., half:, half:])
    inverse = np.zeros(lower.shape)
    inverse[..., :half, :half] = first
    inverse[..., half:, half:] = second
    inverse[..., half:, :half] = -second @ lower[..., half:, :half] @ first
    return inverse


def positions(values: Any, among: Any) -> Integers:
    """Where each of some labels, names or levels stands ``among`` distinct others, or −1 if it is not there."""
    return pd.Index(among, dtype=object).get_indexer(pd.Index(values, dtype=object))


def at_most(rows: Integers | int, most: int, rng: np.random.Generator) -> Integers:
    """All of ``rows``, or a random ``most`` of them in their order. A number n stands for 0 to n − 1."""
    rows = np.arange(rows) if isinstance(rows, int) else rows
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
