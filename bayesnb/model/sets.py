"""Prediction sets: every class whose log odds against the rest reach a threshold.

The thresholds are quantiles of the true class's log odds in held-out training rows. That is cross-conformal
prediction with the score of Sadinle, Lei and Wasserman (2019): by class, each has its own threshold; over all rows,
one threshold gives the smallest sets.

A class's scores are kept as a normal quantile plot, whose points are the means of five scores or more. Past its ends
the plot goes on as a straight line, so a class of a few rows has a threshold below all of them, and yet a finite one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit, ndtr, ndtri

from bayesnb.core.arrays import Floats, Integers, Mask, groups, ratio, totals
from bayesnb.core.limits import FEWEST_ROWS
from bayesnb.core.records import saved

_FLOOR = 1e-15  # A probability nearer to 0 or 1 is rounding.
_BORROWED_ROWS = 3  # Of the variance within all classes, in that of each class's scores.
_TAIL = 1.25  # Log odds have a longer lower tail than a normal. With 1, the suite's worst classes had 83% for 90%.
_TIED = 0.05  # Log odds so close differ by Monte Carlo error, and would be tied in a table of a few categories.
_REACH = 40.0  # The normal quantile at which the plot ends.


@saved("Sets")
@dataclass(frozen=True)
class Sets:
    """Class k's plot is the points from ``starts[k]`` to ``starts[k + 1]``. A class with no rows has none."""

    quantile: Floats
    score: Floats
    starts: Integers  # (K + 1,)
    shares: Floats  # (K,): the class weights under which the probabilities were made.

    @classmethod
    def of(cls, probability: Floats, codes: Integers, weight: Floats, shares: Floats) -> Self:
        """From held-out probabilities (rows, K)."""
        score = _log_odds(probability[np.arange(len(codes)), codes])
        count = totals(codes, np.ones(len(codes)), len(shares))
        mean = ratio(totals(codes, score, len(shares)), count)
        squares, freedom = totals(codes, (score - mean[codes]) ** 2, len(shares)), np.maximum(count - 1, 0)
        within = squares.sum() / max(freedom.sum(), 1)
        slope = _TAIL * np.sqrt((squares + _BORROWED_ROWS * within) / (freedom + _BORROWED_ROWS))
        plots = [_plot(score[own], weight[own], slope[k]) for k, own in enumerate(groups(codes, len(shares)))]
        quantile, score = np.hstack(plots)
        return cls(quantile.copy(), score.copy(), np.cumsum([0, *(plot.shape[1] for plot in plots)]), shares)

    def members(self, probability: Floats, coverage: float, by_class: bool, class_prior: Floats | None) -> Mask:
        """(rows, K), from ``probability`` under the ``shares``, for a population with this ``class_prior``."""
        population = self.shares if class_prior is None else class_prior
        thresholds = self._by_class(coverage) if by_class else self._over_all(coverage, population)
        return (_log_odds(probability) >= thresholds - _TIED) & (population > 0)

    def _plots(self) -> list[tuple[Floats, Floats]]:
        return list(zip(*(np.split(axis, self.starts[1:-1]) for axis in (self.quantile, self.score)), strict=True))

    def _by_class(self, coverage: float) -> Floats:
        """How common a class is changes nothing here. One with no rows cannot be ruled out."""
        level = ndtri(1 - coverage)
        return np.array([np.interp(level, *plot) if len(plot[0]) else -np.inf for plot in self._plots()])

    def _over_all(self, coverage: float, population: Floats) -> Floats:
        """One threshold, on the log odds as the population's class weights shift them."""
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


def _plot(score: Floats, weight: Floats, slope: float) -> Floats:
    """(2, points): normal quantiles and scores. The i-th of n scores stands at i / (n + 1), as a new row would."""
    if not len(score):
        return np.zeros((2, 0))
    order = np.argsort(score)
    score, weight = score[order], weight[order] / weight.sum()
    n = 1 / (weight @ weight)  # Kish's effective number of rows.
    quantile = ndtri(((weight.cumsum() - weight / 2) * n + 0.5) / (n + 1))
    bins = np.arange(max(len(score) // FEWEST_ROWS, 1)) * FEWEST_ROWS
    points = np.add.reduceat([quantile, score], bins, axis=1) / np.diff(bins, append=len(score))
    ends = np.array([-_REACH, _REACH])
    lowest, highest = np.array([ends, points[1, [0, -1]] + slope * (ends - points[0, [0, -1]])]).T
    return np.maximum.accumulate(np.column_stack([lowest, points, highest]), axis=1)  # Against rounding.
