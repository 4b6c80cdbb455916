"""Each column is a count with its own rate in each class, independently of the other columns.

log p(x | k) = Σⱼ xⱼ log λₖⱼ − λₖⱼ − log xⱼ!
plug-in: λₖⱼ = (Σ xⱼ + s) / Nₖⱼ        prior: λₖⱼ ~ Gamma(a, a / rⱼ), whose mean rⱼ is the column's overall rate
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from bayesnb.core.arrays import Floats, Integers, Mask, spans
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import Cells, EntrySum, best_strength, cumulants, log_rising, with_data
from bayesnb.families.discrete.family import Counts, DiscreteDensity, Gammas
from bayesnb.families.discrete.sums import Terms, by_row, log_gamma_cumulants, skewness
from bayesnb.families.interface import Density, Estimation, Surprise


@saved("Poisson")
@dataclass(frozen=True)
class Poisson(Counts):
    @property
    def _exposure(self) -> Floats:
        """(K, d), also where ``exposure`` is (K, 1)."""
        return np.broadcast_to(self.exposure, self.total.shape)

    @property
    def _overall_rate(self) -> Floats:
        """(d,): each column's rate over all classes. Half a count keeps it above zero."""
        return (self.total.sum(axis=0) + 0.5) / self._exposure.sum(axis=0)

    def informative(self) -> tuple[Self, dict[Name, str]]:
        seen = self._exposure.any(axis=0)
        kept = tuple(self.columns[j] for j in np.flatnonzero(seen))
        reasons = {self.columns[j]: "it is empty" for j in np.flatnonzero(~seen)}
        return type(self)(kept, self.total[:, seen], self._exposure[:, seen]), reasons

    def estimate(self, estimation: Estimation) -> Density:
        estimation.require_observed(self._exposure, self.columns)
        shape = (self.total + estimation.smoothing).T.copy()
        rate = np.where(self._exposure > 0, self._exposure, 1.0).T.copy()
        return PoissonDensity(self.columns, shape, rate, estimation.smoothing, np.zeros(len(shape)), None)

    def _best_strength(self) -> float:
        total, expected = self.total, self._exposure * self._overall_rate
        return best_strength(
            lambda a: np.sum(log_rising(a, total) + a * np.log(a) - (a + total) * np.log(a + expected))
        ).item()

    def _density(self, concentration: Floats, strength: float) -> "PoissonDensity":
        prior_rate = strength / self._overall_rate
        rate = (self._exposure + prior_rate).T.copy()
        return PoissonDensity(self.columns, concentration, rate, strength, prior_rate, None)


@saved("PoissonDensity")
@dataclass(frozen=True)
class PoissonDensity(DiscreteDensity):
    """The posterior is λ ~ Gamma(``shape``, ``rate``). An estimate is λ = ``shape`` / ``rate``."""

    columns: tuple[Name, ...]
    shape: Floats  # (d, K)
    rate: Floats  # (d, K)
    strength: float
    prior_rate: Floats  # (d,)
    gammas: Gammas | None

    @property
    def concentration(self) -> Floats:
        return self.shape

    @cached_property
    def log_estimate(self) -> tuple[Floats, Mask]:
        """λₖⱼ = (Σ xⱼ + s) / Nₖⱼ."""
        return np.log(np.where(self.shape > 0, self.shape, 1.0) / self.rate), self.shape == 0

    def _log_draws(self, log_gammas: Floats) -> Floats:
        return log_gammas - np.log(self.rate)[..., None]

    @cached_property
    def _estimate(self) -> EntrySum:
        return EntrySum(self.log_estimate[0], -self.shape / self.rate)

    @cached_property
    def _held(self) -> EntrySum:
        log_rate = self._held_logs()
        return EntrySum(log_rate, -np.exp(log_rate))

    def _at_estimate(self, data: Cells) -> Floats:
        return self._estimate(data) - log_factorials(data)

    def _at_held_draws(self, data: Cells) -> Floats:
        return self._held(data) - log_factorials(data)[..., None]

    def _predictive(self, data: Cells) -> Floats:
        """The negative binomial."""
        row, j, count = sparse.find(data.values)
        terms = log_rising(self.shape[j], count[:, None]) - count[:, None] * np.log1p(self.rate[j])
        zeros = data.sum_observed(self.shape * np.log1p(1 / self.rate))
        return by_row(row, terms, len(data)) - zeros - log_factorials(data)

    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        """The posterior covariance of λ with log λ is 1 / ``rate``."""
        row, j, count = sparse.find(data.values)
        count = count[:, None]
        own = log_gamma_cumulants(self.shape[j])
        rate = self.rate[j]
        mean = by_row(row, count * (own[0] - np.log(rate)), len(data)) - data.sum_observed(self.shape / self.rate)
        variance = by_row(row, count * (count * own[1] - 2 / rate), len(data))
        variance += data.sum_observed(self.shape / self.rate**2)
        terms = Terms(row, j, (count * own[1] - 1 / rate) / np.sqrt(own[1]), skewness(own))
        return mean - log_factorials(data), variance, terms

    @property
    def _lists_zeros(self) -> bool:
        return True

    @cached_property
    def _cumulants(self) -> Floats:
        """(d, K, 3): the first three cumulants of each column's −log p(xⱼ) under the negative binomial.

        They are summed over 65 evenly spaced counts, which cover ten standard deviations on each side of the mean.
        """
        pieces = []
        for span in spans(len(self.columns), 256):
            shape, rate = self.shape[span, :, None], self.rate[span, :, None]
            reach = 10 * np.sqrt(shape * (rate + 1)) / rate + 8
            counts = np.floor(np.maximum(shape / rate - reach, 0)) + np.ceil(reach / 32) * np.arange(65)
            log_chance = log_rising(shape, counts) - gammaln(counts + 1) - counts * np.log1p(rate)
            pieces.append(cumulants(log_chance - shape * np.log1p(1 / rate)))
        return np.concatenate(pieces)

    def surprise(self, table: Table) -> Surprise:
        data = self.encode(table)
        return Surprise.of_chance(self._predictive(data), data.sum_observed(self._cumulants))

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        def rate(k: int, s: int, rows: Integers) -> Floats:
            return np.exp(self.gammas.of_draw(k, s)) / self.rate[:, k] if self.gammas else self._mean[k]

        return self._simulate_entries(codes, draw, rate, rng.poisson, int)

    def _variable(self, logs: Floats) -> tuple[str, Floats, Floats]:
        rate = np.exp(logs)
        return "rate", rate, np.sum(self.strength * logs - self.prior_rate[:, None, None] * rate, axis=(0, 1))

    def _without_counts(self, gammas: Gammas) -> Self:
        rate = np.broadcast_to(self.prior_rate[:, None], self.shape.shape)
        return replace(self, shape=gammas.shape, rate=rate, gammas=gammas)


def log_factorials(data: Cells) -> Floats:
    """(rows, 1): Σⱼ log xⱼ!."""
    return with_data(data.values, gammaln(data.values.data + 1)).sum(axis=1)[:, None]
