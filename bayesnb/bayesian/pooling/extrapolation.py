"""The further error of the pooled log odds in a row that lies beyond the training range.

No held-out row has tested the evidence e there, so it is taken to be wrong in both size and direction:

    true evidence of class k = e (1 + D ξ) + D ηₖ        ξ ~ Normal(0, s)        ηₖ ~ Normal(0, t)

    D² = Σⱼ shareⱼ · log(1 + excessⱼ)²

The excess is the distance from a number to its column's range, in widths of that range. A column's share is that of the
distances between rows, which favours the relevant columns. Unlike the other errors, this one also draws the probability
towards the class weights, since an interval cannot widen while its mean stays near 0 or 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.discriminants import Embedding
from bayesnb.core.arrays import Floats
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table

# s and t. With these, a row that is one width beyond the range of a leading column is hardly told from either class,
# and the log loss on the suite of real tables rises by under 0.1%.
_OF_SIZE, _OF_DIRECTION = 1.5, 2.0


@saved("Extrapolation")
@dataclass(frozen=True)
class Extrapolation:
    """The numeric columns, the ends of their ranges, and their shares."""

    columns: tuple[Name, ...]
    ends: Floats  # (2, d)
    share: Floats  # (d,)

    @classmethod
    def of(cls, coding: Coding, metric: Embedding) -> Self:
        ranges, owner = coding.ranges, coding.owner[coding.plain][metric.used]
        share = pd.Series(metric.variance).groupby(owner, sort=False).sum().to_dict()
        ends = np.reshape(list(ranges.values()), (-1, 2)).T.copy()
        return cls(tuple(ranges), ends, np.array([share.get(name, 0.0) for name in ranges]))

    def distance(self, table: Table) -> Floats:
        """(rows,): D."""
        if not self.columns:
            return np.zeros(len(table))
        x, (low, high) = table.numbers(self.columns), self.ends
        excess = np.fmax(np.maximum(low - x, x - high), 0) / (high - low)
        return np.sqrt(np.log1p(excess) ** 2 @ self.share)


def add_extrapolation(evidence: Floats, distance: Floats) -> None:
    """Add a draw of the error, in place, to each draw of the ``evidence`` (K, rows, S)."""
    if not (beyond := distance > 0).any():
        return
    classes, _, draws = evidence.shape
    # Evenly spaced quantiles, in an order that never changes, leave almost no Monte Carlo error in the mean.
    ranks = np.random.RandomState(0).random_sample((1 + classes, draws)).argsort()
    normal = ndtri((ranks + 0.5) / draws)
    error = _OF_SIZE * normal[0] * evidence[:, beyond] + _OF_DIRECTION * normal[1:, None]
    evidence[:, beyond] += distance[beyond, None] * error
