"""NumPyro's NUTS, compiled once for each shape of problem, with its chains in parallel.

``MCMC.run`` compiles on every call. Here one jitted function advances a chain by a segment of draws. The data
are its arguments, and so are the numbers of iterations, so only a new shape compiles. Between segments,
NumPy pools what all chains have learned about the posterior's scale, which shortens the warm-up.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.infer import NUTS
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from bayesnb.arrays import Floats, spans
from bayesnb.errors import InputError
from bayesnb.threads import in_parallel, single_threaded_blas

SEGMENT = 125  # Draws that one compiled call can return.
ACCEPTANCE = 0.8
_TREE_DEPTH = (6, 10)  # While the scale is still unknown, and afterwards.
_WINDOWS = (0.1, 0.15, 0.2, 0.35, 0.2)  # Shares of the warm-up. The last only settles the step size.
_EARLY_WINDOWS = 2
# The cores are busy with chains, and the matrices are small, so XLA's own threads would only add overhead.
# Its older code generator, where it still has it, compiles in two thirds of the time.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner",
    "xla_cpu_use_fusion_emitters": False,
}


class Target(Protocol):
    """A posterior in coordinates where it is roughly standard normal. It must be a JAX pytree."""

    @property
    def size(self) -> int:
        """The number of coordinates."""

    @property
    def coupled(self) -> int:
        """How many leading coordinates may be strongly correlated, and so get a dense metric."""

    @property
    def provisional(self) -> bool:
        """Whether the coordinates rest on a guess that ``refined`` should improve."""

    def log_density(self, position: Array) -> Array: ...

    def values(self, position: Array) -> dict[str, Array]:
        """The model's variables at a position."""

    def refined(self, values: dict[str, Floats]) -> Self:
        """The same posterior, in coordinates fitted to these draws."""


class Metric(NamedTuple):
    """position = (``dense`` @ z[:c], ``scale`` * z[c:]), and NUTS moves z with unit mass."""

    dense: Any
    dense_inverse: Any
    scale: Any

    def apply(self, z: Array, transpose: bool = False, invert: bool = False) -> Array:
        matrix, scale = (self.dense_inverse, 1 / self.scale) if invert else (self.dense, self.scale)
        if not len(matrix):
            return scale * z
        return jnp.concatenate([(matrix.T if transpose else matrix) @ z[: len(matrix)], scale * z[len(matrix) :]])

    @classmethod
    def fitted(cls, positions: Floats, gradients: Floats, coupled: int) -> "Metric":
        """The geometric mean of Cov(position) and Cov(gradient)⁻¹, which minimises the Fisher divergence from a
        standard normal. For a normal posterior it is exact from very few draws, where Cov(position) is not."""
        scale = ((positions.var(axis=0) + 1e-12) / (gradients.var(axis=0) + 1e-12)) ** 0.25
        head = scale[:coupled]
        x, g = positions[:, :coupled] / head, gradients[:, :coupled] * head
        x, g = x - x.mean(axis=0), g - g.mean(axis=0)
        ridge = np.eye(coupled) * 0.1 * coupled  # Draws towards the diagonal metric where draws are few.
        root, inverse_root = _matrix_powers(g.T @ g + ridge, 0.5, -0.5)
        (middle,) = _matrix_powers(root @ (x.T @ x + ridge) @ root, 0.5)
        dense, dense_inverse = _matrix_powers(inverse_root @ middle @ inverse_root, 0.5, -0.5)
        return cls(head[:, None] * dense, dense_inverse / head, scale[coupled:])


def _matrix_powers(matrix: Floats, *powers: float) -> list[Floats]:
    lengths, axes = np.linalg.eigh(matrix)
    return [(axes * np.maximum(lengths, 1e-12) ** power) @ axes.T for power in powers]


class Chain(NamedTuple):
    position: Any
    gradient: Any  # Of the potential, which is minus the log density.
    potential: Any
    key: Any


