"""Prediction sets: every class whose log odds against the rest reach a threshold.

The thresholds are quantiles of the true class's log odds in held-out training rows. That is cross-conformal
prediction with the score of Sadinle, Lei and Wasserman (2019). For coverage in each class, each has its own threshold.
For coverage over all rows, one threshold gives the smallest sets.

A class's scores are kept as a normal quantile plot. Each point is the mean of five scores or more, so that no single
row can be read from it. The plot is extended by a straight line at each end. So a class of a few rows gets a threshold
that is below all their scores, but finite.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit, ndtr, ndtri

from bayesnb.core.arrays import Floats, Integers, Mask, groups, ratio, totals
from bayesnb.core.disclosure import Individuals, bin_starts
from bayesnb.core.records import saved

_FLOOR = 1e-15  # Probabilities are kept this far from 0 and 1, since anything nearer is rounding error.
_BORROWED_ROWS = (
    3  # The variance of a class's scores is shrunk towards the pooled one, with the weight of so many rows.
)
# The extension's slope, in standard deviations. Log odds have a longer lower tail than a normal: with 1, the worst
# classes of the benchmark tables had 83% coverage for a nominal 90%.
_TAIL = 1.25
_TIED = 0.05  # Log odds this close count as tied. Identical rows differ by about this much through Monte Carlo error.
_REACH = 40.0  # The normal quantile at which the plot ends, where the normal's tail underflows.


@saved("Sets")
@dataclass(frozen=True)
class Sets:
    """Class k's plot is the points from ``starts[k]`` to ``starts[k + 1]``. A class with no rows has none."""

    quantile: Floats
    score: Floats
    starts: Integers  # (K + 1,)
    shares: Floats  # (K,): the class weights under which the probabilities were made.

    @classmethod
    def of(cls, probability: Floats, codes: Integers, weight: Floats, individual: Individuals, shares: Floats) -> Self:
        """Calibrate the sets on held-out probabilities (rows, K)."""
        score = _log_odds(probability[np.arange(len(codes)), codes])
        count = totals(codes, np.ones(len(codes)), len(shares))
        mean = ratio(totals(codes, score, len(shares)), count)
        squares, freedom = totals(codes, (score - mean[codes]) ** 2, len(shares)), np.maximum(count - 1, 0)
        within = squares.sum() / max(freedom.sum(), 1)
        slope = _TAIL * np.sqrt((squares + _BORROWED_ROWS * within) / (freedom + _BORROWED_ROWS))
        plots = [
            _plot(score[own], weight[own], individual[own], slope[k])
            for k, own in enumerate(groups(codes, len(shares)))
        ]
        quantile, score = np.hstack(plots)
        return cls(quantile.copy(), score.copy(), np.cumsum([0, *(plot.shape[1] for plot in plots)]), shares)

    def members(self, probability: Floats, coverage: float, by_class: bool, class_prior: Floats | None) -> Mask:
        """(rows, K): the sets for a population with this ``class_prior``, from ``probability`` under the ``shares``."""
        population = self.shares if class_prior is None else class_prior
        thresholds = self._by_class(coverage) if by_class else self._over_all(coverage, population)
        return (_log_odds(probability) >= thresholds - _TIED) & (population > 0)

    def _plots(self) -> list[tuple[Floats, Floats]]:
        return list(zip(*(np.split(axis, self.starts[1:-1]) for axis in (self.quantile, self.score)), strict=True))

    def _by_class(self, coverage: float) -> Floats:
        """Each class's threshold, which does not depend on how common it is. A class with no rows is always kept."""
        level = ndtri(1 - coverage)
        return np.array([np.interp(level, *plot) if len(plot[0]) else -np.inf for plot in self._plots()])

    def _over_all(self, coverage: float, population: Floats) -> Floats:
        """Each class's threshold, such that all are equal once the log odds are shifted to the ``population``."""
        shift, plots = _log_odds(population) - _log_odds(self.shares), self._plots()
        known = np.diff(self.starts) > 0

        def excess_of_misses(threshold: float) -> float:
            below = [np.interp(threshold - shift[k], plots[k][1], plots[k][0]) for k in np.flatnonzero(known)]
            return float(population[known] @ ndtr(below) - (1 - coverage))

        reach = np.abs(self.score).max() + np.abs(shift).max() + 1
        threshold = brentq(excess_of_misses, -reach, reach) if excess_of_misses(reach) > 0 else reach
        return np.where(known, threshold - shift, -np.inf)


def _log_odds(probability: Floats) -> Floats:
    return logit(np.clip(probability, _FLOOR, 1 - _FLOOR))


def _plot(score: Floats, weight: Floats, individual: Individuals, slope: float) -> Floats:
    """(2, points): normal quantiles and scores. A new row is below the i-th of n scores with chance i/(n + 1)."""
    if not len(score):
        return np.zeros((2, 0))
    order = np.argsort(score)
    score, weight = score[order], weight[order] / weight.sum()
    n = 1 / (weight @ weight)  # Kish's effective number of rows.
    quantile = ndtri(((weight.cumsum() - weight / 2) * n + 0.5) / (n + 1))
    bins = bin_starts(individual[order], range(len(score)))
    points = np.add.reduceat([quantile, score], bins, axis=1) / np.diff(bins, append=len(score))
    ends = np.array([-_REACH, _REACH])
    lowest, highest = np.array([ends, points[1, [0, -1]] + slope * (ends - points[0, [0, -1]])]).T
    # Rounding could otherwise leave the points unsorted.
    return np.maximum.accumulate(np.column_stack([lowest, points, highest]), axis=1)
