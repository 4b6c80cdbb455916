"""One fitted model against some rows: its sampler, its fit, its prior, and the rows to look at."""

from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Mask
from bayesnb.core.labels import positions
from bayesnb.evaluation import internals
from bayesnb.evaluation.checks.leave_one_out import LeaveOneOut, leave_one_out
from bayesnb.evaluation.checks.model_fit import ModelFit, check_fit
from bayesnb.evaluation.checks.prior_check import check_prior, conflicts, prior_rows
from bayesnb.evaluation.checks.sensitivity import Sensitivity, power_scale
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.findings import Findings
from bayesnb.evaluation.internals import GenerativeClassifier
from bayesnb.evaluation.notes import quietly, stage
from bayesnb.evaluation.scores.performance import COVERAGE, Scored
from bayesnb.evaluation.scores.scoring import negligible
from bayesnb.evaluation.verdict import methods, sentences
from bayesnb.sampling.diagnosis import Diagnosis

MOST_NEW_ROWS, MOST_TRAINING_ROWS = 5_000, 2_000  # That are predicted. Only new rows give an honest score.
MODEL = "model"  # Its name, where a table names classifiers.
HELD_OUT = "held-out rows"
_IMPORTANT = 4  # Columns whose values are shown by class.


def fit_table(diagnoses: dict[str, Diagnosis]) -> pd.DataFrame:
    figures = ("divergences", "discarded_divergences", "r_hat", "ess_bulk", "ess_tail", "e_bfmi", "ok")
    records = [
        {"fit": name, "draws": found.chains * found.draws} | {figure: getattr(found, figure) for figure in figures}
        for name, found in diagnoses.items()
    ]
    return pd.DataFrame(records, columns=["fit", "draws", *figures]).astype({"e_bfmi": float})


