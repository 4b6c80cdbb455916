"""Project a model on a multinomial logistic regression (Piironen, Paasiniemi and Vehtari, 2020).

The regression is fitted to the model's probabilities in place of labels, which minimises its Kullback–Leibler
divergence from the model. P is the number of columns of the ``design``, and coefficients are (P, K).
"""

import numpy as np
from scipy.special import log_softmax, softmax

from bayesnb.core.arrays import Floats, Integers

_RIDGE = 0.005  # The precision of each coefficient's prior. It only makes the fit unique and finite.
_FOLDS = 5
_STEPS = 30  # Of Newton's method, which usually needs about eight.
_FLOOR = 1e-4  # Draws of a probability below this are all alike in practice, however their logarithms differ.
_NEGLIGIBLE = 0.001  # The divergence, in nats a row, that the dropped columns may add together.


def fit(design: Floats, target: Floats, start: Floats | None = None) -> tuple[Floats, Floats]:
    """The coefficients for the ``target`` probabilities (rows, K), and the inverse of the curvature there."""

    def loss(trial: Floats) -> float:
        return _RIDGE * np.sum(trial**2) / 2 - np.sum(target * log_softmax(design @ trial, axis=1))

    coefficients = np.zeros((design.shape[1], target.shape[1])) if start is None else start.copy()
    for _ in range(_STEPS):
        fitted = softmax(design @ coefficients, axis=1)
        each = (design[:, :, None] * fitted[:, None]).reshape(len(design), coefficients.size)
        own = (each.T @ design).reshape(*coefficients.shape, -1, 1) * np.eye(target.shape[1])[:, None]
        curvature = own.reshape(coefficients.size, -1) - each.T @ each + _RIDGE * np.eye(coefficients.size)
        gradient = design.T @ (target - fitted) - _RIDGE * coefficients
        step = np.linalg.solve(curvature, gradient.ravel()).reshape(gradient.shape)
        if np.sum(step * gradient) < 1e-3:
            break
        while loss(coefficients + step) > loss(coefficients):
            step /= 2
        coefficients += step
    return coefficients, np.linalg.inv(curvature)


def held_out(design: Floats, target: Floats, source: Integers, start: Floats) -> Floats:
    """(sources, P, K): for each ``source`` row, the coefficients of a fit without its fold and their copies."""
    fits = [fit(design[kept], target[kept], start)[0] for kept in source % _FOLDS != np.arange(_FOLDS)[:, None]]
    return np.array(fits)[np.unique(source) % _FOLDS]


def needed(design: Floats, target: Floats, owner: Integers, most: int) -> list[int]:
    """The terms to keep, by backward elimination. ``owner`` is the term of each column of the design, or −1.

    What dropping a term costs is its Wald statistic, and the others are then adjusted at the same curvature.
    """
    coefficients, covariance = fit(design, target)
    mean, owner = coefficients.ravel(), owner.repeat(target.shape[1])
    kept, allowed = list(range(owner.max() + 1)), _NEGLIGIBLE * len(design)

    def cost(term: int) -> float:
        own = owner == term
        return mean[own] @ np.linalg.solve(covariance[np.ix_(own, own)], mean[own]) / 2

    while len(kept) > 1:
        least, term = min((cost(term), term) for term in kept)
        if (allowed := allowed - least) < 0 and len(kept) <= most:
            break
        own = owner == term
        pull = np.linalg.solve(covariance[np.ix_(own, own)], covariance[own]).T
        mean, covariance = mean - pull @ mean[own], covariance - pull @ covariance[own]
        kept.remove(term)
    return kept


def deviations(design: Floats, coefficients: Floats, inverse: Floats, draws: Floats) -> Floats:
    """(P, K, S): how each of the model's ``draws`` (rows, K, S) moves the coefficients, by weighted least squares.

    What that leaves unexplained is added to the first coefficient, the intercept, as independent normal noise.
    """
    fitted = softmax(design @ coefficients, axis=1)[..., None]

    def contrasts(log_odds: Floats) -> Floats:
        return log_odds - np.sum(fitted * log_odds, axis=1, keepdims=True)

    change = contrasts(np.log(draws + _FLOOR) - np.log(fitted + _FLOOR))
    pulls = np.tensordot(design.T, fitted * change, 1)
    moved = (inverse @ pulls.reshape(len(inverse), -1)).reshape(pulls.shape)
    missed = fitted * contrasts(change - np.tensordot(design, moved, 1)) ** 2
    variance = missed.mean(axis=-1).sum() / np.sum(fitted * (1 - fitted))
    moved[0] += np.sqrt(variance) * np.random.RandomState(0).standard_normal(moved.shape[1:])
    return moved
