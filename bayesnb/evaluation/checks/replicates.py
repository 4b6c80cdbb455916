"""A class's observed rows beside replicates that the model simulates, and measures of how far the two differ.

Each measure takes (1 + R, rows, …): the observed sample, then R replicates. It gives (1 + R,) discrepancies, computed
alike, so those of the replicates are the reference distribution of the first. All use ranks or clip extreme values,
because Student-t classes with few degrees of freedom simulate very large ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import kurtosis, rankdata

from bayesnb.core.arrays import Floats, positions, ratio
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES

REPLICATES = 199  # With the observed sample they make 200, so that the smallest p-value is 0.005.
MOST_FEATURES = 200  # Limits the time that a wide table takes.
_MOST_BARS = 36  # More do not fit a figure.
_LEVELS = np.linspace(0, 1, 52)[1:-1]  # The quantiles at which distribution functions are compared.


class Histogram(NamedTuple):
    """The share of a class's rows in each bin of one feature: ``observed`` (bins,), and ``simulated`` (3, bins).

    The three are the 5%, 50% and 95% points among replicates. A discrete feature has ``levels`` for its bins.
    """

    label: Any
    feature: Name
    edges: Floats
    observed: Floats
    simulated: Floats
    levels: list[str] | None


@dataclass(frozen=True)
class Replicated:
    """The (1 + R, rows) ``values`` of one feature in one class: observed, with NaN for gaps, and then replicated."""

    feature: Name
    values: Floats
    continuous: bool
    levels: list[str] | None

    @property
    def seen(self) -> Floats:
        """The values without the rows in which the feature was not observed."""
        return self.values[:, ~np.isnan(self.values[0])]

    @property
    def has_heavier_tails(self) -> bool:
        """Whether the observed values are continuous, and have a higher kurtosis than every replicate."""
        return self.continuous and np.ptp(self.seen[0]) > 0 and kurtosis(self.seen, axis=1).argmax() == 0

    def histogram(self, label: Any) -> Histogram:
        values, levels = self.seen, self.levels
        edges: Floats
        if self.continuous:  # The axis holds the bulk of both the observed and the simulated rows.
            ends = np.append(np.quantile(values[0], [0.01, 0.99]), np.quantile(values[1:], [0.04, 0.96]))
            margin = 0.15 * np.ptp(ends)
            bins = int(np.clip(2 * np.sqrt(values.shape[1]), 8, 30))
            edges = np.linspace(ends.min() - margin, ends.max() + margin, bins)
        else:
            top = len(levels) if levels else int(max(values[0].max(), np.quantile(values[1:], 0.995))) + 1
            width = math.ceil(top / _MOST_BARS)
            edges = np.arange(0, top + width, width) - 0.5
            levels = levels if width == 1 else None
        shares = np.diff(_shares_below(values, edges))
        simulated = np.quantile(shares[1:], [0.05, 0.5, 0.95], axis=0)
        return Histogram(label, self.feature, edges, shares[0], simulated, levels)


def replicate(
    family: str, density: Any, table: Table, code: int, columns: set[Name], rng: np.random.Generator
) -> Iterator[Replicated]:
    """Replicate the chosen ``columns`` of the rows of class ``code``, each time from one draw of the parameters."""
    wanted, continuous = tuple(name for name in density.columns if name in columns), FAMILIES[family].continuous
    if not wanted:
        return
    if continuous and wanted != density.columns:  # A discrete block has no marginal, and simulates all its columns.
        density = density.marginal(wanted)
    draws = np.repeat(rng.integers(density.draws, size=REPLICATES), len(table))
    simulated = density.simulate(np.full(len(draws), code), draws, rng)
    one_hot: Any = density.encode(table).values if family == "categorical" else None
    for j, name in enumerate(density.columns):
        if name not in columns:
            continue
        column = simulated[:, [j]].toarray() if sparse.issparse(simulated) else simulated[:, j]
        levels = None
        if family == "categorical":  # A value becomes the position of its level. A gap has no level.
            own = {entry: value for entry, (position, _, value) in enumerate(density.levels) if position == j}
            number = one_hot[:, list(own)] @ np.arange(1, len(own) + 1)
            observed = np.where(number > 0, number - 1, np.nan)
            column = positions(column, own.values())
            levels = list(map(str, own.values()))
        else:
            observed = pd.to_numeric(table.series(name)).to_numpy(dtype=np.float64, na_value=np.nan)
            if continuous:
                observed = _unrounded(observed, rng)
            elif simulated.dtype == bool:
                observed, levels = np.sign(observed), ["no", "yes"]
        yield Replicated(name, np.vstack([observed, column.reshape(REPLICATES, -1)]), continuous, levels)


def _unrounded(values: Floats, rng: np.random.Generator) -> Floats:
    """Spread values uniformly over the step to which they were rounded, so that rounding is not taken for a misfit."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 2:
        return values
    return values + min(np.diff(distinct).min(), np.nanstd(values)) * rng.uniform(-0.5, 0.5, len(values))


