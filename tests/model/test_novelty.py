"""How often novelty flags ordinary rows, and how often it catches others, by seeded simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_ndtr
from sklearn.base import clone

from bayesnb import BayesianClassifier, Conjugate, PlugInClassifier, load
from bayesnb.estimator.classifier import fitted
from bayesnb.families.interface import log_gamma_tail
from bayesnb.model.novel_rows import UNCORRECTED, Calibration, block_tail

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning", "ignore::bayesnb.DataWarning")
PLUG_IN = PlugInClassifier()


def bayesian(prior="conjugate", **settings):
    return BayesianClassifier(prior=prior, chains=1, draws=20, random_state=0, **settings)


def far_apart(seed, d=6, covariance="full", noise=None):
    """A function that makes so many rows of each of three classes, moved by ``shift`` in the class's own units."""
    rng = np.random.default_rng(seed)
    means, roots = 30 * rng.normal(size=(3, d)), np.eye(d) + 0.7 * rng.normal(size=(3, d, d)) / np.sqrt(d)
    roots = {"full": roots, "tied": roots[[0, 0, 0]], "diagonal": roots * np.eye(d)}[covariance]

    def make(rows, shift=0.0):
        y = np.arange(3 * rows) % 3
        z = noise(rng, (len(y), d)) if noise else rng.normal(size=(len(y), d))
        return means[y] + np.einsum("nij,nj->ni", roots[y], z + shift), y

    return make


def flagged(model, rows, tables=20, change=lambda X: X, **truth):
    """The share of new rows, over many tables."""
    makers = [far_apart(seed, **truth) for seed in range(tables)]
    fits = (clone(model).fit(change(X), y) for X, y in (make(rows) for make in makers))
    return np.mean([fit.predict_table(change(make(150)[0]))["novel"] for fit, make in zip(fits, makers, strict=True)])


@pytest.mark.parametrize("rows", [25, 200])
@pytest.mark.parametrize(
    "model",
    [PLUG_IN, bayesian("jeffreys"), bayesian(Conjugate(centre=0, spread=1, covariance_rows=20))],
    ids=["plug-in", "jeffreys", "informative"],
)
def test_a_correct_model_flags_one_new_row_in_a_hundred(model, rows):
    assert 0.005 < flagged(model, rows) < 0.016


@pytest.mark.parametrize(
    "prior", ["conjugate", *(pytest.param(p, marks=pytest.mark.slow) for p in ("hierarchical", "independent"))]
)
def test_the_prior_makes_no_difference(prior):
    make = far_apart(0, d=3)
    (X, y), (new, _) = make(20), make(20, shift=1)
    tail = bayesian(prior).fit(X, y).predict_table(new)["tail_probability"]
    assert_allclose(tail, clone(PLUG_IN).fit(X, y).predict_table(new)["tail_probability"])


@pytest.mark.parametrize(("covariance", "d"), [("diagonal", 30), ("tied", 20), ("full", 20), ("full", 40)])
def test_so_it_does_under_each_covariance_and_with_more_columns_than_rows(covariance, d):
    model = PlugInClassifier(covariance=covariance, shrinkage=0.1)
    assert 0.005 < flagged(model, 25, d=d, covariance=covariance) < 0.017


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_so_it_does_with_gaps(share):
    rng = np.random.default_rng(0)
    model = PlugInClassifier(shrinkage=1.0)  # Whose EM is done at once.
    assert 0.003 < flagged(model, 40, 10, lambda X: np.where(rng.random(X.shape) < share, np.nan, X)) < 0.02


def test_so_it_does_under_heavy_tails():
    def student_t(rng, shape):
        return rng.normal(size=shape) * np.sqrt(5 / rng.chisquare(5, (shape[0], 1)))

    assert 0.003 < flagged(PlugInClassifier(family="student_t"), 60, 10, d=4, noise=student_t) < 0.02


def test_so_it_does_for_a_stream_with_correlated_columns_and_few_complete_rows():
    """It has no rows to hold out. The strange rows are ordinary in each column, but break the correlation."""
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    X = rng.normal(size=(3000, 1)) + 0.4 * rng.normal(size=(3000, 8)) + 30 * y[:, None]
    X[rng.random(X.shape) < 0.2] = np.nan
    model = PlugInClassifier().partial_fit(X[:400], y[:400])
    assert 0.002 < model.predict_table(X[400:])["novel"].mean() < 0.02
    assert model.predict_table(X[400:] + np.resize([1, -1], 8))["novel"].mean() > 0.9


def test_a_student_t_block_is_checked_against_its_own_tails():
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    X = rng.normal(size=(3000, 3)) * np.sqrt(3 / rng.chisquare(3, (3000, 1))) + 30 * y[:, None]
    model = fitted(PlugInClassifier(family="student_t").fit(X[:600], y[:600]))
    ordinary, wide = (block_tail(model, *model.stated().densities, model.table(X[600::2] * c))[0] for c in (1, 4))
    assert np.mean(ordinary < 0.01) < 0.02
    assert np.mean(wide < 0.01) > 0.15


@pytest.mark.parametrize("family", ["bernoulli", "categorical", "poisson", "multinomial"])
@pytest.mark.parametrize("columns", [2, 20])
def test_so_it_does_beside_discrete_columns(family, columns):
    rng, rates = np.random.default_rng(0), np.linspace(0.3, 3, columns)

    def with_counts(X):
        counts = rng.poisson(rates, (len(X), columns))
        return np.column_stack([X, np.minimum(counts, 3) if family == "categorical" else counts])

    model = PlugInClassifier(family=dict.fromkeys(range(6, 6 + columns), family))
    assert 0.004 < flagged(model, 25, 12, with_counts) < 0.02


