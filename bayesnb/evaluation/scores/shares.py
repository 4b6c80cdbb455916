"""Estimates between 0 and 1, with 95% intervals that allow for rows that come in groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata

from bayesnb.core.arrays import Floats, Integers, Mask

CONFIDENCE = 0.95
Z = float(ndtri((1 + CONFIDENCE) / 2))
_FEW_UNITS = 20  # With fewer, Student's quantile exceeds the normal one by over 6%.


class Share(NamedTuple):
    """An estimate between 0 and 1. ``influence`` (units,) is each independent unit's part in the error of ``value``.

    Its interval is Wilson's, for the effective number of Bernoulli trials that would have the same variance. Near 0 or
    1 the estimated variance is too small, so that number has two limits: ``by_units``, if the rows of a unit were
    copies of each other, and ``by_rows``, if they were independent.
    """

    value: float
    influence: NDArray[Any]
    by_units: float
    by_rows: float

    def with_interval(self) -> tuple[float, float, float]:
        """The value, and the ends of its 95% interval."""
        share = self.value
        if np.isnan(share):
            return np.nan, np.nan, np.nan
        trials = self._trials()
        centre = (share * trials + Z**2 / 2) / (trials + Z**2)
        margin = Z * np.sqrt(share * (1 - share) * trials + Z**2 / 4) / (trials + Z**2)
        return share, np.clip(centre - margin, 0, share), np.clip(centre + margin, share, 1)

    def _trials(self) -> float:
        variance = float(self.influence @ self.influence)
        units = len(self.influence)
        if variance < 1e-24:
            return self.by_units
        trials = self.value * (1 - self.value) / variance
        if units < _FEW_UNITS and self.by_units < self.by_rows:
            # A few large groups can tell more than as many trials, so their number is not the limit. But their
            # variance is poorly estimated, so the interval is widened as Student's t widens a normal one.
            return float(min(trials * (Z / stdtrit(units - 1, (1 + CONFIDENCE) / 2)) ** 2, self.by_rows))
        return min(trials, self.by_units)


_UNDEFINED = Share(np.nan, np.zeros(0), 0.0, 0.0)


def share_of(success: Mask, unit: Integers, among: Mask | None = None) -> Share:
    """The share of successes, in all rows or ``among`` some. ``unit`` numbers each row's group from 0."""
    among = np.ones_like(success) if among is None else among
    if not among.any():
        return _UNDEFINED
    value = float(success[among].mean())
    return Share(
        value, np.bincount(unit, among * (success - value) / among.sum()), count_units(among, unit), among.sum()
    )


def area_under_roc(risk: Floats, event: Mask, unit: Integers, fold: Integers) -> Share:
    """The chance that an event's risk exceeds that of another row of its ``fold``, a tie counting half.

    The folds' areas are averaged with ``fold_weights``. The variance is DeLong's.
    """
    weights = fold_weights(event, fold)
    if not weights:
        return _UNDEFINED
    placement = np.zeros(len(risk))  # The share of the other side that a row is rightly ranked against.
    weight = np.zeros(len(risk))
    for number, fold_weight in weights.items():
        rows = np.flatnonzero(fold == number)
        happened = event[rows]
        outranked = rankdata(risk[rows])
        for side in (happened, ~happened):
            outranked[side] -= rankdata(risk[rows][side])
            weight[rows[side]] = fold_weight / side.sum()
        placement[rows] = np.where(happened, outranked / np.sum(~happened), 1 - outranked / np.sum(happened))
    value = float(np.average(placement[event], weights=weight[event]))
    events, others = (count_units(side & (weight > 0), unit) for side in (event, ~event))
    bessel = np.where(event, events / max(events - 1, 1), others / max(others - 1, 1))
    influence = np.bincount(unit, weight * (placement - value) * np.sqrt(bessel))
    return Share(value, influence, 4 / (1 / events + 1 / others), 4 / (1 / event.sum() + 1 / np.sum(~event)))


def fold_weights(event: Mask, fold: Integers) -> dict[int, float]:
    """Van Elteren's weights, events × others / rows, scaled to sum to 1, for the folds that have both kinds of row."""
    rows, events = np.bincount(fold), np.bincount(fold, event)
    weights = events * (rows - events) / np.maximum(rows, 1)
    return {int(number): weights[number] / weights.sum() for number in np.flatnonzero(weights)}


def average(shares: Sequence[Share]) -> Share:
    """The mean of the shares that are defined."""
    defined = [share for share in shares if not np.isnan(share.value)]
    if not defined:
        return _UNDEFINED
    values, influences, by_units, by_rows = map(np.array, zip(*defined, strict=True))
    units = influences.shape[1]
    most_rows = np.inf if any(by_units < by_rows) else units
    # The mean of n independent shares has the variance of n times the harmonic mean of their trials.
    by_units, by_rows = len(defined) / np.mean([1 / by_units, 1 / by_rows], axis=1)
    return Share(values.mean(), influences.mean(axis=0), min(by_units, units), min(by_rows, most_rows))


def count_units(rows: Mask, unit: Integers) -> int:
    return int(np.count_nonzero(np.bincount(unit[rows])))