def distribution_discrepancy(samples: Floats) -> Floats:
    """Kolmogorov's distance between each sample's distribution function and that of all samples together."""
    pooled = np.sort(samples, axis=None)
    below = _shares_below(samples, np.unique(pooled[(_LEVELS * len(pooled)).astype(int)]))
    return np.abs(below - below.mean(axis=0)).max(axis=1)


def _shares_below(samples: Floats, edges: Floats) -> Floats:
    """(1 + R, edges): each sample's distribution function."""
    return np.array([sample.searchsorted(edges, "right") for sample in np.sort(samples, axis=1)]) / samples.shape[1]


def shape_discrepancy(samples: Floats) -> Floats:
    """Kolmogorov's distance after each sample is standardised, as in Lilliefors' test.

    The model has matched its training rows' centre and spread, while a replicate's vary by chance. Without
    standardising, that variation would hide a second mode.
    """
    return distribution_discrepancy(_standardised(samples))


def skew_discrepancy(samples: Floats) -> Floats:
    """The distance of each sample's skewness from the mean over samples. It shows skew in fewer rows than shape."""
    z = np.clip(_standardised(samples), -3, 3)  # So that one outlier does not count as skew.
    z -= z.mean(axis=1, keepdims=True)
    skew = ratio(np.mean(z * z * z, axis=1), np.mean(z * z, axis=1) ** 1.5)
    return np.abs(skew - skew.mean())


def correlation_discrepancy(samples: Floats) -> tuple[Floats, Any]:
    """The largest distance of a rank correlation from its mean over samples, and the observed sample's worst pair."""
    ranks = rankdata(samples, axis=1) - (samples.shape[1] + 1) / 2
    ranks = ratio(ranks, np.linalg.norm(ranks, axis=1, keepdims=True))
    correlation = ranks.mT @ ranks
    distances = np.triu(np.abs(correlation - correlation.mean(axis=0)), 1)
    return distances.max(axis=(1, 2)), divmod(distances[0].argmax(), samples.shape[2])


def main_axis(samples: Floats) -> Floats:
    """(1 + R, rows): each sample's first principal component, which can show clusters that no one column does."""
    z = _standardised(samples)
    clipped = np.clip(z, -4, 4)
    return (z @ np.linalg.eigh(clipped.mT @ clipped)[1][..., -1:])[..., 0]


def _standardised(samples: Floats) -> Floats:
    """Standardise each sample by its mean and standard deviation after winsorising 5% at each end."""
    ordered = np.sort(samples, axis=1)
    trimmed = samples.shape[1] // 20
    clipped = np.clip(samples, ordered[:, [trimmed]], ordered[:, [-1 - trimmed]])
    return ratio(samples - clipped.mean(axis=1, keepdims=True), clipped.std(axis=1, keepdims=True))
