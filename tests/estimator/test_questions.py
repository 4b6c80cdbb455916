"""Three questions to a fitted model: which columns matter, how the classes lie, and what to measure next."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, sparse, stats
from scipy.special import entr
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

import bayesnb
from bayesnb import BayesianClassifier, InputError, PlugInClassifier
from bayesnb.estimator.classifier import fitted
from bayesnb.estimator.measurement import next_measurement

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")  # Few draws, for speed.
QUICK = {"prior": "conjugate", "chains": 2, "draws": 250, "random_state": 0}
MODELS = {
    "plug-in": PlugInClassifier(smoothing=1),
    "model": BayesianClassifier(**QUICK),
    "pooled": BayesianClassifier(evidence="pooled", **QUICK),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def shifted(rows, shifts, seed=0):
    y = np.arange(rows) % 2
    return np.random.default_rng(seed).normal(size=(rows, len(shifts))) + np.outer(y, shifts), y


def mixed(rows=300):
    """The signal is in ``size``, ``colour`` and ``note``."""
    rng, y = np.random.default_rng(0), np.arange(rows) % 3
    said = np.where(rng.random(rows) < 0.7, y, rng.integers(3, size=rows))
    X = pd.DataFrame(
        {
            "size": rng.normal(1.5 * y),
            "noise": rng.normal(size=rows),
            "colour": np.array(list("rgb"))[np.where(rng.random(rows) < 0.7, y, rng.integers(3, size=rows))],
            "flag": pd.array(rng.random(rows) < 0.5),
            "note": [f"a {['cat', 'dog', 'owl'][k]} w{rng.integers(40)} here" for k in said],
        },
        index=np.arange(rows) + 100,
    )
    return X.mask(rng.random(X.shape) < 0.15).assign(same=1.0), y


@each_model
def test_twins_share_their_worth_and_correlated_noise_has_none(model):
    (signal, weak, first, second, jitter), y = (each.T for each in shifted(600, [2.0, 0.7, 0, 0, 0]))
    X = pd.DataFrame({"a": signal, "twin": signal + 0.05 * jitter, "weak": weak, "n": first, "m": first + 0.1 * second})
    found = model.fit(X, y).importance(X, y)["importance"]
    assert found["a"] == pytest.approx(found["twin"], rel=0.15)
    assert found["twin"] > 2 * found["weak"] > 4 * found[["n", "m"]].abs().max()
    assert found.sum() == pytest.approx(np.log(2) - log_loss(y, model.predict_proba(X)), abs=0.01)
    pd.testing.assert_series_equal(model.importance(X[X.columns[::-1]], y)["importance"], found, atol=1e-9)


def test_one_columns_importance_is_its_mutual_information_with_the_class():
    X, y = shifted(4000, [1.5])
    mixture = lambda x: (stats.norm.pdf(x) + stats.norm.pdf(x, 1.5)) / 2  # noqa: E731
    exact = integrate.quad(lambda x: entr(mixture(x)), -9, 10)[0] - stats.norm.entropy()
    model = BayesianClassifier(**QUICK).fit(X, y)
    for found in (model.importance(X, y).loc[0], model.importance(X).loc[0]):
        assert exact - 0.06 < found["lower"] < exact < found["upper"] < exact + 0.06
    assert model.next_measurement([[np.nan]]).loc[0, 0] == pytest.approx(exact, abs=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("labelled", [True, False])
def test_five_informative_columns_among_a_hundred_come_first(labelled):
    X, y = shifted(400, np.isin(np.arange(100), [3, 20, 41, 77, 99]))
    found = BayesianClassifier(**QUICK | {"chains": 1, "draws": 400}).fit(X, y).importance(X, y if labelled else None)
    assert set(found.index[:5]) == {3, 20, 41, 77, 99}
    assert (found["lower"].iloc[:5] > 0).all()


def test_thousands_of_columns_and_sparse_counts_are_ranked():
    X, y = shifted(60, 2.5 * (np.arange(3000) < 4))
    assert set(PlugInClassifier(covariance="diagonal").fit(X, y).importance(X, y).index[:4]) == {0, 1, 2, 3}
    counts = sparse.csr_array(
        np.random.default_rng(0).poisson(np.where((y[:, None] == 1) & (np.arange(50) == 7), 4, 0.3))
    )
    model = PlugInClassifier(smoothing=1).fit(counts, y)
    assert model.importance(counts, y).index[0] == 7
    assert np.mean((model.discriminant_coordinates(counts)[:, 0] > 0) == y) > 0.85


def test_the_coordinates_of_measurements_are_scikit_learns():
    X, y = load_wine(return_X_y=True)
    ours, theirs = (
        PlugInClassifier().fit(X, y).discriminant_coordinates(X),
        LinearDiscriminantAnalysis().fit(X, y).transform(X),
    )
    np.testing.assert_allclose(ours * np.sign(ours[0] * theirs[0]), theirs, rtol=0.01)  # N or N − K below the line.


@each_model
def test_a_saved_model_of_a_mixed_table_with_gaps_answers_all_three(model, tmp_path):
    X, y = mixed()
    with pytest.warns(bayesnb.DataWarning, match="constant"):
        clone(model).set_params(covariance="diagonal").fit(X, y).save(tmp_path / "model.nc")
    model = bayesnb.load(tmp_path / "model.nc")
    found = model.importance(X, y)
    assert set(found.index[:3]) == {"size", "colour", "note"}
    assert found.loc["same", "importance"] == 0

    coordinates = model.discriminant_coordinates(X)
    assert coordinates.shape == (300, 2)
    assert LinearDiscriminantAnalysis().fit(coordinates, y).score(coordinates, y) > model.score(X, y) - 0.05

    worth = next_measurement(fitted(model), fitted(model).table(X))
    pd.testing.assert_frame_equal(worth.notna(), X.isna())
    assert worth[["size", "colour", "note"]].mean().min() > 3 * worth[["noise", "flag"]].mean().max()
    assert 0 <= worth.min(axis=None) <= worth.max(axis=None) < np.log(3)


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
@pytest.mark.parametrize("index", [np.arange(150)[::-1], np.arange(150) % 75, [f"r{row}" for row in range(150)]])
def test_no_answer_depends_on_the_frames_index(index):
    X, y = mixed(150)

    def answers(rows):
        model = clone(MODELS["pooled"]).fit(rows, y)
        card, assessment = model.scorecard(rows), bayesnb.assess(model, rows, pd.Series(y, rows.index))
        questions = ["predict_table", "explain", "importance", "effects", "next_measurement", "next_labels"]
        tables = [getattr(model, question)(rows) for question in questions]
        tables += [card.points, assessment.predictions, assessment.performance]
        return card.verdict, [table.drop(columns="row", errors="ignore").reset_index(drop=True) for table in tables]

    (verdict, tables), (expected_verdict, expected) = answers(X.set_axis(index)), answers(X.reset_index(drop=True))
    assert verdict == expected_verdict
    for pair in zip(tables, expected, strict=True):
        pd.testing.assert_frame_equal(*pair)


def test_a_gap_that_the_row_already_gives_away_is_worth_nothing():
    X, y = shifted(2000, [2.0, 1.0, 0.0])
    X[:, 2] = X[:, 0] + 0.02 * X[:, 2]
    worth = BayesianClassifier(**QUICK).fit(X, y).next_measurement([[1.0, np.nan, np.nan], [np.nan] * 3]).to_numpy()
    assert worth[0, 2] < 0.005 < 0.08 < worth[0, 1]
    assert worth[1, 2] > 2 * worth[1, 1]


def test_a_categorys_worth_is_the_mutual_information_of_its_table():
    counts = np.array([[30, 10, 10], [5, 15, 30]])
    y, level = (each.repeat(counts.ravel()) for each in np.indices(counts.shape).reshape(2, -1))
    model = BayesianClassifier(family="categorical", **QUICK | {"prior": bayesnb.Conjugate(strength=1e-3)}).fit(
        level[:, None], y
    )
    exact = stats.entropy(counts.sum(0)) + stats.entropy(counts.sum(1)) - stats.entropy(counts.ravel())
    assert model.next_measurement([[np.nan]]).loc[0, 0] == pytest.approx(exact, abs=0.015)


def test_revealing_the_next_measurement_beats_a_random_order_and_that_of_importance():
    """Each of six classes shows itself in one column, and a first column says which pair to look among."""
    rng, y = np.random.default_rng(0), np.arange(720) % 6
    X = rng.normal(size=(720, 8)) + 2.5 * np.eye(6, 8, 1)[y] + np.outer(3 * (y // 2), np.eye(8)[0])
    model, (new, truth) = BayesianClassifier(**QUICK).fit(X[:600], y[:600]), (X[600:], y[600:])
    ranks = -model.importance(X[:600], y[:600]).index.to_numpy(dtype=int).argsort()

    def loss(worth):
        known = np.full(new.shape, np.nan)
        for _ in range(3):
            cells = np.arange(len(new)), np.nanargmax(np.where(np.isnan(known), worth(known), np.nan), axis=1)
            known[cells] = new[cells]
        return log_loss(truth, model.predict_proba(known))

    chosen, fixed, random = map(loss, (model.next_measurement, lambda _: ranks, lambda known: rng.random(known.shape)))
    assert chosen < 0.75 * fixed < 0.75 * random


def test_bad_input_is_named():
    X, y = shifted(20, [1.0, 1.0])
    model = PlugInClassifier().fit(X, y)
    with pytest.raises(InputError, match="no rows"):
        model.importance(X[:0])
    with pytest.raises(InputError, match="the model's classes are 0, 1"):
        model.importance(X, y + 5)
    with pytest.raises(InputError, match="infinite"):
        model.discriminant_coordinates([[np.inf, 0]])
    with pytest.raises(InputError, match="sparse"):
        BayesianClassifier(**QUICK).fit(X, y).next_measurement(sparse.csr_array(X))
