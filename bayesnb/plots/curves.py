"""Curves of each classifier's predictions, or of each class's: discrimination, calibration and net benefit."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnb.core.arrays import positions
from bayesnb.core.errors import InputError, listed
from bayesnb.core.wording import ALONE, BASE_RATE, BAYESIAN, TREAT_ALL, TREAT_NONE, VARIANTS, on_page
from bayesnb.plots import style

if TYPE_CHECKING:
    from bayesnb.evaluation.assessment import Assessment

_UNIT = (-0.02, 1.02)
_POLICIES = {TREAT_ALL: "--", TREAT_NONE: "-"}
# No one sets a threshold at odds far above the event's own: this is 34% for a 6% event, and 89% for an even one.
_WIDEST_ODDS = 8
_FIRST_ROWS = 0.1  # Among a smaller share of the rows, an error rate is mostly noise.


class Curve(NamedTuple):
    name: str
    points: pd.DataFrame
    look: dict[str, Any]


def by_classifier(table: pd.DataFrame) -> list[Curve]:
    """A curve for each classifier, except the base rate and the variants that would lie on top of the Bayesian one."""
    if not len(table):
        raise InputError("These rows have no labels, so there are no scores to draw. Pass y to assess.")
    table = table if "classifier" in table else table.assign(classifier=BAYESIAN)
    groups = table.groupby("classifier", sort=False)
    found = {name: rows.drop(columns="classifier").reset_index(drop=True) for name, rows in groups}
    hidden = {BASE_RATE, *VARIANTS} - {BAYESIAN, ALONE}
    if ALONE in found and found[ALONE].equals(found[BAYESIAN]):
        hidden.add(ALONE)
    curves = []
    for position, name in enumerate(name for name in found if name not in hidden):
        weight = {"linewidth": 1.1} if position else {"linewidth": 1.8, "zorder": 3}
        curves.append(Curve(on_page(name), found[name], style.classifier_style(name, position) | weight))
    return curves


def _by_class(table: pd.DataFrame, classes: Any, label: Any = None) -> list[Curve]:
    """The first classifier's curve for each class, or for the one ``label``."""
    table = by_classifier(table)[0].points
    curves = [
        Curve(str(classes[code]), rows, style.class_style(code) | {"linewidth": 1.2})
        for code, rows in table.groupby(positions(table["label"], classes), sort=False)
        if label is None or classes[code] == label
    ]
    if not curves:
        raise InputError(f"label must be one of the scored classes {listed(table['label'].unique())}, not {label!r}.")
    return curves


def _draw(curves: list[Curve], x: str, y: str, ax: Axes | None, percent: str = "xy", **look: Any) -> Axes:
    """Draw the column ``y`` of each curve against its column ``x``, with a key unless classes are too many."""
    ax = style.axes(ax)
    lines = [ax.plot(points[x], points[y], markersize=3.5, **own | look)[0] for _, points, own in curves]
    if len(curves) > 1 and (len(curves) <= style.MOST_IN_LEGEND or curves[0].name == BAYESIAN):
        style.key(ax, lines, [curve.name for curve in curves])
    return style.few_ticks(ax, 4, 4, percent)


def _intervals(curves: list[Curve], x: str, ax: Axes) -> None:
    for _, points, look in curves:
        width = 4 if len(curves) == 1 else 2
        ax.vlines(points[x], points["lower"], points["upper"], color=look["color"], alpha=0.25, linewidth=width)


def plot_roc(findings: "Assessment", *, ax: Axes | None = None) -> Axes:
    """Sensitivity against the false-positive rate: of the event for each classifier, or of each of many classes."""
    ax = _over_thresholds(findings, findings.roc, "false_positive_rate", "sensitivity", ax)
    ax.plot([0, 1], [0, 1], color=style.PALE, zorder=0)
    return style.label(ax, x="1 − specificity", y="sensitivity")


def plot_precision_recall(findings: "Assessment", *, ax: Axes | None = None) -> Axes:
    """Precision against recall: of the event for each classifier, or of each of many classes."""
    ax = _over_thresholds(findings, findings.precision_recall, "recall", "precision", ax, drawstyle="steps-pre")
    return style.label(ax, x="recall (sensitivity)", y="precision")


def _over_thresholds(findings: Any, table: pd.DataFrame, x: str, y: str, ax: Axes | None, **look: Any) -> Axes:
    if findings.positive is None:
        ax = _draw(_by_class(table, findings.model.classes_), x, y, ax, markevery=0.4, **look)
    else:
        ax = _draw(by_classifier(table), x, y, ax, marker="", **look)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    return ax


