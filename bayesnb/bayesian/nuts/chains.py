"""Run NUTS on one continuous block, and keep going until the draws can be trusted or effort runs out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from tqdm.auto import tqdm

from bayesnb.bayesian.nuts.likelihood import Data
from bayesnb.bayesian.posteriors.block import Block, Effort
from bayesnb.bayesian.posteriors.marginals import student_t
from bayesnb.bayesian.posteriors.posterior import Posterior
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.bayesian.priors.matrices import draw_inverse_wishart
from bayesnb.core.arrays import Floats, diagonal, outer
from bayesnb.core.threads import in_parallel
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.sampling.convergence import e_bfmi
from bayesnb.sampling.diagnosis import ENOUGH_TO_PASS, Draws, Run
from bayesnb.sampling.sampler import Sampler

MOST_THINNING = 8
_RETRIES = 3
_SHOWN_OTHERWISE = ("class_weight", "mean", "scale", "correlation", "tail")
_INTEGRATED_DRAWS = 500
_OVER_TRANSITIONS: dict[str, Callable[[Any, Any], Any]] = {
    "stats.n_steps": np.add,
    "stats.tree_depth": np.maximum,
    "stats.reached_max_treedepth": np.logical_or,
}


def data_of(block: Block) -> Data:
    df = block.rough_fit.degrees_of_freedom if block.family.needs_rows else None
    return Data.of(block.counts, block.moments, block.floor, block.rows, df, block.shape)


def sample(block: Block, effort: Effort, device: Any, seed: int, whole: Callable[[Sampled], Posterior]) -> Posterior:
    """The ``whole`` posterior with this block in it.

    After divergences, start the draws again with a smaller step. If the draws are merely too correlated,
    double each chain and keep every second draw, so that their number stays what the user asked for."""
    target, rng = block.prior.target(data_of(block)), np.random.default_rng(seed)
    warmup = effort.warmup if effort.warmup is not None else 300 if target.coupled else 150
    quiet = None if effort.progress is None else not effort.progress
    with tqdm(total=warmup + effort.draws, desc="NUTS", unit="draw", leave=False, disable=quiet) as bar:
        sampler = Sampler(target, effort.chains, rng, bar.update, device)
        sampler.warm_up(warmup)
        record = _Record(block, sampler, effort.draws, rng)
        record.fill(0)
        retries = _RETRIES
        while True:
            posterior = whole(record.sampled())
            diagnosis = posterior.diagnosis
            if diagnosis.divergences and retries:
                sampler.step_size *= 0.6
                record.discarded += diagnosis.divergences
                retries, start = retries - 1, 0
            elif (
                diagnosis.ok
                or diagnosis.divergences
                or record.thinning == MOST_THINNING
                or effort.chains * effort.draws < ENOUGH_TO_PASS
            ):
                return posterior
            else:
                start = record.thin()
            bar.total += (effort.draws - start) * record.thinning
            record.fill(start)


class _Record:
    """Draws (chains, draws, …) in the user's units, written a segment at a time so that they are held once."""

    def __init__(self, block: Block, sampler: Sampler, draws: int, rng: Generator) -> None:
        self.block, self.sampler, self.draws, self.rng = block, sampler, draws, rng
        self.thinning, self.integrated = 1, False
        self.discarded = 0
        self.stride = max(1, sampler.count * draws // _INTEGRATED_DRAWS)
        self.arrays: dict[str, Any] = {}
        self.conditionals: dict[tuple[int, int], list[Floats]] = {}

    def fill(self, start: int) -> None:
        if not start:
            self.sampler.energies.clear()
        for span, positions, record in self.sampler.sample(self.draws - start, self.thinning):
            span = slice(start + span.start, start + span.stop)
            chains, stats = self.sampler.values(positions), {f"stats.{name}": v for name, v in record.items()}
            jobs = list(zip(range(len(chains)), chains, self.rng.spawn(len(chains)), strict=True))
            in_parallel(partial(self._write, span, stats), jobs)

    def _write(self, span: slice, stats: dict[str, Floats], job: tuple[int, dict[str, Floats], Generator]) -> None:
        chain = job[0]
        for name, value in (self._convert(span, *job) | {name: v[chain] for name, v in stats.items()}).items():
            if name not in self.arrays:  # If threads race here, setdefault keeps the first array.
                self.arrays.setdefault(name, np.empty((self.sampler.count, self.draws, *value.shape[1:]), value.dtype))
            self.arrays[name][chain, span] = value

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
        block, values = self.block, {name: value for name, value in values.items() if not name.startswith("_")}
        values |= {name: v.reshape(len(v), -1).sum(axis=1) for name, v in values.items() if "log_prior." in name}
        values["class_weight"] = rng.dirichlet(block.counts + block.prior.class_concentration, len(values["mean"]))
        values["mean"] = block.origin + block.spread * values["mean"].reshape(*values["mean"].shape[:2], -1)
        if "class_df" in values:
            self.integrated = True
            df, scatter = values.pop("class_df"), values.pop("class_scatter")
            values["covariance"] = draw_inverse_wishart(df, scatter, rng)
            if not block.family.needs_rows:
                kept = slice(-span.start % self.stride, None, self.stride)
                self.conditionals[chain, span.start] = [part[kept].copy() for part in (values["mean"], df, scatter)]
        elif "covariance" not in values:
            values["covariance"] = values.pop("shared_covariance")
        for prefix in ("", "shared_"):
            if (covariance := values.pop(f"{prefix}covariance", None)) is not None:
                scale = np.sqrt(diagonal(covariance))
                values[f"{prefix}scale"] = scale.reshape(*scale.shape[:2], -1) * block.spread
                if scale.shape[-1] > 1:
                    values[f"{prefix}correlation"] = correlation = (covariance / outer(scale))[:, :, 0]
                    np.einsum("...ii->...i", correlation)[:] = 1.0
        return values

    def sampled(self) -> Sampled:
        block, arrays = self.block, self.arrays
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
            if "." not in name and name not in _SHOWN_OTHERWISE
        }
        for name, dims in (("shared_scale", ("feature",)), ("shared_correlation", ("feature", "feature_2"))):
            if name in arrays:
                variables[name] = Draws(arrays[name][:, :, 0], dims)
        target: Any = self.sampler.target
        if "row_weight" in arrays:
            variables["row_weight"] = Draws(arrays["row_weight"][:, :, target.data.rows.frequency > 0], ("row",))

        stats = {name.removeprefix("stats."): v for name, v in arrays.items() if name.startswith("stats.")}
        run = Run(self.discarded, e_bfmi(np.hstack(self.sampler.energies)))
        log_prior = {name.removeprefix("log_prior."): v for name, v in flat.items() if name.startswith("log_prior.")}
        exact = ("class_weight", *(name for name in ("scale", "correlation") if self.integrated and name in arrays))
        return Sampled(
            density,
            integrated,
            flat["class_weight"],
            variables,
            exact,
            log_prior,
            stats,
            self.thinning,
            run,
        )
