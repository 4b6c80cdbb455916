"""A column of very few values is kept, beside the others and independent of them."""

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from bayesnb import BayesianClassifier, DataWarning, load


@pytest.fixture
def table(gaussian_classes):
    X, y = gaussian_classes(90)
    rare = np.where(np.arange(90) < 9, 5 * y + np.arange(90) / 9, np.nan)
    return pd.DataFrame(X, columns=list("abc")).assign(rare=rare)[["a", "rare", "b", "c"]], y


@pytest.mark.parametrize(("prior", "mean_rows", "covariance_rows"), [("conjugate", 0.1, 1), ("jeffreys", 1, 4)])
def test_its_density_is_a_factor_of_its_own(table, prior, mean_rows, covariance_rows):
    X, y = table
    with pytest.warns(DataWarning, match="'rare' has too few values"):
        model = BayesianClassifier(prior=prior, draws=20).fit(X, y)
    without = BayesianClassifier(prior=prior, draws=20).fit(X.drop(columns="rare"), y)
    factor = model.predict_joint_log_proba(X[:9]) - without.predict_joint_log_proba(X[:9])
    centre, spread = X["rare"].mean(), X["rare"].std(ddof=0)
    for k in range(3):
        z = (X["rare"][y == k].dropna() - centre) / spread
        rows, df = 3 + mean_rows, 5 + covariance_rows
        scatter = covariance_rows + np.sum(z**2) - z.sum() ** 2 / rows
        scale = spread * np.sqrt(scatter * (1 + 1 / rows) / df)
        assert_allclose(factor[:, k], stats.t(df, centre + spread * z.sum() / rows, scale).logpdf(X["rare"][:9]))


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning", "ignore::bayesnb.SamplingWarning")
def test_the_pool_arviz_and_files_follow(table, tmp_path):
    X, y = table
    model = BayesianClassifier(prior="conjugate", evidence="pooled", draws=100, random_state=0).fit(X, y)
    assert sum(name.startswith("stated") for name in model.evidence_weights_.index) == 2
    model.save(tmp_path / "model.nc")
    assert_allclose(load(tmp_path / "model.nc").predict_proba(X), model.predict_proba(X))
    tree = model.to_arviz(X, y)
    assert tree["prior"]["pair"].to_numpy().tolist() == ["a ~ b", "a ~ c", "b ~ c"]
    assert np.isfinite(arviz_stats.summary(tree).to_numpy(dtype=float)).all()
    assert_allclose(model.with_draws(tree).predict_proba(X), model.set_params(evidence="model").predict_proba(X))


def test_many_small_classes_with_gaps_get_a_form_with_a_closed_posterior(gaussian_classes):
    X, y = gaussian_classes(48, features=4, classes=12)
    X[y < 3, 0] = np.nan
    with pytest.warns(DataWarning, match="few values in column 0. So covariance='auto' chose the factor form"):
        model = BayesianClassifier(prior="conjugate", random_state=0).fit(X, y)
    assert model.diagnose().exact
    assert "loading" in model.idata_.constant_data
    with pytest.warns(DataWarning):
        shifted = clone(model).fit(X + 1000, y)
    assert_allclose(shifted.predict_proba(X + 1000), model.predict_proba(X), atol=0.01)
