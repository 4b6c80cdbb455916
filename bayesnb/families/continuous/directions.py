"""A few orthonormal directions U among many columns, for a covariance U Ψ Uᵀ + (I − U Uᵀ)."""

from dataclasses import dataclass

import numpy as np

from bayesnb.core.arrays import Floats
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
    freedom = np.sum(count > 0) - 1
    total = count.sum()
    if not freedom:  # A fold of very few rows can hold one class.
        return 1.0
    excess = count @ np.sum((mean - count @ mean / total) ** 2, axis=1) / size - freedom
    return float((total - count @ count / total) / max(excess, np.sqrt(2 * freedom / size)))
