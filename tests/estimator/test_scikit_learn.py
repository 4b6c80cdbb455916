import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import clone, config_context
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesnb import BayesianClassifier, InputError, PlugInClassifier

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


def test_display_follows_scikit_learns_setting(gaussian_classes):
    model = PlugInClassifier().fit(*gaussian_classes())
    assert model._repr_mimebundle_().keys() == {"text/plain", "text/html"}
    with config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": "PlugInClassifier()"}
        assert not hasattr(model, "_repr_html_")


@pytest.mark.parametrize("family", ["auto", "gaussian", "categorical", "poisson", "multinomial", "bernoulli"])
def test_input_tags_say_what_a_family_takes(family):
    def takes(X):
        try:
            return bool(clone(model).fit(X, [0, 0, 0, 1, 1, 1]))
        except InputError:
            return False

    model, numbers = PlugInClassifier(family=family, smoothing=1), np.array([[1.0], [0], [1], [0], [1], [0]])
    tags = get_tags(model).input_tags
    assert tags.string == takes(np.array(list("abaabb"))[:, None])
    assert tags.positive_only != takes(-numbers)
    assert tags.sparse == takes(sparse.csr_array(numbers))
