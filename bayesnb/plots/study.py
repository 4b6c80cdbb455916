"""Plots of a study: learning curves, a forest plot over tables, and the gain against the number of rows."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from bayesnb.core.errors import InputError, require_choice
from bayesnb.core.wording import ALONE, BASE_RATE, PLUG_IN, on_page
from bayesnb.plots import style
from bayesnb.plots.curves import by_classifier

if TYPE_CHECKING:
    from bayesnb.evaluation.comparison import Comparison
    from bayesnb.evaluation.study import Study

_LOWEST_LOSS = 1e-3  # A lower loss is drawn here, since a log scale cannot show zero.
_ABOVE_BASE_RATE = (
    3.0  # A curve leaves the plot at this many times the base rate's loss, or it would flatten the others.
)
_BEYOND_ESTIMATES = 3.0  # An interval leaves the plot at this factor beyond the furthest estimate.


def plot_learning_curves(comparison: "Comparison | Study", table: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Held-out log loss against training rows, with 90% bands, and the Bayesian classifier's forecast.

    For a study, ``table`` is by default the first. A curve breaks off where a fit failed or its loss is infinite.
    """
    study: Any = getattr(comparison, "study", comparison)
    if study is None:
        raise InputError("This comparison has no learning curves. Call compare with learning_curves=True.")
    table = study.data["table"].iloc[0] if table is None else table
    require_choice("table", table, study.data["table"])
    curves = study.learning_curves[study.learning_curves["table"] == table].drop(columns="table")
    ahead = study.forecast[study.forecast["table"] == table]
    shown = curves.assign(log_loss=curves["log_loss"].clip(_LOWEST_LOSS).replace(np.inf, np.nan))

    ax, handles = style.axes(ax), {}
    for name, own, look in by_classifier(shown):
        ax.fill_between(own["rows"], own["lower"], own["upper"], color=look["color"], alpha=0.09, linewidth=0)
        handles[name] = ax.loglog(own["rows"], own["log_loss"], markersize=3.5, **look)[0]
    ax.vlines(ahead["rows"], ahead["lower"], ahead["upper"], color=style.OURS, linewidth=1)
    handles["forecast"] = ax.plot(ahead["rows"], ahead["log_loss"], "o", color=style.OURS, mfc="white", markersize=4)[0]

    lowest = min([shown["log_loss"].min(), *ahead["log_loss"]])
    ceiling = _ABOVE_BASE_RATE * curves.loc[curves["classifier"] == BASE_RATE, "log_loss"].min()
    highest = min(shown.loc[shown["classifier"] != BASE_RATE, "log_loss"].max(), ceiling)
    ax.set_ylim(lowest / 1.8, 1.3 * max(highest, lowest))
    ax.set_xlim(curves["rows"].min() / 1.2, 1.3 * max([*curves["rows"], *ahead["rows"]]))
    _plain_log_ticks(ax.xaxis)
    _plain_log_ticks(ax.yaxis)
    style.key(ax, handles.values(), handles)
    return style.label(ax, x=f"training rows of {style.short(table, 28)}" if table else "training rows", y="log loss")


