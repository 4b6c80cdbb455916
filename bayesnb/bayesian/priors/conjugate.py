"""The normal-inverse-Wishart prior, whose posterior is of the same kind."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesnb.bayesian.priors.deferred import dist, sample
from bayesnb.bayesian.priors.interface import Conjugacy, Line, Prior
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.core.arrays import Floats, outer
from bayesnb.core.records import saved
from bayesnb.families.continuous.moments import Moments


@saved("Conjugate")
@dataclass(frozen=True, kw_only=True)
class Conjugate(Prior):
    """Normal-inverse-Wishart: Σ ~ InverseWishart(d + 1 + covariance_rows, covariance_rows · I), whose mean is I,
    and mean | Σ ~ Normal(0, Σ / mean_rows). ``exact=False`` samples the same posterior with NUTS."""

    name: ClassVar[str] = "conjugate"
    mean_rows: float = 0.1
    covariance_rows: float = 1.0
    exact: bool = True

    def program(self, shape: Shape) -> tuple[Any, Any]:
        covariance = sample("covariance", dist.InverseWishart(*self.wishart(shape.size)), shape.covariances)
        mean = sample("mean", dist.MultivariateNormal(0.0, covariance / self.mean_rows), shape.means[:2])
        return mean, covariance

    def wishart(self, b: int) -> tuple[Any, Any]:
        """The degrees of freedom and scatter of a covariance's prior."""
        return b + 1 + self.covariance_rows, self.covariance_rows * np.eye(b)

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        return [
            (f"Σ{k} ~ InverseWishart(d + 1 + {self.covariance_rows:g}, {self.covariance_rows:g} I)", "covariances"),
            (f"μ_k | Σ{k} ~ Normal(0, Σ{k} / {self.mean_rows:g})", "class means"),
        ]

    def closed_form(self, moments: Moments, scatter: Floats, shape: Shape) -> Conjugacy | None:
        if not self.exact:
            return None
        df, prior_scatter = self.wishart(shape.size)
        return updated(moments, scatter + prior_scatter, shape, df, self.mean_rows)


def updated(moments: Moments, scatter: Floats, shape: Shape, df: float, mean_rows: float) -> Conjugacy:
    """A normal-inverse-Wishart prior of ``df`` degrees of freedom, whose mean of zero is worth ``mean_rows``, after
    rows with these ``moments``. ``scatter`` is the prior's and the rows' together."""
    rows = moments.count + mean_rows
    between = (mean_rows * moments.count / rows)[..., None, None] * outer(moments.mean)
    if shape.tied:
        between = between.sum(axis=0)
    location = moments.mean * (moments.count / rows)[..., None]
    count, _ = moments.pooled(shape.tied)
    return Conjugacy(location, rows, df + count, scatter + between, (mean_rows, df - shape.size - 1))
