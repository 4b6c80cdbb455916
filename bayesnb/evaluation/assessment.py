"""One fitted model against some rows: its sampler, its fit, its prior, and the rows to look at."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.posterior import posterior_of
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.errors import InputError, require_count
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.evaluation import verdict
from bayesnb.evaluation.calibration import calibration_error, reliability, risk_coverage
from bayesnb.evaluation.dataset import Dataset, at_most
from bayesnb.evaluation.findings import Findings
from bayesnb.evaluation.leave_one_out import LeaveOneOut, leave_one_out
from bayesnb.evaluation.model_fit import ModelFit, check_fit
from bayesnb.evaluation.notes import Noted, quietly
from bayesnb.evaluation.prior_check import check_prior
from bayesnb.evaluation.scoring import row_scores
from bayesnb.evaluation.sensitivity import Sensitivity, power_scale
from bayesnb.sampling.diagnosis import Diagnosis

MOST_NEW_ROWS, MOST_TRAINING_ROWS = 5_000, 2_000  # That are predicted. Only new rows give an honest score.


def assess(model: GenerativeClassifier, X: Any, y: Any = None, *, random_state: int = 0) -> "Assessment":
    """Check one fitted model, Bayesian or plug-in, against its training rows or against new ones.

    Without labels there is nothing to score, and the report looks only for rows unlike every class.

    >>> from sklearn.datasets import load_iris
    >>> from bayesnb import PlugInClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> assessment = assess(PlugInClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2])
    >>> assessment.summary()["scored_on"]
    'new rows'
    """
    if not isinstance(model, GenerativeClassifier):
        raise InputError(
            f"assess takes a BayesianClassifier or a PlugInClassifier, not {type(model).__name__}. To score another "
            "classifier, pass it to compare in classifiers."
        )
    if not model.__sklearn_is_fitted__():
        raise _NotFitted("The model is not fitted yet. Call its fit method first.")
    require_count("random_state", random_state, 0)
    notes: list[str] = []
    with Noted(notes):
        data = Dataset.for_model(model, X, y)
        return Assessment(model, data, data.trained(model), random_state, notes)


def fit_table(diagnoses: dict[str, Diagnosis]) -> pd.DataFrame:
    figures = ("divergences", "r_hat", "ess_bulk", "ess_tail", "e_bfmi", "ok")
    records = [
        {"fit": name, "draws": found.chains * found.draws} | {figure: getattr(found, figure) for figure in figures}
        for name, found in diagnoses.items()
    ]
    return pd.DataFrame(records, columns=["fit", "draws", *figures]).astype({"e_bfmi": float})


class _NotFitted(InputError, NotFittedError):
    """Caught by those who expect either bayesnb's error or scikit-learn's."""


@dataclass(frozen=True)
class Scored:
    """(rows, K) log probabilities and the true classes. ``basis`` says how far the rows are new to the model."""

    basis: str
    log_probability: Floats
    codes: Integers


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
    leave_one_out : class probabilities of each training row, had it been left out
    predictions : ``predict_table`` of the rows, with their ``row`` and ``label``
    """

    def __init__(self, model: GenerativeClassifier, data: Dataset, trained_on: bool, seed: int, notes: list[str]):
        self.model, self.notes = model, notes
        self._data, self._trained_on, self._seed = data, trained_on, seed
        most = MOST_TRAINING_ROWS if trained_on else MOST_NEW_ROWS
        self._rows = at_most(np.arange(len(data)), most, np.random.default_rng(seed))
        if len(data) > most:
            notes.append(f"The fitted model's own predictions are examined on a random {most:,} of the rows.")
        self.predictions = self._predicted()

        self.diagnosis: Diagnosis | None = None
        self.fit: ModelFit | None = None
        self.prior_check: pd.DataFrame | None = None
        self.sensitivity: Sensitivity | None = None
        self.leave_one_out: LeaveOneOut | None = None
        with quietly():
            if data.codes is not None:
                self.fit = check_fit(model, data, seed)
            if isinstance(model, BayesianClassifier):
                self.diagnosis = model.diagnose()
                self.sensitivity = power_scale(model, data, trained_on, seed)
                self.prior_check = None if data.codes is None else check_prior(model, data, seed)
                self.leave_one_out = leave_one_out(model, data, seed) if trained_on else None

    def _predicted(self) -> pd.DataFrame:
        some = self._data.take(self._rows)
        table = self.model.predict_table(some.table).reset_index(drop=True)
        table.insert(0, "row", some.row_names)
        if some.codes is not None:
            table.insert(1, "label", some.labels)
        return table

    @cached_property
    def _scored(self) -> Scored | None:
        if self._data.codes is None:
            return None
        if self.leave_one_out:
            return Scored("leave-one-out", self.leave_one_out.log_probability, self.leave_one_out.codes)
        some = self._data.take(self._rows)
        with quietly():
            log_probability = self.model.predict_log_proba(some.table)
        return Scored("training rows" if self._trained_on else "new rows", log_probability, some.truth)

    @property
    def ok(self) -> bool:
        return self.diagnosis is None or self.diagnosis.ok

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row of mean scores, indexed by what was scored; none without labels."""
        if not (scored := self._scored):
            return pd.DataFrame()
        means = row_scores(scored.log_probability, scored.codes).mean()
        means["calibration_error"] = calibration_error(self.reliability)
        return pd.DataFrame([means], index=pd.Index([scored.basis], name="scored_on"))

    @property
    def reliability(self) -> pd.DataFrame:
        """Accuracy against confidence, in bins."""
        return reliability(self._scored.log_probability, self._scored.codes) if self._scored else pd.DataFrame()

    @property
    def risk_coverage(self) -> pd.DataFrame:
        """The error rate among the most confident rows, against their share."""
        return risk_coverage(self._scored.log_probability, self._scored.codes) if self._scored else pd.DataFrame()

    @cached_property
    def _by_row(self) -> pd.DataFrame:
        table = self.predictions
        probability = table.loc[:, [name.startswith("probability_") for name in table.columns]]
        shown = [name for name in ("row", "label", "prediction") if name in table]
        return table[shown].assign(probability=probability.max(axis=1), tail_probability=table["tail_probability"])

    @property
    def novel_rows(self) -> pd.DataFrame:
        """The rows unlike every class, the strangest first."""
        return self._by_row[self.predictions["novel"]].sort_values("tail_probability", kind="stable")

    @property
    def doubtful_rows(self) -> pd.DataFrame:
        """Mistakes, the most confident first, and then the other rows, the least confident first."""
        table = self._by_row
        wrong = table["label"] != table["prediction"] if "label" in table else False
        return table.iloc[np.argsort(np.where(wrong, -1, 1) * table["probability"].to_numpy(), kind="stable")]

    @cached_property
    def explanation(self) -> pd.DataFrame:
        """``explain`` of the first of ``doubtful_rows``."""
        position = self._rows[self.doubtful_rows.index[:1]]
        with quietly():
            return self.model.explain(self._data.table.take(position)).assign(
                row=str(self.doubtful_rows["row"].iloc[0])
            )

    @cached_property
    def columns(self) -> pd.DataFrame:
        """Each column's family and, unless the table is sparse, its number of gaps."""
        table, families = self._data.table, self.model.families_
        names = [name for name in fitted(self.model).layout.names if name in families or name in table.names]
        found = pd.DataFrame({"column": names, "family": [families.get(name, "left out") for name in names]})
        if table.container != "sparse":
            found["gaps"] = [int(table.series(name).isna().sum()) for name in names]
        return found

    @property
    def classes(self) -> pd.DataFrame:
        """Each class's rows and weight and, under heavy tails, its degrees of freedom."""
        model = self.model
        table = pd.DataFrame({"label": model.classes_, "training_rows": model.class_counts_})
        if self._data.codes is not None and not self._trained_on:
            table["rows_here"] = self._data.counts
        table["weight"] = model.class_weights_
        heavy = np.isfinite(model.degrees_of_freedom_).any()
        return table.assign(degrees_of_freedom=model.degrees_of_freedom_) if heavy else table

    @property
    def _fits(self) -> pd.DataFrame:
        """The sampler's figures, a row for each fit."""
        return fit_table({"all rows": self.diagnosis} if self.diagnosis else {})

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            "scores": self.scores.reset_index(),
            "reliability": self.reliability,
            "risk_coverage": self.risk_coverage,
            "predictions": self.predictions,
            "predictive_checks": self.fit.checks if self.fit else None,
            "prior_check": self.prior_check,
            "prior_sensitivity": self.sensitivity.parameters if self.sensitivity else None,
        }
        if self.diagnosis:
            tables["parameters"] = self.diagnosis.parameters.drop(columns=["variable", "position"]).reset_index()
        if found := self.leave_one_out:
            rows = {"row": self._data.row_names[found.rows], "label": self._data.classes[found.codes]}
            tables["leave_one_out"] = pd.DataFrame(rows).join(found.scores).assign(pareto_k=found.pareto_k)
        return {name: table for name, table in tables.items() if table is not None and len(table)}

    def _judge(self) -> list[verdict.Finding]:
        found = [
            verdict.on_sampling(self.diagnosis, []),
            verdict.on_fit(self.fit, self.model),
            *verdict.on_scores(self.scores, self.leave_one_out),
            *verdict.on_novelty(len(self.novel_rows), len(self.predictions)),
            *verdict.on_prior(self.sensitivity, self.prior_check),
        ]
        return [*found, verdict.next_step(found)]

    def _figures_of_merit(self) -> dict[str, Any]:
        model, data = self.model, self._data
        bayesian = isinstance(model, BayesianClassifier)
        return {
            "data": {
                "rows": len(data),
                "columns": len(data.table.names),
                "classes": None if data.codes is None else dict(zip(data.classes.tolist(), data.counts, strict=True)),
                "training_rows": self._trained_on,
                "families": pd.Series(model.families_).value_counts().to_dict(),
                "left_out": model.dropped_columns_,
                "notes": self.notes,
                "sha256": data.fingerprint,
            },
            "method": "bayesian" if bayesian else "plug-in",
            "prior": posterior_of(fitted(model)).prior.name if isinstance(model, BayesianClassifier) else None,
            "predictive": fitted(model).predictive,
            "scored_on": self._scored.basis if self._scored else None,
            "scores": self.scores.iloc[0].to_dict() if self._scored else None,
            "novel_rows": {"count": len(self.novel_rows), "of": len(self.predictions)},
            "diagnostics": self.diagnosis and self.diagnosis.to_dict(),
            "leave_one_out": self.leave_one_out and self.leave_one_out.to_dict(),
            "model_fit": self.fit and self.fit.to_dict(),
            "prior_sensitivity": self.sensitivity and self.sensitivity.to_dict(),
            "settings": {name: value for name, value in model.get_params().items() if name != "progress"},
            "seed": self._seed,
        }
