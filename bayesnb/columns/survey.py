"""The rules that say what a column is, for the cells of a file and of a frame alike.

Each rule reads all the cells that it is given, or a sample taken by value, so the order of the rows does not matter.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bayesnb.columns import times
from bayesnb.columns.column import (
    GAPS,
    NUMERIC_GAPS,
    TRUTH,
    CellError,
    Column,
    Declared,
    Kind,
    cleaned,
    is_stored_number,
)
from bayesnb.columns.identifiers import (
    Key,
    counting_rows,
    is_suggestive,
    names_individuals,
    numbers_identify,
    words_identify,
)
from bayesnb.columns.numbers import OTHER_MARK, Amount, bare_floats, is_number, is_sign, parse, reads_two_ways, unit_key
from bayesnb.core.errors import listed, warn
from bayesnb.core.table import Name
from bayesnb.core.text import is_free_text, some_of

# What a user can ask of a column: to be read as numbers, to be read as strings, or only to be kept.
Wanted = Literal["number", "string", "kept"]

_FEW = 10  # Distinct values: a list of categories is seldom longer, and a measurement seldom has fewer.
_MOST_UNITS = 5  # More different words after numbers are not units, but streets or seats.
_HUNDREDS = re.compile(r"\D*[1-9]\d\d(?![\d.,]).*")


@dataclass
class Survey:
    """Some cells of a column, and what they suggest. Each finding is worked out when first asked for."""

    name: Name
    cells: np.ndarray
    declared: Declared | None = None
    missing: tuple[str, ...] = ()  # The user's own spellings of a gap.
    tally: Mapping[Any, int] | None = None  # How often each cell occurs, where that is known already.

    def column(self, wanted: Wanted | None = None) -> Column:
        """What the column is. Its decimal mark depends on the other columns, so ``with_notation`` adds that."""
        named = wanted in ("number", "string")
        if wanted == "string":
            return self._of_strings(named)
        if not wanted and self.is_empty:
            return Column("empty")
        if self._is_duration:
            return Column("duration", "number", named, order=times.order_of_durations(self._texts))
        if self._is_date and (self._floats is None or not wanted):
            order = times.order_of_dates(sorted(self._texts)) if wanted else ""
            return Column("date", "number", named=bool(wanted), order=order)
        if wanted == "number" or self._is_numeric:
            if not wanted and self._numbers_identify():
                return Column("identifier")
            return Column("measurement", "number", named, unit=self._unit)
        if self._is_boolean:
            return Column("flag", "boolean", named)
        if not wanted and self._words_identify():
            return Column("identifier")
        return self._of_strings(named)

    def _of_strings(self, named: bool) -> Column:
        kind: Kind = "text" if self.declared != "category" and self._is_free_text else "category"
        not_gaps = tuple(sorted(gap for gap in GAPS if gap and gap in self.counts))
        return Column(kind, "string", named, not_gaps=not_gaps)

    def warn_of_doubt(self, column: Column) -> None:
        """Warn if the column may have been meant as another kind than the rules chose."""
        if (
            column.kind == "measurement"
            and self.whole_numbers is not None
            and times.are_recent_days(self.whole_numbers)
        ):
            warn(f"The column {self.name!r} may hold a spreadsheet's dates. If so, drop it; --numeric confirms it.")
        if column.kind in ("category", "text") and self.declared != "category" and self._share(self._readings) >= 0.5:
            self._warn_of_numbers_as_text()

    def _warn_of_numbers_as_text(self) -> None:
        units = sorted({unit_key(unit): unit for unit in self._units if unit}.values())
        are_many = len(self.values) > _FEW
        words = [cell for cell in self.values if cell not in self._numbers]
        if 1 < len(units) <= _MOST_UNITS and (are_many or all(" " in cell for cell in self._texts)):
            doubt = f"its numbers are in different units, {listed(units)}. Convert them to one unit"
        elif words and self._share(self._numbers) >= 0.5 and (are_many or not (self._unit or self.declared == "text")):
            doubt = f"most of its cells are numbers, but some are like {cleaned(words[0])[:40]!r}. Mend those"
        elif not words and are_many:
            doubt = "its whole numbers are stored as text. If they are amounts, use --numeric or pandas.to_numeric"
        else:
            return
        warn(f"The column {self.name!r} is read as text: {doubt}, or confirm this with --text or a family.")

    # The values

    @cached_property
    def counts(self) -> Counter[Any]:
        """How often each value occurs, leaving out the spellings of a gap in text."""
        found = Counter(self.cells.tolist()) if self.tally is None else self.tally
        counts: Counter[Any] = Counter()
        for cell, count in found.items():
            if isinstance(cell, str):
                counts[self._text_of(cell)] += count
            elif cleaned(cell):
                counts[cell] += count
        for gap in (*gaps_of_text(self.declared), *self.missing):
            del counts[gap]
        return counts

    @cached_property
    def values(self) -> Counter[Any]:
        """``counts``, also leaving out the spellings of a gap among numbers."""
        values = self.counts.copy()
        for gap in NUMERIC_GAPS:
            del values[gap]
        return values

    @property
    def is_empty(self) -> bool:
        if self._floats is not None:
            return bool(np.isnan(self._floats).all())
        return not (self.counts if self.declared in ("text", "category") else self.values)

    @property
    def is_readable(self) -> bool:
        """Whether every cell is a gap, or else all are numbers or all truth values."""
        return len(self._numbers) == len(self.values) or self._is_boolean

    def _text_of(self, cell: Any) -> str:
        """The cell as text. It is cleaned unless the source declares the column as text."""
        return cell if isinstance(cell, str) and self.declared in ("text", "category") else cleaned(cell)

    @cached_property
    def _texts(self) -> list[str]:
        return [cleaned(cell) for cell in self.values if not is_stored_number(cell)]

    @cached_property
    def _sample(self) -> list[str]:
        return some_of(self._texts)

    def _share(self, values: Iterable[Any]) -> float:
        return sum(self.values[value] for value in values) / max(self.values.total(), 1)

    # Numbers

    @cached_property
    def _floats(self) -> np.ndarray | None:
        """The values, if all are bare numbers with a decimal point."""
        if self.declared in ("text", "category"):
            return None
        return bare_floats(self.cells, NUMERIC_GAPS.union(self.missing))

    @cached_property
    def _readings(self) -> dict[Any, Amount]:
        """The values that are amounts under either decimal mark. A sample first rules out a column of text."""
        if len(self._sample) < len(self._texts) and np.mean(list(map(is_number, self._sample))) < 0.3:
            return {}
        amounts = {cell: parse(cell, ".") or parse(cell, ",") for cell in self.values}
        return {cell: amount for cell, amount in amounts.items() if amount}

    @cached_property
    def _units(self) -> Counter[str]:
        return Counter(sorted(amount.unit for amount in self._readings.values()))

    @cached_property
    def _unit(self) -> str:
        """The commonest unit, if most values have it. So the "more" of 2, 3, 4, "5more" is not a unit."""
        if self._floats is not None:
            return ""
        unit = next((unit for unit, _ in self._units.most_common() if unit), "")
        having = sum(count for other, count in self._units.items() if unit_key(other) == unit_key(unit))
        is_suffix = len(unit) == 1 and unit.isupper() and len(self.values) <= _FEW  # As in "2D" and "3D".
        return unit if is_sign(unit) or (2 * having > self._units.total() and not is_suffix) else ""

    @cached_property
    def _numbers(self) -> set[Any]:
        """The values that are amounts in the column's unit. Limits such as "<30" count only among many exact values."""
        units = ("", unit_key(self._unit))
        numbers = {cell for cell, amount in self._readings.items() if unit_key(amount.unit) in units}
        exact = {cell for cell in numbers if not self._readings[cell].is_limit}
        return numbers if len(exact) > _FEW or 2 * len(exact) > len(numbers) else exact

    @property
    def _is_numeric(self) -> bool:
        """Whether it is a column of numbers, even if some of a file's cells are not: those are then reported.

        Frequent words make it text if they mix with a few numbers (doors: 2, 4, "5more") or are all different
        (tickets: 113803, "PC 17599"). A few distinct words among many numbers are errors, however often they occur.
        """
        if self._floats is not None or self.declared in ("number", "boolean", "category"):
            return self.declared not in ("boolean", "category")
        words = [cell for cell in self.values if cell not in self._numbers]
        if self.declared == "text":
            return bool(self._numbers) and not words and not self._are_numerals
        if len({unit_key(unit) for unit in self._units if unit}) > 1:
            return False
        if len(self._numbers) > _FEW >= len(words):
            return True
        if words and self._unit and not is_sign(self._unit):  # "1 year", "2 years" and "never" are categories.
            return False
        frequent = sum(self.values[word] for word in words) >= _FEW and self._share(words) >= 0.1
        return self._share(self._numbers) >= 0.5 and not frequent

    @property
    def _are_numerals(self) -> bool:
        """Whether declared text holds whole or few plain numbers. Then text was a choice: "01" is a code."""
        floats = bare_floats(np.array(list(self.counts), dtype=object), ())
        return floats is not None and (len(floats) <= _FEW or bool(np.all(floats == np.floor(floats))))

    @cached_property
    def whole_numbers(self) -> np.ndarray | None:
        """The values without their gaps, if all are whole numbers with no unit."""
        if self._floats is not None:
            values = self._floats[~np.isnan(self._floats)]
        elif self.is_readable and not any(amount.unit or amount.is_limit for amount in self._readings.values()):
            counts = [self.values[cell] for cell in self._readings]
            values = np.repeat([amount.value for amount in self._readings.values()], counts)
        else:
            return None
        return values if len(values) and np.all(np.isfinite(values) & (values == np.floor(values))) else None

    def _numbers_identify(self) -> bool:
        if not is_suggestive(str(self.name)) or self.whole_numbers is None:
            return False
        return numbers_identify(str(self.name), self.whole_numbers, len(self.values))

    # The other kinds

    def _words_identify(self) -> bool:
        name = str(self.name)
        rows = self.values.total()
        if self.declared == "category":  # A declared category stays one unless it is clearly an identifier.
            if not names_individuals(name) and len(self.values) < rows:
                return False
        elif self._share(self._readings) >= 0.8 and 1 < len(self._units) <= _MOST_UNITS:
            return False
        some = self._sample or some_of(list(map(cleaned, self.values)))  # Categories may be numbers.
        return bool(rows) and words_identify(name, some, len(self.values), rows, self._is_free_text)

    @cached_property
    def _is_free_text(self) -> bool:
        return is_free_text(list(dict.fromkeys(map(self._text_of, self.counts))), self.counts.total())

    @property
    def _is_boolean(self) -> bool:
        return self.declared not in ("text", "category") and all(cleaned(cell).lower() in TRUTH for cell in self.values)

    @cached_property
    def _is_date(self) -> bool:
        if self.declared in ("date", "category"):
            return self.declared == "date"
        if self._floats is not None:
            named = times.is_named_date(str(self.name))
            return named and times.are_serial_dates(self._floats[~np.isnan(self._floats)])
        if not any(map(times.is_date, self._sample)):
            return False
        return self._share(cell for cell in self.values if times.is_date(cleaned(cell))) >= 0.8

    @property
    def _is_duration(self) -> bool:
        """Whether it holds durations. Amounts such as "30 min" stay plain measurements, since "5 m" may be metres."""
        if self.declared in ("duration", "category") or self._floats is not None:
            return self.declared == "duration"
        if not self._texts or not all(map(times.is_duration, self._texts)):
            return False
        return len(self._readings) < len(self.values)

    @cached_property
    def proofs(self) -> dict[str, list[str]]:
        """For each decimal mark, values that are numbers under that mark alone."""
        if self.declared == "number" or self.cells.dtype != object:
            return {".": [], ",": []}
        if self._floats is not None:  # One proof is enough, and there is usually one in the first row.
            pointed = (cell for cell in self.cells if cell and "." in cell and cell.strip() not in self.missing)
            first = next((cell for cell in pointed if parse(cell, ".") and not parse(cell, ",")), None)
            return {".": [first] if first else [], ",": []}
        return {
            ".": [cell for cell in self._readings if not parse(cell, ",")],
            ",": [cell for cell in self._readings if not parse(cell, ".")],
        }


