"""Convert a column's raw cells to values, a batch at a time, and count the cells that were not taken as written."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.errors import counted, listed, warn
from bayesnb.core.labels import SPREADSHEET_ERRORS
from bayesnb.core.table import Name
from bayesnb.tables import times
from bayesnb.tables.column import (
    NUMERIC_GAPS,
    TRUTH,
    CellError,
    Column,
    Declared,
    cleaned,
    gaps_of_text,
    is_stored_number,
)
from bayesnb.tables.numbers import CURRENCY, bare_floats, is_number, parse, parse_either

TICKS = {"x", "✓", "✔", "☑", "☒", "√", "checked", "ticked"}
# pandas' own type for text, stated so that a chunk of nothing but gaps has it too.
_STRING = pd.Series([""]).dtype
_ANSWERS = TRUTH | {"yes": True, "no": False, "y": True, "n": False, "1": True, "0": False} | dict.fromkeys(TICKS, True)


@dataclass
class Converter:
    """Converts the batches of one column, and remembers what to warn of after the last."""

    name: Name
    column: Column
    declared: Declared | None = None
    is_new: bool = False  # Whether these are new rows for a model, whose unit they may leave out.
    gaps: frozenset[str] | None = None  # Replaces the usual spellings of a gap in a column of strings.
    matched: set[str] = field(default_factory=set)  # Those of the user's spellings of a gap that some cell held.
    limits: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    _were_bare: bool = True  # Whether the last batch held only digits, decimal marks and gaps.
    _days: dict[str, float] = field(default_factory=dict)  # The batch's times, converted in one step.

    def convert(self, cells: np.ndarray) -> Any:
        """The cells' values as an array for a data frame, or a `CellError` for the first bad one."""
        if self.column.holds == "number":
            return self._numbers(cells)
        if self.column.holds == "boolean":
            return pd.array(self._each_distinct(cells, self._boolean), dtype="boolean")
        return pd.array(self._each_distinct(cells, self._string), dtype=_STRING)

    def is_bare(self, mark: str) -> bool:
        """Whether a parser that knows only this decimal mark can be expected to read the column."""
        column = self.column
        return (
            column.holds == "number" and self._were_bare and column.mark == mark and not (column.unit or column.format)
        )

    @property
    def plain_gaps(self) -> frozenset[str]:
        """The spellings of a gap that a fast parser may turn into NaN, because no warning needs to count them."""
        return (NUMERIC_GAPS - SPREADSHEET_ERRORS) | (self.matched - self._codes.keys())

    @cached_property
    def _codes(self) -> dict[str, float]:
        """The user's spellings of a gap that are numbers."""
        amounts = {code: parse(code, self.column.mark) or parse_either(code) for code in self.column.missing}
        return {code: amount.value for code, amount in amounts.items() if amount and amount[1:] == ("", False)}

    def _each_distinct(self, cells: np.ndarray, read: Callable[[Any, int], object], dtype: type = object) -> np.ndarray:
        """`read` of every cell, called once for each distinct one, with its count. Errors gain the row's position."""
        values = cells.tolist()
        known: dict[object, object] = {}
        for cell, count in Counter(values).items():
            try:
                known[cell] = read(cell, count)
            except ValueError as error:
                raise CellError(self.name, values.index(cell), f"{cleaned(cell)[:40]!r} {error}") from None
        return np.fromiter(map(known.__getitem__, values), dtype=dtype, count=len(values))

    def _is_gap(self, text: str, count: int, gaps: Collection[str]) -> bool:
        amount = self._codes and (parse(text, self.column.mark) or parse_either(text))
        codes = [code for code in self.column.missing if code == text or amount == (self._codes.get(code), "", False)]
        self.matched.update(codes)
        if text in SPREADSHEET_ERRORS and text in gaps and not codes:
            self.errors[text] += count
        return bool(codes) or text in gaps

    def _string(self, cell: Any, count: int) -> Any:
        verbatim = isinstance(cell, str) and self.declared in ("text", "category")
        text = cell if verbatim else cleaned(cell)
        gaps = () if text in self.column.not_gaps else self.gaps or gaps_of_text(self.declared)
        return np.nan if not (text or verbatim) or self._is_gap(text, count, gaps) else text

    def _boolean(self, cell: Any, count: int) -> bool | None:
        """A tick box knows only its mark. Answers such as "no" are clear only beside a mark that means yes."""
        text, tick = cleaned(cell), self.column.tick
        if tick and text.lower() == tick:
            return True
        if self._is_gap(text, count, NUMERIC_GAPS):
            return False if tick else None
        if text.lower() in _ANSWERS and (not tick or _ANSWERS.get(tick) or self.declared == "boolean"):
            return _ANSWERS[text.lower()]
        known = f"{tick!r} nor blank, as in training" if tick else "true nor false, as the column's other cells are"
        raise ValueError(
            f"is neither {known}. Write it as one of those. When fitting, --text reads the column as categories, and "
            "--missing declares a gap"
        )

    def _numbers(self, cells: np.ndarray) -> np.ndarray:
        column = self.column
        is_plain = not (column.unit or column.format) or (cells.dtype != object and "%" not in column.format)
        values = bare_floats(cells, self.plain_gaps, column.mark) if is_plain else None
        self._were_bare = values is not None
        if values is None:
            if column.format:
                texts = list(set(map(cleaned, cells.tolist())))
                self._days = dict(zip(texts, times.days(texts, column.format).tolist(), strict=True))
            values = self._each_distinct(cells, self._number, float)
        for code, value in self._codes.items():
            if (coded := values == value).any():
                self.matched.add(code)
                values = np.where(coded, np.nan, values)
        if (infinite := np.isinf(values)).any():
            row = int(infinite.argmax())
            cause = f"{cleaned(cells[row])!r} is infinite. Mend it, or declare it a gap with --missing"
            raise CellError(self.name, row, cause)
        return values

    def _number(self, cell: Any, count: int) -> float:
        text, column = cleaned(cell), self.column
        if self._is_gap(text, count, NUMERIC_GAPS):
            return np.nan
        if not np.isnan(days := self._days.get(text, np.nan)):
            return days
        if is_stored_number(cell):
            return float(cell)
        if column.format:
            raise ValueError(f"does not fit the column's format, {column.format!r}. Mend it, or give --date-format")
        # A column that the file declares as numbers always has a decimal point.
        amount = parse(cell, "." if self.declared == "number" else column.mark, column.grouped)
        if amount is None and is_number(cell):
            raise ValueError(
                f"is ambiguous in a table whose decimal mark is {column.mark!r}. Mend it, or name the file's mark with "
                "--decimal point or --decimal comma; the other then separates thousands"
            )
        if amount is None:
            raise ValueError(
                "is not a number. Mend it, or declare it a gap with --missing. When fitting, --text reads the column "
                "as categories and --drop leaves it out"
            )
        if amount.unit != column.unit:
            self.require_unit(amount.unit)
        if amount.is_limit:
            self.limits[text] += count
        return amount.value

    def require_unit(self, unit: str) -> None:
        """Refuse a unit that is not the column's.

        New rows may leave out the unit. Where training had none, they may add a currency, or the unit in a name such as
        "Mass (g)". Neither holds for %, since 55 and 55% are different numbers.
        """
        own = self.column.unit
        is_implied = not own and (re.fullmatch(CURRENCY, unit) or unit in re.split(r"[\s_,()\[\]]", str(self.name))[1:])
        if unit != own and not (self.is_new and "%" not in (unit, own) and (not unit or is_implied)):
            given, expected = (f"in {each!r}" if each else "without a unit" for each in (unit, own))
            raise ValueError(f"is {given}, and the column {expected}. Write it as the column's other numbers are")


def warn_of_cells(converters: Iterable[Converter]) -> None:
    """Say, once the last batch has been read, which cells were not taken as written."""
    for each in converters:
        for cells, what in (
            (each.errors, "a spreadsheet's error, read as a gap"),
            (each.limits, "a limit, read as the limit itself"),
        ):
            if cells:
                warn(f"Column {each.name!r} has {what}, in {counted(cells.total(), 'cell')}: {listed(cells)}.")
