"""Curves of one classifier's predictions: over a threshold on the risk, and in bins of risk or of confidence."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv
from sklearn.metrics import precision_recall_curve, roc_curve

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.evaluation.scores.shares import fold_weights, share_of

_MOST_POINTS = 400  # About the width of a figure, in pixels.
_RARE = 0.1  # Below this share of events, steps of 1% are too coarse for the thresholds that matter.
_EDGES = (0.2, 0.4, 0.6, 0.8, 0.9, 0.99)  # A good classifier's confidence is mostly near 1, so the bins narrow there.
_FEWEST_IN_BIN = 8  # Fewer rows say almost nothing of a bin's accuracy.
_ROWS_A_RISK = 25  # Rows in a bin of risks, whose interval is then some 20 points to each side.
_MOST_RISKS = 10


def roc(risk: Floats, event: Mask, fold: Integers) -> pd.DataFrame:
    """Several folds' curves are averaged at each false positive rate, so the area is the mean of their AUCs."""
    weights = fold_weights(event, fold)
    curves = [roc_curve(event[fold == number], risk[fold == number]) for number in weights]
    false, true, threshold = curves[0]
    if len(curves) > 1:
        false = np.linspace(0, 1, _MOST_POINTS - 1)
        at_each = [[np.interp(false, x, y), np.interp(false, x, np.minimum(cut, 1.0))] for x, y, cut in curves]
        true, threshold = np.average(at_each, axis=0, weights=list(weights.values()))
        false, true, threshold = np.append(0, false), np.append(0, true), np.append(1, threshold)
    return _thinned(threshold=np.minimum(threshold, 1.0), false_positive_rate=false, sensitivity=true)


def precision_recall(risk: Floats, event: Mask) -> pd.DataFrame:
    precision, recall, threshold = precision_recall_curve(event, risk, drop_intermediate=True)
    return _thinned(threshold=np.append(threshold, 1.0)[::-1], recall=recall[::-1], precision=precision[::-1])


def risk_coverage(log_probability: Floats, codes: Integers) -> pd.DataFrame:
    """The error rate (risk) among the most confident rows, against their share of all rows (coverage).

    Rows are ranked by the log probability of all other classes, which still tells apart confidences that round
    to 1. A threshold cannot separate tied rows, so the curve has no point between them.
    """
    doubt = np.logaddexp.reduce(np.sort(log_probability, axis=1)[:, :-1], axis=1)
    levels, level = np.unique(doubt, return_inverse=True)
    answered = np.bincount(level).cumsum()
    errors = np.bincount(level, log_probability.argmax(axis=1) != codes).cumsum()
    return _thinned(200, coverage=answered / len(codes), risk=errors / answered, threshold=-np.expm1(levels))


def _thinned(most: int = _MOST_POINTS, **points: Floats) -> pd.DataFrame:
    table = pd.DataFrame(points)
    kept = np.unique(np.linspace(0, len(table) - 1, most).round().astype(int))
    return table.take(kept).reset_index(drop=True)


def net_benefit(risk: Floats, event: Mask, cutoff: float | None) -> pd.DataFrame:
    """At each threshold t: the true positives, less t / (1 − t) times the false positives, as a share of the rows.

    The thresholds are each whole percentage, each tenth of one up to 5% if the event is rare, and the ``cutoff``.
    """
    fine = np.arange(1, 50 if event.mean() < _RARE else 0) / 1000
    threshold = np.unique([*(np.arange(1, 100) / 100), *fine, *([cutoff] if cutoff else [])])
    true, false = (side.sum() - np.searchsorted(np.sort(risk[side]), threshold) for side in (event, ~event))
    benefit = (true - false * threshold / (1 - threshold)) / len(risk)
    return pd.DataFrame({"threshold": threshold, "net_benefit": benefit})


def reliability(log_probability: Floats, codes: Integers, repeats: float = 1.0) -> pd.DataFrame:
    """Accuracy against confidence, in bins, with 90% Jeffreys intervals.

    A row that was scored ``repeats`` times still counts as one. A bin with too few rows is joined to its neighbour.
    """
    confidence = np.exp(log_probability.max(axis=1))
    edges, passed = [], 0
    for edge in _EDGES:
        below = int(np.sum(confidence < edge))
        if min(below - passed, len(codes) - below) >= _FEWEST_IN_BIN * repeats:
            edges.append(edge)
            passed = below
    rows = pd.DataFrame({"confidence": confidence, "accuracy": log_probability.argmax(axis=1) == codes})
    bins = rows.groupby(np.digitize(confidence, edges))
    table = bins.mean().assign(rows=bins.size() / repeats).reset_index(drop=True)
    accuracy = table["accuracy"]
    right, wrong = (table["rows"] * share + 0.5 for share in (accuracy, 1 - accuracy))
    return table.assign(
        lower=np.minimum(betaincinv(right, wrong, 0.05), accuracy),
        upper=np.maximum(betaincinv(right, wrong, 0.95), accuracy),
    )


def calibration_error(table: pd.DataFrame) -> float:
    """The mean absolute difference between confidence and accuracy, over the bins of a ``reliability`` table."""
    return np.average((table["confidence"] - table["accuracy"]).abs(), weights=table["rows"])


def by_risk(risk: Floats, event: Mask, unit: Integers, repeats: float) -> pd.DataFrame:
    """The observed share of events against their predicted risk, in up to ten bins of equal size."""
    count = int(np.clip(len(risk) / repeats // _ROWS_A_RISK, 2, _MOST_RISKS))
    bins = np.searchsorted(np.quantile(risk, np.arange(1, count) / count), risk)
    parts = (bins == each for each in np.unique(bins))
    records = [(risk[rows].mean(), rows.sum(), *share_of(event, unit, rows).with_interval()) for rows in parts]
    table = pd.DataFrame(records, columns=["risk", "rows", "observed", "lower", "upper"])
    return table[["risk", "observed", "rows", "lower", "upper"]]
