"""A bounded sample of the training rows, for what statistics cannot tell: how well a model predicts unseen rows.

It is a priority sample within each class (Duffield, Lund and Thorup, 2007). A row's luck is a hash of what it holds,
so samples merge, and neither the order of rows nor their chunks decide which are kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesnb.core import hashing
from bayesnb.core.arrays import Floats, Integers, totals
from bayesnb.core.arrays import groups as members
from bayesnb.core.hashing import Hashes
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name, Table
from bayesnb.model.layout import Layout

MOST_ROWS, FEWEST_ROWS = 4_000, 300
MOST_CELLS = 2_000_000  # Which lowers the bound on the rows of a wide table.


@dataclass(frozen=True)
class Sample:
    """Distinct rows. Each stands for its ``copies`` among the training rows, and has their total weight."""

    table: Table
    label: NDArray[Any]
    group: Hashes  # All zero, unless the user gave groups.
    key: Hashes  # Of the cells, the label and the group.
    weight: Floats
    copies: Floats

    @classmethod
    def of(cls, table: Table, labels: Labels, names: Sequence[Name], groups: Any = None) -> "Sample":
        """Of the columns with these ``names``."""
        group = np.zeros(len(table), dtype=np.uint64) if groups is None else hashing.mixed(hashing.of_values(groups))
        key = keys_of(table, labels, names) + group
        rows, weight, copies = _kept(key, labels.codes, labels.row_weights, np.ones(len(table)), _bound(table, names))
        label = pd.Index(labels.classes, dtype=object).to_numpy()[labels.codes[rows]]
        return cls(_selected(table.take(rows), names), label, group[rows], key[rows], weight, copies)

    def merge(self, other: "Sample") -> "Sample":
        if not len(self.key) or not len(other.key):
            return self if len(self.key) else other
        _, *fields = vars(self)
        label, group, key, weight, copies = (np.concatenate([vars(self)[f], vars(other)[f]]) for f in fields)
        parts = [self.table.data, other.table.data]
        if self.table.container == "sparse":
            data = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
        else:
            data = pd.concat([pd.DataFrame(part) for part in parts], ignore_index=True)
        table = Table(data, self.table.names, self.table.container)
        rows, weight, copies = _kept(key, pd.factorize(label)[0], weight, copies, _bound(table, table.names))
        return Sample(table.take(rows), label[rows], group[rows], key[rows], weight, copies)

    def represented(self, codes: Integers, counts: Floats) -> Floats:
        """Weights under which the sample stands for classes of total weight ``counts``, an ordinary row having 1."""
        weight, priority = self.weight.copy(), _priority(self.key, self.weight)
        for k, rows in enumerate(members(codes, len(counts))):
            if weight[rows].sum() < counts[k] * (1 - 1e-9):
                weight[rows] = np.maximum(1, weight[rows] * priority[rows].max(initial=0))
        return weight


def used_columns(layout: Layout) -> list[Name]:
    return [column for _, columns in layout.blocks for column in columns]


def keys_of(table: Table, labels: Labels, names: Sequence[Name]) -> Hashes:
    return hashing.mixed(hashing.of_rows(table, names) + hashing.mixed(hashing.of_values(labels.classes))[labels.codes])


def _bound(table: Table, names: Sequence[Name]) -> int:
    width = 1 if table.container == "sparse" else max(len(names), 1)
    return min(max(MOST_CELLS // width, FEWEST_ROWS), MOST_ROWS)


def _priority(key: Hashes, weight: Floats) -> Floats:
    return key / 2.0**64 / weight


def _kept(key: Hashes, codes: Integers, weight: Floats, copies: Floats, most: int) -> tuple[Integers, Floats, Floats]:
    """A position for each distinct row that is kept, its weight and its copies. Only the largest classes are cut."""
    which, distinct = pd.factorize(key)
    position = np.empty(len(distinct), dtype=int)
    position[which] = np.arange(len(key))
    weight, copies, codes = totals(which, weight), totals(which, copies), codes[position]
    sizes, priority = np.bincount(codes), _priority(distinct, weight)
    quota = max(2, int(np.searchsorted(np.minimum(sizes, np.arange(1, most + 1)[:, None]).sum(axis=1), most, "right")))
    kept = np.concatenate(
        [
            rows if len(rows) <= quota else rows[np.argpartition(priority[rows], quota)[:quota]]
            for rows in members(codes, len(sizes))
        ]
    )
    kept = kept[np.argsort(distinct[kept])]
    return position[kept], weight[kept], copies[kept]


def _selected(table: Table, names: Sequence[Name]) -> Table:
    """With the columns in one order, and with no trace of the rows' own names."""
    position = pd.Index(table.names, dtype=object).get_indexer(pd.Index(names, dtype=object))
    if not isinstance(table.data, pd.DataFrame):
        return Table(table.data[:, position], tuple(names), table.container)
    frame = table.data.iloc[:, position].reset_index(drop=True).set_axis(range(len(names)), axis=1)
    return Table(frame, tuple(names), table.container)
