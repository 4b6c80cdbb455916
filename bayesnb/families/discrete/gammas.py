"""Exact draws of independent Gamma variables, of which Beta, Dirichlet and Gamma posteriors are all made.

A small table holds its draws. A large one, such as a dictionary's, holds none: a row's log density is drawn when it
is needed (``sums``), from streams keyed by its entries, so it is the same on every call and in any batch.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb.core.arrays import Floats, Integers, groups
from bayesnb.core.records import saved
from bayesnb.core.table import Table
from bayesnb.families.discrete.counts import Cells
from bayesnb.families.discrete.sums import Terms, draw_sums
from bayesnb.families.interface import Density
from bayesnb.families.surprise import Surprise

HELD = 1 << 23  # The most draws (entries × classes × draws) that a model holds for one block: 64 MB.


@saved("Gammas")
@dataclass(frozen=True)
class Gammas:
    """log g for g ~ Gamma(``shape``), ``shape`` being (V, K, …); ``held`` is (V, K, …, S), or ``None``."""

    shape: Floats
    keys: Integers
    seed: int
    draws: int
    held: Floats | None

    @classmethod
    def of(cls, shape: Floats, names: Sequence[Any], draws: int, seed: int) -> "Gammas":
        digests = b"".join(blake2b(str(name).encode(errors="replace"), digest_size=8).digest() for name in names)
        gammas = cls(shape, np.frombuffer(digests, dtype="<i8") & ((1 << 63) - 1), seed, draws, None)
        if shape.size * draws > HELD or draws == 1:  # One draw is asked for only to get the exact predictive.
            return gammas
        return replace(gammas, held=gammas.logs(np.arange(len(shape))))

    @property
    def shared_work(self) -> int:
        """Rows scored together look up the streams that they have in common just once."""
        return 1 if self.held is not None else max(1, (1 << 22) // (self.shape[0].size * self.draws))

    def logs(self, entries: Integers) -> Floats:
        """(entries, K, …, S), drawn anew from each entry's own seed."""
        logs = np.empty((len(entries), *self.shape.shape[1:], self.draws))
        for out, entry in zip(logs, entries, strict=True):
            rng = np.random.default_rng([self.seed, int(self.keys[entry])])
            out[:] = _log_gamma(self.shape[entry][..., None], out.shape, rng)
        return logs

    def redrawn(self, shape: Floats, draws: int, seed: int) -> "Gammas":
        """The same entries under another ``shape``. They are held just if these are."""
        gammas = Gammas(shape, self.keys, seed, draws, None)
        return gammas if self.held is None else replace(gammas, held=gammas.logs(np.arange(len(shape))))

    def of_draw(self, k: int, draw: int) -> Floats:
        """(V, …): one class's whole table under one draw."""
        if self.held is not None:
            return self.held[:, k, ..., draw]
        shape = self.shape[:, k]
        return _log_gamma(shape, shape.shape, np.random.default_rng([self.seed, k, draw]))

    def log_density(self, density: "DiscreteDensity", data: Cells) -> Floats:
        """(K, rows, S), on demand, of the density that is made of these variables."""
        return draw_sums(*density.terms(data), self.keys, self.seed, self.draws)


def _log_gamma(shape: Floats, size: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Gamma(a) is Gamma(a + 1) · U^(1/a). In logs, that does not underflow however small a is."""
    return np.log(rng.standard_gamma(shape + 1, size)) - rng.standard_exponential(size) / shape


class DiscreteDensity(Density):
    """A posterior made of ``gammas``, or without them, one estimate."""

    exact: ClassVar[bool] = True  # As a ``Reference``.
    strength: Any  # The pseudo-counts of the prior, or of smoothing.
    gammas: Gammas | None

    @property
    def draws(self) -> int:
        return self.gammas.draws if self.gammas else 1

    @property
    def shared_work(self) -> int:
        return self.gammas.shared_work if self.gammas else 1

    @abstractmethod
    def terms(self, data: Cells) -> tuple[Floats, Floats, Terms]:
        """The posterior mean and variance (rows, K) of each row's log density, and the terms that make it up."""

    @abstractmethod
    def _surprise(self, data: Cells) -> Surprise:
        """Under the predictive distribution."""

    def surprise(self, table: Table) -> Surprise:
        return self._surprise(self.encode(table))

    def tail(self, data: Cells) -> Floats:
        surprise = self._surprise(data)
        return np.where(surprise.cumulants.any(axis=-1), np.exp(surprise.log_tail()), np.nan)

    def thinned(self, most: int) -> Self:
        """Draws on demand are independent and made afresh, so there it is enough to make fewer."""
        gammas = self.gammas
        step = -(-self.draws // most)
        if gammas is None or step == 1:
            return self
        held = None if gammas.held is None else np.ascontiguousarray(gammas.held[..., ::step])
        return replace(self, gammas=replace(gammas, draws=-(-self.draws // step), held=held))  # type: ignore[type-var]

    def prior(self, draws: int, seed: int) -> Self:
        """Draws from the prior behind this posterior."""
        assert self.gammas is not None
        shape = np.broadcast_to(self.strength, self.gammas.shape.shape).copy()
        return self._without_counts(shape, self.gammas.redrawn(shape, draws, seed))

    def _without_counts(self, shape: Floats, gammas: Gammas) -> Self:
        return replace(self, concentration=shape, gammas=gammas)  # type: ignore[type-var]

    def sharing(self, codes: Integers, draw: Integers) -> Iterator[tuple[int, int, Integers]]:
        """Each class and draw that occur together, and their positions: the rows that share a θ."""
        pairs, which = np.unique(codes * self.draws + draw % self.draws, return_inverse=True)
        for pair, rows in zip(pairs.tolist(), groups(which, len(pairs)), strict=False):
            yield pair // self.draws, pair % self.draws, rows
