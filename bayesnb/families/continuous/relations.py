"""Exact linear relations among columns, as between °C and °F, or a total and its parts.

A fit leaves out one column of each relation. That loses nothing if each gap that the relation determines is filled
first, in the training rows and in new ones.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from bayesnb.core.arrays import Floats, Mask, diagonal, outer, patterns, ratio
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.continuous.moments import Moments

AnyTable = TypeVar("AnyTable", bound=Table)

_NUMERIC = ("number", "boolean", "empty")
_NEGLIGIBLE = 1e-6  # In standard units: ten times the residual under which a column is redundant.
_BROKEN = 1e-4  # A row this far from a relation contradicts it, which leaves room for rows far from the centre.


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
        """One for each ``redundant`` column: its regression on the others, in the ``complete`` rows of all classes."""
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
        """The same for a table. It need not have the columns that were left out, nor numbers in them."""
        x = np.full((len(table), len(self.columns)), np.nan)
        place = pd.Index(table.names, dtype=object).get_indexer(pd.Index(self.columns, dtype=object))
        readable = [j for j in np.flatnonzero(place >= 0) if table.kind(self.columns[j]) in _NUMERIC]
        if table.container == "sparse" or not readable:
            return table
        x[:, readable] = table.numbers([self.columns[j] for j in readable])
        if not np.isnan(x[:, readable]).any() or np.isinf(x).any():  # The density names an infinite cell.
            return table
        x = self.filled(x)
        frame = pd.DataFrame(table.data).copy(deep=False)
        for j in readable:
            frame.isetitem(place[j], x[:, j])
        return replace(table, data=frame.to_numpy() if table.is_matrix else frame)