class Assessment(Findings):
    """What ``assess`` found. A check that does not apply to the model or the rows is ``None``.

    Attributes
    ----------
    model : the fitted classifier
    notes : what was left out or treated specially
    diagnosis : whether sampling worked
    fit : posterior predictive checks, by class and feature
    prior_check : quantiles of each feature, under the prior and as observed
    sensitivity : power-scaling diagnostics
    leave_one_out : the stated model's class probabilities of each training row, had it been left out
    predictions : ``predict_table`` of the rows, with their ``row`` and ``label``
    """

    def __init__(self, model: GenerativeClassifier, data: Dataset, trained_on: bool, seed: int, notes: list[str]):
        stage("Checking the model against the rows.")
        self.model, self.notes, self.outcome = model, notes, data.outcome
        self.positive = None if data.event is None else data.classes.tolist()[data.event]
        self._data, self._trained_on, self._seed = data, trained_on, seed
        most = MOST_TRAINING_ROWS if trained_on else MOST_NEW_ROWS
        self._some, known = data.sample(most, seed), data.labelled
        if len(data) > most:
            notes.append(f"The fitted model's own predictions are examined on a random {most:,} of the rows.")
        self.predictions = self._named(model.predict_table(self._some.table))

        self.diagnosis: Diagnosis | None = None
        self.prior_check: pd.DataFrame | None = None
        self.sensitivity: Sensitivity | None = None
        self.leave_one_out: LeaveOneOut | None = None
        self._conflicts = pd.Series(dtype=float)
        with quietly():
            self.fit: ModelFit | None = check_fit(model, known, trained_on, seed) if len(known) else None
            if isinstance(model, BayesianClassifier):
                self.diagnosis = model.diagnose()
                self.sensitivity = power_scale(model, known, trained_on, seed)
                self._conflicts = conflicts(simulated := prior_rows(model, seed), model)
                self.prior_check = check_prior(simulated, known, seed) if len(known) else None
                self.leave_one_out = leave_one_out(model, known, seed) if trained_on else None

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of the examined rows, with their names and any labels in front."""
        table = table.reset_index(drop=True)
        table.insert(0, "row", self._some.row_names)
        if len(self._data.labelled):
            table.insert(1, "label", self._some.labels)
        return table

    @property
    def _basis(self) -> str:
        """How far the rows scored are new to the model."""
        if self._trained_on and self.pooled:
            return HELD_OUT
        return "leave-one-out" if self.leave_one_out else "training rows" if self._trained_on else "new rows"

    @cached_property
    def _scored(self) -> dict[str, Scored]:
        return {MODEL: self._score(self.model)} if len(self._data.labelled) else {}

    def _score(self, model: Any) -> Scored:
        known = self._data.labelled
        if self._basis == HELD_OUT:
            log_probability, codes = internals.held_out(model, known.table, known.coded), known.codes
        elif found := self.leave_one_out:
            log_probability, codes = found.log_probability, found.codes
        else:
            known = known.sample(MOST_NEW_ROWS, self._seed)
            with quietly():
                log_probability, codes = model.predict_log_proba(known.table), known.codes
        return Scored(log_probability, codes, np.arange(len(codes)), known.classes, known.event)

    def _for_each(self, tabulate: Callable[[Scored], pd.DataFrame], rivals: bool = True) -> pd.DataFrame:
        return tabulate(self._scored[MODEL]) if self._scored else pd.DataFrame()

    @property
    def ok(self) -> bool:
        return self.diagnosis is None or self.diagnosis.ok

    @property
    def pooled(self) -> bool:
        """Whether the probabilities pool several views' evidence, or are the stated model's alone."""
        return (
            isinstance(self.model, BayesianClassifier)
            and self.model.evidence_ == "pooled"
            and self.model.predictive != "joint"
        )

    @cached_property
    def evidence_weights(self) -> pd.DataFrame:
        """The weight of each pooled view."""
        if not (self.pooled and isinstance(self.model, BayesianClassifier)):
            return pd.DataFrame(columns=["view", "weight", "lower", "upper"])
        return self.model.evidence_weights_.rename_axis("view").reset_index()

    @cached_property
    def prediction_sets(self) -> pd.DataFrame:
        """The coverage and size of 90% prediction sets, in all and by class. Only new rows can show them."""
        if self._trained_on or not self._scored or not internals.stated(self.model).has_sets:
            return pd.DataFrame()
        scored = self._scored[MODEL]
        return scored.set_coverage(
            self.model.predict_set(self._data.labelled.sample(MOST_NEW_ROWS, self._seed).table, COVERAGE)
        )

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Each column's part in the predictions, the most important first."""
        known = self._some.labelled
        rows = (known.table, known.labels) if len(known) else (self._some.table,)
        with quietly():
            return self.model.importance(*rows).reset_index()

    @cached_property
    def important_values(self) -> pd.DataFrame:
        """The labelled rows' values in the most important columns, texts aside: a row for each cell."""
        known, families = self._some.labelled, self.model.families_
        names = (name for name in self.importance["feature"] if name in families)
        tables = [
            pd.DataFrame({"feature": name, "label": known.labels, "value": known.table.series(name).to_numpy(object)})
            .assign(continuous=internals.is_continuous(families[name]))
            .dropna()
            for name in islice((name for name in names if not internals.is_text(families[name])), _IMPORTANT)
        ]
        return pd.concat(tables, ignore_index=True) if tables and len(known) else pd.DataFrame()

    @cached_property
    def coordinates(self) -> pd.DataFrame:
        """The rows along the two directions that best part the classes, with the mistakes and novel rows among them."""
        with quietly():
            found = self.model.discriminant_coordinates(self._some.table)[:, :2]
        if not found.shape[1]:
            return pd.DataFrame()
        table = self.predictions.filter(["row", "label", "prediction", "novel"])
        table = table.assign(mistake=self._mistaken) if "label" in table else table
        return table.assign(**{f"coordinate_{number}": values for number, values in enumerate(found.T, start=1)})

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row of scores, indexed by what was scored; none without labels."""
        return self._for_each(lambda scored: scored.scores().to_frame(self._basis).T.rename_axis("scored_on"))

    @cached_property
    def _by_row(self) -> pd.DataFrame:
        table = self.predictions
        probability = table.loc[:, [name.startswith("probability_") for name in table.columns]]
        shown = [name for name in ("row", "label", "prediction") if name in table]
        return table[shown].assign(probability=probability.max(axis=1), tail_probability=table["tail_probability"])

    @property
    def _mistaken(self) -> Mask:
        codes = self._some.codes
        return (codes >= 0) & (codes != positions(self.predictions["prediction"], self._data.classes))

    @property
    def novel_rows(self) -> pd.DataFrame:
        """The rows unlike every class, the strangest first."""
        return self._by_row[self.predictions["novel"]].sort_values("tail_probability", kind="stable")

    @property
    def doubtful_rows(self) -> pd.DataFrame:
        """Mistakes, the most confident first, and then the other rows, the least confident first."""
        table = self._by_row
        return table.iloc[np.argsort(np.where(self._mistaken, -1, 1) * table["probability"].to_numpy(), kind="stable")]

    @cached_property
    def explanation(self) -> pd.DataFrame:
        """``explain`` of the first of ``doubtful_rows``."""
        first = self.doubtful_rows.head(1)
        with quietly():
            return self.model.explain(self._some.table.take(first.index)).assign(row=str(first["row"].iloc[0]))

    @cached_property
    def columns(self) -> pd.DataFrame:
        """Each column's family and, unless the table is sparse, its number and share of gaps."""
        table, families = self._data.table, self.model.families_
        present = set(table.names)
        names = [name for name in internals.stated(self.model).columns if name in present]
        found = pd.DataFrame({"column": names, "family": [families.get(name, "left out") for name in names]})
        if table.container == "sparse":
            return found
        gaps = dict(zip(table.names, np.asarray(pd.isna(table.data)).sum(axis=0), strict=True))
        return found.assign(gaps=[gaps[name] for name in names], gap_share=lambda it: it["gaps"] / len(table))

    @property
    def classes(self) -> pd.DataFrame:
        """Each class's rows and weight and, under heavy tails, its degrees of freedom."""
        model = self.model
        table = pd.DataFrame({"label": model.classes_, "training_rows": model.class_counts_})
        if self._data.counts.any() and not self._trained_on:
            table["rows_here"] = self._data.counts
        table["weight"] = model.class_weights_
        heavy = np.isfinite(model.degrees_of_freedom_).any()
        return table.assign(degrees_of_freedom=model.degrees_of_freedom_) if heavy else table

    @property
    def fits(self) -> pd.DataFrame:
        """The sampler's figures, a row for each fit."""
        return fit_table({"all rows": self.diagnosis} if self.diagnosis else {})

    @property
    def methods(self) -> str:
        sentences = self._model_in_words()
        if self._scored:
            sentences += [methods.of_scoring(self._basis, len(self._scored[MODEL].codes))]
            sentences += methods.of_intervals(self.positive)
        return " ".join(sentences)

    def _model_in_words(self) -> list[str]:
        views = [str(view) for view in self.evidence_weights["view"]]
        return list(methods.of_model(self.model, self.outcome, self.diagnosis, views))

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"scores": self.scores.reset_index()} if self._scored else {}
        return tables | self._tables("prediction_sets") | self._tables_of_model()

    def _tables_of_model(self) -> dict[str, pd.DataFrame]:
        """Those that a comparison takes over."""
        names = ("predictions", "columns", "importance", "coordinates", "evidence_weights", "prior_check")
        tables = {name: getattr(self, name) for name in names}
        tables["predictive_checks"] = self.fit and self.fit.checks
        tables["prior_sensitivity"] = self.sensitivity and self.sensitivity.parameters
        if self.diagnosis:
            both = pd.concat([self.diagnosis.parameters, internals.stated_parameters(self.model)])
            tables["parameters"] = both[~both.index.duplicated()].drop(columns=["variable", "position"]).reset_index()
        if found := self.leave_one_out:
            rows = {"row": self._data.labelled.row_names[found.rows], "label": self._data.classes[found.codes]}
            tables["leave_one_out"] = pd.DataFrame(rows).join(found.scores).assign(pareto_k=found.pareto_k)
        return {name: table for name, table in tables.items() if table is not None and len(table)}

    def _arviz_tree(self) -> Any:
        """With the labelled rows that were examined; ``None`` for a model that has no draws."""
        if not isinstance(self.model, BayesianClassifier):
            return None
        known = self._some.labelled
        with quietly():
            return self.model.to_arviz(known.table, known.labels) if len(known) else self.model.to_arviz()

    @cached_property
    def _against_base_rate(self) -> list[sentences.Finding]:
        counts = self.model.class_counts_
        return list(sentences.on_base_rate_of(self._scored[MODEL], counts / counts.sum()))

    @cached_property
    def _absorbed(self) -> bool:
        """Whether the stated model misfits, and yet the pooled one beats the base rate and is no worse than it."""
        if not (self.pooled and self.fit and self.fit.outcome == "misfit") or self._against_base_rate:
            return False
        alone = self._score(internals.alone(self.model)).scores()["log_loss"]
        return bool(self.scores["log_loss"].item() <= alone + negligible(alone))

    def _judge(self) -> list[sentences.Finding]:
        found = [sentences.on_sampling(self.diagnosis, []), sentences.on_fit(self.fit, self.model, self._absorbed)]
        if self._scored:
            found += [
                sentences.on_scores(self._scored[MODEL], self._basis, self.leave_one_out),
                *self._against_base_rate,
            ]
        found.append(sentences.on_novelty(len(self.novel_rows), len(self.predictions)))
        return sentences.in_order([*found, *sentences.on_prior(self.sensitivity, self._conflicts)])

    def _figures_of_merit(self) -> dict[str, Any]:
        return self._figures_of_model() | {
            "scored_on": self._basis if self._scored else None,
            "scores": self.scores.iloc[0].to_dict() if self._scored else None,
        }

    def _figures_of_model(self) -> dict[str, Any]:
        """Those that a comparison takes over."""
        model, data = self.model, self._data
        bayesian = isinstance(model, BayesianClassifier)
        return {
            "data": {
                "rows": len(data),
                "columns": len(data.table.names),
                "classes": dict(zip(data.classes.tolist(), data.counts, strict=True)) if self.fit else None,
                "unlabelled_rows": len(data) - len(data.labelled),
                "training_rows": self._trained_on,
                "families": pd.Series(model.families_).value_counts().to_dict(),
                "left_out": model.dropped_columns_,
                "notes": self.notes,
                "sha256": data.fingerprint,
            },
            "method": "bayesian" if bayesian else "plug-in",
            "prior": internals.stated(model).prior.name if isinstance(model, BayesianClassifier) else None,
            "predictive": getattr(model, "predictive", None),
            "evidence": ("pooled" if self.pooled else "model") if bayesian else None,
            "evidence_weights": self.evidence_weights.to_dict("records"),
            "novel_rows": {"count": len(self.novel_rows), "of": len(self.predictions)},
            "diagnostics": self.diagnosis and self.diagnosis.to_dict(),
            "leave_one_out": self.leave_one_out and self.leave_one_out.to_dict(),
            "model_fit": self.fit and self.fit.to_dict(),
            "prior_sensitivity": self.sensitivity and self.sensitivity.to_dict(),
            "settings": {name: value for name, value in model.get_params().items() if name != "progress"},
            "seed": self._seed,
        }
