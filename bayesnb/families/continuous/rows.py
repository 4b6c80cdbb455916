"""Weighted rows, for the likelihoods that moments do not determine: heavy tails, and gaps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesnb.core.arrays import Floats, Integers, patterns
from bayesnb.core.records import saved
from bayesnb.families.continuous.moments import Moments


@saved("Rows")
@dataclass(frozen=True)
class Rows:
    """``values`` (rows, d) with NaN for gaps, and each row's class and weight."""

    values: Floats
    codes: Integers
    weights: Floats

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Any) -> "Rows":
        return Rows(self.values[rows], self.codes[rows], self.weights[rows])

    def merge(self, *others: "Rows") -> "Rows":
        return Rows(*(np.concatenate([getattr(part, name) for part in (self, *others)]) for name in vars(self)))

    def select(self, keep: Integers) -> "Rows":
        """Some of the columns, without the rows that then hold nothing."""
        rows = replace(self, values=self.values[:, keep])
        return rows.take(~np.isnan(rows.values).all(axis=1))

    def standardised(self, centre: Floats, spread: Floats) -> "Rows":
        return replace(self, values=(self.values - centre) / spread)

    def moments(self, classes: int, joint: bool) -> Moments:
        return Moments.of(self.values, self.codes, self.weights, classes, joint)

    def compressed(self, slack: int = 1) -> "Rows":
        """Rows with the same Gaussian likelihood: 2d for each class and pattern of gaps that has over 2d · slack."""
        gaps = np.isnan(self.values)
        code_bits = np.unpackbits(self.codes.astype(np.uint32).view(np.uint8).reshape(-1, 4), axis=1)
        keep = np.ones(len(self), dtype=bool)
        stand_ins = []
        for _, rows in patterns(np.hstack([gaps, code_bits.astype(bool)])):
            if len(rows) <= 2 * gaps.shape[1] * slack:
                continue
            seen = ~gaps[rows[0]]
            group = Moments.of(self.values[np.ix_(rows, seen)], np.zeros_like(rows), self.weights[rows], 1, True)
            points = Rows.with_moments(group)
            values = np.full((len(points), len(seen)), np.nan)
            values[:, seen] = points.values
            stand_ins.append(Rows(values, np.full(len(points), self.codes[rows[0]]), points.weights))
            keep[rows] = False
        return self.take(keep).merge(*stand_ins)

    @classmethod
    def with_moments(cls, moments: Moments) -> "Rows":
        """2d points for each class that has rows, with exactly its count, mean and scatter."""
        present = np.flatnonzero(moments.count[:, 0] > 0)
        count, mean, scatter = (part[present, 0] for part in vars(moments).values())
        d = mean.shape[-1]
        norm = np.sqrt(np.diagonal(scatter, axis1=1, axis2=2))
        unit = np.where(norm > 0, norm, 1.0)  # Columns may differ in size by many orders.
        lengths, axes = np.linalg.eigh(scatter / unit[:, :, None] / unit[:, None, :])
        steps = axes.mT * np.sqrt(np.maximum(lengths, 0) * d / count[:, None])[:, :, None] * norm[:, None, :]
        values = mean[:, None, :] + np.concatenate([steps, -steps], axis=1)
        return cls(values.reshape(-1, d), np.repeat(present, 2 * d), np.repeat(count / (2 * d), 2 * d))
