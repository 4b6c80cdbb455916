"""The improper reference prior, which has no scale of its own."""

from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray

from bayesnb.bayesian.priors.deferred import dist, jnp, numpyro, sample
from bayesnb.bayesian.priors.interface import Conjugacy, Line, Prior
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.core.arrays import Floats
from bayesnb.core.errors import SingularClassError, listed
from bayesnb.core.records import saved
from bayesnb.families.continuous.moments import Moments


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
