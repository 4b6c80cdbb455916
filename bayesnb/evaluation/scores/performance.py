"""One classifier's predictions beside the true classes: its scores, errors and curves, overall and by subgroup."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.core.wording import RANKED
from bayesnb.evaluation.scores import Design, curves, row_scores
from bayesnb.evaluation.scores.calibration import CalibrationLine
from bayesnb.evaluation.scores.shares import Share, area_under_roc, average, fold_weights, share_of
from bayesnb.model.decisions import called

ALL_CLASSES = "(all)"
COVERAGE = 0.9  # The coverage that is asked of prediction sets.
_INTERVAL = ["lower", "upper"]
_MOST_CLASSES_IN_FULL = 30  # With more, a confusion matrix keeps only the cells that have rows.


class Response(NamedTuple):
    """The variable that is predicted. ``order`` has the positions of its classes as people would list them.

    For two classes, ``event`` is the position of the one whose risk is of interest, and it is predicted from a risk of
    ``cutoff``. Without a cutoff, the most probable class is predicted.
    """

    classes: NDArray[Any]
    order: tuple[int, ...]
    event: int | None = None
    cutoff: float | None = None
    name: str | None = None
    is_ordered: bool = False  # Whether the user said that the classes have that order.

    @property
    def positive(self) -> Any:
        return None if self.event is None else self.classes.tolist()[self.event]

    @property
    def judged(self) -> tuple[int, ...]:
        """The classes that are each judged against the rest: the event, or else all of them."""
        return self.order if self.event is None else (self.event,)

    def decide(self, probability: Floats) -> Integers:
        return called(probability.T, self.event, self.cutoff)


@dataclass(frozen=True)
class ScoredRows:
    """(rows, K) log probabilities beside the rows' true classes.

    Rows of one ``unit`` are not independent: they are a group, or one row scored ``repeats`` times. Rows of one
    ``fold`` were predicted by the same fit.
    """

    log_probability: Floats
    codes: Integers
    unit: Integers
    response: Response
    fold: Integers | None = None
    repeats: float = 1.0

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def design(self) -> Design:
        """The design of one fixed model's scores, in which only the units vary."""
        return Design(self.unit, self.unit, overlap=0.0)

    @property
    def shares(self) -> Floats:
        """(K,): each class's share of these rows."""
        return np.bincount(self.codes, minlength=len(self.response.classes)) / len(self)

    @cached_property
    def probability(self) -> Floats:
        return np.exp(self.log_probability)

    @cached_property
    def decisions(self) -> Integers:
        return self.response.decide(self.probability)

    @cached_property
    def by_row(self) -> pd.DataFrame:
        scores, order = row_scores(self.log_probability, self.codes, self.decisions), list(self.response.order)
        if self.response.is_ordered:  # The Brier score of the cumulative probabilities, averaged over the cut points.
            residual = self.probability[:, order] - (self.codes[:, None] == order)
            scores[RANKED] = np.mean(residual.cumsum(axis=1)[:, :-1] ** 2, axis=1)
        return scores

    def _ranked_within(self, k: int) -> Integers:
        """Number the sets of rows within which the risks of class k are ranked.

        Those are the folds, since each fold's fit has its own base rate. All rows are ranked together only if most
        rows of the class have no other class in their fold, as in leave-one-out.
        """
        actual = self.codes == k
        if self.fold is not None and actual.any():
            mixed = np.isin(self.fold, list(fold_weights(actual, self.fold)))
            if mixed[actual].mean() >= 0.5:
                return self.fold
        return np.zeros(len(self), dtype=int)

    @property
    def ranks_within_folds(self) -> bool:
        return any(self._ranked_within(k).any() for k in self.response.judged)

    @cached_property
    def _log_odds(self) -> Floats:
        """(rows, K). For the likeliest class, 1 − p is summed from the other classes, since p may round to 1."""
        logs = self.log_probability
        likeliest = np.arange(logs.shape[1]) == logs.argmax(axis=1)[:, None]
        others = np.logaddexp.reduce(np.where(likeliest, -np.inf, logs), axis=1, keepdims=True)
        return logs - np.where(likeliest, others, np.log1p(-np.minimum(self.probability, 0.5)))

    @cached_property
    def _areas(self) -> dict[int, Share]:
        return {
            k: area_under_roc(self.probability[:, k], self.codes == k, self.unit, self._ranked_within(k))
            for k in self.response.judged
        }

    @property
    def auc(self) -> Share:
        return average(list(self._areas.values()))

    @property
    def accuracy(self) -> Share:
        return share_of(self.decisions == self.codes, self.unit)

    @cached_property
    def lines(self) -> dict[int, CalibrationLine]:
        return {k: CalibrationLine.of(self._log_odds[:, k], self.codes == k, self.unit) for k in self.response.judged}

    def calibration(self, tests: int = 1) -> str:
        """The worst outcome among the classes that can be checked. So many ``tests`` like this share its level."""
        outcomes = {line.outcome(tests * len(self.lines)) for line in self.lines.values()}
        return next(each for each in ("miscalibrated", "calibrated", "unchecked") if each in outcomes)

    def calibration_summary(self) -> list[dict[str, Any]]:
        """The figures of the test of calibration, for each judged class."""
        return [
            {
                "label": self.response.classes[k],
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
        means["calibration_error"] = curves.calibration_error(self.reliability())
        means["auc"] = self.auc.value
        return means

    def rates(self, k: int) -> dict[str, Share]:
        """The rates of correct decisions for class k against the rest."""
        actual, predicted = self.codes == k, self.decisions == k
        among = {
            "sensitivity": actual,
            "specificity": ~actual,
            "positive_predictive_value": predicted,
            "negative_predictive_value": ~predicted,
        }
        return {name: share_of(actual == predicted, self.unit, rows) for name, rows in among.items()}

    def performance(self) -> pd.DataFrame:
        recalls = [share_of(self.decisions == k, self.unit, self.codes == k) for k in np.unique(self.codes)]
        overall = {"accuracy": self.accuracy, "balanced_accuracy": average(recalls), "auc": self.auc}
        records: list[tuple[Any, ...]] = [(name, None, *share.with_interval()) for name, share in overall.items()]
        for k, line in self.lines.items():
            label = self.response.classes[k]
            shares = ({"auc": self._areas[k]} if self.response.event is None else {}) | self.rates(k)
            records += [(name, label, *share.with_interval()) for name, share in shares.items()]
            records += [("calibration_slope", label, *line.slope), ("calibration_intercept", label, *line.intercept)]
        table = pd.DataFrame(records, columns=["measure", "label", "value", *_INTERVAL], dtype=object)
        return table.astype({"measure": str} | dict.fromkeys(["value", *_INTERVAL], float))

    def confusion(self) -> pd.DataFrame:
        classes = self.response.classes
        order = np.array(self.response.order)
        rows = np.zeros((len(classes), len(classes)), dtype=int)
        np.add.at(rows, (self.codes, self.decisions), 1)
        fewest = 1 if len(classes) > _MOST_CLASSES_IN_FULL else 0
        records = []
        for k, j in order[np.argwhere(rows[np.ix_(order, order)] >= fewest)]:
            share = share_of(self.decisions == j, self.unit, self.codes == k)
            records.append((classes[k], classes[j], rows[k, j], *share.with_interval()))
        return pd.DataFrame(records, columns=["label", "prediction", "rows", "share", *_INTERVAL])

    def roc(self) -> pd.DataFrame:
        return self._by_class(lambda risk, event, k: curves.roc(risk, event, self._ranked_within(k)))

    def precision_recall(self) -> pd.DataFrame:
        return self._by_class(lambda risk, event, _: curves.precision_recall(risk, event))

    def event_calibration(self) -> pd.DataFrame:
        return self._by_class(lambda risk, event, _: curves.by_risk(risk, event, self.unit, self.repeats))

    def _by_class(self, curve: Callable[[Floats, Mask, int], pd.DataFrame]) -> pd.DataFrame:
        """A curve for each judged class that holds some of the rows, but not all."""
        tables = []
        for k in self.response.judged:
            if 0 < self.shares[k] < 1:
                points = curve(self.probability[:, k], self.codes == k, k)
                points.insert(0, "label", self.response.classes[[k] * len(points)])
                tables.append(points)
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def reliability(self) -> pd.DataFrame:
        return curves.reliability(self.log_probability, self.codes, self.repeats)

    def risk_coverage(self) -> pd.DataFrame:
        return curves.risk_coverage(self.log_probability, self.codes)

    def net_benefit(self, treat_all: bool = False) -> pd.DataFrame:
        """The net benefit of treating the rows whose risk reaches each threshold, or of treating them all."""
        event = self.response.event
        risk = np.ones(len(self)) if treat_all else self.probability[:, event]
        return curves.net_benefit(risk, self.codes == event, self.response.cutoff)

    def set_coverage(self, sets: Mask) -> pd.DataFrame:
        """How often the (rows, K) ``sets`` hold the true class, and their mean size, overall and by class."""
        covered = sets[np.arange(len(sets)), self.codes]
        parts = [(ALL_CLASSES, np.ones(len(self), dtype=bool))]
        parts += [(self.response.classes[k], self.codes == k) for k in self.response.order if self.shares[k]]
        records = [
            (label, rows.sum(), *share_of(covered, self.unit, rows).with_interval(), sets[rows].sum(axis=1).mean())
            for label, rows in parts
        ]
        return pd.DataFrame(records, columns=["label", "rows", "coverage", *_INTERVAL, "size"])

    def by_subgroup(self, subgroup: pd.Categorical, row: Integers) -> pd.DataFrame:
        """Scores and calibration in each subgroup, given each row's ``subgroup`` and its position in the table.

        A subgroup's part of a fold is too small to rank within, so its rows are ranked together. If a subgroup is a
        single group, such as a site that was held out whole, its rows are the independent units.
        """
        subgroup = subgroup.remove_unused_categories()
        count = len(subgroup.categories)
        records = []
        for members in subgroup.codes == np.arange(count)[:, None]:
            unit = np.unique((self.unit if np.ptp(self.unit[members]) else row)[members], return_inverse=True)[1]
            part = replace(
                self, log_probability=self.log_probability[members], codes=self.codes[members], unit=unit, fold=None
            )
            records.append(part._as_subgroup() | {"calibration": part.calibration(tests=count)})
        table = pd.DataFrame(records, pd.Index(subgroup.categories, name="subgroup"))
        if self.calibration() == "miscalibrated" and "miscalibrated" not in set(table["calibration"]):
            table["calibration"] = (
                "unchecked"  # The whole is miscalibrated, so the parts only lack the rows to show it.
            )
        return table

    def _as_subgroup(self) -> dict[str, Any]:
        record: dict[str, Any] = {"rows": round(len(self) / self.repeats)}
        estimates = {"auc": self.auc.with_interval(), "accuracy": self.accuracy.with_interval()}
        for name in ("log_loss", "brier"):
            mean = self.by_row[name].mean()
            margin = self.design.margin(self.by_row[name]) if self.units > 1 and np.isfinite(mean) else np.nan
            estimates[name] = mean, np.maximum(mean - margin, 0.0), mean + margin
        if (event := self.response.event) is not None:
            line, happened = self.lines[event], self.codes == event
            record |= {"events": round(happened.sum() / self.repeats), "mean_risk": line.mean_risk}
            estimates["observed"] = share_of(happened, self.unit).with_interval()
            estimates |= {name: self.rates(event)[name].with_interval() for name in ("sensitivity", "specificity")}
            estimates |= {"calibration_slope": line.slope, "calibration_intercept": line.intercept}
        for name, (value, lower, upper) in estimates.items():
            record |= {name: value, f"{name}_lower": lower, f"{name}_upper": upper}
        return record
