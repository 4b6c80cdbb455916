"""Fisher's discriminant coordinates, computed from the stated model, for any kind of column.

Each block of columns gives a row one score for each class, and the blocks' scores add. For measurements it is the
linear discriminant δₖᵀ W⁻¹ (x − m), where m is the overall mean, δₖ the class's offset from it, and W the mean
covariance. For any other block it is the log density. The coordinates are the combinations of the scores with the
largest ratio of variance between classes to variance within them, scaled so that the latter is one.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.core.arrays import Floats, log_mean_exp, spans
from bayesnb.core.errors import silenced
from bayesnb.core.table import Table
from bayesnb.estimator.importance import QUICK_DRAWS
from bayesnb.families.continuous.elliptical import ContinuousDensity
from bayesnb.families.continuous.gaps import conditioned
from bayesnb.families.interface import Density
from bayesnb.model.fitted import FittedModel

_WIDEST = 1_000  # The most measurements whose covariance matrix is formed. More are scored by their log density.
_SIMULATED = 2_000  # The rows simulated to estimate the moments of a log density, which they do to about 2%.
_FEWEST = 50  # The fewest of those rows in each class.
_CELLS = 1 << 22  # The most numbers to work on at a time: 32 MB.
_LOG_ZERO = -7.0  # Replaces the log of a probability of zero, as if that were about one in a thousand.

_Scored = tuple[Floats, Floats, Floats]  # Scores (rows, K), their mean in each class (K, K), and covariance (K, K).


def discriminant_coordinates(model: FittedModel, table: Table) -> Floats:
    """(rows, at most K − 1), the best first. The mean of the classes is at zero, and gaps draw a row towards it."""
    predictor = model.stated().thinned(QUICK_DRAWS)
    weight = predictor.weights("mean")
    linear = 0 < len(model.continuous_columns) <= _WIDEST
    blocks = []
    for density in predictor.densities:
        if linear and isinstance(density, ContinuousDensity):
            density.encode(table)  # Refuses the cells that a prediction would refuse.
        else:
            blocks.append(_logarithmic(density, table, weight))
    if linear:
        blocks.append(_linear(model, table, weight))
    if not blocks:
        return np.zeros((len(table), 0))
    scores, means, within = (np.sum(parts, axis=0) for parts in zip(*blocks, strict=True))

    between = means.T @ (weight[:, None] * means)
    variance, axes = np.linalg.eigh(within + between)
    kept = variance > 1e-10 * max(variance.max(), 1e-20)
    whitener = axes[:, kept] / np.sqrt(variance[kept])
    share, turn = np.linalg.eigh(whitener.T @ between @ whitener)
    directions = (whitener @ turn / np.sqrt(np.maximum(1 - share, 1e-8)))[:, ::-1][:, : len(weight) - 1]
    rising = (weight * np.arange(len(weight))) @ means @ directions >= 0  # Later classes lie to the right.
    return scores @ (directions * np.where(rising, 1.0, -1.0))


def _linear(model: FittedModel, table: Table, weight: Floats) -> _Scored:
    """The linear discriminants of all the measurements."""
    covariance = np.tensordot(weight, model.covariances(), 1)
    means = model.means()
    scale = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(scale, scale)
    offsets = (means - weight @ means) / scale
    z = (table.numbers(model.continuous_columns) - weight @ means) / scale
    precision = np.linalg.inv(correlation)
    slopes = precision @ offsets.T
    scores = conditioned(z[None], precision[None]).residual[0] @ slopes  # This equals marginalising the gaps.
    separation = offsets @ slopes
    return scores, separation, separation


def _logarithmic(density: Density, table: Table, weight: Floats) -> _Scored:
    """A block's log densities, whose moments are estimated from simulated rows."""

    def scored(rows: Table) -> Floats:
        """The log densities less their mean over the classes, so that a row's overall rarity does not count."""
        data = density.encode(rows)
        pieces = [np.zeros((0, len(weight)))]
        for span in spans(len(rows), _CELLS // max(len(weight) * QUICK_DRAWS, len(density.columns))):
            logs = log_mean_exp(density.log_predictive(data[span]))
            zeros = density.zeros(data[span])
            logs = logs if zeros is None else logs + _LOG_ZERO * zeros
            pieces.append((logs - weight @ logs).T)
        return np.concatenate(pieces)

    rng = np.random.default_rng(0)
    each = max(_FEWEST, min(_SIMULATED, _CELLS // len(density.columns)) // len(weight))
    means, within = np.zeros((2, len(weight), len(weight)))
    for k in np.flatnonzero(weight):
        with silenced():
            values = scored(
                _as_table(density, density.simulate(np.full(each, k), np.arange(each) % density.draws, rng))
            )
        means[k] = values.mean(axis=0)
        within += weight[k] * np.cov(values, rowvar=False)
    return scored(table) - weight @ means, means - weight @ means, within


def _as_table(density: Density, values: Any) -> Table:
    if sparse.issparse(values):
        return Table(sparse.csr_array(values), density.columns, "sparse")
    return Table(pd.DataFrame(values).infer_objects(), density.columns, "frame")
