"""Everything that a fit needs of its training rows. Summaries of any two sets of rows merge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Mask, placed, positions
from bayesnb.core.errors import InputError, listed, warn
from bayesnb.core.labels import Labels, as_groups, as_labels, as_weights, require_classes, united
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.degeneracy import AnyTable, Relations
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.interface import Family, Reference, SummaryOptions
from bayesnb.model.layout import Layout
from bayesnb.model.sample import Sample, group_hashes, keys_of
from bayesnb.model.sketch import MOST_MEMBERS, Sketch, sketched_columns
from bayesnb.tables.builder import row_groups
from bayesnb.tables.schema import TypedTable


@saved("Summary", unsaved=("sample", "unlabelled"))
@dataclass(frozen=True)
class Summary:
    """The sorted classes, their total weights, and the statistics of each block of columns.

    A ``sample`` of the rows, and one of the ``unlabelled`` rows, are kept only on request, and never in a file. The
    ``sketches`` are of the "rows" and the "groups" of a table that was fitted whole. ``order`` has the labels from
    lowest to highest, if the user gave one, and ``outcome`` is the name of their column.
    """

    classes: NDArray[Any]
    counts: Floats
    blocks: tuple[Family, ...]
    sample: Sample | None = None
    unlabelled: Sample | None = None
    sketches: dict[str, Sketch] = field(default_factory=dict)
    order: tuple[Any, ...] = ()
    outcome: str | None = None

    @classmethod
    def of(cls, table: Table, labels: Labels, layout: Layout, options: SummaryOptions) -> "Summary":
        blocks = (FAMILIES[family].summarise(table, columns, labels, options) for family, columns in layout.blocks)
        return cls(labels.classes, labels.counts, tuple(blocks))

    def with_classes(self, others: NDArray[Any]) -> "Summary":
        """The same statistics, with the classes extended by any ``others`` that are new."""
        classes = united(self.classes, others)
        position = positions(self.classes, classes)
        blocks = tuple(block.relabel(position, len(classes)) for block in self.blocks)
        return replace(self, classes=classes, counts=placed(self.counts, position, len(classes)), blocks=blocks)

    def merge(self, other: "Summary") -> "Summary":
        first, second = self.with_classes(other.classes), other.with_classes(self.classes)
        require_classes(first.classes, first.counts + second.counts, whole_table=False)
        blocks = tuple(a.merge(b) for a, b in zip(first.blocks, second.blocks, strict=True))
        sample = None if self.sample is None or other.sample is None else self.sample.merge(other.sample)
        unlabelled = self.unlabelled or other.unlabelled
        if self.unlabelled and other.unlabelled:
            unlabelled = self.unlabelled.merge(other.unlabelled)
        counts, order = first.counts + second.counts, other.order or self.order
        return replace(first, counts=counts, blocks=blocks, sample=sample, unlabelled=unlabelled, order=order)

    def without_rows(self) -> "Summary":
        return replace(self, blocks=tuple(block.without_rows() for block in self.blocks))

    @property
    def relations(self) -> tuple[Relations, ...]:
        """The exact linear relations among the columns of each block."""
        return tuple(block.relations for block in self.blocks if isinstance(block, Gaussian) and block.relations)

    def with_filled_samples(self, relations: tuple[Relations, ...]) -> "Summary":
        """A copy with the samples' gaps filled where the ``relations`` determine them. The blocks fill their own."""
        sample, unlabelled = (
            rows and replace(rows, table=filled(rows.table, relations)) for rows in (self.sample, self.unlabelled)
        )
        return replace(self, sample=sample, unlabelled=unlabelled)

    @cached_property
    def references(self) -> dict[tuple[Name, ...], Reference]:
        """Each block's reference for novelty, under the names of its informative columns."""
        kept = (block.informative()[0] for block in self.blocks)
        return {block.columns: block.reference() for block in kept if block.columns}

    def informative(self, left_out: dict[Name, str]) -> tuple["Summary", tuple[Name, ...]]:
        """This summary without its constant, empty and redundant columns, and the names of all columns left out.

        It warns of those, and of the columns that the layout had already ``left_out``.
        """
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


