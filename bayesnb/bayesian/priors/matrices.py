"""Random matrices and vectors, drawn in NumPy."""

import numpy as np

from bayesnb.core.arrays import Floats, cholesky, diagonal, lower_inverse, outer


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
