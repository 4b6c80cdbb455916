"""How far a sample lies from replicates of it that a model simulated.

Each function takes (1 + R, rows, …): the observed sample, then R replicates. It measures all alike, so the
replicates' results are the reference distribution of the first. All rest on ranks, because Student-t classes
with few degrees of freedom simulate wild rows.
"""

import numpy as np
from scipy.stats import rankdata

from bayesnb.core.arrays import Floats, ratio

_LEVELS = np.linspace(0, 1, 52)[1:-1]


def distribution_gap(samples: Floats) -> Floats:
    """(1 + R,): the largest gap between a sample's distribution function and that of all replicates together."""
    count, rows = samples.shape
    pooled = np.sort(samples[1:], axis=None)
    edges = np.unique(pooled[(_LEVELS * len(pooled)).astype(int)])
    bins = np.searchsorted(edges, samples) + (len(edges) + 1) * np.arange(count)[:, None]
    below = np.bincount(bins.ravel(), minlength=count * (len(edges) + 1)).reshape(count, -1).cumsum(axis=1) / rows
    return np.abs(below - below[1:].mean(axis=0)).max(axis=1)


def shape_gap(samples: Floats) -> Floats:
    """The same, with each sample in its own units.

    A model has matched its training rows' centre and spread, and a replicate's stray from them by chance. Taking
    both out, as Lilliefors' test does, stops that chance from hiding a second mode.
    """
    return distribution_gap(_standardised(samples))


def correlation_gap(samples: Floats) -> tuple[Floats, tuple[int, int]]:
    """(1 + R,): the largest gap between a rank correlation and the replicates' mean; and the observed worst pair."""
    correlation = _rank_correlation(samples)
    gaps = np.triu(np.abs(correlation - correlation[1:].mean(axis=0)), 1)
    first, second = np.unravel_index(gaps[0].argmax(), gaps[0].shape)
    return gaps.max(axis=(1, 2)), (int(first), int(second))


def main_axis(samples: Floats) -> Floats:
    """(1 + R, rows): each sample along its first principal component, where two clusters show that no column does."""
    z = _standardised(samples)
    tamed = np.clip(z, -4, 4)
    return (z @ np.linalg.eigh(tamed.mT @ tamed)[1][..., -1:])[..., 0]


def _standardised(samples: Floats) -> Floats:
    ordered, trimmed = np.sort(samples, axis=1), samples.shape[1] // 20
    tamed = np.clip(samples, ordered[:, [trimmed]], ordered[:, [-1 - trimmed]])
    return ratio(samples - tamed.mean(axis=1, keepdims=True), tamed.std(axis=1, keepdims=True))


def _rank_correlation(samples: Floats) -> Floats:
    ranks = rankdata(samples, axis=1) - (samples.shape[1] + 1) / 2
    ranks = ratio(ranks, np.linalg.norm(ranks, axis=1, keepdims=True))
    return ranks.mT @ ranks
