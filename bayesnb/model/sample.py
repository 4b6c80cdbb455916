"""A bounded sample of the training rows, for what statistics cannot tell: how well a model predicts unseen rows.

It is a priority sample within each class (Duffield, Lund and Thorup, 2007): a row's priority is a uniform random
number over its weight, and the lowest are kept. The random number is a hash of the row, so the order of the rows does
not decide which are kept. A hash of its ranks within the columns also owes nothing to their units and names, but ranks
are known only when all rows are. So there are two stages. A large reserve takes in chunks, and ``thinned`` draws the
rows to learn from out of that, by their ranks.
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
from bayesnb.core.labels import Labels, positions
from bayesnb.core.table import Name, Table
from bayesnb.model.layout import Layout

# Ten folds of every view take a few seconds at these sizes. The cells lower the bound on the rows of a wide table.
MOST_ROWS, MOST_CELLS, ROWS_OF_WIDEST = 4_000, 2_000_000, 300
RESERVE_ROWS, RESERVE_CELLS = 100_000, 4_000_000  # 32 MB of numbers, which every chunk is merged with.
NO_GROUP = 0


@dataclass(frozen=True)
class Sample:
    """Distinct rows. Each stands for its ``copies`` among the training rows, and has their total ``weight``."""

    table: Table
    label: NDArray[Any]
    group: Hashes
    key: Hashes  # Of the cells, the label and the group.
    uniform: Floats  # The row's random number.
    weight: Floats
    copies: Floats

    @classmethod
    def of(
        cls, table: Table, labels: Labels, names: Sequence[Name], groups: Any = None, whole_table: bool = False
    ) -> "Sample":
        """The reserve of the columns with these ``names``. Only a ``whole_table`` knows its rows' ranks."""
        key = keys_of(table, labels, names, groups)
        rows, weight, copies = _distinct(key, labels.row_weights, np.ones(len(table)))
        table, codes, most = _selected(table, names), labels.codes[rows], _reserve(table, len(names))
        uniform = _as_uniform(key[rows])
        if whole_table and len(rows) > most:
            uniform = _uniform_by_ranks(table.take(rows), labels.classes, codes)
        kept = _lowest(uniform / weight, codes, most)
        kept = kept[np.argsort(key[rows[kept]])]
        rows = rows[kept]
        label = pd.Index(labels.classes, dtype=object).to_numpy()[labels.codes[rows]]
        group = group_hashes(groups, len(table))[rows]
        return cls(_unnamed(table.take(rows)), label, group, key[rows], uniform[kept], weight[kept], copies[kept])

    def take(self, rows: Integers) -> "Sample":
        table, *arrays = vars(self).values()
        return Sample(table.take(rows), *(array[rows] for array in arrays))

    def merge(self, other: "Sample") -> "Sample":
        if not len(self.key) or not len(other.key):
            return self if len(self.key) else other
        (first, *own), (second, *others) = vars(self).values(), vars(other).values()
        both = Sample(_stacked(first, second), *map(np.concatenate, zip(own, others, strict=True)))
        rows, weight, copies = _distinct(both.key, both.weight, both.copies)
        most = _reserve(first, len(first.names))
        kept = _lowest(both.uniform[rows] / weight, pd.factorize(both.label[rows])[0], most)
        kept = kept[np.argsort(both.key[rows[kept]])]
        some = both.take(rows[kept])
        return Sample(some.table, some.label, some.group, some.key, some.uniform, weight[kept], copies[kept])

    def thinned(self, classes: NDArray[Any], counts: Floats) -> tuple["Sample", Floats]:
        """The rows to learn from, and weights under which they stand for all the rows, an ordinary one having 1.

        ``counts`` is the weight of all the training rows in each class: it tells which classes the reserve has cut.
        """
        codes = positions(self.label, classes)
        is_cut = totals(codes, self.weight, len(classes)) < counts * (1 - 1e-9)
        weight = _represented(self.uniform, self.weight, codes, is_cut)
        most = _bound(self.table, len(self.table.names))
        if len(self.key) <= most:
            return self, weight
        uniform = _uniform_by_ranks(self.table, classes, codes)
        kept = _lowest(uniform / weight, codes, most)
        is_cut = np.bincount(codes[kept]) < np.bincount(codes)
        return self.take(kept), _represented(uniform[kept], weight[kept], codes[kept], is_cut)


