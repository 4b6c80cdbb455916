"""Each training row's class probabilities had it been left out, from one fit, by importance sampling.

The posterior without row i is the posterior divided by that row's whole contribution, the joint p(xᵢ, yᵢ | θ),
so the weights come from the joint. What is scored is the conditional p(y | xᵢ). Weighting by the conditional
instead, as for a regression, would leave xᵢ in the fit of its class's mean and covariance.

One fit gives all these probabilities, so they are also a cheap way to rank covariance forms and priors.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats, Integers, at_most, log_mean_exp
from bayesnb.core.errors import InputError, SingularClassError, quietly, require_choice
from bayesnb.estimator.classifier import fitted
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.scores import row_scores

MOST_ROWS = 2_000  # Each needs a Pareto fit of its own.
FEWEST_DRAWS = 100  # Fewer leave no tail to fit a Pareto distribution to.
GRID = {"covariance": ["full", "tied", "diagonal"], "prior": ["hierarchical", "independent", "conjugate"]}
_RANKING = ["model", "log_loss", "behind_best", "standard_error", "accuracy", "unreliable_rows", "sampling_ok", "note"]


@dataclass(frozen=True)
class LeaveOneOut:
    """For the training ``rows`` scored: (rows, K) log probabilities, and the Pareto k of each row's weights.

    Where k exceeds ``threshold``, a few draws have most of the weight, and the estimate is too optimistic.
    """

    rows: Integers
    codes: Integers
    log_probability: Floats
    pareto_k: Floats
    threshold: float

    @property
    def scores(self) -> pd.DataFrame:
        return row_scores(self.log_probability, self.codes)

    @property
    def unreliable(self) -> int:
        return int(np.sum(~(self.pareto_k <= self.threshold)))

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.rows),
            **self.scores.mean(),
            "log_loss_standard_error": self.scores["log_loss"].sem(),
            "largest_pareto_k": self.pareto_k.max(),
            "pareto_k_threshold": self.threshold,
            "unreliable_rows": self.unreliable,
        }


def leave_one_out(model: BayesianClassifier, data: Dataset) -> LeaveOneOut | None:
    """``data`` must be the model's training rows. The result is ``None`` if the model has too few draws."""
    stated = fitted(model).stated()
    if stated.draws < FEWEST_DRAWS:
        return None
    rows = at_most(len(data), MOST_ROWS, data.rng())
    data = data.take(rows)

    def on_block(scores: Any) -> list[tuple[Floats, float]]:
        pairs = zip(scores.log_joint().swapaxes(0, 1), data.codes[scores.span], strict=True)
        return [_without(joint, code, model.predictive) for joint, code in pairs]

    found = [row for block in stated.map(fitted(model).table(data.table), on_block) for row in block]
    log_probability, k = map(np.array, zip(*found, strict=True))
    return LeaveOneOut(rows, data.codes, log_probability, k, min(1 - 1 / np.log10(stated.draws), 0.7))


def _without(joint: Floats, code: int, predictive: str) -> tuple[Floats, float]:
    """One row's (K,) log probabilities and Pareto k, from its (K, S) log p(x, y | θ) and its own class."""
    from arviz_stats.base import array_stats

    own = joint[code]
    if not np.isfinite(own).all():  # Its class has a fixed weight of zero.
        log_weights, k = 0.0, np.inf
    elif np.ptp(own) < 1e-9:  # A row of gaps under fixed class weights says nothing of θ.
        log_weights, k = 0.0, 0.0
    else:
        log_weights, k = array_stats.psislw(own)  # It takes a log likelihood, and negates it.
    if predictive == "mean":
        joint = joint - log_mean_exp(joint.T)
    averaged = log_mean_exp(joint + log_weights)
    return averaged - np.logaddexp.reduce(averaged), float(k)


def candidates(setting: Any, model: BayesianClassifier) -> dict[str, BayesianClassifier]:
    """The models that the ``ranking`` setting names, checked before anything is fitted."""
    if setting is False:
        return {}
    grid = GRID if setting is True else setting
    if not isinstance(grid, Mapping) or not all(isinstance(v, list | tuple) and v for v in grid.values()):
        raise InputError(f"ranking must be True, or lists of settings such as {GRID}, not {setting!r}.")
    for name in grid:
        require_choice("A setting to rank", name, model.get_params())
    found = {", ".join(map(str, each.values())): clone(model).set_params(**each) for each in ParameterGrid(dict(grid))}
    for candidate in found.values():
        candidate._check_settings()
        if candidate.chains * candidate.draws < FEWEST_DRAWS:
            raise InputError(f"A ranking by leave-one-out needs {FEWEST_DRAWS} draws or more in all. Raise draws.")
    return found


def rank(models: dict[str, BayesianClassifier], data: Dataset) -> pd.DataFrame:
    """Fit each model to all rows, and list them by leave-one-out log loss, the best first.

    ``standard_error`` is that of ``behind_best``, a difference that is paired by row.
    """
    records: list[dict[str, Any]] = []
    losses = {}
    for name, candidate in models.items():
        try:
            with quietly():
                model = data.fit(candidate)
                found = leave_one_out(model, data.labelled)
        except SingularClassError as error:
            records.append({"model": name, "note": str(error)})
            continue
        assert found is not None
        losses[name] = found.scores["log_loss"]
        records.append({"model": name, "note": "", "sampling_ok": model.diagnose().ok} | found.to_dict())
    behind = pd.DataFrame(losses).sub(min(losses.values(), key=np.mean, default=0.0), axis=0)
    table = pd.DataFrame(records, list(models), _RANKING).assign(behind_best=behind.mean(), standard_error=behind.sem())
    return table.astype({"unreliable_rows": "Int64"}).sort_values("log_loss", ignore_index=True)
