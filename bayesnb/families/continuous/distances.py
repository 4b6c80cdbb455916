"""Squared Mahalanobis distances from rows to every class under every draw.

A distance is linear in (1, z, the lower triangle of z zᵀ), so all draws are one matrix product. The
expansion cancels digits unless z is about unit size, so each class first whitens by its own typical draw.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Mask, cholesky, diagonal, lower_inverse, outer, patterns, spans
from bayesnb.core.threads import in_parallel

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class Distances:
    """Built from ``mean`` (S, K, d), ``scale`` (S, G, d) and ``correlation`` (S, G, d, d) or ``None``.

    Beside a distance goes its ``log_root``, ½ log |Σ| over the row's observed cells. In a ``shared`` frame, all
    classes have one centre and one whitening, and so the same ``terms``; that serves ``Odds`` alone.
    """

    def __init__(self, mean: Floats, scale: Floats, correlation: Floats | None, shared: bool = False) -> None:
        self.draws, self.classes, self.d = mean.shape
        self.mean, self.scale = mean, np.broadcast_to(scale, mean.shape)
        self.correlation = correlation
        self.centre = mean.mean(axis=0)  # (K, d)
        self.unit = np.exp(np.log(self.scale).mean(axis=0))  # (K, d)
        if shared:
            self.centre, self.unit = self.centre.mean(axis=0, keepdims=True), self.unit.mean(axis=0, keepdims=True)

    @property
    def products(self) -> int:
        return self.d if self.correlation is None else self.d * (self.d + 1) // 2

    @property
    def shared_work(self) -> int:
        """A product is limited by reading its coefficients unless enough rows reuse them."""
        return min(self.products // 2, 256) if self.draws > 1 else 1

    def of(self, x: NDArray[Any]) -> tuple[Floats, Floats]:
        """Distances (K, rows, S), as a new array, and log roots that broadcast against them.

        ``x`` is (rows, d), or (K, rows, d) if it is complete and each class has rows of its own.
        """
        gaps = np.isnan(x)
        if not gaps.any():
            return self._complete(x)
        if self.correlation is None:
            return self._diagonal_with_gaps(x, gaps)
        distance, log_root = np.zeros((2, self.classes, len(x), self.draws))
        for missing, rows in patterns(gaps):
            if not missing.any():
                distance[:, rows], log_root[:, rows] = self._complete(x[rows])
            elif not missing.all():
                distance[:, rows], log_root[:, rows] = self._marginal(x[rows], missing)
        return distance, log_root

    def gaussian_log_density(self, x: NDArray[Any]) -> Floats:
        """(K, rows, S). For complete rows the constants ride along in the matrix product."""
        gaps = np.isnan(x)
        if self.draws > 1 and not gaps.any():
            coefficients, _ = self.expansion
            return self.terms(x, -0.5, -1.0) @ coefficients
        density, log_root = self.of(x)
        observed = self.d - gaps.sum(axis=1)[:, None] if gaps.any() else self.d
        density *= -0.5
        density -= log_root + observed * _LOG_ROOT_TWO_PI
        return density

    def _complete(self, x: NDArray[Any]) -> tuple[Floats, Floats]:
        if self.draws > 1:
            coefficients, log_root = self.expansion
            return self.terms(x, 1.0, 0.0) @ coefficients, log_root[:, None, :]
        distance = np.empty((self.classes, x.shape[-2], 1))
        for k, own in enumerate(np.broadcast_to(x, (self.classes, *x.shape[-2:]))):
            z = own - self.centre[k]
            if self.correlation is None:
                distance[k, :, 0] = np.square(z, out=z) @ self.unit[k] ** -2.0
            else:
                z = z @ self.typical_whitener[k].T
                np.einsum("ij,ij->i", z, z, out=distance[k, :, 0])
        if self.correlation is None:
            return distance, np.log(self.unit).sum(axis=-1)[:, None, None]
        return distance, -np.log(diagonal(self.typical_whitener)).sum(axis=-1)[:, None, None]

    def terms(self, x: NDArray[Any], factor: float, normaliser: float) -> Floats:
        """(K, rows, T): ``factor`` times (squares and products, z, 1), and then ``normaliser``."""
        z = x - self.centre[:, None, :]
        if self.correlation is None:
            z /= self.unit[:, None, :]
            products = factor * z * z
        else:
            z = z @ self.typical_whitener.mT
            i, j = self._triangle
            products = (factor * z).take(i, axis=-1) * z.take(j, axis=-1)
        constants = np.broadcast_to([factor, normaliser], (*z.shape[:2], 2))
        return np.concatenate([products, factor * z, constants], axis=-1)

    @cached_property
    def _triangle(self) -> tuple[NDArray[np.intp], ...]:
        return np.tril_indices(self.d)

    @cached_property
    def _typical_root(self) -> Floats:
        assert self.correlation is not None
        typical = self.correlation[:: max(1, self.draws // 64)].mean(axis=0)
        return self.unit[:, :, None] * cholesky(typical.mean(axis=0) if len(self.unit) == 1 else typical)

    @cached_property
    def typical_whitener(self) -> Floats:
        """(K, d, d): takes x − centre to z."""
        return lower_inverse(self._typical_root)

    def _whitener(self, draws: slice) -> Floats:
        """(draws, K, d, d): lower triangular W with Wᵀ W = Σ⁻¹."""
        assert self.correlation is not None
        return lower_inverse(cholesky(self.correlation[draws])) / self.scale[draws, :, None, :]

    @cached_property
    def expansion(self) -> tuple[Floats, Floats]:
        """The coefficients (K, T, S) of ``terms``, and the log roots (K, S)."""
        d, full, products = self.d, self.correlation is not None, self.products
        coefficients = np.empty((self.classes, products + d + 2, self.draws))
        log_root = np.empty((self.classes, self.draws))

        def expand(draws: slice) -> None:
            offset = self.mean[draws] - self.centre
            if full:
                whitener = self._whitener(draws)
                relative = whitener @ self._typical_root
                shift = (whitener @ offset[..., None])[..., 0]
                i, j = self._triangle
                square = (relative.mT @ relative)[..., i, j] * np.where(i == j, 1.0, 2.0)
                linear = -2 * (shift[..., None, :] @ relative)[..., 0, :]
                root = -np.log(diagonal(whitener)).sum(axis=-1)
            else:
                relative, shift = self.unit / self.scale[draws], offset / self.scale[draws]
                square, linear = relative**2, -2 * shift * relative
                root = np.log(self.scale[draws]).sum(axis=-1)
            constants = np.stack([np.sum(shift**2, axis=-1), root + d * _LOG_ROOT_TWO_PI], axis=-1)
            coefficients[:, :, draws] = np.concatenate([square, linear, constants], axis=-1).transpose(1, 2, 0)
            log_root[:, draws] = root.T

        in_parallel(expand, spans(self.draws, max(8, (1 << 17) // (self.classes * products))))
        return coefficients, log_root

    def _diagonal_with_gaps(self, x: NDArray[Any], gaps: Mask) -> tuple[Floats, Floats]:
        z = np.where(gaps, 0.0, (x - self.centre[:, None, :]) / self.unit[:, None, :])
        observed = (~gaps).astype(np.float64)
        square, linear, constant, log_scale = self._by_column
        return (z * z) @ square + z @ linear + observed @ constant, observed @ log_scale

    @cached_property
    def _by_column(self) -> Floats:
        """(4, K, d, S): each column's own coefficients of z², z and 1, and its log scale."""
        relative, shift = self.unit / self.scale, (self.mean - self.centre) / self.scale
        parts = [relative**2, -2 * shift * relative, shift**2, np.log(self.scale)]
        return np.ascontiguousarray(np.stack(parts).transpose(0, 2, 3, 1))

    @cached_property
    def _precision(self) -> tuple[Floats, Floats, Floats]:
        """Λ (K, d, d, S) and Λ (mean − centre) (K, d, S), in units of ``unit``, and the log roots (K, S)."""
        precision = np.empty((self.classes, self.d, self.d, self.draws))
        pull, log_root = np.empty((self.classes, self.d, self.draws)), np.empty((self.classes, self.draws))
        for draws in spans(self.draws, 256):
            whitener = self._whitener(draws)
            block = (whitener.mT @ whitener) * outer(self.unit)
            offset = (self.mean[draws] - self.centre) / self.unit
            precision[..., draws] = block.transpose(1, 2, 3, 0)
            pull[..., draws] = (block @ offset[..., None])[..., 0].transpose(1, 2, 0)
            log_root[:, draws] = -np.log(diagonal(whitener)).sum(axis=-1).T
        return precision, pull, log_root

    def _marginal(self, x: NDArray[Any], missing: Mask) -> tuple[Floats, Floats]:
        """Rows that share their gaps m. A marginal distance is the least over all ways to fill the gaps.

        Fill them anyhow, and let g be the gradient Λ_m· (x − μ) there: the least is the filled row's
        distance less gᵀ Λ_mm⁻¹ g. Filling in the typical draw's conditional mean keeps that correction small.
        """
        precision, pull, log_root = self._precision
        m = np.flatnonzero(missing)
        distance = np.empty((self.classes, len(x), self.draws))
        log_root = log_root - np.log(self.unit[:, m]).sum(axis=-1, keepdims=True)
        typical = self.typical_whitener * self.unit[:, None, :]
        z = np.where(missing, 0.0, (x - self.centre[:, None, :]) / self.unit[:, None, :])
        z[:, :, m] = -z @ (np.linalg.pinv(typical[:, :, m]) @ typical).mT
        if self.draws == 1:
            distance[..., 0] = np.square(z @ typical.mT).sum(axis=-1)
        else:
            filled = self.centre[:, None, :] + z * self.unit[:, None, :]
            np.matmul(self.terms(filled, 1.0, 0.0), self.expansion[0], out=distance)
        gradient = [z @ precision[:, j] - pull[:, j, None, :] for j in m]
        block = precision[:, m[:, None], m]
        for j in range(len(m)):  # Gaussian elimination, on all draws at once.
            pivot = block[:, j, j]
            distance -= gradient[j] ** 2 / pivot[:, None, :]
            log_root = log_root + np.log(pivot) / 2
            multiplier = block[:, j + 1 :, j] / pivot[:, None, :]
            block[:, j + 1 :, j + 1 :] -= multiplier[:, :, None, :] * block[:, None, j, j + 1 :]
            for i in range(j + 1, len(m)):
                gradient[i] -= multiplier[:, i - j - 1, None, :] * gradient[j]
        return distance, log_root[:, None, :]
