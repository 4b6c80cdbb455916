"""One block of continuous columns in the prior's standard units, and the settings for sampling its posterior."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesnb.bayesian.diagnosis import FOR_INTERVALS, Standard
from bayesnb.bayesian.priors import Prior, Shape
from bayesnb.core.arrays import Floats, Mask, diagonal, ratio
from bayesnb.core.errors import listed, warn
from bayesnb.core.table import Name
from bayesnb.families.continuous import em
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.continuous.moments import Moments, Rows
from bayesnb.model.summary import Summary

# The share of a class's rows that must have a value in each column for the gaps to be sampled. With fewer, the gaps and
# the class's parameters depend on each other so strongly that NUTS mixes slowly.
LEAST_SEEN = 0.4
_ROUNDING = 1e-13  # A variance under this share of its columns' own is rounding error.


class Padding(NamedTuple):
    """The sizes to which a block's arrays of rows are padded. Fits with equal sizes share a compiled sampler."""

    rows: int = 0  # The rows of a class.
    incomplete: int = 0  # The rows that have gaps.
    gaps: int = 0  # The gaps in one row.


@dataclass(frozen=True)
class Effort:
    """How much to sample, and where."""

    chains: int
    draws: int
    warmup: int | None
    progress: bool | None
    device: str
    padding: Padding = field(default_factory=Padding)  # Used unless it is far more than the rows need.
    compact: bool = True  # Whether to round the draws as a model file holds them.
    standard: Standard = FOR_INTERVALS


