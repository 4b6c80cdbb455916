"""Expectation-maximisation for Gaussian and Student-t classes whose rows may have gaps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from bayesnb.core.arrays import Floats, Integers, Mask, diagonal, groups, lower_inverse, outer, ratio, spans
from bayesnb.families.continuous.moments import Moments
from bayesnb.families.continuous.rows import Rows

DEGREES_OF_FREEDOM = (1.0, 1000.0)  # The range searched. At the top, the tails are as good as Gaussian.


@dataclass(frozen=True)
class Solution:
    """Where EM stopped, in the units of the rows that it was given."""

    mean: Floats  # (K, d)
    covariance: Floats  # (K, d, d); for Student-t, the scale matrix
    degrees_of_freedom: Floats | None  # (K,)
    expected: Moments  # Of complete Gaussian rows that would give the same estimate.
    log_likelihood: float  # Up to a constant that Gaussian and Student-t fits share.
    change: Floats  # (K,): the last step, in units of each class's own spread.


@dataclass(frozen=True)
class _Completed:
    """One class's rows, with each gap at its conditional mean."""

    residual: Floats  # (rows, d)
    distance: Floats  # (rows,): the squared Mahalanobis distance of the observed cells
    log_determinant: float  # Σ w log |Σ restricted to the observed cells|
    gap_scatter: Floats  # (d, d): Σ w Cov(gaps | observed cells)


def maximise(
    rows: Rows,
    classes: int,
    covariance_of: Callable[[Moments], Floats],
    *,
    heavy_tails: bool,
    tolerance: float,
    iterations: int,
    noise: Floats | float = 0.0,
) -> Solution:
    """Run EM on standardised rows, from each class's observed means and unit variances.

    ``covariance_of`` is the M step: it turns expected moments into (K or 1, d, d) covariances, and may tie,
    shrink or refuse them. ``noise`` is a covariance, (K, d, d), by which every row is taken to be blurred.
    The degrees of freedom maximise the observed likelihood at each step (ECME), which is far faster than EM.
    """
    d = rows.values.shape[1]
    members = [rows.take(index) for index in groups(rows.codes, classes)]
    count = np.array([member.weights.sum() for member in members])
    observed = [np.sum(~np.isnan(member.values), axis=1) for member in members]
    mean = rows.moments(classes, joint=False).mean[..., 0]
    covariance: Floats = np.tile(np.eye(d), (classes, 1, 1))
    noise = np.broadcast_to(noise, covariance.shape)
    df = np.full(classes, 30.0)
    for iteration in range(iterations):
        whitener = lower_inverse(np.linalg.cholesky(covariance))
        shift, scatter, log_likelihood = np.zeros((classes, d)), np.zeros((classes, d, d)), 0.0
        for k, member in enumerate(members):
            completed = _complete(member.values - mean[k], member.weights, whitener[k])
            distance = completed.distance + np.sum(whitener[k] @ noise[k] * whitener[k])
            weights, radial = member.weights, -distance / 2
            if heavy_tails and len(member):
                if iteration:
                    df[k] = _best_degrees_of_freedom(distance, observed[k], member.weights)
                radial = _student_t(distance, observed[k], df[k])
                weights = weights * (df[k] + observed[k]) / (df[k] + distance)
            log_likelihood += member.weights @ radial - completed.log_determinant / 2
            shift[k] = ratio(weights @ completed.residual, weights.sum())
            scatter[k] = (completed.residual.T * weights) @ completed.residual + completed.gap_scatter
            scatter[k] += weights.sum() * (noise[k] - outer(shift[k]))
        mean = mean + shift
        expected = Moments(count[:, None], mean[:, None], scatter[:, None])
        updated = np.broadcast_to(covariance_of(expected), covariance.shape)
        change = np.abs(whitener @ (updated - covariance) @ whitener.mT).max(axis=(1, 2))
        change = np.maximum(change, np.abs(whitener @ shift[..., None]).max(axis=(1, 2)))
        covariance = updated
        if iteration and change.max() < tolerance:
            break
    return Solution(mean, covariance, df if heavy_tails else None, expected, float(log_likelihood), change)


def gap_positions(gaps: Mask, width: int) -> tuple[Integers, Mask]:
    """(…, width): each row's missing columns first, and which of those places are real rather than padding."""
    position = np.argsort(~gaps, axis=-1, kind="stable")[..., :width]
    return position, np.take_along_axis(gaps, position, axis=-1)


def _complete(residual: Floats, weights: Floats, whitener: Floats) -> _Completed:
    """With precision Λ, gaps m and observed cells o: x_m | x_o ~ Normal(−Λ_mm⁻¹ Λ_mo x_o, Λ_mm⁻¹)."""
    d = len(whitener)
    gaps = np.isnan(residual)
    residual = np.where(gaps, 0.0, residual)
    precision = whitener.T @ whitener
    log_determinant = -2 * weights.sum() * np.log(diagonal(whitener)).sum()
    gap_scatter = np.zeros(d * d)
    widths = gaps.sum(axis=1)
    for width in np.unique(widths[widths > 0]):
        alike = np.flatnonzero(widths == width)
        for span in spans(len(alike), (1 << 22) // int(width) ** 2):
            rows = alike[span]
            position, _ = gap_positions(gaps[rows], width)
            cells = position[:, :, None] * d + position[:, None, :]
            block = precision.ravel()[cells]
            conditional = np.linalg.inv(block)
            pull = np.take_along_axis(residual[rows] @ precision, position, axis=1)
            residual[rows[:, None], position] = -(conditional @ pull[..., None])[..., 0]
            log_determinant += weights[rows] @ np.linalg.slogdet(block).logabsdet
            gap_scatter += np.bincount(cells.ravel(), (weights[rows, None, None] * conditional).ravel(), d * d)
    distance = np.square(residual @ whitener.T).sum(axis=1)
    return _Completed(residual, distance, log_determinant, gap_scatter.reshape(d, d))


def _student_t(distance: Floats, observed: Integers, df: float) -> Floats:
    """The log density that tends to −distance / 2 as ``df`` grows."""
    sizes = np.arange(observed.max() + 1)
    constants = gammaln((df + sizes) / 2) - gammaln(df / 2) - sizes / 2 * np.log(df / 2)
    return constants[observed] - (df + observed) / 2 * np.log1p(distance / df)


def _best_degrees_of_freedom(distance: Floats, observed: Integers, weights: Floats) -> float:
    best = minimize_scalar(
        lambda log_df: -weights @ _student_t(distance, observed, np.exp(log_df)) / weights.sum(),
        bounds=np.log(DEGREES_OF_FREEDOM),
        method="bounded",
        options={"xatol": 1e-7},
    )
    return float(np.exp(best.x))
