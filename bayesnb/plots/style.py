"""What the plots share: colours that colour-blind readers can tell apart, axes, legends, and users' names as text."""

from collections.abc import Collection, Iterable
from functools import cache
from math import ceil
from os.path import commonprefix
from string import digits
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator

from bayesnb.core.text import short, width
from bayesnb.core.wording import ALONE, BAYESIAN, LOGISTIC, PLUG_IN, REGULARISED

INK, GREY, PALE = "#1f2933", "#7b8794", "#dfe3e8"
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
# Okabe and Ito's palette without its pale yellow, and then three of Tol's colours.
_CLASS_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, "#444444", "#882255", "#999933", "#332288")
_MARKERS = "o^sDvPX<>p*"  # Eleven, so that colour and marker together repeat only after 110 classes.
OURS = "#332288"
_CLASSIFIERS = {BAYESIAN: OURS, ALONE: "#88ccee", PLUG_IN: "#cc6677", REGULARISED: "#999933", LOGISTIC: "#44aa99"}
_OTHER_CLASSIFIERS = ("#aa4499", "#117733", "#882255", GREY)  # With the above, Tol's muted scheme.
_DASHES = ("-", "--", "-.", ":")
_WIDE_SCRIPTS = ("Noto Sans CJK", "Source Han Sans", "PingFang", "Microsoft YaHei", "WenQuanYi", "Arial Unicode")
MOST_IN_LEGEND = 10
_KEY_ROOM = 52  # The letters that fit in one row of a legend.


def class_colour(code: int) -> str:
    """``code`` is the class's position among the sorted labels, so its colour is the same in every figure."""
    return _CLASS_COLOURS[code % len(_CLASS_COLOURS)]


def class_marker(code: int) -> str:
    return _MARKERS[code % len(_MARKERS)]


def class_style(code: int) -> dict[str, Any]:
    return {"color": class_colour(code), "marker": class_marker(code)}


def classifier_style(name: str, position: int) -> dict[str, Any]:
    """Dashes and markers differ as well as colours, so that the lines can be told apart when printed in grey."""
    colour = _CLASSIFIERS.get(name, _OTHER_CLASSIFIERS[position % len(_OTHER_CLASSIFIERS)]) if position else OURS
    return {"color": colour, "linestyle": _DASHES[position % len(_DASHES)], "marker": class_marker(position)}


def axes(ax: Axes | None) -> Axes:
    """The caller's axes, or else those of a new pyplot figure, which a notebook will show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def distinct(names: Iterable[object], most: int) -> list[str]:
    """Shorten names. Those that would then read alike lose the start that they share instead.

    >>> distinct(["level of factor A in the blood", "level of factor B in the blood", "age"], 16)
    ['…A in the blood', '…B in the blood', 'age']
    """
    full = [str(name) for name in names]
    cut = [short(name, most) for name in full]
    for position, text in enumerate(list(cut)):
        alike = {name for name in full if short(name, most) == text}
        if len(alike) > 1:
            shared = commonprefix(list(alike)).rstrip(digits)  # noqa: RUF071  These are no paths.
            cut[position] = short(f"…{full[position][len(shared) :]}", most)
    return cut


def literal(*texts: Text) -> None:
    """Keep ``$x^$`` from being read as mathematics, and find a font for scripts that the default lacks."""
    for text in texts:
        text.set(parse_math=False, usetex=False)
        if not text.get_text().isascii():
            text.set_fontfamily([*text.get_fontfamily(), *_wide_fonts()])


@cache
def _wide_fonts() -> list[str]:
    return sorted({font.name for font in font_manager.fontManager.ttflist if font.name.startswith(_WIDE_SCRIPTS)})[:1]


def label(ax: Axes, title: str | None = None, x: str | None = None, y: str | None = None) -> Axes:
    setters = ((ax.set_title, title), (ax.set_xlabel, x), (ax.set_ylabel, y))
    literal(*(set_text(words) for set_text, words in setters if words is not None))
    return ax


def name_rows(ax: Axes, names: Iterable[object], most: int, x: str, ticks: int = 4, percent: str = "") -> Axes:
    """Finish a dot or bar chart: name its rows 0, 1, 2… from the top down, in ``most`` letters, and label ``x``."""
    shown = distinct(names, most)
    few_ticks(ax, ticks, 0, percent).set_yticks(range(len(shown)), shown)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    literal(*ax.get_yticklabels())
    return label(ax, x=x)


def reference(ax: Axes, x: float) -> None:
    """Draw a vertical line at the value that means no effect."""
    ax.axvline(x, color=INK, linewidth=0.8, zorder=1)


def key(ax: Axes, handles: Collection[Any], names: Iterable[object], handlelength: float = 2.0) -> None:
    """Put a legend above the plot, where it hides no data, in as few rows as will fit."""
    shown = distinct(names, 21 if len(handles) <= 8 else 12)
    if not shown:
        return
    rows = ceil(len(shown) / max(1, _KEY_ROOM // (max(map(width, shown)) + 3 + handlelength)))
    legend = ax.legend(
        handles,
        ["name"] * len(shown),  # The names are set afterwards, because Matplotlib hides any that starts with "_".
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=ceil(len(shown) / rows),
        frameon=False,
        borderaxespad=0.1,
        labelspacing=0.3,
        handletextpad=0.5,
        handlelength=handlelength,
    )
    for text, name in zip(legend.get_texts(), shown, strict=True):
        text.set_text(name)
        literal(text)
    legend.set_label(str(rows))


def key_rows(ax: Axes) -> int:
    """The number of rows in the ``key`` above a plot, for which its figure must leave room."""
    legend: Any = ax.get_legend()
    return int(legend.get_label()) if legend else 0


def class_key(ax: Axes, classes: Any, order: Any = None, **more: Any) -> None:
    """A ``key`` to the classes, unless they are too many to tell apart, and to ``more`` symbols by name.

    ``order`` has the same classes, as they are to be listed.
    """
    listed = list(classes if order is None else order) if len(classes) <= MOST_IN_LEGEND else []
    symbols = [Line2D([], [], ls="", markersize=4, **class_style(list(classes).index(name))) for name in listed]
    key(ax, [*symbols, *more.values()], [*listed, *more], handlelength=0.8)


def few_ticks(ax: Axes, x: int, y: int, percent: str = "") -> Axes:
    """Give each axis about so many intervals, or no ticks for 0. ``percent`` names the axes that hold shares."""
    for name, axis, count in (("x", ax.xaxis, x), ("y", ax.yaxis, y)):
        if not count:
            axis.set_ticks([])
            continue
        axis.set_major_locator(MaxNLocator(count + 1, steps=[1, 2, 2.5, 5, 10]))
        if name in percent:
            axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    return ax
