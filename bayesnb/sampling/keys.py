"""The random numbers inside NUTS.

JAX's own generator compiles to a loop at each of a dozen places, which is half of the sampler's program. SplitMix64
(Steele, Lea and Flood, 2014) is made to be split as NUTS splits its keys, and is one expression.
"""

from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import define_prng_impl

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_CHILDREN = 1 << 62  # Where along a key's stream its children's keys are, far from its own numbers.


def stream(key: Array, shape: tuple[int, ...], start: int = 1) -> Array:
    """64-bit words of the stream whose seed is the ``key``'s two halves."""
    seed = (key[0].astype(jnp.uint64) << 32) | key[1].astype(jnp.uint64)
    z = seed + (lax.iota(jnp.uint64, prod(shape)).reshape(shape) + np.uint64(start)) * _GOLDEN
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def _unused(*_: Any) -> Array:
    raise NotImplementedError("These keys are only made from their two halves, and split.")


_SPLITMIX = define_prng_impl(
    key_shape=(2,),
    seed=_unused,
    fold_in=_unused,
    split=lambda key, shape: (stream(key, (*shape, 2), _CHILDREN) >> 32).astype(jnp.uint32),
    random_bits=lambda key, width, shape: (stream(key, shape) >> (64 - width)).astype(f"uint{width}"),
    name="splitmix64",
    tag="smx",
)


def key_of(halves: Array) -> Array:
    return jax.random.wrap_key_data(halves, impl=_SPLITMIX)
