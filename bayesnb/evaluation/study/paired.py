"""What follows from one table's log losses: the ratio between two classifiers, and a forecast for more rows.

The ratio is that of the means over repeats, and is estimated by the correlated t-test. A mean of each repeat's ratio
would favour an overconfident classifier, which is a little better on most splits and far worse on a few.

Repeats share rows, so the variance of their mean is not s² / J but s² (1 / J + overlap), where the overlap is the rows
held out over the rows left (Nadeau and Bengio, 2003; Corani and Benavoli, 2015).
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesnb.core.arrays import Floats

ENDS = [0.05, 0.95]  # The quantiles that end every interval of a study.
EQUIVALENT = np.log(1.02)  # Log losses within 2% of each other are the same in practice.
# A log loss counts as at most this many times the base rate's. All such fits
# are equally useless, and the differences among them would swamp those that matter.
CEILING = 5.0
LEAST_LOSS = 1e-3  # Below this a classifier is as good as perfect, and a ratio would compare rounding errors.
LEAST_ERROR = 1e-3  # Two classifiers that predict alike have a standard error of zero, which the t model cannot take.

MULTIPLES = (2, 4, 10)  # A forecast is for these multiples of a table's rows.
REDUCIBLE = stats.beta(1.5, 2.0)  # The share of the present loss that endless rows would remove: seldom none or all.
EXPONENT = stats.beta(4, 4)  # It is near 1/2 for most learners, and 1 at best, for a true parametric model.
MISFIT = 0.05  # The standard deviation of the log of the loss about the power law, for each factor of e in rows.
DRAWS = 20_000


class LogRatio(NamedTuple):
    """A Student-t posterior: ``estimate`` + ``error`` · t(``degrees_of_freedom``)."""

    estimate: float
    error: float
    degrees_of_freedom: int

    @classmethod
    def of(cls, differences: Floats, overlap: float) -> "LogRatio":
        """Estimate it from each repeat's paired difference."""
        return cls(differences.mean(), max(standard_error(differences, overlap), LEAST_ERROR), len(differences) - 1)

    def to_dict(self) -> dict[str, float]:
        """The ratio with its interval, and the probability of each outcome."""
        posterior = self.degrees_of_freedom, self.estimate, self.error
        return summarised(stats.t.ppf([0.5, *ENDS], *posterior), stats.t.cdf([-EQUIVALENT, EQUIVALENT], *posterior))


UNKNOWN = LogRatio(np.nan, np.nan, 1)


def summarised(quantiles: Floats, below: Floats) -> dict[str, float]:
    """Summarise a log ratio, given its median and ``ENDS``, and its probabilities of being below ∓ ``EQUIVALENT``."""
    names = ("ratio", "lower", "upper", "better", "equivalent", "worse")
    return dict(zip(names, [*np.exp(quantiles), *np.diff([0, *below, 1])], strict=True))


def standard_error(values: Floats, overlap: float) -> Any:
    """The standard error of the mean over repeats, which are the last axis."""
    return values.std(axis=-1, ddof=1) * np.sqrt(1 / values.shape[-1] + overlap)


def paired_differences(first: Floats, second: Floats, base_rate: Floats) -> Floats:
    """Turn each repeat's log losses into differences whose mean is the log ratio of the mean losses, and whose spread
    is that of the log ratio, by the delta method."""
    first, second = np.clip([first, second], LEAST_LOSS, CEILING * base_rate.mean())
    return np.log(first.mean() / second.mean()) + first / first.mean() - second / second.mean()


def forecast(losses: pd.DataFrame, rows: int, overlap: float) -> pd.DataFrame:
    """For each of the ``MULTIPLES`` of a table's ``rows``: the log loss, and the share by which it would fall.

    ``losses`` has a row for each size, in ascending order, and a column for each repeat. With n₀ the largest size,

        loss(n) = loss(n₀) · (1 − reducible + reducible · (n / n₀)^−exponent)

    A few noisy sizes say little of where a curve levels off, so the priors matter, and they keep the forecast modest.
    Two parameters need no sampler: draws from the prior are weighted by their likelihood. No curve is exactly a power
    law, so the forecast adds a random walk, whose variance grows with the log of the rows.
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
    random_walk = np.cumsum(MISFIT * np.sqrt(strides) * rng.standard_normal((DRAWS, len(targets))), axis=1)
    change = log_curve(targets) + random_walk
    level = np.log(means[-1]) + standard_error(relative[-1], overlap) * rng.standard_t(repeats - 1, (DRAWS, 1))

    def median_and_ends(logarithms: Floats) -> Floats:
        return np.exp(np.quantile(logarithms, [0.5, *ENDS], axis=0, weights=weight, method="inverted_cdf"))

    loss, lower, upper = median_and_ends(level + change[:, 1:])
    gain, most, least = 1 - median_and_ends(change[:, 1:] - change[:, :1])
    losses_ahead = {"rows": targets[1:], "log_loss": loss, "lower": lower, "upper": upper}
    return pd.DataFrame(losses_ahead | {"gain": gain, "gain_lower": least, "gain_upper": most})
