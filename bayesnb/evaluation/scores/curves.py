"""Curves over a threshold on one class's risk."""

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve, roc_curve

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.evaluation.scores.shares import fold_weights

_MOST_POINTS = 400  # About the width of a figure, in pixels.
_RARE = 0.1  # Below this share of events, steps of 1% are too coarse for the thresholds that matter.


def roc(risk: Floats, event: Mask, fold: Integers) -> pd.DataFrame:
    """Of several folds, the mean of their curves at each false positive rate, which encloses the mean of their AUCs."""
    weights = fold_weights(event, fold)
    curves = [roc_curve(event[fold == number], risk[fold == number]) for number in weights]
    false, true, threshold = curves[0]
    if len(curves) > 1:
        false = np.linspace(0, 1, _MOST_POINTS - 1)
        at_each = [[np.interp(false, x, y), np.interp(false, x, np.minimum(cut, 1.0))] for x, y, cut in curves]
        true, threshold = np.average(at_each, axis=0, weights=list(weights.values()))
        false, true, threshold = np.append(0, false), np.append(0, true), np.append(1, threshold)
    return _thinned({"threshold": np.minimum(threshold, 1.0), "false_positive_rate": false, "sensitivity": true})


def precision_recall(risk: Floats, event: Mask) -> pd.DataFrame:
    precision, recall, threshold = precision_recall_curve(event, risk, drop_intermediate=True)
    return _thinned(
        {"threshold": np.append(threshold, 1.0)[::-1], "recall": recall[::-1], "precision": precision[::-1]}
    )


def _thinned(points: dict[str, Floats]) -> pd.DataFrame:
    table = pd.DataFrame(points)
    return table.iloc[np.unique(np.linspace(0, len(table) - 1, _MOST_POINTS).round().astype(int))]


def thresholds(event: Mask, cutoff: float | None) -> Floats:
    """Those of a decision curve: each whole percentage, each tenth of one up to 5% for a rare event, and the cutoff."""
    fine = np.arange(1, 50) / 1000 if event.mean() < _RARE else np.zeros(0)
    return np.unique([*(np.arange(1, 100) / 100), *fine, *([] if cutoff is None else [cutoff])])


def net_benefit(risk: Floats, event: Mask, threshold: Floats) -> Floats:
    """At each threshold t: true positives less t / (1 − t) false positives, for each row."""
    true, false = (side.sum() - np.searchsorted(np.sort(risk[side]), threshold) for side in (event, ~event))
    return np.asarray((true - false * threshold / (1 - threshold)) / len(risk))
