"""Gaussian classes with one covariance over all kinds of column, so that dependent columns do not count twice.

    x | k ~ Normal(μₖ, Σ)        Σ = (scatter within classes) / (N + a) + diag(ψ)

Up to what the classes share, log p(x | k) = βₖᵀ (x − μₖ / 2), where βₖ = Σ⁻¹ μₖ. The views differ in a and ψ.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, View, among_entries
from bayesnb.core.arrays import Floats, Integers, Mask, column_products, spans
from bayesnb.core.limits import FEWEST_ROWS
from bayesnb.core.records import saved
from bayesnb.families.continuous.gaps import conditioned_on_factors

_MOST_DIRECTIONS = 64  # Of Σ that are kept, to marginalise gaps. A pattern of gaps costs their square.
_INDICATOR_SCALE = 1.4  # An even flag's two indicators then vary as much as one score does.
_CELLS = 1 << 21  # Filled in at a time.

# These were chosen for the log loss on the suite of real tables.
_RIDGE_ROWS = 30
_MOST_EXTRA_ROWS = 60  # A covariance is drawn to its diagonal by a row for each entry, up to so many.
_RELEVANT = 6  # Entries, as expected before the rows are seen.


@dataclass(frozen=True)
class Discriminant(View):
    """Over the ``used`` entries, times their ``scale`` and less their ``centre``. Σ ≈ L Lᵀ + diag(``noise``)."""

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
        """a and ψ."""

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
        # With as many directions as rows, the loadings would span the rows and give them away.
        leading = leading_directions(whitened, min(_MOST_DIRECTIONS, len(whitened) // FEWEST_ROWS))
        left_out = np.maximum(column_products(whitened, whitened) - np.vecdot(leading, leading), 0)
        # In C order, as a file returns them, so that a loaded model rounds alike.
        mean, loadings = moments.mean.T.copy(), (leading * root[:, None]).copy()
        return cls(used, scale, moments.centre, mean, slope.copy(), loadings, noise * (1 + left_out))

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        """In units of √noise: an orthonormal basis of the loadings, and the precision along it."""
        basis, lengths, _ = np.linalg.svd(self.loadings / np.sqrt(self.noise)[:, None], full_matrices=False)
        return basis, np.diag(1 / (1 + lengths**2))[None]

    def _filled(self, vectors: Floats, gaps: Mask) -> Floats:
        """The ``vectors`` (C, rows, d) with each row's ``gaps`` at their conditional means under Normal(0, Σ)."""
        root = np.sqrt(self.noise)
        return conditioned_on_factors(np.where(gaps, np.nan, vectors / root), *self._factors).residual * root

    def _centred(self, rows: CodedRows) -> Floats:
        return self._read(rows)[:, self.used] * self.scale - self.centre

    def log_density(self, rows: CodedRows) -> Floats:
        """The marginal of the observed cells has the same formula, with the gaps of x − μₖ / 2 filled in."""
        x = self._centred(rows)
        density = (x @ self.slope - column_products(self.mean, self.slope) / 2).T
        incomplete = np.flatnonzero(np.isnan(x).any(axis=1))
        for span in spans(len(incomplete), _CELLS // self.mean.size):
            some = x[incomplete[span]]
            filled = self._filled(some - self.mean.T[:, None] / 2, np.isnan(some))
            density[:, incomplete[span]] = np.vecdot(filled, self.slope.T[:, None])
        return density

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """Each entry's part of (β − β′)ᵀ (x − (μ + μ′) / 2). Gaps hand their slopes to the entries that fill them."""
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
    """Over every entry. Through codes and hats, a column's evidence may curve."""

    @staticmethod
    def _chosen(coding: Coding) -> Mask:
        return np.ones(len(coding.factor), dtype=bool)

    @staticmethod
    def _prior(moments: ClassMoments, rows: float) -> tuple[float, Floats]:
        return _RIDGE_ROWS, np.full(len(moments.variance), _RIDGE_ROWS / (rows + _RIDGE_ROWS))


@saved("MeasuredView")
@dataclass(frozen=True)
class Linear(Discriminant):
    """On the numbers' own scale, as in linear discriminant analysis."""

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
    """Each entry is drowned in noise, in proportion to the odds that its mean is the same in all classes."""

    @staticmethod
    def _prior(moments: ClassMoments, rows: float) -> tuple[float, Floats]:
        """Under a spike at no difference, and a normal slab."""
        count, mean, variance = moments.count, moments.mean, moments.variance
        error = variance / (count + 1)
        slab = 4 + 0.3 * (count + 1)  # Its variance over the error's: a difference of half a standard deviation.
        log_factor = np.sum(mean**2 / error * slab / (1 + slab) - np.log1p(slab), axis=0) / 2 * (1 - 1 / len(mean))
        relevant = expit(log_factor + np.log(min(0.5, _RELEVANT / len(variance)))) + 1e-9
        extra = min(relevant.sum(), _MOST_EXTRA_ROWS) + 2
        return extra, variance * (extra / (rows + extra) + 1 / relevant - 1 + 1e-8)


def ridge_solve(R: Floats, targets: Floats) -> Floats:
    """(I + Rᵀ R)⁻¹ targets, through whichever of the two Gram matrices is smaller."""
    wide = R.shape[1] > len(R)
    gram = R @ R.T if wide else R.T @ R
    factor = cho_factor(gram + np.eye(len(gram)), check_finite=False)
    return targets - R.T @ cho_solve(factor, R @ targets) if wide else cho_solve(factor, targets)


def leading_directions(R: Floats, most: int) -> Floats:
    """The L of at most so many columns whose L Lᵀ is nearest to Rᵀ R. Its columns are orthogonal, the longest first."""
    if R.shape[1] > len(R):
        return R.T @ np.linalg.eigh(R @ R.T).eigenvectors[:, ::-1][:, :most]
    lengths, axes = np.linalg.eigh(R.T @ R)
    return (axes * np.sqrt(np.maximum(lengths, 0)))[:, ::-1][:, :most]
