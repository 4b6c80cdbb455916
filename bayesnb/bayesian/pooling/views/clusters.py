"""Classes made of several clusters, found by k-means. Each cluster is a Student-t whose scale matrix is drawn towards
the one that all clusters share. No number of clusters is right, so the log densities under several are averaged."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.interface import Centred, CodedRows, View
from bayesnb.bayesian.pooling.views.mixture import Mixture
from bayesnb.core.arrays import Floats, Integers, column_products, groups
from bayesnb.core.records import saved
from bayesnb.families.interface import Evidence

_MOST_COMPONENTS = 128  # Over all classes.
_ROWS_A_CLUSTER = 4
_DEGREES_OF_FREEDOM = 5.0
_STEPS = 8  # Of k-means.
_PULL = 0.5  # The rows' worth by which a cluster's mean is drawn to its class's, and its share to an equal one.


@saved("ClustersView")
@dataclass(frozen=True)
class Clusters(View):
    """In the normal scores of the numeric columns."""

    plan: ClassVar[tuple[tuple[int, int], ...]] = (
        (32, 3),
        (32, 6),
        (32, 12),
    )  # The most entries, and clusters a class.
    focus: ClassVar[float] = 0.0  # How far k-means favours the entries that differ most between classes.

    coding: Coding
    mixtures: tuple[Mixture, ...]

    @staticmethod
    def _candidates(coding: Coding) -> Integers:
        return np.flatnonzero(coding.factor < 0)

    @classmethod
    def learn(cls, rows: CodedRows, bootstrap: Floats) -> Self | None:
        candidates = cls._candidates(rows.coding)
        if not len(candidates):
            return None
        centred = Centred.of(rows.entries[:, candidates], rows.weight)
        count, mean, residual = centred.moments(rows.codes, rows.membership)
        variance = (column_products(residual, residual) + 1) / (rows.weight.sum() + 1)
        relevance = np.sum(count * mean**2, axis=0) / variance / (rows.classes - 1)  # Fisher's F.
        ranked, mixtures = np.argsort(-relevance.astype(np.float32), kind="stable"), []
        for width, clusters in cls.plan:
            best = ranked[:width]
            metric = (1 + relevance[best]) ** cls.focus
            class_mean = (centred.centre + mean)[:, best]
            mixtures.append(_mixture(rows, candidates[best], class_mean, metric, clusters, bootstrap))
        return cls(rows.coding, tuple(mixtures))

    @property
    def draws(self) -> int:
        return 1 + self.mixtures[0].changes.shape[-1]

    def log_density(self, data: Floats) -> Floats:
        return np.mean([mixture.log_density(data) for mixture in self.mixtures], axis=0)

    def evidence(self, data: Floats, first: Integers, second: Integers) -> Evidence:
        terms = []
        for mixture in self.mixtures:
            shares, (row, entry) = mixture.shares(data), np.nonzero(~np.isnan(data[:, mixture.used]))
            value = (shares[first[row], row, entry] - shares[second[row], row, entry]) / len(self.mixtures)
            terms.append((row, self.coding.owner[mixture.used][entry], value))
        return Evidence(*map(np.concatenate, zip(*terms, strict=True)))


@saved("LocalClustersView")
@dataclass(frozen=True)
class LocalClusters(Clusters):
    """Many small clusters in the few entries, of any kind, that matter most: how those interact."""

    plan: ClassVar[tuple[tuple[int, int], ...]] = ((4, 16), (8, 16), (16, 16))
    focus: ClassVar[float] = 0.25

    @staticmethod
    def _candidates(coding: Coding) -> Integers:
        return np.flatnonzero(coding.plain)


def _mixture(
    rows: CodedRows, used: Integers, class_mean: Floats, metric: Floats, most: int, bootstrap: Floats
) -> Mixture:
    gaps, d, total = np.isnan(rows.entries[:, used]), len(used), rows.weight.sum()
    x = np.where(gaps, class_mean[rows.codes], rows.entries[:, used])
    cluster = np.zeros(len(x), dtype=int)
    owners: list[int] = []
    for k, own in enumerate(groups(rows.codes, rows.classes)):
        size = min(
            most, len(own), int(rows.weight[own].sum() / _ROWS_A_CLUSTER + 1e-9), _MOST_COMPONENTS // rows.classes
        )
        cluster[own] = len(owners) + (_k_means(x[own] * metric, rows.weight[own], size) if size > 1 else 0)
        owners += [k] * max(size, 1)
    owner, members = np.array(owners), groups(cluster, len(owners))
    starts = np.searchsorted(owner, np.arange(rows.classes))

    weights = np.vstack([rows.weight, bootstrap * rows.weight])
    count = np.array([weights[:, own].sum(axis=1) for own in members]) + _PULL  # (C, 1 + B)
    mean = np.array([x[own].T @ weights[:, own].T for own in members]) + _PULL * class_mean[owner, :, None]
    log_share = np.log(count / np.add.reduceat(count, starts)[owner])
    fits = np.concatenate([log_share[:, None], mean / count[:, None]], axis=1)

    residual = (x - fits[cluster, 1:, 0]) * ~gaps * np.sqrt(rows.weight)[:, None]
    scatter = np.array([residual[own].T @ residual[own] for own in members])
    variance = (column_products(residual, residual) + 2) / (rows.weight @ ~gaps + 2)
    scatter += np.array([np.diag(rows.weight[own] @ gaps[own] * variance) for own in members])
    towards_diagonal, towards_shared = 0.5 * d + 2, 0.3 * d + 5
    shared = (scatter.sum(axis=0) + towards_diagonal * np.diag(variance)) / (total + towards_diagonal)
    size = count[:, :1, None] - _PULL
    # A new row also lies off by the error of the mean.
    precision = np.linalg.inv((scatter + towards_shared * shared) / (size + towards_shared) * (1 + 1 / (size + 1)))
    changes = fits[..., 1:] - fits[..., :1]
    changes[:, 0] = np.expm1(changes[:, 0])
    return Mixture(
        used, starts, fits[:, 0, 0].copy(), fits[:, 1:, 0].copy(), precision, _DEGREES_OF_FREEDOM, changes.copy()
    )


def _k_means(x: Floats, weight: Floats, size: int) -> Integers:
    """Each row's cluster. The rows come in no telling order, so evenly spaced ones are a random start."""
    centres = x[np.linspace(0, len(x) - 1, size).astype(int)]
    for _ in range(_STEPS):
        cluster = np.argmin((np.vecdot(centres, centres) - 2 * x @ centres.T).astype(np.float32), axis=1)
        membership = (np.arange(size)[:, None] == cluster) * weight
        centres = (membership @ x + 1e-9 * centres) / (membership.sum(axis=1, keepdims=True) + 1e-9)
    return cluster
