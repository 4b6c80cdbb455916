"""What tells the classes apart: their discriminant coordinates, the columns' importance, and one column by class."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.errors import InputError, require_count
from bayesnb.core.labels import positions
from bayesnb.evaluation import Assessment
from bayesnb.plots import style

MOST_CLASSES = 12  # That get a row each.
_LEVEL_COLOURS = ("#332288", "#88ccee", "#44aa99", "#ddcc77", "#cc6677")
_MARKS: dict[str, dict[str, Any]] = {
    "mistake": {"marker": "o", "markersize": 6.5, "markerfacecolor": "none", "markeredgewidth": 0.6},
    "novel": {"marker": "x", "markersize": 5.5, "markeredgewidth": 1.0},
}


def plot_discriminants(findings: Assessment, *, ax: Axes | None = None) -> Axes:
    """The rows in their first two discriminant coordinates, or a strip for each class if there is one coordinate.

    Mistakes are ringed, and novel rows crossed. A row far beyond the others is drawn at the edge.
    """
    table = findings.coordinates
    classes = findings.model.classes_
    if "coordinate_1" not in table:
        raise InputError("This model has no direction that parts its classes, so there is none to draw.")
    ax = style.axes(ax)
    codes = positions(table.get("label", table["prediction"]), classes)
    x = _reined(table["coordinate_1"].to_numpy())
    plane = "coordinate_2" in table
    y = (
        _reined(table["coordinate_2"].to_numpy())
        if plane
        else np.where(codes < 0, len(classes), codes) + _jitter(len(x))
    )
    size = 3.6 if len(table) < 500 else 2.6
    for code in np.unique(codes):
        look: dict[str, Any] = {"color": style.class_colour(code), "marker": style.class_marker(code)}
        look = look if code >= 0 else {"color": style.GREY, "marker": "."}
        ax.plot(x[codes == code], y[codes == code], ls="", markersize=size, mew=0, alpha=0.75, **look)
    marks = {}
    for name, look in _MARKS.items():
        marked = table[name].to_numpy(dtype=bool) if name in table else np.zeros(0, dtype=bool)
        if marked.any():
            faint = 1.0 if marked.sum() < 60 else 0.45
            marks[name] = ax.plot(x[marked], y[marked], ls="", color=style.INK, alpha=faint, **look)[0]
    style.few_ticks(ax, 5, 5)
    style.class_key(ax, classes.tolist() if plane else [], marks)
    if plane:
        return style.label(ax, x="first discriminant coordinate", y="second")
    style.name_rows(ax, [*classes, "(no label)"] if (codes < 0).any() else classes, 16)
    return style.label(ax, x="discriminant coordinate")


def plot_importance(importance: pd.DataFrame, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """The first ``most`` rows of a model's ``importance``, with their intervals if they have any."""
    require_count("most", most, 1)
    table = importance.head(most)
    ax = style.axes(ax)
    ax.barh(range(len(table)), table["importance"], 0.62, color=style.OURS, alpha=0.45)
    if "lower" in table:
        ax.hlines(range(len(table)), table["lower"], table["upper"], color=style.OURS, linewidth=1.1)
    ax.axvline(0, color=style.INK, linewidth=0.8)
    style.few_ticks(ax, 4, 0)
    style.name_rows(ax, table.get("feature", table.index), 26)
    return style.label(ax, x="importance, in nats")


def plot_column(values: pd.DataFrame, classes: np.ndarray, ax: Axes) -> None:
    """One feature of an assessment's ``important_values``, in a row for each of the largest classes."""
    values = values.dropna(subset="value")
    codes = positions(values["label"], classes)
    counts = np.bincount(codes[codes >= 0], minlength=len(classes))
    shown = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_CLASSES, np.count_nonzero(counts))])
    draw = _spreads if values["continuous"].iloc[0] else _shares
    draw([values["value"][codes == code] for code in shown], shown, ax)
    style.name_rows(ax, classes[shown], 16)
    style.label(ax, x=style.short(values["feature"].iloc[0], 36))


def _spreads(by_class: list[pd.Series], codes: Integers, ax: Axes) -> None:
    ends = np.array([np.quantile(own.astype(float), [0.05, 0.25, 0.5, 0.75, 0.95]) for own in by_class])
    place = range(len(codes))
    colours = list(map(style.class_colour, codes))
    ax.hlines(place, ends[:, 0], ends[:, 4], colors=colours, linewidth=1.2)
    ax.hlines(place, ends[:, 1], ends[:, 3], colors=colours, linewidth=6)
    ax.plot(ends[:, 2], place, "o", color=style.INK, markerfacecolor="white", markersize=4, markeredgewidth=0.7)
    style.few_ticks(ax, 4, 0)


def _shares(by_class: list[pd.Series], codes: Integers, ax: Axes) -> None:
    shares = pd.DataFrame([own.astype(str).value_counts(normalize=True) for own in by_class]).fillna(0.0)
    levels = sorted(shares.sum().nlargest(len(_LEVEL_COLOURS)).index)
    start = np.zeros(len(codes))
    parts = [(level, shares[level].to_numpy(), colour) for level, colour in zip(levels, _LEVEL_COLOURS, strict=False)]
    if len(levels) < shares.shape[1]:
        parts.append(("(others)", 1 - shares[levels].sum(axis=1).to_numpy(), style.PALE))
    for _, share, colour in parts:
        ax.hlines(range(len(codes)), start, start + share, color=colour, linewidth=9)
        start = start + share
    ax.set_xlim(0, 1)
    style.few_ticks(ax, 4, 0, percent="x")
    style.key(ax, [Patch(color=colour) for *_, colour in parts], [level for level, *_ in parts], handlelength=0.9)


def _reined(values: Floats) -> Floats:
    low, high = np.quantile(values, [0.02, 0.98])
    return np.clip(values, 2 * low - high, 2 * high - low) if high > low else values


def _jitter(count: int) -> Floats:
    return np.random.default_rng(0).uniform(-0.33, 0.33, count)
