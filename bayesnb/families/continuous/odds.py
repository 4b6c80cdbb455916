"""The odds of Gaussian classes, which cost less than their densities.

When all classes expand a row in the same terms, the first class's coefficients can be subtracted from the others'
beforehand, which saves its product and its exponential. Classes that are very unlike cancel digits in shared
terms, so each row's rounding error is bounded first.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Mask, spans
from bayesnb.core.threads import cores, in_parallel
from bayesnb.families.continuous.distances import Distances

LARGEST_SUM = 1e5  # Of the terms' magnitudes. It keeps the error of a log odds under about 1e-11.
_LARGEST_TOTAL = 1e100  # And its reciprocal is the smallest.
_TILE, _DRAWS = 1 << 18, 256  # The odds, and the draws, that are worked on at a time.


class Odds:
    """Built from ``Distances`` in a shared frame, whose coefficients it takes over."""

    def __init__(self, distances: Distances) -> None:
        self.distances, (coefficients, _) = distances, distances.expansion
        self.largest = np.maximum(coefficients.max(axis=(0, 2)), -coefficients.min(axis=(0, 2)))
        self.coefficients = coefficients[1:]
        self.coefficients -= coefficients[0]
        # The two constant terms become one, which frees the last to carry a shift for each row.
        self.coefficients[:, -2] += 2 * self.coefficients[:, -1]
        self.coefficients[:, -1] = 1.0
        self.typical = self.coefficients[:, :-1].mean(axis=-1)

    def _terms(self, x: NDArray[Any]) -> tuple[Floats, Mask]:
        """Each row is shifted by its likeliest class under a typical draw, which is nearly always enough."""
        (terms,) = self.distances.terms(x, -0.5, -1.0)
        accurate = np.abs(terms) @ self.largest < LARGEST_SUM
        terms[:, -1] = -np.max(terms[:, :-1] @ self.typical.T, axis=1, initial=0.0)
        return terms, accurate

    def mean_probabilities(self, x: NDArray[Any], log_weight: Floats) -> Floats:
        """(rows, K), and NaN in a row that would lose digits. No draw's probabilities are kept, so a few
        draws at a time go through memory that stays in the cache."""
        others, _, draws = self.coefficients.shape
        log_weight = np.broadcast_to(log_weight[1:] - log_weight[0], (others, draws))[:, None, :]

        @np.errstate(all="ignore")
        def of_rows(rows: slice) -> Floats:
            terms, accurate = self._terms(x[rows])
            first, sums = np.exp(terms[:, -1]), np.zeros((others + 1, len(terms)))
            memory = np.empty((others + 1) * len(terms) * _DRAWS)
            for some in spans(draws, _DRAWS):
                tile = memory[: sums.size * (some.stop - some.start)].reshape(*sums.shape, -1)
                total, odds = tile[0], np.matmul(terms, self.coefficients[..., some], out=tile[1:])
                odds += log_weight[..., some]
                np.exp(odds, out=odds)
                np.add(odds[0], first[:, None], out=total)
                for more in odds[1:]:
                    total += more
                np.reciprocal(total, out=total)
                sums[0] += total @ np.ones(total.shape[1])
                sums[1:] += np.vecdot(odds, total)
            accurate &= sums[0] < _LARGEST_TOTAL
            sums[0] *= first
            return np.where(accurate & (np.abs(sums.sum(axis=0) / draws - 1) < 1e-9), sums / draws, np.nan).T

        rounds = -(-len(x) // (cores() * max(_TILE // (others * _DRAWS), 16)))  # Each gives every core a piece.
        return np.concatenate(in_parallel(of_rows, spans(len(x), max(-(-len(x) // (rounds * cores())), 16))))

    def of(self, x: NDArray[Any], log_weight: Floats) -> tuple[Floats, Floats] | None:
        """Numbers (K, rows, S) proportional to p(x, y | θ), and their total over the classes.

        ``None`` if a row would lose digits.
        """
        terms, accurate = self._terms(x)
        if not accurate.all():
            return None
        log_weight = (log_weight[1:] - log_weight[0])[:, None, :]
        odds = np.empty((len(self.coefficients) + 1, len(x), self.coefficients.shape[-1]))
        odds[0] = np.exp(terms[:, -1:])
        others = np.matmul(terms, self.coefficients, out=odds[1:])
        others += log_weight
        np.exp(others, out=others)
        total = odds.sum(axis=0)
        if (far := (total.max(axis=1) > _LARGEST_TOTAL) | (total.min(axis=1) < 1 / _LARGEST_TOTAL)).any():
            logs = terms[far] @ self.coefficients + log_weight
            logs = np.concatenate([np.broadcast_to(terms[far, -1:], logs[:1].shape), logs])
            odds[:, far] = np.exp(logs - logs.max(axis=0))
            total[far] = odds[:, far].sum(axis=0)
        return odds, total
