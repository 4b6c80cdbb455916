"""Predict for another population, by logistic recalibration (Cox, 1958) of any predictor:

    p′(k | x) ∝ exp(slope · log p(k | x) + interceptₖ)

The intercepts correct how common each class is, and the slope corrects over- or underconfidence. They are learned from
labelled rows of the new population. With z = log p(· | x), and c the log of the mean probabilities of those rows,

    y ~ Categorical(softmax(c + shift + slope · (z − c)))      shiftₖ ~ Normal(0, 0.7)      slope ~ Gamma(5, 4)

Both priors have their mode at "no change", so a few rows move the model only a little. Centring on c keeps the slope
from moving the mean probabilities. The log posterior is concave, and its draws come from Laplace's approximation.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, optimize
from scipy.special import log_softmax, softmax

from bayesnb.core.arrays import Floats, Integers, log_mean_exp
from bayesnb.core.disclosure import individuals_of
from bayesnb.core.errors import counted, listed, warn
from bayesnb.core.labels import Labels, label_codes
from bayesnb.core.records import saved
from bayesnb.core.table import Table
from bayesnb.core.threads import cached_property
from bayesnb.families.interface import Evidence
from bayesnb.model.decisions import RECALIBRATION
from bayesnb.model.fitted import FittedModel
from bayesnb.model.predictor import Predictor, Scores, centred
from bayesnb.model.recognising import fingerprint, overlap, was_trained_on
from bayesnb.model.sample import group_hashes
from bayesnb.model.sets import Sets
from bayesnb.tables.builder import row_groups
from bayesnb.tables.schema import TypedTable

# The least log probability: below it, 1 − p rounds to 1. Without a floor, a single row whose class a plug-in model had
# ruled out would determine the slope.
LOG_FLOOR = float(np.log(np.finfo(float).eps))
SHIFT_SPREAD = 0.7  # With prior probability 90%, the odds between two classes change by less than a factor of five.
SLOPE_RATE = 4.0  # The slope's gamma prior then has 90% of its mass between 0.5 and 2.3.
DRAWS = 1_000  # The draws of the recalibration, which is as many as a pool predicts from.
WEAK_SLOPE = 0.25  # A smaller slope discards most of what the model says of a row, which deserves a warning.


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
    fingerprint: str  # A hash of those rows, by which they are recognised later.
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
    """A row's probabilities depend only on its original ones. With two classes, the rows keep their ranking."""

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
        """Each original draw under one draw of the recalibration, shifted so that they average to the probability."""
        if self.shape[2] == 1:
            return self.probability("mean")[..., None]
        recalibration = self._recalibration
        turn = np.arange(self.shape[2]) % len(recalibration.slope_draws)
        log_odds = recalibration.slope_draws[turn] * np.maximum(np.log(self._original.draw_probabilities), LOG_FLOOR)
        log_odds += (recalibration.intercept_draws[:, turn] + self._prior_shift)[:, None, :]
        return centred(self.relative(log_odds), self.probability("mean"))

    def monte_carlo_error(self, predictive: str) -> Floats:
        """The original error times the derivative of the new probability by the old one (the delta method)."""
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
        else:  # Includes what averaging over draws added, since that has a term of its own.
            original = _evidence(self._original, predictive, first, second)
        shift = np.nan_to_num(_evidence(self, predictive, first, second) - slope * original, posinf=0.0, neginf=0.0)
        scaled = [part._replace(value=slope * part.value) for part in parts]
        return [*scaled, Evidence(rows, np.full(len(rows), RECALIBRATION, object), shift)]


def _evidence(scores: Scores, predictive: str, first: Integers, second: Integers) -> Floats:
    """(rows,): the log odds between two classes, less those of the class weights."""
    gain = scores.log_probability(predictive) - np.log(scores.predictor.weights(predictive))[:, None]
    rows = np.arange(len(first))
    return gain[first, rows] - gain[second, rows]


