"""Linear discriminants: Gaussian classes that share one covariance, so that dependent columns do not count twice.

    x | k ~ Normal(μₖ, Σ)        Σ = (scatter within classes) / (N + a) + diag(ψ)

Up to a term that the classes share, log p(x | k) = βₖᵀ (x − μₖ / 2), where βₖ = Σ⁻¹ μₖ. ``Shared``, ``Linear`` and
``Sparse`` differ in the entries that they read, and in a and ψ. ``Kernel`` takes random features of the entries for x.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, View, among_entries, centred
from bayesnb.core.arrays import Floats, Integers, Mask, column_products, ratio, spans
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS, count_of
from bayesnb.core.records import saved
from bayesnb.families.continuous.gaps import conditioned_on_factors

_MOST_DIRECTIONS = 64  # The eigenvectors of Σ that are kept to marginalise gaps, at a cost of their number squared.
_INDICATOR_SCALE = 1.4  # With it, the two indicators of an evenly split flag together have the variance of one score.
_CELLS = 1 << 21  # Gaps are filled in pieces of so many numbers, to bound memory.
_MOST_ENTRIES = 128  # An embedding keeps the most relevant. In more dimensions all rows are about equally far apart.
_FREQUENCIES = 256  # More would approximate the kernel better, at a cost of their number squared.

# These were chosen for the log loss on the suite of real tables.
_RIDGE_ROWS = 30  # ``Shared`` shrinks its covariance towards the identity as if by so many rows.
_MOST_EXTRA_ROWS = 60  # The others shrink theirs towards its diagonal by one row for each entry, up to so many.
_RELEVANT = 6  # The number of relevant entries that ``Sparse`` expects before it sees the rows.
_LENGTH_SCALES = (0.5, 1.0, 2.0)  # The kernel is a mixture of these. Two embedded rows lie about 1.4 apart.
_FOCUS = 0.6  # How strongly the kernel favours relevant entries: see ``Embedding.learn``.
_RIDGE = 0.3  # Added to the diagonal of the scatter of the kernel's features.


@dataclass(frozen=True)
class Discriminant(View):
    """x is the ``used`` entries, times their ``scale`` and less their ``centre``. ``slope`` is β.

    Σ is needed only to marginalise gaps, and is kept as L Lᵀ + diag(``noise``), where L is the ``loadings``.
    """

    used: Integers  # (d,)
    scale: Floats  # (d,)
    centre: Floats  # (d,)
    mean: Floats  # (d, K)
    slope: Floats  # (d, K)
    loadings: Floats  # (d, directions)
    noise: Floats  # (d,)

    @staticmethod
    def _chosen(coding: Coding) -> Mask:
        return coding.plain

    @staticmethod
    def _read(rows: CodedRows) -> Floats:
        return rows.entries

    @staticmethod
    @abstractmethod
    def _prior(moments: ClassMoments, rows: float) -> tuple[float, Floats]:
        """Return a and ψ, given the total weight of the ``rows``."""

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        used = np.flatnonzero(cls._chosen(rows.coding))
        if not len(used):
            return None
        is_indicator = rows.coding.plain & (rows.coding.factor >= 0)
        scale = np.where(is_indicator[used], _INDICATOR_SCALE, 1.0)
        moments = ClassMoments.of(cls._read(rows)[:, used] * scale, rows)
        total = rows.weight.sum()
        extra, noise = cls._prior(moments, total)
        root = np.sqrt(noise)
        whitened = moments.residual / (root * np.sqrt(total + extra))
        slope = ridge_solve(whitened, (moments.mean / root).T) / root[:, None]
        # With as many directions as individuals, the loadings would span their rows and so disclose them.
        leading = leading_directions(whitened, min(_MOST_DIRECTIONS, count_of(rows.individual) // FEWEST_INDIVIDUALS))
        left_out = np.maximum(column_products(whitened, whitened) - np.vecdot(leading, leading), 0)
        # Copy into C order, which a model file returns, so that a loaded model has the same rounding errors.
        mean, loadings = moments.mean.T.copy(), (leading * root[:, None]).copy()
        return cls(used, scale, moments.centre, mean, slope.copy(), loadings, noise * (1 + left_out))

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        """An orthonormal basis of the loadings and the precision along it, in units of √noise."""
        basis, lengths, _ = np.linalg.svd(self.loadings / np.sqrt(self.noise)[:, None], full_matrices=False)
        return basis, np.diag(1 / (1 + lengths**2))[None]

    def _filled(self, vectors: Floats, gaps: Mask) -> Floats:
        """The ``vectors`` (C, rows, d) with each row's ``gaps`` at their conditional means under Normal(0, Σ)."""
        root = np.sqrt(self.noise)
        return conditioned_on_factors(np.where(gaps, np.nan, vectors / root), *self._factors).residual * root

    def _centred(self, rows: CodedRows) -> Floats:
        return self._read(rows)[:, self.used] * self.scale - self.centre

    def log_density(self, rows: CodedRows) -> Floats:
        """The marginal density of a row's observed cells has the same formula, once the gaps of x − μₖ / 2 are filled
        with their conditional means.
        """
        x = self._centred(rows)
        density = (x @ self.slope - column_products(self.mean, self.slope) / 2).T
        incomplete = np.flatnonzero(np.isnan(x).any(axis=1))
        for span in spans(len(incomplete), _CELLS // self.mean.size):
            some = x[incomplete[span]]
            filled = self._filled(some - self.mean.T[:, None] / 2, np.isnan(some))
            density[:, incomplete[span]] = np.vecdot(filled, self.slope.T[:, None])
        return density

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """Each entry's term of (β − β′)ᵀ (x − (μ + μ′) / 2). In a row with gaps, β is that of the observed entries'
        marginal distribution.
        """
        x = self._centred(rows)
        contrast = self.slope.T[first] - self.slope.T[second]
        if (gaps := np.isnan(x)).any():
            (basis, precision), root = self._factors, np.sqrt(self.noise)
            difference = contrast @ self.loadings @ self.loadings.T + contrast * self.noise
            filled = self._filled(difference[None], gaps)[0] / root
            contrast = (filled + filled @ basis @ (precision[0] - np.eye(basis.shape[1])) @ basis.T) / root
        middle = (self.mean.T[first] + self.mean.T[second]) / 2
        return among_entries(contrast * (x - middle), self.used, rows)


@saved("SharedView")
@dataclass(frozen=True)
class Shared(Discriminant):
    """Reads every entry. Through codes and hats, its log odds can be a curved function of a column."""

    description: ClassVar[str] = "a ridge linear discriminant on normal scores, indicators and linear splines"

    @staticmethod
    def _chosen(coding: Coding) -> Mask:
        return np.ones(len(coding.factor), dtype=bool)

    @staticmethod
    def _prior(moments: ClassMoments, rows: float) -> tuple[float, Floats]:
        return _RIDGE_ROWS, np.full(len(moments.variance), _RIDGE_ROWS / (rows + _RIDGE_ROWS))


@saved("MeasuredView")
@dataclass(frozen=True)
class Linear(Discriminant):
    """Reads the numbers on their own scale, and not as normal scores: ordinary linear discriminant analysis."""

    description: ClassVar[str] = "a shrunk linear discriminant on the columns' own scale"

    @staticmethod
    def _read(rows: CodedRows) -> Floats:
        return rows.coding.unscored(rows.entries)

    @staticmethod
    def _prior(moments: ClassMoments, rows: float) -> tuple[float, Floats]:
        extra = min(len(moments.variance), _MOST_EXTRA_ROWS) + 2
        return extra, moments.variance * extra / (rows + extra)


@saved("SparseView")
@dataclass(frozen=True)
class Sparse(Discriminant):
    """Ignores irrelevant entries. Each entry's variance is inflated by the posterior odds that its mean is the same in
    all classes.
    """

    description: ClassVar[str] = "a linear discriminant on normal scores and indicators, with spike-and-slab selection"

    @staticmethod
    def _prior(moments: ClassMoments, rows: float) -> tuple[float, Floats]:
        """The odds come from a spike-and-slab prior on the differences between the class means."""
        count, mean, variance = moments.count, moments.mean, moments.variance
        error = variance / (count + 1)
        slab = 4 + 0.3 * (count + 1)  # Its variance over the error's. It allows half a standard deviation.
        log_factor = np.sum(mean**2 / error * slab / (1 + slab) - np.log1p(slab), axis=0) / 2 * (1 - 1 / len(mean))
        relevant = expit(log_factor + np.log(min(0.5, _RELEVANT / len(variance)))) + 1e-9
        extra = min(relevant.sum(), _MOST_EXTRA_ROWS) + 2
        return extra, variance * (extra / (rows + extra) + 1 / relevant - 1 + 1e-8)


def ridge_solve(R: Floats, targets: Floats) -> Floats:
    """Solve (I + Rᵀ R) β = targets, through whichever of Rᵀ R and R Rᵀ is smaller."""
    wide = R.shape[1] > len(R)
    gram = R @ R.T if wide else R.T @ R
    factor = cho_factor(gram + np.eye(len(gram)), check_finite=False)
    return targets - R.T @ cho_solve(factor, R @ targets) if wide else cho_solve(factor, targets)


def leading_directions(R: Floats, most: int) -> Floats:
    """The matrix L, of at most so many columns, for which L Lᵀ is nearest to Rᵀ R.

    Its columns are the leading eigenvectors of Rᵀ R, each times the root of its eigenvalue.
    """
    if R.shape[1] > len(R):
        return R.T @ np.linalg.eigh(R @ R.T).eigenvectors[:, ::-1][:, :most]
    lengths, axes = np.linalg.eigh(R.T @ R)
    return (axes * np.sqrt(np.maximum(lengths, 0)))[:, ::-1][:, :most]


@saved("Metric")
@dataclass(frozen=True)
class Embedding:
    """Maps each row to a point, so that a kernel can measure the distance between rows.

    The coordinates are the ``used`` plain entries, less their ``centre`` and times their ``scale``. Their variances sum
    to 1.
    """

    used: Integers  # (d,)
    centre: Floats  # (d,)
    scale: Floats  # (d,)
    variance: Floats  # (d,)
    length: float = 1.0  # A factor on the length scales of the random features.

    @classmethod
    def learn(cls, rows: TrainingRows, focus: float, score: Floats | None = None) -> Self:
        """Each entry is scaled by (1 + F)^``focus``, for its F statistic, so entries that separate the classes count
        for more. If the rows have a ``score``, F is that of the entry's regression on it.
        """
        entries = rows.coding.blanks_filled(rows.entries)
        moments = ClassMoments.of(entries, rows)
        used = np.sort(moments.most_relevant(_MOST_ENTRIES))
        values, _, centre = centred(entries[:, used], rows.weight)
        relevance, squares = moments.relevance[used], rows.weight @ values**2
        if score is not None:
            relevance = ratio((rows.weight * score @ values) ** 2, squares * np.average(score**2, weights=rows.weight))
        scale = (1 + relevance) ** focus
        variance = ratio(squares, rows.weight.sum()) * scale**2
        return cls(used, centre, ratio(scale, np.sqrt(variance.sum())), ratio(variance, variance.sum()))

    def points(self, rows: CodedRows) -> Floats:
        """(rows, d), with NaN in gaps."""
        return (rows.coding.blanks_filled(rows.entries)[:, self.used] - self.centre) * self.scale

    @cached_property
    def frequencies(self) -> Floats:
        """(d, M): the ω of ``Kernel``. They need not be saved: NumPy never changes the stream of ``RandomState``."""
        normal = np.random.RandomState(0).standard_normal((len(self.used), _FREQUENCIES))
        return normal / np.resize(_LENGTH_SCALES, _FREQUENCIES) / self.length

    def damping(self, points: Floats) -> Floats:
        """(rows, M): a feature's expectation over independent normal gaps, over its value with the gaps at zero."""
        return np.exp(-(np.isnan(points) * self.variance) @ self.frequencies**2 / 2)

    def missing(self, points: Floats) -> Floats:
        """(rows,): the share of the variance that each point's gaps hide."""
        return np.where(np.isnan(points).all(axis=1), 1.0, np.isnan(points) @ self.variance)

    def parts(self, points: Floats, slope: Floats) -> Floats:
        """(rows, d): each coordinate's part in ``features`` times a ``slope`` (rows, 2 M), by integrated gradients from
        the centre. The change in each feature is split in proportion to the coordinates' parts in its phase."""
        z, (of_cosine, of_sine) = np.nan_to_num(points), np.split(slope, 2, axis=1)
        half = z @ self.frequencies / 2
        mean_slope = (of_sine * np.cos(half) - of_cosine * np.sin(half)) * np.sinc(half / np.pi) * self.damping(points)
        return z * (mean_slope @ self.frequencies.T) / np.sqrt(_FREQUENCIES)

    def features(self, points: Floats) -> Floats:
        """(rows, 2 M): the expected random features of the points."""
        features = waves(np.nan_to_num(points), self.frequencies)
        return features * np.tile(self.damping(points), 2) if np.isnan(points).any() else features


def waves(points: Floats, frequencies: Floats) -> Floats:
    """(rows, 2 M): random Fourier features (Rahimi and Recht, 2007) for the ``frequencies`` (d, M).

    They are the cosines and sines of ω · z. With ω ~ Normal(0, I / ℓ²), the dot product of two points' features
    estimates the Gaussian kernel exp(−|z − z′|² / 2ℓ²).
    """
    phase = points @ frequencies
    return np.hstack([np.cos(phase), np.sin(phase)]) / np.sqrt(frequencies.shape[1])


@saved("KernelView")
@dataclass(frozen=True)
class Kernel(View):
    """A linear discriminant on random Fourier features, so that the boundaries between classes can be any smooth
    curves.
    """

    share: ClassVar[float] = 1.5
    description: ClassVar[str] = "a linear discriminant on 512 random Fourier features of a Gaussian kernel"

    metric: Embedding
    slope: Floats  # (2 M, K)
    intercept: Floats  # (K,)

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        if not rows.coding.plain.any():
            return None
        metric = Embedding.learn(rows, _FOCUS)
        moments = ClassMoments.of(metric.features(metric.points(rows)), rows)
        slope = ridge_solve(moments.residual / np.sqrt(_RIDGE), moments.mean.T) * rows.weight.sum() / _RIDGE
        intercept = -moments.centre @ slope - column_products(moments.mean.T, slope) / 2
        return cls(metric, np.ascontiguousarray(slope), intercept)

    def log_density(self, rows: CodedRows) -> Floats:
        """A row that is all gaps must give no evidence. So the score of such a row is subtracted, in proportion to the
        share of the variance that each row's gaps hide.
        """
        points = self.metric.points(rows)
        missing, features = self.metric.missing(points), self.metric.features(points)
        of_nothing = self.metric.features(np.full((1, points.shape[1]), np.nan)) @ self.slope + self.intercept
        return (features @ self.slope + self.intercept - missing[:, None] * of_nothing).T

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        parts = self.metric.parts(self.metric.points(rows), self.slope.T[first] - self.slope.T[second])
        return among_entries(parts, self.metric.used, rows)
