"""Classes as mixtures of Student-t components, whose gaps are marginalised. C counts the components."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesnb.core.arrays import Floats, Integers, diagonal, ratio, spans
from bayesnb.core.records import saved
from bayesnb.families.continuous.gaps import conditioned

_CELLS = 1 << 18  # Residuals at a time, which then stay in the processor's cache.


class Scored(NamedTuple):
    log_density: Floats  # (K, rows), but for a constant of each row.
    responsibility: Floats  # (C, rows): each component's share of its class's density.
    residual: Floats  # (C, rows, d): with gaps at their conditional means.
    gradient: Floats  # (C, rows, d): of a component's log density, in its mean. It is zero in gaps.


@saved("Mixture")
@dataclass(frozen=True)
class Mixture:
    """Every class has at least one component, and those of a class stand together."""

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

    @cached_property
    def _class_of(self) -> Integers:
        return np.searchsorted(self.starts, np.arange(len(self.mean)), side="right") - 1

    def log_density(self, entries: Floats) -> Floats:
        """(K, rows)."""
        density = np.empty((len(self.starts), len(entries)))
        for span in spans(len(entries), _CELLS // self.mean.size):
            density[:, span] = self.scored(entries[span]).log_density
        return density

    def shares(self, entries: Floats) -> Floats:
        """(K, rows, d): the log density, split among the observed entries.

        A component's distance is split as in ``Elliptical``, and what is no distance in equal parts.
        """
        scored, df = self.scored(entries), self.degrees_of_freedom
        observed = ~np.isnan(entries[:, self.used])
        size = observed.sum(axis=1)
        parts = scored.residual * scored.gradient
        total = parts.sum(axis=-1)  # Which is (df + size) · distance / (df + distance).
        radial = (df + size) / 2 * np.log1p(-np.minimum(total / (df + size), 1 - 1e-15))
        shares = np.add.reduceat(parts * (scored.responsibility * ratio(radial, total))[..., None], self.starts)
        return shares + observed * ratio(scored.log_density - shares.sum(axis=-1), size)[..., None]

    def scored(self, entries: Floats) -> Scored:
        x, df = entries[:, self.used], self.degrees_of_freedom
        size = np.sum(~np.isnan(x), axis=1)
        given = conditioned(x - self.mean[:, None], self.precision)
        gradient = given.residual @ self.precision
        distance = np.vecdot(given.residual, gradient)
        gradient *= ((df + size) / (df + distance))[..., None]
        log_root = self._log_root[:, None] - given.log_determinant / 2
        logs = self.log_share[:, None] + log_root - (df + size) / 2 * np.log1p(distance / df)
        top = np.maximum.reduceat(logs, self.starts)
        relative = np.exp(logs - top[self._class_of])
        total = np.add.reduceat(relative, self.starts)
        return Scored(top + np.log(total), relative / total[self._class_of], given.residual, gradient)
