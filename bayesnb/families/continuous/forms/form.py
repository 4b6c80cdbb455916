"""The structures that a covariance can have, and what a structure with factors finds in the rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesnb.core.arrays import Floats
from bayesnb.core.records import saved
from bayesnb.families.continuous.moments import Moments, Rows


@dataclass(frozen=True)
class Directions:
    """A few orthonormal directions U among many columns, for a covariance U Ψ Uᵀ + (I − U Uᵀ).

    Standardised rows, divided by ``unit``, vary within their classes by ``variance`` along the ``basis``, and by 1 in
    every other direction. Those are the variances of new rows, which differ from the training rows' own.
    """

    unit: Floats  # (d,)
    basis: Floats  # (d, q)
    variance: Floats  # (q,)
    rest: Floats  # (d,): the mean outside the basis, which all classes share.
    rows: Rows  # The rows' coordinates along the basis, stretched around their class means to have that variance.
    doubt: Floats  # (K,): the posterior variance of a class's true mean in each direction outside the basis.
    slope: float  # The precision along the directions that separate the means. It multiplies an error in a mean.
    freedom: float  # The degrees of freedom of these estimates.


def mean_rows(mean: Floats, count: Floats, size: int) -> float:
    """The prior precision of a class mean, in rows: 1 / the method-of-moments estimate of the variance among classes.

    ``mean`` (K, …) holds the class means of rows that have unit variance in ``size`` dimensions. The estimated variance
    is never less than its own standard error.
    """
    freedom = np.sum(count > 0) - 1
    total = count.sum()
    if not freedom:  # A fold of very few rows can hold one class.
        return 1.0
    excess = count @ np.sum((mean - count @ mean / total) ** 2, axis=1) / size - freedom
    return float((total - count @ count / total) / max(excess, np.sqrt(2 * freedom / size)))


@saved("Form")
@dataclass(frozen=True)
class Form:
    """A covariance is ``tied`` if all classes share it, and ``correlated`` if it has entries off its diagonal."""

    name: str
    description: str
    tied: bool = False
    correlated: bool = True

    @property
    def find_directions(self) -> Callable[[Rows, Moments, float, int], Directions] | None:
        """For a form with factors, the function that finds them; otherwise ``None``.

        It takes standardised rows, their moments, the number of distinct rows, and the most directions wanted.
        """
        return None

    @property
    def plug_in(self) -> "Form | None":
        """The form that a maximum-likelihood estimate takes for this one; ``None`` if there is none."""
        return self

    def keeps_scatter(self, columns: int) -> bool:
        """Whether the statistics hold each class's columns × columns scatter."""
        return self.correlated

    def resolved(self, classes: int, rows: float, columns: int) -> "Form":
        """The form that is fitted, once the whole table has been seen."""
        return self


FULL = Form("full", "each class has its own covariance")
DIAGONAL = Form("diagonal", "the covariance is diagonal: naive Bayes", correlated=False)
TIED = Form("tied", "all classes share one covariance", tied=True)
