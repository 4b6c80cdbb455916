"""A continuous block's posterior as NUTS drew it. Holding one, or predicting from it, needs no JAX."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesnb.bayesian.diagnosis import Draws, Run
from bayesnb.bayesian.posteriors.block import Padding
from bayesnb.bayesian.posteriors.wishart import ColumnwiseStudentT
from bayesnb.core.arrays import Floats
from bayesnb.core.records import Stored, saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.elliptical import Elliptical, Rounded, RoundedElliptical

MOST_UNROUNDED = 4  # Columns. With more, unrounded correlation matrices would be most of a model file.


@saved("Sampled", unsaved=("summarised", "padding"))
@dataclass(frozen=True)
class Sampled:
    """Arrays over draws are flat, (chains · draws, …), except in ``variables`` and ``sample_stats``."""

    density: Elliptical
    integrated: Elliptical | ColumnwiseStudentT  # What the joint predictive averages.
    variables: dict[str, Draws]  # The other things that NUTS sampled.
    exact: tuple[str, ...]  # Variables of ``density`` that were drawn exactly, given NUTS's draws.
    log_prior: dict[str, Floats]
    sample_stats: dict[str, Any]
    thinning: int
    run: Run = field(default_factory=Run)
    summarised: dict[str, Draws] | None = None  # The free variables with their diagnostics, if those are known.
    padding: Padding | None = None  # The sizes to which the rows were padded, if NUTS needed rows.

    @property
    def described(self) -> Elliptical:
        """The object whose ``means()`` and ``covariances()`` are the posterior means."""
        return self.density

    @property
    def sampled(self) -> "Sampled":
        return self

    @property
    def axes(self) -> tuple[Name, ...]:
        """The names along the dimensions of the free variables."""
        return self.density.columns

    def free(self, shape: tuple[int, int]) -> dict[str, Draws]:
        return self.summarised or continuous_variables(self.density, shape) | self.variables

    def compact(self) -> "Sampled":
        """With large correlation matrices rounded, far below their Monte Carlo error, so that a file is small.

        The unrounded draws are overwritten.
        """
        if self.density.correlation is None or len(self.axes) <= MOST_UNROUNDED:
            return self
        assert isinstance(self.integrated, Elliptical)
        density = RoundedElliptical.near(self.density)
        integrated = density if self.integrated is self.density else RoundedElliptical.near(self.integrated)
        variables = {n: RoundedDraws.near(v) if n == "shared_correlation" else v for n, v in self.variables.items()}
        return replace(self, density=density, integrated=integrated, variables=variables)


def _unpacked(fields: Stored) -> Stored:
    correlation = fields["rounded"].parameters()["correlation"]
    return fields | {"values": correlation.reshape(fields["chains"], -1, *correlation.shape[2:])}


@saved("RoundedDraws", unsaved=("values", "summary"), unpack=_unpacked)
@dataclass(frozen=True, kw_only=True)
class RoundedDraws(Draws):
    """Draws of one correlation matrix, which a model file holds rounded."""

    rounded: Rounded
    chains: int

    @classmethod
    def near(cls, draws: Draws) -> "RoundedDraws":
        flat = draws.values.reshape(-1, 1, *draws.values.shape[2:])
        rounded = Rounded.of(np.ones(flat.shape[:-1]), flat)
        values = rounded.parameters(flat)["correlation"].reshape(draws.values.shape)
        return cls(values, draws.dims, rounded=rounded, chains=len(values))


def continuous_variables(density: Elliptical, shape: tuple[int, int]) -> dict[str, Draws]:
    """The free parameters of a density, by chain and draw. What the classes share appears once."""
    variables = {}
    for name, dims in (("mean", ("feature",)), ("scale", ("feature",)), ("correlation", ("feature", "feature_2"))):
        values = getattr(density, name)
        if values is not None:
            values = values.reshape(*shape, *values.shape[1:])
            shared = values.shape[2] == 1
            variables[name] = Draws(values[:, :, 0], dims) if shared else Draws(values, ("class", *dims))
    if density.degrees_of_freedom is not None:
        variables["degrees_of_freedom"] = Draws(density.degrees_of_freedom.reshape(*shape, -1), ("class",))
    return variables
