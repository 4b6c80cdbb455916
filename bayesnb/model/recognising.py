"""Tell whether a model has seen some rows before, although it keeps no rows. Scores on such rows are too good."""

from typing import Any

import numpy as np
from scipy.special import chdtr

from bayesnb.core.arrays import Floats, ratio
from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.continuous.moments import Moments
from bayesnb.families.interface import Estimation
from bayesnb.model.fitted import FittedModel
from bayesnb.model.sample import group_hashes, keys_of
from bayesnb.model.sketch import FALSE_ALARMS, sketched_columns

SHARED_GROUPS = "many of these rows seem to come from the individuals that it was trained on"
_ROWS_TO_RECOGNISE = 200  # The densities are compared on so many rows. More would only cost time.
_FEWEST_CELLS = 5  # A class's column with fewer values has too rough a variance to be compared.
_ROWS_TO_CORRELATE = 500  # Enough to show how far the columns repeat each other.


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


def overlap(model: FittedModel, table: Table, labels: Labels, groups: Any = None) -> str:
    """Why many of these rows seem to be training rows, or to share their ``groups``; "" if they do not."""
    sketches, names = model.summary.sketches, sketched_columns(model.layout)
    can_match = "rows" in sketches and table.container != "sparse" and set(table.names).issuperset(names)
    if can_match and sketches["rows"].shares_many(keys_of(table, labels, names)):
        return "many of these rows seem to be among its training rows"
    if _has_training_means(model, table, labels):
        return "these rows' class means are so near the training rows' that they seem to be the same rows"
    if "groups" in sketches and groups is not None and sketches["groups"].shares_many(group_hashes(groups, len(table))):
        return SHARED_GROUPS
    return ""


def _has_training_means(model: FittedModel, table: Table, labels: Labels) -> bool:
    """Whether most of these rows seem to be training rows, even if all were edited or rounded.

    The class means of a fresh sample differ from the model's by chance. This tests whether they differ by far less,
    in the lower tail of a chi-squared distribution. Only measurements are compared.
    """
    present = set(table.names)
    blocks = [each for each in model.summary.blocks if isinstance(each, Gaussian) and present.issuperset(each.columns)]
    if not blocks or not len(table):
        return False
    trained = [block.without_rows().marginal for block in blocks]
    count, mean = np.hstack([each.count for each in trained]), np.hstack([each.mean[..., 0] for each in trained])
    x = table.numbers([name for block in blocks for name in block.columns])
    new = Moments.of(x, labels.codes, None, len(labels.classes), joint=False)
    variance = ratio(new.scatter[..., 0, 0], np.maximum(new.count - 1, 0))
    judged = (new.count >= _FEWEST_CELLS) & (count > 0) & (variance > (1e-9 * mean) ** 2)
    # Training weights need not be counts, so a smaller total is not relied on. That can only hide an overlap.
    chance = variance * (1 / np.maximum(new.count, 1) + 1 / np.maximum(np.maximum(count, new.count), 1))
    squares = ratio((new.mean[..., 0] - mean) ** 2, chance)
    statistic = freedom = 0.0
    for k in np.flatnonzero(judged.any(axis=1)):
        own = np.flatnonzero(labels.codes == k)[:_ROWS_TO_CORRELATE]
        columns = _effective_columns((x[own] - new.mean[k, :, 0])[:, judged[k]])
        statistic += columns * squares[k, judged[k]].mean()
        freedom += columns
    return bool(freedom and chdtr(freedom, statistic) < FALSE_ALARMS)


def _effective_columns(residuals: Floats) -> float:
    """Satterthwaite's degrees of freedom for a sum of squares of these correlated columns: (tr R)² / tr R²."""
    residuals = np.nan_to_num(residuals)
    unit = ratio(residuals, np.linalg.norm(residuals, axis=0))
    gram = unit.T @ unit if unit.shape[1] < len(unit) else unit @ unit.T
    return float(np.trace(gram) ** 2 / max(np.sum(gram**2), 1.0))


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
