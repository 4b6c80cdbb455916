"""A table's schema, which the fitted model keeps and uses to read all new rows."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import filterfalse
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.columns import times
from bayesnb.columns.checks import Blanks
from bayesnb.columns.column import CellError, Column, Declared, Kind, plain_spelling
from bayesnb.columns.conversion import Converter, warn_of_cells
from bayesnb.columns.survey import Survey, with_notation
from bayesnb.core.errors import silenced
from bayesnb.core.records import saved
from bayesnb.core.table import ColumnTypeError, Name, Table

MEASUREMENT = Column("measurement", "number")
_ATTRIBUTE = "bayesnb"
_DECLARED: dict[str, Declared] = {
    "number": "number",
    "boolean": "boolean",
    "string": "text",
    "category": "category",
    "date": "date",
    "duration": "duration",
}


@saved("Schema")
@dataclass(frozen=True)
class Schema:
    """``schema[name]`` is the ``Column`` of one of the ``names``, or of a named level of the ``index``.

    Only the ``columns`` that differ from the ``usual`` one are listed, since a matrix may have a million.
    """

    names: tuple[Name, ...]
    container: str = "frame"
    columns: dict[Name, Column] = field(default_factory=dict)
    usual: Column = MEASUREMENT
    index: tuple[str, ...] = ()
    group: Name | None = None  # The column or level whose rows are held out together.
    grouped: bool = False  # Whether the training rows had groups, by that column or as the user gave them.
    independent: bool = False  # Whether the user said that there are no groups.
    missing: tuple[str, ...] = ()  # The user's own gap codes.
    delimiter: str = ""  # The training file's.
    codes: tuple[Name, ...] = ()  # Measurements whose whole numbers may be codes in no order, such as a region's.
    blanks: Blanks | None = None  # Unknown for a model of an earlier format.

    def __getitem__(self, name: Name) -> Column:
        return self.columns.get(name, self.usual)

    def kind(self, name: Name) -> Kind:
        return self[name].kind

    @cached_property
    def features(self) -> tuple[Name, ...]:
        """The columns that a model may use."""
        return tuple(name for name in self.names if self[name].is_feature) if self.columns else self.names

    @property
    def identifiers(self) -> tuple[Name, ...]:
        return tuple(name for name, column in self.columns.items() if column.kind in ("identifier", "group"))

    @property
    def named_identifiers(self) -> tuple[Name, ...]:
        """The identifiers that the user chose. The others may be people's names, so a report must not show them."""
        return tuple(name for name in self.identifiers if self[name].named)

    def read(
        self, X: Any, needed: Iterable[Name] | None = None, absent_as_gaps: bool = False, reader: str = "the classifier"
    ) -> "TypedTable":
        """Rows under this schema's names, with each feature as values of its kind. Other columns stay as they are.

        Only the ``needed`` features, by default all, must be there and readable. With ``absent_as_gaps``, one that
        is not there is added as gaps, and marked ``unasked``. ``reader`` names the model in messages.
        """
        if isinstance(X, TypedTable) and X.schema is self:
            return X
        table = Table.of(X).matched(self.names, self.container == "frame", reader)
        if self._is_plain(table):
            return TypedTable(table.data, table.names, table.container, table.unasked, schema=self)
        needed = dict.fromkeys(self.features if needed is None else needed)
        present = set(table.names)
        absent = [name for name in needed if name not in present]
        if absent and not absent_as_gaps:
            table.require(needed)
        values = self._converted(table, [name for name in needed if name in present])
        if len(needed) < len(self.features):
            with suppress(ColumnTypeError), silenced():
                values |= self._converted(table, list(present.intersection(self.features).difference(needed)))
        for name in absent:
            values[name] = np.full(len(table), np.nan, dtype=object if self[name].holds == "string" else float)
        unasked = table.unasked
        if absent:
            asked = np.zeros((len(table), len(table.names)), dtype=bool) if unasked is None else unasked
            unasked = np.hstack([asked, np.ones((len(table), len(absent)), dtype=bool)])
        data = _with_columns(table, values) if values else table.data
        return TypedTable(data, (*table.names, *absent), table.container, unasked, schema=self)

    def warn_of_blanks(self, new: Blanks, used: Iterable[Name]) -> None:
        if self.blanks is not None and new.counts:
            self.blanks.warn_of_rise(new, set(used))

    def _is_plain(self, table: Table) -> bool:
        """Whether the table is a matrix whose values can be used as they are."""
        needs_reading = self.missing or any(column.tick for column in self.columns.values())
        return table.container == "sparse" or (table.is_matrix and not needs_reading)

    def _converted(self, table: Table, names: list[Name]) -> dict[Name, Any]:
        """The converted values of each named column that is not yet in the form that the schema gives it."""
        values, surveys, spellings = {}, {}, {}
        # Numbers that are wanted as numbers are passed over in one step, as there may be thousands.
        ready = set() if self.missing else set(table.of_kind("number")).difference(self.columns)
        for name in filterfalse(ready.__contains__, names):
            column = self[name]
            held = table.kind(name)
            if column.kind in ("date", "duration") and held in ("date", "duration"):
                moments = table.series(name)
                if moments.dtype.kind in "mM":
                    values[name] = times.in_days(moments)
                    continue
            if _needs_reading(column, held) or (self.missing and held != "boolean"):
                surveys[name] = survey_of(table, name, self.missing)
            if column.levels and held in ("string", "category"):
                spellings[name] = _other_spellings(table.series(name), column.levels)
        with located_in(table):
            columns = with_notation({name: _as_held(self[name], surveys[name]) for name in surveys}, surveys)
            converters = [Converter(name, columns[name], surveys[name].declared, self.missing) for name in surveys]
            values |= {each.name: each.convert(surveys[each.name].cells) for each in converters}
        warn_of_cells(converters)
        for name in filter(spellings.get, spellings):
            cells = pd.Series(values[name] if name in values else table.series(name).array, dtype=object)
            values[name] = cells.replace(spellings[name]).array
        if table.unasked is not None:  # A tick box that was not recorded is a gap, and not unticked.
            for name in filter(lambda name: self[name].tick, surveys):
                values[name][table.unasked[:, table.names.index(name)]] = None
        return values

    def attach(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Note on a frame that was read from a file how it was read, for ``fit`` to find."""
        frame.attrs[_ATTRIBUTE] = self._as_json
        return frame

    @cached_property
    def _as_json(self) -> str:
        """The schema as one string. pandas copies a frame's ``attrs`` at every step, and writes them to Parquet."""
        return json.dumps(asdict(self))

    @classmethod
    def attached_to(cls, data: Any) -> Self | None:
        if not isinstance(data, pd.DataFrame) or _ATTRIBUTE not in data.attrs:
            return None
        stored = json.loads(data.attrs[_ATTRIBUTE], object_hook=_with_tuples)
        columns = {name: Column(**column) for name, column in stored["columns"].items()}
        return cls(**stored | {"columns": columns, "usual": Column(**stored["usual"])})


@dataclass(frozen=True)
class TypedTable(Table):
    """A table that has been read through its ``schema``. Nothing about it is guessed, or warned of, again."""

    schema: Schema = field(kw_only=True)


def listing(columns: Mapping[Name, Column], usual: Column = MEASUREMENT) -> dict[Name, Column]:
    """The columns that differ from the usual one, which are those that a schema lists."""
    return {name: column for name, column in columns.items() if column is not usual and column != usual}


def survey_of(table: Table, name: Name, missing: tuple[str, ...] = ()) -> Survey:
    """The survey of a frame's column, with its dtype as the declared type."""
    values = table.series(name)
    held = table.kind(name)
    if held == "number":
        is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"  # Long integers stay exact.
        return Survey(name, values.to_numpy() if is_plain else table.numbers([name])[:, 0], "number", missing)
    try:
        which, distinct = pd.factorize(values)
    except TypeError:
        raise mixed_types(name) from None
    cells = np.fromiter([*distinct.tolist(), None], dtype=object)
    tally = dict(zip(cells[:-1], np.bincount(which[which >= 0]).tolist(), strict=True))
    return Survey(name, cells[which], _DECLARED.get(held), missing, tally)


def mixed_types(name: Name) -> ColumnTypeError:
    return ColumnTypeError(
        f"Column {name!r} mixes types: every argument must be a string, or every one a number. Correct the odd "
        "cells, or give the column family='categorical'."
    )


@contextmanager
def located_in(table: Table) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise ColumnTypeError(f"Column {error.column!r}, {table.row(error.row)}: {error}.") from None


def _needs_reading(column: Column, held: str) -> bool:
    """Whether values of the type ``held`` must be parsed. Categories and texts are taken as they are."""
    if column.kind in ("category", "text"):
        return False
    return bool(column.tick) or held not in ("number", "boolean", "empty")


def _other_spellings(values: pd.Series, levels: tuple[str, ...]) -> dict[str, str]:
    """Map each unknown value, such as "GALA", to the one level that differs only in letter case or punctuation."""
    unknown = {value for value in values.unique() if isinstance(value, str)}.difference(levels)
    alike = defaultdict(list)
    for level in levels if unknown else ():
        alike[plain_spelling(level)].append(level)
    found = {value: alike[plain_spelling(value)] for value in unknown}
    return {value: matches[0] for value, matches in found.items() if len(matches) == 1}


def _as_held(column: Column, survey: Survey) -> Column:
    """The column, changed so that categories and flags that are stored as numbers stay numbers."""
    if column.kind in ("category", "flag") and not column.tick and survey.declared == "number":
        return replace(column, holds="number")
    return column


def _with_columns(table: Table, values: Mapping[Name, Any]) -> pd.DataFrame:
    """The table's data with these columns replaced or added, in one step, as there may be thousands."""
    frame = pd.DataFrame(table.data, copy=False).set_axis(pd.Index(table.names, dtype=object), axis=1)
    new = pd.DataFrame(values, index=pd.RangeIndex(len(table)))
    kept = frame.drop(columns=new.columns, errors="ignore").reset_index(drop=True)
    order = list(dict.fromkeys([*table.names, *values]))
    return pd.concat([kept, new], axis=1)[order].set_axis(frame.index)


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
