"""Give each column of the schema a family, and gather the columns into blocks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.core.arrays import Integers
from bayesnb.core.errors import InputError, listed, require_choice, suggestion, warn
from bayesnb.core.labels import as_labels, as_weights
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.model.predictor import Predictor
from bayesnb.tables.builder import identifier, schema_of
from bayesnb.tables.checks import Blanks
from bayesnb.tables.column import Kind
from bayesnb.tables.individuals import with_individuals
from bayesnb.tables.schema import Schema, TypedTable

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
    "mixed": "its numbers have no one notation; give it the family 'categorical' to keep it",
    "identifier": "it looks like a row identifier; name its family to keep it",
    "group": "it looks like an identifier; name its family to keep it",
}

Blocks = tuple[tuple[str, tuple[Name, ...]], ...]  # Each block's family and columns.


@saved("Layout")
@dataclass(frozen=True)
class Layout:
    """A table's schema, and its features divided into blocks."""

    schema: Schema
    blocks: Blocks

    @property
    def names(self) -> tuple[Name, ...]:
        return self.schema.names

    @property
    def container(self) -> str:
        return self.schema.container

    @property
    def left_out(self) -> dict[Name, str]:
        """The columns that are not features, with the reasons. A column that the user set aside is not listed."""
        schema = self.schema
        aside = (name for name, column in schema.columns.items() if not column.is_feature and not column.named)
        return {name: _REASONS[schema.kind(name)] for name in aside if name not in schema.index}

    def with_blanks_of(self, table: Table) -> "Layout":
        """The layout with the blank cells of more training rows counted in its schema."""
        if self.schema.blanks is None:
            return self
        return replace(self, schema=replace(self.schema, blanks=self.schema.blanks + Blanks.of(table)))

    def simulate(self, predictor: Predictor, rows: int, rng: np.random.Generator) -> tuple[Any, Integers]:
        """Simulated rows, in the kind of container that training used, and their class codes.

        Each row has its own draw of the parameters. Columns that were left out hold gaps.
        """
        cumulative = np.cumsum(predictor.weights("mean"))
        codes = np.searchsorted(cumulative, rng.random(rows) * cumulative[-1], side="right")
        draw = rng.integers(predictor.draws, size=rows)
        blocks = [(density.columns, density.simulate(codes, draw, rng)) for density in predictor.densities]
        if self.schema.container == "sparse":
            joined = sparse.hstack([sparse.coo_array(values, dtype=np.float64) for _, values in blocks], format="coo")
            column = np.concatenate([columns for columns, _ in blocks])[joined.col]
            return sparse.csr_array((joined.data, (joined.row, column)), shape=(rows, len(self.names))), codes
        frames = [pd.DataFrame(v.toarray() if sparse.issparse(v) else v, columns=list(names)) for names, v in blocks]
        frame = pd.concat([pd.DataFrame(index=range(rows)), *frames], axis=1)
        frame = frame.reindex(columns=list(self.names)).infer_objects()
        if self.schema.container == "frame":
            return frame, codes
        numeric = all(dtype.kind in "biuf" for dtype in frame.dtypes)
        return frame.to_numpy(dtype=np.float64 if numeric else object), codes


def training_table(
    X: Any,
    family: Any,
    groups: Any = None,
    *,
    y: Any = None,
    is_whole: bool = True,
    sample_weight: Any = None,
    grouped: bool = True,
) -> TypedTable:
    """The training rows, read through a schema that is inferred from those of positive weight.

    ``is_whole`` is false for the first of several chunks. ``groups`` is as in ``row_groups``. Individuals are also
    sought by their values and labels ``y``. If the fit will hold rows out (``grouped``), it looks in every column, and
    warns of any groups that it finds without being asked to. Otherwise it looks only in categories, by which a model
    could learn each individual's label.
    """
    if isinstance(X, TypedTable):
        return X
    table = Table.of(X)
    if not is_whole and not len(table):
        raise InputError("The first chunk has no rows (0 samples), so its columns' types are unknown.")
    weights = as_weights(sample_weight, len(table))
    positive = None if weights is None or weights.all() or not weights.any() else weights > 0
    counted = table if positive is None else table.take(positive)
    chosen = _chosen_families(table, family)
    kinds: Mapping[Name, Kind] | Kind = {column: kind_of(name) for column, name in chosen.items()}
    if isinstance(family, str) and family != "auto":
        kinds = kind_of(family)
    typed = schema_of(counted, kinds, groups, is_whole).read(table)
    if y is not None and not typed.schema.independent:
        labels = as_labels(y, len(table))
        known = (typed, labels) if positive is None else (typed.take(positive), labels[positive])
        typed = replace(typed, schema=with_individuals(*known, numbers_too=grouped))
    name = typed.schema.group
    if grouped and groups is None and name is not None and name != Schema.attached_to(table.data).group:
        warn_of_groups(typed, name)
    return typed


def warn_of_groups(table: TypedTable, name: Name) -> None:
    warn(
        f"The {'column' if name in table.schema.features else 'identifier'} {name!r} repeats, and seems to mark "
        f"individuals, so rows that share it are held out together, as {identifier(table, name).nunique():,} groups. "
        "If the rows are independent, pass groups=False (--groups none)."
    )


def lay_out(table: Table, family: Any) -> Layout:
    """The layout under a ``family`` setting: one name for all columns, names for some, or ``"auto"``."""
    schema = training_table(table, family, grouped=False).schema
    chosen = _chosen_families(table, family)

    def family_of(column: Name) -> str:
        if isinstance(family, str) and family != "auto":
            return family
        automatic = "multinomial" if table.container == "sparse" else _FAMILY_OF_KIND.get(schema.kind(column))
        return chosen.get(column) or automatic or "gaussian"

    if not schema.columns and not chosen and not FAMILIES[name := family_of(table.names[0])].one_column:
        return Layout(schema, ((name, schema.names),))  # A shortcut for a matrix of very many columns.
    blocks: dict[tuple[str, Name | None], list[Name]] = {}
    for column in schema.features:
        name = family_of(column)
        blocks.setdefault((name, column if FAMILIES[name].one_column else None), []).append(column)
    return Layout(schema, tuple((name, tuple(columns)) for (name, _), columns in blocks.items()))


def kind_of(family: str) -> Kind:
    """The kind of column that a family reads. A discrete family from outside the package gets the cells unchanged."""
    return _KIND_OF_FAMILY.get(family, "measurement" if FAMILIES[family].continuous else "category")


def _chosen_families(table: Table, family: Any) -> dict[Name, str]:
    """The families that the setting names for single columns, after checking it."""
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
