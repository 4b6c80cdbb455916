"""Delimited text, such as CSV and TSV. CleverCSV detects how cells are separated and quoted.

Two parsers share the work. The `csv` module knows each row's line and length, so it reads the start
of the file and any block with something odd in it. pandas is several times faster but pads short
rows silently, so it gets only blocks in which every line has been checked to be one whole row.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import clevercsv
import numpy as np
import pandas as pd

from bayesnb.core.errors import InputError
from bayesnb.tables.conversion import Converter
from bayesnb.tables.formats import limits
from bayesnb.tables.formats.grid import ROWS_SEARCHED, Batch, LooseGrid, Row, count_named, folded
from bayesnb.tables.formats.source import Text
from bayesnb.tables.numbers import is_number
from bayesnb.tables.options import DELIMITERS, QUOTES, ReadOptions

NO_DELIMITER = "\x1f"  # For a file of one column, whose commas belong to its cells.
_PADDING = r"(?<=\S)(?: *\t[ \t]*| {2,})"  # Between aligned columns, whose cells may hold single spaces.
_EXCEL_HINT = re.compile(r'"?sep=(.)"? *(?=\n)', re.IGNORECASE)
_NOT_A_TABLE = re.compile(r'\s*(\{\s*"|\[\s*[{\[]|<\?xml|<!doctype|<html)', re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


class QuoteError(InputError):
    """A quote opens a cell that never properly closes, and so swallows the lines below it."""

    def __init__(self, name: str, line: int) -> None:
        super().__init__(
            f"{name}, line {line}: a quote opens a cell and does not close it. Close the quote, or "
            "pass --quoting none if quotes are ordinary characters in this file."
        )


@dataclass(frozen=True)
class Dialect:
    """How a text file separates and quotes its cells."""

    delimiter: str
    quote: str = '"'  # Empty where quotes are ordinary characters.
    escaped: bool = False  # Whether a quote within a cell follows a backslash, as in R and Weka.
    padded: bool = False

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments with which the `csv` module and pandas parse `standardised` text."""
        quoting = {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        return {"delimiter": self.delimiter, "skipinitialspace": True, **quoting}

    def standardised(self, text: str) -> str:
        """The same cells on the same lines, in plain CSV. A quoted NA gains a space, to tell it from a bare one."""
        if self.padded:
            text = re.sub(_PADDING, "\t", text)
        if self.escaped:
            text = re.sub(r"""\\([\\%'"])""", lambda match: match[1] * (1 + (match[1] == self.quote)), text)
        if self.quote and (quoted := f"{self.quote}NA{self.quote}") in text:
            edge = rf"[^{re.escape(self.delimiter)}\n]"
            text = re.sub(rf"{quoted}(?<!{edge}....)(?!{edge})", f"{self.quote}NA {self.quote}", text)
        return text

    def split(self, name: str, lines: list[str], first_line: int) -> tuple[list[Row], list[str]]:
        """The rows in some lines, and the lines of a last row whose quote is still open.

        A misplaced quote within one line loses nothing, and is allowed. One that joins lines may be
        hiding whole rows in a cell, so such a row must be quoted exactly by the rules.
        """
        reader = csv.reader((line + "\n" for line in [*lines, ""]), **self.keywords)  # An open quote swallows the last.
        rows = []
        start = 0
        usual_limit = csv.field_size_limit(limits.LONGEST_CELL)  # The whole process shares it, so it is put back.
        try:
            for cells in reader:
                if reader.line_num > len(lines):
                    break
                if reader.line_num > start + 1 and not self._is_well_quoted(lines[start : reader.line_num]):
                    raise QuoteError(name, first_line + start)
                rows.append(Row(first_line + start, cells if lines[start].strip() else []))
                start = reader.line_num
        except csv.Error:
            if reader.line_num > start + 1000:
                raise QuoteError(name, first_line + start) from None
            raise InputError(
                f"{name}, line {first_line + start}: a cell is longer than the limit of "
                f"{limits.LONGEST_CELL:,} characters. Shorten it, or check --delimiter and --quoting."
            ) from None
        finally:
            csv.field_size_limit(usual_limit)
        return rows, lines[start:]

    def trial(self, lines: list[str]) -> list[Row]:
        """The rows under this dialect, or none if it fails. The real reading reports the error later."""
        with suppress(InputError):
            return self.split("", self.standardised("\n".join(lines)).split("\n"), 1)[0]
        return []

    def _is_well_quoted(self, lines: list[str]) -> bool:
        padding = re.compile(f"{self.quote} +(?={re.escape(self.delimiter)}|$)")
        trimmed = lines if self.delimiter == " " else [padding.sub(self.quote, line) for line in lines]
        with suppress(csv.Error):
            return len(list(csv.reader((line + "\n" for line in trimmed), strict=True, **self.keywords))) == 1
        return False


def detect_dialect(lines: list[str], options: ReadOptions) -> Dialect:
    lines = [line for line in lines[max((options.header_line or 1) - 1, 0) :] if line.strip()] or [""]
    top = lines[:ROWS_SEARCHED]
    marks = [options.delimiter] if options.delimiter else _revealing(top, options)
    escaping = [line for line in lines[ROWS_SEARCHED:] if '\\"' in line][:20]
    shortened = (line[:300] + line[300:][-100:] + "\n" for line in top + escaping)
    found = clevercsv.Detector().detect(re.sub("\0|(?<![^ \n]) | +(?=\n)", "", "".join(shortened)), delimiters=marks)
    mark = found.delimiter if found and found.delimiter in marks else max(marks, key=top[0].count)
    if len(marks) > 1 and mark not in top[0] and (mark == " " or 2 * sum(mark in line for line in top) < len(top)):
        mark = NO_DELIMITER  # The first line heads one column, and is not the title of a table.
    quote = QUOTES[options.quoting] if options.quoting else _quote(mark, lines)
    dialect = Dialect(mark, quote, escaped=quote == "'" or bool(quote and found and found.escapechar == "\\"))

    if options.delimiter or not {" ", "\t"} & set(marks):
        return dialect
    padded = replace(dialect, delimiter="\t", padded=True)
    even = max(_widths(dialect, top).values(), default=0)
    aligned = _widths(padded, top)
    # If both readings give rows of equal width, an empty cell in the header or words joined by spaces favour alignment.
    hole = mark == "\t" and "\t\t" in top[0].strip() and options.header_line != 0
    phrases = mark == " " and even == len(top) and not re.search(r"""[\d"'] \S|\S [-\d]""", "\n".join(top[1:]))
    if len(aligned) == 1 and aligned.total() + (hole or phrases) > max(even, len(top) / 2):
        return padded
    is_prose = mark == " " and len(marks) > 1 and 2 * even <= len(top)
    return replace(dialect, delimiter=NO_DELIMITER) if is_prose else dialect


def _revealing(lines: list[str], options: ReadOptions) -> list[str]:
    """The delimiters that show most of the expected names in one line; of those, any that are in every line."""
    expected = {folded(name) for name in options.expected_names}

    def named(mark: str, lines: list[str]) -> int:
        rows = ([cell.strip(" '\"") for cell in line.split(mark)] for line in lines if expected)
        return max((count_named(expected, row) for row in rows), default=0)

    if named(NO_DELIMITER, lines[:1]) and not any(named(mark, lines[1:]) for mark in ",;\t|"):
        return [NO_DELIMITER]
    shown = {mark: named(mark, lines) for mark in DELIMITERS.values()}
    marks = [mark for mark in shown if shown[mark] == max(shown.values())]
    everywhere = [mark for mark in marks if mark != " " and all(mark in line for line in lines)]
    return everywhere + [" "] * (" " in marks) if everywhere else marks


def _quote(mark: str, lines: list[str]) -> str:
    """The quote character, or "" if quotes are ordinary text.

    CleverCSV is not used here. It mistakes Weka's escaped quotes for text, and sees too few lines to notice stray ones.
    """
    text = "\n".join(lines)
    start = rf"(?<![^{re.escape(mark)}\n]) ?"
    if "'" in text:
        rest, cells = re.subn(rf"{start}'(?:\\.|''|[^'\\])*+' ?(?![^{re.escape(mark)}\n])", "", text)
        if cells and not re.search(f"{start}['\"]", rest):
            return "'"
    # Quotes are text if some line leaves one open, and yet every line below the header is a whole row.
    if mark == "\t" and (quoting := [line for line in lines if '"' in line]):
        tabs = [line.count("\t") for line in lines]
        whole = tabs[tabs.index(max(tabs)) :]
        if len(set(whole)) == 1 and 2 * len(whole) > len(tabs) and len(Dialect(mark).trial(quoting)) < len(quoting):
            return ""
    return '"'


def _widths(dialect: Dialect, lines: list[str]) -> Counter[int]:
    return Counter(len(row.cells) for row in dialect.trial([line.rstrip(" ") for line in lines]) if row.cells[1:])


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
        """The columns whose text is quoted though it need not be. R writes them so, and a bare NA is then a gap."""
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
        """Parse a block with pandas, or return None if it needs the `csv` module."""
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
    """Add an empty first name to the header if each row starts with a row name, as R's `write.table` writes them."""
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
