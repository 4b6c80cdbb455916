"""Novelty: the chance that a new row is at least as unusual as a given one, in the class where it is least unusual.

Each block's statistics give a ``Reference``, and the references together give a row a tail probability in each class.
A row's *oddness* is −log of the largest of those. If the families are right and the references exact, a new row's
oddness is at most exponential. Otherwise a ``Calibration``, fitted to held-out training rows, corrects the tail.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.arrays import Floats, Integers, Mask, positions, spans
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS, Individuals
from bayesnb.core.errors import silenced
from bayesnb.core.labels import Labels, fixed_class_weights
from bayesnb.core.records import saved
from bayesnb.core.table import Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.interface import Density, Reference
from bayesnb.model.fitted import FittedModel
from bayesnb.model.summary import Summary

_BLOCK = 1 << 22  # The most numbers to work on at a time: 32 MB.
_FOLDS = 5  # Used if the fit has no folds of its own.
_MOST_ROWS = 2_000  # The most rows to hold out or to simulate. Twenty of them lie beyond the usual limit of 1%.
_TAIL_SHARE = 0.2  # The share of the held-out rows to which the tail is fitted, within the next two limits.
_FEWEST_IN_TAIL = 8  # Enough to estimate the tail's scale to within about a third.
_MOST_IN_TAIL = 40  # Enough for a sixth. More would reach further in, where an exponential fits less well.
_SUSPECT = 3.0  # The test of misfit looks at oddness above this, which one ordinary row in twenty reaches.
_MISFIT = 3.0  # The test's limit, in standard deviations.


def tail_probability(model: FittedModel, table: Table, class_prior: Any = None) -> Floats:
    """(rows,): the chance of a new row at least as unusual as each, among the classes that have weight."""
    weights = fixed_class_weights(class_prior, model.classes)
    among = ((model.stated().weights("mean") if weights is None else weights) > 0) & (model.summary.counts > 0)
    references, calibration = model.summary.references, model.calibration
    if calibration is None and not _is_exact(model):
        # No rows were at hand to hold out. The fit stands in for them: its covariances for those of complete rows, and
        # its simulated rows for held-out ones.
        densities = model.stated().densities
        references = references | {
            density.columns: _statistics(model, density).reference(density.covariances())
            for density in densities
            if isinstance(density, Elliptical) and density.correlation is not None and density.columns in references
        }
        rows, codes = _simulated(model, densities)
        calibration = Calibration.of(_oddness(references, rows, model.summary.counts > 0), np.ones(len(codes)))
    oddness = _oddness(references, table, among)
    return np.exp(calibration.log_tail(oddness) if calibration else -oddness)


def block_tail(model: FittedModel, density: Density, table: Table) -> Floats:
    """(K, rows): in one block and each class, the chance of a row at least as unusual, or NaN where that is unknown.

    This is for checking the family, so the calibration, which would hide a misfit, is not applied. Student-t classes
    have heavier tails than their Gaussian reference, so there a row is also ranked among simulated rows of the class.
    """
    reference = model.summary.references.get(density.columns) or _statistics(model, density).reference()
    if not reference.exact:
        return np.full((len(model.classes), len(table)), np.nan)
    tail = np.exp(_log_tail([reference], table, len(model.classes)))
    if density.degrees_of_freedom is not None:
        rows, codes = _simulated(model, (density,))
        for k, simulated in enumerate(np.exp(_log_tail([reference], rows, len(tail)))):
            own = np.sort(simulated[codes == k])
            tail[k] = np.maximum(tail[k], (1 + own.searchsorted(tail[k], "right")) / (1 + len(own)))
    return tail


def calibrate(
    model: FittedModel,
    table: Table,
    codes: Integers,
    weights: Floats,
    folds: Integers | None = None,
    individual: Individuals | None = None,
) -> "Calibration | None":
    """The calibration from training rows, each judged by the statistics of the other folds; ``None`` if too few.

    A correction that is estimated from few rows has to be conservative, and then misses most novel rows. So none is
    made if the references are exact and the held-out rows agree with them. Only one row of each ``individual`` counts.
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
            among = summary.counts > 0
            oddness = _oddness(summary.references, table.take(~train), among)
            held_out[~train] = np.where(among[codes[~train]], oddness, np.nan)  # Skips rows whose whole class is out.
    judged = ~np.isnan(held_out)
    if individual is not None:
        judged &= ~pd.Index(individual).duplicated()
    exact = all(reference.exact for reference in model.summary.references.values())
    if exact and not _misfits(held_out[judged], weights[judged]):
        return UNCORRECTED
    return Calibration.of(held_out[judged], weights[judged])


