"""Prior sensitivity by power scaling (Kallioinen, Paananen, Bürkner and Vehtari, 2023).

Raising the prior to a power near 1 reweights the draws, so no refit is needed. ArviZ's diagnostic is how far a
parameter's distribution then moves, for each doubling of the power.

The outcome is a fact about the fitted model, so no part of it reads the rows that the model is checked against.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats
from bayesnb.evaluation import internals
from bayesnb.evaluation.checks.leave_one_out import FEWEST_DRAWS
from bayesnb.evaluation.dataset import Dataset, at_most

THRESHOLD = 0.05  # The paper's.
STRONG = 0.2  # About a posterior standard deviation for each doubling.
SMALL_SHIFT, LARGE_SHIFT = 0.02, 0.05  # Of a probability: one that shows once rounded, and one that changes decisions.
_DATA_DECIDE = 0.09  # The likelihood's diagnostic for a normal posterior that the prior has no part in.
_RARE = 0.02  # The probability of something that a class all but never shows is the prior's, and does no harm.
MOST_ROWS = 20_000  # The likelihood needs a pass over all rows and draws.
_POWERS = (1 / 1.01, 1.01)
_ENTRIES = 40  # Of each variable.
_SIMULATED_ROWS = 200
# What describes the classes. A hyperparameter is meant to lean on its prior, and matters only through these.
_JUDGED = ("mean", "scale", "probability", "rate")


@dataclass(frozen=True)
class Sensitivity:
    """``parameters`` has the diagnostic of each entry checked: for the prior and, given the training rows, for the
    likelihood.

    ``noise`` is the largest that shuffled weights give: with many parameters the log prior varies so much that
    Monte Carlo error alone passes the usual threshold. ``probability_shift`` is the mean, over rows that the model
    simulates, of the largest change in a class probability for a doubling of the prior's power.
    """

    parameters: pd.DataFrame
    noise: float
    probability_shift: float

    @property
    def threshold(self) -> float:
        return max(THRESHOLD, self.noise)

    @property
    def decisive(self) -> pd.DataFrame:
        """The entries that the prior moves by more than the data alone would move them.

        A covariance prior always weighs on the scales, through a power of the determinant that grows with the
        columns. So a scale counts only if the pull is extreme.
        """
        table = self.parameters
        usual = max(self.threshold, _DATA_DECIDE)
        limit = np.where(table["variable"].str.endswith("scale"), 4 * max(STRONG, 2 * self.noise), usual)
        return table[table["prior"] > limit]

    @property
    def outcome(self) -> str:
        """One of "insensitive", "slight" and "sensitive", by the probabilities or the parameters, whichever moves
        more. The parameters are sensitive if a tenth of some variable's entries are ``decisive``."""
        decisive, checked = (table["variable"].value_counts() for table in (self.decisive, self.parameters))
        if (decisive / checked).max() >= 0.1 or self.probability_shift >= LARGE_SHIFT:
            return "sensitive"
        moves = self.parameters["prior"].max() > self.threshold or self.probability_shift >= SMALL_SHIFT
        return "slight" if moves else "insensitive"

    def to_dict(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "checked": len(self.parameters),
            "over_threshold": int((self.parameters["prior"] > self.threshold).sum()),
            "threshold": self.threshold,
            "probability_shift": self.probability_shift,
            "worst": self.parameters.head(5).to_dict("records"),
        }


def power_scale(model: BayesianClassifier, data: Dataset, trained_on: bool, seed: int) -> Sensitivity | None:
    """``None`` where there is no prior to scale, or too few draws. The likelihood needs the training rows."""
    if internals.stated(model).own_draws or internals.stated_draws(model) < FEWEST_DRAWS:
        return None
    idata = model.idata_
    terms = {name: term.to_numpy().ravel() for name, term in idata.get("log_prior", {}).items()}
    if not terms.keys() - {"class_weight"}:
        return None
    log_prior = np.sum(list(terms.values()), axis=0)
    table, draws = _entries(idata["posterior"].to_dataset(), np.random.default_rng(seed))
    if not len(table) or not np.ptp(log_prior) > 0:
        return None

    def log_likelihood(span: slice, log_joint: Floats) -> Floats:
        codes = data.codes[span]
        return log_joint[codes, np.arange(len(codes))].sum(axis=0)

    table["prior"] = _diagnostic(draws, log_prior)
    table["likelihood"] = np.nan
    if trained_on and len(data) <= MOST_ROWS:
        table["likelihood"] = _diagnostic(draws, sum(internals.map_log_joint(model, data.table, log_likelihood)))
    noise = _diagnostic(draws, np.roll(log_prior, len(log_prior) // 3)).max()
    table = table.sort_values("prior", ascending=False, ignore_index=True)
    return Sensitivity(table, float(noise), _probability_shift(model, log_prior, seed))


def _probability_shift(model: BayesianClassifier, log_prior: Floats, seed: int) -> float:
    """The derivative of a posterior mean in the prior's power is its covariance with the log prior."""

    def largest(span: slice, log_joint: Floats) -> Floats:
        covariance = softmax(log_joint, axis=0) @ (log_prior - log_prior.mean()) / len(log_prior)
        return np.log(2) * np.abs(covariance).max(axis=0)

    rows = internals.in_columns_of(model, model.sample(_SIMULATED_ROWS, seed)[0])
    return float(np.concatenate(internals.map_log_joint(model, rows, largest)).mean())


def _entries(posterior: Any, rng: np.random.Generator) -> tuple[pd.DataFrame, Floats]:
    """The names, and the (entries, S) draws, of some entries of each variable that describes the classes."""
    records = []
    draws = []
    for name, variable in posterior.data_vars.items():
        if name.rpartition("_")[2] in _JUDGED and variable.ndim == 4 and "shared" not in name:
            labels, entries = (variable[dim].to_numpy() for dim in variable.dims[2:])
            for flat in at_most(np.arange(len(labels) * len(entries)), _ENTRIES, rng):
                k, j = divmod(flat, len(entries))
                values = variable.variable[:, :, k, j].to_numpy().ravel()
                if np.ptp(values) > 0 and not _rare(name, values.mean()):
                    records.append((f"{name}[{labels[k]}, {entries[j]}]", name))
                    draws.append(values)
    return pd.DataFrame(records, columns=["parameter", "variable"]), np.array(draws)


def _rare(variable: str, mean: float) -> bool:
    if variable.endswith("probability"):
        return min(mean, 1 - mean) < _RARE
    return variable.endswith("rate") and mean < _RARE


def _diagnostic(draws: Floats, log_density: Any) -> Floats:
    """ArviZ's, for (entries, S) draws. Powers this near 1 give weights too even to need Pareto smoothing."""
    from arviz_stats.base import array_stats

    chains = draws[:, None]
    lower, upper = (np.broadcast_to(softmax((power - 1) * log_density), chains.shape) for power in _POWERS)
    return np.asarray(array_stats.power_scale_sense(chains, lower, upper, *_POWERS))
