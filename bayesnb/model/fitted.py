"""The fitted model: one immutable value that prediction, storage and evaluation all read."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.columns.gaps import Blanks
from bayesnb.columns.schema import TypedTable
from bayesnb.core.arrays import Floats
from bayesnb.core.errors import InputError
from bayesnb.core.labels import fixed_class_weights
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.relations import Relations
from bayesnb.families.interface import SummaryOptions
from bayesnb.model.layout import Layout
from bayesnb.model.novelty import Calibration
from bayesnb.model.predictor import Predictor
from bayesnb.model.recalibration import Recalibration
from bayesnb.model.redundancy import filled
from bayesnb.model.sets import Sets
from bayesnb.model.summary import Summary


class Fit(ABC):
    """Parameters learned from a summary: one estimate, or draws from a posterior."""

    families: tuple[tuple[str, tuple[Name, ...]], ...]  # In the order of the predictor's densities.
    dropped: tuple[Name, ...]

    @property
    @abstractmethod
    def predictor(self) -> Predictor:
        """Of the stated model."""

    @property
    def continuous_blocks(self) -> list[Any]:
        """For each block of measurements, what has its ``columns``, ``means()`` and ``covariances()``."""
        blocks = zip(self.families, self.predictor.densities, strict=True)
        return [density for (family, _), density in blocks if FAMILIES[family].continuous]


class Pooling(ABC):
    """The stated model's evidence weighed with that of other views. ``bayesian.pooling`` learns it."""

    names: tuple[str, ...]
    weights: Floats  # (views, S)
    unlabelled_gain: float | None
    diagnosis: Any  # Of the weights, if the fit that drew them is at hand.

    @abstractmethod
    def predictor(self, stated: Predictor) -> Predictor:
        """Of the pooled probabilities."""

    def mean_weights(self) -> dict[str, float]:
        return dict(zip(self.names, self.weights.mean(axis=1), strict=True))


@dataclass(frozen=True)
class Seen:
    """The rows so far, as statistics. If the first came from a model file, ``loaded`` is the last model fitted."""

    layout: Layout
    options: SummaryOptions
    summary: Summary
    loaded: "FittedModel | None" = field(default=None, kw_only=True)

    @property
    def classes(self) -> NDArray[Any]:
        return self.summary.classes


@saved("Training", unsaved=("loaded", "predictive", "pooled", "absent_as_gaps"))
@dataclass(frozen=True)
class FittedModel(Seen):
    """The rows' statistics, and what was learned from them.

    Two settings say how to read it: ``predictive``, how draws are averaged, which is ``None`` for a single estimate;
    and ``pooled``, whether the ``pool`` is in use.
    """

    fit: Fit
    predictive: str | None = None
    pooled: bool = False
    pool: Pooling | None = None
    calibration: Calibration | None = None  # Of novelty.
    pool_requested: bool = False  # There may have been nothing to learn one from.
    sets: dict[str, Sets] = field(default_factory=dict)  # For the "model" alone, and for "pooled" evidence.
    recalibration: Recalibration | None = None  # To another population than that of the training rows.
    absent_as_gaps: bool = False
    relations: tuple[Relations, ...] = ()  # By which columns that were left out fill the gaps of others.

    def table(self, X: Any, reader: str = "the classifier") -> TypedTable:
        """New rows, read as the training rows were."""
        schema, blocks = self.layout.schema, [columns for _, columns in self.fit.families]
        table = schema.read(X, chain(*blocks), self.absent_as_gaps, reader)
        if not isinstance(X, Table):  # Those have been read before, or are of our own making.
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

    def means(self) -> Floats:
        """(K, d), over the ``continuous_columns``."""
        order = pd.Index(self.continuous_columns)
        means = np.zeros((len(self.classes), len(order)))
        for block in self.fit.continuous_blocks:
            means[:, order.get_indexer(list(block.columns))] = block.means()
        return means

    def covariances(self) -> Floats:
        """(K, d, d). Columns of different blocks are uncorrelated."""
        order = pd.Index(self.continuous_columns)
        covariances = np.zeros((len(self.classes), len(order), len(order)))
        for block in self.fit.continuous_blocks:
            position = order.get_indexer(list(block.columns))
            covariances[:, position[:, None], position] = block.covariances()
        return covariances

    def stated(self, class_prior: Any = None) -> Predictor:
        """The predictor of the one stated model, whose densities are those of the families."""
        return self._weighted(self.fit.predictor, class_prior)

    def predictor(self, class_prior: Any = None) -> Predictor:
        """The predictor that gives the class probabilities."""
        if self.recalibration is None:
            return self._as_trained(class_prior)
        if (self.recalibration.predictive, self.recalibration.pooled) != (self.predictive, self.pooled):
            raise InputError(
                "The model was recalibrated under another setting of evidence or predictive. Set that back, or call "
                "recalibrated again."
            )
        return self.recalibration.predictor(self._as_trained(None), fixed_class_weights(class_prior, self.classes))

    def _as_trained(self, class_prior: Any) -> Predictor:
        stated = self.fit.predictor
        return self._weighted(self.pool_in_use.predictor(stated) if self.pool_in_use else stated, class_prior)

    def _weighted(self, predictor: Predictor, class_prior: Any) -> Predictor:
        weights = fixed_class_weights(class_prior, self.classes)
        return predictor if weights is None else replace(predictor, class_weight=weights[:, None], exact_weight=None)


class Learning:
    """A fitted model, or the promise of one: ``learn`` runs once, in the first thread that asks for the result."""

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
