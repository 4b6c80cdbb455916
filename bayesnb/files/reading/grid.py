"""What every file format provides: named columns of raw cells, a batch of rows at a time."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bayesnb.columns.cells import Declared
from bayesnb.columns.conversion import Converter
from bayesnb.core.errors import InputError, counted, warn
from bayesnb.files.reading import limits
from bayesnb.files.reading.header import Row, doubt_header, find_header, further_headers, without_totals
from bayesnb.files.reading.names import tidy
from bayesnb.files.reading.options import ReadOptions


@dataclass(frozen=True)
class Batch:
    """Some rows: the line of each, and by position each column's cells, and their weights if any."""

    lines: np.ndarray
    cells: Mapping[int, np.ndarray]
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, lines: list[int], rows: list[list[str]], width: int) -> "Batch":
        columns = np.array(rows, dtype=object).reshape(len(rows), width).T
        return cls(np.array(lines, dtype=int), dict(enumerate(columns)))

    def rows(self, keep: np.ndarray) -> "Batch":
        if keep.all():
            return self
        kept = {position: cells[keep] for position, cells in self.cells.items()}
        return Batch(self.lines[keep], kept, None if self.weights is None else self.weights[keep])


class Grid:
    """An open file of some format. `head` holds every column of its first rows."""

    names: list[str]
    head: Batch
    layout: list[str]  # Phrases that say how the file is read.
    declared: Mapping[int, Declared] = {}
    index: Collection[int] = ()  # The columns that were the index of a data frame.
    delimiter = ""
    is_weighted = False
    is_whole = True  # Whether `head` is all there is.
    share_read: float | None = 1.0  # How far through the file the last batch was, if that is known.
    unit = "line"  # What `Batch.lines` counts.
    header_line = 0
    empty_rows = 0

    def rest(self, wanted: Mapping[int, Converter]) -> Iterator[Batch]:
        """The batches after `head`. They need hold only the wanted columns."""
        return iter(())


class LooseGrid(Grid):
    """One that people edit by hand: its header must be found, and its rows held to that width."""

    def __init__(self, file: str, records: list[Row], options: ReadOptions) -> None:
        self._file = file
        self._ragged = options.ragged
        self._ragged_lines: list[int] = []
        limits.require_width(file, max((len(record.cells) for record in records[:100]), default=0))
        header = find_header(file, records, options)
        body = [record for record in records if record.line > header.line]
        doubt_header(file, header, body, options)
        self.header_line = header.line
        self.names = [tidy(cell) for cell in header.cells]
        self.layout += [f"column names on line {header.line}"] if header.line > 1 else []
        # Trailing separators make columns with neither name nor values.
        if not self.names[-1]:
            filled = (i for row in [header, *body] for i, cell in enumerate(row.cells) if cell.strip())
            del self.names[max(filled, default=0) + 1 :]
        further = further_headers(file, header, body, options)
        # Files that were joined end to end repeat their headers. A lone name may well be a value too.
        self._headers = [_spelling(row) for row in [header, *further] if len(self.names) > 1 and header.line]
        self._last_names = {row.cells[-1] for row in [header, *further]}
        self._repeated_lines: list[int] = []
        body = [record for record in body if not further or record.line > further[-1].line]
        self.head = self._batch(without_totals(file, body) if self.is_whole else body)

    def rest(self, wanted: Mapping[int, Converter]) -> Iterator[Batch]:
        yield from self._batches(wanted)
        if lines := self._ragged_lines:
            deed = "Skipped" if self._ragged == "skip" else "Padded"
            warn(f"{deed} {counted(len(lines), 'ragged row')} of {self._file}, the first on line {lines[0]}.")
        if lines := self._repeated_lines:
            warn(f"Left out {counted(len(lines), 'repeated header')} of {self._file}, the first on line {lines[0]}.")

    def _batches(self, wanted: Mapping[int, Converter]) -> Iterator[Batch]:
        return iter(())

    def _batch(self, records: Iterable[Row]) -> Batch:
        width = len(self.names)
        lines, rows = [], []
        for record in records:
            line, cells = record
            # In a file of one column, a quoted empty cell is how a writer says that a row has a gap.
            if record.is_blank and not (width == 1 and cells == [""]):
                self.empty_rows += 1
                continue
            if cells[-1] in self._last_names and _spelling(record) in self._headers:
                self._repeated_lines.append(line)
                continue
            if len(cells) != width:
                if len(cells) < width or "".join(cells[width:]).strip():
                    self._allow_ragged(record)
                    if self._ragged == "skip":
                        continue
                cells = (cells + [""] * width)[:width]
            lines.append(line)
            rows.append(cells)
        return Batch.of(lines, rows, width)

    def _allow_ragged(self, record: Row) -> None:
        found, width = len(record.cells), len(self.names)
        if self._ragged == "skip" or (self._ragged == "pad" and found < width):
            self._ragged_lines.append(record.line)
            return
        if found < width:
            cause = f"it ends before column {self.names[found]!r}"
            remedy = "pass --ragged pad to read the absent cells as gaps"
        else:
            cause = f"it goes on after the last column, {self.names[-1]!r}"
            remedy = "put quotes around cells that hold the delimiter"
        raise InputError(
            f"{self._file}, line {record.line}: the row has {counted(found, 'cell')} and the header has "
            f"{width}; {cause}. Mend the row, {remedy}, or pass --ragged skip to leave such rows out."
        )


def _spelling(row: Row) -> list[str]:
    return [cell.strip('\ufeff "').casefold() for cell in row.cells]
