"""The training data as JAX arrays, and their likelihood: from sufficient statistics, or from rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bayesnb.bayesian.nuts.densities import Covariance, Statistics, log_gamma
from bayesnb.bayesian.nuts.matrices import applied, rearranged, sweep, weighted_gram
from bayesnb.bayesian.posteriors.block import LEAST_SEEN, Padding
from bayesnb.bayesian.prior_interface import Shape
from bayesnb.core.arrays import Floats, groups
from bayesnb.families.continuous.moments import Moments, Rows

_MOST_PADDING = 8  # As a multiple of an array's least size. Up to that, padding costs less than compiling again.
STATIC = {"static": True}  # Marks a field that is part of the shape: another value compiles again.


class Gaps(NamedTuple):
    """Where the gaps are: P ``row`` numbers among the K · n rows, and up to m missing ``column`` numbers (m, P)."""

    row: Any
    column: Any
    real: Any  # False for the padding that gives every row m places.
    source: Any  # For each cell of the rows' ``centred``, which of the m · P places it is, if it is a gap.


class PaddedRows(NamedTuple):
    """``values`` (K, n, d), zero in gaps. Classes are padded to one length with rows of ``frequency`` zero."""

    values: Any
    observed: Any
    frequency: Any
    centred: Any  # (K, n, d + 1): less the class's mean in ``statistics``, zero in gaps, and then a column of ones.
    gaps: Gaps | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    """One block's training data. If ``rows`` is ``None``, the ``statistics`` are sufficient. Otherwise the likelihood
    is that of the rows, and the statistics are estimates that serve only to choose the sampler's coordinates.

    ``blur`` (G, B, b, b) is the covariance of the noise that each row is taken to have: the prior's blur, plus its
    floor under the directions in which a class does not vary.
    """

    statistics: Statistics
    scatter_root: Any  # (G, B, b, b): a square root of the scatter behind each covariance, with the blur.
    blur: Any
    rows: PaddedRows | None
    tail: Any  # (K,): a guess at log(degrees of freedom − 1).
    shape: Shape = field(metadata=STATIC)
    has_gaps: bool = field(metadata=STATIC)
    weighted: bool = field(metadata=STATIC)
    fillable: bool = field(metadata=STATIC)  # Whether the gaps may be sampled, so that the rows are complete.

    factorised = staticmethod(Covariance.of)

    @classmethod
    def of(
        cls, moments: Moments, blur: Floats, rows: Rows | None, df: Floats | None, shape: Shape, padding: Padding
    ) -> "Data":
        """The arrays of rows get the sizes in ``padding``, unless those are far larger than the rows need."""
        count, scatter = moments.pooled(shape.tied)
        lengths, axes = np.linalg.eigh(scatter + count[..., None, None] * blur)
        root = axes * np.sqrt(np.maximum(lengths, 0.0))[..., None, :]
        statistics = Statistics(moments.count, moments.count, moments.mean, moments.scatter)
        padded = _padded(rows, moments.mean.reshape(shape.classes, -1), shape.size > 1, padding) if rows else None
        has_gaps = bool(rows and np.isnan(rows.values).any())
        weighted = bool(rows and not has_gaps and np.any(rows.weights != 1))
        tail = np.zeros(shape.classes) if df is None else np.log(np.clip(df - 1, 1, 30))
        return cls(statistics, root, blur, padded, tail, shape, has_gaps, weighted, _fillable(padded, shape))

    @property
    def columns(self) -> int:
        return self.shape.sets * self.shape.size

    @property
    def padding(self) -> Padding | None:
        if self.rows is None:
            return None
        gaps, incomplete = (0, 0) if self.rows.gaps is None else self.rows.gaps.real.shape
        return Padding(self.rows.frequency.shape[1], incomplete, gaps)

    @property
    def scatter(self) -> Floats:
        return self.scatter_root @ self.scatter_root.mT

    @property
    def freedom(self) -> Floats:
        """(K, B): each class's degrees of freedom for its covariance. It stays positive for a class of one row."""
        return np.maximum(self.statistics.count - 1, self.statistics.count / 2)

    def unweighted_scatter(self) -> Floats:
        """The scatter of complete Student-t rows if all their precision weights were 1, with the blur."""
        assert self.rows is not None
        classes, n, d = self.rows.values.shape
        f = self.rows.frequency.ravel()
        rows = Rows(self.rows.values.reshape(-1, d), np.repeat(np.arange(classes), n), f).take(f > 0)
        moments = rows.moments(classes, joint=self.shape.sets == 1)
        return moments.scatter + moments.count[..., None, None] * self.blur

    def pooled(self, count: Any) -> Any:
        """The counts (K, B) behind each covariance, (G, B): summed over the classes if the covariances are tied."""
        return count.sum(axis=0, keepdims=True) if self.shape.tied else count

    def moments(self, row_weight: Any = None, gaps: Any = None) -> Statistics:
        """The statistics of the rows, with the blur, given the sampled variables that make them complete and Gaussian:
        each row's precision ``row_weight`` (K, n), or the values of the ``gaps`` (m, P), less the class's mean."""
        count, weight, mean, scatter = self.statistics
        if row_weight is not None or gaps is not None:
            assert self.rows is not None
            rows = self.rows.centred
            w = self.rows.frequency if row_weight is None else self.rows.frequency * row_weight
            where = self.rows.gaps
            if where is not None:
                cell = where.row * rows.shape[-1] + where.column
                filled = rearranged(jnp.ravel(gaps * where.real), jnp.maximum(where.source, 0), cell.ravel())
                rows = rows + jnp.where(where.source >= 0, filled, 0.0).reshape(rows.shape)
            if self.shape.size > 1:
                sums = weighted_gram(rows, w)[:, None]
                total, first, second = sums[..., -1, -1], sums[..., -1, :-1], sums[..., :-1, :-1]
            else:
                first, second = (jnp.sum(w[..., None] * rows[..., :-1] ** power, axis=1)[..., None] for power in (1, 2))
                total = jnp.broadcast_to(w.sum(axis=1, keepdims=True), count.shape)
                second = second[..., None]
            shift = first / (total[..., None] + 1e-100)
            weight = total
            mean = mean + shift
            scatter = second - shift[..., :, None] * first[..., None, :]
        return Statistics(count, weight, mean, scatter + weight[..., None, None] * self.blur)

    def log_likelihood(self, mean: Array, covariance: Covariance, df: Array | None) -> Array:
        """log p(rows | mean, Σ, df), up to a constant."""
        if self.rows is not None:
            return self._of_rows(self.rows, mean, covariance, df)
        count, _, centre, _ = self.statistics
        within = jnp.sum((covariance.whitener @ self.scatter_root) ** 2)
        between = jnp.sum(applied(covariance.whitener, mean - centre) ** 2, axis=-1)
        return -(within + jnp.sum(count * (between + covariance.log_det))) / 2

    def _of_rows(self, rows: PaddedRows, mean: Array, covariance: Covariance, df: Array | None) -> Array:
        """The likelihood of the observed cells."""
        classes, _, d = rows.values.shape
        residual = (rows.values - mean.reshape(classes, 1, d)) * rows.observed
        if self.shape.size == 1:
            precision = covariance.whitener.reshape(-1, 1, d) ** 2
            distance = jnp.sum((residual**2 + rows.observed * self.blur.reshape(-1, 1, d)) * precision, axis=-1)
            log_dets = jnp.sum(rows.observed * covariance.log_det[:, None, :], axis=-1)
        else:
            whitener = covariance.whitener[:, 0]
            log_dets = covariance.log_det
            if rows.gaps is not None:
                residual, correction = _marginalise(residual, whitener, rows.gaps)
                log_dets = log_dets + correction
            blur = jnp.sum(whitener @ self.blur[:, 0] * whitener, axis=(-2, -1))
            distance = jnp.sum((residual @ whitener.mT) ** 2, axis=-1) + blur[:, None]
        if df is None:
            return -jnp.sum(rows.frequency * (distance + log_dets)) / 2
        size = rows.observed.sum(axis=-1)
        df = df[:, None]
        sizes = jnp.arange(d + 1) if self.has_gaps else jnp.array([d])
        constant = log_gamma((df + sizes) / 2) - log_gamma(df / 2) - sizes / 2 * jnp.log(df / 2)
        if self.has_gaps:
            constant = jnp.take_along_axis(constant, size.astype(int), axis=1)
        return jnp.sum(rows.frequency * (constant - ((df + size) * jnp.log1p(distance / df) + log_dets) / 2))


