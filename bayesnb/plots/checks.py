"""Plots of one model's checks: predictive checks, and the sampler's chains.

``chains`` are the (chains, draws) values of one parameter.
"""

from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from bayesnb.core.arrays import Floats, positions
from bayesnb.plots import style

if TYPE_CHECKING:
    from bayesnb.evaluation.checks.replicates import Histogram

_MOST_LEVELS = 8  # More names do not fit a small figure.
_CHAIN_COLOURS = ["#332288", "#44aa99", "#ddcc77", "#cc6677"]
_TRACED = 500  # Draws in a trace, which is about its width in pixels.


def plot_histogram(histogram: "Histogram", classes: np.ndarray, ax: Axes) -> None:
    """One class's observed rows, in its colour, behind the range of those that the model simulates."""
    low, median, high = histogram.simulated
    width = np.diff(histogram.edges)
    middle = histogram.edges[:-1] + width / 2
    # The bars are drawn as one shape, which is much quicker than a shape for each.
    outline = np.column_stack([middle - 0.45 * width, middle + 0.45 * width]).ravel()
    heights = np.column_stack([histogram.observed, np.zeros(len(middle))]).ravel()[:-1]
    ax.stairs(heights, outline, fill=True, color=style.class_colour(*positions([histogram.label], classes)), alpha=0.65)
    style.few_ticks(ax, 4, 3, percent="y")
    if histogram.levels is None:
        ax.fill_between(middle, low, high, color=style.INK, alpha=0.15, linewidth=0, zorder=2)
        ax.plot(middle, median, color=style.INK, linewidth=1.2)
    else:
        ax.errorbar(middle, median, [median - low, high - median], fmt="o", color=style.INK, markersize=3)
        step = ceil(len(middle) / _MOST_LEVELS)
        room = 40 // len(middle[::step])
        ax.set_xticks(middle[::step], [style.short(level, room) for level in histogram.levels[::step]])
        style.literal(*ax.get_xticklabels())
    style.label(ax, title=style.short(histogram.label), x=style.short(histogram.feature, 40), y="rows")


def plot_trace(chains: Floats, diverging: Any, ax: Axes) -> None:
    """Evenly spaced draws of each chain, and every divergence."""
    shown = np.arange(0, chains.shape[1], ceil(chains.shape[1] / _TRACED))
    ax.set_prop_cycle(color=_CHAIN_COLOURS)
    ax.plot(shown, chains[:, shown].T, linewidth=0.35, alpha=0.8)
    if np.any(diverging):
        places = np.flatnonzero(diverging.any(axis=0))
        ax.plot(places, np.full(len(places), 0.04), "|", color="black", transform=ax.get_xaxis_transform())
    style.label(style.few_ticks(ax, 2, 2), x="draw")


def plot_ranks(chains: Floats, sample_size: float, ax: Axes) -> None:
    """Each chain's share of draws in each tenth of the ranks, beside the 99% range for their effective number."""
    tenth = np.searchsorted(np.quantile(chains, np.arange(1, 10) / 10), chains)
    # Chains that disagree have few effective draws, and must not widen their own band without limit.
    independent = np.clip(np.nan_to_num(sample_size), 400, chains.size)
    reach = ndtri(0.995) * np.sqrt(0.1 * 0.9 * (len(chains) - 1) / independent)
    ax.axhspan(max(0.1 - reach, 0), 0.1 + reach, color=style.PALE, alpha=0.6, linewidth=0)
    ax.set_prop_cycle(color=_CHAIN_COLOURS)
    for own in tenth:
        ax.plot(np.arange(0.05, 1, 0.1), np.bincount(own, minlength=10) / len(own), linewidth=1)
    ax.margins(y=0.25)
    style.label(style.few_ticks(ax, 2, 2, percent="xy"), x="rank among all chains")


def plot_energy(energy: Floats, ax: Axes) -> None:
    """The distribution of the (chains, draws) ``energy``, beside that of its changes from one draw to the next."""
    ax.set_prop_cycle(color=_CHAIN_COLOURS)
    lines = ax.plot(*_outline(energy - energy.mean(axis=1, keepdims=True)), *_outline(np.diff(energy)))
    style.key(ax, lines, ["all draws", "one step"])
    style.label(style.few_ticks(ax, 4, 0), x="energy, about its mean").spines["left"].set_visible(False)


def _outline(values: Floats) -> tuple[Floats, Floats]:
    """A smoothed histogram of all but the furthest values."""
    low, high = np.quantile(values, [0.001, 0.999])
    height, edges = np.histogram(values, 80, (low, high), density=True)
    return (edges[:-1] + edges[1:]) / 2, gaussian_filter1d(height, 2.5)
