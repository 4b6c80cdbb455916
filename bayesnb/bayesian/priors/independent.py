"""Every class has its own normal means, log-normal scales and LKJ correlations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bayesnb.bayesian.priors.deferred import densities, dist, reference, whitened
from bayesnb.bayesian.priors.interface import Line
from bayesnb.bayesian.priors.matrices import draw_lkj, lkj_covariance, sample
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.bayesian.priors.whitened import WhitenedPrior
from bayesnb.core.arrays import Floats, outer
from bayesnb.core.records import saved

if TYPE_CHECKING:
    from jax import Array

    from bayesnb.bayesian.nuts.likelihood import Data
    from bayesnb.bayesian.nuts.reference import Reference
    from bayesnb.bayesian.nuts.whitened import Layout, Walk


@saved("Independent")
@dataclass(frozen=True, kw_only=True)
class Independent(WhitenedPrior):
    """Each class on its own: mean ~ Normal(0, mean_sd), scale ~ LogNormal(0, scale_sd), and
    correlation ~ LKJ(concentration)."""

    name: ClassVar[str] = "independent"
    mean_sd: float = 2.5
    scale_sd: float = 1.0
    concentration: float = 2.0

    def program(self, shape: Shape) -> tuple[Array, Array]:
        mean = sample("mean", dist.Normal(0.0, self.mean_sd), shape.means)
        scale = dist.LogNormal(0.0, self.scale_sd)
        return mean, lkj_covariance("", self.concentration, scale, shape.covariances, shape.size)

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        lines = [
            (f"μ_kj ~ Normal(0, {self.mean_sd:g})", "class means"),
            (f"Σ{k} = diag(s{k}) R{k} diag(s{k})" if correlated else f"Σ{k} = diag(s{k})²", "covariances"),
            (f"s ~ LogNormal(1, {self.scale_sd:g})", "each scale"),
        ]
        return [*lines, (f"R{k} ~ LKJ({self.concentration:g})", "correlations")] if correlated else lines

    def draw(self, shape: Shape, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        batch = (draws, *shape.covariances)
        mean = self.mean_sd * rng.standard_normal((draws, *shape.means))
        correlation = draw_lkj(np.full(batch, self.concentration), shape.size, rng)
        return mean, correlation * outer(rng.lognormal(0.0, self.scale_sd, (*batch, shape.size)))

    def layout(self, data: Data) -> Layout:
        return whitened.Layout(rest={"mean": data.shape.means}).with_lkj(data.shape.covariances, data.shape.size)

    def reference(self, data: Data) -> Reference:
        guess = reference.lkj_mode(data.scatter, data.pooled(data.freedom), self.concentration, 1.0, self.scale_sd)
        return reference.around(data, guess, lkj=(self.concentration, self.scale_sd))

    def walk(self, walk: Walk) -> Array:
        covariance, of_correlation = walk.lkj("", walk.reference.tuning, self.concentration, 1.0, self.scale_sd)
        walk.fixed_prior("correlation", of_correlation)
        mean = walk.mean_given(covariance, self.mean_sd)
        walk.fixed_prior("mean", densities.normal(mean, 0.0, self.mean_sd))
        return walk.data.log_likelihood(mean, covariance, walk.tail_df)
