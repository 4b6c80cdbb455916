"""Exact draws of independent Gamma variables, of which Beta, Dirichlet and Gamma posteriors are all made.

A small table holds its draws. A large one, such as a dictionary's, holds none: each entry's draws are made
when a row needs them, from a seed keyed by the entry, so they are the same on every call and in any batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy import sparse

from bayesnb.core.arrays import Floats, Integers, spans
from bayesnb.core.records import saved
from bayesnb.families.discrete.counts import product
from bayesnb.families.interface import Density

HELD = 1 << 23  # The most draws (entries × classes × draws) that a model holds for one block: 64 MB.
_CHUNK = 1 << 21


@saved("Gammas")
@dataclass(frozen=True)
class Gammas:
    """log g for g ~ Gamma(``shape``), ``shape`` being (V, …); ``held`` is (V, …, S), or ``None``."""

    shape: Floats
    keys: Integers
    seed: int
    draws: int
    held: Floats | None

    @classmethod
    def of(cls, shape: Floats, names: Sequence[Any], draws: int, seed: int) -> "Gammas":
        digests = b"".join(blake2b(str(name).encode(errors="replace"), digest_size=8).digest() for name in names)
        gammas = cls(shape, np.frombuffer(digests, dtype="<i8") & ((1 << 63) - 1), seed, draws, None)
        if shape.size * draws > HELD:
            return gammas
        return replace(gammas, held=gammas.logs(np.arange(len(shape))))

    @property
    def shared_work(self) -> int:
        """Rows scored together draw the entries that they have in common just once."""
        return 1 if self.held is not None else max(1, (1 << 22) // (self.shape[0].size * self.draws))

    def logs(self, entries: Integers) -> Floats:
        """(entries, …, S)."""
        if self.held is not None:
            return self.held[entries]
        logs = np.empty((len(entries), *self.shape.shape[1:], self.draws))
        for out, entry in zip(logs, entries, strict=True):
            rng = np.random.default_rng([self.seed, int(self.keys[entry])])
            shape = self.shape[entry][..., None]
            # Gamma(a) is Gamma(a + 1) · U^(1/a). In logs, that does not underflow however small a is.
            np.log(rng.standard_gamma(shape + 1, out=out), out=out)
            out -= rng.standard_exponential(out.shape) / shape
        return logs

    def noise(self) -> Floats:
        """(K, S): standard normal draws that stand in for a sum over a large table's other entries."""
        return np.random.default_rng([self.seed]).standard_normal((self.shape.shape[1], self.draws))

    def sums(self, *terms: tuple[sparse.csr_array, Callable[[Floats, Integers], Floats]]) -> list[Floats]:
        """For each (weights, f), the (rows, K, S) sum over entries v of weights[row, v] · f(log g[v], v)."""
        needed = np.unique(np.concatenate([weights.indices for weights, _ in terms]))
        totals = [np.zeros((weights.shape[0], self.shape.shape[1], self.draws)) for weights, _ in terms]
        for span in spans(len(needed), _CHUNK // max(self.shape[:1].size * self.draws, 1)):
            entries = needed[span]
            logs = self.logs(entries)
            for total, (weights, transform) in zip(totals, terms, strict=True):
                some = weights[:, entries]
                rows = np.flatnonzero(np.diff(some.indptr))
                total[rows] += product(some[rows], transform(logs, entries))
        return totals


class DiscreteDensity(Density):
    """A posterior made of ``gammas``, or without them, one estimate."""

    gammas: Gammas | None

    @property
    def draws(self) -> int:
        return self.gammas.draws if self.gammas else 1

    @property
    def shared_work(self) -> int:
        return self.gammas.shared_work if self.gammas else 1
