"""Warm up a set of chains, and draw from them.

Between segments, the draws of all the chains are pooled to estimate the posterior's scale, which shortens the warm-up.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from bayesnb.bayesian.nuts.segment import (
    LONGEST_STEP,
    SEGMENT,
    STATISTICS,
    TREE_DEPTH,
    Chain,
    Preconditioner,
    Segment,
    Target,
    compiled,
    step_angle,
)
from bayesnb.core.arrays import Floats, spans
from bayesnb.core.errors import InputError
from bayesnb.core.threads import in_parallel, single_threaded_blas

_WINDOWS = np.array([0, 0.1, 0.25, 0.45, 0.8, 1])  # Their ends, as shares of the warm-up. The last tunes only the step.
_COMPILING = threading.Lock()  # Without it, fits on several threads would each compile the same shape.
_EARLY_WINDOWS = 2  # After each of these, provisional coordinates are fitted to the draws so far.


@dataclass
class Sampler:
    """Chains on one target: on CPU threads, or vectorised on ``device``. ``tick`` is told of each finished draw."""

    target: Target
    count: int
    rng: np.random.Generator
    tick: Callable[[int], Any]
    device: Any = None
    step_size: float = 0.0
    preconditioner: Preconditioner = field(init=False)
    chains: Chain = field(init=False)

    def __post_init__(self) -> None:
        self._ready = False
        self.energies: list[Floats] = []  # The energy of every transition since warm-up, for the E-BFMI.
        with self._placed():
            self._advance, self._evaluate = compiled(self.device is not None)

    def warm_up(self, iterations: int) -> None:
        """Find the coordinates, the preconditioner and the step size."""
        self._start()
        lengths = np.diff(np.rint(_WINDOWS * iterations).astype(int)).tolist()
        for window, length in enumerate(lengths):
            records = [self._run(Segment(s.stop - s.start, self.step_size, adapt=True)) for s in spans(length, SEGMENT)]
            if window == len(lengths) - 1 or length * self.count < 12:
                continue
            z, along_z = (
                np.concatenate([r[name] for r in records], axis=1)[:, length // 4 :] for name in ("z", "gradient")
            )
            positions = self.preconditioner.positions(z)
            gradients = self.preconditioner.gradients(along_z)
            if window < _EARLY_WINDOWS and self.target.provisional:
                chains = self.values(positions[:, -min(SEGMENT, -(-length // 2)) :])
                self.target = self.target.refined(jax.tree.map(lambda *parts: np.concatenate(parts), *chains))
                self._start()
            else:
                self.preconditioner = Preconditioner.fitted(
                    np.concatenate(positions), np.concatenate(gradients), self.target.coupled
                )
                z, along_z = self.preconditioner.coordinates(positions[:, -1], gradients[:, -1])
                self.chains = self.chains._replace(z=z, gradient=along_z)

    def _start(self) -> None:
        """Scatter the chains around the origin, and evaluate them there.

        A transition of step size zero, from a state of enormous potential, moves to the same position with its
        true potential and gradient. That saves compiling the gradient a second time.
        """
        size = self.target.size
        coupled = self.target.coupled
        self.preconditioner = Preconditioner(np.eye(coupled), np.eye(coupled), np.ones(size - coupled))
        keys = self.rng.integers(1 << 32, size=(self.count, 2), dtype=np.uint32)
        positions = self.rng.uniform(-1, 1, (self.count, size))
        self.chains = Chain(positions, np.zeros(positions.shape), np.full(self.count, 1e300), keys)
        segment = Segment(1, 0.0)
        if self._ready:
            self._run(segment, counted=False)
        else:
            with _COMPILING, ThreadPoolExecutor(1) as background:
                # Tracing holds the GIL and compiling does not, so the second program is traced while the first
                # compiles.
                with self._placed():
                    chains = self.chains if self.device else Chain(*(part[0] for part in self.chains))
                    self._advance.lower(self.target, self.preconditioner, segment, chains)
                evaluated = background.submit(self.values, positions[: self.count if self.device else 1, None])
                self._run(segment, counted=False)
                evaluated.result()
        self._ready = True
        if not np.all(np.abs(self.chains.potential) < 1e300) or not np.isfinite(self.chains.gradient).all():
            raise InputError(
                "The posterior density overflows where sampling would start. Check the prior's centre and spread "
                "against the data's units, and look for extreme values."
            )
        self.step_size = min(size**-0.25, LONGEST_STEP)

    def sample(self, draws: int, thinning: int) -> Iterator[tuple[slice, Floats, dict[str, Any]]]:
        """For each segment, its place among the draws, its positions and its statistics, each (chains, segment, …).
        A draw's statistics cover the ``thinning`` transitions that led to it."""
        for span in spans(draws, SEGMENT):
            length = span.stop - span.start
            parts = [self._run(Segment(length, self.step_size)) for _ in range(thinning)]
            z, lp, energy, diverging, steps, acceptance = (
                np.concatenate([part[name] for part in parts], axis=1).reshape(self.count, length, thinning, -1)
                for name in ("z", *STATISTICS)
            )
            self.energies.append(energy.reshape(self.count, -1))
            depth = np.ceil(np.log2(steps.max(axis=(2, 3)) + 1)).astype(np.int64)
            record = {
                "lp": lp[:, :, -1, 0],
                "energy": energy[:, :, -1, 0],
                "diverging": diverging.any(axis=(2, 3)),
                "n_steps": steps.sum(axis=(2, 3)).astype(np.int64),
                "tree_depth": depth,
                "reached_max_treedepth": depth == TREE_DEPTH,
                "acceptance_rate": acceptance.mean(axis=(2, 3)),
                "step_size": np.full(depth.shape, step_angle(self.step_size)),
            }
            yield span, self.preconditioner.positions(z[:, :, -1]), record

    @contextmanager
    def _placed(self) -> Iterator[None]:
        """Run JAX in float64 on the sampler's device. Both settings are local to a thread, so the user's are
        unchanged."""
        with jax.enable_x64(True), jax.default_device(self.device or jax.devices("cpu")[0]), single_threaded_blas():
            yield

    def values(self, positions: Floats) -> list[dict[str, Floats]]:
        """For each chain, the model's variables at up to a segment of ``positions`` (chains, draws, size)."""
        draws = positions.shape[1]
        padded = np.pad(positions, ((0, 0), (0, SEGMENT - draws), (0, 0)), mode="edge")

        def evaluate(some: Floats) -> dict[str, Floats]:
            with self._placed():
                return jax.device_get(self._evaluate(self.target, some))

        if self.device is None:
            chains = self._each(evaluate, list(padded))
        else:
            together = evaluate(padded)
            chains = [{name: values[chain] for name, values in together.items()} for chain in range(self.count)]
        return [{name: values[:draws] for name, values in chain.items()} for chain in chains]

    def _each(self, work: Callable[[Any], Any], chains: list[Any]) -> list[Any]:
        """``work`` for each chain, on threads. At first one chain goes alone, so that only one thread compiles."""
        alone = [] if self._ready else [work(chains.pop(0))]
        return alone + in_parallel(work, chains)

    def _run(self, segment: Segment, counted: bool = True) -> dict[str, Floats]:
        def advance(chain: Chain) -> Any:
            with self._placed():
                return jax.tree.map(np.asarray, self._advance(self.target, self.preconditioner, segment, chain))

        if self.device is not None:
            self.chains, record, log_steps = advance(self.chains)
        else:
            results = self._each(advance, [Chain(*parts) for parts in zip(*self.chains, strict=True)])
            self.chains, record, log_steps = jax.tree.map(lambda *parts: np.stack(parts), *results)
        if segment.adapt:
            self.step_size = float(np.exp(np.median(np.minimum(log_steps, np.log(LONGEST_STEP)))))
        if counted:
            self.tick(segment.transitions)
        z, gradient, figures = (values[:, : segment.transitions] for values in record)
        return {"z": z, "gradient": gradient} | dict(zip(STATISTICS, np.moveaxis(figures, -1, 0), strict=True))
