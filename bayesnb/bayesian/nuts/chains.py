"""Run NUTS on one continuous block, until the draws pass the diagnostics or the budget of steps is spent."""

import logging
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator
from tqdm.auto import tqdm

from bayesnb.bayesian.convergence import e_bfmi
from bayesnb.bayesian.diagnosis import Diagnosis, Draws, Run, Standard, diagnose, with_summaries
from bayesnb.bayesian.nuts.hierarchical import HierarchicalTarget
from bayesnb.bayesian.nuts.likelihood import Data
from bayesnb.bayesian.nuts.programmed import Programmed
from bayesnb.bayesian.nuts.sampler import Sampler
from bayesnb.bayesian.nuts.target import ConjugateTarget, IndependentTarget, JeffreysTarget, Reparameterised
from bayesnb.bayesian.posteriors.block import Effort, Padding, StandardisedBlock
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.bayesian.posteriors.wishart import draw_inverse_wishart, student_t
from bayesnb.bayesian.priors import Conjugate, Hierarchical, Independent, Jeffreys
from bayesnb.core.arrays import Floats, diagonal, outer
from bayesnb.core.threads import in_parallel
from bayesnb.families.continuous.elliptical import Elliptical

_FAST: dict[Any, Any] = {
    Hierarchical.program: HierarchicalTarget,
    Independent.program: IndependentTarget,
    Conjugate.program: ConjugateTarget,
    Jeffreys.program: JeffreysTarget,
}
_WARMUP = 150  # The coordinates are nearly right already, so only the preconditioner and step size are left to find.
_WARMUP_OF_WIDE = 300  # A large dense preconditioner needs more draws to estimate.
_WIDE = 48  # Coordinates under the dense preconditioner, which is about 20 columns.
MOST_THINNING = 16  # A posterior that needs more is reported as such, to bound the time.
STEPS_A_DRAW = 255  # The budget of all runs together, which is as many as the first may take. Most fits need 7.
_RETRIES = 3
_SMALLER_STEP = 0.5  # Three retries then take the longest step to about 0.06.
_IN_THE_DENSITY = ("mean", "scale", "correlation", "tail")
_INTEGRATED_DRAWS = 500  # With the covariances integrated out, a density varies little among draws.
_REPORT_SECONDS = 10  # How often a long run says how far it is.
# When draws are thinned, these statistics cover all the transitions behind a kept draw.
_OVER_TRANSITIONS: dict[str, Callable[[Any, Any], Any]] = {
    "stats.n_steps": np.add,
    "stats.tree_depth": np.maximum,
    "stats.reached_max_treedepth": np.logical_or,
}


def data_of(block: StandardisedBlock, padding: Padding | None = None) -> Data:
    df = block.rough_fit.degrees_of_freedom if block.family.needs_rows else None
    return Data.of(block.moments, block.blur, block.rows, df, block.shape, padding or Padding())


def target_of(block: StandardisedBlock, padding: Padding | None = None) -> Reparameterised | Programmed:
    """The fast density of one of our priors, or else the prior's NumPyro program as it stands."""
    return _FAST.get(type(block.prior).program, Programmed).of(block.prior, data_of(block, padding))


def sample(block: StandardisedBlock, effort: Effort, device: Any, seed: int) -> Sampled:
    target = target_of(block, effort.padding)
    rng = np.random.default_rng(seed)
    warmup = effort.warmup
    if warmup is None:
        warmup = _WARMUP_OF_WIDE if target.coupled > _WIDE else _WARMUP
    with _Progress(warmup + effort.draws, effort.progress) as bar:
        sampler = Sampler(target, effort.chains, rng, bar.tick, device)
        sampler.warm_up(warmup)
        record = _Record(block, sampler, effort.draws, rng)
        record.fill(0)
        sampled = _until_trusted(record, bar, effort)
    return replace(sampled, padding=target.data.padding, run=replace(sampled.run, warmup=warmup))