class Plan(NamedTuple):
    """One call's work: ``draws`` draws, each after ``thinning`` transitions."""

    draws: int
    thinning: int
    step_size: float
    adapt: bool = False
    early: bool = False


def _advance(target: Target, metric: Metric, plan: Plan, chain: Chain) -> tuple[Chain, dict[str, Array], Array]:
    """The chain after the plan, a record of each draw, and the adapted step size."""
    kernel = NUTS(
        potential_fn=lambda z: -target.log_density(metric.apply(z)),
        adapt_step_size=False,
        adapt_mass_matrix=False,
        max_tree_depth=_TREE_DEPTH,
    )
    z, gradient = metric.apply(chain.position, invert=True), metric.apply(chain.gradient, transpose=True)
    state = kernel.init(jax.random.wrap_key_data(chain.key), 1, ParamInfo(z, chain.potential, gradient), (), {})
    start_tuning, tune = dual_averaging(t0=10, gamma=0.1)

    def transition(i: Array, carry: Any) -> Any:
        state, tuning, record = carry
        step_size = jnp.where(plan.adapt & (i > 0), jnp.exp(tuning[0]), plan.step_size)
        state = state._replace(
            i=jnp.where(plan.early, 0, 1),  # NumPyro picks its tree depth by whether it is in its own warm-up.
            adapt_state=state.adapt_state._replace(step_size=step_size),
        )
        state = kernel.sample(state, (), {})
        draw = i // plan.thinning
        latest = {"position": state.z, "gradient": state.z_grad, "energy": state.energy}
        totals = {"diverging": state.diverging, "n_steps": state.num_steps, "acceptance_rate": state.accept_prob}
        latest |= {name: record[name][draw] + value for name, value in totals.items()}
        record = {name: lax.dynamic_update_index_in_dim(record[name], latest[name], draw, 0) for name in record}
        return state, tune(ACCEPTANCE - state.accept_prob, tuning), record

    record = {name: jnp.zeros((SEGMENT, len(z))) for name in ("position", "gradient")}
    record |= {name: jnp.zeros(SEGMENT) for name in ("energy", "diverging", "n_steps", "acceptance_rate")}
    carry = state, start_tuning(jnp.log(plan.step_size)), record
    state, tuning, record = lax.fori_loop(0, plan.draws * plan.thinning, transition, carry)

    ungradient = partial(metric.apply, transpose=True, invert=True)
    record |= {
        "position": jax.vmap(metric.apply)(record["position"]),
        "gradient": jax.vmap(ungradient)(record["gradient"]),
    }
    key = jax.random.key_data(state.rng_key)
    return (
        Chain(metric.apply(state.z), ungradient(state.z_grad), state.potential_energy, key),
        record,
        jnp.exp(tuning[1]),
    )


def _values(target: Target, positions: Array) -> dict[str, Array]:
    return lax.map(target.values, positions)  # Not vmap: see matrices._one_at_a_time.


@cache
def _compiled(vectorised: bool) -> tuple[Any, Any]:
    """``_advance`` and ``_values``, jitted once for the whole process."""
    if vectorised:
        return jax.jit(jax.vmap(_advance, in_axes=(None, None, None, 0))), jax.jit(_values)
    options = {}
    for name, value in _CPU_OPTIONS.items():
        with suppress(jax.errors.JaxRuntimeError):  # XLA's options come and go between releases.
            jax.jit(lambda: (), compiler_options={name: value}).lower().compile()
            options[name] = value
    return jax.jit(_advance, compiler_options=options), jax.jit(_values, compiler_options=options)


