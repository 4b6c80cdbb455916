"""Expectation-maximisation for Gaussian and Student-t classes whose rows may have gaps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from bayesnb.core.arrays import Floats, Integers, groups, lower_inverse, outer, ratio
from bayesnb.families.continuous.elliptical import student_t_constant
from bayesnb.families.continuous.gaps import conditioned
from bayesnb.families.continuous.moments import Moments, Rows

DEGREES_OF_FREEDOM = (1.0, 1000.0)  # The range searched. At the top, the tails are as good as Gaussian.


@dataclass(frozen=True)
class Solution:
    """Where EM stopped, in the units of the rows that it was given."""

    mean: Floats  # (K, d)
    covariance: Floats  # (K, d, d); for Student-t, the scale matrix
    degrees_of_freedom: Floats | None  # (K,)
    expected: Moments  # The moments of complete Gaussian rows that would give the same estimate.
    change: Floats  # (K,): the size of the last step, in units of each class's own spread.


def maximise(
    rows: Rows,
    classes: int,
    covariance_of: Callable[[Moments], Floats],
    *,
    heavy_tails: bool,
    tolerance: float,
    iterations: int,
) -> Solution:
    """Run EM on standardised rows, from each class's observed means and unit variances.

    ``covariance_of`` is the M step: it turns expected moments into (K or 1, d, d) covariances, and may tie,
    shrink or refuse them.
    The degrees of freedom maximise the observed likelihood at each step (ECME), which is far faster than EM.
    """
    d = rows.values.shape[1]
    members = [rows.take(index) for index in groups(rows.codes, classes)]
    count = np.array([member.weights.sum() for member in members])
    observed = [np.sum(~np.isnan(member.values), axis=1) for member in members]
    mean = rows.moments(classes, joint=False).mean[..., 0]
    covariance: Floats = np.tile(np.eye(d), (classes, 1, 1))
    df = np.full(classes, 30.0)
    for iteration in range(iterations):
        whitener = lower_inverse(np.linalg.cholesky(covariance))
        shift = np.zeros((classes, d))
        scatter = np.zeros((classes, d, d))
        for k, member in enumerate(members):
            gaps = conditioned((member.values - mean[k])[None], (whitener[k].T @ whitener[k])[None], member.weights)
            assert gaps.scatter is not None
            residual = gaps.residual[0]
            distance = np.square(residual @ whitener[k].T).sum(axis=1)
            weights = member.weights
            if heavy_tails and len(member):
                if iteration:
                    df[k] = _best_degrees_of_freedom(distance, observed[k], member.weights)
                weights = weights * (df[k] + observed[k]) / (df[k] + distance)
            shift[k] = ratio(weights @ residual, weights.sum())
            scatter[k] = (residual.T * weights) @ residual + gaps.scatter[0]
            scatter[k] -= weights.sum() * outer(shift[k])
        mean = mean + shift
        expected = Moments(count[:, None], mean[:, None], scatter[:, None])
        updated = np.broadcast_to(covariance_of(expected), covariance.shape)
        change = np.abs(whitener @ (updated - covariance) @ whitener.mT).max(axis=(1, 2))
        change = np.maximum(change, np.abs(whitener @ shift[..., None]).max(axis=(1, 2)))
        covariance = updated
        if iteration and change.max() < tolerance:
            break
    return Solution(mean, covariance, df if heavy_tails else None, expected, change)


def _best_degrees_of_freedom(distance: Floats, observed: Integers, weights: Floats) -> float:
    """The ν of highest likelihood, given each row's squared distance and its number of observed cells."""

    def loss(log_df: Floats) -> float:
        df = np.exp(log_df)
        constants = student_t_constant(df, np.arange(observed.max() + 1))
        return float(weights @ ((df + observed) / 2 * np.log1p(distance / df) - constants[observed]) / weights.sum())

    best = minimize_scalar(loss, bounds=np.log(DEGREES_OF_FREEDOM), method="bounded", options={"xatol": 1e-7})
    return float(np.exp(best.x))
