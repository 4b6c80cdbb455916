"""Convert a column's raw cells to values, a batch at a time, and count the cells that were not taken as written."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.columns import times
from bayesnb.columns.column import NUMERIC_GAPS, TRUTH, CellError, Column, Declared, cleaned
from bayesnb.columns.numbers import bare_floats, is_number, is_sign, parse, unit_key
from bayesnb.columns.survey import gaps_of_text
from bayesnb.core.errors import counted, listed, warn
from bayesnb.core.labels import SPREADSHEET_ERRORS
from bayesnb.core.table import Name

# pandas' own type for text, stated so that a chunk of nothing but gaps has it too.
_STRING = pd.Series([""]).dtype
_ANSWERS = TRUTH | {"yes": True, "no": False, "y": True, "n": False, "1": True, "0": False}


@dataclass
class Converter:
    """Converts the batches of one column, and remembers what to warn of after the last."""

    name: Name
    column: Column
    declared: Declared | None = None
    missing: tuple[str, ...] = ()  # The user's own spellings of a gap. One that is a number matches by value.
    gaps: frozenset[str] | None = None  # Replaces the usual spellings of a gap in a column of strings.
    matched: set[str] = field(default_factory=set)  # Those of `missing` that some cell held.
    limits: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    _were_bare: bool = True  # Whether the last batch held only digits, decimal marks and gaps.
    _days: dict[str, float] = field(default_factory=dict)  # The batch's ISO dates, converted in one step.

    def convert(self, cells: np.ndarray) -> Any:
        """The cells' values as an array for a data frame, or a `CellError` for the first bad one."""
        if self.column.holds == "number":
            return self._numbers(cells)
        if self.column.holds == "boolean":
            return pd.array(self._each_distinct(cells, self._boolean), dtype="boolean")
        return pd.array(self._each_distinct(cells, self._string), dtype=_STRING)

    def is_bare(self, decimal: str) -> bool:
        """Whether a parser that knows only this decimal mark can be expected to read the column."""
        return self.column.holds == "number" and self._were_bare and self._decimal == decimal

    @property
    def plain_gaps(self) -> frozenset[str]:
        """The spellings of a gap that a fast parser may turn into NaN, because no warning needs to count them."""
        return (NUMERIC_GAPS - SPREADSHEET_ERRORS) | (self.matched - self._codes.keys())

    @property
    def _decimal(self) -> str:
        return self.column.decimal or "."

    @cached_property
    def _codes(self) -> dict[str, float]:
        amounts = {code: parse(code, self._decimal) or parse(code, ".") or parse(code, ",") for code in self.missing}
        return {code: amount.value for code, amount in amounts.items() if amount and amount[1:] == ("", False)}

    def _each_distinct(self, cells: np.ndarray, read: Callable[[Any, int], object], dtype: type = object) -> np.ndarray:
        """`read` of every cell, called once for each distinct one, with its count. Errors gain the row's position."""
        values = cells.tolist()
        known: dict[object, object] = {}
        for cell, count in Counter(values).items():
            try:
                known[cell] = read(cell, count)
            except ValueError as error:
                raise CellError(self.name, values.index(cell), str(error)) from None
        return np.fromiter(map(known.__getitem__, values), dtype=dtype, count=len(values))

    def _is_gap(self, text: str, count: int, gaps: Collection[str]) -> bool:
        codes = [text] if text in self.missing else []
        if self._codes and not codes and self.column.holds != "number":
            amount = parse(text, ".") or parse(text, ",")
            codes = [code for code, value in self._codes.items() if amount == (value, "", False)]
        self.matched.update(codes)
        if text in SPREADSHEET_ERRORS and text in gaps and not codes:
            self.errors[text] += count
        return bool(codes) or text in gaps

    @cached_property
    def _text_gaps(self) -> frozenset[str]:
        return gaps_of_text(self.declared).difference(self.column.not_gaps) if self.gaps is None else self.gaps

    def _string(self, cell: Any, count: int) -> Any:
        verbatim = isinstance(cell, str) and self.declared in ("text", "category")
        text = cell if verbatim else cleaned(cell)
        is_null = not text and not verbatim
        return np.nan if is_null or self._is_gap(text, count, self._text_gaps) else text

    def _boolean(self, cell: Any, count: int) -> bool | None:
        text = cleaned(cell)
        if text and text.lower() == self.column.tick:
            return True
        if self._is_gap(text, count, NUMERIC_GAPS):
            return False if self.column.tick else None
        if text.lower() not in _ANSWERS and not self.column.tick:
            raise ValueError(
                f"{text[:40]!r} is neither true nor false, as the column's other cells are. Mend it, or declare it "
                "a gap with --missing. When fitting, --text reads the column as categories"
            )
        return _ANSWERS.get(text.lower(), True)

    def _numbers(self, cells: np.ndarray) -> np.ndarray:
        values = bare_floats(cells, self.plain_gaps, self._decimal)
        self._were_bare = values is not None
        if values is None:
            if self.column.kind == "date":
                dates = sorted(set(map(cleaned, cells.tolist())))
                self._days = times.days_of_iso_dates(dates)
                # If the new dates show whether the day or the month comes first, that overrides the training rows.
                self.column = replace(self.column, order=times.order_of_dates(dates) or self.column.order)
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
        text = cleaned(cell)
        column = self.column
        if self._is_gap(text, count, NUMERIC_GAPS):
            return np.nan
        if text in self._days:
            return self._days[text]
        # A column that the file declares as numbers always has a decimal point.
        amount = parse(cell, "." if self.declared == "number" else self._decimal, column.grouped)
        if column.kind in ("date", "duration") and (amount is None or amount.unit):
            days_of = times.days_of_date if column.kind == "date" else times.days_of_duration
            return days_of(text, column.order)
        if amount is None and is_number(cell):
            raise ValueError(
                f"{text!r} does not fit a column whose decimal mark is {self._decimal!r}. Mend it, or name "
                "the file's mark with --decimal point or --decimal comma; the other then separates thousands"
            )
        if amount is None:
            raise ValueError(
                f"{text[:40]!r} is not a number. Mend it, or declare it a gap with --missing. When fitting, "
                "--text reads the column as categories and --drop leaves it out"
            )
        if amount.unit and not self._allows(amount.unit):
            expected = f"the column in {column.unit!r}" if column.unit else "the column's other numbers have no unit"
            raise ValueError(
                f"{text!r} is in {amount.unit!r}, and {expected}. Write it as they are. When fitting, --text reads "
                "the column as categories"
            )
        if amount.is_limit:
            self.limits[text] += count
        return amount.value

    def _allows(self, unit: str) -> bool:
        """Whether a cell may have this unit. In a column with none, it may be a currency, %, or as in "Mass (g)"."""
        if self.column.unit:
            return unit_key(unit) == unit_key(self.column.unit)
        return is_sign(unit) or unit_key(unit) in map(unit_key, re.split(r"[\s_,()\[\]]", str(self.name))[1:])


def warn_of_cells(converters: Iterable[Converter]) -> None:
    """Say, once the last batch has been read, which cells were not taken as written."""
    for converter in converters:
        if errors := converter.errors:
            cells = counted(errors.total(), "cell")
            warn(f"Column {converter.name!r} has a spreadsheet's error, read as a gap, in {cells}: {listed(errors)}.")
        if limits := converter.limits:
            cells = counted(limits.total(), "cell")
            warn(f"Column {converter.name!r} has a limit, read as the limit itself, in {cells}: {listed(limits)}.")
