"""The reference for novelty in measurements: the distribution of a new Gaussian row's distance from its class.

It is a sampling distribution, so it holds whatever the true parameters are, and needs no prior.

Let a class have n rows, with mean x̄ and a scatter S of N = n − 1 degrees of freedom. Hotelling's result is that

    D = n / (n + 1) · (x − x̄)ᵀ S⁻¹ (x − x̄)  ~  BetaPrime(d / 2, (N − d + 1) / 2)

That has little power unless N is well above d. Otherwise S is replaced by S + Ψ, where Ψ comes from other classes.
Given S, a training row's leverage is then Σⱼ wⱼ uⱼ², with w the eigenvalues of S (S + Ψ)⁻¹ and u uniform on the sphere
in N dimensions. The Beta distribution with that mean and variance gives D's, and with Ψ = 0 it is Hotelling's.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import betainc, betaln, gammaln

from bayesnb.core.arrays import Floats, diagonal, ratio
from bayesnb.core.table import Name, Table
from bayesnb.families.continuous.degeneracy import dependent
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.families.continuous.moments import Moments
from bayesnb.families.interface import Reference, Surprise, log_gamma_tail

_FEW = 5  # With fewer degrees of freedom in a class, a column is judged by its variance pooled over the classes.
# The same limit for a class's covariance. On real tables, the pooled one detected more of a new class than a class's
# own did at 8 rows a class, and no more at 15.
_OWN_SHAPE = 10
_AMPLE = 3  # With this many degrees of freedom for each column, Hotelling's exact test is used, and Ψ is zero.
_BORROWED = 2.0 ** np.arange(-4, 7)  # The candidates for the weight of Ψ, in rows.
_ALLOWANCE = 6.0  # A normal 1% limit that is set from N rows needs 1 + 4 / N times the variance, and a skewed one more.
_CONSTANT = 1e-3  # The share of its overall variance that a column gets if it is constant within every class.


def reference(
    columns: tuple[Name, ...], marginal: Moments, joint: Moments | None, *, tied: bool, correlated: bool
) -> Reference:
    """The reference, from each column's ``marginal`` moments and the ``joint`` moments of the complete rows.

    If there are no joint moments, or few complete rows, the columns are treated as independent. That is not exact if
    they are ``correlated``.
    """
    count, mean, scatter = (part.reshape(len(part), -1) for part in vars(marginal).values())
    total = marginal.total()
    freedom = np.maximum(count - 1, 0.0)
    overall = ratio(total.scatter.ravel(), total.count.ravel())
    within = ratio(scatter.sum(axis=0), freedom.sum(axis=0))
    within = np.where(within > 1e-24 * overall, within, _CONSTANT * overall)
    mean = np.where(count > 0, mean, total.mean.ravel())
    inflation = 1 + ratio(np.ones(1), count)  # For the error in the mean.
    if joint is not None and correlated:
        complete = np.maximum(joint.count[:, 0] - 1, 0.0)
        if complete.sum() >= max(freedom.sum(axis=0).max() / 3, 2 * _FEW):
            scatters = joint.standardised(np.zeros(len(within)), np.sqrt(within)).scatter[:, 0]
            matrix, a, b = map(np.array, zip(*_by_class(scatters, complete, tied), strict=True))
            matrix *= inflation.mean(axis=1)[:, None, None]
            return Hotelling(Elliptical.of(columns, mean[None], matrix[None, :, None], np.sqrt(within)), a, b)
    own = (freedom >= _FEW) & (scatter > 1e-24 * overall) & (not tied)
    variance = np.where(own, ratio(scatter, freedom), within)
    freedom = np.where(own, freedom, np.maximum(freedom.sum(axis=0), 1.0))
    return IndependentColumns(
        columns, mean, np.sqrt(variance * inflation * freedom), freedom, not correlated or len(columns) == 1
    )


@dataclass(frozen=True)
class Hotelling:
    """A complete row's squared distance under ``metric`` is BetaPrime(``a``, ``b``). Both parameters are (K,)."""

    metric: Elliptical
    a: Floats
    b: Floats
    exact: ClassVar[bool] = True

    def surprise(self, table: Table) -> Surprise:
        x = self.metric.encode(table)
        distance = np.maximum(self.metric.distances.of(x)[0][..., 0], 0.0)
        share = np.mean(~np.isnan(x), axis=1)
        a = self.a[:, None] * np.where(share > 0, share, np.nan)
        b = (self.a + self.b)[:, None] - a
        log_tail = np.log(betainc(b, a, 1 / (1 + distance)))
        far = a * np.log(distance) - (a + b) * np.log1p(distance) - np.log(b) - betaln(a, b)  # The limit far out.
        return Surprise.of_tail(np.where(log_tail < -700, np.fmin(far, -700), log_tail))


