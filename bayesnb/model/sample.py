"""A sample of the training rows of bounded size, on which a model can be cross-validated.

It is a priority sample within each class (Duffield, Lund and Thorup, 2007). Each distinct row has the priority u / w,
where u is uniform on (0, 1) and w is the row's total weight, and the rows of lowest priority are kept. u is a hash of
the row, so the sample does not depend on the order of the rows, and the samples of two chunks can be merged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesnb.core import hashing
from bayesnb.core.arrays import Floats, Integers, positions, totals
from bayesnb.core.hashing import Hashes
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name, Table

# The size of the sample that is cross-validated. A larger one gives better views, and takes longer in every fold.
MOST_ROWS, MOST_CELLS, ROWS_OF_WIDEST = 4_000, 2_000_000, 300

# Between chunks a larger reservoir is kept, because a row's priority falls when a later chunk repeats it, and a row
# that was dropped has lost its earlier weight. These bound the reservoir's memory, and the work of each merge.
RESERVOIR_ROWS, RESERVOIR_CELLS = 100_000, 4_000_000

NO_GROUP = 0  # In place of a group's hash.


@dataclass(frozen=True)
class Sample:
    """Distinct rows, sorted by ``key``, which is a hash of the cells, the label and the group.

    ``copies`` is the number of training rows with each key, and ``weight`` is their total weight.
    """

    table: Table
    label: NDArray[Any]
    group: Hashes
    key: Hashes
    weight: Floats
    copies: Floats

    @classmethod
    def of(cls, table: Table, labels: Labels, names: Sequence[Name], groups: Any = None) -> "Sample":
        """The reservoir of a table or a chunk, holding only the columns with these ``names``."""
        label = pd.Index(labels.classes, dtype=object).to_numpy()[labels.codes]
        group, key = group_hashes(groups, len(table)), keys_of(table, labels, names, groups)
        every_row = cls(table, label, group, key, labels.row_weights, np.ones(len(table)))
        kept = every_row._reduced(RESERVOIR_ROWS, RESERVOIR_CELLS // max(len(names), 1))
        return replace(kept, table=_selected(kept.table, names))

    def merge(self, other: "Sample") -> "Sample":
        """The reservoir of the rows of both."""
        if not len(self.key) or not len(other.key):
            return self if len(self.key) else other
        (first, *own), (second, *others) = vars(self).values(), vars(other).values()
        both = Sample(_stacked(first, second), *map(np.concatenate, zip(own, others, strict=True)))
        return both._reduced(RESERVOIR_ROWS, RESERVOIR_CELLS // max(len(first.names), 1))

    def thinned(self) -> "Sample":
        """The part of the reservoir that is cross-validated."""
        return self._reduced(MOST_ROWS, MOST_CELLS // max(len(self.table.names), 1))

    def representative_weight(self, codes: Integers, counts: Floats) -> Floats:
        """Weights under which the sampled rows of each class represent all its rows.

        ``codes`` are the sampled rows' classes, and ``counts`` the classes' total weights in training. If a class lost
        rows, and τ is the highest priority that it kept, then a row of weight w was kept with probability min(1, w τ).
        Dividing w by that gives max(1 / τ, w), which is returned times τ, so that an ordinary row has the weight 1.
        """
        highest = pd.Series(self.key / 2.0**64 / self.weight).groupby(codes).transform("max").to_numpy()
        lost_rows = totals(codes, self.weight, len(counts)) < counts * (1 - 1e-9)
        return np.where(lost_rows[codes], np.maximum(1, self.weight * highest), self.weight)

    def _reduced(self, most: int, affordable: int) -> "Sample":
        """Add up the rows that share a key, and keep those of lowest priority.

        ``most`` rows are kept, or fewer if only so many are ``affordable`` at the table's width. Small classes stay
        whole, and the others are cut to one size, of two rows at least.
        """
        # The width of a sparse matrix says little of its size.
        most = MOST_ROWS if self.table.container == "sparse" else min(most, max(affordable, ROWS_OF_WIDEST))
        key, first, which = np.unique(self.key, return_index=True, return_inverse=True)
        weight, copies = totals(which, self.weight), totals(which, self.copies)
        order = np.argsort(key / weight)
        rank = pd.Series(order).groupby(pd.factorize(self.label)[0][first[order]]).cumcount().to_numpy()
        class_size = max(np.sum(np.bincount(rank).cumsum() <= most), 2)
        kept = np.sort(order[rank < class_size])
        rows = first[kept]
        return Sample(self.table.take(rows), self.label[rows], self.group[rows], key[kept], weight[kept], copies[kept])


def keys_of(table: Table, labels: Labels, names: Sequence[Name], groups: Any = None) -> Hashes:
    """A hash of each row's cells, label and group. Model files hold a sum of these, so the values must not change."""
    label = hashing.mixed(hashing.of_values(labels.classes))[labels.codes]
    return hashing.mixed(hashing.of_rows(table, names) + label + group_hashes(groups, len(table)))


def group_hashes(groups: Any, rows: int) -> Hashes:
    """A hash of each row's group, or ``NO_GROUP`` for all if there are no groups."""
    return np.full(rows, NO_GROUP, dtype=np.uint64) if groups is None else hashing.mixed(hashing.of_values(groups))


def _selected(table: Table, names: Sequence[Name]) -> Table:
    """The named columns in that order, so that chunks stack by position. A frame loses its index, which may identify
    people."""
    position = positions(names, table.names)
    if isinstance(table.data, pd.DataFrame):
        data = table.data.iloc[:, position].reset_index(drop=True).set_axis(range(len(names)), axis=1)
    else:
        data = table.data[:, position]
    return Table(data, tuple(names), table.container)


def _stacked(first: Table, second: Table) -> Table:
    if first.container == "sparse":
        data = sparse.vstack([sparse.csr_array(first.data), sparse.csr_array(second.data)], format="csr")
    else:
        data = pd.concat([pd.DataFrame(first.data), pd.DataFrame(second.data)], ignore_index=True)
    return Table(data, first.names, first.container)
