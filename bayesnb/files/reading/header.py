"""Find the row of column names among titles, export details and group names."""

import re
from collections.abc import Sequence

from bayesnb.core.errors import InputError
from bayesnb.files.reading.names import count_named, folded
from bayesnb.files.reading.options import ReadOptions
from bayesnb.files.reading.records import Row

ROWS_SEARCHED = 100
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d([eE][+-]?\d+)?\s*")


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