@dataclass(frozen=True)
class StandardisedBlock:
    """The block's statistics in the prior's standard units, each class being measured from its own prior mean."""

    family: Gaussian
    classes: NDArray[Any]
    counts: Floats
    prior: Prior
    centre: Floats
    spread: Floats
    class_centres: Floats | None = None  # (K, d), where the classes' prior means are not all at ``centre``.

    @classmethod
    def of(cls, family: Gaussian, summary: Summary, prior: Prior, names: tuple[Name, ...]) -> Self:
        """``family`` is one of the ``summary``'s blocks, and ``names`` are all the table's columns."""
        centre, spread = prior.units(family.columns, names, *family.units)
        own = prior.class_centres(summary.classes, family.columns, names, centre)
        return cls(family, summary.classes, summary.counts, prior, centre, spread, own)

    @property
    def tied(self) -> bool:
        return self.family.form.tied

    @property
    def correlated(self) -> bool:
        return self.family.form.correlated

    @property
    def shape(self) -> Shape:
        sets = (1, len(self.centre)) if self.correlated else (len(self.centre), 1)
        return Shape(len(self.classes), *sets, self.tied, self.family.needs_rows)

    @property
    def origin(self) -> Floats:
        """(d,) or (K, d): the point, in the table's units, that is zero in standard units."""
        return self.centre if self.class_centres is None else self.class_centres

    @cached_property
    def _offset(self) -> Floats:
        return np.broadcast_to((self.origin - self.centre) / self.spread, (len(self.classes), len(self.centre)))

    @cached_property
    def rows(self) -> Rows | None:
        if not self.family.rows:
            return None
        rows = self.family.standardised_rows(self.centre, self.spread)
        return replace(rows, values=rows.values - self._offset[rows.codes])

    @cached_property
    def rough_fit(self) -> em.Solution:
        """A regularised EM fit, for a block that needs its rows. It only guides the sampler."""
        assert self.rows is not None
        d = len(self.centre)

        def regularised(expected: Moments) -> Floats:
            count, scatter = (part[:, 0] for part in expected.pooled(self.tied))
            count = count[:, None, None]
            pooled = np.diag(diagonal(scatter).sum(axis=0) / count.sum() + 1e-6)
            # The pooled variances count as this many rows, which falls quickly once rows outnumber columns.
            extra = d * np.minimum(1.0, d / (count + 1)) ** 3
            covariance = (scatter + extra * pooled) / (count + extra) + 1e-10 * pooled
            return covariance if self.correlated else covariance * np.eye(d)

        heavy = self.family.needs_rows
        return em.maximise(self.rows, len(self.classes), regularised, heavy_tails=heavy, tolerance=0.02, iterations=40)

    @cached_property
    def moments(self) -> Moments:
        """The sufficient statistics or, where ``rows`` are needed, their expected values under the ``rough_fit``."""
        if self.rows is None:
            moments = self.family.moments.standardised(self.centre, self.spread)
            return replace(moments, mean=moments.mean - self._offset.reshape(moments.mean.shape))
        return self.rough_fit.expected if self.correlated else self.rough_fit.expected.by_column()

    @cached_property
    def blur(self) -> Floats:
        """(G, B, b, b): the covariance of the noise that each row is taken to have, which is the blur plus a floor.

        The floor covers the directions in which a class's rows do not vary, though there are enough rows for them to.
        Without it the likelihood would grow without bound as the class's variance in such a direction shrank.
        """
        count, scatter = self.family.marginal.standardised(self.centre, self.spread).pooled(self.tied)
        means = np.sum(self.family.marginal.count > 0, axis=0) if self.tied else 1
        constant = (count > means) & (scatter[..., 0, 0] <= _ROUNDING**1.5 * count)
        if not self.correlated:
            floor = self.prior.floor * constant[..., None, None]
        else:
            floor = self.prior.floor * (constant[:, None, :, None] * np.eye(len(self.centre)))
            complete = self.family.moments.standardised(self.centre, self.spread)
            rows, scatter = complete.pooled(self.tied)
            total = complete.total()
            freedom = rows[:, 0] - (np.sum(complete.count > 0) if self.tied else 1)
            overall = ratio(total.scatter[0, 0], total.count[0, 0])
            for g in range(len(floor)):
                floor[g, 0] += self.prior.floor * _lost_directions(scatter[g, 0], freedom[g], ~constant[g], overall)
        self._warn_of_floor(floor)
        return floor + self._prior_blur(constant)

    def _prior_blur(self, constant: Mask) -> Floats:
        marginal = self.family.marginal.standardised(self.centre, self.spread)
        within = ratio(marginal.scatter.sum(axis=0).ravel(), marginal.count.sum(axis=0))
        variance = self.prior.blur_variance(within, constant, marginal.pooled(self.tied)[0])
        return variance[:, None, :, None] * np.eye(len(within)) if self.correlated else variance[..., None, None]

    def _warn_of_floor(self, floor: Floats) -> None:
        variance = diagonal(floor).reshape(len(floor), -1)
        places = [
            f"{'all classes' if self.tied else 'class ' + listed([self.classes[g]])} "
            f"({listed((self.family.columns[j] for j in np.flatnonzero(row > 1e-3 * row.max())), most=4)})"
            for g, row in enumerate(variance)
            if row.any()
        ]
        if places:
            warn(
                f"Some columns are constant or collinear within {', '.join(places[:6])}"
                f"{f' and {len(places) - 6} more' if len(places) > 6 else ''}. A floor of at least "
                f"{self.prior.floor:g} times the overall variance was put under those directions."
            )


def _lost_directions(scatter: Floats, freedom: float, candidates: Mask, overall: Floats) -> Floats:
    """The ``overall`` covariance within the scatter's null space, if its rank is less than its rows allow."""
    lost = np.zeros(scatter.shape)
    keep = np.flatnonzero(candidates & (np.diag(scatter) > 0))
    unit = np.sqrt(np.diag(scatter)[keep])
    lengths, axes = np.linalg.eigh(scatter[np.ix_(keep, keep)] / unit / unit[:, None])
    null = lengths < _ROUNDING
    if null.any() and np.sum(~null) < min(freedom, len(keep)) - 1e-9:
        basis = np.linalg.qr(axes[:, null] / unit[:, None]).Q
        within = basis.T @ overall[np.ix_(keep, keep)] @ basis + 1e-8 * np.eye(null.sum())
        lost[np.ix_(keep, keep)] = basis @ within @ basis.T
    return lost
