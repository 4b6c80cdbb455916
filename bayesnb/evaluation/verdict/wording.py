"""Numbers in sentences, with no more digits than they support."""

from collections.abc import Iterable

import numpy as np


def figure(value: float) -> str:
    """A number whose error is not known.

    >>> [figure(value) for value in (0.04567, -0.000012, 123.4, np.inf)]
    ['0.046', '0.000', '123', 'infinite']
    """
    if np.isinf(value):
        return "infinite"
    return f"{value:z,.{3 if abs(value) < 1 else 2 if abs(value) < 100 else 0}f}"


def decimals(margin: float) -> int:
    """The places that show a margin of error to one digit, or to two if it starts with 1 or 2; at most four."""
    return int(np.clip(np.ceil(-np.log10(margin / 3)), 0, 4)) if 0 < margin < np.inf else 3


def supported(value: float, lower: float, upper: float, percent: bool = False) -> str:
    """``value`` to the digits that an interval supports.

    >>> supported(0.12345, 0.08, 0.17), supported(0.12345, 0.11, 0.14), supported(0.9712, 0.92, 0.99, percent=True)
    ('0.12', '0.123', '97%')
    """
    if not np.isfinite(value):
        return "undefined" if np.isnan(value) else "-" * (value < 0) + "infinite"
    places = decimals((upper - lower) / 2)
    return f"{value:z.{max(places - 2, 0)}%}" if percent else f"{value:z,.{places}f}"


def with_interval(value: float, lower: float, upper: float, percent: bool = False) -> str:
    """
    >>> with_interval(0.12345, 0.0812, 0.1689)
    '0.12 (0.08 to 0.17)'
    """
    middle, low, high = (supported(each, lower, upper, percent) for each in (value, lower, upper))
    return f"{middle} ({low} to {high})" if np.isfinite([lower, upper]).all() else middle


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
