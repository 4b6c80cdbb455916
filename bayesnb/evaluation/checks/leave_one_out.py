"""Each training row's class probabilities had it been left out, from one fit, by importance sampling.

The posterior without row i is the posterior divided by that row's whole contribution, the joint p(xᵢ, yᵢ | θ),
so the weights come from the joint. What is scored is the conditional p(y | xᵢ). Weighting by the conditional
instead, as for a regression, would leave xᵢ's pull on its class in the fit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats, Integers, log_mean_exp
from bayesnb.evaluation import internals
from bayesnb.evaluation.dataset import Dataset, at_most
from bayesnb.evaluation.scores.scoring import row_scores

MOST_ROWS = 2_000
FEWEST_DRAWS = 100  # Fewer leave no tail to fit a Pareto distribution to.


@dataclass(frozen=True)
class LeaveOneOut:
    """For the training ``rows`` scored: (rows, K) log probabilities, and the Pareto k of each row's weights.

    Where k exceeds ``threshold``, a few draws carry the weight, and the estimate flatters the model.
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
        scores = self.scores
        return {
            "rows": len(self.rows),
            **scores.mean().to_dict(),
            "log_loss_standard_error": scores["log_loss"].sem(),
            "largest_pareto_k": self.pareto_k.max(),
            "pareto_k_threshold": self.threshold,
            "unreliable_rows": self.unreliable,
        }


def leave_one_out(model: BayesianClassifier, data: Dataset, seed: int) -> LeaveOneOut | None:
    """``data`` must be the model's training rows. ``None`` if it has too few draws."""
    draws = internals.stated_draws(model)
    if draws < FEWEST_DRAWS:
        return None
    rows = at_most(np.arange(len(data)), MOST_ROWS, np.random.default_rng(seed))
    data = data.take(rows)

    def on_block(span: slice, log_joint: Floats) -> list[tuple[Floats, float]]:
        pairs = zip(log_joint.swapaxes(0, 1), data.codes[span], strict=True)
        return [_without(joint, code, model.predictive) for joint, code in pairs]

    found = [row for block in internals.map_log_joint(model, data.table, on_block) for row in block]
    log_probability, k = map(np.array, zip(*found, strict=True))
    return LeaveOneOut(rows, data.codes, log_probability, k, min(1 - 1 / np.log10(draws), 0.7))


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
