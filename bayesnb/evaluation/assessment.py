"""One fitted model against some rows: how well it predicts them, its checks, and the verdict."""

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from itertools import filterfalse, islice
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.bayesian.pooling.reading import posterior_share
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.core.arrays import Floats, at_most, positions
from bayesnb.core.errors import listed, quietly, require_choice
from bayesnb.core.table import Name
from bayesnb.core.wording import ALONE, BASE_RATE, MODEL, TREAT_ALL, TREAT_NONE, VARIANTS
from bayesnb.core.workers import running_workers
from bayesnb.estimator.classifier import fitted
from bayesnb.evaluation.checks import Checks, lacks_groups
from bayesnb.evaluation.checks.give_away import find_give_away
from bayesnb.evaluation.checks.leave_one_out import LeaveOneOut, leave_one_out
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.predicted import LEFT_OUT, NEW, Predicted, predict
from bayesnb.evaluation.results import Results, strict, versions
from bayesnb.evaluation.scores import Design, differences
from bayesnb.evaluation.scores.performance import COVERAGE, Response, ScoredRows
from bayesnb.evaluation.verdict import Finding, decision, methods, predictive
from bayesnb.evaluation.verdict.predictive import Contest
from bayesnb.families import FAMILIES

MOST_EXAMINED = 5_000  # Rows that get a line in ``predictions``, whose intervals are slow to compute.
_ROWS_FOR_EFFECTS = 300  # Each is predicted some 40 times.
_LEADING_COLUMNS = 4  # Columns that get figures of their own.
_DIAGNOSTICS = ("divergences", "discarded_divergences", "r_hat", "ess_bulk", "ess_tail", "e_bfmi", "ok")


def fit_table(diagnoses: dict[str, Diagnosis]) -> pd.DataFrame:
    """The sampler's diagnostics, with a row for each named fit."""
    records = [
        (name, found.chains * found.draws, *(getattr(found, figure) for figure in _DIAGNOSTICS))
        for name, found in diagnoses.items()
    ]
    return pd.DataFrame(records, columns=["fit", "draws", *_DIAGNOSTICS]).astype({"e_bfmi": float})


