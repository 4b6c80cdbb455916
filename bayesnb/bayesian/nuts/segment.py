"""The compiled part: advance a chain by a segment of draws, and turn positions into the model's variables.

``MCMC.run`` compiles on every call. Here the data are arguments of one jitted function, and so are the numbers of
iterations, so only a new shape compiles.
"""

from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.stages import Wrapped
from numpyro.infer import NUTS
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from bayesnb.bayesian.nuts.metric import Metric
from bayesnb.core.arrays import Floats
from bayesnb.core.threads import cores

SEGMENT = 125  # Draws that one compiled call returns: an eighth of the default, so that progress shows.
ACCEPTANCE = 0.8  # The usual target, as in Stan and NumPyro.
# Past so many coordinates under the dense metric, which is about 20 columns, the metric leaves directions of such
# different widths that the longest steps diverge in some, and the shortest paths crawl in others.
WIDE = 48
TREE_DEPTH = 8  # A posterior that needs longer paths than 255 steps is better reported than waited for.
_GENERATOR = "threefry2x32"  # JAX's default, named so that a user's own setting cannot change the draws.
STATISTICS = ("lp", "energy", "diverging", "n_steps", "acceptance_rate")
# The cores are busy with chains, and the matrices are small, so XLA's own threads would only add overhead.
# Its older code generator, where it still has it, compiles in two thirds of the time, and so does LLVM with fewer
# passes, to code that is as quick. What a loop could hoist costs more to compile than to repeat.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner,while-loop-invariant-code-motion",
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": cores(),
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

    def evaluate(self, position: Array) -> tuple[Array, dict[str, Array]]:
        """The log density, and the model's variables."""

    def refined(self, values: dict[str, Floats]) -> Self:
        """The same posterior, in coordinates fitted to these draws."""


class Chain(NamedTuple):
    """In the metric's coordinates."""

    z: Any
    gradient: Any  # Of the potential, which is minus the log density.
    potential: Any
    key: Any


class Plan(NamedTuple):
    """One call's work."""

    transitions: int
    step_size: float
    adapt: bool = False


class ShortPath(NamedTuple):
    """Where steps of at least ``long_step`` are accepted, the posterior is nearly normal, and a tree of this ``depth``
    ends at a nearly independent draw. Longer steps or paths gain nothing."""

    depth: int
    long_step: float
    longest_step: float

    @classmethod
    def of(cls, target: Target) -> "ShortPath":
        """Three steps turn about a quarter circle, and give 1.5 to 2 times the effective draws a step that seven do."""
        return cls(3, 0.4, 0.55) if target.coupled > WIDE else cls(2, 0.6, 0.9)

    def angle(self, step_size: Any) -> Any:
        """The step that is taken in place of this one. Fifteen steps of about 0.42 come full circle, where NUTS can
        miss the U-turn; seven of 0.46 reach it."""
        low, high = 0.38, min(0.46, self.long_step)
        return step_size + (step_size > low) * (step_size < high) * (high - step_size)


def _kinetic_energy(drift: Array, momentum: Array) -> Array:
    """|p|² / 2, but with the gradient ``drift`` · p, which is the velocity at which a leapfrog step moves.

    Steps that kick by 2 tan(h / 2) and drift by sin h turn a standard normal through exactly the angle h, with no
    error in energy. What error remains comes only from the posterior's departure from that normal, so steps can be
    longer. They are still reversible and preserve volume, and NUTS weighs them by the true energy, so it is exact.
    """
    energy = momentum @ momentum / 2
    return energy + (drift[0] - 1) * (energy - lax.stop_gradient(energy))


@jax.jit
def _evaluated(target: Target, position: Array) -> tuple[Array, dict[str, Array]]:
    """Jitted only so that the two programs below share one tracing of the model."""
    return target.evaluate(position)


def _advance(target: Target, metric: Metric, plan: Plan, chain: Chain) -> tuple[Chain, tuple[Array, ...], Array]:
    """The chain after the plan; each transition's z, gradient and ``STATISTICS``; and the adapted log step size.
    Steps are angles, in radians."""
    short = ShortPath.of(target)
    kernel = NUTS(
        potential_fn=lambda z: -_evaluated(target, metric.apply(z))[0],
        kinetic_fn=_kinetic_energy,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        max_tree_depth=(short.depth, TREE_DEPTH),
    )
    key_of = partial(jax.random.wrap_key_data, impl=_GENERATOR)
    start = kernel.init(key_of(chain.key), 1, ParamInfo(chain.z, chain.potential, chain.gradient), (), {})
    start_tuning, tune = dual_averaging(t0=10, gamma=0.1)

    def transition(i: Array, carry: Any) -> Any:
        (z, gradient, potential, key), tuning, record = carry
        tuned = jnp.minimum(jnp.exp(tuning[0]), short.longest_step)
        angle = short.angle(jnp.where(plan.adapt & (i > 0), tuned, plan.step_size))
        kick = 2 * jnp.tan(angle / 2)
        drift = jnp.full(len(z), jnp.cos(angle / 2) ** 2)
        short_path = (angle >= short.long_step) | (angle == 0)
        state = start._replace(
            i=jnp.where(short_path, 0, 1),  # NumPyro picks a tree depth by whether i is in its own warm-up.
            z=z,
            z_grad=gradient,
            potential_energy=potential,
            rng_key=key_of(key),
            adapt_state=start.adapt_state._replace(step_size=kick, inverse_mass_matrix=drift),
        )
        state = kernel.sample(state, (), {})
        figures = [-state.potential_energy, state.energy, state.diverging, state.num_steps, state.accept_prob]
        latest = zip(record, (state.z, state.z_grad, jnp.array(figures)), strict=True)
        record = tuple(lax.dynamic_update_index_in_dim(rows, row, i, 0) for rows, row in latest)
        chain = Chain(state.z, state.z_grad, state.potential_energy, jax.random.key_data(state.rng_key))
        return chain, tune(ACCEPTANCE - state.accept_prob, tuning), record

    record = tuple(jnp.zeros((SEGMENT, width)) for width in (len(chain.z), len(chain.z), len(STATISTICS)))
    carry = chain, start_tuning(jnp.log(plan.step_size)), record
    chain, tuning, record = lax.fori_loop(0, plan.transitions, transition, carry)
    return chain, record, tuning[1]


def _values(target: Target, positions: Array) -> dict[str, Array]:
    """Not by vmap, which can hang parallel chains: see ``matrices._one_at_a_time``."""
    return lax.map(lambda position: _evaluated(target, position)[1], positions)


def _all_values(target: Target, positions: Array) -> dict[str, Array]:
    return jax.vmap(jax.vmap(lambda position: _evaluated(target, position)[1]))(positions)


@cache
def compiled(vectorised: bool) -> tuple[Wrapped, Wrapped]:
    """``_advance`` and ``_values``, for one chain or for all at once, jitted once for the whole process."""
    if vectorised:
        return jax.jit(jax.vmap(_advance, in_axes=(None, None, None, 0))), jax.jit(_all_values)
    options = {}
    for name, value in _CPU_OPTIONS.items():
        with suppress(jax.errors.JaxRuntimeError):  # XLA's options come and go between releases.
            jax.jit(lambda: (), compiler_options={name: value}).lower().compile()
            options[name] = value
    return jax.jit(_advance, compiler_options=options), jax.jit(_values, compiler_options=options)
