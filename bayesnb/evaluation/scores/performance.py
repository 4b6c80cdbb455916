"""What a reviewer asks of one classifier's predictions: its errors by class, with intervals, and its curves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve, roc_curve

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.evaluation.scores import calibration
from bayesnb.evaluation.scores.scoring import row_scores
from bayesnb.evaluation.scores.shares import Share, area_under_roc, average, share_of

TREAT_ALL, TREAT_NONE, ALL_CLASSES = "treat all", "treat none", "(all)"
COVERAGE = 0.9  # Of the prediction sets that are judged.
THRESHOLDS = np.arange(1, 100) / 100
_INTERVAL = ["lower", "upper"]
_MOST_POINTS, _MOST_CLASSES_IN_FULL = 400, 30


@dataclass(frozen=True)
class Scored:
    """(rows, K) log probabilities beside the rows' true classes.

    Rows of one ``unit`` are not independent: they are a group, or one row scored ``repeats`` times. Of two classes,
    ``event`` is the position of the one whose risk is of interest.
    """

    log_probability: Floats
    codes: Integers
    unit: Integers
    classes: NDArray[Any]
    event: int | None
    repeats: float = 1.0

    @cached_property
    def _probability(self) -> Floats:
        return np.exp(self.log_probability)

    @cached_property
    def _predicted(self) -> Integers:
        return self.log_probability.argmax(axis=1)

    @cached_property
    def _areas(self) -> dict[int, Share]:
        """The event, or else each class against the rest, provided that the rows have both sides."""
        judged = range(len(self.classes)) if self.event is None else [self.event]
        return {k: area_under_roc(self._probability[:, k], self.codes == k, self.unit) for k in judged}

    def scores(self) -> pd.Series:
        """The means of the row scores, the calibration error and the AUC."""
        means = row_scores(self.log_probability, self.codes).mean()
        means["calibration_error"] = calibration.calibration_error(self.reliability())
        means["auc"] = average(list(self._areas.values())).value
        return means

    def performance(self) -> pd.DataFrame:
        right = self._predicted == self.codes
        overall = {
            "accuracy": share_of(right, np.ones_like(right), self.unit),
            "balanced_accuracy": average([share_of(right, self.codes == k, self.unit) for k in np.unique(self.codes)]),
            "auc": average(list(self._areas.values())),
        }
        records: list[tuple[Any, ...]] = [(name, None, *share.with_interval()) for name, share in overall.items()]
        for k, area in self._areas.items():
            actual, called = self.codes == k, self._predicted == k
            own = {"auc": area} if self.event is None else {}
            own |= {
                "sensitivity": share_of(called, actual, self.unit),
                "specificity": share_of(~called, ~actual, self.unit),
                "positive_predictive_value": share_of(actual, called, self.unit),
                "negative_predictive_value": share_of(~actual, ~called, self.unit),
            }
            records += [(name, self.classes[k], *share.with_interval()) for name, share in own.items()]
        if (event := self.event) is not None:
            log_odds = self.log_probability[:, event] - self.log_probability[:, 1 - event]
            line = calibration.calibration_line(log_odds, self.codes == event, self.unit)
            records += [(f"calibration_{name}", self.classes[event], *found) for name, found in line.items()]
        table = pd.DataFrame(records, columns=["measure", "label", "value", *_INTERVAL], dtype=object)
        return table.astype({"measure": str} | dict.fromkeys(["value", *_INTERVAL], float))

    def confusion(self) -> pd.DataFrame:
        count, records = len(self.classes), []
        rows = np.bincount(self.codes * count + self._predicted, minlength=count**2).reshape(count, count)
        for k, j in np.argwhere(rows >= (count > _MOST_CLASSES_IN_FULL)):
            share = share_of(self._predicted == j, self.codes == k, self.unit)
            records.append((self.classes[k], self.classes[j], rows[k, j], *share.with_interval()))
        return pd.DataFrame(records, columns=["label", "prediction", "rows", "share", *_INTERVAL])

    def roc(self) -> pd.DataFrame:
        def curve(actual: Mask, risk: Floats) -> dict[str, Floats]:
            false, true, threshold = roc_curve(actual, risk)
            return {"threshold": np.minimum(threshold, 1.0), "false_positive_rate": false, "sensitivity": true}

        return self._curves(curve)

    def precision_recall(self) -> pd.DataFrame:
        def curve(actual: Mask, risk: Floats) -> dict[str, Floats]:
            precision, recall, threshold = precision_recall_curve(actual, risk, drop_intermediate=True)
            return {"threshold": np.append(threshold, 1.0)[::-1], "recall": recall[::-1], "precision": precision[::-1]}

        return self._curves(curve)

    def _curves(self, curve: Any) -> pd.DataFrame:
        tables = []
        for k in (k for k, area in self._areas.items() if not np.isnan(area.value)):
            points = pd.DataFrame(curve(self.codes == k, self._probability[:, k]))
            points.insert(0, "label", self.classes[[k] * len(points)])
            tables.append(points.iloc[np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))])
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def reliability(self) -> pd.DataFrame:
        return calibration.reliability(self.log_probability, self.codes, self.repeats)

    def risk_coverage(self) -> pd.DataFrame:
        return calibration.risk_coverage(self.log_probability, self.codes)

    def event_calibration(self) -> pd.DataFrame:
        if self.event is None:
            return pd.DataFrame()
        return calibration.by_risk(self._probability[:, self.event], self.codes == self.event, self.unit)

    def net_benefit(self, treated_by_risk: bool = True) -> Floats:
        """At each of ``THRESHOLDS`` t: true positives less t / (1 − t) false positives, for each row."""
        risk = self._probability[:, self.event] if treated_by_risk else np.ones(len(self.codes))
        true, false = (
            side.sum() - np.searchsorted(np.sort(risk[side]), THRESHOLDS)
            for side in (self.codes == self.event, self.codes != self.event)
        )
        return (true - false * THRESHOLDS / (1 - THRESHOLDS)) / len(risk)

    def set_coverage(self, sets: Mask) -> pd.DataFrame:
        """How often the (rows, K) ``sets`` hold the true class, and their mean size: in all, and by class."""
        covered, size = sets[np.arange(len(sets)), self.codes], sets.sum(axis=1)
        parts = [(ALL_CLASSES, self.codes >= 0), *((self.classes[k], self.codes == k) for k in np.unique(self.codes))]
        records = [
            (label, rows.sum(), *share_of(covered, rows, self.unit).with_interval(), size[rows].mean())
            for label, rows in parts
        ]
        return pd.DataFrame(records, columns=["label", "rows", "coverage", *_INTERVAL, "size"])
