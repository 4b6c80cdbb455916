"""The prior predictive check: what rows did the model expect, before it saw any?"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesnb.bayesian import BayesianClassifier
from bayesnb.evaluation import internals
from bayesnb.evaluation.checks.model_fit import MOST_FEATURES
from bayesnb.evaluation.dataset import Dataset, at_most

_DRAWS, _ROWS_A_DRAW = 200, 10  # 2,000 rows put ten beyond each end of the 99% range.
_MOST_ROWS = 20_000
_LEVELS = {"lowest": 0.05, "lower": 0.25, "median": 0.5, "upper": 0.75, "highest": 0.95}
_EXPECTED = (0.005, 0.995)


def prior_rows(model: BayesianClassifier, seed: int) -> pd.DataFrame:
    """Continuous columns as the prior alone simulates them, every class in turn."""
    rng = np.random.default_rng(seed)
    draws = np.repeat(np.arange(_DRAWS), _ROWS_A_DRAW)
    blocks = []
    for whole in internals.prior_blocks(model, _DRAWS, rng):
        chosen = at_most(np.arange(len(whole.columns)), MOST_FEATURES, rng)
        block = whole.narrowed(tuple(whole.columns[j] for j in chosen))
        rows = block.simulate(np.arange(len(draws)) % len(model.classes_), draws, rng)
        blocks.append(pd.DataFrame(rows, columns=pd.Index(block.columns, dtype=object)))
    return pd.concat(blocks, axis=1) if blocks else pd.DataFrame()


def check_prior(simulated: pd.DataFrame, data: Dataset, seed: int) -> pd.DataFrame:
    """Quantiles of each column, under the prior and in each class. ``beyond_prior`` is the share of rows outside
    the prior's central 99%."""
    records: list[tuple[Any, ...]] = []
    columns = simulated.columns.tolist()
    if columns:
        data = data.sample(_MOST_ROWS, seed)
        observed = pd.DataFrame(data.table.numbers(columns).astype(np.float64), columns=simulated.columns)
        low, high = simulated.quantile(list(_EXPECTED)).to_numpy()
        samples = [("prior", None, simulated)]
        samples += [("observed", data.classes[code], rows) for code, rows in observed.groupby(data.codes)]
        for source, label, rows in samples:
            quantiles = rows.quantile(list(_LEVELS.values())).to_numpy().T
            beyond = ((rows < low) | (rows > high)).sum() / rows.count()
            records += [(c, source, label, *q, b) for c, q, b in zip(columns, quantiles, beyond, strict=True)]
    table = pd.DataFrame(records, columns=["feature", "source", "label", *_LEVELS, "beyond_prior"], dtype=object)
    return table.astype(dict.fromkeys([*_LEVELS, "beyond_prior"], float))


def conflicts(simulated: pd.DataFrame, model: BayesianClassifier) -> pd.Series:
    """For each column, the share of a class's training values outside the prior's central 99%, averaged over classes.

    It is read from the means and variances that the model keeps, so it is the same whatever rows are checked.
    """
    found = {}
    for column, mean, sd in internals.class_moments(model):
        if column in simulated:
            low, high = np.quantile(simulated[column], _EXPECTED)
            with np.errstate(divide="ignore"):
                found[column] = np.mean(ndtr((low - mean) / sd) + ndtr((mean - high) / sd))
    return pd.Series(found, dtype=float)
