"""How a scorecard reads one column: as a broken line between round numbers, or as a term for each level.

A scorecard is published, so its knots are rounded, and each of its levels is held by several individuals.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.core.arrays import Floats, positions
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS, Individuals
from bayesnb.core.table import Name, Table
from bayesnb.estimator.effects import MOST_LEVELS, has_levels
from bayesnb.model.fitted import FittedModel

BLANK, OTHER = "(blank)", "(other)"
_KNOTS = np.array([0.015, 0.1, 0.28, 0.5, 0.72, 0.9, 0.985])  # Quantiles. They are about evenly spaced for a normal.


class Term(NamedTuple):
    """A column's knots or levels, which are its ``values``, and the position of the ``usual`` one, which has no points.

    A measurement also has the ``ends`` of its training range.
    """

    column: Name
    values: list[Any]
    usual: int
    ends: list[float] | None = None

    @classmethod
    def of(cls, model: FittedModel, cells: pd.Series, individual: Individuals, column: Name) -> "Term":
        """An individual counts once for each of their values."""
        cells = pd.DataFrame({"of": individual, "value": cells.array}).dropna().drop_duplicates()["value"]
        if has_levels(cells, model.families[column]):
            rows = cells.astype(object).value_counts()
            common = rows.index[rows >= FEWEST_INDIVIDUALS][:MOST_LEVELS].tolist()
            levels = sorted(common, key=str) + [OTHER] * (len(common) < len(rows))
            return cls(column, levels, levels.index([*common, OTHER][0]))
        numbers = cells.to_numpy(dtype=np.float64)
        low, high = model.training_range(column, numbers)
        knots = np.unique(numbers)
        if are_many := len(knots) > len(_KNOTS):
            inmost = min(FEWEST_INDIVIDUALS / len(numbers), 0.25)  # No knot is one of the few most extreme rows.
            knots = np.unique(np.quantile(numbers, _KNOTS.clip(inmost, 1 - inmost), method="nearest"))
        knots = np.unique(knots if len(knots) > 1 else [low, *knots, high])
        step = (high - low or 1) / 5
        # A quantile may move halfway to its nearest neighbour, and one of a few values less far.
        gaps = np.diff(knots, prepend=-np.inf, append=np.inf) / (1 if are_many else 2)
        within = np.minimum(np.minimum(gaps[1:], gaps[:-1]), step)
        knots = np.unique([_rounded(*each) for each in zip(knots, within, strict=True)])
        ends = [min(_rounded(low, step, np.floor), knots[0]), max(_rounded(high, step, np.ceil), knots[-1])]
        return cls(column, knots.tolist(), int(np.abs(knots - np.median(numbers)).argmin()), list(map(float, ends)))

    def basis(self, table: Table) -> Floats:
        """(rows, values + 1): the weight of each value in each row, and last that of a blank. Each row sums to 1."""
        count = len(self.values)
        if self.ends:  # Beyond the outer knots the line is level.
            place = np.interp(table.numbers([self.column])[:, 0].astype(np.float64), self.values, range(count))
        else:
            level = positions(cells := table.series(self.column), self.values)
            place = np.where(cells.isna(), np.nan, np.where(level >= 0, level, count - (self.values[-1] == OTHER)))
        return np.maximum(1 - np.abs(np.nan_to_num(place, nan=count)[:, None] - np.arange(count + 1)), 0)

    def place(self, table: Table) -> Floats:
        """The rows as points. Two different levels are about as far apart as a low value and a high one."""
        return self.basis(table).cumsum(axis=1) / np.sqrt(len(self.values)) if self.ends else self.basis(table) / 2


def _rounded(value: float, within: float, rounding: Any = np.round) -> float:
    """The value as a multiple of the largest round step, such as 0.5, 1 or 50, that is no more than ``within``.

    >>> _rounded(173.4, 6), _rounded(0.0372, 0.02), _rounded(2.0, 0.67), _rounded(7.31, 1.2, np.ceil)
    (175.0, 0.04, 2.0, 8.0)
    """
    power = 10 ** np.floor(np.log10(within))
    step = power * (5 if within >= 5 * power else 1)
    return float(f"{rounding(np.round(value / step, 6)) * step:.12g}") + 0.0
