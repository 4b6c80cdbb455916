"""Each entry is present or absent, independently of the others.

    log p(x | k) = Σᵥ xᵥ log θₖᵥ + (1 − xᵥ) log (1 − θₖᵥ)
    plug-in: θₖᵥ = (Nₖᵥ + s) / (Nₖ + 2s)        prior: θₖᵥ ~ Beta(a, a)

Any count above zero is a presence.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from bayesnb.core.arrays import Floats, Integers, Mask, spans
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import (
    Cells,
    Counts,
    assembled,
    best_strength,
    class_major,
    product,
    rising_sum,
    vanishing_smoothing,
)
from bayesnb.families.discrete.gammas import DiscreteDensity, Gammas
from bayesnb.families.discrete.sums import Terms, by_row, log_gamma_cumulants, skewness
from bayesnb.families.interface import Density, Estimation, Evidence, SummaryOptions, Variable
from bayesnb.families.surprise import Surprise, cumulants

ABSENT = "(absent entries)"
_ITEMISED = 200  # In a wider block, the evidence of all absences is one term.


@saved("Bernoulli")
@dataclass(frozen=True)
class Bernoulli(Counts):
    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        return cls(columns, *cls.tally(presences(Cells.read(table, columns)), labels))

    @property
    def entries(self) -> tuple[Name, ...]:
        return self.columns

    @property
    def _outcomes(self) -> Floats:
        """(V, K, 2): the weight of absences and of presences."""
        absent = self.exposure - self.total
        absent = np.where(absent > 1e-13 * self.exposure, absent, 0.0)  # Fractional weights round differently.
        return np.ascontiguousarray(np.stack([absent.T, self.total.T], axis=-1))  # As a file gives it back.

    def _density(self, concentration: Floats, strength: Floats, gammas: Gammas | None) -> Density:
        return BernoulliDensity(self.columns, concentration, strength, gammas)

    def estimate(self, estimation: Estimation) -> Density:
        return self._density(self._outcomes + estimation.smoothing, np.full(2, estimation.smoothing), None)

    def _pseudo_counts(self, outcomes: Floats) -> Floats:
        either = rising_sum(outcomes)
        rows = rising_sum(outcomes.sum(axis=-1))
        return np.repeat(best_strength(lambda a: either(a) - rows(2 * a)), 2)

    def posterior(self, strength: float | None, draws: int, seed: int) -> Density:
        outcomes = self._outcomes
        prior = self._pseudo_counts(outcomes) if strength is None else np.full(2, strength)
        concentration = outcomes + prior
        return self._density(concentration, prior, Gammas.of(concentration, self.entries, draws, seed))


def presences(cells: Cells) -> Cells:
    return replace(cells, values=cells.present)


@saved("BernoulliDensity")
@dataclass(frozen=True)
class BernoulliDensity(DiscreteDensity):
    """(1 − θ, θ) ~ Dirichlet(``concentration``) through ``gammas``, or without them, ∝ ``concentration``."""

    columns: tuple[Name, ...]
    concentration: Floats  # (V, K, 2): absent, present
    strength: Floats  # (2,): the pseudo-counts within it
    gammas: Gammas | None

    @property
    def entries(self) -> tuple[Name, ...]:
        return self.columns

    def encode(self, table: Table) -> Cells:
        return presences(Cells.read(table, self.columns))

    def unseen(self, data: Cells) -> Integers | None:
        return data.unseen

    @cached_property
    def _mean(self) -> tuple[Floats, Mask]:
        return vanishing_smoothing(self.concentration, self.concentration.sum(axis=-1, keepdims=True), 2, 0.0)

    @cached_property
    def _at_mean(self) -> "_Sum":
        return _Sum(self._mean[0][..., 0], self._mean[0][..., 1])

    @cached_property
    def _zeros(self) -> "_Sum | None":
        zero = self._mean[1].astype(np.float64)
        return _Sum(zero[..., 0], zero[..., 1]) if zero.any() else None

    @cached_property
    def _held(self) -> "_Sum | None":
        if self.gammas is None or self.gammas.held is None:
            return None
        logs = self.gammas.held
        both = np.logaddexp(logs[:, :, 0], logs[:, :, 1])
        return _Sum(logs[:, :, 0] - both, logs[:, :, 1] - both)

    @cached_property
    def absence_moments(self) -> "_Sum":
        """The mean and variance of log (1 − θ), counted where an entry is absent."""
        absent = self.concentration[..., 0]
        both = self.concentration.sum(axis=-1)
        moments = np.moveaxis((log_gamma_cumulants(absent) - log_gamma_cumulants(both))[:2], 0, -1)
        return _Sum(moments, np.zeros(moments.shape))

    def zeros(self, data: Cells) -> Floats | None:
        return self._zeros(data).T if self._zeros else None

    def log_predictive(self, data: Cells) -> Floats:
        return class_major(self._at_mean(data))

    def log_density(self, data: Cells) -> Floats:
        if self.gammas is None:
            return self.log_predictive(data)
        if self._held:
            return class_major(self._held(data))
        return self.gammas.log_density(self, data)

    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        absences = self.absence_moments(data)
        row, entry, _ = sparse.find(data.values)
        outcomes = self.concentration[entry]
        own = log_gamma_cumulants(outcomes[..., 1]) - log_gamma_cumulants(outcomes.sum(axis=-1))
        mean, variance = (absences[..., i] + by_row(row, own[i], len(data)) for i in (0, 1))
        return mean, variance, Terms(row, entry, np.sqrt(own[1]), skewness(own))

    def evidence(self, data: Cells, first: Integers, second: Integers) -> Evidence:
        log_probability, zero = self._mean
        names = np.array(self.entries, dtype=object)
        row, entry, value = data.observed_entries() if len(names) <= _ITEMISED else sparse.find(data.values)
        one, other = ((entry, k[row], value.astype(int)) for k in (first, second))
        items = Evidence(row, names[entry], log_probability[one] - log_probability[other], zero[other] & ~zero[one])
        if len(names) <= _ITEMISED:
            return items
        rows = np.arange(len(data))
        whole = self._at_mean(data)
        value = whole[rows, first] - whole[rows, second] - np.bincount(row, items.value, len(data))
        itemised = np.bincount(row, items.decisive, len(data)) > 0  # If none is decisive, an absence may be.
        absences = Evidence(rows, np.full(len(data), ABSENT, object), value, ~itemised)
        return Evidence(*(np.concatenate(field) for field in zip(items, absences, strict=True)))

    @cached_property
    def _cumulants(self) -> "_Sum":
        log_probability, zero = self._mean
        table = cumulants(np.where(zero, -np.inf, log_probability))
        return _Sum(table, table)

    def _surprise(self, data: Cells) -> Surprise:
        return Surprise.of_chance(self._at_mean(data), self._cumulants(data))

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        width = len(self.entries)

        def pieces() -> Iterator[tuple[Integers, Mask]]:
            for k, s, rows in self.sharing(codes, draw):
                # One row alone cannot tell a θ that is held nowhere from its mean, which costs far less.
                drawn = self.gammas if self._held or len(rows) > 1 else None
                chance = expit(np.diff(drawn.of_draw(k, s))[:, 0]) if drawn else self._chance[k]
                for span in spans(len(rows), (1 << 22) // max(width, 1)):
                    yield rows[span], rng.random((len(rows[span]), width)) < chance

        return assembled(pieces(), (len(codes), width), bool)

    @cached_property
    def _chance(self) -> Floats:
        """(K, V): the mean of θ."""
        log_probability, zero = self._mean
        return np.where(zero, 0.0, np.exp(log_probability))[..., 1].T.copy()

    def variables(self) -> list[Variable]:
        if not self._held or not self.entries:
            return []
        absent = self._held.absent
        present = self._held.absent + self._held.difference
        log_prior = np.sum(self.strength[0] * absent + self.strength[1] * present, axis=(0, 1))
        return [Variable("probability", np.exp(present).T, [str(entry) for entry in self.entries], log_prior)]


class _Sum:
    """Σᵥ (``present`` or ``absent``)[v] over a row's observed entries, at the cost of its presences and gaps."""

    def __init__(self, absent: Floats, present: Floats) -> None:
        self.absent = np.ascontiguousarray(absent)
        self.difference = present - absent
        self.all_absent = absent.sum(axis=0)

    def __call__(self, data: Cells) -> Floats:
        total = product(data.values, self.difference) + np.multiply.outer(data.observed, self.all_absent)
        return total if data.gaps is None else total - product(data.gaps, self.absent)
