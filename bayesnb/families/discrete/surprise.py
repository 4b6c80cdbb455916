"""How unusual a discrete row is, judged by its surprise, −log p(x), against that of the class's own rows.

Surprises of independent entries add, and so do their cumulants. A shifted gamma distribution with the
first three of them gives the tail.
"""

import numpy as np
from scipy.special import gammaincc

from bayesnb.core.arrays import Floats, ratio


def cumulants(log_probability: Floats) -> Floats:
    """(…, 3): mean, variance and third central moment of the surprise, over the outcomes on the last axis."""
    probability = np.exp(log_probability)
    probability = ratio(probability, probability.sum(axis=-1, keepdims=True))
    surprise = np.where(probability > 0, -log_probability, 0.0)
    mean = np.sum(probability * surprise, axis=-1, keepdims=True)
    central = [np.sum(probability * (surprise - mean) ** order, axis=-1) for order in (2, 3)]
    return np.stack([mean[..., 0], *central], axis=-1)


def surprise_tail(log_probability: Floats, cumulants: Floats) -> Floats:
    """(K, rows): P(surprise ≥ this row's), from its log probability (rows, K) and cumulants (rows, K, 3).

    The row itself is one of the outcomes counted, so the tail is at least its own probability; that bound
    takes over where there are too few outcomes for a smooth approximation.
    """
    mean, variance, third = np.moveaxis(cumulants, -1, 0)
    varies = variance > 1e-12
    sd = np.sqrt(np.where(varies, variance, 1.0))
    shape = 4 / np.clip(third / sd**3, 0.01, None) ** 2
    excess = -log_probability - mean
    smooth = gammaincc(shape, np.maximum(shape + excess / sd * np.sqrt(shape), 0.0))
    return np.maximum(np.where(varies, smooth, excess < 1e-6), np.exp(log_probability)).T
