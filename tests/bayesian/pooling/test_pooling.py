"""Pooled evidence as a user meets it. The conjugate prior keeps these quick; the slow run repeats most by default."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from bayesnb import BayesianClassifier, DataWarning, InputError, assess
from bayesnb.estimator.classifier import fitted
from bayesnb.estimator.importance import hidden

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


@pytest.fixture(scope="module", params=["conjugate", pytest.param("hierarchical", marks=pytest.mark.slow)])
def pooled(request):
    quick = {"prior": request.param, "evidence": "pooled", "chains": 1, "draws": 300, "random_state": 0}
    return lambda **settings: BayesianClassifier(**quick | settings)


def untidy(rows, seed=0):
    """Two classes: a skewed amount, two measurements that go together, a flag, and a category with gaps."""
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    common = rng.normal(size=rows)
    colour = np.array(["red", "green", "blue", None])[np.where(rng.random(rows) < 0.4, y, rng.integers(4, size=rows))]
    columns = {"amount": rng.lognormal(y, 1.5), "a": common + 0.6 * y, "b": common + 0.5 * rng.normal(size=rows)}
    return pd.DataFrame(columns | {"flag": 1 * (rng.random(rows) < 0.3 + 0.3 * y), "colour": colour}), y


X, Y = untidy(120)
NEW, TRUTH = untidy(1000, seed=1)
GAUSSIAN = dict.fromkeys(["amount", "a", "b", "flag"], "gaussian")


@pytest.fixture(scope="module")
def model(pooled):
    return pooled().fit(X, Y)


def loss(model, rows=NEW):
    return log_loss(TRUTH, model.predict_proba(rows))


def test_pooling_beats_the_model_alone_and_switches_back(pooled, model):
    alone = pooled(evidence="model").fit(X, Y)
    assert loss(model) < {"conjugate": 0.9, "hierarchical": 1.03}[model.prior] * loss(alone)  # That one copes alone.
    switched = pooled().fit(X, Y).set_params(evidence="model")
    assert (model.evidence_, switched.evidence_) == ("pooled", "model")
    assert np.array_equal(switched.predict_proba(NEW), alone.predict_proba(NEW))
    assert np.array_equal(switched.set_params(evidence="pooled").predict_proba(NEW), model.predict_proba(NEW))
    assert model.bayes_table(NEW[:5]).equals(alone.bayes_table(NEW[:5]))
    with pytest.raises(InputError, match="Refit"):
        alone.set_params(evidence="pooled").predict(NEW)


def test_the_weights_are_drawn_shown_and_judged(model):
    weights = model.evidence_weights_
    assert_allclose(model.idata_.posterior["evidence_weight"].mean(["chain", "draw"]), weights["weight"])
    assert ((weights["lower"] > 0) & (weights["lower"] < weights["upper"])).all()
    assert model.diagnose().parameters["variable"].eq("evidence_weight").sum() == len(weights) == 9


def test_all_that_is_read_from_the_probabilities_agrees_with_them(model):
    rows = NEW[:60].mask(np.random.default_rng(0).random((60, 5)) < 0.2)
    probability, table = model.predict_proba(rows), model.predict_table(rows)
    draws = model.predict_proba_draws(rows)
    assert_allclose(draws.mean(axis=0), probability, atol=1e-9)
    assert_allclose(table[["lower_1", "upper_1"]].T, np.quantile(draws[..., 1], [0.05, 0.95], axis=0))
    assert_allclose(table["probability_1"], probability[:, 1])
    terms = model.explain(rows)
    assert not terms.duplicated(["row", "feature"]).any()
    assert_allclose(terms.groupby("row")["evidence"].sum(), np.abs(np.diff(np.log(probability))[:, 0]), atol=1e-9)


def test_class_weights_are_all_that_absent_columns_leave_and_can_be_replaced(model):
    empty = hidden(fitted(model).table(NEW[:1]), np.ones((1, 5), dtype=bool))
    assert_allclose(model.predict_proba(empty)[0], model.class_weights_)
    assert_allclose(model.predict_proba(empty, class_prior=[0.1, 0.9])[0], [0.1, 0.9])
    assert_allclose(model.predict_interval(NEW[:3], class_prior=[0, 1])[:, 1], 1)


def test_the_order_of_rows_and_columns_changes_nothing(pooled):
    order = np.random.default_rng(0).permutation(len(X))
    first, second = (pooled(draws=1000).fit(*rows) for rows in ((X, Y), (X.iloc[order, ::-1], Y[order])))
    difference = np.abs(first.predict_proba(NEW) - second.predict_proba(NEW))
    assert difference.mean() < 0.003  # NUTS takes another path, which leaves Monte Carlo error.
    assert difference.max() < 0.04


def test_other_units_only_reshuffle_the_folds(pooled, model):
    def rewritten(rows):
        return rows.assign(amount=rows["amount"] * 1e6, a=rows["a"] * 1.8 + 1e5)

    assert loss(pooled().fit(rewritten(X), Y), rewritten(NEW)) == pytest.approx(loss(model), rel=0.03)


def test_chunks_give_the_same_pool_past_the_bound_of_the_sample(pooled, monkeypatch):
    monkeypatch.setattr("bayesnb.model.sample.MOST_ROWS", 150)
    rows, y = untidy(600)
    chunked = pooled(family=GAUSSIAN)
    for chunk in np.array_split(np.argsort(y, kind="stable"), 5):
        chunked.partial_fit(rows.iloc[chunk], y[chunk])
    whole = pooled(family=GAUSSIAN).fit(rows, y)
    assert_allclose(chunked.predict_proba(NEW), whole.predict_proba(NEW), atol=0.02)
    assert loss(whole) < 0.5


def test_fifty_copies_of_a_column_count_once(pooled, model):
    def copied(rows):
        return rows.assign(**{f"copy {j}": rows["colour"] + str(j) for j in range(50)})

    assert loss(pooled().fit(copied(X), Y), copied(NEW)) < 1.1 * loss(model)


def test_repeated_rows_weights_and_groups_are_held_out_together(pooled, model):
    rows = np.repeat(np.arange(len(X)), 20)
    with pytest.warns(DataWarning, match="95% of the rows repeat"):
        repeated = pooled().fit(X.iloc[rows], Y[rows])
    assert loss(repeated) < 1.1 * loss(model)
    assert_allclose(pooled().fit(X, Y, np.full(len(X), 20)).predict_proba(NEW), repeated.predict_proba(NEW), atol=0.01)
    rows = rows[::4]
    noisy = X.iloc[rows].assign(a=lambda copies: copies["a"] + np.random.default_rng(0).normal(0, 0.01, len(rows)))
    ungrouped = loss(pooled().fit(noisy, Y[rows], groups=False))
    assert loss(pooled().fit(noisy, Y[rows], groups=rows)) < 0.8 * ungrouped
    with pytest.warns(DataWarning, match="seems to mark individuals"):
        assert loss(pooled().fit(noisy, Y[rows])) < 0.8 * ungrouped


def test_a_table_of_few_categories_repeats_rows_by_chance(quick):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    votes = pd.DataFrame(rng.random((2000, 6)) < np.where(y ^ (rng.random(2000) < 0.1), 0.85, 0.15)[:, None])
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        assert quick().fit(votes, y).score(votes, y) > 0.85


def test_shuffled_labels_give_about_the_base_rate(pooled):
    losses = [loss(pooled().fit(X, np.random.default_rng(seed).permutation(Y))) for seed in range(4)]
    assert np.mean(losses) == pytest.approx(np.log(2), rel=0.05)


def test_gaps_that_tell_the_class_are_evidence(pooled):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    rows = pd.DataFrame({"x": rng.normal(size=200), "test": np.where(y, rng.choice(["a", "b"], 200), None)})
    assert pooled().fit(rows[:100], y[:100]).score(rows[100:], y[100:]) > 0.95


def test_flags_and_codes_need_no_declaring(quick):
    def held_out(name, convert=lambda rows: rows):
        table = pd.read_csv(Path(__file__).parents[2] / "cases" / f"{name}.csv")
        rows, y = convert(table.iloc[:, :-1]), pd.factorize(table.iloc[:, -1])[0]
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        return y, cross_val_predict(quick(), rows, y, cv=folds, method="predict_proba")

    assert log_loss(*held_out("flags")) == pytest.approx(
        log_loss(*held_out("flags", lambda r: r.astype(bool))), rel=0.05
    )
    y, probability = held_out("codes")
    assert np.mean(probability.argmax(axis=1) == y) >= 0.85


def test_counts_that_come_in_bursts_are_weighed_down(quick):
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    counts = sparse.csr_array(10 * rng.poisson(np.exp(0.3 * rng.normal(size=(2, 30)))[y] / 3))
    assert 0.05 < quick().fit(counts, y).evidence_weights_["weight"].item() < 0.15


def test_unlabelled_rows_help_where_classes_are_clusters(pooled):
    losses = []
    for seed in range(3):
        y = np.arange(1020) % 2
        rows = np.random.default_rng(seed).normal(1.3 * y[:, None], size=(1020, 10))
        semi = pooled(semi_supervised=True).fit(rows[:520], np.where(np.arange(520) < 20, y[:520], np.nan))
        losses.append([log_loss(y[520:], m.predict_proba(rows[520:])) for m in (semi, pooled().fit(rows[:20], y[:20]))])
    assert np.divide(*np.mean(losses, axis=0)) < 0.8
    assert semi.class_counts_.sum() == 20
    assert semi.unlabelled_gain_ is not None


def test_new_rows_need_no_column_that_was_left_out(pooled):
    with pytest.warns(DataWarning, match="Left out"):
        model = pooled().fit(X.assign(total=X["a"] + X["b"], site="north"), Y)
    rows = X.assign(total=X["a"] + X["b"]).drop(columns=model.dropped_columns_, errors="ignore")
    assert len(model.dropped_columns_) == 2
    assert assess(model, rows, Y).summary()["scored_on"] == "held-out rows"


def test_labels_may_be_dates(quick):
    dates = np.array(["2020", "2021"], dtype="datetime64[ns]")
    assert quick().fit(X, dates[Y]).score(NEW, dates[TRUTH]) > 0.7


def test_minus_one_is_doubted_only_where_it_looks_like_a_mark(quick):
    with pytest.warns(DataWarning, match="scikit-learn's mark"):
        quick(evidence="model").fit(X, np.where(np.arange(len(X)) < 30, Y, -1))
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        quick().fit(X, 2 * Y - 1)
        quick().fit(X, np.arange(len(X)) % 3 - 1)


@pytest.mark.parametrize(("draws", "distinct"), [(4000, 1000), (2500, 1250), (2003, 2003)])
def test_a_pool_predicts_from_a_few_draws_that_stand_for_all(gaussian_classes, central, draws, distinct):
    X, y = gaussian_classes()
    model = BayesianClassifier(prior="conjugate", evidence="pooled", chains=1, draws=draws, random_state=0).fit(X, y)
    drawn = model.predict_proba_draws(X[:5])
    assert drawn.shape == (draws, 5, 3)
    assert len(np.unique(drawn[:, 0, 0])) == distinct
    assert_allclose(drawn.mean(axis=0), model.predict_proba(X[:5]), rtol=1e-9)
    assert_allclose(central(drawn, 0.8), model.predict_interval(X[:5], 0.8))
