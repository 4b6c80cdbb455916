"""The factor covariance, against dense matrices and against the truth of simulated tables."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from bayesnb import BayesianClassifier, Conjugate, Hierarchical, InputError, PlugInClassifier, load
from bayesnb.bayesian.posteriors import factors
from bayesnb.bayesian.posteriors.closed_form import Rowwise
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.estimator.classifier import fitted


def factor_classes(rows, columns, classes=2, seed=0, gaps=0.0, separation=4.0):
    """(X, y, the true covariance's loadings and noise, the true means), with three shared factors."""
    rng = np.random.default_rng(seed)
    loading, noise = rng.normal(size=(3, columns)), rng.uniform(0.5, 2, columns)
    means, y = (
        rng.normal(size=(classes, columns)) * noise * separation / np.sqrt(2 * columns),
        np.arange(rows) % classes,
    )
    X = means[y] + rng.normal(size=(rows, 3)) @ loading + noise * rng.normal(size=(rows, columns))
    X[rng.random(X.shape) < gaps] = np.nan
    return X, y, (loading, noise), means


def true_probabilities(X, covariance, means):
    slopes = np.linalg.solve(covariance[0].T @ covariance[0] + np.diag(covariance[1] ** 2), means.T)
    return softmax(X @ slopes - np.sum(means.T * slopes, axis=0) / 2, axis=1)


def classifier(**settings):
    defaults = {"covariance": "factor", "evidence": "model", "chains": 2, "draws": 100, "random_state": 0}
    return BayesianClassifier(**defaults | settings)


@pytest.fixture
def without_nuts(monkeypatch):
    monkeypatch.setattr(factors, "MOST_HELD", 0)


@pytest.mark.parametrize("share", [0, 0.05, 0.6])  # No gaps, fewer than the factors, and more.
def test_each_draw_is_the_dense_normal_and_gaps_are_exact_at_the_mean(share):
    X, y, *_ = factor_classes(60, 40, 3)
    density = fitted(classifier(prior="conjugate").fit(X, y)).stated().densities[0]
    rows = np.where(np.random.default_rng(0).random((8, 40)) < share, np.nan, X[:8])
    typical = density.leading.of(
        density.leading.columns, density.location[None], density.covariance[None, :, None].copy(), 1
    )
    found = replace(density, leading=typical, error=np.zeros((3, 1))).log_density(rows)[..., 0]
    for k, (mean, covariance) in enumerate(zip(density.means(), density.covariances(), strict=True)):
        for row, seen, value in zip(rows, ~np.isnan(rows), found[k], strict=True):
            assert_allclose(value, stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(row[seen]))
    evidence = density.evidence(rows, np.zeros(8, int), np.ones(8, int))
    assert_allclose(np.bincount(evidence.row, evidence.value), found[0] - found[1])


def test_draws_for_one_row_have_the_distribution_of_whole_draws(gaussian_classes):
    X, y = gaussian_classes(24, 5)
    (exact,) = posterior_of(fitted(BayesianClassifier(prior="conjugate", random_state=0).fit(X, y))).parts
    ours, whole, vectors = Rowwise.of(exact), exact.density, np.random.default_rng(0).normal(size=(2, 5))
    pairs = [(ours.log_density(X[:3]), whole.log_density(X[:3]))]
    along = [each.along(vectors, np.arange(4000), np.arange(2)) for each in (ours, whole)]
    pairs += [(a.T, b.T) for a, b in zip(*along, strict=True)]
    for first, second in pairs:
        assert stats.ks_2samp(first, second, axis=-1).statistic.max() < 0.045


@pytest.mark.usefixtures("without_nuts")
@pytest.mark.parametrize(("rows", "columns", "gaps"), [(400, 300, 0), (400, 300, 0.2), (600, 60, 0)])
def test_probabilities_and_intervals_are_near_the_truth(rows, columns, gaps):
    X, y, *truth = factor_classes(rows + 500, columns, separation=2.8)
    training = np.where(np.random.default_rng(1).random((rows, columns)) < gaps, np.nan, X[:rows])
    model, new = classifier().partial_fit(training, y[:rows]), X[rows:]
    diagonal = PlugInClassifier(covariance="diagonal").fit(training, y[:rows])
    true, (lower, upper) = true_probabilities(new, *truth)[:, 0], model.predict_interval(new)[:, 0].T
    assert model.score(new, y[rows:]) > max(0.78, diagonal.score(new, y[rows:]) + 0.05)
    assert 0.75 < np.mean((lower <= true) & (true <= upper)) < 0.99


@pytest.mark.usefixtures("without_nuts")
def test_many_rows_lose_nothing_to_a_full_covariance(gaussian_classes):
    X, y = gaussian_classes(4000, 40, 4)
    X -= 0.9 * np.array([X[y == k].mean(axis=0) for k in range(4)])[y]  # Covariances now tell more than means do.
    ours, full = (model.partial_fit(X[:3000], y[:3000]) for model in (classifier(), PlugInClassifier()))
    assert ours.score(X[3000:], y[3000:]) > full.score(X[3000:], y[3000:]) - 0.01
    assert PlugInClassifier(covariance="tied").fit(X, y).score(X, y) < 0.6


@pytest.mark.filterwarnings("ignore:Left out column")
@pytest.mark.usefixtures("without_nuts")
def test_a_wide_table_in_any_units_order_and_chunks(tmp_path):
    (X, y, *_), rng = factor_classes(60, 300, 3, gaps=0.05), np.random.default_rng(0)
    X[:, 0] = 0
    expected = classifier().partial_fit(X, y).bayes_table(X)["posterior"]
    moved, model = ((X + 3) * rng.choice([-1e5, 1e-4], 300))[:, rng.permutation(300)], classifier(covariance="auto")
    for rows in np.array_split(rng.permutation(60), 5):
        model.partial_fit(moved[rows], y[rows])
    assert_allclose(model.bayes_table(moved)["posterior"], expected, atol=1e-6)

    model.save(tmp_path / "model.nc")
    content, loaded = (tmp_path / "model.nc").read_bytes(), load(tmp_path / "model.nc")
    assert not any(
        value.tobytes() in content for value in moved[0, (moved[0] != moved[1]) & ~np.isnan(moved[:2]).any(axis=0)][:20]
    )
    assert loaded.predict_table(moved).equals(model.predict_table(moved))
    with pytest.raises(InputError, match="Call fit"):
        loaded.partial_fit(moved, y)


@pytest.mark.usefixtures("without_nuts")
def test_idata_holds_the_factors_and_makes_only_what_is_read():
    X, y, *_ = factor_classes(40, 3000)
    model = classifier(chains=4, draws=1000).partial_fit(X, y)
    means = model.means_
    assert "correlation" not in model.idata_.posterior
    tracemalloc.start()
    some = model.idata_.posterior["mean"].isel(feature=[2999, 5]).to_numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * 2 * 3000 / 20
    assert_allclose(some.mean(axis=(0, 1)), means[:, [2999, 5]], atol=0.05)
    assert_allclose(
        model.idata_.posterior["mean"].isel({"chain": 1, "draw": 7, "class": 0, "feature": 5}), some[1, 7, 0, 1]
    )

    small = classifier().partial_fit(X[:, :30], y)
    loading, inner, scale = (
        small.idata_.constant_data[n].to_numpy() for n in ("loading", "factor_covariance", "remainder_scale")
    )
    assert_allclose(loading @ (inner - np.eye(inner.shape[-1])) @ loading.T + np.diag(scale**2), small.covariances_)


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning", "error::RuntimeWarning")
@pytest.mark.usefixtures("without_nuts")
@pytest.mark.parametrize("rows", [2, 3, 6])
def test_degenerate_wide_tables_give_probabilities(rows):
    X, y, *_ = factor_classes(rows, 300)
    for table in (X, np.tile(X[:, :2], 150), np.tile(X, (20, 1)), np.where(np.arange(300) < 50, y[:, None], X)):
        probabilities = classifier().partial_fit(table, np.resize(y, len(table))).predict_proba(table)
        assert_allclose(probabilities.sum(axis=1), 1)


def test_stated_centres_reach_the_factors():
    X, y, *_ = factor_classes(40, 4)
    prior = Conjugate(centre={0: [1, 2, 3, 4], 1: 0.0}, mean_rows=1e9)
    assert_allclose(classifier(prior=prior).fit(X, y).means_, [[1, 2, 3, 4], [0, 0, 0, 0]], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_nuts_on_the_factors_agrees_with_the_closed_form(family):
    X, y, *_ = factor_classes(240, 300, separation=6)
    model = classifier(family=family, chains=4, draws=500).fit(X[:20], y[:20])
    assert model.diagnose().ok
    assert {"factor_correlation", "pooling"} <= set(model.idata_.posterior)
    (block,) = fitted(model).summary.blocks
    quick = factors.quick_predictive(block, model.classes_, model.class_counts_, Hierarchical())
    log_odds = np.diff(model.predict_joint_log_proba(X[20:]))[:, 0]
    assert np.corrcoef(log_odds, np.diff(quick.log_predictive(X[20:])[..., 0].T)[:, 0])[0, 1] > 0.9
    assert np.isfinite(model.predict_interval(np.where(X > 2, np.nan, X))).all()


@pytest.mark.parametrize(
    "model",
    [PlugInClassifier(), BayesianClassifier(covariance="tied"), BayesianClassifier(covariance="diagonal", draws=10**6)],
    ids=["plug-in", "tied", "diagonal"],
)
def test_the_advice_of_a_refusal_works(model):
    X, y, *_ = factor_classes(30, 5001, separation=30)
    with pytest.raises(InputError, match="Bayesian classifier with covariance='factor'"):
        model.fit(X, y)
    assert classifier(prior="conjugate").partial_fit(X[:20], y[:20]).score(X[20:], y[20:]) == 1


@pytest.mark.usefixtures("without_nuts")
def test_partitions_and_compressed_rows_give_the_same_model(monkeypatch):
    array = pytest.importorskip("dask.array")
    X, y, *_ = factor_classes(400, 24)
    expected = classifier().partial_fit(X, y).predict_joint_log_proba(X)
    monkeypatch.setattr("bayesnb.families.continuous.forms.Factor.keeps_scatter", lambda self, columns: False)
    model = classifier().fit(array.from_array(X, chunks=(70, 24)), array.from_array(y, chunks=70))
    (block,) = fitted(model).summary.blocks
    assert block.joint is None
    assert len(block.rows) <= 2 * 4 * 24
    assert_allclose(model.predict_joint_log_proba(X), expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")
@pytest.mark.usefixtures("without_nuts")
def test_a_pooled_wide_model_is_saved_with_fewer_published_draws(tmp_path, monkeypatch):
    monkeypatch.setattr("bayesnb.bayesian.exchange.inference_data._MOST_PUBLISHED_ON_DEMAND", 16_000)
    X, y, *_ = factor_classes(40, 200)
    model = classifier(covariance="auto", evidence="auto").fit(X, y)
    model.save(tmp_path / "model.nc")
    assert np.array_equal(load(tmp_path / "model.nc").predict_interval(X), model.predict_interval(X))
    with xr.open_datatree(tmp_path / "model.nc") as tree:
        for name in ("class_weight", "mean", "scale", "evidence_weight"):
            assert_allclose(tree.posterior[name], model.idata_.posterior[name][:, ::5])
