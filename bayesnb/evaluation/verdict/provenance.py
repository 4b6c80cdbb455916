"""What someone needs in order to make a result again: settings and versions, as strict JSON."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesnb import __version__

_PACKAGES = ("numpy", "scipy", "pandas", "scikit-learn", "jax", "numpyro", "arviz-stats", "matplotlib")


@cache
def versions() -> dict[str, str]:
    return {"bayesnb": __version__, "python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def strict(value: Any) -> Any:
    """``value`` in JSON's own types. JSON has no infinity, which is a result and so is spelt out; NaN is null.

    >>> strict({"loss": np.float64("inf"), 3: (float("nan"), np.True_)})
    {'loss': 'inf', '3': [None, True]}
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [strict(each) for each in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return type(value).__name__  # Its text holds a memory address, and so does a function's.
    return getattr(value, "__qualname__", None) or " ".join(str(value).split())
