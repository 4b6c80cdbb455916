"""Prediction sets: the likeliest class, and every other whose probability reaches a threshold.

The threshold is the highest at which the sets of held-out training rows hold enough of their true classes. That is
cross-conformal prediction with the score of Sadinle, Lei and Wasserman (2019), which gives the smallest sets.
"""

from dataclasses import dataclass

import numpy as np

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.core.records import saved


@saved("Misses")
@dataclass(frozen=True)
class Misses:
    """The held-out rows whose likeliest class was wrong: their true classes' probabilities, in ascending order, and
    the share of all rows up to each. One new row is counted among them, as the worst."""

    probability: Floats
    share: Floats

    @classmethod
    def of(cls, probability: Floats, codes: Integers, weight: Floats) -> "Misses":
        """From held-out probabilities (rows, K)."""
        true = probability[np.arange(len(codes)), codes]
        missed = np.flatnonzero(probability.argmax(axis=1) != codes)
        missed = missed[np.argsort(true[missed])]
        row = weight @ weight / weight.sum()  # The weight of one of the effective number of rows.
        return cls(true[missed], (np.cumsum(weight[missed]) - weight[missed] + row) / (weight.sum() + row))

    def sets(self, probability: Floats, coverage: float) -> Mask:
        """(rows, K)."""
        allowed = np.searchsorted(self.share, 1 - coverage, side="right")
        threshold = np.concatenate([[0.0], self.probability[:-1], [1.0] * (len(self.share) > 0)])[allowed]
        return (probability >= threshold) | (probability == probability.max(axis=1, keepdims=True))
