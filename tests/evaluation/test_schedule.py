"""Where and when a comparison's jobs run changes none of its results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from bayesnb import BayesianClassifier, PlugInClassifier, compare
from bayesnb.core.workers import Job, spare_cores
from bayesnb.evaluation import internals

X, y = load_iris(return_X_y=True)
POOLED = {"prior": "conjugate", "evidence": "pooled", "draws": 50, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_fit_in_two_steps_is_the_whole_fit():
    classifier = BayesianClassifier(**POOLED)
    in_steps = internals.completed(internals.until_sampled(classifier).fit(X, y))
    pd.testing.assert_frame_equal(in_steps.predict_table(X), classifier.fit(X, y).predict_table(X), check_exact=True)
    assert_array_equal(in_steps.predict_set(X), classifier.predict_set(X))
    assert in_steps.fit(X, y).evidence_ == "pooled"


def test_a_worker_gives_the_same_comparison_and_report(request, monkeypatch):
    alone = compare(X, y, cv=2, **POOLED)
    page = alone._page()

    request.getfixturevalue("one_worker")
    result, failures = Job.result, []

    def never_taken_back(job):
        if job._work and job._elsewhere:
            failures.append(job._elsewhere.exception())
        return result(job)

    monkeypatch.setattr(Job, "result", never_taken_back)
    with spare_cores("bayesnb"):
        shared = compare(X, y, cv=2, **POOLED)
        assert shared._page() == page
    assert failures == [None] * 6  # The rivals and the rest of each fold, the checks, and the report's tables.
    pd.testing.assert_frame_equal(shared.probabilities, alone.probabilities, check_exact=True)


def test_the_rivals_have_the_form_that_the_fit_chose_in_the_end():
    """With its constant columns the table is wide, which would make the rivals diagonal."""
    padded = np.column_stack([X, np.ones((len(X), 70)) / 2])
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    found = compare(padded, y, cv=folds, prior="conjugate", draws=20).probabilities
    expected = cross_val_predict(PlugInClassifier(), X, y, cv=folds, method="predict_proba")
    assert np.allclose(found.pivot(index="row", columns="class", values="plug-in"), expected)