def used_columns(layout: Layout) -> list[Name]:
    return [column for _, columns in layout.blocks for column in columns]


def keys_of(table: Table, labels: Labels, names: Sequence[Name], groups: Any = None) -> Hashes:
    """Equal for rows that have the same cells, label and group."""
    label = hashing.mixed(hashing.of_values(labels.classes))[labels.codes]
    return hashing.mixed(hashing.of_rows(table, names) + label + group_hashes(groups, len(table)))


def group_hashes(groups: Any, rows: int) -> Hashes:
    return np.full(rows, NO_GROUP, dtype=np.uint64) if groups is None else hashing.mixed(hashing.of_values(groups))


def _bound(table: Table, columns: int) -> int:
    width = 1 if table.container == "sparse" else max(columns, 1)
    return min(max(MOST_CELLS // width, ROWS_OF_WIDEST), MOST_ROWS)


def _reserve(table: Table, columns: int) -> int:
    """A sparse matrix holds counts under no names, so its values will do for ranks."""
    if table.container == "sparse":
        return _bound(table, columns)
    return min(max(RESERVE_CELLS // max(columns, 1), _bound(table, columns)), RESERVE_ROWS)


def _as_uniform(hashes: Hashes) -> Floats:
    return hashes / 2.0**64


def _uniform_by_ranks(table: Table, classes: Any, codes: Integers) -> Floats:
    label = hashing.mixed(hashing.of_values(classes))[codes]
    return _as_uniform(hashing.of_ranks(table, label))


def _distinct(key: Hashes, weight: Floats, copies: Floats) -> tuple[Integers, Floats, Floats]:
    """A position for each distinct key, and the totals of its rows."""
    which, distinct = pd.factorize(key)
    position = np.empty(len(distinct), dtype=int)
    position[which] = np.arange(len(key))
    return position, totals(which, weight), totals(which, copies)


def _lowest(priority: Floats, codes: Integers, most: int) -> Integers:
    """The positions of at most ``most`` rows. Only the largest classes are cut, all to the same size."""
    if len(codes) <= most:
        return np.arange(len(codes))
    sizes = np.sort(np.bincount(codes))
    smaller = sizes.cumsum() - sizes
    quota = max(2, int(np.max((most - smaller) // np.arange(len(sizes), 0, -1))))
    classes = members(codes, len(sizes))
    return np.concatenate(
        [rows if len(rows) <= quota else rows[np.argpartition(priority[rows], quota)[:quota]] for rows in classes]
    )


def _represented(uniform: Floats, weight: Floats, codes: Integers, is_cut: Any) -> Floats:
    """In a class that was cut, the highest priority kept is the chance that a row of weight 1 was kept."""
    chance = np.zeros(len(is_cut))
    np.maximum.at(chance, codes, uniform / weight)
    return np.where(is_cut[codes], np.maximum(1, weight * chance[codes]), weight)


def _selected(table: Table, names: Sequence[Name]) -> Table:
    """With the columns in one order, whatever their order in each chunk."""
    if tuple(names) == table.names:
        return Table(table.data, table.names, table.container)
    position = pd.Index(table.names, dtype=object).get_indexer(pd.Index(names, dtype=object))
    data = table.data.iloc[:, position] if isinstance(table.data, pd.DataFrame) else table.data[:, position]
    return Table(data, tuple(names), table.container)


def _unnamed(table: Table) -> Table:
    """With no trace of the rows' own names."""
    if not isinstance(table.data, pd.DataFrame):
        return table
    frame = table.data.reset_index(drop=True).set_axis(range(len(table.names)), axis=1)
    return Table(frame, table.names, table.container)


def _stacked(first: Table, second: Table) -> Table:
    if first.container == "sparse":
        data = sparse.vstack([sparse.csr_array(first.data), sparse.csr_array(second.data)], format="csr")
    else:
        data = pd.concat([pd.DataFrame(first.data), pd.DataFrame(second.data)], ignore_index=True)
    return Table(data, first.names, first.container)
