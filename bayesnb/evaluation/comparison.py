"""The Bayesian classifier against the plug-in one and other rivals, on the same folds."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.core.errors import counted
from bayesnb.core.wording import ALONE, BASE_RATE, BAYESIAN, LABELLED_ONLY, PLUG_IN, REGULARISED, VARIANTS
from bayesnb.evaluation.assessment import Assessment, fit_table
from bayesnb.evaluation.checks import Checks
from bayesnb.evaluation.predicted import Predicted
from bayesnb.evaluation.runner import CrossValidation
from bayesnb.evaluation.scores import Design
from bayesnb.evaluation.scores.performance import Response, ScoredRows
from bayesnb.evaluation.study import Study
from bayesnb.evaluation.study.verdict import on_learning_curves
from bayesnb.evaluation.verdict import Finding, methods


class Comparison(Assessment):
    """What ``compare`` found: an assessment of the Bayesian classifier, fitted to all rows, in which every score and
    probability is cross-validated and has its rivals beside it.

    Attributes
    ----------
    failures : {classifier: why it could not be fitted}
    study : with ``learning_curves``, the study of one table behind them; otherwise ``None``
    ranking : a data frame if it was asked for, and otherwise ``None``
    """

    kind = "comparison"
    name = BAYESIAN
    _TABLES = (
        *Assessment._TABLES,
        *("fold_scores", "gains", "probabilities", "disagreements", "fold_diagnostics"),
        *("learning_curves", "forecast", "ranking"),
    )

    def __init__(
        self,
        model: BayesianClassifier,
        validation: CrossValidation,
        response: Response,
        checks: Checks,
        notes: list[str],
        study: Study | None,
        ranking: pd.DataFrame | None,
        settings: dict[str, Any],
    ) -> None:
        self.failures, self.study, self.ranking = validation.failures, study, ranking
        self._validation, self._settings = validation, settings
        scored = {name: validation.joined(name) for name in validation.results[0] if name not in self.failures}
        super().__init__(model, validation.data, response, checks, notes)
        self._scored = {name: self._score(each) for name, each in scored.items()}

    @cached_property
    def _design(self) -> Design:
        validation = self._validation
        return Design(validation.fold_of_row, self._data.units(validation.rows), validation.overlap)

    def _predict(self) -> Predicted:
        return Predicted.of(self._validation, BAYESIAN)

    @cached_property
    def assessment(self) -> Assessment:
        """What ``assess`` finds of the classifier that was fitted to all rows, on those rows."""
        return Assessment(self.model, self._data, self._response, self._checks, self.notes)

    @property
    def ok(self) -> bool:
        """Whether every fit passed the sampler's diagnostics."""
        ranked = self.ranking is None or self.ranking["sampling_ok"].dropna().all()
        return bool(super().ok and ranked and (self.study is None or self.study.ok))

    @property
    def learning_curves(self) -> pd.DataFrame | None:
        """Each classifier's mean scores at each number of ``training_rows``, if they were asked for."""
        return self.study and self.study.learning_curves.drop(columns="table").rename(columns={"rows": "training_rows"})

    @property
    def forecast(self) -> pd.DataFrame | None:
        """With learning curves: the log loss to expect from two, four and ten times the rows."""
        return self.study and self.study.forecast.drop(columns="table")

    @property
    def fold_scores(self) -> pd.DataFrame:
        """The scores of each classifier in each fold."""
        means = {name: each.by_row.groupby(each.fold).mean() for name, each in self._scored.items()}
        return pd.concat(means, names=["classifier", "fold"]).reset_index()

    @property
    def _steps(self) -> dict[str, tuple[str, str]]:
        """For each part of the Bayesian classifier, the classifiers with it and without it."""
        steps = {}
        semi_supervised = LABELLED_ONLY in self._scored
        if self.plug_in_rival:
            steps["posterior"] = (ALONE, self.plug_in_rival)
        if self.pooled:
            steps["pooling"] = (LABELLED_ONLY if semi_supervised else BAYESIAN, ALONE)
        if semi_supervised:
            steps["unlabelled"] = (BAYESIAN, LABELLED_ONLY)
        return steps

    @cached_property
    def gains(self) -> pd.DataFrame:
        """The steps from the plug-in classifier to ours, each as a ``difference``: ``first`` less ``second``."""
        found = {(step, *pair): self.difference(*pair) for step, pair in self._steps.items()}
        return pd.concat(found, names=["step", "first", "second"]).reset_index() if found else pd.DataFrame()

    @cached_property
    def prediction_sets(self) -> pd.DataFrame:
        """The coverage and size of the Bayesian classifier's 90% prediction sets, overall and by class."""
        return self._scored[BAYESIAN].set_coverage(self._validation.joined(BAYESIAN, "sets"))

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """A row for each held-out row and class: each classifier's probability, and the Bayesian 90% interval."""
        data, classes = self._data, self._data.classes
        rows, folds = (np.repeat(each, len(classes)) for each in (self._validation.rows, self._design.fold))
        lower, upper = self._validation.joined(BAYESIAN, "interval").reshape(-1, 2).T
        return pd.DataFrame(
            {"row": data.row_names[rows], "fold": folds, "label": classes[data.codes[rows]]}
            | {"class": np.resize(classes, len(rows))}
            | {name: each.probability.ravel() for name, each in self._scored.items()}
            | {"lower": lower, "upper": upper}
        )

    @property
    def plug_in_rival(self) -> str | None:
        """The name of the exact plug-in classifier or, if that could not be fitted, of the regularised one."""
        return next((name for name in (PLUG_IN, REGULARISED) if name in self._scored), None)

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """For each row, the class whose plug-in and Bayesian probabilities differ most, the largest first."""
        if self.plug_in_rival is None:
            return pd.DataFrame()
        table = self.probabilities[["row", "label", "class", self.plug_in_rival, BAYESIAN, "lower", "upper"]]
        table = table.assign(difference=(table[self.plug_in_rival] - table[BAYESIAN]).abs())
        # Two classes often differ by the same amount. The row's own class is then the more informative.
        preference = table["difference"] * np.where(table["label"] == table["class"], 1.05, 1.0)
        widest = preference.groupby(table.index // len(self._data.classes)).idxmax()
        return table.loc[widest].sort_values("difference", ascending=False, kind="stable", ignore_index=True)

    @property
    def _fold_diagnoses(self) -> dict[str, Diagnosis]:
        return {
            f"fold {number}" if name == BAYESIAN else f"fold {number} ({name})": each.diagnosis
            for number, results in enumerate(self._validation.results, start=1)
            for name, each in results.items()
            if each.diagnosis and name != ALONE
        }

    @cached_property
    def fold_diagnostics(self) -> pd.DataFrame:
        """The sampler's diagnostics of every Bayesian fit to a fold."""
        return fit_table(self._fold_diagnoses)

    def _on_base_rate(self, own: ScoredRows) -> Finding:
        return self._contest(BAYESIAN, BASE_RATE).on_base_rate(own, "the base rate")

    def _on_plug_in(self) -> Finding:
        """The stated model is judged. Advice is given only if the pooled classifier has the same standing."""
        if PLUG_IN in self.failures:
            opening = "The plug-in classifier cannot be fitted to these data, while the Bayesian one can."
            reason = self.failures[PLUG_IN].partition(" Set shrinkage")[0]
            return Finding("plug_in", "no plug-in fit", f"{opening} {reason}")
        alone = self._contest(ALONE, PLUG_IN)
        remedies = {}
        if alone.standing == self._contest(BAYESIAN, PLUG_IN).standing:
            remedies = {
                "worse": "Prefer the plug-in classifier here, or try another prior.",
                "level": "The plug-in classifier is enough, unless you need credible intervals.",
            }
        subject = "The posterior, without pooling," if self.pooled else "The Bayesian classifier"
        return alone.finding("plug_in", subject, "the plug-in fit", **remedies)

    def _on_rivals(self) -> list[Finding]:
        found = [self._on_plug_in()]
        wording = {
            "pooling": (
                "Pooling the evidence",
                "the posterior",
                "Set evidence='model', since the posterior predicts better here.",
            ),
            "unlabelled": (
                f"Learning from {counted(self._data.unlabelled_rows, 'unlabelled row')} too",
                "the labelled rows alone",
                "Leave semi_supervised off.",
            ),
        }
        for step, (first, second, remedy) in wording.items():
            if step in self._steps:
                found.append(self._contest(*self._steps[step]).finding(step, first, second, worse=remedy))
        others = self.scores.drop([*VARIANTS, PLUG_IN, BASE_RATE], errors="ignore")
        for best in others.sort_values(["log_loss", "brier"]).index[:1]:
            names = ("The Bayesian classifier", f"the best of the others, {best}")
            remedy = f"If you need only class probabilities, prefer {best}."
            finding = self._contest(BAYESIAN, best).finding("best_rival", *names, worse=remedy)
            found.append(finding._replace(urgent=finding.outcome == "worse"))
        return found + on_learning_curves(self.study) if self.study else found

    def _design_in_words(self) -> str:
        rivals = [name for name in self._scored if name not in VARIANTS]
        return methods.of_folds(self._validation, self._settings, rivals)

    def _headline_numbers(self) -> dict[str, Any]:
        numbers = super()._headline_numbers()
        return numbers | {
            "settings": numbers["settings"] | self._settings,
            "folds": len(self._validation.folds),
            "gains": self.gains,
            "failures": self.failures,
            "disagreements": self.disagreements.head(10),
            **{name: getattr(self, name) for name in ("fold_diagnostics", "learning_curves", "forecast", "ranking")},
        }
