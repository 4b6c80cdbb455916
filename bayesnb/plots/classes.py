"""Plots of what tells the classes apart: discriminant coordinates, the columns' importance and effects, and
the evidence in one row."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnb.core.arrays import Floats, positions
from bayesnb.core.errors import InputError, listed, require_count
from bayesnb.plots import style

if TYPE_CHECKING:
    from bayesnb.evaluation.assessment import Assessment

MOST_CURVES = 6  # With more classes, only those that a column moves furthest are drawn.
_MARKS: dict[str, dict[str, Any]] = {
    "mistake": {"marker": "o", "markersize": 6.5, "markerfacecolor": "none", "markeredgewidth": 0.6},
    "novel": {"marker": "x", "markersize": 5.5, "markeredgewidth": 1.0},
}


def plot_discriminants(findings: "Assessment", *, ax: Axes | None = None) -> Axes:
    """The rows in their first two discriminant coordinates, or a strip for each class if there is one coordinate.

    Mistakes are ringed, and novel rows crossed. A row far beyond the others is drawn at the edge.
    """
    table = findings.coordinates
    classes = findings.model.classes_
    if "coordinate_1" not in table:
        raise InputError("This model has no direction that separates its classes, so there is none to draw.")
    ax = style.axes(ax)
    codes = positions(table.get("label", table["prediction"]), classes)
    x, plane = _clipped(table["coordinate_1"]), "coordinate_2" in table
    jitter = np.random.default_rng(0).uniform(-0.33, 0.33, len(x))
    y = _clipped(table["coordinate_2"]) if plane else np.where(codes < 0, len(classes), codes) + jitter
    size = 3.6 if len(table) < 500 else 2.6
    for code in np.unique(codes):
        look = style.class_style(code) if code >= 0 else {"color": style.GREY, "marker": "."}
        ax.plot(x[codes == code], y[codes == code], ls="", markersize=size, mew=0, alpha=0.75, **look)
    marks = {}
    for name, look in _MARKS.items():
        marked = np.array(table.get(name, False))
        if marked.any():
            faint = 1.0 if marked.sum() < 60 else 0.45
            marks[name] = ax.plot(x[marked], y[marked], ls="", color=style.INK, alpha=faint, **look)[0]
    style.class_key(ax, classes if plane else [], **marks)
    if plane:
        return style.label(style.few_ticks(ax, 5, 5), x="first discriminant coordinate", y="second")
    names = [*classes, "(no label)"] if (codes < 0).any() else classes
    return style.name_rows(ax, names, 16, "discriminant coordinate", ticks=5)


def _clipped(values: pd.Series) -> Floats:
    """Pull in the values that lie far beyond the central 96%, so that they do not squeeze the others together."""
    low, high = values.quantile([0.02, 0.98])
    return np.array(values.clip(2 * low - high, 2 * high - low) if high > low else values)


def plot_importance(importance: pd.DataFrame, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """The first ``most`` rows of a model's ``importance``, with their intervals if they have any."""
    require_count("most", most, 1)
    table = importance.head(most)
    ax = style.axes(ax)
    ax.barh(range(len(table)), table["importance"], 0.62, color=style.OURS, alpha=0.45)
    if "lower" in table:
        ax.hlines(range(len(table)), table["lower"], table["upper"], color=style.OURS, linewidth=1.1)
    style.reference(ax, 0)
    return style.name_rows(ax, table.get("feature", table.index), 26, "importance, in nats")


def _chosen(table: pd.DataFrame, column: str, value: Any, owner: str) -> tuple[Any, pd.DataFrame]:
    """One ``value`` of a column, by default its first, and the table's rows that have it."""
    known = table[column].unique().tolist()
    if not known or (value is not None and value not in known):
        raise InputError(f"{owner} no {column} {value!r}. The {column}s are {listed(known)}.")
    value = known[0] if value is None else value
    return value, table[[each == value for each in table[column]]]


