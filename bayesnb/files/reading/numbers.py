"""Numbers as people write them: with a decimal point or comma, thousands marks, % or a currency."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayesnb.files.reading.kinds import GAPS, CellError, cleaned, each_distinct

NUMERIC_GAPS = GAPS | {"na", "Na", "NAN", "N/a", "n.a.", "N.A.", "Null", "None", "none", ".", "-", "--", "–", "—"}
OTHER_MARK = {".": ",", ",": "."}
_SIGNS = str.maketrans({"−": "-", "’": "'"})
_DRESSED = re.compile(r"([+-]?)[$€£¥]? ?(.*?) ?([$€£¥%]?)")
_GROUPED = {
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}([ '{other}])\d{{3}}(\1\d{{3}})*([{decimal}]\d*)?")
    for decimal, other in OTHER_MARK.items()
}


def parse(cell: str, decimal: str, grouped: bool) -> float | None:
    """The number in a cell, or None. With `grouped`, the other mark may separate thousands.

    >>> parse("1.234,5 €", ",", True), parse("12.5%", ".", False), parse("1,234", ".", False)
    (1234.5, 0.125, None)
    """
    dressed = _DRESSED.fullmatch(unicodedata.normalize("NFKC", cell).translate(_SIGNS)) if len(cell) < 400 else None
    if dressed is None or "_" in cell or "²" in cell:
        return None
    sign, digits, unit = dressed.groups()
    if (groups := _GROUPED[decimal].fullmatch(digits)) and (grouped or groups[1] in " '"):
        digits = digits.replace(groups[1], "")
    if OTHER_MARK[decimal] in digits:
        return None
    try:
        return float(sign + digits.replace(decimal, ".")) / (100 if unit == "%" else 1)
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    return any(parse(cell.strip(), decimal, True) is not None for decimal in ".,")


def bare_floats(cells: np.ndarray, gaps: frozenset[str], decimal: str = ".") -> np.ndarray | None:
    """The cells as floats if all are gaps or bare numbers, which is usual and far quicker to find."""
    if cells.dtype != object:
        return cells
    texts = [cell.strip() if cell else "" for cell in cells.tolist()]
    if not gaps.isdisjoint(texts):
        texts = ["nan" if text in gaps else text for text in texts]
    joined = "".join(texts)
    if "_" not in joined and OTHER_MARK[decimal] not in joined:
        with suppress(ValueError):
            return np.array(texts if decimal == "." else [text.replace(",", ".") for text in texts], dtype=float)
    return None


@dataclass(frozen=True)
class Numbers:
    gaps: frozenset[str]
    decimal: str = "."
    grouped: bool = False
    dressed: bool = False  # Whether its first cells had more than digits and a decimal mark.

    def is_bare(self, decimal: str) -> bool:
        """Whether a parser that knows only this decimal mark can be expected to read the column."""
        return self.decimal == decimal and not self.dressed

    def convert(self, cells: np.ndarray) -> np.ndarray:
        values = bare_floats(cells, self.gaps, self.decimal)
        if values is None:
            values = each_distinct(cells, self._read, float)
        elif cells.dtype != object:  # Stored as numbers, among which may be a code for gaps, such as -999.
            codes = [parse(gap, self.decimal, self.grouped) for gap in self.gaps - NUMERIC_GAPS]
            values = np.where(np.isin(values, np.array(codes, dtype=float)), np.nan, values) if codes else values
        if (infinite := np.isinf(values)).any():
            row = int(infinite.argmax())
            raise CellError(row, f"{cleaned(cells[row])!r} is infinite. Mend it, or declare it a gap with --missing")
        return values

    def _read(self, cell: str) -> float:
        value = np.nan if cell in self.gaps else parse(cell, self.decimal, self.grouped)
        if value is not None:
            return value
        if is_number(cell):
            raise ValueError(
                f"{cell!r} does not fit a column whose decimal mark is {self.decimal!r}. Mend it, or name "
                "the file's mark with --decimal point or --decimal comma; the other then separates thousands"
            )
        raise ValueError(
            f"{cell[:40]!r} is not a number. Mend it, or declare it a gap with --missing. When fitting, "
            "--text reads the column as categories and --drop leaves it out"
        )
