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

    ``labels`` are as given, gaps too. ``groups`` numbers the groups that cross-validation keeps whole. ``origin`` is
    what rows were called in the user's table, once some are left out: an array forgets.
    """

    table: Table
    classes: NDArray[Any]
    codes: Integers
    labels: NDArray[Any]
    groups: Integers | None = None
    origin: pd.Index | None = None
    outcome: str | None = None
    event: int | None = None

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
        groups = row_groups(table, groups)
        if groups is not None:
            groups = Labels.of(groups).codes
        return cls(table, classes, positions(labels, classes), labels, groups)

    @classmethod
    def for_model(cls, model: GenerativeClassifier, X: Any, y: Any) -> "Dataset":
        """The rows in a model's columns and classes."""
        table = internals.in_columns_of(model, in_memory(X))
        classes = model.classes_
        if not len(table):
            raise InputError("X has no rows (0 samples). Pass the rows to check the model against.")
        labels = np.full(len(table), None) if y is None else as_labels(y, len(table))
        codes = positions(labels, classes)
        if (strange := (codes < 0) & ~pd.isna(labels)).any():
            names = listed(pd.unique(labels[strange]))
            if codes.max() < 0:
                raise InputError(
                    f"y holds {names}, but the model's classes are {listed(classes)}. Pass those, or no y."
                )
            warn(f"{strange.sum():,} of the rows are not scored, since the model does not know their label: {names}.")
        return cls(table, classes, codes, labels)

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

    def about(self, y: Any, positive: Any, counts: Any = None) -> "Dataset":
        """With the outcome's name and, of two classes, the event. Unless it is named, that is the rarer by
        ``counts`` or else among these rows, and in a tie the last."""
        name, event = getattr(y, "name", None), self._position(positive, self.counts if counts is None else counts)
        return replace(self, outcome=None if name in (None, "") else str(name), event=event)

    def _position(self, positive: Any, counts: Any) -> int | None:
        if len(self.classes) != 2:
            if positive is None:
                return None
            raise InputError(f"positive names the event among two classes, but there are {len(self.classes)}. Omit it.")
        if positive is None:
            return int(counts[1] <= counts[0])
        for names, name in ((self.classes.tolist(), positive), (list(map(str, self.classes)), str(positive))):
            if name in names:
                return int(names.index(name))
        raise InputError(f"positive must be one of the classes {listed(self.classes)}, not {positive!r}.")

    @property
    def row_names(self) -> pd.Index:
        return self.table.index.to_flat_index() if self.origin is None else self.origin

    def take(self, rows: Integers) -> "Dataset":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        table, groups = self.table.take(rows), None if self.groups is None else self.groups[rows]
        return replace(
            self,
            table=table,
            codes=self.codes[rows],
            labels=self.labels[rows],
            groups=groups,
            origin=self.row_names[rows],
        )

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


def in_memory(X: Any) -> Any:
    if is_partitioned(X):
        raise InputError("A report needs its rows in memory. Pass X.compute(), or a sample of the rows.")
    return X


def at_most(rows: Integers, most: int, rng: np.random.Generator) -> Integers:
    """All of ``rows``, or a random ``most`` of them in their order, for work that would not scale."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
