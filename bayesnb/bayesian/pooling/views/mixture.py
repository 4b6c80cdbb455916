"""Classes as mixtures of Student-t components, whose gaps are marginalised. C counts the components."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnb.core.arrays import Floats, Integers, diagonal, ratio, spans
from bayesnb.core.records import saved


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
    changes: Floats  # (C, 1 + d, B): of the share, relative to it, and of the mean, under each bootstrap weighting.

    @cached_property
    def _log_root(self) -> Floats:
        return np.log(diagonal(np.linalg.cholesky(self.precision))).sum(axis=-1)

    @cached_property
    def _members(self) -> list[slice]:
        return [slice(*ends) for ends in zip(self.starts, [*self.starts[1:], len(self.mean)], strict=True)]

    def log_density(self, data: Floats) -> Floats:
        """(K, rows, 1 + B). The bootstrap's densities are to first order in the ``changes``."""
        density = np.empty((len(self.starts), len(data), 1 + self.changes.shape[-1]))
        for span in spans(len(data), (1 << 18) // self.mean.size):
            logs, belief, _, gradient = self._scored(data[span][:, self.used])
            density[:, span] = logs[..., None]
            if self.changes.size:
                change = belief[..., None] * (gradient @ self.changes[:, 1:] + self.changes[:, :1])
                density[:, span, 1:] += [change[own].sum(axis=0) for own in self._members]
        return density

    def shares(self, data: Floats) -> Floats:
        """(K, rows, d): the log density, split among the observed entries.

        A component's distance is split as in ``Elliptical``, and what is no distance in equal parts.
        """
        x = data[:, self.used]
        logs, belief, residual, gradient = self._scored(x)
        parts = residual * gradient
        seen, df = ~np.isnan(x), self.degrees_of_freedom
        size, total = seen.sum(axis=1), parts.sum(axis=-1)  # The total is (df + size) · distance / (df + distance).
        radial = (df + size) / 2 * np.log1p(-np.minimum(total / (df + size), 1 - 1e-15))
        shares = np.add.reduceat(parts * (belief * ratio(radial, total))[..., None], self.starts)
        return shares + seen * ratio(logs - shares.sum(axis=-1), size)[..., None]

    def _scored(self, x: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Log densities (K, rows), but for a constant of each row. Then, for each component, its share of its
        class's density (C, rows), the residual, and the gradient of its log density in its mean (C, rows, d)."""
        residual, pull, log_root = self.residuals(x)
        distance, size, df = np.vecdot(residual, pull), np.sum(~np.isnan(x), axis=1), self.degrees_of_freedom
        logs = self.log_share[:, None] + log_root - (df + size) / 2 * np.log1p(distance / df)
        density = np.empty((len(self.starts), len(x)))
        for k, own in enumerate(self._members):
            top = logs[own].max(axis=0)
            relative = np.exp(logs[own] - top)
            total = relative.sum(axis=0)
            density[k], logs[own] = top + np.log(total), relative / total
        pull *= ((df + size) / (df + distance))[..., None]
        return density, logs, residual, pull

    def residuals(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """r (C, rows, d), with gaps m at their conditional means; Λ r, which is zero there; and −½ log |Σ| of the
        observed cells (C, rows), which is ½ log |Λ| − ½ log |Λ_mm|."""
        gaps = np.isnan(x)
        residual, log_root = x - self.mean[:, None], self._log_root[:, None].repeat(len(x), axis=1)
        if gaps.any():
            residual[:, gaps] = 0.0
            pull, widths = residual @ self.precision, gaps.sum(axis=1)
            for width in np.unique(widths[widths > 0]):
                alike = np.flatnonzero(widths == width)
                for span in spans(len(alike), (1 << 21) // (len(self.mean) * int(width) ** 2)):
                    rows = alike[span]
                    m = np.nonzero(gaps[rows])[1].reshape(len(rows), width)
                    distinct, which = np.unique(m, axis=0, return_inverse=True)
                    block = self.precision[:, distinct[:, :, None], distinct[:, None, :]]
                    fill = np.linalg.inv(block)[:, which.ravel()] @ pull[:, rows[:, None], m, None]
                    residual[:, rows[:, None], m] = -fill[..., 0]
                    log_root[:, rows] -= np.linalg.slogdet(block).logabsdet[:, which.ravel()] / 2
        return residual, residual @ self.precision, log_root
