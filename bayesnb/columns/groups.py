from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.columns import times
from bayesnb.columns.column import cleaned
from bayesnb.columns.identifiers import makes_groups, names_individuals
from bayesnb.columns.schema import TypedTable
from bayesnb.core.errors import InputError, listed, suggestion
from bayesnb.core.labels import as_groups
from bayesnb.core.table import Name, Table


def row_groups(table: TypedTable, groups: Any = None) -> NDArray[Any] | None:
    """Each row's group, or ``None`` if the rows are independent.

    ``groups`` is the user's argument: each row's group, the name of a column or of a level of the index, or ``False``
    for none. By default the schema's column of groups is used, if the table has it.
    """
    if groups is False:
        return None
    if groups is not None and not is_name(groups):
        return as_groups(groups, len(table))
    name = table.schema.group if groups is None else groups
    if name is None or (groups is None and not _has(table, name)):
        return None
    which, distinct = pd.factorize(identifier(table, name))
    found = np.array([*map(_as_group, distinct.tolist()), None], dtype=object)[which]
    for row in np.flatnonzero(pd.isna(found)):  # A row with no identifier is a group of its own.
        found[row] = f"row {row} alone"
    return found


def is_name(groups: Any) -> bool:
    return isinstance(groups, str | int) and not isinstance(groups, bool)


def identifier(table: Table, name: Name) -> pd.Series:
    """The values of the column, or of the level of the index, that has this name."""
    if not _has(table, name):
        raise InputError(
            f"groups names the column {name!r}, but the columns are {listed(table.names)}."
            f"{suggestion(name, table.names)}"
        )
    return table.series(name) if name in table.names else pd.Series(table.index.get_level_values(name))


def repeating(table: Table, identifiers: Iterable[Name]) -> Name | None:
    """The identifier that defines the groups, if any repeats. Prefer a person's, then the one of fewest values."""
    merits = {}
    for name in identifiers:
        values = identifier(table, name).dropna()
        distinct = values.nunique()
        if makes_groups(str(name), distinct, len(values)) and not times.is_date(cleaned(values.iloc[0])):
            merits[name] = (names_individuals(str(name)), -distinct)
    return max(merits, key=merits.__getitem__, default=None)


def _has(table: Table, name: Name) -> bool:
    return name in table.names or name in table.index.names


def _as_group(value: Any) -> Any:
    """A group's name in a standard form: a file's "7" and a frame's 7 are equal, so both give the same folds."""
    text = cleaned(value)
    is_exact = text.isdecimal() and len(text) < 16 and str(int(text)) == text
    return int(text) if is_exact else text or None
