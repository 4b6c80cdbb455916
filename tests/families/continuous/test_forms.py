"""One contract for every covariance form, the registered ones and one that is added from outside the package."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesnb import BayesianClassifier, InputError, PlugInClassifier, load
from bayesnb.bayesian.posteriors.posterior import form_of
from bayesnb.estimator.classifier import fitted
from bayesnb.families.continuous.forms import FORMS, Form

OUTSIDE = Form("shared_diagonal", "all classes share one diagonal covariance", tied=True, correlated=False)


@pytest.fixture(params=[*FORMS, OUTSIDE.name])
def form(request, monkeypatch):
    monkeypatch.setitem(FORMS, OUTSIDE.name, OUTSIDE)
    return FORMS[request.param]


@pytest.fixture
def table(gaussian_classes):
    X, y = gaussian_classes(90, 16)
    return pd.DataFrame(X).add_prefix("x"), y


def classifier(form, **settings):
    return BayesianClassifier(covariance=form.name, prior="conjugate", chains=2, draws=100, random_state=0, **settings)


def test_the_covariances_have_the_stated_structure(form, table):
    model = classifier(form).fit(*table)
    covariances, found = model.covariances_, form_of(fitted(model))
    assert found == form.resolved(3, 90, 16)
    assert np.allclose(covariances[0], covariances[1]) == found.tied
    assert np.any(covariances[0] - np.diag(np.diag(covariances[0]))) == found.correlated
    assert np.linalg.eigvalsh(covariances).min() > 0


def test_units_order_and_chunks_change_nothing(form, table):
    (X, y), rng = table, np.random.default_rng(0)
    expected = classifier(form, predictive="joint").fit(X, y).predict_log_proba(X)
    moved = ((X + 7) * rng.choice([-1e4, 1e-3, 1], 16))[rng.permutation(X.columns)]
    model = classifier(form, predictive="joint")
    for rows in np.array_split(rng.permutation(90), 4):
        model.partial_fit(moved.iloc[rows], y[rows])
    assert_allclose(model.predict_log_proba(moved), expected, atol=1e-6)


def test_gaps_are_marginalised_and_explained(form, table):
    X, y = table
    model, rows = classifier(form).fit(X, y), X[:12].mask(np.random.default_rng(0).random((12, 16)) < 0.3)
    log_probability = np.sort(model.predict_log_proba(rows), axis=1)
    explained = model.explain(rows).groupby("row")["evidence"].sum()
    assert_allclose(explained, log_probability[:, -1] - log_probability[:, -2], atol=1e-9)
    assert_allclose(model.predict_proba(rows[:1] * np.nan)[0], model.class_weights_, atol=1e-9)


def test_simulated_rows_follow_the_model(form, table):
    model = classifier(form).fit(*table)
    X, y = model.sample(9000, random_state=0)
    direction = np.random.default_rng(0).normal(size=16)
    for k in range(3):
        along = X[y == k] @ direction
        sd = np.sqrt(direction @ model.covariances_[k] @ direction)
        assert stats.kstest(along, stats.norm(model.means_[k] @ direction, sd).cdf).statistic < 0.04


def test_idata_and_files(form, table, tmp_path):
    X, y = table
    model = classifier(form).fit(X, y)
    posterior = model.idata_.posterior
    assert posterior["mean"].shape == posterior["scale"].shape == (2, 100, 3, 16)
    assert_allclose(posterior["mean"].mean(["chain", "draw"]), model.means_, atol=0.12)
    assert_allclose((posterior["scale"] ** 2).mean(["chain", "draw"]), model.covariances_.diagonal(0, 1, 2), rtol=0.1)
    model.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert np.array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.partial_fit(X, y).class_counts_.sum() == 180


def test_the_plug_in_classifier_fits_it_or_names_the_choices(form, table):
    model = PlugInClassifier(covariance=form.name)
    if form.plug_in is None:
        with pytest.raises(InputError, match="'diagonal'"):
            model.fit(*table)
    else:
        assert form_of(fitted(model.fit(*table))) == form.plug_in
        assert model.score(*table) > 0.9


@pytest.mark.parametrize(
    ("classes", "rows", "columns", "name"),
    [
        (3, 500, 70, "full"),
        (2, 20, 60, "full"),
        (2, 60, 70, "factor"),
        (10, 9999, 40, "factor"),
        (50, 500, 20, "factor"),
    ],
)
def test_the_automatic_choice(classes, rows, columns, name):
    assert FORMS["auto"].resolved(classes, rows, columns).name == name