def _is_exact(model: FittedModel) -> bool:
    """Whether the references need no calibration if the model is right. That of Student-t classes is Gaussian."""
    heavy_tails = any(FAMILIES[family].needs_rows for family, _ in model.fit.families)
    return not heavy_tails and all(reference.exact for reference in model.summary.references.values())


def _statistics(model: FittedModel, density: Density) -> Gaussian:
    """The statistics of a continuous density's columns, which may be only some of those in their block."""
    block = next(block for block in model.summary.blocks if density.columns[0] in block.columns)
    assert isinstance(block, Gaussian)
    return block.select(positions(density.columns, block.columns))


def _simulated(model: FittedModel, densities: tuple[Density, ...]) -> tuple[Table, Integers]:
    rows = min(_MOST_ROWS, max(_BLOCK // len(model.layout.names), _MOST_IN_TAIL))
    X, codes = model.layout.simulate(replace(model.stated(), densities=densities), rows, np.random.default_rng(0))
    return Table.of(X), codes


def _oddness(references: dict[Any, Reference], table: Table, among: Mask) -> Floats:
    """(rows,): −log of the largest tail probability ``among`` some of the classes."""
    if not references or not len(table) or not among.any():
        return np.zeros(len(table))
    log_tail = _log_tail(references.values(), table, len(among))[among].max(axis=0)
    return np.where(np.isnan(log_tail), 0.0, -log_tail)


def _log_tail(references: Iterable[Reference], table: Table, classes: int) -> Floats:
    """(K, rows): the log tail probability of the blocks together, or NaN where nothing was observed in them."""
    width = 16 + (table.container != "sparse") * len(table.names)  # The numbers held for each row and class.
    pieces: list[Floats] = [np.zeros((classes, 0))]
    with silenced(), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for piece in map(table.take, spans(len(table), _BLOCK // (classes * width))):
            pieces.append(reduce(add, (reference.surprise(piece) for reference in references)).log_tail())
    return np.hstack(pieces)


def _misfits(held_out: Floats, weights: Floats) -> bool:
    """Whether held-out rows are odder than they should be.

    Under a right model oddness is at most exponential, and so is its excess over any level. The total excess therefore
    has a known mean and variance.
    """
    share = np.exp(-_SUSPECT)
    excess = weights @ np.maximum(held_out - _SUSPECT, 0.0)
    return bool(excess > share * weights.sum() + _MISFIT * np.sqrt(2 * share * weights @ weights))


@saved("NoveltyCalibration")
@dataclass(frozen=True)
class Calibration:
    """A peaks-over-threshold model of the oddness of new rows.

    A ``share`` of them exceed ``edge``, by an exponential amount. Its mean was estimated as ``excess`` from so many
    ``rows``, and integrating over that estimate's error gives a Pareto tail. Unlike ranks, the tail can reach 1% with
    fewer than a hundred rows.
    """

    edge: float
    share: float
    excess: float
    rows: float

    @classmethod
    def of(cls, held_out: Floats, weights: Floats) -> "Calibration | None":
        """Fitted to the oddness of held-out rows; ``None`` if they are too few, or all alike."""
        n = len(held_out)
        k = int(np.clip(_TAIL_SHARE * n, _FEWEST_IN_TAIL, _MOST_IN_TAIL))
        if n <= k + FEWEST_INDIVIDUALS // 2:
            return None
        order = np.argsort(-held_out)
        odd = held_out[order]
        edge = odd[k - FEWEST_INDIVIDUALS // 2 :][:FEWEST_INDIVIDUALS].mean()  # So that a file holds no row's own.
        weights = weights[order[:k]] / weights.mean()
        # The oddest rows are censored, so that a typing error cannot stretch the tail until nothing is novel.
        censored = min(1 + n // 500, k // 2)
        total = np.average(np.minimum(odd[:k], odd[censored]) - edge, weights=weights) * k
        rows = k - censored
        share = min((weights.sum() + 1) / (n + 1), 1.0)
        return cls(float(edge), float(share), float(total / rows), rows) if 0 < total < np.inf else None

    def log_tail(self, oddness: Floats) -> Floats:
        """The calibrated log tail probability. It is linear up to the edge, and never below the uncalibrated one."""
        beyond = self.rows * np.log1p(np.maximum(oddness - self.edge, 0.0) / (self.rows * self.excess))
        return np.maximum(np.log(self.share) * np.minimum(oddness / max(self.edge, 1e-9), 1.0) - beyond, -oddness)


UNCORRECTED = Calibration(edge=0.0, share=1.0, excess=1.0, rows=1e15)  # The standard exponential.
