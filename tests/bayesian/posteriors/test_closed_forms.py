"""The conjugate and Jeffreys priors, and the prediction path that every posterior shares."""

import numpy as np
import pandas as pd
import pytest
from bench import parameters
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

from bayesnb import BayesianClassifier, Conjugate, DataWarning, InputError, PlugInClassifier
from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart

FORMS = ["full", "diagonal", "tied"]


def test_cushings_under_jeffreys(shared):
    table = pd.read_csv(shared / "data" / "Cushings.csv", index_col=0)
    X, known = np.log(table.drop(columns="Type")), table["Type"] != "u"
    model = BayesianClassifier(prior="jeffreys", predictive="joint", class_prior=np.array([6, 10, 5]) / 21)
    model.fit(X[known], table["Type"][known])
    assert_allclose(model.predict_proba(X.loc[["u6"]])[0], [0.0282312, 0.5336474, 0.4381214], atol=1e-6)


def test_conjugate_predictive_is_the_textbook_student_t(gaussian_classes):
    X, y = gaussian_classes(15)
    prior = Conjugate(centre=[1, 0, -1], spread=2, mean_rows=0.5, covariance_rows=3)
    model = BayesianClassifier(prior=prior).fit(X, y)
    for k in range(3):
        rows, gap = X[y == k], X[y == k].mean(axis=0) - [1, 0, -1]
        kappa, nu = 0.5 + 5, 3 + 1 + 3 + 5
        scatter = 3 * 4 * np.eye(3) + 5 * np.cov(rows.T, ddof=0) + 0.5 * 5 / kappa * np.outer(gap, gap)
        location = [1, 0, -1] + 5 / kappa * gap
        t = stats.multivariate_t(location, scatter * (kappa + 1) / (kappa * (nu - 2)), df=nu - 2)
        assert_allclose(model.bayes_table(X)["log_likelihood"][k::3], t.logpdf(X))
        assert_allclose(model.means_[k], location)
        assert_allclose(model.covariances_[k], scatter / (nu - 4))


def draws_of(model):
    """Class weights, means and covariances by draw, from what ArviZ is shown."""
    weight, mean, scale, correlation = map(np.concatenate, parameters(model.idata_.posterior))
    return weight, mean, correlation * scale[..., None] * scale[..., None, :]


