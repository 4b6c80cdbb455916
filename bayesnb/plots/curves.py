"""Curves over a threshold on one class's probability: discrimination, calibration, and the worth of acting on it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnb.core.errors import InputError, listed
from bayesnb.core.labels import positions
from bayesnb.evaluation import Assessment
from bayesnb.evaluation.names import TREAT_ALL, TREAT_NONE
from bayesnb.plots import style
from bayesnb.plots.scores import by_classifier, named

_UNIT = (-0.02, 1.02)
_UNMARKED: dict[str, Any] = {"marker": ""}
_POLICIES = {TREAT_ALL: "--", TREAT_NONE: "-"}
# No one sets a threshold at odds far above the event's own: this is 34% for a 6% event, and 89% for an even one.
_WIDEST_ODDS = 8


def plot_roc(findings: Assessment, *, ax: Axes | None = None) -> Axes:
    """Sensitivity against the false-positive rate: of the event for each classifier, or of each of many classes."""
    ax = _threshold_curves(findings, findings.roc, "false_positive_rate", "sensitivity", ax)
    ax.plot([0, 1], [0, 1], color=style.PALE, zorder=0)
    return style.label(ax, x="1 − specificity", y="sensitivity")


def plot_precision_recall(findings: Assessment, *, ax: Axes | None = None) -> Axes:
    """Precision against recall: of the event for each classifier, or of each of many classes."""
    ax = _threshold_curves(findings, findings.precision_recall, "recall", "precision", ax, drawstyle="steps-pre")
    return style.label(ax, x="recall (sensitivity)", y="precision")


def _threshold_curves(findings: Any, table: pd.DataFrame, x: str, y: str, ax: Axes | None, **line: Any) -> Axes:
    curves = list(by_classifier(table))
    classes = findings.model.classes_
    ax = style.axes(ax)
    if findings.positive is not None:
        named(ax, [ax.plot(t[x], t[y], **look | _UNMARKED, **line)[0] for _, t, look in curves], curves)
    else:
        for code, rows in curves[0][1].groupby(positions(curves[0][1]["label"], classes)):
            own: dict[str, Any] = {
                "color": style.class_colour(code),
                "marker": style.class_marker(code),
                "markevery": 0.4,
            }
            ax.plot(rows[x], rows[y], linewidth=1.1, markersize=3, **own, **line)
        style.class_key(ax, classes.tolist())
    ax.set(xlim=_UNIT, ylim=_UNIT)
    return style.few_ticks(ax, 4, 4, percent="xy")


def plot_calibration(findings: Assessment, label: Any = None, *, ax: Axes | None = None) -> Axes:
    """How often a class was the true one, against its predicted risk, with 95% intervals for the first curve.

    Of two classes, each classifier has a curve for the event. Of more, each class has one. With a ``label``, only
    that class's curve of the first classifier is drawn.
    """
    curves = list(by_classifier(findings.event_calibration))
    if findings.positive is None or label is not None:
        curves = _by_class(curves[0][1], findings.model.classes_, label)
    ax = style.axes(ax)
    lines = [ax.plot(t["risk"], t["observed"], markersize=3.5, **look)[0] for _, t, look in curves]
    _, first, look = curves[0]
    if findings.positive is not None or len(curves) == 1:
        ax.vlines(first["risk"], first["lower"], first["upper"], color=look["color"], alpha=0.25, linewidth=4)
        subject = style.short(first["label"].iloc[0], 24)
    else:
        for _, table, look in curves:
            ax.vlines(table["risk"], table["lower"], table["upper"], color=look["color"], alpha=0.2, linewidth=2)
        subject = "each class"
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.7, zorder=0)
    top = min(1.0, 1.1 * max(table[["risk", "upper"]].max(axis=None) for _, table, _ in curves))
    ax.set(xlim=np.multiply(_UNIT, top), ylim=np.multiply(_UNIT, top))
    if len(curves) <= style.MOST_IN_LEGEND:
        named(ax, lines, curves)
    return style.label(style.few_ticks(ax, 4, 4, percent="xy"), x=f"predicted risk of {subject}", y="observed")


def _by_class(table: pd.DataFrame, classes: Any, label: Any) -> list[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """In the table's order, which is that of an ordered label."""
    curves = []
    for code, rows in table.groupby(positions(table["label"], classes), sort=False):
        if label is None or classes[code] == label:
            look = {"color": style.class_colour(code), "marker": style.class_marker(code), "linewidth": 1.2}
            curves.append((str(classes[code]), rows, look))
    if not curves:
        raise InputError(f"label must be one of the scored classes {listed(table['label'].unique())}, not {label!r}.")
    return curves


def plot_decision_curve(findings: Assessment, *, ax: Axes | None = None) -> Axes:
    """Of two classes: the net benefit of acting on every row above a threshold of risk, over the thresholds that
    suit how common the event is, and past any cutoff.

    A curve ends where it falls well below that of acting on none, as only the highest one matters.
    """
    table = findings.decision_curve
    if not len(table):
        raise InputError("This plot is of an event's risk, so it needs labelled rows of just two classes.")
    lowest = table[table["classifier"] == TREAT_ALL].iloc[0]
    share = lowest["net_benefit"] * (1 - lowest["threshold"]) + lowest["threshold"]  # Of events.
    widest = _WIDEST_ODDS * share / (_WIDEST_ODDS * share + 1 - share)
    end = min(1.0, max(widest, 1.5 * (findings.cutoff or 0), 0.02))
    table = table[table["threshold"] <= end]

    curves = list(by_classifier(table[~table["classifier"].isin(_POLICIES)]))
    for name, dashes in _POLICIES.items():
        curves.append((name, table[table["classifier"] == name], {"color": style.GREY, "ls": dashes, "lw": 0.9}))
    top = max(table["net_benefit"].max(), 0.001)
    ax = style.axes(ax)
    lines = []
    for _, rows, look in curves:
        benefit = rows["net_benefit"].where(rows["net_benefit"] >= -0.2 * top)
        lines += ax.plot(rows["threshold"], benefit, **look | _UNMARKED)
    if findings.cutoff:
        ax.axvline(findings.cutoff, color=style.INK, linewidth=0.8, linestyle=":")
    ax.set(xlim=(0, end), ylim=(-0.22 * top, 1.06 * top))
    style.few_ticks(named(ax, lines, curves), 4, 4, percent="x")
    return style.label(ax, x=f"act above this risk of {style.short(findings.positive, 22)}", y="net benefit")
