"""What the views make of flags, codes, gaps and wide tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

from bayesnb import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


@pytest.mark.parametrize("spelling", [(0, 1), (False, True), ("no", "yes"), (None, "x")], ids=str)
def test_a_rule_of_two_flags_is_learned_in_any_spelling(quick, spelling):
    flags = np.random.default_rng(0).integers(2, size=(300, 3))
    X, y = pd.DataFrame([[spelling[flag] for flag in row] for row in flags]), flags[:, 0] ^ flags[:, 1]
    assert log_loss(y[150:], quick().fit(X[:150], y[:150]).predict_proba(X[150:])) < 0.1


def test_rounding_to_float32_changes_nothing(quick):
    rng = np.random.default_rng(0)
    tenths = rng.integers(10, size=(400, 2))
    X, y = tenths / 10, (tenths[:, 0] % 2) ^ (rng.random(400) < 0.1)
    model = quick().fit(X, y)
    assert model.score(X, y) > 0.85
    assert_allclose(model.predict_proba(X.astype(np.float32)), model.predict_proba(X), atol=1e-3)


def test_many_integer_codes_do_as_well_as_categories_and_are_named(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"store": rng.integers(60, size=3000), "spend": rng.normal(size=3000)})
    y = rng.logistic(size=3000) < rng.normal(0, 1.5, 60)[X["store"]] + 0.5 * X["spend"]
    with pytest.warns(DataWarning, match="'store'.*codes"):
        numbers = quick().fit(X[:1500], y[:1500])
    categories = quick(family={"store": "categorical"}).fit(X[:1500], y[:1500])
    losses = [log_loss(y[1500:], model.predict_proba(X[1500:])) for model in (numbers, categories)]
    assert losses[0] < 1.02 * losses[1]


@pytest.mark.parametrize("kind", ["number", "category"])
def test_an_absent_column_is_no_evidence_and_blank_cells_are(quick, kind):
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    noise = rng.normal(size=1200) if kind == "number" else rng.choice(list("abc"), 1200)
    X = pd.DataFrame({"x": rng.normal(1.4 * y), "noise": pd.Series(noise).mask((np.arange(1200) < 40) & (y == 1))})
    model = quick(absent_as_gaps=True).fit(X[:200], y[:200])
    absent = model.predict_proba(X[200:][["x"]])[:, 1]
    assert np.mean((absent > 0.5) == y[200:]) > 0.73
    assert absent.mean() == pytest.approx(0.5, abs=0.04)
    with pytest.warns(DataWarning, match="'noise'.*blank"):
        assert model.predict_proba(X[200:].assign(noise=np.nan))[:, 1].mean() > 0.75


def test_a_row_of_blanks_is_judged_by_the_training_rows_like_it(quick):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = rng.normal(0.5 * y[:, None], size=(300, 3))
    X[(y == 1) & (np.arange(300) < 160)] = np.nan
    assert quick().fit(X, y).predict_proba(np.full((1, 3), np.nan))[0, 1] > 0.95


def test_importance_counts_what_a_columns_gaps_tell(quick):
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    X = pd.DataFrame({"x": rng.normal(size=600), "test": rng.normal(size=600)})
    X["test"] = X["test"].mask(y ^ (rng.random(600) < 0.07) == 1)
    worth = quick().fit(X[:300], y[:300]).importance(X[300:], y[300:])["importance"]
    information = np.log(2) + 0.07 * np.log(0.07) + 0.93 * np.log(0.93)
    assert_allclose(worth[["test", "x"]], [information, 0], atol=0.08)


def test_a_class_that_is_wider_in_many_columns_is_found(quick):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 500)) * np.where(y, 1.3, 1.0)[:, None]
    peer = GaussianNB().fit(X[:100], y[:100]).score(X[100:], y[100:])
    assert quick().fit(X[:100], y[:100]).score(X[100:], y[100:]) >= max(peer, 0.95)
