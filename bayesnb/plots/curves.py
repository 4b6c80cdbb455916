"""Curves over a threshold on one class's probability: discrimination, calibration, and the worth of acting on it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnb.core.errors import InputError
from bayesnb.core.labels import positions
from bayesnb.evaluation import Assessment, Comparison
from bayesnb.plots import style
from bayesnb.plots.scores import by_classifier, named

_UNIT = (-0.02, 1.02)
_UNMARKED: dict[str, Any] = {"marker": ""}
_POLICIES = {"treat all": "--", "treat none": "-"}


def plot_roc(findings: Comparison | Assessment, *, ax: Axes | None = None) -> Axes:
    """Sensitivity against the false-positive rate: of the event for each classifier, or of each of many classes."""
    ax = _threshold_curves(findings, findings.roc, "false_positive_rate", "sensitivity", ax)
    ax.plot([0, 1], [0, 1], color=style.PALE, zorder=0)
    return style.label(ax, x="1 − specificity", y="sensitivity")


def plot_precision_recall(findings: Comparison | Assessment, *, ax: Axes | None = None) -> Axes:
    """Precision against recall: of the event for each classifier, or of each of many classes."""
    ax = _threshold_curves(findings, findings.precision_recall, "recall", "precision", ax, drawstyle="steps-pre")
    return style.label(ax, x="recall (sensitivity)", y="precision")


def _threshold_curves(findings: Any, table: pd.DataFrame, x: str, y: str, ax: Axes | None, **line: Any) -> Axes:
    curves, ax, classes = list(by_classifier(table)), style.axes(ax), findings.model.classes_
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


def plot_calibration(findings: Comparison | Assessment, *, ax: Axes | None = None) -> Axes:
    """Of two classes: how often the event happened, against its predicted risk. The first has 95% intervals."""
    curves, ax = list(by_classifier(_of_event(findings.event_calibration))), style.axes(ax)
    lines = [ax.plot(t["risk"], t["observed"], markersize=3.5, **look)[0] for _, t, look in curves]
    _, first, look = curves[0]
    ax.vlines(first["risk"], first["lower"], first["upper"], color=look["color"], alpha=0.25, linewidth=4)
    ax.plot([0, 1], [0, 1], color=style.PALE, zorder=0)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    style.few_ticks(named(ax, lines, curves), 4, 4, percent="xy")
    return style.label(ax, x=f"predicted risk of {style.short(findings.positive, 24)}", y="observed")


def plot_decision_curve(findings: Comparison | Assessment, *, ax: Axes | None = None) -> Axes:
    """Of two classes: the net benefit of acting on every row above a threshold of risk.

    A curve ends where it falls well below that of acting on none, as only the highest one matters.
    """
    table, ax = _of_event(findings.decision_curve), style.axes(ax)
    curves = list(by_classifier(table[~table["classifier"].isin(_POLICIES)]))
    for name, dashes in _POLICIES.items():
        curves.append((name, table[table["classifier"] == name], {"color": style.GREY, "ls": dashes, "lw": 0.9}))
    top = max(table["net_benefit"].max(), 0.01)
    lines = [
        ax.plot(t["threshold"], np.where(t["net_benefit"] < -0.2 * top, np.nan, t["net_benefit"]), **look | _UNMARKED)[
            0
        ]
        for _, t, look in curves
    ]
    ax.set(xlim=(0, 1), ylim=(-0.22 * top, 1.06 * top))
    style.few_ticks(named(ax, lines, curves), 4, 4, percent="x")
    return style.label(ax, x=f"act above this risk of {style.short(findings.positive, 22)}", y="net benefit")


def _of_event(table: pd.DataFrame) -> pd.DataFrame:
    if not len(table):
        raise InputError("This plot is of an event's risk, so it needs labelled rows of just two classes.")
    return table
