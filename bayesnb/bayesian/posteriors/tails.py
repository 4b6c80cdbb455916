"""Decide, for ``family="auto"``, whether numeric columns get heavy tails.

Each row's distance is measured from the other rows of its class. Under Gaussian classes these held-out
distances follow an F distribution whose degrees of freedom the class's size sets; heavy tails spread them wider.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import betaln

from bayesnb.core.arrays import Floats, diagonal, groups
from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.continuous.student_t import StudentT
from bayesnb.families.interface import Family

MOST_ROWS = 2_000  # Heavy tails need the rows, so NUTS slows with their number,
MOST_WORK = 1_500_000  # and with rows × columns², classes being padded to the largest.
_EVIDENCE = 2.0  # The gain in log likelihood that pays for learning the degrees of freedom.
_DEGREES_OF_FREEDOM = np.geomspace(1, 16, 9)  # Milder tails than these are not worth their cost.
_ROWS_TO_TELL = 2.5  # For each column. In a smaller class, Gaussian tails would be an untested bet.


def with_chosen_tails(block: Family, family: Any, table: Table, labels: Labels) -> Family:
    """The block as Student-t, if all its columns were left to ``"auto"``, it is small, and its tails are heavy
    or its rows too few to tell."""
    if type(block) is not Gaussian or block.rows or block.marginal.count.sum(axis=0).max() > MOST_ROWS:
        return block
    chosen = [family.get(column, "auto") for column in block.columns] if isinstance(family, Mapping) else [family]
    padded = len(labels.classes) * np.bincount(labels.codes).max()
    if set(chosen) != {"auto"} or padded > 4 * MOST_ROWS or padded * len(block.columns) ** 2 > MOST_WORK:
        return block
    if len(table) > MOST_ROWS or np.any(labels.row_weights % 1):
        return block
    heavy = StudentT.beside(block, table, labels)
    untested = labels.counts.min() < _ROWS_TO_TELL * len(block.columns)
    return heavy if untested or heavy_tail_evidence(heavy) > _EVIDENCE else block


def heavy_tail_evidence(block: StudentT) -> float:
    """How much likelier the held-out distances are under the best Student-t tails than under Gaussian ones."""
    rows = block.standardised_rows(*block.units)
    moments = block.moments.standardised(*block.units)
    count = moments.count[:, 0]
    d = len(block.columns)
    pooled = moments.scatter[:, 0].sum(axis=0)
    borrowed = d / count.sum()  # Each class borrows d rows' worth of the pooled covariance, and a ridge.
    ridge = np.diag(diagonal(pooled) / count.sum() + 1e-3) * d / (d + count.sum())
    gain = np.zeros(len(_DEGREES_OF_FREEDOM))
    for k, members in enumerate(groups(rows.codes, len(count))):
        if count[k] < 3:
            continue
        residual = rows.values[members] - moments.mean[k, 0]
        scatter = moments.scatter[k, 0] + borrowed * pooled + ridge
        leverage = np.sum(residual * np.linalg.solve(scatter, residual.T).T, axis=1)
        distance = leverage / np.maximum(1 - (1 + borrowed) * count[k] / (count[k] - 1) * leverage, 1e-9) + 1e-12
        gaussian_df = max(count[k] - 1, 4.0)
        fits = [_fit(distance, rows.weights[members], d, 1 / (1 / df + 1 / gaussian_df)) for df in _DEGREES_OF_FREEDOM]
        gain += np.array(fits) - _fit(distance, rows.weights[members], d, gaussian_df)
    return float(gain.max())


def _fit(distance: Floats, weights: Floats, d: int, df: float) -> float:
    """The log likelihood of distances that are a multiple of F(d, df), the multiple chosen by EM."""
    multiple = np.median(distance) / d
    for _ in range(30):
        precision = weights * (df + d) / (df + distance / multiple)
        multiple = precision @ distance / (d * precision.sum())
    kernel = -d / 2 * np.log(multiple * df) - (df + d) / 2 * np.log1p(distance / (multiple * df))
    return float(weights @ (kernel - betaln(d / 2, df / 2)))
