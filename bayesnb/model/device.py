"""The mean predictive of one continuous block in JAX: the CPU's matrix products, on an accelerator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, spans
from bayesnb.families.continuous.elliptical import Elliptical, student_t_constant

_BLOCK = 1 << 27  # Scores on the device at a time: 1 GB.


def mean_probabilities(device: Any, density: Elliptical, class_weight: Floats, X: NDArray[Any]) -> Floats:
    """(rows, K), of rows without gaps. A row that overflows gets NaN."""
    distances = density.distances
    coefficients, log_root = distances.expansion
    whitener = 1 / distances.unit if distances.correlation is None else distances.typical_whitener
    with np.errstate(divide="ignore"):
        offset = (np.log(class_weight) - log_root)[:, None, :]
    df = None
    if density.degrees_of_freedom is not None:
        df = density.degrees_of_freedom.T[:, None, :]
        offset = offset + student_t_constant(df, X.shape[1])

    # Blocks of rows come in powers of two, so that few shapes are ever compiled.
    most = max(_BLOCK // (len(coefficients) * max(coefficients.shape[1:])), 1)
    rows = min(1 << (most.bit_length() - 1), 1 << (len(X) - 1).bit_length())
    blocks = [X[span] for span in spans(len(X), rows)]
    blocks[-1] = np.pad(blocks[-1], ((0, rows - len(blocks[-1])), (0, 0)), "edge")
    with jax.enable_x64(True):
        model = jax.device_put((distances.centre, whitener, coefficients[:, :-1], offset, df), device)
        results = [_of_block(jax.device_put(block, device), *model) for block in blocks]  # All queued, then fetched.
        return np.concatenate(jax.device_get(results))[: len(X)]


@jax.jit
def _of_block(x: Array, centre: Array, whitener: Array, coefficients: Array, offset: Array, df: Array | None) -> Array:
    """A diagonal ``whitener`` is (K, d). ``coefficients`` (K, T, S) lack the last of ``Distances.terms``."""
    z = x - centre[:, None, :]
    if whitener.ndim == 2:
        z = z * whitener[:, None, :]
        products = z * z
    else:
        z = z @ whitener.mT
        i, j = np.tril_indices(x.shape[1])
        products = z[..., i] * z[..., j]
    distance = jnp.concatenate([products, z, jnp.ones_like(z[..., :1])], axis=-1) @ coefficients
    radial = distance if df is None else (df + x.shape[1]) * jnp.log1p(distance / df)
    return jax.nn.softmax(offset - radial / 2, axis=0).mean(axis=-1).T
