"""Pooled evidence: p(k | x) ∝ p(k) ∏ᵥ pᵥ(x | k)^wᵥ, averaged over the posterior of the weights w.

The views v are the blocks of the stated model, and then those of ``views``.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.interface import View
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.records import saved
from bayesnb.core.table import Table
from bayesnb.core.threads import cached_property
from bayesnb.families.interface import Evidence
from bayesnb.model.fitted import Pooling
from bayesnb.prediction.centring import centred
from bayesnb.prediction.predictor import Predictor, Scores, predictive_density

_WEIGHT_DRAWS = 1_000  # That a probability is averaged over.


@saved("Pool")
@dataclass(frozen=True)
class Pool(Pooling):
    """``bounds`` has an entry for each stated block: ``None``, or the (2, d) limits to which its numbers are held,
    since far beyond the training rows its evidence is an extrapolation that no held-out row has tested.

    Under draw s, a view moves by its B bootstrap deviations times ``multipliers[:, s]``. All views share them, and
    they follow the stated model's draws, so errors that come from the same rows go together.
    """

    names: tuple[str, ...]
    bounds: tuple[Floats | None, ...]
    coding: Coding | None
    views: tuple[View, ...]
    weights: Floats  # (V, S)
    multipliers: Floats  # (B, S)
    unlabelled_gain: float | None = None  # In held-out log loss.

    def predictor(self, stated: Predictor) -> "PooledPredictor":
        return PooledPredictor(stated.class_weight, stated.densities, stated.integrated, stated.exact_weight, pool=self)


@dataclass(frozen=True)
class PooledPredictor(Predictor):
    pool: Pool = field(kw_only=True)
    heed_gaps: bool = True

    @property
    def draws(self) -> int:
        return self.pool.weights.shape[1]

    def weights(self, predictive: str) -> Floats:
        return super().weights("joint")

    def thinned(self, most: int) -> Self:
        step = -(-self.draws // most)
        pool = replace(self.pool, weights=self.pool.weights[:, ::step], multipliers=self.pool.multipliers[:, ::step])
        return replace(
            super().thinned(most), integrated=tuple(each.thinned(most) for each in self.integrated), pool=pool
        )

    def ignoring_gaps(self) -> Self:
        return replace(self, heed_gaps=False)

    def encode(self, table: Table) -> list[Any]:
        coding = self.pool.coding
        return [*super().encode(table), coding.encode(table, self.heed_gaps) if coding else np.empty((len(table), 0))]

    def scores(self, data: list[Any], table: Table, span: slice) -> Scores:
        return PooledScores(self, data, table, span)


class PooledScores(Scores):
    """The weights were learned from held-out predictive densities, so those give the probability. The draws add each
    view's own uncertainty, and are centred so that they average to it."""

    def __init__(self, predictor: PooledPredictor, data: list[Any], table: Table, span: slice) -> None:
        super().__init__(predictor, data[:-1], table, span)
        self.pool = pool = predictor.pool
        self._class_weight = predictor.weights("joint")[:, None]
        self._entries = pool.coding.entries(data[-1]) if pool.coding else data[-1]
        self._held = [x if ends is None else np.clip(x, *ends) for x, ends in zip(data, pool.bounds, strict=False)]

    @cached_property
    def _of_views(self) -> list[Floats]:
        return [view.log_density(self._entries) for view in self.pool.views]

    @cached_property
    def _of_blocks(self) -> list[tuple[Floats, Floats]]:
        return [predictive_density(*block) for block in zip(self.predictor.integrated, self._held, strict=True)]

    @cached_property
    def _evidence(self) -> Floats:
        """(K, rows, V), less its mean over the classes."""
        each = [*(whole for whole, _ in self._of_blocks), *(values[..., 0] for values in self._of_views)]
        evidence = np.stack(each, axis=-1)
        return evidence - evidence.mean(axis=0)

    def _logits(self, step: int) -> Floats:
        logits = self._evidence @ self.pool.weights[:, ::step]
        logits += np.log(self._class_weight)[..., None]
        return logits

    def log_odds(self, predictive: str) -> Floats:
        return self._logits(-(-self.shape[2] // _WEIGHT_DRAWS))

    @cached_property
    def draw_probabilities(self) -> Floats:
        logits, typical = self._logits(1), self.pool.weights.mean(axis=1)
        logits += np.log(np.maximum(self.predictor.class_weight, 1e-100) / np.maximum(self._class_weight, 1e-100))[
            :, None
        ]
        for density, data, weight in zip(self.predictor.densities, self._held, typical, strict=False):
            drawn = self.log_density(density, data)
            logits += weight * (drawn - drawn.mean(axis=-1, keepdims=True))
        if self.pool.views:
            logits += deviations(self._of_views, typical[len(self._held) :]) @ self.pool.multipliers
        return centred(self.relative(logits), self.probability("mean"))

    def monte_carlo_error(self, predictive: str) -> Floats:
        """That of averaging over the weights, and that of the stated blocks' predictive densities."""
        error = super().monte_carlo_error(predictive)
        blocks = zip(self.pool.weights.mean(axis=1), self._of_blocks, strict=False)
        shift = sum(weight * (without - whole[..., None]) for weight, (whole, without) in blocks)
        return np.hypot(error, self.jackknife(np.log(self.probability(predictive))[..., None] + shift))

    def evidence(self, first: Integers, second: Integers) -> list[Evidence]:
        """Each view's terms times its weight, added up for each feature."""
        scorers = [
            *zip(self.predictor.densities, self._held, strict=True),
            *((v, self._entries) for v in self.pool.views),
        ]
        parts = [scorer.evidence(data, first, second) for scorer, data in scorers]
        weighted = [
            part._replace(value=w * part.value) for part, w in zip(parts, self.pool.weights.mean(axis=1), strict=True)
        ]
        return [Evidence.added(weighted)]


def deviations(log_densities: list[Floats], weights: Floats) -> Floats:
    """(K, rows, B): the views' weighted sum under each weighting of the bootstrap, scaled so that independent
    standard normal multipliers give it the bootstrap's variance."""
    total = np.tensordot(weights, [values[..., 1:] for values in log_densities], 1)
    return (total - total.mean(axis=-1, keepdims=True)) / np.sqrt(total.shape[-1] - 1)
