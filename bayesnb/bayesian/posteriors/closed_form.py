"""The normal-inverse-Wishart posterior of the conjugate and Jeffreys priors: exact, and without JAX."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesnb.bayesian.diagnosis import Draws
from bayesnb.bayesian.posteriors.sampled import continuous_variables
from bayesnb.bayesian.posteriors.wishart import ColumnwiseStudentT, bartlett, student_t
from bayesnb.core.arrays import Floats, Integers, cholesky, diagonal, lower_inverse, outer, ratio, spans
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.core.threads import in_parallel
from bayesnb.families.continuous.elliptical import Elliptical


@saved("SeededNormalInverseWishart")
@dataclass(frozen=True)
class NormalInverseWishart:
    """Σ ~ InverseWishart(df, scatter) and mean | Σ ~ Normal(location, Σ / rows), in standard units.

    ``prior`` is (mean_rows, covariance_rows): zero for Jeffreys. The draws are made when first needed, and a model file
    holds only their ``seed``. So they come from NumPy's frozen generator, and how they are made must never change.
    """

    columns: tuple[Name, ...]
    centre: Floats  # (d,), or (K, d) where each class has a prior mean of its own
    spread: Floats
    location: Floats  # (K, B, b)
    rows: Floats  # (K, B)
    df: Floats  # (G, B)
    scatter: Floats  # (G, B, b, b)
    prior: tuple[float, float]
    draws: int
    seed: int

    def _in_units(self, mean: Floats) -> Floats:
        return self.centre + self.spread * mean.reshape(*mean.shape[:-2], -1)

    @property
    def described(self) -> "NormalInverseWishart":
        """The object whose ``means()`` and ``covariances()`` are the posterior means. Here they are exact."""
        return self

    @property
    def sampled(self) -> None:
        return None

    @property
    def axes(self) -> tuple[Name, ...]:
        return self.columns

    def free(self, shape: tuple[int, int]) -> dict[str, Draws]:
        return continuous_variables(self.density, shape)

    def means(self) -> Floats:
        return self._in_units(self.location)

    def covariances(self) -> Floats:
        """The posterior mean of each covariance, which is infinite under Jeffreys' prior with too few rows."""
        classes, blocks, b = self.location.shape
        excess = (self.df - b - 1)[..., None, None]
        mean = np.where(excess > 0, ratio(self.scatter, excess), np.inf)
        covariance = np.zeros((classes, blocks, b, blocks, b))
        np.einsum("kjajb->kjab", covariance)[:] = mean
        return covariance.reshape(classes, blocks * b, -1) * outer(self.spread)

    @cached_property
    def integrated(self) -> Elliptical | ColumnwiseStudentT:
        """The exact predictive density."""
        scatter = self.scatter * (1 + 1 / self.rows)[..., None, None]
        df = np.broadcast_to(self.df, self.rows.shape)
        return student_t(self.columns, self._in_units(self.location)[None], df[None], scatter[None], self.spread)

    @cached_property
    def sample(self) -> tuple[Elliptical, dict[str, Floats]]:
        """The draws, and their log prior densities."""
        mean = np.empty((self.draws, *self.location.shape))
        covariance = np.empty((self.draws, *self.scatter.shape))
        log_prior: dict[str, Floats] = {"mean": np.empty(self.draws), "covariance": np.empty(self.draws)}
        c = cholesky(self.scatter)
        b = self.scatter.shape[-1]
        mean_rows, covariance_rows = self.prior
        c_inverse = lower_inverse(c)

        def draw(span: slice) -> None:
            rng: Any = np.random.RandomState([*divmod(self.seed, 1 << 32), span.start])
            a = bartlett(np.broadcast_to(self.df, covariance[span].shape[:-2]), b, rng)
            root = c @ lower_inverse(a)
            whitener = a @ c_inverse
            noise = (root @ rng.standard_normal((*mean[span].shape, 1)))[..., 0]
            mean[span] = self.location + noise / np.sqrt(self.rows)[..., None]
            covariance[span] = root @ root.mT
            log_root = np.log(np.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)
            distance = np.square(whitener @ mean[span][..., None]).sum(axis=(-2, -1))
            trace = np.square(whitener).sum(axis=(-2, -1))
            log_prior["mean"][span] = -np.sum(mean_rows * distance / 2 + log_root, axis=(1, 2))
            inverse_wishart = (2 * b + 2 + covariance_rows) * log_root + covariance_rows * trace / 2
            log_prior["covariance"][span] = -inverse_wishart.sum(axis=(1, 2))

        in_parallel(draw, spans(self.draws, (1 << 17) // self.scatter.size))
        density = Elliptical.of(self.columns, self._in_units(mean), covariance, self.spread)
        return density, log_prior if mean_rows else {}

    @property
    def exact(self) -> tuple[str, ...]:
        """The variables that are drawn exactly: all of them."""
        return ("mean", "scale", "correlation") if self.scatter.shape[-1] > 1 else ("mean", "scale")

    @property
    def density(self) -> Elliptical:
        return self.sample[0]

    @property
    def log_prior(self) -> dict[str, Floats]:
        """Each draw's log prior, up to a constant, for the sensitivity check. That does not apply to Jeffreys'
        prior."""
        return self.sample[1]


@saved("Rowwise")
@dataclass(frozen=True)
class Rowwise:
    """A normal-inverse-Wishart posterior too large for its draws to be held, which is drawn for each row alone.

    Rotate the axes so that the first points at the row. In Bartlett's decomposition of Σ⁻¹ ~ Wishart(ν, S⁻¹), the row's
    squared distance from the location is then D χ²(ν), with D its distance under S, and |Σ⁻¹| = |S⁻¹| χ²(ν) ∏ᵢ χ²(ν −
    i). The mean moves by one normal number along that axis, and by a χ²(q − 1) across it. So four numbers, each (K, S),
    stand for a draw. The draws are exact for one row or one direction, but not jointly for several.
    """

    exact: NormalInverseWishart
    stretch: Floats  # χ²(ν)
    shift: Floats  # Normal(0, 1 / rows)
    rest: Floats  # Σᵢ log χ²(ν − i) − χ²(q − 1) / rows
    marginal: Floats  # χ²(ν − q + 1), by which one direction's scatter is divided

    degrees_of_freedom = None

    @classmethod
    def of(cls, exact: NormalInverseWishart, freedom: float = np.inf) -> "Rowwise":
        """If the prior's scatter was estimated, with ``freedom`` degrees of freedom, its error E is drawn too. That
        adds mₖᵀ E z to a log density, where the class mean m and the row z are whitened, and |z|² is about q."""
        rng = np.random.default_rng(exact.seed)
        classes, _, q = exact.location.shape
        df = np.broadcast_to(exact.df, (classes, exact.draws))
        shape = (classes, exact.draws)
        rest = -2 * rng.standard_gamma((q - 1) / 2, shape) / exact.rows
        for i in range(1, q):
            rest += np.log(rng.chisquare(df - i))
        parted = (exact.location - exact.location.mean(axis=0))[:, 0]
        parted /= np.sqrt(np.mean(diagonal(exact.scatter) / exact.df[..., None], axis=0))
        rest += 2 * np.sqrt(q / freedom) * parted @ rng.standard_normal((q, exact.draws))
        shift = rng.standard_normal(shape) / np.sqrt(exact.rows)
        return cls(exact, rng.chisquare(df), shift, rest, rng.chisquare(df - q + 1))

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.exact.columns

    @property
    def draws(self) -> int:
        return self.stretch.shape[1]

    @property
    def predictive(self) -> Elliptical:
        assert isinstance(self.exact.integrated, Elliptical)
        return self.exact.integrated

    def thinned(self, most: int) -> Self:
        step = -(-self.draws // most)
        names = ("stretch", "shift", "rest", "marginal")
        return replace(self, **{name: getattr(self, name)[:, ::step] for name in names})

    @cached_property
    def _scatter(self) -> Floats:
        return self.exact.scatter[:, 0] * outer(self.exact.spread)

    @cached_property
    def _constant(self) -> Floats:
        log_determinant = np.linalg.slogdet(self._scatter).logabsdet[:, None]
        return (np.log(self.stretch) + self.rest - log_determinant - len(self.columns) * np.log(2 * np.pi)) / 2

    def log_density(self, data: Floats) -> Floats:
        """(K, rows, S), of complete rows."""
        predictive = self.predictive  # Its scale matrix is a multiple of S.
        multiple = predictive.scale[0, :, 0] ** 2 / diagonal(self._scatter)[:, 0]
        length = np.sqrt(predictive.distances.of(data)[0] * multiple[:, None, None] / 2)
        density = length * np.sqrt(self.stretch)[:, None, :]
        density -= self.shift[:, None, :] / np.sqrt(2)
        return np.subtract(self._constant[:, None, :], np.square(density, out=density), out=density)

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Floats:
        return self.predictive.simulate(codes, np.zeros_like(draw), rng)

    def along(self, vectors: Floats, draws: Integers, lags: Integers) -> tuple[Floats, Floats]:
        place = (draws[:, None] + lags) % self.draws
        variance = np.vecdot(vectors @ self._scatter, vectors)[:, None, :] / self.marginal[:, place]
        mean = (self.exact.means() @ vectors.T)[:, None, :] + np.sqrt(variance) * self.shift[:, place]
        return mean.swapaxes(0, 1), variance.swapaxes(0, 1)
