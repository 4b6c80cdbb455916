"""Rows at the edges of a table that describe it and are not cases: units on top, totals below."""

from bayesnb.core.errors import warn
from bayesnb.files.reading.names import folded
from bayesnb.files.reading.numbers import NUMERIC_GAPS, parse
from bayesnb.files.reading.records import Row

_TOTALS = {"total", "totals", "total:", "grandtotal", "sum"}


def without_margins(file: str, body: list[Row], is_whole: bool) -> list[Row]:
    """The records below a header, less any margins. Only a whole file shows its last row."""
    rows = [record for record in body if not record.is_blank]
    margins = {}
    if len(rows) >= 3 and _holds_units(rows[0], rows[1:20]):
        margins[rows[0].line] = "units"
    if len(rows) >= 3 and is_whole and _holds_totals(rows[-1], rows[:-1]):
        margins[rows[-1].line] = "totals"
    for line, content in margins.items():
        warn(f"Left out line {line} of {file}, which holds {content} and not a case.")
    return [record for record in body if record.line not in margins]


def _holds_units(row: Row, below: list[Row]) -> bool:
    """Whether it has several cells and each is a dash, or a word at the top of a column of numbers."""
    filled = {i: cell.strip() for i, cell in enumerate(row.cells) if cell.strip()}
    return len(filled) > 1 and all(
        cell == "-"
        or (
            cell not in NUMERIC_GAPS
            and not _is_number(cell)
            and 2 * sum(_is_number("".join(other.cells[i : i + 1])) for other in below) > len(below)
        )
        for i, cell in filled.items()
    )


def _holds_totals(row: Row, above: list[Row]) -> bool:
    """Whether it begins with a word for a sum that no other row has in that column."""
    i, mark = next((i, cell) for i, cell in enumerate(row.cells) if cell.strip())
    return folded(mark) in _TOTALS and all(other.cells[i : i + 1] != [mark] for other in above)


def _is_number(cell: str) -> bool:
    return any(parse(cell.strip(), decimal, True) is not None for decimal in ".,")
