"""R-hat and effective sample sizes, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

They equal those of ``arviz_stats``, and a test holds them so. Every fit is diagnosed, and the library, which takes one
parameter at a time, is slower than NUTS itself (``examples/benchmarks/diagnostics.py``).
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayesnb.core.arrays import Floats

MEASURES = ["r_hat", "ess_bulk", "ess_tail"]
SUMMARIES = ["mean", "sd", "lower", "upper"]
_TAILS = np.array([0.05, 0.95])


def e_bfmi(energy: Floats) -> float:
    """The smallest E-BFMI of any chain: the mean squared change in energy between draws, over its variance."""
    with np.errstate(invalid="ignore", divide="ignore"):
        steps = np.diff(energy, axis=1)
        deviations = energy - energy.mean(axis=1, keepdims=True)
        return float(np.min(np.sum(steps**2, axis=1) / np.sum(deviations**2, axis=1)))


def summarised(draws: Floats) -> Floats:
    """The ``MEASURES`` and then the ``SUMMARIES`` of each of (parameters, chains, draws)."""
    parameters, _, length = draws.shape
    half = length // 2
    draws = np.ascontiguousarray(draws)
    split = (np.delete(draws, half, axis=-1) if length % 2 else draws).reshape(parameters, -1, half)
    flat = split.reshape(parameters, -1)
    order = np.argsort(flat, axis=1) + flat.shape[1] * np.arange(parameters)[:, None]
    ordered = flat.take(order)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        place = _TAILS * (ordered.shape[1] - 1)
        under, over = ordered[:, place.astype(int)], ordered[:, place.astype(int) + 1]
        summaries = [draws.mean(axis=(1, 2)), draws.std(axis=(1, 2), ddof=1), under + place % 1 * (over - under)]
        measures = np.full((parameters, len(MEASURES)), np.nan)
        if half >= 4:
            moves = np.isfinite(ordered[:, [0, -1]]).all(axis=1) & (ordered[:, 0] < ordered[:, -1])
            measures[moves] = _measures(split, ordered, order, under)[moves]
    return np.column_stack([measures, *summaries])


def _measures(split: Floats, ordered: Floats, order: Any, edges: Floats) -> Floats:
    """``ordered`` is each parameter's draws sorted, from their places ``order`` in the flattened ``split`` chains."""
    size = ordered.shape[1]
    scores = _normal_scores(ordered, order).reshape(split.shape)
    distance = np.abs(ordered - (ordered[:, size // 2 - 1, None] + ordered[:, size // 2, None]) / 2)
    by_distance = np.argsort(distance, axis=1) + size * np.arange(len(split))[:, None]
    folded = _normal_scores(distance.take(by_distance), order.take(by_distance)).reshape(split.shape)
    # A draw is at or below an interpolated quantile just when it is at or below the order statistic under it.
    tail = np.minimum(*(_ess((split <= edge[:, None, None]).astype(np.float32)) for edge in edges.T))
    return np.column_stack([np.maximum(_r_hat(scores), _r_hat(folded)), _ess(scores), tail])


@lru_cache(maxsize=4)
def _blom_scores(size: int) -> Any:
    """The normal score of each rank and half rank from 1 to ``size``."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)).astype(np.float32)


def _normal_scores(ordered: Floats, order: Any) -> Any:
    """The normal scores of sorted draws, put back in their places. Ties share their mean rank."""
    size = ordered.shape[1]
    table = _blom_scores(size)
    same = np.zeros((len(ordered), size), dtype=bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=same[:, 1:])
    scores = np.empty(ordered.size, dtype=np.float32)
    scores[order] = table[::2]
    tied = np.flatnonzero(same)
    if len(tied):
        tied = np.union1d(tied - 1, tied)
        first = np.flatnonzero(~same.ravel()[tied])
        run = np.diff(first, append=len(tied))
        scores[order.ravel()[tied]] = np.repeat(table[2 * (tied[first] % size) + run - 1], run)
    return scores


def _r_hat(chains: Any) -> Floats:
    """The R-hat of normal scores. Their means are near zero, so raw sums of squares lose no precision."""
    length = chains.shape[-1]
    means = chains.mean(axis=-1).astype(np.float64)
    within = np.mean(np.vecdot(chains, chains) - length * means**2, axis=-1) / (length - 1)
    return np.sqrt(means.var(axis=-1, ddof=1) / within + (length - 1) / length)


def _ess(chains: Any) -> Floats:
    """The effective sample size, by Geyer's initial monotone sequence: it sums pairs of autocorrelations, until
    one is not positive.

    That is usually within a few lags, so they are taken one at a time and not by a Fourier transform.
    """
    parameters, count, length = chains.shape
    means = chains.mean(axis=-1, keepdims=True)
    centred = chains - means
    going = np.arange(parameters)

    def autocovariance(lag: int) -> Floats:
        return np.vecdot(centred[..., lag:], centred[..., : length - lag]).mean(axis=1, dtype=np.float64) / length

    variance = autocovariance(0)
    within = variance * length / (length - 1)
    total = variance + means[..., 0].var(axis=1, ddof=1)
    time = np.full(parameters, -1.0)
    least = np.full(parameters, np.inf)
    for lag in range(0, length - 2, 2):
        even, odd = (1 - (within[going] - autocovariance(lag + i)) / total[going] for i in (0, 1))
        even = even if lag else np.ones(parameters)
        pair = even + odd
        least[going] = np.minimum(least[going], pair)
        more = (pair > 0) & (lag + 2 < length - 2)
        time[going] += np.where(more, 2 * least[going], np.where(pair >= 0, even, np.maximum(even, 0.0)))
        if not more.all():
            centred, going = centred[more], going[more]
        if not len(going):
            break
    return count * length / np.maximum(time, 1 / np.log10(count * length))
