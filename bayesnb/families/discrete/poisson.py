"""Each column is a count with its own rate in each class, independently of the other columns.

log p(x | k) = Σⱼ xⱼ log λₖⱼ − λₖⱼ − log xⱼ!
plug-in: λₖⱼ = (Σ xⱼ + s) / Nₖⱼ        prior: λₖⱼ ~ Gamma(a, a / rⱼ), whose mean rⱼ is the column's overall rate
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from bayesnb.core.arrays import Floats, Integers, spans
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import (
    Cells,
    Counts,
    assembled,
    best_strength,
    class_major,
    log_rising,
    product,
    with_data,
)
from bayesnb.families.discrete.gammas import DiscreteDensity, Gammas
from bayesnb.families.discrete.sums import Terms, by_row, log_gamma_cumulants, skewness
from bayesnb.families.interface import Density, Estimation, Evidence, SummaryOptions, Variable
from bayesnb.families.surprise import Surprise, cumulants


@saved("Poisson")
@dataclass(frozen=True)
class Poisson(Counts):
    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        return cls(columns, *cls.tally(Cells.read(table, columns), labels))

    def informative(self) -> tuple[Self, dict[Name, str]]:
        exposure = np.broadcast_to(self.exposure, self.total.shape)
        seen = exposure.any(axis=0)
        kept = tuple(self.columns[j] for j in np.flatnonzero(seen))
        reasons = {self.columns[j]: "it is empty" for j in np.flatnonzero(~seen)}
        return type(self)(kept, self.total[:, seen], exposure[:, seen]), reasons

    def estimate(self, estimation: Estimation) -> Density:
        exposure = np.broadcast_to(self.exposure, self.total.shape)
        estimation.require_observed(exposure, self.columns)
        shape = (self.total + estimation.smoothing).T.copy()
        rate = np.where(exposure > 0, exposure, 1.0).T.copy()
        return PoissonDensity(self.columns, shape, rate, estimation.smoothing, np.zeros(len(shape)), None)

    def posterior(self, strength: float | None, draws: int, seed: int) -> Density:
        exposure = np.broadcast_to(self.exposure, self.total.shape)
        overall = (self.total.sum(axis=0) + 0.5) / exposure.sum(axis=0)
        expected = exposure * overall

        def log_evidence(a: float) -> float:
            return np.sum(log_rising(a, self.total) + a * np.log(a) - (a + self.total) * np.log(a + expected))

        strength = best_strength(log_evidence).item() if strength is None else strength
        shape = (self.total + strength).T.copy()
        rate = (exposure + strength / overall).T.copy()
        gammas = Gammas.of(shape, self.columns, draws, seed)
        return PoissonDensity(self.columns, shape, rate, strength, strength / overall, gammas)


@saved("PoissonDensity")
@dataclass(frozen=True)
class PoissonDensity(DiscreteDensity):
    """λ ~ Gamma(``shape``, ``rate``) through ``gammas``, or without them, λ = ``shape`` / ``rate``."""

    columns: tuple[Name, ...]
    shape: Floats  # (d, K)
    rate: Floats  # (d, K)
    strength: float
    prior_rate: Floats  # (d,)
    gammas: Gammas | None

    def encode(self, table: Table) -> Cells:
        return Cells.read(table, self.columns)

    def _without_counts(self, shape: Floats, gammas: Gammas) -> Self:
        return replace(self, shape=shape, rate=np.broadcast_to(self.prior_rate[:, None], shape.shape), gammas=gammas)

    @cached_property
    def _mean(self) -> Floats:
        return self.shape / self.rate

    @cached_property
    def _log_mean(self) -> Floats:
        return np.log(np.where(self.shape > 0, self.shape, 1.0) / self.rate)

    @cached_property
    def _held(self) -> tuple[Floats, Floats] | None:
        if self.gammas is None or self.gammas.held is None:
            return None
        log_rate = self.gammas.held - np.log(self.rate)[..., None]
        return log_rate, np.exp(log_rate)

    def zeros(self, data: Cells) -> Floats | None:
        return None if self.shape.all() else product(data.values, self.shape == 0).T

    def _at_mean(self, data: Cells) -> Floats:
        return product(data.values, self._log_mean) - data.sum_observed(self._mean) - log_factorials(data)

    def log_density(self, data: Cells) -> Floats:
        if self.gammas is None:
            return class_major(self._at_mean(data))
        if not self._held:
            return self.gammas.log_density(self, data)
        log_rate, rate = self._held
        return class_major(product(data.values, log_rate) - data.sum_observed(rate) - log_factorials(data)[..., None])

    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        """The covariance of λ with log λ is 1 / ``rate``."""
        row, j, count = sparse.find(data.values)
        count = count[:, None]
        own = log_gamma_cumulants(self.shape[j])
        rate = self.rate[j]
        mean = by_row(row, count * (own[0] - np.log(rate)), len(data)) - data.sum_observed(self._mean)
        variance = by_row(row, count * (count * own[1] - 2 / rate), len(data))
        variance += data.sum_observed(self._mean / self.rate)
        terms = Terms(row, j, (count * own[1] - 1 / rate) / np.sqrt(own[1]), skewness(own))
        return mean - log_factorials(data), variance, terms

    def log_predictive(self, data: Cells) -> Floats:
        """The negative binomial, exactly."""
        return self.log_density(data) if self.gammas is None else class_major(self._negative_binomial(data))

    @cached_property
    def _positive(self) -> Floats:
        """``shape``, with half a count where an estimate has none."""
        return np.where(self.shape > 0, self.shape, 0.5)

    def _negative_binomial(self, data: Cells) -> Floats:
        """(rows, K)."""
        row, j, count = sparse.find(data.values)
        shape = self._positive
        terms = log_rising(shape[j], count[:, None]) - count[:, None] * np.log1p(self.rate[j])
        zeros = data.sum_observed(shape * np.log1p(1 / self.rate))
        return by_row(row, terms, len(data)) - zeros - log_factorials(data)

    def evidence(self, data: Cells, first: Integers, second: Integers) -> Evidence:
        row, j, count = data.observed_entries()
        one, other = (count * self._log_mean[j, k[row]] - self._mean[j, k[row]] for k in (first, second))
        decisive = (count > 0) & (self.shape[j, second[row]] == 0) & (self.shape[j, first[row]] > 0)
        return Evidence(row, np.array(self.columns, dtype=object)[j], one - other, decisive)

    @cached_property
    def _cumulants(self) -> Floats:
        """(d, K, 3), of the negative binomial: summed over counts within ten standard deviations, in strides where
        they are many."""
        pieces = []
        for span in spans(len(self.columns), 256):
            shape = self._positive[span, :, None]
            rate = self.rate[span, :, None]
            reach = 10 * np.sqrt(shape * (rate + 1)) / rate + 8
            counts = np.floor(np.maximum(shape / rate - reach, 0)) + np.ceil(reach / 32) * np.arange(65)
            log_chance = log_rising(shape, counts) - gammaln(counts + 1) - counts * np.log1p(rate)
            pieces.append(cumulants(log_chance - shape * np.log1p(1 / rate)))
        return np.concatenate(pieces)

    def _surprise(self, data: Cells) -> Surprise:
        return Surprise.of_chance(self._negative_binomial(data), data.sum_observed(self._cumulants))

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        width = len(self.columns)

        def pieces() -> Iterator[tuple[Integers, Integers]]:
            for k, s, rows in self.sharing(codes, draw):
                rate = np.exp(self.gammas.of_draw(k, s)) / self.rate[:, k] if self.gammas else self._mean[:, k]
                for span in spans(len(rows), (1 << 22) // width):
                    yield rows[span], rng.poisson(rate, (len(rows[span]), width))

        return assembled(pieces(), (len(codes), width), int)

    def variables(self) -> list[Variable]:
        if not self._held:
            return []
        log_rate, rate = self._held
        log_prior = np.sum(self.strength * log_rate - self.prior_rate[:, None, None] * rate, axis=(0, 1))
        return [Variable("rate", rate.T, [str(column) for column in self.columns], log_prior)]


def log_factorials(data: Cells) -> Floats:
    """(rows, 1)."""
    return with_data(data.values, gammaln(data.values.data + 1)).sum(axis=1)[:, None]
