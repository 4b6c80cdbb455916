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

from bayesnb.core.errors import silenced
from bayesnb.core.records import saved
from bayesnb.core.table import ColumnTypeError, Name, Table
from bayesnb.tables import times
from bayesnb.tables.checks import Blanks
from bayesnb.tables.column import ASSUMED, CellError, Column, Declared, Kind, plain_spelling
from bayesnb.tables.conversion import Converter, warn_of_cells
from bayesnb.tables.survey import Notation, Survey, Wanted, describe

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
    delimiter: str = ""  # The training file's.
    date_format: str = ""  # As the user gave it for that file.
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
        noted = self.attached_to(table.data)
        present = set(table.names)
        absent = [name for name in needed if name not in present]
        if not absent_as_gaps:  # ``read_table`` leaves out a column that is all blank.
            table.require([name for name in needed if name in present or noted.kind(name) != "empty"])
        values = self._converted(table, noted, [name for name in needed if name in present])
        if len(needed) < len(self.features):
            with suppress(ColumnTypeError), silenced():
                values |= self._converted(table, noted, list(present.intersection(self.features).difference(needed)))
        unasked = table.unasked
        if absent:
            blank = [noted.kind(name) == "empty" for name in absent]
            for name, is_blank in zip(absent, blank, strict=True):
                cell = False if is_blank and self[name].tick else np.nan
                values[name] = np.full(len(table), cell, dtype=object if self[name].holds == "string" else float)
            asked = np.zeros((len(table), len(table.names)), dtype=bool) if unasked is None else unasked
            unasked = np.hstack([asked, ~np.tile(blank, (len(table), 1))])
        table = table.with_columns(values) if values else table
        return TypedTable(table.data, table.names, table.container, unasked, schema=self)

    def in_file(self, name: Name, delimiter: str) -> Column:
        """A column as a new file should have it. A change between commas and semicolons puts its mark in doubt."""
        return replace(self[name], decimal="") if {self.delimiter, delimiter} == {",", ";"} else self[name]

    def warn_of_blanks(self, new: Blanks, used: Iterable[Name]) -> None:
        if self.blanks is not None and new.counts:
            self.blanks.warn_of_rise(new, set(used))

    def _is_plain(self, table: Table) -> bool:
        """Whether the table is a matrix whose values can be used as they are."""
        needs_reading = any(column.tick or column.missing for column in (self.usual, *self.columns.values()))
        return table.container == "sparse" or (table.is_matrix and not needs_reading)

    def _converted(self, table: Table, noted: "Schema", names: list[Name]) -> dict[Name, Any]:
        """The values of each named column that is not yet in the form that the schema gives it.

        ``noted`` says how ``read_table`` has read the table, if it has.
        """
        surveys, trained, was_read = {}, {}, set(noted.names)
        # Numbers that are wanted as numbers are passed over in one step, as there may be thousands.
        ready = set() if self.usual.missing else set(table.of_kind("number")).difference(self.columns, was_read)
        for name in filterfalse(ready.__contains__, names):
            column, held = self[name], table.kind(name)
            if name in was_read:  # Its gaps have been found, so any such value now in it has been computed since.
                column = replace(
                    column, missing=tuple(code for code in column.missing if code not in noted[name].missing)
                )
                if held == column.holds == "number":
                    self._require_same_notation(name, noted)
            is_plain = held in ("number", "boolean")
            if is_plain and column.kind in ("category", "flag") and not (column.tick or column.levels):
                column = replace(column, holds=held)  # type: ignore[arg-type]
            is_typed = held == "empty" or is_plain != (column.holds == "string")
            if column.tick or column.missing or not (is_typed or (held == "category" and column.kind == "category")):
                surveys[name], trained[name] = survey_of(table, name, column.missing), column
        with located_in(table):
            columns = describe(surveys, Notation(date_format=noted.date_format), trained)
            converters = [Converter(name, columns[name], surveys[name].declared, is_new=True) for name in surveys]
            values = {each.name: each.convert(surveys[each.name].cells) for each in converters}
        warn_of_cells(converters)
        for name in names if self.columns else ():
            if self[name].levels:
                cells = pd.Series(values[name] if name in values else table.series(name).array, dtype=object)
                if spellings := _other_spellings(cells, self[name].levels):
                    values[name] = cells.replace(spellings).array
            if self[name].tick and table.unasked is not None:  # A box that was not recorded is a gap, and not unticked.
                values[name][table.unasked[:, table.names.index(name)]] = None
        return values

    def _require_same_notation(self, name: Name, noted: "Schema") -> None:
        """Refuse numbers that ``read_table`` took from cells that this schema would have refused, or read otherwise."""
        own, read = self.in_file(name, noted.delimiter), noted[name]
        try:
            Converter(name, own, is_new=True).require_unit(read.unit)
            if read.decimal == ASSUMED and own.decimal == ",":
                raise ValueError("was read with a decimal point, unlike training. Pass decimal='comma' or 'point'")
            if read.format and (
                read.kind != own.kind or (read.format == times.HOURS and own.format not in ("", times.HOURS))
            ):
                raise ValueError(f"was read as times of the format {read.format!r}, unlike training. Name it in text=")
        except ValueError as error:
            raise ColumnTypeError(
                f"In the file that read_table read, column {name!r} {error}. If you have converted it since, call "
                "frame.attrs.clear()."
            ) from None

    def attach(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Note on a frame that was read from a file how it was read, for ``fit`` to find."""
        frame.attrs[_ATTRIBUTE] = self._as_json
        return frame

    @cached_property
    def _as_json(self) -> str:
        """The schema as one string. pandas copies a frame's ``attrs`` at every step, and writes them to Parquet."""
        return json.dumps(asdict(self))

    @classmethod
    def attached_to(cls, data: Any) -> Self:
        """How a frame was read from a file; or a schema of no columns, if it was not."""
        if not isinstance(data, pd.DataFrame) or _ATTRIBUTE not in data.attrs:
            return cls(())
        stored = json.loads(data.attrs[_ATTRIBUTE], object_hook=_with_tuples)
        columns = {name: Column(**column) for name, column in stored["columns"].items()}
        return cls(**stored | {"columns": columns, "usual": Column(**stored["usual"])})


@dataclass(frozen=True)
class TypedTable(Table):
    """A table that has been read through its ``schema``. Nothing about it is guessed, or warned of, again."""

    schema: Schema = field(kw_only=True)

    def is_private(self, name: object) -> bool:
        """The values of the column that makes the groups tell individuals apart, even if it is a feature too."""
        return self.schema.group is not None and f"{name} = ".startswith(f"{self.schema.group} = ")


def listing(columns: Mapping[Name, Column], usual: Column = MEASUREMENT) -> dict[Name, Column]:
    """The columns that differ from the usual one, which are those that a schema lists."""
    return {name: column for name, column in columns.items() if column is not usual and column != usual}


def survey_of(table: Table, name: Name, missing: tuple[str, ...] = (), wanted: Wanted | None = None) -> Survey:
    """The survey of a frame's column, with its dtype as the declared type."""
    values, held = table.series(name), table.kind(name)
    if values.dtype.kind in "mM":
        cells = times.in_days(values)
    elif held == "number":
        is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"  # Long integers stay exact.
        cells = values.to_numpy() if is_plain else table.numbers([name])[:, 0]
    else:
        try:
            which, distinct = pd.factorize(values)
        except TypeError:
            raise mixed_types(name) from None
        cells = np.fromiter([*distinct.tolist(), None], dtype=object)[which]
    return Survey(name, cells, _DECLARED.get(held), missing, wanted)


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


def _other_spellings(values: pd.Series, levels: tuple[str, ...]) -> dict[str, str]:
    """Map each unknown value, such as "GALA", to the one level that differs only in letter case or punctuation."""
    unknown = {value for value in values.unique() if isinstance(value, str)}.difference(levels)
    alike = defaultdict(list)
    for level in levels if unknown else ():
        alike[plain_spelling(level)].append(level)
    found = {value: alike[plain_spelling(value)] for value in unknown}
    return {value: matches[0] for value, matches in found.items() if len(matches) == 1}


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
