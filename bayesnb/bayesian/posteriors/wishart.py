"""Inverse-Wishart draws, and the Student-t densities that are left when such a covariance is integrated out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, cholesky, lower_inverse
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.elliptical import Elliptical, student_t_constant


@saved("ColumnwiseStudentT")
@dataclass(frozen=True)
class ColumnwiseStudentT:
    """Independent Student-t columns, each (S, K, d), which is the predictive density under a diagonal covariance."""

    mean: Floats
    scale: Floats
    degrees_of_freedom: Floats

    def thinned(self, most: int) -> "ColumnwiseStudentT":
        """At most ``most`` draws, evenly spaced."""
        return ColumnwiseStudentT(*(part[:: -(-len(part) // most)] for part in vars(self).values()))

    def log_predictive(self, data: NDArray[Any]) -> Floats:
        """(K, rows, S): the log density of the observed cells."""
        density = np.zeros((self.mean.shape[1], len(data), len(self.mean)))
        for j, x in enumerate(data.T):
            mean, scale, df = (part[:, :, j].T[:, None, :] for part in vars(self).values())
            term = student_t_constant(df, 1) - np.log(scale)
            term = term - (df + 1) / 2 * np.log1p(((x[:, None] - mean) / scale) ** 2 / df)
            density += np.where(np.isnan(x)[:, None], 0.0, term)
        return density


def student_t(
    columns: tuple[Name, ...], mean: Floats, df: Floats, scatter: Floats, spread: Floats
) -> Elliptical | ColumnwiseStudentT:
    """The density of Normal(mean, Σ) over Σ ~ InverseWishart(df, scatter).

    ``mean`` is (S, K, d) in the user's units, ``df`` (S, K, B), and ``scatter`` (S, K, B, b, b) in units of ``spread``.
    """
    df = df - scatter.shape[-1] + 1
    shape = scatter / df[..., None, None]
    if df.shape[-1] == 1:
        return Elliptical.of(columns, mean, shape, spread, df[..., 0])
    return ColumnwiseStudentT(mean, np.sqrt(shape[..., 0, 0]) * spread, df)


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
