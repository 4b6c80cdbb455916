"""The rivals under each version and configuration of scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.datasets import load_iris

from bayesnb import compare


@pytest.mark.filterwarnings("error", "ignore::bayesnb.SamplingWarning")
def test_no_output_setting_of_scikit_learn_changes_a_comparison_or_makes_it_warn():
    X, y = load_iris(return_X_y=True)
    rows = pd.DataFrame({"length": X[::3, 0], "colour": np.resize(["red", "blue"], 50)})
    scores = {}
    for output in ("default", "pandas", "polars"):
        with config_context(transform_output=output):
            scores[output] = compare(rows, y[::3], cv=2, prior="conjugate", draws=20).scores
        pd.testing.assert_frame_equal(scores[output], scores["default"])
    assert scores["pandas"].loc["logistic regression", "accuracy"] > 0.6
