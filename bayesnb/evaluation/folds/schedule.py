"""The order of a comparison's work. This process loads JAX, compiles NUTS and samples; workers do all else meanwhile.

From left to right in time:

    here       the fit to all rows     NUTS on each fold                      the jobs that are left
    workers    the rivals              the checks, then the rest of each fold
"""

from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.base import clone

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.workers import Job, Workers, spare_cores
from bayesnb.evaluation import internals
from bayesnb.evaluation.checks.checked import Checked, check
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds.cross_validation import CrossValidation, Rivalled, cross_validate, start_rivals
from bayesnb.evaluation.folds.rivals import Rival, plug_in_form, refitted, rivals_of
from bayesnb.evaluation.folds.splits import Fold
from bayesnb.evaluation.notes import stage
from bayesnb.plug_in import PlugInClassifier

# Past these the time goes to NumPy and NUTS, which use every core, and a worker's copies would take too much memory.
_MOST_CELLS = 100_000
_MOST_ENTRIES = 3_000  # Of the class covariances, whose draws then take 100 MB.


def fit_and_cross_validate(
    bayesian: BayesianClassifier,
    in_folds: BayesianClassifier,
    plug_in: PlugInClassifier,
    guests: dict[str, Any],
    data: Dataset,
    folds: list[Fold],
) -> tuple[Checked, CrossValidation]:
    """The checked fit to all rows, and every classifier's held-out results. The plug-in rivals have that fit's
    ``plug_in_form``. The user's own ``guests`` never leave this process."""
    seed = bayesian.random_state
    with spare_cores(__name__, wanted=_is_small(bayesian, data)) as workers:

        def start_ours(form: str) -> list[Job[Rivalled]]:
            return start_rivals(rivals_of(clone(plug_in).set_params(covariance=form), {}, seed), data, folds, workers)

        expected = internals.plug_in_form_for(bayesian, data.table, data.counts)
        rivals = [start_ours(expected)]
        stage(f"Fitting the Bayesian classifier to all {len(data):,} rows.")
        model = data.fit(bayesian)
        if plug_in_form(model) != expected:  # It left out so many columns that the table is no longer wide.
            rivals = [start_ours(plug_in_form(model))]
        if guests:
            of_guests: dict[str, Rival] = {name: partial(refitted, guest) for name, guest in guests.items()}
            rivals.append(start_rivals(of_guests, data, folds, Workers()))

        stage("Checking the model against the rows.")
        checking = workers.start(_checks, model, data, seed)
        if not checking.is_shared:
            checking.result()
        whole = cross_validate(internals.for_parts_of(in_folds, data.counts, model), rivals, data, folds, workers)
        return replace(checking.result(), model=model, data=data), whole


def _is_small(bayesian: BayesianClassifier, data: Dataset) -> bool:
    entries = len(data.classes) * internals.measured_columns(bayesian, data.table) ** 2
    return len(data) * len(data.table.names) <= _MOST_CELLS and entries <= _MOST_ENTRIES


def _checks(model: BayesianClassifier, data: Dataset, seed: int) -> Checked:
    """With an unfitted model, so that a worker does not send the draws back."""
    return replace(check(model, data, True, seed), model=clone(model))
