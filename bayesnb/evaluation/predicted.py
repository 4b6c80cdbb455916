"""A fitted model's probabilities for the rows that it is assessed on, with its own training rows held out."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from bayesnb.bayesian import BayesianClassifier, pooling
from bayesnb.core.arrays import Floats, Integers, at_most
from bayesnb.core.errors import InputError, quietly
from bayesnb.core.labels import Labels, fixed_class_weights
from bayesnb.core.table import Table
from bayesnb.core.wording import MODEL
from bayesnb.core.workers import Workers
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.evaluation.checks import lacks_groups
from bayesnb.evaluation.checks.leave_one_out import LeaveOneOut
from bayesnb.evaluation.checks.prior import has_users_draws
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.runner import CrossValidation, start_folds
from bayesnb.evaluation.splits import Splits, make_folds
from bayesnb.model.recognising import fingerprint

NEW, HELD_OUT, LEFT_OUT, TRAINING = "new rows", "held-out rows", "leave-one-out", "training rows"
OVERLAPPING = "rows that overlap the training rows"
WEIGHTS, RECALIBRATION = "weights", "recalibration"
_IN_WORDS = {
    NEW: "on these rows, which are not its training table",
    HELD_OUT: "on held-out rows",
    LEFT_OUT: "with each training row left out in turn, by importance sampling",
    TRAINING: "on its own training rows, which flatter it",
    OVERLAPPING: "on rows that seem to overlap its training rows, and so flatter it",
    WEIGHTS: "on training rows held out from its views, though not from their weights",
    RECALIBRATION: "on the rows that it was recalibrated on",
}
MOST_SCORED = 50_000  # So many rows hold 100 events even if only one row in 500 is an event.
PLUG_IN_FOLDS = 10  # Each refit then trains on 90% of the rows, and so is nearly as good as the model itself.


class Predicted(NamedTuple):
    """(rows, K) log probabilities of the ``rows`` at these positions. ``basis`` says how new they are to the model.

    ``fold`` tells apart the fits that made them. ``tuned`` names any last step of the model that learned from these
    same rows: a pool's ``WEIGHTS``, or a ``RECALIBRATION``.
    """

    basis: str
    rows: Integers
    log_probability: Floats
    fold: Integers | None = None
    tuned: str | None = None
    overlap: str = ""  # As in ``Dataset``.

    @property
    def was_seen(self) -> bool:
        """Whether the model was fitted to the rows that it predicted, or to many of them."""
        return self.basis in (TRAINING, OVERLAPPING)

    @property
    def in_words(self) -> str:
        """Where it was scored."""
        return _IN_WORDS[self.tuned or self.basis]

    @classmethod
    def of(cls, validation: CrossValidation, name: str) -> "Predicted":
        return cls(HELD_OUT, validation.rows, validation.joined(name), validation.fold_of_row)


def predict(model: GenerativeClassifier, data: Dataset, left_out: LeaveOneOut | None, class_prior: Any) -> Predicted:
    """Predict the labelled rows. Training rows are held out if that is possible, and otherwise said not to be."""
    rows: Integers = np.flatnonzero(data.codes >= 0)
    if not len(rows):
        return Predicted(NEW, rows, np.zeros((0, len(data.classes))))
    found = None
    if data.trained_on and model.recalibration_ is None and not lacks_groups(model, data):
        with quietly():
            found = _without_own_rows(model, data, rows, left_out)
    if found is None:
        rows = at_most(rows, MOST_SCORED, data.rng())
        log_probability = model.predict_log_proba(data.table.take(rows), class_prior=class_prior)
        known = data.labelled.table, data.labelled.coded
        tuned = RECALIBRATION if was_recalibrated_on(model, *known) else None
        basis = TRAINING if data.trained_on else OVERLAPPING if data.overlap else NEW
        return Predicted(basis, rows, log_probability, tuned=tuned, overlap=data.overlap)
    weights = fixed_class_weights(class_prior, model.classes_)
    if weights is None:
        return found
    with np.errstate(divide="ignore"):
        reweighted = log_softmax(found.log_probability + np.log(weights / model.class_weights_), axis=1)
    return found._replace(log_probability=reweighted)


def _without_own_rows(
    model: GenerativeClassifier, data: Dataset, rows: Integers, left_out: LeaveOneOut | None
) -> Predicted | None:
    """Predict each training row as if it had not been seen, or give ``None`` if there is no way to.

    A plug-in model is fitted again in folds. A Bayesian one is not, since that would mean sampling again: it uses
    importance sampling, or the closed-form folds from which it learned to pool.
    """
    if not isinstance(model, BayesianClassifier):
        with suppress(InputError):  # The rows may be too few to split.
            splits = Splits(data, make_folds(data, PLUG_IN_FOLDS))
            refits = CrossValidation.of(splits, start_folds({MODEL: model}, splits, Workers()))
            if not refits.failures:
                return Predicted.of(refits, MODEL)
        return None
    pooled, known = model.evidence_ == "pooled", data.labelled
    if left_out and (has_users_draws(model) or len(left_out.rows) == len(rows)):
        return Predicted(LEFT_OUT, rows[left_out.rows], left_out.log_probability)
    if has_users_draws(model):
        return None
    log_probability = pooling.out_of_fold(fitted(model), known.table, known.coded, known.groups)
    return Predicted(HELD_OUT, rows, log_probability, tuned=WEIGHTS if pooled else None)


def was_recalibrated_on(model: GenerativeClassifier, table: Table, labels: Labels) -> bool:
    """Whether the model was recalibrated on these rows, so that its scores on them would be too good."""
    found = fitted(model).recalibration
    if found is None or found.rows != len(table):
        return False
    return found.fingerprint == fingerprint(fitted(model), table, labels)
