"""Which way a column moves the prediction: its partial dependence (Friedman, 2001).

    effect of column j at v = mean over rows of p(k | the row, with column j set to v)

Each posterior draw gives a whole curve, so the difference between two values is taken within each draw. Errors that are
common to both then cancel, and the difference is often known much better than either probability.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.core.arrays import Floats, Mask
from bayesnb.core.errors import InputError, listed, silenced, suggestion
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.model.decisions import holding, quantiles
from bayesnb.model.fitted import FittedModel
from bayesnb.model.predictor import Predictor, Scores

MOST_ROWS = 1_000  # A mean probability over this many rows has a standard error below 0.016.
MOST_COLUMNS = 300  # Each takes some ten predictions a row, so time grows at least with the square of the width.
MOST_LEVELS = 30  # Only the commonest levels are tried, since more cannot be read in one figure.
DRAWS = 250  # The ends of a 90% interval are then known to within 4% of its width.
QUANTILES = np.array([0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95])  # Further out, a curve rests on few rows.
ENDS = [0.05, 0.95]  # The quantiles that bound a 90% interval.
_MARGIN = 0.02  # The share of its width by which a value may pass the training range, which is known only roughly.


def effects(model: FittedModel, table: Table, columns: Any = None) -> pd.DataFrame:
    """A row for each column, value and class. ``columns`` may map a column to the values to try."""
    if not len(table):
        raise InputError("X has no rows (0 samples). Pass the rows over which to average the probabilities.")
    chosen = chosen_columns(model, table, columns)
    rows = table.sample(MOST_ROWS)
    predictor = model.predictor().thinned(DRAWS)
    predictor.map(rows, lambda scores: None)  # Gives any warnings about the rows once. Later ones are silenced.

    curves = []
    for column, given in chosen.items():
        cells = table.series(column).dropna()
        values, reference = _values(cells, model.families[column], given)
        with silenced():
            means = _mean_probabilities(predictor, model.predictive or "mean", rows, column, values)
        curve = _curve(model, column, values, means, values.index(reference))
        curves.append(curve.assign(extrapolated=_beyond(model, column, cells, values).repeat(len(model.classes))))
    return pd.concat(curves, ignore_index=True)


def chosen_columns(model: FittedModel, table: Table, columns: Any) -> dict[Name, Any]:
    """The columns that were asked for, each with its given values or ``None``."""
    if columns is None:
        columns = [column for column, family in model.families.items() if not FAMILIES[family].one_column]
        if len(columns) <= MOST_COLUMNS:  # A wider table is refused below, so its columns need not be read.
            columns = [column for column in columns if table.series(column).notna().any()]
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [columns]
    chosen = dict(columns) if isinstance(columns, Mapping) else dict.fromkeys(columns)
    if not chosen:
        raise InputError("There is no column to vary. Name one of numbers, flags or categories, with values.")
    if len(chosen) > MOST_COLUMNS:
        raise InputError(
            f"effects takes at most {MOST_COLUMNS} columns at once, not {len(chosen):,}. Name some in columns "
            "(--columns), such as those that importance ranks first."
        )
    for column in chosen:
        if column not in model.families:
            raise InputError(
                f"The model does not use a column {column!r}. It uses {listed(model.families)}."
                f"{suggestion(column, model.families)}"
            )
        if FAMILIES[model.families[column]].one_column:
            raise InputError(f"Column {column!r} is a text, which has no values to try. See its words in explain.")
        if table.series(column).isna().all():
            raise InputError(f"Column {column!r} is empty in these rows, so it has no usual value. Pass other rows.")
    return chosen


def has_levels(cells: pd.Series, family: str) -> bool:
    """Whether a column's values are names, and not amounts."""
    return family == "categorical" or pd.api.types.infer_dtype(cells) in ("string", "categorical", "boolean")


