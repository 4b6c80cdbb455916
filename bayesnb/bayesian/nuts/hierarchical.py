"""The density of ``priors/hierarchical.py``, arranged for NUTS.

Each class's covariance is conjugate, so it is integrated out, and drawn exactly afterwards. To that end a Student-t row
is a Gaussian one whose precision has a random weight, and gaps are sampled. Where they cannot be, the covariances are.
"""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesnb.bayesian.nuts import coordinates, densities, hierarchical_guess
from bayesnb.bayesian.nuts.approximation import Approximation, interpolated
from bayesnb.bayesian.nuts.hierarchical_guess import Guess, tuned_for
from bayesnb.bayesian.nuts.likelihood import Data
from bayesnb.bayesian.nuts.target import ParameterShapes, Reparameterised, Trace
from bayesnb.bayesian.priors.hierarchical import SIZE_DF, Hierarchical
from bayesnb.core.arrays import Floats

_SIZE_WIDTH = 0.1  # A first guess at the posterior sd of a class's log size. Warm-up corrects it.


@jax.tree_util.register_dataclass
class HierarchicalTarget(Reparameterised):
    provisional = True

    @staticmethod
    def approximate(prior: Hierarchical, data: Data) -> Approximation:
        return hierarchical_guess.from_statistics(prior, data)

    def refined(self, values: dict[str, Floats]) -> Self:
        return replace(self, approximation=hierarchical_guess.from_draws(self.prior, self.data, values))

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
        shared, of_correlation = trace.lkj("shared_", tuning, eta, prior.scale, prior.scale_sd)
        trace.factor(of_correlation)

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
        """Their values, and the tuning of the shared covariance's coordinates that suits those."""
        guess = self.guess
        names = list(self.prior.hyperpriors(self.data.shape.size, self.data.shape.tied))
        offset = jnp.sum(guess.mixing * trace.u["learned"], axis=-1)
        logs = guess.logs + offset
        if "separation" in names:
            # Many means fix τ² + κ² P far better than either term. One coordinate is that sum and the other κ / τ,
            # which straightens what would be a narrow, bent ridge.
            excess = jnp.log1p(jnp.exp(2 * (logs[1] - logs[0])) * guess.shared_variance).mean() / 2
            logs += (np.arange(len(names)) < 2) * (guess.excess - excess)
        log_prior = densities.normal(logs, guess.prior_mean, guess.prior_sd)
        trace.record("_learned", logs, log_prior)
        trace.values |= {f"log_prior.{name}": term for name, term in zip(names, log_prior - logs, strict=True)}
        tuning = interpolated(self.approximation.tuning, jnp.sum(tuned_for(names) * offset, axis=-1))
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

        If a class's covariance and all its rows' weights grow together, the rows cannot tell. The weights follow the
        covariance's prior as far as it holds them more tightly than their own prior does, and together they are held
        by those two priors alone.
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
