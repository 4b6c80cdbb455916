"""Each draw's class probabilities against SciPy, on tables that strain the shortcut through odds."""

import numpy as np
import pytest
from bench import parameters
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesnb import BayesianClassifier, Jeffreys
from bayesnb.estimator.classifier import fitted
from bayesnb.model import accelerator


def scipy_probabilities(model, X, class_prior=None):
    posterior = model.idata_.posterior.isel(chain=0)
    logs = [
        [
            np.log(w) + stats.multivariate_normal(cov=R).logpdf((X - m) / s) - np.log(s).sum()
            for w, m, s, R in zip(weight if class_prior is None else class_prior, *rest, strict=True)
        ]
        for weight, *rest in zip(*parameters(posterior), strict=True)
    ]
    return special.softmax(logs, axis=1).transpose(0, 2, 1)


def shortcut(model, X):
    return accelerator.probabilities("cpu", fitted(model).stated(), fitted(model).table(X))


@pytest.mark.parametrize("form", ["full", "diagonal", "tied"])
@pytest.mark.parametrize("reach", [1, 25])  # At 25, draws disagree by more than a float's range of odds.
def test_rows_near_and_far(gaussian_classes, form, reach):
    X, y = gaussian_classes(18)
    model = BayesianClassifier(prior="conjugate", covariance=form, chains=1, draws=60, random_state=0).fit(X, y)
    assert reach > 1 or shortcut(model, X) is not None
    assert_allclose(model.predict_proba_draws(reach * X), scipy_probabilities(model, reach * X), rtol=1e-9, atol=1e-200)
    assert_allclose(model.predict_proba(reach * X), scipy_probabilities(model, reach * X).mean(axis=0), rtol=1e-9)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_mean_alone_equals_that_of_all_draws(gaussian_classes, classes):
    X, y = gaussian_classes(1500, classes=classes)
    model = BayesianClassifier(prior="conjugate", chains=1, draws=600, random_state=0).partial_fit(X, y)
    assert_allclose(shortcut(model, X), model.predict_proba_draws(X).mean(axis=0), rtol=1e-10)


@pytest.mark.usefixtures("cpu_as_gpu")
def test_classes_too_unlike_to_share_terms(gaussian_classes):
    X, y = gaussian_classes(60)
    X[y < 2] = 1 + 1e-6 * X[y < 2]
    model = BayesianClassifier(prior=Jeffreys(floor=0), chains=1, draws=20, random_state=0).fit(X, y)
    assert shortcut(model, X) is None
    assert_allclose(model.predict_proba_draws(X), expected := scipy_probabilities(model, X), atol=1e-9)
    on_device = accelerator.probabilities("gpu", fitted(model).stated(), fitted(model).table(X))
    assert_allclose(on_device, expected.mean(axis=0), atol=1e-9)


@pytest.mark.parametrize("weights", [[0, 0.5, 0.5], [0.5, 0, 0.5], [1e-300, 0.5, 0.5]])
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_class_weights_at_and_near_zero(gaussian_classes, weights):
    X, y = gaussian_classes(30)
    model = BayesianClassifier(prior="conjugate", chains=1, draws=20, random_state=0).fit(X, y)
    expected = scipy_probabilities(model, X, weights)
    assert_allclose(model.predict_proba_draws(X, class_prior=weights), expected, rtol=1e-9, atol=1e-200)
