"""An open table, read a chunk at a time. Reading a file whole is reading all its chunks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pandas as pd

from bayesnb.columns.conversion import Converter, warn_of_cells
from bayesnb.columns.gaps import some_rows, undeclared_codes, warn_of_undeclared
from bayesnb.core.errors import counted, listed, warn
from bayesnb.core.table import Name, Table
from bayesnb.files.reading import limits
from bayesnb.files.reading.decoding import Text
from bayesnb.files.reading.delimited import Delimited
from bayesnb.files.reading.excel import Excel
from bayesnb.files.reading.grid import Batch, Grid
from bayesnb.files.reading.header import ROWS_SEARCHED
from bayesnb.files.reading.options import Hints, ReadOptions
from bayesnb.files.reading.parquet import Parquet
from bayesnb.files.reading.roles import Roles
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


class OpenTable(Roles):
    """Iterates once over data frames of features and labels, indexed by the file's identifiers.

    Where the file has none, the index counts the rows from the start of the file.
    """

    rows_read = 0

    def __iter__(self) -> Iterator[pd.DataFrame]:
        labels = self.labels
        columns = dict(sorted((self.features | ({labels.position: labels.converter} if labels else {})).items()))
        rest = self.grid.rest(columns | self.index)
        codes: dict[Name, float] = {}
        for block in chain([self.head], map(labels.labelled, rest) if labels else rest):
            if len(block.lines):
                frame = self._frame(block, columns)
                codes |= self._undeclared_codes(frame)
                yield frame
        if labels:
            labels.warn()
        warn_of_cells(self.features.values())
        warn_of_undeclared(codes)
        matched = set().union(*(converter.matched for converter in self.features.values()))
        if unmatched := [code for code in self.options.missing if code not in matched]:
            warn(f"--missing {listed(unmatched)} matched no cell of the features in {self.name}.")
        if self.grid.is_weighted and not self.hints.weights and not self.hints.trained:
            warn(f"The rows of {self.name} have weights, which only `bayesnb fit` uses. Here each row counts once.")

    def joined(self, chunks: Iterable[pd.DataFrame] | None = None) -> pd.DataFrame:
        """All chunks as one frame. The first few foretell whether the rest will fit in memory."""
        kept = []
        size = 0
        for chunk in self if chunks is None else chunks:
            kept.append(chunk)
            if not self.grid.is_whole:
                size += memory_of(chunk)
                limits.require_memory(self.name, size / (self.grid.share_read or 1))
        return pd.concat(kept) if len(kept) > 1 else kept[0]

    def description(self) -> str:
        """What has been read and how, so that a user can check each guess."""
        commas = any(each.column.decimal == "," for each in self.features.values())
        empty = [f"{counted(self.grid.empty_rows, 'empty row')} skipped"] if self.grid.empty_rows else []
        size = f"{counted(self.rows_read, 'row')} and {counted(len(self.features), 'feature')}"
        return f"{size} from {self.name} ({', '.join(self.grid.layout + empty + ['decimal commas'] * commas)})"

    def _frame(self, block: Batch, columns: dict[int, Converter]) -> pd.DataFrame:
        index = pd.RangeIndex(self.rows_read, self.rows_read + len(block.lines))
        self.rows_read += len(block.lines)
        if levels := self._values(block, self.index):
            frame = pd.DataFrame(levels)
            index = pd.MultiIndex.from_frame(frame) if len(levels) > 1 else pd.Index(frame.iloc[:, 0])
        values = self._values(block, columns)
        if self.hints.weights and block.weights is not None:
            values[self.hints.weights] = block.weights
        return self.schema.attach(pd.DataFrame(values, index=index))

    def _values(self, block: Batch, columns: dict[int, Converter]) -> dict[str, Any]:
        with self.locating(block):
            return {self.names[i]: converter.convert(block.cells[i]) for i, converter in columns.items()}

    def _undeclared_codes(self, frame: pd.DataFrame) -> dict[Name, float]:
        measured = [each.name for each in self.features.values() if each.column.kind == "measurement"]
        if self.hints.trained or not measured:
            return {}
        return undeclared_codes(measured, some_rows(Table.of(frame)).numbers(measured))


def memory_of(frame: pd.DataFrame) -> int:
    """Bytes that a frame fills. Its numbers are counted in one step, as there may be many columns."""
    others = frame.select_dtypes(exclude="number")
    return 8 * (frame.size - others.size) + int(others.memory_usage(deep=True).sum())
