"""From statistics to the stated model's posterior, a block of columns at a time."""

from typing import Any

import numpy as np

from bayesnb.bayesian.posteriors.block import Block, Effort
from bayesnb.bayesian.posteriors.continuous import with_block
from bayesnb.bayesian.posteriors.factors import with_factors
from bayesnb.bayesian.posteriors.posterior import Posterior
from bayesnb.bayesian.priors import Prior
from bayesnb.core.arrays import Floats
from bayesnb.core.errors import SamplingWarning, warn
from bayesnb.core.table import Name
from bayesnb.families import family_of
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.interface import ConjugateFamily
from bayesnb.model.summary import Summary


def infer(
    summary: Summary,
    dropped: tuple[Name, ...],
    names: tuple[Name, ...],
    prior: Prior,
    fixed: Floats | None,
    effort: Effort,
    rng: np.random.Generator,
) -> Posterior:
    """The posterior of the informative columns among a table's ``names``. The class weights may be ``fixed``."""
    shape, draws = (effort.chains, effort.draws), effort.chains * effort.draws
    concentration = summary.counts + prior.class_concentration
    drawn = rng.dirichlet(concentration, draws) if fixed is None else fixed[None]
    exact = concentration / concentration.sum() if fixed is None else fixed
    # Sampled blocks come last, so that the diagnosis that stops NUTS is that of the finished posterior.
    blocks = sorted(summary.blocks, key=lambda block: block.continuous)
    families = tuple((family_of(block), block.columns) for block in blocks)
    posterior = Posterior(families, dropped, summary.classes, prior, shape, drawn, exact, ())

    for family, seed in zip(blocks, rng.integers(1 << 62, size=len(families)).tolist(), strict=True):
        if isinstance(family, ConjugateFamily):
            posterior = posterior.with_part(family.posterior(prior.strength, draws, seed))
            continue
        assert isinstance(family, Gaussian)
        posterior = _with_continuous(posterior, Block.of(family, summary, prior, names), effort, seed)
    if posterior.sampled and not posterior.diagnosis.ok:
        warn(f"Sampling diagnostics failed. {' '.join(posterior.diagnosis.advice)}", SamplingWarning)
    return posterior


def _with_continuous(posterior: Posterior, block: Block, effort: Effort, seed: int) -> Posterior:
    def whole(part: Any) -> Posterior:
        return posterior.with_part(part.compact())

    if directions := block.family.directions():
        return with_factors(block, directions, effort, seed, posterior.with_part)
    return with_block(block, effort, seed, whole)
