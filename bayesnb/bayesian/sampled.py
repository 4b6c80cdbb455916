"""A continuous block's posterior as NUTS drew it. Holding one, or predicting from it, needs no JAX."""

from dataclasses import dataclass, field
from typing import Any

from bayesnb.bayesian.marginals import ColumnwiseStudentT
from bayesnb.core.arrays import Floats
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.sampling.diagnosis import Draws, Run


@saved("Sampled")
@dataclass(frozen=True)
class Sampled:
    """Arrays over draws are flat, (chains · draws, …), except in ``variables`` and ``sample_stats``."""

    density: Elliptical
    integrated: Elliptical | ColumnwiseStudentT  # What the joint predictive averages.
    class_weight: Floats
    variables: dict[str, Draws]  # The other things that NUTS sampled.
    exact: tuple[str, ...]  # Variables of ``density`` that were drawn exactly, given NUTS's draws.
    log_prior: dict[str, Floats]
    sample_stats: dict[str, Any]
    thinning: int
    run: Run = field(default_factory=Run)

    @property
    def described(self) -> Elliptical:
        """What gives the posterior means of the parameters."""
        return self.density

    @property
    def sampled(self) -> "Sampled":
        return self

    @property
    def axes(self) -> tuple[Name, ...]:
        """The names along the dimensions of the free variables."""
        return self.density.columns

    def free(self, shape: tuple[int, int]) -> dict[str, Draws]:
        return continuous_variables(self.density, shape) | self.variables


def continuous_variables(density: Elliptical, shape: tuple[int, int]) -> dict[str, Draws]:
    """The free parameters of a density, by chain and draw. What the classes share appears once."""
    variables = {}
    for name, dims in (("mean", ("feature",)), ("scale", ("feature",)), ("correlation", ("feature", "feature_2"))):
        if (values := getattr(density, name)) is not None:
            values = values.reshape(*shape, *values.shape[1:])
            shared = values.shape[2] == 1
            variables[name] = Draws(values[:, :, 0], dims) if shared else Draws(values, ("label", *dims))
    if density.degrees_of_freedom is not None:
        variables["degrees_of_freedom"] = Draws(density.degrees_of_freedom.reshape(*shape, -1), ("label",))
    return variables