class _Progress(tqdm):
    """A bar on a terminal. A long run also logs how far it is; by default, with no bar and no log, it prints that."""

    def __init__(self, total: int, shown: bool | None) -> None:
        super().__init__(
            total=total, desc="NUTS", unit="draw", leave=False, disable=shown if shown is None else not shown
        )
        logger = logging.getLogger("bayesnb")
        prints = shown is None and self.disable and not logger.isEnabledFor(logging.INFO)
        self._say = partial(print, file=sys.stderr, flush=True) if prints else logger.info
        self._done, self._said_at = 0, time.monotonic()

    def tick(self, iterations: int) -> None:
        self.update(iterations)
        self._done += iterations
        if time.monotonic() - self._said_at >= _REPORT_SECONDS:
            self._said_at = time.monotonic()
            self._say(f"Sampling: {self._done:,} of {self.total:,} iterations.")


def _until_trusted(record: "_Record", bar: _Progress, effort: Effort) -> Sampled:
    """After divergences, start the draws again with a smaller step. If the draws are merely too correlated,
    double each chain and keep every second draw, so that their number stays what the user asked for."""
    shape = (record.sampler.count, record.draws)
    retries = _RETRIES
    budget = STEPS_A_DRAW * record.draws - record.steps()
    while True:
        drawn = record.sampled()
        sampled, diagnosis = _diagnosed(drawn.compact() if effort.compact else drawn, shape, effort.standard)
        if diagnosis.divergences:
            is_done = not retries
        else:
            is_done = diagnosis.ok or record.thinning == MOST_THINNING or prod(shape) < effort.standard.enough
        if is_done:
            return sampled
        budget -= record.steps() / (_SMALLER_STEP if diagnosis.divergences else 1)
        if budget < 0:
            return replace(sampled, run=replace(sampled.run, out_of_budget=True))
        if diagnosis.divergences:
            record.sampler.step_size *= _SMALLER_STEP
            record.discarded += diagnosis.divergences
            retries -= 1
            start = 0
        else:
            start = record.thin()
        bar.total += (record.draws - start) * record.thinning
        record.fill(start)


def _diagnosed(sampled: Sampled, shape: tuple[int, int], standard: Standard) -> tuple[Sampled, Diagnosis]:
    """The block keeps its variables' summaries, so that the whole posterior's diagnosis need not compute them again."""
    free = with_summaries(sampled.free(shape))
    numbered: dict[str, range] = {}
    for variable in free.values():
        numbered.update(zip(variable.dims, map(range, variable.values.shape[2:]), strict=True))
    return replace(sampled, summarised=free), diagnose(
        free, numbered, sampled.sample_stats, shape, [sampled.run], 1, standard
    )


