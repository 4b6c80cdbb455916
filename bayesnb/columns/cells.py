"""Raw cells: how gaps and truth values are spelt, and the error for a cell that cannot be read.

A cell is a string, ``None`` or NaN for a gap, or a number that a workbook or a frame stored as such.
"""

import unicodedata
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from bayesnb.core.labels import SPREADSHEET_ERRORS

# What the source says of a column. "quoted" is text in which the quotes tell the word NA from a gap.
Declared = Literal["number", "boolean", "text", "category", "date", "duration", "quoted"]

# "None", "-" and "Na" are absent, since in a column of text they are as often a category.
GAPS = SPREADSHEET_ERRORS | {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", "\\N"}
NUMERIC_GAPS = GAPS | {"na", "Na", "NAN", "N/a", "n.a.", "N.A.", "Null", "None", "none", "NaT"} | {*".-–—", "--"}
TRUTH = {"true": True, "false": False}
_TYPEWRITER = str.maketrans("‘’“”–—", "''\"\"--")


class CellError(Exception):
    """A cell does not suit its column. Whoever knows the file or the frame says where it stands."""

    def __init__(self, column: str | int, row: int, cause: str) -> None:
        super().__init__(cause)
        self.column = column
        self.row = row


def cleaned(cell: Any) -> str:
    """A cell as text, without what nobody sees: outer spaces, padding, and how accents are stored.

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


def plain_spelling(text: str) -> str:
    """Equal for values that a reader would take for one, such as "Gala" and "GALA.", or "5" and "5.0"."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_TYPEWRITER)
    return plain.strip().removesuffix(".0").rstrip(".")


def is_stored_number(cell: Any) -> bool:
    """Whether the source held a number here. Such a cell is never parsed again."""
    return not isinstance(cell, str | bool | np.bool_) and isinstance(cell, Real)
