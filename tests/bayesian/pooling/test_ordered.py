"""Ordered classes: how the order is stated and kept, and what it gains under a known rule."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import brier_score_loss, log_loss

from bayesnb import BayesianClassifier, InputError, PlugInClassifier, assess, compare, load
from bayesnb.bayesian.pooling.views.ordered import _truncated
from bayesnb.cli import main

GRADES = ["none", "slight", "marked", "grave"]  # They sort in another order.
pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning", "ignore::bayesnb.DataWarning")


def graded(rows, seed):
    """X, grades from an ordered logistic rule, and each row's true probabilities in the order of the grades."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=[*"abcde"]).assign(kind=rng.choice([*"pq"], rows))
    latent = X[[*"abcde"]] @ rng.normal(0, 0.8, 5) + (X["kind"] == "p") + seed % 2 * np.sin(2 * X["a"])
    below = stats.logistic.cdf([-np.inf, -1, 0.5, 2, np.inf] - latent.to_numpy()[:, None])
    return X, pd.Series(np.array(GRADES)[np.sum(rng.random((rows, 1)) > below[:, 1:], axis=1)]), np.diff(below)


def pooled(**settings):
    return BayesianClassifier(prior="conjugate", evidence="pooled", chains=1, draws=400, random_state=0, **settings)


def test_the_moments_of_a_truncated_normal_are_scipys():
    cuts, mean = np.array([[-7.0, -0.5, 1.0], [0.2, 0.1, 7.0]]), np.array([0.3, -1.0, 0.5])
    assert_allclose(_truncated(cuts, mean, 0.7), stats.truncnorm.stats(*(cuts - mean) / 0.7, mean, 0.7))


def test_the_order_lowers_the_log_loss_and_the_intervals_hold_the_truth():
    ratios, held = [], []
    for seed in range(10):
        X, y, truth = graded(500, seed)
        told, untold = (pooled(order=order).fit(X[:100], y[:100]) for order in (GRADES, None))
        ratios.append(log_loss(y[100:], told.predict_proba(X[100:])) / log_loss(y[100:], untold.predict_proba(X[100:])))
        table, at_least = told.predict_table(X[100:]), truth[100:, 2:].sum(axis=1)
        held.append(
            np.mean((table["lower_at_least_marked"] <= at_least) & (at_least <= table["upper_at_least_marked"]))
        )
    assert np.mean(ratios) < 0.985
    assert 0.87 < np.mean(held) < 0.98


@pytest.mark.parametrize("classifier", [pooled(), PlugInClassifier(smoothing=1)])
def test_an_ordered_categorical_states_the_order_and_a_file_keeps_it(classifier, tmp_path):
    X, y, _ = graded(120, 0)
    assert not any("at_least" in name for name in classifier.fit(X, y).predict_table(X))
    classifier.fit(X, y.astype(pd.CategoricalDtype(GRADES, ordered=True))).save(tmp_path / "model.nc")
    model = load(tmp_path / "model.nc")
    table = model.predict_table(X)
    assert model.classes_.tolist() == sorted(GRADES)
    assert_allclose(table["at_least_marked"], table["probability_marked"] + table["probability_grave"])
    assert_allclose(table["at_least_none"], 1, rtol=0)
    assert assess(model, X, y).classes["label"].tolist() == GRADES
    assert "at_least_grave" in model.partial_fit(X[:5], y[:5]).predict_table(X)


def test_sets_have_no_holes_and_keep_their_coverage():
    X, y, _ = graded(1200, 1)
    model = pooled(order=GRADES).fit(X[:200], y[:200])
    for coverage in (0.5, 0.9):
        sets = pd.DataFrame(model.predict_set(X[200:], coverage), columns=model.classes_)[GRADES].to_numpy()
        assert np.all(np.sum(np.diff(sets.astype(int), prepend=0) == 1, axis=1) == 1)
        assert sets[np.arange(1000), y[200:].map(GRADES.index)].mean() > coverage - 0.03


def test_the_ranked_probability_score_is_the_mean_brier_score_of_the_cut_points():
    X, y, _ = graded(400, 2)
    model = PlugInClassifier(order=GRADES, smoothing=1).fit(X[:200], y[:200])
    table, rank = model.predict_table(X[200:]), y[200:].map(GRADES.index)
    expected = np.mean([brier_score_loss(rank >= k, table[f"at_least_{GRADES[k]}"]) for k in (1, 2, 3)])
    assert assess(model, X[200:], y[200:]).summary()["scores"]["ranked_probability_score"] == pytest.approx(expected)


def test_a_comparison_uses_the_order_in_every_fold(tmp_path):
    X, y, _ = graded(90, 0)
    settings = {"prior": "conjugate", "evidence": "pooled", "draws": 50, "cv": 2}
    found = compare(X, y.astype(pd.CategoricalDtype(GRADES, ordered=True)), **settings)
    pd.testing.assert_frame_equal(found.scores, compare(X, y, order=GRADES, **settings).scores)
    assert "ordered" in found.model.evidence_weights_.index
    assert "ranked_probability_score" in found.difference("Bayesian", "plug-in").index
    assert "ranked probability score" in found.report(tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("order", "words"),
    [(GRADES[:3], "lacks the class 'grave'"), ("abc", "each class once"), (GRADES * 2, "each class once")],
)
def test_a_wrong_order_is_refused(order, words):
    with pytest.raises(InputError, match=words):
        PlugInClassifier(order=order).fit(*graded(80, 0)[:2])


def test_the_command_takes_an_order_of_numbers(tmp_path):
    X, y, _ = graded(120, 0)
    X.assign(stage=y.map(dict(zip(GRADES, [10, 2, 1, 0], strict=True)))).to_csv(
        rows := tmp_path / "rows.csv", index=False
    )
    fit = ["fit", rows, "--target", "stage", "--method", "plug-in", "--order", "10,2,1,0", "-o", tmp_path / "m.nc"]
    assert CliRunner().invoke(main, list(map(str, fit))).exit_code == 0
    table = load(tmp_path / "m.nc").predict_table(X)
    assert_allclose(table["at_least_0"], table["probability_0"])
