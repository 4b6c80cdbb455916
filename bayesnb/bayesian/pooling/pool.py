"""Predict from pooled evidence: p(k | x) ∝ p(k) ∏ᵥ pᵥ(x | k)^wᵥ, averaged over the posterior of the weights w.

The index v runs over the blocks of the stated model, and then over the other views. V is their number, and S that of
the draws.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.bayesian.pooling.error import ErrorProcess, contrast_variance, saturated
from bayesnb.bayesian.pooling.extrapolation import Extrapolation, add_extrapolation
from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.interface import CodedRows, View
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.core.threads import cached_property
from bayesnb.families.interface import Evidence
from bayesnb.model.fitted import Pooling
from bayesnb.model.predictor import FEW_DRAWS, PredictiveDensity, Predictor, Scores, centred


@dataclass(frozen=True)
class BasePool(Pooling):
    """Everything that pooled probabilities need. A subclass adds the error that gives their intervals.

    ``bounds`` has an entry for each stated block: ``None``, or the limits (2, d) to which its numbers are clipped. Far
    outside the training rows, a block's evidence is an extrapolation that no held-out row has tested.
    """

    names: tuple[str, ...]
    bounds: tuple[Floats | None, ...]
    coding: Coding
    views: tuple[View, ...]
    weights: Floats  # (V, S)
    rows: float  # The total weight of the training rows when it was learned.
    unlabelled_gain: float | None  # How far the unlabelled rows lowered the held-out log loss.
    diagnosis: Diagnosis | None = field(default=None, kw_only=True)
    extrapolation: Extrapolation | None = field(default=None, kw_only=True)  # Files before format 5 have none.

    def predictor(self, stated: Predictor) -> "PooledPredictor":
        return PooledPredictor(stated.class_weight, stated.densities, stated.integrated, stated.exact_weight, pool=self)

    @property
    def ranges(self) -> dict[Name, tuple[float, float]]:
        return self.coding.ranges

    def with_draws(self, draws: Any) -> Self:
        """The same pool with only the draws at these positions."""
        return replace(self, weights=self.weights[:, draws], diagnosis=None)

    @abstractmethod
    def add_error(self, log_odds: Floats, scores: "PooledScores") -> None:
        """Add a draw of the error, in place, to the log odds (K, rows, S) under each draw of the weights."""


@saved("Pool", unsaved=("diagnosis",))
@dataclass(frozen=True)
class Pool(BasePool):
    """A pool whose error has up to three parts.

    The first is the ``error`` process, times ``error_scale``. The second is how far each draw of the stated model's
    parameters moves the log odds, times ``stated_scale``, which is zero unless that model may be the true one.

    The third is for a block that the process cannot read, such as a text. The deviations of its draws are stretched to
    add its ``unread`` variance, which stands for the block's being a wrong model. So rows that share words have
    correlated errors.
    """

    error: ErrorProcess
    error_scale: float
    stated_scale: float
    unread: Floats  # (blocks,)
    discloses: bool = False  # Whether it was fitted by a release whose files can give training rows away.

    def predictor(self, stated: Predictor) -> "PooledPredictor":
        """It uses only a subset of the draws, since the error has no more, and each costs time in every row."""
        step = max(stated.draws // stated.few.draws, 1)
        return BasePool.predictor(self.with_draws(slice(None, None, step)), stated.few)

    def add_error(self, log_odds: Floats, scores: "PooledScores") -> None:
        error = self.error_scale * self.error.draws(scores.coded, log_odds.shape[2])
        # If the error has fewer draws than the weights, they are repeated.
        log_odds[-len(error) :] += error.take(range(log_odds.shape[2]), axis=2, mode="wrap")
        for block, unread in enumerate(self.unread):
            if unread:
                deviations = scores.deviations(block)
                stretch = np.sqrt(1 + unread / (contrast_variance(deviations) + 1e-12))
                log_odds += saturated(stretch[:, None] * (deviations - deviations.mean(axis=0)))
            elif self.stated_scale:
                log_odds += self.stated_scale * scores.deviations(block)


@dataclass(frozen=True)
class PooledPredictor(Predictor):
    """The stated model's predictor, with a ``pool`` to weigh its evidence."""

    pool: BasePool = field(kw_only=True)

    @property
    def draws(self) -> int:
        return self.pool.weights.shape[1]

    def weights(self, predictive: str) -> Floats:
        return super().weights("joint")

    def thinned(self, most: int) -> Self:
        integrated = tuple(density.thinned(most) for density in self.integrated)
        pool = self.pool.with_draws(slice(None, None, -(-self.draws // most)))
        return replace(super().thinned(most), integrated=integrated, pool=pool)

    def encode(self, table: Table) -> list[Any]:
        beyond = self.pool.extrapolation.distance(table) if self.pool.extrapolation else np.zeros(len(table))
        return [*super().encode(table), self.pool.coding.encode(table), beyond[:, None]]

    def scores(self, data: list[Any], table: Table, span: slice) -> Scores:
        return PooledScores(self, data, table, span)


class PooledScores(Scores):
    """The pooled log odds of some rows.

    The probability comes from the stated blocks' posterior predictive densities, since the weights were learned from
    those. The draws add the pool's error, and are shifted so that their mean is that probability.
    """

    def __init__(self, predictor: PooledPredictor, data: list[Any], table: Table, span: slice) -> None:
        *of_blocks, encoded, self._beyond = data
        super().__init__(predictor, of_blocks, table, span)
        self.pool = predictor.pool
        self.coded = CodedRows(self.pool.coding, self.pool.coding.entries(encoded))
        self.mean_weights = self.pool.weights.mean(axis=1)
        pairs = zip(of_blocks, self.pool.bounds, strict=True)
        self._bounded = [x if bounds is None else np.clip(x, *bounds) for x, bounds in pairs]

    @cached_property
    def _of_blocks(self) -> list[PredictiveDensity]:
        return [PredictiveDensity(*block) for block in zip(self.predictor.integrated, self._bounded, strict=True)]

    @cached_property
    def _evidence(self) -> Floats:
        """(K, rows, V): each view's log densities, less their mean over the classes."""
        of_blocks = [block.whole for block in self._of_blocks]
        evidence = np.stack([*of_blocks, *(view.log_density(self.coded) for view in self.pool.views)], axis=-1)
        return evidence - evidence.mean(axis=0)

    def parts(self) -> Floats:
        """(K, rows, 2): the weighted evidence of the stated model, and of all the views together."""
        is_stated = np.arange(len(self.mean_weights)) < len(self._bounded)
        return self._evidence @ np.column_stack([self.mean_weights * is_stated, self.mean_weights])

    def _weighed(self, weights: Floats) -> Floats:
        log_odds = self._evidence @ weights
        add_extrapolation(log_odds, self._beyond[:, 0])
        log_odds += np.log(self.predictor.weights("joint"))[:, None, None]
        return log_odds

    def log_odds(self, predictive: str) -> Floats:
        return self._weighed(self.pool.weights[:, :: -(-self.shape[2] // FEW_DRAWS)])

    @cached_property
    def draw_probabilities(self) -> Floats:
        log_odds = self._weighed(self.pool.weights)
        self.pool.add_error(log_odds, self)
        return centred(self.relative(log_odds), self.probability("mean"))

    def deviations(self, block: int) -> Floats:
        """(K, rows, S): how far each draw of a stated block's parameters moves the pooled log odds."""
        drawn = self.log_density(self.predictor.densities[block], self._bounded[block])
        return self.mean_weights[block] * (drawn - drawn.mean(axis=-1, keepdims=True))

    def monte_carlo_error(self, predictive: str) -> Floats:
        """The error of averaging over the weights, combined with that of the stated blocks' predictive densities."""
        blocks = zip(self.mean_weights, self._of_blocks, strict=False)
        shift = sum(weight * (block.without_batches() - block.whole[..., None]) for weight, block in blocks)
        of_blocks = self.jackknife(np.log(self.probability(predictive))[..., None] + shift)
        return np.hypot(super().monte_carlo_error(predictive), of_blocks)

    def evidence(self, first: Integers, second: Integers) -> list[Evidence]:
        """Each view's terms times its weight, added up for each feature."""
        parts = []
        for density, data, weight in zip(self.predictor.densities, self._bounded, self.mean_weights, strict=False):
            part = density.evidence(data, first, second)
            parts.append(part._replace(value=weight * part.value))
        terms = np.zeros(self.coded.entries.shape)
        for view, weight in zip(self.pool.views, self.mean_weights[len(parts) :], strict=True):
            terms += weight * view.evidence(self.coded, first, second)
        row, entry = np.nonzero(~np.isnan(self.coded.entries))
        return [Evidence.added([*parts, Evidence(row, self.pool.coding.owner[entry], terms[row, entry])])]
