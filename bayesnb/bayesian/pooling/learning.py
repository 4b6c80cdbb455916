"""Cross-validate the stated model and the views within the training rows, and learn from what that shows."""

import logging
from dataclasses import replace

import numpy as np

from bayesnb.bayesian.pooling.error import ErrorProcess, contrast_variance
from bayesnb.bayesian.pooling.evidence import HeldOutEvidence
from bayesnb.bayesian.pooling.held_out_views import WORTH_A_THREAD
from bayesnb.bayesian.pooling.pool import Pool
from bayesnb.bayesian.pooling.prior import prior_mixture
from bayesnb.bayesian.pooling.stand_in import bounds_of
from bayesnb.bayesian.pooling.views import SEMI_SUPERVISED
from bayesnb.bayesian.pooling.weights import draw_weights
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.core.arrays import Floats
from bayesnb.core.errors import SamplingWarning, silenced, warn
from bayesnb.core.threads import single_threaded_blas
from bayesnb.families import FAMILIES
from bayesnb.model.fitted import FittedModel
from bayesnb.model.novel_rows import calibrate
from bayesnb.model.sets import Sets

# Where the stated model is simply right, its posterior has most of the error. On simulated Gaussian classes these gave
# the coverage that is asked for, at about the interval score of that model alone.
_ERROR_IF_TRUSTED = 0.1  # What is left of the error process's variance.
_INFLATION, _MOST_INFLATION = 5.0, 0.5  # Of its deviations, for each column a row: few rows lean on the prior.
_NEGLIGIBLE_TRUST = 0.05  # Below it those deviations are not worth their time.

# The error variance of a text's log odds, and its growth with their own variance. Chosen on short messages whose labels
# were drawn from logistic regressions on their words.
_UNREAD, _UNREAD_GROWTH = 2.5, 0.1
_SILENT = 0.05  # The variance of log odds under which a block seems to say nothing, and its error fades too.


def cross_validated(model: FittedModel, pooled: bool, rng: np.random.Generator) -> FittedModel:
    """The model with what its sample of rows can add: the calibration of sets and of novelty, and if asked a pool."""
    assert model.summary.sample is not None
    with single_threaded_blas():
        evidence = HeldOutEvidence.of(model, model.summary.sample)
        pool = _pool(evidence, rng) if pooled and evidence.of_blocks else None
        sets = {"model": _sets(evidence, None)} | ({"pooled": _sets(evidence, pool)} if pool else {})
        rows = evidence.folded
        with silenced():
            calibration = calibrate(model, rows.table, rows.codes, rows.weight, rows.fold % 5)
    return replace(model, pool=pool, sets=sets, calibration=calibration, pool_requested=pooled)


def _sets(evidence: HeldOutEvidence, pool: Pool | None) -> Sets:
    probability, rows = np.exp(evidence.log_probability(pool.mean_weights() if pool else None)), evidence.folded
    return Sets.of(probability, rows.codes, rows.weight, evidence.model.stated().weights("joint"))


def _pool(evidence: HeldOutEvidence, rng: np.random.Generator) -> Pool:
    model, learner, blocks = evidence.model, evidence.learner, evidence.model.fit.families
    if learner.rows.entries.size > WORTH_A_THREAD:
        logging.getLogger("bayesnb").info("Weighing the evidence.")
    names = list(evidence.of_all)
    drawn = draw_weights(prior_mixture(evidence, names), names, posterior_of(model).shape, rng)
    if not drawn.diagnosis.ok:
        warn(f"Sampling diagnostics failed. {drawn.diagnosis}", SamplingWarning)
    views, coding = learner.views(), learner.rows.coding
    trust = drawn.trust[0] if drawn.trust[0] > _NEGLIGIBLE_TRUST else 0.0
    inflation = min(_INFLATION * len(coding.numbers) / learner.rows.weight.sum(), _MOST_INFLATION)
    return Pool(
        names=tuple(names),
        bounds=_bounds(evidence),
        coding=coding,
        views=tuple(views[name] for name in names[len(blocks) :]),
        weights=drawn.weights,
        rows=float(model.summary.counts.sum()),
        unlabelled_gain=_unlabelled_gain(evidence) if learner.unlabelled else None,
        diagnosis=drawn.diagnosis,
        error=_error(evidence, drawn.weights, int(rng.integers(1 << 32))),
        error_scale=float(np.sqrt(1 - trust * (1 - _ERROR_IF_TRUSTED))),
        stated_scale=float((1 + inflation) * np.sqrt(trust)),
        unread=_unread(evidence, drawn.weights),
    )


def _error(evidence: HeldOutEvidence, weights: Floats, seed: int) -> ErrorProcess:
    """The rows pin it down by their probabilities under the sample's own shares of the classes."""
    rows = evidence.learner.rows
    counts = rows.membership.sum(axis=1) + 1
    mean_weights = dict(zip(evidence.of_all, weights.mean(axis=1), strict=True))
    probability = np.exp(evidence.log_probability(mean_weights, counts / counts.sum()))
    return ErrorProcess.learn(rows, evidence.folded, probability, weights.shape[1], seed)


def _unread(evidence: HeldOutEvidence, weights: Floats) -> Floats:
    """For each block, the variance of its error if the coding has none of its columns, and otherwise zero."""
    read = set(evidence.learner.rows.coding.owner)
    is_unread = [read.isdisjoint(columns) for _, columns in evidence.model.fit.families]
    spread = np.array([contrast_variance(density.T) for density in evidence.of_blocks.values()])
    spread *= weights[: len(spread)].mean(axis=1) ** 2
    return np.where(is_unread, _UNREAD * spread / (spread + _SILENT) + _UNREAD_GROWTH * spread, 0.0)


def _bounds(evidence: HeldOutEvidence) -> tuple[Floats | None, ...]:
    model, table = evidence.model, evidence.folded.table
    return tuple(
        bounds_of(density.encode(table).astype(np.float64)) if FAMILIES[family].continuous else None
        for (family, _), density in zip(model.fit.families, model.stated().densities, strict=True)
    )


def _unlabelled_gain(evidence: HeldOutEvidence) -> float:
    """How far the held-out rows' log loss falls when the views of the unlabelled rows join the pool."""

    def log_loss(names: list[str]) -> float:
        mixture = prior_mixture(evidence, names)
        _, likeliest = max(mixture, key=lambda part: part[0] + part[1].log_mass_by_laplace())
        return likeliest.log_loss

    return log_loss([name for name in evidence.of_all if name not in SEMI_SUPERVISED]) - log_loss(list(evidence.of_all))
