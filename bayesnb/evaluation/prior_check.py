"""The prior predictive check: what rows did the model expect, before it saw any?"""

import numpy as np
import pandas as pd

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.prior_draws import prior_densities
from bayesnb.estimator.classifier import fitted
from bayesnb.evaluation.dataset import Dataset

_DRAWS, _ROWS_A_DRAW = 200, 10
_LEVELS = {"lowest": 0.05, "lower": 0.25, "median": 0.5, "upper": 0.75, "highest": 0.95}


def check_prior(model: BayesianClassifier, data: Dataset, seed: int) -> pd.DataFrame:
    """Quantiles of each continuous feature, under the prior and in each class; empty under an improper prior.

    The prior treats all classes alike, so one set of its quantiles serves for all. ``beyond_prior`` is the share
    of rows outside its central 99%.
    """
    rng, records = np.random.default_rng(seed), []
    draws = np.repeat(np.arange(_DRAWS), _ROWS_A_DRAW)
    for density in prior_densities(fitted(model), _DRAWS, rng):
        simulated = pd.DataFrame(density.simulate(np.zeros_like(draws), draws, rng))
        observed = pd.DataFrame(data.table.numbers(density.columns).astype(np.float64))
        low, high = simulated.quantile([0.005, 0.995]).to_numpy()
        samples = [("prior", None, simulated)]
        samples += [("observed", data.classes[code], rows) for code, rows in observed.groupby(data.codes)]
        for source, label, rows in samples:
            quantiles = rows.quantile(list(_LEVELS.values())).to_numpy().T
            beyond = ((rows < low) | (rows > high)).sum() / rows.count()
            records += [(c, source, label, *q, b) for c, q, b in zip(density.columns, quantiles, beyond, strict=True)]
    table = pd.DataFrame(records, columns=["feature", "source", "label", *_LEVELS, "beyond_prior"], dtype=object)
    return table.astype(dict.fromkeys([*_LEVELS, "beyond_prior"], float))
