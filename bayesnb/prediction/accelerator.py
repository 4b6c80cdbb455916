"""Decide when a GPU does the work. Without one, nothing here loads JAX."""

from functools import cache
from importlib.util import find_spec
from typing import Any

from bayesnb.core.arrays import Floats
from bayesnb.core.errors import InputError
from bayesnb.core.table import Table
from bayesnb.core.threads import cores
from bayesnb.prediction.predictor import Predictor

# A GPU starts each step later than a CPU does, and compiles for seconds, so it gains only on large jobs.
_COVARIANCE_ENTRIES = 20_000  # Over all chains, in one gradient.
_MULTIPLICATIONS = 2e10  # For each CPU core, in one prediction.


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
    """Mean class probabilities by a shortcut, on the GPU or the CPU; ``None`` if there is none.

    Both take models that are one continuous block, and rows without gaps.
    """
    density: Any = predictor.densities[0] if len(predictor.densities) == 1 else None
    if not getattr(density, "terms", None):
        return None
    work = len(table) * len(predictor.class_weight) * density.draws * (density.terms + 20)
    if (chosen := _chosen(device, work > _MULTIPLICATIONS * cores())) is None:
        return density.mean_probabilities(density.encode(table), predictor.class_weight)
    from bayesnb.prediction.device import mean_probabilities

    return mean_probabilities(chosen, density, predictor.class_weight, density.encode(table))
