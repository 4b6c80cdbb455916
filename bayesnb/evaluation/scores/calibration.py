"""Whether probabilities can be taken at their word, in bins: that of the predicted class, and the risk of a class."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.evaluation.scores.shares import share_of

# Good classifiers put most rows near 1, so the bins narrow there.
_EDGES = np.array([0.2, 0.4, 0.6, 0.8, 0.9, 0.99])
_FEWEST = 8  # Rows in a bin.
_ROWS_A_RISK = 25  # In a bin of risks, whose interval is then some 20 points to each side.
_MOST_RISKS = 10


def reliability(log_probability: Floats, codes: Integers, repeats: float = 1.0) -> pd.DataFrame:
    """Accuracy against confidence, in bins, with 90% Jeffreys intervals.

    Where each row was scored ``repeats`` times, it still counts as one row of evidence.
    """
    confidence = np.exp(log_probability.max(axis=1))
    rows = pd.DataFrame({"confidence": confidence, "accuracy": log_probability.argmax(axis=1) == codes})
    bins = rows.groupby(np.digitize(confidence, _edges(confidence, _FEWEST * repeats)))
    table = bins.mean().assign(rows=bins.size() / repeats).reset_index(drop=True)
    right = table["rows"] * table["accuracy"] + 0.5
    wrong = table["rows"] * (1 - table["accuracy"]) + 0.5
    return table.assign(
        lower=np.minimum(betaincinv(right, wrong, 0.05), table["accuracy"]),
        upper=np.maximum(betaincinv(right, wrong, 0.95), table["accuracy"]),
    )


def _edges(confidence: Floats, fewest: float) -> list[float]:
    """Without the edges that would leave a bin too few rows to say anything."""
    kept = []
    passed = 0
    for edge in _EDGES:
        below = int(np.sum(confidence < edge))
        if min(below - passed, len(confidence) - below) >= fewest:
            kept.append(edge)
            passed = below
    return kept


def calibration_error(table: pd.DataFrame) -> float:
    """The mean gap between confidence and accuracy, over the rows of a reliability table."""
    return float(np.average((table["confidence"] - table["accuracy"]).abs(), weights=table["rows"]))


def risk_coverage(log_probability: Floats, codes: Integers) -> pd.DataFrame:
    """The error rate (risk) among the most confident rows, against their share of all rows (coverage).

    Rows are ranked by the log probability of all other classes, which still tells apart confidences that round
    to 1. A threshold cannot part tied rows, so the curve has no point between them.
    """
    doubt = np.logaddexp.reduce(np.sort(log_probability, axis=1)[:, :-1], axis=1)
    order = np.argsort(doubt, kind="stable")
    errors = np.cumsum(log_probability.argmax(axis=1)[order] != codes[order])
    ends = np.flatnonzero(np.append(doubt[order][1:] != doubt[order][:-1], True))
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, 200).round().astype(int))]
    return pd.DataFrame(
        {
            "coverage": (ends + 1) / len(codes),
            "risk": errors[ends] / (ends + 1),
            "threshold": -np.expm1(doubt[order][ends]),
        }
    )


def by_risk(risk: Floats, event: Mask, unit: Integers, repeats: float) -> pd.DataFrame:
    """The observed share of events against their predicted risk, in up to ten bins of equal size."""
    count = int(np.clip(len(risk) / repeats // _ROWS_A_RISK, 2, _MOST_RISKS))
    bins = np.searchsorted(np.quantile(risk, np.arange(1, count) / count), risk)
    parts = (bins == each for each in np.unique(bins))
    records = [(risk[rows].mean(), rows.sum(), *share_of(event, rows, unit).with_interval()) for rows in parts]
    table = pd.DataFrame(records, columns=["risk", "rows", "observed", "lower", "upper"])
    return table[["risk", "observed", "rows", "lower", "upper"]]
