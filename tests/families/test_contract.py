"""One contract for every family in the registry, under every prior and the plug-in; then each family's own values."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from bench import parameters
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import softmax
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB

from bayesnb import BayesianClassifier, Conjugate, DataWarning, InputError, PlugInClassifier, load
from bayesnb.bayesian.priors import PRIORS
from bayesnb.estimator.classifier import fitted
from bayesnb.families import FAMILIES
from bayesnb.families.discrete import family as discrete
from bayesnb.families.discrete.words import tokenize

DISCRETE = [name for name in FAMILIES if name not in ("gaussian", "student_t")]
CLOSED_FORMS = ("conjugate", "jeffreys")
pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


def rows_of(family, rows=90, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 3
    rates = np.array([[3, 1, 1, 0.5], [1, 3, 1, 0.5], [1, 1, 2, 2]])[y]
    counts = rng.poisson(rates)
    if family.startswith("word"):
        X = pd.DataFrame({"text": [" ".join(np.repeat(["ant", "bee", "cat", "dog"], row)) for row in counts]})
    else:
        values = {"categorical": np.array(list("abcd"))[np.minimum(counts, 3)], "bernoulli": counts > 1}.get(
            family, counts
        )
        X = pd.DataFrame(
            rates + rng.standard_t(5, rates.shape) if family not in DISCRETE else values, columns=list("wxyz")
        )
    return X, np.array(["p", "q", "r"])[y]


def classifier(kind, family):
    """``kind`` is a prior's name, or "plug-in". The contract is of the stated model."""
    if kind == "plug-in":
        return PlugInClassifier(family=family, smoothing=0.5)
    return BayesianClassifier(family=family, prior=kind, evidence="model", draws=250, random_state=0)


@cache
def learned(kind, family):
    X, y = rows_of(family)
    return classifier(kind, family).fit(X, y), X, y


def sampled(kind, family):
    return kind != "plug-in" and (family == "student_t" or (family == "gaussian" and kind not in CLOSED_FORMS))


def tolerance(kind, family):
    """Between two fits of the same rows. NUTS turns a difference in rounding into Monte Carlo error."""
    return 0.03 if sampled(kind, family) else 1e-5 if family == "student_t" else 1e-10


def pairs(mergeable=False):
    def pair(kind, family):
        quick = kind in ("plug-in", *CLOSED_FORMS) and not sampled(kind, family)
        return pytest.param(kind, family, marks=() if quick else pytest.mark.slow)

    families = [name for name in FAMILIES if not (mergeable and FAMILIES[name].needs_rows)]
    return pytest.mark.parametrize(("kind", "family"), [pair(k, f) for k in ("plug-in", *PRIORS) for f in families])


def log_likelihood_at_the_mean(model, family, X):
    """(rows, K), up to a constant for each row: by SciPy, from what a Bayesian model shows of its parameters."""
    if family not in DISCRETE:
        _, mean, scale, correlation = parameters(model.idata_.posterior)
        covariance = scale[..., None] * correlation * scale[..., None, :]
        classes = zip(mean.mean((0, 1)), covariance.mean((0, 1)), model.degrees_of_freedom_, strict=True)
        return np.column_stack([stats.multivariate_t(*each).logpdf(X) for each in classes])
    draws = model.idata_.posterior[f"{family}_{'rate' if family == 'poisson' else 'probability'}"]
    theta, entries = draws.mean(("chain", "draw")).to_numpy(), draws[f"{family}_entry"].to_numpy()
    if family.startswith("word"):
        X = pd.DataFrame({word: X["text"].str.count(word) for word in entries})
    x = (pd.get_dummies(X, prefix_sep=" = ") if family == "categorical" else X)[entries].to_numpy(float)[:, None]
    if family in ("bernoulli", "word_presence"):
        return stats.bernoulli(theta).logpmf(x > 0).sum(axis=-1)
    return (stats.poisson(theta).logpmf(x) if family == "poisson" else x * np.log(theta)).sum(axis=-1)


