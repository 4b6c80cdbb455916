"""What to measure next: for each gap, the information about the class that its value is expected to bring.

    I(y; xⱼ | x) = Σₖ p(k | x) ∫ p(xⱼ | x, k) KL[ p(y | x, xⱼ) ‖ p(y | x) ] dxⱼ

The stated model says which values to expect, and the model that predicts says what each would do to the class
probabilities. So a column that the second has learned to discount is not worth much, whatever the first makes of it.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import rel_entr

from bayesnb.core.arrays import Floats, diagonal, ratio, spans
from bayesnb.core.errors import InputError, silenced
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.gaps import conditioned
from bayesnb.model.fitted import FittedModel
from bayesnb.prediction.predictor import Predictor, Scores
from bayesnb.questions.edited import filled, gaps_of, quick_predictor

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
_POINTS = 14  # Values of a measurement that are tried, however many the classes.
_SIMULATED = 2_000  # Rows of each class, for the frequencies of a discrete column's values.
_VALUES = 32  # Of each class, in a column of texts or of counts that seldom repeat.
_NEGLIGIBLE = 1e-5  # The chance of a value, beside that of the row's likeliest, under which it is not tried.
_WIDEST = 2_000
_CELLS = 1 << 22

Choices = tuple[NDArray[Any], Floats]  # A column's values (V,), and the chance of each in each class (K, V).


def next_measurement(model: FittedModel, table: Table) -> pd.DataFrame:
    """Like the table: nats in each gap, and NaN elsewhere. A gap in a column that the model does not use gets zero."""
    if table.container == "sparse":
        raise InputError("A sparse matrix has no gaps to fill. Pass a frame or an array, with NaN for each gap.")
    measured = model.continuous_columns
    if len(measured) > _WIDEST:
        raise InputError(
            f"next_measurement takes at most {_WIDEST:,} numeric columns, and this model has {len(measured):,}. "
            "Fit a model to those that importance ranks first."
        )
    gaps, predictor = gaps_of(table), quick_predictor(model)
    found = np.where(gaps, 0.0, np.nan)
    belief, choices = predictor.stack(table, _probability), _choices(model, table, gaps)
    means, covariances, place = model.means(), model.covariances(), {name: j for j, name in enumerate(measured)}
    wanting = np.flatnonzero(gaps.any(axis=1))
    for span in spans(len(wanting), _CELLS // (len(model.classes) * _VALUES * len(table.names))):
        rows = wanting[span]
        centre, spread = _conditional(means, covariances, table.take(rows).numbers(measured))
        for j, name in enumerate(table.names):
            if not len(own := np.flatnonzero(gaps[rows, j])):
                continue
            if name in place:
                values, chance = _quadrature(
                    belief[rows[own]], centre[own, :, place[name]], spread[own, :, place[name]]
                )
            elif name in choices:
                values, chance = np.tile(choices[name][0], (len(own), 1)), belief[rows[own]] @ choices[name][1]
            else:
                continue
            found[rows[own], j] = _expected_change(predictor, table.take(rows[own]), name, values, chance)
    return pd.DataFrame(found, table.index, table.data.columns if table.container == "frame" else None)


def _probability(scores: Scores) -> Floats:
    return scores.probability("mean")


def _expected_change(predictor: Predictor, table: Table, column: Name, values: NDArray[Any], chance: Floats) -> Floats:
    """(rows,): how far the class probabilities move, on average over each row's ``values`` (rows, V) of one column."""
    row, node = np.nonzero(chance > _NEGLIGIBLE * chance.max(axis=1, keepdims=True))
    with silenced():
        after = predictor.stack(filled(table.take(row), column, values[row, node]), _probability)
    weight = chance[row, node] / np.bincount(row, chance[row, node])[row]
    # Measured from the mean of the possible answers, which is the belief itself if one model gives both. Where two
    # do, this still is a mutual information: never negative, and never above the log of the number of classes.
    expected = sparse.csr_array((weight, (row, np.arange(len(row))))) @ after
    return np.bincount(row, weight * rel_entr(after, np.maximum(expected[row], 1e-300)).sum(axis=1)).clip(0)


def _quadrature(belief: Floats, centre: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """Values and their chances (rows, points), for each row's mixture of K normal distributions.

    The classes' Gauss-Hermite nodes are merged with their neighbours. Merging by the root of their chance leaves an
    unlikely class its own points, since it is in finding one that most is learned.
    """
    values = (centre[..., None] + spread[..., None] * _NODES).reshape(len(belief), -1)
    order = values.argsort(axis=1)
    chance = np.take_along_axis((belief[..., None] * _NODE_WEIGHTS).reshape(values.shape), order, axis=1)
    root = np.sqrt(chance)
    point = (_POINTS * (root.cumsum(axis=1) - root / 2) / root.sum(axis=1, keepdims=True)).astype(int)
    cell = (np.minimum(point, _POINTS - 1) + _POINTS * np.arange(len(belief))[:, None]).ravel()
    total, moment = (
        np.bincount(cell, each.ravel(), _POINTS * len(belief)).astype(float).reshape(-1, _POINTS)
        for each in (chance, chance * np.take_along_axis(values, order, axis=1))
    )
    return ratio(moment, total), total


def _conditional(means: Floats, covariances: Floats, x: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation (rows, K, d) of each gap in each class, given the row's other measurements."""
    scale = np.sqrt(diagonal(covariances))[:, None, :]
    precision = np.linalg.inv(covariances / scale / scale.mT)
    gaps = conditioned((x - means[:, None, :]) / scale, precision)
    centre = means[:, None, :] + scale * gaps.residual
    return centre.swapaxes(0, 1), (scale * np.sqrt(gaps.variance)).swapaxes(0, 1)


def _choices(model: FittedModel, table: Table, gaps: NDArray[np.bool_]) -> dict[Name, Choices]:
    """For the discrete columns that have gaps. Within a class, their values do not depend on the rest of the row."""
    wanted = {table.names[j] for j in np.flatnonzero(gaps.any(axis=0))}
    rng, classes, found = np.random.default_rng(0), len(model.classes), {}
    for (family, _), density in zip(model.fit.families, model.stated().densities, strict=True):
        if FAMILIES[family].continuous or wanted.isdisjoint(density.columns):
            continue
        each = _VALUES if FAMILIES[family].one_column else max(_VALUES, min(_SIMULATED, _CELLS // len(density.columns)))
        codes = np.arange(classes).repeat(each)
        simulated = density.simulate(codes, rng.integers(density.draws, size=len(codes)), rng)
        for name, column in zip(density.columns, simulated.T, strict=True):
            if name in wanted:
                values = np.reshape(column.toarray() if sparse.issparse(column) else column, (classes, each))
                found[name] = _frequencies(
                    values if len(pd.unique(values.ravel())) <= _VALUES * classes else values[:, :_VALUES]
                )
    return found


def _frequencies(values: NDArray[Any]) -> Choices:
    level, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
    counts = [np.bincount(row, minlength=len(distinct)) for row in level.reshape(values.shape)]
    return distinct, np.array(counts) / values.shape[1]
