"""The normal-inverse-Wishart prior, whose posterior is of the same kind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayesnb.bayesian.priors.deferred import densities, dist, jnp, reference, whitened
from bayesnb.bayesian.priors.interface import Conjugacy, Line
from bayesnb.bayesian.priors.matrices import draw_inverse_wishart, draw_normal, sample
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.bayesian.priors.whitened import WhitenedPrior
from bayesnb.core.arrays import Floats, outer
from bayesnb.core.records import saved
from bayesnb.families.continuous.moments import Moments

if TYPE_CHECKING:
    from jax import Array

    from bayesnb.bayesian.nuts.likelihood import Data
    from bayesnb.bayesian.nuts.reference import Reference
    from bayesnb.bayesian.nuts.whitened import Layout, Walk


@saved("Conjugate")
@dataclass(frozen=True, kw_only=True)
class Conjugate(WhitenedPrior):
    """Normal-inverse-Wishart: Σ ~ InverseWishart(d + 1 + covariance_rows, covariance_rows · I), whose mean is I,
    and mean | Σ ~ Normal(0, Σ / mean_rows). ``exact=False`` samples the same posterior with NUTS."""

    name: ClassVar[str] = "conjugate"
    mean_rows: float = 0.1
    covariance_rows: float = 1.0
    exact: bool = True

    def program(self, shape: Shape) -> tuple[Array, Array]:
        covariance = sample("covariance", dist.InverseWishart(*self._wishart(shape.size)), shape.covariances)
        mean = sample("mean", dist.MultivariateNormal(0.0, covariance / self.mean_rows), shape.means[:2])
        return mean, covariance

    def _wishart(self, b: int) -> tuple[Any, Any]:
        """Its degrees of freedom and scatter."""
        return b + 1 + self.covariance_rows, self.covariance_rows * np.eye(b)

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        return [
            (f"Σ{k} ~ InverseWishart(d + 1 + {self.covariance_rows:g}, {self.covariance_rows:g} I)", "covariances"),
            (f"μ_k | Σ{k} ~ Normal(0, Σ{k} / {self.mean_rows:g})", "class means"),
        ]

    def draw(self, shape: Shape, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        df, scatter = self._wishart(shape.size)
        covariance = draw_inverse_wishart(np.full((draws, *shape.covariances), df), scatter, rng)
        return draw_normal(covariance / self.mean_rows, (draws, *shape.means), rng), covariance

    def closed_form(self, moments: Moments, scatter: Floats, shape: Shape) -> Conjugacy | None:
        if not self.exact:
            return None
        rows, (df, own) = moments.count + self.mean_rows, self._wishart(shape.size)
        between = (self.mean_rows * moments.count / rows)[..., None, None] * outer(moments.mean)
        scatter = scatter + ((between.sum(axis=0) if shape.tied else between) + own)
        location, count = moments.mean * (moments.count / rows)[..., None], moments.pooled(shape.tied)[0]
        return Conjugacy(location, rows, df + count, scatter, (self.mean_rows, self.covariance_rows))

    # For the likelihoods under which the posterior has no closed form:

    def layout(self, data: Data) -> Layout:
        return whitened.Layout(rest={"mean": data.shape.means}).with_wishart(data.shape.covariances, data.shape.size)

    def reference(self, data: Data) -> Reference:
        rows = data.pooled(data.statistics.count) + self.covariance_rows
        return reference.around(data, (data.scatter + self._wishart(data.shape.size)[1]) / rows[..., None, None])

    def walk(self, walk: Walk) -> Array:
        b = walk.data.shape.size
        df, scatter = self._wishart(b)
        covariance = walk.wishart(df, scatter)
        mean = walk.mean_given(covariance, jnp.inf, self.mean_rows)
        wishart = densities.InverseWishart(df, scatter, b * jnp.log(self.covariance_rows))
        walk.fixed_prior("covariance", wishart.log_density(covariance))
        walk.fixed_prior("mean", covariance.normal(mean, precision=self.mean_rows))
        return walk.data.log_likelihood(mean, covariance, walk.tail_df)
