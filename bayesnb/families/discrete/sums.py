"""Draws of a row's log density for a posterior with too many parameters to hold draws of them all.

    log p(x | k, θ) = mean + Σᵥ loadingᵥ · zᵥ + the rest

The sum is over the row's nonzero entries, and zᵥ is the entry's log Gamma or log Beta variable, standardised.
The few terms that dominate are drawn one by one. The others add up to a nearly normal remainder, which is given their
variance and skewness. So the mean and variance are exact, and the cost hardly grows with the row's length.

A saved model's predictions depend on these draws, so no constant here may change, and no library's generator is used.
A stream of random numbers is a run of consecutive values in a fixed shuffle of a distribution's quantiles. A hash of
the seed, the entry and the class says where it starts. So a row gets the same draws on every call and in any batch.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import daxpy
from scipy.special import digamma, gammaincinv, ndtr, ndtri, polygamma

from bayesnb.core.arrays import Floats, Integers, ratio
from bayesnb.core.hashing import Hashes, mixed

_PERIOD = 1 << 14  # The number of quantiles in a shuffle.
_SHAPES = 2 ** (np.arange(-10, 15) / 2)  # The Gamma shapes whose quantiles are tabulated, by rising skewness.
_DOMINANT = 0.047  # A term with a larger share of the variance is drawn on its own.
# The lesser terms are hashed into this many normal streams, so that rows with entries in common are correlated.
_BUCKETS = 64


class Terms(NamedTuple):
    """For each nonzero cell: its ``row`` and ``entry``, and by class its ``loading`` and ``skewness`` (cells, K)."""

    row: Integers
    entry: Integers
    loading: Floats
    skewness: Floats


def log_gamma_cumulants(shape: Floats) -> Floats:
    """(3, …): the mean, variance and third cumulant of log g, for g ~ Gamma(``shape``).

    Counts repeat, so each distinct shape is evaluated once. The cumulants of the log of a Beta(a, b) variable are those
    for the shape a less those for a + b.
    """
    distinct, which = np.unique(shape.ravel(), return_inverse=True)
    return np.stack([digamma(distinct), polygamma(1, distinct), polygamma(2, distinct)])[:, which.reshape(shape.shape)]


def skewness(cumulants: Floats) -> Floats:
    return ratio(cumulants[2], cumulants[1] ** 1.5)


def by_row(row: Integers, values: Floats, rows: int) -> Floats:
    """(rows, K): values (cells, K) summed over the cells of each row."""
    return sparse.csr_array((np.ones(len(row)), (row, np.arange(len(row)))), (rows, len(row))) @ values


def beta_terms(present: sparse.csr_array, own: Floats, total: Floats) -> tuple[Floats, Floats, Terms]:
    """The mean, variance and terms of Σ log θᵥ over a row's entries, for independent θᵥ ~ Beta(own, total − own)."""
    row, entry, _ = sparse.find(present)
    cumulants = log_gamma_cumulants(own[entry]) - log_gamma_cumulants(total[entry])
    mean, variance = (by_row(row, each, present.shape[0]) for each in cumulants[:2])
    return mean, variance, Terms(row, entry, np.sqrt(cumulants[1]), skewness(cumulants))


def draw_sums(mean: Floats, variance: Floats, terms: Terms, keys: Integers, seed: int, draws: int) -> Floats:
    """(K, rows, S), given each sum's ``mean`` and ``variance`` (rows, K), and a key for each entry."""
    rows, classes = mean.shape
    row, entry, loading, skew = terms
    streams = _streams(draws)
    entry_hash = mixed(keys[entry].astype(np.uint64) ^ np.uint64(seed))
    dominant = loading**2 > _DOMINANT * variance[row]
    lesser = np.where(dominant, 0.0, loading)
    rest = np.maximum(variance - by_row(row, loading**2 * dominant, rows), 0.0)
    bend = np.clip(ratio(by_row(row, lesser * lesser * lesser * skew, rows), rest**1.5), -2, 2) / 6
    spread = np.sqrt(rest / (1 + 2 * bend**2))

    # A count sketch of the lesser terms. Its last coordinate stands for the zero entries, which rows mostly share.
    bucket = (entry_hash % _BUCKETS).astype(int)
    sign = np.where(entry_hash >> 63, 1.0, -1.0)
    sketch = by_row(row * (_BUCKETS + 1) + bucket, lesser * sign[:, None], rows * (_BUCKETS + 1))
    sketch = sketch.reshape(rows, _BUCKETS + 1, classes)
    unshown = variance - by_row(row, loading**2, rows)
    sketch[:, -1] = np.sqrt(np.maximum(unshown, 1e-6 * variance) + 1e-300)
    sketch /= np.linalg.norm(sketch, axis=1, keepdims=True)

    bucket_hash = mixed(np.arange(_BUCKETS + 1, dtype=np.uint64) ^ np.uint64(seed))
    normal = np.lib.stride_tricks.sliding_window_view(streams[-1], draws)
    sums = np.empty((classes, rows, draws))
    for k, total in enumerate(sums):
        z = sketch[:, :, k] @ normal[_start(bucket_hash, k)]
        np.multiply(z, (spread * bend)[:, [k]], out=total)  # Cornish and Fisher's z + bend · (z² − 1).
        total += spread[:, [k]]
        total *= z
        total += (mean - spread * bend)[:, [k]]
        own = np.flatnonzero(dominant[:, k])
        table = np.searchsorted(_SKEWNESS_EDGES, skew[own, k])
        for i, weight, t, start in zip(row[own], loading[own, k], table, _start(entry_hash[own], k), strict=True):
            daxpy(streams[t], total[i], draws, weight, start)  # In place.
    return sums


def _start(hashes: Hashes, k: int) -> Integers:
    """Where class k's streams start in the shuffle."""
    return (mixed(hashes + np.uint64(k)) % _PERIOD).astype(int)


@lru_cache(maxsize=2)
def _streams(draws: int) -> Floats:
    """A row of standardised, shuffled quantiles for each of ``_SHAPES``, and a last one for the normal."""
    rank = np.argsort(mixed(np.arange(_PERIOD, dtype=np.uint64)))
    normal = ndtri((np.arange(_PERIOD) + 0.5) / _PERIOD)
    knots = np.linspace(-4.1, 4.1, 165)
    at_knots = np.log(gammaincinv(_SHAPES[:, None], ndtr(knots)))
    quantiles = np.stack([*(np.interp(normal, knots, values) for values in at_knots), normal])
    quantiles -= quantiles.mean(axis=1, keepdims=True)
    quantiles /= quantiles.std(axis=1, keepdims=True)
    return quantiles.take(np.resize(rank, _PERIOD + draws), axis=1)


_SKEWNESS_EDGES = np.convolve([*skewness(log_gamma_cumulants(_SHAPES)), 0.0], [0.5, 0.5], "valid")
