"""A forest plot of a score in each site or subgroup."""

from matplotlib.axes import Axes

from bayesnb.core.errors import InputError, require_choice
from bayesnb.evaluation import Assessment
from bayesnb.plots import style

MOST_SUBGROUPS = 30  # The largest. More do not fit on a screen.
_REFERENCES = {"auc": 0.5, "calibration_slope": 1.0, "calibration_intercept": 0.0}
_SHARES = ("accuracy", "observed", "sensitivity", "specificity")


def plot_subgroups(findings: Assessment, measure: str = "auc", *, ax: Axes | None = None) -> Axes:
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
    if measure in _REFERENCES:
        ax.axvline(_REFERENCES[measure], color=style.GREY, linewidth=0.8, zorder=1)
    style.few_ticks(ax, 4, 0, percent="x" if measure in _SHARES else "")
    style.name_rows(ax, table.index, 18)
    return style.label(ax, x=name)
