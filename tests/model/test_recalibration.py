"""Recalibration, against logistic regression and against populations whose true risks are known."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import bayesnb
from bayesnb import BayesianClassifier, DataWarning, InputError, PlugInClassifier
from bayesnb.cli import main
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.predicted import was_recalibrated_on

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")  # Few draws, for speed.
QUICK = {"prior": "conjugate", "chains": 1, "draws": 400, "random_state": 0}
MODELS = {
    "plug-in": PlugInClassifier(),
    "model": BayesianClassifier(**QUICK),
    "joint": BayesianClassifier(predictive="joint", **QUICK),
    "pooled": BayesianClassifier(evidence="pooled", **QUICK),
}


def site(rows, shares, seed, distance=1.5):
    """A measurement and a category, with gaps."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), rows, p=shares)
    told = np.where(rng.random(rows) < 0.4, y, rng.integers(len(shares), size=rows))
    X = pd.DataFrame({"level": rng.normal(distance * y), "ward": np.array(list("pqr"))[told]})
    return X.mask(rng.random(X.shape) < 0.1), np.array(list("abc"))[y]


@pytest.fixture(scope="module", params=MODELS)
def pair(request):
    """A model of three classes, and its recalibrated copy."""
    model = clone(MODELS[request.param]).fit(*site(150, [0.3, 0.3, 0.4], 0))
    return model, model.recalibrated(*site(150, [0.7, 0.2, 0.1], 1, distance=1.0))


def test_many_rows_give_logistic_regression_on_the_log_odds():
    model = PlugInClassifier().fit(*site(300, [0.5, 0.5], 0))
    X, y = site(20_000, [0.9, 0.1], 1, distance=0.8)
    log_odds = logit(model.predict_proba(X)[:, 1:])
    expected = LogisticRegression(C=1e9).fit(log_odds, y)
    assert_allclose(model.recalibrated(X, y).predict_proba(X), expected.predict_proba(log_odds), atol=0.005)


def test_many_rows_recover_a_known_distortion_of_three_classes():
    model, (X, _) = PlugInClassifier().fit(*site(300, [0.3, 0.3, 0.4], 0)), site(20_000, [0.3, 0.3, 0.4], 1)
    truth = softmax(0.6 * model.predict_log_proba(X) + [1.0, 0.0, -0.5], axis=1)
    y = model.classes_[np.random.default_rng(0).multinomial(1, truth).argmax(axis=1)]
    assert_allclose(model.recalibrated(X, y).predict_proba(X), truth, atol=0.02)


def test_a_few_rows_move_the_model_only_part_of_the_way():
    model = PlugInClassifier().fit(*site(300, [0.5, 0.5], 0))
    X, y = site(12, [0.85, 0.15], 1)
    before, after = model.predict_proba(X)[:, 1].mean(), model.recalibrated(X, y).predict_proba(X)[:, 1].mean()
    assert np.mean(y == "b") + 0.02 < after < before - 0.02
    with pytest.warns(DataWarning, match="Every label is 'a'"):
        assert 0.05 < model.recalibrated(X[y == "a"], y[y == "a"]).class_weights_[1] < after


def test_every_prediction_agrees_with_the_formula(pair):
    (model, local), (X, _) = pair, site(40, [0.3, 0.3, 0.4], 2)
    found = local.recalibration_
    log_odds = found["slope"] * np.log(model.predict_proba(X).clip(2**-52)) + list(found["intercepts"].values())
    expected = softmax(log_odds, axis=1)
    assert model.recalibration_ is None
    assert_allclose(local.predict_proba(X), expected)
    assert_allclose(local.predict_table(X).filter(regex="^probability_"), expected)
    runner_up, best = np.sort(log_odds, axis=1)[:, -2:].T
    assert_allclose(local.explain(X).groupby("row")["evidence"].sum(), best - runner_up)

    shifted = softmax(log_odds - np.log(local.class_weights_), axis=1)
    assert_allclose(local.predict_proba(X, class_prior="uniform"), shifted)
    assert not local.predict_proba(X, class_prior=[0.5, 0.5, 0])[:, 2].any()
    if getattr(local, "predictive", None) == "mean":
        assert_allclose(local.predict_proba_draws(X, class_prior="uniform").mean(axis=0), shifted, rtol=1e-6)


def test_explanations_keep_their_terms_times_the_slope(pair):
    X = site(40, [0.3, 0.3, 0.4], 2)[0]
    terms = pd.merge(*(model.explain(X) for model in pair), on=["row", "prediction", "runner_up", "feature"])
    terms = terms[terms["feature"] != "(class weights)"]
    assert len(terms) > 20
    assert_allclose(terms["evidence_y"], pair[1].recalibration_["slope"] * terms["evidence_x"], atol=1e-9)