def _beyond(model: FittedModel, column: Name, cells: pd.Series, values: list[Any]) -> Mask:
    """Which of the values lie beyond the column's training range."""
    if has_levels(cells, model.families[column]):
        return np.zeros(len(values), dtype=bool)
    low, high = model.training_range(column, cells.to_numpy(dtype=np.float64))
    return np.abs(np.array(values, dtype=np.float64) - (low + high) / 2) > (0.5 + _MARGIN) * (high - low)


def _values(cells: pd.Series, family: str, given: Any) -> tuple[list[Any], Any]:
    """The values to try, in order, and the one among them that the others are compared with."""
    if has_levels(cells, family):
        usual, reference = _levels(cells)
    else:
        usual, reference = _numbers(cells.to_numpy(dtype=np.float64))
    values = usual if given is None else pd.Series(given).dropna().unique().tolist()
    return (values if reference in values else [reference, *values]), reference


def _levels(cells: pd.Series) -> tuple[list[Any], Any]:
    """The levels to try, sorted or in a categorical column's own order, and the commonest level."""
    codes, levels = pd.factorize(cells, sort=True)
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS]
    return levels[np.sort(commonest)].tolist(), levels.tolist()[commonest[0]]


def _numbers(cells: Floats) -> tuple[list[float], float]:
    """The quantiles to try, or all the values if they are few, and the median. Whole numbers stay whole."""
    distinct = np.unique(cells)
    few = len(distinct) <= len(QUANTILES)
    if few or np.all(distinct == np.round(distinct)):
        usual = np.quantile(cells, QUANTILES, method="inverted_cdf")
    else:
        usual = np.quantile(cells, QUANTILES)
    median = float(usual[len(QUANTILES) // 2])
    if few:
        return distinct.tolist(), median
    if np.ptp(usual) == 0:  # Nearly every row holds one value, as with a rare word's counts.
        usual = np.append(median, np.quantile(cells[cells != median], QUANTILES, method="inverted_cdf"))
    return np.unique(usual).tolist(), median


def _mean_probabilities(predictor: Predictor, predictive: str, rows: Table, column: Name, values: list[Any]) -> Floats:
    """(values, K, 1 + draws): the mean over the rows of the predicted probability, and then of each draw's."""
    value_of_row = np.repeat(np.arange(len(values)), len(rows))
    copies = rows.take(np.tile(np.arange(len(rows)), len(values)))
    edited = _with_column(copies, column, pd.Series(values).to_numpy()[value_of_row])

    def totals(scores: Scores) -> Floats:
        membership = value_of_row[scores.span] == np.arange(len(values))[:, None]
        return membership @ np.dstack([scores.probability(predictive), scores.draw_probabilities])

    return np.sum(predictor.map(edited, totals), axis=0).swapaxes(0, 1) / len(rows)


def _with_column(table: Table, column: Name, values: Any) -> Table:
    """The table with other values in one column. A sparse matrix stays sparse."""
    if table.container != "sparse":
        return table.with_columns({column: values})
    position = table.names.index(column)
    parts = [table.data[:, :position], sparse.csr_array(values[:, None]), table.data[:, position + 1 :]]
    return replace(table, data=sparse.hstack(parts, format="csr"))


def _curve(model: FittedModel, column: Name, values: list[Any], means: Floats, reference: int) -> pd.DataFrame:
    differences = means - means[reference]
    curve = {
        "feature": pd.Series([column] * means[..., 0].size, dtype=object),
        "value": pd.Series(values, dtype=object).repeat(len(model.classes)).reset_index(drop=True),
        "class": np.tile(model.classes, len(values)),
        "probability": means[..., 0].ravel(),
        "difference": differences[..., 0].ravel(),
    }
    if model.predictive:
        for prefix, found in (("", means), ("difference_", differences)):
            lower, upper = holding(quantiles(found[..., 1:], ENDS), found[..., 0]).reshape(-1, 2).T
            curve |= {f"{prefix}lower": lower, f"{prefix}upper": upper}
    return pd.DataFrame(curve)
