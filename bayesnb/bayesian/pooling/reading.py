"""What is read from a fitted pool: its weights, their diagnosis, and held-out probabilities of the training rows."""

from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from bayesnb.bayesian.diagnosis import Diagnosis, worst_first
from bayesnb.bayesian.pooling.evidence import HeldOutEvidence
from bayesnb.bayesian.pooling.pool import BasePool
from bayesnb.bayesian.pooling.stated import block_names
from bayesnb.bayesian.pooling.weights import diagnosed
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.core.arrays import Floats, Mask, ratio
from bayesnb.core.errors import silenced
from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.core.threads import single_threaded_blas
from bayesnb.model.fitted import FittedModel
from bayesnb.model.predictor import Predictor
from bayesnb.model.sample import Sample, group_hashes, keys_of


def weights_table(model: FittedModel) -> pd.DataFrame:
    """Each view's posterior mean weight and 90% interval. Without a pool, each stated block has the weight 1."""
    pool = model.pool_in_use
    names = pool.names if pool else block_names(model)
    weights = pool.weights if pool else np.ones((len(names), 1))
    lower, upper = np.quantile(weights, [0.05, 0.95], axis=1)
    return pd.DataFrame({"weight": weights.mean(axis=1), "lower": lower, "upper": upper}, pd.Index(names, name="view"))


def posterior_share(model: FittedModel, table: Table) -> float:
    """The stated model's part in the variance of these rows' pooled log odds: its covariance with them, over that."""
    if (pool := model.pool_in_use) is None:
        return 1.0
    parts = pool.predictor(model.stated()).stack(table, methodcaller("parts"))
    stated, whole = (parts - (len(parts) > 1) * parts.mean(axis=0)).reshape(-1, 2).T
    return float(np.clip(ratio(stated @ whole, whole @ whole), 0, 1))


def diagnosis_of(model: FittedModel) -> Diagnosis:
    """The sampling diagnosis of the stated model's parameters, and of the weights if the pool is in use."""
    posterior, pool = posterior_of(model), model.pool_in_use
    if pool is None:
        return posterior.diagnosis
    stated, weights = posterior.diagnosis, pool.diagnosis or diagnosed(pool.weights, pool.names, posterior.shape)
    if stated.exact:  # Independent draws fail only if they are too few, and then the weights fail too.
        return weights
    return replace(stated, parameters=worst_first(pd.concat([stated.parameters, weights.parameters])))


def with_weights(posterior: Any, model: FittedModel) -> Any:
    """ArviZ's ``posterior`` group, an xarray ``Dataset``, with the variable ``evidence_weight`` added."""
    if model.pool is None:
        return posterior
    weights = model.pool.weights.T.reshape(*posterior_of(model).shape, -1)[:, posterior["draw"].to_numpy()]
    views = np.array(model.pool.names, dtype=object)
    return posterior.assign(evidence_weight=(("chain", "draw", "view"), weights)).assign_coords(view=views)


def out_of_fold(model: FittedModel, table: Table, labels: Labels, groups: Any = None) -> Floats:
    """(rows, K): the log probabilities of the model's own training rows, each from fits without its fold.

    The weights are not learned again.

    In a long table most rows are outside the sample. Such a row is scored by views fitted on the sample, and by the
    stated model as it is, which one row among so many hardly changes. But if the sample holds rows of its group, the
    views are fitted without that group, and the stated model's mean optimism about those rows is subtracted.
    """
    names, pool = list(model.families), model.pool_in_use
    with silenced(), single_threaded_blas():
        evidence = HeldOutEvidence.of(model, Sample.of(table, labels, names, groups))
        folded, once = evidence.folded, evidence.folded.distinct
        position = pd.Index(folded.key[once]).get_indexer(keys_of(table, labels, names, groups))
        of_sample = evidence.log_probability(pool.mean_weights() if pool else None)
        found, left = of_sample[once[position]], position < 0
        group = group_hashes(groups, len(table))
        for held in folded.folds if left.any() and folded.group.any() else ():
            predictor = _refitted(evidence, held)
            optimism = predictor.log_probability(folded.table.take(held)) - of_sample[held]
            of_groups = pd.DataFrame(np.nan_to_num(optimism)).groupby(folded.group[held]).mean()
            rows = left & np.isin(group, folded.group[held])
            corrected = predictor.log_probability(table.take(rows)) - of_groups.loc[group[rows]].to_numpy()
            found[rows] = log_softmax(corrected, axis=1)
            left &= ~rows
        if left.any():
            found[left] = _refitted(evidence, None).log_probability(table.take(left))
    return found


def _refitted(evidence: HeldOutEvidence, held: Mask | None) -> Predictor:
    """The model's predictor, with the views of its pool fitted again on the sample, less any ``held`` rows."""
    if not isinstance(pool := evidence.model.pool_in_use, BasePool):
        return evidence.model.predictor()
    views, blocks = evidence.views(held), len(pool.bounds)
    kept = [v for v, name in enumerate(pool.names) if v < blocks or name in views]
    of_fold = replace(
        pool,
        coding=evidence.rows.coding,
        views=tuple(views[pool.names[v]] for v in kept[blocks:]),
        weights=pool.weights[kept],
    )
    return of_fold.predictor(evidence.model.stated())
