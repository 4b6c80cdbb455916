"""Numbers in sentences, with no more digits than they support."""

from collections.abc import Iterable

import numpy as np

_MOST_PLACES = 6


def figure(value: float) -> str:
    """A number whose error is not known.

    >>> [figure(value) for value in (0.04567, -0.000012, 123.4, np.inf)]
    ['0.046', '0.000', '123', 'infinite']
    """
    if np.isinf(value):
        return "infinite"
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:z.3f}" if abs(value) < 1 else f"{value:.2f}"


def decimals(margin: float) -> int:
    """The places that show a margin of error to one digit, or to two if it starts with 1 or 2; at most four."""
    return int(np.clip(np.ceil(-np.log10(margin / 3)), 0, 4)) if 0 < margin < np.inf else 3


def supported(value: float, lower: float, upper: float, percent: bool = False, null: float | None = None) -> str:
    """``value`` to the digits that an interval supports, and to enough that neither end reads as the ``null`` value.

    >>> supported(0.12345, 0.08, 0.17), supported(0.12345, 0.11, 0.14), supported(0.9712, 0.92, 0.99, percent=True)
    ('0.12', '0.123', '97%')
    >>> supported(-0.004, -1.1, -0.004, null=0)
    '-0.004'
    """
    if not np.isfinite(value):
        return {np.inf: "infinite", -np.inf: "-infinite"}.get(value, "undefined")
    places = decimals((upper - lower) / 2)
    if null is not None:
        while places < _MOST_PLACES and any(end != null and round(end, places) == null for end in (lower, upper)):
            places += 1
    return f"{value:z.{max(places - 2, 0)}%}" if percent else f"{value:z,.{places}f}"


def with_interval(value: float, lower: float, upper: float, percent: bool = False, null: float | None = None) -> str:
    """
    >>> with_interval(0.12345, 0.0812, 0.1689)
    '0.12 (0.08 to 0.17)'
    """
    middle, low, high = (supported(each, lower, upper, percent, null) for each in (value, lower, upper))
    return f"{middle} ({low} to {high})" if np.isfinite([lower, upper]).all() else middle


def percentages(*shares: float) -> list[str]:
    """To the same places: none, or as many as it takes for a rare share to read as neither 0% nor 100%.

    >>> percentages(0.214, 0.07), percentages(0.031, 0.012), percentages(0.997, 0.5)
    (['21%', '7%'], ['3.1%', '1.2%'], ['99.7%', '50.0%'])
    """
    nearest = min((min(share, 1 - share) for share in shares if 0 < share < 1), default=0.5)
    places = int(np.digitize(nearest, [0.03, 0.001]))
    return [f"{share:.{places}%}" for share in shares]


def rounded_down(count: float) -> str:
    """An estimated count to two digits, so that "at least" stays true.

    >>> rounded_down(1087.3), rounded_down(409)
    ('1,000', '400')
    """
    step = 10 ** max(len(str(int(count))) - 2, 0)
    return f"{int(count) // step * step:,}"


def in_words(items: Iterable[object]) -> str:
    """
    >>> in_words("abc"), in_words("a")
    ('a, b and c', 'a')
    """
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
