"""Code columns of every kind as one matrix of numbers, the *entries*, which depend on neither units nor origin.

    scores       a number's normal score: Φ⁻¹ of its rank, which removes skew and bounds outliers
    indicators   of each level of a category or a flag, and of whether a cell is blank
    codes        indicators of each value of a number that takes few values
    hats         linear B-splines of a number's score, which act as overlapping bins

Scores and indicators are the *plain* entries. The entries of a gap, or of a level that was not seen in training, are
NaN. A coding is saved in model files, so each of its knots and levels is computed from several individuals.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from bayesnb.core.arrays import Floats, Integers, Mask, positions, totals
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS, Individuals, are_enough, bin_starts, counts_by
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table

KNOTS = 33  # The knots of each number's curve. So many put a score within about 0.02 of that of its exact rank.
HATS = 6  # Enough for an effect that rises and falls twice.
_HATS_REACH = 2.0  # The score at which the outermost hat peaks.
_ROWS_A_CODE = 4  # A number is also taken as a code if its values have this many rows each, on average.

# These bound the width of the matrix, since a discriminant costs its square.
_FEW_LEVELS, _MOST_LEVELS = 32, 256  # The levels kept of a category, and of a number known to be a code.
_MOST_INDICATORS = 1_500
_WIDEST_WITH_HATS = 300  # A table with more numeric columns gets neither hats nor codes.

Levels = tuple[tuple[Name, tuple[Any, ...]], ...]


class _Tally(NamedTuple):
    """A column's distinct ``values``, in order, with the number of ``rows`` that hold each and their ``weight``.

    ``holders`` is the individual of each of those rows, in the same order.
    """

    values: NDArray[Any]
    rows: Integers
    weight: Floats
    holders: Individuals

    @classmethod
    def of(cls, column: NDArray[Any], weight: Floats, individual: Individuals) -> "_Tally":
        which, values = pd.factorize(column, sort=True)
        seen = which >= 0
        which, holders = which[seen], individual[seen][np.argsort(which[seen], kind="stable")]
        return cls(values, np.bincount(which, minlength=len(values)), totals(which, weight[seen]), holders)

    @property
    def individuals(self) -> Integers:
        """The number of individuals that hold each value."""
        return counts_by(np.arange(len(self.values)).repeat(self.rows), self.holders, len(self.values))


@saved("Coding")
@dataclass(frozen=True)
class Coding:
    """The map from columns to entries.

    ``numbers`` names the columns that get a score, which is the linear interpolation of (x − ``centre``) / ``spread``
    between the ``knots`` and their ``scores``. ``categories`` and ``codes`` pair each column with its levels, and
    ``gaps`` names the columns that get an indicator of being blank.
    """

    numbers: tuple[Name, ...]
    centre: Floats  # (d,)
    spread: Floats  # (d,)
    knots: Floats  # (d, KNOTS)
    scores: Floats  # (d, KNOTS)
    categories: Levels
    gaps: tuple[Name, ...]
    codes: Levels
    tolerance: Floats  # (codes,): how far a number may lie from a code, and still be that code.

    @classmethod
    def learn(
        cls,
        columns: dict[Name, NDArray[Any]],
        weight: Floats,
        individual: Individuals,
        unordered: Collection[Name] = (),
    ) -> "Coding":
        """Learn it from columns as ``values_of`` gives them. The ``unordered`` numbers are taken as codes however many
        values they have.
        """
        curves: dict[Name, _Curve] = {}
        categories: dict[Name, _Tally] = {}
        codes: dict[Name, _Tally] = {}
        gaps = []
        for name, column in columns.items():
            tally = _Tally.of(column, weight, individual)
            observed = tally.rows.sum()
            if observed < len(column) and are_enough(tally.holders) and are_enough(individual[pd.isna(column)]):
                gaps.append(name)
            if column.dtype.kind != "f" or len(tally.values) <= 2:
                categories[name] = tally
            elif curve := _Curve.of(tally):
                curves[name] = curve
                if name in unordered or len(tally.values) <= min(_FEW_LEVELS, observed / _ROWS_A_CODE):
                    codes[name] = tally
        if len(curves) > _WIDEST_WITH_HATS:
            codes = {}
        most = max(_MOST_INDICATORS // max(len(categories) + len(codes), 1), 4)
        kept_codes = _common_levels(codes, min(most, _MOST_LEVELS))
        return cls(
            numbers=tuple(curves),
            centre=np.array([curve.centre for curve in curves.values()]),
            spread=np.array([curve.spread for curve in curves.values()]),
            knots=np.reshape([curve.knots for curve in curves.values()], (-1, KNOTS)),
            scores=np.reshape([curve.scores for curve in curves.values()], (-1, KNOTS)),
            categories=_common_levels(categories, min(most, _FEW_LEVELS)),
            gaps=tuple(gaps),
            codes=kept_codes,
            tolerance=np.array([np.median(np.diff(codes[name].values)) / 4 for name, _ in kept_codes]),
        )

    @property
    def ranges(self) -> dict[Name, tuple[float, float]]:
        """The ends of each numeric column's curve, or its two values. They are near the ends of its training values."""
        ends = self.centre[:, None] + self.spread[:, None] * self.knots[:, [0, -1]]
        pairs = {name: levels for name, levels in self.categories if isinstance(levels[0], float)}
        return dict(zip(self.numbers, map(tuple, ends.tolist()), strict=True)) | pairs

    @property
    def _factors(self) -> Levels:
        """Each column that is expanded into indicators, with its levels."""
        return (*self.categories, *((name, (False, True)) for name in self.gaps), *self.codes)

    @property
    def _hats(self) -> int:
        return HATS if len(self.numbers) <= _WIDEST_WITH_HATS else 0

    @cached_property
    def _sizes(self) -> Integers:
        return np.array([len(levels) for _, levels in self._factors], dtype=int)

    @cached_property
    def factor(self) -> Integers:
        """(entries,): the number of the set of indicators or hats to which each entry belongs, or −1 for a score."""
        sizes = np.r_[len(self.numbers), self._sizes, np.full(len(self.numbers), self._hats)]
        return np.repeat(np.arange(len(sizes)) - 1, sizes)

    @cached_property
    def plain(self) -> Mask:
        """(entries,): which are scores or indicators. Codes and hats are not, since they repeat what a score says."""
        return self.factor < len(self.categories) + len(self.gaps)

    @cached_property
    def owner(self) -> NDArray[Any]:
        """(entries,): the column that each entry is made from."""
        of_factor = np.array([*(name for name, _ in self._factors), *self.numbers], dtype=object)
        return np.concatenate([np.array(self.numbers, dtype=object), of_factor[self.factor[self.factor >= 0]]])

    def encode(self, table: Table) -> Floats:
        """(rows, numbers + factors): each number's score, and each level's position. ``entries`` expands this compact
        form.
        """
        names = dict.fromkeys([*self.numbers, *(name for name, _ in self._factors)])
        numeric = {*self.numbers, *(name for name, levels in self.categories if isinstance(levels[0], float))}
        columns = values_of(table, list(names), numeric)
        encoded = [
            np.interp((columns[name] - self.centre[j]) / self.spread[j], self.knots[j], self.scores[j])
            for j, name in enumerate(self.numbers)
        ]
        encoded += [_level_position(columns[name], levels) for name, levels in self.categories]
        encoded += list(self._blanks(table, columns))
        encoded += [
            _code_position(columns[name], levels, tolerance)
            for (name, levels), tolerance in zip(self.codes, self.tolerance, strict=True)
        ]
        return np.reshape(encoded, (len(encoded), len(table))).T

    def _blanks(self, table: Table, columns: dict[Name, NDArray[Any]]) -> Floats:
        """(gaps, rows): 1 where a cell is blank, 0 where it is filled, and NaN where it was not asked for."""
        blank = np.reshape([pd.isna(columns[name]) for name in self.gaps], (len(self.gaps), len(table))).astype(float)
        if table.unasked is not None:
            blank[table.unasked[:, [table.names.index(name) for name in self.gaps]].T] = np.nan
        return blank

    def entries(self, encoded: Floats) -> Floats:
        """(rows, entries), from what ``encode`` gives. An indicator is a hat function of a level's position, so one
        formula makes both.
        """
        scores = encoded[:, : len(self.numbers)]
        level = encoded[:, len(self.numbers) :].repeat(self._sizes, axis=1)
        own_level = np.arange(self._sizes.sum()) - np.repeat(np.cumsum(self._sizes) - self._sizes, self._sizes)
        hat = ((np.clip(scores / _HATS_REACH, -1, 1) + 1) / 2 * (HATS - 1)).repeat(self._hats, axis=1)
        own_hat = np.tile(np.arange(self._hats), len(self.numbers))
        distance = np.abs(np.hstack([level - own_level, hat - own_hat]))
        return np.hstack([scores, np.maximum(1 - distance, 0)])

    def blanks_filled(self, entries: Floats) -> Floats:
        """The plain entries, with zero in place of NaN for each blank cell whose indicator records that it was
        blank."""
        plain = entries[:, self.plain]
        owner = self.owner[self.plain]
        for j, name in enumerate(self.gaps):
            is_blank = np.flatnonzero(self.factor == len(self.categories) + j)[1]
            cells = np.ix_(plain[:, is_blank] == 1, owner == name)
            plain[cells] = np.nan_to_num(plain[cells])
        return plain

    def unscored(self, entries: Floats) -> Floats:
        """The entries with each score turned back into its number. The unit is a sixth of the column's range, which is
        about one standard deviation.
        """
        entries = entries.copy()
        for j, (scores, knots) in enumerate(zip(self.scores, self.knots, strict=True)):
            entries[:, j] = 6 * np.interp(entries[:, j], scores, knots)
        return entries


