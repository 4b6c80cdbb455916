"""The posterior of ``bayesian/model.py`` under the hierarchical prior, as a density that is quick to sample.

Each class's covariance is conjugate, so it is integrated out, and drawn exactly afterwards. That needs complete
Gaussian rows. So a Student-t row is written as a Gaussian one whose precision has a random weight, and gaps are
sampled. Where gaps cannot be sampled, the covariances are sampled instead.

``HierarchicalTarget`` is the density. The rest makes a rough approximation to the posterior, from which the sampler's
coordinates are chosen. The approximation affects the speed of NUTS, and not its results.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesnb.bayesian.model import SIZE_DF, Hierarchical
from bayesnb.bayesian.nuts import approximation, coordinates, densities
from bayesnb.bayesian.nuts.approximation import Approximation, Information, interpolated
from bayesnb.bayesian.nuts.likelihood import Data
from bayesnb.bayesian.nuts.target import HYPERPARAMETER_WIDTH, ParameterShapes, Reparameterised, Trace
from bayesnb.bayesian.prior_interface import tail_prior
from bayesnb.core.arrays import Floats

_SIZE_WIDTH = 0.1  # A first guess at the posterior sd of a class's log size. Warm-up corrects it.


class Guess(NamedTuple):
    """What a hierarchical model adds to an ``Approximation``. Entries that it has no use for are ``None``."""

    logs: Any  # (H,): the logarithms of the hyperparameters, in the order of ``Hierarchical.hyperpriors``.
    prior_mean: Any  # (H,): the mean of their normal prior.
    prior_sd: Any  # (H,): its standard deviation.
    mixing: Any  # (H, H): takes standard coordinates to departures from ``logs``.
    excess: Any  # The mean of ½ log (1 + κ² P / τ²) over the classes' axes.
    log_size: Any  # (K,)
    shared_variance: Any  # (K, B, b): the shared covariance along each class's axes.
    own_share: Any  # (K, B, b): the share of each class's variance that its own rows supply.
    row_columns: Any  # (K,): see ``coordinates.row_weights``.
    row_distance: Any  # (K, n): see ``coordinates.row_weights``.
    gaps: Any  # The mean and root of ``coordinates.gaps``.


@jax.tree_util.register_dataclass
class HierarchicalTarget(Reparameterised):
    provisional = True

    @staticmethod
    def approximate(prior: Hierarchical, data: Data) -> Approximation:
        return _from_statistics(prior, data)

    def refined(self, values: dict[str, Floats]) -> Self:
        return replace(self, approximation=_from_draws(self.prior, self.data, values))

    @property
    def guess(self) -> Guess:
        return self.approximation.hierarchy

    def own_shapes(self) -> ParameterShapes:
        shape = self.data.shape
        rows = self.data.rows
        learned: dict[str, tuple[int, ...]] = {"learned": (len(self.prior.hyperpriors(shape.size, shape.tied)),)}
        if shape.heavy_tails and not shape.tied:
            learned["log_size"] = (shape.classes - 1,)
        shapes = ParameterShapes(learned, others={"mean": shape.means}).with_lkj((1, shape.sets), shape.size)
        if shape.tied or rows is None:
            return shapes
        if self.data.fillable and rows.gaps is not None:
            return replace(shapes, others=shapes.others | {"gaps": rows.gaps.real.shape})
        if self.data.has_gaps:
            return shapes.with_wishart(shape.covariances, shape.size)
        return replace(shapes, others=shapes.others | {"row_weight": rows.frequency.shape})

    def model(self, trace: Trace) -> None:
        prior = self.prior
        shape = self.data.shape
        learned, tuning = self._hyperparameters(trace)
        eta = 0.5 + learned.get("concentration", 0.5)
        trace.values |= learned | ({"concentration": eta} if shape.size > 1 else {})
        shared, lkj_density = trace.lkj("shared_", tuning, eta, prior.scale, prior.scale_sd)
        trace.factor(lkj_density)

        tau, kappa = learned["mean_sd"], learned.get("separation", 0.0)
        mean_sd = jnp.sqrt(tau**2 + kappa**2 * self.guess.shared_variance)  # About the prior's, along a class's axes.
        if shape.tied:
            mean = trace.mean_given(shared, mean_sd)
            trace.observe(mean, shared)
        else:
            log_size = self._log_sizes(trace)
            wishart = densities.InverseWishart.around(shared, shape.size + 1 + learned["pooling"], log_size)
            if "wishart.diagonal" in trace.u:
                covariance = trace.wishart(wishart.df, wishart.scatter)
                trace.factor(wishart.log_density(covariance))
                mean = trace.mean_given(covariance, mean_sd)
                trace.observe(mean, covariance)
            else:
                assert self.approximation.frame is not None
                of_shared = (shared.log_det - self.approximation.frame.log_det) / shape.size
                log_growth = (log_size - self.guess.log_size)[:, None] + of_shared
                mean = self._collapsed(trace, wishart, log_growth, mean_sd)
        trace.factor(densities.centred_normal(mean, tau**2 * np.eye(shape.size) + kappa**2 * shared.matrix))

    def _hyperparameters(self, trace: Trace) -> tuple[dict[str, Array], Array]:
        """The hyperparameters, and the tuning of the shared covariance's coordinates for those values."""
        guess = self.guess
        names = list(self.prior.hyperpriors(self.data.shape.size, self.data.shape.tied))
        offset = jnp.sum(guess.mixing * trace.u["learned"], axis=-1)
        logs = guess.logs + offset
        if "separation" in names:
            # The class means determine τ² + κ² P far better than either term, so the posterior of τ and κ is narrow and
            # curved. It is nearly normal in that sum and in κ / τ, so those are the coordinates.
            excess = jnp.log1p(jnp.exp(2 * (logs[1] - logs[0])) * guess.shared_variance).mean() / 2
            logs += (np.arange(len(names)) < 2) * (guess.excess - excess)
        log_prior = densities.normal(logs, guess.prior_mean, guess.prior_sd)
        trace.record("_learned", logs, log_prior)
        trace.values |= {f"log_prior.{name}": term for name, term in zip(names, log_prior - logs, strict=True)}
        tuning = interpolated(self.approximation.tuning, jnp.sum(_tuned_for(names) * offset, axis=-1))
        return dict(zip(names, jnp.exp(logs), strict=True)), tuning

    def _log_sizes(self, trace: Trace) -> Any:
        if not self.data.shape.heavy_tails:
            return np.zeros(self.data.shape.classes)
        log_size = self.guess.log_size + _SIZE_WIDTH * coordinates.zero_sum(trace.u["log_size"])
        trace.values["log_size"] = log_size
        trace.log_prior("log_size", densities.zero_sum_student_t(log_size, SIZE_DF, self.prior.size_sd))
        return log_size

    def _collapsed(self, trace: Trace, wishart: densities.InverseWishart, log_growth: Array, mean_sd: Array) -> Array:
        """The means, and the likelihood with the covariances integrated out. ``log_growth`` (K, B) is how much larger
        each class's prior covariance is than the approximation's."""
        data = self.data
        guess = self.guess
        row_weight = gaps = None
        shift: Any = np.zeros(data.shape.classes)
        if data.shape.heavy_tails:
            row_weight, shift = self._row_weights(trace, wishart.df, log_growth.mean(axis=1))
        if data.fillable and data.rows is not None and data.rows.gaps is not None:
            gaps = trace.record("_gaps", *coordinates.gaps(trace.u["gaps"], data.rows.gaps.real, *guess.gaps))
        moments = data.moments(row_weight, gaps)
        if data.rows is not None:
            trace.values["_scatter"] = moments.scatter

        # With Σ integrated out, a class's mean is Student-t, and this is about its scale along the class's axes.
        b = data.shape.size
        df = wishart.df
        axes = self.approximation.axes
        usual_df = b + 1 + jnp.exp(guess.logs[-1])
        borrowed = (1 - guess.own_share) * (df / usual_df * jnp.exp(log_growth))[..., None]
        spread = self.approximation.variance * (borrowed + guess.own_share * jnp.exp(shift)[:, None, None])
        variance = spread * ((usual_df + moments.count) / (df + moments.count - b + 1))[..., None]
        noise = jnp.sqrt(variance) * trace.u["mean"]
        mean, log_jacobian = coordinates.class_mean(noise, axes, variance, moments.mean, moments.weight, mean_sd)
        trace.record("mean", mean, log_jacobian + jnp.log(variance).sum() / 2)

        after = wishart.updated(moments, mean)
        trace.values |= {"class_df": after.df, "class_scatter": after.scatter}
        trace.factor(wishart.log_constant - after.log_constant)
        return mean

    def _row_weights(self, trace: Trace, df: Any, log_growth: Array) -> tuple[Array, Array]:
        """The Student-t rows' weights, and how far each class's have been shifted together, in logs.

        The likelihood is unchanged if a class's covariance and all its rows' weights are multiplied by one number. So
        only their two priors determine that number, and the shift is the precision-weighted mean of the two.
        """
        data = self.data
        tail = trace.tail_df
        assert data.rows is not None
        held = data.columns * df / (df + data.statistics.count[:, 0])
        shift = held / (held + tail) * log_growth
        columns, frequency = self.guess.row_columns, data.rows.frequency
        stretch = jnp.sqrt((tail + data.columns) / (tail + held))
        weight, log_jacobian = coordinates.row_weights(
            trace.u["row_weight"], frequency, tail, columns, self.guess.row_distance, shift, stretch
        )
        trace.factor(densities.row_weight(weight, frequency, tail, data.columns, data.weighted))
        return trace.record("_row_weight", weight, log_jacobian), shift