def _marginalise(residual: Array, whitener: Array, gaps: Gaps) -> tuple[Array, Array]:
    """Residuals whose gaps m hold their conditional means, and log |Λ_mm| for each row, Λ being Σ⁻¹.

    The distance of such a row is that of its observed cells, and log |Σ_observed| = log |Σ| + log |Λ_mm|.
    The conditional mean minimises the distance, so the gradient need not pass through it.
    """
    classes, n, d = residual.shape
    precision = whitener.mT @ whitener
    owner = (gaps.row // n) % len(precision)
    block = precision.ravel()[(owner * d + gaps.column[:, None]) * d + gaps.column]
    inverse, log_dets = sweep(jnp.where(gaps.real[:, None] & gaps.real, block, jnp.eye(len(block))[..., None]))
    cell = gaps.row * d + gaps.column
    pull = lax.stop_gradient(residual @ precision).ravel()[cell] * gaps.real
    fill = -jnp.sum(lax.stop_gradient(inverse) * pull, axis=1)
    filled = residual + jnp.zeros(residual.size).at[cell].add(fill).reshape(residual.shape)
    return filled, jnp.zeros(classes * n).at[gaps.row].add(log_dets).reshape(classes, n)


def _fillable(rows: PaddedRows | None, shape: Shape) -> bool:
    """Whether the gaps can be sampled. A sampled value belongs to one row, so each row with gaps must have weight 1.
    Each class must also have values for ``LEAST_SEEN`` of each column."""
    if rows is None or rows.gaps is None or shape.heavy_tails or shape.tied:
        return False
    seen = np.einsum("kn,knd->kd", rows.frequency, rows.observed) >= LEAST_SEEN * rows.frequency.sum(axis=1)[:, None]
    return bool(seen.all() and np.all(rows.frequency.ravel()[rows.gaps.row[rows.gaps.real[0]]] == 1))


def _rounded_up(size: int, least: int, padding: int) -> int:
    """The next of 2ᵏ and 3 · 2ᵏ, so that tables of about one size share a compiled program."""
    if size <= padding <= max(2 * size, _MOST_PADDING * least):
        size = padding
    power = 1 << (max(size, least) - 1).bit_length()
    return 3 * power // 4 if 3 * power // 4 >= max(size, least) else power


def _padded(rows: Rows, mean: Floats, correlated: bool, padding: Padding) -> PaddedRows:
    classes, d = mean.shape
    members = groups(rows.codes, classes)
    n = _rounded_up(max(map(len, members)), 32, padding.rows)
    values = np.zeros((classes, n, d))
    frequency = np.zeros((classes, n))
    for k, index in enumerate(members):
        values[k, : len(index)] = rows.values[index]
        frequency[k, : len(index)] = rows.weights[index]
    centred = np.dstack([np.nan_to_num(values - mean[:, None]), np.ones((classes, n))])
    missing = np.isnan(values).reshape(-1, d)
    gaps = None
    if correlated and missing.any():
        incomplete = np.flatnonzero(missing.any(axis=1))
        row = np.zeros(_rounded_up(len(incomplete), 16, padding.incomplete), dtype=int)
        row[: len(incomplete)] = incomplete
        width = min(d, _rounded_up(missing.sum(axis=1).max().item(), 2, padding.gaps))
        column = np.argsort(~missing[row], axis=1, kind="stable")[:, :width].T  # Each row's missing columns first.
        real = missing[row, column]
        real[:, len(incomplete) :] = False
        source = np.full(centred.size, -1)
        source[(row * (d + 1) + column)[real]] = np.flatnonzero(real)
        gaps = Gaps(row, column, real, source)
    return PaddedRows(np.nan_to_num(values), (~np.isnan(values)).astype(np.float64), frequency, centred, gaps)
