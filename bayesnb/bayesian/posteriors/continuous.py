"""The posterior of one continuous block, and the simpler models that are used where a column has very few values."""

from dataclasses import replace

import numpy as np

from bayesnb.bayesian.posteriors.block import LEAST_SEEN, Effort, StandardisedBlock
from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.bayesian.priors import Conjugate, Prior
from bayesnb.core import limits
from bayesnb.core.errors import listed, warn
from bayesnb.families.continuous.forms import FORMS
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.model import accelerator

# A column is nearly empty if it has under this share of the fullest column's values. One with more is short of values
# only because the whole table is short of rows.
_NEARLY_EMPTY = 0.2
# The prior sample sizes of such a column's mean and variance. They match the hierarchical prior at its medians.
_MEAN_ROWS = 1.0
_COVARIANCE_ROWS = 4.0


def block_posterior(block: StandardisedBlock, effort: Effort, seed: int) -> Sampled | NormalInverseWishart:
    """The posterior in closed form if it has one, and otherwise by NUTS."""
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


def closed_form(block: StandardisedBlock, draws: int, seed: int) -> NormalInverseWishart | None:
    block.prior.require_rows(block.classes, block.family.marginal.count, block.shape)
    if block.rows is not None:
        return None
    count, scatter = block.moments.pooled(block.tied)
    exact = block.prior.closed_form(block.moments, scatter + count[..., None, None] * block.blur, block.shape)
    return exact and NormalInverseWishart(block.family.columns, block.origin, block.spread, *exact, draws, seed)


def simplified(family: Gaussian, prior: Prior, may_choose_form: bool) -> list[tuple[Gaussian, Prior]]:
    """The blocks to fit in place of this one, each with its prior.

    With few values in a column, a class's values are an exact function of its other columns. The posterior of its
    correlations is then a funnel, which takes NUTS minutes and says no more than the prior. So a column that is nearly
    empty in the whole table becomes a block of its own, with a diagonal covariance and a closed form.
    """
    form = family.form
    if not form.correlated or form.find_directions or not family.rows:
        return [(family, prior)]
    values = family.marginal.count.sum(axis=0)
    covariances = 1 if form.tied else len(family.marginal.count)
    few = (values <= covariances * len(family.columns)) & (values < _NEARLY_EMPTY * values.max())
    others: list[tuple[Gaussian, Prior]] = []
    if few.any() and not family.needs_rows:
        apart = replace(family.select(np.flatnonzero(few)), form=FORMS["diagonal"], joint=None, rows=None)
        names = listed(apart.columns)
        warn(f"Column {names} has too few values to relate to the others, so it is taken as independent.")
        family, others = family.select(np.flatnonzero(~few)), [(apart, prior_of_nearly_empty(prior))]
    return [(_with_form_for_gaps(family) if may_choose_form else family, prior), *others]


def _with_form_for_gaps(family: Gaussian) -> Gaussian:
    """The same funnel arises when the typical class has no more rows than columns, and some class has too few values in
    a column for its gaps to be sampled. Such a block gets the factor form, which fills gaps before it is fitted."""
    values = family.marginal.count
    rows = values.max(axis=1, keepdims=True)
    scarce = values < LEAST_SEEN * rows
    if not scarce.any() or np.median(rows) > len(family.columns):
        return family
    columns = listed(family.columns[j] for j in np.flatnonzero(scarce.any(axis=0)))
    warn(
        f"The classes are small, and some have few values in column {columns}. So covariance='auto' chose the factor "
        "form, which fills gaps with their conditional means. covariance='full' does not, but may take many minutes."
    )
    return replace(family, form=FORMS["factor"])


def prior_of_nearly_empty(prior: Prior) -> Conjugate:
    if isinstance(prior, Conjugate):
        return replace(prior, exact=True)
    units = {"centre": prior.centre, "spread": prior.spread, "floor": prior.floor}
    return Conjugate(mean_rows=_MEAN_ROWS, covariance_rows=_COVARIANCE_ROWS, **units)