def with_row_numbers(columns: Mapping[Key, Column], surveys: Mapping[Key, Survey]) -> dict[Key, Column]:
    """The columns, with each surveyed measurement that only numbers the rows changed to an identifier.

    Nothing changes if that would leave no feature, since 1, 2, 3… is then probably a toy example.
    """
    measured = {key: survey.whole_numbers for key, survey in surveys.items() if columns[key].kind == "measurement"}
    whole = {key: values for key, values in measured.items() if values is not None}
    counting = [key for key in counting_rows(whole) if "rank" not in str(surveys[key].name).lower()]
    changed = {**columns, **dict.fromkeys(counting, Column("identifier"))}
    return changed if any(column.is_feature for column in changed.values()) else dict(columns)


def gaps_of_text(declared: Declared | None) -> frozenset[str]:
    """The spellings of a gap in a column of text. A source with declared types marks its own gaps, so has none."""
    if declared in ("text", "category"):
        return frozenset()
    return GAPS - {"NA"} if declared == "quoted" else GAPS


def with_notation(
    columns: Mapping[Key, Column], surveys: Mapping[Key, Survey], decimal: str | None = None, delimiter: str = ""
) -> dict[Key, Column]:
    """The columns with their decimal marks. A cell that could be read in two ways raises ``CellError``.

    The mark comes from the first of these that gives one: the user's ``decimal``, the column's own cells, its mark in
    training, and the other columns.
    """
    numeric = [name for name, column in columns.items() if column.holds == "number" and column.kind != "date"]
    if decimal:
        return {**columns, **{name: replace(columns[name], decimal=decimal, grouped=True) for name in numeric}}
    shown = {name: _mark_shown(surveys[name]) for name in numeric}
    usual = "," if set(shown.values()) - {""} == {","} else "." * any(shown.values())
    proofs = [(mark, cell) for name in numeric for mark, cells in surveys[name].proofs.items() for cell in cells]
    grouping = {mark for mark, cell in proofs if OTHER_MARK[mark] in cell}
    # If any column clearly has another mark than in training, the training marks are ignored for all of them.
    as_trained = not any({shown[name], columns[name].decimal} == {".", ","} for name in numeric)

    settled = dict(columns)
    for name in numeric:
        if as_trained and columns[name].decimal:
            settled[name] = replace(columns[name], grouped=True)
            continue
        mark = shown[name] or usual
        if not shown[name] and mark not in grouping:
            mark = _mark_without_proof(surveys[name], mark, delimiter)
        settled[name] = replace(columns[name], decimal=mark, grouped=mark in grouping)
    return settled


def _mark_shown(survey: Survey) -> str:
    mark = max(".,", key=lambda mark: len(survey.proofs[mark]))
    return mark if survey.proofs[mark] else ""


def _mark_without_proof(survey: Survey, usual: str, delimiter: str) -> str:
    """The table's ``usual`` mark, which may be unknown, unless the column's cells could then mean two things."""
    cells = survey.cells.tolist() if survey.cells.dtype == object and survey.declared != "number" else []
    doubtful = [cell for cell in dict.fromkeys(cells) if reads_two_ways(cell) and is_number(cell)]
    if not doubtful:
        return usual
    # Semicolons go with decimal commas, and beside 821, 1.156 is likelier to be over a thousand than near one.
    if (
        not usual
        and delimiter != ";"
        and not any(isinstance(cell, str) and _HUNDREDS.fullmatch(cell) for cell in cells)
    ):
        usual = "."
    for cell in doubtful:
        if not usual or usual not in cell:
            raise CellError(
                survey.name,
                cells.index(cell),
                f"{cell.strip()!r} is ambiguous, since its mark may be that of decimals or of thousands. "
                "Read the file with --decimal point or --decimal comma, or store numbers as numbers",
            )
    return usual
