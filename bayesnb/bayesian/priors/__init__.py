"""The priors. Each file holds one: its settings, its NumPyro program, and its formulas for the report."""

from typing import Any

from bayesnb.bayesian.priors.conjugate import Conjugate
from bayesnb.bayesian.priors.hierarchical import Hierarchical
from bayesnb.bayesian.priors.independent import Independent
from bayesnb.bayesian.priors.interface import Prior
from bayesnb.bayesian.priors.jeffreys import Jeffreys
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.core.errors import require_choice

__all__ = ["PRIORS", "Conjugate", "Hierarchical", "Independent", "Jeffreys", "Prior", "Shape", "as_prior"]

PRIORS: dict[str, type[Prior]] = {prior.name: prior for prior in (Hierarchical, Independent, Conjugate, Jeffreys)}


def as_prior(setting: Any) -> Prior:
    """The prior that a name is short for."""
    if isinstance(setting, Prior):
        return setting
    require_choice("prior", setting, PRIORS)
    return PRIORS[setting]()
