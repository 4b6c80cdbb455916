import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesnb import BayesianClassifier, PlugInClassifier

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")


@parametrize_with_checks([PlugInClassifier(shrinkage=0.1), BayesianClassifier(prior="conjugate", draws=25)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipelines_and_parallel_searches(gaussian_classes):
    X, y = gaussian_classes(120)
    scaled = cross_val_score(make_pipeline(StandardScaler(), PlugInClassifier()), X, y, scoring="neg_log_loss")
    assert_allclose(scaled, cross_val_score(PlugInClassifier(), X, y, scoring="neg_log_loss"))
    model, grid = BayesianClassifier(prior="conjugate", draws=50, random_state=0), {"covariance": ["full", "tied"]}
    parallel, serial = (
        GridSearchCV(model, grid, n_jobs=jobs).fit(X, y).cv_results_["mean_test_score"] for jobs in (2, 1)
    )
    assert np.array_equal(parallel, serial)


def test_a_fitted_model_displays_its_choices_as_text(gaussian_classes):
    X, y = gaussian_classes()
    html = PlugInClassifier().fit(X, np.array(["<script>", "b", "c"])[y])._repr_html_()
    assert "gaussian: 0, 1, 2" in html
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
