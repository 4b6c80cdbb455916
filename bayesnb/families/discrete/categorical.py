"""Each column takes one of its L levels, independently of the other columns.

    log p(x | k) = Σⱼ log θₖⱼ[xⱼ]        plug-in: θₖⱼ[l] = (Nₖⱼₗ + s) / (Nₖⱼ + s L)        prior: θₖⱼ ~ Dirichlet(a)

A level that training never saw says nothing of the class, so it is ignored and counted.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp

from bayesnb.core.arrays import Floats, Integers, Mask, groups
from bayesnb.core.errors import InputError, listed, warn
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import (
    Cells,
    Counts,
    best_strength,
    class_major,
    log_rising,
    merged_by_key,
    product,
    rising_sum,
    vanishing_smoothing,
)
from bayesnb.families.discrete.gammas import DiscreteDensity, Gammas
from bayesnb.families.discrete.sums import Terms, log_gamma_cumulants, skewness
from bayesnb.families.interface import Density, Estimation, Evidence, SummaryOptions, Variable
from bayesnb.families.surprise import Surprise

# A column's position, whether the value is text, and the value: tuples that sort, and that JSON can hold.
Level = tuple[int, bool, Any]


@saved("Categorical")
@dataclass(frozen=True)
class Categorical(Counts):
    levels: tuple[Level, ...]

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        found = [_factorised(table, j, column) for j, column in enumerate(columns)]
        levels = tuple(sorted({level for _, distinct in found for level in distinct}))
        cells, _ = _one_hot(found, levels)
        return cls(columns, *cls.tally(cells, labels), levels)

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

    def estimate(self, estimation: Estimation) -> Density:
        concentration = np.add(self.total.T, estimation.smoothing, order="C")
        return CategoricalDensity(self.columns, self.levels, concentration, estimation.smoothing, None)

    def posterior(self, strength: float | None, draws: int, seed: int) -> Density:
        if strength is None:
            membership = _membership(self.levels)
            cells = rising_sum(self.total)
            rows = membership.T @ self.total.T
            sizes = membership.sum(axis=0)[:, None]
            strength = best_strength(lambda a: cells(a) - log_rising(a * sizes, rows).sum()).item()
        concentration = np.add(self.total.T, strength, order="C")
        gammas = Gammas.of(concentration, _names(self.columns, self.levels), draws, seed)
        return CategoricalDensity(self.columns, self.levels, concentration, strength, gammas)


@saved("CategoricalDensity")
@dataclass(frozen=True)
class CategoricalDensity(DiscreteDensity):
    """Each column's θₖ ~ Dirichlet(its ``concentration``) through ``gammas``, or without them, ∝ it."""

    columns: tuple[Name, ...]
    levels: tuple[Level, ...]
    concentration: Floats  # (V, K)
    strength: float
    gammas: Gammas | None

    def _read(self, table: Table) -> tuple[Cells, list[Level]]:
        return _one_hot([_factorised(table, j, name) for j, name in enumerate(self.columns)], self.levels)

    def encode(self, table: Table) -> Cells:
        cells, unknown = self._read(table)
        if unknown and cells.unseen is not None:
            names = listed(_names(self.columns, unknown), most=3)
            warn(f"{np.sum(cells.unseen):,} cells hold categories unseen in training, and are ignored: {names}.")
        return cells

    def unseen(self, data: Cells) -> Integers | None:
        return data.unseen

    @cached_property
    def _owner(self) -> Integers:
        return _owners(self.levels)

    @cached_property
    def _starts(self) -> Integers:
        """(d,): each column's first level."""
        return np.searchsorted(self._owner, np.arange(len(self.columns)))

    @cached_property
    def _by_column(self) -> list[Integers]:
        return groups(self._owner, len(self.columns))

    @cached_property
    def column_total(self) -> Floats:
        """(V, K): the concentration of each level's whole column."""
        return (_membership(self.levels).T @ self.concentration)[self._owner]

    @cached_property
    def _mean(self) -> tuple[Floats, Mask]:
        sizes = np.bincount(self._owner)[self._owner, None]
        return vanishing_smoothing(self.concentration, self.column_total, sizes, 0.0)

    @cached_property
    def _held(self) -> Floats | None:
        if self.gammas is None or self.gammas.held is None:
            return None
        logs = self.gammas.held
        return np.concatenate([logs[levels] - logsumexp(logs[levels], axis=0) for levels in self._by_column])

    @cached_property
    def _log_cumulants(self) -> Floats:
        """(3, V, K): those of log θ. A row shows one level of a column, whose θ alone is a Beta variable."""
        return log_gamma_cumulants(self.concentration) - log_gamma_cumulants(self.column_total)

    def zeros(self, data: Cells) -> Floats | None:
        zero = self._mean[1]
        return product(data.values, zero.astype(np.float64)).T if zero.any() else None

    def log_predictive(self, data: Cells) -> Floats:
        return class_major(product(data.values, self._mean[0]))

    def log_density(self, data: Cells) -> Floats:
        if self.gammas is None:
            return self.log_predictive(data)
        if self._held is not None:
            return class_major(product(data.values, self._held))
        return self.gammas.log_density(self, data)

    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        row, level, _ = sparse.find(data.values)
        log_theta = self._log_cumulants
        terms = Terms(row, level, np.sqrt(log_theta[1])[level], skewness(log_theta)[level])
        return product(data.values, log_theta[0]), product(data.values, log_theta[1]), terms

    def evidence(self, data: Cells, first: Integers, second: Integers) -> Evidence:
        row, level, _ = sparse.find(data.values)
        log_probability, zero = self._mean
        one, other = (level, first[row]), (level, second[row])
        column = np.array(self.columns, dtype=object)[self._owner[level]]
        return Evidence(row, column, log_probability[one] - log_probability[other], zero[other] & ~zero[one])

    @cached_property
    def _log_probability(self) -> Floats:
        return np.where(self._mean[1], -np.inf, self._mean[0])

    @cached_property
    def _cumulants(self) -> Floats:
        """(V, K, 3): those of the surprise of each level's column."""
        probability = np.exp(self._log_probability)
        surprise = -self._mean[0]
        mean = np.add.reduceat(probability * surprise, self._starts)[self._owner]
        central = (np.add.reduceat(probability * (surprise - mean) ** order, self._starts) for order in (2, 3))
        return np.stack([mean, *(moment[self._owner] for moment in central)], axis=-1)

    def _surprise(self, data: Cells) -> Surprise:
        return Surprise.of_chance(product(data.values, self._mean[0]), product(data.values, self._cumulants))

    def surprise(self, table: Table) -> Surprise:
        return self._surprise(self._read(table)[0])  # Without a second warning of unseen levels.

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        chosen = np.empty((len(codes), len(self.columns)), dtype=int)
        starts = self._starts
        for k, s, rows in self.sharing(codes, draw):
            logs = self.gammas.of_draw(k, s) if self.gammas else self._log_probability[:, k]
            # Laid end to end, column j's chances fill the interval from j to j + 1.
            ends = np.cumsum(np.exp(logs - np.logaddexp.reduceat(logs, starts)[self._owner]))
            found = np.searchsorted(ends, np.arange(len(starts)) + rng.random((len(rows), len(starts))), side="right")
            chosen[rows] = np.clip(found, starts, np.r_[starts[1:], len(ends)] - 1)
        return np.array([value for *_, value in self.levels], dtype=object)[chosen]

    def variables(self) -> list[Variable]:
        if self._held is None:
            return []
        log_prior = self.strength * self._held.sum(axis=(0, 1))
        return [Variable("probability", np.exp(self._held).T, _names(self.columns, self.levels), log_prior)]


