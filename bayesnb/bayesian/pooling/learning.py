"""Cross-validate the stated model and the views within the training rows, and learn the pool from the result."""

import logging
from dataclasses import replace

import numpy as np

from bayesnb.bayesian.pooling.error import ErrorProcess, contrast_variance
from bayesnb.bayesian.pooling.evidence import WORTH_A_THREAD, HeldOutEvidence
from bayesnb.bayesian.pooling.extrapolation import Extrapolation
from bayesnb.bayesian.pooling.pool import BasePool, Pool
from bayesnb.bayesian.pooling.stated import block_names, bounds_of
from bayesnb.bayesian.pooling.views import GAUSSIAN_SEMI_SUPERVISED, SEMI_SUPERVISED, VIEWS
from bayesnb.bayesian.pooling.weights import WeightPosterior, draw_weights
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.core.arrays import Floats, positions
from bayesnb.core.errors import SamplingWarning, silenced, warn
from bayesnb.core.table import Name
from bayesnb.core.threads import single_threaded_blas
from bayesnb.families import FAMILIES
from bayesnb.model.fitted import FittedModel
from bayesnb.model.novel_rows import calibrate
from bayesnb.model.sets import Sets

# The prior of the weights. These were chosen so that simulated Gaussian classes lose under 1% to pooling and gain from
# unlabelled rows, while the suite of real tables loses nothing.
_DOUBT = 6.0  # The log odds of trusting a model fall by this times the ratio of columns to rows.
_SWITCHED_OFF = 0.01  # The factor on the prior share of a view of unlabelled rows, where it is not expected to help.
_ODDS_OF_HELP = -1.5  # The log odds that such views help although the classes are not Gaussian.

# If the stated model is the true one, its own posterior describes most of the error. On simulated Gaussian classes
# these gave the nominal coverage, with about the interval score of that model alone.
_ERROR_IF_TRUSTED = 0.1  # The share of the error process's variance that is then kept.
_INFLATION, _MOST_INFLATION = 5.0, 0.5  # The posterior is widened by this times columns over rows, up to this limit.
_NEGLIGIBLE_TRUST = 0.05  # Below this probability, the posterior's deviations are not worth computing.

# In a wide table the error process sees only some of the columns, and its errors saturate too soon. So they are scaled
# up, by this rate times the columns beyond so many, over the rows, and to twice at most. These were chosen for the
# interval score on the suite's wide tables.
_NARROW, _WIDENING = 50, 4.0

# The error variance of a text's log odds is a constant, plus a share of their own variance. Both were chosen on short
# messages whose labels were drawn from logistic regressions on their words.
_UNREAD, _UNREAD_GROWTH = 2.5, 0.1
_SILENT = 0.05  # If the log odds vary less than this, the text says nothing of the class, and the constant fades.

_STALE = 1.5  # Once the rows have grown by this factor, fitting the views again would be noticeably better.


def cross_validated(model: FittedModel, pooled: bool, rng: np.random.Generator) -> FittedModel:
    """The model with what cross-validation adds: prediction sets, calibrated novelty and, if ``pooled``, a pool."""
    assert model.summary.sample is not None
    with single_threaded_blas():
        evidence = HeldOutEvidence.of(model, model.summary.sample)
        pool = _pool(evidence, rng) if pooled and evidence.of_blocks else None
        rows, shares = evidence.folded, model.stated().weights("joint")
        weights = {"model": None} | ({"pooled": pool.mean_weights()} if pool else {})
        sets = {
            name: Sets.of(np.exp(evidence.log_probability(each)), rows.codes, rows.weight, rows.individual, shares)
            for name, each in weights.items()
        }
        with silenced():
            calibration = calibrate(model, rows.table, rows.codes, rows.weight, rows.fold % 5, rows.individual)
    return replace(model, pool=pool, sets=sets, calibration=calibration, pool_requested=pooled)


def _pool(evidence: HeldOutEvidence, rng: np.random.Generator) -> Pool:
    model, rows = evidence.model, evidence.rows
    if rows.entries.size > WORTH_A_THREAD:
        logging.getLogger("bayesnb").info("Weighing the evidence.")
    names, views = list(evidence.of_all), evidence.views()
    mixture, stated = _prior_mixture(evidence, names), posterior_of(model)
    weights, diagnosis, trusted = draw_weights(mixture, names, stated.shape, rng, stated.standard)
    if not diagnosis.ok:
        warn(f"Sampling diagnostics failed. {diagnosis}", SamplingWarning)
    trust = trusted[0] if trusted[0] > _NEGLIGIBLE_TRUST else 0.0
    inflation = min(_INFLATION * len(rows.coding.numbers) / rows.weight.sum(), _MOST_INFLATION)

    # What a row tells of the error depends on its probabilities under the sample's own class shares.
    mean_weights, counts = dict(zip(names, weights.mean(axis=1), strict=True)), rows.membership.sum(axis=1) + 1
    probability = np.exp(evidence.log_probability(mean_weights, counts))
    widening = 1 + np.clip(_WIDENING * (len(evidence.folded.columns) - _NARROW) / rows.weight.sum(), 0, 1)
    error = ErrorProcess.learn(rows, evidence.folded, probability, weights.shape[1], int(rng.integers(1 << 32)))
    return Pool(
        names=tuple(names),
        bounds=tuple(
            bounds_of(density.encode(evidence.folded.table).astype(np.float64), rows.individual)
            if FAMILIES[family].continuous
            else None
            for (family, _), density in zip(model.fit.families, model.stated().densities, strict=True)
        ),
        coding=rows.coding,
        views=tuple(views[name] for name in names[len(evidence.of_blocks) :]),
        weights=weights,
        rows=float(model.summary.counts.sum()),
        unlabelled_gain=_unlabelled_gain(evidence) if evidence.unlabelled else None,
        diagnosis=diagnosis,
        extrapolation=Extrapolation.of(rows.coding, error.metric),
        error=error,
        error_scale=float(widening * np.sqrt(1 - trust * (1 - _ERROR_IF_TRUSTED))),
        stated_scale=float((1 + inflation) * np.sqrt(trust)),
        unread=_unread(evidence, weights),
    )


