import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.model.sample import MOST_ROWS, Sample


def sample_of(X, y, weights=None):
    table = Table.of(X)
    return Sample.of(table, Labels.of(y, weights), sorted(table.names))


def thinned(sample, y):
    (classes, counts), sample = np.unique(y, return_counts=True), sample.thinned()
    return sample, sample.representative_weight(np.searchsorted(classes, sample.label), counts)


@pytest.fixture(params=[100_000, 8_000], ids=["all in the reservoir", "past the reservoir"])
def reservoir(request, monkeypatch):
    monkeypatch.setattr("bayesnb.model.sample.RESERVOIR_ROWS", request.param)


@pytest.mark.usefixtures("reservoir")
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_chunks_in_any_order_keep_the_same_rows_and_all_of_a_rare_class(container):
    rng = np.random.default_rng(0)
    X, y = rng.random((12_000, 2)), 1 * (np.arange(12_000) < 50)
    whole, merged = sample_of(container(X), y), sample_of(container(X[:0]), y[:0])
    for rows in np.array_split(rng.permutation(len(y)), 7):
        merged = merged.merge(sample_of(container(X[rows]), y[rows]))
    (whole, _), (merged, _) = thinned(whole, y), thinned(merged, y)
    assert set(merged.key) == set(whole.key)
    assert (len(whole.key), np.sum(whole.label == 1)) == (MOST_ROWS, 50)
    assert merged.table.cells((0, 1)).mean() == pytest.approx(0.5, abs=0.01)


def test_the_reservoir_stays_bounded_however_many_chunks_come(monkeypatch):
    monkeypatch.setattr("bayesnb.model.sample.RESERVOIR_CELLS", 5_000)
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    merged = sample_of(rng.random((400, 10)), y)
    for _ in range(10):
        merged = merged.merge(sample_of(rng.random((400, 10)), y))
        assert merged.table.data.shape == (500, 10)


def test_copies_in_different_chunks_are_sampled_as_one_weighted_row():
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((6_000, 2)), np.arange(6_000) % 2, rng.integers(1, 4, 6_000)
    merged = sample_of(X[:0], y[:0])
    for rows in np.array_split(rng.permutation(np.repeat(np.arange(6_000), weights)), 5):
        merged = merged.merge(sample_of(X[rows], y[rows]))
    merged, weighted = merged.thinned(), sample_of(X, y, 1.0 * weights).thinned()
    assert np.array_equal(merged.key, weighted.key)
    assert np.array_equal(merged.weight, weighted.weight)


@pytest.mark.usefixtures("reservoir")
def test_a_row_that_is_half_the_table_keeps_its_share():
    X, y = np.random.default_rng(0).random((40_000, 2)), np.zeros(40_000)
    X[::2] = 0
    sample, weight = thinned(sample_of(X, y), y)
    assert np.average(sample.table.data[:, 0] == 0, weights=weight) == pytest.approx(0.5, abs=0.02)


def test_a_value_is_the_same_in_any_type_of_column():
    y = np.zeros(3)
    kinds = [[1, 0, None], pd.array([True, False, None]), np.array([1.0, -0.0, None], dtype=object)]
    first, *others = (sample_of(pd.DataFrame({"x": values}), y).key for values in kinds)
    assert all(np.array_equal(first, other) for other in others)


def test_a_full_factorial_is_sampled_evenly():
    X = (np.arange(1 << 14)[:, None] >> np.arange(14)) % 2
    y = 1 * (X.sum(axis=1) > 7)
    sample, _ = thinned(sample_of(X, y), y)
    ones = sample.table.data.sum(axis=1)[sample.label == 1]
    assert ones.mean() == pytest.approx(X.sum(axis=1)[y == 1].mean(), abs=0.1)
