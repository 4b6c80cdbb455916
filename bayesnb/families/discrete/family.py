"""What the discrete families share: totals by class as their statistics, and one way to score a row.

Beta, Dirichlet and Gamma posteriors can all be written as functions of independent Gamma variables. So a density is in
one of three states, and ``DiscreteDensity.log_density`` is the one place that tells them apart:

- an estimate, which has no draws;
- a posterior with few parameters, which holds its draws;
- a posterior with many, such as a dictionary's, which draws each row's log density on demand (see ``sums``).

A family only says how its parameters follow from the counts (``log_estimate``) and from the Gamma variables
(``_log_draws``), and gives the moments that draws on demand need (``terms``).
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, Mask, groups, placed, spans, totals
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.discrete.counts import Cells, EntrySum, class_major, class_totals
from bayesnb.families.discrete.sums import Terms, draw_sums
from bayesnb.families.interface import (
    ConjugateFamily,
    Density,
    Estimation,
    Evidence,
    SummaryOptions,
    Surprise,
    Variable,
)

HELD = 1 << 23  # The most numbers (entries × classes × draws) that one block's draws may fill: 64 MB.
_CHUNK = 1 << 22  # The most numbers to work on at a time: 32 MB.


@saved("Gammas")
@dataclass(frozen=True)
class Gammas:
    """Draws of log g, for independent g ~ Gamma(``shape``).

    ``shape`` is (V, K, …). ``held`` holds the draws, (V, K, …, S), or is ``None`` if they are made on demand. Each
    entry has its own random stream, seeded by a hash of its name (``keys``), so the order of the entries is irrelevant.
    """

    shape: Floats
    keys: Integers
    seed: int
    draws: int
    held: Floats | None

    @classmethod
    def of(cls, shape: Floats, names: Sequence[Any], draws: int, seed: int) -> "Gammas":
        digests = b"".join(blake2b(str(name).encode(errors="replace"), digest_size=8).digest() for name in names)
        gammas = cls(shape, np.frombuffer(digests, dtype="<i8") & ((1 << 63) - 1), seed, draws, None)
        # A caller that asks for one draw only wants the exact predictive density.
        return gammas if shape.size * draws > HELD or draws == 1 else gammas.drawn()

    def drawn(self) -> "Gammas":
        """A copy that holds its draws."""
        return replace(self, held=self.logs(np.arange(len(self.shape))))

    def logs(self, entries: Integers) -> Floats:
        """(entries, K, …, S): the draws of some entries, made from their seeds."""
        logs = np.empty((len(entries), *self.shape.shape[1:], self.draws))
        for out, entry in zip(logs, entries, strict=True):
            out[:] = _log_gamma(self.shape[entry][..., None], out.shape, [self.seed, int(self.keys[entry])])
        return logs

    def of_draw(self, k: int, draw: int) -> Floats:
        """(V, …): one draw of all of class k's variables."""
        if self.held is not None:
            return self.held[:, k, ..., draw]
        shape = self.shape[:, k]
        return _log_gamma(shape, shape.shape, [self.seed, k, draw])

    def on_demand(self, density: "DiscreteDensity", data: Cells) -> Floats:
        """(K, rows, S): draws of the log density of each row, without drawing every variable."""
        return draw_sums(*density.terms(data), self.keys, self.seed, self.draws)


def _log_gamma(shape: Floats, size: tuple[int, ...], seed: list[int]) -> Floats:
    """Gamma(a) is distributed as Gamma(a + 1) · U^(1/a), whose logarithm does not underflow however small a is."""
    rng = np.random.default_rng(seed)
    return np.log(rng.standard_gamma(shape + 1, size)) - rng.standard_exponential(size) / shape


