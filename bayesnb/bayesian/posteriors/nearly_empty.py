"""Columns with too few values to be related to the others.

A class's few values in such a column are an exact function of the other columns. The posterior of its correlations is
then a funnel that takes NUTS minutes, and says no more than the prior. So these columns become a block of their own,
with a diagonal covariance and a closed form.
"""

from dataclasses import replace

import numpy as np

from bayesnb.bayesian.priors import Conjugate, Prior
from bayesnb.core.errors import listed, warn
from bayesnb.families.continuous.forms.form import DIAGONAL
from bayesnb.families.continuous.gaussian import Gaussian

_SHARE = 0.2  # Of the fullest column's values. A column with more is short of rows only as the whole table is.
# What the hierarchical prior's medians are worth, in rows, to the mean and the variance of one column.
_MEAN_ROWS = 1.0
_COVARIANCE_ROWS = 4.0


def split(family: Gaussian, prior: Prior) -> list[tuple[Gaussian, Prior]]:
    """The block, less any nearly empty columns, and then those; each with its prior."""
    form = family.form
    if not form.correlated or form.find_directions or family.needs_rows or not family.rows:
        return [(family, prior)]
    values = family.marginal.count.sum(axis=0)
    covariances = 1 if form.tied else len(family.marginal.count)
    few = (values <= covariances * len(family.columns)) & (values < _SHARE * values.max())
    if not few.any():
        return [(family, prior)]
    apart = replace(family.select(np.flatnonzero(few)), form=DIAGONAL, joint=None, rows=None)
    warn(f"Column {listed(apart.columns)} has too few values to relate to the others, so it is taken as independent.")
    return [(family.select(np.flatnonzero(~few)), prior), (apart, prior_of_nearly_empty(prior))]


def prior_of_nearly_empty(prior: Prior) -> Conjugate:
    if isinstance(prior, Conjugate):
        return replace(prior, exact=True)
    units = {"centre": prior.centre, "spread": prior.spread, "floor": prior.floor}
    return Conjugate(mean_rows=_MEAN_ROWS, covariance_rows=_COVARIANCE_ROWS, **units)
