"""A prior, its data and its coordinates together: the density that NUTS samples."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesnb.bayesian.nuts import coordinates, densities
from bayesnb.bayesian.nuts.densities import Covariance
from bayesnb.bayesian.nuts.likelihood import STATIC, Data
from bayesnb.bayesian.nuts.matrices import applied, gram
from bayesnb.bayesian.nuts.reference import Reference
from bayesnb.bayesian.priors import degrees_of_freedom
from bayesnb.core.arrays import Floats

HYPERPARAMETER_WIDTH = 0.3  # A first guess at the posterior sd of a hyperparameter's logarithm.
MOST_COUPLED = 400
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Layout:
    """The coordinates' shapes in three groups: hyperparameters, sizes of covariances, and all the rest."""

    few: Shapes = field(default_factory=dict)
    sizes: Shapes = field(default_factory=dict)
    rest: Shapes = field(default_factory=dict)

    def with_wishart(self, batch: tuple[int, int], b: int, kind: str = "wishart") -> "Layout":
        lower = {f"{kind}.lower": (*batch, b * (b - 1) // 2)} if b > 1 else {}
        return Layout(self.few, self.sizes | {f"{kind}.diagonal": (*batch, b)}, self.rest | lower)

    def with_lkj(self, batch: tuple[int, int], b: int) -> "Layout":
        layout = self.with_wishart(batch, b, "lkj")
        return replace(layout, sizes=layout.sizes | {"lkj.scale": (*batch, b)}) if b > 1 else layout

    @property
    def shapes(self) -> Shapes:
        return self.few | self.sizes | self.rest


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Whitened:
    """Implements ``sampling.segment.Target`` for a prior that lays its own coordinates: a ``priors.WhitenedPrior``."""

    data: Data
    reference: Reference
    numbers: dict[str, Any]  # The prior's.
    kind: type = field(metadata=STATIC)

    @classmethod
    def of(cls, prior: Any, data: Data) -> Self:
        numbers = {name: float(value) for name, value in prior.numbers().items() if name != "strength"}
        return cls(data, prior.reference(data), dict.fromkeys(vars(prior)) | numbers, type(prior))

    @property
    def prior(self) -> Any:
        prior: Any = object.__new__(self.kind)  # Its constructor would refuse JAX's numbers.
        vars(prior).update(self.numbers)
        return prior

    @property
    def layout(self) -> Layout:
        own, classes = self.prior.layout(self.data), self.data.shape.classes
        return replace(own, few={"tail": (classes,)} | own.few) if self.data.shape.heavy_tails else own

    @property
    def size(self) -> int:
        return sum(map(prod, self.layout.shapes.values()))

    @property
    def coupled(self) -> int:
        if not self.layout.few:
            return 0
        few, sizes = (sum(map(prod, group.values())) for group in (self.layout.few, self.layout.sizes))
        return few + sizes if few + sizes <= MOST_COUPLED else min(few, MOST_COUPLED)

    @property
    def provisional(self) -> bool:
        return self.prior.provisional

    def evaluate(self, position: Array) -> tuple[Array, dict[str, Array]]:
        shapes = self.layout.shapes
        pieces = jnp.split(position, np.cumsum([prod(shape) for shape in shapes.values()])[:-1])
        u = {name: piece.reshape(shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}
        walk = Walk(self.data, self.reference, u)
        walk.add(self.prior.walk(walk))
        return sum((terms.sum() for terms in walk.terms.values()), jnp.zeros(())), walk.values

    def refined(self, values: dict[str, Floats]) -> Self:
        return replace(self, reference=self.prior.refined(self.data, self.reference, values))


class Walk:
    """One pass from coordinates ``u`` to variables, in an order in which each can lean on those before it.

    ``values`` has the variables, and the terms of ``log_prior.<name>`` for those whose priors are fixed. Where the
    class covariances are integrated out, ``class_df`` and ``class_scatter`` of their conditional posterior stand in
    for them. Names that start with an underscore serve only to refine the reference.
    """

    def __init__(self, data: Data, reference: Reference, u: dict[str, Array]) -> None:
        self.data, self.reference, self.u = data, reference, u
        self.values: dict[str, Any] = {}
        self.terms: dict[tuple[int, ...], Array] = {}  # Those of one shape are summed in one pass.
        self.tail_df: Any = None
        if data.shape.heavy_tails:
            tail = reference.centres["tail"] + HYPERPARAMETER_WIDTH * u["tail"]
            self.values["tail"] = self.values["_tail"] = tail
            mean, covariance = degrees_of_freedom.normal(len(tail))
            self.fixed_prior("tail", (gap := tail - mean) * applied(-np.linalg.inv(covariance) / 2, gap))
            self.tail_df = 1 + jnp.exp(tail)

    def add(self, log_density: Array) -> None:
        term = jnp.squeeze(log_density)
        self.terms[term.shape] = self.terms[term.shape] + term if term.shape in self.terms else term

    def fixed_prior(self, name: str, log_density: Array) -> None:
        self.values[f"log_prior.{name}"] = log_density
        self.add(log_density)

    def put(self, name: str, value: Any, log_jacobian: Array) -> Any:
        self.values[name] = value.matrix if isinstance(value, Covariance) else value
        self.add(log_jacobian)
        return value

    def _group(self, kind: str) -> dict[str, Array]:
        return {name.split(".")[1]: value for name, value in self.u.items() if name.startswith(kind)}

    def lkj(self, prefix: str, tuning: Array, concentration: Any, median: Any, sd: Any) -> tuple[Covariance, Array]:
        """A covariance with log-normal scales and LKJ correlations, and the log prior of the latter, which is left
        to be added."""
        frame, curvature, b = self.reference.frame, self.reference.curvature, self.data.shape.size
        assert frame is not None
        own_rows = None if curvature is None else (b - 1 + 2 * concentration, curvature)
        covariance, log_scale, log_jacobian = coordinates.lkj_covariance(self._group("lkj"), frame, tuning, own_rows)
        self.put(f"{prefix}covariance", covariance, log_jacobian - (b + 1) * log_scale)  # From Σ to R and log s.
        self.fixed_prior(f"{prefix}scale", densities.normal(log_scale, jnp.log(median), sd))
        return covariance, densities.lkj(covariance.log_det - 2 * log_scale.sum(axis=-1), concentration, b)

    def wishart(self, df: Any, scatter: Any) -> Covariance:
        """The coordinates of a covariance whose prior is InverseWishart(df, scatter)."""
        df, scatter = df + self.data.pooled(self.data.statistics.count), scatter + gram(self.data.scatter_root)
        return self.put("covariance", *coordinates.inverse_wishart_covariance(self._group("wishart"), df, scatter))

    def mean_given(self, covariance: Covariance, prior_sd: Any, prior_rows: Any = 0.0) -> Array:
        """The coordinates of means whose prior has this sd, or is worth so many rows."""
        count, _, centre, _ = self.data.statistics
        axes, rows = self.reference.axes, count + prior_rows
        noise = applied(axes.mT, applied(covariance.root, self.u["mean"]))
        centre = centre * (count / (rows + 1e-100))[..., None]
        mean, log_jacobian = coordinates.class_mean(noise, axes, self.reference.variance, centre, rows, prior_sd)
        return self.put("mean", mean, log_jacobian + jnp.broadcast_to(covariance.log_det, count.shape).sum() / 2)