class DiscreteDensity(Density):
    """A posterior that is a function of ``gammas``, or one estimate if that is ``None``."""

    exact: ClassVar[bool] = True  # See ``Reference``.
    strength: Any  # The pseudo-count of the prior, or the smoothing of an estimate.
    gammas: Gammas | None

    # What each family provides

    @property
    @abstractmethod
    def log_estimate(self) -> tuple[Floats, Mask]:
        """The logarithm (V, K, …) of each parameter's estimate or posterior mean, and where the parameter is zero.

        Where it is zero, the logarithm is the limit of log (parameter / s) as the smoothing s vanishes.
        """

    @abstractmethod
    def _log_draws(self, log_gammas: Floats) -> Floats:
        """(V, K, …, S): the logarithm of each parameter, from draws of the log Gamma variables."""

    @abstractmethod
    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        """The posterior mean and variance (rows, K) of each row's log density, and the terms that make it up."""

    @abstractmethod
    def surprise(self, table: Table) -> Surprise:
        """How unusual each row is under the predictive distribution. It makes the density a ``Reference``."""

    def _linear(self, logs: Floats) -> EntrySum:
        """The log density as a function of a row, given the log parameters: by default Σᵥ xᵥ log θᵥ."""
        return EntrySum(logs)

    # The log density

    def log_density(self, data: Cells) -> Floats:
        if self.gammas is None:
            return class_major(self._at_estimate(data))
        if self.gammas.held is None:
            return self.gammas.on_demand(self, data)
        return class_major(self._at_held_draws(data))

    def log_predictive(self, data: Cells) -> Floats:
        return class_major(self._predictive(data) if self.gammas else self._at_estimate(data))

    def _at_estimate(self, data: Cells) -> Floats:
        """(rows, K)."""
        return self._estimate(data)

    def _at_held_draws(self, data: Cells) -> Floats:
        """(rows, K, S)."""
        return self._held(data)

    def _predictive(self, data: Cells) -> Floats:
        """(rows, K): the exact log predictive density. If each parameter enters a row's density at most once, as a
        factor, this is the density at the posterior mean."""
        return self._at_estimate(data)

    def zeros(self, data: Cells) -> Floats | None:
        return self._zeros(data).T.astype(np.float64) if self._zeros else None

    @cached_property
    def _estimate(self) -> EntrySum:
        return self._linear(self.log_estimate[0])

    @cached_property
    def _zeros(self) -> EntrySum | None:
        """Counts a row's zero factors. Single precision is enough for that, and halves the memory that is read."""
        zero = self.log_estimate[1]
        return self._linear(zero.astype(np.float32)) if zero.any() else None

    @cached_property
    def _held(self) -> EntrySum:
        return self._linear(self._held_logs())

    def _held_logs(self) -> Floats:
        assert self.gammas is not None
        assert self.gammas.held is not None
        return self._log_draws(self.gammas.held)

    # The rest of the interface

    @property
    def entries(self) -> Sequence[Name]:
        """The names of the V entries."""
        return self.columns

    @property
    def _features(self) -> NDArray[np.object_]:
        """(V,): the name under which each entry's evidence is listed."""
        return np.array(self.entries, dtype=object)

    @property
    def _lists_zeros(self) -> bool:
        """Whether a cell that holds zero has a term of its own in the evidence."""
        return False

    @property
    def draws(self) -> int:
        return self.gammas.draws if self.gammas else 1

    @property
    def _holds_draws(self) -> bool:
        return self.gammas is not None and self.gammas.held is not None

    @property
    def shared_work(self) -> int:
        """With draws on demand, rows that are scored together look up their common random streams only once."""
        if self.gammas is None or self._holds_draws:
            return 1
        return max(1, _CHUNK // (self.gammas.shape[0].size * self.draws))

    def encode(self, table: Table) -> Cells:
        return Cells.read(table, self.columns)

    def unseen(self, data: Cells) -> Integers | None:
        return data.unseen

    def evidence(self, data: Cells, first: Integers, second: Integers) -> Evidence:
        row, entry, value = data.observed_entries() if self._lists_zeros else sparse.find(data.values)
        one, other = ((entry, k[row], value) for k in (first, second))
        decisive = np.zeros(len(row), dtype=bool)
        if self._zeros:
            decisive = (self._zeros.term(*other) > 0) & (self._zeros.term(*one) == 0)
        return Evidence(row, self._features[entry], self._estimate.term(*one) - self._estimate.term(*other), decisive)

    def variables(self) -> list[Variable]:
        if not self._holds_draws or not self.entries:
            return []
        name, values, log_prior = self._variable(self._held_logs())
        return [Variable(name, values.T, [str(entry) for entry in self.entries], log_prior)]

    def _variable(self, logs: Floats) -> tuple[str, Floats, Floats]:
        """The parameter's name, its draws (V, K, S) and their log prior density (S,), from their logarithms."""
        return "probability", np.exp(logs), self.strength * logs.sum(axis=(0, 1))

    def thinned(self, most: int) -> Self:
        """Draws on demand are independent, so to thin them it is enough to make fewer."""
        gammas = self.gammas
        step = -(-self.draws // most)
        if gammas is None or step == 1:
            return self
        held = None if gammas.held is None else np.ascontiguousarray(gammas.held[..., ::step])
        return replace(self, gammas=replace(gammas, draws=-(-self.draws // step), held=held))  # type: ignore[type-var]

    def prior(self, draws: int, seed: int) -> Self:
        """The same density with draws from the prior. It holds them if the posterior holds its own."""
        assert self.gammas is not None
        shape = np.broadcast_to(self.strength, self.gammas.shape.shape).copy()
        gammas = Gammas(shape, self.gammas.keys, seed, draws, None)
        return self._without_counts(gammas.drawn() if self._holds_draws else gammas)

    def _without_counts(self, gammas: Gammas) -> Self:
        return replace(self, concentration=gammas.shape, gammas=gammas)  # type: ignore[type-var]

    # Simulation

    @cached_property
    def _mean(self) -> Floats:
        """(K, V, …): the estimate or posterior mean of each parameter."""
        logs, zero = self.log_estimate
        return np.where(zero, 0.0, np.exp(logs)).swapaxes(0, 1).copy()

    def _by_parameters(self, codes: Integers, draw: Integers) -> Iterator[tuple[int, int, Integers]]:
        """Each class and draw that occur together, with the positions of the rows that share those parameters."""
        pairs, which = np.unique(codes * self.draws + draw % self.draws, return_inverse=True)
        for pair, rows in zip(pairs.tolist(), groups(which, len(pairs)), strict=False):
            yield pair // self.draws, pair % self.draws, rows

    def _simulate_entries(
        self,
        codes: Integers,
        draw: Integers,
        parameters: Callable[..., Floats],
        sample: Callable[..., Any],
        dtype: type,
    ) -> sparse.csr_array:
        """Sparse rows whose entries are independent, made a chunk at a time to bound the memory.

        ``parameters(k, s, rows)`` gives the (V,) parameters of class k under draw s, and ``sample(parameters, shape)``
        gives dense rows from them.
        """
        width = len(self.entries)
        cells = [(np.zeros(0, int),) * 3]
        for k, s, rows in self._by_parameters(codes, draw):
            theta = parameters(k, s, rows)
            for span in spans(len(rows), _CHUNK // max(width, 1)):
                values = sample(theta, (len(rows[span]), width))
                row, column = np.nonzero(values)
                cells.append((rows[span][row], column, values[row, column]))
        row, column, value = map(np.concatenate, zip(*cells, strict=True))
        return sparse.csr_array((value, (row, column)), (len(codes), width), dtype)


@dataclass(frozen=True)
class Counts(ConjugateFamily):
    """The statistics of a discrete block.

    ``total`` (K, V) is the weighted sum of each entry in each class. ``exposure`` is the weight of the rows in which
    the entry was observed: (K, V), or (K, 1) if that is the same for all entries.
    """

    columns: tuple[Name, ...]
    total: Floats
    exposure: Floats

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        return cls(columns, *cls.tally(Cells.read(table, columns), labels))

    @classmethod
    def tally(cls, cells: Cells, labels: Labels) -> tuple[Floats, Floats]:
        """The ``total`` and the ``exposure`` of some rows."""
        classes, entries = len(labels.classes), cells.values.shape[1]
        limits.require_memory(6 * classes * entries, "The table of counts", "Use fewer words, columns or classes.")
        exposure = totals(labels.codes, labels.row_weights * cells.observed, classes)[:, None]
        if cells.gaps is not None:
            exposure = np.maximum(exposure - class_totals(cells.gaps, labels), 0.0)
        return class_totals(cells.values, labels), exposure

    def merge(self, other: Self) -> Self:
        return replace(self, total=self.total + other.total, exposure=self.exposure + other.exposure)

    def relabel(self, position: Integers, classes: int) -> Self:
        return replace(
            self, total=placed(self.total, position, classes), exposure=placed(self.exposure, position, classes)
        )

    @property
    def _counts(self) -> Floats:
        """(V, K, …): the counts to which pseudo-counts are added."""
        return self.total.T

    @abstractmethod
    def _best_strength(self) -> Any:
        """The prior's pseudo-count under which the counts are most probable (empirical Bayes)."""

    @abstractmethod
    def _density(self, concentration: Floats, strength: Any) -> Any:
        """The family's density without draws, from the counts plus pseudo-counts."""

    def _smoothed(self, strength: Any) -> Any:
        return self._density(np.add(self._counts, strength, order="C"), strength)

    def estimate(self, estimation: Estimation) -> Density:
        return self._smoothed(estimation.smoothing)

    def posterior(self, strength: float | None, draws: int, seed: int) -> Density:
        density = self._smoothed(self._best_strength() if strength is None else strength)
        return replace(density, gammas=Gammas.of(density.concentration, density.entries, draws, seed))

    def reference(self) -> DiscreteDensity:
        """The predictive distribution under the prior that best explains the counts."""
        return self._smoothed(self._best_strength())
