"""Parquet files, a batch of rows at a time."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any

import numpy as np

from bayesnb.core.errors import InputError
from bayesnb.tables.column import Declared
from bayesnb.tables.conversion import Converter
from bayesnb.tables.formats import limits
from bayesnb.tables.formats.grid import Batch, Grid, tidy
from bayesnb.tables.formats.source import Source, import_extra
from bayesnb.tables.options import ReadOptions


class Parquet(Grid):
    unit = "row"

    def __init__(self, source: Source, options: ReadOptions) -> None:
        parquet = import_extra(source.name, "parquet", "pyarrow.parquet")
        self._name = source.name
        self._rows_read = 0
        self.layout = ["Parquet"]
        with self._explained():
            # Without a buffer size, or with pre-buffering, memory grows with the file's row groups.
            file = parquet.ParquetFile(source.stream, buffer_size=1 << 16, pre_buffer=False)
            schema = file.schema_arrow
            self._rows = file.metadata.num_rows
            limits.require_width(source.name, len(schema))
            self.names = ["" if name.startswith("__index_level_") else tidy(name) for name in schema.names]
            notes = schema.pandas_metadata or {}  # Only these record an index, or categories that are numbers.
            self.index = [i for i, name in enumerate(schema.names) if name in notes.get("index_columns", [])]
            categories = {note["name"] for note in notes.get("columns", []) if note["pandas_type"] == "categorical"}
            self.declared = {i: "category" if f.name in categories else _declared(f.type) for i, f in enumerate(schema)}
            stored = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
            row_bytes = max(stored // max(self._rows, 1), 8 * len(schema), 1)
            self._batches = file.iter_batches(max(limits.BLOCK_BYTES // row_bytes, 100), use_threads=False)
            self.head = self._batch(next(self._batches, None) or schema.empty_table(), range(len(schema)), ())
        self.is_whole = self._rows_read == self._rows

    def rest(self, wanted: Mapping[int, Converter]) -> Iterator[Batch]:
        numeric = {position for position, each in wanted.items() if each.column.holds == "number"}
        with self._explained():
            for batch in self._batches:
                yield self._batch(batch, wanted, numeric)

    def _batch(self, batch: Any, positions: Collection[int], numeric: Collection[int]) -> Batch:
        lines = np.arange(batch.num_rows) + self._rows_read + 1
        self._rows_read += batch.num_rows
        self.share_read = self._rows_read / max(self._rows, 1)
        return Batch(lines, {i: _cells(batch.column(i), i in numeric) for i in positions})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import pyarrow

        try:
            yield
        except (pyarrow.ArrowException, OSError, KeyError, UnicodeError, JSONDecodeError) as error:
            raise InputError(f"{self._name} is a Parquet file cut short or damaged. Copy or make it again.") from error


def _declared(stored: Any) -> Declared:
    from pyarrow import types

    if types.is_integer(stored) or types.is_floating(stored) or types.is_decimal(stored):
        return "number"
    if types.is_duration(stored) or types.is_time(stored):
        return "duration"
    if types.is_temporal(stored):
        return "date"
    if types.is_dictionary(stored):
        return "category"
    return "boolean" if types.is_boolean(stored) else "text"


def _cells(column: Any, numeric: bool) -> np.ndarray:
    """Floats where numbers are wanted and stored, else strings, which keep long identifiers exact."""
    import pyarrow as pa

    if pa.types.is_floating(column.type) or (numeric and pa.types.is_integer(column.type)):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if pa.types.is_duration(column.type):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D")
    try:
        return column.cast(pa.string()).to_numpy(zero_copy_only=False)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, structs and raw bytes.
        return np.array([None if value is None else str(value) for value in column.to_pylist()], dtype=object)
