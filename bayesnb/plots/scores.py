"""Plots that compare scores: between classifiers, row by row, and among subgroups."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bayesnb.core.errors import InputError, require_choice
from bayesnb.core.wording import BASE_RATE, BAYESIAN, MEASURES, NULL_VALUES, SHARES, on_page
from bayesnb.plots import style

if TYPE_CHECKING:
    from bayesnb.evaluation.assessment import Assessment
    from bayesnb.evaluation.comparison import Comparison

MOST_SUBGROUPS = 30  # Only the largest are drawn, since more do not fit on a screen.
_MOST_POINTS = 600  # More would hide each other, and slow the page.
_FAR = 3.0  # A gain beyond this, and beyond three times the nearest interval, is written and not drawn.


def plot_differences(comparison: "Comparison", measure: str = "log_loss", *, ax: Axes | None = None) -> Axes:
    """The Bayesian classifier's gain over each rival in ``"log_loss"``, ``"brier"`` or ``"accuracy"``.

    A gain lies to the right whatever the measure, and is filled in where the 95% interval establishes it. The base
    rate is left out, since its distance would hide all the others.
    """
    require_choice("measure", measure, comparison.differences["measure"].unique())
    table = comparison.differences.query("measure == @measure")
    ax = style.axes(ax)
    table = table[table["rival"].isin(comparison.rivals) & (table["rival"] != BASE_RATE)]
    gains = table[["difference", "lower", "upper"]].to_numpy() * (1 if measure == "accuracy" else -1)
    furthest = max(_FAR, 3 * np.nanmin(np.abs(gains).max(axis=1), initial=np.inf))
    for position, ((gain, *ends), outcome) in enumerate(zip(gains, table["outcome"], strict=True)):
        colour = {"better": style.BLUE, "worse": style.RED}.get(outcome, style.GREY)
        if np.isfinite(gain) and abs(gain) <= furthest:
            ax.plot(ends, [position, position], color=colour, linewidth=1.6)
            ax.plot(gain, position, "o", color=colour, markerfacecolor="white" if outcome == "no gain" else colour)
        else:
            middle = ax.get_yaxis_transform()
            ax.text(
                0.5,
                position,
                _off_the_scale(gain),
                c=colour,
                ha="center",
                va="center",
                transform=middle,
                backgroundcolor="white",
            )
    style.reference(ax, 0)
    return style.name_rows(ax, table["rival"].map(on_page), 28, f"gain in {MEASURES[measure]}", ticks=2)


def _off_the_scale(gain: float) -> str:
    if np.isnan(gain):
        return "both infinite"
    size = "infinite" if np.isinf(gain) else f"{abs(gain):,.0f}"
    return f"gain: {size} →" if gain > 0 else f"← loss: {size}"


def plot_probabilities(comparison: "Comparison", *, ax: Axes | None = None) -> Axes:
    """Each held-out row's probability of its own class: Bayesian, with its 90% interval, against plug-in.

    With many rows, only those whose two probabilities differ most are drawn.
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
        x, look = rows[plug_in], style.class_style(k)
        ax.vlines(x, rows["lower"], rows["upper"], color=look["color"], alpha=0.35, linewidth=0.8, zorder=0.5)
        ax.scatter(x, rows[BAYESIAN], s=14, linewidths=0, **look)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    style.class_key(style.few_ticks(ax, 4, 4), comparison.model.classes_, comparison.classes["label"])
    return style.label(ax, x=f"{plug_in} probability of the true class", y="Bayesian probability")


def plot_subgroups(findings: "Assessment", measure: str = "auc", *, ax: Axes | None = None) -> Axes:
    """A ``measure`` of ``subgroups``, with its 95% intervals. ``"observed"`` has the mean predicted risk beside it."""
    table = findings.subgroups
    if not len(table):
        raise InputError("There are no subgroups to draw. Pass by, and labelled rows, to compare or assess.")
    require_choice("measure", measure, [name.removesuffix("_lower") for name in table if name.endswith("_lower")])
    table = table[table["rows"].rank(method="first", ascending=False) <= MOST_SUBGROUPS]
    ax = style.axes(ax)
    places = range(len(table))
    ax.hlines(places, table[f"{measure}_lower"], table[f"{measure}_upper"], color=style.OURS, linewidth=1.4)
    dots = ax.plot(table[measure], places, "o", color=style.OURS, markersize=4.5)
    name = "AUC" if measure == "auc" else measure.replace("_", " ")
    if measure == "observed":
        dots += ax.plot(table["mean_risk"], places, "D", color=style.RED, markerfacecolor="none", markersize=4.5)
        style.key(ax, dots, ["observed", "predicted"], handlelength=0.8)
        ax.set_xlim(left=0)
        name = f"share of {style.short(findings.positive, 24)}"
    if measure in NULL_VALUES:
        style.reference(ax, NULL_VALUES[measure])
    return style.name_rows(ax, table.index, 18, name, percent="x" if measure in SHARES else "")
