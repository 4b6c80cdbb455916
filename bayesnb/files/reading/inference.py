"""Decide from a column's first cells what it holds. Where that cannot be known, ask; never guess."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, islice

import numpy as np

from bayesnb.columns.identifiers import is_identifier
from bayesnb.files.reading.grid import Declared
from bayesnb.files.reading.kinds import GAPS, TRUTH, CellError, cleaned
from bayesnb.files.reading.numbers import NUMERIC_GAPS, OTHER_MARK, Numbers, bare_floats, parse
from bayesnb.files.reading.options import ReadOptions

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?(\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+(\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = re.compile(rf"({_DAY})([t, ]+{_TIME})?|{_TIME}", re.IGNORECASE)
_TWO_WAYS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
_WITH_UNIT = re.compile(r"[+-]?[\d.,]*\d ?(\D{1,8})")
_FEW = 10


@dataclass
class Survey:
    """The first cells of a column, and what they suggest. Each finding is worked out when first asked for."""

    name: str
    cells: np.ndarray
    options: ReadOptions
    declared: Declared | None  # What the file says of the column is never second-guessed.

    @property
    def text_gaps(self) -> frozenset[str]:
        spelt = {"text": frozenset[str](), "quoted": GAPS - {"NA"}}.get(self.declared or "", GAPS)
        return spelt.union(self.options.missing)

    @cached_property
    def number_gaps(self) -> frozenset[str]:
        return NUMERIC_GAPS.union(self.options.missing) if self.options.missing else NUMERIC_GAPS

    @cached_property
    def floats(self) -> np.ndarray | None:
        """The values, if all are bare numbers with a decimal point."""
        return None if self.declared == "text" else bare_floats(self.cells, self.number_gaps)

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each value occurs, in order of first appearance and without gaps."""
        counts = Counter(map(cleaned, self.cells.tolist()))
        for gap in ("", *self.text_gaps) if self.declared == "text" else self.number_gaps:
            del counts[gap]
        return counts

    @cached_property
    def readings(self) -> dict[str, tuple[bool, bool]]:
        """For each value that may be a number: whether it is one with a decimal point, and with a comma."""
        both = {cell: (parse(cell, ".", True) is not None, parse(cell, ",", True) is not None) for cell in self.counts}
        return {cell: reading for cell, reading in both.items() if any(reading)}

    @property
    def is_empty(self) -> bool:
        return not self.counts if self.floats is None else bool(np.isnan(self.floats).all())

    @property
    def is_boolean(self) -> bool:
        return self.declared != "text" and self.floats is None and all(cell.lower() in TRUTH for cell in self.counts)

    @property
    def is_date(self) -> bool:
        if self.declared == "date":
            return True
        if self.floats is None:
            return self._share(filter(_DATE.fullmatch, self.counts)) >= 0.8
        # Spreadsheets count days from 1900, and databases write 20240131.
        if not re.search(r"(?<![a-z])[dD]ate(?![a-z])|(?<=[a-z])Date(?![a-z])|(?<![A-Z])DATE(?![A-Z])", self.name):
            return False
        days = self.floats[~np.isnan(self.floats)]
        return bool(np.all(((days > 20_000) & (days < 80_000)) | ((days > 19e6) & (days < 21e6))))

    @property
    def is_numeric(self) -> bool:
        """Whether it is a column of numbers, even if some cells are not: those are then reported.

        Many words are no slip when they mix with a few numbers (doors: 2, 4, "5more") or are all
        different (tickets: 113803, "PC 17599"). Few words among many numbers are, however frequent.
        """
        if self.declared not in (None, "quoted"):
            return self.declared == "number"
        if self.floats is not None:
            return True
        words = [cell for cell in self.counts if cell not in self.readings]
        many_numbers, many_words = len(self.readings) > _FEW, len(words) > _FEW
        if many_numbers and not many_words:
            return True
        frequent = sum(self.counts[word] for word in words) >= _FEW and self._share(words) >= 0.1
        return self._share(self.readings) >= 0.5 and not frequent

    def names_rows(self, unnamed: bool) -> bool:
        rows = self.counts.total() if self.floats is None else len(self.cells)
        return is_identifier("" if unnamed else self.name, self.is_numeric or self.is_date, lambda: self.counts, rows)

    @property
    def doubt(self) -> str | None:
        """Why a column read as text may have been meant as numbers, if there is reason to think so."""
        if self.declared == "text":
            return None
        if self._share(self.readings) >= 0.5:
            word = next(cell for cell in self.counts if cell not in self.readings)
            return f"most of its cells are numbers, but many are like {word[:40]!r}"
        if len(self.counts) > _FEW:
            units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, self.counts)}
            if len(units) == 1 and None not in units:
                return f"its numbers are followed by {units.pop()!r}"
        return None

    @cached_property
    def proofs(self) -> dict[str, list[str]]:
        """For each decimal mark, the values that are numbers under that mark alone."""
        if self.declared == "number":
            return {".": [], ",": []}
        if self.floats is not None:  # One proof is enough, and there is usually one in the first row.
            pointed = (cell for cell in self.cells if cell and "." in cell and cell.strip() not in self.number_gaps)
            return {".": list(islice(filterfalse(_TWO_WAYS.fullmatch, pointed), 1)), ",": []}
        return {
            ".": [cell for cell, (_, comma) in self.readings.items() if not comma],
            ",": [cell for cell, (point, _) in self.readings.items() if not point],
        }

    def numbers(self, usual: str, seen_grouped: set[str]) -> Numbers:
        """How to read this column's numbers: by its own evidence if it has any, or else by the file's."""
        if self.declared == "number":
            return Numbers(self.number_gaps)
        if self.options.decimal:
            decimal, grouped = self.options.decimal, True
        else:
            own = max(".,", key=lambda mark: len(self.proofs[mark]))
            decimal = own if self.proofs[own] else usual
            grouped = decimal in seen_grouped
            if not self.proofs[own] and not grouped:
                self._refuse_ambiguity(OTHER_MARK[decimal])
        bare = (self.floats if decimal == "." else bare_floats(self.cells, self.number_gaps, ",")) is not None
        return Numbers(self.number_gaps, decimal, grouped, dressed=not bare)

    def _refuse_ambiguity(self, mark: str) -> None:
        for row, cell in enumerate(self.cells.tolist() if self.cells.dtype == object else []):
            if mark in (cell or "") and _TWO_WAYS.fullmatch(cell) and cleaned(cell) in self.readings:
                raise CellError(
                    row,
                    f"{cell.strip()!r} is ambiguous, since {mark!r} may mark decimals or thousands. "
                    "Name the file's decimal mark with --decimal point or --decimal comma",
                )

    def _share(self, values: Iterable[str]) -> float:
        return sum(self.counts[value] for value in values) / max(self.counts.total(), 1)


def notation_of(surveys: Iterable[Survey]) -> tuple[str, set[str]]:
    """How a file as a whole writes numbers: its decimal mark, and the marks seen with grouped thousands."""
    proofs = [(mark, cell) for survey in surveys for mark, cells in survey.proofs.items() for cell in cells]
    grouped = {mark for mark, cell in proofs if OTHER_MARK[mark] in cell}
    return "," if {mark for mark, _ in proofs} == {","} else ".", grouped
