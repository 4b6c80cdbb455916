"""Which rows are held out together, and what more rows do to a pool."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from bayesnb import DataWarning, InputError, load
from bayesnb.bayesian.pooling import out_of_fold
from bayesnb.bayesian.pooling.evidence import HeldOutEvidence
from bayesnb.core.labels import Labels
from bayesnb.estimator.classifier import fitted

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


def evidence_of(model):
    return HeldOutEvidence.of(fitted(model), fitted(model).summary.sample)


def folds_of_each_row(model):
    folded = evidence_of(model).folded
    return pd.Series(folded.fold).groupby(folded.key).nunique()


def crossed(rows, seed=0):
    """Two classes that no straight line parts."""
    X = np.random.default_rng(seed).normal(size=(rows, 2))
    return X, 1 * (X[:, 0] * X[:, 1] > 0)


@pytest.mark.parametrize(("rows", "columns"), [(8, 1), (12, 3), (60, 3)])
@pytest.mark.parametrize("weights", ["whole", "fractional", "mostly small"])
def test_a_weighted_row_of_measurements_stays_in_one_fold(quick, rows, columns, weights):
    rng = np.random.default_rng(0)
    weight = {
        "whole": np.full(rows, 20),
        "fractional": rng.uniform(0.5, 9, rows),
        "mostly small": np.where(np.arange(rows) < 1, 2.5, 0.5),
    }[weights]
    model = quick(evidence="model").fit(rng.normal(size=(rows, columns)), np.arange(rows) % 2, weight)
    assert folds_of_each_row(model).max() == 1


def test_a_fractional_weight_does_not_split_a_row_of_categories(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abc"), (200, 3)))
    model = quick(evidence="model").fit(X, rng.integers(2, size=200), rng.uniform(0.5, 30, 200))
    assert len(evidence_of(model).folded.codes) == 200


@pytest.mark.parametrize("extra", [0, 0.5], ids=["whole", "fractional"])
def test_a_table_of_counts_is_as_its_rows(quick, extra):
    X, y = pd.DataFrame({"exposed": ["yes", "yes", "no", "no"]}), [1, 0, 1, 0]
    model = quick().fit(X, y, np.array([80, 20, 30, 70]) + extra)
    assert_allclose(model.predict_proba(X[1:3])[:, 1], [0.8, 0.3], atol=0.04)


@pytest.mark.filterwarnings("ignore:.*repeat another row")
@pytest.mark.parametrize("oversampled", [(0, 1), (1,)], ids=["every row", "one class"])
def test_copies_stay_in_one_fold_though_other_rows_agree_by_chance(quick, oversampled):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abcd"), (150, 5))).drop_duplicates()
    y = 1 * (X[0] == X[1]).to_numpy()
    rows = np.repeat(np.arange(len(X)), np.where(np.isin(y, oversampled), 6, 1))
    assert folds_of_each_row(quick(evidence="model").fit(X.iloc[rows], y[rows])).max() == 1


@pytest.mark.filterwarnings("error::bayesnb.DataWarning")
@pytest.mark.parametrize(("levels", "noise"), [(3, 0), (15, 0), (25, 0.3)], ids=["few", "filled", "mixed"])
def test_rows_that_repeat_by_chance_go_to_different_folds(quick, levels, noise):
    rng = np.random.default_rng(0)
    cells = rng.integers(levels, size=(900, 2))
    y = (cells.sum(axis=1) + (rng.random(900) < noise)) % 2
    if noise:  # A dependent column, so that only the labels show that the repeats are chance.
        cells = np.c_[cells, cells.sum(axis=1)]
    model = quick(evidence="model", family="categorical").fit(cells, y)
    assert len(np.unique(evidence_of(model).folded.unit)) == 900


@pytest.mark.filterwarnings("error::bayesnb.DataWarning")
def test_many_rows_of_zeros_are_not_copies(quick):
    X, y = crossed(200)
    X[100:], y[100:] = 0, 0
    assert len(np.unique(evidence_of(quick(evidence="model").fit(np.abs(X), y)).folded.unit)) == 200


def test_one_very_heavy_row_does_not_make_its_class_count_as_one_row(quick):
    model = quick(evidence="model").fit(*crossed(400), np.where(np.arange(400), 1, 200))
    rows = evidence_of(model).folded
    assert np.bincount(rows.codes, rows.weight).min() > 30


def test_a_group_is_never_split(quick):
    rng = np.random.default_rng(0)
    X, y, groups = rng.choice(list("ab"), (300, 2)), rng.integers(2, size=300), rng.integers(40, size=300)
    rows = evidence_of(quick(evidence="model").fit(X, y, rng.integers(1, 4, 300), groups=groups)).folded
    assert pd.Series(rows.fold).groupby(rows.group).nunique().tolist() == [1] * 40
    assert len(rows.folds) == 10


def test_rows_that_come_later_with_no_group_are_each_their_own(quick):
    X, y = crossed(160)
    model = quick(evidence="model").fit(X[:60], y[:60], groups=np.arange(60) // 3).partial_fit(X[60:], y[60:])
    assert sorted(np.bincount(evidence_of(model).folded.unit)) == [1] * 100 + [3] * 20


def test_unlabelled_rows_are_held_out_with_their_groups(quick):
    X, y = crossed(120)
    labels, groups = np.where(np.arange(120) % 3, np.nan, y), np.arange(120) // 3
    evidence = evidence_of(quick(semi_supervised=True).fit(X, labels, groups=groups))
    held = evidence.folded.folds[0]
    assert np.sum(~evidence.unlabelled.allowed(~held)) == 2 * held.sum()


@pytest.mark.parametrize(("family", "cell", "cause"), [("auto", np.inf, "infinite"), ("poisson", -1, "negative")])
def test_unlabelled_rows_are_checked(quick, family, cell, cause):
    X = np.random.default_rng(0).poisson(3, (40, 2)).astype(float)
    X[-1, 1] = cell
    with pytest.raises(InputError, match=cause):
        quick(family=family, semi_supervised=True).fit(X, np.where(np.arange(40) < 30, np.arange(40) % 2, np.nan))


def test_rows_beyond_the_sample_are_held_out_with_their_groups(quick, monkeypatch):
    monkeypatch.setattr("bayesnb.model.sample.MOST_ROWS", 200)
    rng, groups = np.random.default_rng(0), np.arange(1000) // 10
    X, y = rng.normal(size=(100, 10))[groups] + rng.normal(0, 0.01, (1000, 10)), groups % 2
    leaky = fitted(quick().fit(X, y))  # Its weights favour the views that recognise a group.
    assert np.mean(out_of_fold(leaky, leaky.table(X), Labels.of(y)).argmax(axis=1) == y) > 0.75
    assert np.mean(out_of_fold(leaky, leaky.table(X), Labels.of(y), groups).argmax(axis=1) == y) < 0.62


def test_rows_beyond_the_sample_are_held_out_though_rounding_changes_the_sample(quick, monkeypatch):
    monkeypatch.setattr("bayesnb.model.sample.MOST_ROWS", 200)
    X, y = np.random.default_rng(0).normal(size=(400, 10)), np.arange(400) % 2
    model = fitted(quick().fit(X, y))
    only_trees = model.pool.weights * np.equal(model.pool.names, "trees")[:, None]  # They recognise their own rows.
    model = replace(model, pool=replace(model.pool, weights=10 * only_trees))
    assert np.mean(out_of_fold(model, model.table(X.round(6)), Labels.of(y)).argmax(axis=1) == y) < 0.57


@pytest.mark.filterwarnings("error::bayesnb.DataWarning")
def test_a_small_sample_of_a_long_table_of_categories_is_not_taken_for_copies(quick, monkeypatch):
    monkeypatch.setattr("bayesnb.model.sample.MOST_ROWS", 100)
    X = np.random.default_rng(0).integers(5, size=(5000, 4))
    assert not evidence_of(quick(evidence="model", family="categorical").fit(X, X[:, 0] > 1)).folded.has_copies


def test_the_joint_predictive_is_not_called_pooled(quick):
    model = quick(predictive="joint").fit(*crossed(40))
    assert (model.evidence_, len(model.evidence_weights_)) == ("model", 1)
    assert model.set_params(predictive="mean").evidence_ == "pooled"


@pytest.fixture(scope="module")
def saved(quick, tmp_path_factory):
    X, y = crossed(150)
    path = tmp_path_factory.mktemp("models") / "model.nc"
    quick().fit(np.column_stack([X, np.zeros(150)]), y).save(path)
    return path


@pytest.mark.filterwarnings("ignore:Left out", "error:.*(pool|views)")
@pytest.mark.parametrize("third", [0.0, 1.0], ids=["as before", "a constant column varies"])
def test_a_loaded_model_keeps_its_pool_and_sets_when_it_is_given_a_row(saved, third):
    X, y = crossed(500, seed=1)
    X, model = np.column_stack([X, np.zeros(500)]), load(saved)
    before, sets = log_loss(y, model.predict_proba(X)), model.predict_set(X)
    for _ in range(2):
        model.partial_fit([[1.0, 1.0, third]], [1])
    assert (model.evidence_, model.class_counts_.sum()) == ("pooled", 152)
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(before, rel=0.1)
    assert np.mean(model.predict_set(X) == sets) > 0.97


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_loaded_model_says_when_its_pool_is_stale_or_lost(saved):
    X, y = crossed(200, seed=1)
    X = np.column_stack([X, np.zeros(200)])
    with pytest.warns(DataWarning, match="rest on the 150 rows"):
        assert load(saved).partial_fit(X, y).evidence_ == "pooled"
    with pytest.warns(DataWarning, match="posterior predicts, without pooling"):
        assert load(saved).partial_fit(X[:3], [2, 2, 2]).evidence_ == "model"
