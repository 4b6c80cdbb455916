"""Random covariance matrices that several priors use: as NumPyro programs, and drawn forwards in NumPy."""

from typing import Any

import numpy as np

from bayesnb.bayesian.priors.deferred import dist, jnp, numpyro
from bayesnb.core.arrays import Floats, cholesky, diagonal, lower_inverse, outer


def sample(name: str, distribution: Any, batch: tuple[int, ...]) -> Any:
    """``numpyro.sample`` of a ``batch`` of independent values."""
    return numpyro.sample(name, distribution.expand(batch).to_event())


def lkj_covariance(prefix: str, concentration: Any, scale: Any, batch: tuple[int, ...], b: int) -> Any:
    """diag(s) R diag(s), for R ~ LKJ(concentration) and each s ~ ``scale``."""
    s = sample(f"{prefix}scale", scale, (*batch, b))
    correlation_root = jnp.ones((1, 1))
    if b > 1:
        correlation_root = sample(f"{prefix}correlation_root", dist.LKJCholesky(b, concentration), batch)
    root = s[..., None] * correlation_root
    return root @ root.mT


def bartlett(df: Floats, b: int, rng: np.random.Generator) -> Floats:
    """Lower triangular A (…, b, b) with Aᵀ A ~ Wishart(df, I). With C Cᵀ = scatter, C A⁻¹ is then a root of an
    InverseWishart(df, scatter) draw."""
    a = np.zeros((*df.shape, b, b))
    i, j = np.tril_indices(b, -1)
    a[..., i, j] = rng.standard_normal((*df.shape, len(i)))
    np.einsum("...ii->...i", a)[:] = np.sqrt(rng.chisquare(df[..., None] - np.arange(b)[::-1]))
    return a


def draw_inverse_wishart(df: Floats, scatter: Floats, rng: np.random.Generator) -> Floats:
    """One draw for each (…, b, b) scatter."""
    root = cholesky(scatter) @ lower_inverse(bartlett(df, scatter.shape[-1], rng))
    return root @ root.mT


def draw_lkj(concentration: Floats, b: int, rng: np.random.Generator) -> Floats:
    """LKJ(η) is the correlation matrix of a Wishart with b − 1 + 2η degrees of freedom."""
    root = bartlett(b - 1 + 2 * concentration, b, rng)
    wishart = root.mT @ root
    return wishart / outer(np.sqrt(diagonal(wishart)))


def draw_normal(covariance: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Vectors of mean zero, in an array of this ``shape``."""
    return (cholesky(covariance) @ rng.standard_normal((*shape, 1)))[..., 0]
