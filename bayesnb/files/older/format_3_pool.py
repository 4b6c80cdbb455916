"""Pools and prediction sets of format 3. They cannot be converted, because that would need the training rows.

Their intervals came from a Bayesian bootstrap: each view was refitted under B random weightings of the rows, and each
posterior draw added a random combination of the B deviations.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.bayesian.pooling.pool import BasePool, PooledScores
from bayesnb.bayesian.pooling.views.clusters import Clusters, Mixture
from bayesnb.bayesian.pooling.views.coding import KNOTS, Coding
from bayesnb.bayesian.pooling.views.discriminants import Linear, Shared, Sparse
from bayesnb.bayesian.pooling.views.interface import CodedRows, View
from bayesnb.bayesian.pooling.views.naive_bayes import Histograms
from bayesnb.core.arrays import Floats, Mask
from bayesnb.core.errors import InputError, warn
from bayesnb.core.records import Stored, Upgrade, saved
from bayesnb.core.table import Name, Table


@saved("Format3Coding")
@dataclass(frozen=True)
class _Coding(Coding):
    def _blanks(self, table: Table, columns: dict[Name, NDArray[Any]]) -> Floats:
        """In this format, a row that is all blank gives no evidence."""
        is_empty = np.all([pd.isna(values) for values in columns.values()], axis=0)
        return np.where(is_empty, np.nan, super()._blanks(table, columns))


@dataclass(frozen=True)
class _Bootstrapped(ABC):
    """A view's ``estimate``, with its bootstrap replicates."""

    estimate: View

    @abstractmethod
    def resampled(self, rows: CodedRows) -> Floats:
        """(K, rows, B): the log densities under each weighting, up to a term that all weightings share."""


@saved("Format3LinearView")
@dataclass(frozen=True)
class _BootstrappedLinear(_Bootstrapped):
    refits: View  # It has K · B classes: each true class under each weighting.
    classes: int

    def resampled(self, rows: CodedRows) -> Floats:
        density = self.refits.log_density(rows)
        return density.reshape(self.classes, len(density) // self.classes, len(rows.entries)).mT


@saved("Format3Mixture")
@dataclass(frozen=True)
class _Mixture(Mixture):
    changes: Floats  # (C, 1 + d, B): the relative change in each component's share, then the change in its mean.


@saved("Format3ClustersView")
@dataclass(frozen=True)
class _BootstrappedClusters(_Bootstrapped):
    estimate: Clusters

    def resampled(self, rows: CodedRows) -> Floats:
        """The change in the log densities, to first order in the changes of the parameters."""
        found = []
        for mixture in self.estimate.mixtures:
            assert isinstance(mixture, _Mixture)
            terms, changes = mixture.by_component(rows.entries), mixture.changes
            change = terms.responsibility[..., None] * (terms.gradient @ changes[:, 1:] + changes[:, :1])
            found.append(np.add.reduceat(change, mixture.starts))
        return np.mean(found, axis=0)


@saved("Format3Pool", unsaved=("diagnosis",))
@dataclass(frozen=True)
class BootstrapPool(BasePool):
    """A pool whose error is the bootstrap deviations of its views, combined by each draw's ``multipliers``."""

    bootstrapped: tuple[_Bootstrapped, ...]
    multipliers: Floats  # (B, S)

    def with_draws(self, draws: Any) -> Self:
        return replace(super().with_draws(draws), multipliers=self.multipliers[:, draws])

    def add_error(self, log_odds: Floats, scores: PooledScores) -> None:
        drawn, mean = scores.predictor.class_weight, scores.predictor.weights("joint")[:, None]
        log_odds += np.log(np.maximum(drawn, 1e-100) / np.maximum(mean, 1e-100))[:, None]
        for block in range(len(self.bounds)):
            log_odds += scores.deviations(block)
        if self.bootstrapped:
            resampled = [view.resampled(scores.coded) for view in self.bootstrapped]
            total = np.tensordot(scores.mean_weights[len(self.bounds) :], resampled, 1)
            log_odds += (total - total.mean(axis=-1, keepdims=True)) / np.sqrt(total.shape[-1] - 1) @ self.multipliers


@saved("Misses")
@dataclass(frozen=True)
class _Misses:
    """This format's form of ``Sets``. It describes the held-out rows whose likeliest class was wrong.

    ``probability`` has those of their true classes, in ascending order, and ``share`` the cumulative share of all rows.
    """

    probability: Floats
    share: Floats

    def members(self, probability: Floats, coverage: float, by_class: bool, class_prior: Floats | None) -> Mask:
        if class_prior is not None:
            raise InputError("This model, from bayesnb 0.1, has no sets for another class_prior. Fit it again.")
        if by_class:
            warn(
                "This model, from bayesnb 0.1, has sets that cover over all rows, but not in each class. Fit it again."
            )
        if not len(self.share):
            return np.zeros(probability.shape, dtype=bool)
        allowed = np.searchsorted(self.share, 1 - coverage, side="right")
        return probability >= np.concatenate([[0.0], self.probability[:-1], [1.0]])[allowed]


def _coding(fields: Stored) -> tuple[str, Stored]:
    return "Format3Coding", fields | {"tolerance": np.zeros(len(fields["codes"]))}


def _discriminant(kind: type[Linear | Shared | Sparse]) -> Upgrade:
    def upgrade(fields: Stored) -> tuple[str, Stored]:
        common = {name: fields[name] for name in ("used", "scale", "centre", "loadings", "noise")}
        mean, slope = fields["mean"], fields["slope"]  # (d, K, 1 + B)
        estimate = kind(**common, mean=mean[..., 0].copy(), slope=slope[..., 0].copy())
        refits = kind(**common, mean=mean[..., 1:].reshape(len(mean), -1), slope=slope[..., 1:].reshape(len(mean), -1))
        return "Format3LinearView", {"estimate": estimate, "refits": refits, "classes": mean.shape[1]}

    return upgrade


def _histograms(fields: Stored) -> tuple[str, Stored]:
    used, table = fields["used"], fields["log_frequency"]  # (K, d, 1 + B)
    estimate, refits = (
        Histograms(used, table[..., 0].copy()),
        Histograms(used, table[..., 1:].mT.reshape(-1, len(used))),
    )
    return "Format3LinearView", {"estimate": estimate, "refits": refits, "classes": len(table)}


def _clusters(fields: Stored) -> tuple[str, Stored]:
    return "Format3ClustersView", {"estimate": Clusters(fields["mixtures"])}


def _pool(fields: Stored) -> tuple[str, Stored]:
    """This format did not save the number of rows, which is filled in later from the model."""
    nothing = np.zeros(0), np.zeros(0), np.zeros((0, KNOTS)), np.zeros((0, KNOTS))
    return "Format3Pool", fields | {
        "coding": fields["coding"] or Coding((), *nothing, (), (), (), np.zeros(0)),
        "views": tuple(view.estimate for view in fields["views"]),
        "bootstrapped": fields["views"],
        "rows": 0.0,
    }


UPGRADES: dict[str, Upgrade] = {
    "Coding": _coding,
    "SharedView": _discriminant(Shared),
    "MeasuredView": _discriminant(Linear),
    "SparseView": _discriminant(Sparse),
    "HistogramsView": _histograms,
    "Mixture": lambda fields: ("Format3Mixture", fields),
    "ClustersView": _clusters,
    "LocalClustersView": _clusters,
    "Pool": _pool,
}