def test_the_questions_and_a_saved_copy_use_the_recalibration(pair, tmp_path):
    local, (X, y) = pair[1], site(40, [0.3, 0.3, 0.4], 2)
    local.save(tmp_path / "local.nc")
    loaded = bayesnb.load(tmp_path / "local.nc")
    pd.testing.assert_frame_equal(loaded.predict_table(X), local.predict_table(X))
    ward = loaded.effects(X, "ward").query("value == 'p'")["probability"]
    assert_allclose(ward, local.predict_proba(X.assign(ward="p")).mean(axis=0), atol=0.01)
    assert loaded.importance(X, y).index[0] == "level"


def test_intervals_hold_the_true_risk_and_narrow_as_rows_come():
    """The training rows are so many that nearly all the doubt is the recalibration's."""
    rng, y = np.random.default_rng(0), np.arange(20_000) % 2
    model = BayesianClassifier(**QUICK).fit(rng.normal(y)[:, None], y)
    points, widths = np.array([[-1.0], [0.5], [2.0]]), {}
    truth = expit(0.7 * points[:, 0] - 1.2)
    for rows in (60, 600):
        found = []
        for _ in range(40):
            x = rng.normal(0.5, 1.1, rows)
            local = model.recalibrated(x[:, None], (rng.random(rows) < expit(0.7 * x - 1.2)).astype(int))
            found.append(local.predict_interval(points)[:, 1])
        lower, upper = np.moveaxis(found, -1, 0)
        assert 0.8 < np.mean((lower < truth) & (truth < upper)) < 0.98
        widths[rows] = np.mean(upper - lower)
    assert widths[60] > 2 * widths[600]


def test_sets_regain_their_coverage():
    model = BayesianClassifier(**QUICK).fit(*site(300, [0.3, 0.3, 0.4], 0, distance=3))
    X, y = site(2_600, [0.5, 0.3, 0.2], 1, distance=2)
    own = y[600:, None] == model.classes_
    assert model.predict_set(X[600:])[own].mean() < 0.8
    assert model.recalibrated(X[:600], y[:600]).predict_set(X[600:])[own].mean() == pytest.approx(0.91, abs=0.035)


def test_a_row_that_the_plug_in_model_rules_out_gets_a_probability():
    X, y = site(300, [0.5, 0.5], 0)
    model = PlugInClassifier().fit(X.assign(ward=X["ward"].where((y == "a") | (X["ward"] != "p"))), y)
    assert not model.predict_proba(X.assign(ward="p"))[:, 1].any()
    with pytest.warns(DataWarning, match="bear out little"):
        local = model.recalibrated(*site(300, [0.5, 0.5], 1))
    assert local.predict_proba(X).min() > 0.01
    assert np.isfinite(local.explain(X)["evidence"]).all()


def test_rows_that_the_model_has_seen_are_recognised_in_any_order():
    training, there = site(90, [0.5, 0.5], 0), site(90, [0.8, 0.2], 1)
    model = PlugInClassifier().fit(*training)
    with pytest.warns(DataWarning, match="its training rows"):
        model.recalibrated(training[0][::-1], training[1][::-1])
    local = model.recalibrated(there[0][::-1], there[1][::-1])
    datasets = (Dataset.for_model(local, *rows) for rows in (there, training))
    assert [was_recalibrated_on(local, data.table, data.coded) for data in datasets] == [True, False]


def test_what_would_outdate_a_recalibration_says_so():
    X, y = site(90, [0.5, 0.5], 0)
    new = site(90, [0.8, 0.2], 1)
    local = BayesianClassifier(**QUICK).fit(X, y).recalibrated(*new)
    assert local.recalibrated(*new).recalibration_ == local.recalibration_
    with pytest.raises(InputError, match="another setting"):
        local.set_params(predictive="joint").predict(X)
    with pytest.warns(DataWarning, match="recalibration is dropped"):
        assert local.partial_fit(X, y).recalibration_ is None


@pytest.mark.parametrize(("labels", "message"), [(["a", "z"], "holds 'z'"), ([None, None], "no label")])
def test_labels_that_cannot_recalibrate_are_refused(labels, message):
    X, y = site(60, [0.5, 0.5], 0)
    with pytest.raises(InputError, match=message):
        PlugInClassifier().fit(X, y).recalibrated(X[:2], labels)


def test_the_command_saves_the_same_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, (X, y) = BayesianClassifier(**QUICK).fit(*site(90, [0.5, 0.5], 0)), site(90, [0.8, 0.2], 1)
    model.save("model.nc")
    X.assign(outcome=[None, *y[1:]]).to_csv("there.csv", index=False)
    result = CliRunner().invoke(main, "recalibrate model.nc there.csv -o there.nc --json")
    assert json.loads(result.stdout)["rows"] == 89
    assert_allclose(bayesnb.load("there.nc").predict_proba(X), model.recalibrated(X[1:], y[1:]).predict_proba(X))
    assert "would replace the input" in CliRunner().invoke(main, "recalibrate model.nc there.csv -o model.nc").stderr