@pairs()
def test_predicts_in_any_order_and_batches(kind, family):
    model, X, y = learned(kind, family)
    probability = model.predict_proba(X)
    assert set(model.families_.values()) == {family}
    assert model.score(X, y) > 0.5  # Among three classes.
    assert_allclose(probability.sum(axis=1), 1)
    assert_allclose(np.log(probability), model.predict_log_proba(X), atol=1e-12)
    assert_allclose(model.predict_proba(X.iloc[::-7, ::-1]), probability[::-7], atol=1e-12)
    assert model.predict_table(X[:0]).shape == (0, model.predict_table(X).shape[1])


@pairs(mergeable=True)
def test_chunks_merge(kind, family):
    (whole, X, y), model = learned(kind, family), classifier(kind, family)
    for rows in np.split(np.argsort(y)[::-1], [1, 1, 20, 50]):  # A single row, no rows, and classes that come late.
        model.partial_fit(X.iloc[rows], y[rows])
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=tolerance(kind, family))


@pairs()
def test_weights_are_frequencies(kind, family):
    X, y = rows_of(family)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    weighted = classifier(kind, family).fit(X, y, sample_weight=weights)
    repeated = classifier(kind, family).fit(X.loc[X.index.repeat(weights)], y.repeat(weights))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=tolerance(kind, family))


@pairs()
def test_a_row_of_gaps_gets_the_class_weights(kind, family):
    X, y = rows_of(family, 80)
    X = X.astype(object)
    X.iloc[0] = None
    model = learned(kind, family)[0] if sampled(kind, family) else classifier(kind, family).fit(X, y)
    assert_allclose(model.predict_proba(X[:3])[0], model.class_weights_)
    assert model.predict_table(X[:1])["tail_probability"].item() == 1


@pairs()
def test_the_features_evidence_is_their_log_likelihood_ratio(kind, family):
    """The term for averaging over draws is whatever remains, so the sum of all terms could not be wrong."""
    model, X, _ = learned(kind, family)
    if kind == "plug-in":
        right = model.bayes_table(X)["log_likelihood"].to_numpy().reshape(len(X), -1)
    else:
        right = log_likelihood_at_the_mean(model, family, X)
    second, first = np.take_along_axis(right, np.argsort(model.predict_log_proba(X))[:, -2:], axis=1).T
    evidence = model.explain(X)
    of_features = evidence["evidence"].where(~evidence["feature"].str.startswith("("), 0.0)
    total = of_features.groupby(evidence["row"]).sum()
    assert np.abs(first - second).mean() > 0.5
    assert_allclose(total, first - second, atol=1e-9 if kind == "plug-in" else 0.08, rtol=0.02 * (kind != "plug-in"))


@pairs()
def test_simulated_rows_teach_the_same_model_and_are_as_unusual_as_they_should_be(kind, family):
    X, y = rows_of(family, 600)
    model = learned(kind, family)[0] if sampled(kind, family) else classifier(kind, family).fit(X, y)
    simulated, labels = model.sample(4000, random_state=0)
    again = classifier("plug-in", family).fit(simulated, labels)
    predictive = softmax(model.predict_joint_log_proba(X), axis=1)
    assert np.abs(again.predict_proba(X) - predictive).mean() < max(0.02, tolerance(kind, family))
    own = model.predict_table(simulated[labels == "r"][:500], novelty=0.2, class_prior=[0, 0, 1])
    assert 0.1 < own["novel"].mean() < 0.27  # A block of few outcomes has no tail of just 0.2.


@pairs()
def test_survives_a_file_and_a_pickle(kind, family, tmp_path):
    model, X, _ = learned(kind, family)
    model.save(tmp_path / "model.nc")
    for copy in (load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.predict_table(X), model.predict_table(X), check_exact=True)


@pytest.mark.parametrize("family", DISCRETE)
def test_thinning_keeps_every_so_many_draws(family):
    model, X, _ = learned("conjugate", family)
    (density,) = fitted(model).stated().densities
    data = density.encode(fitted(model).table(X))
    assert_allclose(density.thinned(300).log_density(data), density.log_density(data)[..., ::4])


