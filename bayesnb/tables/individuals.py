"""Find the columns that tell individuals apart by their values alone, whatever they are called.

Rows that share such a value agree far more than other rows do, in the label or in most other columns. The rows are
sorted by the column, and each is compared with the next. So rows of one number are compared with those of the next
number up, and a smooth effect is not taken for an individual. The measure has the form of Cohen's kappa: one, less the
distance between rows of the same value over that between rows of different values.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core import hashing
from bayesnb.core.arrays import Floats, Mask, ratio
from bayesnb.core.table import Name
from bayesnb.tables.identifiers import FEWEST_UNAIDED, could_be_groups
from bayesnb.tables.schema import Schema, TypedTable

# A column marks individuals if its kappa reaches one of these. Columns of the suite of real tables seldom do.
_OF_LABEL, _OF_MOST_COLUMNS = 0.9, 0.7
_FEWEST_DIFFERENCES = 6  # A kappa is unknown unless so many neighbouring values differ, as its divisor is too rough.
_BEYOND_CHANCE = 4.0  # Nats: labels must agree so often that chance would do it in one table in fifty.
_MOST_CELLS, _FEWEST_ROWS = 1_000_000, 1_000  # Only the first rows of a larger table are searched, to bound the time.
_MOST_COMPARED = 50  # Columns. They give the median of the kappas closely enough.


def with_individuals(table: TypedTable, labels: NDArray[Any], numbers_too: bool = True) -> Schema:
    """The table's schema, with groups by the column that marks individuals best, unless it has groups already.

    Such a column stays a feature, so a false alarm loses nothing. The exception is one whose many values are only
    names, which say nothing of a new individual and must not be saved or shown. Without ``numbers_too``, only
    categories are searched, which costs a table of numbers no time.
    """
    schema, marks = table.schema, _marks(table, labels, numbers_too)
    if not marks:
        return schema
    names = [name for name in marks if not schema[name].named and _holds_names(table, name)]
    if len(names) == len(schema.features):
        names = []
    aside = {name: replace(schema[name], kind="group", levels=()) for name in names}
    schema = replace(schema, columns=schema.columns | aside, codes=tuple(c for c in schema.codes if c not in aside))
    return schema if schema.grouped else replace(schema, group=[*names, *marks][0], grouped=True)


def _marks(table: TypedTable, labels: NDArray[Any], numbers_too: bool) -> list[Name]:
    """The features that mark individuals, the clearest first."""
    if not numbers_too and all(column.kind != "category" for column in table.schema.columns.values()):
        return []
    present = set(table.names)
    names = [name for name in table.schema.features if name in present]
    if table.container == "sparse" or not names:
        return []
    first = table.take(slice(max(_MOST_CELLS // len(names), _FEWEST_ROWS)))
    rows = np.unique(hashing.of_rows(first, names), return_index=True)[1]  # Shuffled, and with no copies of a row.
    names, values, is_number = _compared(first.take(rows), names)
    label = pd.factorize(labels[rows])[0]
    candidates = [j for j in range(len(names)) if (numbers_too or not is_number[j]) and _mostly_repeats(values[:, j])]
    others = np.arange(len(names))[:: -(-len(names) // _MOST_COMPARED)]
    found = {}
    for j in candidates:
        order = np.argsort(values[:, j], kind="stable")[: np.sum(~np.isnan(values[:, j]))]
        known = order[label[order] >= 0]
        of_label, expected = _kappas(values[known, j], np.diff(label[known])[:, None] != 0)
        compared = others[others != j]
        distance = np.abs(np.diff(np.nan_to_num(values[np.ix_(order, compared)], nan=0.5), axis=0))
        of_columns, _ = _kappas(values[order, j], np.where(is_number[compared], distance, distance > 0))
        of_most = np.nanmedian(of_columns) if np.isfinite(of_columns).any() else 0.0
        is_clear = expected[0] >= _BEYOND_CHANCE + np.log(len(candidates))
        if (of_label[0] >= _OF_LABEL and is_clear) or of_most >= _OF_MOST_COLUMNS:
            found[names[j]] = np.nan_to_num(of_label[0]) + of_most
    return sorted(found, key=found.__getitem__, reverse=True)


def _compared(table: TypedTable, names: list[Name]) -> tuple[list[Name], Floats, Mask]:
    """The names in a new order; their columns, as ranks between 0 and 1 or as codes; and which are ranks."""
    coded = [name for name in names if table.schema.kind(name) in ("category", "text")]
    numbers = [name for name in names if table.schema.kind(name) not in ("category", "text")]
    ranks = [pd.DataFrame(table.numbers(numbers)).rank(pct=True).to_numpy()] if numbers else []
    codes = [np.where((code := pd.factorize(table.series(name))[0]) < 0, np.nan, code) for name in coded]
    return numbers + coded, np.column_stack([*ranks, *codes]), np.arange(len(names)) < len(numbers)


def _mostly_repeats(values: Floats) -> bool:
    rows = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return could_be_groups(rows) and rows[rows > 1].sum() >= len(values) / 2


def _kappas(value: Floats, distance: NDArray[Any]) -> tuple[Floats, Floats]:
    """For rows sorted by ``value``, and the ``distance`` (rows − 1, columns) from each to the next: each column's
    kappa, and the total distance that chance would put between the rows of the same value."""
    _, which, rows = np.unique(value, return_inverse=True, return_counts=True)
    same = np.diff(which) == 0
    weight = same / np.maximum(rows - 1, 1)[which[1:]]  # Each value counts once, however many rows it has.
    within, between = ratio(weight @ distance, weight.sum()), ratio(distance[~same].sum(axis=0), np.sum(~same))
    is_known = same.any() & (np.sum(distance[~same] > 0, axis=0) >= _FEWEST_DIFFERENCES)
    return np.where(is_known, 1 - ratio(within, between), np.nan), between * same.sum()


def _holds_names(table: TypedTable, name: Name) -> bool:
    """Whether a column holds many categories, or many consecutive whole numbers."""
    distinct, kind = table.series(name).dropna().unique(), table.schema.kind(name)
    is_serial = kind == "measurement" and np.all(np.diff(np.sort(np.asarray(distinct, dtype=float))) == 1)
    return len(distinct) >= FEWEST_UNAIDED and (kind == "category" or bool(is_serial))
