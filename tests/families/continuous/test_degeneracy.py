"""Which redundant column the Bayesian classifier leaves out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianClassifier, DataWarning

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
