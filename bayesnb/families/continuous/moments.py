"""Counts, means and centred scatter: all that a Gaussian likelihood needs of its rows.

The d columns are held as B independent blocks of b columns each. A full covariance is one block of d
columns, and a diagonal one is d blocks of one, so that one set of formulas serves both.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Integers, diagonal, groups, outer, placed, ratio, spans
from bayesnb.core.records import saved
from bayesnb.core.threads import in_parallel

_CHUNK = 1 << 17  # Numbers centred at a time: they stay in the cache for the product that follows.


@saved("Moments")
@dataclass(frozen=True)
class Moments:
    """``count`` (K, B), ``mean`` (K, B, b) and ``scatter`` (K, B, b, b) = Σ w (x − mean)(x − mean)ᵀ."""

    count: Floats
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, X: NDArray[Any], codes: Integers, weights: Floats | None, classes: int, joint: bool) -> "Moments":
        """Moments of the columns together (``joint``), or of each column's observed cells."""
        d = X.shape[1]
        blocks, size = (1, d) if joint else (d, 1)
        empty = cls(np.zeros((1, blocks)), np.zeros((1, blocks, size)), np.zeros((1, blocks, size, size)))
        accumulate = _joint if joint else _by_column

        def of_class(rows: Integers) -> Moments:
            chunks = (rows[span] for span in spans(len(rows), max(_CHUNK // max(d, 1), 4 * size)))
            with np.errstate(invalid="ignore", over="ignore"):  # Callers look for results that are not finite.
                parts = (accumulate(_take(X, chunk), None if weights is None else weights[chunk]) for chunk in chunks)
                return reduce(Moments.merge, parts, empty)

        parts = in_parallel(of_class, groups(codes, classes), most=1 + X.size // (8 * _CHUNK))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(empty)))

    def merge(self, other: "Moments") -> "Moments":
        """Chan's update, which never forms raw sums of squares."""
        count = self.count + other.count
        share = ratio(other.count, count)
        gap = other.mean - self.mean
        between = outer(gap * np.sqrt(self.count * share)[..., None])
        return Moments(count, self.mean + share[..., None] * gap, self.scatter + other.scatter + between)

    def relabel(self, position: Integers, classes: int) -> "Moments":
        return Moments(*(placed(part, position, classes) for part in vars(self).values()))

    def total(self) -> "Moments":
        """The moments of all classes together, as one class."""
        classes = (Moments(*(part[[k]] for part in vars(self).values())) for k in range(len(self.count)))
        return reduce(Moments.merge, classes)

    def by_column(self) -> "Moments":
        """The same rows as d blocks of one column."""
        classes, _, size = self.mean.shape
        return Moments(
            np.repeat(self.count, size, axis=1),
            self.mean.reshape(classes, -1, 1),
            diagonal(self.scatter).reshape(classes, -1, 1, 1),
        )

    def select(self, keep: Integers, joint: bool) -> "Moments":
        """Some of the columns."""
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


def _take(X: NDArray[Any], rows: Integers) -> Floats:
    return (X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]).astype(np.float64, copy=False)


def _joint(x: Floats, weights: Floats | None) -> Moments:
    """Measuring from the first row makes a constant column's scatter exactly zero."""
    w = np.ones(len(x)) if weights is None else weights
    first = x[0].copy()
    x -= first
    shift = w @ x / w.sum()
    x -= shift
    if weights is not None:
        x *= np.sqrt(weights)[:, None]
    return Moments(np.full((1, 1), w.sum()), (first + shift)[None, None], (x.T @ x)[None, None])


def _by_column(x: Floats, weights: Floats | None) -> Moments:
    w = np.ones(len(x)) if weights is None else weights
    gaps = np.isnan(x) if np.isnan(w @ x).any() else None
    if gaps is None:
        count = np.full(x.shape[1], w.sum())
        first = x[0].copy()
    else:
        count = w @ ~gaps
        first = np.nan_to_num(x[gaps.argmin(axis=0), np.arange(x.shape[1])])
        np.copyto(x, first, where=gaps)
    x -= first
    shift = ratio(w @ x, count)
    x -= shift
    if gaps is not None:
        x[gaps] = 0.0
    return Moments(count[None], (first + shift)[None, :, None], (w @ np.square(x, out=x))[None, :, None, None])
