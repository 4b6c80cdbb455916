"""Colours that colour-blind readers can tell apart, and users' names set as plain text."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

from bayesnb.evaluation.cross_validation import BAYESIAN, GAUSSIAN, LOGISTIC, PLUG_IN, REGULARISED

INK, GREY, PALE = "#1f2933", "#7b8794", "#dfe3e8"
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
_CLASS_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, "#444444")  # Okabe and Ito's, without their pale yellow.
_MARKERS = "o^sDvPX<>p*"  # Eleven, so that colour and marker together repeat only after 77 classes.
_CLASSIFIERS = {
    BAYESIAN: "#332288",
    PLUG_IN: "#cc6677",
    REGULARISED: "#999933",
    LOGISTIC: "#44aa99",
    GAUSSIAN: "#88ccee",
}
_OTHER_CLASSIFIERS = ("#aa4499", "#117733", "#882255", GREY)  # With the above, Tol's muted scheme.
_DASHES = ("-", "--", "-.", ":")
_WIDE_SCRIPTS = ("Noto Sans CJK", "Source Han Sans", "PingFang", "Microsoft YaHei", "WenQuanYi", "Arial Unicode")
MOST_IN_LEGEND = 10


def class_colour(code: int) -> str:
    """By the class's position among the sorted labels, so that it is the same in every figure."""
    return _CLASS_COLOURS[code % len(_CLASS_COLOURS)]


def class_marker(code: int) -> str:
    return _MARKERS[code % len(_MARKERS)]


def classifier_style(name: str, position: int) -> dict[str, Any]:
    """Dashes and markers differ too, for print in grey."""
    colour = _CLASSIFIERS.get(name, _OTHER_CLASSIFIERS[position % len(_OTHER_CLASSIFIERS)])
    return {"color": colour, "linestyle": _DASHES[position % len(_DASHES)], "marker": class_marker(position)}


def axes(ax: Axes | None) -> Axes:
    """The caller's axes. Only without them is pyplot asked for a figure, so that a notebook shows it."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def short(name: object, most: int = 28) -> str:
    """A name that fits a plot, without the control characters that SVG cannot hold.

    >>> short("a\\tvery long name of a column", 12)
    'a very…olumn'
    """
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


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


def name_rows(ax: Axes, names: Iterable[object], most: int = 28) -> None:
    """Name the rows 0, 1, 2… of a dot or bar chart, from the top down."""
    shown = [short(name, most) for name in names]
    ax.set_yticks(range(len(shown)), shown)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    literal(*ax.get_yticklabels())


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[object], **placing: Any) -> None:
    """Names are set afterwards, because Matplotlib hides those that start with an underscore."""
    texts = ax.legend(handles, ["name"] * len(handles), **placing).get_texts()
    for text, name in zip(texts, names, strict=True):
        text.set_text(short(name))
    literal(*texts)


def class_legend(ax: Axes, classes: Sequence[Any], **placing: Any) -> None:
    if len(classes) <= MOST_IN_LEGEND:
        styles = [{"color": class_colour(k), "marker": class_marker(k)} for k in range(len(classes))]
        handles = [Line2D([], [], linestyle="", markersize=4, **style) for style in styles]  # type: ignore[arg-type]
        legend(ax, handles, (short(name, 16) for name in classes), handletextpad=0.1, **placing)


def percent() -> FuncFormatter:
    return FuncFormatter(lambda share, _: f"{100 * share:g}%")
