"""The fitted model: one immutable value that prediction, storage and evaluation all read."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, positions
from bayesnb.core.errors import InputError
from bayesnb.core.labels import fixed_class_weights, in_order
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.degeneracy import Relations
from bayesnb.families.continuous.elliptical import ContinuousDensity
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.interface import SummaryOptions
from bayesnb.model.layout import Blocks, Layout
from bayesnb.model.predictor import Predictor
from bayesnb.model.sets import Sets
from bayesnb.model.summary import Summary, filled
from bayesnb.tables.checks import Blanks
from bayesnb.tables.schema import TypedTable

if TYPE_CHECKING:  # These two are learned from a fitted model, so their modules import this one.
    from bayesnb.model.novel_rows import Calibration
    from bayesnb.model.recalibration import Recalibration

_REACH = 2.5  # Standard deviations. About one of a hundred normal values lies further out.


class Fit(ABC):
    """Parameters learned from a summary: one estimate, or draws from a posterior."""

    families: Blocks  # In the order of the predictor's densities.
    dropped: tuple[Name, ...]

    @property
    @abstractmethod
    def predictor(self) -> Predictor:
        """The predictor of the stated model."""

    @property
    def continuous_blocks(self) -> list[Any]:
        """For each block of measurements, an object that has its ``columns``, ``means()`` and ``covariances()``."""
        return [density for density in self.predictor.densities if isinstance(density, ContinuousDensity)]


class Pooling(ABC):
    """A weighted sum of the stated model's evidence and that of other views. ``bayesian.pooling`` learns it."""

    names: tuple[str, ...]
    weights: Floats  # (views, S)
    unlabelled_gain: float | None
    diagnosis: Any  # The diagnosis of the weights' sampler. A model file does not keep it.

    @abstractmethod
    def predictor(self, stated: Predictor) -> Predictor:
        """The predictor of the pooled probabilities."""

    @property
    @abstractmethod
    def ranges(self) -> dict[Name, tuple[float, float]]:
        """About the least and the greatest training value of each numeric column."""

    def mean_weights(self) -> dict[str, float]:
        return dict(zip(self.names, self.weights.mean(axis=1), strict=True))


@dataclass(frozen=True)
class Seen:
    """The statistics of all training rows so far.

    If they began in a model file, ``loaded`` is the latest fitted model, from which the next fit takes whatever cannot
    be learned again without rows.
    """

    layout: Layout
    options: SummaryOptions
    summary: Summary
    loaded: "FittedModel | None" = field(default=None, kw_only=True)

    @property
    def classes(self) -> NDArray[Any]:
        return self.summary.classes

    @property
    def order(self) -> list[int]:
        """The positions of the classes from lowest to highest; empty if they have no order."""
        return in_order(self.classes, self.summary.order)


