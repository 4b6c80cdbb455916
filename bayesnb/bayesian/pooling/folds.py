"""Split a sample of the training rows into folds for cross-validation.

The rows are sorted by class and then by a hash, and dealt to the folds in turn. So the folds are stratified, and do not
depend on the order in which the rows came.

Rows that are not independent must be held out together, or a view would be scored on rows that it has in effect seen.
Those are the rows of one group, and copies of a row, as after oversampling. But in a table of a few categories rows
also repeat by chance, and new rows will repeat them too. Those are independent, and go to different folds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.bayesian.pooling.views.coding import values_of
from bayesnb.core import hashing
from bayesnb.core.arrays import Floats, Integers, Mask, positions, ratio, totals
from bayesnb.core.disclosure import Individuals, individuals_of
from bayesnb.core.errors import silenced, warn
from bayesnb.core.hashing import Hashes
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name, Table
from bayesnb.model.layout import Layout
from bayesnb.model.sample import MOST_ROWS, NO_GROUP, Sample
from bayesnb.tables.schema import Schema

FOLDS = 10

# To mistake chance repeats for copies costs accuracy where the distinct rows are few, or fill their table, and little
# elsewhere. The opposite mistake flatters the views. So identical rows are taken for copies unless one of these holds:
_MIXED_SHARE = 0.25  # More than this share of the repeated rows occur in several classes, as copies of a row cannot.
_FEW_COMBINATIONS = 200  # The columns' values have, in effect, fewer combinations than this.
_FILLED_SHARE = 0.5  # The distinct rows are more than this share of those combinations.
_BEYOND_CHANCE = 10  # Repeats are within this factor of what chance gives, which dependent columns can multiply.

_FEW_VALUES = 12  # A column of at most so many whole numbers, such as a rating, has no other values to take.
_WORTH_A_WARNING = 0.25  # With a smaller share of copies, the stated model's posterior is only a little too narrow.

Columns = dict[Name, NDArray[Any]]


@dataclass(frozen=True)
class FoldedRows:
    """The rows that are cross-validated. A row that repeats by chance appears once for each occurrence, up to a limit,
    and a row that was copied appears once."""

    table: Table
    columns: Columns  # The columns that the views read.
    labels: Labels  # With the weights that the rows had in training.
    weight: Floats  # Scaled so that each class's total is at most its effective number of independent rows.
    key: Hashes  # As in the ``Sample``.
    group: Hashes
    unit: Integers  # Rows with the same number are held out together.
    share: float  # The sample's share of the total weight of the training rows.
    has_copies: bool

    @classmethod
    def of(
        cls, reservoir: Sample, schema: Schema, names: list[Name], classes: NDArray[Any], counts: Floats
    ) -> "FoldedRows":
        """Fold the columns with these ``names``. ``counts`` is the total weight of each of the ``classes`` in
        training."""
        sample = reservoir.thinned()
        codes = positions(sample.label, classes)
        weight, columns = sample.representative_weight(codes, counts), read_by_views(sample.table, schema, names)
        reads_all, columns = 0 < len(columns) == len(names), _without_duplicates(columns)
        cells, share = hashing.of_rows(sample.table, names), round(sample.weight.sum() / counts.sum(), 9)

        # A weight is a count if all are whole, or if no row is listed twice, as in a table of counts. Otherwise the
        # weights say how much each row matters, and the rows themselves are counted.
        are_counts = np.allclose(sample.weight, sample.weight.round(), rtol=0) or sample.copies.max() == 1
        occurrences = np.maximum(sample.weight if are_counts else sample.copies, 1)
        has_copies = _are_copies(columns, cells, codes, occurrences, reads_all, share)
        if has_copies and (copied := 1 - np.average(1 / sample.copies, weights=weight)) > _WORTH_A_WARNING:
            warn(
                f"{copied:.0%} of the rows repeat another row exactly, more than chance seems to explain. They are "
                "held out together, but the posterior counts each as new. If they are copies, as after "
                "oversampling, fit on the original rows, and set class_prior if the classes should be balanced."
            )

        # A row is split into one piece for each independent observation, or into fewer if there are too many in all.
        independent = np.ones(len(codes)) if has_copies else np.maximum(occurrences * weight / sample.weight, 1)
        pieces = np.maximum(independent * min(1, MOST_ROWS / independent.sum()) + 1e-9, 1).astype(int)
        row = np.repeat(np.arange(len(codes)), pieces)
        piece = np.arange(len(row)) - np.searchsorted(row, row)
        shuffled = hashing.mixed(cells[row] + sample.group[row] + hashing.mixed(piece) + hashing.mixed(~codes[row]))
        order = np.lexsort((shuffled, codes[row]))
        row, group = row[order], sample.group[row[order]]
        if group[0] != NO_GROUP and np.all(group == group[0]):
            warn("groups puts all the rows in one group, so they are held out as if there were no groups.")
            group[:] = NO_GROUP
        unit = np.where(group != NO_GROUP, group, cells[row] if has_copies else shuffled[order])
        return cls(
            table=sample.table.take(row),
            columns={name: values[row] for name, values in columns.items()},
            labels=Labels(classes, codes[row], (sample.weight / pieces)[row]),
            weight=(_effective(weight, independent, codes) / pieces)[row],
            key=sample.key[row],
            group=group,
            unit=pd.factorize(unit)[0],
            share=share,
            has_copies=has_copies,
        )

    @property
    def codes(self) -> Integers:
        return self.labels.codes

    @property
    def individual(self) -> Individuals:
        return individuals_of(np.where(self.group != NO_GROUP, self.group, self.unit.astype(np.uint64)))

    @property
    def fold(self) -> Integers:
        """Each row's fold."""
        return self.unit % FOLDS

    @property
    def folds(self) -> list[Mask]:
        """The rows that each fold holds out."""
        return [self.fold == fold for fold in np.unique(self.fold)]

    def out_of_fold(self, score: Callable[[Mask], Floats]) -> Floats:
        """(rows, K): call ``score`` with the mask of each fold, and gather what it returns for that fold's rows."""
        found = np.zeros((len(self.codes), len(self.labels.classes)))
        for held in self.folds:
            found[held] = score(held)
        return found

    @property
    def distinct(self) -> Integers:
        """One position for each distinct row."""
        return np.unique(self.key, return_index=True)[1]

    @property
    def importance(self) -> Floats:
        """Each row's weight in the likelihood of the evidence weights.

        It is zero for a class that lies wholly in one fold, since no view that left the fold out has seen the class.
        The total is at most ``MOST_ROWS``, since no more rows than that were held out separately.
        """
        return self.weight * (_kinds_within(self.codes, self.fold) > 1) * min(1, MOST_ROWS / self.weight.sum())


