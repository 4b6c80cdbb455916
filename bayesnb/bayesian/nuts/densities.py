"""Log densities that take a covariance as its factors, where NumPyro's would factorise it again."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesnb.bayesian.nuts.matrices import applied, cholesky, deviance, log_det, lower_inverse


class Covariance(NamedTuple):
    """Σ (G, B, b, b), as factors. The sampler's coordinates give all three, and XLA drops unused ones."""

    root: Array  # Σ = root rootᵀ
    whitener: Array  # root⁻¹
    log_det: Array

    @classmethod
    def of(cls, matrix: Array) -> Self:
        root = cholesky(matrix)
        return cls(root, lower_inverse(root), 2 * jnp.log(jnp.linalg.diagonal(root)).sum(axis=-1))

    @property
    def matrix(self) -> Array:
        return self.root @ self.root.mT

    def normal(self, value: Array, precision: Any = 1.0) -> Array:
        """The log density of Normal(0, Σ / precision) at vectors (K, B, b)."""
        distance = precision * jnp.sum(applied(self.whitener, value) ** 2, axis=-1)
        return -(distance + self.log_det + value.shape[-1] * jnp.log(2 * jnp.pi / precision)) / 2


class Statistics(NamedTuple):
    """``count`` (K, B) rows of total precision ``weight``, their ``mean`` (K, B, b) and centred ``scatter``."""

    count: Any
    weight: Any
    mean: Any
    scatter: Any


def normal(value: Array, mean: Any, sd: Any) -> Array:
    """The normal log density, up to a constant if ``sd`` is fixed."""
    return -(((value - mean) / sd) ** 2) / 2


def centred_normal(value: Array, covariance: Array) -> Array:
    """The log density of K vectors (K, B, b) under Normal(0, covariance (1, B, b, b)), up to a constant."""
    return -deviance(covariance[0], jnp.moveaxis(value, 0, -1)) / 2


@jax.custom_jvp
def log_gamma(x: Array) -> Array:
    """log Γ(x) for x > 0, by Stirling's series at x + 8. XLA's own is slower: it is a dozen kernels at each use."""
    y = x + 8
    q = x * (x + 7)  # Then x (x + 1) … (x + 7) = q (q + 6) (q + 10) (q + 12).
    r = 1 / y
    series = r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r * (1 / 1680 - r * r / 1188))))
    return (y - 0.5) * jnp.log(y) - y + np.log(2 * np.pi) / 2 + series - jnp.log(q * (q + 6) * (q + 10) * (q + 12))


@log_gamma.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,) = primals
    y = x + 8
    q = x * (x + 7)
    s = 1 / (y * y)
    series = s * (y / 2 + 1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    digamma = jnp.log(y) - series - (2 * x + 7) * (1 / q + 1 / (q + 6) + 1 / (q + 10) + 1 / (q + 12))
    return log_gamma(x), digamma * tangents[0]


def log_multigamma(x: Any, b: int) -> Array:
    """The log of the multivariate gamma function, up to a constant."""
    return log_gamma(jnp.asarray(x)[..., None] - np.arange(b) / 2).sum(axis=-1)


def lkj(log_determinant: Array, concentration: Any, b: int) -> Array:
    """The LKJ log density of a correlation matrix with this log determinant, up to a constant."""
    gammas = log_gamma(concentration + (b - 1 - np.arange(b)) / 2)
    return (concentration - 1) * log_determinant + gammas @ (b * (np.arange(b) == 0) - 1.0)


class InverseWishart(NamedTuple):
    """p(Σ) ∝ |Σ|^(−(df + b + 1) / 2) exp(−tr(scatter Σ⁻¹) / 2), with ``log_det`` that of the scatter."""

    df: Any
    scatter: Array
    log_det: Array

    @classmethod
    def around(cls, shared: Covariance, df: Any, log_size: Array) -> Self:
        """For each class k, scatter = df · exp(log_sizeₖ) · shared."""
        log_factor = (jnp.log(df) + log_size)[:, None]
        scatter = jnp.exp(log_factor)[..., None, None] * shared.matrix
        return cls(df, scatter, shared.log_det + scatter.shape[-1] * log_factor)

    @property
    def log_constant(self) -> Array:
        b = self.scatter.shape[-1]
        return self.df / 2 * (self.log_det - b * np.log(2.0)) - log_multigamma(self.df / 2, b)

    def log_density(self, value: Covariance) -> Array:
        trace = jnp.sum(value.whitener @ self.scatter * value.whitener, axis=(-2, -1))
        return self.log_constant - ((self.df + self.scatter.shape[-1] + 1) * value.log_det + trace) / 2

    def updated(self, rows: Statistics, mean: Array) -> "InverseWishart":
        """Σ | mean, rows. The ratio of the two constants is the rows' likelihood with Σ integrated out."""
        offset = mean - rows.mean
        scatter = (
            self.scatter + rows.scatter + rows.weight[..., None, None] * offset[..., :, None] * offset[..., None, :]
        )
        return InverseWishart(self.df + rows.count, scatter, log_det(scatter))


def zero_sum_student_t(value: Array, df: float, scale: Any) -> Array:
    """The log density, up to a constant, of a spherical Student-t on the plane of K numbers that sum to zero."""
    return -(len(value) - 1 + df) / 2 * jnp.log1p(jnp.sum(value**2) / (df * scale**2))


def row_weight(w: Array, frequency: Array, df: Array, columns: int, weighted: bool) -> Array:
    """The log density of log w, for w ~ Gamma(df / 2, df / 2) in each row (K, n), with the likelihood's w^(d / 2).

    A row of frequency f stands for f rows, whose weights matter only through their mean; w is that mean.
    """
    f = frequency
    a = df[:, None] / 2
    shape = a + columns / 2
    density = f * (a * jnp.log(a) - log_gamma(a) - a * w + shape * jnp.log(w))
    if not weighted:
        return density
    f = jnp.where(f > 0, f, 1.0)
    return density + f * log_gamma(shape) - log_gamma(f * shape) + f * shape * jnp.log(f)
