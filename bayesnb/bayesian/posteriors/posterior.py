"""The whole posterior: class weights, and an independent posterior for each block of columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.bayesian.diagnosis import Diagnosis, Draws, diagnose
from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.bayesian.posteriors.projected import Projected
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.bayesian.priors import Prior
from bayesnb.core.arrays import Floats
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.forms import FORMS, Form
from bayesnb.families.interface import Density
from bayesnb.model.fitted import Fit, FittedModel
from bayesnb.model.predictor import Predictor

Continuous = Sampled | NormalInverseWishart | Projected
_SUMMED = ("diverging", "energy", "lp", "n_steps", "reached_max_treedepth")


@saved("Posterior")
@dataclass(frozen=True)
class Posterior(Fit):
    """``parts`` has an entry for each of ``families``. ``class_weight`` is (S, K), or (1, K) if it is fixed."""

    families: tuple[tuple[str, tuple[Name, ...]], ...]
    dropped: tuple[Name, ...]
    classes: NDArray[Any]
    prior: Prior
    shape: tuple[int, int]  # Chains and draws.
    class_weight: Floats
    exact_weight: Floats  # (K,): the posterior mean of the class weights.
    parts: tuple[Continuous | Density, ...]

    @property
    def continuous(self) -> list[Continuous]:
        return [part for part in self.parts if isinstance(part, Continuous)]

    @property
    def sampled(self) -> list[Sampled]:
        return [part.sampled for part in self.continuous if part.sampled]

    @cached_property
    def predictor(self) -> Predictor:
        densities = tuple(part.density if isinstance(part, Continuous) else part for part in self.parts)
        integrated = tuple(part.integrated if isinstance(part, Continuous) else part for part in self.parts)
        return Predictor(np.ascontiguousarray(self.class_weight.T), densities, integrated, self.exact_weight)

    @property
    def continuous_blocks(self) -> list[Any]:
        return [part.described for part in self.continuous]

    def name_of(self, part: Continuous | Density) -> str:
        """Its family's, with a number if an earlier block has that family too."""
        position = next(i for i, other in enumerate(self.parts) if other is part)
        family, _ = self.families[position]
        earlier = sum(name == family for name, _ in self.families[:position])
        return f"{family}_{earlier + 1}" if earlier else family

    def prefix(self, part: Continuous) -> str:
        """With several continuous blocks, each one's variables start with its name."""
        return f"{self.name_of(part)}_" if len(self.continuous) > 1 else ""

    def variables_of(self, part: Continuous) -> tuple[dict[str, Draws], dict[str, Any]]:
        """A continuous block's free variables, and the names along their dimensions."""
        prefix = self.prefix(part)
        coords: dict[str, Any] = {}
        variables = {}
        for name, variable in part.free(self.shape).items():
            dims = tuple(dim if dim == "class" else prefix + dim for dim in variable.dims)
            variables[prefix + name] = replace(variable, dims=dims)
            for dim, length in zip(dims, variable.values.shape[2:], strict=True):
                if dim == "class":
                    coords[dim] = self.classes
                else:
                    coords[dim] = part.axes if "feature" in dim or "factor" in dim else range(length)
        return variables, coords

    @cached_property
    def sample_stats(self) -> dict[str, Any]:
        """Independent samplers are one sampler of the joint posterior, whose energy is the sum of theirs."""
        if not self.sampled:
            return {}
        first, *others = (part.sample_stats for part in self.sampled)
        stats = dict(first)
        for other in others:
            stats |= {name: stats[name] + other[name] for name in _SUMMED if name in other}
            stats |= {name: np.maximum(stats[name], other[name]) for name in ["tree_depth"] if name in other}
        return stats

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Of the class weights and the continuous blocks. Discrete blocks are exact, independent draws."""
        free = {}
        coords = {"class": self.classes}
        if len(self.class_weight) > 1:
            free["class_weight"] = Draws(self.class_weight.reshape(*self.shape, -1), ("class",))
        for part in self.continuous:
            variables, names = self.variables_of(part)
            free |= variables
            coords |= names
        runs = [part.run for part in self.sampled]
        thinning = max((part.thinning for part in self.sampled), default=1)
        return diagnose(free, coords, self.sample_stats, self.shape, runs, thinning)


def form_of(model: FittedModel) -> Form:
    """The covariance form that either classifier fitted: never ``"auto"``. Of two blocks, the wider one's."""
    parts = model.fit.continuous if isinstance(model.fit, Posterior) else []
    narrow = FORMS[model.options.covariance].resolved(len(model.classes), np.inf, 0)
    return next((part.form for part in parts if isinstance(part, Projected)), narrow)


def posterior_of(model: FittedModel) -> Posterior:
    """The fit inside a Bayesian classifier's model."""
    assert isinstance(model.fit, Posterior)
    return model.fit
