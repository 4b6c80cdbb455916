"""What each block of the stated model would say of a training row if it had not seen that row's fold.

A discrete block is fitted again. NUTS cannot be, so a stand-in with a closed form is:

    Σₖ = (ν P + Sₖ) / (ν + Nₖ)        P = (m diag(S) / N + S) / (m + N)        S = Σₖ Sₖ, the scatter

m, ν and the weight of the tails are those under which it best repeats the real block's evidence on the training rows.
They are not chosen again for each fold. A factor covariance has its own closed form.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from bayesnb.bayesian.pooling.folds import Folded
from bayesnb.bayesian.pooling.views.interface import Centred
from bayesnb.bayesian.pooling.views.mixture import Mixture
from bayesnb.bayesian.posteriors.factors import quick_predictive
from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.core.arrays import (
    Floats,
    Integers,
    Mask,
    column_products,
    groups,
    log_mean_exp,
    lower_inverse,
    ratio,
    spans,
    totals,
)
from bayesnb.core.errors import silenced
from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.factored import Factored
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.interface import ConjugateFamily, Density, SummaryOptions
from bayesnb.model.fitted import FittedModel

_MARGIN = 0.25  # Of a column's range, by which its bounds lie outside the training rows.
_ROWS_A_COLUMN = (0.02, 0.3, 1.0, 4.0, 1e4)  # The values of m / d and ν / d that are tried.
_GAUSSIAN_TAILS: tuple[float, ...] = (15.0, 1e6)  # Integrating a covariance out leaves Student-t tails.
_MATCHED_ROWS, _MATCHED_DRAWS = 200, 250
_WIDEST = 150  # A wider block's stand-in works in as many principal components.
_BLUR = 0.01


def bounds_of(x: Floats) -> Floats:
    """(2, d). A column with nothing in it is not bounded."""
    low, high = np.fmin.reduce(x, axis=0, initial=np.inf), np.fmax.reduce(x, axis=0, initial=-np.inf)
    margin = _MARGIN * np.where(low <= high, high - low, 0)
    return np.where(low <= high, [low - margin, high + margin], [[-np.inf], [np.inf]])


def held_out_blocks(model: FittedModel, rows: Folded) -> list[Floats]:
    """(rows, K) log densities for each block, up to a constant of each row."""
    stated, found = model.stated(), []
    for (family, columns), density, integrated in zip(
        model.fit.families, stated.densities, stated.integrated, strict=True
    ):
        if FAMILIES[family].continuous:
            found.append(_continuous(model, density, integrated, rows))
        else:
            with silenced():
                found.append(_discrete(model, FAMILIES[family], columns, rows))
    return found


def _discrete(model: FittedModel, family: Any, columns: tuple[Any, ...], rows: Folded) -> Floats:
    """Where the sample is only part of the rows, a fold's counts are taken from those of all."""
    everything, _ = next(block for block in model.summary.blocks if columns[0] in block.columns).informative()
    found, labels = np.zeros((len(rows.table), len(model.classes))), rows.labels
    for held in rows.held:
        chosen, sign = (~held, 1) if rows.whole or rows.grouped else (held, -1)
        some = Labels(labels.classes, labels.codes[chosen], sign * labels.row_weights[chosen])
        block = family.summarise(rows.table.take(chosen), everything.columns, some, model.options)
        block, _ = (block if sign > 0 else everything.merge(block)).informative()
        if isinstance(block, ConjugateFamily) and block.columns:
            density = block.posterior(posterior_of(model).prior.strength, 1, 0)
            found[held] = density.log_predictive(density.encode(rows.table.take(held))).mean(axis=-1).T
    return found


