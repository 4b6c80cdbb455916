"""The chance that a new row is at least as unusual as a given one, in the class that it is least unusual in.

A row's *oddness* is −log of that chance as the blocks' references give it, which is right if the families are. Real
tables have heavier tails. Held-out training rows show that, and a ``Calibration`` fitted to them corrects it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from bayesnb.core.arrays import Floats, Mask, spans
from bayesnb.core.records import saved
from bayesnb.core.table import Table
from bayesnb.families.surprise import Reference

_BLOCK = 1 << 22  # Numbers at a time.
_TAIL_SHARE = 0.2  # Of held-out rows, to which a tail is fitted:
_FEWEST_IN_TAIL = 8  # enough to give its scale within about a third,
_MOST_IN_TAIL = 40  # and no more than give it within a sixth, since an exponential fits best far out.
_SUSPECT = 3.0  # The oddness of one row in twenty.
_MISFIT = 3.0  # Standard deviations.


def oddness(references: Sequence[Reference], table: Table, among: Mask, measurements: int) -> Floats:
    """(rows,), ``among`` some of the classes. The number of columns that are ``measurements`` bounds the memory."""
    if not references or not len(table) or not among.any():
        return np.zeros(len(table))
    pieces = map(table.take, spans(len(table), _BLOCK // (len(among) * (measurements + 16))))
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        surprises = (reduce(add, (reference.surprise(piece) for reference in references)) for piece in pieces)
        return -np.concatenate([surprise.log_tail()[among].max(axis=0) for surprise in surprises])


def misfits(held_out: Floats, weights: Floats) -> bool:
    """Whether rows are too odd. Under a right model oddness is at most exponential, and so is its excess over any
    level, whose total therefore has a known mean and variance."""
    share = np.exp(-_SUSPECT)
    excess = weights @ np.maximum(held_out - _SUSPECT, 0.0)
    return bool(excess > share * weights.sum() + _MISFIT * np.sqrt(2 * share * weights @ weights))


@saved("NoveltyCalibration")
@dataclass(frozen=True)
class Calibration:
    """A ``share`` of new rows are odder than ``edge``, by an exponential amount whose mean was ``excess`` in so many
    ``rows``. Ranks alone could not reach 1% among a few rows; this tail does, and allows for how few they were."""

    edge: float
    share: float
    excess: float
    rows: float

    @classmethod
    def of(cls, held_out: Floats, weights: Floats) -> "Calibration | None":
        """From the oddness of held-out rows; ``None`` if they are too few, or all alike."""
        n = len(held_out)
        k = int(np.clip(_TAIL_SHARE * n, _FEWEST_IN_TAIL, _MOST_IN_TAIL))
        if n <= k:
            return None
        order = np.argsort(-held_out)
        odd = held_out[order]
        weights = weights[order[:k]] / weights.mean()
        censored = 1 + n // 500  # Mistyped rows must not stretch the tail until nothing is novel.
        total = np.average(np.minimum(odd[:k], odd[min(censored, k // 2)]) - odd[k], weights=weights) * k
        rows = k - min(censored, k // 2)
        share = min((weights.sum() + 1) / (n + 1), 1.0)
        return cls(float(odd[k]), float(share), float(total / rows), rows) if 0 < total < np.inf else None

    def log_tail(self, oddness: Floats) -> Floats:
        """Never below the model's own. Short of the edge it falls evenly from zero."""
        beyond = self.rows * np.log1p(np.maximum(oddness - self.edge, 0.0) / (self.rows * self.excess))
        return np.maximum(np.log(self.share) * np.minimum(oddness / max(self.edge, 1e-9), 1.0) - beyond, -oddness)


UNCORRECTED = Calibration(edge=0.0, share=1.0, excess=1.0, rows=1e15)  # The exponential that a right model gives.
