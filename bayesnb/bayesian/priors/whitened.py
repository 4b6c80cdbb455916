"""A prior that also lays coordinates in which its posterior is nearly standard normal, so that NUTS is quick."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from bayesnb.bayesian.priors.deferred import whitened
from bayesnb.bayesian.priors.interface import Prior
from bayesnb.core.arrays import Floats

if TYPE_CHECKING:
    from jax import Array

    from bayesnb.bayesian.nuts.likelihood import Data
    from bayesnb.bayesian.nuts.reference import Reference
    from bayesnb.bayesian.nuts.whitened import Layout, Walk, Whitened


@dataclass(frozen=True, kw_only=True)
class WhitenedPrior(Prior):
    """Its fast density must equal that of its program. Inside ``walk`` its numbers are JAX's, so that other values
    compile nothing anew."""

    provisional: ClassVar[bool] = False  # Whether its first reference is a guess that ``refined`` should improve.

    def target(self, data: Data) -> Whitened:
        return whitened.Whitened.of(self, data)

    @abstractmethod
    def layout(self, data: Data) -> Layout:
        """The coordinates of the means and covariances."""

    @abstractmethod
    def reference(self, data: Data) -> Reference:
        """A rough picture of the posterior, from the statistics alone."""

    def refined(self, data: Data, last: Reference, values: dict[str, Floats]) -> Reference:
        """A better picture, from the ``values`` of early draws."""
        return last

    @abstractmethod
    def walk(self, walk: Walk) -> Array:
        """Take coordinates to variables, note each one's log prior, and return the log likelihood."""
