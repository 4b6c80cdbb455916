"""A continuous block's posterior under a form with directions: a posterior along them, and a remainder."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesnb.bayesian.diagnosis import Draws
from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.bayesian.posteriors.rowwise import Rowwise
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.core.arrays import Floats
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.families.continuous.factored import Factored
from bayesnb.families.continuous.forms import Form

_OF_EACH_FACTOR = ("mean", "scale", "correlation", "shared_scale", "shared_correlation")


@saved("Projected")
@dataclass(frozen=True)
class Projected:
    """``inner`` is the posterior of the factors. Its draws are ``held``, or else made for each row alone."""

    form: Form
    inner: Sampled | NormalInverseWishart
    density: Factored

    @property
    def held(self) -> bool:
        return not isinstance(self.density.leading, Rowwise)

    @cached_property
    def integrated(self) -> Factored:
        assert isinstance(self.inner.integrated, Elliptical)
        return replace(self.density, leading=self.inner.integrated, error=np.zeros((len(self.density.error), 1)))

    @property
    def described(self) -> Factored:
        return self.density

    @property
    def sampled(self) -> Sampled | None:
        return self.inner.sampled

    @property
    def axes(self) -> tuple[Name, ...]:
        return self.density.leading.columns

    @property
    def exact(self) -> tuple[str, ...]:
        return tuple(map(_renamed, self.inner.exact)) if self.held else ("mean", "scale")

    @property
    def log_prior(self) -> dict[str, Floats]:
        return self.inner.log_prior if self.held else {}

    def free(self, shape: tuple[int, int]) -> dict[str, Draws]:
        return {
            _renamed(name): replace(variable, dims=tuple(dim.replace("feature", "factor") for dim in variable.dims))
            for name, variable in (self.inner.free(shape) if self.held else {}).items()
        }


def _renamed(name: str) -> str:
    return f"factor_{name}" if name in _OF_EACH_FACTOR else name
