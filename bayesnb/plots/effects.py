"""Which way a column moves the prediction: the table of ``effects``, as curves."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnb.core.errors import InputError, listed
from bayesnb.plots import style

MOST_CURVES = 6  # Of more classes, those that the column moves furthest are drawn.


def plot_effects(effects: pd.DataFrame, feature: Any = None, *, positive: Any = None, ax: Axes | None = None) -> Axes:
    """Each class's mean probability as one ``feature`` (by default the first) is set to each value, with intervals.

    ``positive`` names one class to draw alone. Of two classes, that is by default the less probable.
    """
    features = effects["feature"].unique().tolist()
    if not features or (feature is not None and feature not in features):
        raise InputError(f"The effects have no feature {feature!r}. Their features are {listed(features)}.")
    feature = features[0] if feature is None else feature
    table = effects[effects["feature"] == feature]
    classes = table["class"].unique().tolist()
    if positive is None and len(classes) == 2:  # From all the features, so that each one's plot is of the same class.
        positive = effects.groupby("class", sort=False)["probability"].mean().idxmin()
    shown = _shown(table, classes, positive)

    ax = style.axes(ax)
    values = table["value"].unique().tolist()
    is_scale = len(values) > 2 and all(isinstance(value, Real) for value in values)
    handles = []
    for place, label in enumerate(shown):
        code = classes.index(label)
        look = {"color": style.class_colour(code), "marker": style.class_marker(code), "markersize": 3.5}
        own = table[table["class"] == label]
        offset = 0.6 * ((place + 0.5) / len(shown) - 0.5)  # Side by side, so that no interval hides another.
        handles.append(_curve(own, look, ax) if is_scale else _dots(own, offset, look, ax))

    if len(shown) > 1:
        style.key(ax, handles, shown, handlelength=1.2)
    measure = "mean probability" if len(shown) > 1 else f"probability of {style.short(shown[0], 16)}"
    if is_scale:
        ax.set_ylim(0, None)
        return style.label(style.few_ticks(ax, 4, 4, percent="y"), x=style.short(feature, 36), y=measure)
    ax.set_xlim(0, None)
    style.few_ticks(ax, 4, 0, percent="x")
    style.name_rows(ax, [f"{value:g}" if isinstance(value, float) else value for value in values], 16)
    return style.label(ax, x=measure, y=style.short(feature, 24))


def _shown(table: pd.DataFrame, classes: list[Any], positive: Any) -> list[Any]:
    if positive is not None:
        if positive not in classes:
            raise InputError(f"positive must be one of the classes {listed(classes)}, not {positive!r}.")
        return [positive]
    by_class = table.groupby("class", sort=False)["probability"]
    moved = (by_class.max() - by_class.min()).nlargest(MOST_CURVES).index
    return [label for label in classes if label in moved]


def _curve(own: pd.DataFrame, look: dict[str, Any], ax: Axes) -> Any:
    own = own.astype({"value": float}).sort_values("value")
    if "lower" in own:
        ax.fill_between(own["value"], own["lower"], own["upper"], color=look["color"], alpha=0.18, linewidth=0)
    return ax.plot(own["value"], own["probability"], linewidth=1.3, **look)[0]


def _dots(own: pd.DataFrame, offset: float, look: dict[str, Any], ax: Axes) -> Any:
    places = np.arange(len(own)) + offset
    if "lower" in own:
        ax.hlines(places, own["lower"], own["upper"], color=look["color"], linewidth=1.1)
    return ax.plot(own["probability"], places, linestyle="", **look)[0]
