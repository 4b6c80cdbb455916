"""A fitted classifier's stated model as one NumPyro program, for NumPyro's own tools. Importing it loads JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp

from bayesnb.bayesian.model import stated_model
from bayesnb.bayesian.nuts.chains import data_of
from bayesnb.bayesian.nuts.likelihood import Data
from bayesnb.bayesian.posteriors.block import StandardisedBlock
from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.bayesian.prior_interface import numpyro
from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, positions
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
    posterior = posterior_of(model)
    summary = model.summary

    if form_of(model).find_directions:
        raise InputError(
            "A factor covariance rests on estimates, so it is no one program. Fit with covariance='diagonal', or "
            f"with 'full' and at most {limits.SAMPLED_CORRELATED_COLUMNS} numeric columns."
        )
    prior = posterior.prior
    blocks = {}
    for family in (block.informative()[0] for block in summary.blocks if isinstance(block, Gaussian)):
        if not family.whole:
            raise InputError(
                "Heavy tails and gaps need the training rows, which a model file does not hold. Fit the model again."
            )
        if family.columns:
            block = StandardisedBlock.of(family, summary, prior, model.layout.names)
            with silenced():
                blocks[family_of(family)] = Columns(
                    data_of(block), block.origin, block.spread, positions(family.columns, model.continuous_columns)
                )
    fixed = posterior.class_weight[0] if len(posterior.class_weight) == 1 else None

    def program(counts: Floats, blocks: dict[str, Columns]) -> None:
        parameters = stated_model(prior, counts, {name: block.data for name, block in blocks.items()}, fixed)
        if blocks:
            _in_units(parameters, blocks, len(counts))

    return program, (summary.counts, blocks)


def _in_units(parameters: dict[str, Any], blocks: dict[str, Columns], classes: int) -> None:
    """The sites ``mean``, ``scale``, ``correlation`` and ``degrees_of_freedom``, in the table's units."""
    d = sum(len(block.place) for block in blocks.values())
    mean = scale = jnp.zeros((classes, d))
    correlation = jnp.tile(jnp.eye(d), (classes, 1, 1))
    for family, (data, origin, spread, place) in blocks.items():
        own = parameters[family]
        sd = jnp.sqrt(jnp.linalg.diagonal(own["covariance"]))
        mean = mean.at[:, place].set(origin + spread * own["mean"].reshape(classes, -1))
        scale = scale.at[:, place].set(spread * sd.reshape(len(sd), -1))
        if data.shape.size > 1:
            within = own["covariance"] / sd[..., :, None] / sd[..., None, :]
            correlation = correlation.at[:, place[:, None], place].set(within[:, 0])
        if "tail" in own:
            prefix = f"{family}_" if len(blocks) > 1 else ""
            numpyro.deterministic(f"{prefix}degrees_of_freedom", 1 + jnp.exp(own["tail"]))
    for name, value in {"mean": mean, "scale": scale, "correlation": correlation}.items():
        numpyro.deterministic(name, value)
