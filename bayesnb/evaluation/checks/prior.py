"""Two checks of the prior: what rows it predicts, and how far the posterior depends on it.

The second is power scaling (Kallioinen, Paananen, Bürkner and Vehtari, 2023). Raising the prior to a power near 1
reweights the draws, so no refit is needed. ArviZ's diagnostic is how far a parameter's distribution then moves, for
each doubling of the power.

The verdict on the prior is a fact about the fitted model, so it does not depend on the rows that are being assessed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.exchange.prior_draws import prior_densities
from bayesnb.bayesian.exchange.user_draws import UsersOwn
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.core.arrays import Floats, at_most
from bayesnb.estimator.classifier import fitted
from bayesnb.evaluation.checks.leave_one_out import FEWEST_DRAWS
from bayesnb.evaluation.checks.replicates import MOST_FEATURES
from bayesnb.evaluation.dataset import Dataset

MOST_ROWS = 20_000  # Limits the time of the quantiles, and of the likelihood, which needs every row under every draw.

_DRAWS, _ROWS_A_DRAW = 200, 10  # 2,000 rows put ten beyond each end of the 99% range.
_QUANTILES = {"lowest": 0.05, "lower": 0.25, "median": 0.5, "upper": 0.75, "highest": 0.95}
_EXPECTED = [0.005, 0.995]

THRESHOLD = 0.05  # As in the paper.
STRONG = 0.2  # A move of about one posterior standard deviation for each doubling.
SMALL_SHIFT = 0.02  # A change in a probability that shows after rounding.
LARGE_SHIFT = 0.05  # A change in a probability that alters decisions.
_DATA_DECIDE = 0.09  # The likelihood's diagnostic for a normal posterior under a flat prior.
_RARE = 0.02  # A probability or rate below this is set by the prior, since the class has almost no such rows.
_POWERS = (1 / 1.01, 1.01)
_ENTRIES = 40  # Entries of each variable that are checked. More would cost time, and raise the noise threshold.
_SIMULATED_ROWS = 200
# The variables that describe the classes. A hyperparameter is meant to depend on its prior, and acts through these.
_JUDGED = ("mean", "scale", "probability", "rate")


def has_users_draws(model: BayesianClassifier) -> bool:
    """Whether the draws came from the user's own model, whose prior is unknown here."""
    return isinstance(posterior_of(fitted(model)).prior, UsersOwn)


