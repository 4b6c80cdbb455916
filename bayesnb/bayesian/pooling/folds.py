"""Put a sample's rows and columns in an order that depends only on what they hold, and deal the rows into folds.

Whatever is computed from them is then the same however the table was sorted, and in any units.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesnb.bayesian.pooling.views.coding import ranked, values_of
from bayesnb.core import hashing
from bayesnb.core.arrays import Floats, Integers, ratio, totals
from bayesnb.core.errors import warn
from bayesnb.core.hashing import Hashes, mixed
from bayesnb.core.labels import Labels, positions
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.model.layout import Layout
from bayesnb.model.sample import MOST_ROWS, Sample, used_columns

FOLDS = 10
_BEYOND_CHANCE = 10  # Times the pairs of identical rows that chance would give.
_FEWEST_DISTINCT = 12  # Fewer distinct rows are the cells of a small table of categories.
_MOST_SHARED = 0.25  # If more of the repeated rows occur in several classes, they are no copies.
_WORTH_A_WARNING = 0.25  # Of the rows.


@dataclass(frozen=True)
class Folded:
    """A sample's rows, some of them in several pieces. ``row`` is each one's position in the sample.

    ``labels`` hold the weights as given. In ``weight``, copies count once. A ``unit`` is held out whole.
    """

    table: Table
    labels: Labels
    columns: dict[Name, NDArray[Any]]  # Those that views read, less any that has the ranks of another.
    row: Integers
    weight: Floats
    unit: Integers
    fold: Integers
    whole: bool  # Whether the sample is all the training rows.
    grouped: bool

    @classmethod
    def of(cls, sample: Sample, layout: Layout, classes: NDArray[Any], counts: Floats) -> "Folded":
        codes, contents = positions(sample.label, classes), _Contents(sample.table, layout)
        weight, kept = sample.represented(codes, counts), sample.weight.sum() / counts.sum()
        copied = contents.copied(codes, sample.weight, kept)
        if copied and (copies := 1 - np.average(1 / sample.copies, weights=weight)) > _WORTH_A_WARNING:
            warn(
                f"{copies:.0%} of the rows repeat another row exactly, far more than chance allows, as after "
                "oversampling. Copies are held out together, but the stated model counts each as new. Fit on the "
                "original rows, and set class_prior if the classes should be balanced."
            )
        # Rows that repeat by chance are as independent as any, so they go to different folds.
        share = np.ones(len(codes)) if copied else weight * min(1, MOST_ROWS / weight.sum()) + 1e-9
        pieces = np.maximum(share, 1).astype(int)
        row = np.repeat(np.arange(len(codes)), pieces)
        of_class = _hash_sums(codes, mixed(contents.rows), len(classes))[codes[row]]
        luck = mixed(contents.rows[row] + of_class + mixed(np.arange(len(row)) - np.searchsorted(row, row)))
        order = np.lexsort((luck, of_class))
        row, luck, of_class = row[order], luck[order], of_class[order]

        grouped = len(np.unique(sample.group)) > 1
        if sample.group.any() and not grouped:
            warn("groups puts all the rows in one group, so they are held out as if there were no groups.")
        ties = [sample.group[row]] * grouped + [contents.rows[row]] * copied
        unit = _units(len(row), ties)
        if grouped and unit.max() < FOLDS - 1:  # A few copies would join the groups into too few.
            unit = _units(len(row), ties[:1])
        codes, weight = codes[row], (weight / pieces)[row]
        if copied:  # Kish's effective number of rows, in each class.
            weight = weight * np.minimum(1, ratio(totals(codes, weight), totals(codes, weight**2)))[codes]
        labels = Labels(classes, codes, (sample.weight / pieces)[row])
        columns = {name: values[row] for name, values in contents.columns.items()}
        return cls(sample.table.take(row), labels, columns, row, weight, unit, unit % FOLDS, kept > 1 - 1e-9, grouped)

    @property
    def codes(self) -> Integers:
        return self.labels.codes

    @property
    def held(self) -> list[NDArray[np.bool_]]:
        """The rows of each fold."""
        return [self.fold == fold for fold in np.unique(self.fold)]

    @property
    def importance(self) -> Floats:
        """How much each held-out row counts. The classes have their given shares, and one that lies wholly in a
        fold has none, since no model that left the fold out could know it."""
        codes, classes = self.codes, len(self.labels.classes)
        spread = np.bincount(np.unique(codes * FOLDS + self.fold) // FOLDS, minlength=classes) > 1
        return self.weight * spread[codes] * min(1, MOST_ROWS / self.weight.sum())

    def bootstrap(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, rows): Bayesian bootstrap weights of mean 1, which the rows of a unit share."""
        alone = np.bincount(self.unit) == 1
        rows = np.where(alone, np.maximum(totals(self.unit, self.weight), 1), 1)
        return (rng.gamma(rows, size=(count, len(rows))) / rows)[:, self.unit]


