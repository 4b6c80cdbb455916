"""The whole posterior: class weights, and an independent posterior for each block of columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.bayesian.diagnosis import FOR_INTERVALS, Diagnosis, Draws, Standard, diagnose
from bayesnb.bayesian.posteriors.block import Effort, StandardisedBlock
from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.bayesian.posteriors.continuous import block_posterior, simplified
from bayesnb.bayesian.posteriors.factors import Projected, factor_posterior
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.bayesian.priors import Prior
from bayesnb.core.arrays import Floats
from bayesnb.core.errors import SamplingWarning, warn
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families import family_of
from bayesnb.families.continuous.forms import FORMS, Form
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.interface import ConjugateFamily, Density, Family
from bayesnb.model.fitted import Fit, FittedModel
from bayesnb.model.predictor import Predictor
from bayesnb.model.summary import Summary

Continuous = Sampled | NormalInverseWishart | Projected
_SUMMED = ("diverging", "energy", "lp", "n_steps", "reached_max_treedepth")


@saved("Posterior", unsaved=("standard",))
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
    standard: Standard = FOR_INTERVALS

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
        """A block's name: that of its family, with a number if an earlier block has that family too."""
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
        """The sampler's statistics. The blocks are sampled independently, so their energies and steps add."""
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
        """The diagnostics of the class weights and the continuous blocks. Discrete blocks are drawn exactly."""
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
        return diagnose(free, coords, self.sample_stats, self.shape, runs, thinning, self.standard)


def form_of(model: FittedModel) -> Form:
    """The covariance form that either classifier fitted: never ``"auto"``. It is factor if any block's is."""
    parts = model.fit.continuous if isinstance(model.fit, Posterior) else []
    narrow = FORMS[model.options.covariance].resolved(len(model.classes), np.inf, 0)
    return next((part.form for part in parts if isinstance(part, Projected)), narrow)


def posterior_of(model: FittedModel) -> Posterior:
    """The fit inside a Bayesian classifier's model."""
    assert isinstance(model.fit, Posterior)
    return model.fit


def infer(
    summary: Summary,
    dropped: tuple[Name, ...],
    names: tuple[Name, ...],
    prior: Prior,
    may_choose_form: bool,
    fixed: Floats | None,
    effort: Effort,
    rng: np.random.Generator,
) -> Posterior:
    """The posterior given the ``summary`` of a table's informative columns. ``names`` are all its columns.

    ``may_choose_form`` says that the covariance is ``"auto"``. ``fixed`` holds the class weights if the user set them.
    """
    draws = effort.chains * effort.draws
    if fixed is None:
        concentration = summary.counts + prior.class_concentration
        class_weight: Floats = rng.dirichlet(concentration, draws)
        mean_weight = concentration / concentration.sum()
    else:
        class_weight = fixed[None]
        mean_weight = fixed

    blocks: list[tuple[Family, Prior]] = []
    for family in sorted(summary.blocks, key=lambda block: block.continuous):
        blocks += simplified(family, prior, may_choose_form) if isinstance(family, Gaussian) else [(family, prior)]
    parts: list[Continuous | Density] = []
    for (family, own_prior), seed in zip(blocks, rng.integers(1 << 62, size=len(blocks)).tolist(), strict=True):
        if isinstance(family, ConjugateFamily):
            parts.append(family.posterior(prior.strength, draws, seed))
            continue
        assert isinstance(family, Gaussian)
        block = StandardisedBlock.of(family, summary, own_prior, names)
        if directions := family.directions():
            parts.append(factor_posterior(block, directions, effort, seed))
        else:
            parts.append(block_posterior(block, effort, seed))

    families = tuple((family_of(family), family.columns) for family, _ in blocks)
    shape = (effort.chains, effort.draws)
    posterior = Posterior(
        families, dropped, summary.classes, prior, shape, class_weight, mean_weight, tuple(parts), effort.standard
    )
    if posterior.sampled and not posterior.diagnosis.ok:
        warn(f"Sampling diagnostics failed. {' '.join(posterior.diagnosis.advice)}", SamplingWarning)
    return posterior
