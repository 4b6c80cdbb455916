"""One fitted model against some rows: how well it predicts them, its checks, and the verdict."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.evaluation import columns, internals, rows
from bayesnb.evaluation.checks.checked import Checked
from bayesnb.evaluation.dataset import at_most
from bayesnb.evaluation.held_out import NEW, TRAINING, Predicted
from bayesnb.evaluation.names import MODEL, TREAT_ALL, TREAT_NONE
from bayesnb.evaluation.notes import quietly
from bayesnb.evaluation.scores.performance import COVERAGE, Scored, Target
from bayesnb.evaluation.scores.subgroups import by_subgroup
from bayesnb.evaluation.verdict import decision, diagnostics, methods, predictive
from bayesnb.evaluation.verdict.finding import Finding
from bayesnb.evaluation.verdict.provenance import strict, versions

MOST_EXAMINED = 5_000  # Rows that get a line of their own, with intervals.
_ROWS_FOR_EFFECTS = 300  # Each is predicted some 40 times.
_TABLES = (
    *("performance", "subgroups", "confusion", "roc", "precision_recall", "event_calibration", "decision_curve"),
    *("reliability", "risk_coverage", "prediction_sets", "predictions", "columns", "importance", "effects"),
    *("coordinates", "evidence_weights", "prior_check"),
)


def fit_table(diagnoses: dict[str, Diagnosis]) -> pd.DataFrame:
    figures = ("divergences", "discarded_divergences", "r_hat", "ess_bulk", "ess_tail", "e_bfmi", "ok")
    records = [
        {"fit": name, "draws": found.chains * found.draws} | {figure: getattr(found, figure) for figure in figures}
        for name, found in diagnoses.items()
    ]
    return pd.DataFrame(records, columns=["fit", "draws", *figures]).astype({"e_bfmi": float})


class Assessment:
    """What ``assess`` found. A check that does not apply is ``None``, and a table that does not apply is empty.

    Attributes
    ----------
    model : the fitted classifier
    outcome : the name of ``y``, if it has one
    positive, cutoff : of two classes, the label of the event, and the risk from which it is called if one was given
    pooled : whether the probabilities pool several views' evidence, or are the stated model's alone
    notes : what was left out or treated specially
    diagnosis : whether sampling worked
    fit : posterior predictive checks, by class and feature
    prior_check : quantiles of each feature, under the prior and as observed
    sensitivity : power-scaling diagnostics
    leave_one_out : the stated model's class probabilities of each training row, had it been left out
    """

    def __init__(
        self, checked: Checked, target: Target, predicted: Predicted, notes: list[str], class_prior: Any = None
    ) -> None:
        self.model = checked.model
        self.outcome = target.name
        self.positive = target.positive
        self.cutoff = target.cutoff
        self.pooled = checked.pooled
        self.notes = notes
        self.diagnosis = checked.diagnosis
        self.fit = checked.fit
        self.prior_check = checked.prior_check
        self.sensitivity = checked.sensitivity
        self.leave_one_out = checked.leave_one_out
        self._checked = checked
        self._data = checked.data
        self._target = target
        self._predicted = predicted
        self._class_prior = class_prior
        candidates = np.union1d(predicted.rows, np.flatnonzero(self._data.codes < 0))
        self._examined = at_most(candidates, MOST_EXAMINED, np.random.default_rng(checked.seed))
        self._some = self._data.take(self._examined)

    # How well it predicts

    def _score(self, log_probability: Any) -> Scored:
        scored = self._predicted.rows
        data = self._data
        repeats = len(scored) / len(np.unique(scored))
        return Scored(
            log_probability, data.codes[scored], data.units(scored), self._target, self._predicted.fold, repeats
        )

    @cached_property
    def _own(self) -> Scored | None:
        """``None`` for rows without labels."""
        return self._score(self._predicted.log_probability) if len(self._predicted.rows) else None

    def _tabulated(self, tabulate: Callable[[Scored], pd.DataFrame], rivals: bool = True) -> pd.DataFrame:
        """A comparison adds its ``rivals`` to the table."""
        return tabulate(self._own) if self._own else pd.DataFrame()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row of scores, indexed by what was scored."""
        return self._tabulated(lambda own: own.scores().to_frame(self._predicted.basis).T.rename_axis("scored_on"))

    @cached_property
    def performance(self) -> pd.DataFrame:
        """Accuracy, AUC, sensitivity, specificity, predictive values and calibration, with 95% intervals."""
        return self._tabulated(Scored.performance)

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """Scores and calibration, indexed by the values of ``by``. ``_lower`` and ``_upper`` end a 95% interval."""
        if self._own is None or self._data.by is None:
            return pd.DataFrame()
        table = by_subgroup(self._own, self._data.by[self._predicted.rows], self._predicted.rows)
        failed = table["calibration"] == "miscalibrated"
        if self._own.calibration() == "miscalibrated" and not failed.any():  # Each has too few rows to show it.
            table["calibration"] = "unchecked"
        return table.assign(calibration=[predictive.as_shown(each, self._predicted) for each in table["calibration"]])

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """The rows of each true class that got each prediction, and their share of it with a 95% interval."""
        return self._own.confusion() if self._own else pd.DataFrame()

    @cached_property
    def roc(self) -> pd.DataFrame:
        """Sensitivity against the false positive rate: of the event, or of each class against the rest."""
        return self._tabulated(Scored.roc, rivals=self.positive is not None)

    @cached_property
    def precision_recall(self) -> pd.DataFrame:
        """Precision against recall, likewise."""
        return self._tabulated(Scored.precision_recall, rivals=self.positive is not None)

    @cached_property
    def event_calibration(self) -> pd.DataFrame:
        """The observed share against the predicted risk, in bins, likewise."""
        return self._tabulated(Scored.event_calibration, rivals=self.positive is not None)

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """Accuracy against confidence, in bins."""
        return self._tabulated(Scored.reliability)

    @cached_property
    def risk_coverage(self) -> pd.DataFrame:
        """The error rate among the most confident rows, against their share."""
        return self._tabulated(Scored.risk_coverage)

    @cached_property
    def decision_curve(self) -> pd.DataFrame:
        """The net benefit of treating the rows whose risk reaches each threshold, beside treating all or none."""
        if self.positive is None or self._own is None:
            return pd.DataFrame()
        by_risk = self._tabulated(lambda scored: scored.net_benefit().reset_index(name="net_benefit"))
        if "classifier" not in by_risk:
            by_risk.insert(0, "classifier", MODEL)
        all_rows = self._own.net_benefit(treat_all=True).reset_index(name="net_benefit").assign(classifier=TREAT_ALL)
        return pd.concat(
            [by_risk, all_rows, all_rows.assign(classifier=TREAT_NONE, net_benefit=0.0)], ignore_index=True
        )

    @cached_property
    def prediction_sets(self) -> pd.DataFrame:
        """The coverage and size of 90% prediction sets, in all and by class. Only new rows can show them."""
        unseen = self._predicted.basis == NEW and not self._predicted.tuned
        if self._own is None or not unseen or not internals.stated(self.model).has_sets:
            return pd.DataFrame()
        assert isinstance(self.model, BayesianClassifier)
        with quietly():
            sets = self.model.predict_set(
                self._data.table.take(self._predicted.rows), COVERAGE, class_prior=self._class_prior
            )
        return self._own.set_coverage(sets)

    # The rows

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """``predict_table`` of the rows, with their ``row`` and ``label``. Training rows get held-out probabilities."""
        held_out = None
        if self._predicted.basis not in (NEW, TRAINING):
            by_row = pd.DataFrame(np.exp(self._predicted.log_probability)).groupby(self._predicted.rows).mean()
            held_out = by_row.reindex(self._examined).to_numpy()
        with quietly() if self._checked.trained_on else nullcontext():  # A fit has said what is odd about its rows.
            return rows.predictions(self.model, self._some, self._target, held_out, self._class_prior)

    @property
    def novel_rows(self) -> pd.DataFrame:
        """The rows unlike every class, the strangest first."""
        novel = rows.in_brief(self.predictions, self._some)[self.predictions["novel"]]
        return novel.sort_values("tail_probability", kind="stable")

    @property
    def doubtful_rows(self) -> pd.DataFrame:
        """The rows whose labels are least probable first: confident mistakes, and then close calls."""
        return rows.most_doubtful_first(rows.in_brief(self.predictions, self._some))

    @cached_property
    def explanation(self) -> pd.DataFrame:
        """``explain`` of the first of ``doubtful_rows``."""
        first = self.doubtful_rows.head(1)
        with quietly():
            return self.model.explain(self._some.table.take(first.index)).assign(row=str(first["row"].iloc[0]))

    @cached_property
    def coordinates(self) -> pd.DataFrame:
        """The rows along the two directions that best part the classes, with the mistakes and novel rows among them."""
        with quietly():
            return rows.coordinates(self.model, self.predictions, self._some)

    # The columns and the model

    @cached_property
    def columns(self) -> pd.DataFrame:
        """Each column's family and, unless the table is sparse, its number and share of gaps."""
        return columns.described(self.model, self._data)

    @property
    def classes(self) -> pd.DataFrame:
        """Each class's rows and weight and, under heavy tails, its degrees of freedom."""
        table = columns.classes(self.model, self._data, self._checked.trained_on)
        return table.iloc[list(self._target.order)].reset_index(drop=True)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Each column's part in the predictions, the most important first.

        Against the labels, a miscalibrated model's boldest column would seem its worst. Its own probabilities then
        stand in for them.
        """
        known = self._some.labelled
        by_labels = self._own is not None and self._own.calibration() != "miscalibrated" and len(known)
        given = (known.table, known.labels) if by_labels else (self._some.table,)
        with quietly():
            return self.model.importance(*given).reset_index()

    @cached_property
    def important_values(self) -> pd.DataFrame:
        """The labelled rows' values in the most important columns, texts aside: a row for each cell."""
        known = self._some.labelled
        return columns.values(self.model, known, columns.leading(self.model, known, self.importance))

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The model's ``effects`` of the same columns."""
        some = self._some.sample(_ROWS_FOR_EFFECTS, self._checked.seed)
        names = columns.leading(self.model, some, self.importance)
        with quietly():
            return self.model.effects(some.table, names) if names else pd.DataFrame()

    @cached_property
    def evidence_weights(self) -> pd.DataFrame:
        """The weight of each pooled view."""
        if not (self.pooled and isinstance(self.model, BayesianClassifier)):
            return pd.DataFrame(columns=["view", "weight", "lower", "upper"])
        return self.model.evidence_weights_.rename_axis("view").reset_index()

    @property
    def fits(self) -> pd.DataFrame:
        """The sampler's figures, a row for each fit."""
        return fit_table({"all rows": self.diagnosis} if self.diagnosis else {})

    # The verdict

    @property
    def ok(self) -> bool:
        """Whether every fit passed the sampler's diagnostics."""
        return self.diagnosis is None or self.diagnosis.ok

    @cached_property
    def findings(self) -> list[Finding]:
        """The verdict's sentences, each with its ``topic``, ``outcome`` and ``remedy``."""
        found = self._on_predictions()
        use = decision.on_use(found, self._own, self._predicted, self.diagnosis)
        novel = diagnostics.on_novelty(len(self.novel_rows), len(self.predictions))
        found += [
            diagnostics.on_sampling(self.diagnosis, self._other_fits),
            diagnostics.on_fit(self._checked, decision.stands(use, found)),
            novel,
            *diagnostics.on_prior(self._checked),
        ]
        return decision.in_order(use, found)

    @property
    def _other_fits(self) -> list[Diagnosis]:
        return []

    def _on_predictions(self) -> list[Finding]:
        if self._own is None:
            return [predictive.WITHOUT_LABELS]
        fixed = self.model.class_prior is not None or self._class_prior is not None
        return [
            predictive.on_scores(self._own, self._predicted, self._checked),
            predictive.on_calibration(self._own, self._predicted, fixed),
            self._on_base_rate(self._own),
            *predictive.on_cutoff(self._own),
            *predictive.on_subgroups(self.subgroups),
        ]

    def _on_base_rate(self, own: Scored) -> Finding:
        return predictive.on_own_base_rate(own, self._predicted)

    @property
    def verdict(self) -> list[str]:
        """A few plain sentences: whether to use the model, the evidence for that, and what to do next."""
        return [finding.sentence for finding in self.findings]

    @property
    def methods(self) -> str:
        """A paragraph for a paper, on what was fitted and how it was judged."""
        views = [str(view) for view in self.evidence_weights["view"]]
        sentences = list(methods.of_model(self._checked, self.outcome, views, self._class_prior))
        if self._own:
            sentences += [*self._design_in_words(), *methods.of_measures(self._own, len(self.subgroups))]
        return " ".join(sentences)

    def _design_in_words(self) -> list[str]:
        return [methods.of_scoring(self._predicted, self._data)]

    # All of it at once

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every result as a data frame, by the name that ``export`` gives its files."""
        tables = {"scores": self.scores.reset_index()} | {name: getattr(self, name) for name in _TABLES}
        tables["subgroups"] = self.subgroups.reset_index()
        tables["predictive_checks"] = self.fit and self.fit.checks
        tables["prior_sensitivity"] = self.sensitivity and self.sensitivity.parameters
        if self.diagnosis and isinstance(self.model, BayesianClassifier):
            both = pd.concat([self.diagnosis.parameters, internals.stated_parameters(self.model)])
            tables["parameters"] = both[~both.index.duplicated()].drop(columns=["variable", "position"]).reset_index()
        if self.leave_one_out:
            found = self.leave_one_out
            names = {"row": self._data.labelled.row_names[found.rows], "label": self._data.classes[found.codes]}
            tables["leave_one_out"] = pd.DataFrame(names).join(found.scores).assign(pareto_k=found.pareto_k)
        return {name: table for name, table in tables.items() if table is not None and len(table)}

    def _arviz_tree(self) -> Any:
        """With the labelled rows that were examined; ``None`` for a model that has no draws."""
        if not isinstance(self.model, BayesianClassifier):
            return None
        known = self._some.labelled
        with quietly():
            return self.model.to_arviz(known.table, known.labels) if len(known) else self.model.to_arviz()

    def summary(self) -> dict[str, Any]:
        """Every headline number, as strict JSON: an infinite number is ``"inf"``, and an undefined one ``None``."""
        use, *others = self.findings
        outcomes = {finding.topic: finding.outcome for finding in others if finding.outcome}
        opening = {"ok": self.ok, "use": use.outcome, "verdict": self.verdict, "outcomes": outcomes}
        return dict(strict(opening | self._headline_numbers() | {"methods": self.methods, "versions": versions()}))

    def _headline_numbers(self) -> dict[str, Any]:
        model = self.model
        data = self._data
        own = self._own
        prior = internals.stated(model).prior
        absorbed = (
            self.pooled
            and self.fit
            and self.fit.outcome == "misfit"
            and decision.stands(self.findings[0], self.findings)
        )
        return {
            "data": {
                "rows": len(data),
                "columns": len(data.table.names),
                "classes": dict(zip(data.classes.tolist(), data.counts, strict=True)) if own else None,
                "unlabelled_rows": len(data) - len(data.labelled),
                "groups": None if data.groups is None else len(np.unique(data.groups)),
                "copies": data.copies,
                "training_rows": self._checked.trained_on,
                "families": pd.Series(model.families_).value_counts().to_dict(),
                "left_out": model.dropped_columns_,
                "notes": self.notes,
                "sha256": data.fingerprint,
            },
            "scored_on": own and self._predicted.basis,
            "scored_rows": len(np.unique(self._predicted.rows)),
            "scores": own and own.scores().to_dict(),
            "positive": self.positive,
            "cutoff": self.cutoff,
            "calibration": own and own.calibration_summary(),
            "performance": own and own.performance().to_dict("records"),
            "subgroups": self.subgroups.reset_index().to_dict("records"),
            "prediction_sets": self.prediction_sets.to_dict("records"),
            "novel_rows": {"count": len(self.novel_rows), "of": len(self.predictions)},
            "method": "bayesian" if prior else "plug-in",
            "prior": prior and prior.name,
            "predictive": getattr(model, "predictive", None),
            "evidence": prior and ("pooled" if self.pooled else "model"),
            "evidence_weights": self.evidence_weights.to_dict("records"),
            "recalibration": model.recalibration_,
            "class_prior": self._class_prior,
            "diagnostics": self.diagnosis and self.diagnosis.to_dict(),
            "leave_one_out": self.leave_one_out and self.leave_one_out.to_dict(),
            "model_fit": self.fit and self.fit.to_dict() | {"absorbed": bool(absorbed)},
            "prior_sensitivity": self.sensitivity and self.sensitivity.to_dict(),
            "settings": {name: value for name, value in model.get_params().items() if name != "progress"},
            "seed": self._checked.seed,
        }
