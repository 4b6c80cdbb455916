"""Rows with no label, given likely classes so that views can learn from them too.

As in mclust, EM fits Gaussian classes with one covariance to the labelled and the unlabelled rows together. That
works on the columns' own scale, since normal scores would close the gaps between classes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayesnb.bayesian.pooling.views.interface import TrainingRows, centred
from bayesnb.core.arrays import Floats, Integers, Mask, ratio

_STEPS = 25  # Of EM.
_WIDEST = 60  # A table with more entries is reduced to so many principal components.
_OUTLYING = 4  # Standard deviations, to which a value is held so that it cannot take a class for itself.
_LEAST = 0.05  # A row is not counted in a class that is less likely, which saves most of the copies.


@dataclass(frozen=True)
class Unlabelled:
    """The ``labelled`` rows, and the ``entries`` and ``weight`` of the others.

    Its methods learn only from the labelled rows that are ``known``, and from the others that are ``allowed``.
    """

    labelled: TrainingRows
    entries: Floats
    weight: Floats

    @cached_property
    def _points(self) -> Floats:
        """Of all the rows: standardised numbers and indicators, with the mean in gaps."""
        coding = self.labelled.coding
        x = coding.unscored(np.vstack([self.labelled.entries, self.entries]))[:, coding.plain]
        x, _, _ = centred(x, np.ones(len(x)))
        x = np.clip(ratio(x, x.std(axis=0)), -_OUTLYING, _OUTLYING)
        if x.shape[1] <= _WIDEST:
            return x
        left, lengths, _ = np.linalg.svd(x, full_matrices=False)
        return (left * lengths)[:, :_WIDEST]

    def probabilities(self, known: Mask, allowed: Mask) -> Floats:
        """(allowed rows, K)."""
        rows = self.labelled.take(known)
        x = self._points[np.append(known, allowed)]
        others, d = x[len(rows.codes) :], x.shape[1]
        membership = np.hstack([rows.membership, np.zeros((rows.classes, len(others)))])
        for step in range(_STEPS):
            if step < 2:  # From the second on, every row has its whole weight.
                second_moment = x.T * membership.sum(axis=0) @ x
            count = membership.sum(axis=1, keepdims=True)
            mean = membership @ x / (count + 1)
            scatter = second_moment - mean.T @ (mean * (count + 2))
            diagonal = np.diag((np.diag(scatter) + 2) / (count.sum() + 2))
            covariance = (scatter + (d + 2) * diagonal) / (count.sum() + d + 2)
            slope = np.linalg.solve(covariance, mean.T)
            probability = softmax(others @ slope - np.vecdot(mean, slope.T) / 2 + np.log(count.T + 1), axis=1)
            membership[:, len(rows.codes) :] = probability.T * self.weight[allowed]
        return probability

    def guessed(self) -> Integers:
        """A class for each unlabelled row, drawn from its probabilities."""
        known, allowed = np.ones(len(self.labelled.codes), dtype=bool), np.ones(len(self.weight), dtype=bool)
        probability = self.probabilities(known, allowed)
        return np.argmax(probability / np.random.default_rng(0).exponential(size=probability.shape), axis=1)

    def beside(self, known: Mask, allowed: Mask) -> TrainingRows:
        """The labelled rows, and then each unlabelled one in its likely classes."""
        rows, probability = self.labelled.take(known), self.probabilities(known, allowed)
        row, code = np.nonzero(probability >= min(_LEAST, 1 / rows.classes))
        return replace(
            rows,
            entries=np.vstack([rows.entries, self.entries[allowed][row]]),
            codes=np.append(rows.codes, code),
            weight=np.append(rows.weight, self.weight[allowed][row] * probability[row, code]),
        )
