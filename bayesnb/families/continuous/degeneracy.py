"""Find columns and directions in which data do not vary. Every test is relative, so units do not matter."""

from contextlib import suppress

import numpy as np
from scipy.linalg import solve_triangular

from bayesnb.core.arrays import Floats, Integers, Mask, lower_inverse, outer, ratio
from bayesnb.core.table import Name
from bayesnb.families.continuous.moments import Moments

_EPSILON = np.finfo(np.float64).eps
REDUNDANT = 1e-7  # A column is redundant when its residual sd is under this share of its own.


def constant(mean: Floats, variance: Floats) -> Mask:
    """Whether values differ by no more than the rounding of their last few bits."""
    return np.sqrt(variance) <= 4 * _EPSILON * np.abs(mean)


def dependent(scatter: Floats) -> Mask:
    """(d,): the columns that are linear functions of the columns before them.

    This is Cholesky's algorithm, which finds each column's residual variance in turn, but passing over a
    column whose residual is negligible, or is within the rounding that its regression coefficients amplify.
    """
    d = len(scatter)
    correlation = ratio(scatter, outer(np.sqrt(np.diag(scatter))))
    with suppress(np.linalg.LinAlgError):  # Usually there is none, which LAPACK shows far sooner than the loop.
        inverse = lower_inverse(np.linalg.cholesky(correlation))
        if np.all(np.vecdot(inverse, inverse) < REDUNDANT**-2):  # Each is (1 + |coefficients|²) / residual variance.
            return np.zeros(d, dtype=bool)
    root = np.zeros((d, d))
    kept: list[int] = []
    for j in range(d):
        rank = len(kept)
        projection = coefficients = np.zeros(0)
        if rank:
            known = root[:rank, :rank]
            projection = solve_triangular(known, correlation[kept, j], lower=True, check_finite=False)
            coefficients = solve_triangular(known, projection, lower=True, trans="T", check_finite=False)
        residual = correlation[j, j] - projection @ projection
        if residual > max(REDUNDANT**2, 8 * _EPSILON * (1 + coefficients @ coefficients)):
            root[rank, :rank] = projection
            root[rank, rank] = np.sqrt(residual)
            kept.append(j)
    return ~np.isin(np.arange(d), kept)


def by_merit(names: tuple[Name, ...], observed: Floats, moments: Moments) -> Integers:
    """An order in which to keep columns that owes nothing to their places or their units, given the joint ``moments``.

    First come the most ``observed``, then the least correlated with the rest: so a total goes before its parts do, and
    one-hot columns lose their commonest level. Ties go by the class means, and then, as for exact copies, by name.
    """
    total = moments.total()
    scatter = total.scatter[0, 0]
    spread = np.sqrt(np.diag(scatter))
    parted = ratio(moments.mean[:, 0] - total.mean[0, 0], spread) ** 2 * moments.count
    by_name = np.argsort(sorted(range(len(names)), key=lambda j: (isinstance(names[j], str), names[j])))
    keys = np.array([*parted[::-1], np.sum(ratio(scatter, outer(spread)) ** 2, axis=1), -observed / observed.max()])
    return np.lexsort([by_name, *np.round(keys, 7)])


def fingerprints(X: Floats, most: int) -> tuple[int, ...]:
    """Hashes of the distinct rows, up to ``most`` of them: enough to count distinct rows across chunks."""
    multipliers = np.arange(1, 2 * X.shape[1], 2, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    found: set[int] = set()
    start = 0
    size = 2 * most
    while start < len(X) and len(found) < most:
        bits = np.ascontiguousarray(X[start : start + size] + 0.0, dtype=np.float64).view(np.uint64)
        mixed = (bits ^ (bits >> np.uint64(32))) * multipliers
        found.update(np.unique((mixed ^ (mixed >> np.uint64(29))).sum(axis=1) >> np.uint64(32)).tolist())
        start = start + size
        size = min(4 * size, 1 << 16)
    return tuple(sorted(found)[:most])
