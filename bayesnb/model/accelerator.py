"""When to use a GPU, and the fast paths of ``predict_proba``. JAX is loaded only if there may be a GPU."""

from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, spans
from bayesnb.core.errors import InputError
from bayesnb.core.table import Table
from bayesnb.core.threads import cores
from bayesnb.families.continuous.elliptical import Elliptical, student_t_constant
from bayesnb.model.predictor import Predictor

if TYPE_CHECKING:
    from jax import Array

# A GPU takes longer than a CPU to start each step, and seconds to compile, so it is used only above these sizes.
_COVARIANCE_ENTRIES = 20_000  # The covariance entries in one gradient, over all chains.
_MULTIPLICATIONS = 2e10  # The multiplications in one prediction, for each CPU core.
_EXPONENTIAL = 20  # One exponential takes about as long as this many multiplications.
_BLOCK = 1 << 27  # The most scores on the device at a time: 1 GB.


@cache
def gpu() -> Any:
    """JAX's first GPU, or ``None``."""
    if find_spec("jax_plugins") is None:
        return None
    import jax

    try:
        return jax.devices("gpu")[0]
    except RuntimeError:
        return None


def _chosen(device: str, large: bool) -> Any:
    if device == "gpu" and gpu() is None:
        raise InputError(
            "device='gpu', but JAX finds no GPU. In a clone, run pip install \".[cuda]\", or use device='auto'."
        )
    return gpu() if device == "gpu" or (device == "auto" and large) else None


def for_sampling(device: str, chains: int, entries: int) -> Any:
    """The device on which to vectorise the chains, or ``None`` for CPU threads."""
    return _chosen(device, chains > 2 * cores() and chains * entries > _COVARIANCE_ENTRIES)


def probabilities(device: str, predictor: Predictor, table: Table) -> Floats | None:
    """The mean class probabilities by a fast path, or ``None`` if there is none and ``Predictor.stack`` must do it.

    The fast paths are the GPU and, for Gaussian classes, ``Odds``. Both need a model of one ``Elliptical`` block, and
    rows without gaps.
    """
    if type(predictor) is not Predictor or len(predictor.densities) != 1:  # A subclass has other log odds.
        return None
    (density,) = predictor.densities
    if not isinstance(density, Elliptical):
        return None
    X = density.encode(table)
    d = len(density.columns)
    per_score = density.distances.products + d + _EXPONENTIAL
    large = len(X) * len(predictor.class_weight) * density.draws * per_score > _MULTIPLICATIONS * cores()
    chosen = _chosen(device, large)
    if not len(X) or np.isnan(X).any():
        return None
    if chosen is not None:
        found = _on_device(chosen, density, predictor.class_weight, X)
    elif density.degrees_of_freedom is None and density.draws > 1 and predictor.class_weight.all():
        found = density.gaussian_odds.mean_probabilities(X, np.log(predictor.class_weight))
    else:
        return None
    return found if np.isfinite(found).all() else None


def _on_device(device: Any, density: Elliptical, class_weight: Floats, X: NDArray[Any]) -> Floats:
    """(rows, K): the same matrix products as ``Distances``, in JAX. A row that overflows gets NaN."""
    import jax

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
        compiled = jax.jit(_of_block)
        results = [compiled(jax.device_put(block, device), *model) for block in blocks]  # All queued, then fetched.
        return np.concatenate(jax.device_get(results))[: len(X)]


def _of_block(
    x: "Array", centre: "Array", whitener: "Array", coefficients: "Array", offset: "Array", df: "Array | None"
) -> "Array":
    """A diagonal ``whitener`` is (K, d). ``coefficients`` (K, T, S) lack the last of ``Distances.terms``."""
    import jax
    import jax.numpy as jnp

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
