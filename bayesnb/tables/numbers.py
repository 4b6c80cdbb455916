"""Numbers as people write them: with a decimal point or comma, thousands marks, a unit, or as a limit."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bayesnb.tables.column import is_stored_number

OTHER_MARK = {".": ",", ",": "."}
_LONGEST = 400  # Characters: enough for the largest float written out in full.
_SIGNS = str.maketrans({"−": "-", "’": "'", "≤": "<", "≥": ">"})
_SYMBOLS = "$¢£¤¥֏؋৳฿៛₠-⃀﷼"  # Unicode's currency signs.
# Letters before a number mostly make a code, such as "P007", so only these count as a currency.
_CODES = "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|KRW|RUB|TRY|IDR|NGN|AED"
CURRENCY = rf"[A-Z]{{0,3}}[{_SYMBOLS}]|{_CODES}|(?:Rs|Rp|RM|kr|Fr)\.?"
_WORD = rf"(?:[^\W\d_]|[‰°{_SYMBOLS}]){{1,10}}[23]?\.?"
_AMOUNT = re.compile(
    rf"(?P<limit>[<>]=?)? ?(?P<sign>[+-]?)(?P<currency>{CURRENCY})? ?"
    r"(?P<digits>[+-]?(?:\d(?:[\d.,' ]*\d)?[.,]?|[.,]\d+)(?:[eE][+-]?\d+)?|[Ii]nf(?:inity)?$)"
    rf"(?P<top>\+)? ?(?P<unit>%|/?{_WORD}(?:[/ ]{_WORD}){{0,2}})?"
)
_DEBIT = re.compile(rf"({CURRENCY})? ?\((.*)\) ?({CURRENCY})?")  # Accountants put what is negative in brackets.
_POWER = re.compile(r"\d[⁰¹²³⁴-⁹]")
_GROUPED = {
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}([ '{other}])(?:(?:\d{{3}}\1)*|(?:\d\d\1)*)\d{{3}}(?:[{decimal}]\d*)?")
    for decimal, other in OTHER_MARK.items()
}


class Amount(NamedTuple):
    value: float
    unit: str = ""
    is_limit: bool = False  # Whether the true value lies beyond it, as in "<0.5" and "3+".


def parse(cell: Any, decimal: str, grouped: bool = True) -> Amount | None:
    """The amount in a cell, or None. With ``grouped``, the other mark may separate thousands.

    >>> parse("1.234,5 €", ","), parse("<12.5%", "."), parse("1,234", ".", grouped=False)
    (Amount(value=1234.5, unit='€', is_limit=False), Amount(value=0.125, unit='%', is_limit=True), None)
    """
    if is_stored_number(cell):
        return Amount(float(cell))
    if not isinstance(cell, str) or len(cell) > _LONGEST or _POWER.search(cell):
        return None
    text = unicodedata.normalize("NFKC", cell).translate(_SIGNS).strip()
    if debit := _DEBIT.fullmatch(text):
        text = "-" + "".join(debit.groups(default=""))
    found = _AMOUNT.fullmatch(text)
    if found is None:
        return None
    digits = found["digits"]
    groups = _GROUPED[decimal].fullmatch(digits)
    if groups and (grouped or groups[1] in " '"):
        digits = digits.replace(groups[1], "")
    if OTHER_MARK[decimal] in digits:
        return None
    try:
        value = float(found["sign"] + digits.replace(decimal, "."))
    except ValueError:
        return None
    unit = (found["currency"] or "") + (found["unit"] or "")
    return Amount(value / 100 if unit == "%" else value, unit, bool(found["limit"] or found["top"]))


def parse_either(cell: Any) -> Amount | None:
    """The amount in a cell under a decimal point or, failing that, a comma."""
    return parse(cell, ".") or parse(cell, ",")


def is_number(cell: Any) -> bool:
    return parse_either(cell) is not None


def bare_floats(cells: np.ndarray, gaps: Collection[str], decimal: str = ".") -> np.ndarray | None:
    """The cells as floats if all are gaps or plain numbers, else None. This usual case is far quicker than `parse`."""
    if cells.dtype != object:
        return cells.astype(np.float64, copy=False)
    with suppress(AttributeError, ValueError):  # A stored number has no `strip`, and a word is no float.
        texts = ["" if cell is None else cell.strip() for cell in cells.tolist()]
        texts = ["nan" if text in gaps else text for text in texts]
        joined = "".join(texts)
        if "_" not in joined and OTHER_MARK[decimal] not in joined:
            return np.array(texts if decimal == "." else [text.replace(",", ".") for text in texts], dtype=float)
    return None
