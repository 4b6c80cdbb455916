"""A closed form that stands in for a sampled continuous block, so that it can be fitted again without each fold.

    Σₖ = (ν P + Sₖ) / (ν + Nₖ)        P = (m diag(S) / N + S) / (m + N)        S = Σₖ Sₖ, the scatter

m, ν and the weight of the tails are those under which it best repeats the real block's evidence on the training rows.
They are not chosen again for each fold.
"""

from itertools import product

import numpy as np

from bayesnb.bayesian.pooling.folds import FoldedRows
from bayesnb.bayesian.pooling.views.interface import centred
from bayesnb.core.arrays import Floats, Integers, column_products, diagonal, groups, lower_inverse, ratio, totals
from bayesnb.core.limits import FEWEST_ROWS
from bayesnb.families.continuous.gaps import conditioned
from bayesnb.families.interface import Density

_ROWS_A_COLUMN = (0.02, 0.3, 1.0, 4.0, 1e4)  # The values of m / d and ν / d that are tried.
_GAUSSIAN_TAILS: tuple[float, ...] = (15.0, 1e6)  # Integrating a covariance out leaves Student-t tails.
_WIDEST = 150  # A wider block's stand-in works in as many principal components, since it costs their cube.
_BLUR = 0.01  # Of each variance, added so that a column that is constant in a class stays finite.


def bounds_of(x: Floats) -> Floats:
    """(2, d): limits well outside the training rows, and at least three standard deviations from their mean.

    They start from the means of the few lowest and highest values, since the extremes themselves are one row's.
    """
    values, observed, centre = centred(x, np.ones(len(x)))
    count = observed.sum(axis=0)
    reach = 3 * np.sqrt(ratio(column_products(values, values), count))
    ordered = np.sort(values, axis=0)
    low, high = ordered[:FEWEST_ROWS].mean(axis=0), ordered[-FEWEST_ROWS:].mean(axis=0)
    margin = (high - low) / 2
    bounds = centre + np.array([np.minimum(low - margin, -reach), np.maximum(high + margin, reach)])
    return np.where(count >= FEWEST_ROWS, bounds, [[-np.inf], [np.inf]])


def contrasts(log_density: Floats) -> Floats:
    return log_density - log_density.mean(axis=1, keepdims=True)


def matched(density: Density, x: Floats, rows: FoldedRows, some: slice, target: Floats) -> tuple[Floats, Floats]:
    """The rows' evidence (rows, K) under a fit to them all, and under one without their folds, from the stand-in that
    is nearest to the ``target`` evidence on ``some`` of the rows."""
    codes, weight, classes = rows.codes, rows.weight, len(rows.labels.classes)
    z, precision, tails = _standardised(x, weight), np.ones(len(x)), _GAUSSIAN_TAILS
    if density.degrees_of_freedom is not None:
        tails = (float(np.median(density.degrees_of_freedom)),)
        for _ in range(3):  # Steps of EM, which weigh outlying rows down.
            distance, _ = _StandIn(z, codes, weight, precision, classes).distances(z, 0.3, 1.0)
            precision = (tails[0] + np.sum(~np.isnan(z), axis=1)) / (tails[0] + distance[codes, np.arange(len(z))])

    whole, misfits = _StandIn(z, codes, weight, precision, classes), {}
    for shrinkage in product(_ROWS_A_COLUMN, repeat=2):
        distances = whole.distances(z[some], *shrinkage)
        for df in tails:
            evidence = _student_t(z[some], *distances, df)
            evidence += np.median(target - evidence, axis=0)
            # Past a few nats, evidence need only be of the right order.
            misfits[(*shrinkage, df)] = np.sum((np.arcsinh(evidence / 4) - np.arcsinh(target / 4)) ** 2)
    m, nu, df = min(misfits, key=misfits.__getitem__)

    seen, unseen = _student_t(z, *whole.distances(z, m, nu), df), np.empty((len(z), classes))
    for held in rows.folds:
        others = _StandIn(z[~held], codes[~held], weight[~held], precision[~held], classes)
        unseen[held] = _student_t(z[held], *others.distances(np.clip(z[held], *bounds_of(z[~held])), m, nu), df)
    return seen, unseen


class _StandIn:
    """The statistics of some rows. A row's ``precision`` is its latent scale under Student-t tails, and otherwise 1."""

    def __init__(self, z: Floats, codes: Integers, weight: Floats, precision: Floats, classes: int) -> None:
        values, observed, centre = centred(z, weight)
        membership = (np.arange(classes)[:, None] == codes) * weight * precision
        mean = membership @ values / (membership @ observed + 0.1)  # The tenth keeps an empty class at the centre.
        residual = (values - mean[codes]) * observed * np.sqrt(weight * precision)[:, None]
        self.mean = centre + mean
        self.count = totals(codes, weight, classes)
        self.variance = (column_products(residual, residual) + 0.1) / (weight @ observed + 0.1)
        self.scatter = np.array(
            [
                residual[own].T @ residual[own] + np.diag(weight[own] @ ~observed[own] * self.variance)
                for own in groups(codes, classes)
            ]
        )

    def distances(self, z: Floats, m: float, nu: float) -> tuple[Floats, Floats]:
        """Squared distances (K, rows), and −½ log |Σₖ| of the observed cells. m and ν are for each column."""
        d, variances = len(self.variance), np.diag(self.variance)
        shared = (m * d * variances + self.scatter.sum(axis=0)) / (m * d + self.count.sum())
        covariance = (nu * d * shared + self.scatter) / (nu * d + self.count)[:, None, None] + _BLUR * variances
        whitener = lower_inverse(np.linalg.cholesky(covariance))
        given = conditioned(z - self.mean[:, None], whitener.mT @ whitener)
        whitened = given.residual @ whitener.mT
        log_root = np.log(diagonal(whitener)).sum(axis=1, keepdims=True) - given.log_determinant / 2
        return np.vecdot(whitened, whitened), log_root


def _student_t(z: Floats, distance: Floats, log_root: Floats, df: float) -> Floats:
    return contrasts((log_root - (df + np.sum(~np.isnan(z), axis=1)) / 2 * np.log1p(distance / df)).T)


def _standardised(x: Floats, weight: Floats) -> Floats:
    values, _, _ = centred(x, weight)
    z = ratio(values, np.sqrt(weight @ values**2 / weight.sum()))
    if z.shape[1] <= _WIDEST:
        return np.where(np.isnan(x), np.nan, z)
    lengths, axes = np.linalg.eigh(z @ z.T if len(z) < z.shape[1] else z.T @ z)
    leading = np.flatnonzero(lengths > 1e-9 * lengths[-1])[-_WIDEST:]
    return axes[:, leading] * np.sqrt(lengths[leading]) if len(z) < z.shape[1] else z @ axes[:, leading]
