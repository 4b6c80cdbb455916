"""The Gaussian and Student-t densities, which see a row only through its Mahalanobis distance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, fdtrc, gammaln

from bayesnb.core.arrays import Floats, Integers, cholesky, diagonal, groups, outer, patterns, ratio, spans
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.density import ContinuousDensity
from bayesnb.families.continuous.distances import Distances
from bayesnb.families.continuous.odds import Odds
from bayesnb.families.interface import Evidence

_TAIL_DRAWS = 250  # A tail probability varies little between draws, and each costs an incomplete gamma function.


@saved("Elliptical")
@dataclass(frozen=True)
class Elliptical(ContinuousDensity):
    """Draws in the user's units. G is K, or 1 where the classes share a parameter."""

    columns: tuple[Name, ...]
    mean: Floats  # (S, K, d)
    scale: Floats  # (S, G, d)
    correlation: Floats | None  # (S, G, d, d); None for a diagonal covariance
    degrees_of_freedom: Floats | None = None  # (S, K); None for a Gaussian

    @classmethod
    def of(
        cls, columns: tuple[Name, ...], mean: Floats, covariance: Floats, spread: Floats, df: Floats | None = None
    ) -> "Elliptical":
        """From covariances (S, G, B, b, b) in units of ``spread``. Their memory is reused."""
        scale = np.sqrt(diagonal(covariance))
        correlation = None
        if covariance.shape[-1] > 1:
            correlation = np.require(covariance[:, :, 0], requirements=["C", "W"])
            correlation /= scale[:, :, 0, :, None]
            correlation /= scale[:, :, 0, None, :]
            np.einsum("...ii->...i", correlation)[:] = 1.0
        return cls(columns, mean, scale.reshape(*scale.shape[:2], -1) * spread, correlation, df)

    @property
    def draws(self) -> int:
        return len(self.mean)

    @property
    def shared_work(self) -> int:
        return self.distances.shared_work

    @cached_property
    def distances(self) -> Distances:
        return Distances(self.mean, self.scale, self.correlation)

    def thinned(self, most: int) -> "Elliptical":
        """At most ``most`` draws, evenly spaced."""
        step = -(-self.draws // most)
        arrays = {name: value[::step] for name, value in self.__getstate__().items() if isinstance(value, np.ndarray)}
        return self if step == 1 else replace(self, **arrays)  # type: ignore[arg-type]

    def means(self) -> Floats:
        return self.mean.mean(axis=0)

    def covariances(self) -> Floats:
        _, classes, d = self.mean.shape
        if self.correlation is None:
            covariance = np.mean(self.scale**2, axis=0)[..., None] * np.eye(d)
        else:
            pieces = spans(self.draws, 64)
            covariance = sum((outer(self.scale[s]) * self.correlation[s]).sum(axis=0) for s in pieces) / self.draws
        return np.broadcast_to(covariance, (classes, d, d)).copy()

    def parameters(self, draws: Integers, columns: Integers) -> tuple[Floats, Floats]:
        cells = np.ix_(draws, np.arange(self.mean.shape[1]), columns)
        return self.mean[cells], np.broadcast_to(self.scale, self.mean.shape)[cells]

    def along(self, vectors: Floats, draws: Integers, lags: Integers) -> tuple[Floats, Floats]:
        """The mean and the variance (draws, K, vectors) of x · v, for each row v of ``vectors``."""
        scale = self.scale[draws]
        d = len(self.columns)
        covariance = outer(scale) * (np.eye(d) if self.correlation is None else self.correlation[draws])
        return self.mean[draws] @ vectors.T, np.tensordot(covariance, outer(vectors), ((2, 3), (1, 2)))

    def marginal(self, columns: tuple[Name, ...]) -> "Elliptical":
        if columns == self.columns:
            return self
        j = self.positions(columns)
        correlation = None if self.correlation is None else self.correlation[..., j[:, None], j]
        return Elliptical(columns, self.mean[..., j], self.scale[..., j], correlation, self.degrees_of_freedom)

    def log_density(self, data: NDArray[Any]) -> Floats:
        d = len(self.columns)
        if self.degrees_of_freedom is None:
            return self.distances.gaussian_log_density(data)
        distance, log_root = self.distances.of(data)
        observed = d - np.isnan(data).sum(axis=-1)
        df = self._df[:, None, :]
        distance /= df
        density = np.log1p(distance, out=distance)
        if np.all(observed == d):
            density *= -(df + d) / 2
            density += self._student_t_constants[:, [d]] - log_root
            return density
        return self._student_t_constants[:, observed] - log_root - (df + observed[:, None]) / 2 * density

    @cached_property
    def gaussian_odds(self) -> Odds:
        return Odds(Distances(self.mean, self.scale, self.correlation, shared=True))

    @cached_property
    def _df(self) -> Floats:
        assert self.degrees_of_freedom is not None
        return np.ascontiguousarray(self.degrees_of_freedom.T)

    @cached_property
    def _student_t_constants(self) -> Floats:
        """(K, d + 1, S): the log normalising constant for each number of observed cells."""
        return student_t_constant(self._df[:, None, :], np.arange(len(self.columns) + 1)[:, None])

    @cached_property
    def _tail_draws(self) -> "Elliptical":
        return self.thinned(_TAIL_DRAWS)

    def tail(self, data: NDArray[Any]) -> Floats:
        """Given θ, a new row's squared distance is χ²(d), or d · F(d, ν) under Student-t."""
        few = self._tail_draws
        distance = np.maximum(few.distances.of(data)[0], 0.0)
        observed = np.sum(~np.isnan(data), axis=1)[:, None]
        size = np.where(observed > 0, observed, np.nan)
        if few.degrees_of_freedom is None:
            return chdtrc(size, distance).mean(axis=-1)
        return fdtrc(size, few._df[:, None, :], distance / size).mean(axis=-1)

    def evidence(self, data: NDArray[Any], first: Integers, second: Integers) -> Evidence:
        shares = np.zeros((self.mean.shape[1], *data.shape))
        for gaps, rows in patterns(np.isnan(data)):
            if not gaps.all():
                seen = np.flatnonzero(~gaps)
                shares[:, rows[:, None], seen] = self._shares(data[np.ix_(rows, seen)], seen)
        row, column = np.nonzero(~np.isnan(data))
        value = shares[first[row], row, column] - shares[second[row], row, column]
        return Evidence(row, np.array(self.columns, dtype=object)[column], value)

    @cached_property
    def _centre(self) -> tuple[Floats, Floats, Floats | None]:
        """Mean (K, d), scale (K, d) and correlation (K, d, d) at the mean of θ."""
        mean = self.mean.mean(axis=0)
        if self.correlation is None:
            return mean, np.broadcast_to(np.sqrt(np.mean(self.scale**2, axis=0)), mean.shape), None
        covariance = self.covariances()
        scale = np.sqrt(diagonal(covariance))
        return mean, scale, covariance / outer(scale)

    def _shares(self, x: Floats, seen: Integers) -> Floats:
        """(K, rows, seen): the log density, split among the features in a way that ignores their order.

        The distance is Σⱼ zⱼ (R⁻¹z)ⱼ, which gives half of each cross term to each of its two features, and
        log |R| is the trace of the matrix logarithm of R.
        """
        mean, scale, correlation = self._centre
        z = (x - mean[:, None, seen]) / scale[:, None, seen]
        pulled = z
        log_root = np.log(scale[:, seen])
        if correlation is not None:
            lengths, axes = np.linalg.eigh(correlation[:, seen][:, :, seen])
            lengths = np.maximum(lengths, 1e-300)[:, None, :]
            pulled = (z @ axes / lengths) @ axes.mT
            log_root = log_root + np.sum(axes**2 * np.log(lengths), axis=-1) / 2
        distances = z * pulled
        if self.degrees_of_freedom is None:
            return -distances / 2 - log_root[:, None, :] - np.log(2 * np.pi) / 2
        df = np.median(self.degrees_of_freedom, axis=0)[:, None, None]
        size = len(seen)
        total = distances.sum(axis=-1, keepdims=True)
        radial = ratio(distances, total) * (df + size) / 2 * np.log1p(total / df)
        return student_t_constant(df, size) / size - radial - log_root[:, None, :]

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Floats:
        draws, classes, d = self.mean.shape
        noise = rng.standard_normal((len(codes), d))
        if self.correlation is not None:
            correlation = np.broadcast_to(self.correlation, (draws, classes, d, d))
            pairs, which = np.unique(draw * classes + codes, return_inverse=True)
            for pair, rows in zip(pairs, groups(which, len(pairs)), strict=True):
                noise[rows] = noise[rows] @ cholesky(correlation[pair // classes, pair % classes]).T
        if self.degrees_of_freedom is not None:
            df = self.degrees_of_freedom[draw, codes]
            noise *= np.sqrt(df / rng.chisquare(df))[:, None]
        return self.mean[draw, codes] + np.broadcast_to(self.scale, self.mean.shape)[draw, codes] * noise


def student_t_constant(df: Floats, size: Any) -> Floats:
    """The log density at the centre of a Student-t in ``size`` dimensions with unit scale."""
    return gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(np.pi * df)