def values_of(table: Table, names: Sequence[Name], numeric: set[Name]) -> dict[Name, NDArray[Any]]:
    """The named columns as arrays: floats for the ``numeric`` ones, and strings or ``None`` for the others."""
    measured = [name for name in names if name in numeric]
    numbers = table.numbers(measured).astype(np.float64, order="F").T if measured else ()
    columns = dict(zip(measured, numbers, strict=True))
    for name in set(names) - numeric:
        which, distinct = pd.factorize(table.series(name))
        columns[name] = np.array([*map(_level, distinct.tolist()), None], dtype=object)[which]
    return {name: columns[name] for name in names}


def _level(value: Any) -> str:
    """A category's value as a string, which is the same for 1, 1.0 and True."""
    return f"{float(value) + 0.0!r}" if isinstance(value, int | float | np.number | np.bool_) else str(value)


class _Curve(NamedTuple):
    """The map from one number to its normal score, which has mean 0 and variance 1 over the training rows."""

    centre: float
    spread: float
    knots: Floats
    scores: Floats

    @classmethod
    def of(cls, tally: _Tally) -> "_Curve | None":
        """Each knot is the mean of a bin of values, and the outer segments are extended to the extreme scores. Return
        ``None`` if there are too few individuals for two bins.
        """
        share = tally.weight / tally.weight.sum()
        scores = ndtri((share.cumsum() - share / 2).clip(1e-9, 1 - 1e-9))
        scores -= share @ scores
        scores /= np.sqrt(share @ scores**2) + 1e-9
        starts = _bins(scores, tally)
        if len(starts) < 2:
            return None
        centre = float(share @ tally.values)
        mass = np.add.reduceat(share, starts)
        knots = np.add.reduceat(share * (tally.values - centre), starts) / mass
        levels = np.add.reduceat(share * scores, starts) / mass
        slope = np.diff(knots) / np.diff(levels)
        lowest = knots[0] + slope[0] * (scores[0] - levels[0])
        highest = knots[-1] + slope[-1] * (scores[-1] - levels[-1])
        padded = np.minimum(np.arange(KNOTS), len(knots) + 1)
        # Rounding could otherwise leave these unsorted.
        knots = np.maximum.accumulate(np.concatenate([[lowest], knots, [highest]]))
        levels = np.maximum.accumulate(np.concatenate([scores[:1], levels, scores[-1:]]))
        spread = float(highest - lowest)
        return cls(centre, spread, knots[padded] / spread, levels[padded])


