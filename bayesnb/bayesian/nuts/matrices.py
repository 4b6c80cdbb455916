"""Operations on stacks of small matrices in JAX, for which its own are measurably slower or can hang."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_MOST_SWEPT = 40  # Columns. Larger matrices are quicker through LAPACK, one at a time.


@jax.custom_vjp
def rearranged(entries: Array, source: Array, place: Array) -> Array:
    """Along the last axis, ``entries[source]``; ``place`` says where each entry goes. Both this and its derivative
    gather, since a scatter is slow. The caller masks whatever is no part of that one-to-one map."""
    return entries.at[..., source].get(mode="promise_in_bounds", wrap_negative_indices=False)


rearranged.defvjp(
    lambda entries, source, place: (rearranged(entries, source, place), (place, source)),
    lambda inverse, cotangent: (rearranged(cotangent, *inverse), None, None),
)


def strictly_lower(entries: Array, b: int) -> Array:
    """b (b − 1) / 2 entries, put below the diagonal."""
    below = np.tri(b, k=-1)
    source = np.maximum(below.cumsum() - 1, 0).astype(np.int32)
    place = np.flatnonzero(below).astype(np.int32)
    return rearranged(entries, source, place).reshape(*entries.shape[:-1], b, b) * below


@jax.custom_vjp
def weighted_gram(rows: Array, weight: Array) -> Array:
    """Σᵢ wᵢ xᵢ xᵢᵀ for rows (K, n, b) and weights (K, n). One product gives both derivatives."""
    return (rows * weight[..., None]).mT @ rows


def _through_weighted_gram(inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    rows, weight = inputs
    pulled = rows @ (cotangent + cotangent.mT)
    return pulled * weight[..., None], jnp.sum(pulled * rows, axis=-1) / 2


weighted_gram.defvjp(lambda *inputs: (weighted_gram(*inputs), inputs), _through_weighted_gram)


def applied(matrices: Any, vectors: Array) -> Array:
    return jnp.sum(matrices * vectors[..., None, :], axis=-1)


@jax.custom_vjp
def applied_to_many(matrices: Array, vectors: Array) -> Array:
    """Very many tiny constant matrices (m, m, many), each on its vector (m, many). Written out, the sum vectorises."""
    if len(vectors) > _MOST_SWEPT:
        return jnp.sum(matrices * vectors, axis=1)
    return sum((matrices[:, j] * vectors[j] for j in range(1, len(vectors))), matrices[:, 0] * vectors[0])


applied_to_many.defvjp(
    lambda matrices, vectors: (applied_to_many(matrices, vectors), matrices),
    lambda matrices, cotangent: (None, applied_to_many(matrices.swapaxes(0, 1), cotangent)),
)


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
    return inverse, -inverse @ tangents[0] @ inverse


def _inverted(matrices: Array) -> tuple[Array, Array]:
    """Inverses and log determinants of positive definite matrices. Small ones are swept, all at once."""
    b = matrices.shape[-1]
    if b == 1 or b > _MOST_SWEPT:
        root = cholesky(matrices)
        whitener = lower_inverse(root)
        return whitener.mT @ whitener, 2 * jnp.log(jnp.linalg.diagonal(root)).sum(axis=-1)

    def eliminate(j: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        swept, pivots = carry
        here = np.arange(b) == j
        row = lax.dynamic_index_in_dim(swept, j, -2, keepdims=False, allow_negative_indices=False)
        pivot = lax.dynamic_index_in_dim(row, j, -1, allow_negative_indices=False)
        row = jnp.where(here, -1.0, row)
        kept = jnp.where(here[:, None] | here, 0.0, swept)
        return kept - (row / pivot)[..., :, None] * row[..., None, :], jnp.where(here, pivot, pivots)

    swept, pivots = lax.fori_loop(0, b, eliminate, (matrices, jnp.ones(matrices.shape[:-1])))
    return -swept, jnp.log(pivots).sum(axis=-1)


@jax.custom_vjp
def log_det(matrices: Array) -> Array:
    """The log determinants of positive definite matrices."""
    return _inverted(matrices)[1]


log_det.defvjp(
    lambda matrices: _inverted(matrices)[::-1], lambda inverse, cotangent: (cotangent[..., None, None] * inverse,)
)


@jax.custom_vjp
def deviance(covariance: Array, vectors: Array) -> Array:
    """Σ log |C| + xᵀ C⁻¹ x over the columns x of ``vectors``. Its derivative avoids that of a Cholesky factor."""
    return _deviance(covariance, vectors)[0]


def _deviance(covariance: Array, vectors: Array) -> tuple[Array, tuple[Array, Array]]:
    precision, log_dets = _inverted(covariance)
    count = vectors.shape[-1]
    pull = precision @ vectors
    value = count * log_dets.sum() + jnp.sum(pull * vectors)
    return value, (count * precision - pull @ pull.mT, 2 * pull)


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