class _Point(NamedTuple):
    """Values of the model's variables, around which an approximation is made."""

    logs: Floats
    tail: Floats
    log_size: Floats
    shared: Floats
    scatter: Floats
    row_weight: Floats | None


def _from_statistics(prior: Hierarchical, data: Data) -> Approximation:
    """The first approximation, with the hyperparameters at their prior medians."""
    classes, _, b = data.shape.means
    logs = np.log([each.median for each in prior.hyperpriors(b, data.shape.tied).values()])
    tail = data.tail
    scatter = data.scatter
    row_weight = None
    if data.rows is not None and not data.has_gaps and not data.shape.tied:
        # The rows' weights start equal. A rough fit's own weights can be far off with few rows.
        row_weight = np.ones(data.rows.frequency.shape)
        tail, _ = tail_prior(classes)
        scatter = data.unweighted_scatter()
    total = scatter.sum(axis=0, keepdims=True)
    freedom = data.freedom.sum(axis=0, keepdims=True)
    shared = approximation.lkj_mode(total, freedom, prior.concentration * b, prior.scale, prior.doubt)
    return _around(prior, data, _Point(logs, tail, np.zeros(classes), shared, scatter, row_weight))


def _from_draws(prior: Hierarchical, data: Data, values: dict[str, Floats]) -> Approximation:
    """A better approximation, with the variables at the means of early draws."""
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