@pytest.mark.parametrize("family", DISCRETE)
@pytest.mark.parametrize("held", [True, False])
def test_draws_average_to_the_exact_predictive(family, held, monkeypatch):
    """Also when they are drawn on demand, which a table this small must be forced to."""
    monkeypatch.setattr(discrete, "HELD", discrete.HELD if held else 0)
    X, y = rows_of(family, 60)
    if family in ("bernoulli", "multinomial", "poisson"):
        X = X.astype(float)
    model = classifier("conjugate", family).set_params(draws=5000).fit(X, y)
    queries = X[:6].mask(np.eye(6, X.shape[1], dtype=bool))
    (density,) = fitted(model).stated().densities
    assert (density.gammas.held is not None) == held
    data = density.encode(fitted(model).table(queries))
    averaged, exact = np.exp(density.log_density(data)).mean(axis=-1), np.exp(density.log_predictive(data)[..., 0])
    assert_allclose(averaged, exact, rtol=0.06 if held else 0.15)  # A normal sum is rough over just four entries.


@pytest.mark.parametrize("family", DISCRETE)
@pytest.mark.parametrize("held", [True, False])
def test_rows_of_one_draw_share_its_parameters(family, held, monkeypatch):
    """So large samples differ as the draws do: by the posterior's spread, which their size cannot average away."""
    monkeypatch.setattr(discrete, "HELD", discrete.HELD if held else 0)
    model = fitted(classifier("conjugate", family).fit(*rows_of(family, 30)))
    (density,), draws, rows = model.stated().densities, 100, 300
    simulated = density.simulate(np.ones(draws * rows, int), np.arange(draws).repeat(rows), np.random.default_rng(0))
    frame = pd.DataFrame(simulated.toarray() if sparse.issparse(simulated) else simulated, columns=density.columns)
    counts = density.encode(model.table(frame)).values.toarray().reshape(draws, rows, -1).mean(axis=1)
    found = counts / counts.sum(axis=1, keepdims=True) if family in ("multinomial", "word_counts") else counts
    monkeypatch.undo()
    (exact,) = fitted(classifier("conjugate", family).fit(*rows_of(family, 30))).stated().densities
    theta = exact.variables()[0].values[:, 1]
    assert_allclose(found.mean(axis=0), theta.mean(axis=0), rtol=0.1, atol=0.02)
    assert_allclose(found.std(axis=0), theta.std(axis=0), rtol=0.3, atol=0.01)
    if held:
        assert np.abs(found - theta[:draws]).mean() < 0.4 * theta.std(axis=0).mean()


@pytest.mark.parametrize(("family", "right"), [("word_counts", 0.6897586118), ("word_presence", 0.1910667888)])
def test_introduction_to_information_retrieval(family, right):
    texts = ["Chinese Beijing Chinese", "Chinese Chinese Shanghai", "Chinese Macao", "Tokyo Japan Chinese"]
    labels, query = ["China"] * 3 + ["other"], ["Chinese Chinese Chinese Tokyo Japan"]
    model = PlugInClassifier(family=family, smoothing=1).fit(texts, labels)
    assert model.predict_proba(query)[0, 0] == pytest.approx(right, abs=1e-10)


def test_play_tennis():
    days = [
        "shhw-",
        "shhs-",
        "ohhw+",
        "rmhw+",
        "rcnw+",
        "rcns-",
        "ocns+",
        "smhw-",
        "scnw+",
        "rmnw+",
        "smns+",
        "omhs+",
        "ohnw+",
        "rmhs-",
    ]
    model = PlugInClassifier().fit([list(day[:4]) for day in days], ["yes" if "+" in day else "no" for day in days])
    assert model.predict_proba([list("schs")])[0, 0] == pytest.approx(0.7954173, abs=1e-7)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize(
    ("family", "peer"), [("bernoulli", BernoulliNB), ("multinomial", MultinomialNB), ("categorical", CategoricalNB)]
)
def test_equals_scikit_learn(family, peer, container):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(4, size=(80, 12)), rng.integers(3, size=80), rng.random(80)
    ours = PlugInClassifier(family=family, smoothing=0.3).fit(container(X), y, weights)
    assert_allclose(ours.predict_proba(container(X)), peer(alpha=0.3).fit(X, y, weights).predict_proba(X), atol=1e-10)


