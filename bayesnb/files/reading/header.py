"""Find the column names among titles and group names, and the further headers and totals at a table's edges."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from bayesnb.columns.cells import NUMERIC_GAPS
from bayesnb.columns.numbers import is_number
from bayesnb.columns.times import is_date
from bayesnb.core.errors import InputError, listed, warn
from bayesnb.files.reading.names import count_named, folded
from bayesnb.files.reading.options import ReadOptions

ROWS_SEARCHED = 100
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d([eE][+-]?\d+)?\s*")
_MOST_FURTHER = 3  # Rows below the names: a survey's questions and their codes, or types, roles and units.
_MARK_OF_HEADER = re.compile(r'\{"ImportId":.*|continuous|discrete|class|meta|ignore')  # Qualtrics', and Orange's.
_TOTALS = {"total", "totals", "total:", "grandtotal", "sum"}


class Row(NamedTuple):
    line: int  # On which it starts.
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
    """Warn of names that look like the cells below them. Years and wavelengths do, so it is no refusal."""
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
    """The first rows, if they describe the columns: no cell is like those below it, and several are plainly unlike."""
    # Files that were joined end to end have such rows again, below the next header.
    first_part = takewhile(lambda record: record.cells[1:] != header.cells[1:], body)
    rows = list(islice((record for record in first_part if not record.is_blank), 10 * ROWS_SEARCHED))
    gaps = NUMERIC_GAPS.union(options.missing)
    found: list[Row] = []
    for i, row in enumerate(rows[: min(_MOST_FURTHER, len(rows) - 1)]):
        cells = {j: cell.strip() for j, cell in enumerate(row.cells) if cell.strip() not in gaps}
        unlike = bool(cells) * [cell.strip() for cell in row.cells].count("-")  # Which says "no unit".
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
    """Whether a cell could be one of those below it. Free text, and a short column, do not tell."""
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
