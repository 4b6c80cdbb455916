"""The approximation to a hierarchical posterior, given a guess at its hyperparameters. It only sets NUTS's speed."""

from typing import Any, NamedTuple

import numpy as np

from bayesnb.bayesian.nuts import approximation
from bayesnb.bayesian.nuts.approximation import Approximation, Information
from bayesnb.bayesian.nuts.likelihood import Data
from bayesnb.bayesian.nuts.target import HYPERPARAMETER_WIDTH
from bayesnb.bayesian.priors import Hierarchical, degrees_of_freedom
from bayesnb.core.arrays import Floats


class Guess(NamedTuple):
    """What a hierarchical model adds to an ``Approximation``. Entries that it has no use for are ``None``."""

    logs: Any  # (H,): of the hyperparameters, in the order of ``Hierarchical.hyperpriors``;
    prior_mean: Any  # (H,) and
    prior_sd: Any  # (H,): their normal prior;
    mixing: Any  # (H, H): and what takes standard coordinates to departures from them.
    excess: Any  # The mean of ½ log (1 + κ² P / τ²) over the classes' axes.
    log_size: Any  # (K,)
    shared_variance: Any  # (K, B, b): the shared covariance along each class's axes.
    own_share: Any  # (K, B, b): the share of each class's variance that its own rows supply.
    row_columns: Any  # (K,), and
    row_distance: Any  # (K, n): see ``coordinates.row_weights``.
    gaps: Any  # The mean and root of ``coordinates.gaps``.


class _Point(NamedTuple):
    """Values of the model's variables, around which an approximation is made."""

    logs: Floats
    tail: Floats
    log_size: Floats
    shared: Floats
    scatter: Floats
    row_weight: Floats | None


def from_statistics(prior: Hierarchical, data: Data) -> Approximation:
    """Around the hyperparameters' prior medians."""
    classes, _, b = data.shape.means
    logs = np.log([each.median for each in prior.hyperpriors(b, data.shape.tied).values()])
    tail = data.tail
    scatter = data.scatter
    row_weight = None
    if data.rows is not None and not data.has_gaps and not data.shape.tied:
        # The rows' weights start equal. A rough fit's own weights can be far off with few rows.
        row_weight = np.ones(data.rows.frequency.shape)
        tail, _ = degrees_of_freedom.normal(classes)
        scatter = data.unweighted_scatter()
    total = scatter.sum(axis=0, keepdims=True)
    freedom = data.freedom.sum(axis=0, keepdims=True)
    shared = approximation.lkj_mode(total, freedom, prior.concentration * b, prior.scale, prior.doubt)
    return _around(prior, data, _Point(logs, tail, np.zeros(classes), shared, scatter, row_weight))


def from_draws(prior: Hierarchical, data: Data, values: dict[str, Floats]) -> Approximation:
    """Around the means of early draws."""
    mean = {name: drawn.mean(axis=0) for name, drawn in values.items()}
    point = _Point(
        logs=mean["_learned"],
        tail=mean.get("tail", data.tail),
        log_size=mean.get("log_size", np.zeros(data.shape.classes)),
        shared=mean["shared_covariance"],
        scatter=mean.get("_scatter", data.scatter),
        row_weight=mean.get("_row_weight"),
    )
    return _around(prior, data, point)


def tuned_for(names: list[str]) -> Floats:
    """(2, H): picks the concentration and the pooling from the hyperparameters, or zero for one that is absent."""
    return np.array([[name == wanted for name in names] for wanted in ("concentration", "pooling")], dtype=float)


def _around(prior: Hierarchical, data: Data, point: _Point) -> Approximation:
    b = data.shape.size
    count = data.statistics.count
    shared = point.shared
    scatter = point.scatter
    priors = prior.hyperpriors(b, data.shape.tied)
    usual = tuned_for(list(priors)) @ point.logs
    concentrations, poolings = np.exp(usual[:, None, None, None] + approximation.NODES)
    df = b + 1 + np.exp(usual[1])

    own_share = gaps = None
    if data.shape.tied:
        found = approximation.around(data, shared, lkj=(0.5 + concentrations, prior.scale_sd))
        shared_variance = found.variance
    else:
        size = np.exp(point.log_size)[:, None, None, None]
        own = (size * df * shared + scatter) / (df + count)[..., None, None]
        # However far a class's rows spread, they pull on the shared covariance only through the class's own.
        typical = np.sum((df / (df + count))[..., None, None] * shared @ np.linalg.solve(own, scatter), axis=0)
        frame = approximation.frame_of(shared, typical[None], np.sum(df * count / (df + count), axis=0)[None])
        information = _through_classes(count, *approximation.spectrum(frame, scatter / size), b + 1 + poolings)
        tuning = approximation.tuning(frame, information, 0.5 + concentrations, prior.scale_sd)
        axes, variance = approximation.principal(own)
        found = Approximation(point.tail, axes, variance, frame, tuning)
        shared_variance = np.sum(axes * (shared @ axes), axis=-2)
        own_share = np.clip(np.sum(axes * (scatter @ axes), axis=-2) / (variance * (df + count)[..., None]), 0, 1)
        if data.rows is not None and data.fillable:
            gaps = approximation.of_gaps(data.rows, own[:, 0])

    columns = distance = None
    if point.row_weight is not None:
        # A row pulls its class's covariance towards itself, so it tells less of its weight than d columns would.
        columns = data.columns * (1 - b / (df + count[:, 0]))
        tail_df = 1 + np.exp(point.tail)[:, None]
        distance = np.maximum((tail_df + columns[:, None]) / point.row_weight - tail_df, 0.01 * columns[:, None])

    # A log hyperparameter's width is at most three times the sd that the most informative data could leave it.
    information_bound = {
        "mean_sd": 2.0 * data.statistics.mean.size,
        "pooling": b * (b + 1) / 4 * np.sum((count / (count + df)) ** 2),
    }
    mixing = np.diag([min(HYPERPARAMETER_WIDTH, 3 / np.sqrt(information_bound.get(name, 1.0))) for name in priors])
    excess = None
    if prior.separation:
        mixing[1, 0] = mixing[0, 0]  # κ moves with τ.
        excess = np.log1p(np.exp(2 * (point.logs[1] - point.logs[0])) * shared_variance).mean() / 2
    median, sd = np.array(list(priors.values())).T
    guess = Guess(
        logs=point.logs,
        prior_mean=np.log(median),
        prior_sd=sd,
        mixing=mixing,
        excess=excess,
        log_size=point.log_size,
        shared_variance=shared_variance,
        own_share=own_share,
        row_columns=columns,
        row_distance=distance,
        gaps=gaps,
    )
    return found._replace(tail=point.tail, tuning=approximation.coefficients(found.tuning), hierarchy=guess)


def _through_classes(count: Floats, spectrum: Floats, overlap: Floats, df: Floats) -> Information:
    """What rows say of the shared covariance, through class covariances of each of (G, 1, 1) degrees of freedom.
    Each class's scatter has this ``spectrum`` in the frame, and its eigenvectors this ``overlap`` with the frame's."""
    count = np.maximum(count - 1, 0.0)
    own = np.einsum("kcij,gkcj->gkci", overlap, spectrum / (df[..., None] + spectrum))  # The rows' share.
    total = (df + count)[..., None]
    curvature = np.einsum("gkci,gkcj->gcij", total * (1 - own), own)
    rows = np.sum(df * count / (df + count), axis=1)
    return Information(rows, curvature, np.sum(total * own - count[..., None], axis=1))
