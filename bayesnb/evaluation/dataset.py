"""The rows that a classifier is judged on, with their labels, groups, subgroups and times."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from bayesnb.bayesian import pooling
from bayesnb.core.arrays import Integers, at_most, positions
from bayesnb.core.errors import InputError, listed, note, quietly, suggestion, warn
from bayesnb.core.labels import Labels, as_labels, in_order, ordered, stated_order
from bayesnb.core.table import Table, in_pandas
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.estimator.partitions import is_partitioned
from bayesnb.families import FAMILIES
from bayesnb.model.layout import Layout, lay_out, training_table, warn_of_groups
from bayesnb.model.recognising import overlap, was_trained_on
from bayesnb.model.summary import training_rows
from bayesnb.tables.builder import row_groups
from bayesnb.tables.individuals import with_individuals
from bayesnb.tables.schema import Schema, TypedTable

Classifier = TypeVar("Classifier", bound=GenerativeClassifier)

MOST_SUBGROUPS = 200  # A column with more values is an identifier or a measurement, given by mistake.
_FEW_VALUES, _BANDS = 12, 4  # A measurement with more values than a scale or the months have is cut into so many.
NO_SUBGROUP = "(missing)"


@dataclass(frozen=True)
class Dataset:
    """A typed table and what is known of each of its rows.

    Attributes
    ----------
    labels : (rows,), as the user gave them, with any gaps
    codes : (rows,), each row's position in ``classes``, or -1 if its label is missing or is not a class
    groups : (rows,), a number for each set of rows that must be held out together
    family : the classifiers' ``family`` setting
    seed : the seed of every random choice among these rows, such as folds and samples
    trained_on : whether these are the training rows of the model that is being judged
    overlap : otherwise, why many of them seem to have been seen in training, if they do
    copies : whether the groups are sets of identical rows
    by, time : (rows,), each row's subgroup, and its rank in time
    order : the labels from lowest to highest, if the user gave one
    """

    table: TypedTable
    labels: NDArray[Any]
    classes: NDArray[Any]
    codes: Integers
    row_names: pd.Index
    groups: Integers | None
    family: Any
    seed: int
    trained_on: bool = True
    overlap: str = ""
    copies: bool = False
    by: pd.Categorical | None = None
    time: Integers | None = None
    order: tuple[Any, ...] = ()

    @classmethod
    def for_training(
        cls, X: Any, y: Any, groups: Any = None, semi_supervised: bool = False, family: Any = "auto", seed: int = 0
    ) -> Self:
        """Read the rows through one schema, which every fit to a part of them then shares."""
        table = training_table(_in_memory(X), family, groups, y=y)
        labels = as_labels(y, len(table))
        known = ~pd.isna(labels) if semi_supervised else slice(None)
        classes = training_rows(table.take(known), labels[known], None, whole_table=True)[1].classes
        if len(classes) < 2:
            raise InputError(f"y has one class, {listed(classes)}. A classifier needs two classes or more.")
        codes = positions(labels, classes)
        data = cls(table, labels, classes, codes, _row_names(table, table.schema), _groups(table, groups), family, seed)
        return data._with_copies_grouped()

    @classmethod
    def for_model(cls, model: GenerativeClassifier, X: Any, y: Any, groups: Any = None, seed: int = 0) -> Self:
        """Read the rows in a fitted model's columns and classes."""
        table, classes = fitted(model).table(_in_memory(X)), model.classes_
        if not len(table):
            raise InputError("X has no rows (0 samples). Pass the rows to check the model against.")
        labels = np.full(len(table), None) if y is None else as_labels(y, len(table))
        codes = positions(labels, classes)
        strange = (codes < 0) & ~pd.isna(labels)
        if strange.any():
            names = listed(pd.unique(labels[strange]))
            if codes.max() < 0:
                raise InputError(
                    f"y holds {names}, but the model's classes are {listed(classes)}. Pass those, or no y."
                )
            warn(f"{strange.sum():,} of the rows are not scored, since the model does not know their label: {names}.")
        data = cls(
            table,
            labels,
            classes,
            codes,
            _row_names(Table.of(X), table.schema),
            _groups(table, groups),
            model.family,
            seed,
            order=fitted(model).summary.order or stated_order(None, y),
        )
        if was_trained_on(fitted(model), data.labelled.table, data.labelled.coded):
            return (data._with_individuals_grouped() if groups is None else data)._with_copies_grouped()
        known, named = data.labelled, row_groups(table, groups)
        seen = (
            overlap(fitted(model), known.table, known.coded, named if named is None else named[codes >= 0])
            if len(known)
            else ""
        )
        return replace(data, trained_on=False, overlap=seen)

    def _with_individuals_grouped(self) -> Self:
        """Look for individuals if the fit had no groups, since one that holds no rows out looks only in categories."""
        if self.table.schema.grouped or self.table.schema.independent:
            return self
        name = with_individuals(self.table, self.labels).group
        if name is None:
            return self
        warn_of_groups(self.table, name)
        return replace(self, groups=_groups(self.table, name))

    def _with_copies_grouped(self) -> Self:
        """Make groups of rows that repeat far more than chance allows, as after oversampling, so that no row is scored
        by a fit to its own copy. Groups that exist already are kept, and so is the user's word that there are none."""
        if self.groups is not None or self.table.schema.independent:
            return self
        known = self.labelled
        with quietly():
            found = pooling.copy_groups(known.layout, known.table, known.coded)
        if found is None:
            return self
        repeated = len(found) - len(np.unique(found))
        note(f"Identical rows are held out together: {repeated:,} of {len(found):,} repeat an earlier row exactly.")
        groups = len(self) + np.arange(len(self))
        groups[self.codes >= 0] = found
        return replace(self, groups=groups, copies=True)

    def with_design(self, X: Any, by: Any, time: Any = None) -> Self:
        """Add subgroups and times. Each is a value for every row, the name of a column or index level, or ``None``."""
        subgroups, schema = None, self.table.schema
        if by is not None:
            values = _column(X, by, "by", len(self))
            is_measured = values.dtype.kind in "iuf"
            if isinstance(by, str) and by in (*schema.names, *schema.identifiers):
                is_measured = schema.kind(by) == "measurement" and by != schema.group
            subgroups = _subgroups(values, is_measured)
        return replace(
            self,
            by=subgroups,
            time=None if time is None else _ranks_in_time(_column(X, time, "time", len(self)), Schema.attached_to(X)),
        )

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def labelled(self) -> "Dataset":
        """The rows whose class is known."""
        return self.take(np.flatnonzero(self.codes >= 0))

    @cached_property
    def layout(self) -> Layout:
        """The families that a fit to these rows would use, each with its columns."""
        return lay_out(self.table, self.family)

    @property
    def continuous_columns(self) -> int:
        return sum(len(columns) for family, columns in self.layout.blocks if FAMILIES[family].continuous)

    @property
    def counts(self) -> Integers:
        """(K,): the number of rows in each class."""
        return np.bincount(self.labelled.codes, minlength=len(self.classes))

    @property
    def coded(self) -> Labels:
        return Labels(self.classes, self.codes, None)

    @property
    def unlabelled_rows(self) -> int:
        return len(self) - len(self.labelled)

    @property
    def group_count(self) -> int | None:
        return None if self.groups is None else len(np.unique(self.groups))

    def units(self, rows: Integers) -> Integers:
        """Number the independent units of the given rows from 0. A unit is a group, or a row if there are no groups."""
        return np.unique(rows if self.groups is None else self.groups[rows], return_inverse=True)[1]

    @property
    def without_identifiers(self) -> Any:
        """The rows as they are given to another library's classifier."""
        data, identifiers = self.table.data, set(self.table.schema.identifiers)
        noted = Schema.attached_to(data)  # Nor is that classifier given what ``read_table`` set aside.
        kept = [name not in identifiers and noted[name].is_feature for name in self.table.names]
        return data if all(kept) else getattr(data, "iloc", data)[:, kept]

    def take(self, rows: Integers) -> "Dataset":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        by_row = {name: getattr(self, name) for name in ("codes", "labels", "row_names", "groups", "by", "time")}
        taken = {name: values[rows] for name, values in by_row.items() if values is not None}
        return replace(self, table=self.table.take(rows), **taken)

    def rng(self) -> np.random.Generator:
        """A new generator from the seed, so that no random choice depends on those made before it."""
        return np.random.default_rng(self.seed)

    def sample(self, most: int) -> "Dataset":
        """All the rows, or a random ``most`` of them."""
        return self.take(at_most(len(self), most, self.rng()))

    def fit(self, classifier: Classifier) -> Classifier:
        """A copy of the classifier, fitted to these rows."""
        takes_groups = self.group_count not in (None, 1) and has_fit_parameter(classifier, "groups")
        own = clone(classifier)
        if self.order and own.order is None:
            own.order = list(self.order)
        return own.fit(self.table, self.labels, **{"groups": self.groups} if takes_groups else {})

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the column names, cells and labels, in order."""
        digest = hashlib.sha256(repr(self.table.names).encode(errors="replace"))
        data = self.table.data
        if self.table.container == "sparse":
            parts = [data.indptr.astype(np.int64), data.indices.astype(np.int64), data.data.astype(np.float64)]
        else:
            parts = [pd.util.hash_pandas_object(pd.DataFrame(data, copy=False), index=False).to_numpy()]
        if self.counts.any():
            digest.update(repr(self.classes.tolist()).encode(errors="replace"))
            parts.append(self.codes.astype(np.int64))
        for part in parts:
            digest.update(part.tobytes())
        return digest.hexdigest()


def natural_order(labels: NDArray[Any], order: tuple[Any, ...]) -> tuple[int, ...]:
    """The positions of the ``labels`` in a stated ``order``, or else ascending if they are numbers."""
    rank = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").to_numpy(dtype=float)
    return tuple(
        in_order(labels, order)
        or np.argsort(range(len(rank)) if np.isnan(rank).any() else rank, kind="stable").tolist()
    )


def without_time(X: Any, time: Any) -> Any:
    """Drop a column that ``time`` names. It would be a useless feature, as every scored row lies beyond its range."""
    frame = in_pandas(X)
    if not isinstance(time, str) or not isinstance(frame, pd.DataFrame):
        return X
    frame = frame.drop(columns=time, errors="ignore")
    return frame.reset_index(time, drop=True) if time in frame.index.names else frame


def _in_memory(X: Any) -> Any:
    if is_partitioned(X):
        raise InputError("A report needs its rows in memory. Pass X.compute(), or a sample of the rows.")
    return X


def _groups(table: TypedTable, given: Any) -> Integers | None:
    found = row_groups(table, given)
    return None if found is None else Labels.of(found).codes


def _row_names(table: Table, schema: Schema) -> pd.Index:
    """A frame's own index, or else numbers from 0.

    Of a frame that was read from a file, only the identifiers that the user named are kept. The others may be people's
    names, which a report must not print beside a diagnosis. So may an index that makes the groups.
    """
    index = table.index
    read = Schema.attached_to(table.data)
    private = {*read.columns, schema.group} - {*read.named_identifiers, None}
    hidden = [name for name in index.names if name in private]
    if len(hidden) == index.nlevels:
        return pd.RangeIndex(len(table))
    return index.droplevel(hidden).to_flat_index()


def _column(X: Any, given: Any, setting: str, rows: int) -> pd.Series:
    if isinstance(given, str):
        frame = in_pandas(X)
        names = [*frame.columns, *filter(None, frame.index.names)] if isinstance(frame, pd.DataFrame) else []
        if given not in names:
            raise InputError(f"{setting} names {given!r}, which is no column of X.{suggestion(given, names)}")
        given = frame.index.get_level_values(given) if given in frame.index.names else frame[given]
    given = in_pandas(given)
    if np.shape(given) != (rows,):
        raise InputError(f"{setting} must name a column of X, or hold a value for each of its {rows:,} rows.")
    return pd.Series(given).reset_index(drop=True)


def _subgroups(values: pd.Series, is_measured: bool) -> pd.Categorical:
    """The subgroups are in their natural order, and rows with a gap make one more at the end."""
    numbers = pd.to_numeric(values.astype(object), errors="coerce")
    if is_measured and numbers.nunique() > _FEW_VALUES and numbers.count() == values.count():
        note("by is a measurement, so it is cut at its quartiles. To keep each value, make it a category (--text).")
        band = pd.qcut(numbers, _BANDS, labels=False, duplicates="drop")
        ends = numbers.groupby(band).agg(["min", "max"])
        bands = [f"{low:.10g} to {high:.10g}" for low, high in ends.to_numpy()]
        values = pd.Series(pd.Categorical.from_codes(ends.index.get_indexer(band), bands, ordered=True))
    names = ordered(values.dropna().astype(object).unique())
    if len(names) > MOST_SUBGROUPS:
        raise InputError(
            f"by has {len(names):,} different values, and the limit is {MOST_SUBGROUPS}. Pass each row's site or "
            "subgroup, or a measurement as numbers."
        )
    names = names[list(natural_order(names, stated_order(None, values)))]
    codes = positions(values, names)
    if (codes < 0).any() and NO_SUBGROUP not in names:
        names = np.append(names, np.array([NO_SUBGROUP], dtype=object))
    codes[codes < 0] = positions([NO_SUBGROUP], names)[0]
    return pd.Categorical.from_codes(codes, pd.Index(names.tolist(), tupleize_cols=False))


def _ranks_in_time(values: pd.Series, noted: Schema) -> Integers:
    """0 for the earliest time, 1 for the next, and so on. ``noted`` says how the table's file was read."""
    if values.isna().any():
        raise InputError(f"time has gaps in {values.isna().sum():,} of the rows. Fill them, or leave those rows out.")
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.codes if values.dtype.ordered else values.astype(object)
    if pd.api.types.is_object_dtype(values) or pd.api.types.is_string_dtype(values):
        try:
            frame = Schema((), date_format=noted.date_format).attach(values.to_frame(values.name or "time"))
            read = training_table(frame, "gaussian", groups=False)
        except InputError as error:
            raise InputError(f"time must hold numbers or dates. {error}") from error
        return _ranks_in_time(pd.Series(read.numbers(read.names)[:, 0]), noted)
    return pd.factorize(values, sort=True)[0]
