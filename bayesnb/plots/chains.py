"""The sampler's draws: traces, ranks, densities and energy. ``draws`` is (chains, draws, parameters) throughout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtri

from bayesnb.core.arrays import Floats
from bayesnb.plots import style

_CHAIN_COLOURS = ["#332288", "#44aa99", "#ddcc77", "#cc6677"]
_TRACED, _RANK_BINS = 500, 10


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


def plot_ranks(draws: Floats, worth: Floats, axes: Sequence[Axes]) -> None:
    """Each chain's share of draws in each tenth of the ranks, beside the 99% range for their effective number."""
    count = len(draws)
    edges = np.linspace(0, 1, _RANK_BINS + 1)
    for ax, chains, effective in zip(axes, np.moveaxis(draws, -1, 0), worth, strict=True):
        tenth = np.searchsorted(np.quantile(chains, edges[1:-1]), chains)
        # Chains that disagree have few effective draws, and must not widen their own band without limit.
        independent = np.clip(np.nan_to_num(effective), min(400, chains.size), chains.size) / count
        reach = ndtri(0.995) * np.sqrt(0.1 * 0.9 * (1 - 1 / count) / independent)
        ax.axhspan(max(0.1 - reach, 0), 0.1 + reach, color=style.PALE, alpha=0.6, linewidth=0)
        for number, own in enumerate(tenth):
            shares = np.bincount(own, minlength=_RANK_BINS) / len(own)
            ax.plot(edges[1:] - 0.05, shares, color=_CHAIN_COLOURS[number % 4], linewidth=1)
        ax.margins(y=0.25)
        style.few_ticks(ax, 2, 2, percent="xy")
    style.label(axes[-1], x="rank among all chains")


def plot_posteriors(draws: Floats, axes: Sequence[Axes]) -> None:
    for ax, values in zip(axes, draws.reshape(-1, draws.shape[-1]).T, strict=True):
        grid, height = _outline(values)
        lower, median, upper = np.quantile(values, [0.05, 0.5, 0.95])
        ax.fill_between(grid, height, color=_CHAIN_COLOURS[0], alpha=0.25, linewidth=0)
        ax.plot([lower, upper], [0, 0], color=style.INK, linewidth=2)
        ax.plot(median, 0, "o", color=style.INK, markerfacecolor="white")
        _without_heights(ax)
    style.label(axes[-1], x="value")


def plot_energy(energy: Floats, ax: Axes) -> None:
    """``energy`` is (chains, draws)."""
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
