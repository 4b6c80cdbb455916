"""What every file format provides: named columns of raw cells, a batch of rows at a time.

In text files and workbooks the column names must be found among titles, units and totals, and those that a user gives
are matched loosely.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from bayesnb.core.errors import InputError, counted, listed, suggestion, warn
from bayesnb.tables.column import NUMERIC_GAPS, Declared
from bayesnb.tables.conversion import Converter
from bayesnb.tables.formats import limits
from bayesnb.tables.numbers import is_number
from bayesnb.tables.options import ReadOptions
from bayesnb.tables.times import is_date

_JOINING_HYPHEN = re.compile(r"-(?<=\w-)(?=[^\W\d])")  # As in "crime-rate", but not in "CD4-" or "t-1".
ROWS_SEARCHED = 100  # For the column names.
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d([eE][+-]?\d+)?\s*")
_MOST_FURTHER = 3  # Rows below the names: a survey's questions and their codes, or types, roles and units.
_MARK_OF_HEADER = re.compile(r'\{"ImportId":.*|continuous|discrete|class|meta|ignore')  # Qualtrics', and Orange's.
_TOTALS = {"total", "totals", "total:", "grandtotal", "sum"}


def tidy(name: str) -> str:
    """A header cell without stray spaces or line breaks, and with accents stored one way."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())


def folded(name: str) -> str:
    """A key for matching names that ignores letter case, character width, spaces, underscores and joining hyphens.

    >>> folded("Body Mass（g）") == folded("body_mass(g)")
    True
    """
    words = _JOINING_HYPHEN.sub("", unicodedata.normalize("NFKC", name).casefold()).split()
    return "".join(words).replace("_", "")


def count_named(expected: set[str], cells: list[str]) -> int:
    """How many of some folded names a row holds. It is folded in one piece, as it may be very long."""
    return len(expected.intersection(folded("\0".join(cells)).split("\0"))) if expected else 0


def numbered(names: Sequence[str]) -> list[str]:
    """Names made distinct by numbering their repeats.

    >>> numbered(["x", "x", "x_2"])
    ['x', 'x_3', 'x_2']
    """
    taken = set(names)
    result = []
    last: Counter[str] = Counter()
    for name in names:
        last[name] += 1
        while last[name] > 1 and f"{name}_{last[name]}" in taken:
            last[name] += 1
        result.append(name if last[name] == 1 else f"{name}_{last[name]}")
        taken.add(result[-1])
    return result


def locate(file: str, header: Sequence[str], wanted: Iterable[str], remedy: str = "") -> dict[str, list[int]]:
    """The positions of each wanted name: its exact matches or, if there are none, its ``folded`` ones.

    A column that is wanted by its exact name never stands in for another, as `x` might for `X`.
    """
    wanted = dict.fromkeys(wanted)
    exact, loose = defaultdict(list), defaultdict(list)
    for position, name in enumerate(header):
        exact[name].append(position)
        if name not in wanted:
            loose[folded(name)].append(position)
    found = {name: exact.get(name) or loose.get(folded(name), []) for name in wanted}
    if absent := [name for name, positions in found.items() if not positions]:
        near = suggestion(absent[0], [name for name in header if name not in wanted])
        raise InputError(
            f"{file} has no column {listed(absent)}.{near} Its columns are {listed(header, most=20)}."
            + ("" if near else " If those are not its names, see --header-line and --delimiter.")
            + remedy
        )
    for name, positions in found.items():
        if len(spellings := {header[position] for position in positions}) > 1:
            raise InputError(f"In {file}, {name!r} could mean any of {listed(sorted(spellings))}. Spell it exactly.")
    return found


class Row(NamedTuple):
    line: int  # The line on which the row starts.
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


def find_header(name: str, records: Sequence[Row], options: ReadOptions) -> Row:
    """The record that names the columns. A file without one gets empty names, on line 0."""
    if options.header_line:
        for record in records:
            if record.line == options.header_line and not record.is_blank:
                return record
        raise InputError(f"{name} has no column names on line {options.header_line}. Check --header-line.")
    rows = [record for record in records[: 10 * ROWS_SEARCHED] if not record.is_blank][:ROWS_SEARCHED]
    if not rows:
        raise InputError(f"{name} is empty. It needs a row of column names and rows of data.")
    if options.header_line == 0:
        return Row(0, [""] * len(rows[0].cells))
    by_shape = _first_full_row(rows)
    expected = {folded(wanted) for wanted in options.expected_names}
    matches = [count_named(expected, row.cells) for row in rows]
    best = [row for row, count in zip(rows, matches, strict=True) if count == max(matches) > 0]
    if not best or by_shape in best:
        return by_shape
    # A name that recurs down the file is a value, such as the label "spam" of the target "spam".
    return best[0] if best[0].line < by_shape.line or len(best) == 1 else by_shape