def test_a_misfit_is_calibrated_on_held_out_rows_and_the_file_keeps_that(tmp_path):
    skewed = {"noise": lambda rng, shape: rng.lognormal(size=shape)}
    assert flagged(PLUG_IN, 60, 10, **skewed) > 0.05
    assert 0.003 < flagged(bayesian(), 60, 10, **skewed) < 0.025
    make = far_apart(0, **skewed)
    model, (strange, _) = bayesian().fit(*make(60)), make(20, shift=40)
    assert fitted(model).calibration not in (None, UNCORRECTED)
    assert model.predict_table(strange)["novel"].mean() > 0.9
    model.save(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(load(tmp_path / "model.nc").predict_table(strange), model.predict_table(strange))


@pytest.mark.parametrize(("rows", "d"), [(25, 2), (25, 10), (25, 14), (200, 5)])
def test_another_class_is_caught_as_often_as_by_hotellings_exact_test(rows, d):
    ours, exact = [], []
    for seed in range(15):
        make = far_apart(seed, d)
        (X, y), strange = make(rows), make(100, shift=4.5 / np.sqrt(d))[0][::3]
        ours.append(bayesian().fit(X, y).predict_table(strange)["novel"])
        gap = strange - X[::3].mean(axis=0)
        distance = np.vecdot(gap @ np.linalg.inv(np.cov(X[::3].T)), gap) * rows / (rows + 1)
        exact.append(stats.f(d, rows - d).sf(distance * (rows - d) / (d * (rows - 1))) < 0.01)
    assert 0.1 < np.mean(exact) < 0.97
    assert np.mean(ours) > np.mean(exact) - 0.02


@pytest.mark.parametrize("widths", [[1, 1, 1], [0.6, 1, 1.6]])
def test_eight_rows_a_class_catch_about_what_a_tied_covariance_does_at_the_nominal_rate(widths):
    """Novelty goes by the statistics, so a plug-in fit stands in for a Bayesian one, and needs no NUTS."""
    ours, tied = PlugInClassifier(family="student_t", shrinkage=1.0), PlugInClassifier(covariance="tied")
    truth = {
        "covariance": "tied",
        "noise": lambda rng, shape: rng.normal(size=shape) * np.resize(widths, shape[0])[:, None],
    }
    assert 0.003 < flagged(ours, 8, **truth) < 0.025
    caught = []
    for make in (far_apart(seed, **truth) for seed in range(20)):
        (X, y), strange = make(8), make(50, shift=2.2)[0][1::3]
        caught.append([model.fit(X, y).predict_table(strange)["novel"].mean() for model in (ours, tied)])
    by_ours, by_tied = np.mean(caught, axis=0)
    assert by_ours > 0.8 * by_tied > 0.3


def test_with_ample_rows_the_tail_is_the_largest_of_hotellings_over_the_observed_cells(gaussian_classes):
    (X, y), (new, _) = gaussian_classes(), gaussian_classes(9, seed=1)
    model, right = clone(PLUG_IN).fit(X, y), []
    for d in (3, 2):
        for own in (X[y == k, :d] for k in range(3)):
            gap = new[:, :d] - own.mean(axis=0)
            distance = np.vecdot(gap @ np.linalg.inv(np.cov(own.T)), gap) * 20 / 21
            right.append(stats.f(d, 20 - d).sf(distance * (20 - d) / (d * 19)))
    found = model.predict_table(np.vstack([new, new * [1, 1, np.nan]]))["tail_probability"]
    assert_allclose(found, np.reshape(right, (2, 3, -1)).max(axis=1).ravel())


def test_one_column_has_students_tail():
    X, y = far_apart(0, d=1)(12)
    own, new = X[::3, 0], X[::3].mean() + X[::3].std() * np.array([[0.5], [2.0], [4.0]])
    right = 2 * stats.t(11).sf(np.abs(new[:, 0] - own.mean()) / own.std(ddof=1) / np.sqrt(1 + 1 / 12))
    found = PlugInClassifier(covariance="diagonal").fit(X, y).predict_table(new, class_prior=[1, 0, 0])
    assert_allclose(found["tail_probability"], right, rtol=0.03)


def test_units_and_origin_change_nothing():
    make = far_apart(0)
    (X, y), (new, _), unit = make(15), make(10, shift=1), 10.0 ** np.arange(-9, 9, 3)
    tails = [clone(PLUG_IN).fit((X + 5) * u, y).predict_table((new + 5) * u)["tail_probability"] for u in (1, unit)]
    assert_allclose(*tails, rtol=1e-6)


def test_a_fitted_tail_reaches_past_the_rows_and_ignores_a_mistyped_one():
    rng = np.random.default_rng(0)
    samples = [np.append(rng.exponential(10, 60), 1e9) for _ in range(300)]
    truth = np.geomspace(1, 1000, 500)
    limits = [truth[np.argmax(Calibration.of(each, np.ones(61)).log_tail(truth) < np.log(0.01))] for each in samples]
    assert 0.003 < stats.expon(scale=10).sf(limits).mean() < 0.012


def test_the_gamma_tail_does_not_underflow():
    x = np.array([1.0, 600.0, 800.0, 1e6])
    assert_allclose(log_gamma_tail(np.array(0.5), x), np.log(2) + log_ndtr(-np.sqrt(2 * x)), rtol=0.01)
