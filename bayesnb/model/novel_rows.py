"""A fitted model's tail probabilities, and their calibration on its own training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.families import FAMILIES
from bayesnb.families.interface import Density
from bayesnb.families.surprise import Reference, Surprise
from bayesnb.model.fitted import FittedModel
from bayesnb.model.novelty import UNCORRECTED, Calibration, misfits, oddness
from bayesnb.model.summary import Summary

_FOLDS = 5  # Where a fit has no folds of its own,
_MOST_ROWS = 2_000  # and the rows that they share, of which twenty lie past the usual 1%.


def tail_probability(model: FittedModel, table: Table, class_prior: Any = None) -> Floats:
    """(rows,): the chance of a new row at least as unusual as each, among the classes that have weight."""
    among = (model.stated(class_prior).class_weight[:, 0] > 0) & (model.summary.counts > 0)
    references = _references(model, model.summary, calibrated=model.calibration is not None)
    odd = oddness(references, table, among, len(model.continuous_columns))
    return np.exp(model.calibration.log_tail(odd) if model.calibration else -odd)


def calibrate(
    model: FittedModel, table: Table, codes: Integers, weights: Floats, folds: Integers | None = None
) -> Calibration | None:
    """From training rows, each judged by the statistics of the other folds; ``None`` if they are too few.

    A correction from few rows has to be wide, and misses most of what is new. So it is made only where it is needed.
    """
    if folds is None:
        rows = np.arange(0, len(table), -(-len(table) // _MOST_ROWS))
        table, codes, weights = table.take(rows), codes[rows], weights[rows]
        folds = np.argsort(np.argsort(codes, kind="stable")) % _FOLDS
    held_out = np.full(len(table), np.nan)
    for fold in np.unique(folds):
        train = folds != fold
        if train.any():
            labels = Labels(model.classes, codes[train], weights[train])
            summary = Summary.of(table.take(train), labels, model.layout, model.options)
            references = _references(model, summary, calibrated=True)
            among = summary.counts > 0
            odd = oddness(references, table.take(~train), among, len(model.continuous_columns))
            held_out[~train] = np.where(among[codes[~train]], odd, np.nan)  # A class's only rows are rightly novel.
    judged = ~np.isnan(held_out)
    exact = all(reference.exact for reference in _references(model, model.summary, calibrated=True))
    if exact and not misfits(held_out[judged], weights[judged]):
        return UNCORRECTED
    return Calibration.of(held_out[judged], weights[judged])


def _references(model: FittedModel, summary: Summary, calibrated: bool) -> list[Reference]:
    """A block's fitted density stands in if its statistics give no reference, or one that lacks its calibration."""
    references = dict(summary.references)
    for (family, columns), density in zip(model.fit.families, model.stated().densities, strict=True):
        if columns in references:
            own = references[columns]
            if own is None or not (calibrated or (own.exact and not FAMILIES[family].needs_rows)):
                references[columns] = _Fitted(density, exact=own is None)
    return [reference for reference in references.values() if reference is not None]


@dataclass(frozen=True)
class _Fitted:
    """A density's own tail, which takes no account of the error in its parameters."""

    density: Density
    exact: bool

    def surprise(self, table: Table) -> Surprise:
        return Surprise.of_tail(np.log(self.density.tail(self.density.encode(table))))


def block_tail(model: FittedModel, density: Density, table: Table) -> Floats:
    """(K, rows): in one block of columns, the chance of a row at least as unusual, or NaN where that is unknown.

    The density's tails ignore the error of its estimates, and the reference's take the class as Gaussian, so a
    row must be unusual by both.
    """
    reference = model.summary.references.get(density.columns)
    if reference is not None and not reference.exact:
        return np.full((len(model.classes), len(table)), np.nan)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        tail = density.tail(density.encode(table))
        return np.asarray(tail) if reference is None else np.maximum(tail, np.exp(reference.surprise(table).log_tail()))
