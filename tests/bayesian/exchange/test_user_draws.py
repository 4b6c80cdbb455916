"""``with_draws``: predictions from draws that the user made."""

import numpy as np
import pandas as pd
import pytest
from bench import correlation_matrices
from numpy.testing import assert_allclose
from scipy import stats

from bayesnb import BayesianClassifier, InputError, assess, load


@pytest.fixture(scope="module")
def fitted(gaussian_classes):
    X, y = gaussian_classes()
    X, y = pd.DataFrame(X, columns=list("uvw")).assign(flag=X[:, 0] + X[:, 1] > y), np.array(list("abc"))[y]
    return BayesianClassifier(prior="conjugate", draws=250, random_state=0).fit(X, y), X, y


def own(model, draws=slice(None)):
    posterior = model.idata_.posterior
    named = {name: posterior[name].to_numpy()[:, draws] for name in ("class_weight", "mean", "scale")}
    return named | {"correlation": correlation_matrices(posterior)[:, draws]}


def test_its_own_draws_give_a_model_back_in_any_container_and_order(fitted):
    model, X, _ = fitted
    backwards = model.idata_.posterior.to_dataset().isel({"class": [2, 0, 1], "feature": [1, 0, 2], "pair": [2, 1, 0]})
    bare = {name: draws.to_numpy() for name, draws in model.idata_.posterior.items()}
    for draws in (model.idata_, model.to_arviz(), backwards.transpose("feature", ...), bare, own(model)):
        assert_allclose(model.with_draws(draws).predict_proba_draws(X), model.predict_proba_draws(X), atol=1e-10)


@pytest.mark.parametrize("df", [None, 4.0])
def test_predictions_are_bayes_rule_under_the_draws(gaussian_classes, df):
    X, y = gaussian_classes()
    model, rng = BayesianClassifier(prior="conjugate", draws=10, random_state=0).fit(X, y), np.random.default_rng(0)
    before, correlation = model.predict_proba(X), np.full((3, 3), 0.3) + 0.7 * np.eye(3)
    weight, mean, scale = rng.dirichlet([5, 5, 5], 6), rng.normal(size=(6, 3, 3)), rng.uniform(1, 2, (6, 3, 3))
    draws = {"class_weight": weight, "mean": mean, "scale": scale, "correlation": np.tile(correlation, (6, 1, 1))}
    copy = model.with_draws(draws | ({"degrees_of_freedom": np.full(6, df)} if df else {}))
    joint = np.zeros((6, len(X), 3))
    for s, k in np.ndindex(6, 3):
        shape = np.outer(scale[s, k], scale[s, k]) * correlation
        joint[s, :, k] = weight[s, k] * stats.multivariate_t(mean[s, k], shape, df or np.inf).pdf(X)
    mean[:] = 0  # The copy has its own arrays.
    assert_allclose(copy.predict_proba_draws(X), joint / joint.sum(axis=-1, keepdims=True))
    assert_allclose(model.predict_proba(X), before)


def test_the_copy_is_saved_diagnosed_and_assessed_without_a_prior(fitted, tmp_path):
    model, X, y = fitted
    copy = model.with_draws(own(model, slice(200)))
    assert np.abs(copy.predict_proba(X) - model.predict_proba(X)).max() < 0.03
    copy.save(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(load(tmp_path / "model.nc").predict_table(X), copy.predict_table(X))
    assert set(copy.to_arviz(X, y).children) == {"posterior", "log_likelihood", "observed_data", "posterior_predictive"}
    assert "prior" not in assess(copy, X, y).summary()["outcomes"]
    assert "exact" not in str(copy.diagnose())

    apart = own(model)
    apart["mean"] = apart["mean"] + np.arange(4)[:, None, None, None]
    assert "chains disagree" in str(model.with_draws(apart).diagnose())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("mean", lambda v: v[..., :2], r"mean has shape \(4, 250, 3, 2\)"),
        ("mean", lambda v: v * np.nan, "mean must be finite"),
        ("scale", lambda v: -v, "scale must be finite and positive"),
        ("scale", lambda v: v[:, :9], r"must be \(4, 250, 3, 3\)"),
        ("class_weight", lambda v: 2 * v, "sum to 1"),
        ("correlation", np.linalg.cholesky, "Cholesky factor"),
        ("correlation", lambda v: 1.9 * np.eye(3) - 0.9 + 0 * v, "positive definite"),
        ("correlation", None, "no 'correlation'"),
    ],
)
def test_bad_draws_are_named(fitted, name, change, message):
    draws = own(fitted[0])
    values = draws.pop(name)
    with pytest.raises(InputError, match=message):
        fitted[0].with_draws(draws | ({name: change(values)} if change else {}))
