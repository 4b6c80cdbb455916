"""Classes made of several clusters, found by k-means in the normal scores. Each cluster is a Student-t whose scale
matrix is drawn towards the one that all clusters share.

No number of clusters is right, so the log densities under several are averaged.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, View
from bayesnb.bayesian.pooling.views.mixture import Mixture
from bayesnb.core.arrays import Floats, Integers, column_products, groups, totals
from bayesnb.core.limits import FEWEST_ROWS
from bayesnb.core.records import saved

_MOST_COMPONENTS = 128  # Over all classes, which bounds the cost of a row.
_STEPS = 8  # Of k-means. The clusters need only be local, and not the best.

# These were chosen for the log loss on the suite of real tables.
_PLAN = ((32, 3), (32, 6), (32, 12))  # For each mixture: its most relevant scores, and the most clusters of a class.
_DEGREES_OF_FREEDOM = 5.0
_PULL = 0.5  # The rows' worth by which a cluster's mean is drawn to its class's, and its share to an equal one.


@saved("ClustersView")
@dataclass(frozen=True)
class Clusters(View):
    mixtures: tuple[Mixture, ...]

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        if not rows.coding.numbers:
            return None
        moments = ClassMoments.of(rows.entries[:, : len(rows.coding.numbers)], rows)
        class_mean = moments.centre + moments.mean
        chosen = ((moments.most_relevant(width), most) for width, most in _PLAN)
        return cls(tuple(_mixture(rows, used, class_mean[:, used], most) for used, most in chosen))

    def log_density(self, rows: CodedRows) -> Floats:
        return np.mean([mixture.log_density(rows.entries) for mixture in self.mixtures], axis=0)

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        terms, each = np.zeros(rows.entries.shape), np.arange(len(first))
        for mixture in self.mixtures:
            shares = mixture.shares(rows.entries)
            terms[:, mixture.used] += shares[first, each] - shares[second, each]
        return terms / len(self.mixtures)


def _mixture(rows: TrainingRows, used: Integers, class_mean: Floats, most: int) -> Mixture:
    gaps = np.isnan(rows.entries[:, used])
    x = np.where(gaps, class_mean[rows.codes], rows.entries[:, used])
    cluster = np.zeros(len(x), dtype=int)
    classes: list[int] = []
    for k, own in enumerate(groups(rows.codes, rows.classes)):
        found = _k_means(x[own], rows.weight[own], min(most, _MOST_COMPONENTS // rows.classes))
        cluster[own] = len(classes) + found
        classes += [k] * (found.max(initial=0) + 1)
    members, starts = groups(cluster, len(classes)), np.searchsorted(classes, np.arange(rows.classes))

    size = totals(cluster, rows.weight, len(classes))
    sums = np.array([rows.weight[own] @ x[own] for own in members])
    mean = (sums + _PULL * class_mean[classes]) / (size + _PULL)[:, None]
    log_share = np.log((size + _PULL) / np.add.reduceat(size + _PULL, starts)[classes])

    residual = (x - mean[cluster]) * ~gaps * np.sqrt(rows.weight)[:, None]
    variance = (column_products(residual, residual) + 2) / (rows.weight @ ~gaps + 2)
    scatter = np.array([residual[own].T @ residual[own] for own in members])
    scatter += np.array([np.diag(rows.weight[own] @ gaps[own] * variance) for own in members])
    precision = np.linalg.inv(_scale_matrices(scatter, size, variance))
    return Mixture(used, starts, log_share, mean, precision, _DEGREES_OF_FREEDOM)


def _scale_matrices(scatter: Floats, size: Floats, variance: Floats) -> Floats:
    """The more scores, the more rows' worth by which a matrix is drawn to a simpler one."""
    towards_diagonal = 0.5 * len(variance) + 2
    towards_shared = 0.3 * len(variance) + 5
    shared = (scatter.sum(axis=0) + towards_diagonal * np.diag(variance)) / (size.sum() + towards_diagonal)
    size = size[:, None, None]
    error_of_mean = 1 / (size + 1)
    return (scatter + towards_shared * shared) / (size + towards_shared) * (1 + error_of_mean)


def _k_means(x: Floats, weight: Floats, most: int) -> Integers:
    """Each row's cluster. One of too few rows is shared out among the others, since its mean would give them away.

    The rows come in no telling order, so evenly spaced ones are a random start.
    """
    count = min(most, len(x) // FEWEST_ROWS)
    if count < 2:
        return np.zeros(len(x), dtype=int)
    centres = x[np.linspace(0, len(x) - 1, count).astype(int)]
    for _ in range(_STEPS):
        distance = (np.vecdot(centres, centres) - 2 * x @ centres.T).astype(np.float32)  # Rounded, to keep ties.
        membership = (np.arange(count)[:, None] == distance.argmin(axis=1)) * weight
        centres = (membership @ x + 1e-9 * centres) / (membership.sum(axis=1, keepdims=True) + 1e-9)
    while True:
        cluster = distance.argmin(axis=1)
        size = np.bincount(cluster, minlength=distance.shape[1])
        if size.min() >= FEWEST_ROWS:
            return cluster
        distance = np.delete(distance, size.argmin(), axis=1)
