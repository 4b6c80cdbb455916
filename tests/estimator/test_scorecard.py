"""The scorecard against the model that it copies, and its calculator, in a browser, against the scorecard."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from bayesnb import BayesianClassifier, DataWarning, InputError, PlugInClassifier, assess, load
from bayesnb.cli import main
from bayesnb.estimator.scorecard import projection

HOSTILE = "</script><img src=x onerror=alert(1)>"
pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning", "ignore::bayesnb.DataWarning")


def patients(rows, seed):
    """X, whether each patient died, and the true risks."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(60, 12, rows), "platelets": rng.lognormal(7.5, 0.5, rows)})
    X = X.assign(ward=rng.choice(["east", "west", HOSTILE], rows), smokes=rng.random(rows) < 0.3)
    risk = expit((X["age"] - 65) / 10 + np.log(X["platelets"] / 1800) + (X["ward"] == "west") + X["smokes"] - 1)
    X["platelets"] = X["platelets"].mask(rng.random(rows) < 0.1)
    return X, pd.Series(1 * (rng.random(rows) < risk), name="died"), risk


def pooled(**settings):
    return BayesianClassifier(
        prior="conjugate", evidence="pooled", covariance="diagonal", chains=1, draws=400, random_state=0, **settings
    )


@pytest.fixture(scope="module")
def model():
    return pooled().fit(*patients(400, 0)[:2])


@pytest.fixture(scope="module")
def card(model):
    return model.scorecard(patients(400, 0)[0])


def test_the_projection_is_scikit_learns_regression_on_weighted_copies():
    rng = np.random.default_rng(0)
    design, target = rng.normal(size=(80, 4)), rng.dirichlet(np.ones(3), 80)
    peer = LogisticRegression(fit_intercept=False, tol=1e-10)
    peer.set_params(**{"alpha": projection._RIDGE} if hasattr(peer, "alpha") else {"C": 1 / projection._RIDGE})
    peer.fit(design.repeat(3, axis=0), np.tile(range(3), 80), target.ravel())
    assert_allclose(projection.fit(design, target)[0], peer.coef_.T, atol=5e-3)


def test_the_table_of_points_is_the_whole_model(card):
    X = patients(30, 1)[0]
    points = card.points[card.points["class"] == 1]
    total = np.full(len(X), points["log_odds"].iloc[0])
    for feature, own in points[1:].groupby("feature"):
        by_value = dict(zip(own["value"], own["log_odds"], strict=True))
        blank = by_value.pop("(blank)")
        if X[feature].dtype == float:
            total += np.nan_to_num(np.interp(X[feature], list(by_value), list(by_value.values())), nan=blank)
            assert all(value == float(f"{value:.2g}") for value in by_value)  # The knots are round numbers.
        else:
            total += X[feature].map(by_value).to_numpy(float)
    assert_allclose(card.predict_proba(X)[:, 1], expit(total))
    assert card.points["log_odds"].between(card.points["lower"], card.points["upper"]).all()


def test_it_is_near_the_model_says_how_near_and_its_intervals_hold_the_truth(model, card):
    X, y, risk = patients(2000, 1)
    own, full = card.predict_proba(X), model.predict_proba(X)
    assert log_loss(y, own) < 1.02 * log_loss(y, full)
    assert card.fidelity["mean"] == pytest.approx(np.abs(own - full)[:, 1].mean(), rel=0.3)
    assert risk.between(*card.predict_interval(X)[:, 1].T).mean() > 0.85
    assert "is close to the full model" in card.verdict


def test_it_says_what_a_blank_costs_where_columns_correct_each_other():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    shared = rng.normal(size=400)
    X = pd.DataFrame({"a": shared + 0.5 * y + rng.normal(0, 0.2, 400), "b": shared + rng.normal(0, 0.2, 400)})
    model = PlugInClassifier(covariance="tied").fit(X, y)
    card, blanked = model.scorecard(X), pd.concat([X.assign(a=np.nan), X.assign(b=np.nan)])
    measured = 100 * np.abs(card.predict_proba(blanked) - model.predict_proba(blanked))[:, 1].mean()
    assert measured > 5 > 100 * card.fidelity["mean"]
    assert float(card.verdict.split()[-1][:-1]) == pytest.approx(measured, rel=0.15)
    with pytest.raises(InputError, match="10 rows or more"):
        model.scorecard(X[:9])


