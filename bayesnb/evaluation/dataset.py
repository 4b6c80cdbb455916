"""The rows under study, with their classes if those are known."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from bayesnb.columns.groups import row_groups
from bayesnb.columns.schema import Schema, TypedTable
from bayesnb.core.arrays import Integers
from bayesnb.core.errors import InputError, listed, warn
from bayesnb.core.labels import Labels, as_labels, positions
from bayesnb.core.table import Table
from bayesnb.estimator.partitions import is_partitioned
from bayesnb.evaluation import internals
from bayesnb.evaluation.internals import GenerativeClassifier

Classifier = TypeVar("Classifier", bound=GenerativeClassifier)


@dataclass(frozen=True)
class Dataset:
    """``codes`` (rows,) holds each row's position in ``classes``, and -1 where its label is none of them.

    ``labels`` are as given, gaps too. ``groups`` numbers the groups that cross-validation keeps whole, which are sets
    of identical rows if they are ``copies``. ``by`` is each row's subgroup, and ``time`` its rank in time.
    """

    table: TypedTable
    classes: NDArray[Any]
    codes: Integers
    labels: NDArray[Any]
    row_names: pd.Index
    groups: Integers | None = None
    copies: bool = False
    by: pd.Categorical | None = None
    time: Integers | None = None

    @classmethod
    def for_training(
        cls, X: Any, y: Any, groups: Any = None, semi_supervised: bool = False, family: Any = "auto"
    ) -> "Dataset":
        table = internals.read_for_training(in_memory(X), family, groups)
        labels = as_labels(y, len(table))
        known = ~pd.isna(labels) if semi_supervised else slice(None)
        classes = internals.classes_of(table.take(known), labels[known])
        if len(classes) < 2:
            raise InputError(f"y has one class, {listed(classes)}. A classifier needs two classes or more.")
        return cls(table, classes, positions(labels, classes), labels, _row_names(table), _groups(table, groups))

    @classmethod
    def for_model(cls, model: GenerativeClassifier, X: Any, y: Any, groups: Any = None) -> "Dataset":
        """The rows in a model's columns and classes."""
        table = internals.in_columns_of(model, in_memory(X))
        classes = model.classes_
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
        return cls(table, classes, codes, labels, _row_names(Table.of(X)), _groups(table, groups))

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def labelled(self) -> "Dataset":
        """The rows whose class is known."""
        return self.take(np.flatnonzero(self.codes >= 0))

    @property
    def counts(self) -> Integers:
        """(K,): the rows of each class."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.classes))

    @property
    def coded(self) -> Labels:
        return Labels(self.classes, self.codes, None)

    def units(self, rows: Integers) -> Integers:
        """What makes the given rows independent, numbered from 0: their groups, or else the rows themselves."""
        return np.unique(rows if self.groups is None else self.groups[rows], return_inverse=True)[1]

    @property
    def without_identifiers(self) -> Any:
        """The rows as another library's classifier is given them."""
        data = self.table.data
        identifiers = set(self.table.schema.identifiers)
        kept = [j for j, name in enumerate(self.table.names) if name not in identifiers]
        if len(kept) == len(self.table.names):
            return data
        return data.iloc[:, kept] if isinstance(data, pd.DataFrame) else data[:, kept]

    def take(self, rows: Integers) -> "Dataset":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        by_row = {name: getattr(self, name) for name in ("codes", "labels", "groups", "by", "time")}
        taken = {name: values[rows] for name, values in by_row.items() if values is not None}
        return replace(self, table=self.table.take(rows), row_names=self.row_names[rows], **taken)

    def fit(self, classifier: Classifier) -> Classifier:
        """A copy of the classifier, fitted to these rows."""
        several = self.groups is not None and np.ptp(self.groups) > 0
        grouped = {"groups": self.groups} if several and has_fit_parameter(classifier, "groups") else {}
        return clone(classifier).fit(self.table, self.labels, **grouped)

    def sample(self, most: int, seed: int) -> "Dataset":
        """All the rows, or a random ``most`` of them."""
        return self.take(at_most(np.arange(len(self)), most, np.random.default_rng(seed)))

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
            digest.update(np.ascontiguousarray(part).tobytes())
        return digest.hexdigest()

    def trained(self, model: GenerativeClassifier) -> bool:
        """Whether these are the model's training rows."""
        return internals.was_trained_on(model, self.labelled.table, self.labelled.coded)


def _groups(table: TypedTable, given: Any) -> Integers | None:
    found = row_groups(table, given)
    return None if found is None else Labels.of(found).codes


def _row_names(table: Table) -> pd.Index:
    """A frame's own index. Of one that was read from a file, only the identifiers that the user named: the others may
    be people's names, which must not stand beside a diagnosis. Rows are otherwise numbered."""
    index = table.index
    read = Schema.attached_to(table.data)
    hidden = [name for name in index.names if read and name in read.columns and name not in read.named_identifiers]
    if len(hidden) == index.nlevels:
        return pd.RangeIndex(len(table))
    return index.droplevel(hidden).to_flat_index()


def in_memory(X: Any) -> Any:
    if is_partitioned(X):
        raise InputError("A report needs its rows in memory. Pass X.compute(), or a sample of the rows.")
    return X


def at_most(rows: Integers, most: int, rng: np.random.Generator) -> Integers:
    """All of ``rows``, or a random ``most`` of them in their order, for work that would not scale."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
