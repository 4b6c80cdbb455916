"""A few orthonormal directions U among many columns, and gaps under a covariance U Ψ Uᵀ + (I − U Uᵀ)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesnb.core.arrays import Floats, spans
from bayesnb.families.continuous.rows import Rows


@dataclass(frozen=True)
class Directions:
    """Standardised rows, divided by ``unit``, vary within their classes by ``variance`` along the ``basis``, and by 1
    in every other direction. Those are the variances of new rows, which differ from the training rows' own."""

    unit: Floats  # (d,)
    basis: Floats  # (d, q)
    variance: Floats  # (q,)
    rest: Floats  # (d,): the mean of every class outside the basis.
    rows: Rows  # Along the basis, stretched around their class means to that variance.
    doubt: Floats  # (K,): the posterior variance of a class's true mean in each direction outside the basis.
    slope: float  # The precision along the directions that part the means: what such an error is multiplied by.
    freedom: float  # The degrees of freedom behind these estimates.


def mean_rows(mean: Floats, count: Floats, size: int) -> float:
    """1 / the variance among classes, by its moments, of the means (K, …) of rows that have unit variance in ``size``
    dimensions. That variance is taken to be at least its own standard error."""
    freedom, total = np.sum(count > 0) - 1, count.sum()
    if not freedom:  # A fold of very few rows can hold one class.
        return 1.0
    excess = count @ np.sum((mean - count @ mean / total) ** 2, axis=1) / size - freedom
    return float((total - count @ count / total) / max(excess, np.sqrt(2 * freedom / size)))


class Completed(NamedTuple):
    values: Floats  # (K, rows, d): with each gap at its conditional mean.
    log_determinant: Floats  # (K, rows): of the gaps' conditional covariance.
    hidden: Floats  # (K, rows): how many of the q directions' worth of variance the gaps leave open.


def completed(z: Floats, basis: Floats, precision: Floats) -> Completed:
    """Deviations ``z`` (K, rows, d), whose gaps are the same in every class, under Ψ⁻¹ = ``precision`` (K, q, q).

    The whole precision is I − U A Uᵀ, with A = I − Ψ⁻¹. Let the gaps' rows of U be Q R, with Q orthonormal. Their block
    of the precision differs from I only within Q, where it is I − R A Rᵀ: no larger than the gaps, nor than q.
    """
    gaps, q = np.isnan(z[0]), basis.shape[1]
    z, a = np.where(gaps, 0.0, z), np.eye(q) - precision
    pull = z @ basis @ a
    log_determinant, hidden = np.zeros((2, *z.shape[:2]))
    widths = gaps.sum(axis=1)
    for width in np.unique(widths[widths > 0]).tolist():
        alike = np.flatnonzero(widths == width)
        for span in spans(len(alike), (1 << 20) // (q * (width + len(z) * min(width, q)))):
            rows = alike[span]
            position = np.nonzero(gaps[rows])[1].reshape(len(rows), width)
            axes, r = np.linalg.qr(basis[position])
            seen = (r.reshape(-1, q) @ precision).reshape(len(z), *r.shape) @ r.mT
            block = np.eye(r.shape[1]) - r @ r.mT + seen
            conditional = np.linalg.inv(block)
            z[:, rows[:, None], position] = (axes @ (conditional @ (r @ pull[:, rows, :, None])))[..., 0]
            log_determinant[:, rows] = -np.linalg.slogdet(block).logabsdet
            hidden[:, rows] = np.sum(conditional * seen, axis=(-2, -1))
    return Completed(z, log_determinant, hidden)
