"""Two classifiers on many tables: the hierarchical model of Corani, Benavoli, Demšar, Mangili and Zaffalon (2017).

    table i's estimate ~ Student-t(Jᵢ − 1, δᵢ, errorᵢ)      its correlated t-test, from ``paired``
    δᵢ ~ Student-t(ν, μ, τ)                                 its true log ratio, and that of a new table
    μ ~ Normal(0, 2)      τ ~ HalfCauchy(0.5)      ν − 1 ~ Gamma(2, 0.1)

A Student-t is a normal whose precision has a gamma distribution. NUTS samples those precisions, with each δᵢ integrated
out and μ standardised by its conditional posterior, so the posterior has no funnel for it to get stuck in.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from jax.scipy.stats import norm
from scipy import stats

from bayesnb.bayesian.convergence import e_bfmi
from bayesnb.bayesian.diagnosis import Diagnosis, Draws, Run, diagnose
from bayesnb.bayesian.nuts.sampler import Sampler
from bayesnb.core.arrays import Floats
from bayesnb.evaluation.study.paired import ENDS, EQUIVALENT, LogRatio, summarised

MEAN_SPREAD = 2.0  # A plug-in fit on few rows can be fifty times worse, which is two standard deviations.
TABLE_SPREAD = 0.5  # Ratios often differ by half from table to table. A smaller scale is overconfident.
TAIL_SHAPE, TAIL_RATE = 2.0, 0.1  # Juárez and Steel (2010): from very heavy tails to nearly normal ones.
CHAINS, WARMUP, DRAWS = 2, 250, 1_000
ATTEMPTS = 4  # Each attempt after the first takes smaller steps, and thins more.
FEWEST_PLACES = 8  # Models are padded to a multiple of this many tables, so that most share one compiled program.
VARIABLES = ("log_ratio", "between_tables", "degrees_of_freedom")  # μ, τ and ν.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Hierarchy:
    """The posterior, as a target for the sampler. Each array has a place for each table; ``used`` is 0 in padding."""

    estimate: Floats
    error: Floats
    error_degrees: Floats
    used: Floats
    coupled = 3
    provisional = False

    @classmethod
    def of(cls, tables: Sequence[LogRatio]) -> "Hierarchy":
        rows = [(table.estimate, table.error, table.degrees_of_freedom, 1.0) for table in tables]
        padding = [(0.0, 1.0, 100.0, 0.0)] * (-len(tables) % FEWEST_PLACES)
        return cls(*np.array(rows + padding).T.copy())

    @property
    def size(self) -> int:
        return 3 + 2 * len(self.used)

    def evaluate(self, position: Array) -> tuple[Array, dict[str, Array]]:
        standard_mean, log_spread, log_tail = position[:3]
        of_tables, of_errors = position[3:].reshape(2, -1)
        spread = TABLE_SPREAD * jnp.exp(log_spread)
        tail = TAIL_SHAPE / TAIL_RATE * jnp.exp(log_tail)
        log_prior = log_spread - jnp.logaddexp(0, 2 * log_spread) + TAIL_SHAPE * log_tail - TAIL_RATE * tail

        table_precision, of_table_precisions = _unit_gamma(of_tables, jnp.where(self.used > 0, 1 + tail, 100.0))
        error_precision, of_error_precisions = _unit_gamma(of_errors, self.error_degrees)
        variance = spread**2 / table_precision + self.error**2 / error_precision

        precision = 1 / MEAN_SPREAD**2 + jnp.sum(self.used / variance)
        mean = jnp.sum(self.used * self.estimate / variance) / precision + standard_mean / jnp.sqrt(precision)
        log_prior += norm.logpdf(mean, 0, MEAN_SPREAD) - jnp.log(precision) / 2  # The last term is the Jacobian.

        log_likelihood = jnp.sum(self.used * norm.logpdf(self.estimate, mean, jnp.sqrt(variance)))
        log_density = log_prior + of_table_precisions + of_error_precisions + log_likelihood
        return log_density, dict(zip(VARIABLES, (mean, spread, 1 + tail), strict=True))

    def refined(self, values: dict[str, Floats]) -> Self:
        return self


def _unit_gamma(position: Array, degrees: Any) -> tuple[Array, Array]:
    """Gamma(ν / 2, ν / 2) variables from nearly standard normal coordinates, and those coordinates' log density."""
    shape = degrees / 2
    log_value = position / jnp.sqrt(shape)
    log_density = (shape - 0.5) * jnp.log(shape) - gammaln(shape) + shape * (log_value - jnp.exp(log_value))
    return jnp.exp(log_value), jnp.sum(log_density)


class Across(NamedTuple):
    """The posterior of one pair of classifiers at one size. Arrays are (chains, draws)."""

    draws: dict[str, Floats]
    sample_stats: dict[str, Any]
    diagnosis: Diagnosis

    def to_dict(self) -> dict[str, float]:
        """The ratio on a typical table, and the probability of each outcome on a new one."""
        mean, spread, degrees = (self.draws[name].ravel() for name in VARIABLES)
        below = stats.t.cdf([[-EQUIVALENT], [EQUIVALENT]], degrees, mean, spread).mean(axis=1)
        return summarised(np.quantile(mean, [0.5, *ENDS]), below)


def across_tables(tables: Sequence[LogRatio], seed: int) -> Across:
    """Sample until the diagnostics pass, or the ``ATTEMPTS`` run out."""
    sampler = Sampler(Hierarchy.of(tables), CHAINS, np.random.default_rng(seed), lambda _: None)
    sampler.warm_up(WARMUP)
    discarded = 0
    for thinning in range(1, ATTEMPTS + 1):
        sampler.energies.clear()
        _, positions, records = zip(*sampler.sample(DRAWS, thinning), strict=True)
        segments = [sampler.values(segment) for segment in positions]
        draws = {name: np.hstack([[chain[name] for chain in segment] for segment in segments]) for name in VARIABLES}
        sample_stats = {name: np.hstack([record[name] for record in records]) for name in records[0]}
        free = {name: Draws(values) for name, values in draws.items()}
        run = Run(discarded, e_bfmi(np.hstack(sampler.energies)))
        diagnosis = diagnose(free, {}, sample_stats, (CHAINS, DRAWS), [run], thinning)
        if diagnosis.ok:
            break
        discarded += diagnosis.divergences
        sampler.step_size *= 0.6
    return Across(draws, sample_stats, diagnosis)
