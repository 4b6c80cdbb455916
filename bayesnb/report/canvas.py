"""Figures in the report's style, made and saved without pyplot and without changing Matplotlib's settings.

Every figure is about as wide as a phone. A page sets them side by side where there is room, so that their text
never shrinks. Margins are estimated from the lengths of the labels: a layout engine would draw each figure twice to
measure them, in a font that a browser will not use.
"""

import base64
import io
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from bayesnb.core.errors import ignoring
from bayesnb.plots import style

WIDTH = 3.6  # Inches, as are the sizes below.
_LETTER, _CAPITAL, _LINE = 0.064, 0.018, 0.17  # A letter's width, what a capital adds to it, and a line's height.
_LOOK: Any = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titley": 1.0,  # A fixed place saves Matplotlib from searching for one.
    "axes.formatter.useoffset": False,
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
    "svg.hashsalt": "bayesnb",  # With this, and no date, the same figure gives the same bytes.
    "pdf.fonttype": 42,
}
_DOTS = {".svg": 100, ".png": 150, ".pdf": 300}  # Per inch. In a vector format, this affects only images.
_UNDATED: dict[str, Any] = {".svg": {"Date": None, "Creator": None, "Type": None}, ".pdf": {"CreationDate": None}}


def styled() -> AbstractContextManager[None]:
    """Apply the report's style, unless it is applied already. That is slow, so many figures should share one block."""
    return matplotlib.style.context([] if matplotlib.rcParams["svg.hashsalt"] == "bayesnb" else ["default", _LOOK])


def draw(
    plot: Callable[..., Any], *arguments: Any, height: float = 2.3, title: str | None = None, **options: Any
) -> Figure:
    """A figure of ``plot(*arguments, ax=…)``, whose axes are ``height`` inches high without their labels."""
    with styled():
        figure = Figure((WIDTH, height))
        ax = figure.add_subplot()
        plot(*arguments, ax=ax, **options)
        style.label(ax, title=title)
        _lay_out(figure, [ax], height)
    return figure


def draw_stacked(plot: Callable[..., Any], panels: dict[str, tuple[Any, ...]]) -> Figure:
    """A figure with a panel of ``plot(*arguments, ax)`` for each {title: arguments}, one above another."""
    with styled():
        figure = Figure()
        for ax, (title, arguments) in zip(
            figure.subplots(len(panels), squeeze=False).flat, panels.items(), strict=True
        ):
            plot(*arguments, ax)
            style.label(ax, title=style.short(title, 42), x=None if ax is figure.axes[-1] else "")
        _lay_out(figure, figure.axes, 0.62)
    return figure


def _lay_out(figure: Figure, axes: list[Axes], height: float) -> None:
    """Size the figure for panels of this height, one above another, and for what stands around them."""
    ticks = [text for ax in axes for text in _tick_labels(ax.yaxis)]
    widest = max(
        (_LETTER * style.width(text) + _CAPITAL * sum(c.isupper() or c in "%mw" for c in text) for text in ticks),
        default=0,
    )
    left = max(widest + 0.19 + _LINE * bool(axes[0].get_ylabel()), 0.2)
    titled = any(ax.get_title("left") or ax.yaxis.get_major_formatter().get_offset() for ax in axes)
    top = 0.08 + _LINE * max(titled, style.key_rows(axes[0]))  # A title is on the left, and a key on the right.
    bottom = 0.42
    spacing = 0.46
    whole = top + bottom + len(axes) * (height + spacing) - spacing
    figure.set_size_inches(WIDTH, whole)
    if len(figure.axes) > len(axes):  # A colour bar.
        figure.set_layout_engine("tight", pad=0.4)
        return
    figure.subplots_adjust(left / WIDTH, bottom / whole, 1 - 0.2 / WIDTH, 1 - top / whole, hspace=spacing / height)
    for ax in axes:  # With their places fixed, the labels need not measure the ticks.
        ax.xaxis.set_label_coords(0.5, -0.23 / height)
        ax.yaxis.set_label_coords(-(widest + 0.17) / (WIDTH - left - 0.2), 0.5)


def _tick_labels(axis: Axis) -> list[str]:
    """The labels that the ticks will have, found without making the ticks, which is slow."""
    return axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))


def rendered(figure: Figure, suffix: str) -> bytes:
    """The figure as a file's bytes. The viewer's fonts set an SVG's text, so glyphs that ours lack are no loss."""
    buffer, missing_glyphs = io.BytesIO(), "Glyph .* missing from font|Matplotlib currently does not support"
    with styled(), ignoring(missing_glyphs) if suffix == ".svg" else nullcontext():
        figure.savefig(buffer, format=suffix[1:], dpi=_DOTS[suffix], metadata=_UNDATED.get(suffix))
    return buffer.getvalue()


def data_url(figure: Figure) -> str:
    """The figure as the source of an ``img``. There an SVG can run no script, fetch nothing, and share no
    identifier with its neighbours."""
    image = rendered(figure, ".svg").replace(b"'DejaVu Sans'", b"system-ui")  # The page's own font.
    return "data:image/svg+xml;base64," + base64.b64encode(image).decode()
