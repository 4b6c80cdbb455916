"""The mean predictive of one continuous block in JAX: the CPU's matrix products, on an accelerator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, spans
from bayesnb.families.continuous.distances import Distances
from bayesnb.families.continuous.elliptical import Elliptical, student_t_constant
from bayesnb.families.continuous.odds import LARGEST_SUM

_BLOCK = 1 << 27  # Scores on the device at a time: 1 GB.


class _Expansion(NamedTuple):
    """A diagonal ``whitener`` is (K, d). ``coefficients`` (K, T, S) lack the last of ``Distances.terms``."""

    centre: Any
    whitener: Any
    coefficients: Any

    @classmethod
    def of(cls, distances: Distances, coefficients: Floats) -> "_Expansion":
        whitener = 1 / distances.unit if distances.correlation is None else distances.typical_whitener
        return cls(distances.centre, whitener, coefficients[:, :-1])

    def terms(self, x: Array) -> Array:
        z = x - self.centre[:, None, :]
        if self.whitener.ndim == 2:
            z = z * self.whitener[:, None, :]
            products = z * z
        else:
            z = z @ self.whitener.mT
            i, j = np.tril_indices(x.shape[1])
            products = z[..., i] * z[..., j]
        return jnp.concatenate([products, z, jnp.ones_like(z[..., :1])], axis=-1)


@jax.jit
def _by_densities(x: Array, expansion: _Expansion, offset: Array, df: Array | None) -> Array:
    distance = expansion.terms(x) @ expansion.coefficients
    radial = distance if df is None else (df + x.shape[1]) * jnp.log1p(distance / df)
    return jax.nn.softmax(offset - radial / 2, axis=0).mean(axis=-1).T


@jax.jit
def _by_odds(x: Array, expansion: _Expansion, offset: Array, largest: Array) -> Array:
    """NaN in a row that would lose digits."""
    (terms,) = expansion.terms(x)
    log_odds = offset - jnp.einsum("rt,kts->krs", terms, expansion.coefficients) / 2
    top = jnp.maximum(log_odds.max(axis=0), 0.0)
    first, others = jnp.exp(-top), jnp.exp(log_odds - top)
    share = 1 / (first + others.sum(axis=0))
    probability = jnp.vstack([jnp.mean(first * share, axis=-1), jnp.mean(others * share, axis=-1)])
    return jnp.where(jnp.abs(terms) @ largest[:-1] / 2 + largest[-1] < LARGEST_SUM, probability, jnp.nan).T


def _in_blocks(device: Any, kernel: Callable[..., Array], X: NDArray[Any], expansion: _Expansion, *rest: Any) -> Floats:
    """Blocks of rows come in powers of two, so that few shapes are ever compiled."""
    most = max(_BLOCK // (len(expansion.coefficients) * max(expansion.coefficients.shape[1:])), 1)
    rows = min(1 << (most.bit_length() - 1), 1 << (len(X) - 1).bit_length())
    blocks = [X[span] for span in spans(len(X), rows)]
    blocks[-1] = np.pad(blocks[-1], ((0, rows - len(blocks[-1])), (0, 0)), "edge")
    with jax.enable_x64(True):
        model = jax.device_put((expansion, *rest), device)
        results = [kernel(jax.device_put(block, device), *model) for block in blocks]  # All queued, then fetched.
        return np.concatenate(jax.device_get(results))[: len(X)]


def mean_probabilities(device: Any, density: Elliptical, class_weight: Floats, X: NDArray[Any]) -> Floats | None:
    """(rows, K), or ``None`` if a row has gaps or overflows: the CPU then marginalises it, or names it."""
    if not len(X) or np.isnan(X[:: max(1, len(X) >> 14)]).any():  # A gap that this misses shows in the result.
        return None
    with np.errstate(divide="ignore"):
        log_weight = np.log(class_weight)[:, None, :]
    probabilities = np.full((len(X), len(class_weight)), np.nan)
    if density.degrees_of_freedom is None and len(class_weight) > 1 and class_weight[0].all():
        odds = density.gaussian_odds
        expansion = _Expansion.of(odds.distances, odds.coefficients)
        probabilities = _in_blocks(device, _by_odds, X, expansion, log_weight[1:] - log_weight[0], odds.largest)
    if (left := np.isnan(probabilities[:, 0])).any():
        coefficients, log_root = density.distances.expansion
        df = None if density.degrees_of_freedom is None else density.degrees_of_freedom.T[:, None, :]
        offset = log_weight - log_root[:, None, :] + (0 if df is None else student_t_constant(df, X.shape[1]))
        expansion = _Expansion.of(density.distances, coefficients)
        probabilities[left] = _in_blocks(device, _by_densities, X if left.all() else X[left], expansion, offset, df)
    return probabilities if np.isfinite(probabilities).all() else None
