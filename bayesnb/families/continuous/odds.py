"""The mean class probabilities of Gaussian classes, through their odds against the first class.

When all classes expand a row in the same terms, the first class's coefficients can be subtracted from the others'
beforehand, which saves its product and its exponential. Classes that are very unlike cancel digits in shared
terms, so each row's rounding error is bounded first.

This is the one fast path of ``predict_proba`` on a CPU. Under 4,000 draws it is 2.5 times as fast as the general path
for two classes of 30 columns, and 1.8 times for three classes of 4 or 30: a minute less for a million wide rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, spans
from bayesnb.core.threads import cores, in_parallel
from bayesnb.families.continuous.distances import Distances

_LARGEST_SUM = 1e5  # Of the terms' magnitudes. It keeps the error of a log odds under about 1e-11.
_LARGEST_RECIPROCAL = 1e100  # Of a draw's total odds. Beyond it, odds that matter may have underflowed.
_TILE = 1 << 18  # Odds that are worked on at a time, which fit a core's cache,
_DRAWS = 256  # and the draws among them.
_FEWEST_ROWS = 16  # In a tile, so that its product reuses the coefficients that it reads.


class Odds:
    """Built from ``Distances`` in a shared frame, whose coefficients it takes over."""

    def __init__(self, distances: Distances) -> None:
        self.distances = distances
        coefficients, _ = distances.expansion
        self.largest = np.maximum(coefficients.max(axis=(0, 2)), -coefficients.min(axis=(0, 2)))
        self.coefficients = coefficients[1:]
        self.coefficients -= coefficients[0]
        # The two constant terms become one, which frees the last to carry a shift for each row.
        self.coefficients[:, -2] += 2 * self.coefficients[:, -1]
        self.coefficients[:, -1] = 1.0
        self.typical = self.coefficients[:, :-1].mean(axis=-1)

    def mean_probabilities(self, x: NDArray[Any], log_weight: Floats) -> Floats:
        """(rows, K), and NaN in a row that would lose digits."""
        others, _, draws = self.coefficients.shape
        prior_odds = np.broadcast_to(log_weight[1:] - log_weight[0], (others, draws))[:, None, :]
        most = max(_TILE // (others * _DRAWS), _FEWEST_ROWS)
        tiles = cores() * -(-len(x) // (cores() * most))  # The same number for each core.
        pieces = spans(len(x), max(-(-len(x) // tiles), _FEWEST_ROWS))
        return np.concatenate(in_parallel(lambda rows: self._of_tile(x[rows], prior_odds), pieces))

    @np.errstate(all="ignore")
    def _of_tile(self, x: NDArray[Any], prior_odds: Floats) -> Floats:
        others, _, draws = self.coefficients.shape
        (terms,) = self.distances.terms(x, -0.5, -1.0)
        accurate = np.abs(terms) @ self.largest < _LARGEST_SUM
        # Each row is shifted by its likeliest class under a typical draw, which is nearly always enough.
        terms[:, -1] = -np.max(terms[:, :-1] @ self.typical.T, axis=1, initial=0.0)
        first = np.exp(terms[:, -1])
        sums = np.zeros((others + 1, len(x)))
        memory = np.empty(sums.size * _DRAWS)
        for some in spans(draws, _DRAWS):
            tile = memory[: sums.size * (some.stop - some.start)].reshape(*sums.shape, -1)
            odds = np.matmul(terms, self.coefficients[..., some], out=tile[1:])
            odds += prior_odds[..., some]
            np.exp(odds, out=odds)
            total = np.add(odds[0], first[:, None], out=tile[0])
            for more in odds[1:]:
                total += more
            reciprocal = np.reciprocal(total, out=total)
            sums[0] += reciprocal @ np.ones(reciprocal.shape[1])
            sums[1:] += np.vecdot(odds, reciprocal)
        accurate &= sums[0] < _LARGEST_RECIPROCAL
        sums[0] *= first
        accurate &= np.abs(sums.sum(axis=0) / draws - 1) < 1e-9
        return np.where(accurate, sums / draws, np.nan).T