def plot_forest(
    study: "Study", classifier: str = ALONE, rival: str = PLUG_IN, rows: int | None = None, *, ax: Axes | None = None
) -> Axes:
    """A classifier's log loss over a rival's on each table, and on a typical one, with 90% intervals.

    ``rows`` is a training size. By default the smallest and the largest that most tables reach are both drawn.
    """
    each = _of_pair(study.table_differences, classifier, rival)
    shared = [size for size in study.shared_sizes if size in set(each["rows"])] or sorted(each["rows"])
    sizes = sorted({*shared[:1], *shared[-1:]}) if rows is None else [rows]
    if not each["rows"].isin(sizes).any():
        raise InputError(
            f"rows must be a size at which both were fitted, {each['rows'].unique().tolist()}, not {rows!r}."
        )
    names = study.data["table"].tolist()
    together = _of_pair(study.differences, classifier, rival).query("tables > 1").assign(place=len(names))
    points = pd.concat([each.assign(place=each["table"].map(names.index)), together])
    points = points[points["rows"].isin(sizes)]

    ax, handles = style.axes(ax), []
    for turn, size in enumerate(sizes):
        own, colour = points[points["rows"] == size], (style.OURS, style.ORANGE)[turn]
        places = own["place"] + 0.34 * (turn - (len(sizes) - 1) / 2)
        ax.hlines(places, own["lower"], own["upper"], color=colour, linewidth=1.1)
        handles.append(_markers(ax, own["ratio"], places, own["failed"] > 0, colour, style.class_marker(turn)))
    low = max(points["lower"].min(), points["ratio"].min() / _BEYOND_ESTIMATES)
    high = min(points["upper"].max(), points["ratio"].max() * _BEYOND_ESTIMATES)
    style.name_rows(ax, [*names, "a typical table"] if len(together) else names, 20, _ratio_name(classifier, rival))
    ax.set(xscale="log", xlim=(min(low, 1) / 1.1, max(high, 1) * 1.1))
    ax.axvspan(*study.equivalent_ratios, color=style.PALE, linewidth=0, zorder=0)
    style.reference(ax, 1)
    _plain_log_ticks(ax.xaxis, most=4)
    if len(together):
        ax.axhline(len(names) - 0.5, color=style.PALE, linewidth=0.8)
    style.key(ax, handles, (f"{size:,} rows" for size in sizes), handlelength=1)
    return ax


def plot_gain(study: "Study", classifier: str = ALONE, rival: str = PLUG_IN, *, ax: Axes | None = None) -> Axes:
    """A classifier's log loss over a rival's, against the training rows for each of the plug-in fit's parameters.

    There is a line for each table. A hollow point leaves out fits that failed, and is missing if nearly all did.
    """
    points, ax = _of_pair(study.table_differences, classifier, rival), style.axes(ax)
    names, handles = study.data["table"].tolist(), []
    few = len(names) <= style.MOST_IN_LEGEND
    for number, name in enumerate(names):
        own = points[points["table"] == name]
        colour, marker = (style.class_colour(number), style.class_marker(number)) if few else (style.OURS, "o")
        ax.loglog(own["rows_per_parameter"], own["ratio"], color=colour, linewidth=1.1, alpha=1 if few else 0.3)
        handles.append(_markers(ax, own["rows_per_parameter"], own["ratio"], own["failed"] > 0, colour, marker))
    ax.axhspan(*study.equivalent_ratios, color=style.PALE, linewidth=0, zorder=0)
    ax.axhline(1, color=style.INK, linewidth=0.8, zorder=1)
    _plain_log_ticks(ax.xaxis)
    _plain_log_ticks(ax.yaxis)
    if few:
        style.key(ax, handles, names, handlelength=1)
    return style.label(ax, x="training rows for each parameter", y=_ratio_name(classifier, rival))


def _of_pair(differences: pd.DataFrame, classifier: str, rival: str) -> pd.DataFrame:
    require_choice("classifier", classifier, differences["classifier"].unique())
    own = differences[differences["classifier"] == classifier]
    require_choice(f"The rival of {classifier!r}", rival, own["rival"].unique())
    return own[own["rival"] == rival].dropna(subset="ratio")


def _ratio_name(classifier: str, rival: str) -> str:
    first, second = (style.short(on_page(name), 19) for name in (classifier, rival))
    return f"{first} ÷ {second}"


def _markers(ax: Axes, x: Any, y: Any, hollow: Any, colour: str, marker: str) -> Line2D:
    """Draw the points, and give their symbol for a key."""
    ax.scatter(x, y, 15, np.where(hollow, "white", colour), marker=marker, edgecolors=colour, linewidths=0.9, zorder=3)
    return Line2D([], [], color=colour, marker=marker, markersize=4, linewidth=1.1)


def _plain_log_ticks(axis: Axis, most: int = 6) -> None:
    """Tick a log axis at the finest round numbers of which there are at most ``most``, without exponents."""
    low, high = axis.get_view_interval()
    choices = [LogLocator(subs=subs, numticks=99) for subs in ((1, 2, 5), (1, 3), (1,))] + [LogLocator(numticks=most)]
    for locator in [MaxNLocator(most - 1, steps=[1, 2, 5, 10])] if high < 5 * low else choices:
        ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
        if len(ticks) <= most:
            break
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