def _prior_mixture(evidence: HeldOutEvidence, names: list[str]) -> list[tuple[float, WeightPosterior]]:
    """The components of the prior on the weights of the named views: each one's log odds, and the posterior under it.

    In the first, no view is the true model, and all share the evidence. In the second, one is trusted to be true: the
    stated model, or the discriminant of the labelled and unlabelled rows if they look Gaussian together. Unlabelled
    rows harm a wrong model, so their views otherwise get almost no weight, except in a third component with low odds.
    """
    rows, kinds = evidence.folded, VIEWS | SEMI_SUPERVISED
    share = np.array([kinds[name].share if name in kinds else 1.0 for name in names])
    everything = WeightPosterior(
        np.array([evidence.of_all[name] for name in names]), rows.codes, rows.importance, share
    )
    sharing = replace(everything, share=np.where(np.isin(names, list(SEMI_SUPERVISED)), _SWITCHED_OFF * share, share))
    odds = evidence.log_odds_of_gaussian() - _DOUBT * len(rows.columns) / rows.weight.sum()
    trusting = odds, replace(sharing, trusted=tuple(range(len(evidence.of_blocks))))
    if not evidence.unlabelled or GAUSSIAN_SEMI_SUPERVISED not in names:
        return [(0.0, sharing), trusting]
    all_rows = len(rows.distinct) + len(evidence.unlabelled.weight)
    if (odds := evidence.log_odds_of_gaussian(with_unlabelled=True) - _DOUBT * len(rows.columns) / all_rows) > 0:
        trusting = odds, replace(everything, trusted=(names.index(GAUSSIAN_SEMI_SUPERVISED),))
    return [(0.0, sharing), trusting, (_ODDS_OF_HELP, everything)]


def _unread(evidence: HeldOutEvidence, weights: Floats) -> Floats:
    """For each stated block, the variance of its error if the views read none of its columns, and otherwise zero."""
    read = set(evidence.rows.coding.owner)
    is_unread = [read.isdisjoint(columns) for _, columns in evidence.model.fit.families]
    spread = np.array([contrast_variance(density.T) for density in evidence.of_blocks.values()])
    spread *= weights[: len(spread)].mean(axis=1) ** 2
    return np.where(is_unread, _UNREAD * spread / (spread + _SILENT) + _UNREAD_GROWTH * spread, 0.0)


def _unlabelled_gain(evidence: HeldOutEvidence) -> float:
    """How far the held-out rows' log loss falls when the views of the unlabelled rows join the pool."""

    def log_loss(names: list[str]) -> float:
        mixture = _prior_mixture(evidence, names)
        _, likeliest = max(mixture, key=lambda part: part[0] + part[1].log_mass_by_laplace())
        return likeliest.log_loss

    return log_loss([name for name in evidence.of_all if name not in SEMI_SUPERVISED]) - log_loss(list(evidence.of_all))


def carried_over(earlier: FittedModel, model: FittedModel, pooled: bool) -> FittedModel:
    """The ``model``, with the pool, the sets and the calibration of novelty of an ``earlier`` one.

    This is for a loaded model that is given more rows. A model file holds no rows, so nothing can be cross-validated
    again, and only the stated model learns from the new ones.
    """
    model = replace(model, pool_requested=pooled)
    if not _alike(earlier, model):
        if pooled:
            warn(
                "The new rows bring a class or a kind of column that the pool has not seen, and a model file holds no "
                "rows to learn it again from. From here on the posterior predicts, without pooling. Call fit on the "
                "old and new rows together to pool again."
            )
        return model
    model = replace(model, sets=earlier.sets, calibration=earlier.calibration)
    if not isinstance(pool := earlier.pool, BasePool):
        return replace(model, pool_requested=earlier.pool_requested)
    if pooled and model.summary.counts.sum() > _STALE * pool.rows:
        warn(
            f"Only the posterior has learned from the new rows: the other views rest on the {pool.rows:,.0f} rows "
            "from before the model was saved. Call fit on the old and new rows together to gain from them all."
        )
    blocks = zip(pool.bounds, earlier.fit.families, model.fit.families, strict=True)
    draws = np.arange(np.prod(posterior_of(model).shape))
    pool = replace(
        pool.with_draws(draws % pool.weights.shape[1]),
        names=(*block_names(model), *pool.names[len(pool.bounds) :]),
        bounds=tuple(_extended(bounds, before, now) for bounds, (_, before), (_, now) in blocks),
    )
    return replace(model, pool=pool)


def _alike(earlier: FittedModel, model: FittedModel) -> bool:
    """Whether two models have the same classes, and blocks that correspond. A block may have gained a column that was
    constant before.
    """
    if len(earlier.classes) != len(model.classes) or len(earlier.fit.families) != len(model.fit.families):
        return False
    pairs = zip(earlier.fit.families, model.fit.families, strict=True)
    same_blocks = all(set(before) & set(now) for (_, before), (_, now) in pairs)
    return same_blocks and np.array_equal(earlier.summary.counts > 0, model.summary.counts > 0)


def _extended(bounds: Floats | None, before: tuple[Name, ...], now: tuple[Name, ...]) -> Floats | None:
    """A block's bounds for the columns that it has ``now``. A new column is unbounded."""
    if bounds is None:
        return None
    position = positions(now, before)
    return np.where(position >= 0, bounds[:, position], [[-np.inf], [np.inf]])
