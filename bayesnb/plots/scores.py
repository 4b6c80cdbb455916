"""The tables of a comparison, drawn: differences, probabilities, calibration and learning curves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from bayesnb.core.errors import InputError, require_choice
from bayesnb.evaluation import Assessment, Comparison
from bayesnb.evaluation.cross_validation import BAYESIAN, OTHER_PREDICTIVE
from bayesnb.evaluation.scoring import MEASURES
from bayesnb.plots import style

_MOST_POINTS = 600


def plot_differences(comparison: Comparison, measure: str = "log_loss", *, ax: Axes | None = None) -> Axes:
    """The Bayesian classifier's gain over each rival in ``"log_loss"``, ``"brier"`` or ``"accuracy"``.

    A gain lies to the right whatever the measure, and is filled in where the 95% interval establishes it.
    """
    require_choice("measure", measure, MEASURES)
    table, ax = comparison.differences.query("measure == @measure"), style.axes(ax)
    gains = table[["difference", "lower", "upper"]].to_numpy() * (1 if measure == "accuracy" else -1)
    for position, ((gain, *ends), outcome) in enumerate(zip(gains, table["outcome"], strict=True)):
        colour = {"better": style.BLUE, "worse": style.RED}.get(outcome, style.GREY)
        if np.isfinite(gain):
            ax.plot(ends, [position, position], color=colour, linewidth=1.6)
            ax.plot(gain, position, "o", color=colour, markerfacecolor="white" if outcome == "no gain" else colour)
        else:
            words = {"better": "infinite gain →", "worse": "← infinite loss"}.get(outcome, "both infinite")
            ground = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            ax.text(
                0.5,
                position,
                words,
                color=colour,
                ha="center",
                va="center",
                bbox=ground,
                transform=ax.get_yaxis_transform(),
            )
    ax.axvline(0, color=style.INK, linewidth=0.8, zorder=1)
    ax.xaxis.set_major_locator(MaxNLocator(3))
    style.name_rows(ax, table["rival"])
    return style.label(ax, x=f"gain in {MEASURES[measure]}")


def plot_probabilities(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each held-out row's probability of its own class: Bayesian, with its 90% interval, against plug-in.

    Of many rows, those whose two probabilities differ most are drawn.
    """
    if (plug_in := comparison._plug_in) is None:
        raise InputError("No plug-in classifier could be fitted to these data, so there is none to draw.")
    table, ax = comparison.probabilities, style.axes(ax)
    table = table[table["label"] == table["class"]]
    table = table.loc[(table[plug_in] - table[BAYESIAN]).abs().nlargest(_MOST_POINTS).index]
    ax.plot([0, 1], [0, 1], color=style.PALE, zorder=0)
    for k, name in enumerate(comparison.model.classes_):
        rows, colour = table[table["label"] == name], style.class_colour(k)
        ax.vlines(rows[plug_in], rows["lower"], rows["upper"], color=colour, alpha=0.35, linewidth=0.8, zorder=0.5)
        ax.scatter(rows[plug_in], rows[BAYESIAN], s=14, color=colour, marker=style.class_marker(k), linewidths=0)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    style.class_legend(ax, comparison.model.classes_.tolist(), **_above(3))
    return style.label(ax, x=f"{plug_in} probability of the true class", y="Bayesian probability")


def plot_reliability(findings: Comparison | Assessment, *, ax: Axes | None = None) -> Axes:
    """How often predictions are right, against how confident they are. The first classifier has 90% intervals."""
    curves, ax = list(_curves(findings.reliability)), style.axes(ax)
    lines = [ax.plot(t["confidence"], t["accuracy"], markersize=3.5, **look)[0] for _, t, look in curves]
    _, first, look = curves[0]
    ax.vlines(first["confidence"], first["lower"], first["upper"], color=look["color"], alpha=0.25, linewidth=4)
    ax.axline((1, 1), slope=1, color=style.PALE, zorder=0)
    ax.set(xlim=(min(0.5, findings.reliability["confidence"].min()) - 0.04, 1.02))
    ax.set_ylim(min(0.5, findings.reliability["lower"].min()) - 0.04, 1.02)
    ax.xaxis.set_major_formatter(style.percent())
    ax.yaxis.set_major_formatter(style.percent())
    return _named(ax, lines, curves, x="probability of the predicted class", y="predictions that were right")


def plot_risk_coverage(findings: Comparison | Assessment, *, ax: Axes | None = None) -> Axes:
    """The error rate if only the most confident rows are answered, against the share answered."""
    curves, ax = list(_curves(findings.risk_coverage)), style.axes(ax)
    lines = [ax.plot(t["coverage"], t["risk"], markevery=[-1], markersize=3.5, **look)[0] for _, t, look in curves]
    top = max(0.01, *(t.loc[t["coverage"] >= 0.1, "risk"].max() for _, t, _ in curves))  # The first rows are noise.
    flawless = min(t.loc[t["risk"] > 0, "coverage"].to_numpy().min(initial=0.9) for _, t, _ in curves)
    start = max(0.0, flawless - 0.3 * (1 - flawless))  # Until here, every curve lies on the axis.
    ax.set(xlim=(start, 1 + 0.02 * (1 - start)), ylim=(-0.03 * top, 1.08 * top))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(style.percent())
    ax.yaxis.set_major_formatter(style.percent())
    return _named(ax, lines, curves, x="rows answered, most confident first", y="errors among them")


def plot_learning_curves(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Held-out log loss against training rows. A curve breaks off where it is infinite or has no fit."""
    if comparison.learning_curves is None:
        raise InputError("This comparison has no learning curves. Call compare with learning_curves=True.")
    order = {name: position for position, name in enumerate(comparison.scores.index)}
    table = comparison.learning_curves.sort_values("classifier", key=lambda names: names.map(order), kind="stable")
    curves, ax = list(_curves(table)), style.axes(ax)
    lines = [
        ax.loglog(t["training_rows"], t["log_loss"].clip(1e-6), markersize=3.5, **look)[0] for _, t, look in curves
    ]
    ax.set_xticks(np.unique(table["training_rows"]))
    low, high = ax.get_ylim()
    ax.yaxis.set_major_locator(MaxNLocator(5) if high < 5 * low else LogLocator(subs=(1, 3)))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    return _named(ax, lines, curves, x="training rows", y="log loss")


def _curves(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Each classifier's name, rows and look. The second predictive would only lie on top of the first."""
    if not len(table):
        raise InputError("These rows have no labels, so there are no scores to draw. Pass y to assess.")
    table = table if "classifier" in table else table.assign(classifier=BAYESIAN)
    table = table[~table["classifier"].isin(OTHER_PREDICTIVE.values())]
    for position, (name, rows) in enumerate(table.groupby("classifier", sort=False)):
        weight = {"linewidth": 1.8, "zorder": 3} if position == 0 else {"linewidth": 1.1}
        yield str(name), rows, style.classifier_style(str(name), position) | weight


def _named(ax: Axes, lines: list[Any], curves: list[Any], x: str, y: str) -> Axes:
    if len(lines) > 1:
        style.legend(ax, lines, [name for name, *_ in curves], **_above(2))
    return style.label(ax, x=x, y=y)


def _above(columns: int) -> dict[str, Any]:
    return {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": columns, "frameon": False, "borderaxespad": 0.2}
