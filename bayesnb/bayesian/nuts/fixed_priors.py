"""The fast densities of the priors that have no hyperparameters."""

import jax
import jax.numpy as jnp
import numpy as np

from bayesnb.bayesian.nuts import densities
from bayesnb.bayesian.nuts.approximation import Approximation, around, lkj_mode
from bayesnb.bayesian.nuts.likelihood import Data
from bayesnb.bayesian.nuts.target import ParameterShapes, Reparameterised, Trace
from bayesnb.bayesian.priors import Conjugate, Independent, Jeffreys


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
        covariance, of_correlation = trace.lkj("", self.approximation.tuning, prior.concentration, 1.0, prior.scale_sd)
        trace.log_prior("correlation", of_correlation)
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
