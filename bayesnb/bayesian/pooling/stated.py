"""What the pool needs of the stated model: its evidence about held-out rows, and the odds that it is the true model.

A discrete block is refitted without each fold. For a continuous block that would take ten runs of NUTS, so a *stand-in*
with a closed form is refitted in its place.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from bayesnb.bayesian.pooling.folds import Columns, FoldedRows
from bayesnb.bayesian.pooling.views.clusters import Mixture, Scatter
from bayesnb.bayesian.pooling.views.discriminants import leading_directions
from bayesnb.bayesian.pooling.views.interface import centred
from bayesnb.bayesian.posteriors.factors import quick_predictive
from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.core.arrays import (
    Floats,
    Integers,
    Mask,
    column_products,
    log_mean_exp,
    ratio,
    spans,
)
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS, Individuals
from bayesnb.core.errors import silenced
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.factored import Factored
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.interface import ConjugateFamily, Density, SummaryOptions
from bayesnb.model.fitted import FittedModel

_MATCHED_ROWS, _MATCHED_DRAWS = 200, 250  # These are ample to estimate the few numbers that are matched.
_ROWS_A_COLUMN = (0.02, 0.3, 1.0, 4.0, 1e4)  # The grid of m / d and of ν / d, from almost no shrinkage to full.
# The grid of degrees of freedom for a Gaussian block, whose uncertain covariance gives it Student-t tails.
_GAUSSIAN_TAILS: tuple[float, ...] = (15.0, 1e6)
_WIDEST = 150  # A wider block is reduced to so many principal components, since the cost is cubic in the width.
_BLUR = 0.01  # This share of each variance is added, so that a column that is constant in a class has a density.

# The odds that a Gaussian model is right if its columns pass the test of normality. They were chosen so that pooling
# costs simulated Gaussian classes under 1%, and so that trusting the model costs the suite of real tables nothing.
_ODDS = 19.0
_MOST_COLUMNS = 200  # No more are tested for normality, to save time. A wider table has low odds anyway.
_BORROWED_ROWS = 5  # In that test, each class's variance is shrunk towards the pooled one as if by so many rows.

# Given a mask of rows to learn from and the numbers of some rows, a stand-in returns the evidence (rows, K) of those.
StandIn = Callable[[Mask, Floats], Floats]


def block_names(model: FittedModel) -> tuple[str, ...]:
    """A distinct name for each block of the stated model, as it appears among the views."""
    names: list[str] = []
    for family, columns in model.fit.families:
        name = f"stated {family} ({columns[0]})" if FAMILIES[family].one_column else f"stated {family}"
        names.append(f"{name} {len(names) + 1}" if name in names else name)
    return tuple(names)


def held_out_blocks(model: FittedModel, rows: FoldedRows) -> list[Floats]:
    """Each block's log densities (rows, K) of the rows, without their folds, up to a term that the classes share."""
    stated = model.stated()
    blocks = zip(model.fit.families, stated.densities, stated.integrated, strict=True)
    with silenced():
        return [
            _continuous(model, density, integrated, rows)
            if FAMILIES[family].continuous
            else _discrete(model, FAMILIES[family], columns[0], rows)
            for (family, columns), density, integrated in blocks
        ]


def _discrete(model: FittedModel, family: Any, column: Name, rows: FoldedRows) -> Floats:
    """Refit the block that holds this ``column`` without each fold.

    If the sample is only a part of the training rows, the fold's counts are subtracted from those of all the rows. That
    will not do if there are groups, since the rows outside the sample would still hold the fold's groups.
    """
    everything, _ = next(block for block in model.summary.blocks if column in block.columns).informative()
    subtracts = rows.share < 1 and not rows.group.any()

    def score(held: Mask) -> Any:
        chosen, sign = (held, -1) if subtracts else (~held, 1)
        labels = Labels(model.classes, rows.codes[chosen], sign * rows.labels.row_weights[chosen])
        block = family.summarise(rows.table.take(chosen), everything.columns, labels, model.options)
        block, _ = (everything.merge(block) if subtracts else block).informative()
        if not isinstance(block, ConjugateFamily) or not block.columns:
            return 0.0
        density = block.posterior(posterior_of(model).prior.strength, 1, 0)
        return density.log_predictive(density.encode(rows.table.take(held))).mean(axis=-1).T

    return rows.out_of_fold(score)


