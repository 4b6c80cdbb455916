"""The statistics of measurements: moments, and weighted rows where moments are not enough.

Each class's count, mean and centred scatter are sufficient for a Gaussian likelihood of complete rows. Rows with gaps,
and the rows of Student-t classes, have no sufficient statistics and are kept as ``Rows``.

The d columns are held as B independent blocks of b columns each. A full covariance is one block of d
columns, and a diagonal one is d blocks of one, so that one set of formulas serves both.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Integers, Mask, diagonal, groups, outer, patterns, placed, ratio, spans
from bayesnb.core.records import saved
from bayesnb.core.threads import in_parallel

_CHUNK = 1 << 17  # Numbers that are centred at a time, few enough to stay in the cache for the product that follows.


@saved("Moments")
@dataclass(frozen=True)
class Moments:
    """``count`` (K, B), ``mean`` (K, B, b) and ``scatter`` (K, B, b, b) = Σ w (x − mean)(x − mean)ᵀ."""

    count: Floats
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, X: NDArray[Any], codes: Integers, weights: Floats | None, classes: int, joint: bool) -> "Moments":
        """The moments of the columns together if ``joint``, and otherwise of each column's observed cells."""
        d = X.shape[1]
        blocks, size = (1, d) if joint else (d, 1)
        empty = cls(np.zeros((1, blocks)), np.zeros((1, blocks, size)), np.zeros((1, blocks, size, size)))

        def of_class(rows: Integers) -> Moments:
            chunks = (rows[span] for span in spans(len(rows), max(_CHUNK // max(d, 1), 4 * size)))
            with np.errstate(invalid="ignore", over="ignore"):  # Callers look for results that are not finite.
                parts = (_of_chunk(X, chunk, weights, joint) for chunk in chunks)
                return reduce(Moments.merge, parts, empty)

        parts = in_parallel(of_class, groups(codes, classes), most=1 + X.size // (8 * _CHUNK))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(empty)))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows, by Chan's update. It forms no raw sums of squares, which lose digits."""
        count = self.count + other.count
        share = ratio(other.count, count)
        shift = other.mean - self.mean
        between = outer(shift * np.sqrt(self.count * share)[..., None])
        return Moments(count, self.mean + share[..., None] * shift, self.scatter + other.scatter + between)

    def relabel(self, position: Integers, classes: int) -> "Moments":
        return Moments(*(placed(part, position, classes) for part in vars(self).values()))

    def total(self) -> "Moments":
        """The moments of all classes together, as one class."""
        return reduce(Moments.merge, map(Moments, self.count[:, None], self.mean[:, None], self.scatter[:, None]))

    def by_column(self) -> "Moments":
        """The same rows as d blocks of one column."""
        classes, _, size = self.mean.shape
        return Moments(
            np.repeat(self.count, size, axis=1),
            self.mean.reshape(classes, -1, 1),
            diagonal(self.scatter).reshape(classes, -1, 1, 1),
        )

    def select(self, keep: Integers, joint: bool) -> "Moments":
        """The moments of some of the columns."""
        if joint:
            return Moments(self.count, self.mean[..., keep], self.scatter[..., keep, :][..., keep])
        return Moments(self.count[:, keep], self.mean[:, keep], self.scatter[:, keep])

    def standardised(self, centre: Floats, spread: Floats) -> "Moments":
        """The moments of (x − centre) / spread. A class without rows has mean zero."""
        centre, spread = centre.reshape(self.mean.shape[1:]), spread.reshape(self.mean.shape[1:])
        mean = np.where(self.count[..., None] > 0, (self.mean - centre) / spread, 0.0)
        return Moments(self.count, mean, self.scatter / outer(spread))

    def pooled(self, tied: bool) -> tuple[Floats, Floats]:
        """Count (G, B) and scatter (G, B, b, b) of each covariance: G is 1 if ``tied``, and K otherwise."""
        if tied:
            return self.count.sum(axis=0, keepdims=True), self.scatter.sum(axis=0, keepdims=True)
        return self.count, self.scatter


def _of_chunk(X: NDArray[Any], rows: Integers, weights: Floats | None, joint: bool) -> Moments:
    """The moments of some rows of one class: mean = Σ w x / Σ w, and then the scatter around it.

    Each column's first observed value is subtracted beforehand, which makes a constant column's scatter exactly zero.
    """
    x = (X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]).astype(np.float64, copy=False)
    w = np.ones(len(x)) if weights is None else weights[rows]
    count, first = np.full(x.shape[1], w.sum()), x[0].copy()
    gaps = np.isnan(x) if not joint and np.isnan(w @ x).any() else None
    if gaps is not None:
        count, first = w @ ~gaps, np.nan_to_num(x[gaps.argmin(axis=0), np.arange(x.shape[1])])
        np.copyto(x, first, where=gaps)
    x -= first
    shift = ratio(w @ x, count)
    x -= shift
    if joint:
        if weights is not None:
            x *= np.sqrt(w)[:, None]
        return Moments(np.full((1, 1), w.sum()), (first + shift)[None, None], (x.T @ x)[None, None])
    if gaps is not None:
        x[gaps] = 0.0
    return Moments(count[None], (first + shift)[None, :, None], (w @ np.square(x, out=x))[None, :, None, None])


@saved("Rows")
@dataclass(frozen=True)
class Rows:
    """``values`` (rows, d) with NaN for gaps, and each row's class and weight."""

    values: Floats
    codes: Integers
    weights: Floats

    @classmethod
    def of(cls, X: NDArray[Any], codes: Integers, weights: Floats) -> "Rows":
        """A copy of the rows that have any observed cell."""
        return cls(X.astype(np.float64, copy=False), codes, weights).take(~np.isnan(X).all(axis=1))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Any) -> "Rows":
        return Rows(self.values[rows], self.codes[rows], self.weights[rows])

    def merge(self, *others: "Rows") -> "Rows":
        return Rows(*(np.concatenate([getattr(part, name) for part in (self, *others)]) for name in vars(self)))

    def select(self, keep: Integers) -> "Rows":
        """Some of the columns, without the rows that then hold nothing."""
        return Rows.of(self.values[:, keep], self.codes, self.weights)

    @property
    def has_gaps(self) -> Mask:
        return np.asarray(np.isnan(self.values).any(axis=1))

    def standardised(self, centre: Floats, spread: Floats) -> "Rows":
        return replace(self, values=(self.values - centre) / spread)

    def moments(self, classes: int, joint: bool) -> Moments:
        return Moments.of(self.values, self.codes, self.weights, classes, joint)

    def compressed(self, slack: int = 1) -> "Rows":
        """Fewer rows with the same Gaussian likelihood.

        Where over 2d · ``slack`` rows share a class and a pattern of gaps, 2d rows with their moments replace them.
        """
        gaps = np.isnan(self.values)
        code_bits = np.unpackbits(self.codes.astype(np.uint32).view(np.uint8).reshape(-1, 4), axis=1)
        keep = np.ones(len(self), dtype=bool)
        stand_ins = []
        for _, rows in patterns(np.hstack([gaps, code_bits.astype(bool)])):
            if len(rows) <= 2 * gaps.shape[1] * slack:
                continue
            seen = ~gaps[rows[0]]
            group = Moments.of(self.values[np.ix_(rows, seen)], np.zeros_like(rows), self.weights[rows], 1, True)
            points = Rows.with_moments(group)
            values = np.full((len(points), len(seen)), np.nan)
            values[:, seen] = points.values
            stand_ins.append(Rows(values, np.full(len(points), self.codes[rows[0]]), points.weights))
            keep[rows] = False
        return self.take(keep).merge(*stand_ins)

    @classmethod
    def with_moments(cls, moments: Moments) -> "Rows":
        """2d weighted points for each class that has rows, with exactly its count, mean and scatter."""
        present = np.flatnonzero(moments.count[:, 0] > 0)
        count, mean, scatter = (part[present, 0] for part in vars(moments).values())
        d = mean.shape[-1]
        norm = np.sqrt(diagonal(scatter))
        unit = np.where(norm > 0, norm, 1.0)  # Rescaled, because columns may differ by orders of magnitude.
        lengths, axes = np.linalg.eigh(scatter / unit[:, :, None] / unit[:, None, :])
        steps = axes.mT * np.sqrt(np.maximum(lengths, 0) * d / count[:, None])[:, :, None] * norm[:, None, :]
        values = mean[:, None, :] + np.concatenate([steps, -steps], axis=1)
        return cls(values.reshape(-1, d), np.repeat(present, 2 * d), np.repeat(count / (2 * d), 2 * d))