@saved("Training", unsaved=("loaded", "predictive", "pooled", "absent_as_gaps"))
@dataclass(frozen=True)
class FittedModel(Seen):
    """The rows' statistics, and what was learned from them.

    Three settings can change without a refit, and are not saved with it. ``predictive`` says how draws are averaged,
    and is ``None`` for a single estimate. ``pooled`` says whether the ``pool`` is in use. ``absent_as_gaps`` says
    whether new rows may lack a column.
    """

    fit: Fit
    predictive: str | None = None
    pooled: bool = False
    pool: Pooling | None = None
    calibration: "Calibration | None" = None  # The correction of novelty's tail probabilities.
    pool_requested: bool = False  # A pool may have been asked for although there was nothing to learn one from.
    sets: dict[str, Sets] = field(default_factory=dict)  # For the "model" alone, and for "pooled" evidence.
    recalibration: "Recalibration | None" = None  # The correction of the probabilities for another population.
    absent_as_gaps: bool = False
    relations: tuple[Relations, ...] = ()  # These let redundant columns fill the gaps in those that were kept.

    def table(self, X: Any, reader: str = "the classifier") -> TypedTable:
        """New rows, read as the training rows were."""
        schema, blocks = self.layout.schema, [columns for _, columns in self.fit.families]
        table = schema.read(X, chain(*blocks), self.absent_as_gaps, reader)
        if not isinstance(X, Table):  # A Table has been read before, or was made by this package.
            schema.warn_of_blanks(Blanks.of(table), chain(*blocks))
        return filled(table, self.relations)

    @property
    def pool_in_use(self) -> Pooling | None:
        return self.pool if self.pooled else None

    @property
    def sets_in_use(self) -> Sets | None:
        return self.recalibration.sets if self.recalibration else self.sets.get("pooled" if self.pooled else "model")

    @property
    def families(self) -> dict[Name, str]:
        """The family of each column in use, in the table's order."""
        family = {column: name for name, columns in self.fit.families for column in columns}
        return {column: family[column] for column in self.layout.names if column in family}

    @property
    def continuous_columns(self) -> list[Name]:
        return [column for column, family in self.families.items() if FAMILIES[family].continuous]

    def training_range(self, column: Name, usual: Floats) -> tuple[float, float]:
        """About the least and the greatest training value of a numeric column. A model does not keep the exact ones.

        Without a pool they are taken from the mean and the spread, and widened to hold these ``usual`` values.
        """
        if self.pool and (known := self.pool.ranges.get(column)):
            return known
        for block in self.summary.blocks:
            if isinstance(block, Gaussian) and column in block.columns:
                centre, spread = (each[block.columns.index(column)] for each in block.units)
                usual = np.append(usual, centre + spread * np.array([-_REACH, _REACH]))
        return float(np.nanmin(usual)), float(np.nanmax(usual))

    def means(self) -> Floats:
        """(K, d), over the ``continuous_columns``."""
        order = self.continuous_columns
        means = np.zeros((len(self.classes), len(order)))
        for block in self.fit.continuous_blocks:
            means[:, positions(block.columns, order)] = block.means()
        return means

    def covariances(self) -> Floats:
        """(K, d, d). Columns of different blocks are uncorrelated."""
        order = self.continuous_columns
        covariances = np.zeros((len(self.classes), len(order), len(order)))
        for block in self.fit.continuous_blocks:
            position = positions(block.columns, order)
            covariances[:, position[:, None], position] = block.covariances()
        return covariances

    def stated(self) -> Predictor:
        """The predictor of the stated model: the families' densities, with no pooling and no recalibration."""
        return self.fit.predictor

    def predictor(self, class_prior: Any = None) -> Predictor:
        """The predictor that gives the class probabilities. A ``class_prior`` replaces its class weights."""
        predictor, weights = self.fit.predictor, fixed_class_weights(class_prior, self.classes)
        if self.pooled and self.pool:
            predictor = self.pool.predictor(predictor)
        if self.recalibration is None:
            return (
                predictor if weights is None else replace(predictor, class_weight=weights[:, None], exact_weight=None)
            )
        if (self.recalibration.predictive, self.recalibration.pooled) != (self.predictive, self.pooled):
            raise InputError(
                "The model was recalibrated under another setting of evidence or predictive. Set that back, or call "
                "recalibrated again."
            )
        return self.recalibration.predictor(predictor, weights)


class Learning:
    """A fitted model, or statistics whose fit is deferred. ``learn`` runs once, when the result is first needed."""

    def __init__(self, seen: Seen, learn: Callable[[Seen], FittedModel] | None = None) -> None:
        self.seen, self._learn, self._lock = seen, learn, threading.Lock()

    @property
    def done(self) -> bool:
        return isinstance(self.seen, FittedModel)

    def result(self) -> FittedModel:
        with self._lock:
            if not isinstance(self.seen, FittedModel):
                assert self._learn is not None
                self.seen = self._learn(self.seen)
            return self.seen

    def __reduce__(self) -> tuple[Any, ...]:
        return Learning, (self.seen, None if self.done else self._learn)
