"""Rows as points, between which distance matters; and random waves over those points.

Random Fourier features (Rahimi and Recht, 2007) are the cosines and sines of ω · z, with ω ~ Normal(0, I / ℓ²). The
mean of their products at two points is the Gaussian kernel exp(−|z − z′|² / 2ℓ²).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, centred
from bayesnb.core.arrays import Floats, Integers, ratio
from bayesnb.core.records import saved

_MOST_ENTRIES = 128  # The most relevant are kept. In more dimensions, all rows are about equally far apart.


@saved("Metric")
@dataclass(frozen=True)
class Metric:
    """The ``used`` plain entries, less their ``centre`` and times their ``scale``. Their variances sum to 1."""

    used: Integers  # (d,)
    centre: Floats  # (d,)
    scale: Floats  # (d,)
    variance: Floats  # (d,)

    @classmethod
    def learn(cls, rows: TrainingRows, focus: float) -> Self:
        """Entries that tell the classes apart count for more: by their F statistic, to the power ``focus``."""
        entries = rows.coding.blanks_filled(rows.entries)
        moments = ClassMoments.of(entries, rows)
        used = np.sort(moments.most_relevant(_MOST_ENTRIES))
        values, _, centre = centred(entries[:, used], rows.weight)
        scale = (1 + moments.relevance[used]) ** focus
        variance = ratio(rows.weight @ values**2, rows.weight.sum()) * scale**2
        return cls(used, centre, ratio(scale, np.sqrt(variance.sum())), ratio(variance, variance.sum()))

    def points(self, rows: CodedRows) -> Floats:
        """(rows, d), with NaN in gaps."""
        return (rows.coding.blanks_filled(rows.entries)[:, self.used] - self.centre) * self.scale


def waves(points: Floats, frequencies: Floats) -> Floats:
    """(rows, 2 M): the features of ``frequencies`` (d, M), which have unit length together."""
    phase = points @ frequencies
    return np.hstack([np.cos(phase), np.sin(phase)]) / np.sqrt(frequencies.shape[1])
