"""Each training row's class probabilities had it been left out, from one fit, by importance sampling.

The posterior without row i is the posterior divided by that row's whole contribution, the joint p(xᵢ, yᵢ | θ),
so the weights come from the joint. What is scored is the conditional p(y | xᵢ). Weighting by the conditional
instead, as for a regression, would leave xᵢ's pull on its class in the fit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesnb.arrays import Floats, Integers
from bayesnb.bayesian import BayesianClassifier
from bayesnb.comparison.dataset import Dataset, at_most
from bayesnb.comparison.scoring import row_scores
from bayesnb.predictive import Scores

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
    from arviz_stats.base import array_stats

    predictor = model._predictor()
    if predictor.draws < FEWEST_DRAWS:
        return None
    rows = at_most(np.arange(len(data)), MOST_ROWS, np.random.default_rng(seed))
    data = data.take(rows)

    def without_each_row(scores: Scores) -> tuple[Floats, Floats]:
        joint, codes = scores.log_joint(), data.truth[scores.span]
        own = joint[codes, np.arange(len(codes))]
        # A row of gaps under fixed class weights is equally likely in every draw, and so needs no weights.
        varies = np.isfinite(own).all(axis=1) & (np.ptp(own, axis=1) > 1e-9)
        log_weights, k = np.zeros(own.shape), np.where(np.isfinite(own).all(axis=1), 0.0, np.inf)
        if varies.any():
            log_weights[varies], k[varies] = array_stats.psislw(own[varies])  # It negates a log likelihood itself.
        if model.predictive == "mean":
            joint -= logsumexp(joint, axis=0)
        averaged = logsumexp(joint + log_weights, axis=-1)
        return (averaged - logsumexp(averaged, axis=0)).T, k

    log_probability, k = map(np.concatenate, zip(*predictor.map(data.table, without_each_row), strict=True))
    return LeaveOneOut(rows, data.truth, log_probability, k, min(1 - 1 / np.log10(predictor.draws), 0.7))