def test_what_a_blank_costs_is_measured_on_rows_that_the_points_were_not_fitted_to():
    # Columns are independent, so a blank changes little. With so few rows, the points follow them very closely.
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = pd.DataFrame(rng.normal(size=(2000, 12)) + 0.4 * y[:, None]).add_prefix("x")
    model = PlugInClassifier(covariance="diagonal").fit(X, y)
    card, new = model.scorecard(X[:40], list(X)), X.mask(np.arange(2000)[:, None] // 2 % 12 == np.arange(12))
    measured = 100 * np.abs(card.predict_proba(new) - model.predict_proba(new))[:, 1].mean()
    assert float(card.verdict.split()[-1][:-1]) == pytest.approx(measured, rel=0.3)


def test_an_interaction_is_said_to_be_far(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    with pytest.warns(DataWarning, match="far from the full model"):
        card = PlugInClassifier().fit(X, X["a"] * X["b"] > 0).scorecard(X)
    assert "far from the full model" in card.write(tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(InputError, match="no intervals"):
        card.predict_interval(X)


def test_of_many_columns_it_keeps_those_that_matter_or_those_named():
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    X = pd.DataFrame(rng.normal(size=(3000, 60)) + 1.0 * np.outer(y, np.arange(60) % 25 == 7)).add_prefix("x")
    model = PlugInClassifier(covariance="diagonal").fit(X, y)
    assert {"x7", "x32", "x57"} <= set(model.scorecard(X).columns)
    assert len(model.scorecard(X).columns) <= 15
    named = model.scorecard(X, ["x7", "x32", "x57"])
    assert np.abs(named.predict_proba(X[named.columns]) - model.predict_proba(X)).mean() < 0.05
    with pytest.raises(InputError, match="does not use a column 'y'"):
        model.scorecard(X, ["y"])


def test_a_loaded_and_recalibrated_model_has_a_scorecard_of_its_new_risks(model, tmp_path):
    X, y, _ = patients(600, 2)
    there = (y == 0) | (X.index % 4 == 0)
    model.recalibrated(X[there], y[there]).save(tmp_path / "model.nc")
    risk = load(tmp_path / "model.nc").scorecard(X[there]).predict_proba(X[there])[:, 1]
    assert risk.mean() == pytest.approx(y[there].mean(), abs=0.02)


def test_assess_scores_fitted_classifiers_beside_the_model(model, card, tmp_path):
    class AgeRule:
        classes_ = np.array([1, 0])

        def predict_proba(self, X):
            return softmax(np.outer(X["age"] - 65, [0.04, -0.04]), axis=1)

    X, y, _ = patients(800, 3)
    found = assess(model, X, y, classifiers={"scorecard": card, "age rule": AgeRule()})
    scores = {name: each["log_loss"] for name, each in found.summary()["scores"].items()}
    assert scores["scorecard"] == pytest.approx(log_loss(y, card.predict_proba(X)))
    assert scores["age rule"] == pytest.approx(log_loss(y, AgeRule().predict_proba(X)[:, ::-1]))
    difference = found.summary()["differences"]["age rule"]["log_loss"]
    assert (difference["difference"], difference["outcome"]) == (
        pytest.approx(scores["model"] - scores["age rule"]),
        "better",
    )
    assert ">age rule</th>" in found.report(tmp_path / "report.html").read_text("utf-8")
    with pytest.warns(DataWarning, match="'scorecard' is not scored"):
        assert not assess(model, *patients(400, 0)[:2], classifiers={"scorecard": card}).rivals
    with pytest.raises(InputError, match="must be a fitted classifier"):
        assess(model, X, y, classifiers={"unfitted": LogisticRegression()})


def typed(page, card, row):
    for field, column in zip(page.locator(".fields :is(input, select)").all(), card.columns, strict=True):
        value = row[column]
        if field.evaluate("field => field.tagName") == "INPUT":
            field.fill("" if pd.isna(value) else repr(float(value)).replace(".", ","))
        else:
            text = "" if pd.isna(value) else {True: "yes", False: "no"}.get(value, value)
            field.select_option(index=field.locator("option").all_text_contents().index(text))
    cells = page.locator("[data-class] td:nth-of-type(1)")
    return cells.evaluate_all("cells => cells.map(({dataset: d}) => [+d.probability, +d.lower, +d.upper])")


@pytest.mark.parametrize("order", [None, ["low", "middle", HOSTILE]])
def test_a_browser_gives_pythons_probabilities(order, browser, card, tmp_path):
    X, y, risk = patients(300, 0)
    if order:
        card = pooled(order=order).fit(X, np.array(order)[y + (risk > 0.6)]).scorecard(X, list(X))
    shown = [card.classes_.tolist().index(label) for label in order or [1]]
    page = browser(card.write(tmp_path / "page.html", cutoff=None if order else 0.2))
    assert page.locator("#result").is_hidden()
    new = patients(8, 4)[0].astype(object)
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.3).assign(age=[5, 44.4, 60, None, 71.25, 200, 55, 58])
    expected = np.dstack([card.predict_proba(new), card.predict_interval(new)])[:, shown]
    for (_, row), of_row in zip(new.iterrows(), expected, strict=True):
        assert_allclose(typed(page, card, row), of_row, atol=1e-6)
        assert ("outside the training range" in page.inner_text("#message")) == (row["age"] in (5, 200))
        assert order or ("reaches the cutoff of 20%" in page.inner_text("#decision")) == (of_row[0, 0] >= 0.2)
    for label, text in (("age", "60 years"), ("age", "0x10"), ("platelets", "1,800")):
        page.get_by_label("age").fill("60")
        page.get_by_label(label).fill(text)
        assert page.locator("#result").is_hidden()
        assert page.locator("[aria-invalid=true]").count() == 1
    assert page.evaluate("[document.images.length, document.documentElement.scrollWidth]") == [0, 400]


def test_the_command_writes_a_small_page_that_names_the_outcome(model, card, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.nc")
    patients(400, 0)[0].to_csv("rows.csv", index=False)
    result = CliRunner().invoke(main, ["scorecard", "m.nc", "rows.csv", "--cutoff", "0.2"])
    assert result.stdout.startswith(card.verdict)
    page = (tmp_path / "calculator.html").read_text("utf-8")
    assert "Predicting <bdi>died" in page
    assert "400 training rows" in page
    assert len(page) < 150_000
