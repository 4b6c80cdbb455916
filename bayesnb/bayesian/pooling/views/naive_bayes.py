"""Two views that take the columns as independent within each class, and so stay cheap in a wide table."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import gammaln, softmax

from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, View, among_entries
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.records import saved
from bayesnb.families.continuous.elliptical import student_t_constant

_CONCENTRATIONS = np.array([1.0, 4, 16, 64, 256, 4096])[:, None, None]  # The grid of a in ``Histograms``.

_STRENGTHS = np.array([2.0, 4, 8, 16, 32, 64, 128, 1024])  # The grid of ν in ``Spreads``.
_SIZE_ROWS = 5  # Each sₖ is shrunk towards 1 as if by so many cells.
_MOST_FREEDOM = 30  # The predictive's degrees of freedom are capped, so that one odd cell never rules a class out.


@saved("HistogramsView")
@dataclass(frozen=True)
class Histograms(View):
    """Naive Bayes over levels and bins, so that a column's evidence may take any shape.

        θₖ ~ Dirichlet(a · the column's overall frequencies)

    Each column has its own a, which is averaged over its posterior on a grid. A large a makes the column irrelevant.
    """

    share: ClassVar[float] = 1.5
    description: ClassVar[str] = "naive Bayes over levels and overlapping bins"

    used: Integers  # (d,)
    log_frequency: Floats  # (K, d)

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        used = np.flatnonzero(rows.coding.factor >= 0)
        if not len(used):
            return None
        _, starts, column = np.unique(rows.coding.factor[used], return_index=True, return_inverse=True)

        def by_column(values: Floats) -> Floats:
            return np.add.reduceat(values, starts, axis=-1)

        counts = rows.membership @ np.nan_to_num(rows.entries[:, used])
        overall = counts.sum(axis=0) + 0.01
        prior = _CONCENTRATIONS * overall / by_column(overall)[column]
        log_evidence = by_column(gammaln(counts + prior) - gammaln(prior))
        log_evidence -= gammaln(by_column(counts) + _CONCENTRATIONS) - gammaln(_CONCENTRATIONS)
        belief = softmax(log_evidence.sum(axis=1, keepdims=True), axis=0)[..., column]
        frequency = np.sum(belief * (counts + prior) / (by_column(counts)[:, column] + _CONCENTRATIONS), axis=0)
        return cls(used, np.ascontiguousarray(np.log(frequency)))

    def log_density(self, rows: CodedRows) -> Floats:
        return self.log_frequency @ np.nan_to_num(rows.entries[:, self.used]).T

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        contrast = self.log_frequency[first] - self.log_frequency[second]
        return among_entries(rows.entries[:, self.used] * contrast, self.used, rows)


@saved("SpreadsView")
@dataclass(frozen=True)
class Spreads(View):
    """Naive Bayes over normal scores, for classes that differ in their variances.

        xⱼ | k ~ Normal(μₖⱼ, σ²ₖⱼ)        μₖⱼ ~ Normal(0, τ² vⱼ)        σ²ₖⱼ ~ ScaledInverseChi²(ν, sₖ vⱼ)

    vⱼ is column j's variance within the classes, and sₖ is class k's relative variance over all columns. τ and ν are
    estimated from all the columns. The fields are the parameters of each score's Student-t predictive distribution.
    """

    share: ClassVar[float] = 0.3  # The view seldom helps, and where it does the likelihood outweighs this prior.
    description: ClassVar[str] = "naive Bayes over normal scores, with a variance for each class"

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
        """(rows, d): the log density of each score, in one class or in a class given for each row."""
        mean, df = self.mean[classes], self.freedom[classes]
        squared_scale = df * self.variance[classes]
        constant = student_t_constant(df, 1) - np.log(self.variance[classes]) / 2
        return constant - (df + 1) / 2 * np.log1p((rows.entries[:, : mean.shape[-1]] - mean) ** 2 / squared_scale)

    def log_density(self, rows: CodedRows) -> Floats:
        return np.array([np.nansum(self._by_score(rows, k), axis=1) for k in range(len(self.mean))])

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        terms = self._by_score(rows, first) - self._by_score(rows, second)
        return among_entries(terms, np.arange(self.mean.shape[1]), rows)
