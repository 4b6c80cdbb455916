"""A row is a sequence of n tokens, each drawn from its class's distribution θₖ over the V entries.

    log p(x | k) = Σᵥ xᵥ log θₖᵥ        plug-in: θₖᵥ = (Nₖᵥ + s) / (Nₖ + s V)        prior: θₖ ~ Dirichlet(a)

The multinomial coefficient is the same for every class, and is left out. A row with gaps is scored by the
distribution of its observed entries given their sum, in which θₖ is renormalised over those entries.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from bayesnb.core.arrays import Floats, Integers, patterns, ratio
from bayesnb.core.errors import warn
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import (
    Cells,
    Counts,
    best_strength,
    class_major,
    log_rising,
    product,
    rising_sum,
    with_data,
)
from bayesnb.families.discrete.gammas import DiscreteDensity, Gammas
from bayesnb.families.discrete.sums import Terms, by_row, log_gamma_cumulants, skewness
from bayesnb.families.interface import Density, Estimation, Evidence, SummaryOptions, Variable
from bayesnb.families.surprise import Surprise, cumulants


@saved("Multinomial")
@dataclass(frozen=True)
class Multinomial(Counts):
    by_column: ClassVar[bool] = False

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        cells = Cells.read(table, columns)
        if cells.gaps is not None:
            complete = cells.gaps.sum(axis=1) == 0
            warn(
                f"{np.sum(~complete):,} rows have gaps among their multinomial counts, so their lengths are unknown "
                "and their counts are not learned from. Use family='poisson' to learn from every observed count."
            )
            cells = Cells(sparse.csr_array(cells.values.multiply(complete[:, None])), None, cells.observed & complete)
        return cls(columns, *cls.tally(cells, labels))

    @property
    def entries(self) -> tuple[Name, ...]:
        return self.columns

    def _density(self, concentration: Floats, strength: float, gammas: Gammas | None) -> Density:
        return MultinomialDensity(self.columns, concentration, self._lengths, strength, gammas)

    @property
    def _lengths(self) -> Floats:
        return ratio(self.total.sum(axis=1), self.exposure[:, 0])

    def estimate(self, estimation: Estimation) -> Density:
        concentration = np.add(self.total.T, estimation.smoothing, order="C")
        return self._density(concentration, estimation.smoothing, None)

    def posterior(self, strength: float | None, draws: int, seed: int) -> Density:
        if strength is None:
            entries = rising_sum(self.total)
            tokens = rising_sum(self.total.sum(axis=1))
            strength = best_strength(lambda a: entries(a) - tokens(a * self.total.shape[1])).item()
        concentration = np.add(self.total.T, strength, order="C")
        return self._density(concentration, strength, Gammas.of(concentration, self.entries, draws, seed))


@saved("MultinomialDensity")
@dataclass(frozen=True)
class MultinomialDensity(DiscreteDensity):
    """θₖ ~ Dirichlet(``concentration``[:, k]) through ``gammas``, or without them, θₖ ∝ ``concentration``."""

    columns: tuple[Name, ...]
    concentration: Floats  # (V, K)
    length: Floats  # (K,): the mean number of tokens in a row
    strength: float
    gammas: Gammas | None

    @property
    def entries(self) -> tuple[Name, ...]:
        return self.columns

    def encode(self, table: Table) -> Cells:
        return Cells.read(table, self.columns)

    def unseen(self, data: Cells) -> Integers | None:
        return data.unseen

    @cached_property
    def _log_concentration(self) -> Floats:
        return np.log(np.where(self.concentration > 0, self.concentration, 1.0))

    @cached_property
    def _total(self) -> Floats:
        return self.concentration.sum(axis=0)

    @cached_property
    def _impossible(self) -> Floats | None:
        return (self.concentration == 0).astype(np.float32) if not self.concentration.all() else None

    def observed_total(self, data: Cells) -> Floats:
        """(rows or 1, K): the concentration of each row's observed entries."""
        if data.gaps is None:
            return self._total[None]
        total = self._total - product(data.gaps, self.concentration)
        return np.where(total > 1e-12 * self._total, total, 0.0)

    def _log_normaliser(self, data: Cells) -> Floats:
        """Where a class has no counts at all, vanishing smoothing leaves the entries equally likely."""
        total = self.observed_total(data)
        entries = max(len(self.concentration), 1) - (0 if data.gaps is None else data.gaps.sum(axis=1)[:, None])
        return np.log(np.where(total > 0, total, entries))

    def _at_mean(self, data: Cells) -> Floats:
        """(rows, K)."""
        tokens = data.values.sum(axis=1)[:, None]
        return product(data.values, self._log_concentration) - tokens * self._log_normaliser(data)

    def zeros(self, data: Cells) -> Floats | None:
        if self._impossible is None:
            return None
        values = with_data(data.values, data.values.data.astype(np.float32))  # Half the memory traffic.
        return (product(values, self._impossible) * (self.observed_total(data) > 0)).T.astype(np.float64)

    def log_density(self, data: Cells) -> Floats:
        if self.gammas is None:
            return class_major(self._at_mean(data))
        tokens = data.values.sum(axis=1)[:, None, None]
        if not tokens.any():
            return np.zeros((len(self.length), len(data), self.draws))
        if self.gammas.held is None:
            return self.gammas.log_density(self, data)
        density = product(data.values, self.gammas.held)
        normaliser = self._held_normaliser
        if data.gaps is not None:
            normaliser = np.empty(density.shape)
            for gaps, rows in patterns(data.gaps.toarray() > 0):
                normaliser[rows] = logsumexp(self.gammas.held[~gaps], axis=0)
        density -= tokens * normaliser
        return class_major(density)

    @cached_property
    def _held_normaliser(self) -> Floats:
        assert self.gammas is not None
        return logsumexp(self.gammas.held, axis=0)

    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        """θᵥ = gᵥ / G is independent of G = Σ g, so log G has the same covariance with every log gᵥ: its variance."""
        row, entry, count = sparse.find(data.values)
        count = count[:, None]
        tokens = data.values.sum(axis=1)[:, None]
        own = log_gamma_cumulants(self.concentration[entry])
        whole = log_gamma_cumulants(self.observed_total(data))
        mean = by_row(row, count * own[0], len(data)) - tokens * whole[0]
        variance = np.maximum(by_row(row, count**2 * own[1], len(data)) - tokens**2 * whole[1], 0.0)
        loading = (count * own[1] - (tokens * whole[1])[row]) / np.sqrt(own[1])
        return mean, variance, Terms(row, entry, loading, skewness(own))

    def log_predictive(self, data: Cells) -> Floats:
        """The Dirichlet-multinomial, exactly."""
        if self.gammas is None or not len(self.concentration):
            return self.log_density(data)
        values = data.values
        terms = log_rising(self.concentration[values.indices], values.data[:, None])
        by_row = sparse.csr_array((np.ones(values.nnz), np.arange(values.nnz), values.indptr), (len(data), values.nnz))
        return class_major(by_row @ terms - log_rising(self.observed_total(data), values.sum(axis=1)[:, None]))

    def evidence(self, data: Cells, first: Integers, second: Integers) -> Evidence:
        row, entry, count = sparse.find(data.values)
        normaliser = np.broadcast_to(self._log_normaliser(data), (len(data), len(self.length)))
        one, other = (self._log_concentration[entry, k[row]] - normaliser[row, k[row]] for k in (first, second))
        decisive = (self.concentration[entry, second[row]] == 0) & (self.concentration[entry, first[row]] > 0)
        return Evidence(row, np.array(self.entries, dtype=object)[entry], count * (one - other), decisive)

    @cached_property
    def _probability(self) -> Floats:
        """(K, V)."""
        return np.where(self._total > 0, ratio(self.concentration, self._total), 1 / max(len(self.entries), 1)).T

    @cached_property
    def _cumulants(self) -> Floats:
        with np.errstate(divide="ignore"):
            return cumulants(np.log(self._probability))

    def _surprise(self, data: Cells) -> Surprise:
        """Among rows of the same length, whose tokens go together as θ is uncertain. A row with gaps is not judged."""
        tokens = data.values.sum(axis=1)[:, None] * (data.gaps is None or data.gaps.sum(axis=1)[:, None] == 0)
        wider = (self._total + tokens) / (self._total + 1)
        growth = np.stack(
            [np.ones(wider.shape), wider, wider * (self._total + 2 * tokens) / (self._total + 2)], axis=-1
        )
        return Surprise.of_chance(self._at_mean(data) * (tokens > 0), tokens[..., None] * growth * self._cumulants)

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        """Lengths are Poisson."""
        return self.of_lengths(rng.poisson(self.length[codes]), codes, draw, rng)

    def of_lengths(self, lengths: Integers, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        """Sparse counts with the given totals. The model says nothing of lengths, so a replicate keeps its row's."""
        row = np.repeat(np.arange(len(codes)), lengths)
        entry = np.zeros(len(row), dtype=np.int64)
        for k, s, tokens in self.sharing(codes[row], draw[row]):
            entry[tokens] = self._tokens(k, s, len(tokens), rng)
        return sparse.csr_array((np.ones(len(row)), (row, entry)), shape=(len(codes), len(self.entries)))

    def _tokens(self, k: int, draw: int, count: int, rng: np.random.Generator) -> Integers:
        """Tokens that share a θ. If it is not held they come from Pólya's urn, which never needs to draw it."""
        if self.gammas is not None and self.gammas.held is not None:
            return rng.choice(len(self.entries), count, p=softmax(self.gammas.of_draw(k, draw)))
        fresh = np.searchsorted(self._cumulative[k], rng.random(count) * self._cumulative[k, -1], side="right")
        if self.gammas is None:
            return fresh
        position = np.arange(count)
        pick = rng.random(count) * (self._total[k] + position)
        source = np.where(pick < position, pick, position).astype(int)  # An earlier token to copy, or itself.
        while not np.array_equal(original := source[source], source):
            source = original
        return fresh[source]

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(np.ascontiguousarray(self._probability), axis=1)

    def variables(self) -> list[Variable]:
        if self.gammas is None or self.gammas.held is None or not self.entries:
            return []
        logs = self.gammas.held - self._held_normaliser
        names = [str(entry) for entry in self.entries]
        return [Variable("probability", np.exp(logs).T, names, self.strength * logs.sum(axis=(0, 1)))]