def copy_groups(layout: Layout, table: Table, labels: Labels) -> Integers | None:
    """A number for each row, which identical rows share; or ``None`` if rows repeat only by chance, or not at all."""
    present = set(table.names)  # New rows need not have the columns that a fit left out.
    names = [name for name in layout.schema.features if name in present]
    with silenced():
        rows = FoldedRows.of(Sample.of(table, labels, names), layout.schema, names, labels.classes, labels.counts)
    return pd.factorize(hashing.of_rows(table, names))[0] if rows.has_copies else None


def read_by_views(table: Table, schema: Schema, names: list[Name]) -> Columns:
    """The columns that the views read, sorted by name: all those named, except texts and the columns of a sparse
    matrix. Categories are arrays of objects, and all others of floats.
    """
    if table.container == "sparse":
        return {}
    names = [name for name in sorted(names, key=str) if schema.kind(name) != "text"]
    return values_of(table, names, {name for name in names if schema.kind(name) != "category"})


def _without_duplicates(columns: Columns) -> Columns:
    """Of columns that rank the rows alike, keep the first. The views would code the others identically."""
    first: dict[bytes, Name] = {}
    for name, values in columns.items():
        first.setdefault(pd.factorize(values, sort=True)[0].tobytes(), name)
    return {name: columns[name] for name in first.values()}


def _are_copies(
    columns: Columns, cells: Hashes, codes: Integers, occurrences: Floats, reads_all: bool, share: float
) -> bool:
    """Whether identical rows are copies, and not chance repeats. ``cells`` is a hash of each row without its label.

    Unless the views read all the columns, the table has texts or sparse counts, which seldom agree by chance. A row
    that is all blanks or zeros is common in real tables, and is no sign of copying.
    """
    _, first, which = np.unique(cells, return_index=True, return_inverse=True)
    ranks = [pd.factorize(column[first], sort=True) for column in columns.values()]
    is_empty = np.all([rank <= 0 for rank, _ in ranks], axis=0) if reads_all else cells[first] == 0
    chance = reads_all * np.prod([_chance_of_agreeing(*each) for each in ranks])
    filled = chance * len(first) / share  # The table has more distinct rows than its sample.
    allowed = _BEYOND_CHANCE * filled * len(first) / 2  # Any pair of rows may agree, and the count is about Poisson.
    is_mixed = _kinds_within(cells, codes)[first][totals(which, occurrences) > 1] > 1
    return bool(
        (occurrences - 1) @ ~is_empty[which] > allowed + np.sqrt(allowed)
        and chance < 1 / _FEW_COMBINATIONS
        and filled < _FILLED_SHARE
        and is_mixed.mean() <= _MIXED_SHARE
    )


def _chance_of_agreeing(rank: Integers, values: NDArray[Any]) -> float:
    """The probability that two rows agree in a column, estimated from the distinct rows, so that copies do not count.

    A category takes only the ``values`` seen, so two rows are drawn with replacement. A measurement may take new ones,
    so they are drawn without, which gives zero if no value is shared.
    """
    is_measurement = values.dtype.kind == "f" and (len(values) > _FEW_VALUES or np.any(values % 1))
    with_itself = len(rank) * is_measurement
    return (np.sum(np.bincount(rank + 1) ** 2) - with_itself) / max(len(rank) ** 2 - with_itself, 1)


def _kinds_within(keys: NDArray[Any], values: Integers) -> Integers:
    """For each row, the number of distinct ``values`` among the rows that have its key."""
    return pd.Series(values).groupby(keys).transform("nunique").to_numpy()


def _effective(weight: Floats, independent: Floats, codes: Integers) -> Floats:
    """The weights, scaled down until no class's total exceeds Kish's effective number of observations, (Σ w)² / Σ w².

    Each row's weight is shared among its ``independent`` observations. The shares w are first truncated at √n times
    their mean, or one very heavy row would make its whole class count as one observation.
    """
    each = np.minimum(weight / independent, weight.sum() / np.sqrt(independent.sum()))
    weight = each * independent
    return weight * np.minimum(1, ratio(totals(codes, weight), totals(codes, weight * each)))[codes]
