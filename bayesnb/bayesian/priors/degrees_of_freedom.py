"""The degrees of freedom of Student-t classes, under every prior: 1 + exp(tail), for a normal ``tail`` most of whose
variance the classes share."""

import numpy as np

from bayesnb.core.arrays import Floats

MEDIAN, SHARED_SD, OWN_SD = 7.0, 1.0, 0.5
LINE = (
    f"log(ν_k − 1) ~ Normal(t, {OWN_SD:g}), t ~ Normal(log {MEDIAN:g}, {SHARED_SD:g})",
    "degrees of freedom, mostly shared among the classes",
)


def normal(classes: int) -> tuple[Floats, Floats]:
    """The mean and covariance of ``tail``."""
    return np.full(classes, np.log(MEDIAN)), SHARED_SD**2 + OWN_SD**2 * np.eye(classes)
