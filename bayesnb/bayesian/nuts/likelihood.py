"""The training data as NUTS sees them, and their likelihood: from sufficient statistics, or from rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from bayesnb.bayesian.nuts.densities import Covariance, Statistics
from bayesnb.bayesian.nuts.matrices import applied, gram, sweep, times
from bayesnb.bayesian.shape import Shape
from bayesnb.core.arrays import Floats, groups
from bayesnb.families.continuous.em import gap_positions
from bayesnb.families.continuous.moments import Moments
from bayesnb.families.continuous.rows import Rows

STATIC = {"static": True}  # Marks a field that is part of the shape: another value compiles again.


class Gaps(NamedTuple):
    """For P rows that have gaps: which they are among the K · n, and their (m, P) missing columns."""

    row: Any
    column: Any
    real: Any  # False for the padding that gives every row m places.


class PaddedRows(NamedTuple):
    """``values`` (K, n, d), zero in gaps. Classes are padded to one length with rows of ``frequency`` zero."""

    values: Any
    observed: Any
    frequency: Any
    gaps: Gaps | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    """Either the ``statistics`` are sufficient, or there are ``rows``, and they only guide the coordinates.

    ``floor`` (G, B, b, b) is the variance given to the directions in which a class does not vary.
    """

    labels: Any
    statistics: Statistics
    scatter_root: Any  # (G, B, b, b), of the scatter pooled as the covariances are, with the floor.
    floor: Any
    rows: PaddedRows | None
    tail: Any  # (K,): a guess at log(degrees of freedom − 1).
    shape: Shape = field(metadata=STATIC)
    has_gaps: bool = field(metadata=STATIC)
    weighted: bool = field(metadata=STATIC)

    @classmethod
    def of(
        cls, labels: Floats, moments: Moments, floor: Floats, rows: Rows | None, df: Floats | None, shape: Shape
    ) -> "Data":
        count, scatter = moments.pooled(shape.tied)
        lengths, axes = np.linalg.eigh(scatter + count[..., None, None] * floor)
        root = axes * np.sqrt(np.maximum(lengths, 0.0))[..., None, :]
        statistics = Statistics(moments.count, moments.count, moments.mean, moments.scatter)
        padded = _padded(rows, len(labels), moments.mean.shape[-1] > 1) if rows else None
        has_gaps = bool(rows and np.isnan(rows.values).any())
        weighted = bool(rows and not has_gaps and np.any(rows.weights != 1))
        tail = np.zeros(shape.classes) if df is None else np.log(np.clip(df - 1, 1, 30))
        return cls(labels, statistics, root, floor, padded, tail, shape, has_gaps, weighted)

    @property
    def columns(self) -> int:
        return self.shape.sets * self.shape.size

    @property
    def scatter(self) -> Floats:
        return self.scatter_root @ self.scatter_root.mT

    @property
    def freedom(self) -> Floats:
        """(K, B): the rows that are left to tell of a class's covariance."""
        return np.maximum(self.statistics.count - 1, self.statistics.count / 2)

    def pooled(self, count: Any) -> Any:
        """(G, B) from (K, B)."""
        return count.sum(axis=0, keepdims=True) if self.shape.tied else count

    def moments(self, row_weight: Any) -> Statistics:
        """The statistics of complete rows whose precisions are multiplied by ``row_weight`` (K, n), with the floor.

        NumPy arrays give NumPy arrays.
        """
        count, weight, mean, scatter = self.statistics
        if row_weight is not None:
            assert self.rows is not None
            w = self.rows.frequency * row_weight
            total = w.sum(axis=1, keepdims=True)
            centre = (w[..., None] * self.rows.values).sum(axis=1) / (total + 1e-100)
            residual = self.rows.values - centre[:, None, :]
            if self.shape.size > 1:
                root = residual.mT * (self.rows.frequency**0.5 * row_weight**0.5)[:, None, :]
                scatter = root @ root.mT if isinstance(root, np.ndarray) else gram(root)
            else:
                scatter = (w[..., None] * residual**2).sum(axis=1)
            weight, mean = total + 0 * count, centre.reshape(mean.shape)
        scatter = scatter.reshape(self.statistics.scatter.shape)
        return Statistics(count, weight, mean, scatter + weight[..., None, None] * self.floor)

    def log_likelihood(self, mean: Array, covariance: Covariance, df: Array | None) -> Array:
        """log p(rows | mean, Σ, df), up to a constant."""
        if self.rows is not None:
            return self._of_rows(self.rows, mean, covariance, df)
        count, _, centre, _ = self.statistics
        within = jnp.sum(times(covariance.whitener, self.scatter_root) ** 2)
        between = jnp.sum(applied(covariance.whitener, mean - centre) ** 2, axis=-1)
        return -(within + jnp.sum(count * (between + covariance.log_det))) / 2

    def _of_rows(self, rows: PaddedRows, mean: Array, covariance: Covariance, df: Array | None) -> Array:
        """The likelihood of the observed cells."""
        classes, _, d = rows.values.shape
        residual = (rows.values - mean.reshape(classes, 1, d)) * rows.observed
        if self.shape.size == 1:
            precision = covariance.whitener.reshape(-1, 1, d) ** 2
            distance = jnp.sum((residual**2 + rows.observed * self.floor.reshape(-1, 1, d)) * precision, axis=-1)
            log_dets = jnp.sum(rows.observed * covariance.log_det[:, None, :], axis=-1)
        else:
            whitener, log_dets = covariance.whitener[:, 0], covariance.log_det
            if rows.gaps is not None:
                residual, correction = _marginalise(residual, whitener, rows.gaps)
                log_dets = log_dets + correction
            blur = jnp.sum(times(whitener, self.floor[:, 0]) * whitener, axis=(-2, -1))
            distance = jnp.sum((residual @ whitener.mT) ** 2, axis=-1) + blur[:, None]
        if df is None:
            return -jnp.sum(rows.frequency * (distance + log_dets)) / 2
        size, df = rows.observed.sum(axis=-1), df[:, None]
        sizes = jnp.arange(d + 1) if self.has_gaps else jnp.array([d])
        constant = gammaln((df + sizes) / 2) - gammaln(df / 2) - sizes / 2 * jnp.log(df / 2)
        if self.has_gaps:
            constant = jnp.take_along_axis(constant, size.astype(int), axis=1)
        return jnp.sum(rows.frequency * (constant - ((df + size) * jnp.log1p(distance / df) + log_dets) / 2))


