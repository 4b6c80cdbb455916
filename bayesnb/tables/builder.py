"""The schema of the table that ``fit`` is given, and the groups of its rows, such as each patient's visits.

A frame that was read from a file carries that file's schema. Only what needs all the rows is then added here.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress, filterfalse
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import spans
from bayesnb.core.errors import InputError, listed, suggestion
from bayesnb.core.labels import as_groups
from bayesnb.core.table import Name, Table
from bayesnb.tables import times
from bayesnb.tables.checks import Blanks, some_rows, undeclared_codes, warn_of_undeclared
from bayesnb.tables.column import Column, Kind, cleaned
from bayesnb.tables.conversion import TICKS
from bayesnb.tables.identifiers import could_be_groups, is_named_as_id, is_suggestive, makes_groups, names_individuals
from bayesnb.tables.schema import MEASUREMENT, Schema, TypedTable, listing, located_in, mixed_types, survey_of
from bayesnb.tables.survey import Notation, describe

_HELD: dict[str, Any] = {"b": "boolean", "i": "number", "u": "number", "f": "number"}  # By the dtype of categories.
_FEWEST_TICKS = 5  # Another lone value needs this many cells, and as many blanks, to be a tick and not a constant.
_MOST_LEVELS = 250  # Enough for the world's countries.
_FIRST_ROWS = 100  # Enough to show that most columns of numbers are plain measurements.


def schema_of(table: Table, kinds: Mapping[Name, Kind] | Kind, groups: Any = None, is_whole: bool = True) -> Schema:
    """Decide what each column is. ``kinds`` are the user's choices, for some columns or all; ``groups`` is as in
    ``row_groups``.

    Unless the table ``is_whole``, it is the first chunk of a stream, where a column may be empty or constant by chance.
    """
    blanks, noted = Blanks.of(table), Schema.attached_to(table.data)
    if table.is_matrix:
        holds: Any = table.kind(table.names[0])
        usual = Column("flag" if holds == "boolean" else "measurement", holds)
        if isinstance(kinds, str):
            usual, kinds = Column(kinds, holds, named=True), {}
        columns = {name: Column(kind, holds, named=True) for name, kind in kinds.items()}
    else:
        usual = noted.usual
        columns = _of_frame(
            table, dict.fromkeys(table.names, kinds) if isinstance(kinds, str) else kinds, noted, is_whole
        )
    for name in _perhaps_ticked(table, blanks):
        column = columns.get(name, usual)
        if column.is_feature and not column.named and (tick := _tick(table.series(name), is_whole)):
            columns[name] = Column("flag", "boolean", tick=tick, missing=column.missing)

    index = tuple(name for name in table.index.names if isinstance(name, str))
    for level in set(index).difference(table.names):
        columns[level] = noted.columns.get(level, Column("identifier", named=True))
    schema = replace(noted, names=table.names, container=table.container, columns=listing(columns, usual), usual=usual)
    schema = _with_groups(replace(schema, index=index, blanks=blanks), table, groups)
    return (
        schema if table.container == "sparse" or usual.named else replace(schema, codes=_whole_numbers(table, schema))
    )


def _of_frame(table: Table, chosen: Mapping[Name, Kind], noted: Schema, is_whole: bool) -> dict[Name, Column]:
    """A column keeps what ``read_table`` found, if it still has the type that it was given. The rest are surveyed."""
    read = {name: noted[name] for name in noted.names}
    numeric = [name for name in table.of_kind("number") if name not in chosen and name not in read]
    columns = dict.fromkeys(_plain_measurements(table, numeric), MEASUREMENT)
    surveys = {}
    for name in filterfalse(columns.__contains__, table.names):
        held, column, kind = table.kind(name), read.get(name), chosen.get(name)
        if column and (held == column.holds != "string" if column.is_feature else held == "string" and not kind):
            is_time = column.kind in ("date", "duration")
            columns[name] = replace(column, named=True, kind=column.kind if is_time else kind) if kind else column
        elif kind and (held in ("number", "boolean") or kind == "flag"):
            columns[name] = Column(kind, "number" if held == "number" else "boolean", named=True)
        else:
            is_string = column and column.kind in ("category", "text") and held in ("string", "empty")
            wanted: Any = "number" if kind == "measurement" else "string" if kind or is_string else None
            surveys[name] = survey_of(table, name, wanted=wanted)
    with located_in(table):
        described = describe(surveys, Notation(date_format=noted.date_format), {}, others=bool(columns))

    for name, column in described.items():
        held, survey = table.kind(name), surveys[name]
        if held == "mixed" and column.holds == "string" and not survey.wanted:
            raise mixed_types(name)
        if column.kind == "empty" and not is_whole:
            if held not in ("number", "boolean"):
                raise InputError(
                    f"Column {name!r} is empty in the first chunk, so its type is unknown. Name its family, "
                    "give it a dtype, or start with a larger chunk."
                )
            column = MEASUREMENT if held == "number" else Column("flag", "boolean")
        if survey.wanted == "string":
            earlier = read.get(name, column)
            column = replace(
                column,
                kind=chosen.get(name, column.kind),
                named=name in chosen or earlier.named,
                missing=earlier.missing,
            )
        if held == "category" and column.kind == "category":
            column = replace(column, holds=_HELD.get(table.series(name).cat.categories.dtype.kind, "string"))
        if is_whole and (column.kind, column.holds) == ("category", "string") and len(survey.counts) <= _MOST_LEVELS:
            column = replace(column, levels=tuple(sorted(map(str, survey.counts))))
        columns[name] = column
    warn_of_undeclared(undeclared_codes(table, [name for name in numeric if columns[name].kind == "measurement"]))
    return {name: columns[name] for name in table.names}


def _plain_measurements(table: Table, numeric: list[Name]) -> list[Name]:
    """The numeric columns whose first rows rule out an identifier, found in one step as there may be thousands.

    No identifier has a fraction, and one whose name does not suggest it seldom repeats.
    """
    if not numeric:
        return []
    first = np.sort(table.take(slice(_FIRST_ROWS)).numbers(numeric), axis=0)
    has_fraction = np.any(first > np.floor(first), axis=0)
    repeats = np.sum(first[1:] == first[:-1], axis=0) > len(first) / 10
    return [
        name
        for name, fraction, repeat in zip(numeric, has_fraction, repeats, strict=True)
        if fraction or (repeat and not is_suggestive(name))
    ]


def _perhaps_ticked(table: Table, blanks: Blanks) -> list[Name]:
    """The columns that could be tick boxes: those that may have blank cells, except numbers with several values."""
    numeric = [name for name in table.of_kind("number") if name in blanks.counts] if blanks.counts else []
    numbers = some_rows(table).numbers(numeric) if numeric else np.zeros((1, 0))
    varying = set(compress(numeric, np.fmin.reduce(numbers) < np.fmax.reduce(numbers)))
    others = [] if table.is_matrix else table.of_kind("string")  # Their blanks may be empty strings.
    return [name for name in dict.fromkeys([*blanks.counts, *others]) if name not in varying]


def _tick(values: pd.Series, is_whole: bool) -> str:
    """The mark of a tick box, which is a column with one value and blanks that mean unticked; otherwise ""."""
    if values.iloc[:_FIRST_ROWS].nunique() > 3:  # More than "x", "X" and an empty string.
        return ""
    marks: Counter[str] = Counter()
    for value, count in values.value_counts().items():
        marks[cleaned(value).lower()] += count
    marks = +marks
    del marks[""]
    if len(marks) != 1 or marks.total() == len(values):
        return ""
    (mark,) = marks
    are_common = min(marks.total(), len(values) - marks.total()) >= _FEWEST_TICKS
    return mark if mark in TICKS or (is_whole and are_common and mark != "false") else ""


def _with_groups(schema: Schema, table: Table, groups: Any) -> Schema:
    if groups is False or (schema.independent and groups is None):
        return replace(schema, group=None, independent=True)
    if is_name(groups):
        identifier(table, groups)  # Raises if the table has no such column.
        group, found = groups, {groups: Column("group", named=True)}
    else:
        candidates = [name for name in schema.identifiers if name in (*schema.index, *table.names)]
        for name in filter(is_named_as_id, () if table.is_matrix else schema.features):
            if could_be_groups(table.series(name).value_counts().loc[lambda rows: rows > 0].to_numpy()):
                candidates.append(name)
        group = schema.group if schema.group in schema.index else repeating(table, candidates)  # --groups wins.
        is_feature = group in schema.features  # It stays one.
        found = {} if group is None or is_feature else {group: replace(schema[group], kind="group")}
    grouped = group is not None or groups is not None
    return replace(schema, group=group, grouped=grouped, independent=False, columns=schema.columns | found)


def _whole_numbers(table: Table, schema: Schema) -> tuple[Name, ...]:
    """The measurements that hold only whole numbers, and that neither a unit nor the user shows to be amounts."""
    names = table.of_kind("number")
    for rows in (slice(_FIRST_ROWS // 10), *spans(len(table), 1_000_000 // max(len(names), 1) + 1)):
        if not names or (table.is_matrix and table.data.dtype.kind in "iu"):
            break
        numbers = table.take(rows).numbers(names)
        names = tuple(compress(names, ~np.any(numbers > np.floor(numbers), axis=0)))
    columns = {name: schema[name] for name in names}
    return tuple(name for name, each in columns.items() if each.kind == "measurement" and not (each.named or each.unit))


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
        if makes_groups(name, distinct, len(values)) and not times.is_date(cleaned(values.iloc[0])):
            merits[name] = (names_individuals(name), -distinct)
    return max(merits, key=merits.__getitem__, default=None)


def _has(table: Table, name: Name) -> bool:
    return name in table.names or name in table.index.names


def _as_group(value: Any) -> Any:
    """A group's name in a standard form: a file's "7" and a frame's 7 are equal, so both give the same folds."""
    text = cleaned(value)
    is_exact = text.isdecimal() and len(text) < 16 and str(int(text)) == text
    return int(text) if is_exact else text or None