def repeats(layout: Layout, table: Table, labels: Labels) -> Integers | None:
    """A number for each set of identical rows, if rows repeat far more than chance allows."""
    sample = Sample.of(table, labels, used_columns(layout))
    kept = sample.weight.sum() / labels.counts.sum()
    if not _Contents(sample.table, layout).copied(positions(sample.label, labels.classes), sample.weight, kept):
        return None
    return pd.factorize(hashing.of_rows(table, used_columns(layout)))[0]


def read_by_views(table: Table, layout: Layout) -> dict[Name, NDArray[Any]]:
    """Every column but texts and those of a sparse matrix."""
    family = {column: name for name, columns in layout.blocks for column in columns if not FAMILIES[name].one_column}
    names = [] if table.container == "sparse" else sorted(family, key=str)
    numeric = set(layout.numeric)
    numeric = {c for c in names if family[c] != "categorical" and (c in numeric or FAMILIES[family[c]].continuous)}
    return values_of(table, names, numeric)


class _Contents:
    """Hashes of ``cells`` (rows, columns) and of ``rows``, made from ranks within the columns."""

    def __init__(self, table: Table, layout: Layout) -> None:
        columns = read_by_views(table, layout)
        ranks = np.reshape([ranked(values)[0] + 1 for values in columns.values()], (-1, len(table)))
        others = [name for name in used_columns(layout) if name not in columns]
        rest = hashing.of_rows(table, others) if others else np.zeros(len(table), dtype=np.uint64)
        ranks, names = mixed(ranks), list(columns)
        signature, first = np.unique(mixed(ranks ^ mixed(ranks.sum(axis=0) + rest)).sum(axis=1), return_index=True)
        self.columns = {names[j]: columns[names[j]] for j in first}
        self.cells = np.vstack([mixed(ranks[first] + signature[:, None]), rest]).T
        self.rows = self.cells.sum(axis=1)

    def copied(self, codes: Integers, weight: Floats, kept: float) -> bool:
        """Whether identical rows of a class are far commoner than chance allows, in a share ``kept`` of the rows.

        Chance is the larger of two guesses: that columns are independent; and that rows agree in all columns about as
        readily as in all but one, which holds for dependent columns too.
        """
        row, label = pd.factorize(self.rows)[0], mixed(codes)
        identical = _pairs(self.rows + label, weight)
        observed = identical - weight.sum()
        if observed <= 1e-6 or row.max() < _FEWEST_DISTINCT:
            return False
        classes_of_row = np.bincount(np.unique(row * (codes.max() + 1) + codes) // (codes.max() + 1))
        if np.mean(classes_of_row[totals(row, weight) > 1] > 1) > _MOST_SHARED:
            return False
        everything = _pairs(label, weight)
        agreeing = np.array([_pairs(column + label, weight) for column in self.cells.T])
        nearly = sum(_pairs(self.rows - column + label, weight) - identical for column in self.cells.T)
        independent = everything * np.prod(ratio(agreeing - identical, everything - identical))
        dependent = ratio(np.asarray(nearly), np.sum(everything / agreeing - 1))
        return bool(observed > _BEYOND_CHANCE * max(independent, dependent) / kept)


def _pairs(key: Hashes, weight: Floats) -> Any:
    """Ordered pairs of rows that share a key, each row with itself among them."""
    return np.sum(np.bincount(pd.factorize(key)[0], weight) ** 2)


def _hash_sums(codes: Integers, hashes: Hashes, count: int) -> Hashes:
    totals = np.zeros(count, dtype=np.uint64)
    np.add.at(totals, codes, hashes)
    return totals


def _units(rows: int, ties: list[Hashes]) -> Integers:
    """A number for each set of rows that any of the ``ties`` join, in order of appearance."""
    links = sparse.eye_array(rows, format="csr")
    for tie in ties:
        _, first, which = np.unique(tie, return_index=True, return_inverse=True)
        links += sparse.csr_array((np.ones(rows), (np.arange(rows), first[which])), shape=links.shape)
    return pd.factorize(connected_components(links, directed=False)[1])[0]
