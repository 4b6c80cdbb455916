"""The views of a table: learned from all its rows, and without each fold to score the rows of that fold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.bayesian.pooling.folds import FoldedRows, read_by_views
from bayesnb.bayesian.pooling.unlabelled import Unlabelled
from bayesnb.bayesian.pooling.views import SEMI_SUPERVISED, VIEWS
from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.interface import TrainingRows, View
from bayesnb.columns.codes import unordered
from bayesnb.core.arrays import Floats, Mask
from bayesnb.core.hashing import Hashes
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name
from bayesnb.core.threads import in_parallel
from bayesnb.model.layout import Layout
from bayesnb.model.sample import NO_GROUP, Sample

WORTH_A_THREAD = 100_000  # Entries. With fewer, threads spend their time passing Python's lock around.


@dataclass(frozen=True)
class ViewLearner:
    folded: FoldedRows
    rows: TrainingRows
    unlabelled: Unlabelled | None
    unlabelled_group: Hashes

    @classmethod
    def of(cls, folded: FoldedRows, layout: Layout, others: Sample | None, may_be_gaussian: bool) -> "ViewLearner":
        """Unlabelled rows widen the columns' ranges only for classes that may be Gaussian, which need all of them."""
        columns, weight = folded.columns, folded.weight
        labels = Labels(folded.labels.classes, folded.codes, weight)
        codes = unordered(folded.table, labels, [name for name in layout.schema.codes if name in columns])
        if others and may_be_gaussian:
            columns, weight = with_unlabelled(columns, others, layout), np.append(weight, others.weight)
        coding = Coding.learn(columns, weight, codes)
        entries = coding.entries(coding.encode(folded.table))
        rows = TrainingRows(coding, entries, folded.codes, folded.weight, len(labels.classes))
        if not others or not entries.size:
            return cls(folded, rows, None, np.zeros(0, dtype=np.uint64))
        unlabelled = Unlabelled(rows, coding.entries(coding.encode(others.table)), others.weight)
        return cls(folded, rows, unlabelled, others.group)

    def views(self, held: Mask | None = None) -> dict[str, View]:
        """Without the ``held`` rows, if any, and without the unlabelled rows of their groups."""
        known = np.ones(len(self.rows.codes), dtype=bool) if held is None else ~held
        rows = replace(self.rows.take(known), fold=held is not None)
        views = {name: kind.learn(rows) for name, kind in VIEWS.items()}
        if self.unlabelled:
            rows = self.unlabelled.beside(known, self.allowed_without(~known))
            views |= {name: kind.learn(rows) for name, kind in SEMI_SUPERVISED.items()}
        return {name: view for name, view in views.items() if view}

    def allowed_without(self, held: Mask) -> Mask:
        """The unlabelled rows that share no group with the ``held`` ones."""
        groups = self.folded.group[held & (self.folded.group != NO_GROUP) & self.folded.group.any()]
        return ~np.isin(self.unlabelled_group, groups)

    def held_out(self) -> dict[str, Floats]:
        """Each view's (rows, K) log densities of the rows, as learned without their folds."""

        def scored(held: Mask) -> dict[str, Floats]:
            rows = self.rows.take(held)
            return {name: view.log_density(rows).T for name, view in self.views(held).items()}

        folds = self.folded.folds
        found: dict[str, Floats] = {}
        if len(folds) < 2 or not self.rows.entries.size:
            return found
        threads = 1 + self.rows.entries.size // WORTH_A_THREAD
        for held, densities in zip(folds, in_parallel(scored, folds, most=threads), strict=True):
            for name, density in densities.items():
                found.setdefault(name, np.zeros((len(held), self.rows.classes)))[held] = density
        return found


def with_unlabelled(columns: dict[Name, NDArray[Any]], others: Sample, layout: Layout) -> dict[Name, NDArray[Any]]:
    more = read_by_views(others.table, layout)
    return {name: np.append(values, more[name]) for name, values in columns.items()}
