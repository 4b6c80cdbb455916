"""Each column takes one of its L levels, independently of the other columns.

    log p(x | k) = Σⱼ log θₖⱼ[xⱼ]        plug-in: θₖⱼ[l] = (Nₖⱼₗ + s) / (Nₖⱼ + s L)        prior: θₖⱼ ~ Dirichlet(a)

A level that did not occur in training carries no evidence of the class. It is ignored, and counted as unseen.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.core.errors import InputError, listed, warn
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import (
    Cells,
    best_strength,
    log_proportion,
    log_rising,
    merged_by_key,
    product,
    rising_sum,
)
from bayesnb.families.discrete.family import Counts, DiscreteDensity, Gammas
from bayesnb.families.discrete.sums import Terms, beta_terms
from bayesnb.families.interface import SummaryOptions, Surprise

# A level is its column's position, whether its value is text, and the value. Such tuples sort, and JSON can hold them.
Level = tuple[int, bool, Any]


@saved("Categorical")
@dataclass(frozen=True)
class Categorical(Counts):
    levels: tuple[Level, ...]

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        found = _factorised(table, columns)
        levels = tuple(sorted({level for _, distinct in found for level in distinct}))
        return cls(columns, *cls.tally(_one_hot(found, table, columns, levels), labels), levels)

    def merge(self, other: Self) -> Self:
        levels, total = merged_by_key(self.levels, self.total, other.levels, other.total)
        return replace(self, levels=levels, total=total, exposure=self.exposure + other.exposure)

    def informative(self) -> tuple[Self, dict[Name, str]]:
        sizes = np.bincount(_owners(self.levels), minlength=len(self.columns))
        reasons = {self.columns[j]: "it is constant" if sizes[j] else "it is empty" for j in np.flatnonzero(sizes < 2)}
        position = np.cumsum(sizes > 1) - 1
        return replace(
            self,
            columns=tuple(column for column in self.columns if column not in reasons),
            levels=tuple((int(position[j]), text, value) for j, text, value in self.levels if sizes[j] > 1),
            total=self.total[:, sizes[_owners(self.levels)] > 1],
        ), reasons

    def _best_strength(self) -> float:
        owner, cells = _owners(self.levels), rising_sum(self.total)
        rows, sizes = _column_sums(self.total.T, owner), np.bincount(owner)[:, None]
        return best_strength(lambda a: cells(a) - log_rising(a * sizes, rows).sum()).item()

    def _density(self, concentration: Floats, strength: float) -> "CategoricalDensity":
        return CategoricalDensity(self.columns, self.levels, concentration, strength, None)


@saved("CategoricalDensity")
@dataclass(frozen=True)
class CategoricalDensity(DiscreteDensity):
    """Each column's posterior is θₖ ~ Dirichlet(its ``concentration``). An estimate is proportional to that."""

    columns: tuple[Name, ...]
    levels: tuple[Level, ...]
    concentration: Floats  # (V, K): the counts plus pseudo-counts of all the columns' levels, column after column.
    strength: float
    gammas: Gammas | None

    @cached_property
    def log_estimate(self) -> tuple[Floats, Mask]:
        """θₖⱼ[l] = (Nₖⱼₗ + s) / (Nₖⱼ + s L)."""
        return log_proportion(self.concentration, self.column_total, np.bincount(self._owner)[self._owner, None])

    def _log_draws(self, log_gammas: Floats) -> Floats:
        return log_gammas - _column_sums(log_gammas, self._owner, np.logaddexp)[self._owner]

    @cached_property
    def _owner(self) -> Integers:
        return _owners(self.levels)

    @cached_property
    def column_total(self) -> Floats:
        """(V, K): for each level, the total concentration of its column."""
        return _column_sums(self.concentration, self._owner)[self._owner]

    @property
    def entries(self) -> list[str]:
        return _names(self.columns, self.levels)

    @property
    def _features(self) -> NDArray[np.object_]:
        return np.array(self.columns, dtype=object)[self._owner]

    def encode(self, table: Table) -> Cells:
        return _one_hot(_factorised(table, self.columns), table, self.columns, self.levels)

    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        """A row has one level of each column, and that level's θ is marginally Beta."""
        return beta_terms(data.values, self.concentration, self.column_total)

    @cached_property
    def _cumulants(self) -> Floats:
        """(V, K, 3): for each level, the first three cumulants of its column's −log p(xⱼ)."""

        def expected(values: Floats) -> Floats:
            return _column_sums(self._mean.T * values, self._owner)[self._owner]

        surprise = -self.log_estimate[0]
        mean = expected(surprise)
        return np.dstack([mean, expected((surprise - mean) ** 2), expected((surprise - mean) ** 3)])

    def surprise(self, table: Table) -> Surprise:
        data = self.encode(table)
        return Surprise.of_chance(self._estimate(data), product(data.values, self._cumulants))

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        column = np.arange(len(self.columns))
        lowest, highest = self._owner.searchsorted(column), self._owner.searchsorted(column, "right") - 1
        chosen = np.empty((len(codes), len(column)), dtype=int)
        for k, s, rows in self._by_parameters(codes, draw):
            theta = np.exp(self._log_draws(self.gammas.of_draw(k, s))) if self.gammas else self._mean[k]
            # In the cumulative sum, column j's probabilities fill the interval from j to j + 1.
            found = theta.cumsum().searchsorted(column + rng.random((len(rows), len(column))), "right")
            chosen[rows] = np.clip(found, lowest, highest)
        return np.array([value for *_, value in self.levels], dtype=object)[chosen]