def summarise_rows(
    table: TypedTable,
    y: Any,
    sample_weight: Any,
    groups: Any,
    layout: Layout,
    options: SummaryOptions,
    whole_table: bool,
) -> tuple[Summary, Table, Labels]:
    """The summary of a table or of one chunk, and the labelled rows of positive weight that it was made from."""
    weights, unlabelled = as_weights(sample_weight, len(table)), None
    groups = row_groups(table, groups) if options.sampled or whole_table else None
    groups = None if groups is None else as_groups(groups, len(table))

    def summary_of(rows: Table, labels: Labels, chosen: Mask | slice) -> Summary:
        summary = Summary.of(rows, labels, layout, options)  # This also checks the cells, so it comes first.
        own_groups = None if groups is None else groups[chosen]
        if whole_table:
            summary = replace(summary, sketches=_sketches(rows, labels, sketched_columns(layout), own_groups))
        if not options.sampled:
            return summary
        return replace(summary, sample=Sample.of(rows, labels, layout.schema.features, own_groups))

    if options.unlabelled and (missing := pd.isna(as_labels(y, len(table)))).any():
        if whole_table and missing.all():
            raise InputError("Every label is missing. Label some rows of each class.")
        weights = np.ones(len(table)) if weights is None else weights
        if (chosen := missing & (weights > 0)).any():
            one_class = Labels(np.zeros(1), np.zeros(chosen.sum(), dtype=int), weights[chosen])
            unlabelled = summary_of(table.take(chosen), one_class, chosen).sample
        weights = np.where(missing, 0.0, weights)
    rows, labels = training_rows(table, y, weights, whole_table)
    if options.sampled and whole_table:
        _warn_of_minus_one(labels, options.unlabelled and not unlabelled)
    summary = summary_of(rows, labels, slice(None) if weights is None else weights > 0)
    return replace(summary, unlabelled=unlabelled), rows, labels


def _sketches(table: Table, labels: Labels, names: Sequence[Name], groups: Any) -> dict[str, Sketch]:
    found = {}
    if groups is not None:
        distinct = np.unique(group_hashes(groups, len(table)))
        found["groups"] = Sketch.of(distinct[:MOST_MEMBERS], len(distinct))
    if table.container != "sparse":  # Hashing the names of its many columns would take longer than the fit.
        some = slice(None, None, -(-len(table) // MOST_MEMBERS))
        keys = keys_of(table.take(some), Labels(labels.classes, labels.codes[some], None), names)
        found["rows"] = Sketch.of(keys, len(table))
    return {name: sketch for name, sketch in found.items() if sketch}


def _warn_of_minus_one(labels: Labels, expected: bool) -> None:
    """Warn if the label −1 seems to be scikit-learn's mark for unlabelled rows.

    It does if the other classes are two or more whole numbers from 0 up, and it marks most rows or unlabelled rows were
    ``expected``. The labels −1, 0 and 1 in similar numbers are more likely an ordered scale.
    """
    classes = pd.to_numeric(pd.Series(labels.classes, dtype=object), errors="coerce").to_numpy(dtype=float)
    others, counts = classes[classes != -1], labels.counts
    numbered = len(classes) > len(others) >= 2 and np.all(others >= 0) and not np.any(others % 1)
    if numbered and (expected or counts[classes == -1].sum() > counts[classes != -1].sum()):
        warn(
            "The label -1 is taken as a class, but it looks like scikit-learn's mark for unlabelled rows. If it is, "
            "replace it with None or NaN (--unlabelled -1), and set semi_supervised=True to learn from those rows."
        )


def filled(table: AnyTable, relations: Iterable[Relations]) -> AnyTable:
    """The table with each gap filled that the ``relations`` determine."""
    for each in relations:
        table = each.fill(table)
    return table
