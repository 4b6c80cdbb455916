"""Proper scores of class probabilities, and whether two classifiers' scores differ by more than chance."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtri, stdtrit

from bayesnb.core.arrays import Floats, Integers
from bayesnb.evaluation.scores.shares import CONFIDENCE

CAP = 3.0  # The limit on one row's difference in log loss, at which its true class is twenty times as probable.
# With enough rows any difference is significant. To matter, it must exceed this amount and this share of the loss.
NEGLIGIBLE, NEGLIGIBLE_SHARE = 0.002, 0.02
# A log loss that is this much above another, and this many times it, is worse whatever its interval.
DECISIVE, DECISIVE_RATIO = 0.25, 10.0


def row_scores(log_probability: Floats, codes: Integers, decisions: Integers | None = None) -> pd.DataFrame:
    """Each row's measures, from (rows, K) log probabilities. Nothing is clipped, so a log loss can be infinite.

    Accuracy is that of the ``decisions``, which are by default the most probable classes.
    """
    decisions = log_probability.argmax(axis=1) if decisions is None else decisions
    rows = np.arange(len(codes))
    residual = np.exp(log_probability)
    residual[rows, codes] -= 1
    return pd.DataFrame(
        {
            "log_loss": 0.0 - log_probability[rows, codes],
            "brier": np.square(residual).sum(axis=1),
            "accuracy": (decisions == codes).astype(float),
        }
    )


class Design(NamedTuple):
    """For each held-out row, its ``fold`` and its independent ``unit``: its group, or else the row itself.

    ``overlap`` is the ratio of held-out rows to training rows.
    """

    fold: Integers
    unit: Integers
    overlap: float

    def margin(self, values: Floats) -> float:
        """Half the width of an interval for the mean of ``values``, one for each held-out row.

        Folds share most of their training rows, so their scores are correlated. Nadeau and Bengio (2003) replace
        the variance v / J of a mean over J folds with v (1 / J + overlap). They estimate v from the J folds, which
        for five leaves four degrees of freedom. The units within the folds estimate it far better, and are used
        unless an F test finds that the folds differ by more than their units explain.
        """
        folds, units = len(np.unique(self.fold)), len(np.unique(self.unit))

        def variance(key: Integers) -> float:
            sums = np.bincount(np.unique(key, return_inverse=True)[1], values - values.mean())
            return sums.var(ddof=1) * len(sums) * folds / len(values) ** 2

        between = variance(self.fold)
        within = variance(self.fold * (self.unit.max() + 1) + self.unit)
        by_fold = units <= folds or between > within * fdtri(folds - 1, units - 1, CONFIDENCE)
        v, freedom = (between, folds - 1) if by_fold else (within, units - 1)
        return float(stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(v * (1 / folds + self.overlap)))


class Difference(NamedTuple):
    """One classifier's score less another's. ``outcome`` is "better", "worse" or "no gain", for the first."""

    difference: float
    lower: float
    upper: float
    outcome: str


def paired_difference(first: Floats, second: Floats, design: Design, measure: str) -> Difference:
    """Compare two classifiers, given each held-out row's score under both.

    One enormous log loss widens a t interval on both sides, so that the worse a classifier's mistakes, the less
    sure it would be that they are mistakes. Capping differences from above can only lower their mean, so a lower
    bound for the capped ones holds for the real ones too; and likewise for the upper bound.

    Very confident mistakes can be too few for the interval to exclude zero, and yet too costly to ignore. They decide
    the outcome, as one infinite loss does, once they make a log loss many times the other.
    """
    with np.errstate(invalid="ignore"):
        differences = first - second
        mean = float(differences.mean())
    if not np.isfinite(mean):  # It is NaN if both are infinite.
        return Difference(mean, np.nan, np.nan, {-np.inf: "better", np.inf: "worse"}.get(mean, "no gain"))
    low, high = np.minimum(differences, CAP), np.maximum(differences, -CAP)
    lower, upper = float(low.mean() - design.margin(low)), float(high.mean() + design.margin(high))
    gain = mean if measure == "accuracy" else -mean
    loss = 1 - second.mean() if measure == "accuracy" else second.mean()
    least = min(first.mean(), second.mean())
    decisive = measure == "log_loss" and abs(gain) > max(DECISIVE, (DECISIVE_RATIO - 1) * least)
    unclear = not decisive and (lower <= 0 <= upper or abs(gain) <= negligible(loss))
    return Difference(mean, lower, upper, "no gain" if unclear else "better" if gain > 0 else "worse")


def differences(first: pd.DataFrame, second: pd.DataFrame, design: Design) -> pd.DataFrame:
    """A ``paired_difference`` for each measure of two tables of row scores."""
    found = [paired_difference(first[name].to_numpy(), second[name].to_numpy(), design, name) for name in first]
    return pd.DataFrame(found, pd.Index(first.columns, name="measure"))


def negligible(loss: float) -> float:
    """The largest change of a loss that nobody would act on."""
    return max(NEGLIGIBLE, NEGLIGIBLE_SHARE * loss)
