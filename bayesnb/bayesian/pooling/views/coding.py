"""Columns of every kind as one matrix of entries, which depends on neither units nor origin.

    scores       a number's normal score: Φ⁻¹ of its rank, which removes skew and bounds outliers
    indicators   of each level of a category or a flag, and of whether a column has a gap
    codes        indicators of each value of a number that takes few
    hats         a number's share in each of a few overlapping bins of its score

The entries of a gap, or of a level that training never saw, are NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from bayesnb.core.arrays import Floats, Integers, Mask, totals
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table

KNOTS = 33  # Quantiles kept of each number.
LEVELS = 32  # The commonest are kept of each category.
HATS, _HATS_REACH = 6, 2.0
_WIDEST_WITH_HATS = 300  # Numeric columns.
_MOST_INDICATORS = 1_500
_ROWS_A_CODE = 4  # A number is also taken as a code if its values have this many rows each.
_GAPS = 3  # In a column, for them to count as evidence.

Levels = tuple[tuple[Name, tuple[Any, ...]], ...]


@saved("Coding")
@dataclass(frozen=True)
class Coding:
    """The score of (x − ``centre``) / ``spread`` is interpolated between ``knots`` and their ``scores``."""

    numbers: tuple[Name, ...]
    centre: Floats  # (d,)
    spread: Floats  # (d,)
    knots: Floats  # (d, KNOTS)
    scores: Floats  # (d, KNOTS)
    categories: Levels
    gaps: tuple[Name, ...]
    codes: Levels

    @classmethod
    def learn(cls, columns: dict[Name, NDArray[Any]], weight: Floats) -> "Coding":
        """From the columns, as ``values_of`` gives them. No label is looked at."""
        curves, categories, gaps, codes = {}, [], [], []
        for name, values in columns.items():
            which, distinct = ranked(values)
            mass = totals(which[which >= 0], weight[which >= 0], len(distinct))
            if len(distinct) and min(weight[which < 0].sum(), mass.sum()) >= _GAPS:
                gaps.append(name)
            if len(distinct) > 2 and values.dtype.kind == "f":
                curves[name] = _normal_scores(distinct, mass)
                if len(distinct) <= min(LEVELS, mass.sum() / _ROWS_A_CODE):
                    codes.append((name, distinct, mass))
            elif len(distinct) >= 2:
                categories.append((name, distinct, mass))
        if len(curves) > _WIDEST_WITH_HATS:
            codes = []
        most = int(np.clip(_MOST_INDICATORS // max(len(categories) + len(codes), 1), 4, LEVELS))
        centre, spread = (np.array([curve[i] for curve in curves.values()]) for i in (0, 1))
        knots, scores = (np.reshape([curve[i] for curve in curves.values()], (-1, KNOTS)) for i in (2, 3))
        kept = _commonest(categories, most), tuple(gaps), _commonest(codes, most)
        return cls(tuple(curves), centre, spread, knots, scores, *kept)

    @property
    def _factors(self) -> Levels:
        return (*self.categories, *((name, (False, True)) for name in self.gaps), *self.codes)

    @property
    def _hats(self) -> int:
        return HATS * (len(self.numbers) <= _WIDEST_WITH_HATS)

    @cached_property
    def _sizes(self) -> Integers:
        return np.array([len(levels) for _, levels in self._factors], dtype=int)

    @cached_property
    def factor(self) -> Integers:
        """(entries,): a number that the indicators or the hats of one column share; −1 for a score."""
        sizes = np.r_[len(self.numbers), self._sizes, np.full(len(self.numbers), self._hats)]
        return np.repeat(np.arange(len(sizes)) - 1, sizes)

    @cached_property
    def plain(self) -> Mask:
        """(entries,): the scores and indicators, which state each column once."""
        return self.factor < len(self.categories) + len(self.gaps)

    @cached_property
    def owner(self) -> NDArray[Any]:
        """(entries,): the column that each entry is made from."""
        of_factor = np.array([*(name for name, _ in self._factors), *self.numbers], dtype=object)
        return np.concatenate([np.array(self.numbers, dtype=object), of_factor[self.factor[self.factor >= 0]]])

    def encode(self, table: Table, heed_gaps: bool = True) -> Floats:
        """(rows, numbers + factors): scores and positions among levels, which ``entries`` expands."""
        names = dict.fromkeys([*self.numbers, *(name for name, _ in self._factors)])
        numeric = {*self.numbers, *(name for name, levels in self.categories if isinstance(levels[0], float))}
        columns = values_of(table, list(names), numeric)
        encoded = np.empty((len(self.numbers) + len(self._sizes), len(table)))
        for j, name in enumerate(self.numbers):
            encoded[j] = np.interp((columns[name] - self.centre[j]) / self.spread[j], self.knots[j], self.scores[j])
        _, categories, gaps, codes = np.split(
            encoded, np.cumsum([len(self.numbers), len(self.categories), len(self.gaps)])
        )
        for out, (name, levels) in zip([*categories, *codes], (*self.categories, *self.codes), strict=True):
            out[:] = _position(columns[name], levels)
        blank = np.all([pd.isna(values) for values in columns.values()], axis=0)  # Such a row says nothing at all.
        for out, name in zip(gaps, self.gaps, strict=True):
            out[:] = np.where(blank | (not heed_gaps), np.nan, pd.isna(columns[name]))
        return encoded.T

    def entries(self, encoded: Floats) -> Floats:
        """(rows, entries)."""
        scores, level = encoded[:, : len(self.numbers)], encoded[:, len(self.numbers) :].repeat(self._sizes, axis=1)
        own = np.arange(self._sizes.sum()) - np.repeat(np.cumsum(self._sizes) - self._sizes, self._sizes)
        place = (np.clip(scores / _HATS_REACH, -1, 1) + 1) / 2 * (HATS - 1)
        hats = place.repeat(self._hats, axis=1) - np.tile(np.arange(self._hats), len(self.numbers))
        return np.hstack([scores, np.maximum(1 - np.abs(np.hstack([level - own, hats])), 0)])

    def unscored(self, entries: Floats) -> Floats:
        """The entries with each score turned back into its number, in sixths of the column's range."""
        entries = entries.copy()
        for j, (scores, knots) in enumerate(zip(self.scores, self.knots, strict=True)):
            entries[:, j] = 6 * np.interp(entries[:, j], scores, knots)
        return entries


