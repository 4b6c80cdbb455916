"""The plug-in Gaussian classifier against published values, SciPy, and inputs that break other classifiers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import softmax
from sklearn.naive_bayes import GaussianNB

from bayesnb import DataWarning, InputError, PlugInClassifier, SingularClassError
from bayesnb.core.datasets import THREE_POINTS, three_classes

FORMS = ["full", "diagonal", "tied"]
RIGHT = {"full": 0.678452, "diagonal": 0.662333}
both_forms = pytest.mark.parametrize("form", RIGHT)


def assert_right(model, query=(2, 2)):
    assert model.predict_proba([query])[0, 0] == pytest.approx(RIGHT[model.covariance], abs=1e-6)


def scipy_densities(X, y, queries, form, shrinkage=0.0):
    classes = [X[y == label] for label in np.unique(y)]
    covariances = [np.cov(rows.T, ddof=0) for rows in classes]
    if form == "tied":
        covariances = [np.average(covariances, axis=0, weights=[len(rows) for rows in classes])] * len(classes)
    if form == "diagonal":
        covariances = [np.diag(np.diag(c)) for c in covariances]
    covariances = [(1 - shrinkage) * c + shrinkage * np.diag(X.var(axis=0)) for c in covariances]
    pairs = zip(classes, covariances, strict=True)
    return np.column_stack([stats.multivariate_normal(r.mean(axis=0), c).logpdf(queries) for r, c in pairs])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shrinkage", [0, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_equals_scipy_in_any_units(gaussian_classes, form, shrinkage, seed):
    X, y = gaussian_classes(100, 5, seed=seed)
    units = np.random.default_rng(seed).permutation([1e-6, 1e-3, 1, 1e3, 1e6])
    expected = softmax(scipy_densities(X, y, X, form, shrinkage) + np.log(np.bincount(y)), axis=1)
    model = PlugInClassifier(covariance=form, shrinkage=shrinkage).fit((X + 5) * units, y)
    assert_allclose(model.predict_proba((X + 5) * units), expected, atol=1e-10)


def test_estimates_equal_scikit_learns(gaussian_classes):
    X, y = gaussian_classes(100)
    ours, theirs = PlugInClassifier(covariance="diagonal").fit(X, y), GaussianNB(var_smoothing=0).fit(X, y)
    assert_allclose(ours.means_, theirs.theta_)
    assert_allclose(ours.covariances_, theirs.var_[:, :, None] * np.eye(3))
    assert_allclose(ours.class_weights_, theirs.class_prior_)
    assert_allclose(ours.predict_log_proba(100 * X), theirs.predict_log_proba(100 * X), rtol=1e-9, atol=1e-9)


def test_bayes_table_holds_each_term_of_bayes_rule():
    table = three_classes()
    X, y = table[["x1", "x2"]].to_numpy(), table["class"].to_numpy()
    result = PlugInClassifier().fit(X, y).bayes_table(THREE_POINTS)
    likelihood, prior = np.exp(scipy_densities(X, y, THREE_POINTS, "full")), np.array([70, 100, 150]) / 320
    assert result["label"].tolist() == list("ABC") * 3
    assert_allclose(result["likelihood"], likelihood.ravel())
    assert_allclose(result["prior"], np.tile(prior, 3))
    assert_allclose(result["marginal"], np.repeat(likelihood @ prior, 3))
    assert_allclose(result["posterior"], result["likelihood"] * result["prior"] / result["marginal"])


@pytest.mark.parametrize(
    ("printed", "marginal", "posterior"),
    [
        ([0.9754, 0.0298, 1e-5], 0.2227, [95.813, 4.181, 0.006]),
        ([1e-9, 0.1621, 1e-9], 0.0507, [0, 100, 0]),
        ([0.2168, 0.0564, 0.0159], 0.0724, [65.394, 24.309, 10.297]),
    ],
)
def test_published_three_class_arithmetic(printed, marginal, posterior):
    """Classes of 70, 100 and 150 rows, placed so that their densities at zero are the printed likelihoods."""
    sizes = np.array([70, 100, 150])

    def fitted(densities, **settings):
        centres = 0.001 * np.sqrt(-2 * np.log(np.array(densities) * 0.001 * np.sqrt(2 * np.pi)))
        x = np.concatenate([c + 0.001 * np.resize([-1, 1], n) for c, n in zip(centres, sizes, strict=True)])
        return PlugInClassifier(**settings).fit(x[:, None], np.repeat(list("ABC"), sizes)).bayes_table([[0.0]])

    table = fitted(printed)
    assert_allclose(100 * table["posterior"], posterior, atol=0.02)
    assert_allclose(table["marginal"], marginal, atol=0.0002)
    # What was printed is the density divided by the class's size, so the true densities need equal priors.
    assert_allclose(100 * fitted(printed * sizes, class_prior="uniform")["posterior"], posterior, atol=0.02)
    if marginal == 0.0724:
        assert_allclose(100 * fitted(printed * sizes)["posterior"], [53.5, 28.4, 18.1], atol=0.1)


def test_three_class_generator_has_the_stated_correlations():
    correlations = three_classes(scale=500).groupby("class").apply(lambda rows: rows["x1"].corr(rows["x2"]))
    assert_allclose(correlations, [0.527, 0.100, -0.887], atol=0.015)


@pytest.mark.parametrize(("form", "wrong"), [("tied", [167, 257]), ("full", [6, 244]), ("diagonal", [148, 249])])
def test_vowel_table_of_the_elements_of_statistical_learning(shared, form, wrong):
    train, test = (pd.read_csv(shared / "data" / f"vowel_{part}.csv", index_col=0) for part in ("train", "test"))
    model = PlugInClassifier(covariance=form).fit(train.drop(columns="y"), train["y"])
    assert [np.sum(model.predict(part) != part["y"]) for part in (train, test)] == wrong


def test_cushings_equals_mass_qda(shared):
    table = pd.read_csv(shared / "data" / "Cushings.csv", index_col=0)
    X, known = np.log(table.drop(columns="Type")), table["Type"] != "u"
    model = PlugInClassifier().fit(X[known], table["Type"][known])
    assert_allclose(model.predict_proba(X.loc[["u6"]])[0], [0.0000004579, 0.8835320, 0.1164675], rtol=1e-4)


@both_forms
@pytest.mark.parametrize(
    ("name", "query"), [("base", (2, 2)), ("mixed_units", (2e6, 2)), ("small_units", (0.02, 0.02))]
)
def test_units(case, form, name, query):
    assert_right(PlugInClassifier(covariance=form).fit(*case(name)), query)


@both_forms
def test_offsets_and_float32(case, form):
    X, y = case("base")
    assert_right(PlugInClassifier(covariance=form).fit(X + 1.7e9, y), (2 + 1.7e9, 2 + 1.7e9))
    many = np.tile(X.to_numpy() + 1000, (20_000, 1)).astype(np.float32)
    assert_right(PlugInClassifier(covariance=form).fit(many, np.tile(y, 20_000)), (1002, 1002))


@both_forms
def test_weights(case, form):
    model = PlugInClassifier(covariance=form)
    assert_right(model.fit(*case("zero_weight_outlier"), sample_weight=[1] * 10 + [0]))
    assert_right(model.fit(*case("base"), sample_weight=np.full(10, 1e-10)))


@both_forms
@pytest.mark.parametrize("chunks", [2, 3, 10])
def test_streams_in_any_order(case, form, chunks):
    X, y = case("base")
    model = PlugInClassifier(covariance=form)
    for rows in np.array_split(np.random.default_rng(chunks).permutation(10), chunks):
        model.partial_fit(X.iloc[rows], y.iloc[rows])
    assert_right(model)


@both_forms
def test_constant_column_is_left_out(case, form):
    with pytest.warns(DataWarning, match="'x3'.*constant"):
        model = PlugInClassifier(covariance=form).fit(*case("constant_column"))
    assert_right(model, (2, 2, -99))
    assert model.dropped_columns_ == ["x3"]
    assert model.covariances_.shape == (2, 2, 2)


def test_redundant_columns_are_left_out(case):
    with pytest.warns(DataWarning, match="'x3'.*redundant"):
        assert_right(PlugInClassifier().fit(*case("collinear")), (2, 2, 4))
    X, y = case("collinear_2d")
    with pytest.warns(DataWarning, match="'x2'.*redundant"):
        model = PlugInClassifier().fit(X, y)
    assert_allclose(model.predict_proba(X), PlugInClassifier().fit(X[["x1"]], y).predict_proba(X))


def test_a_difference_of_near_twins_is_redundant_despite_rounding(gaussian_classes):
    X, y = gaussian_classes(200, 2)
    twin = X[:, 0] + 1e-4 * X[:, 1]
    with pytest.warns(DataWarning, match="redundant"):
        assert PlugInClassifier().fit(np.c_[X[:, 0], twin, twin - X[:, 0]], y).dropped_columns_ == [2]


def test_no_column_is_redundant_among_few_distinct_rows(gaussian_classes):
    X, y = gaussian_classes(6, 8)
    assert PlugInClassifier(shrinkage=0.1).fit(np.tile(X, (5, 1)), np.tile(y, 5)).dropped_columns_ == []


@both_forms
@pytest.mark.parametrize(
    ("name", "message"), [("constant_in_class", "'a'.*'x2' is constant"), ("one_row_class", "'c'.*one row")]
)
def test_singular_class_is_named(case, form, name, message):
    with pytest.raises(SingularClassError, match=f"{message}.*shrinkage"):
        PlugInClassifier(covariance=form).fit(*case(name))
    X, y = case(name)
    assert PlugInClassifier(covariance=form, shrinkage=0.1).fit(X, y).score(X, y) > 0.8


def test_more_columns_than_a_class_has_rows(gaussian_classes):
    with pytest.raises(SingularClassError, match="4 rows for 5 features"):
        PlugInClassifier().fit(*gaussian_classes(12, 5))


def test_two_thousand_columns(case):
    X, y = case("base")
    model = PlugInClassifier(covariance="diagonal").fit(np.tile(X, 1000), y)
    log_odds = 1000 * (np.log(0.662333 / 0.337667) - np.log(4 / 6)) + np.log(4 / 6)
    assert -np.diff(model.predict_log_proba(np.full((1, 2000), 2))).item() == pytest.approx(log_odds, abs=0.01)
    assert model.predict_proba(np.full((1, 2000), 2)).sum() == pytest.approx(1)


@pytest.mark.parametrize("value", [1e160, np.inf])
@pytest.mark.parametrize("form", FORMS)
def test_enormous_query_names_its_row(case, form, value):
    with pytest.raises(InputError, match="row 1"):
        PlugInClassifier(covariance=form).fit(*case("base")).predict([[2, 2], [value, 2]])


def observed_log_density(X, mean, covariance, df=np.inf):
    """Brute force: each row's density over its own observed columns."""
    density = np.zeros(len(X))
    for i, row in enumerate(X):
        if (seen := ~np.isnan(row)).any():
            density[i] = stats.multivariate_t(mean[seen], covariance[np.ix_(seen, seen)], df=df).logpdf(row[seen])
    return density


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_gaps_are_marginalised_at_prediction(gaussian_classes, form, family):
    X, y = gaussian_classes(150, 4, gaps=0.25)
    X[0] = np.nan
    model = PlugInClassifier(covariance=form, family=family).fit(X, y)
    parameters = zip(model.means_, model.covariances_, model.degrees_of_freedom_, strict=True)
    expected = np.column_stack([observed_log_density(X[:40], *each) for each in parameters])
    assert_allclose(model.bayes_table(X[:40])["log_likelihood"], expected.ravel(), atol=1e-9)
    assert_allclose(model.predict_proba(X[:1])[0], model.class_weights_)


