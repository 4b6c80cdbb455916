"""Posteriors in coordinates where they are nearly standard normal, so that NUTS takes few steps.

``Reparameterised`` is what they share. The priors without hyperparameters follow it, and ``hierarchical.py`` has the
default prior.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesnb.bayesian.nuts import coordinates, densities
from bayesnb.bayesian.nuts.approximation import Approximation, around, lkj_mode
from bayesnb.bayesian.nuts.densities import Covariance
from bayesnb.bayesian.nuts.likelihood import STATIC, Data
from bayesnb.bayesian.nuts.matrices import applied
from bayesnb.bayesian.prior_interface import tail_prior
from bayesnb.bayesian.priors import Conjugate, Independent, Jeffreys, Prior
from bayesnb.core.arrays import Floats

HYPERPARAMETER_WIDTH = 0.3  # A first guess at the posterior sd of a hyperparameter's logarithm. Warm-up corrects it.
MOST_COUPLED = 400  # Coordinates under a dense preconditioner. Warm-up has only about that many draws.
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class ParameterShapes:
    """The shapes of the sampler's coordinates. The first two groups are correlated, and get a dense preconditioner."""

    hyperparameters: Shapes = field(default_factory=dict)
    scales: Shapes = field(default_factory=dict)
    others: Shapes = field(default_factory=dict)

    def with_wishart(self, batch: tuple[int, int], b: int, kind: str = "wishart") -> Self:
        lower = {f"{kind}.lower": (*batch, b * (b - 1) // 2)} if b > 1 else {}
        return replace(self, scales=self.scales | {f"{kind}.diagonal": (*batch, b)}, others=self.others | lower)

    def with_lkj(self, batch: tuple[int, int], b: int) -> Self:
        shapes = self.with_wishart(batch, b, "lkj")
        return replace(shapes, scales=shapes.scales | {"lkj.scale": (*batch, b)}) if b > 1 else shapes

    @property
    def all(self) -> Shapes:
        return self.hyperparameters | self.scales | self.others


@dataclass(frozen=True)
class Reparameterised(ABC):
    """A ``segment.Target`` whose density a test holds equal to that of its prior's program.

    The prior's ``fields`` are arguments of the compiled sampler, so that other values compile nothing anew.
    """

    provisional: ClassVar[bool] = False
    data: Data
    approximation: Approximation
    fields: dict[str, Any]
    kind: type = field(metadata=STATIC)

    @classmethod
    def of(cls, prior: Prior, data: Data) -> Self:
        numbers = {name: float(value) for name, value in prior.numbers().items() if name != "strength"}
        return cls(data, cls.approximate(prior, data), dict.fromkeys(vars(prior)) | numbers, type(prior))

    @staticmethod
    @abstractmethod
    def approximate(prior: Any, data: Data) -> Approximation:
        """A rough approximation to the posterior, made before sampling."""

    @abstractmethod
    def own_shapes(self) -> ParameterShapes:
        """The shapes of the coordinates of the means, covariances and hyperparameters."""

    @abstractmethod
    def model(self, trace: "Trace") -> None:
        """Take the trace's coordinates to variables, and add their log prior and the log likelihood to it."""

    def refined(self, values: dict[str, Floats]) -> Self:
        return self

    @property
    def prior(self) -> Any:
        prior: Any = object.__new__(self.kind)  # Its constructor would refuse JAX's numbers.
        vars(prior).update(self.fields)
        return prior

    @property
    def shapes(self) -> ParameterShapes:
        own = self.own_shapes()
        if not self.data.shape.heavy_tails:
            return own
        return replace(own, hyperparameters={"tail": (self.data.shape.classes,)} | own.hyperparameters)

    @property
    def size(self) -> int:
        return size_of(self.shapes.all)

    @property
    def coupled(self) -> int:
        hyperparameters = size_of(self.shapes.hyperparameters)
        with_scales = hyperparameters + size_of(self.shapes.scales)
        if hyperparameters and with_scales <= MOST_COUPLED:
            return with_scales
        return min(hyperparameters, MOST_COUPLED)

    def evaluate(self, position: Array) -> tuple[Array, dict[str, Array]]:
        trace = Trace(self.data, self.approximation, unravelled(position, self.shapes.all))
        self.model(trace)
        return trace.log_density, trace.values


def size_of(shapes: Shapes) -> int:
    return sum(map(prod, shapes.values()))


def unravelled(position: Array, shapes: Shapes) -> dict[str, Array]:
    pieces = jnp.split(position, np.cumsum([prod(shape) for shape in shapes.values()])[:-1])
    return {name: piece.reshape(shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}


class Trace:
    """One run of a model on the sampler's coordinates ``u``: the variables' ``values``, and their ``log_density``.

    ``values`` also has ``log_prior.<name>`` for each variable whose prior is fixed. Where the class covariances are
    integrated out, ``class_df`` and ``class_scatter`` of their conditional posterior stand in for them. Names that
    start with an underscore are auxiliary, and are not kept.
    """

    def __init__(self, data: Data, approximation: Approximation, u: dict[str, Array]) -> None:
        self.data = data
        self.approximation = approximation
        self.u = u
        self.values: dict[str, Any] = {}
        self.log_density = jnp.zeros(())
        self.tail_df: Any = None
        if data.shape.heavy_tails:
            tail = self.values["tail"] = approximation.tail + HYPERPARAMETER_WIDTH * u["tail"]
            mean, covariance = tail_prior(len(tail))
            self.log_prior("tail", (tail - mean) * applied(-np.linalg.inv(covariance) / 2, tail - mean))
            self.tail_df = 1 + jnp.exp(tail)

    def factor(self, log_density: Array) -> None:
        self.log_density += log_density.sum()

    def log_prior(self, name: str, log_density: Array) -> None:
        """Add a term of the log prior, and keep it for the check of prior sensitivity."""
        self.values[f"log_prior.{name}"] = log_density
        self.factor(log_density)

    def record(self, name: str, value: Any, log_jacobian: Array) -> Any:
        self.values[name] = value.matrix if isinstance(value, Covariance) else value
        self.factor(log_jacobian)
        return value

    def observe(self, mean: Array, covariance: Covariance) -> None:
        self.factor(self.data.log_likelihood(mean, covariance, self.tail_df))

    def lkj(self, prefix: str, tuning: Array, concentration: Any, median: Any, sd: Any) -> tuple[Covariance, Array]:
        """A covariance with log-normal scales and LKJ correlations, and the LKJ log density, which the caller adds."""
        frame = self.approximation.frame
        curvature = self.approximation.curvature
        assert frame is not None
        b = self.data.shape.size
        own_rows = None if curvature is None else (b - 1 + 2 * concentration, curvature)
        covariance, log_scale, log_jacobian = coordinates.lkj_covariance(self._group("lkj"), frame, tuning, own_rows)
        self.record(f"{prefix}covariance", covariance, log_jacobian - (b + 1) * log_scale)  # From Σ to R and log s.
        self.log_prior(f"{prefix}scale", densities.normal(log_scale, jnp.log(median), sd))
        return covariance, densities.lkj(covariance.log_det - 2 * log_scale.sum(axis=-1), concentration, b)

    def wishart(self, df: Any, scatter: Any) -> Covariance:
        """A covariance, in coordinates that suit the prior InverseWishart(df, scatter)."""
        df = df + self.data.pooled(self.data.statistics.count)
        covariance = coordinates.inverse_wishart_covariance(self._group("wishart"), df, scatter + self.data.scatter)
        return self.record("covariance", *covariance)

    def mean_given(self, covariance: Covariance, prior_sd: Any, prior_rows: Any = 0.0) -> Array:
        """The class means, in coordinates that suit a prior which has this sd, or is worth ``prior_rows`` rows."""
        count = self.data.statistics.count
        axes = self.approximation.axes
        rows = count + prior_rows
        noise = applied(axes.mT, applied(covariance.root, self.u["mean"]))
        centre = self.data.statistics.mean * (count / (rows + 1e-100))[..., None]
        mean, log_jacobian = coordinates.class_mean(noise, axes, self.approximation.variance, centre, rows, prior_sd)
        return self.record("mean", mean, log_jacobian + jnp.broadcast_to(covariance.log_det, count.shape).sum() / 2)

    def _group(self, kind: str) -> dict[str, Array]:
        return {name.split(".")[1]: value for name, value in self.u.items() if name.startswith(kind)}


@jax.tree_util.register_dataclass
class IndependentTarget(Reparameterised):
    @staticmethod
    def approximate(prior: Independent, data: Data) -> Approximation:
        covariance = lkj_mode(data.scatter, data.pooled(data.freedom), prior.concentration, 1.0, prior.scale_sd)
        return around(data, covariance, lkj=(prior.concentration, prior.scale_sd))

    def own_shapes(self) -> ParameterShapes:
        shape = self.data.shape
        return ParameterShapes(others={"mean": shape.means}).with_lkj(shape.covariances, shape.size)

    def model(self, trace: Trace) -> None:
        prior = self.prior
        covariance, lkj_density = trace.lkj("", self.approximation.tuning, prior.concentration, 1.0, prior.scale_sd)
        trace.log_prior("correlation", lkj_density)
        mean = trace.mean_given(covariance, prior.mean_sd)
        trace.log_prior("mean", densities.normal(mean, 0.0, prior.mean_sd))
        trace.observe(mean, covariance)


class _WishartTarget(Reparameterised):
    """Needed only for heavy tails and gaps, under which these posteriors have no closed form."""

    def own_shapes(self) -> ParameterShapes:
        shape = self.data.shape
        return ParameterShapes(others={"mean": shape.means}).with_wishart(shape.covariances, shape.size)


@jax.tree_util.register_dataclass
class ConjugateTarget(_WishartTarget):
    @staticmethod
    def approximate(prior: Conjugate, data: Data) -> Approximation:
        _, scatter = prior.wishart(data.shape.size)
        rows = data.pooled(data.statistics.count) + prior.covariance_rows
        return around(data, (data.scatter + scatter) / rows[..., None, None])

    def model(self, trace: Trace) -> None:
        prior = self.prior
        b = self.data.shape.size
        df, scatter = prior.wishart(b)
        covariance = trace.wishart(df, scatter)
        mean = trace.mean_given(covariance, np.inf, prior.mean_rows)
        wishart = densities.InverseWishart(df, scatter, b * jnp.log(prior.covariance_rows))
        trace.log_prior("covariance", wishart.log_density(covariance))
        trace.log_prior("mean", covariance.normal(mean, precision=prior.mean_rows))
        trace.observe(mean, covariance)


@jax.tree_util.register_dataclass
class JeffreysTarget(_WishartTarget):
    @staticmethod
    def approximate(prior: Jeffreys, data: Data) -> Approximation:
        return around(data, data.scatter / data.pooled(data.statistics.count)[..., None, None])

    def model(self, trace: Trace) -> None:
        covariance = trace.wishart(0.0, 0.0)
        trace.log_prior("covariance", -(self.data.shape.size + 1) / 2 * covariance.log_det)
        trace.observe(trace.mean_given(covariance, np.inf), covariance)
