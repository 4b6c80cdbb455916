"""The normal-inverse-Wishart posterior of the conjugate and Jeffreys priors: exact, and without JAX."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesnb.bayesian.diagnosis import Draws
from bayesnb.bayesian.posteriors.marginals import ColumnwiseStudentT, student_t
from bayesnb.bayesian.posteriors.sampled import continuous_variables
from bayesnb.bayesian.priors.matrices import bartlett
from bayesnb.core.arrays import Floats, cholesky, lower_inverse, outer, ratio, spans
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
        """What gives the posterior means of the parameters: here they are exact."""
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
        """Infinite with too few rows."""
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
        """Up to constants. Jeffreys' prior has no strength to vary, so it has none."""
        return self.sample[1]
