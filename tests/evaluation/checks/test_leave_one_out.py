"""Leave-one-out by importance sampling, against refitting without each row."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from bayesnb import BayesianClassifier, Conjugate
from bayesnb.evaluation.checks.leave_one_out import leave_one_out
from bayesnb.evaluation.dataset import Dataset

# Fixed, since a prior set from the data would itself change when a row is left out.
PRIOR = Conjugate(centre=0.0, spread=1.0, strength=1.0)


def small_set():
    rng, y = np.random.default_rng(1), np.arange(36) % 2
    X = pd.DataFrame(rng.normal(size=(36, 2)) + y[:, None], columns=["a", "b"])
    return X.assign(shade=np.where(rng.random(36) < 0.35 + 0.3 * y, "dark", "light")), y


@pytest.mark.parametrize("predictive", ["mean", "joint"])
def test_it_agrees_with_refitting_and_the_fit_to_all_rows_does_not(predictive):
    X, y = small_set()
    model = BayesianClassifier(prior=PRIOR, predictive=predictive, random_state=0).fit(X, y)
    refitted = np.vstack([clone(model).fit(X.drop(i), np.delete(y, i)).predict_proba(X.loc[[i]]) for i in X.index])
    found = leave_one_out(model, Dataset.for_training(X, y))
    error, flattery = (np.abs(each - refitted) for each in (np.exp(found.log_probability), model.predict_proba(X)))
    assert error[found.pareto_k < 0.5].max() < 0.04
    assert error.mean() < 0.007 < 0.03 < flattery.mean()
    assert found.scores["log_loss"].mean() == pytest.approx(-np.log(refitted[X.index, y]).mean(), abs=0.015)


def test_pareto_k_points_at_a_row_that_moves_the_fit():
    X, y = small_set()
    X.loc[5, "a"] = 15.0
    found = leave_one_out(BayesianClassifier(prior=PRIOR, random_state=0).fit(X, y), Dataset.for_training(X, y))
    assert found.pareto_k.argmax() == 5
    assert found.pareto_k[5] > found.threshold
    assert 1 <= found.unreliable <= 3
