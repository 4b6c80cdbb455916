"""What the plots put on their axes, against the numbers that they stand for."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal

from bayesnb import BayesianClassifier, InputError, PlugInClassifier, assess, compare, plots
from bayesnb.core.datasets import three_classes
from bayesnb.plots import checks
from bayesnb.plots.style import class_colour, class_marker

TABLE = three_classes()
X, y = TABLE[["x1", "x2"]], TABLE["class"]
MODEL = PlugInClassifier().fit(X, y)


@pytest.fixture
def ax():
    return Figure().subplots()


def pixels(ax):
    """Where each pixel of a map lies, and its value."""
    (image,) = ax.images
    values, (left, right, bottom, top) = image.get_array(), image.get_extent()
    grid = np.meshgrid(np.linspace(left, right, values.shape[1]), np.linspace(bottom, top, values.shape[0]))
    return pd.DataFrame(np.reshape(grid, (2, -1)).T, columns=X.columns), values.reshape(-1, *values.shape[2:])


def test_the_probability_map_is_bayes_rule_by_scipy(ax):
    points, values = pixels(plots.plot_probability_map(MODEL, X, "B", ax=ax))
    joint = [len(g) * multivariate_normal(g.mean(), g.cov(ddof=0)).pdf(points) for _, g in X.groupby(y)]
    np.testing.assert_allclose(values, joint[1] / np.sum(joint, axis=0), atol=0.02)


def test_the_decision_map_has_the_colour_of_the_prediction(ax):
    points, colours = pixels(plots.plot_decision_map(MODEL, X, ax=ax))
    probability = MODEL.predict_proba(points)
    for k in range(3):
        sure = colours[probability[:, k] > 0.999]
        np.testing.assert_allclose(sure - (0.3 + 0.7 * np.array(to_rgb(class_colour(k)))), 0, atol=0.01)


def test_the_interval_map_is_the_widest_interval(ax, central):
    model = BayesianClassifier(prior="conjugate", draws=50, random_state=0).fit(X, y)
    points, values = pixels(plots.plot_interval_width(model, X, prob=0.5, resolution=15, ax=ax))
    widths = np.diff(central(model.predict_proba_draws(points), 0.5))
    np.testing.assert_allclose(values, widths.max(axis=(1, 2)), atol=1e-9)


def test_ellipses_and_contours_lie_at_two_standard_deviations(ax):
    ellipse = plots.plot_classes(X, y, model=MODEL, ax=ax).lines[2].get_xydata()
    densities = plots.plot_densities(MODEL, X, points=[[0.3, 0.5]], ax=Figure().subplots())
    contour = densities.collections[-1].get_paths()[1].vertices
    rows = X[y == "C"]
    for curve in (ellipse, contour):
        residual = curve - rows.mean().to_numpy()
        distance = np.sum(residual @ np.linalg.inv(rows.cov(ddof=0)) * residual, axis=1) ** 0.5
        np.testing.assert_allclose(distance, 2, atol=0.08)
    assert [(text.get_text(), text.get_position()) for text in densities.texts] == [("1", (0.3, 0.5))]


def test_the_bars_of_an_explanation_add_up_to_the_log_odds(ax):
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    rows = rng.normal(size=(100, 12)) + 0.3 * labels[:, None]
    model = PlugInClassifier(covariance="diagonal").fit(rows, labels)
    plots.plot_explanation(model.explain(rows[:3]), 2, most=4, ax=ax)
    assert len(ax.patches) == 5
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(np.ptp(model.predict_log_proba(rows[[2]])))


def test_infinite_evidence_is_drawn_and_marked(ax):
    model = PlugInClassifier().fit(pd.DataFrame({"shade": list("xxyx")}), list("aabb"))
    plots.plot_explanation(model.explain(pd.DataFrame({"shade": ["y"]})), ax=ax)
    assert ax.texts[0].get_text() == "+∞"
    assert np.isfinite(ax.get_xlim()).all()


@pytest.mark.filterwarnings("ignore::bayesnb.core.errors.SamplingWarning")
def test_a_gain_lies_to_the_right_in_every_measure():
    comparison = compare(X, y, prior="conjugate", draws=10, cv=2)
    gains = comparison.scores.loc["Bayesian"] - comparison.scores.loc["logistic regression"]
    for measure, sign in (("log_loss", -1), ("accuracy", 1)):
        lines = plots.plot_differences(comparison, measure, ax=Figure().subplots()).lines
        assert [line for line in lines if line.get_marker() == "o"][-1].get_xdata() == pytest.approx(
            sign * gains[measure]
        )
    with pytest.raises(InputError, match="learning_curves=True"):
        plots.plot_learning_curves(comparison)


def test_names_are_not_read_as_mathematics_nor_hidden(ax):
    names = {"A": "$x^$", "B": "_hidden", "C": "a/b"}
    plots.plot_classes(X.set_axis(["$\\oops{$", "b"], axis=1), y.map(names), ax=ax).figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(names.values())


def test_a_chain_that_lies_apart_leaves_the_band_of_the_ranks(ax):
    draws = np.random.default_rng(0).normal(size=(4, 1000)) + np.reshape([0, 0, 0, 1.0], (4, 1))
    checks.plot_ranks(draws, 10.0, ax)
    (band,) = ax.patches
    assert [line.get_ydata().max() > band.get_y() + band.get_height() for line in ax.lines] == [False] * 3 + [True]


def test_mistakes_and_novel_rows_are_marked_where_they_lie(ax):
    labels = y.where(y.index != 0, "C")
    assessment = assess(MODEL, X, labels)
    plots.plot_discriminants(assessment, ax=ax)
    rings, crosses = ax.lines[-2:]
    where = MODEL.discriminant_coordinates(X)
    np.testing.assert_allclose(rings.get_xydata(), where[MODEL.predict(X) != labels])
    np.testing.assert_allclose(crosses.get_xydata(), where[MODEL.predict_table(X)["novel"]])


def test_thirty_classes_each_look_different():
    assert len({(class_colour(k), class_marker(k)) for k in range(30)}) == 30


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: plots.plot_classes(X.assign(x3=1.0), y, ax=ax), "two numeric features"),
        (lambda ax: plots.plot_probability_map(MODEL, X, "D", ax=ax), "model's classes"),
        (lambda ax: plots.plot_interval_width(MODEL, X, ax=ax), "BayesianClassifier"),
        (lambda ax: plots.plot_explanation(MODEL.explain(X[:2]), 9, ax=ax), "no row 9"),
        (lambda ax: plots.plot_decision_curve(assess(MODEL, X, y), ax=ax), "two classes"),
        (lambda ax: plots.plot_reliability(assess(MODEL, X), ax=ax), "no labels"),
    ],
)
def test_bad_input_is_named(draw, message, ax):
    with pytest.raises(InputError, match=message):
        draw(ax)