class Assessment(Results):
    """What ``assess`` found. A check that does not apply is ``None``, and a table that does not apply is empty.

    Attributes
    ----------
    model : the fitted classifier
    outcome : the name of ``y``, if it has one
    positive, cutoff : for two classes, the label of the event, and the risk from which it is predicted, if given
    pooled : whether the probabilities pool several views' evidence, or are the stated model's alone
    notes : what was left out or treated specially
    diagnosis : whether sampling worked
    fit : posterior predictive checks, by class and feature
    prior_check : quantiles of each feature, under the prior and as observed
    sensitivity : power-scaling diagnostics
    """

    kind = "assessment"
    name = MODEL  # The classifier's name in tables that have others too.
    _TABLES: tuple[str, ...] = (
        *("performance", "confusion", "roc", "precision_recall", "event_calibration", "decision_curve", "reliability"),
        *("risk_coverage", "prediction_sets", "predictions", "columns", "importance", "effects", "coordinates"),
        *("evidence_weights", "prior_check", "differences"),
    )

    def __init__(
        self,
        model: Any,
        data: Dataset,
        response: Response,
        checks: Checks,
        notes: list[str],
        class_prior: Any = None,
        rivals: dict[str, Floats] | None = None,
    ) -> None:
        self.model, self.notes = model, notes
        self.outcome, self.positive, self.cutoff = response.name, response.positive, response.cutoff
        self.pooled = fitted(model).pooled
        self.fit, self.diagnosis, self.sensitivity, self.prior_check, _ = self._checks = checks
        self._data, self._response, self._class_prior = data, response, class_prior
        self._predicted = self._predict()
        self._examined_rows = at_most(
            np.union1d(self._predicted.rows, np.flatnonzero(data.codes < 0)), MOST_EXAMINED, data.rng()
        )
        self._examined = data.take(self._examined_rows)
        rows = self._predicted.rows
        scored = {self.name: self._predicted.log_probability} | {
            name: each[rows] for name, each in (rivals or {}).items()
        }
        self._scored = {name: self._score(each) for name, each in scored.items() if len(rows)}

    def _predict(self) -> Predicted:
        return predict(self.model, self._data, None if self.pooled else self.leave_one_out, self._class_prior)

    @cached_property
    def leave_one_out(self) -> LeaveOneOut | None:
        """The posterior's class probabilities of each training row, had it been left out. That does not suit groups,
        since the rest of a row's group would stay in the fit."""
        data = self._data
        if not self.diagnosis or not data.trained_on or data.groups is not None or lacks_groups(self.model, data):
            return None
        with quietly():
            return leave_one_out(self.model, data.labelled)

    @property
    def _left_out(self) -> LeaveOneOut | None:
        """``leave_one_out``, if the scores come from it."""
        return self.leave_one_out if self._predicted.basis == LEFT_OUT else None

    @cached_property
    def posterior_share(self) -> float | None:
        """The posterior's part in the spread of the pooled log odds, from 0 to 1; ``None`` for a plug-in model."""
        if self.diagnosis is None:
            return None
        with quietly():
            return posterior_share(fitted(self.model), self._examined.sample(_ROWS_FOR_EFFECTS).table)

    # How well it predicts

    def _score(self, log_probability: Any) -> ScoredRows:
        rows, data = self._predicted.rows, self._data
        repeats = len(rows) / len(np.unique(rows))
        return ScoredRows(
            log_probability, data.codes[rows], data.units(rows), self._response, self._predicted.fold, repeats
        )

    @property
    def _own(self) -> ScoredRows | None:
        """The model's scored predictions, or ``None`` if the rows have no labels."""
        return self._scored.get(self.name)

    def _of_model(self, tabulate: Callable[[ScoredRows], pd.DataFrame]) -> pd.DataFrame:
        return tabulate(self._own) if self._own else pd.DataFrame()

    def _of_each(self, tabulate: Callable[[ScoredRows], pd.DataFrame], by_class: bool = False) -> pd.DataFrame:
        """A table of each ``classifier``, if there are several. The base rate ranks no rows, so it is left out. So are
        all rivals if each has a curve for every class, which ``by_class`` says."""
        if not self.rivals:
            return self._of_model(tabulate)
        names = [self.name] if by_class and self.positive is None else self._scored
        found = {name: tabulate(self._scored[name]) for name in names if name != BASE_RATE}
        return pd.concat(found, names=["classifier"]).reset_index(0).reset_index(drop=True)

    @property
    def rivals(self) -> list[str]:
        """The classifiers that a reader sees beside this one. The posterior is one if it differs."""
        return [name for name in list(self._scored)[1:] if name not in VARIANTS or (name == ALONE and self.pooled)]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Log loss, Brier score, accuracy, calibration error and AUC, indexed by classifier. A model with no rival has
        one row, indexed by what was scored."""
        table = pd.DataFrame({name: each.scores() for name, each in self._scored.items()}).T.rename_axis("classifier")
        return table if self.rivals else table.rename({self.name: self._predicted.basis}).rename_axis("scored_on")

    @cached_property
    def _design(self) -> Design:
        return self._scored[self.name].design

    def difference(self, first: str, second: str) -> pd.DataFrame:
        """``first`` less ``second`` in each measure, with a 95% interval, and the outcome for ``first``."""
        for name in (first, second):
            require_choice("A classifier to compare", name, self._scored)
        return differences(self._scored[first].by_row, self._scored[second].by_row, self._design)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """This classifier's ``difference`` from each rival."""
        found = {rival: self.difference(self.name, rival) for rival in list(self._scored)[1:]}
        return pd.concat(found, names=["rival"]).reset_index() if found else pd.DataFrame()

    def _contest(self, first: str, second: str) -> Contest:
        return Contest.of(self._scored[first], self._scored[second], self._design)

    @cached_property
    def performance(self) -> pd.DataFrame:
        """Accuracy, AUC, sensitivity, specificity, predictive values and calibration, with 95% intervals."""
        return self._of_each(ScoredRows.performance)

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """Scores and calibration, indexed by the values of ``by``. ``_lower`` and ``_upper`` end a 95% interval."""
        if self._own is None or self._data.by is None:
            return pd.DataFrame()
        table = self._own.by_subgroup(self._data.by[self._predicted.rows], self._predicted.rows)
        return table.assign(calibration=[predictive.as_shown(each, self._predicted) for each in table["calibration"]])

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """The rows of each true class that got each prediction, and their share of it with a 95% interval."""
        return self._of_model(ScoredRows.confusion)

    @cached_property
    def roc(self) -> pd.DataFrame:
        """Sensitivity against the false positive rate, for the event or for each class against the rest."""
        return self._of_each(ScoredRows.roc, by_class=True)

    @cached_property
    def precision_recall(self) -> pd.DataFrame:
        """Precision against recall, for the event or for each class against the rest."""
        return self._of_each(ScoredRows.precision_recall, by_class=True)

    @cached_property
    def event_calibration(self) -> pd.DataFrame:
        """The observed share against the predicted risk, in bins, for the event or for each class."""
        return self._of_each(ScoredRows.event_calibration, by_class=True)

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """Accuracy against confidence, in bins."""
        return self._of_each(ScoredRows.reliability)

    @cached_property
    def risk_coverage(self) -> pd.DataFrame:
        """The error rate among the most confident rows, against their share."""
        return self._of_each(ScoredRows.risk_coverage)

    @cached_property
    def decision_curve(self) -> pd.DataFrame:
        """The net benefit of treating the rows whose risk reaches each threshold, beside treating all or none."""
        if self.positive is None or self._own is None:
            return pd.DataFrame()
        by_risk = self._of_each(ScoredRows.net_benefit)
        if "classifier" not in by_risk:
            by_risk.insert(0, "classifier", MODEL)
        everyone = self._own.net_benefit(treat_all=True).assign(classifier=TREAT_ALL)
        nobody = everyone.assign(classifier=TREAT_NONE, net_benefit=0.0)
        return pd.concat([by_risk, everyone, nobody], ignore_index=True)

    @cached_property
    def prediction_sets(self) -> pd.DataFrame:
        """The coverage and size of 90% prediction sets, overall and by class. Only new rows can measure them."""
        unseen = self._predicted.basis == NEW and not self._predicted.tuned
        if self._own is None or not unseen or fitted(self.model).sets_in_use is None:
            return pd.DataFrame()
        with quietly():
            rows = self._data.table.take(self._predicted.rows)
            return self._own.set_coverage(self.model.predict_set(rows, COVERAGE, class_prior=self._class_prior))

    # The rows

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """``predict_table`` of the rows, with their ``row`` and ``label``.

        Training rows get held-out probabilities. The model's intervals and entropies would belong to other
        probabilities, and so are then left out.
        """
        rows = self._examined
        with quietly() if rows.trained_on else nullcontext():  # The fit has already warned of its own rows.
            table = self.model.predict_table(rows.table, class_prior=self._class_prior).reset_index(drop=True)
        columns = list(_probabilities(table))
        if self._predicted.basis != NEW and not self._predicted.was_seen:
            by_row = pd.DataFrame(np.exp(self._predicted.log_probability)).groupby(self._predicted.rows).mean()
            without_own = by_row.reindex(self._examined_rows).to_numpy()  # NaN for a row that was never scored.
            table = table[["prediction", *columns, "tail_probability", "novel", "abstain", "reason"]].copy()
            table[columns] = np.where(np.isnan(without_own), table[columns], without_own)
        predicted = rows.classes[self._response.decide(table[columns].to_numpy())]
        table["prediction"] = pd.Series(predicted, dtype=table["prediction"].dtype)
        table.insert(0, "row", rows.row_names)
        if rows.counts.any():
            table.insert(1, "label", rows.labels)
        return table

    @cached_property
    def _in_brief(self) -> pd.DataFrame:
        """Each row with the ``probability`` of its prediction and, if there are labels, that of its label."""
        table, codes = self.predictions, self._examined.codes
        probability, rows = _probabilities(table).to_numpy(), np.arange(len(table))
        brief = table.filter(["row", "label", "prediction"])
        brief = brief.assign(probability=probability[rows, positions(table["prediction"], self._data.classes)])
        if "label" in table:
            brief["label_probability"] = np.where(codes >= 0, probability[rows, codes], np.nan)
        return brief.assign(tail_probability=table["tail_probability"])

    @property
    def novel_rows(self) -> pd.DataFrame:
        """The rows unlike every class, the most unusual first."""
        return self._in_brief[self.predictions["novel"]].sort_values("tail_probability", kind="stable")

    @property
    def doubtful_rows(self) -> pd.DataFrame:
        """The rows by the probability of their label, or of their prediction if they have none, the lowest first."""
        brief = self._in_brief
        belief = brief.get("label_probability", brief["probability"]).fillna(brief["probability"])
        return brief.loc[belief.sort_values(kind="stable").index]

    @cached_property
    def explanation(self) -> pd.DataFrame:
        """``explain`` of the first of ``doubtful_rows``."""
        first = self.doubtful_rows.head(1)
        with quietly():
            return self.model.explain(self._examined.table.take(first.index)).assign(row=str(first["row"].iloc[0]))

    @cached_property
    def coordinates(self) -> pd.DataFrame:
        """The rows along the two directions that best separate the classes, with mistakes and novel rows marked."""
        with quietly():
            found = self.model.discriminant_coordinates(self._examined.table)[:, :2]
        if not found.shape[1]:
            return pd.DataFrame()
        table, codes = self.predictions.filter(["row", "label", "prediction", "novel"]), self._examined.codes
        if "label" in table:  # A mistake is judged by the most probable class, whatever the cutoff.
            likeliest = _probabilities(self.predictions).to_numpy().argmax(axis=1)
            table = table.assign(mistake=(codes >= 0) & (codes != likeliest))
        return table.assign(**{f"coordinate_{number}": values for number, values in enumerate(found.T, start=1)})

    # The columns and the model

    @cached_property
    def columns(self) -> pd.DataFrame:
        """Each column's family and, unless the table is sparse, its number and share of gaps."""
        table, families = self._data.table, self.model.families_
        present = set(table.names)
        names = [name for name in fitted(self.model).layout.names if name in present]
        found = pd.DataFrame({"column": names, "family": [families.get(name, "left out") for name in names]})
        if table.container == "sparse":
            return found
        gaps = dict(zip(table.names, np.asarray(pd.isna(table.data)).sum(axis=0), strict=True))
        return found.assign(gaps=[gaps[name] for name in names], gap_share=lambda it: it["gaps"] / len(table))

    @property
    def classes(self) -> pd.DataFrame:
        """Each class's rows and weight and, for Student-t classes, its degrees of freedom."""
        model = self.model
        table = pd.DataFrame({"label": model.classes_, "training_rows": model.class_counts_})
        if self._own and not self._data.trained_on:
            table["rows_here"] = self._data.counts
        table["weight"] = model.class_weights_
        if np.isfinite(model.degrees_of_freedom_).any():
            table["degrees_of_freedom"] = model.degrees_of_freedom_
        return table.take(list(self._response.order)).reset_index(drop=True)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Each column's part in the predictions, the most important first.

        A miscalibrated model is measured against its own probabilities. Against the labels, the column that it relies
        on most could seem the least useful.
        """
        known = self._examined.labelled
        by_labels = self._own and self._own.calibration() != "miscalibrated" and len(known)
        given = (known.table, known.labels) if by_labels else (self._examined.table,)
        with quietly():
            return self.model.importance(*given).reset_index()

    def _leading_columns(self, rows: Dataset) -> list[Name]:
        """The most important columns that have values to draw: they are not text, do not mark individuals, and are not
        empty in these rows."""
        drawable = {name for name, family in self.model.families_.items() if not FAMILIES[family].one_column}
        names = filterfalse(rows.table.is_private, self.importance["feature"])
        found = (name for name in names if name in drawable and rows.table.series(name).notna().any())
        return list(islice(found, _LEADING_COLUMNS))

    @cached_property
    def important_values(self) -> pd.DataFrame:
        """The labelled rows' values in the most important columns, with a row for each cell."""
        known = self._examined.labelled
        tables = [
            pd.DataFrame({"feature": name, "label": known.labels, "value": known.table.series(name).to_numpy(object)})
            .assign(continuous=FAMILIES[self.model.families_[name]].continuous)
            .dropna()
            for name in self._leading_columns(known)
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The model's ``effects`` of the most important columns."""
        rows = self._examined.sample(_ROWS_FOR_EFFECTS)
        names = self._leading_columns(rows)
        with quietly():
            return self.model.effects(rows.table, names) if names else pd.DataFrame()

    @cached_property
    def evidence_weights(self) -> pd.DataFrame:
        """The weight of each pooled view."""
        if not self.pooled:
            return pd.DataFrame(columns=["view", "weight", "lower", "upper"])
        return self.model.evidence_weights_.reset_index(names="view")

    @property
    def fits(self) -> pd.DataFrame:
        """The sampler's diagnostics of the fit to all rows, and then of any fits to folds, the failures first."""
        folds = dict(sorted(self._fold_diagnoses.items(), key=lambda item: item[1].ok))
        return fit_table({"all rows": self.diagnosis} | folds if self.diagnosis else {})

    @property
    def _fold_diagnoses(self) -> dict[str, Diagnosis]:
        return {}

    # The verdict

    @property
    def ok(self) -> bool:
        """Whether every fit passed the sampler's diagnostics."""
        return bool(self.fits["ok"].all())

    @cached_property
    def findings(self) -> list[Finding]:
        """The verdict's sentences, each with its ``topic``, ``outcome`` and ``remedy``."""
        found = self._on_predictions(self._own) if self._own else [predictive.WITHOUT_LABELS]
        use = decision.on_use(found, self._own, self._predicted, self.diagnosis)
        if use.outcome != "no" or (self._own and decision.is_grave(self.diagnosis)):  # Such a column can upset NUTS.
            use = decision.on_give_away(use, find_give_away(self._data, list(self.model.families_)))
        found += [
            *decision.on_evidence(self.posterior_share, self.model),
            decision.on_sampling(self.diagnosis, list(self._fold_diagnoses.values())),
            decision.on_fit(self.fit, self.model, decision.is_usable(use, found)),
            decision.on_novelty(len(self.novel_rows), len(self.predictions)),
            *decision.on_prior(self.sensitivity, self._checks.prior_conflicts, self.pooled),
        ]
        return decision.in_order(use, found)

    def _on_predictions(self, own: ScoredRows) -> list[Finding]:
        fixed = self.model.class_prior is not None or self._class_prior is not None
        return [
            *predictive.on_classes(own),
            predictive.on_scores(own, self._predicted, self._left_out),
            predictive.on_calibration(own, self._predicted, fixed),
            self._on_base_rate(own),
            *predictive.on_cutoff(own),
            *predictive.on_subgroups(self.subgroups),
            *self._on_rivals(),
        ]

    def _on_rivals(self) -> list[Finding]:
        """One finding, with a sentence for each of the user's classifiers. Its outcome is against the best of them."""
        ranked = sorted(self.rivals, key=lambda name: self.scores["log_loss"][name])
        found = [self._contest(self.name, name).finding("classifiers", "The model", listed([name])) for name in ranked]
        caveat = ["These are the model's training rows, which flatter any classifier that was fitted to them."]
        sentence = " ".join([each.sentence for each in found] + caveat * self._data.trained_on)
        return [each._replace(sentence=sentence) for each in found[:1]]

    def _on_base_rate(self, own: ScoredRows) -> Finding:
        return predictive.on_own_base_rate(own, self._predicted)

    @property
    def verdict(self) -> list[str]:
        """A few plain sentences: whether to use the model, the evidence for that, and what to do next."""
        return [finding.sentence for finding in self.findings]

    @property
    def headline(self) -> list[str]:
        return [finding.sentence for finding in self.findings if finding.is_leading]

    @property
    def methods(self) -> str:
        """A paragraph for a paper, on what was fitted and how it was judged."""
        sentences = list(methods.of_model(self, self._data, self._class_prior))
        if self._own:
            sentences += [self._design_in_words(), *methods.of_measures(self._own, len(self.subgroups))]
        return " ".join(sentences)

    def _design_in_words(self) -> str:
        return methods.of_scoring(self._predicted, self._data)

    # Everything at once

    def _page(self, **example: Any) -> str:
        """A worker, if there is one, computes the slowest tables while this process loads Matplotlib and draws."""
        ahead = running_workers().start(attrgetter("importance", "effects"), self)

        def wait() -> None:
            self.importance, self.effects = ahead.result()

        return super()._page(before_columns=wait, **example)

    def _repr_html_(self) -> str:
        from bayesnb.report import notebook

        return notebook(self)

    def _more_tables(self) -> dict[str, Any]:
        tables = {
            "scores": self.scores.reset_index(),
            "subgroups": self.subgroups.reset_index(),
            "predictive_checks": self.fit and self.fit.checks,
            "prior_sensitivity": self.sensitivity and self.sensitivity.parameters,
        }
        if self.diagnosis:  # A pooled model's diagnosis may leave out the parameters that were drawn exactly.
            both = pd.concat([self.diagnosis.parameters, posterior_of(fitted(self.model)).diagnosis.parameters])
            tables["parameters"] = both[~both.index.duplicated()].drop(columns=["variable", "position"]).reset_index()
        if found := self.leave_one_out:
            names = {"row": self._data.labelled.row_names[found.rows], "label": self._data.classes[found.codes]}
            tables["leave_one_out"] = pd.DataFrame(names).join(found.scores).assign(pareto_k=found.pareto_k)
        return tables

    def _arviz_tree(self) -> Any:
        if not isinstance(self.model, BayesianClassifier):
            return None
        known = self._examined.labelled
        with quietly():
            tree = self.model.to_arviz(known.table, known.labels) if len(known) else self.model.to_arviz()

        def public(group: Any) -> Any:
            levels = [dim for dim in group.dims if dim.endswith("_entry")]
            shown = group.isel(
                {dim: [not known.table.is_private(each) for each in group[dim].values] for dim in levels}
            )
            return shown.drop_vars(list(filter(known.table.is_private, shown)))

        return tree.map_over_datasets(public)

    def summary(self) -> dict[str, Any]:
        """Every headline number, as strict JSON: an infinite number is ``"inf"``, and an undefined one ``None``."""
        use, *others = self.findings
        outcomes = {finding.topic: finding.outcome for finding in others if finding.outcome}
        opening = {"ok": self.ok, "use": use.outcome, "verdict": self.verdict, "outcomes": outcomes}
        return strict(opening | self._headline_numbers() | {"methods": self.methods, "versions": versions()})

    def _headline_numbers(self) -> dict[str, Any]:
        model, data, own, fit = self.model, self._data, self._own, self.fit
        pooled_and_usable = self.pooled and decision.is_usable(self.findings[0], self.findings)
        return {
            "data": {
                "rows": len(data),
                "columns": len(data.table.names),
                "classes": own and dict(zip(data.classes.tolist(), data.counts, strict=True)),
                "unlabelled_rows": data.unlabelled_rows,
                "groups": data.group_count,
                "copies": data.copies,
                "training_rows": data.trained_on,
                "families": dict(Counter(model.families_.values()).most_common()),
                "left_out": model.dropped_columns_,
                "notes": self.notes,
                "sha256": data.fingerprint,
            },
            "scored_on": own and self._predicted.basis,
            "scored_rows": len(np.unique(self._predicted.rows)),
            "scores": self.scores.to_dict("index") if self.rivals else own and own.scores(),
            "differences": {name: self.difference(self.name, name).to_dict("index") for name in list(self._scored)[1:]},
            "positive": self.positive,
            "cutoff": self.cutoff,
            "calibration": own and own.calibration_summary(),
            "performance": own and own.performance(),
            "subgroups": self.subgroups.reset_index(),
            "prediction_sets": self.prediction_sets,
            "novel_rows": {"count": len(self.novel_rows), "of": len(self.predictions)},
            "method": "bayesian" if self.diagnosis else "plug-in",
            "prior": self.diagnosis and posterior_of(fitted(model)).prior.name,
            "predictive": self.diagnosis and model.predictive,
            "evidence": self.diagnosis and model.evidence_,
            "evidence_weights": self.evidence_weights,
            "recalibration": model.recalibration_,
            "class_prior": self._class_prior,
            "diagnostics": self.diagnosis,
            "posterior_share": self.posterior_share,
            "leave_one_out": self._left_out,
            "model_fit": fit and fit.to_dict() | {"absorbed": pooled_and_usable and fit.outcome == "misfit"},
            "prior_sensitivity": self.sensitivity,
            "settings": {name: value for name, value in model.get_params().items() if name != "progress"},
            "seed": data.seed,
        }


def _probabilities(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions.filter(regex="^probability_")
