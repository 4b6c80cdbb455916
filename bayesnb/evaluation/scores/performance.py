"""What a reviewer asks of one classifier's predictions: its errors by class, with intervals, and its curves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.evaluation.scores import calibration, curves
from bayesnb.evaluation.scores.calibration_line import CalibrationLine
from bayesnb.evaluation.scores.scoring import row_scores
from bayesnb.evaluation.scores.shares import Share, area_under_roc, average, fold_weights, share_of

ALL_CLASSES = "(all)"
COVERAGE = 0.9  # Of the prediction sets that are judged.
_INTERVAL = ["lower", "upper"]
_MOST_CLASSES_IN_FULL = 30  # Of more, a confusion matrix keeps only the cells that have rows.


@dataclass(frozen=True)
class Target:
    """What is predicted. ``order`` is the one in which people list the classes, as their positions.

    Of two classes, ``event`` is the position of the one whose risk is of interest, and it is called from a risk of
    ``cutoff``. Without one, a row is called by its most probable class.
    """

    classes: NDArray[Any]
    order: tuple[int, ...]
    event: int | None = None
    cutoff: float | None = None
    name: str | None = None

    @property
    def positive(self) -> Any:
        return None if self.event is None else self.classes.tolist()[self.event]

    @property
    def judged(self) -> tuple[int, ...]:
        """The event, or else each class against the rest."""
        return self.order if self.event is None else (self.event,)

    def called(self, probability: Floats) -> Integers:
        if self.event is None or self.cutoff is None:
            return probability.argmax(axis=1)
        return np.where(probability[:, self.event] >= self.cutoff, self.event, 1 - self.event)


@dataclass(frozen=True)
class Scored:
    """(rows, K) log probabilities beside the rows' true classes.

    Rows of one ``unit`` are not independent: they are a group, or one row scored ``repeats`` times. Rows of one
    ``fold`` were predicted by the same fit.
    """

    log_probability: Floats
    codes: Integers
    unit: Integers
    target: Target
    fold: Integers | None = None
    repeats: float = 1.0

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def shares(self) -> Floats:
        """(K,): of each class among these rows."""
        return np.bincount(self.codes, minlength=len(self.target.classes)) / len(self)

    @cached_property
    def _probability(self) -> Floats:
        return np.exp(self.log_probability)

    @cached_property
    def called(self) -> Integers:
        return self.target.called(self._probability)

    @cached_property
    def by_row(self) -> pd.DataFrame:
        return row_scores(self.log_probability, self.codes, self.called)

    def _ranked_within(self, k: int) -> Integers:
        """Fits differ in their base rates, so one fit's risks do not rank against another's. Only where most rows of
        a class have no other class in their fold, as when each row is a fold, are all ranked together."""
        actual = self.codes == k
        if self.fold is not None and actual.any():
            mixed = np.isin(self.fold, list(fold_weights(actual, self.fold)))
            if mixed[actual].mean() >= 0.5:
                return self.fold
        return np.zeros(len(self), dtype=int)

    @property
    def ranks_within_folds(self) -> bool:
        return any(self._ranked_within(k).any() for k in self.target.judged)

    @cached_property
    def _log_odds(self) -> Floats:
        """(rows, K). The likeliest class's come from the others' probabilities, since its own may round to 1."""
        logs = self.log_probability
        likeliest = np.arange(logs.shape[1]) == logs.argmax(axis=1)[:, None]
        others = np.logaddexp.reduce(np.where(likeliest, -np.inf, logs), axis=1, keepdims=True)
        return logs - np.where(likeliest, others, np.log1p(-np.minimum(self._probability, 0.5)))

    @cached_property
    def _areas(self) -> dict[int, Share]:
        return {
            k: area_under_roc(self._probability[:, k], self.codes == k, self.unit, self._ranked_within(k))
            for k in self.target.judged
        }

    @property
    def auc(self) -> Share:
        return average(list(self._areas.values()))

    @property
    def accuracy(self) -> Share:
        return share_of(self.called == self.codes, np.ones(len(self), dtype=bool), self.unit)

    @cached_property
    def lines(self) -> dict[int, CalibrationLine]:
        return {k: CalibrationLine.of(self._log_odds[:, k], self.codes == k, self.unit) for k in self.target.judged}

    def calibration(self, tests: int = 1) -> str:
        """One class can fail it, and it is "unchecked" only if all are. So many other ``tests`` share its level."""
        outcomes = {line.outcome(tests * len(self.lines)) for line in self.lines.values()}
        return next(each for each in ("miscalibrated", "calibrated", "unchecked") if each in outcomes)

    def calibration_summary(self) -> list[dict[str, Any]]:
        """The figures of the test, for each judged class."""
        return [
            {
                "label": self.target.classes[k],
                "events": round(np.sum(self.codes == k) / self.repeats),
                "mean_risk": line.mean_risk,
                "observed": line.observed,
                "p_value": line.p_value,
            }
            for k, line in self.lines.items()
        ]

    def scores(self) -> pd.Series:
        """The means of the row scores, the calibration error and the AUC."""
        means = self.by_row.mean()
        means["calibration_error"] = calibration.calibration_error(self.reliability())
        means["auc"] = self.auc.value
        return means

    def rates(self, k: int) -> dict[str, Share]:
        """Of one class against the rest."""
        actual = self.codes == k
        called = self.called == k
        return {
            "sensitivity": share_of(called, actual, self.unit),
            "specificity": share_of(~called, ~actual, self.unit),
            "positive_predictive_value": share_of(actual, called, self.unit),
            "negative_predictive_value": share_of(~actual, ~called, self.unit),
        }

    def performance(self) -> pd.DataFrame:
        recalls = [share_of(self.called == k, self.codes == k, self.unit) for k in np.unique(self.codes)]
        overall = {"accuracy": self.accuracy, "balanced_accuracy": average(recalls), "auc": self.auc}
        records: list[tuple[Any, ...]] = [(name, None, *share.with_interval()) for name, share in overall.items()]
        for k, line in self.lines.items():
            label = self.target.classes[k]
            shares = ({"auc": self._areas[k]} if self.target.event is None else {}) | self.rates(k)
            records += [(name, label, *share.with_interval()) for name, share in shares.items()]
            records += [("calibration_slope", label, *line.slope), ("calibration_intercept", label, *line.intercept)]
        table = pd.DataFrame(records, columns=["measure", "label", "value", *_INTERVAL], dtype=object)
        return table.astype({"measure": str} | dict.fromkeys(["value", *_INTERVAL], float))

    def confusion(self) -> pd.DataFrame:
        classes = self.target.classes
        order = np.array(self.target.order)
        rows = np.zeros((len(classes), len(classes)), dtype=int)
        np.add.at(rows, (self.codes, self.called), 1)
        fewest = 1 if len(classes) > _MOST_CLASSES_IN_FULL else 0
        records = []
        for k, j in order[np.argwhere(rows[np.ix_(order, order)] >= fewest)]:
            share = share_of(self.called == j, self.codes == k, self.unit)
            records.append((classes[k], classes[j], rows[k, j], *share.with_interval()))
        return pd.DataFrame(records, columns=["label", "prediction", "rows", "share", *_INTERVAL])

    def roc(self) -> pd.DataFrame:
        return self._by_class(lambda k: curves.roc(self._probability[:, k], self.codes == k, self._ranked_within(k)))

    def precision_recall(self) -> pd.DataFrame:
        return self._by_class(lambda k: curves.precision_recall(self._probability[:, k], self.codes == k))

    def event_calibration(self) -> pd.DataFrame:
        return self._by_class(
            lambda k: calibration.by_risk(self._probability[:, k], self.codes == k, self.unit, self.repeats)
        )

    def _by_class(self, curve: Callable[[int], pd.DataFrame]) -> pd.DataFrame:
        """The curves of the judged classes, provided that the rows have both sides."""
        tables = []
        for k in self.target.judged:
            if 0 < self.shares[k] < 1:
                points = curve(k)
                points.insert(0, "label", self.target.classes[[k] * len(points)])
                tables.append(points)
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def reliability(self) -> pd.DataFrame:
        return calibration.reliability(self.log_probability, self.codes, self.repeats)

    def risk_coverage(self) -> pd.DataFrame:
        return calibration.risk_coverage(self.log_probability, self.codes)

    def net_benefit(self, treat_all: bool = False) -> pd.Series:
        """Of acting on the event's risk, or on every row, by threshold."""
        event = self.codes == self.target.event
        risk = np.ones(len(self)) if treat_all else self._probability[:, self.target.event]
        thresholds = curves.thresholds(event, self.target.cutoff)
        return pd.Series(curves.net_benefit(risk, event, thresholds), pd.Index(thresholds, name="threshold"))

    def set_coverage(self, sets: Mask) -> pd.DataFrame:
        """How often the (rows, K) ``sets`` hold the true class, and their mean size: in all, and by class."""
        covered = sets[np.arange(len(sets)), self.codes]
        parts = [(ALL_CLASSES, np.ones(len(self), dtype=bool))]
        parts += [(self.target.classes[k], self.codes == k) for k in self.target.order if self.shares[k]]
        records = [
            (label, rows.sum(), *share_of(covered, rows, self.unit).with_interval(), sets[rows].sum(axis=1).mean())
            for label, rows in parts
        ]
        return pd.DataFrame(records, columns=["label", "rows", "coverage", *_INTERVAL, "size"])
