"""The improper reference prior, which has no scale of its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import NDArray

from bayesnb.bayesian.priors.deferred import dist, jnp, numpyro, reference, whitened
from bayesnb.bayesian.priors.interface import Conjugacy, Line
from bayesnb.bayesian.priors.matrices import sample
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.bayesian.priors.whitened import WhitenedPrior
from bayesnb.core.arrays import Floats
from bayesnb.core.errors import SingularClassError, listed
from bayesnb.core.records import saved
from bayesnb.families.continuous.moments import Moments

if TYPE_CHECKING:
    from jax import Array

    from bayesnb.bayesian.nuts.likelihood import Data
    from bayesnb.bayesian.nuts.reference import Reference
    from bayesnb.bayesian.nuts.whitened import Layout, Walk


@saved("Jeffreys")
@dataclass(frozen=True, kw_only=True)
class Jeffreys(WhitenedPrior):
    """p(mean, Σ) ∝ |Σ|^(−(d + 1) / 2). It is improper, so each class needs more rows than there are columns."""

    name: ClassVar[str] = "jeffreys"
    title: ClassVar[str] = "Jeffreys"
    proper: ClassVar[bool] = False
    class_concentration: float = 0.5
    strength: float | None = 0.5

    def program(self, shape: Shape) -> tuple[Array, Array]:
        b, supports = shape.size, dist.constraints
        mean = sample("mean", dist.ImproperUniform(supports.real, (), ()), shape.means)
        covariance = sample(
            "covariance", dist.ImproperUniform(supports.positive_definite, (), (b, b)), shape.covariances
        )
        numpyro.factor("determinant", -(b + 1) / 2 * jnp.linalg.slogdet(covariance).logabsdet.sum())
        return mean, covariance

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        return [(f"p(μ_k, Σ{k}) ∝ |Σ{k}|^(−(d + 1) / 2)", "improper: flat on the means")]

    def require_rows(self, classes: NDArray[Any], count: Floats, shape: Shape) -> None:
        needed, remedy = (
            1 if shape.tied else shape.size + 1,
            "Use prior='hierarchical' or 'conjugate', which need none.",
        )
        if (few := count.min(axis=1) < needed).any():
            raise SingularClassError(
                f"Jeffreys' prior needs at least {needed} rows in every class, and class {listed(classes[few])} has "
                f"{count.min():g}. {remedy}"
            )
        if shape.tied and count.sum(axis=0).min() < (needed := shape.size + shape.classes):
            raise SingularClassError(
                f"Jeffreys' prior needs at least {needed} rows in classes {listed(classes)} together. {remedy}"
            )

    def closed_form(self, moments: Moments, scatter: Floats, shape: Shape) -> Conjugacy:
        df = moments.pooled(shape.tied)[0] - (shape.classes if shape.tied else 1)
        return Conjugacy(moments.mean, moments.count, df, scatter, (0.0, 0.0))

    # For the likelihoods under which the posterior has no closed form:

    def layout(self, data: Data) -> Layout:
        return whitened.Layout(rest={"mean": data.shape.means}).with_wishart(data.shape.covariances, data.shape.size)

    def reference(self, data: Data) -> Reference:
        return reference.around(data, data.scatter / data.pooled(data.statistics.count)[..., None, None])

    def walk(self, walk: Walk) -> Array:
        covariance = walk.wishart(0.0, 0.0)
        walk.fixed_prior("covariance", -(walk.data.shape.size + 1) / 2 * covariance.log_det)
        return walk.data.log_likelihood(walk.mean_given(covariance, jnp.inf), covariance, walk.tail_df)