def recalibrated(model: FittedModel, table: TypedTable, y: Any) -> FittedModel:
    """The model with a recalibration, and prediction sets, learned from these rows. It replaces any earlier one."""
    codes = label_codes(y, len(table), model.classes)
    if unlabelled := int(np.sum(codes < 0)):
        warn(f"Recalibration leaves out {counted(unlabelled, 'row')} with no label.")
        table, codes = table.take(codes >= 0), codes[codes >= 0]
    if len(np.unique(codes)) == 1:
        warn(
            f"Every label is {listed(model.classes[codes[:1]])}, so the other classes are taken to be rare in the new "
            "population. If these rows were picked by their class, recalibrate on a fair sample instead."
        )
    labels = Labels(model.classes, codes, None)
    groups = row_groups(table)
    is_training = was_trained_on(model, table, labels)
    if seen := "these are its training rows" if is_training else overlap(model, table, labels, groups):
        warn(
            f"The recalibrated model will be overconfident, because {seen}, and it predicts those too well. "
            "Recalibrate on rows that it has not seen."
        )
    original = replace(model, recalibration=None).predictor()
    log_probability = original.log_probability(table, model.predictive or "mean")
    posterior = _CalibrationPosterior.of(np.maximum(log_probability, LOG_FLOOR), codes)

    mode = posterior.mode()
    curvature = posterior.curvature(mode)
    draws = _draws(mode, curvature, DRAWS if model.predictive else 0)
    if mode[0] < WEAK_SLOPE:
        warn(
            f"These rows bear out little of the model's confidence: its log odds are multiplied by {mode[0]:.2g}. "
            "Check the columns' units and the labels, or fit a new model to this population."
        )
    shares = posterior.probabilities(mode).mean(axis=0)
    individual = individuals_of(np.arange(len(codes)) if groups is None else group_hashes(groups, len(codes)))
    sets = Sets.of(posterior.leave_one_out(mode, curvature), codes, np.ones(len(codes)), individual, shares)
    recalibration = Recalibration(
        slope=float(mode[0]),
        intercepts=posterior.intercepts(mode),
        slope_draws=draws[:, 0],
        intercept_draws=posterior.intercepts(draws).T,
        shares=shares,
        rows=len(codes),
        fingerprint=fingerprint(model, table, labels),
        predictive=model.predictive,
        pooled=model.pooled,
        sets=sets if model.predictive else None,
    )
    return replace(model, recalibration=recalibration)


@dataclass(frozen=True)
class _CalibrationPosterior:
    """The posterior of the recalibration. A vector of parameters is (1 + K,): the slope, and then the shifts."""

    centre: Floats  # (K,): c.
    centred: Floats  # (rows, K): z − c.
    truth: Floats  # (rows, K): 1 for each row's class.

    @classmethod
    def of(cls, log_probability: Floats, codes: Integers) -> "_CalibrationPosterior":
        centre = log_mean_exp(log_probability.T)
        return cls(centre, log_probability - centre, np.eye(len(centre))[codes])

    def intercepts(self, parameters: Floats) -> Floats:
        """The intercepts for which the log odds are slope · z + intercept, with no centring."""
        return parameters[..., 1:] + (1 - parameters[..., :1]) * self.centre

    def log_odds(self, parameters: Floats) -> Floats:
        """(rows, K), from one set of parameters or from a set for each row."""
        return self.centre + parameters[..., 1:] + parameters[..., :1] * self.centred

    def probabilities(self, parameters: Floats) -> Floats:
        return softmax(self.log_odds(parameters), axis=1)

    def row_gradients(self, parameters: Floats) -> Floats:
        """(rows, 1 + K): the gradient of each row's log likelihood."""
        residual = self.truth - self.probabilities(parameters)
        return np.column_stack([np.vecdot(residual, self.centred), residual])

    def mode(self) -> Floats:
        def loss(parameters: Floats) -> tuple[float, Floats]:
            slope, shifts = parameters[0], parameters[1:]
            log_likelihood = np.sum(self.truth * log_softmax(self.log_odds(parameters), axis=1))
            log_prior = SLOPE_RATE * (np.log(slope) - slope) - shifts @ shifts / (2 * SHIFT_SPREAD**2)
            prior_gradient = np.append(SLOPE_RATE * (1 / slope - 1), -shifts / SHIFT_SPREAD**2)
            return -log_likelihood - log_prior, -self.row_gradients(parameters).sum(axis=0) - prior_gradient

        unchanged = np.append(1.0, np.zeros(len(self.centre)))
        bounds = [(1e-9, None), *[(None, None)] * len(self.centre)]
        return optimize.minimize(loss, unchanged, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-13).x

    def curvature(self, parameters: Floats) -> Floats:
        """(1 + K, 1 + K): minus the Hessian of the log posterior."""
        probability = self.probabilities(parameters)
        deviation = self.centred - np.vecdot(probability, self.centred)[:, None]
        of_slope = np.sum(probability * deviation**2) + SLOPE_RATE / parameters[0] ** 2
        of_both = np.sum(probability * deviation, axis=0)
        of_shifts = np.diag(probability.sum(axis=0) + 1 / SHIFT_SPREAD**2) - probability.T @ probability
        return np.block([[of_slope, of_both], [of_both[:, None], of_shifts]])

    def leave_one_out(self, mode: Floats, curvature: Floats) -> Floats:
        """(rows, K): each row's probabilities had it been left out, by one Newton step from the mode."""
        return self.probabilities(mode - linalg.solve(curvature, self.row_gradients(mode).T, assume_a="pos").T)


def _draws(mode: Floats, curvature: Floats, count: int) -> Floats:
    """(count, 1 + K): draws by Laplace's approximation. The slope's are log-normal, so that they stay positive."""
    normal = np.random.default_rng(0).standard_normal((len(mode), count))
    steps = linalg.solve_triangular(linalg.cholesky(curvature), normal).T
    return np.column_stack([mode[0] * np.exp(steps[:, 0] / mode[0]), mode[1:] + steps[:, 1:]])
