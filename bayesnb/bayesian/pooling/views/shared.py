"""Gaussian classes with one covariance over all kinds of column, so that dependent columns do not count twice.

    x | k ~ Normal(μₖ, Σ)        Σ = (scatter within classes) / (N + a) + diag(ψ)

Up to what the classes share, log p(x | k) = βₖᵀ (x − μₖ / 2), where βₖ = Σ⁻¹ μₖ.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.interface import WORTH_A_THREAD, Centred, CodedRows, View
from bayesnb.core.arrays import Floats, Integers, Mask, column_products, patterns
from bayesnb.core.records import saved
from bayesnb.core.threads import in_parallel
from bayesnb.families.interface import Evidence

RANK = 64  # Of the part of Σ off its diagonal that is kept, to marginalise gaps.
_INDICATOR_SCALE = 1.4  # An even flag's two indicators then vary as much as one score does.
_RIDGE_ROWS = 30
_MOST_EXTRA = 60  # A covariance is drawn to its diagonal by a row for each entry, up to so many.
_RELEVANT = 6  # Entries, as expected before the rows are seen.


@dataclass(frozen=True)
class _Discriminant(View):
    """Over the ``used`` entries, times their ``scale`` and less their ``centre``. Σ ≈ L Lᵀ + diag(ψ)."""

    coding: Coding
    used: Integers  # (D,)
    scale: Floats  # (D,)
    centre: Floats  # (D,)
    mean: Floats  # (D, K, draws)
    slope: Floats  # (D, K, draws)
    loadings: Floats  # (D, rank)
    noise: Floats  # (D,)

    @staticmethod
    @abstractmethod
    def _entries(coding: Coding) -> Mask: ...

    @staticmethod
    @abstractmethod
    def _prior(count: Floats, mean: Floats, variance: Floats, rows: float) -> tuple[float, Floats]:
        """a and ψ."""

    @staticmethod
    def _read(coding: Coding, entries: Floats) -> Floats:
        return entries

    @classmethod
    def learn(cls, rows: CodedRows, bootstrap: Floats) -> Self | None:
        used = np.flatnonzero(cls._entries(rows.coding))
        if not len(used):
            return None
        scale = np.where(rows.coding.factor[used] < 0, 1.0, np.where(rows.coding.plain[used], _INDICATOR_SCALE, 1.0))
        centred = Centred.of(cls._read(rows.coding, rows.entries)[:, used] * scale, rows.weight)

        def solved(membership: Floats) -> tuple[Floats, Floats, Floats, Floats]:
            count, mean, residual = centred.moments(rows.codes, membership)
            total = membership.sum()
            extra, noise = cls._prior(count, mean, (column_products(residual, residual) + 2) / (total + 2), total)
            root = np.sqrt(noise)
            residual /= root * np.sqrt(total + extra)
            return mean.T, _ridge_solve(residual, (mean / root).T) / root[:, None], residual, noise

        threads = 1 + centred.values.size // WORTH_A_THREAD
        mean, slope, whitened, noise = solved(rows.membership)
        fits = [
            (mean, slope),
            *in_parallel(lambda weights: solved(rows.membership * weights)[:2], list(bootstrap), most=threads),
        ]
        # In C order, as a file returns them, so that a loaded model rounds alike.
        mean, slope = (np.stack(parts, axis=-1).copy() for parts in zip(*fits, strict=True))
        return cls(rows.coding, used, scale, centred.centre, mean, slope, _leading(whitened, noise), noise)

    @property
    def draws(self) -> int:
        return self.slope.shape[-1]

    @cached_property
    def _constants(self) -> tuple[Floats, Floats, Floats]:
        """βᵀμ (K · draws), Lᵀ ψ⁻¹ μ (rank, K · draws) and I + Lᵀ ψ⁻¹ L."""
        mean, slope = (part.reshape(len(part), -1) for part in (self.mean, self.slope))
        weighted = self.loadings.T / self.noise
        return column_products(mean, slope), weighted @ mean, np.eye(len(weighted)) + weighted @ self.loadings

    def _centred(self, data: Floats) -> tuple[Floats, Mask]:
        x = self._read(self.coding, data)[:, self.used] * self.scale - self.centre
        return np.nan_to_num(x), np.isnan(x)

    def _gap_fill(self, missing: Mask) -> Floats:
        """(gaps, rank): takes Lᵀ ψ⁻¹ x, with zeros in the gaps of x, to their conditional means under Normal(0, Σ)."""
        loadings = self.loadings[missing]
        return np.linalg.solve(self._constants[2] - loadings.T / self.noise[missing] @ loadings, loadings.T).T

    def log_density(self, data: Floats) -> Floats:
        """The marginal of the observed cells is the same formula, with the gaps of both x and μₖ filled in."""
        (x, gaps), (length, pull, _) = self._centred(data), self._constants
        mean, slope = (part.reshape(len(part), -1) for part in (self.mean, self.slope))
        density, incomplete = x @ slope - length / 2, np.flatnonzero(gaps.any(axis=1))
        factors = x[incomplete] / self.noise @ self.loadings
        for missing, rows in patterns(gaps[incomplete]):
            reach = self._gap_fill(missing).T @ slope[missing]
            observed_pull = pull - self.loadings[missing].T / self.noise[missing] @ mean[missing]
            change = column_products(mean[missing], slope[missing]) - column_products(observed_pull, reach)
            density[incomplete[rows]] += factors[rows] @ reach + change / 2
        return density.reshape(len(x), *self.slope.shape[1:]).swapaxes(0, 1)

    def evidence(self, data: Floats, first: Integers, second: Integers) -> Evidence:
        """Each entry's part of (β − β′)ᵀ (x − (μ + μ′) / 2). Gaps hand their slopes to the entries that fill them."""
        x, gaps = self._centred(data)
        mean, slope = self.mean[..., 0].T, self.slope[..., 0].T
        x, contrast = x - (mean[first] + mean[second]) / 2, slope[first] - slope[second]
        for missing, rows in patterns(gaps):
            if missing.any():
                contrast[rows] += contrast[rows][:, missing] @ self._gap_fill(missing) @ self.loadings.T / self.noise
        row, entry = np.nonzero(~gaps)
        return Evidence(row, self.coding.owner[self.used][entry], (contrast * x)[row, entry])


