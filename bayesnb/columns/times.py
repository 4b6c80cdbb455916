"""Dates and durations. As numbers, both are in days; a date's are counted from 1 January 1970."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

DAY_FIRST = "day first"
MONTH_FIRST = "month first"
MINUTES_FIRST = "minutes first"

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DAY = r"\d\d?(st|nd|rd|th)?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[+-]\d\d:?(\d\d)?)?"
_VERSION = r"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d$)"  # 1.2.10 is no date, though 01.02.10 and 1.2.2010 are.
_IN_FIGURES = re.compile(_VERSION + r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b")
_CALENDAR = (
    rf"\d{{4}}[-/.](\d\d?|{_MONTH})[-/.]\d\d?|{_IN_FIGURES.pattern}"
    rf"|{_DAY}[-./ ]*{_MONTH}[-,/ ]*(\d{{4}}|\d\d)|{_MONTH} {_DAY},? \d{{4}}"
    rf"|(19|20)\d\d[-/](0[1-9]|1[0-2])|({_MONTH}[- ]|\d\d?/)(19|20)\d\d"
)
_DATE = re.compile(rf"({_WEEKDAY})?({_CALENDAR})([t, ]+{_TIME})?|{_TIME}", re.IGNORECASE)
# As a stopwatch, pandas and Python write them; then ISO 8601's form, and "1h 30m".
_ON_A_CLOCK = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")
_IN_WORDS = re.compile(r"P(?=.*T\d)[\d.DTHMS]+|(\d+ ?(d|days?|h|hours?|m|min|minutes?|s|sec|seconds?) ?)+")
_NAMED_DATE = re.compile(r"(?<![a-z])[dD]ate(?![a-z])|(?<=[a-z])Date(?![a-z])|(?<![A-Z])DATE(?![A-Z])")


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell))


def is_duration(cell: str) -> bool:
    return bool(_ON_A_CLOCK.fullmatch(cell) or _IN_WORDS.fullmatch(cell))


def is_named_date(name: str) -> bool:
    return bool(_NAMED_DATE.search(name))


def are_serial_dates(values: np.ndarray) -> bool:
    """Whether all the numbers could be dates: days since 1900, as in a spreadsheet, or numbers like 20240131."""
    return bool(np.all(((values > 20_000) & (values < 80_000)) | ((values > 19e6) & (values < 21e6))))


def are_recent_days(values: np.ndarray) -> bool:
    """Whether, as days since 1900, they span a few years between 2000 and 2040. Salaries of that size vary more."""
    return bool(values.min() > 36_500 and values.max() < 51_200 and 5 < np.ptp(values) < 2_000 and len(values) >= 10)


def order_of_dates(cells: Collection[str]) -> str:
    """Whether 01/02/2024 has its day or its month first, if some cell shows that; otherwise nothing."""
    for found in filter(None, map(_IN_FIGURES.match, cells)):
        if int(found[1]) > 12 or found[2] == ".":
            return DAY_FIRST
        if int(found[3]) > 12:
            return MONTH_FIRST
    return ""


def order_of_durations(cells: Collection[str]) -> str:
    """How to read 59:10. Beside a cell such as 1:02:03 it is minutes and seconds, and otherwise hours and minutes."""
    return MINUTES_FIRST if {1, 2} <= {cell.count(":") for cell in cells} else ""


def days_of_iso_dates(cells: Collection[str]) -> dict[str, float]:
    """The day of each cell that is written year first. pandas parses those far faster together than one by one."""
    dates = pd.Series([cell for cell in cells if cell[4:5] == "-"], dtype=object)
    days = in_days(pd.to_datetime(dates, format="ISO8601", errors="coerce", utc=True))
    return {date: day for date, day in zip(dates, days.tolist(), strict=True) if not np.isnan(day)}


def days_of_date(cell: str, order: str) -> float:
    figures = _IN_FIGURES.match(cell)
    if figures and not order and figures[1] != figures[3]:
        raise ValueError(f"{cell!r} may have its day or its month first. Write dates as year-month-day")
    try:
        moment = pd.to_datetime([cell], format="mixed", dayfirst=bool(figures) and order == DAY_FIRST, utc=True)
    except (ValueError, OverflowError):
        moment = None
    if moment is None or not is_date(cell):
        raise ValueError(f"{cell[:40]!r} is not a date. Write it as year-month-day, or leave it empty")
    days = float(in_days(pd.Series(moment))[0])
    return days % 1 if re.fullmatch(_TIME, cell, re.IGNORECASE) else days  # pandas dates a bare time today.


def days_of_duration(cell: str, order: str) -> float:
    if clock := _ON_A_CLOCK.fullmatch(cell):
        days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups(default="0"))
        if clock[4] is None and order == MINUTES_FIRST:
            return days + (hours * 60 + minutes) / 86_400
        return days + (hours * 3600 + minutes * 60 + seconds) / 86_400
    if not is_duration(cell):
        raise ValueError(f"{cell[:40]!r} is not a duration. Write it as hours:minutes:seconds, or leave it empty")
    return pd.Timedelta(re.sub(r"d\b", "D", cell)).total_seconds() / 86_400


def in_days(moments: pd.Series) -> np.ndarray:
    """A series of pandas dates or durations as numbers of days."""
    if moments.dtype.kind == "M":
        moments = moments - pd.Timestamp(0, tz=moments.dt.tz and "UTC")
    return (moments / pd.Timedelta(days=1)).to_numpy(dtype=np.float64, na_value=np.nan)
