"""The rows under study, with their classes if those are known."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Integers
from bayesnb.core.errors import InputError, listed, warn
from bayesnb.core.labels import Labels, as_labels, positions
from bayesnb.core.table import Table
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.estimator.partitions import is_partitioned
from bayesnb.estimator.summary import training_rows
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.discrete.counts import Counts
from bayesnb.families.interface import Family


@dataclass(frozen=True)
class Dataset:
    """``codes`` (rows,) holds each row's position in ``classes``, or is ``None`` for rows without labels.

    ``groups`` numbers the groups that cross-validation keeps whole. ``origin`` is what rows were called in the
    user's table, once some are left out: an array forgets.
    """

    table: Table
    classes: NDArray[Any]
    codes: Integers | None
    groups: Integers | None = None
    origin: pd.Index | None = None

    @classmethod
    def for_training(cls, X: Any, y: Any, groups: Any = None) -> "Dataset":
        table, labels = training_rows(Table.of(in_memory(X)), y, None, whole_table=True)
        if len(labels.classes) < 2:
            raise InputError(f"y has one class, {listed(labels.classes)}. A classifier needs two classes or more.")
        if groups is not None:
            if (groups := np.asarray(groups)).shape != (len(table),) or pd.isna(groups).any():
                raise InputError(f"groups must name a group for each of the {len(table):,} rows, with no gaps.")
            groups = Labels.of(groups).codes
        return cls(table, labels.classes, labels.codes, groups)

    @classmethod
    def for_model(cls, model: GenerativeClassifier, X: Any, y: Any) -> "Dataset":
        """The rows in a model's columns and classes."""
        table, classes = fitted(model).table(in_memory(X)), model.classes_
        if not len(table):
            raise InputError("X has no rows (0 samples). Pass the rows to check the model against.")
        if y is None:
            return cls(table, classes, None)
        labels = as_labels(y, len(table))
        codes = positions(labels, classes)
        if (strange := codes < 0).any():
            names = listed(pd.unique(labels[strange]))
            if strange.all():
                raise InputError(
                    f"y holds {names}, but the model's classes are {listed(classes)}. Pass those, or no y."
                )
            warn(f"Left out {strange.sum():,} rows whose label is missing or unknown to the model: {names}.")
        return cls(table, classes, codes).take(np.flatnonzero(~strange))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def truth(self) -> Integers:
        """``codes``, for the work that cannot be done without labels."""
        assert self.codes is not None
        return self.codes

    @property
    def counts(self) -> Integers:
        """(K,): the rows of each class."""
        return np.bincount(self.truth, minlength=len(self.classes))

    @property
    def labels(self) -> NDArray[Any]:
        return self.classes[self.truth]

    @property
    def row_names(self) -> pd.Index:
        return self.table.index.to_flat_index() if self.origin is None else self.origin

    def take(self, rows: Integers) -> "Dataset":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        codes, groups = (None if each is None else each[rows] for each in (self.codes, self.groups))
        return Dataset(self.table.take(rows), self.classes, codes, groups, self.row_names[rows])

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the column names, cells and labels, in order."""
        digest = hashlib.sha256(repr(self.table.names).encode(errors="replace"))
        data = self.table.data
        if self.table.container == "sparse":
            parts = [data.indptr.astype(np.int64), data.indices.astype(np.int64), data.data.astype(np.float64)]
        else:
            parts = [pd.util.hash_pandas_object(pd.DataFrame(data, copy=False), index=False).to_numpy()]
        if self.codes is not None:
            digest.update(repr(self.classes.tolist()).encode(errors="replace"))
            parts.append(self.codes.astype(np.int64))
        for part in parts:
            digest.update(np.ascontiguousarray(part).tobytes())
        return digest.hexdigest()

    def trained(self, model: GenerativeClassifier) -> bool:
        """Whether these are the model's training rows. A model keeps none, so their statistics are compared."""
        training = fitted(model)
        if self.codes is None or not np.array_equal(self.counts, training.summary.counts):
            return False
        labels, present = Labels(self.classes, self.codes, None), set(self.table.names)
        return all(
            _alike(kept, FAMILIES[family].summarise(self.table, columns, labels, training.options))
            for (family, columns), kept in zip(training.layout.blocks, training.summary.blocks, strict=True)
            if present.issuperset(columns)
        )


def _alike(kept: Family, found: Family) -> bool:
    if isinstance(kept, Gaussian) and isinstance(found, Gaussian):
        centre, spread = kept.units
        one, other = (b.marginal.standardised(centre, np.where(spread > 0, spread, 1.0)) for b in (kept, found))
        return all(np.allclose(a, b, atol=1e-6) for a, b in zip(vars(one).values(), vars(other).values(), strict=True))
    assert isinstance(kept, Counts)
    assert isinstance(found, Counts)
    return kept.total.shape == found.total.shape and np.allclose(kept.total, found.total)


def in_memory(X: Any) -> Any:
    if is_partitioned(X):
        raise InputError("A report needs its rows in memory. Pass X.compute(), or a sample of the rows.")
    return X


def at_most(rows: Integers, most: int, rng: np.random.Generator) -> Integers:
    """All of ``rows``, or a random ``most`` of them in their order, for work that would not scale."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
