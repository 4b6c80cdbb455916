"""Squared Mahalanobis distances from rows to every class under every draw.

A squared distance is linear in the terms (z zᵀ, z, 1) of a row z, so one matrix product gives it under all draws. That
expansion loses digits unless z is of about unit size. So each class first whitens the rows by a typical draw of its own
covariance. An estimate has one draw, and for it the whitened row's squared length is already the distance.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Mask, cholesky, diagonal, lower_inverse, outer, spans
from bayesnb.core.threads import cores, in_parallel
from bayesnb.families.continuous.gaps import batches, conditioned, quadratic_forms

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
_GRADIENTS = 1 << 22  # The most gradient entries at a time, over all gaps, classes and draws: 32 MB.
_TYPICAL_DRAWS = 64  # The draws averaged for a typical correlation, which only has to whiten roughly.
_LARGEST_SUM = 1e5  # If the terms' magnitudes sum to less, the rounding error of a log odds is under about 1e-11.
_LARGEST_RECIPROCAL = 1e100  # If 1 / (a draw's total odds) is larger, odds that matter may have underflowed.
_TILE = 1 << 18  # The number of odds that are worked on at a time, chosen to fit a core's cache.
_DRAWS = 256  # The number of draws in such a tile.
_FEWEST_ROWS = 16  # The fewest rows in a tile, so that its matrix product reuses the coefficients that it reads.


class Distances:
    """Built from ``mean`` (S, K, d), ``scale`` (S, G, d) and ``correlation`` (S, G, d, d) or ``None``.

    Each distance comes with its ``log_root``, which is ½ log |Σ| over the row's observed cells. If ``shared``, all
    classes use one centre and one whitening, and so have the same ``terms``. Only ``Odds`` needs that.
    """

    def __init__(self, mean: Floats, scale: Floats, correlation: Floats | None, shared: bool = False) -> None:
        self.draws, self.classes, self.d = mean.shape
        self.mean = mean
        self.scale = np.broadcast_to(scale, mean.shape)
        self.correlation = correlation
        self.centre = mean.mean(axis=0)  # (K, d)
        self.unit = np.exp(np.log(self.scale).mean(axis=0))  # (K, d)
        if shared:
            self.centre = self.centre.mean(axis=0, keepdims=True)
            self.unit = self.unit.mean(axis=0, keepdims=True)

    @property
    def products(self) -> int:
        """The number of quadratic terms."""
        return self.d if self.correlation is None else self.d * (self.d + 1) // 2

    @property
    def shared_work(self) -> int:
        """With fewer rows, the matrix product spends most of its time reading the coefficients."""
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
        sparse = 2 * gaps.sum(axis=1) > self.d
        if sparse.all():
            return self._by_observed(x, gaps)
        distance, log_root = self._by_gaps(np.where(sparse[:, None], self.centre[0], x), gaps & ~sparse[:, None])
        if sparse.any():
            distance[:, sparse], log_root[:, sparse] = self._by_observed(x[sparse], gaps[sparse])
        return distance, log_root

    def gaussian_log_density(self, x: NDArray[Any]) -> Floats:
        """(K, rows, S): log p(x) = −½ (x − μ)ᵀ Σ⁻¹ (x − μ) − ½ log |Σ| − (d / 2) log 2π, over the observed cells.

        With many draws and complete rows, the matrix product includes the last two terms, which saves a pass.
        """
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
        """(K, rows, T): the terms (z zᵀ, z, 1) times ``factor``, and then the log normaliser's weight."""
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
        typical = self.correlation[:: max(1, self.draws // _TYPICAL_DRAWS)].mean(axis=0)
        return self.unit[:, :, None] * cholesky(typical.mean(axis=0) if len(self.unit) == 1 else typical)

    @cached_property
    def typical_whitener(self) -> Floats:
        """(K, d, d): the matrix that takes x − centre to z."""
        return lower_inverse(self._typical_root)

    def _whitener(self, draws: slice) -> Floats:
        """(draws, K, d, d): lower triangular W with Wᵀ W = Σ⁻¹."""
        assert self.correlation is not None
        return lower_inverse(cholesky(self.correlation[draws])) / self.scale[draws, :, None, :]

    @cached_property
    def expansion(self) -> tuple[Floats, Floats]:
        """The coefficients (K, T, S) of ``terms``, and the log roots (K, S)."""
        d = self.d
        products = self.products
        coefficients = np.empty((self.classes, products + d + 2, self.draws))
        log_root = np.empty((self.classes, self.draws))

        def expand(draws: slice) -> None:
            offset = self.mean[draws] - self.centre
            if self.correlation is not None:
                whitener = self._whitener(draws)
                relative = whitener @ self._typical_root
                shift = (whitener @ offset[..., None])[..., 0]
                i, j = self._triangle
                square = (relative.mT @ relative)[..., i, j] * np.where(i == j, 1.0, 2.0)
                linear = -2 * (shift[..., None, :] @ relative)[..., 0, :]
                root = -np.log(diagonal(whitener)).sum(axis=-1)
            else:
                relative = self.unit / self.scale[draws]
                shift = offset / self.scale[draws]
                square = relative**2
                linear = -2 * shift * relative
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
        relative = self.unit / self.scale
        shift = (self.mean - self.centre) / self.scale
        parts = [relative**2, -2 * shift * relative, shift**2, np.log(self.scale)]
        return np.ascontiguousarray(np.stack(parts).transpose(0, 2, 3, 1))

    def _by_observed(self, x: NDArray[Any], gaps: Mask) -> tuple[Floats, Floats]:
        """The distances of rows that are mostly gaps, by factoring the covariance of their few observed cells."""
        assert self.correlation is not None
        distance, log_root = np.zeros((2, len(x), self.classes, self.draws))
        correlation = self.correlation.T
        mean, scale, log_scale = self._transposed
        for rows, seen in batches(~gaps, self.classes * self.draws):
            z = (x[rows, seen[:, None]][..., None, None] - mean[seen[:, None]]) / scale[seen[:, None]]
            distance[rows], root = quadratic_forms((correlation[j, seen[i:]] for i, j in enumerate(seen)), z)
            log_root[rows] = root + log_scale[seen].sum(axis=0)
        return np.ascontiguousarray(distance.swapaxes(0, 1)), log_root.swapaxes(0, 1)

    @cached_property
    def _transposed(self) -> Floats:
        """(3, d, K, S): the means, the scales and their logarithms."""
        return np.array([self.mean.T, self.scale.T, np.log(self.scale).T])

    @cached_property
    def _precision(self) -> tuple[Floats, Floats]:
        """Λ (d, d, K, S) and Λ (mean − centre) (d, K, S), in units of ``unit``."""
        precision = np.empty((self.d, self.d, self.classes, self.draws))
        pull = np.empty(self.mean.T.shape)
        for draws in spans(self.draws, 256):
            whitener = self._whitener(draws)
            block = (whitener.mT @ whitener) * outer(self.unit)
            offset = (self.mean[draws] - self.centre) / self.unit
            precision[..., draws] = block.T
            pull[..., draws] = (block @ offset[..., None])[..., 0].T
        return precision, pull

    def _by_gaps(self, x: NDArray[Any], gaps: Mask) -> tuple[Floats, Floats]:
        """The distances of rows with few gaps, by factoring the precision of the gaps m.

        The distance of the observed cells is the least distance over all ways to fill the gaps. Fill them in any way,
        and let g = Λ_m· (x − μ) be the gradient there. The least distance is then the filled row's less gᵀ Λ_mm⁻¹ g.
        Filling in the conditional mean under the typical draw keeps that correction small, and so accurate.
        """
        typical = self.typical_whitener * self.unit[:, None, :]
        z = conditioned((x - self.centre[:, None, :]) / self.unit[:, None, :], typical.mT @ typical).residual
        precision, pull = self._precision
        distance, log_root = self._complete(self.centre[:, None, :] + z * self.unit[:, None, :])
        log_root = log_root - (gaps @ np.log(self.unit).T).T[..., None]
        depth = self.classes * self.draws
        for span in spans(len(x), int(_GRADIENTS * len(x) / depth / max(gaps.sum(), 1))):
            place = np.cumsum(gaps[span].T).reshape(self.d, -1) - 1  # Each gap's number, counted column by column.
            gradient = np.empty((place[-1, -1] + 1, self.classes, self.draws))
            for j in np.flatnonzero(gaps[span].any(axis=0)):
                lacking = np.flatnonzero(gaps[span, j])
                own = gradient[place[j, lacking[0]] : place[j, lacking[-1]] + 1]
                np.matmul(z[:, span.start + lacking], precision[j].swapaxes(0, 1), out=own.swapaxes(0, 1))
                own -= pull[j]
            for rows, missing in batches(gaps[span], depth):
                columns = (precision[j, missing[i:]] for i, j in enumerate(missing))
                excess, root = quadratic_forms(columns, gradient[place[missing[:, None], rows]])
                distance[:, span.start + rows] -= np.moveaxis(excess, 2, 0)
                log_root[:, span.start + rows] += root.swapaxes(0, 1)[:, None]
        return distance, log_root


class Odds:
    """The fast path of ``predict_proba`` for Gaussian classes: their odds against the first class, under each draw.

    With ``shared`` distances, all classes expand a row in the same terms. The first class's coefficients can then be
    subtracted from the others' beforehand, in place, which saves its matrix product and its exponential. Shared terms
    lose digits if the classes are very unlike, so each row's rounding error is bounded first.
    """

    def __init__(self, distances: Distances) -> None:
        self.distances = distances
        coefficients, _ = distances.expansion
        self.largest = np.maximum(coefficients.max(axis=(0, 2)), -coefficients.min(axis=(0, 2)))
        self.coefficients = coefficients[1:]
        self.coefficients -= coefficients[0]
        # The two constant terms become one, which frees the last to carry a shift for each row.
        self.coefficients[:, -2] += 2 * self.coefficients[:, -1]
        self.coefficients[:, -1] = 1.0
        self.typical = self.coefficients[:, :-1].mean(axis=-1)

    def mean_probabilities(self, x: NDArray[Any], log_weight: Floats) -> Floats:
        """(rows, K): the class probabilities averaged over draws, or NaN in a row that would lose digits."""
        others, _, draws = self.coefficients.shape
        prior_odds = np.broadcast_to(log_weight[1:] - log_weight[0], (others, draws))[:, None, :]
        most = max(_TILE // (others * _DRAWS), _FEWEST_ROWS)
        tiles = cores() * -(-len(x) // (cores() * most))  # The same number for each core.
        pieces = spans(len(x), max(-(-len(x) // tiles), _FEWEST_ROWS))
        return np.concatenate(in_parallel(lambda rows: self._of_tile(x[rows], prior_odds), pieces))

    @np.errstate(all="ignore")
    def _of_tile(self, x: NDArray[Any], prior_odds: Floats) -> Floats:
        others, _, draws = self.coefficients.shape
        (terms,) = self.distances.terms(x, -0.5, -1.0)
        accurate = np.abs(terms) @ self.largest < _LARGEST_SUM
        # Subtracting the row's largest log odds under a typical draw nearly always prevents overflow.
        terms[:, -1] = -np.max(terms[:, :-1] @ self.typical.T, axis=1, initial=0.0)
        first = np.exp(terms[:, -1])
        sums = np.zeros((others + 1, len(x)))
        memory = np.empty(sums.size * _DRAWS)
        for some in spans(draws, _DRAWS):
            tile = memory[: sums.size * (some.stop - some.start)].reshape(*sums.shape, -1)
            odds = np.matmul(terms, self.coefficients[..., some], out=tile[1:])
            odds += prior_odds[..., some]
            np.exp(odds, out=odds)
            total = np.add(odds[0], first[:, None], out=tile[0])
            for more in odds[1:]:
                total += more
            reciprocal = np.reciprocal(total, out=total)
            sums[0] += reciprocal @ np.ones(reciprocal.shape[1])
            sums[1:] += np.vecdot(odds, reciprocal)
        accurate &= sums[0] < _LARGEST_RECIPROCAL
        sums[0] *= first
        accurate &= np.abs(sums.sum(axis=0) / draws - 1) < 1e-9
        return np.where(accurate, sums / draws, np.nan).T
