"""A linear discriminant on random Fourier features, whose boundaries between classes may curve smoothly in any way."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from bayesnb.bayesian.pooling.views.discriminants import ridge_solve
from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, View, among_entries
from bayesnb.bayesian.pooling.views.metric import Metric, waves
from bayesnb.core.arrays import Floats, Integers, column_products
from bayesnb.core.records import saved

_FREQUENCIES = 256

# These were chosen for the log loss on the suite of real tables.
_LENGTH_SCALES = (0.5, 1.0, 2.0)  # The frequencies take them in turn. Two rows lie about 1.4 apart.
_FOCUS = 0.6
_RIDGE = 0.3  # Beside the scatter of features of unit length.


@saved("KernelView")
@dataclass(frozen=True)
class Kernel(View):
    share: ClassVar[float] = 1.5

    metric: Metric
    slope: Floats  # (2 M, K)
    intercept: Floats  # (K,)

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        if not rows.coding.plain.any():
            return None
        metric = Metric.learn(rows, _FOCUS)
        moments = ClassMoments.of(_features(metric, _frequencies(metric), metric.points(rows)), rows)
        slope = ridge_solve(moments.residual / np.sqrt(_RIDGE), moments.mean.T) * rows.weight.sum() / _RIDGE
        intercept = -moments.centre @ slope - column_products(moments.mean.T, slope) / 2
        return cls(metric, np.ascontiguousarray(slope), intercept)

    @cached_property
    def _frequencies(self) -> Floats:
        return _frequencies(self.metric)

    def _scores(self, points: Floats) -> Floats:
        return _features(self.metric, self._frequencies, points) @ self.slope + self.intercept

    def log_density(self, rows: CodedRows) -> Floats:
        """What a row of nothing but gaps would score is taken off, by the share of the variance that is missing."""
        points = self.metric.points(rows)
        missing = np.where(np.isnan(points).all(axis=1), 1.0, np.isnan(points) @ self.metric.variance)
        of_nothing = self._scores(np.full((1, points.shape[1]), np.nan))
        return (self._scores(points) - missing[:, None] * of_nothing).T

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """Integrated gradients from the centre: each wave's change is split as its phase is."""
        points = self.metric.points(rows)
        z, damping = np.nan_to_num(points), _damping(self.metric, self._frequencies, points)
        of_cosine, of_sine = np.split(self.slope.T[first] - self.slope.T[second], 2, axis=1)
        half = z @ self._frequencies / 2
        mean_slope = (of_sine * np.cos(half) - of_cosine * np.sin(half)) * np.sinc(half / np.pi) * damping
        return among_entries(z * (mean_slope @ self._frequencies.T) / np.sqrt(_FREQUENCIES), self.metric.used, rows)


def _frequencies(metric: Metric) -> Floats:
    """(d, M). They are not saved: NumPy never changes the stream of ``RandomState``."""
    normal = np.random.RandomState(0).standard_normal((len(metric.used), _FREQUENCIES))
    return normal / np.resize(_LENGTH_SCALES, _FREQUENCIES)


def _damping(metric: Metric, frequencies: Floats, points: Floats) -> Floats:
    """(rows, M): a wave's mean over independent normal gaps is this share of its value with the gaps at zero."""
    return np.exp(-(np.isnan(points) * metric.variance) @ frequencies**2 / 2)


def _features(metric: Metric, frequencies: Floats, points: Floats) -> Floats:
    features = waves(np.nan_to_num(points), frequencies)
    return features * np.tile(_damping(metric, frequencies, points), 2) if np.isnan(points).any() else features
