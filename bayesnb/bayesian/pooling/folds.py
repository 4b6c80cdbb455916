"""Put a sample's rows in an order that depends only on what they hold, and deal them into folds.

Whatever is computed from them is then the same however the table was sorted, and in any units.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesnb.bayesian.pooling.contents import Contents
from bayesnb.core import hashing
from bayesnb.core.arrays import Floats, Integers, Mask, ratio, totals
from bayesnb.core.errors import warn
from bayesnb.core.hashing import Hashes, mixed
from bayesnb.core.labels import Labels, positions
from bayesnb.core.table import Name, Table
from bayesnb.model.layout import Layout
from bayesnb.model.sample import MOST_ROWS, NO_GROUP, Sample, used_columns

FOLDS = 10
_WORTH_A_WARNING = 0.25  # The share of the rows that are copies.


@dataclass(frozen=True)
class Folded:
    """The rows to learn from. One that stands for several independent observations is here once for each."""

    table: Table
    columns: dict[Name, NDArray[Any]]  # Those that views read.
    labels: Labels  # With the weights as given.
    weight: Floats  # In which copies count once.
    key: Hashes  # As in the sample.
    group: Hashes
    unit: Integers  # The rows of one are held out together.
    is_whole: bool  # Whether these are all the training rows.

    @classmethod
    def of(cls, reserve: Sample, layout: Layout, classes: NDArray[Any], counts: Floats) -> "Folded":
        sample, weight = reserve.thinned(classes, counts)
        codes, contents = positions(sample.label, classes), Contents(sample.table, layout)
        sampled_share = sample.weight.sum() / counts.sum()
        observations = contents.observations(sample, codes)
        copied = contents.are_copies(codes, observations, sampled_share)
        if copied:
            _warn_of_copies(sample, weight)
        independent = np.ones(len(codes)) if copied else observations * weight / sample.weight
        pieces = np.maximum(independent * min(1, MOST_ROWS / independent.sum()) + 1e-9, 1).astype(int)
        row = _shuffled_within_classes(np.repeat(np.arange(len(codes)), pieces), contents.rows, codes)

        codes, weight, group = codes[row], (weight / pieces)[row], sample.group[row]
        if copied or not np.array_equal(observations, sample.weight):
            weight = _at_most_effective_size(weight, codes)
        return cls(
            table=sample.table.take(row),
            columns={name: values[row] for name, values in contents.columns.items()},
            labels=Labels(classes, codes, (sample.weight / pieces)[row]),
            weight=weight,
            key=sample.key[row],
            group=group,
            unit=_units(group, contents.rows[row] if copied else None),
            is_whole=sampled_share > 1 - 1e-9,
        )

    @property
    def codes(self) -> Integers:
        return self.labels.codes

    @property
    def fold(self) -> Integers:
        return self.unit % FOLDS

    @property
    def is_grouped(self) -> bool:
        return len(np.unique(self.group)) > 1

    @property
    def folds(self) -> list[Mask]:
        """The rows that each fold holds out."""
        return [self.fold == fold for fold in np.unique(self.fold)]

    @property
    def distinct(self) -> Integers:
        """The position of each of the sample's rows, once."""
        return np.sort(np.unique(self.key, return_index=True)[1])

    @property
    def importance(self) -> Floats:
        """How much each held-out row counts. A class that lies wholly in one fold does not, since no model that left
        the fold out could know it."""
        classes_in_folds = np.unique(np.column_stack([self.codes, self.fold]), axis=0)[:, 0]
        is_spread = np.bincount(classes_in_folds, minlength=len(self.labels.classes)) > 1
        return self.weight * is_spread[self.codes] * min(1, MOST_ROWS / self.weight.sum())


def repeats(layout: Layout, table: Table, labels: Labels) -> Integers | None:
    """A number for each set of identical rows, if rows repeat far more than chance allows."""
    present = set(table.names)  # New rows need not have the columns that a fit left out.
    blocks = ((family, tuple(name for name in columns if name in present)) for family, columns in layout.blocks)
    layout = replace(layout, blocks=tuple(blocks))
    sample, _ = Sample.of(table, labels, used_columns(layout), whole_table=True).thinned(labels.classes, labels.counts)
    codes, contents = positions(sample.label, labels.classes), Contents(sample.table, layout)
    if not contents.are_copies(codes, contents.observations(sample, codes), sample.weight.sum() / labels.counts.sum()):
        return None
    return pd.factorize(hashing.of_rows(table, used_columns(layout)))[0]


def _warn_of_copies(sample: Sample, weight: Floats) -> None:
    share = 1 - np.average(1 / sample.copies, weights=weight)
    if share > _WORTH_A_WARNING:
        warn(
            f"{share:.0%} of the rows repeat another row exactly, far more than chance allows, as after "
            "oversampling. Copies are held out together, but the stated model counts each as new. Fit on the "
            "original rows, and set class_prior if the classes should be balanced."
        )


def _shuffled_within_classes(row: Integers, hashes: Hashes, codes: Integers) -> Integers:
    """The sorted positions ``row``, class by class, so that dealing them in turn gives each fold its share of each."""
    of_class = np.zeros(codes.max() + 1, dtype=np.uint64)
    np.add.at(of_class, codes, mixed(hashes))
    of_class = of_class[codes[row]]
    piece = np.arange(len(row)) - np.searchsorted(row, row)
    return row[np.lexsort((mixed(hashes[row] + of_class + mixed(piece)), of_class))]


def _at_most_effective_size(weight: Floats, codes: Integers) -> Floats:
    """Scaled so that no class counts for more than Kish's effective number of its rows."""
    return weight * np.minimum(1, ratio(totals(codes, weight), totals(codes, weight**2)))[codes]


def _units(group: Hashes, copy_of: Hashes | None) -> Integers:
    """A number for each set of rows that must be held out together, in order of appearance."""
    ties = [] if copy_of is None else [copy_of]
    if len(np.unique(group)) == 1:
        if group[0] != NO_GROUP:
            warn("groups puts all the rows in one group, so they are held out as if there were no groups.")
        return _joined(len(group), ties)
    alone = ~mixed(np.arange(len(group)))  # For a row that came with no group.
    group = np.where(group == NO_GROUP, alone, group)
    units = _joined(len(group), [group, *ties])
    return units if units.max() >= FOLDS - 1 else _joined(len(group), [group])  # Copies would join too many groups.


def _joined(rows: int, ties: list[Hashes]) -> Integers:
    """The connected sets of rows, where two are linked if they have the same value in any of the ``ties``."""
    links = sparse.eye_array(rows, format="csr")
    for tie in ties:
        _, first, which = np.unique(tie, return_index=True, return_inverse=True)
        links += sparse.csr_array((np.ones(rows), (np.arange(rows), first[which])), shape=links.shape)
    return pd.factorize(connected_components(links, directed=False)[1])[0]
