"""The kinds of column other than numbers. Each turns raw cells into values."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

# "None", "-" and "Na" are absent, since in a column of text they are as often a category.
GAPS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", "\\N"})
TRUTH = {"true": True, "false": False}
# pandas' own type for text, stated so that a chunk of nothing but gaps has it too.
_STRING = pd.Series([""]).dtype


class CellError(Exception):
    """A cell does not suit its column. The table adds the file, the line and the column's name."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


class Converter(Protocol):
    def convert(self, cells: np.ndarray) -> Any:
        """The cells' values as an array for a data frame, or a `CellError` for the first bad one."""


def cleaned(cell: str | float | None) -> str:
    """A cell as text, without what nobody sees: outer spaces, padding, and how accents are stored.

    >>> cleaned(" Adelie\\xa0"), cleaned(3.0), cleaned(float("nan"))
    ('Adelie', '3', '')
    """
    if not isinstance(cell, str):
        return "" if cell is None or cell != cell else repr(float(cell)).removesuffix(".0")
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    return cell.replace("\0", "").strip()


def each_distinct(cells: np.ndarray, read: Callable[[str], object], dtype: type = object) -> np.ndarray:
    """`read` of every cleaned cell, called once per distinct cell. Its ValueError gains the row."""
    known: dict[object, object] = {}
    for cell in dict.fromkeys(values := cells.tolist()):
        try:
            known[cell] = read(cleaned(cell))
        except ValueError as error:
            raise CellError(values.index(cell), str(error)) from None
    return np.fromiter(map(known.__getitem__, values), dtype=dtype, count=len(values))


@dataclass(frozen=True)
class Strings:
    gaps: frozenset[str]
    verbatim: bool = False  # In a file that stores text as such, every character counts, and a gap is None.

    def convert(self, cells: np.ndarray) -> Any:
        if self.verbatim:
            return pd.array([np.nan if cell is None or cell in self.gaps else cell for cell in cells], dtype=_STRING)
        return pd.array(each_distinct(cells, lambda cell: np.nan if cell in self.gaps else cell), dtype=_STRING)


@dataclass(frozen=True)
class Booleans:
    gaps: frozenset[str]

    def convert(self, cells: np.ndarray) -> Any:
        return pd.array(each_distinct(cells, self._read), dtype="boolean")

    def _read(self, cell: str) -> bool | None:
        if cell not in self.gaps and cell.lower() not in TRUTH:
            raise ValueError(
                f"{cell[:40]!r} is neither true nor false, as the cells above it are. Mend it, declare it "
                "a gap with --missing, or read the column as categories with --text"
            )
        return None if cell in self.gaps else TRUTH[cell.lower()]
