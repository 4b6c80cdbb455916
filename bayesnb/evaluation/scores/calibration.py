"""Cox's (1958) test of calibration: regress what happened on the predicted log odds.

    log odds of the event = a + b × predicted log odds

Calibrated risks give a = 0 and b = 1. They are called miscalibrated if the fitted line differs from that significantly,
and also by enough to matter. So neither a small table nor a very large one is bound to fail.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, expit, fdtrc

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.evaluation.scores.shares import Z, count_units

LEVEL = 0.01  # Shared among the classes, or the subgroups, that are tested together.
# Miscalibration matters if recalibrating would move the average risk by this many times p (1 − p), where p is the
# observed share: 6 points at 50%, and 2 at 10%. For a rare event that is the usual tolerance, a ratio of observed to
# expected events between 0.8 and 1.25.
MATERIAL_SHIFT = 0.25
# It also matters if the risks are too extreme, and recalibrating would save this share of the base rate's log loss.
# To claim 99.99% and be right 97% of the time is a shift of only 3 points, and yet it misleads.
MATERIAL_LOSS = 0.03
FEWEST_EVENTS = 20  # And as many other rows. Fewer would often miss risks that are three times too high or too low.


class Coefficient(NamedTuple):
    """A coefficient with its 95% interval."""

    value: float = np.nan
    lower: float = np.nan
    upper: float = np.nan


_UNDEFINED = Coefficient()


@dataclass(frozen=True)
class CalibrationLine:
    """The calibration of one class against the rest.

    A ``slope`` under 1 means risks that are too extreme. It is undefined if the risks separate the events from the
    other rows. The ``intercept`` is fitted with the slope held at 1, so one above 0 means risks that are too low.
    """

    mean_risk: float
    observed: float
    fewest: int  # The number of independent events, or of other units if those are fewer.
    slope: Coefficient = _UNDEFINED
    intercept: Coefficient = _UNDEFINED
    p_value: float = 1.0
    material: bool = False

    @classmethod
    def of(cls, log_odds: Floats, event: Mask, unit: Integers) -> "CalibrationLine":
        mean_risk = float(expit(log_odds).mean())
        observed = float(event.mean())
        fewest = min(count_units(event, unit), count_units(~event, unit))
        if not fewest:
            return cls(mean_risk, observed, fewest)
        # n rows cannot tell a risk far below 1 / n from zero. Holding risks above 1 / 10n adds a tenth of an event to
        # those expected, and stops one wrong label from deciding the test.
        limit = np.log(10 * len(event))
        held = np.clip(log_odds, -limit, limit)
        finite = np.where(np.isfinite(log_odds), log_odds, held)
        intercept = _LogisticFit(np.ones((len(event), 1)), finite, event, unit).last_coefficient()
        return cls(mean_risk, observed, fewest, _slope(finite, event, unit), intercept, *_test(held, event, unit))

    def outcome(self, tests: int = 1) -> str:
        """One of "miscalibrated", "calibrated", and "unchecked" for too few rows. So many ``tests`` share ``LEVEL``."""
        if self.material and self.p_value < LEVEL / tests:
            return "miscalibrated"
        return "calibrated" if self.fewest >= FEWEST_EVENTS else "unchecked"


def _slope(log_odds: Floats, event: Mask, unit: Integers) -> Coefficient:
    overlap = log_odds[event].min() < log_odds[~event].max() and log_odds[~event].min() < log_odds[event].max()
    if not overlap:
        return _UNDEFINED
    scaled = _LogisticFit(_terms(log_odds), 0.0, event, unit).last_coefficient()
    return Coefficient(*(each / float(log_odds.std()) for each in scaled))


def _terms(log_odds: Floats) -> Floats:
    """(rows, 2): a constant, and the log odds in standard units, which suit the optimiser better."""
    return np.column_stack([np.ones(len(log_odds)), (log_odds - log_odds.mean()) / (log_odds.std() or 1.0)])


def _test(log_odds: Floats, event: Mask, unit: Integers) -> tuple[float, bool]:
    """The p-value of the likelihood ratio, and whether the miscalibration is large enough to matter."""
    line = _LogisticFit(_terms(log_odds), log_odds, event, unit)
    gain = _log_loss(log_odds, event) - _log_loss(line.log_odds, event)
    units = int(unit.max()) + 1
    # Rows of one unit err together, which inflates the ratio by the design effect (Rao and Scott, 1984).
    design_effect = max(1.0, np.trace(line.sandwich @ line.information) / 2) if units < len(event) else 1.0
    p_value = float(fdtrc(2, max(units - 1, 1), max(gain, 0.0) / design_effect))

    share = event.mean()
    shift = np.abs(expit(line.log_odds) - expit(log_odds)).mean() / (share * (1 - share))
    saved = gain / len(event) / (entr(share) + entr(1 - share))
    too_extreme = line.coefficients[1] < 0
    return p_value, bool(shift > MATERIAL_SHIFT or (too_extreme and saved > MATERIAL_LOSS))


def _log_loss(log_odds: Floats, event: Mask) -> float:
    return float(np.sum(np.logaddexp(0, log_odds) - event * log_odds))


class _LogisticFit:
    """A logistic regression, with the usual covariance of its coefficients and a sandwich estimate over the units."""

    def __init__(self, terms: Floats, offset: Floats | float, event: Mask, unit: Integers) -> None:
        def loss(coefficients: Floats) -> tuple[float, Floats]:
            log_odds = offset + terms @ coefficients
            return _log_loss(log_odds, event), (expit(log_odds) - event) @ terms

        self.coefficients = minimize(loss, np.zeros(terms.shape[1]), jac=True, method="BFGS").x
        self.log_odds = offset + terms @ self.coefficients
        risk = expit(self.log_odds)
        self.information = terms.T * (risk * (1 - risk)) @ terms
        self.covariance = np.linalg.pinv(self.information)
        influence = self.covariance @ np.array([np.bincount(unit, (event - risk) * term) for term in terms.T])
        self.sandwich = influence @ influence.T

    def last_coefficient(self) -> Coefficient:
        """Its interval uses the larger of the two variances."""
        value = float(self.coefficients[-1])
        margin = float(Z * np.sqrt(max(self.covariance[-1, -1], self.sandwich[-1, -1]))) or np.nan
        return Coefficient(value, value - margin, value + margin)
