"""Draws on demand, against the exact draws that a model holds when its table is small enough."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesnb import BayesianClassifier, load
from bayesnb.estimator.classifier import fitted
from bayesnb.families.discrete import family as discrete
from bayesnb.families.discrete import sums

FAMILIES = ["bernoulli", "categorical", "multinomial", "poisson"]


def table(family, columns):
    """Entries from common to very rare, so that some terms dominate a row and most do not."""
    rng, y = np.random.default_rng(0), np.arange(70) % 2
    counts = rng.poisson(rng.gamma(1.0, size=(2, columns))[y] * 3 / np.arange(1, columns + 1) ** 0.7)
    return (np.minimum(counts, 3) if family == "categorical" else counts), y


def log_densities(family, X, y, draws):
    model = fitted(BayesianClassifier(family=family, draws=draws, random_state=0).fit(X[:60], y[:60]))
    (density,) = model.stated().densities
    return density.log_density(density.encode(model.table(X[60:])))


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
@pytest.mark.parametrize("columns", [20, 150])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_row_has_the_distribution_of_exact_draws(family, columns, monkeypatch):
    X, y = table(family, columns)
    exact = log_densities(family, X, y, 1500)
    monkeypatch.setattr(discrete, "HELD", 0)
    drawn = log_densities(family, X, y, 1500)
    distance = stats.ks_2samp(drawn, exact, axis=-1, method="asymp").statistic
    assert 0 < np.median(distance) < 0.025  # Two samples of one distribution, of this size, lie 0.015 apart.
    assert distance.max() < 0.06
    if family == "categorical":  # Where only the entries that a row shows count, rows also move together rightly.
        ours, right = (np.corrcoef(values.reshape(20, -1)) for values in (drawn, exact))
        assert np.abs(ours - right).mean() < 0.06


@pytest.mark.parametrize("family", ["word_counts", "word_presence"])
def test_a_large_dictionary_holds_no_draws_and_any_batch_gets_the_same(family, monkeypatch):
    monkeypatch.setattr(discrete, "HELD", 0)
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    texts = [" ".join(f"w{(v * (1 + label * (v % 5 == 0))) % 300}" for v in rng.zipf(1.3, 12)) for label in y]
    model = BayesianClassifier(family=family, random_state=0).fit(texts[:170], y[:170])
    assert len(pickle.dumps(model)) < 400_000
    rows = [*texts[170:], "", "unknown"]
    one_by_one = np.concatenate([model.predict_interval([text]) for text in rows[::-1]])
    assert_allclose(one_by_one, model.predict_interval(rows)[::-1], atol=1e-12)


def test_the_stream_is_frozen():
    """Saved models depend on these numbers. The first is SplitMix64's published first output for seed 0."""
    assert sums.mixed(np.zeros(1, np.uint64))[0] == 0xE220A8397B1DCDAF
    loading = np.array([[2.0], [0.3], [-0.2]])
    terms = sums.Terms(np.zeros(3, int), np.arange(3), loading, np.array([[-1.5], [-1.0], [-0.5]]))
    drawn = sums.draw_sums(np.ones((1, 1)), np.full((1, 1), 5.0), terms, np.array([11, 22, 33]), seed=7, draws=3)
    assert_allclose(drawn.ravel(), [4.34466144282, 0.25526001901, 0.71433810388], atol=1e-10)


def test_a_released_dictionary_keeps_its_own_draws():
    folder = Path(__file__).parents[2] / "models" / "format-1"
    found = load(folder / "dictionary.nc").predict_table(pd.read_csv(folder / "rows.csv")).filter(regex="^(low|upp)")
    assert_allclose(found, pd.read_csv(folder / "dictionary.csv")[found.columns], atol=1e-9)
