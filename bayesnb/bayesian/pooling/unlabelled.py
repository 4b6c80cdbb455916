"""Rows with no label, given likely classes so that views can learn from them too.

As in mclust, EM fits Gaussian classes with one covariance to the labelled and the unlabelled rows together. That
works on the columns' own scale, since normal scores would close the gaps between classes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayesnb.bayesian.pooling.views.interface import Centred, CodedRows
from bayesnb.core.arrays import Floats, Integers, Mask, ratio

_STEPS = 25
_WIDEST = 60  # Principal components, of a table with more entries.
_OUTLYING = 4  # Standard deviations.
_LEAST = 0.05  # A row is not counted in a class that is less likely.


@dataclass(frozen=True)
class Unlabelled:
    """The ``labelled`` rows, and the ``entries`` and ``weight`` of the others."""

    labelled: CodedRows
    entries: Floats
    weight: Floats

    @cached_property
    def _points(self) -> Floats:
        """Of all the rows: standardised numbers and indicators, with the mean in gaps."""
        coding, entries = self.labelled.coding, np.vstack([self.labelled.entries, self.entries])
        x = coding.unscored(entries)[:, coding.plain]
        x = Centred.of(x, np.ones(len(x))).values
        x = np.clip(ratio(x, x.std(axis=0)), -_OUTLYING, _OUTLYING)
        if x.shape[1] <= _WIDEST:
            return x
        left, lengths, _ = np.linalg.svd(x, full_matrices=False)
        return (left * lengths)[:, :_WIDEST]

    def belief(self, known: Mask) -> Floats:
        """(unlabelled rows, K): their class probabilities, by the ``known`` labelled rows alone."""
        rows, (own, others) = self.labelled.take(known), np.split(self._points, [len(known)])
        x, d = np.vstack([own[known], others]), others.shape[1]
        membership = np.hstack([rows.membership, np.zeros((rows.classes, len(others)))])
        for step in range(_STEPS):
            if step < 2:  # From the second on, every row has its whole weight.
                second = x.T * membership.sum(axis=0) @ x
            count = membership.sum(axis=1, keepdims=True)
            mean = membership @ x / (count + 1)
            scatter = second - mean.T @ (mean * (count + 2))
            covariance = (scatter + (d + 2) * np.diag((np.diag(scatter) + 2) / (count.sum() + 2))) / (
                count.sum() + d + 2
            )
            slope = np.linalg.solve(covariance, mean.T)
            belief = softmax(others @ slope - np.vecdot(mean, slope.T) / 2 + np.log(count.T + 1), axis=1)
            membership[:, len(rows.codes) :] = belief.T * self.weight
        return belief

    def guessed(self) -> Integers:
        """A class for each unlabelled row, drawn from its probabilities."""
        belief = self.belief(np.ones(len(self.labelled.codes), dtype=bool))
        return np.argmax(belief / np.random.default_rng(0).exponential(size=belief.shape), axis=1)

    def beside(self, known: Mask) -> CodedRows:
        """The ``known`` labelled rows, and then each unlabelled one in its likely classes."""
        rows, belief = self.labelled.take(known), self.belief(known)
        row, code = np.nonzero(belief >= min(_LEAST, 1 / rows.classes))
        return replace(
            rows,
            entries=np.vstack([rows.entries, self.entries[row]]),
            codes=np.append(rows.codes, code),
            weight=np.append(rows.weight, self.weight[row] * belief[row, code]),
        )
