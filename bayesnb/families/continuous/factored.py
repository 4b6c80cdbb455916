"""The density under a factor covariance: any density along a few directions, and a standard normal in all others.

With z = (x − centre) / unit and an orthonormal basis U, the factors are t = Uᵀ z and the remainder is r = z − U t:

    t | k, θ ~ leading        r ~ Normal(0, I)

The remainder has the same distribution in every class. The true class means do differ there, by errors with a known
posterior variance, and those errors are most of the uncertainty in a wide table's probabilities. To hold draws of them
would take draws × classes × columns numbers. But a row's density depends only on their component along its own r, so
one normal number for each class and draw is enough. The draws then have the right distribution for each row alone, but
not jointly across rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, positions, ratio
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.elliptical import ContinuousDensity, Simulator
from bayesnb.families.continuous.gaps import conditioned_on_factors
from bayesnb.families.interface import Evidence

_LOG_TWO_PI = np.log(2 * np.pi)


class Leading(Simulator, Protocol):
    """The density of the factors. Complete rows come as (rows, q), or as (K, rows, q) if each class has its own."""

    @property
    def degrees_of_freedom(self) -> Floats | None: ...

    def log_density(self, data: Floats) -> Floats: ...

    def thinned(self, most: int) -> Self: ...

    def along(self, vectors: Floats, draws: Integers, lags: Integers) -> tuple[Floats, Floats]:
        """The mean and the variance (draws, K, vectors) of t · v, for each row v of ``vectors``.

        A density that draws each direction separately offsets that direction's random numbers by its entry in ``lags``.
        """


class _Split(NamedTuple):
    """Rows split into factors and remainder. Gaps hold each class's conditional means; without gaps, K is 1."""

    z: Floats  # (K, rows, d)
    factors: Floats  # (K, rows, q)
    remainder: Floats  # (K, rows): the squared length of r.
    constant: Floats  # (K, rows): the terms of the log density that do not depend on the observed values.
    hidden: Floats  # (K, rows): see ``ConditionedOnFactors``.