def prior_rows(model: BayesianClassifier, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate the continuous columns from the prior alone. An improper prior, or one on factors, gives none."""
    draws = np.repeat(np.arange(_DRAWS), _ROWS_A_DRAW)
    blocks = []
    for density in prior_densities(fitted(model), _DRAWS, rng):
        columns = tuple(density.columns[j] for j in at_most(len(density.columns), MOST_FEATURES, rng))
        density = density if columns == density.columns else density.marginal(columns)
        rows = density.simulate(np.arange(len(draws)) % len(model.classes_), draws, rng)
        blocks.append(pd.DataFrame(rows, columns=pd.Index(columns, dtype=object)))
    return pd.concat(blocks, axis=1) if blocks else pd.DataFrame()


def check_prior(simulated: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    """The quantiles of each column, under the prior and in each class.

    ``beyond_prior`` is the share of rows outside the prior's central 99%.
    """
    records: list[tuple[Any, ...]] = []
    simulated = simulated.drop(columns=list(filter(data.table.is_private, simulated)))
    if columns := simulated.columns.tolist():
        data = data.sample(MOST_ROWS)
        observed = pd.DataFrame(data.table.numbers(columns), columns=simulated.columns, dtype=float)
        low, high = simulated.quantile(_EXPECTED).to_numpy()
        samples = [("prior", None, simulated)]
        samples += [("observed", data.classes[code], rows) for code, rows in observed.groupby(data.codes)]
        for source, label, rows in samples:
            quantiles = rows.quantile(list(_QUANTILES.values())).to_numpy().T
            beyond = ((rows < low) | (rows > high)).sum() / rows.count()
            records += [(c, source, label, *q, b) for c, q, b in zip(columns, quantiles, beyond, strict=True)]
    numbers = dict.fromkeys([*_QUANTILES, "beyond_prior"], float)
    return pd.DataFrame(records, columns=["feature", "source", "label", *numbers], dtype=object).astype(numbers)


def conflicts(simulated: pd.DataFrame, model: BayesianClassifier) -> pd.Series:
    """For each column, the share of a class's training values outside the prior's central 99%, averaged over classes.

    It is computed from the means and variances that the model keeps, as if each class were normal.
    """
    found = {}
    blocks: Any = fitted(model).summary.blocks
    for block in blocks:
        for j, column in enumerate(block.columns if block.continuous else ()):
            if column in simulated:
                moments = block.marginal
                seen = moments.count[:, j] > 0
                mean, sd = moments.mean[seen, j, 0], np.sqrt(moments.scatter[seen, j, 0, 0] / moments.count[seen, j])
                low, high = simulated[column].quantile(_EXPECTED)
                with np.errstate(divide="ignore"):
                    found[column] = np.mean(ndtr((low - mean) / sd) + ndtr((mean - high) / sd))
    return pd.Series(found, dtype=float)


@dataclass(frozen=True)
class Sensitivity:
    """The results of power scaling.

    Attributes
    ----------
    parameters : each checked entry's diagnostic for the prior and, given the training rows, for the likelihood
    noise : the largest diagnostic that shuffled weights give
        With many parameters, the log prior varies so much that Monte Carlo error alone passes the usual threshold.
    probability_shift : the largest change in a row's class probabilities if the prior's power were doubled
        It is averaged over rows that the model simulates.
    """

    parameters: pd.DataFrame
    noise: float
    probability_shift: float

    @property
    def threshold(self) -> float:
        return max(THRESHOLD, self.noise)

    @property
    def decisive(self) -> pd.DataFrame:
        """The entries that are more sensitive to the prior than a well-determined parameter is to the data.

        A covariance prior always affects the scales, through a power of the determinant that grows with the number of
        columns. So a scale counts only if its diagnostic is extreme.
        """
        table = self.parameters
        usual = max(self.threshold, _DATA_DECIDE)
        limit = np.where(table["variable"].str.endswith("scale"), 4 * max(STRONG, 2 * self.noise), usual)
        return table[table["prior"] > limit]

    @property
    def over_threshold(self) -> int:
        return (self.parameters["prior"] > self.threshold).sum()

    @property
    def outcome(self) -> str:
        """One of "insensitive", "slight" and "sensitive", by the probabilities or the parameters, whichever moves more.

        The parameters are sensitive if a tenth of some variable's entries are ``decisive``.
        """
        decisive, checked = (table["variable"].value_counts() for table in (self.decisive, self.parameters))
        if (decisive / checked).max() >= 0.1 or self.probability_shift >= LARGE_SHIFT:
            return "sensitive"
        return "slight" if self.over_threshold or self.probability_shift >= SMALL_SHIFT else "insensitive"

    def to_dict(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "checked": len(self.parameters),
            "over_threshold": self.over_threshold,
            "threshold": self.threshold,
            "probability_shift": self.probability_shift,
            "worst": self.parameters.head(5),
        }


def power_scale(model: BayesianClassifier, data: Dataset) -> Sensitivity | None:
    """The result is ``None`` if there is no prior to scale, or there are too few draws."""
    stated = fitted(model).stated()
    if has_users_draws(model) or stated.draws < FEWEST_DRAWS:
        return None
    idata = model.idata_
    terms = {name: term.to_numpy().ravel() for name, term in idata.get("log_prior", {}).items()}
    if not terms.keys() - {"class_weight"}:
        return None
    log_prior = sum(terms.values())
    table, draws = _entries(idata["posterior"].to_dataset(), data)
    if not len(table) or not np.ptp(log_prior) > 0:
        return None

    def log_likelihood(scores: Any) -> Floats:
        codes = data.codes[scores.span]
        return scores.log_joint()[codes, np.arange(len(codes))].sum(axis=0)

    def largest_shift(scores: Any) -> Floats:
        """The derivative of a posterior mean in the prior's power is its covariance with the log prior."""
        covariance = softmax(scores.log_joint(), axis=0) @ (log_prior - np.mean(log_prior)) / stated.draws
        return np.log(2) * np.abs(covariance).max(axis=0)

    table = table.assign(prior=_diagnostic(draws, log_prior), likelihood=np.nan)
    if data.trained_on and len(data) <= MOST_ROWS:
        table["likelihood"] = _diagnostic(draws, sum(stated.map(fitted(model).table(data.table), log_likelihood)))
    noise = _diagnostic(draws, np.roll(log_prior, stated.draws // 3)).max()
    simulated = fitted(model).table(model.sample(_SIMULATED_ROWS, data.seed)[0])
    shift = np.concatenate(stated.map(simulated, largest_shift)).mean()
    return Sensitivity(table.sort_values("prior", ascending=False, ignore_index=True), noise, shift)


def _entries(posterior: Any, data: Dataset) -> tuple[pd.DataFrame, Floats]:
    """The names, and the (entries, S) draws, of some entries of each variable that describes the classes."""
    records, draws, rng = [], [], data.rng()
    for name, variable in posterior.data_vars.items():
        kind = name.rpartition("_")[2]
        if kind in _JUDGED and variable.ndim == 4 and "shared" not in name:
            labels, entries = (variable[dim].to_numpy() for dim in variable.dims[2:])
            for flat in at_most(len(labels) * len(entries), _ENTRIES, rng):
                k, j = divmod(flat, len(entries))
                values = variable.variable[:, :, k, j].to_numpy().ravel()
                mean = values.mean()
                is_rare = {"probability": min(mean, 1 - mean), "rate": mean}.get(kind, 1) < _RARE
                if np.ptp(values) > 0 and not is_rare and not data.table.is_private(entries[j]):
                    records.append((f"{name}[{labels[k]}, {entries[j]}]", name))
                    draws.append(values)
    return pd.DataFrame(records, columns=["parameter", "variable"]), np.array(draws)


def _diagnostic(draws: Floats, log_density: Any) -> Floats:
    """ArviZ's diagnostic of (entries, S) draws. Powers this near 1 give weights too even to need Pareto smoothing."""
    from arviz_stats.base import array_stats

    chains = draws[:, None]
    lower, upper = (np.broadcast_to(softmax((power - 1) * log_density), chains.shape) for power in _POWERS)
    return array_stats.power_scale_sense(chains, lower, upper, *_POWERS)