@pytest.mark.parametrize("form", FORMS)
def test_prediction_equals_scipy_draw_by_draw(central, gaussian_classes, form):
    X, y = gaussian_classes(45, 4)
    X[y == 0] *= 1e-4  # A class far tighter than the table is where an expanded square would lose its digits.
    prior = Conjugate(covariance_rows=1e-12, mean_rows=1e-12)
    model = BayesianClassifier(prior=prior, covariance=form, draws=5, random_state=0).fit(X, y)
    queries = np.where(np.random.default_rng(0).random((12, 4)) < 0.25, np.nan, X[:12])
    weight, mean, covariance = draws_of(model)
    joint = np.log(weight)[:, None, :].repeat(12, axis=1)
    for s, i, k in np.ndindex(joint.shape):
        if (seen := ~np.isnan(queries[i])).any():
            joint[s, i, k] += stats.multivariate_normal(mean[s, k, seen], covariance[s, k][seen][:, seen]).logpdf(
                queries[i, seen]
            )
    expected = softmax(joint, axis=-1)
    assert_allclose(model.predict_proba_draws(queries), expected, atol=1e-10)
    assert_allclose(model.predict_interval(queries, 0.8), central(expected, 0.8), atol=1e-10)
    log_mean = logsumexp(joint - logsumexp(joint, axis=-1, keepdims=True), axis=0) - np.log(20)
    assert_allclose(model.predict_log_proba(queries), log_mean, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("prior", ["conjugate", "jeffreys"])
def test_draws_average_to_the_closed_form(gaussian_classes, form, prior):
    X, y = gaussian_classes(45, 2)
    model = BayesianClassifier(prior=prior, covariance=form, draws=5000, random_state=0).fit(X, y)
    _, mean, covariance = draws_of(model)
    assert_allclose(covariance.mean(axis=0), model.covariances_, atol=0.04)
    gap = X[:5, None, None] - mean
    distance = np.einsum("nski,skij,nskj->nsk", gap, np.linalg.inv(covariance), gap)
    density = np.exp(-distance / 2) / (2 * np.pi * np.sqrt(np.linalg.det(covariance)))
    assert_allclose(density.mean(axis=1).ravel(), model.bayes_table(X[:5])["likelihood"], rtol=0.03, atol=1e-4)
    assert model.diagnose().ok


def test_jeffreys_names_a_class_with_too_few_rows(case):
    with pytest.raises(InputError, match="3 rows in every class, and class 'c' has 1"):
        BayesianClassifier(prior="jeffreys").fit(*case("one_row_class"))


def test_the_floor_is_reported_and_survives_units_and_chunks(gaussian_classes):
    X, y = gaussian_classes(60, 3)
    X[y == 1, 2] = X[y == 1, 0] - X[y == 1, 1]
    settings = {"prior": "jeffreys", "predictive": "joint"}
    with pytest.warns(DataWarning, match="collinear within class 1"):
        expected = BayesianClassifier(**settings).fit(X, y).predict_log_proba(X)
    moved, model = X * [1e-5, 1, 1e7] + [0, 1000, 0], BayesianClassifier(**settings)
    for rows in np.array_split(np.arange(60), 7):
        model.partial_fit(moved[rows], y[rows])
    with pytest.warns(DataWarning, match="floor"):
        assert_allclose(model.predict_log_proba(moved), expected, rtol=1e-6, atol=1e-6)


def coverage(simulations, **settings):
    """The share of true class probabilities inside their 90% intervals: 60 rows of two Gaussian classes in 3-d."""
    covered = []
    for seed in range(simulations):
        rng = np.random.default_rng(seed)
        covariances = stats.wishart(12, np.eye(3) / 12).rvs(2, random_state=rng)
        classes = [stats.multivariate_normal(rng.normal(size=3), covariance) for covariance in covariances]
        y = rng.integers(2, size=70)
        X = np.array([classes[k].rvs(random_state=rng) for k in y])
        truth = softmax([density.logpdf(X[60:]) for density in classes], axis=0)[0]
        model = BayesianClassifier(random_state=seed, **settings).fit(X[:60], y[:60])
        lower, upper = model.predict_interval(X[60:])[:, 0].T
        covered.append((lower <= truth) & (truth <= upper))
    return float(np.mean(covered))


def test_intervals_cover_the_true_probability():
    assert 0.86 < coverage(150, prior="conjugate", draws=100) < 0.97


@pytest.mark.parametrize("form", FORMS)
def test_inference_data_has_one_layout_under_every_form(gaussian_classes, form):
    X, y = gaussian_classes()
    frame = pd.DataFrame(X * [1, 100, 1] + [0, 500, 0], columns=["a/b", "mass", "中文"]).assign(flag=y == 1)
    posterior = BayesianClassifier(prior="conjugate", covariance=form, draws=50).fit(frame, y).idata_.posterior
    if form == "diagonal":
        assert "correlation" not in posterior
    else:
        assert posterior["correlation"].sizes == {"chain": 4, "draw": 50, "class": 3, "pair": 3}
        assert posterior["pair"].to_numpy().tolist() == ["a/b ~ mass", "a/b ~ 中文", "mass ~ 中文"]
    assert posterior["scale"].dims == ("chain", "draw", "class", "feature")
    mass = posterior["mean"].sel(feature="mass").mean(["chain", "draw"])
    assert_allclose(mass, PlugInClassifier().fit(frame, y).means_[:, 1], atol=10)
    assert "bernoulli_probability" in posterior.attrs["drawn_exactly"]


def test_a_seed_gives_the_same_draws_in_every_release():
    """Model files hold the seed alone. These figures pin its stream, and how the draws are cut into spans."""
    scatter = np.tile(np.eye(40), (2, 1, 1, 1))
    exact = (np.zeros((2, 1, 40)), np.ones((2, 1)), np.full((2, 1), 50.0), scatter, (1.0, 1.0))
    density = NormalInverseWishart(tuple(range(40)), np.zeros(40), np.ones(40), *exact, 50, 2**61 + 7).density
    found = [density.mean[0, 0, 0], density.scale[49, 1, 3], density.correlation[45, 1, 39, 0]]
    assert_allclose(found, [0.102941372066, 0.317213657876, -0.0652635439915], rtol=1e-9)