def values_of(table: Table, names: Sequence[Name], numeric: set[Name]) -> dict[Name, NDArray[Any]]:
    """The ``numeric`` columns as floats, and the others as objects. Numbers of one value are one level."""
    measured = [name for name in names if name in numeric]
    numbers = table.numbers(measured).astype(np.float64, order="F").T if measured else ()
    columns = dict(zip(measured, numbers, strict=True))
    for name in set(names) - numeric:
        which, distinct = pd.factorize(table.series(name))
        columns[name] = np.array([*map(_level, distinct.tolist()), None], dtype=object)[which]
    return {name: columns[name] for name in names}


def ranked(values: NDArray[Any]) -> tuple[Integers, NDArray[Any]]:
    """Each value's position among the sorted distinct ones, or −1 for a gap; and those. NumPy is quicker on floats."""
    if values.dtype.kind != "f":
        return pd.factorize(values, sort=True)
    distinct, which = np.unique(values, return_inverse=True)
    return np.where(np.isnan(values), -1, which), distinct[~np.isnan(distinct)]


def _level(value: Any) -> str:
    return f"{float(value) + 0.0!r}" if isinstance(value, int | float | np.number | np.bool_) else str(value)


def _normal_scores(values: Floats, mass: Floats) -> tuple[float, float, Floats, Floats]:
    """A centre and a spread, knots in those units, and their scores, which have mean 0 and variance 1."""
    share = mass / mass.sum()
    scores = ndtri((share.cumsum() - share / 2).clip(1e-9, 1 - 1e-9))
    scores -= share @ scores
    scores /= np.sqrt(share @ scores**2) + 1e-9
    centre, spread = float(share @ values), float(values[-1] - values[0])
    knots = (values - centre) / spread
    if len(values) <= KNOTS:
        padded = np.minimum(np.arange(KNOTS), len(values) - 1)
        return centre, spread, knots[padded], scores[padded]
    # Evenly spaced in score, but for the stretches that tied values leave empty.
    place = np.minimum(np.diff(scores, prepend=scores[:1]), (scores[-1] - scores[0]) / KNOTS).cumsum()
    grid = np.arange(KNOTS) / (KNOTS - 1) * place[-1]
    return centre, spread, np.interp(grid, place, knots), np.interp(grid, place, scores)


def _commonest(factors: list[tuple[Name, NDArray[Any], Floats]], most: int) -> Levels:
    """Where some levels are left out, a last one, ``None``, stands for all others."""
    return tuple(
        (name, (*levels[np.sort(np.argsort(-mass, kind="stable")[:most])].tolist(), *[None] * (len(levels) > most)))
        for name, levels, mass in factors
    )


def _position(values: NDArray[Any], levels: tuple[Any, ...]) -> Floats:
    if len(levels) == 2 and values.dtype.kind == "f":  # A number that took two values may yet take others.
        return np.interp(values, levels, (0, 1))
    named = [level for level in levels if level is not None]
    position = pd.Index(named, dtype=values.dtype).get_indexer(pd.Index(values, dtype=values.dtype))
    others = len(named) if levels[-1] is None else np.nan
    return np.where(pd.isna(values), np.nan, np.where(position < 0, others, position))
