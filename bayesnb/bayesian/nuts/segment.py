"""The compiled part: advance a chain by a segment of draws, and turn positions into the model's variables.

``MCMC.run`` compiles on every call. Here the data are arguments of one jitted function, and so are the numbers of
iterations, so only a new shape compiles.
"""

from contextlib import suppress
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import define_prng_impl
from jax.stages import Wrapped
from numpyro.infer import NUTS
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from bayesnb.core.arrays import Floats
from bayesnb.core.threads import cores

SEGMENT = 125  # Draws that one compiled call returns: an eighth of the default, so that progress shows.
ACCEPTANCE = 0.8  # The usual target for the acceptance rate, as in Stan and NumPyro.
# In radians. Seven such steps pass half a circle, where a path turns. Longer ones would make paths no shorter, and
# would lower the acceptance rate.
LONGEST_STEP = 0.5
TREE_DEPTH = 8  # A posterior that needs longer paths than 255 steps is reported as such, to bound the time.
STATISTICS = ("lp", "energy", "diverging", "n_steps", "acceptance_rate")
# Each core runs a chain, and the matrices are small, so XLA's own threads are turned off. The other options shorten
# compilation without slowing the code: XLA's older code generator, fewer LLVM passes, and no hoisting out of loops.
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


def _split_mix(key: Array, shape: tuple[int, ...]) -> Array:
    """The first outputs of SplitMix64 (Steele, Lea and Flood, 2014) from the state ``key``, each as two 32-bit
    words."""
    counter = np.arange(1, prod(shape) + 1, dtype=np.uint64).reshape(shape) * np.uint64(0x9E3779B97F4A7C15)
    bits = lax.bitcast_convert_type(key, np.uint64) + counter
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return lax.bitcast_convert_type(bits ^ bits >> np.uint64(31), np.uint32)


def _random_bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    return lax.bitcast_convert_type(_split_mix(key, shape), np.uint64).astype(f"uint{width}")


# NUTS splits a key and draws a number at every step. On a CPU, JAX's default generator is a loop that takes longer
# than a small model's gradient. The sampler makes its keys from NumPy's bits, so it never seeds one or folds data in.
_GENERATOR = define_prng_impl(
    key_shape=(2,), seed=NotImplemented, split=_split_mix, random_bits=_random_bits, fold_in=NotImplemented, tag="mix"
)


class Target(Protocol):
    """A posterior in coordinates where it is roughly standard normal. It must be a JAX pytree."""

    @property
    def size(self) -> int:
        """The number of coordinates."""

    @property
    def coupled(self) -> int:
        """How many leading coordinates may be strongly correlated, and so get a dense preconditioner."""

    @property
    def provisional(self) -> bool:
        """Whether the coordinates rest on a guess that ``refined`` should improve."""

    def evaluate(self, position: Array) -> tuple[Array, dict[str, Array]]:
        """The log density, and the model's variables."""

    def refined(self, values: dict[str, Floats]) -> Self:
        """The same posterior, in coordinates fitted to these draws."""


class Preconditioner(NamedTuple):
    """The linear change of coordinates that warm-up learns, which takes the place of a mass matrix.

    position = (``dense`` @ z[:c], ``scale`` * z[c:]), and NUTS moves z with unit mass.
    """

    dense: Any
    dense_inverse: Any
    scale: Any

    def apply(self, z: Array) -> Array:
        coupled = len(self.dense)
        if not coupled:
            return self.scale * z
        return jnp.concatenate([self.dense @ z[:coupled], self.scale * z[coupled:]])

    def positions(self, z: Floats) -> Floats:
        """``apply``, in NumPy, along the last axis."""
        return _mapped(z, self.dense, self.scale)

    def gradients(self, along_z: Floats) -> Floats:
        """Gradients along the position, from those along z."""
        return _mapped(along_z, self.dense_inverse.T, 1 / self.scale)

    def coordinates(self, positions: Floats, gradients: Floats) -> tuple[Floats, Floats]:
        """z, and the gradients along it."""
        return _mapped(positions, self.dense_inverse, 1 / self.scale), _mapped(gradients, self.dense.T, self.scale)

    @classmethod
    def fitted(cls, positions: Floats, gradients: Floats, coupled: int) -> "Preconditioner":
        """The geometric mean of Cov(position) and Cov(gradient)⁻¹, which minimises the Fisher divergence from a
        standard normal. For a normal posterior it is exact from very few draws, where Cov(position) is not."""
        scale = ((positions.var(axis=0) + 1e-12) / (gradients.var(axis=0) + 1e-12)) ** 0.25
        head = scale[:coupled]
        x, g = positions[:, :coupled] / head, gradients[:, :coupled] * head
        x, g = x - x.mean(axis=0), g - g.mean(axis=0)
        ridge = np.eye(coupled) * 0.1 * coupled  # Shrinks towards the diagonal when there are few draws.
        root, inverse_root = _matrix_powers(g.T @ g + ridge, 0.5, -0.5)
        (middle,) = _matrix_powers(root @ (x.T @ x + ridge) @ root, 0.5)
        dense, dense_inverse = _matrix_powers(inverse_root @ middle @ inverse_root, 0.5, -0.5)
        return cls(head[:, None] * dense, dense_inverse / head, scale[coupled:])


