"""Split text into rows of cells, remembering the line on which each row starts."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from bayesnb.core.errors import InputError
from bayesnb.files.reading import limits

NO_DELIMITER = "\x1f"  # For a file of one column, whose commas belong to its cells.


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


class QuoteError(InputError):
    """A quote opens a cell that never properly closes, and so swallows the lines below it."""

    def __init__(self, name: str, line: int) -> None:
        super().__init__(
            f"{name}, line {line}: a quote opens a cell and does not close it. Close the quote, or "
            "pass --quoting none if quotes are ordinary characters in this file."
        )


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True

    @property
    def quoting(self) -> Any:
        return csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE

    def split(self, name: str, lines: list[str], first_line: int) -> tuple[list[Row], list[str]]:
        """The records in some lines, and the lines of a last record whose quote is still open.

        A misplaced quote within one line loses nothing, and is let pass. One that joins lines may be
        hiding whole rows in a cell, so such a record must be quoted exactly by the rules.
        """
        reader = self._reader([*lines, ""], strict=False)  # An open quote swallows the added line.
        records: list[Row] = []
        start = 0
        try:
            with _cell_limit():
                for cells in reader:
                    if reader.line_num > len(lines):
                        break
                    if reader.line_num > start + 1 and not self._is_well_quoted(lines[start : reader.line_num]):
                        raise QuoteError(name, first_line + start)
                    records.append(Row(first_line + start, cells if lines[start].strip() else []))
                    start = reader.line_num
        except csv.Error:
            if reader.line_num > start + 1000:
                raise QuoteError(name, first_line + start) from None
            raise InputError(
                f"{name}, line {first_line + start}: a cell is longer than the limit of "
                f"{limits.LONGEST_CELL:,} characters. Shorten it, or check --delimiter and --quoting."
            ) from None
        return records, lines[start:]

    def _reader(self, lines: list[str], *, strict: bool) -> Any:
        return csv.reader(
            (line + "\n" for line in lines),
            delimiter=self.delimiter,
            quoting=self.quoting,
            skipinitialspace=True,
            strict=strict,
        )

    def _is_well_quoted(self, lines: list[str]) -> bool:
        padding = re.compile(f'" +(?={re.escape(self.delimiter)}|$)')
        try:
            return len(list(self._reader([padding.sub('"', line) for line in lines], strict=True))) == 1
        except csv.Error:
            return False


@contextmanager
def _cell_limit() -> Iterator[None]:
    """The `csv` module's limit is shared by the whole process, so it is put back at once."""
    previous = csv.field_size_limit(limits.LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(previous)
