"""What a comparison and an assessment share: a verdict, and the tables of how well classifiers predict."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.evaluation.scores.performance import THRESHOLDS, TREAT_ALL, TREAT_NONE, Scored
from bayesnb.evaluation.verdict.provenance import strict, versions
from bayesnb.evaluation.verdict.sentences import Finding

_OF_PREDICTIONS = ("performance", "confusion", "roc", "precision_recall", "event_calibration", "decision_curve")


class Findings(ABC):
    """A table that does not apply, as to rows without labels or to more than two classes, is empty.

    Attributes
    ----------
    positive : the label of the event, where there are two classes
    outcome : the name of ``y``, if it has one
    source : where the rows came from, for a report's heading; yours to set
    """

    positive: Any
    outcome: str | None
    source: str | None = None
    prediction_sets: pd.DataFrame

    @property
    @abstractmethod
    def ok(self) -> bool:
        """Whether every fit passed the sampler's diagnostics."""

    @property
    @abstractmethod
    def methods(self) -> str:
        """A paragraph for a paper, on what was fitted and how it was judged."""

    @abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every result as a data frame, by the name that ``export`` gives its files."""

    @property
    @abstractmethod
    def _scored(self) -> dict[str, Scored]:
        """The predictions of each classifier whose curves are wanted, the one under study first."""

    @abstractmethod
    def _for_each(self, tabulate: Callable[[Scored], pd.DataFrame], rivals: bool = True) -> pd.DataFrame: ...

    @property
    @abstractmethod
    def _absorbed(self) -> bool: ...

    @abstractmethod
    def _arviz_tree(self) -> Any: ...

    @abstractmethod
    def _judge(self) -> list[Finding]: ...

    @abstractmethod
    def _figures_of_merit(self) -> dict[str, Any]: ...

    @cached_property
    def findings(self) -> list[Finding]:
        """The verdict's sentences, each with its ``topic``, ``outcome`` and ``remedy``."""
        return self._judge()

    @property
    def verdict(self) -> list[str]:
        """A few plain sentences: did sampling work, does the model fit, how well it predicts, what to do next."""
        return [finding.sentence for finding in self.findings]

    @cached_property
    def performance(self) -> pd.DataFrame:
        """Accuracy, AUC, sensitivity, specificity, predictive values and calibration, with 95% intervals."""
        return self._for_each(Scored.performance)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """The rows of each true class that got each prediction, and their share of it with a 95% interval."""
        return next((scored.confusion() for scored in self._scored.values()), pd.DataFrame())

    @cached_property
    def roc(self) -> pd.DataFrame:
        """Sensitivity against the false positive rate: of the event, or of each class against the rest."""
        return self._for_each(Scored.roc, rivals=self.positive is not None)

    @cached_property
    def precision_recall(self) -> pd.DataFrame:
        """Precision against recall, likewise."""
        return self._for_each(Scored.precision_recall, rivals=self.positive is not None)

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """Accuracy against confidence, in bins."""
        return self._for_each(Scored.reliability)

    @cached_property
    def risk_coverage(self) -> pd.DataFrame:
        """The error rate among the most confident rows, against their share."""
        return self._for_each(Scored.risk_coverage)

    @cached_property
    def event_calibration(self) -> pd.DataFrame:
        """The observed share of events against their predicted risk, in bins."""
        return self._for_each(Scored.event_calibration)

    @cached_property
    def decision_curve(self) -> pd.DataFrame:
        """The net benefit of treating the rows whose risk reaches each threshold, beside treating all or none."""
        if self.positive is None or not self._scored:
            return pd.DataFrame()
        curves = {name: scored.net_benefit() for name, scored in self._scored.items()}
        curves[TREAT_ALL] = next(iter(self._scored.values())).net_benefit(treated_by_risk=False)
        curves[TREAT_NONE] = np.zeros(len(THRESHOLDS))
        table = pd.DataFrame(curves).assign(threshold=THRESHOLDS)
        return table.melt("threshold", var_name="classifier", value_name="net_benefit").iloc[:, [1, 0, 2]]

    def _tables(self, *more: str) -> dict[str, pd.DataFrame]:
        found = {name: getattr(self, name) for name in (*_OF_PREDICTIONS, "reliability", "risk_coverage", *more)}
        return {name: table for name, table in found.items() if table is not None and len(table)}

    def summary(self) -> dict[str, Any]:
        """Every headline number, as strict JSON: an infinite number is ``"inf"``, and an undefined one ``None``."""
        outcomes = {finding.topic: finding.outcome for finding in self.findings if finding.outcome}
        opening = {"ok": self.ok, "verdict": self.verdict, "outcomes": outcomes}
        own = next((scored.performance().to_dict("records") for scored in self._scored.values()), None)
        closing = {"positive": self.positive, "performance": own, "methods": self.methods, "versions": versions()}
        figures = self._figures_of_merit() | {"prediction_sets": self.prediction_sets.to_dict("records")}
        figures["model_fit"] = figures["model_fit"] and figures["model_fit"] | {"absorbed": self._absorbed}
        return dict(strict(opening | figures | closing))

    def __repr__(self) -> str:
        return "\n".join(self.verdict)
