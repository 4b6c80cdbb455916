"""An open table, read a chunk at a time. Reading a file whole is reading all its chunks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from bayesnb.core.errors import counted
from bayesnb.files.reading import limits
from bayesnb.files.reading.decoding import Text
from bayesnb.files.reading.delimited import Delimited
from bayesnb.files.reading.excel import Excel
from bayesnb.files.reading.grid import Batch, Grid
from bayesnb.files.reading.header import ROWS_SEARCHED
from bayesnb.files.reading.kinds import Converter
from bayesnb.files.reading.numbers import Numbers
from bayesnb.files.reading.options import Hints, ReadOptions
from bayesnb.files.reading.parquet import Parquet
from bayesnb.files.reading.schema import Schema
from bayesnb.files.reading.source import Location, Source, open_source
from bayesnb.files.reading.weka import Arff, is_arff


@contextmanager
def open_table(location: Location, options: ReadOptions, hints: Hints | None = None) -> Iterator["OpenTable"]:
    with open_source(location) as source:
        yield OpenTable(source.name, _grid(source, options), options, hints or Hints())


def column_names(location: Location, options: ReadOptions) -> list[str]:
    """A file's header, whatever the cells below it hold."""
    with open_source(location) as source:
        return _grid(source, options).names


def _grid(source: Source, options: ReadOptions) -> Grid:
    if source.format != "text":
        return (Excel if source.format == "excel" else Parquet)(source, options)
    text = Text(source, options.encoding, ROWS_SEARCHED + (options.header_line or 0))
    return Arff(text) if is_arff(text.start) else Delimited(text, options)


class OpenTable(Schema):
    """Iterates once over data frames of features and labels, indexed by the file's identifiers.

    Where the file has none, the index counts the rows from the start of the file.
    """

    rows_read = 0

    def __iter__(self) -> Iterator[pd.DataFrame]:
        labels = self.labels
        columns = dict(sorted((self.features | ({labels.position: labels.kind} if labels else {})).items()))
        yield self._frame(self.head, columns)
        for block in self.grid.rest(columns | self.identifiers):
            block = labels.labelled(block) if labels else block
            if len(block.lines):
                yield self._frame(block, columns)
        if labels:
            labels.warn()

    def joined(self, chunks: Iterable[pd.DataFrame] | None = None) -> pd.DataFrame:
        """All chunks as one frame. The first few foretell whether the rest will fit in memory."""
        kept, size = [], 0
        for chunk in self if chunks is None else chunks:
            kept.append(chunk)
            if not self.grid.is_whole:
                size += memory_of(chunk)
                limits.require_memory(self.name, size / (self.grid.share_read or 1))
        return pd.concat(kept) if len(kept) > 1 else kept[0]

    def description(self) -> str:
        """What has been read and how, so that a user can check each guess."""
        commas = any(isinstance(kind, Numbers) and kind.decimal == "," for kind in self.features.values())
        empty = [f"{counted(self.grid.empty_rows, 'empty row')} skipped"] if self.grid.empty_rows else []
        size = f"{counted(self.rows_read, 'row')} and {counted(len(self.features), 'feature')}"
        return f"{size} from {self.name} ({', '.join(self.grid.layout + empty + ['decimal commas'] * commas)})"

    def _frame(self, block: Batch, columns: dict[int, Converter]) -> pd.DataFrame:
        index = pd.RangeIndex(self.rows_read, self.rows_read + len(block.lines))
        self.rows_read += len(block.lines)
        if identifiers := self._values(block, self.identifiers):
            frame = pd.DataFrame(identifiers)
            index = pd.MultiIndex.from_frame(frame) if len(identifiers) > 1 else pd.Index(frame.iloc[:, 0])
        return pd.DataFrame(self._values(block, columns), index=index)

    def _values(self, block: Batch, columns: dict[int, Converter]) -> dict[str, Any]:
        values = {}
        for position, kind in columns.items():
            with self.locating(block, self.names[position]):
                values[self.names[position]] = kind.convert(block.cells[position])
        return values


def memory_of(frame: pd.DataFrame) -> int:
    """Bytes that a frame fills. Its numbers are counted in one step, as there may be many columns."""
    others = frame.select_dtypes(exclude="number")
    return 8 * (frame.size - others.size) + int(others.memory_usage(deep=True).sum())
