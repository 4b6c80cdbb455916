"""Student-t predictive densities, left when an inverse-Wishart covariance is integrated out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.elliptical import Elliptical, student_t_constant


@saved("ColumnwiseStudentT")
@dataclass(frozen=True)
class ColumnwiseStudentT:
    """Independent Student-t columns, each (S, K, d), as a diagonal covariance leaves them."""

    mean: Floats
    scale: Floats
    degrees_of_freedom: Floats

    def thinned(self, most: int) -> "ColumnwiseStudentT":
        """At most ``most`` draws, evenly spaced."""
        return ColumnwiseStudentT(*(part[:: -(-len(part) // most)] for part in vars(self).values()))

    def log_predictive(self, data: NDArray[Any]) -> Floats:
        """(K, rows, S)."""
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
