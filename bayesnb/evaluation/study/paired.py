"""Two classifiers on one table at one size: the ratio of their mean log losses, by the correlated t-test.

The ratio is of the means over repeats. A mean of each repeat's ratio would favour an overconfident classifier, which is
a little better on most splits and far worse on a few.

Repeats share rows, so the variance of their mean is not s² / J but s² (1 / J + overlap), where the overlap is the rows
held out over the rows left (Nadeau and Bengio, 2003; Corani and Benavoli, 2015).
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayesnb.core.arrays import Floats

MASS = 0.9  # Of every interval in a study.
ENDS = [(1 - MASS) / 2, (1 + MASS) / 2]
EQUIVALENT = float(np.log(1.02))  # Log losses within 2% of each other are the same in practice.
# A log loss counts as at most so many times the base rate's, and that of a failed fit as just that. All such fits are
# useless alike, and the differences among them would swamp those that matter.
CEILING = 5.0
LEAST_LOSS = 1e-3  # Below it a classifier is as good as perfect, and a ratio would compare rounding errors.
LEAST_ERROR = 1e-3  # Of a log ratio. Two classifiers that predict alike have none, which no model of errors allows.


@dataclass(frozen=True)
class LogRatio:
    """A Student-t posterior: ``estimate`` + ``error`` · t(``degrees_of_freedom``)."""

    estimate: float
    error: float
    degrees_of_freedom: int

    @classmethod
    def of(cls, differences: Floats, overlap: float) -> "LogRatio":
        """From each repeat's paired difference."""
        error = max(float(standard_error(differences, overlap)), LEAST_ERROR)
        return cls(float(differences.mean()), error, len(differences) - 1)

    def to_dict(self) -> dict[str, float]:
        posterior = self.degrees_of_freedom, self.estimate, self.error
        lower, upper = np.exp(stats.t.ppf(ENDS, *posterior))
        below = stats.t.cdf([-EQUIVALENT, EQUIVALENT], *posterior)
        return {"ratio": np.exp(self.estimate), "lower": lower, "upper": upper} | outcomes(*below)


def outcomes(better: float, not_worse: float) -> dict[str, float]:
    return {"better": better, "equivalent": not_worse - better, "worse": 1 - not_worse}


def standard_error(values: Floats, overlap: float) -> Floats:
    """Of the mean over repeats, which are the last axis."""
    return values.std(axis=-1, ddof=1) * np.sqrt(1 / values.shape[-1] + overlap)


def paired_differences(first: Floats, second: Floats, base_rate: Floats) -> Floats:
    """From each repeat's log losses: differences whose mean is the log ratio of the mean losses, and whose spread is
    that ratio's by the delta method."""
    first, second = np.clip([first, second], LEAST_LOSS, CEILING * base_rate.mean())
    return np.log(first.mean() / second.mean()) + first / first.mean() - second / second.mean()