def _marginalise(residual: Array, whitener: Array, gaps: Gaps) -> tuple[Array, Array]:
    """Residuals whose gaps m hold their conditional means, and log |Λ_mm| for each row, Λ being Σ⁻¹.

    The distance of such a row is that of its observed cells, and log |Σ_observed| = log |Σ| + log |Λ_mm|.
    The conditional mean minimises the distance, so the gradient need not pass through it.
    """
    classes, n, d = residual.shape
    precision = gram(whitener.mT)
    owner = (gaps.row // n) % len(precision)
    block = precision.ravel()[(owner * d + gaps.column[:, None]) * d + gaps.column]
    inverse, log_dets = sweep(jnp.where(gaps.real[:, None] & gaps.real, block, jnp.eye(len(block))[..., None]))
    cell = gaps.row * d + gaps.column
    pull = lax.stop_gradient(residual @ precision).ravel()[cell] * gaps.real
    fill = -jnp.sum(lax.stop_gradient(inverse) * pull, axis=1)
    filled = residual + jnp.zeros(residual.size).at[cell].add(fill).reshape(residual.shape)
    return filled, jnp.zeros(classes * n).at[gaps.row].add(log_dets).reshape(classes, n)


def _rounded_up(size: int, least: int) -> int:
    """The next of 2ᵏ and 3 · 2ᵏ, so that tables of about one size share a compiled program."""
    power = 1 << (max(size, least) - 1).bit_length()
    return 3 * power // 4 if 3 * power // 4 >= max(size, least) else power


def _padded(rows: Rows, classes: int, correlated: bool) -> PaddedRows:
    members = groups(rows.codes, classes)
    n, d = _rounded_up(max(map(len, members)), 32), rows.values.shape[1]
    values, frequency = np.zeros((classes, n, d)), np.zeros((classes, n))
    for k, index in enumerate(members):
        values[k, : len(index)], frequency[k, : len(index)] = rows.values[index], rows.weights[index]
    missing = np.isnan(values).reshape(-1, d)
    gaps = None
    if correlated and missing.any():
        incomplete = np.flatnonzero(missing.any(axis=1))
        row = np.zeros(_rounded_up(len(incomplete), 8), dtype=int)
        row[: len(incomplete)] = incomplete
        column, real = gap_positions(missing[row], _rounded_up(int(missing.sum(axis=1).max()), 2))
        real[len(incomplete) :] = False
        gaps = Gaps(row, column.T, real.T)
    return PaddedRows(np.nan_to_num(values), (~np.isnan(values)).astype(np.float64), frequency, gaps)
