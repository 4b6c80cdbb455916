"""A fitted model's probabilities for labelled rows, made without each row wherever the model was trained on it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.errors import InputError
from bayesnb.core.labels import fixed_class_weights
from bayesnb.evaluation import internals
from bayesnb.evaluation.checks.checked import Checked
from bayesnb.evaluation.dataset import at_most
from bayesnb.evaluation.folds.rivals import refitted
from bayesnb.evaluation.folds.splits import make_folds
from bayesnb.evaluation.notes import quietly

NEW, HELD_OUT, LEFT_OUT, TRAINING = "new rows", "held-out rows", "leave-one-out", "training rows"
WEIGHTS, RECALIBRATION = "weights", "recalibration"
MOST_ROWS = 50_000  # That are scored. They hold 100 events even if only one row in 500 is one.
REFITS = 10  # Of a plug-in model, which then trains on 90% of its rows.


@dataclass(frozen=True)
class Predicted:
    """(rows, K) log probabilities of the ``rows`` at these positions, on a ``basis`` that says how new those are.

    ``fold`` tells apart the fits that made them. ``tuned`` names a last step, if any, that learned from these very
    predictions: a pool's ``WEIGHTS``, or a ``RECALIBRATION``.
    """

    basis: str
    rows: Integers
    log_probability: Floats
    fold: Integers | None = None
    tuned: str | None = None


def predict(checked: Checked, class_prior: Any) -> Predicted:
    model = checked.model
    data = checked.data
    rows: Integers = np.flatnonzero(data.codes >= 0)
    if not len(rows):
        return Predicted(NEW, rows, np.zeros((0, len(data.classes))))
    found = None
    if checked.trained_on and model.recalibration_ is None and not checked.lacks_groups:
        with quietly():
            found = _without_own_rows(checked, rows)
    if found is None:
        rows = at_most(rows, MOST_ROWS, np.random.default_rng(checked.seed))
        log_probability = model.predict_log_proba(data.table.take(rows), class_prior=class_prior)
        seen = internals.was_recalibrated_on(model, data.labelled.table, data.labelled.coded)
        basis = TRAINING if checked.trained_on else NEW
        return Predicted(basis, rows, log_probability, tuned=RECALIBRATION if seen else None)
    weights = fixed_class_weights(class_prior, model.classes_)
    if weights is None:
        return found
    with np.errstate(divide="ignore"):
        reweighted = log_softmax(found.log_probability + np.log(weights / model.class_weights_), axis=1)
    return replace(found, log_probability=reweighted)


def _without_own_rows(checked: Checked, rows: Integers) -> Predicted | None:
    """``None`` where nothing can be held out."""
    model = checked.model
    known = checked.data.labelled
    left_out = checked.leave_one_out
    if not isinstance(model, BayesianClassifier):
        with suppress(InputError):  # A class may be too small to estimate without some of its rows.
            folds = make_folds(known, REFITS, checked.seed, [])
            found = [refitted(model, known.take(train), known.take(test)) for train, test in folds]
            fold = np.repeat(np.arange(len(folds)), [len(each) for each in found])
            return Predicted(HELD_OUT, rows[np.concatenate([test for _, test in folds])], np.concatenate(found), fold)
        return None
    own_draws = internals.stated(model).own_draws
    if left_out and not checked.pooled and (own_draws or len(left_out.rows) == len(rows)):
        return Predicted(LEFT_OUT, rows[left_out.rows], left_out.log_probability)
    if own_draws:
        return None
    log_probability = internals.held_out(model, known.table, known.coded, known.groups)
    return Predicted(HELD_OUT, rows, log_probability, tuned=WEIGHTS if checked.pooled else None)
