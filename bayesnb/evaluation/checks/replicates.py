"""A class's observed rows beside rows that the model simulates in their place."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import kurtosis

from bayesnb.core.arrays import Floats
from bayesnb.core.table import Name, Table
from bayesnb.evaluation.checks.discrepancies import shares_below
from bayesnb.evaluation.internals import Block

REPLICATES = 199
_ENVELOPE = (0.05, 0.5, 0.95)
_MOST_BARS = 36


@dataclass(frozen=True)
class Histogram:
    """The share of a class's rows in each bin of one feature: observed (bins,), and simulated (3, bins).

    The three are the 5%, 50% and 95% points among replicates. A discrete feature has ``levels`` for its bins.
    """

    label: Any
    feature: Name
    edges: Floats
    observed: Floats
    simulated: Floats
    levels: list[str] | None = None


@dataclass(frozen=True)
class Replicated:
    """``values`` (1 + R, rows) of one feature: the observed, with NaN for gaps, and then each replicate."""

    feature: Name
    values: Floats
    continuous: bool
    levels: list[str] | None = None

    @property
    def seen(self) -> Floats:
        """Without the rows in which the feature was not observed."""
        return self.values[:, ~np.isnan(self.values[0])]

    @property
    def has_heavier_tails(self) -> bool:
        """Whether the observed values are continuous, and have a higher kurtosis than every replicate."""
        return self.continuous and np.ptp(self.seen[0]) > 0 and kurtosis(self.seen, axis=1).argmax() == 0

    def histogram(self, label: Any) -> Histogram:
        values = self.seen
        levels = self.levels
        edges: Floats
        if self.continuous:
            edges = np.linspace(*_span(values), int(np.clip(2 * np.sqrt(values.shape[1]), 8, 30)))
        else:
            top = len(levels) if levels else int(max(values[0].max(), np.quantile(values[1:], 0.995))) + 1
            width = math.ceil(top / _MOST_BARS)
            edges = np.arange(0, top + width, width) - 0.5
            levels = levels if width == 1 else None
        shares = np.diff(shares_below(values, edges), axis=1)
        return Histogram(label, self.feature, edges, shares[0], np.quantile(shares[1:], _ENVELOPE, axis=0), levels)


def replicate(
    block: Block, table: Table, code: int, columns: set[Name], rng: np.random.Generator
) -> Iterator[Replicated]:
    """The chosen ``columns`` of a class's rows. Each replicate comes from one draw of the parameters."""
    wanted = tuple(name for name in block.columns if name in columns)
    if not wanted:
        return
    block = block.narrowed(wanted)
    draws = np.repeat(rng.integers(block.draws, size=REPLICATES), len(table))
    simulated = block.simulate(np.full(len(draws), code), draws, rng)
    level_numbers = block.level_numbers(table) if block.family == "categorical" else None
    for j, name in enumerate(block.columns):
        if name not in columns:
            continue
        column = simulated[:, [j]].toarray() if sparse.issparse(simulated) else simulated[:, j]
        levels = None
        if level_numbers is not None:
            known = pd.Index(block.levels(j), dtype=object)
            observed = level_numbers[:, j]
            column = known.get_indexer(pd.Index(column, dtype=object))
            levels = [str(level) for level in known]
        else:
            observed = pd.to_numeric(table.series(name)).to_numpy(dtype=np.float64, na_value=np.nan)
            if block.continuous:
                observed = _unrounded(observed, rng)
            elif simulated.dtype == bool:
                observed = np.sign(observed)
                levels = ["no", "yes"]
        yield Replicated(name, np.vstack([observed, column.reshape(REPLICATES, -1)]), block.continuous, levels)


def _unrounded(values: Floats, rng: np.random.Generator) -> Floats:
    """Spread over the step to which they were recorded, since rounding is no fault of a continuous model."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 2:
        return values
    return values + min(np.diff(distinct).min(), np.nanstd(values)) * rng.uniform(-0.5, 0.5, len(values))


def _span(values: Floats) -> tuple[float, float]:
    """Axis limits that hold the bulk of the observed and of the simulated rows, whatever their tails do."""
    low, high = np.quantile(values[0], [0.01, 0.99])
    simulated = np.quantile(values[1:], [0.04, 0.96])
    low, high = min(low, simulated[0]), max(high, simulated[1])
    return low - 0.15 * (high - low), high + 0.15 * (high - low)
