"""A normal-inverse-Wishart posterior too large for its draws to be held, drawn exactly for each row alone.

Turn the axes so that the first points at the row. In Bartlett's decomposition of Σ⁻¹ ~ Wishart(ν, S⁻¹), its squared
distance from the location is then D χ²(ν), with D its distance under S, and |Σ⁻¹| = |S⁻¹| χ²(ν) ∏ᵢ χ²(ν − i). The
mean moves by one normal number along that axis, and by a χ²(q − 1) across it. So a few numbers stand for a draw.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.core.arrays import Floats, Integers, diagonal, outer
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.elliptical import Elliptical


@saved("Rowwise")
@dataclass(frozen=True)
class Rowwise:
    """Draws are right for each row, or each direction, but not jointly. The last four fields are (K, S)."""

    exact: NormalInverseWishart
    stretch: Floats  # χ²(ν)
    shift: Floats  # Normal(0, 1 / rows)
    rest: Floats  # Σᵢ log χ²(ν − i) − χ²(q − 1) / rows
    marginal: Floats  # χ²(ν − q + 1), by which one direction's scatter is divided

    degrees_of_freedom = None

    @classmethod
    def of(cls, exact: NormalInverseWishart, freedom: float = np.inf) -> "Rowwise":
        """Where the prior's scatter is an estimate with so many degrees of ``freedom``, its error E is drawn too. That
        adds mₖᵀ E z to a log density, with the class mean m and the row z whitened, and |z|² about q."""
        rng = np.random.default_rng(exact.seed)
        classes, _, q = exact.location.shape
        df = np.broadcast_to(exact.df, (classes, exact.draws))
        shape = (classes, exact.draws)
        rest = -2 * rng.standard_gamma((q - 1) / 2, shape) / exact.rows
        for i in range(1, q):
            rest += np.log(rng.chisquare(df - i))
        parted = (exact.location - exact.location.mean(axis=0))[:, 0]
        parted /= np.sqrt(np.mean(diagonal(exact.scatter) / exact.df[..., None], axis=0))
        rest += 2 * np.sqrt(q / freedom) * parted @ rng.standard_normal((q, exact.draws))
        shift = rng.standard_normal(shape) / np.sqrt(exact.rows)
        return cls(exact, rng.chisquare(df), shift, rest, rng.chisquare(df - q + 1))

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.exact.columns

    @property
    def draws(self) -> int:
        return self.stretch.shape[1]

    @property
    def predictive(self) -> Elliptical:
        assert isinstance(self.exact.integrated, Elliptical)
        return self.exact.integrated

    def thinned(self, most: int) -> Self:
        step = -(-self.draws // most)
        names = ("stretch", "shift", "rest", "marginal")
        return replace(self, **{name: getattr(self, name)[:, ::step] for name in names})

    @cached_property
    def _scatter(self) -> Floats:
        return self.exact.scatter[:, 0] * outer(self.exact.spread)

    @cached_property
    def _constant(self) -> Floats:
        log_determinant = np.linalg.slogdet(self._scatter).logabsdet[:, None]
        return (np.log(self.stretch) + self.rest - log_determinant - len(self.columns) * np.log(2 * np.pi)) / 2

    def log_density(self, data: Floats) -> Floats:
        """(K, rows, S), of complete rows."""
        predictive = self.predictive  # Its scale matrix is a multiple of S.
        multiple = predictive.scale[0, :, 0] ** 2 / diagonal(self._scatter)[:, 0]
        length = np.sqrt(predictive.distances.of(data)[0] * multiple[:, None, None] / 2)
        density = length * np.sqrt(self.stretch)[:, None, :]
        density -= self.shift[:, None, :] / np.sqrt(2)
        return np.subtract(self._constant[:, None, :], np.square(density, out=density), out=density)

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Floats:
        return self.predictive.simulate(codes, np.zeros_like(draw), rng)

    def along(self, vectors: Floats, draws: Integers, lags: Integers) -> tuple[Floats, Floats]:
        place = (draws[:, None] + lags) % self.draws
        variance = np.vecdot(vectors @ self._scatter, vectors)[:, None, :] / self.marginal[:, place]
        mean = (self.exact.means() @ vectors.T)[:, None, :] + np.sqrt(variance) * self.shift[:, place]
        return mean.swapaxes(0, 1), variance.swapaxes(0, 1)
