"""A view in which each class is a mixture of Student-t clusters, found by k-means in the normal scores.

The number of clusters is unknown, so the log densities of several mixtures are averaged. C is the number of components
in a mixture, over all classes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, View
from bayesnb.core.arrays import Floats, Integers, column_products, diagonal, groups, ratio, spans, totals
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS, Individuals, count_of, counts_by
from bayesnb.core.records import saved
from bayesnb.families.continuous.gaps import conditioned

_MOST_COMPONENTS = 128  # In a mixture, over all classes. It bounds the cost of predicting a row.
_STEPS = 8  # k-means stops early, since the clusters need only be compact, and not optimal.
_CELLS = 1 << 18  # Residuals are computed in pieces of so many numbers, which stay in the processor's cache.

# These were chosen for the log loss on the suite of real tables.
_MOST_SCORES = 32  # The most relevant are used.
_CLUSTERS = (3, 6, 12)  # The most clusters that a class has, in each mixture.
_DEGREES_OF_FREEDOM = 5.0
_PULL = 0.5  # As if by so many rows, a cluster's mean is shrunk to its class's, and its share to an equal one.


class ComponentTerms(NamedTuple):
    """A mixture's log density of some rows, with the quantities of each component that it was computed from."""

    log_density: Floats  # (K, rows), up to a term that the classes share.
    distance: Floats  # (C, rows): the squared Mahalanobis distance of the observed entries.
    responsibility: Floats  # (C, rows): each component's share of its class's density.
    residual: Floats  # (C, rows, d): with gaps at their conditional means.
    gradient: Floats  # (C, rows, d): of a component's log density with respect to its mean; zero in gaps.


