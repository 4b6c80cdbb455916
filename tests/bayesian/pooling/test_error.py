"""The pool's error: its draws against a Gaussian process written out, and its intervals against known truths."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from bayesnb import BayesianClassifier
from bayesnb.bayesian.pooling import error as module
from bayesnb.bayesian.pooling.views.interface import CodedRows
from bayesnb.estimator.classifier import fitted

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


def drawn_by_a_rule(rows, seed):
    """Skewed amounts, a flag and a category; a rule, more or less curved, gives their probabilities and labels."""
    rng = np.random.default_rng(seed)
    z, flag, kind = rng.normal(size=(rows, 4)), rng.random(rows) < 0.4, rng.integers(3, size=rows)
    slopes = rng.normal(0, 0.7, 4)
    truth = expit(z @ slopes + seed % 3 / 3 * (np.sin(2 * z[:, 0]) + flag * z[:, 1]) + rng.normal(0, 0.7, 3)[kind])
    X = pd.DataFrame(np.exp(z)).assign(flag=flag, kind=np.array(list("abc"))[kind]).rename(columns=str)
    return X, 1 * (rng.random(rows) < truth), truth


@pytest.fixture(scope="module")
def model(quick):
    X, y, _ = drawn_by_a_rule(100, 0)
    return quick().fit(X, y)


def test_the_draws_have_the_covariance_of_the_written_out_processes(model, monkeypatch):
    monkeypatch.setattr(module, "_LARGEST", 1e6)
    monkeypatch.setattr(module, "_FREQUENCIES", 1000)
    pool = fitted(model).pool
    error = replace(pool.error, functions=3000)
    table = fitted(model).table(drawn_by_a_rule(6, 1)[0])
    rows = CodedRows(pool.coding, pool.coding.entries(pool.coding.encode(table)))
    z, (loadings,), (remainder,) = np.nan_to_num(error.metric.points(rows)), error.loadings, error.remainder

    design, identity = np.c_[z, np.ones(6)], np.eye(len(loadings))
    information = loadings @ loadings.T + remainder * (identity - loadings @ np.linalg.pinv(loadings))
    linear = design @ np.linalg.solve(identity / error.linear + information, design.T)
    linear += z * error.shrinkage**2 @ z.T
    peer = GaussianProcessRegressor(
        error.local * RBF(module._LENGTH_SCALE), alpha=1 / error.information[0], optimizer=None
    )
    _, local = peer.fit(error.centres, np.zeros(len(error.centres))).predict(z, return_cov=True)
    assert_allclose(np.cov(error.draws(rows, 6000)[0]), linear + local, atol=0.08 * np.diag(linear + local).max())


def test_a_draw_is_one_function_of_the_row_in_every_call(model):
    X = drawn_by_a_rule(40, 1)[0]
    together = model.predict_proba_draws(X)
    assert_allclose(model.predict_proba_draws(X[7:8])[:, 0], together[:, 7], atol=1e-9)
    nudged = model.predict_proba_draws(X.assign(**{"2": X["2"] * 1.02}))
    assert np.std(nudged - together, axis=0).mean() < 0.1 * np.std(together, axis=0).mean()


@pytest.mark.parametrize("prior", ["conjugate", pytest.param("hierarchical", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("rows", "widest"), [(50, 0.7), (300, 0.4)])
def test_intervals_hold_the_truth_as_often_as_they_say(quick, prior, rows, widest):
    covered, width = [], []
    for seed in range(6):
        X, y, truth = drawn_by_a_rule(rows + 200, seed)
        lower, upper = quick(prior=prior).fit(X[:rows], y[:rows]).predict_interval(X[rows:])[:, 1].T
        covered.append((lower - 0.01 <= truth[rows:]) & (truth[rows:] <= upper + 0.01))
        width.append(upper - lower)
    assert 0.86 < np.mean(covered) < 0.97
    assert np.mean(width) < widest


def test_visits_of_one_patient_narrow_the_intervals_no_more_than_one_row_does(quick):
    X, y, _ = drawn_by_a_rule(160, 0)
    patient = np.arange(300) // 5
    visits = X.iloc[patient].assign(**{"3": X["3"].to_numpy()[patient] + np.random.default_rng(0).normal(0, 0.01, 300)})
    models = quick().fit(X[:60], y[:60]), quick().fit(visits, y[patient], groups=patient)
    once, five_times = (np.diff(model.predict_interval(X[60:])).mean() for model in models)
    assert five_times > 0.85 * once


def test_the_intervals_of_a_text_hold_the_truth():
    covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        words = np.array(["".join(letters) for letters in product("bdfg", "aeiou", "klmnp")])
        chosen = rng.choice(100, (500, 8), p=(frequency := 1 / np.arange(3, 103)) / frequency.sum())
        texts, truth = [" ".join(row) for row in words[chosen]], expit(rng.normal(0, 0.6, 100)[chosen].sum(axis=1))
        model = BayesianClassifier(family="word_counts", chains=1, draws=200, random_state=0)
        lower, upper = model.fit(texts[:200], rng.random(200) < truth[:200]).predict_interval(texts[200:])[:, 1].T
        covered.append((lower <= truth[200:]) & (truth[200:] <= upper))
    assert 0.85 < np.mean(covered) < 0.99


@pytest.mark.parametrize("evidence", ["pooled", "model"])
def test_effects_mark_values_beyond_the_training_range(quick, evidence):
    X, y = graded()
    found = quick().set_params(evidence=evidence).fit(X, y).effects(X, {"grade": [1, 2, 3], "size": [-9, 0, 1]})
    assert set(found.loc[found["extrapolated"], "value"]) == {1, -9}


def graded():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=200), "grade": rng.choice([2, 3], 200)})
    return X, rng.random(200) < expit(3 * (X["grade"] - 2.5) + X["size"])


@pytest.mark.parametrize("rows", [{"size": 0, "grade": [2, 1.5, 1, 0]}, {"size": [-2, -4, -8, -20], "grade": 2}])
def test_an_interval_is_wider_the_further_beyond_the_training_range(quick, rows):
    model, new = quick().fit(*graded()), pd.DataFrame(rows)
    widths = np.diff(model.predict_interval(new)[:, 1]).ravel()
    assert np.all(np.diff(widths) > 0)
    assert widths[-1] > 0.7
    assert_allclose(model.predict_proba_draws(new).mean(axis=0), model.predict_proba(new), atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("evidence", ["pooled", "model"])
def test_intervals_of_a_wide_table_allow_for_what_was_not_learned(evidence):
    rng, y = np.random.default_rng(0), np.arange(500) % 2
    shift = rng.normal(size=1000) * 3 / np.sqrt(1000)
    X = (y[:, None] - 0.5) * shift + rng.normal(size=(500, 1000))
    model = BayesianClassifier(evidence=evidence, chains=2, draws=200, random_state=0).fit(X[:200], y[:200])
    (lower, upper), truth = model.predict_interval(X[200:])[:, 1].T, expit(X[200:] @ shift)
    assert np.mean((lower - 0.01 <= truth) & (truth <= upper + 0.01)) > 0.8
