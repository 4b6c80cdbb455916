"""The Gaussian and Student-t densities, which depend on a row only through its Mahalanobis distance."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from bayesnb.core.arrays import (
    Floats,
    Integers,
    cholesky,
    diagonal,
    groups,
    lower_inverse,
    outer,
    patterns,
    positions,
    ratio,
    spans,
)
from bayesnb.core.errors import InputError
from bayesnb.core.records import Stored, saved
from bayesnb.core.table import Name, Table
from bayesnb.core.threads import in_parallel
from bayesnb.families.continuous.distances import Distances, Odds
from bayesnb.families.interface import Density, Evidence

_CHUNK = 1 << 17  # The number of matrix entries that are rounded at a time, chosen to fit a core's cache.


class Simulator(Protocol):
    """The part of a density that simulates rows."""

    @property
    def columns(self) -> tuple[Name, ...]: ...

    @property
    def draws(self) -> int: ...

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Floats: ...


class ContinuousDensity(Density):
    """A density with means and covariances, of any form. Its rows are numbers, with NaN for gaps."""

    def encode(self, table: Table) -> NDArray[Any]:
        X = table.numbers(self.columns)
        require_finite(X, table, self.columns)
        return X

    @abstractmethod
    def means(self) -> Floats:
        """(K, d): the mean of μ over draws."""

    @abstractmethod
    def covariances(self) -> Floats:
        """(K, d, d): the mean over draws of Σ, which for Student-t is the scale matrix."""

    @abstractmethod
    def parameters(self, draws: Integers, columns: Integers) -> tuple[Floats, Floats]:
        """The means and scales (draws, K, columns) of some columns under some draws."""

    @abstractmethod
    def marginal(self, columns: tuple[Name, ...]) -> Simulator:
        """The marginal distribution of some columns under the same draws, which is cheaper to simulate."""

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, so that a pickle does not hold the tables that are cached for prediction."""
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}  # type: ignore[attr-defined]


def require_finite(X: NDArray[Any], table: Table, columns: tuple[Name, ...]) -> None:
    """Refuse infinite values. NaN is a gap, and is allowed."""
    if X.dtype.kind == "f" and np.isinf(X).any():
        row, column = np.argwhere(np.isinf(X))[0]
        raise InputError(
            f"Column {columns[column]!r} is infinite (inf) in {table.row(row)}. Correct the value, or make it a "
            "gap (NaN)."
        )


@saved("Elliptical")
@dataclass(frozen=True)
class Elliptical(ContinuousDensity):
    """Draws of the parameters, in the user's units. G is K, or 1 if the classes share a covariance."""

    columns: tuple[Name, ...]
    mean: Floats  # (S, K, d)
    scale: Floats  # (S, G, d)
    correlation: Floats | None  # (S, G, d, d); None for a diagonal covariance
    degrees_of_freedom: Floats | None = None  # (S, K); None for a Gaussian

    @classmethod
    def of(
        cls, columns: tuple[Name, ...], mean: Floats, covariance: Floats, spread: Floats, df: Floats | None = None
    ) -> "Elliptical":
        """The density with covariances (S, G, B, b, b) in units of ``spread``. They are overwritten to save memory."""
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
        j = positions(columns, self.columns)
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
        """The mean (K, d), scale (K, d) and correlation (K, d, d) at the posterior mean of μ and Σ."""
        mean = self.mean.mean(axis=0)
        if self.correlation is None:
            return mean, np.broadcast_to(np.sqrt(np.mean(self.scale**2, axis=0)), mean.shape), None
        covariance = self.covariances()
        scale = np.sqrt(diagonal(covariance))
        return mean, scale, covariance / outer(scale)

    def _shares(self, x: Floats, seen: Integers) -> Floats:
        """(K, rows, seen): the log density, split among the features in a way that does not depend on their order.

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


def student_t_constant(df: Floats | float, size: Any) -> Floats:
    """The log density at the centre of a Student-t in ``size`` dimensions with unit scale."""
    return gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(np.pi * df)


@saved("Rounded")
@dataclass(frozen=True)
class Rounded:
    """Draws of covariance matrices, rounded so that a model file holds them in a sixteenth of the bytes.

    A draw's Cholesky factor is ``typical`` (G, d, d) times the lower triangle ``middle + step * codes``, which is
    (S, G, entries). Relative to a typical factor, the entries are nearly independent however collinear the columns are.
    Each is rounded to one of 255 steps across its range, or to one of 65,535 if a step would exceed a sixteenth of its
    standard deviation. That adds under 0.04% to its posterior variance.
    """

    typical: Floats
    middle: Floats
    step: Floats
    codes: Integers

    @classmethod
    def of(cls, scale: Floats, correlation: Floats) -> "Rounded":
        """Round draws of the ``scale`` (S, G, d) and the ``correlation`` (S, G, d, d)."""
        i, j = np.tril_indices(scale.shape[-1])
        some = slice(None, None, max(1, len(scale) // 64))
        typical = np.mean(scale[some, ..., None] * cholesky(correlation[some]), axis=0)
        whitener = lower_inverse(typical)

        def relative(draws: slice) -> NDArray[np.float32]:
            root = whitener @ (scale[draws, ..., None] * cholesky(correlation[draws]))
            return (root[..., i, j] - (i == j)).astype(np.float32)

        entries = np.concatenate(in_parallel(relative, spans(len(scale), _CHUNK // typical.size)))
        low, high = entries.min(axis=0), entries.max(axis=0)
        middle = (low + high) / 2
        entries -= middle
        kind = np.int8 if np.all((high - low) / 254 <= entries[:1000].std(axis=0) / 16) else np.int16
        step = (high - low) / (2 * np.iinfo(kind).max)
        entries *= ratio(np.ones_like(low), step)
        return cls(typical, middle.astype(float) + (i == j), step.astype(float), np.rint(entries).astype(kind))

    def parameters(self, memory: Floats | None = None) -> dict[str, Any]:
        """The rounded ``scale`` and ``correlation``. The correlations are written into ``memory``, if it is given."""
        correlation = np.empty((len(self.codes), *self.typical.shape)) if memory is None else memory
        scale = np.empty(correlation.shape[:-1])
        i, j = np.tril_indices(self.typical.shape[-1])

        def fill(draws: slice) -> None:
            root = np.zeros(correlation[draws].shape)
            root[..., i, j] = self.middle + self.step * self.codes[draws]
            root = self.typical @ root
            scale[draws] = np.sqrt(np.vecdot(root, root))
            root /= scale[draws, ..., None]
            np.matmul(root, root.mT, out=correlation[draws])

        in_parallel(fill, spans(len(scale), _CHUNK // self.typical.size))
        np.einsum("...ii->...i", correlation)[:] = 1.0
        return {"scale": scale, "correlation": correlation}


def _unpacked(fields: Stored) -> Stored:
    return fields | fields["rounded"].parameters()


@saved("RoundedElliptical", unsaved=("scale", "correlation"), unpack=_unpacked)
@dataclass(frozen=True, kw_only=True)
class RoundedElliptical(Elliptical):
    """A density that predicts from rounded draws, so that it gives the same results before and after it is saved."""

    rounded: Rounded

    @classmethod
    def near(cls, density: Elliptical) -> "RoundedElliptical":
        """The density with its draws rounded. Its own correlations are overwritten, to save memory."""
        assert density.correlation is not None
        rounded = Rounded.of(density.scale, density.correlation)
        return cls(**density.__getstate__() | rounded.parameters(density.correlation), rounded=rounded)
