"""A fitted model, the rows that it is held against, and every check that applies to the two."""

from dataclasses import dataclass, field

import pandas as pd

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.evaluation import internals
from bayesnb.evaluation.checks.leave_one_out import LeaveOneOut, leave_one_out
from bayesnb.evaluation.checks.model_fit import ModelFit, check_fit
from bayesnb.evaluation.checks.prior_check import check_prior, conflicts, prior_rows
from bayesnb.evaluation.checks.sensitivity import Sensitivity, power_scale
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.internals import GenerativeClassifier
from bayesnb.evaluation.notes import quietly


@dataclass(frozen=True)
class Checked:
    """A check that does not apply is ``None``. ``trained_on`` is whether ``data`` are the model's training rows."""

    model: GenerativeClassifier
    data: Dataset
    trained_on: bool
    seed: int
    fit: ModelFit | None
    diagnosis: Diagnosis | None = None
    sensitivity: Sensitivity | None = None
    prior_check: pd.DataFrame | None = None
    prior_conflicts: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    leave_one_out: LeaveOneOut | None = None

    @property
    def lacks_groups(self) -> bool:
        return _lacks_groups(self.model, self.data, self.trained_on)

    @property
    def pooled(self) -> bool:
        return isinstance(self.model, BayesianClassifier) and self.model.evidence_ == "pooled"


def _lacks_groups(model: GenerativeClassifier, data: Dataset, trained_on: bool) -> bool:
    """Whether the rows were in groups when the model was fitted to them, and those are now unknown."""
    return trained_on and internals.stated(model).grouped and data.groups is None


def check(model: GenerativeClassifier, data: Dataset, trained_on: bool, seed: int) -> Checked:
    known = data.labelled
    with quietly():
        fit = check_fit(model, known, trained_on, seed) if len(known) else None
        if not isinstance(model, BayesianClassifier):
            return Checked(model, data, trained_on, seed, fit)
        expected = prior_rows(model, seed)
        # To leave out one row of a group leaves the others in.
        independent = trained_on and data.groups is None and not _lacks_groups(model, data, trained_on)
        return Checked(
            model,
            data,
            trained_on,
            seed,
            fit,
            diagnosis=model.diagnose(),
            sensitivity=power_scale(model, known, trained_on, seed),
            prior_check=check_prior(expected, known, seed) if len(known) else None,
            prior_conflicts=conflicts(expected, model),
            leave_one_out=leave_one_out(model, known, seed) if independent else None,
        )
