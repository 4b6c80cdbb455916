"""Everything that a fit needs of its training rows. Summaries of any two sets of rows merge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, placed
from bayesnb.core.errors import InputError, listed, warn
from bayesnb.core.labels import Labels, as_labels, as_weights, positions, require_classes, united
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.estimator.layout import Layout
from bayesnb.estimator.sample import Sample, used_columns
from bayesnb.families import FAMILIES
from bayesnb.families.interface import Family, Gathering
from bayesnb.families.surprise import Reference


@saved("Summary", unsaved=("sample",))
@dataclass(frozen=True)
class Summary:
    """The sorted classes, their total weights, and the statistics of each block of columns.

    The ``sample`` of the rows is kept only on request, and never in a file.
    """

    classes: NDArray[Any]
    counts: Floats
    blocks: tuple[Family, ...]
    sample: Sample | None = None

    @classmethod
    def of(cls, table: Table, labels: Labels, layout: Layout, options: Gathering, groups: Any = None) -> "Summary":
        blocks = (FAMILIES[family].summarise(table, columns, labels, options) for family, columns in layout.blocks)
        statistics = tuple(blocks)  # First, since that checks the cells.
        sample = Sample.of(table, labels, used_columns(layout), groups) if options.sampled else None
        return cls(labels.classes, labels.counts, statistics, sample)

    def with_classes(self, others: NDArray[Any]) -> "Summary":
        """The same rows, among classes that include ``others``."""
        classes = united(self.classes, others)
        position = positions(self.classes, classes)
        blocks = tuple(block.relabel(position, len(classes)) for block in self.blocks)
        return Summary(classes, placed(self.counts, position, len(classes)), blocks, self.sample)

    def merge(self, other: "Summary") -> "Summary":
        first, second = self.with_classes(other.classes), other.with_classes(self.classes)
        require_classes(first.classes, first.counts + second.counts, whole_table=False)
        blocks = tuple(a.merge(b) for a, b in zip(first.blocks, second.blocks, strict=True))
        sample = self.sample.merge(other.sample) if self.sample and other.sample else None
        return Summary(first.classes, first.counts + second.counts, blocks, sample)

    def map(self, change: Callable[[Family], Family]) -> "Summary":
        return replace(self, blocks=tuple(map(change, self.blocks)))

    @cached_property
    def references(self) -> dict[tuple[Name, ...], Reference | None]:
        """For the informative columns of each block, what new rows are like."""
        kept = (block.informative()[0] for block in self.blocks)
        return {block.columns: block.reference() for block in kept if block.columns}

    def informative(self, left_out: dict[Name, str]) -> tuple["Summary", tuple[Name, ...]]:
        """This summary without the columns that say nothing of the class, and all columns left out, with a warning."""
        present = self.classes[self.counts > 0]
        if len(present) < 2:
            found = f"one class, {listed(present)}" if len(present) else "no rows"
            raise InputError(f"The training data have {found}. A classifier needs rows of two classes or more.")
        reasons, blocks = dict(left_out), []
        for block in self.blocks:
            kept, dropped = block.informative()
            reasons |= dropped
            blocks += [kept] if kept.columns else []
        for reason in dict.fromkeys(reasons.values()):
            warn(f"Left out column {listed(name for name in reasons if reasons[name] == reason)}: {reason}.")
        if not blocks:
            warn("No column says anything of the class, so every prediction is the class weights.")
        return replace(self, blocks=tuple(blocks)), tuple(reasons)


def training_rows(table: Table, y: Any, sample_weight: Any, whole_table: bool) -> tuple[Table, Labels]:
    """The rows of positive weight, and their checked labels. A row of weight zero is as if it were not there."""
    given, weights = as_labels(y, len(table)), as_weights(sample_weight, len(table))
    if whole_table and not len(table):
        raise InputError("The training data have no rows (0 samples). Pass rows of two classes or more.")
    if weights is not None and not weights.all():
        if whole_table and not weights.any():
            raise InputError("Every sample weight is zero. Give some rows a positive weight.")
        table, given, weights = table.take(weights > 0), given[weights > 0], weights[weights > 0]
    labels = Labels.of(given, weights)
    require_classes(labels.classes, np.bincount(labels.codes).astype(np.float64), whole_table)
    return table, labels


def training_groups(groups: Any, sample_weight: Any, rows: int) -> NDArray[Any] | None:
    """The groups of the rows that ``training_rows`` keeps."""
    if groups is None:
        return None
    groups, weights = np.asarray(groups), as_weights(sample_weight, rows)
    if groups.shape != (rows,) or pd.isna(groups).any():
        raise InputError(f"groups must name a group for each of the {rows:,} rows, with no gaps.")
    return groups if weights is None else groups[weights > 0]
