"""The rules that say what a column is, for the cells of a file and of a frame alike.

- A table has one decimal mark.
- A column is numbers only if every cell has the same prefix and suffix. If not, it is categories when it has few
  values, and otherwise is set aside.
- A column of times has one format, which must fit every cell.

Each rule reads all the cells that it is given, or a sample taken by value, so the order of the rows does not matter.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse, islice
from typing import Any, Literal, NamedTuple

import numpy as np

from bayesnb.core.errors import warn
from bayesnb.core.table import Name
from bayesnb.core.text import is_free_text, some_of
from bayesnb.tables import times
from bayesnb.tables.column import (
    ASSUMED,
    GAPS,
    NUMERIC_GAPS,
    TRUTH,
    CellError,
    Column,
    Declared,
    cleaned,
    gaps_of_text,
    is_stored_number,
)
from bayesnb.tables.identifiers import Key, are_codes_or_names, counting_rows, is_named_identifier, is_suggestive
from bayesnb.tables.numbers import OTHER_MARK, Amount, bare_floats, is_number, parse

# What a user can ask of a column: to be read as numbers, to be read as strings, or only to be kept.
Wanted = Literal["number", "string", "kept"]

_FEW = 10  # Distinct values: a list of categories is seldom longer, and a measurement seldom has fewer.
_ROWS_A_CATEGORY = 5  # More values than that are still few if they have so many rows each, on average.
_MOST_PROOFS = 20  # Of a decimal mark, from one column. A column of few values, such as "1,3" for two ticks, has fewer.
_FIGURES = re.compile(r"\W*\d[\d\W]*")  # Such as 109/79, 1:20 and 610.80-.
_TWO_WAYS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}(?![\d.,eE]).*")  # Its mark may be that of decimals or of thousands.
_HUNDREDS = re.compile(r"\D*[1-9]\d\d(?![\d.,]).*")


class Notation(NamedTuple):
    """What is known of how a whole table is written, apart from its cells. Each entry may be empty."""

    decimal: str = ""  # The user's.
    date_format: str = ""  # The user's.
    delimiter: str = ""


@dataclass
class Survey:
    """Some cells of a column, and what they show. Each finding is worked out when first asked for."""

    name: Name
    cells: np.ndarray
    declared: Declared | None = None
    missing: tuple[str, ...] = ()  # The user's own spellings of a gap.
    wanted: Wanted | None = None

    def column(self, mark: str, date_format: str) -> Column:
        """What the column is, in a table whose decimal mark is ``mark``."""
        wanted, declared = self.wanted, self.declared
        if wanted == "string":
            return self._of_strings()
        if not wanted and self._is_empty:
            return Column("empty")
        if declared == "date" or declared == "duration":
            return Column(declared, "number", named=bool(wanted))
        if (wanted or self._floats is None) and date_format and self._fits(date_format):
            return self._of_times(date_format)
        if not self._is_numeric(mark):
            if declared not in ("text", "category") and all(cleaned(cell).lower() in TRUTH for cell in self._values):
                return Column("flag", "boolean", named=wanted == "number")
            if declared != "category" and self._share(times.is_date) >= 0.8:
                return Column("date", "number", named=bool(wanted))
            if wanted == "number" or not (self._has_few_values or declared == "category"):
                # Unless numbers are wanted, a format that happens to fit does not make a date of "3/2000" or "A12".
                for format in self._formats(date_format):
                    if wanted == "number" or not times.order_of(format):
                        return self._of_times(format)
            if wanted != "number":
                return self._of_strings() if wanted else self._of_text(mark)
        if not wanted and self._is_named_identifier:
            return Column("identifier")
        return Column("measurement", "number", named=wanted == "number", unit=self._unit(mark))

    def identifies(self) -> bool:
        """Whether the column is an identifier, judged on its own."""
        return _with_row_numbers({0: self.column(".", "")}, {0: self}, others=True)[0].kind == "identifier"

    def _of_text(self, mark: str) -> Column:
        """What a column is if it has neither numbers nor times of one notation."""
        distinct, rows = len(self._values), self._values.total()
        is_open = self.declared != "category"  # A declared category stays one, unless it is clearly an identifier.
        has_figures = is_open and self._share(_is_figures) >= 0.5
        if self._is_named_identifier:
            return Column("identifier")
        if has_figures and not self._are_numerals:
            if distinct > max(_FEW, rows / _ROWS_A_CATEGORY):
                warn(f"The column {self.name!r} is set aside: {self._disorder}, or keep it with --text or a family.")
                return Column("mixed")
        elif (is_open or distinct == rows) and are_codes_or_names(self._sample, distinct, rows, self._is_free_text):
            return Column("identifier")
        # A few bands such as "<30" and "30-50" are plainly categories. Bare numbers in a file may hide a typing error.
        is_mostly_bare = not self.declared and 2 * len(self._numbers(mark, "")) > distinct
        if has_figures and (is_mostly_bare or (distinct > _FEW if self._are_numerals else not self._has_few_values)):
            warn(f"The column {self.name!r} is read as text: {self._disorder}, or confirm it with --text or a family.")
        return self._of_strings()

    def _of_times(self, format: str) -> Column:
        return Column("date" if times.order_of(format) else "duration", "number", named=bool(self.wanted))

    def _of_strings(self) -> Column:
        not_gaps = tuple(sorted(gap for gap in GAPS if gap and gap in self.counts))
        is_text = self.declared != "category" and self._is_free_text
        return Column("text" if is_text else "category", "string", self.wanted == "string", not_gaps=not_gaps)

    @property
    def _disorder(self) -> str:
        """Why the cells are not numbers of one notation, with cells that show it, and what to do."""
        if self._are_numerals:
            return "its whole numbers are stored as text. If they are amounts, use --numeric or pandas.to_numeric"
        examples: dict[str, str] = {}
        for text in self._texts:
            examples.setdefault(re.sub(r"-?\d+(\.\d+)?", "0", text), text)
        first, *others = examples.values()
        if others:
            return f"{first!r} and {others[0]!r} are not written alike. Write them in one way and one unit"
        if is_number(first):
            return f"cells such as {first!r} are not exact numbers with the table's decimal mark. Write them so"
        return (
            f"cells such as {first!r} are not one number. Split it into a column for each, or give their --date-format"
        )

    # The values

    @cached_property
    def counts(self) -> Counter[Any]:
        """How often each value occurs, leaving out the spellings of a gap in text."""
        counts: Counter[Any] = Counter()
        for cell, count in Counter(self.cells.tolist()).items():
            if isinstance(cell, str):
                counts[cell if self.declared in ("text", "category") else cleaned(cell)] += count
            elif cleaned(cell):
                counts[cell] += count
        for gap in (*gaps_of_text(self.declared), *self.missing):
            del counts[gap]
        return counts

    @cached_property
    def _values(self) -> Counter[Any]:
        """``counts``, also leaving out the spellings of a gap among numbers."""
        return Counter({cell: count for cell, count in self.counts.items() if cell not in NUMERIC_GAPS})

    @cached_property
    def _texts(self) -> list[str]:
        """The distinct values that were not stored as numbers, the commonest first."""
        return [cleaned(cell) for cell, _ in self._values.most_common() if not is_stored_number(cell)]

    @cached_property
    def _sample(self) -> list[str]:
        return some_of(list(map(cleaned, self._values)))

    def _share(self, test: Callable[[str], bool]) -> float:
        """The share of the distinct values that pass a test."""
        return sum(map(test, self._sample)) / max(len(self._sample), 1)

    @property
    def _is_empty(self) -> bool:
        if self._floats is not None:
            return bool(np.isnan(self._floats).all())
        return not (self.counts if self.declared in ("text", "category") else self._values)

    @property
    def _has_few_values(self) -> bool:
        return len(self._values) <= min(_FEW, self._values.total() / 2)

    @cached_property
    def _is_free_text(self) -> bool:
        return is_free_text(list(map(cleaned, self.counts)), self.counts.total())

    @property
    def _is_named_identifier(self) -> bool:
        if not is_suggestive(self.name):
            return False
        if self.whole_numbers is None:  # Amounts identify nothing, and nor does the "subject" of an email.
            is_prose = self._is_free_text and "name" not in str(self.name).lower()
            if is_prose or self._floats is not None or (self._share(is_number) == 1 and self.declared is None):
                return False
        coded = self._share(lambda text: any(map(str.isdigit, text))) == 1
        return is_named_identifier(self.name, len(self._values), self._values.total(), self.whole_numbers, coded)

    # Numbers

    @cached_property
    def _floats(self) -> np.ndarray | None:
        """The values, if all are bare numbers with a decimal point."""
        if self.declared in ("text", "category", "boolean"):
            return None
        return bare_floats(self.cells, NUMERIC_GAPS.union(self.missing))

    @cached_property
    def whole_numbers(self) -> np.ndarray | None:
        """The values without their gaps, if all are bare whole numbers."""
        values = np.zeros(0) if self._floats is None else self._floats[~np.isnan(self._floats)]
        return values if len(values) and np.all(np.isfinite(values) & (values == np.floor(values))) else None

    @cached_property
    def _amounts(self) -> dict[str, dict[Any, Amount]]:
        """Under each decimal mark, the values that are amounts. A sample first rules out a column of text."""
        cells = self._values if self.declared != "category" and self._share(is_number) >= 0.3 else ()
        return {mark: {cell: amount for cell in cells if (amount := parse(cell, mark))} for mark in OTHER_MARK}

    def _unit(self, mark: str) -> str:
        """The commonest prefix and suffix."""
        amounts = {} if self._floats is not None else self._amounts[mark]
        units = Counter(sorted(amount.unit for cell, amount in amounts.items() if isinstance(cell, str)))
        return max(units, key=units.__getitem__, default="")

    def _numbers(self, mark: str, unit: str) -> set[Any]:
        """The values that are amounts in this unit. Limits such as "<30" count only among many exact values."""
        amounts = self._amounts[mark]
        numbers = {cell for cell in amounts if amounts[cell].unit == unit or is_stored_number(cell)}
        exact = {cell for cell in numbers if not amounts[cell].is_limit}
        return numbers if len(exact) > _FEW or 2 * len(exact) > len(numbers) else exact

    def _is_numeric(self, mark: str) -> bool:
        """Whether it is a column of numbers. A few words among a file's many numbers are errors, and are refused
        later."""
        if self.declared == "number" or (self._floats is not None and (mark == "." or not self.proofs["."])):
            return True
        numbers = self._numbers(mark, self._unit(mark))
        others = self._values.keys() - numbers
        if self.declared in ("text", "category", "boolean") or not others:
            return bool(numbers) and not others and not self._are_numerals
        are_words = others.isdisjoint(self._amounts[mark])
        return are_words and len(others) <= min(_FEW, len(numbers)) and not self._has_few_values

    @cached_property
    def _are_numerals(self) -> bool:
        """Whether declared text holds whole or few plain numbers. Then text was a choice: "01" is a code."""
        pattern = r"\s*[+-]?\d+\s*" if len(self.counts) > _FEW else r"\s*[+-]?[\d.,]+\s*"
        return self.declared == "text" and all(re.fullmatch(pattern, str(cell)) for cell in self.counts)

    @cached_property
    def proofs(self) -> dict[str, set[str]]:
        """For each decimal mark, some of the cells that are numbers under that mark alone."""
        if self.declared == "number" or self.cells.dtype != object or self.wanted == "string":
            return {".": set(), ",": set()}
        if self._floats is not None:
            pointed = (cell for cell in self.cells if cell and "." in cell and cell.strip() not in self.missing)
            return {".": set(islice(filterfalse(_TWO_WAYS.fullmatch, pointed), _MOST_PROOFS)), ",": set()}
        return {mark: self._amounts[mark].keys() - self._amounts[other].keys() for mark, other in OTHER_MARK.items()}

    def assumed_mark(self, delimiter: str) -> str:
        """The mark of a column in a table that proves none: ``ASSUMED`` if it matters. Doubtful cells are refused.

        Semicolons go with decimal commas, and beside 821, 1.156 is likelier to be over a thousand than near one.
        """
        texts = self._texts if self.cells.dtype == object and self.declared != "number" else []
        for cell in filter(_TWO_WAYS.fullmatch, texts):
            if "," in cell or delimiter == ";" or any(map(_HUNDREDS.fullmatch, texts)):
                raise self._error(
                    cell,
                    "is ambiguous, since its mark may be that of decimals or of thousands. Read the file with "
                    "--decimal point or --decimal comma, or store numbers as numbers",
                )
            return ASSUMED
        return ""

    # Times

    def _fits(self, format: str) -> bool:
        texts = self._texts or list(map(cleaned, self._values))
        return bool(texts) and not any(np.isnan(times.days(some, format)).any() for some in (texts[:1], texts))

    def _formats(self, given: str, trained: str = "") -> list[str]:
        """The formats that fit every cell. If the user has ``given`` one for dates, no other is guessed but ISO 8601.

        Those that order day, month and year as the ``trained`` one does are preferred. A model that was trained on
        another format does not take 59:10 for hours.
        """
        tried = [given] if given else [trained]
        for format in times.guessed_formats(self._texts[0] if self._texts else ""):
            is_overruled = times.order_of(given) and times.order_of(format) and format != times.ISO
            tried += [] if is_overruled or (trained and format == times.HOURS) else [format]
        fitting = [format for format in tried if format and self._fits(format)]
        alike = [format for format in fitting if trained and times.order_of(format) == times.order_of(trained)]
        return alike or fitting

    def time_format(self, given: str, trained: str) -> str:
        """The one format of a column of times, or "" if its cells are numbers of days already."""
        if not (self._texts or given) or (self._floats is not None and "%" not in given + trained):
            return ""
        formats = self._formats(given, trained)
        remedy = "Give the format with --date-format (date_format= of read_table), as in '%d/%m/%Y %H:%M'"
        if not formats and self._floats is None:
            first = self._texts[0]
            tried = given or next(times.guessed_formats(first), times.ISO)
            misfit = self._texts[np.isnan(times.days(self._texts, tried)).argmax()]
            beside = f", nor do both it and {first!r} fit any one format" if misfit != first else ""
            raise self._error(misfit, f"does not fit the format {tried!r}{beside}. {remedy}, or write the times alike")
        for other in formats[1:] if not given else ():
            differs = times.days(self._texts, other) != times.days(self._texts, formats[0])
            if differs.any():
                raise self._error(self._texts[differs.argmax()], f"fits both {formats[0]!r} and {other!r}. {remedy}")
        return formats[0] if formats else ""

    def _error(self, text: str, cause: str) -> CellError:
        return CellError(self.name, list(map(cleaned, self.cells.tolist())).index(text), f"{text[:60]!r} {cause}")


def _is_figures(text: str) -> bool:
    return is_number(text) or times.is_duration(text) or bool(_FIGURES.fullmatch(text))


def describe(
    surveys: Mapping[Key, Survey], notation: Notation, trained: Mapping[Key, Column], others: bool = False
) -> dict[Key, Column]:
    """What each column is, and how it is written. A cell that could be read in two ways raises ``CellError``.

    The decimal mark is the user's, or else the one that most cells prove. The other mark separates thousands only if a
    cell such as 1,234.5 proves that too.

    A ``trained`` column keeps its kind and its unit. It keeps its decimal mark too, unless some column proves another.
    ``others`` says that the table has features besides these.
    """
    votes = {mark: sum(min(len(each.proofs[mark]), _MOST_PROOFS) for each in surveys.values()) for mark in OTHER_MARK}
    mark = notation.decimal or max(
        ["", *(",." if notation.delimiter == ";" else ".,")], key=lambda mark: votes.get(mark, 0)
    )
    telling = (cell for survey in surveys.values() for cell in survey.proofs.get(mark, ()))
    grouped = bool(notation.decimal) or any(OTHER_MARK[mark] in cell for cell in telling)
    changed = notation.decimal or any(
        each.decimal and surveys[key].proofs[OTHER_MARK[each.mark]] for key, each in trained.items()
    )

    columns = {
        key: trained.get(key) or survey.column(mark or ".", notation.date_format) for key, survey in surveys.items()
    }
    columns = _with_row_numbers(columns, {key: surveys[key] for key in surveys if key not in trained}, others)
    for key, column in columns.items():
        survey = surveys[key]
        if not column.is_feature or column.holds != "number":
            pass
        elif column.kind in ("date", "duration"):
            column = replace(column, format=survey.time_format(notation.date_format, column.format), decimal=mark)
        elif column.decimal and not changed:
            column = replace(column, grouped=True)
        else:
            column = replace(column, decimal=mark or survey.assumed_mark(notation.delimiter), grouped=grouped)
        columns[key] = replace(column, missing=survey.missing) if column.is_feature and survey.missing else column
    return columns


def _with_row_numbers(columns: dict[Key, Column], surveys: Mapping[Key, Survey], others: bool) -> dict[Key, Column]:
    """The columns, with each surveyed measurement that only numbers the rows changed to an identifier.

    Nothing changes if that would leave no feature, since 1, 2, 3… is then probably a toy example.
    """
    measured = {
        key: survey.whole_numbers
        for key, survey in surveys.items()
        if columns[key].kind == "measurement" and not survey.wanted
    }
    whole = {key: values for key, values in measured.items() if values is not None}
    for key, values in whole.items():
        # Days since 1900 that span a few years from 2000 to 2040, or numbers like 20240131. Amounts of that size vary
        # more.
        low, high = values.min(), values.max()
        if len(values) >= _FEW and ((36_500 < low < high < min(51_200, low + 2_000)) or 19e6 < low < high < 21e6):
            name = surveys[key].name
            warn(f"The column {name!r} may hold a spreadsheet's dates. If so, drop it; --numeric confirms it.")
    counting = [key for key in counting_rows(whole) if "rank" not in str(surveys[key].name).lower()]
    changed = columns | dict.fromkeys(counting, Column("identifier"))
    return changed if others or any(column.is_feature for column in changed.values()) else columns