def plot_effects(
    effects: pd.DataFrame, feature: Any = None, *, positive: Any = None, order: Any = None, ax: Axes | None = None
) -> Axes:
    """Each class's mean probability as one ``feature`` (by default the first) is set to each value, with intervals.

    ``positive`` names one class to draw alone. Of two classes, that is by default the less probable. A hollow point
    lies beyond the training range. ``order`` lists the classes for the key.
    """
    feature, table = _chosen(effects, "feature", feature, "The effects have")
    classes = table["class"].unique().tolist()
    if positive is None and len(classes) == 2:  # From all the features, so that each one's plot is of the same class.
        positive = effects.groupby("class", sort=False)["probability"].mean().idxmin()
    if positive is None:
        by_class = table.groupby("class", sort=False)["probability"]
        moved = (by_class.max() - by_class.min()).nlargest(MOST_CURVES).index
        shown = [label for label in (classes if order is None else order) if label in moved]
    elif positive in classes:
        shown = [positive]
    else:
        raise InputError(f"positive must be one of the classes {listed(classes)}, not {positive!r}.")

    ax, handles = style.axes(ax), []
    values = table["value"].unique().tolist()
    is_scale = len(values) > 2 and all(isinstance(value, Real) for value in values)
    for place, label in enumerate(shown):
        own, look = table[table["class"] == label], style.class_style(classes.index(label))
        if is_scale:
            own = own.astype({"value": float}).sort_values("value")
            if "lower" in own:
                ax.fill_between(own["value"], own["lower"], own["upper"], color=look["color"], alpha=0.18, linewidth=0)
            handles += ax.plot(own["value"], own["probability"], linewidth=1.3, markersize=3.5, **look)
            beyond = own[own["extrapolated"]]
            ax.plot(beyond["value"], beyond["probability"], linestyle="", markerfacecolor="white", **look)
        else:  # The classes are set side by side, so that no interval hides another.
            places = np.arange(len(own)) + 0.6 * ((place + 0.5) / len(shown) - 0.5)
            if "lower" in own:
                ax.hlines(places, own["lower"], own["upper"], color=look["color"], linewidth=1.1)
            handles += ax.plot(own["probability"], places, linestyle="", markersize=3.5, **look)

    measure = f"probability of {style.short(shown[0], 16)}"
    if len(shown) > 1:
        style.key(ax, handles, shown, handlelength=1.2)
        measure = "mean probability"
    if is_scale:
        ax.set_ylim(bottom=0)
        return style.label(style.few_ticks(ax, 4, 4, percent="y"), x=style.short(feature, 36), y=measure)
    ax.set_xlim(left=0)
    names = [f"{value:g}" if isinstance(value, float) else value for value in values]
    return style.label(style.name_rows(ax, names, 16, measure, percent="x"), y=style.short(feature, 24))


def plot_explanation(
    explanation: pd.DataFrame, row: Any = None, *, most: int = 10, classes: Any = None, ax: Axes | None = None
) -> Axes:
    """The ``most`` largest terms of one ``row`` (by default the first), and the rest as one bar.

    Bars to the right favour the prediction, and together they make its log odds against the runner-up. Pass the
    model's ``classes_`` to give each class its usual colour.
    """
    require_count("most", most, 1)
    _, terms = _chosen(explanation, "row", row, "The explanation has")
    if terms["evidence"].any():
        terms = terms[terms["evidence"] != 0].sort_values("evidence", key=np.abs, ascending=False)
    names = terms["feature"].tolist()
    values = terms["evidence"].to_numpy()
    if len(names) > most + 1:
        names = [*names[:most], f"({len(names) - most:,} others)"]
        values = np.append(values[:most], values[most:].sum())

    pair = terms[["prediction", "runner_up"]].iloc[0].tolist()
    favouring, opposing = map(style.class_colour, [0, 1] if classes is None else positions(pair, classes))
    reach = 1.2 * np.max(np.abs(values), where=np.isfinite(values), initial=1.0)  # An infinite bar ends here.
    ax = style.axes(ax)
    bars = ax.barh(
        range(len(values)), np.clip(values, -reach, reach), 0.65, color=np.where(values > 0, favouring, opposing)
    )
    ax.bar_label(
        bars, [f"{value:+z.2f}".replace("inf", "∞").replace("-", "−") for value in values], padding=2, fontsize="small"
    )
    style.reference(ax, 0)
    ax.use_sticky_edges = False
    ax.margins(x=0.3)
    first, second = (style.short(name, 12) for name in pair)
    return style.name_rows(ax, names, 24, f"log odds, {first} : {second}", ticks=3)
