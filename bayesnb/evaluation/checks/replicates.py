"""A class's observed rows beside rows that the model simulates in their place."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.core.arrays import Floats
from bayesnb.core.table import Name, Table
from bayesnb.evaluation.checks.discrepancies import shares_below
from bayesnb.families.discrete.categorical import CategoricalDensity

REPLICATES = 199
_ENVELOPE = (0.05, 0.5, 0.95)
_MOST_BARS = 12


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

    def histogram(self, label: Any) -> Histogram:
        values, levels = self.seen, self.levels
        edges: Floats
        if self.continuous:
            edges = np.linspace(*_span(values), int(np.clip(2 * np.sqrt(values.shape[1]), 8, 30)))
        else:
            top = len(levels) if levels else int(max(values[0].max(), np.quantile(values[1:], 0.995))) + 1
            edges = np.arange(0, top + (width := -(-top // (3 * _MOST_BARS))), width) - 0.5
            levels = levels if width == 1 else None
        shares = np.diff(shares_below(values, edges), axis=1)
        return Histogram(label, self.feature, edges, shares[0], np.quantile(shares[1:], _ENVELOPE, axis=0), levels)


def replicate(
    density: Any, continuous: bool, table: Table, code: int, columns: set[Name], rng: np.random.Generator
) -> Iterator[Replicated]:
    """The chosen ``columns`` of a class's rows. Each replicate comes from one draw of the parameters."""
    if not (wanted := tuple(name for name in density.columns if name in columns)):
        return
    source = density.marginal(wanted) if continuous and wanted != density.columns else density
    draws = np.repeat(rng.integers(density.draws, size=REPLICATES), len(table))
    simulated = source.simulate(np.full(len(draws), code), draws, rng)
    cells = density.encode(table) if isinstance(density, CategoricalDensity) else None
    for j, name in enumerate(source.columns):
        if name not in columns:
            continue
        column = simulated[:, [j]].toarray() if sparse.issparse(simulated) else simulated[:, j]
        levels = None
        if cells is not None:
            observed, column, levels = _level_numbers(density, cells, j, column)
        else:
            observed = pd.to_numeric(table.series(name)).to_numpy(dtype=np.float64, na_value=np.nan)
            if continuous:
                observed = _unrounded(observed, rng)
            elif simulated.dtype == bool:
                observed, levels = np.sign(observed), ["no", "yes"]
        yield Replicated(name, np.vstack([observed, column.reshape(REPLICATES, -1)]), continuous, levels)


def _level_numbers(density: CategoricalDensity, cells: Any, j: int, simulated: Any) -> tuple[Any, Any, list[str]]:
    """Levels as 0, 1, 2…, in the model's order; a level that it never saw is a gap."""
    own = [v for v, level in enumerate(density.levels) if level[0] == j]
    levels = pd.Index([density.levels[v][2] for v in own], dtype=object)
    one_hot = cells.values[:, own].toarray()
    observed = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), np.nan)
    return observed, levels.get_indexer(pd.Index(simulated, dtype=object)), [str(level) for level in levels]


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
