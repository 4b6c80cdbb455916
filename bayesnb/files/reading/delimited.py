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

from bayesnb.columns.conversion import Converter
from bayesnb.columns.numbers import is_number
from bayesnb.core.errors import InputError
from bayesnb.files.reading import limits
from bayesnb.files.reading.decoding import Text
from bayesnb.files.reading.dialects import NO_DELIMITER, QuoteError, detect_dialect
from bayesnb.files.reading.grid import Batch, LooseGrid
from bayesnb.files.reading.header import Row
from bayesnb.files.reading.options import DELIMITERS, ReadOptions

_EXCEL_HINT = re.compile(r'"?sep=(.)"? *(?=\n)', re.IGNORECASE)
_NOT_A_TABLE = re.compile(r'\s*(\{\s*"|\[\s*[{\[]|<\?xml|<!doctype|<html)', re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


class Delimited(LooseGrid):
    def __init__(self, text: Text, options: ReadOptions) -> None:
        self._text = text
        self._file = text.source.name
        start = text.start
        if _NOT_A_TABLE.match(start):
            raise InputError(f"{self._file} looks like JSON, XML or a web page, not a table. Export the data as CSV.")
        if len(_CONTROL.findall(start[:4000])) > max(len(start[:4000]) / 20, 8):
            raise InputError(f"{self._file} is not text, Excel or Parquet. Export it as CSV, or name its --encoding.")
        if hint := _EXCEL_HINT.match(start):
            options = replace(options, delimiter=options.delimiter or hint[1])
            start = start[hint.end() :]
        if start.startswith("```"):  # Pasted from Markdown.
            start = re.sub(r"(?m)^```.*", "", start)
        self.is_whole = text.is_spent
        self.share_read = text.share_read
        self._dialect = dialect = detect_dialect(start.split("\n"), options)
        self.delimiter = dialect.delimiter
        self._next_line = 1
        self._unfinished: list[str] = []
        marks = {mark: f"{name}-separated" for name, mark in DELIMITERS.items()} | {NO_DELIMITER: "one column"}
        cells = "aligned" if dialect.padded else marks.get(dialect.delimiter, f"{dialect.delimiter!r}-separated")
        quotes = {"": ["quotes as ordinary characters"], "'": ["single quotes"]}.get(dialect.quote, [])
        self.layout = [(text.encoding or "UTF-8").upper(), cells, *quotes]

        lines = dialect.standardised(start).split("\n")[:-1]
        records = self._split(lines)
        if options.header_line != 0:
            _name_row_names([row for row in records if row.cells and row.line >= (options.header_line or 0)], lines)
        super().__init__(self._file, records, options)
        self._quoted = self._quoted_columns(lines) if dialect.quote and dialect.quote in start else []
        if self._quoted and any("NA" in cells.tolist() for cells in self.head.cells.values()):
            self.declared = dict.fromkeys(self._quoted, "quoted")
        self.head = self._with_gaps(self.head)

    def _batches(self, wanted: Mapping[int, Converter]) -> Iterator[Batch]:
        for text in map(self._dialect.standardised, self._text):
            self.share_read = self._text.share_read
            batch = self._parse_quickly(text.encode(), wanted) or self._batch(self._split(text.split("\n")[:-1]))
            yield self._with_gaps(batch)

    def _split(self, lines: list[str]) -> list[Row]:
        """The next rows. One whose quoted line break crosses into the next block waits for it."""
        lines = self._unfinished + lines
        records, self._unfinished = self._dialect.split(self._file, lines, self._next_line)
        self._next_line += len(lines) - len(self._unfinished)
        if self._unfinished and self._text.is_spent:
            raise QuoteError(self._file, self._next_line)
        return records

    def _quoted_columns(self, lines: list[str]) -> list[int]:
        """Those whose text is in quotes though it needs none. Whoever writes so, as R does, leaves a gap's NA bare."""
        quote = self._dialect.quote
        starts = self.head.lines[:1000].tolist()
        needs_quotes = re.compile(f"[{quote}\n{re.escape(self._dialect.delimiter)}]|\\A(NA)?\\Z").search
        spans = zip(starts, [*starts[1:], len(lines) + 1], strict=False)
        in_quotes = [set("\n".join(lines[a - 1 : min(b - 1, a + 100)]).split(quote)[1::2]) for a, b in spans]

        def is_quoted(cells: np.ndarray) -> bool:
            plain = (cell in found for cell, found in zip(cells, in_quotes, strict=False) if not needs_quotes(cell))
            return next(plain, False) and all(plain)

        return [position for position, cells in self.head.cells.items() if is_quoted(cells)]

    def _with_gaps(self, batch: Batch) -> Batch:
        quoted = {i: batch.cells[i] for i in self._quoted if i in batch.cells and batch.cells[i].dtype == object}
        return replace(batch, cells={**batch.cells, **{i: np.where(c == "NA", "", c) for i, c in quoted.items()}})

    def _count_plain_rows(self, data: bytes) -> int:
        """The number of lines if each is one row of the right width, and otherwise 0.

        With all but the structural characters deleted, such a block is one short pattern repeated.
        Quotes that hide nothing are then adjacent pairs, and can go too.
        """
        delimiter = self._dialect.delimiter.encode()
        quote = self._dialect.quote.encode()
        if self._unfinished or len(delimiter) > 1 or delimiter == b" ":
            return 0
        contents = bytes(set(range(256)) - set(delimiter + b"\n\0" + quote))
        skeleton = data.translate(None, contents).replace(2 * quote, b"")
        row = delimiter * (len(self.names) - 1) + b"\n"
        rows = len(skeleton) // len(row)
        return rows if skeleton == row * rows else 0

    def _parse_quickly(self, data: bytes, wanted: Mapping[int, Converter]) -> Batch | None:
        """A block by pandas, or None if it holds something that needs a closer look."""
        if not (rows := self._count_plain_rows(data)):
            return None
        decimal = "," if any(converter.is_bare(",") for converter in wanted.values()) else "."
        gaps = {position: list(each.plain_gaps) for position, each in wanted.items() if each.is_bare(decimal)}
        try:
            frame = pd.read_csv(
                io.BytesIO(data),
                **self._dialect.keywords,
                decimal=decimal,
                header=None,
                usecols=list(wanted),
                dtype={position: float if position in gaps else object for position in wanted},
                na_values=gaps,
                keep_default_na=False,
                low_memory=False,
            )
        except ValueError:
            return None
        cells = {position: frame[position].to_numpy() for position in wanted}
        last = max(cells)  # Of the columns, the likeliest to be text, and one with no byte-order mark before it.
        has_header = cells[last].dtype == object and self.names[last] in cells[last].tolist()
        if len(frame) != rows or has_header or _has_odd_rows(list(cells.values())):
            return None
        self._next_line += rows
        return Batch(np.arange(self._next_line - rows, self._next_line), cells)


def _name_row_names(rows: list[Row], lines: list[str]) -> None:
    """R's `write.table` starts each row with its name, and the header with nothing."""
    body = [row.cells for row in rows[1:]]
    if not any(cells[-1] for cells in body) or any(len(cells) != len(rows[0].cells) + 1 for cells in body):
        return
    names = [cells[0] for cells in body]
    counting = any(names == [str(i + first) for i in range(len(names))] for first in (0, 1))
    quoted = all(lines[row.line - 1].startswith('"') for row in rows) and len(rows[0].cells) > 1
    words = not any(map(is_number, names)) and any(map(is_number, body[0]))
    if len(set(names)) == len(names) and (counting or quoted or words):
        rows[0].cells.insert(0, "")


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
