"""A fitted classifier's stated model as one NumPyro program, for NumPyro's own tools. Importing it loads JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from bayesnb.bayesian.nuts.chains import data_of
from bayesnb.bayesian.nuts.likelihood import Data
from bayesnb.bayesian.nuts.programmed import block_model
from bayesnb.bayesian.posteriors.block import Block
from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.bayesian.priors import Prior
from bayesnb.bayesian.priors.deferred import dist, numpyro
from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.errors import InputError, silenced
from bayesnb.families import family_of
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.model.fitted import FittedModel


class Columns(NamedTuple):
    """A block's ``data`` in standard units, (x − origin) / spread, and its ``place`` among the continuous columns."""

    data: Data
    origin: Floats
    spread: Floats
    place: Integers


def numpyro_program(model: FittedModel) -> tuple[Callable[..., None], tuple[Any, ...]]:
    """``(program, args)``. The arguments are the count of each class, and the statistics of the continuous columns."""
    posterior, summary, order = posterior_of(model), model.summary, pd.Index(model.continuous_columns)
    if form_of(model).find_directions:
        raise InputError(
            "A factor covariance rests on estimates, so it is no one program. Fit with covariance='diagonal', or "
            f"with 'full' and at most {limits.SAMPLED_CORRELATED_COLUMNS} numeric columns."
        )
    prior, blocks = posterior.prior, {}
    for family in (block.informative()[0] for block in summary.blocks if isinstance(block, Gaussian)):
        if not family.whole:
            raise InputError(
                "Heavy tails and gaps need the training rows, which a model file does not hold. Fit the model again."
            )
        if family.columns:
            block = Block.of(family, summary, prior, model.layout.names)
            with silenced():
                blocks[family_of(family)] = Columns(
                    data_of(block), block.origin, block.spread, order.get_indexer(pd.Index(family.columns))
                )
    fixed = posterior.class_weight[0] if len(posterior.class_weight) == 1 else None

    def program(counts: Floats, blocks: dict[str, Columns]) -> None:
        stated_model(prior, fixed, counts, blocks)

    return program, (summary.counts, blocks)


def stated_model(prior: Prior, fixed_weight: Floats | None, counts: Floats, blocks: dict[str, Columns]) -> None:
    """The prior's own sites are in standard units, and are named after their family, as ``gaussian.mean``. The
    deterministic ``mean``, ``scale``, ``correlation`` and ``degrees_of_freedom`` are in the table's units."""
    if fixed_weight is None:
        weight = numpyro.sample("class_weight", dist.Dirichlet(np.full(len(counts), prior.class_concentration)))
        numpyro.factor("labels", counts @ jnp.log(weight))
    else:
        numpyro.deterministic("class_weight", fixed_weight)
    if not blocks:
        return

    classes, d = len(counts), sum(len(block.place) for block in blocks.values())
    mean, scale, correlation = jnp.zeros((classes, d)), jnp.zeros((classes, d)), jnp.tile(jnp.eye(d), (classes, 1, 1))
    for family, (data, origin, spread, place) in blocks.items():
        with numpyro.handlers.scope(prefix=family, divider="."):
            own = block_model(prior, data)
        sd = jnp.sqrt(jnp.diagonal(own["covariance"], axis1=-2, axis2=-1))
        mean = mean.at[:, place].set(origin + spread * own["mean"].reshape(classes, -1))
        scale = scale.at[:, place].set(spread * sd.reshape(len(sd), -1))
        if data.shape.size > 1:
            within = own["covariance"] / sd[..., :, None] / sd[..., None, :]
            correlation = correlation.at[:, place[:, None], place].set(within[:, 0])
        if "tail" in own:
            numpyro.deterministic(f"{family}_" * (len(blocks) > 1) + "degrees_of_freedom", 1 + jnp.exp(own["tail"]))
    for name, value in {"mean": mean, "scale": scale, "correlation": correlation}.items():
        numpyro.deterministic(name, value)
