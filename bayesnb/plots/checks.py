"""The checks of one model, drawn: predictive checks, prior sensitivity and the reliability of leave-one-out."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnb.core.labels import positions
from bayesnb.evaluation.checks.leave_one_out import LeaveOneOut
from bayesnb.evaluation.checks.replicates import Histogram
from bayesnb.evaluation.checks.sensitivity import Sensitivity
from bayesnb.plots import style

_MOST_CLASSES, _MOST_LEVELS = 8, 8


def plot_histogram(histogram: Histogram, code: int, ax: Axes) -> None:
    """One class's observed rows, in its colour, behind the range of those that the model simulates."""
    edges = histogram.edges
    (low, median, high) = histogram.simulated
    middle = (edges[:-1] + edges[1:]) / 2
    width = np.diff(edges)
    outline = np.column_stack([middle - 0.45 * width, middle + 0.45 * width]).ravel()
    heights = np.column_stack([histogram.observed, np.zeros(len(middle))]).ravel()[:-1]
    ax.stairs(heights, outline, fill=True, color=style.class_colour(code), alpha=0.65)  # Bars, as one shape.
    style.few_ticks(ax, 4, 3, percent="y")
    if histogram.levels is None:
        ax.fill_between(middle, low, high, color=style.INK, alpha=0.15, linewidth=0, zorder=2)
        ax.plot(middle, median, color=style.INK, linewidth=1.2)
    else:
        ax.errorbar(middle, median, [median - low, high - median], fmt="o", color=style.INK, markersize=3)
        step = -(-len(middle) // _MOST_LEVELS)
        room = 40 // len(middle[::step])
        ax.set_xticks(middle[::step], [style.short(level, room) for level in histogram.levels[::step]])
        style.literal(*ax.get_xticklabels())
    style.label(ax, title=style.short(histogram.label), x=style.short(histogram.feature, 40), y="rows")


def plot_prior_ranges(ranges: pd.DataFrame, classes: np.ndarray, ax: Axes) -> None:
    """One feature's central 50% and 90%, under the prior and in the classes that stray furthest beyond it."""
    observed = ranges[ranges["source"] == "observed"].nlargest(_MOST_CLASSES, "beyond_prior").sort_index()
    rows = pd.concat([ranges[ranges["source"] == "prior"], observed])
    colours = [style.GREY, *map(style.class_colour, positions(observed["label"], classes))]
    place = range(len(rows))
    ax.axvspan(rows["lowest"].iloc[0], rows["highest"].iloc[0], color=style.PALE, alpha=0.4, linewidth=0)
    ax.hlines(place, rows["lowest"], rows["highest"], colors=colours, linewidth=1.2)
    ax.hlines(place, rows["lower"], rows["upper"], colors=colours, linewidth=5)
    style.few_ticks(ax, 3, 0)
    style.name_rows(ax, ["(prior)", *observed["label"]], 16)
    style.label(ax, x=style.short(ranges["feature"].iloc[0], 32))


def plot_sensitivity(sensitivity: Sensitivity, ax: Axes) -> None:
    """Each parameter's sensitivity to the prior against that to the likelihood, or ranked if that is unknown."""
    table = sensitivity.parameters
    known = table["likelihood"].notna().all()
    across = table["likelihood"] if known else pd.Series(np.arange(1, len(table) + 1))
    kinds = list(table.groupby("variable").groups.items())
    shades = (style.INK, style.GREY, style.PINK, style.SKY)
    dots = [
        ax.scatter(across[rows], table["prior"][rows], s=12, color=shades[i % 4], marker=style.class_marker(i), lw=0)
        for i, (_, rows) in enumerate(kinds)
    ]
    ax.axhline(sensitivity.threshold, color=style.RED, linewidth=0.9, linestyle="--")
    ax.set(xlim=(0, None), ylim=(0, 1.15 * max(table["prior"].max(), 1.5 * sensitivity.threshold)))
    style.key(style.few_ticks(ax, 4, 3), dots, [name for name, _ in kinds], handlelength=0.8)
    style.label(
        ax, x="sensitivity to the likelihood" if known else "parameters, in order", y="sensitivity to the prior"
    )


def plot_pareto_k(left_out: LeaveOneOut, ax: Axes) -> None:
    """An infinite k is drawn at the top."""
    k = left_out.pareto_k
    k = np.where(np.isfinite(k), k, np.max(k, where=np.isfinite(k), initial=1.0))
    for code in np.unique(left_out.codes):
        own = left_out.codes == code
        colour = style.class_colour(code)
        many = len(k) > 500  # Thousands of vector markers would outweigh the rest of the page.
        ax.scatter(
            left_out.rows[own], k[own], s=8, color=colour, marker=style.class_marker(code), lw=0, rasterized=many
        )
    ax.axhline(left_out.threshold, color=style.RED, linewidth=0.9, linestyle="--")
    style.label(style.few_ticks(ax, 4, 3), x="position of the row", y="Pareto k")
