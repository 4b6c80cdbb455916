"""The odds that a Gaussian model is simply right, going by the shapes of its columns, before any held-out label."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import ndtr, ndtri

from bayesnb.bayesian.pooling.views.interface import centred
from bayesnb.core.arrays import Floats, Integers, ratio
from bayesnb.core.table import Name
from bayesnb.families import FAMILIES
from bayesnb.model.layout import Layout

# Chosen so that simulated Gaussian classes lose under 1% to pooling, and the suite of real tables loses nothing.
_ODDS = 19.0  # Where the columns pass the test of normality.
_DOUBT = 6.0  # In log odds, at one column a row.

_MOST_COLUMNS = 200  # That are tested. More would cost time, and a wide table is doubted anyway.
_BORROWED_ROWS = 5  # Of the pooled variance, in each class's.


def log_odds_of_shapes(layout: Layout, columns: dict[Name, NDArray[Any]], codes: Integers) -> float:
    """A test's p gives the Bayes factor −e p log p (Sellke, Bayarri and Berger, 2001). Nothing tests whether discrete
    columns are independent, so a model that has any is not trusted."""
    if not columns or not all(FAMILIES[family].continuous for family, _ in layout.blocks):
        return -np.inf
    p = np.clip(_normality(np.transpose(list(columns.values())[:_MOST_COLUMNS]), codes), 1e-100, 1 / math.e)
    return float(np.log(_ODDS * -math.e * p * np.log(p)))


def doubt(columns: int, rows: float) -> float:
    """What those log odds lose where rows are so few that the prior decides more than the shapes."""
    return _DOUBT * columns / rows


def _normality(x: Floats, codes: Integers) -> float:
    """Shapiro and Wilk's p for each column within the classes, combined so that one bad column shows, or many poor."""
    x, seen, _ = centred(x, np.ones(len(x)))
    membership = 1.0 * (np.arange(codes.max() + 1)[:, None] == codes)
    count = membership @ seen
    residual: Floats = (x - ratio(membership @ x, count)[codes]) * seen
    squares, freedom = membership @ residual**2, np.maximum(count - 1, 0)
    pooled = ratio(squares.sum(axis=0), freedom.sum(axis=0))
    residual = ratio(residual, np.sqrt((squares + _BORROWED_ROWS * pooled) / (freedom + _BORROWED_ROWS))[codes])
    samples = [column[own] for column, own in zip(residual.T, (seen & (count[codes] > 1)).T, strict=True)]
    p = np.array([_shapiro(values) for values in samples])
    # Stouffer's sum, allowing for the columns' correlations; then the smaller of it and Bonferroni's bound.
    unit = ratio(residual, np.linalg.norm(residual, axis=0))
    together = ndtr(ndtri(np.clip(p, 1e-100, 0.999)).sum() / np.sqrt(max(np.sum((unit.T @ unit) ** 4), 1)))
    return float(2 * min(len(p) * p.min(), together))


def _shapiro(values: Floats) -> float:
    if len(values) < 3:
        return 1.0
    return float(stats.shapiro(values).pvalue) if np.ptp(values) > 1e-9 else 0.0