def _factorised(table: Table, columns: tuple[Name, ...]) -> list[tuple[Integers, list[Level]]]:
    """For each column, its distinct levels and each row's position among them, which is −1 for a gap."""
    found = (pd.factorize(table.series(column)) for column in columns)
    return [
        (codes, [_level(j, columns[j], value) for value in distinct.tolist()])
        for j, (codes, distinct) in enumerate(found)
    ]


def _level(j: int, column: Name, value: Any) -> Level:
    """1, 1.0 and True are one level, since a gap is enough to turn a column of integers into floats."""
    if isinstance(value, str) or not isinstance(value, Real | np.bool_):  # The first test is far quicker.
        return j, True, str(value)
    if abs(value) == np.inf:
        raise InputError(f"Column {column!r} holds an infinite value. Correct it, or make it a gap (NaN).")
    return j, False, int(value) if value == int(value) else float(value)  # type: ignore[arg-type]


def _one_hot(
    found: list[tuple[Integers, list[Level]]], table: Table, columns: tuple[Name, ...], levels: tuple[Level, ...]
) -> Cells:
    """The rows as indicators of the known ``levels``, with a warning of any others."""
    position = {level: v for v, level in enumerate(levels)}
    strays = [level for _, distinct in found for level in distinct if level not in position]
    if any(isinstance(value, float) for *_, value in strays):  # 0.1 must match whether it is float32 or float64.
        nearly = {_in_single_precision(level): v for level, v in position.items()}
        position |= {
            level: nearly[_in_single_precision(level)] for level in strays if _in_single_precision(level) in nearly
        }
    unknown, gap = -1, -2
    entry = np.column_stack(
        [np.array([*(position.get(level, unknown) for level in distinct), gap])[codes] for codes, distinct in found]
    )
    known = entry >= 0
    starts = np.r_[0, np.cumsum(known.sum(axis=1))]
    values = sparse.csr_array((np.ones(starts[-1]), entry[known], starts), shape=(len(entry), len(levels)))
    unseen = np.sum(entry == unknown, axis=1)
    if unseen.any():
        new = [
            (j, text, "…" if table.is_private(columns[j]) else value)
            for j, text, value in strays
            if (j, text, value) not in position
        ]
        names = listed(dict.fromkeys(_names(columns, new)), most=3)
        warn(f"{unseen.sum():,} cells hold categories unseen in training, and are ignored: {names}.")
    return Cells(values, None, np.diff(starts) > 0, unseen)


@np.errstate(over="ignore")
def _in_single_precision(level: Level) -> Level:
    j, text, value = level
    return j, text, float(np.float32(value)) if isinstance(value, float) else value


def _owners(levels: tuple[Level, ...]) -> Integers:
    """(V,): the position of each level's column."""
    return np.array([j for j, *_ in levels], dtype=int)


def _column_sums(values: Floats, owner: Integers, add: np.ufunc = np.add) -> Floats:
    """(d, …): values (V, …) summed over the levels of each column, which are consecutive."""
    return add.reduceat(values, owner.searchsorted(np.arange(owner.max(initial=-1) + 1)))


def _names(columns: tuple[Name, ...], levels: Any) -> list[str]:
    return [f"{columns[j]} = {value}" for j, _, value in levels]
