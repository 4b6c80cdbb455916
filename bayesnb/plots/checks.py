"""Plots of one model's checks: predictive checks, prior sensitivity, leave-one-out, and the sampler's chains.

The ``draws`` of chains are (chains, draws, parameters), and each parameter has one of the ``axes``.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from bayesnb.core.arrays import Floats
from bayesnb.core.labels import positions
from bayesnb.plots import style

if TYPE_CHECKING:
    from bayesnb.evaluation.checks.leave_one_out import LeaveOneOut
    from bayesnb.evaluation.checks.prior import Sensitivity
    from bayesnb.evaluation.checks.replicates import Histogram

_MOST_CLASSES, _MOST_LEVELS = 8, 8  # More names do not fit a small figure.
_CHAIN_COLOURS = ["#332288", "#44aa99", "#ddcc77", "#cc6677"]
_TRACED = 500  # Draws in a trace, which is about its width in pixels.
_THRESHOLD: dict[str, Any] = {"color": style.RED, "linewidth": 0.9, "linestyle": "--"}


def plot_histogram(histogram: "Histogram", code: int, ax: Axes) -> None:
    """One class's observed rows, in its colour, behind the range of those that the model simulates."""
    low, median, high = histogram.simulated
    width = np.diff(histogram.edges)
    middle = histogram.edges[:-1] + width / 2
    # The bars are drawn as one shape, which is much quicker than a shape for each.
    outline = np.column_stack([middle - 0.45 * width, middle + 0.45 * width]).ravel()
    heights = np.column_stack([histogram.observed, np.zeros(len(middle))]).ravel()[:-1]
    ax.stairs(heights, outline, fill=True, color=style.class_colour(code), alpha=0.65)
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
    """One feature's central 50% and 90%, under the prior and in the classes with the most rows beyond it."""
    observed = ranges[ranges["source"] == "observed"].nlargest(_MOST_CLASSES, "beyond_prior").sort_index()
    rows = pd.concat([ranges[ranges["source"] == "prior"], observed])
    colours = [style.GREY, *map(style.class_colour, positions(observed["label"], classes))]
    quantiles = rows.loc[:, "lowest":"highest"].to_numpy()
    ax.axvspan(*quantiles[0, [0, -1]], color=style.PALE, alpha=0.4, linewidth=0)
    style.quantile_bars(ax, quantiles, colours)
    style.name_rows(ax, ["(prior)", *observed["label"]], 16, style.short(ranges["feature"].iloc[0], 32), ticks=3)


def plot_sensitivity(sensitivity: "Sensitivity", ax: Axes) -> None:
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
    ax.axhline(sensitivity.threshold, **_THRESHOLD)
    ax.set(xlim=(0, None), ylim=(0, 1.15 * max(table["prior"].max(), 1.5 * sensitivity.threshold)))
    style.key(style.few_ticks(ax, 4, 3), dots, [name for name, _ in kinds], handlelength=0.8)
    style.label(
        ax, x="sensitivity to the likelihood" if known else "parameters, in order", y="sensitivity to the prior"
    )


def plot_pareto_k(left_out: "LeaveOneOut", ax: Axes) -> None:
    """Each row's Pareto k. An infinite one is drawn at the top."""
    k = left_out.pareto_k
    k = np.where(np.isfinite(k), k, np.max(k, where=np.isfinite(k), initial=1.0))
    many = len(k) > 500  # Thousands of vector markers would outweigh the rest of the page.
    for code in np.unique(left_out.codes):
        own = left_out.codes == code
        ax.scatter(left_out.rows[own], k[own], s=8, lw=0, rasterized=many, **style.class_style(code))
    ax.axhline(left_out.threshold, **_THRESHOLD)
    style.label(style.few_ticks(ax, 4, 3), x="position of the row", y="Pareto k")


def plot_traces(draws: Floats, diverging: Any, axes: Sequence[Axes]) -> None:
    """Evenly spaced draws of a long chain, and every divergence."""
    shown = np.arange(0, draws.shape[1], -(-draws.shape[1] // _TRACED))
    for ax, chains in zip(axes, np.moveaxis(draws, -1, 0), strict=True):
        for number, chain in enumerate(chains):
            ax.plot(shown, chain[shown], color=_CHAIN_COLOURS[number % 4], linewidth=0.35, alpha=0.8)
        if diverging is not None and diverging.any():
            places = np.unique(np.nonzero(diverging)[1])
            ax.plot(places, np.full(len(places), 0.04), "|", color="black", transform=ax.get_xaxis_transform())
        style.few_ticks(ax, 2, 2)
    style.label(axes[-1], x="draw")


def plot_ranks(draws: Floats, sample_sizes: Floats, axes: Sequence[Axes]) -> None:
    """Each chain's share of draws in each tenth of the ranks, beside the 99% range for their effective number."""
    count = len(draws)
    edges = np.linspace(0, 1, 11)
    for ax, chains, effective in zip(axes, np.moveaxis(draws, -1, 0), sample_sizes, strict=True):
        tenth = np.searchsorted(np.quantile(chains, edges[1:-1]), chains)
        # Chains that disagree have few effective draws, and must not widen their own band without limit.
        independent = np.clip(np.nan_to_num(effective), min(400, chains.size), chains.size) / count
        reach = ndtri(0.995) * np.sqrt(0.1 * 0.9 * (1 - 1 / count) / independent)
        ax.axhspan(max(0.1 - reach, 0), 0.1 + reach, color=style.PALE, alpha=0.6, linewidth=0)
        for number, own in enumerate(tenth):
            shares = np.bincount(own, minlength=10) / len(own)
            ax.plot(edges[1:] - 0.05, shares, color=_CHAIN_COLOURS[number % 4], linewidth=1)
        ax.margins(y=0.25)
        style.few_ticks(ax, 2, 2, percent="xy")
    style.label(axes[-1], x="rank among all chains")


def plot_posteriors(draws: Floats, axes: Sequence[Axes]) -> None:
    """Each parameter's density, with its median and central 90%."""
    for ax, values in zip(axes, draws.reshape(-1, draws.shape[-1]).T, strict=True):
        lower, median, upper = np.quantile(values, [0.05, 0.5, 0.95])
        ax.fill_between(*_outline(values), color=_CHAIN_COLOURS[0], alpha=0.25, linewidth=0)
        ax.plot([lower, upper], [0, 0], color=style.INK, linewidth=2)
        ax.plot(median, 0, "o", color=style.INK, markerfacecolor="white")
        _without_heights(ax)
    style.label(axes[-1], x="value")


def plot_energy(energy: Floats, ax: Axes) -> None:
    """The distribution of the (chains, draws) ``energy``, beside that of its changes from one draw to the next."""
    kinds = (energy - energy.mean(axis=1, keepdims=True), np.diff(energy))
    lines = [ax.plot(*_outline(e.ravel()), color=colour)[0] for e, colour in zip(kinds, _CHAIN_COLOURS, strict=False)]
    style.legend(ax, lines, ["all draws", "one step"], loc="upper right")
    _without_heights(ax)
    style.label(ax, x="energy, about its mean")


def _outline(values: Floats) -> tuple[Floats, Floats]:
    """A smoothed histogram of all but the furthest values."""
    low, high = np.quantile(values, [0.001, 0.999])
    height, edges = np.histogram(values, 80, (low, high), density=True)
    return (edges[:-1] + edges[1:]) / 2, gaussian_filter1d(height, 2.5)


def _without_heights(ax: Axes) -> None:
    style.few_ticks(ax, 4, 0)
    ax.spines["left"].set_visible(False)
