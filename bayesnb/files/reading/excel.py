"""Excel workbooks. A sheet is read whole, and its cells are then treated as those of a CSV file."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from bayesnb.core.errors import InputError, listed, suggestion
from bayesnb.files.reading import limits
from bayesnb.files.reading.grid import Batch, Ruler
from bayesnb.files.reading.header import ROWS_SEARCHED
from bayesnb.files.reading.kinds import Converter
from bayesnb.files.reading.margins import without_margins
from bayesnb.files.reading.names import count_named, folded
from bayesnb.files.reading.options import ReadOptions
from bayesnb.files.reading.records import Row
from bayesnb.files.reading.source import Source, missing_extra


class Excel:
    unit = "row"
    is_whole = True

    def __init__(self, source: Source, options: ReadOptions) -> None:
        try:
            self._sheet, records = _read_sheet(source, options)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
            raise InputError(
                f"{source.name} is a damaged workbook, or some other zip archive. "
                "Unpack it, or save the table again as .xlsx or CSV."
            ) from error
        # A sheet leaves out a row's last cells when they are empty, so no row is ragged.
        width = max((len(record.cells) for record in records), default=0)
        records = [Row(line, cells + [""] * (width - len(cells))) for line, cells in records if cells]
        self._ruler, body = Ruler.over(source.name, records, options)
        self.names, self.header_line = self._ruler.names, self._ruler.header.line
        self.head = self._ruler.block(without_margins(source.name, body, is_whole=True))

    def rest(self, wanted: Mapping[int, Converter]) -> Iterator[Batch]:
        return iter(())

    def share_read(self) -> float:
        return 1.0

    def layout(self) -> list[str]:
        return [f"Excel sheet {self._sheet!r}", *self._ruler.layout()]


def _read_sheet(source: Source, options: ReadOptions) -> tuple[str, list[Row]]:
    with zipfile.ZipFile(source.stream) as archive:
        archive.getinfo("[Content_Types].xml")
        limits.require_memory(source.name, 3 * sum(member.file_size for member in archive.infolist()))
    try:
        import openpyxl
    except ImportError:
        raise missing_extra(source.name, "excel", "openpyxl") from None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles, not values.
        workbook = openpyxl.load_workbook(source.stream, read_only=True, data_only=True)
        try:
            sheet = _choose_sheet(source.name, workbook.worksheets, options)
            return sheet.title, list(_records(sheet, options))
        finally:
            workbook.close()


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
        rows = [record.cells for record in islice(_records(sheet, options), ROWS_SEARCHED)]
        named = max((count_named(expected, row) for row in rows), default=0)
        return sheet.sheet_state == "visible", named, sum(len(row) > 1 for row in rows) > 3

    return max(sheets, key=merit)


def _records(sheet: Any, options: ReadOptions) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the table short.
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [_as_text(value, options.decimal_mark or ".") for value in values]
        while cells and not cells[-1]:
            cells.pop()
        yield Row(line, cells)


def _as_text(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
