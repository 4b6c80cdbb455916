"""CSV and its relatives.

Two parsers share the work. The `csv` module knows each row's line and length, so it reads the start
of the file and any block with something odd in it. pandas is several times faster but pads short
rows in silence, so it gets only blocks whose every line is seen to be one whole row.
"""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesnb.core.errors import InputError
from bayesnb.files.reading import limits
from bayesnb.files.reading.decoding import Text
from bayesnb.files.reading.dialects import detect_dialect
from bayesnb.files.reading.grid import Batch, Ruler
from bayesnb.files.reading.header import ROWS_SEARCHED
from bayesnb.files.reading.kinds import Converter
from bayesnb.files.reading.margins import without_margins
from bayesnb.files.reading.numbers import Numbers
from bayesnb.files.reading.options import DELIMITERS, ReadOptions
from bayesnb.files.reading.records import NO_DELIMITER, QuoteError, Row
from bayesnb.files.reading.source import Source

_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_NOT_A_TABLE = re.compile(r'\s*(\{\s*"|\[\s*[{\[]|<\?xml|<!doctype|<html)', re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


class Delimited:
    unit = "line"

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._text = source, Text(source, options.encoding)
        self._blocks = iter(self._text)
        start = ""
        while start.count("\n") < ROWS_SEARCHED + (options.header_line or 0) and (more := next(self._blocks, "")):
            start += more
        _require_table(source.name, start[:4000])
        self._share = source.share_read()
        self._upcoming = next(self._blocks, "")
        self.is_whole = not self._upcoming

        lines = start.removesuffix("\x1a\n").split("\n")[:-1]  # DOS programs end a file with Ctrl-Z.
        if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
            options, lines[0] = replace(options, delimiter=options.delimiter or hint[1]), ""
        self._dialect = detect_dialect(source.name, lines, options)
        self._next_line = 1
        self._unfinished: list[str] = []
        self._ruler, body = Ruler.over(source.name, self._split(lines), options)
        self.names, self.header_line = self._ruler.names, self._ruler.header.line
        self.head = self._ruler.block(without_margins(source.name, body, self.is_whole))

    def rest(self, wanted: Mapping[int, Converter]) -> Iterator[Batch]:
        while self._upcoming:
            self._share = self._source.share_read()
            text, self._upcoming = self._upcoming, next(self._blocks, "")
            block = self._parse_quickly(text.encode(), wanted)
            yield block or self._ruler.block(self._split(text.split("\n")[:-1]))
        self._ruler.warn_of_ragged_rows()

    def share_read(self) -> float | None:
        return self._share

    def layout(self) -> list[str]:
        names = {mark: name for name, mark in DELIMITERS.items()}
        mark = self._dialect.delimiter
        phrases = [
            self._text.encoding,
            "one column" if mark == NO_DELIMITER else f"{names.get(mark, repr(mark))}-separated",
        ]
        return phrases + ([] if self._dialect.quoted else ["quotes as ordinary characters"]) + self._ruler.layout()

    def _split(self, lines: list[str]) -> list[Row]:
        """The next records. One whose quoted line break crosses into the next block waits for it."""
        lines = self._unfinished + lines
        records, self._unfinished = self._dialect.split(self._source.name, lines, self._next_line)
        self._next_line += len(lines) - len(self._unfinished)
        if self._unfinished and not self._upcoming:
            raise QuoteError(self._source.name, self._next_line)
        return records

    def _count_plain_rows(self, data: bytes) -> int:
        """The number of lines if each is one row of the right width, and otherwise 0.

        With all but the structural characters deleted, such a block is one short pattern repeated.
        Quotes that hide nothing are then adjacent pairs, and can go too.
        """
        delimiter = self._dialect.delimiter.encode()
        if self._unfinished or len(delimiter) > 1:
            return 0
        structure = delimiter + b"\n\0" + (b'"' if self._dialect.quoted else b"")
        skeleton = data.translate(None, bytes(set(range(256)) - set(structure))).replace(b'""', b"")
        row = delimiter * (len(self.names) - 1) + b"\n"
        rows = len(skeleton) // len(row)
        return rows if skeleton == row * rows else 0

    def _parse_quickly(self, data: bytes, wanted: Mapping[int, Converter]) -> Batch | None:
        """A block by pandas, or None if it holds something that needs a closer look."""
        if not (rows := self._count_plain_rows(data)):
            return None
        numeric = {position: kind for position, kind in wanted.items() if isinstance(kind, Numbers)}
        decimal = next((kind.decimal for kind in numeric.values()), ".")
        gaps = {position: list(kind.gaps) for position, kind in numeric.items() if kind.is_bare(decimal)}
        try:
            frame = pd.read_csv(
                io.BytesIO(data),
                sep=self._dialect.delimiter,
                quoting=self._dialect.quoting,
                decimal=decimal,
                skipinitialspace=True,
                header=None,
                usecols=list(wanted),
                dtype={position: float if position in gaps else object for position in wanted},
                na_values=gaps,
                keep_default_na=False,
                low_memory=False,
                engine="c",
            )
        except ValueError:
            return None
        cells = {position: frame[position].to_numpy() for position in wanted}
        if len(frame) != rows or _has_odd_rows(list(cells.values())):
            return None
        self._next_line += rows
        return Batch(np.arange(self._next_line - rows, self._next_line), cells)


def _has_odd_rows(columns: list[np.ndarray]) -> bool:
    """Whether some row may be empty, or has a cell past the limit."""
    empty = np.arange(len(columns[0]))
    for cells in columns:
        if cells.dtype != object:
            empty = empty[np.isnan(cells[empty])]
        elif max(map(len, cells.tolist())) > limits.LONGEST_CELL:
            return True
        else:
            empty = empty[np.array([not cell.strip() for cell in cells[empty].tolist()], dtype=bool)]
    return len(empty) > 0


def _require_table(name: str, start: str) -> None:
    if _NOT_A_TABLE.match(start):
        raise InputError(f"{name} looks like JSON, XML or a web page, not a table. Export the data as CSV.")
    if len(_CONTROL.findall(start)) > max(len(start) / 20, 8):
        raise InputError(f"{name} is not text, Excel or Parquet. Export the data as CSV, or name its --encoding.")