def test_poisson_equals_scipy():
    X, y = rows_of("poisson")
    rates, observed = X.groupby(y).mean().to_numpy(), X.to_numpy()[:, None]
    table = PlugInClassifier(family="poisson").fit(X, y).bayes_table(X)
    assert_allclose(table["log_likelihood"], stats.poisson(rates).logpmf(observed).sum(axis=-1).ravel())
    shape, rate = X.groupby(y).sum().to_numpy() + 2, 30 + 2 / ((X.sum().to_numpy() + 0.5) / 90)
    table = BayesianClassifier(family="poisson", prior=Conjugate(strength=2)).fit(X, y).bayes_table(X)
    assert_allclose(
        table["log_likelihood"], stats.nbinom(shape, rate / (rate + 1)).logpmf(observed).sum(axis=-1).ravel()
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_zero_probabilities_stay_zero(case, container):
    X, y = case("counts")
    model = PlugInClassifier(family="multinomial").fit(container(X.to_numpy()), y)
    probability = model.predict_proba(container(np.array([[0, 1, 0], [0, 0, 1]])))
    assert probability[0, 0] == pytest.approx(4 / 9)
    assert probability[1, 0] == 0
    with pytest.warns(DataWarning, match="rules out"):
        assert model.predict_proba(container(np.array([[1, 0, 1]])))[0, 0] == pytest.approx(36 / 61)
    assert model.explain([[0, 1, 1]]).set_index("feature")["evidence"][2] == np.inf


@pytest.mark.parametrize("family", DISCRETE)
@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
def test_no_smoothing_is_the_limit_of_vanishing_smoothing(family):
    (X, y), (queries, _) = rows_of(family, 6), rows_of(family, seed=1)
    exact, nearly = (PlugInClassifier(family=family, smoothing=s).fit(X, y) for s in (0, 1e-11))
    assert_allclose(exact.predict_proba(queries), nearly.predict_proba(queries), atol=1e-6)


@pytest.mark.parametrize("family", ["multinomial", "poisson", "bernoulli"])
def test_negative_counts_are_refused(case, family):
    X, y = case("counts")
    with pytest.raises(InputError, match=r"'x1' holds -2 in row 0.*negative"):
        PlugInClassifier(family=family).fit(-X, y)
    with pytest.raises(InputError, match="negative"):
        PlugInClassifier(family=family).fit(X, y).predict([[0, -1, 0]])


def test_unknown_words_are_counted_or_learned():
    texts, labels = ["cheap pills now", "lunch at noon"], ["spam", "ham"]
    model = PlugInClassifier(smoothing=1).fit(texts, labels)
    table = model.predict_table(["cheap", "cheap lottery lottery"])
    assert table["unseen"].tolist() == [0, 2]
    assert table["probability_spam"].tolist() == pytest.approx([2 / 3, 2 / 3])
    assert model.partial_fit(["lottery"], ["spam"]).predict_table(["lottery"])["unseen"].item() == 0


def test_unknown_categories_are_ignored_and_counted():
    model = PlugInClassifier(smoothing=1).fit(pd.DataFrame({"colour": ["red", "red", "blue"]}), [0, 0, 1])
    with pytest.warns(DataWarning, match="colour = green"):
        table = model.predict_table(pd.DataFrame({"colour": ["green", None]}))
    assert table["unseen"].tolist() == [1, 0]
    assert_allclose(table["probability_0"], 2 / 3)


def test_tokenizers():
    assert tokenize("Ｃafé CAFE\u0301, привет_1 😀") == ["café", "café", "привет_1", "😀"]
    for tokenizer in (r"[^;]+", lambda text: text.split(";")):
        model = PlugInClassifier(family="word_counts", tokenizer=tokenizer).fit(["a b;c", "A"], [0, 1])
        assert_array_equal(model.predict(["a b", "A"]), [0, 1])
        assert model.predict_table(["a"])["unseen"].item() == 1
