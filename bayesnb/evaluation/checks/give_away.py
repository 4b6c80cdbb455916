"""Find a column that gives the label away, as one does that is filled in after the outcome is known.

Only categories and blanks are tried. A measurement that separates the classes is what a classifier hopes for.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.core.arrays import Integers, spans
from bayesnb.core.table import Name
from bayesnb.evaluation.dataset import Dataset

# A column gives the label away if it leaves at most this share of the base rate's errors. That allows for a few
# mistyped cells, and is below what the best category of nearly every table in the suite leaves.
_ERRORS_LEFT = 0.05
_FEWEST_ERRORS = 10  # If the base rate makes fewer, a column may avoid them all by chance.
_MOST_ROWS = 5_000  # Enough to measure that share, unless the smaller classes are under 1% of the rows.
_CELLS = 1 << 20  # Rows times classes that are counted at a time, to bound memory.


class GiveAway(NamedTuple):
    """The ``column`` alone predicts the label ``right`` in so many of so many held-out ``rows``."""

    column: Name
    by_blanks: bool
    right: int
    rows: int


def find_give_away(data: Dataset, columns: list[Name]) -> GiveAway | None:
    """The one of these columns that best decides the label, if any all but does."""
    data = data.labelled.sample(_MOST_ROWS)
    base_errors = len(data) - data.counts.max()
    if base_errors < _FEWEST_ERRORS or data.table.container == "sparse":
        return None
    unit, found = data.units(np.arange(len(data))), []
    for name in filter(set(data.table.names).__contains__, columns):
        level, distinct = pd.factorize(data.table.series(name))
        if (level < 0).any():
            found.append(GiveAway(name, True, _held_out_right(level < 0, data.codes, unit), len(data)))
        # Numbers with no more values than there are classes may be the classes' codes.
        if data.table.schema.kind(name) == "category" or len(distinct) <= len(data.classes):
            found.append(GiveAway(name, False, _held_out_right(level + 1, data.codes, unit), len(data)))
    best = max(found, key=lambda each: each.right, default=None)
    return best if best and best.rows - best.right <= _ERRORS_LEFT * base_errors else None


def _held_out_right(level: Integers, codes: Integers, unit: Integers) -> int:
    """The number of rows whose class is the commonest at their level among the other units, or overall if the level
    occurs in no other."""
    level = level.astype(int)
    own = np.unique(unit * (level.max() + 1) + level, return_inverse=True)[1]
    of_level, of_own = (sparse.csr_array((np.ones(len(codes)), (key, codes))) for key in (level, own))
    tie_break = np.bincount(codes) / (len(codes) + 1)
    right = 0
    for rows in spans(len(codes), _CELLS // len(tie_break)):
        others = (of_level[level[rows]] - of_own[own[rows]]).toarray()
        right += int(np.sum(np.argmax(others + tie_break, axis=1) == codes[rows]))
    return right
