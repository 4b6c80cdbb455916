"""Proper scores of class probabilities, and whether two classifiers' scores differ by more than chance."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayesnb.arrays import Floats, Integers

MEASURES = {"log_loss": "log loss", "brier": "Brier score", "accuracy": "accuracy"}
CONFIDENCE = 0.95
# With enough rows any difference is detectable. One that matters exceeds both of these.
NEGLIGIBLE, NEGLIGIBLE_SHARE = 0.002, 0.02


def row_scores(log_probability: Floats, codes: Integers) -> pd.DataFrame:
    """Each row's measures, from (rows, K) log probabilities. Nothing is clipped, so a log loss can be infinite."""
    rows, residual = np.arange(len(codes)), np.exp(log_probability)
    residual[rows, codes] -= 1
    return pd.DataFrame(
        {
            "log_loss": 0.0 - log_probability[rows, codes],
            "brier": np.square(residual).sum(axis=1),
            "accuracy": (log_probability.argmax(axis=1) == codes).astype(float),
        }
    )


@dataclass(frozen=True)
class Difference:
    """One classifier's score less another's. ``outcome`` is "better", "worse" or "no gain", for the first."""

    difference: float
    lower: float
    upper: float
    outcome: str


def paired_difference(first: Floats, second: Floats, weights: Floats, overlap: float, measure: str) -> Difference:
    """From the (folds,) mean scores, with Nadeau and Bengio's (2003) corrected t interval.

    Folds share most of their training rows, so their scores are correlated. The correction replaces the variance
    s² / J of a mean of J folds with s² (1 / J + ``overlap``), where ``overlap`` is held-out over training rows.
    """
    with np.errstate(invalid="ignore"):
        differences = first - second
        mean = float(np.average(differences, weights=weights))
    sign = -1 if measure == "accuracy" else 1
    if not np.isfinite(mean):  # NaN if both are infinite.
        return Difference(mean, np.nan, np.nan, "better" if mean < 0 else "worse" if mean > 0 else "no gain")
    folds = len(differences)
    margin = stdtrit(folds - 1, (1 + CONFIDENCE) / 2) * differences.std(ddof=1) * np.sqrt(1 / folds + overlap)
    loss = 1 - second.mean() if measure == "accuracy" else second.mean()
    clear = abs(mean) > max(margin, negligible(loss))
    outcome = "no gain" if not clear else "better" if sign * mean < 0 else "worse"
    return Difference(mean, float(mean - margin), float(mean + margin), outcome)


def negligible(loss: float) -> float:
    """The largest change of a loss that nobody would act on."""
    return max(NEGLIGIBLE, NEGLIGIBLE_SHARE * loss)
