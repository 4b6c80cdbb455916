"""Checks on a column's values that lead to a warning: whole numbers that act as categories, undeclared codes for a
missing value, and far more blank cells than in training.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import bdtrc, chdtrc

from bayesnb.core.arrays import Floats
from bayesnb.core.errors import DataWarning, listed, warn
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.tables.column import cleaned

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


_MOST_CELLS = 100_000  # A larger table is subsampled, so that these checks add little time.
_FEWEST_ROWS = 200  # However wide the table. They estimate a share to within 7 percentage points.
_FEWEST_BLANKS = 5  # So that a stray row, or one patient's short record, gets no warning.
_FAR_MORE = 0.25  # The least rise in a column's share of blank cells that gets a warning.
_USUAL_CODE = re.compile(r"-[789]|-?(9+[789]|777+|888+|99+\.9)")


class BlankWarning(DataWarning):
    """A column has far more blank cells than it had in training."""


@saved("Blanks")
@dataclass(frozen=True)
class Blanks:
    """The number of blank cells in each column that has any, out of ``rows`` rows."""

    rows: int
    counts: dict[Name, int]

    @classmethod
    def of(cls, table: Table) -> "Blanks":
        """Count a table's blank cells, except those marked ``unasked``. A sparse matrix has none."""
        some = some_rows(table)
        if table.container == "sparse":
            return cls(len(some), {})
        blank = np.asarray(pd.isna(some.data))
        if not blank.any():
            return cls(len(some), {})
        counts = (blank if some.unasked is None else blank & ~some.unasked).sum(axis=0)
        return cls(len(some), {table.names[j]: int(counts[j]) for j in np.flatnonzero(counts)})

    def __add__(self, other: "Blanks") -> "Blanks":
        return Blanks(self.rows + other.rows, dict(Counter(self.counts) + Counter(other.counts)))

    def warn_of_rise(self, new: "Blanks", used: Collection[Name]) -> None:
        """Warn of the ``used`` columns whose share of blank cells is much higher in ``new``, and significantly so."""
        risen = []
        for name, count in new.counts.items():
            before = (self.counts.get(name, 0) + 1) / (self.rows + 2)  # Laplace's rule, so that it is never zero.
            is_far_more = count >= _FEWEST_BLANKS and count / new.rows >= before + _FAR_MORE
            if name in used and is_far_more and bdtrc(count - 1, new.rows, before) < 0.001:
                risen.append(name)
        if risen:
            now, then = new.counts[risen[0]] / new.rows, self.counts.get(risen[0], 0) / self.rows
            warn(
                f"Column {listed(risen)} has far more blank cells than in training ({now:.0%} against {then:.0%} in "
                f"{risen[0]!r}). A blank can count as evidence of the class. If the column was not recorded for these "
                "rows, leave it out and set absent_as_gaps=True (--absent-as-gaps).",
                BlankWarning,
            )


def some_rows(table: Table) -> Table:
    """All the rows of a small table, and evenly spaced ones of a large one."""
    most = max(_MOST_CELLS // len(table.names), _FEWEST_ROWS)
    step = len(table) // most | 1  # Odd, since classes often alternate.
    return table if step == 1 else table.take(slice(None, None, step))


def undeclared_codes(table: Table, names: Sequence[Name]) -> dict[Name, str]:
    """For each of these columns that has any, the values such as −999 that stand far from all its others."""
    if not names or not len(table):
        return {}
    ordered = np.sort(some_rows(table).numbers(names).astype(np.float64, copy=False), axis=0)
    with np.errstate(invalid="ignore", over="ignore"):  # One step rules out nearly every column.
        suspects = np.fmax.reduce(np.diff(ordered, axis=0), initial=0) > (np.fmax.reduce(ordered) - ordered[0]) / 3
    codes = {names[j]: _far_codes(ordered[:, j]) for j in np.flatnonzero(suspects).tolist()}
    return {name: found for name, found in codes.items() if found}


def warn_of_undeclared(codes: dict[Name, str]) -> None:
    for found in dict.fromkeys(codes.values()):
        warn(
            f"Column {listed(name for name in codes if codes[name] == found)} holds {found}, far from all its other "
            f"values. If that stands for a gap, read the file with --missing {found.replace(', ', ' --missing ')}, or "
            "make it NaN."
        )


def _far_codes(column: np.ndarray) -> str:
    """The values, among the column's three smallest and three largest, that look like codes for a missing value.

    Those made of nines, eights or sevens must lie twice the other values' range from them. Any other must be whole, lie
    ten times as far, and occur at least three times. Zero is never a code, since many amounts are zero in most rows.
    """
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    for low, high in sorted(product(range(4), repeat=2), key=sum, reverse=True):
        others, ends = values[low : len(values) - high], np.r_[:low, -high:0].astype(int)
        if len(others) < 3 or not len(ends):
            continue
        usual = np.array([bool(_USUAL_CODE.fullmatch(cleaned(value))) for value in values[ends]])
        usual &= (values[ends] <= -10) | (values[ends] > 0) | (others[0] >= 0)  # −9 is one only if nothing is negative.
        recurs = (counts[ends] >= 3) & (values[ends] % 1 == 0) & (values[ends] != 0)
        distance = np.fmax(others[0] - values[ends], values[ends] - others[-1]) / np.ptp(others)
        if np.all((usual & (distance > 2)) | (recurs & (distance > 10))):
            return ", ".join(map(cleaned, values[ends]))
    return ""
