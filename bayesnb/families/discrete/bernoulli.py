"""Bernoulli naive Bayes: each entry is present or absent, independently of the others.

    log p(x | k) = Σᵥ xᵥ log θₖᵥ + (1 − xᵥ) log (1 − θₖᵥ)
    plug-in: θₖᵥ = (Nₖᵥ + s) / (Nₖ + 2s)        prior: θₖᵥ ~ Beta(a, a)

Any count above zero is a presence.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import Cells, EntrySum, best_strength, cumulants, log_proportion, rising_sum
from bayesnb.families.discrete.family import Counts, DiscreteDensity, Gammas
from bayesnb.families.discrete.sums import Terms, beta_terms, log_gamma_cumulants
from bayesnb.families.interface import Evidence, Surprise

ABSENT = "(absent entries)"
_MOST_LISTED = 200  # In a wider block the absences would swamp an explanation, so together they make one term.


@saved("Bernoulli")
@dataclass(frozen=True)
class Bernoulli(Counts):
    @classmethod
    def tally(cls, cells: Cells, labels: Labels) -> tuple[Floats, Floats]:
        return super().tally(cells.presences(), labels)

    @property
    def _counts(self) -> Floats:
        """(V, K, 2): the weight of the absences and of the presences."""
        absent = self.exposure - self.total
        absent = np.where(absent > 1e-13 * self.exposure, absent, 0.0)  # Fractional weights leave rounding error.
        return np.stack([absent.T, self.total.T], axis=-1)

    def _best_strength(self) -> Floats:
        counts = self._counts
        either, rows = rising_sum(counts), rising_sum(counts.sum(axis=-1))
        return best_strength(lambda a: either(a) - rows(2 * a))

    def _density(self, concentration: Floats, strength: Any) -> "BernoulliDensity":
        return BernoulliDensity(self.columns, concentration, np.full(2, strength), None)


@saved("BernoulliDensity")
@dataclass(frozen=True)
class BernoulliDensity(DiscreteDensity):
    """The posterior is (1 − θ, θ) ~ Dirichlet(``concentration``). An estimate is proportional to ``concentration``."""

    columns: tuple[Name, ...]
    concentration: Floats  # (V, K, 2): the counts plus pseudo-counts of absences and of presences.
    strength: Floats  # (2,): those pseudo-counts.
    gammas: Gammas | None

    @cached_property
    def log_estimate(self) -> tuple[Floats, Mask]:
        """θₖᵥ = (Nₖᵥ + s) / (Nₖ + 2s), and 1 − θₖᵥ likewise from the absences."""
        return log_proportion(self.concentration, self._total[..., None], outcomes=2)

    @cached_property
    def _total(self) -> Floats:
        return self.concentration.sum(axis=-1)

    def _log_draws(self, log_gammas: Floats) -> Floats:
        return log_gammas - np.logaddexp(log_gammas[:, :, :1], log_gammas[:, :, 1:])

    def _linear(self, logs: Floats) -> EntrySum:
        """x log θ + (1 − x) log (1 − θ) = x logit θ + log (1 − θ), which costs nothing for an absent entry."""
        return EntrySum(logs[:, :, 1] - logs[:, :, 0], logs[:, :, 0])

    def encode(self, table: Table) -> Cells:
        return super().encode(table).presences()

    @cached_property
    def absence_moments(self) -> EntrySum:
        """The posterior mean and variance of log (1 − θ), summed over a row's absent entries."""
        moments = np.moveaxis(
            (log_gamma_cumulants(self.concentration[..., 0]) - log_gamma_cumulants(self._total))[:2], 0, -1
        )
        return EntrySum(-moments, moments)

    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        absences = self.absence_moments(data)
        mean, variance, terms = beta_terms(data.values, self.concentration[..., 1], self._total)
        return mean + absences[..., 0], variance + absences[..., 1], terms

    @property
    def _lists_zeros(self) -> bool:
        return len(self.entries) <= _MOST_LISTED

    def evidence(self, data: Cells, first: Integers, second: Integers) -> Evidence:
        listed = super().evidence(data, first, second)
        if self._lists_zeros:
            return listed
        rows, whole = np.arange(len(data)), self._estimate(data)
        rest = whole[rows, first] - whole[rows, second] - np.bincount(listed.row, listed.value, len(data))
        decisive = np.bincount(listed.row, listed.decisive, len(data)) == 0  # If no presence is, an absence may be.
        absences = Evidence(rows, np.full(len(data), ABSENT, object), rest, decisive)
        return Evidence(*map(np.concatenate, zip(listed, absences, strict=True)))

    @cached_property
    def _cumulants(self) -> Floats:
        """(V, K, 3): the first three cumulants of each entry's −log p(xᵥ)."""
        return cumulants(self.log_estimate[0])

    def surprise(self, table: Table) -> Surprise:
        data = self.encode(table)
        return Surprise.of_chance(self._estimate(data), data.sum_observed(self._cumulants))

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        def chance(k: int, s: int, rows: Integers) -> Floats:
            # If θ is not held, a single row has the same distribution under its mean, which is far cheaper.
            if self.gammas and (self._holds_draws or len(rows) > 1):
                return expit(np.diff(self.gammas.of_draw(k, s))[:, 0])
            return self._mean[k, :, 1]

        return self._simulate_entries(codes, draw, chance, lambda theta, shape: rng.random(shape) < theta, bool)

    def _variable(self, logs: Floats) -> tuple[str, Floats, Floats]:
        return "probability", np.exp(logs[:, :, 1]), self.strength @ logs.sum(axis=(0, 1))
