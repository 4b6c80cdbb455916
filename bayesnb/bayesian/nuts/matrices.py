"""Stacks of small matrices in JAX, with the cheapest derivatives, and without LAPACK where they are 1 × 1."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def diagonal(matrices: Array) -> Array:
    """By a mask, whose derivative fuses with its neighbours where that of an index would scatter."""
    return jnp.sum(matrices * jnp.eye(matrices.shape[-1]), axis=-1)


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def strictly_lower(entries: Array, b: int) -> Array:
    """b (b − 1) / 2 entries, put below the diagonal. Both it and its derivative gather, since a scatter is slow."""
    place = np.zeros((b, b), dtype=np.int32)
    place[np.tril_indices(b, -1)] = np.arange(entries.shape[-1])
    return entries.at[..., place].get(mode="promise_in_bounds") * np.tri(b, k=-1)


def _below(b: int, _: None, cotangent: Array) -> tuple[Array]:
    place = np.flatnonzero(np.tri(b, k=-1)).astype(np.int32)
    return (cotangent.reshape(*cotangent.shape[:-2], b * b).at[..., place].get(mode="promise_in_bounds"),)


strictly_lower.defvjp(lambda entries, b: (strictly_lower(entries, b), None), _below)


def times(left: Array, right: Array) -> Array:
    """A matrix product. A tiny one is quicker as a fused loop than as a call to a library."""
    if left.shape[-1] <= 16:
        return jnp.sum(left[..., :, :, None] * right[..., None, :, :], axis=-2)
    return left @ right


@jax.custom_vjp
def gram(x: Array) -> Array:
    """x xᵀ, whose derivative takes one product where the general rule takes two."""
    return times(x, x.mT)


gram.defvjp(lambda x: (gram(x), x), lambda x, cotangent: (times(cotangent + cotangent.mT, x),))


def applied(matrices: Array, vectors: Array) -> Array:
    return jnp.sum(matrices * vectors[..., None, :], axis=-1)


def _one_at_a_time(function: Callable[[Array], Array], matrices: Array) -> Array:
    """On a CPU, jaxlib splits a batch among XLA's threads and blocks until they finish. When every thread is
    already running a chain that does so, none is left to do the work, and the process hangs."""

    def in_turn(stack: Array) -> Array:
        flat = stack.reshape(-1, *stack.shape[-2:])
        return lax.scan(lambda _, one: (None, function(one)), None, flat, unroll=len(flat) <= 4)[1].reshape(stack.shape)

    return lax.platform_dependent(matrices, cpu=in_turn, default=function)


def cholesky(matrices: Array) -> Array:
    if matrices.shape[-1] == 1:
        return jnp.sqrt(matrices)
    return _one_at_a_time(partial(lax.linalg.cholesky, symmetrize_input=False), matrices)


@jax.custom_jvp
def lower_inverse(lower: Array) -> Array:
    def solve(matrix: Array) -> Array:
        identity = jnp.broadcast_to(jnp.eye(matrix.shape[-1]), matrix.shape)
        return lax.linalg.triangular_solve(matrix, identity, left_side=True, lower=True)

    return 1 / lower if lower.shape[-1] == 1 else _one_at_a_time(solve, lower)


@lower_inverse.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = lower_inverse(*primals)
    return inverse, -times(times(inverse, *tangents), inverse)


@jax.custom_jvp
def log_det(matrices: Array) -> Array:
    """Of positive definite matrices."""
    return 2 * jnp.log(diagonal(cholesky(matrices))).sum(axis=-1)


@log_det.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    root = cholesky(*primals)
    whitener = lower_inverse(root)
    return 2 * jnp.log(diagonal(root)).sum(axis=-1), jnp.sum(times(whitener.mT, whitener) * tangents[0], axis=(-2, -1))


@jax.custom_vjp
def deviance(covariance: Array, vectors: Array) -> Array:
    """Σ log |C| + xᵀ C⁻¹ x over the columns x of ``vectors``."""
    return _deviance(covariance, vectors)[0]


def _deviance(covariance: Array, vectors: Array) -> tuple[Array, tuple[Array, Array]]:
    root, count = cholesky(covariance), vectors.shape[-1]
    precision = gram(lower_inverse(root).mT)
    pull = times(precision, vectors)
    value = 2 * count * jnp.log(diagonal(root)).sum() + jnp.sum(pull * vectors)
    return value, (count * precision - gram(pull), 2 * pull)


deviance.defvjp(_deviance, lambda gradients, cotangent: tuple(cotangent * gradient for gradient in gradients))


@jax.custom_jvp
def sweep(matrices: Array) -> tuple[Array, Array]:
    """Inverses and log determinants of very many tiny positive definite matrices, held as (m, m, many).

    The sweep operator works on all of them at once, where LAPACK would be called for each.
    """
    index = jnp.arange(len(matrices))

    def eliminate(j: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        swept, log_dets = carry
        pivot = swept[j, j]
        column = jnp.where((index == j)[:, None], -1.0, swept[j])
        kept = ((index != j)[:, None] & (index != j))[..., None]
        return jnp.where(kept, swept, 0.0) - column[:, None] * column / pivot, log_dets + jnp.log(pivot)

    swept, log_dets = lax.fori_loop(0, len(matrices), eliminate, (matrices, jnp.zeros(matrices.shape[-1])))
    return -swept, log_dets


@sweep.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """The inverse is treated as a constant, which is right where it only locates a minimum."""
    inverse, log_dets = sweep(*primals)
    return (inverse, log_dets), (jnp.zeros_like(inverse), jnp.sum(inverse * tangents[0], axis=(0, 1)))
