"""Decide which family models each column, and gather the columns into blocks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.errors import InputError, listed, require_choice, suggestion, warn
from bayesnb.core.records import saved
from bayesnb.core.table import ColumnTypeError, Name, Table
from bayesnb.families import FAMILIES
from bayesnb.families.discrete.words import tokenize

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|row\W?(names?|number)?|unnamed: \d+)$)|[a-z]I[Dd]$"
)
_SAMPLE = 2_000  # Rows that a guess looks at.


@saved("Layout")
@dataclass(frozen=True)
class Layout:
    """A table's columns: all their names, the (family, columns) blocks, and the reasons for leaving some out."""

    names: tuple[Name, ...]
    container: str
    blocks: tuple[tuple[str, tuple[Name, ...]], ...]
    left_out: dict[Name, str]
    numeric: tuple[Name, ...]  # The columns that hold numbers.
    index: tuple[str, ...] = ()  # The named levels of a frame's index.


def lay_out(table: Table, family: Any, more_to_come: bool = False) -> Layout:
    """Apply the ``family`` setting: one name for all columns, a name for some, or ``"auto"``.

    With ``more_to_come``, the table is a first chunk, and a column that is empty in it may fill later.
    """
    chosen = _chosen_families(table, family)
    if not isinstance(table.data, pd.DataFrame) and len(set(chosen.values())) <= 1 and isinstance(family, str):
        name = family if family != "auto" else _automatic(table, table.names[0])
        if not FAMILIES[name].one_column:  # A matrix has one type, however many columns it has.
            return Layout(table.names, table.container, ((name, table.names),), {}, table.names)

    blocks: dict[tuple[str, Name | None], list[Name]] = {}
    left_out, measured = {}, _measurements(table)
    for column in table.names:
        name = chosen.get(column, "auto")
        if name == "auto" and column in measured:
            name = "gaussian"
        elif name == "auto":
            if more_to_come and table.kind(column) == "empty":
                raise InputError(
                    f"Column {column!r} is empty in the first chunk, so its type is unknown. Name its family, "
                    "give it a dtype, or start with a larger chunk."
                )
            if reason := _reason_to_leave_out(table, column):
                left_out[column] = reason
                continue
            name = _automatic(table, column)
        blocks.setdefault((name, column if FAMILIES[name].one_column else None), []).append(column)
    index = tuple(name for name in table.index.names if isinstance(name, str))
    numeric = tuple(column for column in table.names if column in measured or table.kind(column) == "number")
    return Layout(
        table.names,
        table.container,
        tuple((name, tuple(c)) for (name, _), c in blocks.items()),
        left_out,
        numeric,
        index,
    )


def looks_like_identifier(name: Name, values: Any) -> bool:
    """Whether a column names its rows rather than measuring them.

    >>> looks_like_identifier("x", range(1, 31)), looks_like_identifier("x", [3, 1, 4, 1, 5])
    (True, False)
    """
    column = pd.Series(values).iloc[:_SAMPLE].dropna()
    named = bool(_IDENTIFIER_NAME.search(str(name)))
    if len(column) < (5 if named else 20) or column.nunique() < 0.95 * len(column):
        return False
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(dtype=np.float64)
        whole = np.all(np.isfinite(numbers)) and np.all(numbers % 1 == 0)
        return bool(whole and (named or np.ptp(numbers) == len(numbers) - 1))
    return not _is_free_text(column)


def _chosen_families(table: Table, family: Any) -> dict[Name, str]:
    if not isinstance(family, Mapping):
        require_choice("family", family, ["auto", *FAMILIES])
        return {} if family == "auto" else dict.fromkeys(table.names, family)
    known = set(table.names)
    for column, name in family.items():
        require_choice(f"The family of column {column!r}", name, ["auto", *FAMILIES])
        if column not in known:
            raise InputError(
                f"family names the column {column!r}, but the columns are {listed(table.names)}."
                f"{suggestion(column, table.names)}"
            )
    return dict(family)


def _measurements(table: Table) -> set[Name]:
    """Float columns that start with a fraction, found in one step, as a table may have thousands."""
    if not isinstance(table.data, pd.DataFrame):
        return set()
    floats = np.flatnonzero([isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in table.data.dtypes])
    head = table.data.iloc[:20, floats].to_numpy(dtype=np.float64)
    return {table.names[j] for j in floats[np.any(head > np.floor(head), axis=0)]}


def _reason_to_leave_out(table: Table, column: Name) -> str | None:
    if not isinstance(table.data, pd.DataFrame):
        return None
    kind = table.kind(column)
    if kind == "date":
        return "it holds dates or times; turn them into numbers to use them"
    if kind == "empty":
        return "it is empty"
    if kind in ("string", "number") and looks_like_identifier(column, table.series(column)):
        if kind == "string" and not _mostly_numbers(table.series(column)):
            return "it looks like a row identifier; name its family to keep it"
        warn(f"Column {column!r} looks like a row identifier. If it is one, drop it: it can give the class away.")
    return None


def _automatic(table: Table, column: Name) -> str:
    if table.container == "sparse":
        return "multinomial"
    kind = table.kind(column)
    if kind == "mixed":
        raise ColumnTypeError(
            f"Column {column!r} mixes types: every argument must be a string, or every one a number. Correct "
            "the odd cells, or give the column family='categorical'."
        )
    if kind != "string":
        return {"number": "gaussian", "boolean": "bernoulli", "category": "categorical"}[kind]
    values = table.series(column).iloc[:_SAMPLE].dropna()
    if _is_free_text(values):
        return "word_counts"
    if values.nunique() > 10 and _mostly_numbers(values):
        warn(
            f"Column {column!r} holds numbers stored as text, and is treated as categories. Convert it with "
            "pandas.to_numeric, or name its family."
        )
    return "categorical"


def _mostly_numbers(values: pd.Series) -> bool:
    return bool(pd.to_numeric(values.iloc[:_SAMPLE].dropna(), errors="coerce").notna().mean() > 0.9)


def _is_free_text(values: pd.Series) -> bool:
    """Values that seldom repeat, and that are several words long."""
    distinct = [str(value) for value in values.unique()]
    if not distinct or (len(distinct) <= 50 and len(distinct) <= 0.5 * len(values)):
        return False
    # Codes such as "PAL-07-08" have several tokens too, but neither spaces nor an unspaced script.
    words = [len(tokenize(text)) if " " in text.strip() or not text.isascii() else 1 for text in distinct[:200]]
    return bool(np.mean(words) > (2 if len(distinct) < len(values) else 1.5))
