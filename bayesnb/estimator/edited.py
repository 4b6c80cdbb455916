"""Rows with cells hidden or filled in, to ask a model what it would then have said."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.core.arrays import Mask
from bayesnb.core.table import Name, Table
from bayesnb.model.fitted import FittedModel
from bayesnb.model.predictor import Predictor

DRAWS = 32  # A question takes hundreds of predictions a row, and its answer averages over them all.


def quick_predictor(model: FittedModel) -> Predictor:
    return model.predictor().thinned(DRAWS)


def gaps_of(table: Table) -> Mask:
    """(rows, columns)."""
    return np.asarray(pd.isna(table.data))


def hidden(table: Table, cells: Mask) -> Table:
    """The table with gaps in the given ``cells``, which unlike blank cells are no evidence."""
    data = table.data
    masked = data.mask(cells) if isinstance(data, pd.DataFrame) else np.where(cells, np.nan, data)
    return Table(masked, table.names, table.container, cells if table.unasked is None else cells | table.unasked)


def filled(table: Table, column: Name, values: Any) -> Table:
    """The table with other values in one column."""
    if table.container == "sparse":
        position, column_of_values = table.names.index(column), np.broadcast_to(values, len(table))[:, None]
        parts = [table.data[:, :position], sparse.csr_array(column_of_values), table.data[:, position + 1 :]]
        return Table(sparse.hstack(parts, format="csr"), table.names, table.container)
    frame = pd.DataFrame(table.data, copy=True)
    frame.isetitem(table.names.index(column), values)
    return Table(frame, table.names, table.container, table.unasked)
