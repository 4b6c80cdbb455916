"""The posterior of one continuous block."""

from collections.abc import Callable

from bayesnb.bayesian.posteriors.block import Block, Effort
from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.bayesian.posteriors.posterior import Continuous, Posterior
from bayesnb.core import limits
from bayesnb.prediction import accelerator


def with_block(block: Block, effort: Effort, seed: int, whole: Callable[[Continuous], Posterior]) -> Posterior:
    """The ``whole`` posterior with this block in it: in closed form if it has one, and otherwise by NUTS."""
    d, draws, prior = len(block.centre), effort.chains * effort.draws, block.prior
    entries = len(block.classes) * d * (d if block.correlated else 4)
    remedy = f"{limits.FACTOR} Or ask for fewer draws."
    limits.require_memory(2 * draws * entries, f"{draws:,} draws of the class covariances", remedy)
    prior.require_rows(block.classes, block.family.marginal.count, block.shape)
    if block.rows is None:
        count, scatter = block.moments.pooled(block.tied)
        if exact := prior.closed_form(block.moments, scatter + count[..., None, None] * block.floor, block.shape):
            return whole(NormalInverseWishart(block.family.columns, block.origin, block.spread, *exact, draws, seed))
    if block.correlated:
        limits.require_columns(d, limits.SAMPLED_CORRELATED_COLUMNS, f"NUTS with a {block.family.form.name} covariance")

    from bayesnb.bayesian.nuts import chains

    device = accelerator.for_sampling(effort.device, effort.chains, entries)
    return chains.sample(block, effort, device, seed, whole)
