"""Give each column of the schema a family, and gather the columns into blocks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bayesnb.columns.column import Kind
from bayesnb.columns.frames import schema_of
from bayesnb.columns.gaps import Blanks
from bayesnb.columns.groups import identifier
from bayesnb.columns.schema import Schema, TypedTable
from bayesnb.core.errors import InputError, listed, require_choice, suggestion, warn
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES

_FAMILY_OF_KIND = {"flag": "bernoulli", "category": "categorical", "text": "word_counts"}  # Any other is Gaussian.
_KIND_OF_FAMILY: dict[str, Kind] = {
    **dict.fromkeys(("gaussian", "student_t", "multinomial", "poisson"), "measurement"),
    **dict.fromkeys(("word_counts", "word_presence"), "text"),
    "bernoulli": "flag",
    "categorical": "category",
}
_REASONS = {
    "date": "it holds dates; give it the family 'gaussian' to use them as days",
    "empty": "it is empty",
    "identifier": "it looks like a row identifier; name its family to keep it",
    "group": "it looks like an identifier; name its family to keep it",
}


@saved("Layout")
@dataclass(frozen=True)
class Layout:
    """A table's schema, and its features as (family, columns) blocks."""

    schema: Schema
    blocks: tuple[tuple[str, tuple[Name, ...]], ...]

    @property
    def names(self) -> tuple[Name, ...]:
        return self.schema.names

    @property
    def container(self) -> str:
        return self.schema.container

    @property
    def left_out(self) -> dict[Name, str]:
        """The columns that are no features, with the reasons. The user needs none for a column of groups."""
        schema = self.schema
        aside = (name for name, column in schema.columns.items() if not column.is_feature and not column.named)
        return {name: _REASONS[schema.kind(name)] for name in aside if name not in schema.index}


def training_table(
    X: Any, family: Any, groups: Any = None, *, is_whole: bool = True, counted: Any = None, grouped: bool = True
) -> TypedTable:
    """Training rows, read through a schema that is made from them, or from the ``counted`` ones.

    ``groups`` is as in ``row_groups``. If the rows are to be ``grouped``, groups that the user did not ask for are
    announced.
    """
    if isinstance(X, TypedTable):
        return X
    table = Table.of(X)
    chosen = _chosen_families(table, family)
    kinds: Mapping[Name, Kind] | Kind = {column: kind_of(name) for column, name in chosen.items()}
    if isinstance(family, str) and family != "auto":
        kinds = kind_of(family)
    schema = schema_of(table if counted is None else table.take(counted), kinds, groups, is_whole)
    noted = Schema.attached_to(table.data)
    if grouped and groups is None and schema.group not in (None, noted and noted.group):
        warn(
            f"The identifier {schema.group!r} repeats, so rows that share it are held out together, as "
            f"{identifier(table, schema.group).nunique():,} groups. If the rows are independent, pass groups=False "
            "(--groups none)."
        )
    return schema.read(table)


def lay_out(table: Table, family: Any) -> Layout:
    """Apply the ``family`` setting: one name for all columns, a name for some, or ``"auto"``."""
    schema = training_table(table, family, grouped=False).schema
    chosen = _chosen_families(table, family)

    def family_of(column: Name) -> str:
        if isinstance(family, str) and family != "auto":
            return family
        automatic = "multinomial" if table.container == "sparse" else _FAMILY_OF_KIND.get(schema.kind(column))
        return chosen.get(column) or automatic or "gaussian"

    if not schema.columns and not chosen and not FAMILIES[name := family_of(table.names[0])].one_column:
        return Layout(schema, ((name, schema.names),))  # In one step, however many columns there are.
    blocks: dict[tuple[str, Name | None], list[Name]] = {}
    for column in schema.features:
        name = family_of(column)
        blocks.setdefault((name, column if FAMILIES[name].one_column else None), []).append(column)
    return Layout(schema, tuple((name, tuple(columns)) for (name, _), columns in blocks.items()))


def with_blanks_of(layout: Layout, table: Table) -> Layout:
    """The layout once more training rows have been seen."""
    if layout.schema.blanks is None:
        return layout
    return replace(layout, schema=replace(layout.schema, blanks=layout.schema.blanks + Blanks.of(table)))


def kind_of(family: str) -> Kind:
    """What a column that is given this family is read as. A family from outside takes its cells as they are."""
    return _KIND_OF_FAMILY.get(family, "measurement" if FAMILIES[family].continuous else "category")


def _chosen_families(table: Table, family: Any) -> dict[Name, str]:
    """Those that are named column by column."""
    if not isinstance(family, Mapping):
        require_choice("family", family, ["auto", *FAMILIES])
        return {}
    known = set(table.names)
    for column, name in family.items():
        require_choice(f"The family of column {column!r}", name, ["auto", *FAMILIES])
        if column not in known:
            raise InputError(
                f"family names the column {column!r}, but the columns are {listed(table.names)}."
                f"{suggestion(column, table.names)}"
            )
    return {column: name for column, name in family.items() if name != "auto"}
