"""The Bayesian classifier against the plug-in one and other rivals, on the same folds."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.errors import require_choice
from bayesnb.evaluation.assessment import Assessment, fit_table
from bayesnb.evaluation.findings import Findings
from bayesnb.evaluation.folds import learning_curves as learning
from bayesnb.evaluation.folds.cross_validation import CrossValidation
from bayesnb.evaluation.names import ALONE, BASE_RATE, BAYESIAN, LABELLED_ONLY, PLUG_IN, REGULARISED, VARIANTS
from bayesnb.evaluation.scores.performance import Scored
from bayesnb.evaluation.verdict import methods, sentences
from bayesnb.sampling.diagnosis import Diagnosis


class Comparison(Findings):
    """What ``compare`` found. Scores and probabilities are those of held-out rows.

    Attributes
    ----------
    model : the Bayesian classifier, fitted to all rows
    assessment : that model's checks, as from ``assess``
    pooled : whether that model pools evidence; if not, ``Bayesian`` is the model alone
    failures : {classifier: why it could not be fitted}
    learning_curves, ranking : data frames if they were asked for, and otherwise ``None``
    """

    def __init__(
        self,
        assessment: Assessment,
        whole: CrossValidation,
        smaller: list[CrossValidation],
        ranking: pd.DataFrame | None,
        settings: dict[str, Any],
    ) -> None:
        self.model, self.assessment, self.failures = assessment.model, assessment, whole.failures
        self.learning_curves = learning.curves([*smaller, whole]) if smaller else None
        self.ranking, self.pooled = ranking, assessment.pooled
        self.positive, self.outcome = assessment.positive, assessment.outcome
        self._whole, self._runs, self._settings = whole, [whole, *smaller], settings

    @property
    def ok(self) -> bool:
        ranked = self.ranking is None or self.ranking["sampling_ok"].dropna().all()
        return bool(self.assessment.ok and self.fold_diagnostics["ok"].all() and ranked)

    @cached_property
    def _all_scored(self) -> dict[str, Scored]:
        return self._whole.scored(self._whole.data.event)

    @property
    def _scored(self) -> dict[str, Scored]:
        """The base rate ranks no rows, so it has no curves."""
        return {name: scored for name, scored in self._all_scored.items() if name != BASE_RATE}

    def _for_each(self, tabulate: Callable[[Scored], pd.DataFrame], rivals: bool = True) -> pd.DataFrame:
        found = {name: tabulate(scored) for name, scored in self._scored.items() if rivals or name == BAYESIAN}
        if not len(found[BAYESIAN]):
            return pd.DataFrame()
        return pd.concat(found, names=["classifier"]).reset_index(0).reset_index(drop=True)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Log loss, Brier score, accuracy, calibration error and AUC, indexed by classifier."""
        return pd.DataFrame({name: each.scores() for name, each in self._all_scored.items()}).T.rename_axis(
            "classifier"
        )

    @property
    def fold_scores(self) -> pd.DataFrame:
        """The scores of each classifier in each fold."""
        return self._whole.fold_scores.reset_index()

    def difference(self, first: str, second: str) -> pd.DataFrame:
        """``first`` less ``second`` in each measure, with a 95% interval, and the outcome for ``first``."""
        for name in (first, second):
            require_choice("A classifier to compare", name, self.scores.index)
        return self._whole.differences(first, second)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The Bayesian classifier's ``difference`` from each rival."""
        found = {rival: self.difference(BAYESIAN, rival) for rival in self.scores.index.drop(BAYESIAN)}
        return pd.concat(found, names=["rival"]).reset_index()

    @cached_property
    def gains(self) -> pd.DataFrame:
        """The steps from the plug-in classifier to ours, each as a ``difference``: ``first`` less ``second``."""
        steps = {"posterior": (ALONE, self.plug_in_rival)}
        steps |= {"pooling": (self._whole.supervised, ALONE)} if self.pooled else {}
        steps |= {"unlabelled": (BAYESIAN, LABELLED_ONLY)}
        tables = [
            self.difference(first, second).reset_index().assign(step=step, first=first, second=second)
            for step, (first, second) in steps.items()
            if second and second in self.scores.index
        ]
        return pd.concat(tables).set_index(["step", "first", "second"]).reset_index() if tables else pd.DataFrame()

    @cached_property
    def prediction_sets(self) -> pd.DataFrame:
        """The coverage and size of the Bayesian classifier's 90% prediction sets, in all and by class."""
        return self._scored[BAYESIAN].set_coverage(np.concatenate([result.sets for result in self._whole.results]))

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """A row for each held-out row and class: each classifier's probability, and the Bayesian 90% interval."""
        whole, classes = self._whole, self._whole.data.classes
        rows = {"row": whole.data.row_names[whole.rows], "fold": whole.fold_of_row}
        table = pd.DataFrame(rows | {"label": classes[whole.codes]})
        table = table.loc[table.index.repeat(len(classes))].reset_index(drop=True)
        table["class"] = np.tile(classes, len(whole.rows))
        bounds = np.concatenate([result.interval for result in whole.results]).reshape(-1, 2)
        found = {name: np.exp(values).ravel() for name, values in whole.log_probability.items()}
        return pd.concat([table, pd.DataFrame(found), pd.DataFrame(bounds, columns=["lower", "upper"])], axis=1)

    @property
    def plug_in_rival(self) -> str | None:
        """The exact plug-in classifier or, where that does not exist, the regularised one."""
        return next((name for name in (PLUG_IN, REGULARISED) if name in self.scores.index), None)

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """Each row's class on which plug-in and Bayesian probabilities differ most, the largest gap first."""
        if self.plug_in_rival is None:
            return pd.DataFrame()
        table, rows = self.probabilities, len(self._whole.rows)
        gaps = (table[self.plug_in_rival] - table[BAYESIAN]).abs().to_numpy().reshape(rows, -1)
        # Two classes often differ by the same amount. The row's own is the more telling.
        gaps = gaps * np.where(np.arange(gaps.shape[1]) == self._whole.codes[:, None], 1.05, 1.0)
        widest = table.iloc[np.arange(rows) * gaps.shape[1] + gaps.argmax(axis=1)]
        widest = widest.assign(gap=(widest[self.plug_in_rival] - widest[BAYESIAN]).abs())
        widest = widest.sort_values("gap", ascending=False, kind="stable", ignore_index=True)
        return widest[["row", "label", "class", self.plug_in_rival, BAYESIAN, "lower", "upper", "gap"]]

    @cached_property
    def _diagnoses(self) -> dict[str, Diagnosis]:
        found: dict[str, Diagnosis] = {}
        for run in self._runs:
            for number, (fold, result) in enumerate(zip(run.folds, run.results, strict=True), start=1):
                place = f"fold {number}" if run is self._whole else f"{len(fold.train):,} rows of fold {number}"
                found |= {
                    place if name == BAYESIAN else f"{place} ({name})": each for name, each in result.diagnoses.items()
                }
        return found

    @cached_property
    def fold_diagnostics(self) -> pd.DataFrame:
        """The sampler's diagnostics of every Bayesian fit to a fold, those of learning curves included."""
        return fit_table(self._diagnoses)

    @property
    def fits(self) -> pd.DataFrame:
        """The fit to all rows, and then those to folds, the failures first."""
        return pd.concat([self.assessment.fits, self.fold_diagnostics.sort_values("ok", kind="stable")])

    @property
    def methods(self) -> str:
        data, cv = self._whole.data, self._settings["cv"]
        rivals = [name for name in self.scores.index if name not in VARIANTS]
        splitter = None if self._settings["stratified"] else "as given" if isinstance(cv, int) else type(cv).__name__
        sentences = [
            *self.assessment._model_in_words(),
            *methods.of_unlabelled(len(data) - len(data.labelled)),
            *methods.of_folds(len(self._whole.folds), splitter, data.groups is not None, rivals),
            *methods.of_intervals(self.positive),
        ]
        return " ".join(sentences)

    def tables(self) -> dict[str, pd.DataFrame]:
        names = ["fold_scores", "differences", "gains", "prediction_sets", "probabilities", "disagreements"]
        own = self._tables(*names, "fold_diagnostics", "learning_curves", "ranking")
        return {"scores": self.scores.reset_index()} | own | self.assessment._tables_of_model()

    @cached_property
    def _contests(self) -> list[sentences.Finding]:
        return list(sentences.on_rivals(self._whole, self.pooled))

    @property
    def _absorbed(self) -> bool:
        """Whether the stated model misfits, and yet the pooled one beats the base rate and loses to nothing."""
        outcomes = {finding.topic: finding.outcome for finding in self._contests}
        misfit = self.assessment.fit is not None and self.assessment.fit.outcome == "misfit"
        unbeaten = "worse" not in (outcomes.get("pooling"), outcomes.get("best_rival"))
        return misfit and self.pooled and unbeaten and outcomes["base_rate"] == "better"

    def _arviz_tree(self) -> Any:
        return self.assessment._arviz_tree()

    def _judge(self) -> list[sentences.Finding]:
        assessment = self.assessment
        found = [
            sentences.on_sampling(assessment.diagnosis, list(self._diagnoses.values())),
            sentences.on_fit(assessment.fit, self.model, self._absorbed),
            *self._contests,
            *sentences.on_prior(assessment.sensitivity, assessment._conflicts),
        ]
        return sentences.in_order(found)

    def _figures_of_merit(self) -> dict[str, Any]:
        figures, whole, curves = self.assessment._figures_of_model(), self._whole, self.learning_curves
        differences = self.differences.set_index("measure").groupby("rival", sort=False)
        return figures | {
            "scored_on": "held-out rows",
            "folds": len(whole.folds),
            "scored_rows": len(whole.rows),
            "scores": self.scores.to_dict("index"),
            "differences": {rival: rows.drop(columns="rival").to_dict("index") for rival, rows in differences},
            "gains": self.gains.to_dict("records"),
            "failures": self.failures,
            "disagreements": self.disagreements.head(10).to_dict("records"),
            "joint_monte_carlo_error": max(result.joint_error for result in whole.results),
            "fold_diagnostics": self.fold_diagnostics.to_dict("records"),
            "learning_curves": None if curves is None else curves.to_dict("records"),
            "curves_meet_at": None if curves is None else learning.meeting_point(curves),
            "ranking": None if self.ranking is None else self.ranking.to_dict("records"),
            "settings": figures["settings"] | self._settings,
        }
