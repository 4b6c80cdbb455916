"""The degrees of freedom of Student-t classes, under every prior: 1 + exp(tail), for a normal ``tail`` most of whose
variance the classes share."""

import numpy as np

from bayesnb.core.arrays import Floats

MEDIAN = 7.0  # Of ν − 1. With the next two, 95% of the prior lies between ν = 2 and 64: from very heavy to Gaussian.
SHARED_SD = 1.0
OWN_SD = 0.5  # A class seldom has the rows to show tails of its own.
LINE = (
    f"log(ν_k − 1) ~ Normal(t, {OWN_SD:g}), t ~ Normal(log {MEDIAN:g}, {SHARED_SD:g})",
    "degrees of freedom, mostly shared among the classes",
)


def normal(classes: int) -> tuple[Floats, Floats]:
    """The mean and covariance of ``tail``."""
    return np.full(classes, np.log(MEDIAN)), SHARED_SD**2 + OWN_SD**2 * np.eye(classes)
