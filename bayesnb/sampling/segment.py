"""The compiled part: advance a chain by a segment of draws, and turn positions into the model's variables.

``MCMC.run`` compiles on every call. Here the data are arguments of one jitted function, and so are the numbers of
iterations, so only a new shape compiles.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpyro.infer import NUTS
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from bayesnb.core.arrays import Floats
from bayesnb.sampling.metric import Metric

SEGMENT = 125  # Draws that one compiled call can return.
ACCEPTANCE = 0.8
# Where long steps are accepted the posterior is nearly normal, and a path of seven ends at a nearly independent
# draw. Longer steps or paths gain nothing, and NUTS can miss the U-turn of a path that comes full circle.
LONG_STEP, LONGEST_STEP = 0.4, 0.55
_TREE_DEPTH = (3, 8)  # With long steps, and otherwise.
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


def _kinetic_energy(drift: Array, momentum: Array) -> Array:
    """|p|² / 2, but with the gradient ``drift`` · p, which is the velocity at which a leapfrog step moves.

    Steps that kick by 2 tan(h / 2) and drift by sin h turn a standard normal through exactly the angle h, with no
    error in energy. What error remains comes only from the posterior's departure from that normal, so steps can be
    longer. They are still reversible and preserve volume, and NUTS weighs them by the true energy, so it is exact.
    """
    energy = momentum @ momentum / 2
    return energy + (drift[0] - 1) * (energy - lax.stop_gradient(energy))


def _advance(target: Target, metric: Metric, plan: Plan, chain: Chain) -> tuple[Chain, dict[str, Array], Array]:
    """The chain after the plan, a record of each draw, and the adapted step size. Steps are angles, in radians."""
    kernel = NUTS(
        potential_fn=lambda z: -target.log_density(metric.apply(z)),
        kinetic_fn=_kinetic_energy,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        max_tree_depth=_TREE_DEPTH,
    )
    z, gradient = metric.apply(chain.position, invert=True), metric.apply(chain.gradient, transpose=True)
    state = kernel.init(jax.random.wrap_key_data(chain.key), 1, ParamInfo(z, chain.potential, gradient), (), {})
    start_tuning, tune = dual_averaging(t0=10, gamma=0.1)

    def transition(i: Array, carry: Any) -> Any:
        state, tuning, record = carry
        angle = jnp.where(plan.adapt & (i > 0), jnp.minimum(jnp.exp(tuning[0]), LONGEST_STEP), plan.step_size)
        kick, drift = 2 * jnp.tan(angle / 2), jnp.full(len(z), jnp.cos(angle / 2) ** 2)
        short_path = (angle >= LONG_STEP) | (angle == 0)
        state = state._replace(
            i=jnp.where(short_path, 0, 1),  # NumPyro picks a tree depth by whether i is in its own warm-up.
            adapt_state=state.adapt_state._replace(step_size=kick, inverse_mass_matrix=drift),
        )
        state = kernel.sample(state, (), {})
        draw = i // plan.thinning
        latest = {"position": state.z, "gradient": state.z_grad, "energy": state.energy, "lp": -state.potential_energy}
        totals = {"diverging": state.diverging, "n_steps": state.num_steps, "acceptance_rate": state.accept_prob}
        latest |= {name: record[name][draw] + value for name, value in totals.items()}
        record = {name: lax.dynamic_update_index_in_dim(record[name], latest[name], draw, 0) for name in record}
        return state, tune(ACCEPTANCE - state.accept_prob, tuning), record

    record = {name: jnp.zeros((SEGMENT, len(z))) for name in ("position", "gradient")}
    record |= {name: jnp.zeros(SEGMENT) for name in ("energy", "lp", "diverging", "n_steps", "acceptance_rate")}
    carry = state, start_tuning(jnp.log(plan.step_size)), record
    state, tuning, record = lax.fori_loop(0, plan.draws * plan.thinning, transition, carry)

    ungradient = partial(metric.apply, transpose=True, invert=True)
    record |= {
        "position": jax.vmap(metric.apply)(record["position"]),
        "gradient": jax.vmap(ungradient)(record["gradient"]),
    }
    key = jax.random.key_data(state.rng_key)
    chain = Chain(metric.apply(state.z), ungradient(state.z_grad), state.potential_energy, key)
    return chain, record, jnp.minimum(jnp.exp(tuning[1]), LONGEST_STEP)


def _values(target: Target, positions: Array) -> dict[str, Array]:
    return lax.map(target.values, positions)  # Not vmap, which can hang parallel chains: see matrices._one_at_a_time.


def _all_values(target: Target, positions: Array) -> dict[str, Array]:
    return jax.vmap(jax.vmap(target.values))(positions)


@cache
def compiled(vectorised: bool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """``_advance`` and ``_values``, for one chain or for all at once, jitted once for the whole process."""
    if vectorised:
        return jax.jit(jax.vmap(_advance, in_axes=(None, None, None, 0))), jax.jit(_all_values)
    options = {}
    for name, value in _CPU_OPTIONS.items():
        with suppress(jax.errors.JaxRuntimeError):  # XLA's options come and go between releases.
            jax.jit(lambda: (), compiler_options={name: value}).lower().compile()
            options[name] = value
    return jax.jit(_advance, compiler_options=options), jax.jit(_values, compiler_options=options)
