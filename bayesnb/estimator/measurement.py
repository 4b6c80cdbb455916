"""What to measure next: for each gap, the information about the class that its value is expected to bring.

    I(y; xⱼ | x) = Σₖ p(k | x) ∫ p(xⱼ | x, k) KL[ p(y | x, xⱼ) ‖ p(y | x) ] dxⱼ

The stated model says which values to expect, and the model that predicts says what each would do to the class
probabilities. So a column that pooling has learned to discount is worth little, even if the stated model
relies on it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import rel_entr

from bayesnb.core.arrays import Floats, Integers, Mask, diagonal, ratio, spans
from bayesnb.core.errors import InputError, silenced
from bayesnb.core.table import Name, Table
from bayesnb.estimator.importance import QUICK_DRAWS, hidden
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.gaps import conditioned
from bayesnb.model.fitted import FittedModel
from bayesnb.model.predictor import Predictor

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
_POINTS = 14  # The values of a measurement that are tried, however many classes there are. Each costs a prediction.
_SIMULATED = 2_000  # The rows simulated for each class, to estimate the frequencies of a discrete column's values.
_SIMULATED_DRAWS = 100  # The posterior draws that those rows share. Each costs an iteration of a Python loop.
_VALUES = 32  # The values tried for each class in a column of texts, or of counts that seldom repeat.
_NEGLIGIBLE = 1e-5  # A value is not tried if its probability is below this share of the likeliest value's.
_WIDEST = 2_000  # The most numeric columns, since their covariance matrices are inverted.
_CELLS = 1 << 22  # The most cells of edited rows that are predicted at a time: 32 MB.

Choices = tuple[NDArray[Any], Floats]  # A column's values (V,), and the chance of each in each class (K, V).


class _Trials(NamedTuple):
    """Values to try in the gaps of one column, each with its row and its probability given that row."""

    column: int
    row: Integers
    value: NDArray[Any]
    chance: Floats


def next_measurement(model: FittedModel, table: Table) -> pd.DataFrame:
    """A frame like the table, with nats in each gap and NaN elsewhere. A gap in an unused column gets zero."""
    if table.container == "sparse":
        raise InputError("A sparse matrix has no gaps to fill. Pass a frame or an array, with NaN for each gap.")
    measured = model.continuous_columns
    if len(measured) > _WIDEST:
        raise InputError(
            f"next_measurement takes at most {_WIDEST:,} numeric columns, and this model has {len(measured):,}. "
            "Fit a model to those that importance ranks first."
        )
    gaps = np.asarray(pd.isna(table.data))
    table = hidden(table, gaps)  # These cells are yet to be measured, so their being blank is not evidence.
    predictor = model.predictor().thinned(QUICK_DRAWS)
    found = np.where(gaps, 0.0, np.nan)
    waiting: list[_Trials] = []
    for trials in _trials(model, table, gaps, predictor.probability(table)):
        waiting.append(trials)
        if sum(len(each.row) for each in waiting) * len(table.names) > _CELLS:
            _add_information(found, predictor, table, waiting)
            waiting = []
    if waiting:
        _add_information(found, predictor, table, waiting)
    return pd.DataFrame(found, table.index, table.data.columns if table.container == "frame" else None)


def _trials(model: FittedModel, table: Table, gaps: Mask, belief: Floats) -> Iterator[_Trials]:
    """The trials of each column, for some rows at a time. ``belief`` (rows, K) holds the class probabilities."""
    measured = model.continuous_columns
    place = {name: j for j, name in enumerate(measured)}
    means, covariances = model.means(), model.covariances()
    choices = _choices(model, table, gaps)
    wanting = np.flatnonzero(gaps.any(axis=1))
    for span in spans(len(wanting), _CELLS // (len(model.classes) * _VALUES * len(table.names))):
        rows = wanting[span]
        centre, spread = _conditional(means, covariances, table.take(rows).numbers(measured))
        for j in np.flatnonzero(gaps[rows].any(axis=0)).tolist():
            name = table.names[j]
            own = gaps[rows, j]
            if name in place:
                values, chance = _quadrature(
                    belief[rows[own]], centre[own, :, place[name]], spread[own, :, place[name]]
                )
            elif name in choices:
                levels, by_class = choices[name]
                chance = belief[rows[own]] @ by_class
                values = np.broadcast_to(levels, chance.shape)
            else:
                continue
            row, node = np.nonzero(chance > _NEGLIGIBLE * chance.max(axis=1, keepdims=True))
            tried = chance[row, node]
            yield _Trials(j, rows[own][row], values[row, node], tried / np.bincount(row, tried)[row])


def _add_information(found: Floats, predictor: Predictor, table: Table, trials: list[_Trials]) -> None:
    """Write into ``found`` the expected divergence of the class probabilities, over each gap's values.

    Many columns' trials are predicted as one table, since reading a table has a fixed cost for each column.
    """
    row = np.concatenate([each.row for each in trials])
    column = np.repeat([each.column for each in trials], [len(each.row) for each in trials])
    chance = np.concatenate([each.chance for each in trials])
    rows = table.take(row)
    edited = {}
    for j in np.unique(column).tolist():
        values = np.concatenate([each.value for each in trials if each.column == j])
        name = table.names[j]
        if values.dtype == object:
            cells = rows.series(name).to_numpy(object, copy=True)
        else:
            cells = rows.numbers([name])[:, 0].astype(float)
        cells[column == j] = values
        edited[name] = pd.Series(cells, dtype=cells.dtype)
    with silenced():
        after = predictor.probability(rows.with_columns(edited))

    # The divergence is from the mean of the possible results, which equals the present probabilities unless the model
    # is pooled. Either way this is a mutual information, so it lies between zero and the log of the number of classes.
    gap, cell = pd.factorize(np.ravel_multi_index((row, column), found.shape))
    expected = sparse.csr_array((chance, (gap, np.arange(len(gap))))) @ after
    divergence = rel_entr(after, np.maximum(expected[gap], 1e-300)).sum(axis=1)
    found.flat[cell] = np.bincount(gap, chance * divergence).clip(0)


def _quadrature(belief: Floats, centre: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """Values and their chances (rows, points), for each row's mixture of K normal distributions.

    The classes' Gauss-Hermite nodes are sorted, and neighbours are merged into groups with equal sums of √chance. The
    square root leaves an unlikely class some points of its own, since a value that reveals it is the most informative.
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


def _choices(model: FittedModel, table: Table, gaps: Mask) -> dict[Name, Choices]:
    """The values of each discrete column that has gaps. Within a class they are independent of the rest of the row."""
    wanted = {table.names[j] for j in np.flatnonzero(gaps.any(axis=0))}
    rng = np.random.default_rng(0)
    classes = len(model.classes)
    found = {}
    for (family, _), density in zip(model.fit.families, model.stated().densities, strict=True):
        if FAMILIES[family].continuous or wanted.isdisjoint(density.columns):
            continue
        each = _VALUES if FAMILIES[family].one_column else max(_VALUES, min(_SIMULATED, _CELLS // len(density.columns)))
        codes = np.arange(classes).repeat(each)
        draws = rng.integers(density.draws, size=_SIMULATED_DRAWS)
        simulated = density.simulate(codes, np.resize(draws, len(codes)), rng)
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
