"""One contract for every view in the registry; then the views' densities against SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from bayesnb.bayesian.pooling.views import SEMI_SUPERVISED, VIEWS
from bayesnb.bayesian.pooling.views.coding import Coding, values_of
from bayesnb.bayesian.pooling.views.interface import CodedRows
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
    coding = coding or Coding.learn(values_of(table, table.names, set(table.names[:3])), np.ones(len(y)))
    return CodedRows(coding, coding.entries(coding.encode(table)), y, np.ones(len(y)), 3)


@pytest.fixture(scope="module")
def rows():
    return coded(*table_of(150, 0))


@pytest.fixture(scope="module")
def new(rows):
    return coded(*table_of(90, 1), rows.coding)


def estimate(kind, rows):
    return kind.learn(rows, np.zeros((0, len(rows.codes))))


@each_view
def test_a_view_tells_new_rows_apart(kind, rows, new):
    assert np.mean(estimate(kind, rows).log_density(new.entries)[..., 0].argmax(axis=0) == new.codes) > 0.5


@each_view
def test_evidence_adds_up_to_the_log_ratio(kind, rows, new):
    view, first, each = estimate(kind, rows), new.codes, np.arange(len(new.codes))
    evidence, density = view.evidence(new.entries, first, (first + 1) % 3), view.log_density(new.entries)[..., 0]
    expected = density[first, each] - density[(first + 1) % 3, each]
    assert_allclose(np.bincount(evidence.row, evidence.value, len(each)), expected, atol=1e-8)


@each_view
def test_a_row_of_gaps_says_nothing(kind, rows):
    view = kind.learn(rows, np.random.default_rng(0).exponential(size=(4, 150)))
    assert_allclose(np.ptp(view.log_density(np.full_like(rows.entries[:1], np.nan)), axis=0), 0, atol=1e-9)


@each_view
def test_only_a_weighting_that_differs_moves_the_estimate(kind, rows, new):
    bootstrap = np.vstack([np.ones(150), np.random.default_rng(0).exponential(size=150)])
    view = kind.learn(rows, bootstrap)
    density = view.log_density(new.entries)
    assert view.draws == 3
    assert_allclose(density[..., 0], estimate(kind, rows).log_density(new.entries)[..., 0], atol=1e-9)
    assert_allclose(density[..., 1], density[..., 0], atol=1e-9)
    assert np.abs(density[..., 2] - density[..., 0]).mean() > 0.02


def test_the_shared_view_is_the_marginal_of_a_gaussian(rows, new):
    view = estimate(VIEWS["shared"], rows)
    covariance = view.loadings @ view.loadings.T + np.diag(view.noise)
    for x, found in zip(new.entries[:20], view.log_density(new.entries[:20])[..., 0].T, strict=True):
        x, seen = x * view.scale - view.centre, ~np.isnan(x)
        normal = stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)])
        expected = normal.logpdf(x[seen] - view.mean[seen, :, 0].T)
        assert_allclose(found - found[0], expected - expected[0], atol=1e-8)


def test_a_mixture_is_the_marginal_of_student_t_components(rows, new):
    mixture = estimate(VIEWS["local clusters"], rows).mixtures[1]
    for x, found in zip(new.entries[:12, mixture.used], mixture.log_density(new.entries[:12])[..., 0].T, strict=True):
        seen = ~np.isnan(x)
        logs = mixture.log_share + [
            stats.multivariate_t(mean[seen], np.linalg.inv(precision)[np.ix_(seen, seen)], df=5).logpdf(x[seen])
            for mean, precision in zip(mixture.mean, mixture.precision, strict=True)
        ]
        expected = np.array([logsumexp(own) for own in np.split(logs, mixture.starts[1:])])
        assert_allclose(found - found[0], expected - expected[0], atol=1e-8)


def test_scores_are_normal_quantiles_of_ranks_from_few_knots():
    values = np.random.default_rng(0).lognormal(size=2000)
    coding = Coding.learn({0: values}, np.ones(2000))
    assert coding.knots.size == 33
    expected = stats.norm.ppf((stats.rankdata(values) - 0.5) / 2000)
    assert np.abs(coding.encode(Table.of(values[:, None]))[:, 0] - expected).mean() < 0.02
