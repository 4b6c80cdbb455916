"""Split a prediction's log odds against the runner-up into a term for each feature, and two more."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.families.interface import Evidence
from bayesnb.model.predictor import Scores

CLASS_WEIGHTS = "(class weights)"
AVERAGING = "(averaging over draws)"
RECALIBRATION = "(recalibration)"


def explain(scores: Scores, classes: NDArray[Any], predictive: str) -> pd.DataFrame:
    """The rows of ``explain`` for one block.

    Features are scored at the posterior mean of the parameters. What the full posterior adds to that,
    usually a pull towards even odds, is the term for averaging over draws.
    """
    log_probability = scores.log_probability(predictive)
    first, second = np.argsort(-log_probability, axis=0, kind="stable")[:2]
    rows = np.arange(len(first))
    parts = scores.evidence(first, second)
    for part, (density, data) in zip(parts, scores.blocks, strict=False):  # Only plug-in fits have zeros.
        zeros = density.zeros(data)
        if zeros is not None:
            certain = np.isinf(log_probability[second, rows]) & (zeros[second, rows] > zeros[first, rows])
            part.value[certain[part.row] & part.decisive] = np.inf

    log_weight = np.log(scores.predictor.weights(predictive))
    parts.append(Evidence(rows, np.full(len(rows), CLASS_WEIGHTS, object), log_weight[first] - log_weight[second]))
    averaging = np.zeros(len(rows))
    if scores.shape[2] > 1:
        explained = sum(np.bincount(part.row, part.value, len(rows)) for part in parts)
        averaging = np.nan_to_num(log_probability[first, rows] - log_probability[second, rows] - explained)
    parts.append(Evidence(rows, np.full(len(rows), AVERAGING, object), averaging))

    row, feature, value = (np.concatenate([part[field] for part in parts]) for field in range(3))
    order = np.argsort(row, kind="stable")
    row = row[order]
    return pd.DataFrame(
        {
            "row": scores.table.index[scores.span.start + row].to_flat_index(),
            "prediction": classes[first[row]],
            "runner_up": classes[second[row]],
            "feature": pd.Series(feature[order], dtype=object),
            "evidence": value[order],
        }
    )
