"""What a loaded model keeps when it is given more rows.

A model file holds no rows, so nothing can be cross-validated again. The stated model takes the new rows in, and the
views, their weights, the error, the sets and the calibration of novelty stay as the earlier rows left them.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesnb.bayesian.pooling.held_out_blocks import block_names
from bayesnb.bayesian.pooling.pool import Weighed
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.core.arrays import Floats
from bayesnb.core.errors import warn
from bayesnb.core.table import Name
from bayesnb.model.fitted import FittedModel

_STALE = 1.5  # Times the rows that the views learned from, past which a refit would be noticeably better.


def carried_over(earlier: FittedModel, model: FittedModel, pooled: bool) -> FittedModel:
    """The ``model``, with what cross-validation gave the ``earlier`` one."""
    model = replace(model, pool_requested=pooled)
    if not _alike(earlier, model):
        if pooled:
            warn(
                "The new rows bring a class or a kind of column that the pool has not seen, and a model file holds no "
                "rows to learn it again from. From here on the stated model predicts alone. Call fit on the old and "
                "new rows together to pool again."
            )
        return model
    model = replace(model, sets=earlier.sets, calibration=earlier.calibration)
    if not isinstance(pool := earlier.pool, Weighed):
        return replace(model, pool_requested=earlier.pool_requested)
    if pooled and model.summary.counts.sum() > _STALE * pool.rows:
        warn(
            f"Only the stated model has learned from the new rows: the other views rest on the {pool.rows:,.0f} rows "
            "from before the model was saved. Call fit on the old and new rows together to gain from them all."
        )
    blocks = zip(pool.bounds, earlier.fit.families, model.fit.families, strict=True)
    draws = np.arange(np.prod(posterior_of(model).shape))
    pool = replace(
        pool.with_draws(draws % pool.weights.shape[1]),
        names=(*block_names(model), *pool.names[len(pool.bounds) :]),
        bounds=tuple(_bounds(bounds, before, now) for bounds, (_, before), (_, now) in blocks),
    )
    return replace(model, pool=pool)


def _alike(earlier: FittedModel, model: FittedModel) -> bool:
    """Whether they have the same classes, and blocks that correspond. A block may gain a column that was constant."""
    if len(earlier.classes) != len(model.classes) or len(earlier.fit.families) != len(model.fit.families):
        return False
    pairs = zip(earlier.fit.families, model.fit.families, strict=True)
    same_blocks = all(set(before) & set(now) for (_, before), (_, now) in pairs)
    return same_blocks and np.array_equal(earlier.summary.counts > 0, model.summary.counts > 0)


def _bounds(bounds: Floats | None, before: tuple[Name, ...], now: tuple[Name, ...]) -> Floats | None:
    if bounds is None:
        return None
    position = pd.Index(before, dtype=object).get_indexer(pd.Index(now, dtype=object))
    return np.where(position >= 0, bounds[:, position], [[-np.inf], [np.inf]])
