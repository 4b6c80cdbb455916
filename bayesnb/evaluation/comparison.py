"""The Bayesian classifier against the plug-in one and other rivals, on the same folds."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.core.errors import require_choice
from bayesnb.evaluation.assessment import Assessment, fit_table
from bayesnb.evaluation.checks.checked import Checked
from bayesnb.evaluation.folds.cross_validation import CrossValidation
from bayesnb.evaluation.held_out import HELD_OUT, Predicted
from bayesnb.evaluation.names import ALONE, BASE_RATE, BAYESIAN, LABELLED_ONLY, PLUG_IN, REGULARISED, VARIANTS
from bayesnb.evaluation.scores.performance import Scored, Target
from bayesnb.evaluation.scores.scoring import differences
from bayesnb.evaluation.study import of_comparison
from bayesnb.evaluation.study.results import Study
from bayesnb.evaluation.verdict import contests, methods
from bayesnb.evaluation.verdict.finding import Finding

_TABLES = ("fold_scores", "differences", "gains", "probabilities", "disagreements", "fold_diagnostics")


class Comparison(Assessment):
    """What ``compare`` found: an assessment of the Bayesian classifier, fitted to all rows, in which every score and
    probability is cross-validated and has its rivals beside it.

    Attributes
    ----------
    failures : {classifier: why it could not be fitted}
    study : with ``learning_curves``, the study of one table behind them; otherwise ``None``
    ranking : a data frame if it was asked for, and otherwise ``None``
    """

    def __init__(
        self,
        checked: Checked,
        target: Target,
        notes: list[str],
        whole: CrossValidation,
        study: Study | None,
        ranking: pd.DataFrame | None,
        settings: dict[str, Any],
    ) -> None:
        predicted = Predicted(HELD_OUT, whole.rows, whole.log_probability[BAYESIAN], whole.fold_of_row)
        super().__init__(checked, target, predicted, notes)
        self.failures = whole.failures
        self.study = study
        self.ranking = ranking
        self._whole = whole
        self._settings = settings

    @property
    def ok(self) -> bool:
        ranked = self.ranking is None or self.ranking["sampling_ok"].dropna().all()
        return bool(
            super().ok and self.fold_diagnostics["ok"].all() and ranked and (self.study is None or self.study.ok)
        )

    @property
    def learning_curves(self) -> pd.DataFrame | None:
        """Each classifier's mean scores at each number of ``training_rows``, if they were asked for."""
        if self.study is None:
            return None
        return self.study.learning_curves.drop(columns="table").rename(columns={"rows": "training_rows"})

    @property
    def forecast(self) -> pd.DataFrame | None:
        """With learning curves: the log loss to expect from two, four and ten times the rows."""
        return None if self.study is None else self.study.forecast.drop(columns="table")

    @cached_property
    def _scored(self) -> dict[str, Scored]:
        assert self._own is not None
        return {name: self._score(values) for name, values in self._whole.log_probability.items()} | {
            BAYESIAN: self._own
        }

    def _tabulated(self, tabulate: Callable[[Scored], pd.DataFrame], rivals: bool = True) -> pd.DataFrame:
        """The base rate ranks no rows, so it has no curves."""
        names = [name for name in self._scored if name != BASE_RATE] if rivals else [BAYESIAN]
        found = {name: tabulate(self._scored[name]) for name in names}
        if not len(found[BAYESIAN]):
            return pd.DataFrame()
        return pd.concat(found, names=["classifier"]).reset_index(0).reset_index(drop=True)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Log loss, Brier score, accuracy, calibration error and AUC, indexed by classifier."""
        return pd.DataFrame({name: each.scores() for name, each in self._scored.items()}).T.rename_axis("classifier")

    @property
    def fold_scores(self) -> pd.DataFrame:
        """The scores of each classifier in each fold."""
        means = {name: each.by_row.groupby(self._whole.fold_of_row).mean() for name, each in self._scored.items()}
        return pd.concat(means, names=["classifier", "fold"]).reset_index()

    def difference(self, first: str, second: str) -> pd.DataFrame:
        """``first`` less ``second`` in each measure, with a 95% interval, and the outcome for ``first``."""
        for name in (first, second):
            require_choice("A classifier to compare", name, self._scored)
        return differences(self._scored[first].by_row, self._scored[second].by_row, self._whole.design)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The Bayesian classifier's ``difference`` from each rival."""
        found = {rival: self.difference(BAYESIAN, rival) for rival in self.scores.index.drop(BAYESIAN)}
        return pd.concat(found, names=["rival"]).reset_index()

    @property
    def _steps(self) -> dict[str, tuple[str, str]]:
        """What each part of the Bayesian classifier adds: the classifiers with it and without it."""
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
        tables = [
            self.difference(first, second).reset_index().assign(step=step, first=first, second=second)
            for step, (first, second) in self._steps.items()
        ]
        return pd.concat(tables).set_index(["step", "first", "second"]).reset_index() if tables else pd.DataFrame()

    @cached_property
    def prediction_sets(self) -> pd.DataFrame:
        """The coverage and size of the Bayesian classifier's 90% prediction sets, in all and by class."""
        return self._scored[BAYESIAN].set_coverage(np.concatenate([result.sets for result in self._whole.results]))

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """A row for each held-out row and class: each classifier's probability, and the Bayesian 90% interval."""
        whole = self._whole
        classes = whole.data.classes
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
        return next((name for name in (PLUG_IN, REGULARISED) if name in self._scored), None)

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """Each row's class on which plug-in and Bayesian probabilities differ most, the largest gap first."""
        if self.plug_in_rival is None:
            return pd.DataFrame()
        table = self.probabilities
        rows = len(self._whole.rows)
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
        for number, result in enumerate(self._whole.results, start=1):
            for name, diagnosis in result.diagnoses.items():
                found[f"fold {number}" if name == BAYESIAN else f"fold {number} ({name})"] = diagnosis
        return found

    @cached_property
    def fold_diagnostics(self) -> pd.DataFrame:
        """The sampler's diagnostics of every Bayesian fit to a fold."""
        return fit_table(self._diagnoses)

    @property
    def fits(self) -> pd.DataFrame:
        """The fit to all rows, and then those to folds, the failures first."""
        return pd.concat([super().fits, self.fold_diagnostics.sort_values("ok", kind="stable")])

    @property
    def _other_fits(self) -> list[Diagnosis]:
        return list(self._diagnoses.values())

    def _contest(self, first: str, second: str) -> contests.Contest:
        return contests.contest(self._scored[first], self._scored[second], self._whole.design)

    def _on_base_rate(self, own: Scored) -> Finding:
        return contests.on_base_rate(self._contest(BAYESIAN, BASE_RATE), own)

    def _on_predictions(self) -> list[Finding]:
        found = super()._on_predictions()
        if PLUG_IN in self.failures:
            found.append(contests.without_plug_in(self.failures[PLUG_IN]))
        else:
            found.append(
                contests.on_plug_in(self._contest(ALONE, PLUG_IN), self._contest(BAYESIAN, PLUG_IN), self.pooled)
            )
        if "pooling" in self._steps:
            found.append(contests.on_pooling(self._contest(*self._steps["pooling"])))
        if "unlabelled" in self._steps:
            unlabelled = len(self._data) - len(self._data.labelled)
            found.append(contests.on_unlabelled(self._contest(*self._steps["unlabelled"]), unlabelled))
        others = self.scores.drop([*VARIANTS, PLUG_IN, BASE_RATE], errors="ignore")
        if len(others):
            best = others.sort_values(["log_loss", "brier"]).index[0]
            found.append(contests.on_best_rival(self._contest(BAYESIAN, best), best))
        return found if self.study is None else found + of_comparison.findings(self.study)

    def _design_in_words(self) -> list[str]:
        rivals = [name for name in self._scored if name not in VARIANTS]
        return list(methods.of_folds(self._data, len(self._whole.folds), self._settings, rivals))

    def tables(self) -> dict[str, pd.DataFrame]:
        own = {name: getattr(self, name) for name in (*_TABLES, "learning_curves", "forecast", "ranking")}
        return super().tables() | {name: table for name, table in own.items() if table is not None and len(table)}

    def _headline_numbers(self) -> dict[str, Any]:
        numbers = super()._headline_numbers()
        by_rival = self.differences.set_index("measure").groupby("rival", sort=False)
        return numbers | {
            "scores": self.scores.to_dict("index"),
            "settings": numbers["settings"] | self._settings,
            "folds": len(self._whole.folds),
            "differences": {rival: rows.drop(columns="rival").to_dict("index") for rival, rows in by_rival},
            "gains": self.gains.to_dict("records"),
            "failures": self.failures,
            "disagreements": self.disagreements.head(10).to_dict("records"),
            "joint_monte_carlo_error": max(result.joint_error for result in self._whole.results),
            "fold_diagnostics": self.fold_diagnostics.to_dict("records"),
            "learning_curves": _records(self.learning_curves),
            "forecast": _records(self.forecast),
            "ranking": _records(self.ranking),
        }


def _records(table: pd.DataFrame | None) -> list[dict[str, Any]] | None:
    return None if table is None else table.to_dict("records")
