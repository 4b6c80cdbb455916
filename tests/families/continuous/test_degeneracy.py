"""Which redundant column is left out, and that nothing is lost with it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianClassifier, DataWarning, PlugInClassifier, load

SETTINGS = {"prior": "conjugate", "predictive": "joint", "draws": 2}


@pytest.mark.parametrize(("name", "dropped"), [("collinear", "x3"), ("collinear_2d", "x2")])
def test_the_reference_cases_in_either_order(case, name, dropped):
    X, y = case(name)
    for columns in (X.columns, X.columns[::-1]):
        with pytest.warns(DataWarning, match=f"'{dropped}'.*redundant"):
            assert BayesianClassifier(**SETTINGS).fit(X[columns], y).dropped_columns_ == [dropped]


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
@pytest.mark.parametrize("balanced", [False, True])
def test_one_hot_columns_without_names_in_any_order_and_units(gaussian_classes, balanced):
    (X, y), rng = gaussian_classes(120, 2), np.random.default_rng(0)
    level = pd.qcut(X[:, 0], 4, labels=False) if balanced else np.digitize(X[:, 0], [-1, 0, 0.5])
    X = np.eye(4)[level] if balanced else np.c_[X, np.eye(4)[level], X.sum(axis=1)]
    expected = BayesianClassifier(**SETTINGS).partial_fit(X, y).predict_proba(X)
    for _ in range(5):
        moved = ((X + 1) * rng.choice([-3, 1e-3, 50], X.shape[1]))[:, rng.permutation(X.shape[1])]
        assert_allclose(BayesianClassifier(**SETTINGS).partial_fit(moved, y).predict_proba(moved), expected, atol=1e-7)


CLASSIFIERS = {
    "full": lambda: PlugInClassifier(),
    "tied": lambda: PlugInClassifier(covariance="tied"),
    "heavy tails": lambda: PlugInClassifier(family="student_t"),
    "Bayesian": lambda: BayesianClassifier(**SETTINGS),
}


@pytest.fixture
def related(gaussian_classes):
    """Two units of one measurement, and a total of two parts. Each row lacks at most one column of each relation."""
    (X, y), rng = gaussian_classes(150), np.random.default_rng(0)
    whole = pd.DataFrame(X, columns=["celsius", "a", "b"]).assign(
        fahrenheit=X[:, 0] * 1.8 + 32, total=X[:, 1] + X[:, 2]
    )
    lacking = [rng.choice(["", *names], len(y)) for names in (["celsius", "fahrenheit"], ["a", "b", "total"])]
    return whole, whole.mask(np.column_stack([np.isin(lacking, name).any(axis=0) for name in whole])), y


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_gaps_that_a_redundant_column_determines_lose_nothing(related, kind, container, tmp_path):
    whole, gappy, y = container(related[0]), container(related[1]), related[2]
    complete, model = (CLASSIFIERS[kind]().fit(X, y) for X in (whole, gappy))
    expected = complete.predict_proba(whole)
    model.save(tmp_path / "model.nc")
    for each in (complete, model, load(tmp_path / "model.nc")):
        assert_allclose(each.predict_proba(gappy), expected, atol=1e-6)
        assert_allclose(*(one.predict_table(gappy)["tail_probability"] for one in (each, complete)), atol=1e-6)
    assert np.isnan(np.asarray(gappy)).sum() > 200  # The user's table is as it was.


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning", "ignore::bayesnb.SamplingWarning")
def test_so_in_chunks_and_when_pooled(related):
    whole, gappy, y = related
    chunked = PlugInClassifier()
    for rows in np.array_split(np.arange(len(y)), 30):
        chunked.partial_fit(gappy.iloc[rows], y[rows])
    assert_allclose(chunked.predict_proba(gappy), PlugInClassifier().fit(whole, y).predict_proba(whole), atol=1e-8)
    pooled = BayesianClassifier(prior="conjugate", evidence="pooled", draws=100, random_state=0)
    assert np.abs(pooled.fit(gappy, y).predict_proba(gappy) - pooled.fit(whole, y).predict_proba(whole)).mean() < 0.02


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
def test_a_gap_that_nothing_determines_stays_one(related):
    whole, _, y = related
    model, needed = PlugInClassifier().fit(whole, y), ["celsius", "a", "b"]
    rows = whole.assign(a=np.nan, b=np.nan)
    expected = PlugInClassifier().fit(whole[needed], y).predict_proba(rows[needed])
    for new in (rows, rows[needed], rows.assign(fahrenheit="warm")):
        assert_allclose(model.predict_proba(new), expected, atol=1e-10)


def test_a_relation_that_rows_with_gaps_contradict_drops_nothing(gaussian_classes):
    X, y = gaussian_classes(120)
    X[:20, 1] = X[:20, 0]
    X[20:, 2] = np.nan
    assert PlugInClassifier(shrinkage=0.1).fit(X, y).dropped_columns_ == []