def _continuous(model: FittedModel, density: Density, integrated: Any, rows: Folded) -> Floats:
    """A model flatters its own rows in inverse proportion to their number, of which the sample may be a small share."""
    x = density.encode(rows.table).astype(np.float64)
    some = slice(None, None, -(-len(x) // _MATCHED_ROWS))
    few, scored = integrated.thinned(_MATCHED_DRAWS), x[some] if rows.whole else x
    real = np.vstack([_predictive(few, scored[span]) for span in spans(len(scored), _MATCHED_ROWS)])
    matched = real if rows.whole else real[some]
    if isinstance(density, Factored):
        seen, unseen = _factored(model, density, x, rows)
    else:
        seen, unseen = _matched(density, x, rows, some, matched)
    slope = ratio(*(np.abs(values - np.median(values, axis=0)).mean() for values in (matched, seen[some])))
    if rows.whole:
        return slope * unseen + np.median(matched - slope * seen[some], axis=0)
    return real + slope * (unseen - seen) * rows.labels.counts.sum() / model.summary.counts.sum()


def _predictive(density: Any, x: Floats) -> Floats:
    return _contrasts(log_mean_exp(density.log_predictive(x)).T)


def _factored(model: FittedModel, density: Density, x: Floats, rows: Folded) -> tuple[Floats, Floats]:
    """The evidence of the rows under a fit to them all, and under one without their folds."""

    def scored(known: Mask, held: Mask) -> Floats:
        labels = Labels(model.classes, rows.codes[known], rows.labels.row_weights[known])
        table = Table(x[known], density.columns, "array")
        block, _ = Gaussian.summarise(table, density.columns, labels, SummaryOptions(form_of(model).name)).informative()
        with silenced():
            fit = (
                quick_predictive(block, model.classes, labels.counts, posterior_of(model).prior)
                if block.columns
                else None
            )
        if fit is None:
            return np.zeros((held.sum(), len(model.classes)))
        return _predictive(fit, fit.encode(replace(table, data=np.clip(x[held], *bounds_of(x[known])))))

    unseen, everything = np.empty((len(x), len(model.classes))), np.ones(len(x), dtype=bool)
    for held in rows.held:
        unseen[held] = scored(~held, held)
    return scored(everything, everything), unseen


def _matched(density: Density, x: Floats, rows: Folded, some: slice, matched: Floats) -> tuple[Floats, Floats]:
    """The same, from the stand-in that is nearest to the ``matched`` evidence on ``some`` of the rows."""
    codes, classes = rows.codes, len(rows.labels.classes)
    z, weight, tails = _standardised(x, rows.weight), rows.weight, _GAUSSIAN_TAILS
    heft = np.ones(len(z))
    if density.degrees_of_freedom is not None:
        tails = (float(np.median(density.degrees_of_freedom)),)
        for _ in range(3):  # Steps of EM, which weigh outlying rows down.
            distance, _ = _StandIn(z, codes, weight, heft, classes).distances(z, 0.3, 1.0)
            heft = (tails[0] + np.sum(~np.isnan(z), axis=1)) / (tails[0] + distance[codes, np.arange(len(z))])

    whole, misfits = _StandIn(z, codes, weight, heft, classes), {}
    for shrinkage in product(_ROWS_A_COLUMN, repeat=2):
        distances = whole.distances(z[some], *shrinkage)
        for df in tails:
            evidence = _student_t(z[some], *distances, df)
            evidence += np.median(matched - evidence, axis=0)
            misfits[(*shrinkage, df)] = np.sum((np.arcsinh(evidence / 4) - np.arcsinh(matched / 4)) ** 2)
    m, nu, df = min(misfits, key=misfits.__getitem__)

    seen, unseen = _student_t(z, *whole.distances(z, m, nu), df), np.empty((len(z), classes))
    for held in rows.held:
        others = _StandIn(z[~held], codes[~held], weight[~held], heft[~held], classes)
        unseen[held] = _student_t(z[held], *others.distances(np.clip(z[held], *bounds_of(z[~held])), m, nu), df)
    return seen, unseen


class _StandIn:
    """The statistics of some rows, each of whose precisions is multiplied by its ``heft``."""

    def __init__(self, z: Floats, codes: Integers, weight: Floats, heft: Floats, classes: int) -> None:
        centred = Centred.of(z, weight)
        membership = (np.arange(classes)[:, None] == codes) * weight * heft
        seen = np.ones(z.shape) if centred.seen is None else centred.seen
        mean = membership @ centred.values / (membership @ seen + 0.1)
        residual = (centred.values - mean[codes]) * seen * np.sqrt(weight * heft)[:, None]
        self.mean, self.count = centred.centre + mean, totals(codes, weight, classes)
        self.variance = (column_products(residual, residual) + 0.1) / (weight @ seen + 0.1)
        self.scatter = np.array(
            [
                residual[own].T @ residual[own] + np.diag(weight[own] @ (1 - seen[own]) * self.variance)
                for own in groups(codes, classes)
            ]
        )

    def distances(self, z: Floats, m: float, nu: float) -> tuple[Floats, Floats]:
        """Squared distances (K, rows), and −½ log |Σₖ| of the observed cells. m and ν are for each column."""
        (classes, d), diagonal = self.mean.shape, np.diag(self.variance)
        shared = (m * d * diagonal + self.scatter.sum(axis=0)) / (m * d + self.count.sum())
        covariance = (nu * d * shared + self.scatter) / (nu * d + self.count)[:, None, None] + _BLUR * diagonal
        whitener = lower_inverse(np.linalg.cholesky(covariance))
        each = np.arange(classes)
        mixture = Mixture(np.arange(d), each, 0.0 * each, self.mean, whitener.mT @ whitener, np.inf, np.zeros(0))
        residual, pull, log_root = mixture.residuals(z)
        return np.vecdot(residual, pull), log_root


def _student_t(z: Floats, distance: Floats, log_root: Floats, df: float) -> Floats:
    return _contrasts((log_root - (df + np.sum(~np.isnan(z), axis=1)) / 2 * np.log1p(distance / df)).T)


def _contrasts(log_density: Floats) -> Floats:
    return log_density - log_density.mean(axis=1, keepdims=True)


def _standardised(x: Floats, weight: Floats) -> Floats:
    centred = Centred.of(x, weight)
    z = ratio(centred.values, np.sqrt(weight @ centred.values**2 / weight.sum()))
    if z.shape[1] <= _WIDEST:
        return np.where(np.isnan(x), np.nan, z)
    lengths, axes = np.linalg.eigh(z @ z.T if len(z) < z.shape[1] else z.T @ z)
    leading = np.flatnonzero(lengths > 1e-9 * lengths[-1])[-_WIDEST:]
    return axes[:, leading] * np.sqrt(lengths[leading]) if len(z) < z.shape[1] else z @ axes[:, leading]
