"""Stacks of small matrices in JAX, with the cheapest derivatives, and without LAPACK where they are 1 × 1."""

import jax
import jax.numpy as jnp
from jax import Array, lax


def diagonal(matrices: Array) -> Array:
    """By a mask, whose derivative fuses with its neighbours where that of an index would scatter."""
    return jnp.sum(matrices * jnp.eye(matrices.shape[-1]), axis=-1)


def times(left: Array, right: Array) -> Array:
    """A matrix product. A tiny one is quicker as a fused loop than as a call to a library."""
    if left.shape[-1] <= 6:
        return jnp.sum(left[..., :, :, None] * right[..., None, :, :], axis=-2)
    return left @ right


def applied(matrices: Array, vectors: Array) -> Array:
    return jnp.sum(matrices * vectors[..., None, :], axis=-1)


def cholesky(matrices: Array) -> Array:
    return jnp.sqrt(matrices) if matrices.shape[-1] == 1 else lax.linalg.cholesky(matrices, symmetrize_input=False)


@jax.custom_jvp
def lower_inverse(lower: Array) -> Array:
    size = lower.shape[-1]
    if size == 1:
        return 1 / lower
    identity = jnp.broadcast_to(jnp.eye(size), lower.shape)
    return lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)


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
