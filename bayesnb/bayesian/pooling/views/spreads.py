"""Naive Bayes over normal scores, for classes that differ in how widely they spread, however many the columns.

    xⱼ | k ~ Normal(μₖⱼ, σ²ₖⱼ)        μₖⱼ ~ Normal(0, τ² vⱼ)        σ²ₖⱼ ~ ScaledInverseChi²(ν, sₖ vⱼ)

vⱼ is the column's variance within the classes, and sₖ the class's size. τ and ν are estimated from all the columns.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import gammaln

from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, View, among_entries
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.records import saved

_STRENGTHS = np.array([2.0, 4, 8, 16, 32, 64, 128, 1024])  # The values of ν that are tried.
_SIZE_ROWS = 5  # By which a class's size is drawn to 1.
_MOST_FREEDOM = 30  # Of the Student-t predictive, so that one odd cell never rules a class out.


@saved("SpreadsView")
@dataclass(frozen=True)
class Spreads(View):
    """Each class's predictive of each score is a Student-t. The scores are the first entries."""

    share: ClassVar[float] = 0.3  # It seldom matters, and where it does the held-out rows leave no doubt.

    mean: Floats  # (K, d)
    variance: Floats  # (K, d)
    freedom: Floats  # (K, d)

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        if not rows.coding.numbers:
            return None
        moments = ClassMoments.of(rows.entries[:, : len(rows.coding.numbers)], rows)
        count, freedom = moments.count, np.maximum(moments.count - 1, 0)
        squares = (rows.membership > 0) @ moments.residual**2 * (count.sum(axis=0) + 1) / (rows.weight.sum() + 1)
        of_column = (squares.sum(axis=0) + 2) / (freedom.sum(axis=0) + 2)
        size = (np.sum(squares / of_column, axis=1) + _SIZE_ROWS) / (freedom.sum(axis=1) + _SIZE_ROWS)
        expected = size[:, None] * of_column

        def log_evidence(nu: float) -> float:
            before = nu / 2 * np.log(nu * expected) - gammaln(nu / 2)
            after = (nu + freedom) / 2 * np.log(nu * expected + squares) - gammaln((nu + freedom) / 2)
            return float(np.sum(before - after))

        nu = max(_STRENGTHS, key=log_evidence)
        error = 1 / (count + 1)
        signal = max(np.mean(moments.mean**2 / of_column - error), 0.0)  # τ², by the method of moments.
        mean = moments.centre + moments.mean * signal / (signal + error)
        variance = (nu * expected + squares) / (nu + freedom)
        return cls(*map(np.ascontiguousarray, (mean, variance, np.minimum(nu + freedom, _MOST_FREEDOM))))

    def _by_score(self, rows: CodedRows, classes: Integers | int) -> Floats:
        """(rows, d): log densities in one class, or in each row's own."""
        mean, df = self.mean[classes], self.freedom[classes]
        squared_scale = df * self.variance[classes]
        constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(squared_scale) / 2
        return constant - (df + 1) / 2 * np.log1p((rows.entries[:, : mean.shape[-1]] - mean) ** 2 / squared_scale)

    def log_density(self, rows: CodedRows) -> Floats:
        return np.array([np.nansum(self._by_score(rows, k), axis=1) for k in range(len(self.mean))])

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        terms = self._by_score(rows, first) - self._by_score(rows, second)
        return among_entries(terms, np.arange(self.mean.shape[1]), rows)
