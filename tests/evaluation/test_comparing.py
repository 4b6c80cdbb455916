"""Where and when a comparison's jobs run changes none of its results."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from bayesnb import BayesianClassifier, PlugInClassifier, compare
from bayesnb.bayesian.classifier import completed, until_sampled
from bayesnb.core.workers import Job, spare_cores

X, y = load_iris(return_X_y=True)
POOLED = {"prior": "conjugate", "evidence": "pooled", "draws": 50, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_fit_in_two_steps_is_the_whole_fit():
    classifier = BayesianClassifier(**POOLED)
    in_steps = completed(until_sampled(classifier).fit(X, y))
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


def test_overlapping_comparisons_keep_their_own_notes_and_leave_warnings_working():
    """The first to start is also the first to end, which is the order that nested save-and-restore gets wrong."""
    first_began, second_began, first_ended = (threading.Event() for _ in range(3))

    def run(column, began, wait_for):
        class Pausing(StratifiedKFold):
            def split(self, *rows):
                began.set()
                assert wait_for.wait(60)
                return super().split(*rows)

        rows = pd.DataFrame(X[::3]).assign(**{column: 1.0})
        return compare(rows, y[::3], cv=Pausing(2), prior="conjugate", draws=20).notes

    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(2) as threads:
        warnings.simplefilter("always")
        filters = list(warnings.filters)
        first = threads.submit(run, "one", first_began, second_began)
        assert first_began.wait(60)
        second = threads.submit(run, "two", second_began, first_ended)
        first.add_done_callback(lambda _: first_ended.set())
        notes = [first.result(), second.result()]
        warnings.warn("Still heard.", stacklevel=1)
        assert str(caught[-1].message) == "Still heard."
        assert warnings.filters == filters
    assert [[note[:21] for note in own] for own in notes] == [["Left out column 'one'"], ["Left out column 'two'"]]
