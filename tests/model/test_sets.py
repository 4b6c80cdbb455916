"""Prediction sets, from probabilities whose truth is known and through a classifier."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_iris

from bayesnb import BayesianClassifier
from bayesnb.model.sets import Sets

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


def overlapping(counts, rng):
    """Gaussian classes: their rows and their labels."""
    y = np.repeat(np.arange(len(counts)), counts)
    return rng.normal(1.2 * np.eye(len(counts))[y]), y


def coverage_by_class(members, y):
    return np.bincount(y, members[np.arange(len(y)), y]) / np.bincount(y)


def quick(**settings):
    return BayesianClassifier(prior="conjugate", chains=1, draws=200, random_state=0, **settings)


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.95])
def test_each_class_is_covered_on_average_however_few_its_rows(coverage):
    rng, counts = np.random.default_rng(0), np.array([4, 12, 200])
    shares, covered = counts / counts.sum(), []
    new, truth = overlapping([500] * 3, rng)
    for _ in range(200):
        X, y = overlapping(counts, rng)
        sets = Sets.of(softmax(1.2 * X + np.log(shares), axis=1), y, np.ones(len(y)), np.arange(len(y)), shares)
        members = sets.members(softmax(1.2 * new + np.log(shares), axis=1), coverage, True, None)
        covered.append(coverage_by_class(members, truth))
    assert np.mean(covered, axis=0) == pytest.approx(coverage, abs=0.035)


@pytest.mark.parametrize("evidence", ["pooled", "model"])
def test_a_rare_class_is_covered_by_default_and_any_population_on_request(evidence):
    rng = np.random.default_rng(0)
    model = quick(evidence=evidence).fit(*overlapping([940, 60], rng))
    new, y = overlapping([1880, 120], rng)
    by_class, marginal = model.predict_set(new), model.predict_set(new, by_class=False)
    assert coverage_by_class(by_class, y).min() > 0.82
    assert coverage_by_class(marginal, y)[1] < 0.5
    assert marginal[np.arange(len(y)), y].mean() > 0.89
    assert marginal.sum() < by_class.sum()
    assert marginal.any(axis=1).all()

    new, y = overlapping([400, 1600], rng)
    for each_class in (True, False):
        sets = model.predict_set(new, 0.95, by_class=each_class, class_prior=[0.2, 0.8])
        assert 0.92 < sets[np.arange(len(y)), y].mean() < 0.995
        assert sets[np.arange(len(y)), model.predict(new, class_prior=[0.2, 0.8])].all()
    assert not model.predict_set(new, class_prior=[0, 1])[:, 0].any()


@pytest.mark.parametrize("evidence", ["pooled", "model"])
@pytest.mark.parametrize("step", [2, 10])
def test_classes_that_lie_far_apart_get_sets_of_one(evidence, step):
    X, y = (part[:100] for part in load_iris(return_X_y=True))
    model = quick(evidence=evidence).fit(X[::step], y[::step])
    for coverage, by_class in [(0.5, True), (0.9, True), (0.9, False)]:
        assert np.array_equal(model.predict_set(X, coverage, by_class=by_class), np.eye(2)[y])


def test_columns_that_say_nothing_rule_out_no_class():
    with pytest.warns(UserWarning, match="Left out|No column"):
        model = quick().set_params(draws=4000).fit(np.zeros((30, 1)), np.arange(30) < 5)
    assert model.predict_set([[0.0]]).all()
    assert model.predict_set([[0.0]], by_class=False).all()
