"""Decide which family models each column, and gather the columns into blocks.

Each choice reads the whole column, or a sample taken by value, so the order of the rows never changes it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.columns.identifiers import is_identifier
from bayesnb.core.errors import InputError, listed, require_choice, suggestion, warn
from bayesnb.core.records import saved
from bayesnb.core.table import ColumnTypeError, Name, Table
from bayesnb.core.text import is_free_text
from bayesnb.families import FAMILIES

_BY_KIND = {"number": "gaussian", "boolean": "bernoulli", "category": "categorical"}
_REASONS = {
    "date": "it holds dates or times; turn them into numbers to use them",
    "empty": "it is empty",
    "identifier": "it looks like a row identifier; name its family to keep it",
}
_FEWEST_NAMED = 5  # Rows. In fewer, every column's values may differ by chance.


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
    if table.is_matrix and isinstance(family, str):
        name = family if family != "auto" else _automatic(table, table.names[0])
        if not FAMILIES[name].one_column:  # A matrix has one type, however many columns it has.
            return Layout(table.names, table.container, ((name, table.names),), {}, table.names)

    blocks: dict[tuple[str, Name | None], list[Name]] = {}
    left_out, numeric = {}, table.of_kind("number")
    known = dict.fromkeys(numeric if table.container != "sparse" else (), "gaussian") | chosen
    for column in table.names:
        name = known.get(column) or _automatic(table, column)
        if name == "empty" and more_to_come:
            raise InputError(
                f"Column {column!r} is empty in the first chunk, so its type is unknown. Name its family, "
                "give it a dtype, or start with a larger chunk."
            )
        if name in _REASONS:
            left_out[column] = _REASONS[name]
        else:
            blocks.setdefault((name, column if FAMILIES[name].one_column else None), []).append(column)
    if not table.is_matrix:
        _warn_of_row_numbers(table, [column for column in numeric if column not in chosen])
    index = tuple(name for name in table.index.names if isinstance(name, str))
    families = tuple((name, tuple(columns)) for (name, _), columns in blocks.items())
    return Layout(table.names, table.container, families, left_out, numeric, index)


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
    return {column: name for column, name in family.items() if name != "auto"}


def _automatic(table: Table, column: Name) -> str:
    """A column's family, or one of the ``_REASONS`` for it to have none."""
    if table.container == "sparse":
        return "multinomial"
    kind = table.kind(column)
    if kind == "mixed":
        raise ColumnTypeError(
            f"Column {column!r} mixes types: every argument must be a string, or every one a number. Correct "
            "the odd cells, or give the column family='categorical'."
        )
    if kind != "string":
        return _BY_KIND.get(kind, kind)
    values = table.series(column)
    distinct, rows = [str(value) for value in values.dropna().unique().tolist()], int(values.count())
    if is_free_text(distinct, rows):
        return "word_counts"
    if len(distinct) > 10 and pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce").notna().mean() > 0.9:
        warn(
            f"Column {column!r} holds numbers stored as text, and is treated as categories. Convert it with "
            "pandas.to_numeric, or name its family."
        )
    elif rows >= _FEWEST_NAMED and is_identifier(str(column), False, lambda: distinct, rows):
        return "identifier"
    return "categorical"


def _present(table: Table, column: Name) -> list[float]:
    return table.series(column).dropna().tolist()


def _warn_of_row_numbers(table: Table, columns: list[Name]) -> None:
    """Numbers are never left out, since a measurement can look like a count of the rows."""
    if len(table) < _FEWEST_NAMED or not columns:
        return
    # Any rows of a count are whole, distinct and close together: one step rules out thousands of columns.
    some = np.sort(table.take(slice(20)).numbers(columns), axis=0)
    with np.errstate(invalid="ignore", over="ignore"):
        whole = ~np.any(some > np.floor(some), axis=0)
        counting = np.diff(some, axis=0).all(axis=0) & (np.ptp(some, 0) < len(table))
    suspects = [
        column
        for column, may_count in zip(compress(columns, whole), counting[whole] & (len(table) >= 20), strict=True)
        if is_identifier(str(column), True, partial(_present, table, column), len(table))
        or (may_count and np.all(np.diff(np.sort(table.numbers([column])[:, 0])) == 1))
    ]
    if suspects:
        warn(
            f"Column {listed(suspects)} looks like a row identifier. If it is one, drop it: it can give the class away."
        )
