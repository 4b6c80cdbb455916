"""Excel workbooks. A sheet is read whole, and its text is then treated as that of a CSV file."""

import datetime
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from bayesnb.core.errors import InputError, ignoring, listed, suggestion, warn
from bayesnb.tables.formats import limits
from bayesnb.tables.formats.grid import ROWS_SEARCHED, LooseGrid, Row, count_named, folded
from bayesnb.tables.formats.source import Source, import_extra
from bayesnb.tables.options import ReadOptions

Filled = dict[int, dict[int, Any]]  # A sheet's cells by row and column, from 1. Most of a sheet is empty.
_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')


class Excel(LooseGrid):
    unit = "row"

    def __init__(self, source: Source, options: ReadOptions) -> None:
        try:
            title, filled = _read_sheet(source, options)
        except (InputError, MemoryError, Warning):
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
            raise InputError(
                f"{source.name} is a damaged workbook, or some other zip archive. "
                "Unpack it, or save the table again as .xlsx or CSV."
            ) from error
        used = Counter(column for row in filled.values() for column in row)
        lone = {j for j in used if used[j] == 1 and j - 1 not in used and j > min(used) and len(filled) > 2}
        if strays := [(i, j) for i, row in filled.items() for j in row if j in lone]:
            warn(f"Left out cell {_addresses(strays)} of {source.name}, apart from the table.")
        columns = sorted(used.keys() - lone)
        limits.require_memory(source.name, 16 * len(filled) * len(columns))
        records = [Row(i, [_as_text(row.get(j)) for j in columns]) for i, row in filled.items()]
        self.layout = [f"Excel sheet {title!r}"]
        super().__init__(source.name, records, options)
        self.names = [name or f"column_{j}" * (j > 1) for name, j in zip(self.names, columns, strict=False)]
        for position, cells in self.head.cells.items():  # Keep stored numbers, so that they are not parsed again.
            for row, i in enumerate(self.head.lines.tolist()):
                cell = filled[i].get(columns[position])
                if cell and isinstance(cell.value, float):
                    cells[row] = cell.value


def _read_sheet(source: Source, options: ReadOptions) -> tuple[str, Filled]:
    with zipfile.ZipFile(source.stream) as archive:
        archive.getinfo("[Content_Types].xml")
        limits.require_memory(source.name, 3 * sum(member.file_size for member in archive.infolist()))
    load_workbook = import_extra(source.name, "excel", "openpyxl").load_workbook
    with ignoring(module="openpyxl"):  # Its warnings concern styles, not values.
        with closing(load_workbook(source.stream, read_only=True)) as workbook:
            sheet = _choose_sheet(source.name, workbook.worksheets, options)
            filled = {i: row for i, row in _rows(sheet) if row}
            with sheet._get_source() as xml:  # Read-only sheets, which spare memory, do not list their merged cells.
                merged = _MERGED.findall(xml.read())
        if not any(cell.data_type == "f" for row in filled.values() for cell in row.values()):
            return sheet.title, _unmerged(filled, merged)
        # openpyxl gives either the formulas or the values that were saved with them.
        formulas = [(i, j) for i, row in filled.items() for j, cell in row.items() if cell.data_type == "f"]
        with closing(load_workbook(source.stream, read_only=True, data_only=True)) as workbook:
            filled = {i: row for i, row in _rows(workbook[sheet.title]) if row}
    saved = {(i, j): filled.get(i, {}).get(j) for i, j in formulas}
    # A program that cannot calculate saves no value, or else 0 for every formula.
    zeros = all(cell and cell.value == 0 for cell in saved.values())
    if unsaved := [place for place, cell in saved.items() if zeros or not cell]:
        warn(
            f"The formula in cell {_addresses(unsaved)} of {source.name} has no saved value"
            f"{' but 0' if zeros else ', and is read as a gap'}. Open the file in a spreadsheet, and save it again."
        )
    return sheet.title, _unmerged(filled, merged)


def _unmerged(filled: Filled, merged: list[bytes]) -> Filled:
    """A cell that is merged downwards gives its value to each of its rows."""
    from openpyxl.utils import range_boundaries

    last = max(filled, default=0)
    for address in merged:
        j, top, _, bottom = range_boundaries(address.decode())
        for i in range(top + 1, min(bottom, last) + 1) if j in filled.get(top, {}) else ():
            if i in filled:
                filled[i][j] = filled[top][j]
    return filled


def _choose_sheet(name: str, sheets: list[Any], options: ReadOptions) -> Any:
    """The sheet asked for, or else the first that has the expected names and more than a few notes."""
    if options.sheet is not None:
        for sheet in sheets:
            if folded(sheet.title) == folded(options.sheet):
                return sheet
        titles = [sheet.title for sheet in sheets]
        near = suggestion(options.sheet, titles)
        raise InputError(f"{name} has no sheet {options.sheet!r}.{near} It has {listed(titles)}.")
    expected = {folded(wanted) for wanted in options.expected_names}

    def merit(sheet: Any) -> tuple[bool, int, bool]:
        rows = [[str(cell.value) for cell in row.values()] for _, row in islice(_rows(sheet), ROWS_SEARCHED)]
        named = max((count_named(expected, row) for row in rows), default=0)
        return sheet.sheet_state == "visible", named, sum(len(row) > 1 for row in rows) > 3

    return max(sheets, key=merit)


def _rows(sheet: Any) -> Iterator[tuple[int, dict[int, Any]]]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the table short.
    for i, cells in enumerate(sheet.iter_rows(), 1):
        # A formula whose result is an empty text has the type "str".
        yield i, {cell.column: cell for cell in cells if cell.value is not None or cell.data_type == "str"}


def _addresses(places: list[tuple[int, int]]) -> str:
    from openpyxl.utils import get_column_letter

    return listed(f"{get_column_letter(j)}{i}" for i, j in places)


def _as_text(cell: Any) -> str:
    value = cell and cell.value
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