def _bins(scores: Floats, tally: _Tally) -> Integers:
    """Where each bin of sorted values starts. Bins are about equally wide in score, and none is too small."""
    wanted: Any = np.arange(1, len(scores))
    if len(scores) > KNOTS - 2:
        # The stretches of score that tied values leave empty need no knots.
        place = np.minimum(np.diff(scores, prepend=scores[0]), (scores[-1] - scores[0]) / KNOTS).cumsum()
        wanted = np.searchsorted(place, (np.arange(1, KNOTS - 2) / (KNOTS - 2) + 1e-9) * place[-1])
    before = tally.rows.cumsum() - tally.rows
    return np.searchsorted(before, bin_starts(tally.holders, before[wanted].tolist()))


def _common_levels(tallies: dict[Name, _Tally], most: int) -> Levels:
    """The commonest levels of each column that has at least two. A final level ``None`` stands for all the rarer
    ones."""
    found = []
    for name, tally in tallies.items():
        commonest = np.argsort(-tally.rows, kind="stable")[:most]
        kept = np.sort(commonest[tally.individuals[commonest] >= FEWEST_INDIVIDUALS])
        levels = tally.values[kept].tolist()
        is_rare = np.isin(np.arange(len(tally.values)), kept, invert=True)
        if levels and are_enough(tally.holders[is_rare.repeat(tally.rows)]):
            levels.append(None)
        if len(levels) >= 2:
            found.append((name, tuple(levels)))
    return tuple(found)


def _level_position(values: NDArray[Any], levels: tuple[Any, ...]) -> Floats:
    if values.dtype.kind == "f":  # A number that took two values in training may take others in new rows.
        return np.interp(values, levels, (0, 1))
    return _or_other(positions(values, levels), values, levels)


def _code_position(values: Floats, levels: tuple[Any, ...], tolerance: float) -> Floats:
    """The position of each value's code. A value need only be near it, so that rounding, as to float32, changes
    nothing.
    """
    named = np.array([level for level in levels if level is not None])
    nearest = np.searchsorted((named[1:] + named[:-1]) / 2, values)
    return _or_other(np.where(np.abs(values - named[nearest]) <= tolerance, nearest, -1), values, levels)


def _or_other(position: Integers, values: NDArray[Any], levels: tuple[Any, ...]) -> Floats:
    """The positions, with NaN for gaps, and the level ``None``, if there is one, for values that have no level."""
    other = len(levels) - 1 if levels[-1] is None else np.nan
    return np.where(pd.isna(values), np.nan, np.where(position < 0, other, position))
