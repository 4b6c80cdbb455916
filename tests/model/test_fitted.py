"""The fitted model: made once, under the settings of its time, and read as Bayes' rule says."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesnb import BayesianClassifier, PlugInClassifier


def test_a_deferred_fit_keeps_the_settings_that_it_was_given(gaussian_classes):
    X, y = gaussian_classes()
    late = pickle.loads(pickle.dumps(PlugInClassifier().partial_fit(X, y))).set_params(shrinkage=0.9)
    assert_allclose(late.predict_proba(X), PlugInClassifier().fit(X, y).predict_proba(X))


def test_threads_that_predict_after_partial_fit_share_one_fit(gaussian_classes):
    X, y = gaussian_classes()
    model = BayesianClassifier(prior="conjugate", draws=100).partial_fit(X, y)  # Unseeded: two fits would differ.
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(model.predict_proba, [X] * 4)
    assert all(np.array_equal(first, other) for other in others)


def test_the_joint_log_density_is_scipys(gaussian_classes):
    X, y = gaussian_classes()
    densities = [stats.multivariate_normal(X[y == k].mean(0), np.cov(X[y == k].T, ddof=0)).logpdf(X) for k in range(3)]
    assert_allclose(PlugInClassifier().fit(X, y).predict_joint_log_proba(X), np.transpose(densities) + np.log(1 / 3))


@pytest.mark.parametrize("evidence", ["model", "pooled"])
def test_the_joint_log_density_is_that_of_the_bayes_table(gaussian_classes, evidence):
    X, y = gaussian_classes()
    model = BayesianClassifier(prior="conjugate", evidence=evidence, random_state=0).fit(X, y)
    table = model.bayes_table(X)
    assert_allclose(model.predict_joint_log_proba(X).ravel(), table["log_likelihood"] + np.log(table["prior"]))


def test_a_label_with_a_lone_surrogate_reaches_the_table(gaussian_classes):
    X, y = gaussian_classes(classes=2)
    labels = np.array(["a", "x\ud800"], dtype=object)[y]
    model = PlugInClassifier().fit(X, labels)
    assert model.predict_table(X)["prediction"].tolist() == model.predict(X).tolist()