def _tuned_for(names: list[str]) -> Floats:
    """(2, H): picks the concentration and the pooling from the hyperparameters, or zero for one that is absent."""
    return np.array([[name == wanted for name in names] for wanted in ("concentration", "pooling")], dtype=float)


def _around(prior: Hierarchical, data: Data, point: _Point) -> Approximation:
    b = data.shape.size
    count = data.statistics.count
    shared = point.shared
    scatter = point.scatter
    priors = prior.hyperpriors(b, data.shape.tied)
    usual = _tuned_for(list(priors)) @ point.logs
    concentrations, poolings = np.exp(usual[:, None, None, None] + approximation.NODES)
    df = b + 1 + np.exp(usual[1])

    own_share = gaps = None
    if data.shape.tied:
        found = approximation.around(data, shared, lkj=(0.5 + concentrations, prior.scale_sd))
        shared_variance = found.variance
    else:
        size = np.exp(point.log_size)[:, None, None, None]
        own = (size * df * shared + scatter) / (df + count)[..., None, None]
        # A class's rows affect the shared covariance only through the class's own, which bounds their influence.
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
        # A row also helps to estimate its class's covariance, so it says less of its weight than d columns would.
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
    """The rows' information about the shared covariance, for each of (G, 1, 1) values of the classes' ``df``.
    Each class's scatter has this ``spectrum`` in the frame, and its eigenvectors this ``overlap`` with the frame's."""
    count = np.maximum(count - 1, 0.0)
    own = np.einsum("kcij,gkcj->gkci", overlap, spectrum / (df[..., None] + spectrum))  # The rows' share.
    total = (df + count)[..., None]
    curvature = np.einsum("gkci,gkcj->gcij", total * (1 - own), own)
    rows = np.sum(df * count / (df + count), axis=1)
    return Information(rows, curvature, np.sum(total * own - count[..., None], axis=1))