def _continuous(model: FittedModel, density: Density, integrated: Any, rows: FoldedRows) -> Floats:
    """Cross-validate a stand-in, and match its evidence to the real block's by a slope and an offset for each class.

    If the sample is only a part of the training rows, the real block's own evidence is used, less its optimism. That is
    the stand-in's optimism times the sample's share, since optimism falls in inverse proportion to the number of rows.
    """
    x = density.encode(rows.table).astype(np.float64)
    some = slice(None, None, -(-len(x) // _MATCHED_ROWS))
    few, scored = integrated.thinned(_MATCHED_DRAWS), x[some] if rows.share == 1 else x
    real = np.vstack([_predictive(few, scored[span]) for span in spans(len(scored), _MATCHED_ROWS)])
    target = real if rows.share == 1 else real[some]
    if isinstance(density, Factored):
        stand_in = _factor_stand_in(model, density.columns, x, rows)
    else:
        x = _standardised(x, rows.weight)
        stand_in = _shrinkage_stand_in(x, rows, density.degrees_of_freedom, some, target)
    seen = stand_in(np.ones(len(x), dtype=bool), x)
    individual = rows.individual
    unseen = rows.out_of_fold(lambda held: stand_in(~held, np.clip(x[held], *bounds_of(x[~held], individual[~held]))))
    slope = ratio(*(np.abs(values - np.median(values, axis=0)).mean() for values in (target, seen[some])))
    if rows.share == 1:
        return slope * unseen + np.median(target - slope * seen[some], axis=0)
    # More rows of the same groups do not reduce the optimism.
    return real + slope * (unseen - seen) * (1.0 if rows.group.any() else rows.share)


def _factor_stand_in(model: FittedModel, columns: tuple[Name, ...], x: Floats, rows: FoldedRows) -> StandIn:
    """The factor model itself, in closed form, with its hyperparameters at estimates."""

    def evidence(known: Mask, new: Floats) -> Floats:
        labels = Labels(model.classes, rows.codes[known], rows.labels.row_weights[known])
        table = Table(x[known], columns, "array")
        block, _ = Gaussian.summarise(table, columns, labels, SummaryOptions(form_of(model).name)).informative()
        fit = block.columns and quick_predictive(block, model.classes, labels.counts, posterior_of(model).prior)
        if not fit:
            return np.zeros((len(new), len(model.classes)))
        return _predictive(fit, fit.encode(replace(table, data=new)))

    return evidence


def _shrinkage_stand_in(z: Floats, rows: FoldedRows, freedom: Floats | None, some: slice, target: Floats) -> StandIn:
    """Student-t classes with the covariances of ``Scatter``, as in regularised discriminant analysis.

    The shrinkage and the degrees of freedom are those that best reproduce the real block's ``target`` evidence on
    ``some`` of the rows. They are chosen once, on all the rows. ``freedom`` is that of the real block, if it has any.
    """
    (n, d), each, weight = z.shape, np.arange(len(rows.labels.classes)), rows.weight

    def moments(known: Any) -> tuple[Floats, Scatter]:
        values, observed, centre = centred(z[known], weight[known])
        membership = (each[:, None] == rows.codes[known]) * weight[known]
        mean = centre + membership @ values / (membership @ observed + 0.1)  # So an empty class is at the centre.
        return mean, Scatter(z[known], rows.codes[known], weight[known], mean, 0.1)

    def classes(mean: Floats, scatter: Scatter, m: float, nu: float, df: float) -> Mixture:
        precision = np.linalg.inv(scatter.covariances(m * d, nu * d) + _BLUR * scatter.variances)
        return Mixture(np.arange(d), each, np.zeros(len(each)), mean, precision, df)

    def misfit(setting: tuple[float, ...]) -> float:
        evidence = _contrasts(classes(*whole, *setting).log_density(z[some]))
        evidence += np.median(target - evidence, axis=0)
        # Beyond a few nats, evidence need only have the right order of magnitude.
        return np.sum((np.arcsinh(evidence / 4) - np.arcsinh(target / 4)) ** 2)

    whole, tails = moments(...), _GAUSSIAN_TAILS if freedom is None else (float(np.median(freedom)),)
    for _ in range(0 if freedom is None else 3):  # Steps of EM for a Student-t, which give outlying rows less weight.
        distance = classes(*whole, 0.3, 1.0, tails[0]).by_component(z).distance[rows.codes, np.arange(n)]
        weight = rows.weight * (tails[0] + np.sum(~np.isnan(z), axis=1)) / (tails[0] + distance)
        whole = moments(...)
    best = min(product(_ROWS_A_COLUMN, _ROWS_A_COLUMN, tails), key=misfit)
    return lambda known, new: _contrasts(classes(*moments(known), *best).log_density(new))


def _standardised(x: Floats, weight: Floats) -> Floats:
    """The columns with mean 0 and variance 1, or their principal components if they are too many."""
    values, _, _ = centred(x, weight)
    z = ratio(values, np.sqrt(weight @ values**2 / weight.sum()))
    return np.where(np.isnan(x), np.nan, z) if z.shape[1] <= _WIDEST else leading_directions(z.T, _WIDEST)


def _predictive(density: Any, x: Floats) -> Floats:
    return _contrasts(log_mean_exp(density.log_predictive(x)))


def _contrasts(log_density: Floats) -> Floats:
    """(rows, K): log densities (K, rows), less their mean over the classes."""
    return (log_density - log_density.mean(axis=0)).T


def bounds_of(x: Floats, individual: Individuals) -> Floats:
    """(2, d): limits well outside the rows ``x``, and at least three standard deviations from their mean.

    They are saved in model files, so they start from the means of the few lowest and highest individuals, and not from
    the extremes, which would disclose a row.
    """
    values, observed, centre = centred(x, np.ones(len(x)))
    count = observed.sum(axis=0)
    reach = 3 * np.sqrt(ratio(column_products(values, values), count))
    order = np.argsort(individual)
    starts = np.unique(individual[order], return_index=True)[1]
    low = np.sort(np.minimum.reduceat(values[order], starts), axis=0)[:FEWEST_INDIVIDUALS].mean(axis=0)
    high = np.sort(np.maximum.reduceat(values[order], starts), axis=0)[-FEWEST_INDIVIDUALS:].mean(axis=0)
    holders = np.logical_or.reduceat(observed[order] > 0, starts).sum(axis=0)
    margin = (high - low) / 2
    bounds = centre + np.array([np.minimum(low - margin, -reach), np.maximum(high + margin, reach)])
    return np.where(holders >= FEWEST_INDIVIDUALS, bounds, [[-np.inf], [np.inf]])


def log_odds_of_normality(columns: Columns, codes: Integers) -> float:
    """The log odds that the columns are normal within the classes.

    The p-value of a test gives the Bayes factor −e p log p (Sellke, Bayarri and Berger, 2001).
    """
    p = np.clip(_normality(np.transpose(list(columns.values())[:_MOST_COLUMNS]), codes), 1e-100, 1 / math.e)
    return float(np.log(_ODDS * -math.e * p * np.log(p)))


def _normality(x: Floats, codes: Integers) -> float:
    """A p-value for the normality of all the columns, from a Shapiro–Wilk test of each one's residuals within classes.

    Bonferroni's bound detects one column that is far from normal, and Stouffer's sum many that are slightly off. The
    result is twice the smaller of the two.
    """
    x, seen, _ = centred(x, np.ones(len(x)))
    membership = 1.0 * (np.arange(codes.max() + 1)[:, None] == codes)
    count = membership @ seen
    residual: Floats = (x - ratio(membership @ x, count)[codes]) * seen
    squares, freedom = membership @ residual**2, np.maximum(count - 1, 0)
    pooled = ratio(squares.sum(axis=0), freedom.sum(axis=0))
    residual = ratio(residual, np.sqrt((squares + _BORROWED_ROWS * pooled) / (freedom + _BORROWED_ROWS))[codes])
    samples = [column[own] for column, own in zip(residual.T, (seen & (count[codes] > 1)).T, strict=True)]
    p = np.array([_shapiro(values) for values in samples])
    # The denominator of Stouffer's sum allows for the correlations between the columns.
    unit = ratio(residual, np.linalg.norm(residual, axis=0))
    together = ndtr(ndtri(np.clip(p, 1e-100, 0.999)).sum() / np.sqrt(max(np.sum((unit.T @ unit) ** 4), 1)))
    return float(2 * min(len(p) * p.min(), together))


def _shapiro(values: Floats) -> float:
    if len(values) < 3:
        return 1.0
    return float(stats.shapiro(values).pvalue) if np.ptp(values) > 1e-9 else 0.0
