"""The parts of the weights' prior for one table, each with its log odds.

In the first, no view is right, and all share the evidence. In the second, one model is trusted: the stated one; or, if
the labelled and unlabelled rows look Gaussian together, the linear discriminant of them all. Unlabelled rows hurt a
wrong model, so elsewhere their views are all but switched off, except in a third part, which the held-out rows must
favour.
"""

from dataclasses import replace

import numpy as np

from bayesnb.bayesian.pooling.evidence import HeldOutEvidence
from bayesnb.bayesian.pooling.held_out_views import with_unlabelled
from bayesnb.bayesian.pooling.trust import doubt, log_odds_of_shapes
from bayesnb.bayesian.pooling.views import GAUSSIAN_SEMI_SUPERVISED, SEMI_SUPERVISED, VIEWS
from bayesnb.bayesian.pooling.weights import WeightPosterior

# Chosen so that unlabelled rows cost the suite of real tables nothing, and help simulated Gaussian classes.
_SWITCHED_OFF = 0.01  # What is left of a view's share.
_ODDS_OF_HELP = -1.5  # The log odds of the third part.


def prior_mixture(evidence: HeldOutEvidence, names: list[str]) -> list[tuple[float, WeightPosterior]]:
    """For the views with these ``names``."""
    rows, kinds = evidence.folded, VIEWS | SEMI_SUPERVISED
    share = np.array([kinds[name].share if name in kinds else 1.0 for name in names])
    everything = WeightPosterior(
        np.array([evidence.of_all[name] for name in names]), rows.codes, rows.importance, share
    )
    sharing = replace(everything, share=np.where(np.isin(names, list(SEMI_SUPERVISED)), _SWITCHED_OFF * share, share))
    odds = evidence.odds_of_gaussian - doubt(len(rows.columns), rows.weight.sum())
    trusting = odds, replace(sharing, trusted=tuple(range(len(evidence.of_blocks))))
    if GAUSSIAN_SEMI_SUPERVISED not in names:
        return [(0.0, sharing), trusting]
    if (odds := _odds_of_gaussian_together(evidence)) > 0:
        trusting = odds, replace(everything, trusted=(names.index(GAUSSIAN_SEMI_SUPERVISED),))
    return [(0.0, sharing), trusting, (_ODDS_OF_HELP, everything)]


def _odds_of_gaussian_together(evidence: HeldOutEvidence) -> float:
    assert evidence.unlabelled
    assert evidence.learner.unlabelled
    rows, once = evidence.folded, evidence.folded.distinct
    labelled = {name: values[once] for name, values in rows.columns.items()}
    columns = with_unlabelled(labelled, evidence.unlabelled, evidence.layout)
    codes = np.append(rows.codes[once], evidence.learner.unlabelled.guessed())
    return log_odds_of_shapes(evidence.layout, columns, codes) - doubt(len(columns), len(codes))
