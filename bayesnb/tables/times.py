"""Dates and durations. As numbers, both are in days; a date's are counted from 1 January 1970.

A column has one format, which must fit every cell. It is a ``strftime`` format, "ISO8601", or one of ``_DURATIONS``.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

ISO = "ISO8601"
HOURS = "h:mm"  # The same cells could be minutes and seconds.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)"
_NAMED = _MONTH + r"[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th)?"
_VERSION = r"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d$)"  # 1.2.10 is no date, though 01.02.10 and 1.2.2010 are.
_DATE = re.compile(
    rf"({_WEEKDAY}[a-z]*\.?,? )?(\d{{4}}[-/.](\d\d?|{_NAMED})[-/.]\d\d?|{_VERSION}\d\d?[-/.]\d\d?[-/.](\d{{4}}|\d\d)"
    rf"|{_DAY}[-./ ]*{_NAMED}[-,/ ]*(\d{{4}}|\d\d)|{_NAMED} {_DAY},? \d{{4}}"
    rf"|(19|20)\d\d[-/](0[1-9]|1[0-2])|({_NAMED}[- ]|\d\d?/)(19|20)\d\d)([t:, ]+\d\d?:\d\d.{{0,25}})?",
    re.IGNORECASE,
)
# strftime has no durations of over a day. These are as a stopwatch, pandas and Python write them; then ISO 8601's
# form, and "1h 30m".
_DURATIONS = {
    "h:mm:ss": r"(-?\d+ days?,? \+?)?\d+:[0-5]\d:[0-5]\d(\.\d+)?",
    HOURS: r"\d+:[0-5]\d",
    "words": r"P([\d.]+D)?T([\d.]+[HMS])+|([\d.]+ ?(d|days?|h|hours?|m|min|minutes?|s|sec|seconds?) ?)+",
}
# The parts of a cell that can be only one field of a format, in the order in which they are replaced. A zone such
# as "GMT+1" stays a literal, since it is an hour east to some programs and an hour west to others.
_FIELDS = {
    r"(?<!\d)\d\d?:\d\d(?=.*[ap]m)": "%I:%M",
    r"(?<!\d)\d\d?:\d\d": "%H:%M",
    r"(?<=%M):\d\d": ":%S",
    r"(?<=%S[.,])\d+": "%f",
    r"[ap]m\b": "%p",
    r"(%[MSfp] ?)(Z|[+-]\d\d:?\d\d)$": r"\1%z",
    rf"{_WEEKDAY}[a-z]+": "%A",
    _WEEKDAY: "%a",
    rf"{_MONTH}(?![a-z])": "%b",
    rf"{_MONTH}[a-z]+": "%B",
    r"\d{4}": "%Y",
    r"Q[1-4]": "Q%q",
}
_ORDERS = ("", "dmy", "mdy", "ymd", "ym", "my")  # The orders of a date's fields that are in use anywhere.


def is_date(cell: str) -> bool:
    """Whether a cell has the shape of a date, in any format."""
    return bool(_DATE.fullmatch(cell))


def is_duration(cell: str) -> bool:
    """Whether a cell has the shape of a duration, in any format."""
    return bool(re.fullmatch("|".join(_DURATIONS.values()), cell))


def order_of(format: str) -> str:
    """The order of a format's year, month and day. It is empty for a duration or a time of day.

    >>> order_of("%d %b %Y, %H:%M"), order_of("%M:%S")
    ('dmy', '')
    """
    return "ymd" if format == ISO else re.sub("[bBq]", "m", "".join(re.findall("%([dmbBqyY])", format))).lower()


def guessed_formats(cell: str) -> Iterator[str]:
    """The formats in which a cell may be written.

    >>> list(guessed_formats("01/02/2024 9:30"))
    ['%d/%m/%Y %H:%M', '%m/%d/%Y %H:%M']
    """
    if re.match(r"\d{4}-\d\d-\d", cell):
        yield ISO
    yield from (name for name, pattern in _DURATIONS.items() if re.fullmatch(pattern, cell))
    for pattern, field in _FIELDS.items():
        cell = re.sub(pattern, field, cell, count=1, flags=re.IGNORECASE)
    known = order_of(cell)
    for order in _ORDERS:
        format = cell
        for field in re.sub(f"[{known} ]", "", order):
            format = re.sub(r"(?<![\d%])\d\d?(?!\d)", f"%{field}", format, count=1)
        is_whole = not re.search(r"\d", format.partition("%M")[0])  # After the time, a zone such as GMT+1 may remain.
        if is_whole and order_of(format) == order and (len(order) == 3 or ("%Y" if order else "%p") in format):
            yield format


def days(cells: Sequence[str], format: str) -> np.ndarray:
    """The cells as numbers of days, with NaN for each that the format does not fit."""
    texts = pd.Series(cells, dtype=object)
    if format in _DURATIONS:
        texts = texts.where(texts.str.fullmatch(_DURATIONS[format]).astype(bool)) + ":00" * (format == HOURS)
        # pandas reads "0.5h" rightly, but takes ISO 8601's "PT0.5H" for five hours.
        plain = texts.str.lower().str.replace(r"^p|t(?=\d)", "", regex=True).str.replace(r"d(?!a)", "D", regex=True)
        return in_days(pd.to_timedelta(plain, errors="coerce"))
    if "%q" in format:  # strftime has no quarters, so each becomes its first month.
        texts = texts.str.replace(r"(?<=Q)[1-4]", lambda quarter: str(3 * int(quarter[0]) - 2), regex=True)
    with suppress(ValueError, re.error):  # Not a format at all.
        found = in_days(pd.to_datetime(texts, format=format.replace("%q", "%m"), errors="coerce", utc=True))
        return found if order_of(format) else found % 1
    return np.full(len(texts), np.nan)


def in_days(moments: pd.Series) -> np.ndarray:
    """A series of pandas dates or durations as numbers of days."""
    if moments.dtype.kind == "M":
        moments = moments - pd.Timestamp(0, tz=moments.dt.tz and "UTC")
    return (moments / pd.Timedelta(days=1)).to_numpy(dtype=np.float64, na_value=np.nan)