class _Record:
    """Draws (chains, draws, …) in the user's units, written a segment at a time so that they are held once."""

    def __init__(self, block: StandardisedBlock, sampler: Sampler, draws: int, rng: Generator) -> None:
        self.block = block
        self.sampler = sampler
        self.draws = draws
        self.rng = rng
        self.thinning = 1
        self.integrated = False  # Whether the class covariances were integrated out, and are drawn here.
        self.discarded = 0
        self.stride = max(1, sampler.count * draws // _INTEGRATED_DRAWS)
        self.arrays: dict[str, Any] = {}
        self.conditionals: dict[tuple[int, int], list[Floats]] = {}

    def fill(self, start: int) -> None:
        if not start:
            self.sampler.energies.clear()
        for span, positions, record in self.sampler.sample(self.draws - start, self.thinning):
            span = slice(start + span.start, start + span.stop)
            chains = self.sampler.values(positions)
            stats = {f"stats.{name}": values for name, values in record.items()}
            jobs = list(zip(range(len(chains)), chains, self.rng.spawn(len(chains)), strict=True))
            in_parallel(partial(self._write, span, stats), jobs)

    def _write(self, span: slice, stats: dict[str, Floats], job: tuple[int, dict[str, Floats], Generator]) -> None:
        chain = job[0]
        for name, value in (self._convert(span, *job) | {name: v[chain] for name, v in stats.items()}).items():
            if name not in self.arrays:  # If threads race here, setdefault keeps the first array.
                self.arrays.setdefault(name, np.empty((self.sampler.count, self.draws, *value.shape[1:]), value.dtype))
            self.arrays[name][chain, span] = value

    def steps(self) -> float:
        """The leapfrog steps behind a chain's draws, on average over the chains."""
        return float(self.arrays["stats.n_steps"].sum(axis=1).mean())

    def thin(self) -> int:
        """Move every second draw to the first half, and return where the second half starts."""
        half = self.draws // 2
        for name, values in self.arrays.items():
            for chain in values:
                merge = _OVER_TRANSITIONS.get(name, lambda _, kept: kept)
                chain[:half] = merge(chain[: 2 * half : 2], chain[1::2])
        self.thinning *= 2
        return half

    def _convert(self, span: slice, chain: int, values: dict[str, Floats], rng: Generator) -> dict[str, Floats]:
        block = self.block
        values = {name: value for name, value in values.items() if not name.startswith("_")}
        values |= {name: v.reshape(len(v), -1).sum(axis=1) for name, v in values.items() if "log_prior." in name}
        values["mean"] = block.origin + block.spread * values["mean"].reshape(*values["mean"].shape[:2], -1)
        if "class_df" in values:
            self.integrated = True
            df = values.pop("class_df")
            scatter = values.pop("class_scatter")
            values["covariance"] = draw_inverse_wishart(df, scatter, rng)
            if not block.family.needs_rows:
                kept = slice(-span.start % self.stride, None, self.stride)
                self.conditionals[chain, span.start] = [part[kept].copy() for part in (values["mean"], df, scatter)]
        elif "covariance" not in values:
            values["covariance"] = values.pop("shared_covariance")
        for prefix in ("", "shared_"):
            covariance = values.pop(f"{prefix}covariance", None)
            if covariance is not None:
                scale = np.sqrt(diagonal(covariance))
                values[f"{prefix}scale"] = scale.reshape(*scale.shape[:2], -1) * block.spread
                if scale.shape[-1] > 1:
                    values[f"{prefix}correlation"] = correlation = (covariance / outer(scale))[:, :, 0]
                    np.einsum("...ii->...i", correlation)[:] = 1.0
        return values

    def sampled(self) -> Sampled:
        block = self.block
        arrays = self.arrays
        flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in arrays.items()}
        df = 1 + np.exp(flat["tail"]) if "tail" in flat else None
        density = Elliptical(block.family.columns, flat["mean"], flat["scale"], flat.get("correlation"), df)
        integrated: Any = density
        if self.conditionals:
            parts = zip(*(self.conditionals[place] for place in sorted(self.conditionals)), strict=True)
            mean, class_df, scatter = map(np.concatenate, parts)
            integrated = student_t(block.family.columns, mean, class_df, scatter, block.spread)

        variables = {
            name: Draws(v, block.prior.dimensions.get(name) or tuple(f"{name}_{axis}" for axis in range(v.ndim - 2)))
            for name, v in arrays.items()
            if "." not in name and name not in _IN_THE_DENSITY
        }
        for name, dims in (("shared_scale", ("feature",)), ("shared_correlation", ("feature", "feature_2"))):
            if name in arrays:
                variables[name] = Draws(arrays[name][:, :, 0], dims)

        stats = {name.removeprefix("stats."): v for name, v in arrays.items() if name.startswith("stats.")}
        run = Run(self.discarded, e_bfmi(np.hstack(self.sampler.energies)))
        log_prior = {name.removeprefix("log_prior."): v for name, v in flat.items() if name.startswith("log_prior.")}
        exact = tuple(name for name in ("scale", "correlation") if self.integrated and name in arrays)
        return Sampled(density, integrated, variables, exact, log_prior, stats, self.thinning, run)
