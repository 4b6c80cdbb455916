"""What a user reads of the evidence weights: a table, their diagnosis, and their place in ArviZ's tree."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.bayesian.diagnosis import Diagnosis, worst_first
from bayesnb.bayesian.pooling.held_out_blocks import block_names
from bayesnb.bayesian.pooling.weights import diagnosed
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.model.fitted import FittedModel


def weights_table(model: FittedModel) -> pd.DataFrame:
    """The stated model alone gives each of its blocks the weight 1."""
    pool = model.pool_in_use
    names = pool.names if pool else block_names(model)
    weights = pool.weights if pool else np.ones((len(names), 1))
    lower, upper = np.quantile(weights, [0.05, 0.95], axis=1)
    return pd.DataFrame({"weight": weights.mean(axis=1), "lower": lower, "upper": upper}, pd.Index(names, name="view"))


def diagnosis_of(model: FittedModel) -> Diagnosis:
    """Of the stated model's parameters, and of the weights if they are in use."""
    posterior, pool = posterior_of(model), model.pool_in_use
    if pool is None:
        return posterior.diagnosis
    stated, weights = posterior.diagnosis, pool.diagnosis or diagnosed(pool.weights, pool.names, posterior.shape)
    if stated.exact:  # Exact draws can fail only by being few, and then so do the weights.
        return weights
    return replace(stated, parameters=worst_first(pd.concat([stated.parameters, weights.parameters])))


def with_weights(posterior: Any, model: FittedModel) -> Any:
    """The ``posterior`` group, an xarray ``Dataset``, with ``evidence_weight``."""
    if model.pool is None:
        return posterior
    weights = model.pool.weights.T.reshape(*posterior_of(model).shape, -1)[:, posterior["draw"].to_numpy()]
    views = np.array(model.pool.names, dtype=object)
    return posterior.assign(evidence_weight=(("chain", "draw", "view"), weights)).assign_coords(view=views)
