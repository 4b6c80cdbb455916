"""Bayesian generative classifiers, beside the plug-in ones.

Names are imported on first use, so that ``import bayesnb`` and ``bayesnb --help`` are instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_HOMES = {
    "BayesianClassifier": "bayesian",
    "Conjugate": "bayesian",
    "DataWarning": "core.errors",
    "Hierarchical": "bayesian",
    "Independent": "bayesian",
    "InputError": "core.errors",
    "Jeffreys": "bayesian",
    "PlugInClassifier": "plug_in",
    "SamplingWarning": "core.errors",
    "SingularClassError": "core.errors",
    "assess": "evaluation.comparing",
    "compare": "evaluation.comparing",
    "load": "loading",
    "read_table": "tables.reading",
    "study": "evaluation.study.fits",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesnb' has no attribute {name!r}")
    return getattr(import_module(f"bayesnb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