@saved("Factored")
@dataclass(frozen=True)
class Factored(ContinuousDensity):
    """Gaps are marginalised exactly under the factors' ``location`` and ``covariance``, which are posterior means.

    Each draw's difference from that log density is approximated: it is evaluated with the gaps at their conditional
    means, and multiplied by the share of the factors' variance that the observed cells determine.
    """

    columns: tuple[Name, ...]
    centre: Floats  # (d,)
    unit: Floats  # (d,)
    basis: Floats  # (d, q)
    leading: Leading
    location: Floats  # (K, q)
    covariance: Floats  # (K, q, q)
    error: Floats  # (K, S): the error in a class's mean along one direction of r. Zero in the predictive density.
    slope: float  # The change in log density for each unit of error times the length of r.
    freedom: float  # The degrees of freedom of the estimate of the remainder's variance.
    doubt: Floats | None = None  # (K,): the variance of ``error``. Files before format 5 have none.

    @property
    def draws(self) -> int:
        return self.leading.draws

    @property
    def degrees_of_freedom(self) -> Floats | None:  # type: ignore[override]
        return self.leading.degrees_of_freedom

    @property
    def shared_work(self) -> int:
        """With fewer rows, most of the time goes on reading the basis."""
        return 32

    def thinned(self, most: int) -> Self:
        return replace(self, leading=self.leading.thinned(most), error=self.error[:, :: -(-self.draws // most)])

    def means(self) -> Floats:
        return self.centre + self.unit * self._mean

    def covariances(self) -> Floats:
        classes, d = len(self.location), len(self.columns)
        remedy = "idata_.constant_data holds them as factors."
        limits.require_memory(2 * classes * d * d, f"{classes} covariance matrices of {d:,} columns", remedy)
        loading = self.unit[:, None] * self.basis
        covariances = loading @ (self.covariance - np.eye(loading.shape[1])) @ loading.T
        np.einsum("kjj->kj", covariances)[:] += self.unit**2
        return covariances

    def parameters(self, draws: Integers, columns: Integers) -> tuple[Floats, Floats]:
        mean, variance = self.leading.along(self.basis[columns], draws, columns)
        outside = self._outside[columns]
        mean = mean + np.sqrt(outside) * self.error[:, (draws[:, None] + columns) % self.draws].swapaxes(0, 1)
        return self.centre[columns] + self.unit[columns] * mean, self.unit[columns] * np.sqrt(variance + outside)

    @cached_property
    def _mean(self) -> Floats:
        return self.location @ self.basis.T

    @cached_property
    def _outside(self) -> Floats:
        """(d,): the diagonal of I − U Uᵀ."""
        return np.maximum(1 - np.sum(self.basis**2, axis=1), 0.0)

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self.covariance)

    def _split(self, x: NDArray[Any]) -> _Split:
        d, q = self.basis.shape
        z = ((x - self.centre) / self.unit)[None]
        missing = np.isnan(x)
        constant = np.full((1, len(x)), (q - d) / 2 * _LOG_TWO_PI - np.log(self.unit).sum())
        hidden: Floats = np.zeros((1, 1))
        if missing.any():
            z, log_determinant, hidden = conditioned_on_factors(z - self._mean[:, None, :], self.basis, self._precision)
            z += self._mean[:, None, :]
            constant = constant + missing @ (np.log(self.unit) + _LOG_TWO_PI / 2) - log_determinant / 2
        factors = z @ self.basis
        remainder = np.maximum(np.vecdot(z, z) - np.vecdot(factors, factors), 0.0) * (d > q)
        return _Split(z, factors, remainder, constant, hidden)

    def log_density(self, data: NDArray[Any]) -> Floats:
        split = self._split(data)
        q = self.basis.shape[1]
        density = self.leading.log_density(split.factors if len(split.factors) > 1 else split.factors[0])
        fixed = split.constant - split.remainder / 2
        if split.hidden.any():
            share = split.hidden / q
            log_determinant = np.linalg.slogdet(self.covariance).logabsdet[:, None] + q * _LOG_TWO_PI
            deviation = split.factors - self.location[:, None, :]
            fixed -= share * (np.vecdot(deviation @ self._precision, deviation) + log_determinant) / 2
            density *= (1 - share)[..., None]
        density += fixed[..., None]
        if self.error.any():
            density += self.slope * np.sqrt(split.remainder)[..., None] * self.error[:, None, :]
        return density

    def unlearned(self, data: NDArray[Any]) -> Floats | None:
        return None if self.doubt is None else self.slope**2 * self._split(data).remainder * self.doubt[:, None]

    def evidence(self, data: NDArray[Any], first: Integers, second: Integers) -> Evidence:
        """As under a full covariance: a feature gets its term of zᵀ Σ⁻¹ z, and its entry of the matrix logarithm of Σ.

        The change that gaps make to log |Σ| is divided evenly among the observed features.
        """
        split = self._split(data)
        seen = ~np.isnan(data)
        rows = np.arange(len(data))
        q = self.basis.shape[1]
        whole = np.linalg.slogdet(self.covariance).logabsdet[:, None] / 2 - split.constant
        shares = []
        pulls = (split.factors - self.location[:, None, :]) @ (self._precision - np.eye(q))
        for k in (first, second):
            z = split.z[k % len(split.z), rows] - self._mean[k]
            log_root = seen * self._log_roots[k]
            log_root += ratio(whole[k, rows] - log_root.sum(axis=1), seen.sum(axis=1))[:, None]
            shares.append(-z * (z + pulls[k, rows] @ self.basis.T) / 2 - log_root)
        row, column = np.nonzero(seen)
        return Evidence(row, np.array(self.columns, dtype=object)[column], (shares[0] - shares[1])[seen])

    @cached_property
    def _log_roots(self) -> Floats:
        """(K, d): half the diagonal of the matrix logarithm of the covariance of z."""
        lengths, axes = np.linalg.eigh(self.covariance)
        return np.array([(self.basis @ a) ** 2 @ np.log(length) / 2 for length, a in zip(lengths, axes, strict=True)])

    def marginal(self, columns: tuple[Name, ...]) -> Simulator:
        j = positions(columns, self.columns)
        return replace(self, columns=columns, centre=self.centre[j], unit=self.unit[j], basis=self.basis[j])

    @cached_property
    def _remainder_root(self) -> tuple[Floats, Floats]:
        """P and s, such that I + P diag(s) Pᵀ is the square root of I − U Uᵀ, even if U has lost some of its rows."""
        axes, lengths, _ = np.linalg.svd(self.basis, full_matrices=False)
        return axes, np.sqrt(np.maximum(1 - lengths**2, 0.0)) - 1

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Floats:
        axes, change = self._remainder_root
        z = rng.standard_normal((len(codes), len(self.columns)))
        z += (z @ axes * change) @ axes.T + self.leading.simulate(codes, draw, rng) @ self.basis.T
        return self.centre + self.unit * z
