"""ArviZ's trace, rank, posterior and energy plots, on axes of our own.

Left to itself ArviZ asks pyplot for a figure, which selects a backend for the whole process and makes a notebook
display it. Handing it a ``PlotCollection`` avoids both. It never sees users' names, which it would read as
mathematics.
"""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesnb.core.arrays import Floats
from bayesnb.plots import style

_CHAIN_COLOURS = ["#332288", "#44aa99", "#ddcc77", "#cc6677"]
_RANKED_DRAWS = 125
_BARE: Any = {"title": False}


def plot_traces(draws: Floats, diverging: Any, axes: Sequence[Axes]) -> None:
    """``draws`` is (chains, draws, parameters), with one of ``axes`` for each parameter."""
    tree = _tree(draws, diverging=diverging)
    lines = {"trace": {"width": 0.4, "alpha": 0.8, "rasterized": True}, "xlabel": False}
    arviz_plots.plot_trace(tree, plot_collection=_by_parameter(tree, axes, True), visuals=_BARE | lines)
    style.label(axes[-1], x="draw")


def plot_ranks(draws: Floats, axes: Sequence[Axes]) -> None:
    """The envelope is that of independent draws, so they are thinned."""
    tree = _tree(draws[:, :: max(1, draws.shape[1] // _RANKED_DRAWS)])
    later = "method" in signature(arviz_plots.plot_rank).parameters  # ArviZ 1 has other methods beside this one.
    options: dict[str, Any] = {"method": "envelope", "thin": False} if later else {}
    visuals = _BARE | {"ecdf_lines": {"width": 0.9}, "xlabel": False}
    collection = _by_parameter(tree, axes, True)
    arviz_plots.plot_rank(
        tree, plot_collection=collection, visuals=visuals, stats={"ecdf_pit": {"n_simulations": 200}}, **options
    )
    style.label(axes[-1], x="rank among all chains")


def plot_posteriors(draws: Floats, axes: Sequence[Axes]) -> None:
    """A parameter that never moves has no density, so then all are drawn as distribution functions."""
    tree, moving = _tree(draws), np.ptp(draws, axis=(0, 1)).all()
    visuals = _BARE | {"dist": {"color": _CHAIN_COLOURS[0]}, "point_estimate_text": False}
    summary: dict[str, Any] = {"ci_kind": "eti", "ci_prob": 0.9, "point_estimate": "median"}
    collection = _by_parameter(tree, axes, False)
    arviz_plots.plot_dist(
        tree, plot_collection=collection, kind="kde" if moving else "ecdf", visuals=visuals, **summary
    )
    style.label(axes[-1], x="value")


def plot_energy(energy: Floats, ax: Axes) -> None:
    """E-BFMI is in the report's table, so ArviZ's panel for it is left out."""
    tree, names = _tree(energy[..., None], energy=energy), ["marginal", "transition"]
    data = xr.Dataset({"Energy": ("energy", [0.0, 0.0])}, {"energy": names})
    collection = _collection(data, [ax], "column", ["energy"], aes={"color": ["energy"]}, color=_CHAIN_COLOURS[:2])
    visuals: Any = dict.fromkeys(("legend", "bfmi_points", "ref_line", "title", "ylabel"), False)
    arviz_plots.plot_energy(tree, plot_collection=collection, kind="kde", visuals=visuals)
    keys = [Line2D([], [], color=colour) for colour in _CHAIN_COLOURS[:2]]
    style.legend(ax, keys, ["all draws", "one step"], loc="upper right")
    style.label(ax, x="energy, about its mean")


def _tree(draws: Floats, **sample_stats: Any) -> xr.DataTree:
    dims = ("chain", "draw", "parameter")
    coords = {dim: np.arange(length) for dim, length in zip(dims, draws.shape, strict=True)}
    stats = xr.Dataset(
        {name: (dims[:2], values) for name, values in sample_stats.items()}, {d: coords[d] for d in dims[:2]}
    )
    return xr.DataTree.from_dict({"posterior": xr.Dataset({"value": (dims, draws)}, coords), "sample_stats": stats})


def _by_parameter(tree: xr.DataTree, axes: Sequence[Axes], by_chain: bool) -> Any:
    data = tree["posterior"].to_dataset()
    looks = {"aes": {"color": ["chain"], "overlay": ["chain"]}, "color": _CHAIN_COLOURS} if by_chain else {}
    return _collection(data, axes, "parameter", data["parameter"].to_numpy(), **looks)


def _collection(data: xr.Dataset, axes: Sequence[Axes], dim: str, names: Any, **looks: Any) -> Any:
    panels = {"figure": np.array(axes[0].figure, dtype=object), "plot": (dim, np.array(axes, dtype=object))}
    return arviz_plots.PlotCollection(
        data, xr.DataTree(xr.Dataset(panels, {dim: names})), backend="matplotlib", **looks
    )
