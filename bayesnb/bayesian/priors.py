"""The priors that have no hyperparameters, and the names of all the priors. The default prior is in ``model.py``.

Each has its settings, its NumPyro program, and its formulas for the report.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bayesnb.bayesian.model import Hierarchical
from bayesnb.bayesian.prior_interface import Conjugacy, Line, Prior, Shape, dist, jnp, numpyro, sample
from bayesnb.core.arrays import Floats, outer
from bayesnb.core.errors import SingularClassError, listed, require_choice
from bayesnb.core.records import saved
from bayesnb.families.continuous.moments import Moments

__all__ = ["PRIORS", "Conjugate", "Hierarchical", "Independent", "Jeffreys", "Prior", "Shape", "as_prior"]


@saved("Independent")
@dataclass(frozen=True, kw_only=True)
class Independent(Prior):
    """Each class has its own independent priors: mean ~ Normal(0, mean_sd), scale ~ LogNormal(0, scale_sd),
    and correlation ~ LKJ(concentration)."""

    name: ClassVar[str] = "independent"
    mean_sd: float = 2.5
    scale_sd: float = 1.0
    concentration: float = 2.0

    def program(self, shape: Shape) -> tuple[Any, Any]:
        mean = sample("mean", dist.Normal(0.0, self.mean_sd), shape.means)
        root = sample("scale", dist.LogNormal(0.0, self.scale_sd), (*shape.covariances, shape.size))[..., None]
        if shape.size > 1:
            root = root * sample(
                "correlation_root", dist.LKJCholesky(shape.size, self.concentration), shape.covariances
            )
        return mean, root @ root.mT

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        lines = [
            (f"μ_kj ~ Normal(0, {self.mean_sd:g})", "class means"),
            (f"Σ{k} = diag(s{k}) R{k} diag(s{k})" if correlated else f"Σ{k} = diag(s{k})²", "covariances"),
            (f"log s ~ Normal(0, {self.scale_sd:g})", "each scale"),
        ]
        return [*lines, (f"R{k} ~ LKJ({self.concentration:g})", "correlations")] if correlated else lines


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
        """The degrees of freedom and the scale matrix of the inverse-Wishart prior, for b columns."""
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
        return conjugate_posterior(moments, scatter + prior_scatter, shape, df, self.mean_rows)


def conjugate_posterior(moments: Moments, scatter: Floats, shape: Shape, df: float, mean_rows: float) -> Conjugacy:
    """The posterior under a normal-inverse-Wishart prior with ``df`` degrees of freedom and a mean of zero, which is
    worth ``mean_rows`` rows. ``moments`` are the rows', and ``scatter`` is the sum of the prior's and the rows'."""
    rows = moments.count + mean_rows
    between = (mean_rows * moments.count / rows)[..., None, None] * outer(moments.mean)
    if shape.tied:
        between = between.sum(axis=0)
    location = moments.mean * (moments.count / rows)[..., None]
    count, _ = moments.pooled(shape.tied)
    return Conjugacy(location, rows, df + count, scatter + between, (mean_rows, df - shape.size - 1))


@saved("Jeffreys")
@dataclass(frozen=True, kw_only=True)
class Jeffreys(Prior):
    """p(mean, Σ) ∝ |Σ|^(−(d + 1) / 2). It is improper, so each class needs more rows than there are columns."""

    name: ClassVar[str] = "jeffreys"
    title: ClassVar[str] = "Jeffreys"
    proper: ClassVar[bool] = False
    class_concentration: float = 0.5
    strength: float | None = 0.5

    def program(self, shape: Shape) -> tuple[Any, Any]:
        b = shape.size
        supports = dist.constraints
        mean = sample("mean", dist.ImproperUniform(supports.real, (), ()), shape.means)
        covariance = sample(
            "covariance", dist.ImproperUniform(supports.positive_definite, (), (b, b)), shape.covariances
        )
        numpyro.factor("determinant", -(b + 1) / 2 * jnp.linalg.slogdet(covariance).logabsdet.sum())
        return mean, covariance

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        return [(f"p(μ_k, Σ{k}) ∝ |Σ{k}|^(−(d + 1) / 2)", "improper: flat on the means")]

    def require_rows(self, classes: NDArray[Any], count: Floats, shape: Shape) -> None:
        needed = 1 if shape.tied else shape.size + 1
        remedy = "Use prior='hierarchical' or 'conjugate', which need none."
        few = count.min(axis=1) < needed
        if few.any():
            raise SingularClassError(
                f"Jeffreys' prior needs at least {needed} rows in every class, and class {listed(classes[few])} has "
                f"{count.min():g}. {remedy}"
            )
        needed = shape.size + shape.classes
        if shape.tied and count.sum(axis=0).min() < needed:
            raise SingularClassError(
                f"Jeffreys' prior needs at least {needed} rows in classes {listed(classes)} together. {remedy}"
            )

    def closed_form(self, moments: Moments, scatter: Floats, shape: Shape) -> Conjugacy:
        df = moments.pooled(shape.tied)[0] - (shape.classes if shape.tied else 1)
        return Conjugacy(moments.mean, moments.count, df, scatter, (0.0, 0.0))


PRIORS: dict[str, type[Prior]] = {prior.name: prior for prior in (Hierarchical, Independent, Conjugate, Jeffreys)}


def as_prior(setting: Any) -> Prior:
    """The ``prior`` setting as an object. A name stands for that prior with its default fields."""
    if isinstance(setting, Prior):
        return setting
    require_choice("prior", setting, PRIORS)
    return PRIORS[setting]()