@saved("SharedView")
@dataclass(frozen=True)
class Shared(_Discriminant):
    """Over every entry. Through codes and hats, a column's evidence may curve."""

    share: ClassVar[float] = 2.0

    @staticmethod
    def _entries(coding: Coding) -> Mask:
        return np.ones(len(coding.factor), dtype=bool)

    @staticmethod
    def _prior(count: Floats, mean: Floats, variance: Floats, rows: float) -> tuple[float, Floats]:
        return _RIDGE_ROWS, np.full(len(variance), _RIDGE_ROWS / (rows + _RIDGE_ROWS))


@saved("MeasuredView")
@dataclass(frozen=True)
class Measured(_Discriminant):
    """On the numbers' own scale, as in linear discriminant analysis."""

    @staticmethod
    def _entries(coding: Coding) -> Mask:
        return coding.plain

    @staticmethod
    def _read(coding: Coding, entries: Floats) -> Floats:
        return coding.unscored(entries)

    @staticmethod
    def _prior(count: Floats, mean: Floats, variance: Floats, rows: float) -> tuple[float, Floats]:
        extra = min(len(variance), _MOST_EXTRA) + 2
        return extra, variance * extra / (rows + extra)


@saved("SparseView")
@dataclass(frozen=True)
class Sparse(_Discriminant):
    """Each entry is drowned in noise, in proportion to the odds that its mean is the same in all classes."""

    @staticmethod
    def _entries(coding: Coding) -> Mask:
        return coding.plain

    @staticmethod
    def _prior(count: Floats, mean: Floats, variance: Floats, rows: float) -> tuple[float, Floats]:
        """Under a spike at no difference, and a normal slab."""
        error = variance / (count + 1)
        slab = 4 + 0.3 * (count + 1)  # Its variance, over that of the error.
        log_factor = np.sum(mean**2 / error * slab / (1 + slab) - np.log1p(slab), axis=0) / 2 * (1 - 1 / len(mean))
        relevant = expit(log_factor + np.log(min(0.5, _RELEVANT / len(variance)))) + 1e-9
        extra = min(relevant.sum(), _MOST_EXTRA) + 2
        return extra, variance * (extra / (rows + extra) + 1 / relevant - 1 + 1e-8)


def _ridge_solve(R: Floats, targets: Floats) -> Floats:
    """(I + Rᵀ R)⁻¹ targets, through whichever of the two Gram matrices is smaller."""
    wide = R.shape[1] > len(R)
    gram = R @ R.T if wide else R.T @ R
    factor = cho_factor(gram + np.eye(len(gram)), check_finite=False)
    return targets - R.T @ cho_solve(factor, R @ targets) if wide else cho_solve(factor, targets)


def _leading(whitened: Floats, noise: Floats) -> NDArray[Any]:
    """L, from the residuals in units of √ψ."""
    if whitened.shape[1] > len(whitened):
        leading = whitened.T @ np.linalg.eigh(whitened @ whitened.T).eigenvectors[:, -RANK:]
    else:
        lengths, axes = np.linalg.eigh(whitened.T @ whitened)
        leading = (axes * np.sqrt(np.maximum(lengths, 0)))[:, -RANK:]
    return np.multiply(leading, np.sqrt(noise)[:, None], order="C")