def _first_full_row(rows: Sequence[Row]) -> Row:
    """The first row that names the columns which the lower rows use.

    The first column may go unnamed, as row labels do in the output of pandas and R. A row with
    other gaps is the header only if it holds words and no full row of words follows.
    """
    filled = [{i for i, cell in enumerate(row.cells) if cell.strip()} for row in rows]
    wordy = [not any(map(_NUMBER.fullmatch, row.cells)) for row in rows]
    lower = filled[len(rows) // 2 :]
    used = {i for i in set().union(*lower) if 2 * sum(i in row for row in lower) >= len(lower)}
    full = [bool(row) and (used - {0} or used) <= row for row in filled]
    for i, row in enumerate(rows):
        outdone = any(is_full and is_wordy for is_full, is_wordy in zip(full[i:], wordy[i:], strict=True))
        if full[i] or (wordy[i] and 2 * len(filled[i]) > len(used) and not outdone):
            return row
    return rows[0]


def doubt_header(file: str, header: Row, body: list[Row], options: ReadOptions) -> None:
    """Warn of names that look like the cells below them. It is not an error, since years can be real names."""
    if options.header_line is not None:
        return
    rows = (row.cells for row in body[:ROWS_SEARCHED] if len(row.cells) >= len(header.cells))
    expected = set(map(folded, options.expected_names))
    numbers = False
    recurring = []
    for name, *below in zip(header.cells, *rows, strict=False):
        name = name.strip()
        cells = [cell for cell in map(str.strip, below) if cell not in NUMERIC_GAPS]
        if name in NUMERIC_GAPS or not cells:
            continue
        if 2 * sum(map(is_number, cells[:9])) > len(cells[:9]):
            numbers = is_number(name)
            if not numbers:
                return
        elif name not in cells and folded(name) in expected:
            return
        recurring.append(name in cells)
    if numbers or 2 * sum(recurring) >= len(recurring) > 0:
        warn(
            f"Line {header.line} of {file} is taken as the column names, but looks like data: {listed(header.cells)}. "
            f"If the file has no names, pass --header-line 0; --header-line {header.line} confirms that it has."
        )


def further_headers(file: str, header: Row, body: list[Row], options: ReadOptions) -> list[Row]:
    """The rows below the names that also describe the columns, as units do. Their cells are unlike those below them."""
    # Files that were joined end to end have such rows again, below the next header.
    first_part = takewhile(lambda record: record.cells[1:] != header.cells[1:], body)
    rows = list(islice((record for record in first_part if not record.is_blank), 10 * ROWS_SEARCHED))
    gaps = NUMERIC_GAPS.union(options.missing)
    found: list[Row] = []
    for i, row in enumerate(rows[: min(_MOST_FURTHER, len(rows) - 1)]):
        cells = {j: cell.strip() for j, cell in enumerate(row.cells) if cell.strip() not in gaps}
        unlike = bool(cells) * [cell.strip() for cell in row.cells].count("-")  # It means "no unit".
        for j, cell in cells.items():
            below = ["".join(other.cells[j : j + 1]).strip() for other in rows[i + 1 :]]
            is_alike = _is_alike(cell, [other for other in below if other not in gaps])
            if is_alike:
                return _announced(file, found)
            unlike += is_alike is False
        if unlike > 1 or any(map(_MARK_OF_HEADER.fullmatch, cells.values())):
            found = rows[: i + 1]
    return _announced(file, found)


def _is_alike(cell: str, below: list[str]) -> bool | None:
    """Whether a cell could be one of those below it; None for free text or a short column, where one cannot tell."""
    if is_number(cell) or is_date(cell) or cell in below[_MOST_FURTHER:]:
        return True
    some = below[:20]
    if 2 * sum(is_number(other) or is_date(other) for other in some) > len(some) > 1:
        return False
    # By Good and Turing, the share of values that were seen once is the chance that the next is a new one.
    settled = Counter(below[_MOST_FURTHER:])
    lone = sum(count == 1 for count in settled.values())
    return False if settled.total() >= 10 and lone <= 0.05 * settled.total() else None


def _announced(file: str, rows: list[Row]) -> list[Row]:
    if rows:
        lines = " and ".join(f"line {row.line}" for row in rows)
        warn(f"Left out {lines} of {file}, as more of the header, such as units or questions, and not a case.")
    return rows


def without_totals(file: str, body: list[Row]) -> list[Row]:
    """The records of a whole file, less a last row of totals."""
    rows = [record for record in body if not record.is_blank]
    if len(rows) < 3 or not _holds_totals(rows[-1], rows[:-1]):
        return body
    warn(f"Left out line {rows[-1].line} of {file}, which holds totals and not a case.")
    return [record for record in body if record.line != rows[-1].line]


def _holds_totals(row: Row, above: list[Row]) -> bool:
    """Whether it begins with a word for a sum that no other row has in that column."""
    i, mark = next((i, cell) for i, cell in enumerate(row.cells) if cell.strip())
    return folded(mark) in _TOTALS and all(other.cells[i : i + 1] != [mark] for other in above)


@dataclass(frozen=True)
class Batch:
    """Some rows: their line numbers, their cells by the column's position, and their weights if they have any."""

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
    """A grid in a format that people edit by hand, so its header must be found and its rows' widths checked."""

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
