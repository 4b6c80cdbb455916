"""One contract for every view in the registry; then the views' densities against SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.gaussian_process.kernels import RBF

from bayesnb.bayesian.pooling.views import SEMI_SUPERVISED, VIEWS
from bayesnb.bayesian.pooling.views.coding import Coding, values_of
from bayesnb.bayesian.pooling.views.discriminants import waves
from bayesnb.bayesian.pooling.views.interface import CodedRows, TrainingRows
from bayesnb.core.table import Table

each_view = pytest.mark.parametrize("kind", dict.fromkeys((VIEWS | SEMI_SUPERVISED).values()))


def table_of(rows, seed, gaps=0.15):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 3
    X = pd.DataFrame(
        {
            "amount": rng.lognormal(y),
            "score": rng.normal(y == 1),
            "rating": rng.binomial(4, 0.3 + 0.2 * y),
            "colour": np.array(list("rgb"))[np.where(rng.random(rows) < 0.5, y, rng.integers(3, size=rows))],
        }
    )
    return Table.of(X.mask(rng.random(X.shape) < gaps)), y


def coded(table, y, coding=None):
    coding = coding or Coding.learn(
        values_of(table, table.names, set(table.names[:3])), np.ones(len(y)), np.arange(len(y))
    )
    return TrainingRows(
        coding, coding.entries(coding.encode(table)), y, np.ones(len(y)), np.arange(len(y)), 3, order=[0, 1, 2]
    )


@pytest.fixture(scope="module")
def rows():
    return coded(*table_of(300, 0))


@pytest.fixture(scope="module")
def new(rows):
    return coded(*table_of(90, 1), rows.coding)


@each_view
def test_a_view_tells_new_rows_apart(kind, rows, new):
    assert np.mean(kind.learn(rows).log_density(new).argmax(axis=0) == new.codes) > 0.5


@each_view
def test_a_views_terms_are_most_of_its_log_ratio_and_its_evidence_is_all(kind, rows, new):
    view, first, second, each = kind.learn(rows), new.codes, (new.codes + 1) % 3, np.arange(len(new.codes))
    density, evidence = view.log_density(new), view.evidence(new, first, second)
    expected = density[first, each] - density[second, each]
    assert_allclose(evidence.sum(axis=1), expected, atol=1e-8)
    assert not evidence[np.isnan(new.entries)].any()
    assert np.corrcoef(np.nansum(view.terms(new, first, second), axis=1), expected)[0, 1] > 0.8


@each_view
def test_a_row_of_gaps_says_nothing(kind, rows):
    nothing = CodedRows(rows.coding, np.full_like(rows.entries[:1], np.nan))
    assert_allclose(np.ptp(kind.learn(rows).log_density(nothing)), 0, atol=1e-9)


@each_view
def test_a_class_with_no_rows_leaves_the_densities_finite(kind, rows, new):
    assert np.isfinite(kind.learn(rows.take(rows.codes < 2)).log_density(new)).all()


def test_the_shared_view_is_the_marginal_of_a_gaussian(rows, new):
    view = VIEWS["shared"].learn(rows)
    covariance = view.loadings @ view.loadings.T + np.diag(view.noise)
    for x, found in zip(new.entries[:20], view.log_density(new).T, strict=False):
        x, seen = x * view.scale - view.centre, ~np.isnan(x)
        normal = stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)])
        expected = normal.logpdf(x[seen] - view.mean[seen].T)
        assert_allclose(found - found[0], expected - expected[0], atol=1e-8)


def test_a_mixture_is_the_marginal_of_student_t_components(rows, new):
    mixture = VIEWS["clusters"].learn(rows).mixtures[1]
    for x, found in zip(new.entries[:12, mixture.used], mixture.log_density(new.entries[:12]).T, strict=True):
        if not (seen := ~np.isnan(x)).any():
            continue
        logs = mixture.log_share + [
            stats.multivariate_t(mean[seen], np.linalg.inv(precision)[np.ix_(seen, seen)], df=5).logpdf(x[seen])
            for mean, precision in zip(mixture.mean, mixture.precision, strict=True)
        ]
        expected = np.array([logsumexp(own) for own in np.split(logs, mixture.starts[1:])])
        assert_allclose(found - found[0], expected - expected[0], atol=1e-8)


def test_the_trees_predict_as_scikit_learns_forest_does(rows, new):
    x, x_new = (np.nan_to_num(each.entries) for each in (rows, new))
    plain = rows.coding.plain
    forest = ExtraTreesClassifier(200, min_samples_leaf=5, max_features=None, random_state=1)
    expected = forest.fit(x[:, plain], rows.codes).predict_proba(x_new[:, plain])
    found = np.exp(VIEWS["trees"].learn(rows).log_density(CodedRows(rows.coding, x_new))).T / 3
    assert_allclose(found.sum(axis=1), 1, atol=1e-6)
    assert np.abs(found - (0.95 * expected + 0.05 / 3)).mean() < 0.025


def test_waves_approximate_the_gaussian_kernel():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(10, 3))
    features = waves(points, rng.normal(size=(3, 20_000)) / 1.5)
    assert_allclose(features @ features.T, RBF(1.5)(points), atol=0.02)


def test_scores_are_normal_quantiles_of_ranks_from_few_knots():
    values = np.random.default_rng(0).lognormal(size=2000)
    coding = Coding.learn({0: values}, np.ones(2000), np.arange(2000))
    assert coding.knots.size == 33
    expected = stats.norm.ppf((stats.rankdata(values) - 0.5) / 2000)
    assert np.abs(coding.encode(Table.of(values[:, None]))[:, 0] - expected).mean() < 0.02
