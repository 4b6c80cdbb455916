"""Checks of one fitted model: its sampling, its fit to the rows, and its prior."""

from typing import NamedTuple

import pandas as pd

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.core.errors import quietly
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.evaluation.checks.model_fit import ModelFit, check_fit
from bayesnb.evaluation.checks.prior import Sensitivity, check_prior, conflicts, power_scale, prior_rows
from bayesnb.evaluation.dataset import Dataset


class Checks(NamedTuple):
    """A check that does not apply is ``None``."""

    fit: ModelFit | None
    diagnosis: Diagnosis | None = None
    sensitivity: Sensitivity | None = None
    prior_check: pd.DataFrame | None = None
    prior_conflicts: pd.Series | None = None


def lacks_groups(model: GenerativeClassifier, data: Dataset) -> bool:
    """Whether these rows were in groups when the model was fitted to them, and the groups are now unknown."""
    return data.trained_on and fitted(model).layout.schema.grouped and data.groups is None


def check(model: GenerativeClassifier, data: Dataset) -> Checks:
    known = data.labelled
    with quietly():
        fit = check_fit(model, known) if len(known) else None
        if not isinstance(model, BayesianClassifier):
            return Checks(fit)
        expected = prior_rows(model, data.rng())
        return Checks(
            fit,
            model.diagnose(),
            power_scale(model, known),
            check_prior(expected, known) if len(known) else None,
            conflicts(expected, model),
        )
