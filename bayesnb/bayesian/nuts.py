"""Run NUTS on one continuous block, and keep going until the draws can be trusted or effort runs out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

# ArviZ leaves both packages in sys.modules as lazy stubs. A submodule imported through a stub is run twice and
# loses its own submodules; reading a name first finishes the import properly.
from jax import __version__ as _jax_version  # noqa: F401
from numpy.random import Generator
from numpyro import __version__ as _numpyro_version  # noqa: F401
from tqdm.auto import tqdm

from bayesnb.bayesian.block import Block, Effort
from bayesnb.bayesian.closed_form import inverse_wishart
from bayesnb.bayesian.likelihood import Data
from bayesnb.bayesian.marginals import student_t
from bayesnb.bayesian.posterior import Posterior
from bayesnb.bayesian.reference import first_reference
from bayesnb.bayesian.sampled import Sampled
from bayesnb.bayesian.target import Whitened
from bayesnb.core.arrays import Floats, diagonal, outer
from bayesnb.core.threads import in_parallel
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.sampling.diagnosis import Draws
from bayesnb.sampling.sampler import Sampler

MOST_THINNING = 8
_ENOUGH_TO_PASS = 2000  # With fewer draws in all, even independent ones often fail the diagnostics.
_RETRIES = 3
_INTEGRATED_DRAWS = 500


def whitened(block: Block) -> Whitened:
    """The density to sample."""
    heavy_tails = block.family.needs_rows
    data = Data.of(block.counts, block.moments, block.floor, block.rows, block.tied, heavy_tails)
    prior = {name: float(value) for name, value in block.prior.numbers().items() if name != "strength"}
    df = block.rough_fit.degrees_of_freedom if heavy_tails else np.full(len(block.classes), np.inf)
    assert df is not None
    return Whitened(data, prior, first_reference(block.prior.name, data, prior, df), block.prior.name)


def sample(block: Block, effort: Effort, device: Any, seed: int, whole: Callable[[Sampled], Posterior]) -> Posterior:
    """The ``whole`` posterior with this block in it.

    After divergences, start the draws again with a smaller step. If the draws are merely too correlated,
    double each chain and keep every second draw, so that their number stays what the user asked for."""
    target, rng = whitened(block), np.random.default_rng(seed)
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
                retries, start = retries - 1, 0
            elif (
                diagnosis.ok
                or diagnosis.divergences
                or record.thinning == MOST_THINNING
                or effort.chains * effort.draws < _ENOUGH_TO_PASS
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
        self.thinning = 1
        self.stride = max(1, sampler.count * draws // _INTEGRATED_DRAWS)
        self.arrays: dict[str, Any] = {}
        self.conditionals: dict[tuple[int, int], list[Floats]] = {}

    def fill(self, start: int) -> None:
        for span, record in self.sampler.sample(self.draws - start, self.thinning):
            span = slice(start + span.start, start + span.stop)
            chains = self.sampler.values(record["position"])
            stats = {f"stats.{name}": v for name, v in record.items() if name not in ("position", "gradient")}
            jobs = list(zip(range(len(chains)), chains, self.rng.spawn(len(chains)), strict=True))
            in_parallel(partial(self._write, span, stats), jobs)

    def _write(self, span: slice, stats: dict[str, Floats], job: tuple[int, dict[str, Floats], Generator]) -> None:
        chain = job[0]
        for name, value in (self._convert(span, *job) | {name: v[chain] for name, v in stats.items()}).items():
            if name not in self.arrays:  # If threads race here, setdefault keeps the first array.
                self.arrays.setdefault(name, np.empty((self.sampler.count, self.draws, *value.shape[1:])))
            self.arrays[name][chain, span] = value

    def thin(self) -> int:
        """Move every second draw to the first half, and return where the second half starts."""
        half = self.draws // 2
        for name, values in self.arrays.items():
            for chain in values:
                skipped = chain[: 2 * half : 2].copy() if name == "stats.n_steps" else 0
                chain[:half] = chain[1::2] + skipped
        self.thinning *= 2
        return half

    def _convert(self, span: slice, chain: int, values: dict[str, Floats], rng: Generator) -> dict[str, Floats]:
        block = self.block
        values["mean"] = block.centre + block.spread * values["mean"].reshape(*values["mean"].shape[:2], -1)
        if "class_df" in values:
            df, scatter = values.pop("class_df"), values.pop("class_scatter")
            values["covariance"] = inverse_wishart(df, scatter, rng)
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

        variables = {name: Draws(v) for name, v in arrays.items() if name in ("mean_sd", "separation", "pooling")}
        if "concentration" in arrays:
            variables["concentration"] = Draws(0.5 + arrays["concentration"])
        if "log_size" in arrays:
            variables["log_size"] = Draws(arrays["log_size"], ("label",))
        for name, dims in (("shared_scale", ("feature",)), ("shared_correlation", ("feature", "feature_2"))):
            if name in arrays:
                variables[name] = Draws(arrays[name][:, :, 0], dims)
        target: Any = self.sampler.target
        if "row_weight" in arrays:
            variables["row_weight"] = Draws(arrays["row_weight"][:, :, target.data.rows.frequency > 0], ("row",))

        stats = {name.removeprefix("stats."): v for name, v in arrays.items() if name.startswith("stats.")}
        stats |= {"diverging": stats["diverging"] > 0, "n_steps": stats["n_steps"].astype(np.int64)}
        log_prior = {name.removeprefix("log_prior."): v for name, v in flat.items() if name.startswith("log_prior.")}
        exact = tuple(name for name in ("scale", "correlation") if target.integrated and name in arrays)
        return Sampled(density, integrated, flat["class_weight"], variables, exact, log_prior, stats, self.thinning)
