"""Views of ordered classes, as slices of one latent scale:

    z | x ~ Normal(f(x), σ²)        y = k if z lies between the cut points of class k

The cut points are the normal quantiles of the classes' shares. f is a ridge regression, as in a Gaussian process, and
is fitted by a form of EM. Each step takes every row's expected z, given its class and what the other rows predict of
it, and regresses that again, with the penalty of least leave-one-out error. The view estimates p(k | x), so its
evidence is log p(k | x) − log p(k).
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import norm

from bayesnb.bayesian.pooling.views.discriminants import Embedding
from bayesnb.bayesian.pooling.views.interface import CodedRows, TrainingRows, View, among_entries
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.records import saved

# These were chosen for the log loss on seven real tables of ordered classes, which moves by 1% if any is halved.
_STEPS = 12
_FOCUS = 0.5  # Each entry is scaled by about its correlation with z: see ``Embedding.learn``.
_LENGTH, _CURVED = 3.0, 4.0  # The random features are so much smoother than the kernel view's, and have this weight.

_NOISES = np.geomspace(0.01, 100, 13)[:, None]  # The grid of the noise's variance, over that of f.
_LEAST_VARIANCE = 0.005  # Of z given x, so that a perfect fit to a few rows is not taken as certain.
_SMOOTHING = 0.01  # The weight of p(k) in p(k | x), so that no class is ruled out.


@saved("OrderedView")
@dataclass(frozen=True)
class Ordered(View):
    """f is linear in the embedded row."""

    share: ClassVar[float] = 8.0  # An order that the user states is seldom wrong.
    description: ClassVar[str] = "a ridge regression of the ordered classes' normal scores"

    metric: Embedding
    slope: Floats  # (features,)
    intercept: float
    sd: float  # σ
    cuts: Floats  # (2, K): the lower and the upper cut point of each class.

    @staticmethod
    def _features(metric: Embedding, points: Floats) -> Floats:
        return np.nan_to_num(points)

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        if len(rows.order) < 3 or not rows.coding.plain.any():
            return None
        shares = rows.membership.sum(axis=1) + 0.5
        shares /= shares.sum()
        upper = np.minimum(shares[rows.order].cumsum(), 1)[np.argsort(rows.order)]
        cuts = ndtri(np.clip([upper - shares, upper], 1e-12, 1 - 1e-12))
        score, _ = _truncated(cuts[:, rows.codes], 0.0, 1.0)
        metric = replace(Embedding.learn(rows, _FOCUS, score), length=_LENGTH)
        features, weight = cls._features(metric, metric.points(rows)), rows.weight / rows.weight.sum()
        centre, root = weight @ features, np.sqrt(rows.weight)
        axes, lengths, directions = np.linalg.svd((features - centre) * root[:, None], full_matrices=False)
        kept = lengths**2 / (lengths**2 + _NOISES)
        unexplained = np.maximum(1 - kept @ axes.T**2 - weight, 1e-6)  # One less each row's leverage.

        predicted, variance = np.zeros(len(score)), 1.0
        for _ in range(_STEPS):
            score, doubt = _truncated(cuts[:, rows.codes], predicted, np.sqrt(variance))
            target = (score - weight @ score) * root
            left_out = (target - kept * (target @ axes) @ axes.T) / unexplained / root  # The leave-one-out residuals.
            best = np.argmin(left_out**2 @ weight)
            predicted, variance = score - left_out[best], max(weight @ (left_out[best] ** 2 + doubt), _LEAST_VARIANCE)
        slope = target @ axes * lengths / (lengths**2 + _NOISES[best]) @ directions
        return cls(metric, slope, float(weight @ score - centre @ slope), float(np.sqrt(variance)), cuts)

    def log_density(self, rows: CodedRows) -> Floats:
        """Gaps move z's mean towards 0 and its variance towards 1, so a row that is all gaps gives no evidence."""
        points = self.metric.points(rows)
        missing = self.metric.missing(points)
        of_nothing = self._features(self.metric, np.full((1, points.shape[1]), np.nan)) @ self.slope + self.intercept
        mean = self._features(self.metric, points) @ self.slope + self.intercept - missing * of_nothing
        lower, upper = ndtr((self.cuts[..., None] - mean) / np.sqrt(missing + (1 - missing) * self.sd**2))
        return np.log((1 - _SMOOTHING) * (upper - lower) / np.diff(ndtr(self.cuts), axis=0).T + _SMOOTHING)

    def _parts(self, points: Floats) -> Floats:
        """(rows, d): each entry's part in f."""
        return np.nan_to_num(points) * self.slope[: points.shape[1]]

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """The log odds between two classes change with f by about the distance between their middles, over σ²."""
        middle = ndtri(ndtr(self.cuts).mean(axis=0))
        gain = (middle[first] - middle[second]) / self.sd**2
        return among_entries(self._parts(self.metric.points(rows)) * gain[:, None], self.metric.used, rows)


def _truncated(cuts: Floats, mean: Floats | float, sd: float) -> tuple[Floats, Floats]:
    """The mean and the variance of a normal variable, given that it lies between the ``cuts`` (2, rows)."""
    ends = (cuts - mean) / sd
    ends -= np.maximum(ends[0] - 5, 0) + np.minimum(ends[1] + 5, 0)  # Further out, the mass would round to zero.
    density = norm.pdf(ends) / np.diff(ndtr(ends), axis=0)
    shift = density[0] - density[1]
    return cuts[0] + sd * (shift - ends[0]), sd**2 * (1 + ends[0] * density[0] - ends[1] * density[1] - shift**2)


@saved("CurvedOrderedView")
@dataclass(frozen=True)
class CurvedOrdered(Ordered):
    """f also has the random features of a Gaussian kernel."""

    description: ClassVar[str] = "the same, with 512 random Fourier features too"

    @staticmethod
    def _features(metric: Embedding, points: Floats) -> Floats:
        return np.hstack([np.nan_to_num(points), _CURVED * metric.features(points)])

    def _parts(self, points: Floats) -> Floats:
        return super()._parts(points) + _CURVED * self.metric.parts(points, self.slope[None, points.shape[1] :])
