"""The description of one column, and how its raw cells spell gaps and truth values.

A cell is a string, a number that a workbook or a frame stored as a number, or ``None`` or NaN for a gap.
"""

import unicodedata
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from bayesnb.core.labels import SPREADSHEET_ERRORS
from bayesnb.core.records import saved

Kind = Literal["measurement", "flag", "category", "text", "date", "duration", "identifier", "group", "empty", "mixed"]
# The type that a file or frame declares for a column. "quoted" is text in which "NA" is a word and a bare NA a gap.
Declared = Literal["number", "boolean", "text", "category", "date", "duration", "quoted"]
# "None", "-" and "Na" are gaps only among numbers, since in a column of text they are as often a category.
GAPS = SPREADSHEET_ERRORS | {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", "\\N"}
NUMERIC_GAPS = GAPS | {"na", "Na", "NAN", "N/a", "n.a.", "N.A.", "Null", "None", "none", "NaT"} | {*".-–—", "--"}
ASSUMED = "?"  # In place of a decimal mark: cells such as 1.850 were read with a point, though none proved it.
TRUTH = {"true": True, "false": False}
_TYPEWRITER = str.maketrans("‘’“”–—", "''\"\"--")


@saved("Column")
@dataclass(frozen=True)
class Column:
    """What a column is, and how its cells are written. A "mixed" one holds numbers that have no one notation."""

    kind: Kind
    holds: Literal["number", "boolean", "string"] = "string"  # The values' type. Categories may be numbers.
    named: bool = False  # Whether the user said what it is, which overrides every rule that would set it aside.
    decimal: str = ""  # The decimal mark; empty if no cell has one; or ASSUMED.
    grouped: bool = False  # Whether the other mark may separate thousands.
    unit: str = ""  # The prefix and suffix of every cell.
    format: str = ""  # How a date or a duration is written: see `times`.
    missing: tuple[str, ...] = ()  # The user's own spellings of a gap. One that is a number matches by value.
    tick: str = ""  # The mark of a tick box, which is a flag whose blank cells are false.
    not_gaps: tuple[str, ...] = ()  # Usual spellings of a gap that are categories here, such as the region "NA".
    levels: tuple[str, ...] = ()  # The categories, if they are few. A new row's variant spelling is matched to them.

    @property
    def is_feature(self) -> bool:
        """Whether a model may use it. A date is used only on request, since new rows have later dates."""
        return self.named if self.kind == "date" else self.kind not in ("identifier", "group", "empty", "mixed")

    @property
    def mark(self) -> str:
        """The decimal mark to read by."""
        return "," if self.decimal == "," else "."


class CellError(Exception):
    """A cell does not suit its column. The code that catches this adds its place in the file or frame."""

    def __init__(self, column: str | int, row: int, cause: str) -> None:
        super().__init__(cause)
        self.column = column
        self.row = row


def cleaned(cell: Any) -> str:
    """A cell as text, without outer spaces or NULs, and with its accents in Unicode's composed form.

    >>> cleaned(" Adelie\\xa0"), cleaned(3.0), cleaned(float("nan"))
    ('Adelie', '3', '')
    """
    if isinstance(cell, str):
        if not cell.isascii():
            cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
        return cell.replace("\0", "").strip()
    if cell is None or cell != cell:
        return ""
    if is_stored_number(cell) and not isinstance(cell, Integral):
        return repr(float(cell)).removesuffix(".0")
    return str(cell)


def gaps_of_text(declared: Declared | None) -> frozenset[str]:
    """The spellings of a gap in a column of text. A source with declared types marks its own gaps, so has none."""
    if declared in ("text", "category"):
        return frozenset()
    return GAPS - {"NA"} if declared == "quoted" else GAPS


def plain_spelling(text: str) -> str:
    """A key that is equal for variant spellings of one value, such as "Gala" and "GALA.", or "5" and "5.0"."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_TYPEWRITER)
    return plain.strip().removesuffix(".0").rstrip(".")


def is_stored_number(cell: Any) -> bool:
    """Whether the source held a number here. Such a cell is never parsed again."""
    return not isinstance(cell, str | bool | np.bool_) and isinstance(cell, Real)
