"""The odds that a Gaussian model is simply right, going by the shapes of its columns, before any held-out label."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import ndtr, ndtri

from bayesnb.bayesian.pooling.views.interface import Centred
from bayesnb.core.arrays import Floats, Integers, ratio
from bayesnb.core.table import Name
from bayesnb.families import FAMILIES
from bayesnb.model.layout import Layout

_ODDS = 19.0
_DOUBT = 6.0  # At one column a row.
_MOST_COLUMNS = 200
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
    seen, membership = ~np.isnan(x), 1.0 * (np.arange(codes.max() + 1)[:, None] == codes)
    x, count = Centred.of(x, np.ones(len(x))).values, membership @ seen
    residual: Floats = (x - ratio(membership @ x, count)[codes]) * seen
    squares, freedom = membership @ residual**2, np.maximum(count - 1, 0)
    pooled = ratio(squares.sum(axis=0), freedom.sum(axis=0))
    residual = ratio(residual, np.sqrt((squares + _BORROWED_ROWS * pooled) / (freedom + _BORROWED_ROWS))[codes])
    samples = [column[own] for column, own in zip(residual.T, (seen & (count[codes] > 1)).T, strict=True)]
    p = np.array([1.0 if len(own) < 3 else stats.shapiro(own).pvalue if np.ptp(own) > 1e-9 else 0.0 for own in samples])
    unit = ratio(residual, np.linalg.norm(residual, axis=0))
    together = ndtr(ndtri(np.clip(p, 1e-100, 0.999)).sum() / np.sqrt(max(np.sum((unit.T @ unit) ** 4), 1)))
    return float(2 * min(len(p) * p.min(), together))