@dataclass(frozen=True)
class IndependentColumns:
    """Each column's (x − ``mean``) / ``unit`` is Student's t divided by √``freedom``. The arrays are (K, d)."""

    columns: tuple[Name, ...]
    mean: Floats
    unit: Floats
    freedom: Floats
    exact: bool

    def surprise(self, table: Table) -> Surprise:
        x = table.numbers(self.columns).astype(np.float64, copy=False)
        squares = (x - self.mean[:, None]) ** 2 / self.unit[:, None] ** 2
        chi_squared = np.nansum((self.freedom[:, None] - 0.5) * np.log1p(squares), axis=-1)  # Each is nearly χ²(1).
        observed = np.sum(~np.isnan(x), axis=1)
        return Surprise.of_tail(log_gamma_tail(np.where(observed > 0, observed / 2, np.nan), chi_squared / 2))


class _Ridge(NamedTuple):
    """S + Ψ, and the parameters of D's distribution."""

    matrix: Floats
    a: float
    b: float


def _by_class(scatter: Floats, freedom: Floats, tied: bool) -> list[_Ridge]:
    """Each class's test. ``scatter`` (K, d, d) is in units of the columns' standard deviations within classes."""
    pooled = scatter.sum(axis=0)
    total = freedom.sum()
    identity = np.eye(scatter.shape[-1])
    shared = _hotelling(pooled, total) or _ridge(pooled, total, identity, total)
    if tied:
        return [shared] * len(scatter)
    leverage = np.sum(np.linalg.inv(shared.matrix) * scatter, axis=(1, 2))
    width = ratio(leverage * total, freedom * leverage.sum())  # Each class's variance relative to the pooled one.

    def of_class(own: Floats, N: float, width: float) -> _Ridge:
        if N < _OWN_SHAPE or not own.any():  # Few rows can show that a class is wide, but hardly that it is narrow.
            return shared._replace(matrix=shared.matrix * max(width, 1.0))
        return _hotelling(own, N) or _ridge(own, N, _ridge(pooled - own, total - N, identity, total).matrix, total)

    return list(map(of_class, scatter, freedom, width))


def _hotelling(scatter: Floats, N: float) -> _Ridge | None:
    """Hotelling's exact test, or ``None`` unless the rows are ample and vary in every direction."""
    d = len(scatter)
    if _AMPLE * d > N or diagonal(scatter).min() <= 1e-24 or dependent(scatter).any():
        return None
    return _Ridge(scatter, d / 2, (N - d + 1) / 2)


def _ridge(scatter: Floats, N: float, target: Floats, total: float) -> _Ridge:
    """The test with Ψ = m times the ``target``, rescaled to the size of the scatter.

    Each m corresponds to an inverse-Wishart prior, and the one with the highest marginal likelihood is chosen. All
    classes together have ``total`` degrees of freedom.
    """
    d = len(scatter)
    lengths = np.maximum(eigh(scatter, target, eigvals_only=True), 0.0)
    if N < 3 or not lengths.any():
        return _Ridge(target, d / 2, 1.0)
    size = lengths.mean() / N
    m = _BORROWED * max(d / 8, 1)
    half = (m[:, None] + np.arange(2, d + 2)) / 2
    evidence = np.sum(gammaln(half + N / 2) - gammaln(half), axis=1) - N * d / 2 * np.log(m)
    evidence -= (m + d + 1 + N) / 2 * np.log1p(lengths / size / m[:, None]).sum(axis=1)
    ridge = m[evidence.argmax()] * size
    leaving = N + (d < N)  # The number of rows in the leave-one-out argument: N + 1 with the new row.
    w = lengths / (lengths + ridge * N / leaving)
    mean = w.sum() / leaving
    square = w @ w / leaving
    precision = mean * (1 - mean) * (leaving + 2) / max(2 * (square - mean**2), 1e-9 * mean**2) - 1
    # To the extent that Ψ matters, that mean and variance are estimates from N rows, so the distribution is widened as
    # Student's t widens a normal. And Ψ holds the columns' variances, which fit training rows better than new ones.
    borrowed = 1 - square / mean
    precision /= 1 + _ALLOWANCE * borrowed / N
    return _Ridge((scatter + ridge * target) / (1 - borrowed / total), mean * precision, (1 - mean) * precision)