def plot_calibration(findings: "Assessment", label: Any = None, *, ax: Axes | None = None) -> Axes:
    """How often a class was the true one, against its predicted risk, with 95% intervals for the first classifier.

    With two classes, each classifier has a curve for the event. With more, each class has one. With a ``label``, only
    that class's curve of the first classifier is drawn.
    """
    table = findings.event_calibration
    of_event = findings.positive is not None and label is None
    curves = by_classifier(table) if of_event else _by_class(table, findings.model.classes_, label)
    ax = _draw(curves, "risk", "observed", ax)
    _intervals(curves[:1] if of_event else curves, "risk", ax)
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.7, zorder=0)
    limits = np.multiply(_UNIT, min(1.0, 1.1 * _together(curves)[["risk", "upper"]].max(axis=None)))
    ax.set(xlim=limits, ylim=limits)
    subject = style.short(curves[0].points["label"].iloc[0], 24) if of_event or len(curves) == 1 else "each class"
    return style.label(ax, x=f"predicted risk of {subject}", y="observed")


def _together(curves: list[Curve]) -> pd.DataFrame:
    return pd.concat(curve.points for curve in curves)


def plot_reliability(findings: "Assessment", *, ax: Axes | None = None) -> Axes:
    """How often predictions are right, against how confident they are. The first classifier has 90% intervals."""
    curves = by_classifier(findings.reliability)
    ax = _draw(curves, "confidence", "accuracy", ax)
    _intervals(curves[:1], "confidence", ax)
    ax.axline((1, 1), slope=1, color=style.PALE, zorder=0)
    least = _together(curves).min().clip(upper=0.5)
    ax.set_xlim(least["confidence"] - 0.04, 1.02)
    ax.set_ylim(min(least["accuracy"], *curves[0].points["lower"]) - 0.04, 1.02)
    return style.label(ax, x="probability of the predicted class", y="predictions that were right")


def plot_risk_coverage(findings: "Assessment", *, ax: Axes | None = None) -> Axes:
    """The error rate if only the most confident rows are answered, against the share answered.

    The plot starts a little before the first mistake of any classifier, since until then every curve lies on the axis.
    """
    curves = by_classifier(findings.risk_coverage)
    flawless = min([0.9, *_together(curves).query("risk > 0")["coverage"]])
    start = max(_FIRST_ROWS, flawless - 0.3 * (1 - flawless))
    curves = [Curve(name, points[points["coverage"] >= start], look) for name, points, look in curves]
    ax = _draw(curves, "coverage", "risk", ax, markevery=[-1])
    top = max(0.01, *_together(curves)["risk"])
    ax.set(xlim=(start, 1 + 0.02 * (1 - start)), ylim=(-0.03 * top, 1.08 * top))
    return style.label(ax, x="rows answered, most confident first", y="errors among them")


def plot_decision_curve(findings: "Assessment", *, ax: Axes | None = None) -> Axes:
    """For two classes: the net benefit of acting on every row whose risk is above a threshold.

    The thresholds are those that suit how common the event is, and reach past any cutoff. A curve ends where it falls
    well below that of acting on none, as only the highest curve matters.
    """
    table = findings.decision_curve
    if not len(table):
        raise InputError("This plot is of an event's risk, so it needs labelled rows of just two classes.")
    lowest = table[table["classifier"] == TREAT_ALL].iloc[0]
    events = lowest["net_benefit"] * (1 - lowest["threshold"]) + lowest["threshold"]  # Their share of the rows.
    widest = _WIDEST_ODDS * events / (_WIDEST_ODDS * events + 1 - events)
    end = min(1.0, max(widest, 1.5 * (findings.cutoff or 0), 0.02))
    table = table[table["threshold"] <= end]
    top = max(0.001, *table["net_benefit"])
    table = table.assign(net_benefit=table["net_benefit"].where(table["net_benefit"] >= -0.2 * top))

    curves = by_classifier(table)
    for curve in curves[-len(_POLICIES) :]:
        curve.look.update(color=style.GREY, linestyle=_POLICIES[curve.name], linewidth=0.9)
    ax = _draw(curves, "threshold", "net_benefit", ax, percent="x", marker="")
    if findings.cutoff:
        ax.axvline(findings.cutoff, color=style.INK, linewidth=0.8, linestyle=":")
    ax.set(xlim=(0, end), ylim=(-0.22 * top, 1.06 * top))
    return style.label(ax, x=f"act above this risk of {style.short(findings.positive, 22)}", y="net benefit")
