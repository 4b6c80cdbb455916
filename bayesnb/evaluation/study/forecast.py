"""Would more rows help? A learning curve, extended by a power law: log loss = a + b · rows⁻ᶜ.

    loss(n) = loss(n₀) · (1 − reducible + reducible · (n / n₀)⁻ᶜ)      n₀ is the largest size that was measured

A few noisy sizes say little of where a curve levels off, so the priors matter, and they keep the forecast modest. Two
parameters need no sampler: draws from the prior are weighted by their likelihood. No curve is quite a power law, so the
forecast also strays from it, by more the further it reaches.
"""

import numpy as np
import pandas as pd
from scipy import stats

from bayesnb.core.arrays import Floats
from bayesnb.evaluation.study.paired import ENDS, LEAST_LOSS, standard_error

MULTIPLES = (2, 4, 10)  # Of a table's rows.
REDUCIBLE = stats.beta(1.5, 2.0)  # The share of today's loss that endless rows would remove: seldom none or all.
EXPONENT = stats.beta(4, 4)  # c. Near 1/2 for most learners, and 1 at best, for a true parametric model.
MISFIT = 0.05  # How far a log of the loss strays from the power law, for each factor of e in rows.
DRAWS = 20_000


def forecast(losses: pd.DataFrame, rows: int, overlap: float) -> pd.DataFrame:
    """For each of the ``MULTIPLES`` of a table's ``rows``: the log loss, and the share by which it would fall.

    ``losses`` has a row for each size, in ascending order, and a column for each repeat.
    """
    rng = np.random.default_rng(0)
    sizes, measured = losses.index.to_numpy(float), losses.to_numpy().clip(LEAST_LOSS)
    means = measured.mean(axis=1)
    relative = measured / means[:, None]  # Their spread is that of the log of the mean, by the delta method.
    repeats = measured.shape[1]
    reducible, exponent = (prior.rvs((DRAWS, 1), random_state=rng) for prior in (REDUCIBLE, EXPONENT))

    def log_curve(at: Floats) -> Floats:
        return np.log1p(reducible * ((at / sizes[-1]) ** -exponent - 1))

    # All sizes score the same held-out rows, so the curve's steps are better known than its level.
    step_variance = standard_error(np.diff(relative, axis=0), overlap) ** 2
    step_error = np.sqrt(step_variance + MISFIT**2 * np.diff(np.log(sizes)))
    misses = np.diff(np.log(means)) - np.diff(log_curve(sizes))
    log_weight = stats.t.logpdf(misses / step_error, repeats - 1).sum(axis=1)
    weight = np.exp(log_weight - log_weight.max())

    targets = rows * np.array([1, *MULTIPLES])
    strides = np.diff(np.log([sizes[-1], *targets]))
    straying = np.cumsum(MISFIT * np.sqrt(strides) * rng.standard_normal((DRAWS, len(targets))), axis=1)
    change = log_curve(targets) + straying
    level = np.log(means[-1]) + standard_error(relative[-1], overlap) * rng.standard_t(repeats - 1, (DRAWS, 1))

    def median_and_ends(logarithms: Floats) -> Floats:
        return np.exp(np.quantile(logarithms, [0.5, *ENDS], axis=0, weights=weight, method="inverted_cdf"))

    loss, lower, upper = median_and_ends(level + change[:, 1:])
    gain, most, least = 1 - median_and_ends(change[:, 1:] - change[:, :1])
    losses_ahead = {"rows": targets[1:], "log_loss": loss, "lower": lower, "upper": upper}
    return pd.DataFrame(losses_ahead | {"gain": gain, "gain_lower": least, "gain_upper": most})
