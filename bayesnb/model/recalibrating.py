"""Learn a recalibration from labelled rows of a new population. With z = log p(· | x) and c the log of its mean,

    y ~ Categorical(softmax(c + shift + slope · (z − c)))      shiftₖ ~ Normal(0, 0.7)      slope ~ Gamma(5, 4)

Both priors peak at "no change", so a few rows move the model a little and many move it all the way. The slope turns
about c, so that it barely moves the mean probability. The log posterior is concave; Laplace's method gives its draws.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, optimize
from scipy.special import log_softmax, softmax

from bayesnb.core.arrays import Floats, Integers, log_mean_exp
from bayesnb.core.errors import counted, listed, warn
from bayesnb.core.labels import Labels, label_codes
from bayesnb.core.table import Table
from bayesnb.model.fitted import FittedModel
from bayesnb.model.recalibration import LOG_FLOOR, Recalibration
from bayesnb.model.recognising import fingerprint, was_trained_on
from bayesnb.model.sets import Sets

SHIFT_SPREAD = 0.7  # The odds between two classes then change by less than five times in nine populations of ten.
SLOPE_FIRMNESS = 4.0  # The gamma's rate. Its 90% run from 0.5 to 2.3, and it keeps the slope above 0.
DRAWS = 1_000
WEAK_SLOPE = 0.25  # Below it, most of what the model says of a row is thrown away.


def recalibrated(model: FittedModel, table: Table, y: Any) -> FittedModel:
    """An earlier recalibration is replaced. The prediction sets are calibrated again, on these rows."""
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
    if was_trained_on(model, table, labels):
        warn(
            "These are the model's training rows, which it predicts too well, so the recalibrated model will be "
            "overconfident. Recalibrate on rows that it has not seen."
        )
    original = replace(model, recalibration=None).predictor()
    log_probability = original.stack(table, lambda scores: scores.log_probability(model.predictive or "mean"))
    regression = _Regression.of(np.maximum(log_probability, LOG_FLOOR), codes)

    mode = regression.mode()
    curvature = regression.curvature(mode)
    draws = _draws(mode, curvature, DRAWS if model.predictive else 0)
    if mode[0] < WEAK_SLOPE:
        warn(
            f"These rows bear out little of the model's confidence: its log odds are multiplied by {mode[0]:.2g}. "
            "Check the columns' units and the labels, or fit a new model to this population."
        )
    shares = regression.probabilities(mode).mean(axis=0)
    sets = Sets.of(regression.held_out(mode, curvature), codes, np.ones(len(codes)), shares)
    recalibration = Recalibration(
        slope=float(mode[0]),
        intercepts=regression.intercepts(mode),
        slope_draws=draws[:, 0],
        intercept_draws=regression.intercepts(draws).T,
        shares=shares,
        rows=len(codes),
        fingerprint=fingerprint(model, table, labels),
        predictive=model.predictive,
        pooled=model.pooled,
        sets=sets if model.predictive else None,
    )
    return replace(model, recalibration=recalibration)


@dataclass(frozen=True)
class _Regression:
    """Its parameters are (1 + K,): the slope, and then the shifts."""

    centre: Floats  # (K,): c.
    centred: Floats  # (rows, K): z − c.
    truth: Floats  # (rows, K): 1 for each row's class.

    @classmethod
    def of(cls, log_probability: Floats, codes: Integers) -> "_Regression":
        centre = log_mean_exp(log_probability.T)
        return cls(centre, log_probability - centre, np.eye(len(centre))[codes])

    def intercepts(self, parameters: Floats) -> Floats:
        """Those that go with the slope times z itself."""
        return parameters[..., 1:] + (1 - parameters[..., :1]) * self.centre

    def log_odds(self, parameters: Floats) -> Floats:
        """(rows, K), from one set of parameters or from a set for each row."""
        return self.centre + parameters[..., 1:] + parameters[..., :1] * self.centred

    def probabilities(self, parameters: Floats) -> Floats:
        return softmax(self.log_odds(parameters), axis=1)

    def row_gradients(self, parameters: Floats) -> Floats:
        """(rows, 1 + K): of each row's log likelihood."""
        residual = self.truth - self.probabilities(parameters)
        return np.column_stack([np.vecdot(residual, self.centred), residual])

    def mode(self) -> Floats:
        def loss(parameters: Floats) -> tuple[float, Floats]:
            slope, shifts = parameters[0], parameters[1:]
            log_likelihood = np.sum(self.truth * log_softmax(self.log_odds(parameters), axis=1))
            log_prior = SLOPE_FIRMNESS * (np.log(slope) - slope) - shifts @ shifts / (2 * SHIFT_SPREAD**2)
            prior_gradient = np.append(SLOPE_FIRMNESS * (1 / slope - 1), -shifts / SHIFT_SPREAD**2)
            return -log_likelihood - log_prior, -self.row_gradients(parameters).sum(axis=0) - prior_gradient

        unchanged = np.append(1.0, np.zeros(len(self.centre)))
        bounds = [(1e-9, None), *[(None, None)] * len(self.centre)]
        return optimize.minimize(loss, unchanged, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-13).x

    def curvature(self, parameters: Floats) -> Floats:
        """(1 + K, 1 + K): minus the Hessian of the log posterior."""
        probability = self.probabilities(parameters)
        deviation = self.centred - np.vecdot(probability, self.centred)[:, None]
        of_slope = np.sum(probability * deviation**2) + SLOPE_FIRMNESS / parameters[0] ** 2
        of_both = np.sum(probability * deviation, axis=0)
        of_shifts = np.diag(probability.sum(axis=0) + 1 / SHIFT_SPREAD**2) - probability.T @ probability
        return np.block([[of_slope, of_both], [of_both[:, None], of_shifts]])

    def held_out(self, mode: Floats, curvature: Floats) -> Floats:
        """(rows, K): each row's probabilities had it been left out, by one Newton step from the mode."""
        return self.probabilities(mode - linalg.solve(curvature, self.row_gradients(mode).T, assume_a="pos").T)


def _draws(mode: Floats, curvature: Floats, count: int) -> Floats:
    """(count, 1 + K), normal but for the slope, which is log-normal so that it stays positive."""
    normal = np.random.default_rng(0).standard_normal((len(mode), count))
    steps = linalg.solve_triangular(linalg.cholesky(curvature), normal).T
    return np.column_stack([mode[0] * np.exp(steps[:, 0] / mode[0]), mode[1:] + steps[:, 1:]])
