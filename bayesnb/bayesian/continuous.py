"""The posterior of one continuous block."""

from collections.abc import Callable

from bayesnb.bayesian.block import Block, Effort
from bayesnb.bayesian.closed_form import NormalInverseWishart, require_rows_for_jeffreys
from bayesnb.bayesian.posterior import Continuous, Posterior
from bayesnb.bayesian.priors import Conjugate, Jeffreys
from bayesnb.core import limits
from bayesnb.prediction import accelerator


def with_block(block: Block, effort: Effort, seed: int, whole: Callable[[Continuous], Posterior]) -> Posterior:
    """The ``whole`` posterior with this block in it: in closed form if it has one, and otherwise by NUTS."""
    d, draws, prior = len(block.centre), effort.chains * effort.draws, block.prior
    entries = len(block.classes) * d * (d if block.correlated else 4)
    remedy = "Use covariance='diagonal' (--covariance diagonal), or fewer draws."
    limits.require_memory(2 * draws * entries, f"{draws:,} draws of the class covariances", remedy)
    if block.rows is None and (isinstance(prior, Jeffreys) or (isinstance(prior, Conjugate) and prior.exact)):
        return whole(NormalInverseWishart.of(block, draws, seed))
    if isinstance(prior, Jeffreys):
        require_rows_for_jeffreys(block)
    if block.correlated:
        limits.require_columns(d, limits.SAMPLED_CORRELATED_COLUMNS, f"NUTS with a {block.family.form.name} covariance")

    from bayesnb.bayesian import nuts  # Loads JAX.

    device = accelerator.for_sampling(effort.device, effort.chains, entries)
    return nuts.sample(block, effort, device, seed, whole)