def _mapped(vectors: Floats, dense: Floats, scale: Floats) -> Floats:
    return np.concatenate([vectors[..., : len(dense)] @ dense.T, vectors[..., len(dense) :] * scale], axis=-1)


def _matrix_powers(matrix: Floats, *powers: float) -> list[Floats]:
    lengths, axes = np.linalg.eigh(matrix)
    return [(axes * np.maximum(lengths, 1e-12) ** power) @ axes.T for power in powers]


class Chain(NamedTuple):
    """One chain's state, in the preconditioner's coordinates z."""

    z: Any
    gradient: Any  # The gradient of the potential, which is minus the log density.
    potential: Any
    key: Any


class Segment(NamedTuple):
    """What one compiled call does: so many transitions, with or without adapting the step size."""

    transitions: int
    step_size: float
    adapt: bool = False


def step_angle(step_size: Any) -> Any:
    """The angle of the step that is taken in place of ``step_size``, which may be a NumPy or a JAX number.

    NUTS sees a U-turn on a standard normal when the path's angle is between π and 2π. With a step near 0.42, seven
    steps fall short of π and fifteen pass 2π, so the path would go on doubling. Such a step is lengthened to 0.46.
    """
    return step_size + (step_size > 0.38) * (step_size < 0.46) * (0.46 - step_size)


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
    """This is jitted only so that ``_advance`` and ``_values`` share one tracing of the model."""
    return target.evaluate(position)


def _advance(
    target: Target, preconditioner: Preconditioner, segment: Segment, chain: Chain
) -> tuple[Chain, tuple[Array, ...], Array]:
    """The chain after the segment; each transition's z, gradient and ``STATISTICS``; and the adapted log step size.
    Steps are angles, in radians."""
    kernel = NUTS(
        potential_fn=lambda z: -_evaluated(target, preconditioner.apply(z))[0],
        kinetic_fn=_kinetic_energy,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        max_tree_depth=(1, TREE_DEPTH),  # NumPyro takes the first where a state's i is 0.
    )
    key_of = partial(jax.random.wrap_key_data, impl=_GENERATOR)
    start = kernel.init(key_of(chain.key), 1, ParamInfo(chain.z, chain.potential, chain.gradient), (), {})
    start_tuning, tune = dual_averaging(t0=10, gamma=0.1)

    def transition(i: Array, carry: Any) -> Any:
        (z, gradient, potential, key), tuning, record = carry
        tuned = jnp.minimum(jnp.exp(tuning[0]), LONGEST_STEP)
        angle = step_angle(jnp.where(segment.adapt & (i > 0), tuned, segment.step_size))
        kick = 2 * jnp.tan(angle / 2)
        drift = jnp.full(len(z), jnp.cos(angle / 2) ** 2)
        state = start._replace(
            i=jnp.where(angle == 0, 0, 1),  # A step of zero, which only evaluates the density, would never turn.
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
    carry = chain, start_tuning(jnp.log(segment.step_size)), record
    chain, tuning, record = lax.fori_loop(0, segment.transitions, transition, carry)
    return chain, record, tuning[1]


def _values(target: Target, positions: Array) -> dict[str, Array]:
    """The model's variables at each position. ``vmap`` could hang parallel chains: see ``matrices._one_at_a_time``."""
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
