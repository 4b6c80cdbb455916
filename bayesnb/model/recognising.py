"""Tell whether a model has seen some rows before, although it keeps no rows. Scores on such rows are too good."""

from typing import Any

import numpy as np

from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.families import FAMILIES
from bayesnb.families.interface import Estimation
from bayesnb.model.fitted import FittedModel
from bayesnb.model.sample import keys_of

_ROWS_TO_RECOGNISE = 200  # The densities are compared on so many rows. More would only cost time.


def fingerprint(model: FittedModel, table: Table, labels: Labels) -> str:
    """A hash of the labelled rows as a set. It is the sum of their hashes, so their order does not matter."""
    return f"{keys_of(table, labels, list(model.families)).sum():016x}"


def was_trained_on(model: FittedModel, table: Table, labels: Labels) -> bool:
    """Whether these are the model's training rows: whether their statistics equal the model's own."""
    present = set(table.names)
    if not np.array_equal(labels.counts, model.summary.counts):
        return False
    return all(
        _alike(kept, FAMILIES[family].summarise(table, columns, labels, model.options), table, labels)
        for (family, columns), kept in zip(model.layout.blocks, model.summary.blocks, strict=True)
        if present.issuperset(columns)
    )


def _alike(kept: Any, found: Any, table: Table, labels: Labels) -> bool:
    """Whether two sets of statistics of one block agree. Continuous blocks are compared by their moments, and others by
    the densities that their estimates give to some rows.
    """
    if kept.continuous:
        centre, spread = kept.units
        one, other = (
            b.without_rows().marginal.standardised(centre, np.where(spread > 0, spread, 1.0)) for b in (kept, found)
        )
        return all(np.allclose(a, b, atol=1e-6) for a, b in zip(vars(one).values(), vars(other).values(), strict=True))
    estimation = Estimation(labels.classes, labels.counts, smoothing=1.0)
    some = table.take(slice(_ROWS_TO_RECOGNISE))
    one, other = (block.estimate(estimation) for block in (kept, found))
    return np.allclose(one.log_density(one.encode(some)), other.log_density(other.encode(some)), rtol=1e-9)