@saved("Mixture")
@dataclass(frozen=True)
class Mixture:
    """Each class as a mixture of Student-t components. Every class has at least one, and they are sorted by class."""

    used: Integers  # (d,): the entries modelled.
    starts: Integers  # (K,): each class's first component.
    log_share: Floats  # (C,): within its class.
    mean: Floats  # (C, d)
    precision: Floats  # (C, d, d)
    degrees_of_freedom: float

    @cached_property
    def _log_root(self) -> Floats:
        """(C,): −½ log |Σ|."""
        return np.log(diagonal(np.linalg.cholesky(self.precision))).sum(axis=-1)

    def log_density(self, entries: Floats) -> Floats:
        """(K, rows), up to a term that the classes share. Gaps are marginalised exactly."""
        density = np.empty((len(self.starts), len(entries)))
        for span in spans(len(entries), _CELLS // self.mean.size):
            density[:, span] = self.by_component(entries[span]).log_density
        return density

    def shares(self, entries: Floats) -> Floats:
        """(K, rows, d): the log density, split among the observed entries.

        The part that depends on a component's distance rᵀ Σ⁻¹ r is split in proportion to rⱼ (Σ⁻¹ r)ⱼ, and the rest
        equally.
        """
        terms, df = self.by_component(entries), self.degrees_of_freedom
        observed = ~np.isnan(entries[:, self.used])
        size = observed.sum(axis=1)
        parts = terms.residual * terms.gradient
        radial = -(df + size) / 2 * np.log1p(terms.distance / df)
        shares = np.add.reduceat(
            parts * (terms.responsibility * ratio(radial, parts.sum(axis=-1)))[..., None], self.starts
        )
        return shares + observed * ratio(terms.log_density - shares.sum(axis=-1), size)[..., None]

    def by_component(self, entries: Floats) -> ComponentTerms:
        x, df = entries[:, self.used], self.degrees_of_freedom
        size = np.sum(~np.isnan(x), axis=1)
        given = conditioned(x - self.mean[:, None], self.precision)
        gradient = given.residual @ self.precision
        distance = np.vecdot(given.residual, gradient)
        gradient *= ((df + size) / (df + distance))[..., None]
        log_root = self._log_root[:, None] - given.log_determinant / 2
        logs = self.log_share[:, None] + log_root - (df + size) / 2 * np.log1p(distance / df)
        top, components = np.maximum.reduceat(logs, self.starts), np.diff(self.starts, append=len(logs))
        relative = np.exp(logs - top.repeat(components, axis=0))
        total = np.add.reduceat(relative, self.starts)
        return ComponentTerms(
            top + np.log(total), distance, relative / total.repeat(components, axis=0), given.residual, gradient
        )


class Scatter:
    """The scatter matrices Sₖ of weighted rows ``x`` about the ``mean`` of each one's ``component``.

    A gap adds its column's variance to the diagonal. That variance is estimated as if ``extra`` more rows had had a
    variance of 1, so it is never zero.
    """

    def __init__(self, x: Floats, component: Integers, weight: Floats, mean: Floats, extra: float) -> None:
        gaps, members = np.isnan(x), groups(component, len(mean))
        residual = np.nan_to_num(x - mean[component]) * np.sqrt(weight)[:, None]
        self.size = totals(component, weight, len(mean))[:, None, None]
        self.variances = np.diag((column_products(residual, residual) + extra) / (weight @ ~gaps + extra))
        self.matrices = np.array(
            [residual[own].T @ residual[own] + weight[own] @ gaps[own] * self.variances for own in members]
        )

    def covariances(self, m: float, nu: float) -> Floats:
        """(C, d, d): each component's covariance, shrunk by ν rows towards a pooled one, which is itself shrunk by m
        rows towards its diagonal D.

            Σₖ = (ν P + Sₖ) / (ν + Nₖ)        P = (m D + Σₖ Sₖ) / (m + N)
        """
        pooled = (m * self.variances + self.matrices.sum(axis=0)) / (m + self.size.sum())
        return (nu * pooled + self.matrices) / (nu + self.size)


@saved("ClustersView")
@dataclass(frozen=True)
class Clusters(View):
    """The mean of the log densities of mixtures with few and with many clusters."""

    description: ClassVar[str] = "mixtures of up to 3, 6 and 12 Student-t clusters of normal scores in each class"

    mixtures: tuple[Mixture, ...]

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        if not rows.coding.numbers:
            return None
        moments = ClassMoments.of(rows.entries[:, : len(rows.coding.numbers)], rows)
        used = moments.most_relevant(_MOST_SCORES)
        return cls(tuple(_mixture(rows, used, (moments.centre + moments.mean)[:, used], most) for most in _CLUSTERS))

    def log_density(self, rows: CodedRows) -> Floats:
        return np.mean([mixture.log_density(rows.entries) for mixture in self.mixtures], axis=0)

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        terms, each = np.zeros(rows.entries.shape), np.arange(len(first))
        for mixture in self.mixtures:
            shares = mixture.shares(rows.entries)
            terms[:, mixture.used] += shares[first, each] - shares[second, each]
        return terms / len(self.mixtures)


def _mixture(rows: TrainingRows, used: Integers, class_mean: Floats, most: int) -> Mixture:
    """Fit a mixture to the ``used`` scores, with at most so many clusters in each class."""
    scores = rows.entries[:, used]
    x = np.where(np.isnan(scores), class_mean[rows.codes], scores)
    cluster = np.zeros(len(x), dtype=int)
    classes: list[int] = []
    for k, own in enumerate(groups(rows.codes, rows.classes)):
        found = _k_means(x[own], rows.weight[own], rows.individual[own], min(most, _MOST_COMPONENTS // rows.classes))
        cluster[own] = len(classes) + found
        classes += [k] * (found.max(initial=0) + 1)
    starts = np.searchsorted(classes, np.arange(rows.classes))

    membership = (np.arange(len(classes))[:, None] == cluster) * rows.weight
    size = membership.sum(axis=1)
    mean = (membership @ x + _PULL * class_mean[classes]) / (size + _PULL)[:, None]
    log_share = np.log((size + _PULL) / np.add.reduceat(size + _PULL, starts)[classes])

    # More scores need more shrinkage. The error of a cluster's mean widens its predictive distribution.
    scatter = Scatter(scores, cluster, rows.weight, mean, 2)
    scale = scatter.covariances(0.5 * len(used) + 2, 0.3 * len(used) + 5) * (1 + 1 / (scatter.size + 1))
    return Mixture(used, starts, log_share, mean, np.linalg.inv(scale), _DEGREES_OF_FREEDOM)


def _k_means(x: Floats, weight: Floats, individual: Individuals, most: int) -> Integers:
    """Each row's cluster. One of too few individuals is dissolved, since its mean would disclose them.

    The rows have been shuffled, so evenly spaced ones are a random start.
    """
    count = min(most, count_of(individual) // FEWEST_INDIVIDUALS)
    if count < 2:
        return np.zeros(len(x), dtype=int)
    centres = x[np.linspace(0, len(x) - 1, count).astype(int)]
    for _ in range(_STEPS):
        distance = (np.vecdot(centres, centres) - 2 * x @ centres.T).astype(np.float32)  # Rounded to keep ties.
        membership = (np.arange(count)[:, None] == distance.argmin(axis=1)) * weight
        centres = (membership @ x + 1e-9 * centres) / (membership.sum(axis=1, keepdims=True) + 1e-9)
    while True:
        cluster = distance.argmin(axis=1)
        size = counts_by(cluster, individual, distance.shape[1])
        if size.min() >= FEWEST_INDIVIDUALS:
            return cluster
        distance = np.delete(distance, size.argmin(), axis=1)
