"""A fitted model's probabilities of its own training rows, each as if its fold had not been seen."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from bayesnb.bayesian.pooling.evidence import HeldOutEvidence, layout_in_use
from bayesnb.bayesian.pooling.pool import Weighed
from bayesnb.core.arrays import Floats, Mask
from bayesnb.core.errors import silenced
from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.core.threads import single_threaded_blas
from bayesnb.model.fitted import FittedModel
from bayesnb.model.predictor import Predictor
from bayesnb.model.sample import Sample, group_hashes, keys_of, used_columns


def held_out(model: FittedModel, table: Table, labels: Labels, groups: Any = None) -> Floats:
    """(rows, K): log probabilities. With the same ``groups``, the folds are those of the fit.

    The weights are not learned again. A row beyond the bounded sample is too small a part of the stated model's rows
    to matter, and the views never saw it. But both may have seen its group. It is then scored by the views of that
    group's fold, and the stated model's evidence is corrected as it was for the group's rows in the sample.
    """
    names, pool = used_columns(layout_in_use(model)), model.pool_in_use
    with silenced(), single_threaded_blas():
        evidence = HeldOutEvidence.of(model, Sample.of(table, labels, names, groups))
        folded, once = evidence.folded, evidence.folded.distinct
        position = pd.Index(folded.key[once]).get_indexer(keys_of(table, labels, names, groups))
        of_sample = evidence.log_probability(pool.mean_weights() if pool else None)
        found, left = of_sample[once[position]], position < 0
        group = group_hashes(groups, len(table))
        for held in folded.folds if left.any() and folded.group.any() else ():
            predictor = _without(held, pool, evidence) if isinstance(pool, Weighed) else model.predictor()
            flattery = _log_probability(predictor, folded.table.take(held)) - of_sample[held]
            of_groups = pd.DataFrame(np.nan_to_num(flattery)).groupby(folded.group[held]).mean()
            rows = left & np.isin(group, folded.group[held])
            corrected = _log_probability(predictor, table.take(rows)) - of_groups.loc[group[rows]].to_numpy()
            found[rows] = log_softmax(corrected, axis=1)
            left &= ~rows
        if left.any():
            found[left] = _log_probability(model.predictor(), table.take(left))
    return found


def _without(held: Mask, pool: Weighed, evidence: HeldOutEvidence) -> Predictor:
    views, blocks = evidence.learner.views(held), len(pool.bounds)
    kept = [v for v, name in enumerate(pool.names) if v < blocks or name in views]
    of_fold = replace(
        pool,
        coding=evidence.learner.rows.coding,
        views=tuple(views[pool.names[v]] for v in kept[blocks:]),
        weights=pool.weights[kept],
    )
    return of_fold.predictor(evidence.model.stated())


def _log_probability(predictor: Predictor, table: Table) -> Floats:
    return predictor.stack(table, lambda scores: scores.log_probability("mean"))
