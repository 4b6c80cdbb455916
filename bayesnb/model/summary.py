"""Everything that a fit needs of its training rows. Summaries of any two sets of rows merge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, placed
from bayesnb.core.errors import InputError, listed, warn
from bayesnb.core.labels import Labels, as_groups, as_labels, as_weights, positions, require_classes, united
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.families.interface import Family, SummaryOptions
from bayesnb.families.surprise import Reference
from bayesnb.model.layout import Layout
from bayesnb.model.sample import Sample, used_columns


@saved("Summary", unsaved=("sample", "unlabelled"))
@dataclass(frozen=True)
class Summary:
    """The sorted classes, their total weights, and the statistics of each block of columns.

    A ``sample`` of the rows, and one of the ``unlabelled`` rows, are kept only on request, and never in a file.
    """

    classes: NDArray[Any]
    counts: Floats
    blocks: tuple[Family, ...]
    sample: Sample | None = None
    unlabelled: Sample | None = None

    @classmethod
    def of(cls, table: Table, labels: Labels, layout: Layout, options: SummaryOptions) -> "Summary":
        blocks = (FAMILIES[family].summarise(table, columns, labels, options) for family, columns in layout.blocks)
        return cls(labels.classes, labels.counts, tuple(blocks))

    def with_classes(self, others: NDArray[Any]) -> "Summary":
        """The same rows, among classes that include ``others``."""
        classes = united(self.classes, others)
        position = positions(self.classes, classes)
        blocks = tuple(block.relabel(position, len(classes)) for block in self.blocks)
        return Summary(classes, placed(self.counts, position, len(classes)), blocks, self.sample, self.unlabelled)

    def merge(self, other: "Summary") -> "Summary":
        first, second = self.with_classes(other.classes), other.with_classes(self.classes)
        require_classes(first.classes, first.counts + second.counts, whole_table=False)
        blocks = tuple(a.merge(b) for a, b in zip(first.blocks, second.blocks, strict=True))
        sample = None if self.sample is None or other.sample is None else self.sample.merge(other.sample)
        unlabelled = self.unlabelled or other.unlabelled
        if self.unlabelled and other.unlabelled:
            unlabelled = self.unlabelled.merge(other.unlabelled)
        return Summary(first.classes, first.counts + second.counts, blocks, sample, unlabelled)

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


@dataclass(frozen=True)
class Examples:
    """What ``fit`` was given: labelled rows with their ``groups``, and perhaps ``unlabelled`` ones, as one class."""

    table: Table
    labels: Labels
    groups: NDArray[Any] | None
    whole_table: bool
    unlabelled: "Examples | None" = None

    @classmethod
    def of(
        cls, table: Table, y: Any, sample_weight: Any, groups: Any, options: SummaryOptions, whole_table: bool
    ) -> Self:
        weights, unlabelled = as_weights(sample_weight, len(table)), None
        groups = None if groups is None else as_groups(groups, len(table))
        if options.unlabelled and (missing := pd.isna(as_labels(y, len(table)))).any():
            if whole_table and missing.all():
                raise InputError("Every label is missing. Label some rows of each class.")
            weights = np.ones(len(table)) if weights is None else weights
            if (rows := missing & (weights > 0)).any():
                one_class = Labels(np.zeros(1), np.zeros(rows.sum(), dtype=int), weights[rows])
                unlabelled = cls(table.take(rows), one_class, None if groups is None else groups[rows], whole_table)
            weights = np.where(missing, 0.0, weights)
        if groups is not None and weights is not None:
            groups = groups[weights > 0]
        table, labels = training_rows(table, y, weights, whole_table)
        if options.sampled and whole_table:
            _warn_of_minus_one(labels, options.unlabelled and not unlabelled)
        return cls(table, labels, groups, whole_table, unlabelled)

    def summary(self, layout: Layout, options: SummaryOptions) -> Summary:
        """Gathering statistics checks the cells, so that comes first, and is done for the unlabelled rows too."""
        summary = Summary.of(self.table, self.labels, layout, options)
        if not options.sampled:
            return summary
        sample = Sample.of(self.table, self.labels, used_columns(layout), self.groups, self.whole_table)
        unlabelled = self.unlabelled.summary(layout, options).sample if self.unlabelled else None
        return replace(summary, sample=sample, unlabelled=unlabelled)


def _warn_of_minus_one(labels: Labels, expected: bool) -> None:
    """−1 looks like scikit-learn's mark beside two or more classes that are numbered from 0 or 1, if it marks
    most rows, or if unlabelled rows were ``expected``. −1, 0 and 1 in like numbers are a scale."""
    classes = pd.to_numeric(pd.Series(labels.classes, dtype=object), errors="coerce").to_numpy(dtype=float)
    others, counts = classes[classes != -1], labels.counts
    numbered = len(classes) > len(others) >= 2 and np.all(others >= 0) and not np.any(others % 1)
    if numbered and (expected or counts[classes == -1].sum() > counts[classes != -1].sum()):
        warn(
            "The label -1 is taken as a class, but it looks like scikit-learn's mark for unlabelled rows. If it is, "
            "replace it with None or NaN (--unlabelled -1), and set semi_supervised=True to learn from those rows."
        )
