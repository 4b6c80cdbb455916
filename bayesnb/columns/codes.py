"""Checks on a column's values that lead to a warning: whole numbers that act as categories, undeclared codes for a
missing value, and far more blank cells than in training.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from bayesnb.core.arrays import Floats
from bayesnb.core.errors import listed, warn
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name, Table

_MOST_CODES = 250  # Enough for the world's countries. A column with more values is taken as an amount.
_LEVEL = 0.01  # The significance level, which is divided among the columns tested (Bonferroni).


def unordered(table: Table, labels: Labels, whole: Sequence[Name]) -> list[Name]:
    """The columns of ``whole`` numbers that act as unordered categories, such as regions 1 to 8."""
    step = max(1_000_000 // len(table), 1)
    blocks = (table.numbers(whole[start : start + step]) for start in range(0, len(whole), step))
    chances = [_chance_of_order(column, labels) for block in blocks for column in block.T]
    return [column for column, chance in zip(whole, chances, strict=True) if chance < _LEVEL / len(whole)]


def warn_of_codes(table: Table, labels: Labels, whole: Sequence[Name]) -> None:
    if codes := unordered(table, labels, whole):
        warn(
            f"Column {listed(codes)} is taken as a measurement, but its few whole numbers act like codes in no order. "
            f"If they are codes, pass family={{{codes[0]!r}: 'categorical'}} (--family {codes[0]}=categorical)."
        )


def _chance_of_order(column: Floats, labels: Labels) -> float:
    """A p-value for the hypothesis that the column is an amount, a count or a rating; 1 if something else shows that.

    If it is, the classes' shares change smoothly with it. So Pearson's χ² of its values against the classes is split
    into the part that a parabola in the values' ranks explains and a remainder, and the remainder is tested.
    """
    seen = ~np.isnan(column)
    values = np.unique(column[seen])
    if not 3 < len(values) <= _MOST_CODES:
        return 1.0
    classes = len(labels.classes)
    cell = np.searchsorted(values, column[seen]) * classes + labels.codes[seen]
    weights = None if labels.weights is None else labels.weights[seen]
    counts = np.bincount(cell, weights, len(values) * classes).reshape(len(values), classes)
    counts = counts[:, counts.any(axis=0)]
    rows = counts.sum(axis=1)
    expected = np.outer(rows, counts.sum(axis=0)) / rows.sum()
    residual = (counts - expected) / np.sqrt(expected)
    whole = np.sum(residual**2)
    freedom = (len(values) - 3) * (counts.shape[1] - 1)
    if chdtrc(freedom, whole) > _LEVEL:  # The remainder is smaller still, so it cannot be significant.
        return 1.0
    long_tail = np.mean(rows < 5) > 0.25
    neighbours_agree = np.sum(residual[1:] * residual[:-1]) > 0.4 * whole
    slight = whole - freedom < 0.02 * rows.sum()  # The column says little under any family.
    if long_tail or neighbours_agree or slight:
        return 1.0
    parabolas, _ = np.linalg.qr(np.sqrt(rows)[:, None] * np.vander(np.linspace(-1, 1, len(values)), 3))
    rest = whole - np.sum((parabolas.T @ residual) ** 2)
    return float(chdtrc(freedom, rest)) if rest - freedom > (whole - freedom) / 3 else 1.0
