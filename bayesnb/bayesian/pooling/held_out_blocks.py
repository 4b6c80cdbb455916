"""What each block of the stated model would say of a training row if it had not seen that row's fold.

A discrete block is fitted again. NUTS would take ten times as long, so a continuous block has a stand-in with a closed
form: that of ``stand_in``, or for a factor covariance its own. The stand-in's evidence is then scaled and shifted to
match the real block's on the training rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesnb.bayesian.pooling import stand_in
from bayesnb.bayesian.pooling.folds import FoldedRows
from bayesnb.bayesian.pooling.stand_in import bounds_of, contrasts
from bayesnb.bayesian.posteriors.factors import quick_predictive
from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.core.arrays import Floats, Mask, log_mean_exp, ratio, spans
from bayesnb.core.errors import silenced
from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.factored import Factored
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.interface import ConjugateFamily, Density, SummaryOptions
from bayesnb.model.fitted import FittedModel

_MATCHED_ROWS, _MATCHED_DRAWS = 200, 250  # Ample for the few numbers that are matched.


def block_names(model: FittedModel) -> tuple[str, ...]:
    """The stated model's blocks, as views."""
    names: list[str] = []
    for family, columns in model.fit.families:
        name = f"stated {family} ({columns[0]})" if FAMILIES[family].one_column else f"stated {family}"
        names.append(f"{name} {len(names) + 1}" if name in names else name)
    return tuple(names)


def held_out_blocks(model: FittedModel, rows: FoldedRows) -> list[Floats]:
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


def _discrete(model: FittedModel, family: Any, columns: tuple[Any, ...], rows: FoldedRows) -> Floats:
    """Where the sample is only part of the rows, a fold's counts are taken from those of all."""
    everything, _ = next(block for block in model.summary.blocks if columns[0] in block.columns).informative()
    found, labels = np.zeros((len(rows.table), len(model.classes))), rows.labels
    for held in rows.folds:
        chosen, sign = (~held, 1) if rows.share == 1 or rows.group.any() else (held, -1)
        some = Labels(labels.classes, labels.codes[chosen], sign * labels.row_weights[chosen])
        block = family.summarise(rows.table.take(chosen), everything.columns, some, model.options)
        block, _ = (block if sign > 0 else everything.merge(block)).informative()
        if isinstance(block, ConjugateFamily) and block.columns:
            density = block.posterior(posterior_of(model).prior.strength, 1, 0)
            found[held] = density.log_predictive(density.encode(rows.table.take(held))).mean(axis=-1).T
    return found


def _continuous(model: FittedModel, density: Density, integrated: Any, rows: FoldedRows) -> Floats:
    """A model flatters its own rows in inverse proportion to their number, of which the sample may be a small share."""
    x = density.encode(rows.table).astype(np.float64)
    some = slice(None, None, -(-len(x) // _MATCHED_ROWS))
    few, scored = integrated.thinned(_MATCHED_DRAWS), x[some] if rows.share == 1 else x
    real = np.vstack([_predictive(few, scored[span]) for span in spans(len(scored), _MATCHED_ROWS)])
    matched = real if rows.share == 1 else real[some]
    if isinstance(density, Factored):
        seen, unseen = _factored(model, density, x, rows)
    else:
        seen, unseen = stand_in.matched(density, x, rows, some, matched)
    slope = ratio(*(np.abs(values - np.median(values, axis=0)).mean() for values in (matched, seen[some])))
    if rows.share == 1:
        return slope * unseen + np.median(matched - slope * seen[some], axis=0)
    # More rows of the same groups flatter a model no less.
    share = 1.0 if rows.group.any() else rows.labels.counts.sum() / model.summary.counts.sum()
    return real + slope * (unseen - seen) * share


def _predictive(density: Any, x: Floats) -> Floats:
    return contrasts(log_mean_exp(density.log_predictive(x)).T)


def _factored(model: FittedModel, density: Density, x: Floats, rows: FoldedRows) -> tuple[Floats, Floats]:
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
    for held in rows.folds:
        unseen[held] = scored(~held, held)
    return scored(everything, everything), unseen
