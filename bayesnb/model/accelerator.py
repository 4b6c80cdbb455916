"""Decide when a GPU does the work. Without one, nothing here loads JAX."""

from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from bayesnb.core.arrays import Floats
from bayesnb.core.errors import InputError
from bayesnb.core.table import Table
from bayesnb.core.threads import cores
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.model.predictor import Predictor

# A GPU starts each step later than a CPU does, and compiles for seconds, so it gains only on large jobs.
_COVARIANCE_ENTRIES = 20_000  # Over all chains, in one gradient.
_MULTIPLICATIONS = 2e10  # For each CPU core, in one prediction.
_EXPONENTIAL = 20  # Multiplications that take about as long as one exponential.


@cache
def gpu() -> Any:
    """JAX's first GPU, or ``None``."""
    if find_spec("jax_plugins") is None:
        return None
    import jax

    try:
        return jax.devices("gpu")[0]
    except RuntimeError:
        return None


def _chosen(device: str, large: bool) -> Any:
    if device == "gpu" and gpu() is None:
        raise InputError(
            "device='gpu', but JAX finds no GPU. In a clone, run pip install \".[cuda]\", or use device='auto'."
        )
    return gpu() if device == "gpu" or (device == "auto" and large) else None


def for_sampling(device: str, chains: int, entries: int) -> Any:
    """The device on which to vectorise the chains, or ``None`` for CPU threads."""
    return _chosen(device, chains > 2 * cores() and chains * entries > _COVARIANCE_ENTRIES)


def probabilities(device: str, predictor: Predictor, table: Table) -> Floats | None:
    """Mean class probabilities on the GPU, or through Gaussian odds; ``None`` leaves them to ``Predictor.stack``.

    Both take a posterior whose one block has a covariance for its columns, and rows without gaps.
    """
    if type(predictor) is not Predictor or len(predictor.densities) != 1:  # A subclass has other log odds.
        return None
    (density,) = predictor.densities
    if not isinstance(density, Elliptical):
        return None
    X = density.encode(table)
    d = len(density.columns)
    per_score = density.distances.products + d + _EXPONENTIAL
    large = len(X) * len(predictor.class_weight) * density.draws * per_score > _MULTIPLICATIONS * cores()
    chosen = _chosen(device, large)
    if not len(X) or np.isnan(X).any():
        return None
    if chosen is not None:
        from bayesnb.model.device import mean_probabilities  # Loads JAX.

        found = mean_probabilities(chosen, density, predictor.class_weight, X)
    elif density.degrees_of_freedom is None and density.draws > 1 and predictor.class_weight.all():
        found = density.gaussian_odds.mean_probabilities(X, np.log(predictor.class_weight))
    else:
        return None
    return found if np.isfinite(found).all() else None
