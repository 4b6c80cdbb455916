"""Predict for another population, by logistic recalibration (Cox, 1958) of any predictor:

    p′(k | x) ∝ exp(slope · log p(k | x) + interceptₖ)

The intercepts correct how common each class is, and the slope how bold the model is. ``model.recalibrating`` learns
them.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.records import saved
from bayesnb.core.table import Table
from bayesnb.core.threads import cached_property
from bayesnb.families.interface import Evidence
from bayesnb.model.centring import centred
from bayesnb.model.explanation import RECALIBRATION
from bayesnb.model.predictor import Predictor, Scores
from bayesnb.model.sets import Sets

# A smaller probability no longer shows in its complement. Without a floor, one row that a plug-in model wrongly rules
# out would set the slope alone.
LOG_FLOOR = float(np.log(np.finfo(float).eps))


@saved("Recalibration")
@dataclass(frozen=True)
class Recalibration:
    """The posterior mode, and draws around it. ``predictive`` and ``pooled`` say which probabilities it corrects."""

    slope: float
    intercepts: Floats  # (K,)
    slope_draws: Floats  # (S,)
    intercept_draws: Floats  # (K, S)
    shares: Floats  # (K,): the classes' mean probabilities in the new population.
    rows: int
    fingerprint: str  # Of those rows.
    predictive: str | None
    pooled: bool
    sets: Sets | None  # Calibrated on the new rows, for a Bayesian model.

    def predictor(self, original: Predictor, class_prior: Floats | None) -> "RecalibratedPredictor":
        weights = self.shares if class_prior is None else class_prior
        return RecalibratedPredictor(
            weights[:, None], original.densities, original.integrated, original=original, recalibration=self
        )


@dataclass(frozen=True)
class RecalibratedPredictor(Predictor):
    """Its class weights are the new population's shares, or those that ``class_prior`` puts in their place."""

    original: Predictor = field(kw_only=True)
    recalibration: Recalibration = field(kw_only=True)

    @property
    def draws(self) -> int:
        return self.original.draws

    def thinned(self, most: int) -> Self:
        original = self.original.thinned(most)
        return replace(self, densities=original.densities, original=original)

    def encode(self, table: Table) -> list[Any]:
        return self.original.encode(table)

    def scores(self, data: list[Any], table: Table, span: slice) -> Scores:
        return RecalibratedScores(self, data, table, span)


class RecalibratedScores(Scores):
    """A row's probabilities depend only on its original ones, so two classes' rows keep their order."""

    def __init__(self, predictor: RecalibratedPredictor, data: list[Any], table: Table, span: slice) -> None:
        super().__init__(predictor, data[: len(predictor.densities)], table, span)
        self._original = predictor.original.scores(data, table, span)
        self._recalibration = predictor.recalibration
        self._prior_shift = np.log(predictor.class_weight / predictor.recalibration.shares[:, None])  # (K, 1)

    @cached_property
    def zeros(self) -> None:
        """The floor leaves no class ruled out."""
        return None

    def log_odds(self, predictive: str) -> Floats:
        original = np.maximum(self._original.log_probability(predictive), LOG_FLOOR)
        intercepts = self._recalibration.intercepts[:, None] + self._prior_shift
        return (self._recalibration.slope * original + intercepts)[..., None]

    @cached_property
    def draw_probabilities(self) -> Floats:
        """Each of the original draws under a draw of the recalibration, centred so that they average to the
        probability."""
        if self.shape[2] == 1:
            return self.probability("mean")[..., None]
        recalibration = self._recalibration
        turn = np.arange(self.shape[2]) % len(recalibration.slope_draws)
        log_odds = recalibration.slope_draws[turn] * np.maximum(np.log(self._original.draw_probabilities), LOG_FLOOR)
        log_odds += (recalibration.intercept_draws[:, turn] + self._prior_shift)[:, None, :]
        return centred(self.relative(log_odds), self.probability("mean"))

    def monte_carlo_error(self, predictive: str) -> Floats:
        """The original's, through the slope of the new probability against the old."""
        old, new = self._original.probability(predictive), self.probability(predictive)
        stretch = self._recalibration.slope * new * (1 - new) / np.maximum(old * (1 - old), np.exp(LOG_FLOOR))
        return stretch * self._original.monte_carlo_error(predictive)

    def evidence(self, first: Integers, second: Integers) -> list[Evidence]:
        """The original terms times the slope, and a term for the shift that the new class weights do not explain."""
        rows, slope = np.arange(len(first)), self._recalibration.slope
        predictive = self._recalibration.predictive or "mean"
        parts = self._original.evidence(first, second)
        if self.shape[2] == 1:
            original = np.sum([np.bincount(part.row, part.value, len(rows)) for part in parts], axis=0, dtype=float)
        else:  # With what averaging over draws added, which keeps its own term.
            original = _evidence(self._original, predictive, first, second)
        shift = np.nan_to_num(_evidence(self, predictive, first, second) - slope * original, posinf=0.0, neginf=0.0)
        scaled = [part._replace(value=slope * part.value) for part in parts]
        return [*scaled, Evidence(rows, np.full(len(rows), RECALIBRATION, object), shift)]


def _evidence(scores: Scores, predictive: str, first: Integers, second: Integers) -> Floats:
    """(rows,): the log odds between two classes, less those of the class weights."""
    gain = scores.log_probability(predictive) - np.log(scores.predictor.weights(predictive))[:, None]
    rows = np.arange(len(first))
    return gain[first, rows] - gain[second, rows]
