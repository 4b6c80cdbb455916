"""The stated model, as one NumPyro program. Importing it loads JAX.

    class weights  π ~ Dirichlet(α)
    means and covariances  μ, Σ ~ ``prior.program``: by default, the LKJ model of ``priors/hierarchical.py``
    y ~ Categorical(π)        x | y = k ~ Normal(μₖ, Σₖ), or StudentT(νₖ, μₖ, Σₖ)

The posterior factorises. So a fit draws π exactly, from Dirichlet(α + counts), and runs NUTS on each block alone.
"""

from typing import Any

import numpy as np

from bayesnb.bayesian.nuts.densities import Covariance
from bayesnb.bayesian.nuts.likelihood import Data
from bayesnb.bayesian.priors import Prior, degrees_of_freedom
from bayesnb.bayesian.priors.deferred import dist, jnp, numpyro
from bayesnb.core.arrays import Floats


def stated_model(prior: Prior, counts: Floats, blocks: dict[str, Data], fixed_weight: Floats | None) -> dict[str, Any]:
    """The parameters of each block of measurements, whose sites carry its name, as in ``gaussian.mean``."""
    if fixed_weight is None:
        weight = numpyro.sample("class_weight", dist.Dirichlet(np.full(len(counts), prior.class_concentration)))
        numpyro.factor("labels", counts @ jnp.log(weight))
    else:
        numpyro.deterministic("class_weight", fixed_weight)

    parameters = {}
    for name, data in blocks.items():
        with numpyro.handlers.scope(prefix=name, divider="."):
            parameters[name] = block_model(prior, data)
    return parameters


def block_model(prior: Prior, data: Data) -> dict[str, Any]:
    """One block's means, covariances and tails, in standard units, and the likelihood of its rows."""
    mean, covariance = prior.program(data.shape)
    values = {"mean": mean, "covariance": covariance}
    df = None
    if data.shape.heavy_tails:
        values["tail"] = numpyro.sample("tail", dist.MultivariateNormal(*degrees_of_freedom.normal(data.shape.classes)))
        df = 1 + jnp.exp(values["tail"])
    numpyro.factor("rows", data.log_likelihood(mean, Covariance.of(covariance), df))
    return values
