"""The tables of a comparison, drawn: differences, probabilities and calibration."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnb.core.errors import InputError, require_choice
from bayesnb.evaluation import Assessment, Comparison
from bayesnb.evaluation.names import ALONE, BASE_RATE, BAYESIAN, VARIANTS
from bayesnb.evaluation.scores.scoring import MEASURES
from bayesnb.plots import style

_MOST_POINTS = 600
_FAR = 3.0  # In log loss.
_FIRST_ROWS = 0.1  # The share of rows among which an error rate says little.


def plot_differences(comparison: Comparison, measure: str = "log_loss", *, ax: Axes | None = None) -> Axes:
    """The Bayesian classifier's gain over each rival in ``"log_loss"``, ``"brier"`` or ``"accuracy"``.

    A gain lies to the right whatever the measure, and is filled in where the 95% interval establishes it. The base
    rate is left out, since its distance would hide all the others.
    """
    require_choice("measure", measure, MEASURES)
    table = comparison.differences.query("measure == @measure")
    ax = style.axes(ax)
    table = table[~table["rival"].isin([BASE_RATE] if comparison.pooled else [BASE_RATE, ALONE])]
    gains = table[["difference", "lower", "upper"]].to_numpy() * (1 if measure == "accuracy" else -1)
    reach = np.nan_to_num(np.abs(gains).max(axis=1), nan=np.inf, posinf=np.inf)
    furthest = max(_FAR, 3 * np.min(reach, initial=np.inf))  # Past this, one rival would hide all the others.
    for position, ((gain, *ends), outcome) in enumerate(zip(gains, table["outcome"], strict=True)):
        colour = {"better": style.BLUE, "worse": style.RED}.get(outcome, style.GREY)
        if np.isfinite(gain) and abs(gain) <= furthest:
            ax.plot(ends, [position, position], color=colour, linewidth=1.6)
            ax.plot(gain, position, "o", color=colour, markerfacecolor="white" if outcome == "no gain" else colour)
        else:
            ground = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            centred: dict[str, Any] = {"ha": "center", "va": "center", "transform": ax.get_yaxis_transform()}
            ax.text(0.5, position, _off_the_scale(gain), color=colour, bbox=ground, **centred)
    ax.axvline(0, color=style.INK, linewidth=0.8, zorder=1)
    style.few_ticks(ax, 2, 0)
    style.name_rows(ax, table["rival"])
    return style.label(ax, x=f"gain in {MEASURES[measure]}")


def _off_the_scale(gain: float) -> str:
    if np.isnan(gain):
        return "both infinite"
    size = "infinite" if np.isinf(gain) else f"{abs(gain):,.0f}"
    return f"gain: {size} →" if gain > 0 else f"← loss: {size}"


def plot_probabilities(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each held-out row's probability of its own class: Bayesian, with its 90% interval, against plug-in.

    Of many rows, those whose two probabilities differ most are drawn.
    """
    plug_in = comparison.plug_in_rival
    if plug_in is None:
        raise InputError("No plug-in classifier could be fitted to these data, so there is none to draw.")
    table = comparison.probabilities
    ax = style.axes(ax)
    table = table[table["label"] == table["class"]]
    table = table.loc[(table[plug_in] - table[BAYESIAN]).abs().nlargest(_MOST_POINTS).index]
    ax.plot([0, 1], [0, 1], color=style.PALE, zorder=0)
    for k, name in enumerate(comparison.model.classes_):
        rows = table[table["label"] == name]
        colour = style.class_colour(k)
        ax.vlines(rows[plug_in], rows["lower"], rows["upper"], color=colour, alpha=0.35, linewidth=0.8, zorder=0.5)
        ax.scatter(rows[plug_in], rows[BAYESIAN], s=14, color=colour, marker=style.class_marker(k), linewidths=0)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    style.class_key(style.few_ticks(ax, 4, 4), comparison.model.classes_.tolist())
    return style.label(ax, x=f"{plug_in} probability of the true class", y="Bayesian probability")


def plot_reliability(findings: Assessment, *, ax: Axes | None = None) -> Axes:
    """How often predictions are right, against how confident they are. The first classifier has 90% intervals."""
    curves = list(by_classifier(findings.reliability))
    ax = style.axes(ax)
    lines = [ax.plot(t["confidence"], t["accuracy"], markersize=3.5, **look)[0] for _, t, look in curves]
    _, first, look = curves[0]
    ax.vlines(first["confidence"], first["lower"], first["upper"], color=look["color"], alpha=0.25, linewidth=4)
    ax.axline((1, 1), slope=1, color=style.PALE, zorder=0)
    ax.set(xlim=(min(0.5, *(t["confidence"].min() for _, t, _ in curves)) - 0.04, 1.02))
    ax.set_ylim(min(0.5, *(t["accuracy"].min() for _, t, _ in curves), first["lower"].min()) - 0.04, 1.02)
    style.few_ticks(named(ax, lines, curves), 4, 4, percent="xy")
    return style.label(ax, x="probability of the predicted class", y="predictions that were right")


def plot_risk_coverage(findings: Assessment, *, ax: Axes | None = None) -> Axes:
    """The error rate if only the most confident rows are answered, against the share answered."""
    curves = list(by_classifier(findings.risk_coverage))
    ax = style.axes(ax)
    flawless = min(t.loc[t["risk"] > 0, "coverage"].to_numpy().min(initial=0.9) for _, t, _ in curves)
    start = max(_FIRST_ROWS, flawless - 0.3 * (1 - flawless))  # Until here, every curve is noise or lies on the axis.
    shown = [t[t["coverage"] >= start] for _, t, _ in curves]
    lines = [
        ax.plot(t["coverage"], t["risk"], markevery=[-1], markersize=3.5, **look)[0]
        for t, (*_, look) in zip(shown, curves, strict=True)
    ]
    top = max(0.01, *(t["risk"].max() for t in shown))
    ax.set(xlim=(start, 1 + 0.02 * (1 - start)), ylim=(-0.03 * top, 1.08 * top))
    style.few_ticks(named(ax, lines, curves), 4, 4, percent="xy")
    return style.label(ax, x="rows answered, most confident first", y="errors among them")


def by_classifier(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Each classifier's name, rows and look, but for those that would lie on top of the first or say nothing."""
    if not len(table):
        raise InputError("These rows have no labels, so there are no scores to draw. Pass y to assess.")
    table = table if "classifier" in table else table.assign(classifier=BAYESIAN)
    found = {name: rows.drop(columns="classifier") for name, rows in table.groupby("classifier", sort=False)}
    hidden = {BASE_RATE, *VARIANTS} - {BAYESIAN, ALONE}
    if ALONE in found and found[ALONE].reset_index(drop=True).equals(found[BAYESIAN].reset_index(drop=True)):
        hidden.add(ALONE)
    for position, name in enumerate(name for name in found if name not in hidden):
        weight = {"linewidth": 1.8, "zorder": 3} if position == 0 else {"linewidth": 1.1}
        yield str(name), found[name], style.classifier_style(str(name), position) | weight


def named(ax: Axes, lines: list[Any], curves: list[Any]) -> Axes:
    if len(lines) > 1:
        style.key(ax, lines, [name for name, *_ in curves])
    return ax
