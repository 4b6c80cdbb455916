"""From statistics to the stated model's posterior, a block of columns at a time."""

import numpy as np

from bayesnb.bayesian.posteriors import nearly_empty
from bayesnb.bayesian.posteriors.block import Block, Effort
from bayesnb.bayesian.posteriors.continuous import block_posterior
from bayesnb.bayesian.posteriors.factors import factor_posterior
from bayesnb.bayesian.posteriors.posterior import Continuous, Posterior
from bayesnb.bayesian.priors import Prior
from bayesnb.core.arrays import Floats
from bayesnb.core.errors import SamplingWarning, warn
from bayesnb.core.table import Name
from bayesnb.families import family_of
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.interface import ConjugateFamily, Density, Family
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
    draws = effort.chains * effort.draws
    if fixed is None:
        concentration = summary.counts + prior.class_concentration
        class_weight: Floats = rng.dirichlet(concentration, draws)
        mean_weight = concentration / concentration.sum()
    else:
        class_weight = fixed[None]
        mean_weight = fixed

    blocks: list[tuple[Family, Prior]] = []
    for family in sorted(summary.blocks, key=lambda block: block.continuous):
        blocks += nearly_empty.split(family, prior) if isinstance(family, Gaussian) else [(family, prior)]
    parts: list[Continuous | Density] = []
    for (family, own_prior), seed in zip(blocks, rng.integers(1 << 62, size=len(blocks)).tolist(), strict=True):
        if isinstance(family, ConjugateFamily):
            parts.append(family.posterior(prior.strength, draws, seed))
            continue
        assert isinstance(family, Gaussian)
        block = Block.of(family, summary, own_prior, names)
        if directions := family.directions():
            parts.append(factor_posterior(block, directions, effort, seed))
        else:
            parts.append(block_posterior(block, effort, seed))

    families = tuple((family_of(family), family.columns) for family, _ in blocks)
    shape = (effort.chains, effort.draws)
    posterior = Posterior(families, dropped, summary.classes, prior, shape, class_weight, mean_weight, tuple(parts))
    if posterior.sampled and not posterior.diagnosis.ok:
        warn(f"Sampling diagnostics failed. {' '.join(posterior.diagnosis.advice)}", SamplingWarning)
    return posterior
