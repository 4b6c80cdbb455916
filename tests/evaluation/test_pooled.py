"""Comparisons and assessments of a model that pools evidence."""

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from bayesnb import BayesianClassifier, assess, compare
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.splits import make_folds

POOLED = {"prior": "conjugate", "evidence": "pooled", "draws": 200}
FOLDS = StratifiedKFold(2, shuffle=True, random_state=0)

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.core.errors.SamplingWarning")


def skewed(rows, columns=3, seed=0, shift=1.0):
    y = np.arange(rows) % 2
    return np.exp(1.5 * (np.random.default_rng(seed).normal(size=(rows, columns)) + shift * y[:, None])), y


X, y = skewed(400, shift=1.5)


@pytest.fixture(scope="module")
def comparison():
    return compare(X, y, cv=FOLDS, **POOLED)


@pytest.mark.parametrize(("name", "evidence"), [("Bayesian", "pooled"), ("Bayesian, model alone", "model")])
def test_the_pool_and_the_model_alone_score_as_their_own_fits_would(comparison, name, evidence):
    model = BayesianClassifier(**POOLED | {"evidence": evidence}, random_state=0)
    expected = -cross_val_predict(model, X, y, cv=FOLDS, method="predict_log_proba")[np.arange(len(y)), y].mean()
    assert comparison.scores.loc[name, "log_loss"] == pytest.approx(expected)


def test_the_gain_is_split_and_the_misfit_is_absorbed(comparison):
    summary, loss = comparison.summary(), comparison.scores["log_loss"]
    steps = comparison.gains.query("measure == 'log_loss'").set_index("step")["difference"]
    assert steps.index.tolist() == ["posterior", "pooling"]
    assert steps.sum() == pytest.approx(loss["Bayesian"] - loss["plug-in"])
    assert (summary["outcomes"]["pooling"], summary["outcomes"]["fit"]) == ("better", "misfit")
    assert summary["model_fit"]["absorbed"]
    assert [finding.remedy for finding in comparison.findings if finding.topic == "fit"] == [""]


def test_set_coverage_is_that_of_each_folds_own_sets(comparison):
    sets = np.zeros((len(y), 2), dtype=bool)
    for train, test in FOLDS.split(X, y):
        sets[test] = BayesianClassifier(**POOLED, random_state=0).fit(X[train], y[train]).predict_set(X[test])
    table = comparison.prediction_sets.set_index("label")
    assert table.loc["(all)", "size"] == pytest.approx(sets.sum(axis=1).mean())
    assert table.loc[1, "coverage"] == pytest.approx(sets[y == 1, 1].mean())


def test_training_rows_do_not_flatter_a_pooled_model():
    (X, y), new = skewed(60, 12, shift=0.4), skewed(1000, 12, seed=1, shift=0.4)
    model = BayesianClassifier(**POOLED, random_state=0).fit(X, y)
    flattered, honest = (log_loss(labels, model.predict_proba(rows)) for rows, labels in ((X, y), new))
    found = assess(model, X, y).scores.loc["held-out rows", "log_loss"]
    assert abs(found - honest) < 0.5 * (honest - flattered)


@pytest.mark.filterwarnings("ignore::bayesnb.core.errors.DataWarning")
def test_copies_of_a_row_stay_in_one_fold():
    X, y = skewed(40)
    comparison = compare(X.repeat(6, axis=0), y.repeat(6), cv=2, prior="conjugate", draws=20)
    table = comparison.probabilities
    assert table.groupby(table["row"] // 6)["fold"].nunique().max() == 1
    assert any("200 of 240 repeat" in note for note in comparison.notes)
    assert "copy of a scored row" in comparison.methods


def test_unlabelled_rows_train_in_every_fold_and_the_verdict_says_what_they_gained():
    y = np.arange(224) % 2
    X = np.random.default_rng(0).normal(size=(224, 6)) + 1.6 * y[:, None]
    labels = np.where(np.arange(224) < 24, y, np.nan)
    comparison = compare(X, labels, cv=3, semi_supervised=True, **POOLED)
    assert comparison.probabilities["row"].unique().max() == 23
    assert len(comparison.assessment.predictions) == 224
    assert "200 unlabelled rows" in " ".join(comparison.verdict)
    loss = comparison.scores["log_loss"]
    assert loss["Bayesian"] < 0.8 * loss["Bayesian, labelled rows only"]
    alone = compare(X[:24], y[:24], cv=3, **POOLED).scores["log_loss"]
    assert loss[["Bayesian, labelled rows only", "logistic regression"]].tolist() == pytest.approx(
        alone[["Bayesian", "logistic regression"]].tolist(), rel=0.02
    )
    assert assess(comparison.model, X, labels).summary()["scored_on"] == "held-out rows"


def test_unlabelled_rows_of_a_held_out_group_do_not_train():
    labels, groups = np.where(np.arange(400) < 100, y, np.nan), np.arange(400) // 2 % 10
    for train, test in make_folds(Dataset.for_training(X, labels, groups, semi_supervised=True), 3):
        assert test.max() < 100
        assert sorted(train) == np.flatnonzero(~np.isin(groups, groups[test])).tolist()