@pytest.mark.parametrize(("family", "gaps"), [("gaussian", 0.2), ("student_t", 0.0), ("student_t", 0.2)])
def test_em_reaches_the_maximum_of_the_likelihood(gaussian_classes, family, gaps):
    X, y = gaussian_classes(120, 2, classes=2, gaps=gaps)
    X /= np.sqrt(np.random.default_rng(1).chisquare(3, (120, 1)) / 3)
    model = PlugInClassifier(family=family).fit(X, y)
    root = np.linalg.cholesky(model.covariances_[0])
    start = np.r_[model.means_[0], root[np.tril_indices(2)], min(model.degrees_of_freedom_[0], 1e3)]

    def loss(p):
        root = np.array([[p[2], 0], [p[3], p[4]]])
        return -observed_log_density(X[y == 0], p[:2], root @ root.T, p[5] if family == "student_t" else np.inf).sum()

    assert np.abs(optimize.approx_fprime(start, loss, 1e-6)).max() < 1e-3
    assert np.abs(optimize.approx_fprime(start + 0.05, loss, 1e-6)).max() > 0.1


def test_em_that_collapses_names_shrinkage(gaussian_classes):
    X, y = gaussian_classes(40, 2, classes=2)
    X[np.flatnonzero(y == 0)[2:], 1] = np.nan  # Two complete rows lie on a line.
    with pytest.raises(SingularClassError, match=r"class 0.*shrinkage"):
        PlugInClassifier().fit(X, y)
    assert np.isfinite(PlugInClassifier(shrinkage=0.1).fit(X, y).covariances_).all()


@pytest.mark.parametrize(("trained", "new"), [(np.float64, np.float32), (np.float32, np.float64)])
def test_categories_match_in_either_precision(trained, new):
    X, y = np.array([[0.1], [0.1], [0.2], [0.2], [0.2], [0.1]]), list("aaabbb")
    model = PlugInClassifier(family="categorical").fit(X.astype(trained), y)
    assert model.predict_proba(X.astype(new))[0, 0] == pytest.approx(2 / 3)
