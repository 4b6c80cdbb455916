"""What a sample's rows hold, apart from units, names and order; and whether identical rows are copies.

Rows that repeat by chance are as independent as any. Copies, as after oversampling, must be held out together.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.bayesian.pooling.views.coding import ranked, values_of
from bayesnb.core import hashing
from bayesnb.core.arrays import Floats, Integers, ratio, totals
from bayesnb.core.hashing import Hashes, mixed
from bayesnb.core.table import Name, Table
from bayesnb.model.layout import Layout
from bayesnb.model.sample import Sample, used_columns

_BEYOND_CHANCE = 10  # Times the pairs of identical rows that chance would give. Its two estimates are rough.
_FEW_DISTINCT = 12  # So few rows give no estimate of chance at all.
_CELLS_A_ROW = 4  # A table of categories with more cells than this for each distinct row is not filled by chance.
_MOST_SHARED = 0.25  # If more of the repeated rows occur in several classes, they are no copies.


def read_by_views(table: Table, layout: Layout) -> dict[Name, NDArray[Any]]:
    """Every column but texts and those of a sparse matrix: measurements and flags as floats, categories as objects."""
    if table.container == "sparse":
        return {}
    kinds = {name: layout.schema.kind(name) for name in sorted(used_columns(layout), key=str)}
    names = [name for name, kind in kinds.items() if kind != "text"]
    return values_of(table, names, {name for name in names if kinds[name] != "category"})


class Contents:
    """Hashes of ``cells`` (rows, columns) and of ``rows``, made from ranks within the columns.

    ``columns`` are those that views read, in an order that follows their ranks, less any that has another's ranks.
    """

    def __init__(self, table: Table, layout: Layout) -> None:
        columns = read_by_views(table, layout)
        names = list(columns)
        positions = np.reshape([ranked(values)[0] for values in columns.values()], (-1, len(table)))
        ranks = mixed(positions + 1)
        rest = _of_the_rest(table, [name for name in used_columns(layout) if name not in columns])
        _, kept = np.unique(mixed(ranks + mixed(np.arange(len(table)))).sum(axis=1), return_index=True)
        # A column is known by how its ranks go with the rest of each row. In a symmetric design, names break the ties.
        signatures = mixed(ranks[kept] ^ mixed(ranks.sum(axis=0) + rest)).sum(axis=1)
        kept = kept[np.lexsort((kept, signatures))]
        self.columns = {names[j]: columns[names[j]] for j in kept}
        self.cells = np.vstack([mixed(ranks[kept] + mixed(np.arange(len(kept)))[:, None]), rest]).T
        self.rows = self.cells.sum(axis=1)
        # Rows that are all blank, or all zero, are alike for having nothing in them, and are no copies.
        self.is_empty = np.all(positions <= 0, axis=0) & (rest == 0)

    def observations(self, sample: Sample, codes: Integers) -> Floats:
        """How many observations each distinct row may stand for.

        A whole weight is a count. A fraction is one only in a table of counts, which lists each cell once in each of
        several classes; anywhere else it says how much a single row matters.
        """
        are_whole = np.allclose(sample.weight, np.round(sample.weight), rtol=0, atol=1e-9)
        is_table_of_counts = sample.copies.max() == 1 and np.mean(self._classes_of_rows(codes) > 1) > 0.5
        return sample.weight if are_whole or is_table_of_counts else sample.copies

    def are_copies(self, codes: Integers, observations: Floats, sampled_share: float) -> bool:
        """Whether identical rows of a class are far commoner than chance allows.

        Chance is the larger of two estimates: that columns are independent; and that rows agree in all columns about
        as readily as in all but one, which holds for dependent columns too.
        """
        row, label = pd.factorize(self.rows)[0], mixed(codes)
        observations = np.where(self.is_empty, np.minimum(observations, 1), observations)
        identical = _pairs(self.rows + label, observations)
        observed = identical - observations.sum()
        if observed <= 1e-6:
            return False
        repeated = totals(row, observations) > 1
        if np.mean(self._classes_of_rows(codes)[repeated] > 1) > _MOST_SHARED:
            return False
        if len(repeated) <= _FEW_DISTINCT:
            return not self._fill_a_small_table(len(repeated))
        everything = _pairs(label, observations)
        agreeing = np.array([_pairs(column + label, observations) for column in self.cells.T])
        nearly = sum(_pairs(self.rows - column + label, observations) - identical for column in self.cells.T)
        independent = everything * np.prod(ratio(agreeing - identical, everything - identical))
        dependent = ratio(np.asarray(nearly), np.sum(everything / agreeing - 1))
        return bool(observed > _BEYOND_CHANCE * max(independent, dependent) / sampled_share)

    def _classes_of_rows(self, codes: Integers) -> Integers:
        """For each distinct row, the number of classes in which it occurs."""
        pairs = np.unique(np.column_stack([pd.factorize(self.rows)[0], codes]), axis=0)
        return np.bincount(pairs[:, 0])

    def _fill_a_small_table(self, distinct: int) -> bool:
        """Whether the rows are a good part of all that their columns' levels allow, and hold no measurement."""
        numbers = (values for values in self.columns.values() if values.dtype.kind == "f")
        if any(len(ranked(values)[1]) > 2 and np.any(values % 1 > 0) for values in numbers):
            return False
        cells = np.prod([len(np.unique(column)) for column in self.cells.T], dtype=float)
        return bool(cells <= _CELLS_A_ROW * distinct)


def _of_the_rest(table: Table, names: list[Name]) -> Hashes:
    """Of the texts, or of a sparse matrix's counts."""
    if table.container == "sparse":
        return hashing.of_rows(table, names)
    total = np.zeros(len(table), dtype=np.uint64)
    for name in names:
        total += mixed(hashing.of_values(table.series(name))) * table.series(name).notna().to_numpy()
    return total


def _pairs(key: Hashes, weight: Floats) -> Any:
    """Ordered pairs of rows that share a key, each row with itself among them."""
    return np.sum(np.bincount(pd.factorize(key)[0], weight) ** 2)