@dataclass
class Sampler:
    """Chains on one target: on CPU threads, or vectorised on ``device``. ``tick`` is told of each finished draw."""

    target: Target
    count: int
    rng: np.random.Generator
    tick: Callable[[int], Any]
    device: Any = None
    step_size: float = 0.0

    def __post_init__(self) -> None:
        with self._placed():
            self._advance, self._evaluate = _compiled(self.device is not None)

    def warm_up(self, iterations: int) -> None:
        """Find the coordinates, the metric and the step size."""
        with ThreadPoolExecutor(1) as background:  # The two functions compile side by side.
            compiled = background.submit(self.values, np.zeros((1, self.target.size)))
            self._start()
            compiled.result()
        for window, share in enumerate(_WINDOWS):
            early, length = window < _EARLY_WINDOWS, round(share * iterations)
            records = [
                self._run(Plan(s.stop - s.start, 1, self.step_size, True, early)) for s in spans(length, SEGMENT)
            ]
            if window == len(_WINDOWS) - 1 or length * self.count < 12:
                continue
            positions, gradients = (
                np.concatenate([record[name] for record in records], axis=1)[:, length // 4 :].reshape(
                    -1, self.target.size
                )
                for name in ("position", "gradient")
            )
            if early and self.target.provisional:
                self.target = self.target.refined(self.values(positions[:: -(-len(positions) // SEGMENT)]))
                self._start()
            else:
                self.metric = Metric.fitted(positions, gradients, self.target.coupled)

    def _start(self) -> None:
        """Scatter the chains around the origin, and evaluate them there.

        A transition of step size zero, from a state of enormous potential, moves to the same position with its
        true potential and gradient. That saves compiling the gradient a second time.
        """
        size, coupled = self.target.size, self.target.coupled
        self.metric = Metric(np.eye(coupled), np.eye(coupled), np.ones(size - coupled))
        keys = self.rng.integers(1 << 32, size=(self.count, 2), dtype=np.uint32)
        positions = self.rng.uniform(-1, 1, (self.count, size))
        self.chains = Chain(positions, np.zeros(positions.shape), np.full(self.count, 1e300), keys)
        self._run(Plan(1, 1, 0.0, early=True), counted=False)
        if not np.all(np.abs(self.chains.potential) < 1e300) or not np.isfinite(self.chains.gradient).all():
            raise InputError(
                "The posterior density overflows where sampling would start. Check the prior's centre and spread "
                "against the data's units, and look for extreme values."
            )
        self.step_size = size**-0.25

    def sample(self, draws: int, thinning: int) -> Iterator[tuple[slice, dict[str, Floats]]]:
        """For each segment, its place among the draws and its record, each entry (chains, segment, …)."""
        for span in spans(draws, SEGMENT):
            record = self._run(Plan(span.stop - span.start, thinning, self.step_size))
            record["acceptance_rate"] = record["acceptance_rate"] / thinning
            record["step_size"] = np.full(record["energy"].shape, self.step_size)
            yield span, record

    @contextmanager
    def _placed(self) -> Iterator[None]:
        """Both settings are local to a thread, so the user's own JAX is untouched."""
        with jax.enable_x64(True), jax.default_device(self.device or jax.devices("cpu")[0]), single_threaded_blas():
            yield

    def values(self, positions: Floats) -> dict[str, Floats]:
        """The model's variables at up to a segment of positions."""
        padded = np.pad(positions, ((0, SEGMENT - len(positions)), (0, 0)), mode="edge")
        with self._placed():
            return {name: np.asarray(v)[: len(positions)] for name, v in self._evaluate(self.target, padded).items()}

    def _run(self, plan: Plan, counted: bool = True) -> dict[str, Floats]:
        def advance(chain: Chain) -> Any:
            with self._placed():
                return jax.tree.map(np.asarray, self._advance(self.target, self.metric, plan, chain))

        if self.device is not None:
            self.chains, record, step_sizes = advance(self.chains)
        else:
            chains = [Chain(*parts) for parts in zip(*self.chains, strict=True)]
            alone = [] if counted else [advance(chains.pop(0))]  # Threads would each compile it.
            results = alone + in_parallel(advance, chains)
            self.chains, record, step_sizes = jax.tree.map(lambda *parts: np.stack(parts), *results)
        if plan.adapt:
            self.step_size = float(np.exp(np.median(np.log(step_sizes))))
        if counted:
            self.tick(plan.draws * plan.thinning)
        return {name: values[:, : plan.draws] for name, values in record.items()}
