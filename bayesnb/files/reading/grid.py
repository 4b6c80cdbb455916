"""What every file format provides: named columns of raw cells, a block of rows at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from bayesnb.core.errors import InputError, warn
from bayesnb.files.reading import limits
from bayesnb.files.reading.header import find_header
from bayesnb.files.reading.kinds import Converter
from bayesnb.files.reading.names import tidy
from bayesnb.files.reading.options import ReadOptions
from bayesnb.files.reading.records import Row


@dataclass(frozen=True)
class Batch:
    """Some rows: the line of each, and by position each column's cells, as strings or as floats."""

    lines: np.ndarray
    cells: Mapping[int, np.ndarray]

    def rows(self, keep: np.ndarray) -> "Batch":
        if keep.all():
            return self
        return Batch(self.lines[keep], {position: cells[keep] for position, cells in self.cells.items()})


class Grid(Protocol):
    """An open file of some format. `head` holds every column of its first rows."""

    names: list[str]
    head: Batch
    is_whole: bool  # Whether `head` is all there is.
    unit: str  # What `Batch.lines` counts: "line" or "row".
    header_line: int

    def rest(self, wanted: Mapping[int, Converter]) -> Iterator[Batch]:
        """The blocks after `head`. They need hold only the wanted columns."""

    def share_read(self) -> float | None:
        """How far through the file the last block was, from 0 to 1, if that is known."""

    def layout(self) -> list[str]:
        """Phrases that say how the file was read."""


@dataclass
class Ruler:
    """Holds records to the width of their header, for the formats in which rows can differ."""

    file: str
    ragged: str
    header: Row
    names: list[str]
    empty_rows: int = 0
    ragged_lines: list[int] = field(default_factory=list)

    @classmethod
    def over(cls, file: str, records: Sequence[Row], options: ReadOptions) -> tuple["Ruler", list[Row]]:
        """The ruler for a file that begins with these records, and those of them below the header."""
        limits.require_width(file, max((len(record.cells) for record in records[:100]), default=0))
        header = find_header(file, records, options)
        body = [record for record in records if record.line > header.line]
        names = [tidy(cell) for cell in header.cells]
        # Trailing separators make columns with neither name nor values.
        while names and not names[-1] and not any("".join(row.cells[len(names) - 1 :]).strip() for row in body):
            names.pop()
        return cls(file, options.ragged, header, names), body

    def block(self, records: Iterable[Row]) -> Batch:
        width = len(self.names)
        lines, rows = [], []
        for record in records:
            line, cells = record
            # In a file of one column, a quoted empty cell is how a writer says that a row has a gap.
            if record.is_blank and not (width == 1 and cells == [""]):
                self.empty_rows += 1
                continue
            if len(cells) != width:
                if len(cells) < width or "".join(cells[width:]).strip():
                    self._allow_ragged(record)
                    if self.ragged == "skip":
                        continue
                cells = (cells + [""] * width)[:width]
            lines.append(line)
            rows.append(cells)
        table = np.array(rows, dtype=object).reshape(len(rows), width)
        return Batch(np.array(lines, dtype=int), dict(enumerate(table.T)))

    def layout(self) -> list[str]:
        phrases = [f"column names on line {self.header.line}"] if self.header.line > 1 else []
        if self.empty_rows:
            phrases.append(f"{counted(self.empty_rows, 'empty row')} skipped")
        return phrases

    def warn_of_ragged_rows(self) -> None:
        if self.ragged_lines:
            deed = "Skipped" if self.ragged == "skip" else "Padded"
            rows = counted(len(self.ragged_lines), "ragged row")
            warn(f"{deed} {rows} of {self.file}, the first on line {self.ragged_lines[0]}.")

    def _allow_ragged(self, record: Row) -> None:
        found, width = len(record.cells), len(self.names)
        if self.ragged == "skip" or (self.ragged == "pad" and found < width):
            self.ragged_lines.append(record.line)
            return
        if found < width:
            cause = f"it ends before column {self.names[found]!r}"
            remedy = "pass --ragged pad to read the absent cells as gaps"
        else:
            cause = f"it goes on after the last column, {self.names[-1]!r}"
            remedy = "put quotes around cells that hold the delimiter"
        raise InputError(
            f"{self.file}, line {record.line}: the row has {counted(found, 'cell')} and the header has "
            f"{width}; {cause}. Mend the row, {remedy}, or pass --ragged skip to leave such rows out."
        )


def counted(number: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(5574, "row")
    ('1 row', '5,574 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
