"""Naive Bayes over levels and bins, in which a column's evidence may take any shape.

    θₖ ~ Dirichlet(a · the column's overall frequencies)

Each column has its own a, averaged over its posterior on a grid. A large one says that the column is irrelevant.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import gammaln, softmax

from bayesnb.bayesian.pooling.views.interface import CodedRows, TrainingRows, View, among_entries
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.records import saved

_STRENGTHS = np.array([1.0, 4, 16, 64, 256, 4096])[:, None, None]


@saved("HistogramsView")
@dataclass(frozen=True)
class Histograms(View):
    share: ClassVar[float] = 1.5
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
        prior = _STRENGTHS * overall / by_column(overall)[column]
        log_evidence = by_column(gammaln(counts + prior) - gammaln(prior))
        log_evidence -= gammaln(by_column(counts) + _STRENGTHS) - gammaln(_STRENGTHS)
        belief = softmax(log_evidence.sum(axis=1, keepdims=True), axis=0)[..., column]
        frequency = np.sum(belief * (counts + prior) / (by_column(counts)[:, column] + _STRENGTHS), axis=0)
        return cls(used, np.ascontiguousarray(np.log(frequency)))

    def log_density(self, rows: CodedRows) -> Floats:
        return self.log_frequency @ np.nan_to_num(rows.entries[:, self.used]).T

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        contrast = self.log_frequency[first] - self.log_frequency[second]
        return among_entries(rows.entries[:, self.used] * contrast, self.used, rows)
