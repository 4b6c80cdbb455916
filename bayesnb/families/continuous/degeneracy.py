"""Constant columns, and exact linear relations among columns, as between °C and °F or a total and its parts.

Both make a covariance singular. A fit leaves out constant columns, and one column of each relation. Leaving that one
out loses nothing, provided that it is first used to fill the gaps that it determines, in training rows and new rows
alike. Every test here is relative, so the columns' units do not matter.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.linalg import solve_triangular

from bayesnb.core.arrays import Floats, Integers, Mask, diagonal, lower_inverse, outer, patterns, positions, ratio
from bayesnb.core.hashing import mixed
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.continuous.moments import Moments

_EPSILON = np.finfo(np.float64).eps
REDUNDANT = 1e-7  # A column is redundant if regression on others leaves less than this share of its standard deviation.
AnyTable = TypeVar("AnyTable", bound=Table)

_NUMERIC = ("number", "boolean", "empty")
_NEGLIGIBLE = 1e-6  # A smaller coefficient, in standard units, counts as zero. It is ten times ``REDUNDANT``.
_BROKEN = 1e-4  # A row this far from a relation contradicts it. The margin allows for rounding in outlying rows.


def constant(mean: Floats, variance: Floats) -> Mask:
    """Whether values differ by no more than the rounding of their last few bits."""
    return np.sqrt(variance) <= 4 * _EPSILON * np.abs(mean)


def dependent(scatter: Floats) -> Mask:
    """(d,): the columns that are linear functions of the columns before them.

    This is Cholesky's algorithm, which finds each column's residual variance in turn, except that it skips a
    column whose residual is negligible, or is no more than the rounding error that its regression coefficients amplify.
    """
    d = len(scatter)
    correlation = ratio(scatter, outer(np.sqrt(np.diag(scatter))))
    with suppress(np.linalg.LinAlgError):  # Usually no column is dependent, and LAPACK shows that quickly.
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


def preferred_order(names: tuple[Name, ...], observed: Floats, moments: Moments) -> Integers:
    """The order in which to prefer columns when some are redundant. It does not depend on their positions or units.

    The columns that are most often ``observed`` come first, and then those least correlated with the rest. So a total
    is left out before its parts, and one-hot columns lose their commonest level. Ties are broken by the class means in
    the joint ``moments``, and then, as for exact copies, by name.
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
    column = mixed(np.arange(X.shape[1], dtype=np.uint64))
    found: set[int] = set()
    start, size = 0, 2 * most
    while start < len(X) and len(found) < most:  # The first few rows are usually enough.
        bits = np.ascontiguousarray(X[start : start + size] + 0.0, dtype=np.float64).view(np.uint64)  # −0 becomes 0.
        found.update((mixed(bits ^ column).sum(axis=1) >> np.uint64(32)).tolist())
        start, size = start + size, min(4 * size, 1 << 16)
    return tuple(sorted(found)[:most])


@saved("Relations")
@dataclass(frozen=True)
class Relations:
    """Every row has ``coefficients`` @ ((x − centre) / spread) = 0."""

    columns: tuple[Name, ...]
    centre: Floats  # (d,)
    spread: Floats  # (d,)
    coefficients: Floats  # (relations, d)

    @classmethod
    def of(cls, columns: tuple[Name, ...], complete: Moments, redundant: Mask) -> "Relations":
        """A relation for each ``redundant`` column: its regression on the others, over all the ``complete`` rows."""
        spread = np.sqrt(diagonal(complete.scatter[0, 0]) / complete.count[0, 0])
        correlation = ratio(complete.scatter[0, 0] / complete.count[0, 0], outer(spread))
        others = ~redundant & (spread > 0)
        coefficients = -np.eye(len(columns))[redundant]
        coefficients[:, others] = np.linalg.solve(correlation[others][:, others], correlation[others][:, redundant]).T
        coefficients[np.abs(coefficients) < _NEGLIGIBLE] = 0.0
        used = np.flatnonzero(coefficients.any(axis=0))
        return cls(tuple(columns[j] for j in used), complete.mean[0, 0, used], spread[used], coefficients[:, used])

    def broken_by(self, x: Floats) -> Mask:
        """(relations,): whether some row of ``x`` has all of a relation's columns, and contradicts it."""
        z = (x - self.centre) / self.spread
        has_all = np.isnan(z) @ np.abs(self.coefficients.T) == 0
        return np.any(has_all & (np.abs(np.nan_to_num(z) @ self.coefficients.T) > _BROKEN), axis=0)

    def filled(self, x: Floats) -> Floats:
        """(rows, columns), with each gap filled that the rest of its row determines."""
        x = np.array(x, dtype=np.float64)
        for gaps, rows in patterns(np.isnan(x)):
            unknown, known = self.coefficients[:, gaps], self.coefficients[:, ~gaps]
            inverse = np.linalg.pinv(unknown, _NEGLIGIBLE)
            determined = np.all(np.abs(inverse @ unknown - np.eye(len(inverse))) < _NEGLIGIBLE, axis=1)
            z = (x[np.ix_(rows, ~gaps)] - self.centre[~gaps]) / self.spread[~gaps]
            found = np.flatnonzero(gaps)[determined]
            x[np.ix_(rows, found)] = self.centre[found] - self.spread[found] * (z @ known.T @ inverse[determined].T)
        return x

    def fill(self, table: AnyTable) -> AnyTable:
        """The table with such gaps filled. The columns that the fit left out may be absent, or not numeric."""
        x = np.full((len(table), len(self.columns)), np.nan)
        place = positions(self.columns, table.names)
        readable = [j for j in np.flatnonzero(place >= 0) if table.kind(self.columns[j]) in _NUMERIC]
        if table.container == "sparse" or not readable:
            return table
        x[:, readable] = table.numbers([self.columns[j] for j in readable])
        if not np.isnan(x[:, readable]).any() or np.isinf(x).any():  # The density reports infinite cells.
            return table
        x = self.filled(x)
        return table.with_columns({self.columns[j]: x[:, j] for j in readable})
