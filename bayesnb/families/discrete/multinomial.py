"""Multinomial naive Bayes: a row counts n tokens, each drawn from its class's distribution θₖ over the V entries.

    log p(x | k) = Σᵥ xᵥ log θₖᵥ        plug-in: θₖᵥ = (Nₖᵥ + s) / (Nₖ + s V)        prior: θₖ ~ Dirichlet(a)

Here Nₖ is the number of tokens in class k. The multinomial coefficient is the same for every class, and is left out.
A row with gaps is scored by the distribution of its observed entries given their sum, which is multinomial with θₖ
renormalised over those entries.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bayesnb.core.arrays import Floats, Integers, Mask, patterns, ratio
from bayesnb.core.errors import warn
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import (
    Cells,
    best_strength,
    cumulants,
    log_proportion,
    log_rising,
    product,
    rising_sum,
)
from bayesnb.families.discrete.family import Counts, DiscreteDensity, Gammas
from bayesnb.families.discrete.sums import Terms, by_row, log_gamma_cumulants, skewness
from bayesnb.families.interface import Evidence, Surprise


@saved("Multinomial")
@dataclass(frozen=True)
class Multinomial(Counts):
    by_column: ClassVar[bool] = False

    @classmethod
    def tally(cls, cells: Cells, labels: Labels) -> tuple[Floats, Floats]:
        if cells.gaps is not None:
            complete = cells.gaps.sum(axis=1) == 0
            warn(
                f"{np.sum(~complete):,} rows have gaps among their multinomial counts, so their lengths are unknown "
                "and their counts are not learned from. Use family='poisson' to learn from every observed count."
            )
            cells = Cells(sparse.csr_array(cells.values.multiply(complete[:, None])), None, cells.observed & complete)
        return super().tally(cells, labels)

    def _best_strength(self) -> float:
        entries, tokens = rising_sum(self.total), rising_sum(self.total.sum(axis=1))
        return best_strength(lambda a: entries(a) - tokens(a * self.total.shape[1])).item()

    def _density(self, concentration: Floats, strength: float) -> "MultinomialDensity":
        length = ratio(self.total.sum(axis=1), self.exposure[:, 0])
        return MultinomialDensity(self.columns, concentration, length, strength, None)


@saved("MultinomialDensity")
@dataclass(frozen=True)
class MultinomialDensity(DiscreteDensity):
    """The posterior is θₖ ~ Dirichlet(``concentration``[:, k]). An estimate is proportional to ``concentration``."""

    columns: tuple[Name, ...]
    concentration: Floats  # (V, K): the counts plus pseudo-counts.
    length: Floats  # (K,): the mean number of tokens in a row.
    strength: float
    gammas: Gammas | None

    @cached_property
    def log_estimate(self) -> tuple[Floats, Mask]:
        """θₖᵥ = (Nₖᵥ + s) / (Nₖ + s V)."""
        return log_proportion(self.concentration, self._total, outcomes=len(self.concentration))

    def _log_draws(self, log_gammas: Floats) -> Floats:
        return log_gammas - np.logaddexp.reduce(log_gammas)

    @cached_property
    def _total(self) -> Floats:
        return self.concentration.sum(axis=0)

    def observed_total(self, data: Cells) -> Floats:
        """(rows or 1, K): the total concentration of each row's observed entries."""
        if data.gaps is None:
            return self._total[None]
        total = self._total - product(data.gaps, self.concentration)
        return np.where(total > 1e-12 * self._total, total, 0.0)

    def _log_observed_share(self, data: Cells) -> Floats:
        """(rows, K): log Σ θₖᵥ over the observed entries, of rows that have gaps.

        If a class has no counts in those entries, vanishing smoothing leaves them equally likely.
        """
        assert data.gaps is not None
        total, entries = self.observed_total(data), len(self.concentration)
        observed = np.where(total > 0, total, entries - data.gaps.sum(axis=1)[:, None])
        return np.log(observed / np.where(self._total > 0, self._total, entries))

    def _at_estimate(self, data: Cells) -> Floats:
        density = self._estimate(data)
        return density if data.gaps is None else density - _tokens(data) * self._log_observed_share(data)

    def _at_held_draws(self, data: Cells) -> Floats:
        density = self._held(data)
        if data.gaps is not None:
            for gaps, rows in patterns(data.gaps.toarray() > 0):
                density[rows] -= _tokens(data)[rows, None] * np.logaddexp.reduce(self._held.slope[~gaps])
        return density

    def _predictive(self, data: Cells) -> Floats:
        """The Dirichlet-multinomial."""
        row, entry, count = sparse.find(data.values)
        terms = by_row(row, log_rising(self.concentration[entry], count[:, None]), len(data))
        return terms - log_rising(self.observed_total(data), _tokens(data)) if self.entries else terms

    def zeros(self, data: Cells) -> Floats | None:
        zeros = super().zeros(data)
        return None if zeros is None else zeros * (self.observed_total(data) > 0).T

    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        """θᵥ = gᵥ / G is independent of G = Σ g, so the covariance of log G with each log gᵥ is its own variance."""
        row, entry, count = sparse.find(data.values)
        count, tokens = count[:, None], _tokens(data)
        own = log_gamma_cumulants(self.concentration[entry])
        whole = log_gamma_cumulants(self.observed_total(data))
        mean = by_row(row, count * own[0], len(data)) - tokens * whole[0]
        variance = np.maximum(by_row(row, count**2 * own[1], len(data)) - tokens**2 * whole[1], 0.0)
        loading = (count * own[1] - (tokens * whole[1])[row]) / np.sqrt(own[1])
        return mean, variance, Terms(row, entry, loading, skewness(own))

    def evidence(self, data: Cells, first: Integers, second: Integers) -> Evidence:
        terms = super().evidence(data, first, second)
        if data.gaps is None:
            return terms
        (row, _, count), share = sparse.find(data.values), self._log_observed_share(data)
        return terms._replace(value=terms.value - count * (share[row, first[row]] - share[row, second[row]]))

    @cached_property
    def _cumulants(self) -> Floats:
        """(K, 3): the first three cumulants of −log θₖᵥ for one token."""
        return cumulants(self.log_estimate[0].T)

    def surprise(self, table: Table) -> Surprise:
        """A row is compared with rows of the same length, and is not judged if it has gaps.

        Uncertainty in θ makes a row's tokens dependent, which inflates the cumulants as in a Dirichlet-multinomial.
        """
        data = self.encode(table)
        tokens = _tokens(data) * (data.gaps is None or data.gaps.sum(axis=1)[:, None] == 0)
        wider = (self._total + tokens) / (self._total + 1)
        growth = np.dstack([np.ones(wider.shape), wider, wider * (self._total + 2 * tokens) / (self._total + 2)])
        return Surprise.of_chance(self._estimate(data) * (tokens > 0), tokens[..., None] * growth * self._cumulants)

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        """The model does not describe the rows' lengths, so they are drawn as Poisson with the class's mean."""
        return self.of_lengths(rng.poisson(self.length[codes]), codes, draw, rng)

    def of_lengths(self, lengths: Integers, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        """Simulated sparse rows with the given numbers of tokens, so that a replicate can match its real row."""
        row = np.repeat(np.arange(len(codes)), lengths)
        entry = np.zeros(len(row), dtype=np.int64)
        for k, s, tokens in self._by_parameters(codes[row], draw[row]):
            entry[tokens] = self._draw_tokens(k, s, len(tokens), rng)
        return sparse.csr_array((np.ones(len(row)), (row, entry)), shape=(len(codes), len(self.entries)))

    def _draw_tokens(self, k: int, draw: int, count: int, rng: np.random.Generator) -> Integers:
        """Tokens that share one θ. If θ is not held they come from Pólya's urn, which integrates it out."""
        if self.gammas and self._holds_draws:
            return rng.choice(len(self.entries), count, p=softmax(self.gammas.of_draw(k, draw)))
        fresh = np.searchsorted(self._cumulative[k], rng.random(count) * self._cumulative[k, -1], side="right")
        if self.gammas is None:
            return fresh
        position = np.arange(count)
        pick = rng.random(count) * (self._total[k] + position)
        source = np.where(pick < position, pick, position).astype(int)  # An earlier token to copy, or the token itself.
        while not np.array_equal(original := source[source], source):
            source = original
        return fresh[source]

    @cached_property
    def _cumulative(self) -> Floats:
        return self._mean.cumsum(axis=1)


def _tokens(data: Cells) -> Floats:
    """(rows, 1): the number of tokens in each row."""
    return data.values.sum(axis=1)[:, None]
