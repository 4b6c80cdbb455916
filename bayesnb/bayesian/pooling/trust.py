"""The odds that the stated model is simply right, going by the shapes of its columns, before any held-out label."""

import math

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from bayesnb.bayesian.pooling.folds import Folded
from bayesnb.core.arrays import Floats, ratio
from bayesnb.estimator.fitted import FittedModel
from bayesnb.families import FAMILIES
from bayesnb.families.views.interface import Centred

_ODDS = 19.0
_DOUBT = 6.0  # In log odds, at one column a row: with so few rows, the prior decides more than the shapes.
_MOST_COLUMNS = 200
_BORROWED_ROWS = 5  # Of the pooled variance, in each class's.


def log_odds_of_stated(model: FittedModel, rows: Folded) -> float:
    """A test's p gives the Bayes factor −e p log p (Sellke, Bayarri and Berger, 2001). Nothing tests whether discrete
    columns are independent, so a model that has any is not trusted."""
    if not all(FAMILIES[family].continuous for family, _ in model.layout.blocks) or not rows.columns:
        return -np.inf
    p = np.clip(_normality(np.transpose(list(rows.columns.values())[:_MOST_COLUMNS]), rows), 1e-100, 1 / math.e)
    others = model.summary.unlabelled
    columns_a_row = len(rows.columns) / (rows.weight.sum() + (others.weight.sum() if others else 0))
    return float(np.log(_ODDS * -math.e * p * np.log(p)) - _DOUBT * columns_a_row)


def _normality(x: Floats, rows: Folded) -> float:
    """Shapiro and Wilk's p for each column within the classes, combined so that one bad column shows, or many poor."""
    once = np.unique(rows.row, return_index=True)[1]
    x, codes = x[once], rows.codes[once]
    seen, membership = ~np.isnan(x), 1.0 * (np.arange(len(rows.labels.classes))[:, None] == codes)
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
