"""Figures in the report's style, made and saved without pyplot and without changing Matplotlib's settings.

Every figure is about as wide as a phone. A page sets them side by side where there is room, so that their text
never shrinks.
"""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from bayesnb.files.writing import atomic
from bayesnb.plots import style

WIDTH = 3.6  # Inches.
_LOOK: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": style.GREY,
    "axes.linewidth": 0.6,
    "axes.labelcolor": style.INK,
    "text.color": style.INK,
    "xtick.color": style.GREY,
    "ytick.color": style.GREY,
    "xtick.labelcolor": style.INK,
    "ytick.labelcolor": style.INK,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.0,
    "lines.markersize": 5,
    "svg.fonttype": "none",  # Text stays text: small, searchable, and set in whatever script the reader has.
    "svg.hashsalt": "bayesnb",  # With no date either, the same figure is the same bytes.
    "pdf.fonttype": 42,
}
_DOTS = {".svg": 100, ".png": 150, ".pdf": 300}  # An inch. In a vector format, only of maps and traces.
_UNDATED: dict[str, Any] = {".svg": {"Date": None, "Creator": None, "Type": None}, ".pdf": {"CreationDate": None}}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _LOOK]):
        yield


def draw(
    plot: Callable[..., Any], *arguments: Any, height: float = 2.8, title: str | None = None, **options: Any
) -> Figure:
    """A figure of ``plot(*arguments, ax=…)``."""
    with _styled():
        figure = Figure((WIDTH, height), layout="constrained")
        plot(*arguments, ax=(ax := figure.subplots()), **options)
        style.label(ax, title=title)
    return figure


def draw_stacked(plot: Callable[..., Any], *arguments: Any, titles: list[str]) -> Figure:
    """A figure of ``plot(*arguments, axes=…)``, with a panel for each title."""
    with _styled():
        figure = Figure((WIDTH, 0.3 + 1.15 * len(titles)), layout="constrained")
        plot(*arguments, axes=(axes := list(figure.subplots(len(titles), squeeze=False)[:, 0])))
        for ax, title in zip(axes, titles, strict=True):
            style.label(ax, title=style.short(title, 44))
    return figure


def rendered(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    with _styled(), warnings.catch_warnings():
        if suffix == ".svg":  # The viewer's fonts set its text, so glyphs that ours lack are no loss.
            warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure.savefig(buffer, format=suffix[1:], dpi=_DOTS[suffix], metadata=_UNDATED.get(suffix))
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    """In the format of the path's suffix."""
    with atomic(path) as draft:
        draft.write_bytes(rendered(figure, path.suffix))


def data_url(figure: Figure) -> str:
    """As an image, an SVG can run no script, fetch nothing, and share no identifier with its neighbours."""
    return "data:image/svg+xml;base64," + base64.b64encode(rendered(figure, ".svg")).decode()
