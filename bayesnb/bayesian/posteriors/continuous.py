"""The posterior of one continuous block."""

from bayesnb.bayesian.posteriors.block import Block, Effort
from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.core import limits
from bayesnb.model import accelerator


def block_posterior(block: Block, effort: Effort, seed: int) -> Sampled | NormalInverseWishart:
    """In closed form if it has one, and otherwise by NUTS."""
    d = len(block.centre)
    draws = effort.chains * effort.draws
    entries = len(block.classes) * d * (d if block.correlated else 4)
    remedy = f"{limits.FACTOR} Or ask for fewer draws."
    limits.require_memory(2 * draws * entries, f"{draws:,} draws of the class covariances", remedy)
    if exact := closed_form(block, draws, seed):
        return exact
    if block.correlated:
        limits.require_columns(d, limits.SAMPLED_CORRELATED_COLUMNS, f"NUTS with a {block.family.form.name} covariance")

    from bayesnb.bayesian.nuts import chains  # Loads JAX.

    return chains.sample(block, effort, accelerator.for_sampling(effort.device, effort.chains, entries), seed)


def closed_form(block: Block, draws: int, seed: int) -> NormalInverseWishart | None:
    block.prior.require_rows(block.classes, block.family.marginal.count, block.shape)
    if block.rows is not None:
        return None
    count, scatter = block.moments.pooled(block.tied)
    exact = block.prior.closed_form(block.moments, scatter + count[..., None, None] * block.floor, block.shape)
    return exact and NormalInverseWishart(block.family.columns, block.origin, block.spread, *exact, draws, seed)
