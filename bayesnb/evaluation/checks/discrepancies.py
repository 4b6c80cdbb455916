"""How far a sample lies from replicates of it that a model simulated.

Each function takes (1 + R, rows, …): the observed sample, then R replicates. It measures all alike, so the
replicates' results are the reference distribution of the first. All rest on ranks or tame the extremes, because
Student-t classes with few degrees of freedom simulate wild rows.
"""

import numpy as np
from scipy.stats import rankdata

from bayesnb.core.arrays import Floats, ratio

_LEVELS = np.linspace(0, 1, 52)[1:-1]


def distribution_gap(samples: Floats) -> Floats:
    """(1 + R,): the largest gap between a sample's distribution function and that of all samples together."""
    pooled = np.sort(samples, axis=None)
    below = shares_below(samples, np.unique(pooled[(_LEVELS * len(pooled)).astype(int)]))
    return np.abs(below - below.mean(axis=0)).max(axis=1)


def shares_below(samples: Floats, edges: Floats) -> Floats:
    """(1 + R, edges): each sample's distribution function."""
    return np.array([sample.searchsorted(edges, "right") for sample in np.sort(samples, axis=1)]) / samples.shape[1]


def shape_gap(samples: Floats) -> Floats:
    """The same, with each sample in its own units.

    A model has matched its training rows' centre and spread, and a replicate's stray from them by chance. Taking
    both out, as Lilliefors' test does, stops that chance from hiding a second mode.
    """
    return distribution_gap(_standardised(samples))


def skew_gap(samples: Floats) -> Floats:
    """(1 + R,): skewness, the commonest flaw, which shows in fewer rows than a gap between distributions does."""
    z = np.clip(_standardised(samples), -3, 3)  # One stray row is no skew.
    z -= z.mean(axis=1, keepdims=True)
    skew = ratio(np.mean(z * z * z, axis=1), np.mean(z * z, axis=1) ** 1.5)
    return np.abs(skew - skew.mean())


def correlation_gap(samples: Floats) -> tuple[Floats, tuple[int, int]]:
    """(1 + R,): the largest gap between a rank correlation and its mean over samples; and the observed worst pair."""
    correlation = _rank_correlation(samples)
    gaps = np.triu(np.abs(correlation - correlation.mean(axis=0)), 1)
    first, second = np.unravel_index(gaps[0].argmax(), gaps[0].shape)
    return gaps.max(axis=(1, 2)), (int(first), int(second))


def main_axis(samples: Floats) -> Floats:
    """(1 + R, rows): each sample along its first principal component, where two clusters show that no column does."""
    z = _standardised(samples)
    tamed = np.clip(z, -4, 4)
    return (z @ np.linalg.eigh(tamed.mT @ tamed)[1][..., -1:])[..., 0]


def _standardised(samples: Floats) -> Floats:
    ordered = np.sort(samples, axis=1)
    trimmed = samples.shape[1] // 20
    tamed = np.clip(samples, ordered[:, [trimmed]], ordered[:, [-1 - trimmed]])
    return ratio(samples - tamed.mean(axis=1, keepdims=True), tamed.std(axis=1, keepdims=True))


def _rank_correlation(samples: Floats) -> Floats:
    ranks = rankdata(samples, axis=1) - (samples.shape[1] + 1) / 2
    ranks = ratio(ranks, np.linalg.norm(ranks, axis=1, keepdims=True))
    return ranks.mT @ ranks
