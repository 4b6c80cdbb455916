"""How unusual a row is in a block of columns, on a scale on which independent blocks add.

Each block gives a row's surprise, and the first three cumulants of the surprise of a new row of the class. Both add
over blocks, and a shifted gamma distribution with those cumulants gives the tail. For continuous blocks the surprise
is −log of a tail probability, and this is Fisher's method. It also holds where a block has only a few outcomes.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import gammaincc, log_ndtr

from bayesnb.core.arrays import Floats, ratio
from bayesnb.core.table import Table


@dataclass(frozen=True)
class Surprise:
    """``value`` (K, rows) and ``cumulants`` (K, rows, 3), all zero where nothing was observed.

    ``log_chance`` (K, rows) is that of the very row. It bounds the tail, where outcomes are too few to be smooth.
    """

    value: Floats
    cumulants: Floats
    log_chance: Floats

    @classmethod
    def of_tail(cls, log_tail: Floats) -> "Surprise":
        """From the log (K, rows) of a uniform tail probability, which is NaN where nothing was observed."""
        judged = ~np.isnan(log_tail)
        return cls(np.where(judged, -log_tail, 0.0), judged[..., None] * [1.0, 1.0, 2.0], np.where(judged, -np.inf, 0))

    @classmethod
    def of_chance(cls, log_chance: Floats, cumulants: Floats) -> "Surprise":
        """From log p(x) (rows, K) and the cumulants (rows, K, 3) of −log p(x). However many entries the block has,
        it is scaled to weigh no more than a continuous one."""
        unit = np.sqrt(np.maximum(cumulants[..., 1].T, 1.0))
        return cls(-log_chance.T / unit, cumulants.swapaxes(0, 1) / unit[..., None] ** [1, 2, 3], log_chance.T)

    def __add__(self, other: "Surprise") -> "Surprise":
        return Surprise(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def log_tail(self) -> Floats:
        """(K, rows): the log of the chance that a new row of the class is at least this surprising."""
        mean, variance, third = np.moveaxis(self.cumulants, -1, 0)
        varies = variance > 1e-12
        excess = self.value - mean
        sd = np.sqrt(np.where(varies, variance, 1.0))
        shape = 4 / np.clip(third / sd**3, 0.01, None) ** 2
        smooth = log_gamma_tail(shape, np.maximum(shape + excess / sd * np.sqrt(shape), 0.0))
        return np.maximum(np.where(varies, smooth, np.where(excess < 1e-6, 0.0, -np.inf)), self.log_chance)


class Reference(Protocol):
    """What new rows of each class are like, going by a block's statistics."""

    @property
    def exact(self) -> bool:
        """Whether its tails are right if the family is. If not, held-out rows must calibrate them."""

    def surprise(self, table: Table) -> Surprise: ...


def cumulants(log_probability: Floats) -> Floats:
    """(…, 3): mean, variance and third central moment of −log p, over the outcomes on the last axis."""
    probability = np.exp(log_probability)
    probability = ratio(probability, probability.sum(axis=-1, keepdims=True))
    surprise = np.where(probability > 0, -log_probability, 0.0)
    mean = np.sum(probability * surprise, axis=-1, keepdims=True)
    central = [np.sum(probability * (surprise - mean) ** order, axis=-1) for order in (2, 3)]
    return np.stack([mean[..., 0], *central], axis=-1)


def log_gamma_tail(shape: Floats, x: Floats) -> Floats:
    """log P(Gamma(``shape``) > x). Where that underflows, it is the signed root of the deviance taken as normal."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_tail = np.log(gammaincc(shape, x))
        far = log_tail < -700
        if far.any():
            a = np.broadcast_to(shape, far.shape)[far]
            x = np.minimum(x[far], 1e300)
            log_tail[far] = np.minimum(log_ndtr(-np.sqrt(2 * (x - a - a * np.log(x / a)))), -700)
    return log_tail
