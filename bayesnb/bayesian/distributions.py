"""The distributions that NumPyro lacks, or has only in forms that factorise their argument again."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln

from bayesnb.bayesian.matrices import applied, deviance, gram, times

if TYPE_CHECKING:
    from bayesnb.bayesian.likelihood import Data


class Covariance(NamedTuple):
    """Σ (G, B, b, b), as the factors that the sampler's coordinates give for free. XLA drops the unused ones."""

    root: Array  # Σ = root rootᵀ
    whitener: Array  # root⁻¹
    log_det: Array

    @property
    def matrix(self) -> Array:
        return gram(self.root)

    def normal(self, precision: Array) -> dist.Distribution:
        """Normal(0, Σ / precision), for vectors (K, B, b)."""

        def log_prob(value: Array) -> Array:
            distance = precision * jnp.sum(applied(self.whitener, value) ** 2, axis=-1)
            return -(distance + self.log_det + value.shape[-1] * jnp.log(2 * jnp.pi / precision)) / 2

        return Density(log_prob)


class Density(dist.Distribution):
    """A distribution that is only ever evaluated."""

    support = dist.constraints.real

    def __init__(self, log_prob: Callable[[Any], Array]) -> None:
        self._log_prob = log_prob
        super().__init__(validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return self._log_prob(value)


def log_multigamma(x: Any, b: int) -> Array:
    return gammaln(jnp.asarray(x)[..., None] - jnp.arange(b) / 2).sum(axis=-1) + b * (b - 1) / 4 * jnp.log(jnp.pi)


class CentredNormal(Density):
    """Normal(0, covariance) for each of K vectors (K, B, b), the covariance being (1, B, b, b). Up to a constant."""

    def __init__(self, covariance: Array) -> None:
        super().__init__(lambda value: -deviance(covariance[0], jnp.moveaxis(value, 0, -1)) / 2)


class LKJCovariance(Density):
    """Σ = diag(s) R diag(s), for R ~ LKJ(concentration) and independent log-normal scales s.

    As a density on Σ, that is LKJ(R) ∏ p(sᵢ) / ∏ 2 sᵢᵇ.
    """

    def __init__(self, concentration: Any, scale: dist.LogNormal) -> None:
        self.concentration, self.scale = concentration, scale
        super().__init__(lambda value: sum(self.terms(value).values(), jnp.zeros(())))

    def terms(self, value: Covariance) -> dict[str, Array]:
        """The log densities of R and of log s, and the change of variables from them to Σ."""
        b = value.root.shape[-1]
        log_scale = jnp.log(jnp.sum(value.root**2, axis=-1)) / 2
        half_df = self.concentration + (b - 1) / 2
        lkj = (self.concentration - 1) * (value.log_det - 2 * log_scale.sum(axis=-1))
        return {
            "correlation": lkj + b * gammaln(half_df) - log_multigamma(half_df, b),
            "scale": self.scale.base_dist.log_prob(log_scale).sum(axis=-1),
            "jacobian": -(b + 1) * log_scale.sum(axis=-1) - b * jnp.log(2.0),
        }


class InverseWishart(Density):
    """p(Σ) ∝ |Σ|^(−(df + b + 1) / 2) exp(−tr(scatter Σ⁻¹) / 2), with ``log_det`` that of the scatter."""

    def __init__(self, df: Any, scatter: Array, log_det: Array) -> None:
        b = scatter.shape[-1]
        self.df, self.scatter = df, scatter
        self.log_constant = df / 2 * (log_det - b * jnp.log(2.0)) - log_multigamma(df / 2, b)

        def log_prob(value: Covariance) -> Array:
            trace = jnp.sum(times(value.whitener, scatter) * value.whitener, axis=(-2, -1))
            return self.log_constant - ((df + b + 1) * value.log_det + trace) / 2

        super().__init__(log_prob)

    @classmethod
    def around(cls, shared: Covariance, df: Array, log_size: Array) -> "InverseWishart":
        """For each class k, scatter = df · exp(log_sizeₖ) · shared."""
        log_factor = (jnp.log(df) + log_size)[:, None]
        scatter = jnp.exp(log_factor)[..., None, None] * shared.matrix
        return cls(df, scatter, shared.log_det + scatter.shape[-1] * log_factor)

    @classmethod
    def isotropic(cls, df: Array, variance: Array, b: int) -> "InverseWishart":
        return cls(df, variance * jnp.eye(b), b * jnp.log(variance))

    @staticmethod
    def improper() -> Density:
        """The limit of no degrees of freedom and no scatter."""
        return Density(lambda value: -(value.root.shape[-1] + 1) / 2 * value.log_det)


class ZeroSumStudentT(Density):
    """K numbers that sum to zero, spherical in that plane, with three degrees of freedom: a normal whose
    standard deviation is unknown, and about ``scale``. Up to a constant."""

    def __init__(self, scale: Array) -> None:
        super().__init__(lambda value: -(len(value) + 2) / 2 * jnp.log1p(jnp.sum(value**2) / (3 * scale**2)))


class RowWeight(Density):
    """w ~ Gamma(df / 2, df / 2) for each row (K, n), times the w^(d / 2) that w brings to the row's density.

    A row of frequency f stands for f rows, whose weights matter only through their mean; w is that mean.
    """

    def __init__(self, df: Array, data: "Data") -> None:
        def log_prob(w: Array) -> Array:
            assert data.rows is not None
            f, real = data.rows.frequency, data.rows.frequency > 0
            a = df[:, None] / 2
            shape = a + data.columns / 2
            density = f * (a * jnp.log(a) - gammaln(a) - a * w) + (f * shape - 1) * jnp.log(w)
            if data.weighted:
                f = jnp.where(real, f, 1.0)
                density += f * gammaln(shape) - gammaln(f * shape) + f * shape * jnp.log(f)
            return jnp.where(real, density, 0.0)

        super().__init__(log_prob)
