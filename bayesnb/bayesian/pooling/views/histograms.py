"""Naive Bayes over levels and bins, in which a column's evidence may take any shape.

    θₖ ~ Dirichlet(a · the column's overall frequencies)

Each column has its own a, averaged over its posterior on a grid. A large one says that the column is irrelevant.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import gammaln, softmax

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.interface import CodedRows, View
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.records import saved
from bayesnb.families.interface import Evidence

_STRENGTHS = np.array([1.0, 4, 16, 64, 256, 4096])[:, None, None]


@saved("HistogramsView")
@dataclass(frozen=True)
class Histograms(View):
    share: ClassVar[float] = 1.5
    coding: Coding
    used: Integers  # (D,)
    log_frequency: Floats  # (K, D, draws)

    @classmethod
    def learn(cls, rows: CodedRows, bootstrap: Floats) -> Self | None:
        used = np.flatnonzero(rows.coding.factor >= 0)
        if not len(used):
            return None
        entries = np.nan_to_num(rows.entries[:, used])
        _, starts, column = np.unique(rows.coding.factor[used], return_index=True, return_inverse=True)

        def by_column(values: Floats) -> Floats:
            return np.add.reduceat(values, starts, axis=-1)

        counts = rows.membership @ entries
        overall = counts.sum(axis=0) + 0.01
        prior = _STRENGTHS * overall / by_column(overall)[column]
        log_evidence = by_column(gammaln(counts + prior) - gammaln(prior))
        log_evidence -= gammaln(by_column(counts) + _STRENGTHS) - gammaln(_STRENGTHS)
        belief = softmax(log_evidence.sum(axis=1, keepdims=True), axis=0)[..., column]

        def log_frequency(counts: Floats) -> Floats:
            return np.log(np.sum(belief * (counts + prior) / (by_column(counts)[:, column] + _STRENGTHS), axis=0))

        tables = [counts, *(rows.membership * weights @ entries for weights in bootstrap)]
        return cls(rows.coding, used, np.stack([log_frequency(table) for table in tables], axis=-1).copy())

    @property
    def draws(self) -> int:
        return self.log_frequency.shape[-1]

    def log_density(self, data: Floats) -> Floats:
        return np.nan_to_num(data[:, self.used]) @ self.log_frequency

    def evidence(self, data: Floats, first: Integers, second: Integers) -> Evidence:
        share, table = data[:, self.used], self.log_frequency[..., 0]
        row, entry = np.nonzero(share > 0)
        value = share[row, entry] * (table[first[row], entry] - table[second[row], entry])
        return Evidence(row, self.coding.owner[self.used][entry], value)