def _factorised(table: Table, j: int, column: Name) -> tuple[Integers, list[Level]]:
    """1, 1.0 and True are one level, since a gap is enough to turn a column of integers into floats."""
    codes, distinct = pd.factorize(table.series(column))
    levels: list[Level] = []
    for value in distinct.tolist():
        if isinstance(value, str) or not isinstance(value, Real | np.bool_):  # The first test is far quicker.
            levels.append((j, True, str(value)))
        elif abs(value) == np.inf:
            raise InputError(f"Column {column!r} holds an infinite value. Correct it, or make it a gap (NaN).")
        else:
            levels.append((j, False, int(value) if value == int(value) else float(value)))  # type: ignore[arg-type]
    return codes, levels


def _one_hot(found: list[tuple[Integers, list[Level]]], levels: tuple[Level, ...]) -> tuple[Cells, list[Level]]:
    """The rows, and the levels in them that are not among the known ``levels``."""
    position = {level: v for v, level in enumerate(levels)}
    strays = [level for _, distinct in found for level in distinct if level not in position]
    if any(isinstance(value, float) for *_, value in strays):  # A tenth in single precision is still a tenth.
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
    cells = Cells(values, None, np.diff(starts) > 0, np.sum(entry == unknown, axis=1))
    return cells, [level for level in strays if level not in position]


@np.errstate(over="ignore")
def _in_single_precision(level: Level) -> Level:
    j, text, value = level
    return j, text, float(np.float32(value)) if isinstance(value, float) else value


def _owners(levels: tuple[Level, ...]) -> Integers:
    return np.array([j for j, *_ in levels], dtype=int)


def _membership(levels: tuple[Level, ...]) -> sparse.csr_array:
    """(V, d): one where a level belongs to a column."""
    return sparse.csr_array((np.ones(len(levels)), (np.arange(len(levels)), _owners(levels))))


def _names(columns: tuple[Name, ...], levels: Any) -> list[str]:
    return [f"{columns[j]} = {value}" for j, _, value in levels]
