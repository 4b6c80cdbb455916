"""Partial dependence, against scikit-learn's and against editing the rows by hand."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.inspection import partial_dependence

import bayesnb
from bayesnb import BayesianClassifier, InputError, PlugInClassifier
from bayesnb.cli import main
from bayesnb.plots import plot_effects

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")  # Few draws, for speed.
QUICK = {"prior": "conjugate", "chains": 1, "draws": 250, "random_state": 0}
MODELS = {
    "plug-in": PlugInClassifier(smoothing=1),
    "model": BayesianClassifier(**QUICK),
    "pooled": BayesianClassifier(evidence="pooled", **QUICK),
}


@pytest.fixture(scope="module")
def patients():
    rng, ill = np.random.default_rng(0), np.arange(150) % 3 == 0
    X = pd.DataFrame(
        {
            "dose": rng.normal(1.5 * ill),
            "visits": rng.poisson(2, 150).clip(0, 4),
            "ward": np.where(rng.random(150) < 0.25 + 0.5 * ill, "$east$", "west"),
            "smokes": pd.array(rng.random(150) < 0.3),
            "note": [f"seen on day w{rng.integers(40)} by nurse n{rng.integers(40)}" for _ in ill],
        }
    )
    return X.mask(rng.random(X.shape) < 0.1), np.where(ill, "ill", "well")


def test_effects_are_scikit_learns_partial_dependence(gaussian_classes):
    X, y = gaussian_classes()
    model = PlugInClassifier().fit(X, y)
    found = model.effects(X, 1).pivot(index="value", columns="class", values="probability")
    expected = partial_dependence(model, X, [1], custom_values={1: found.index.to_numpy(float)})["average"]
    np.testing.assert_allclose(found.T, expected)
    np.testing.assert_allclose(found.index[[0, 4, -1]].astype(float), np.quantile(X[:, 1], [0.05, 0.5, 0.95]))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_saved_model_gives_the_mean_of_its_predictions_for_edited_rows(model, patients, tmp_path):
    X, y = patients
    model.fit(X, y).save(tmp_path / "model.nc")
    found = bayesnb.load(tmp_path / "model.nc").effects(X)
    assert found["feature"].unique().tolist() == ["dose", "visits", "ward", "smokes"]
    ill = found[found["class"] == "ill"]
    for column, usual in {"dose": X["dose"].median(), "visits": 2, "ward": "west", "smokes": False}.items():
        own = ill[ill["feature"] == column]
        by_hand = [model.predict_proba(X.assign(**{column: v}))[:, 0].mean() for v in [usual, *own["value"]]]
        np.testing.assert_allclose(own["probability"], by_hand[1:], atol=3e-3)
        np.testing.assert_allclose(own["difference"], np.subtract(by_hand[1:], by_hand[0]), atol=3e-3)
    assert ("lower" in found) == isinstance(model, BayesianClassifier)


def test_a_difference_is_taken_within_each_draw(patients):
    X, y = patients
    model = BayesianClassifier(**QUICK).fit(X, y)
    found = model.effects(X, {"dose": [2.0]}).query("value == 2.0").iloc[0]
    high, usual = (model.predict_proba_draws(X.assign(dose=v))[..., 0].mean(axis=1) for v in (2.0, X["dose"].median()))
    np.testing.assert_allclose(found[["lower", "upper"]].tolist(), np.quantile(high, [0.05, 0.95]))
    ends = found[["difference_lower", "difference_upper"]].tolist()
    np.testing.assert_allclose(ends, np.quantile(high - usual, [0.05, 0.95]))
    assert ends[0] > 0


def test_sparse_counts_have_the_effects_of_dense_ones():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X = rng.poisson([[1, 0.1, 2], [0.3, 0.1, 2]], (40, 2, 3)).reshape(80, 3)
    model = PlugInClassifier(family="multinomial", smoothing=1)
    dense = model.fit(X, y).effects(X)
    pd.testing.assert_frame_equal(model.fit(sparse.csr_array(X), y).effects(sparse.csr_array(X)), dense)


@pytest.mark.parametrize(
    ("columns", "message"), [("doze", "Did you mean 'dose'"), ("note", "is a text"), ([], "no column to vary")]
)
def test_a_column_without_effects_is_refused(patients, columns, message):
    with pytest.raises(InputError, match=message):
        MODELS["plug-in"].fit(*patients).effects(patients[0], columns)


def test_the_advice_for_a_wide_table_works(gaussian_classes):
    X, y = gaussian_classes(features=301)
    model = PlugInClassifier(covariance="diagonal").fit(X, y)
    with pytest.raises(InputError, match="at most 300 columns"):
        model.effects(X)
    assert model.effects(X, model.importance(X, y).index[:2])["feature"].nunique() == 2


def test_the_command_gives_the_same_table(patients, tmp_path):
    X, y = patients
    X.to_csv(tmp_path / "rows.csv", index=False)
    rows = bayesnb.read_table(tmp_path / "rows.csv")
    model = BayesianClassifier(**QUICK).fit(rows, y)
    model.save(tmp_path / "model.nc")
    command = ["effects", str(tmp_path / "model.nc"), str(tmp_path / "rows.csv"), "--columns", "visits,smokes"]
    found = pd.read_csv(io.StringIO(CliRunner().invoke(main, command).stdout))
    expected = model.effects(rows, ["visits", "smokes"])
    assert found["value"].tolist() == [str(value) for value in expected["value"]]
    np.testing.assert_allclose(found.iloc[:, 3:].astype(float), expected.iloc[:, 3:].astype(float))


def test_the_plot_draws_the_rarer_class_as_a_curve_or_as_dots(patients):
    found = MODELS["model"].fit(*patients).effects(patients[0])
    ill = found[found["class"] == "ill"].set_index("feature")["probability"]
    curve, dots = Figure().subplots(2)
    np.testing.assert_allclose(plot_effects(found, ax=curve).lines[0].get_ydata(), ill["dose"])
    np.testing.assert_allclose(plot_effects(found, "ward", ax=dots).lines[0].get_xdata(), ill["ward"])
    assert [text.get_text() for text in dots.get_yticklabels()] == ["$east$", "west"]
    with pytest.raises(InputError, match="no feature 'note'"):
        plot_effects(found, "note")
