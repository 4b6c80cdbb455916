"""The posterior of a block whose form finds directions in it.

Along the directions, the classes have the prior's own model of a full covariance. While that is small, its posterior
is drawn as any block's is. A large one has many rows behind it, and is taken in closed form. The directions and each
column's noise are estimates, and are not drawn.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from bayesnb.bayesian.posteriors.block import Block, Effort
from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.bayesian.posteriors.continuous import with_block
from bayesnb.bayesian.posteriors.posterior import Continuous, Posterior
from bayesnb.bayesian.posteriors.projected import Projected
from bayesnb.bayesian.posteriors.rowwise import Rowwise
from bayesnb.bayesian.priors import Hierarchical, Prior
from bayesnb.bayesian.priors.interface import Conjugacy
from bayesnb.core.arrays import Floats, outer
from bayesnb.families.continuous.directions import Directions, mean_rows
from bayesnb.families.continuous.factored import Factored
from bayesnb.families.continuous.gaussian import Gaussian

MOST_HELD = 2_500  # Classes × factors², in a posterior whose draws are held.


def with_factors(
    block: Block, directions: Directions, effort: Effort, seed: int, whole: Callable[[Continuous], Posterior]
) -> Posterior:
    """The ``whole`` posterior with this block in it."""
    classes, draws = len(block.classes), effort.chains * effort.draws
    inner, exact = _along(block, directions), None
    if classes * len(inner.centre) ** 2 > MOST_HELD and not (exact := _closed_form(inner, directions, draws, seed)):
        fewer = block.family.directions(max(int(np.sqrt(MOST_HELD / classes)), 1))
        assert fewer is not None
        inner, directions = _along(block, fewer), fewer

    def lifted(part: Any, leading: Any = None) -> Posterior:
        noise = np.random.default_rng([seed, 1]).standard_normal((classes, draws))
        part = part.compact()
        density = _density(block, directions, part, leading or part.density, noise)
        return whole(Projected(block.family.form, part, density))

    if exact is None:
        return with_block(inner, effort, seed, lifted)
    return lifted(exact, Rowwise.of(exact, directions.freedom if block.prior.adaptive else np.inf))


def quick_predictive(family: Gaussian, classes: NDArray[Any], counts: Floats, prior: Prior) -> Factored | None:
    """The predictive density in closed form, whatever the block's size: what cross-validation can afford to fit again.
    ``None`` if the form has no directions. Heavy tails, and a prior with no closed form, give way to the default's."""
    if (directions := family.directions()) is None:
        return None
    block = Block(family, classes, counts, prior, *family.units)
    inner = _along(block, directions)
    inner = replace(inner, family=replace(inner.family, rows=None))
    exact = _closed_form(inner, directions) or _closed_form(replace(inner, prior=Hierarchical()), directions)
    assert exact is not None
    return _density(block, directions, exact, exact.integrated, np.zeros((len(classes), 1)))


def _density(block: Block, directions: Directions, part: Any, leading: Any, noise: Floats) -> Factored:
    if not np.isfinite(covariance := part.described.covariances()).all():  # Jeffreys' prior, with few rows.
        covariance = part.integrated.covariances()
    unit = block.family.units[1] * directions.unit
    frame = (block.family.columns, block.family.units[0] + unit * directions.rest, unit, directions.basis)
    error = np.sqrt(directions.doubt)[:, None] * noise
    return Factored(*frame, leading, part.described.means(), covariance, error, directions.slope, directions.freedom)


def _whitened(block: Block, directions: Directions, points: Floats) -> Floats:
    centre, spread = block.family.units
    return (points - centre) / (spread * directions.unit)


def _along(block: Block, directions: Directions) -> Block:
    """The factors as a block of their own. A prior's stated centres and spreads are carried over to them."""
    family, basis = block.family.along(directions), directions.basis
    centre, spread = family.units
    if block.prior.centre is not None:
        centre = _whitened(block, directions, block.centre) @ basis
    if block.prior.spread is not None:
        spread = np.sqrt((block.spread / (block.family.units[1] * directions.unit)) ** 2 @ basis**2)
    own = None if block.class_centres is None else _whitened(block, directions, block.class_centres) @ basis
    spread = np.where(spread > 0, spread, np.sqrt(directions.variance))
    return replace(block, family=family, centre=centre, spread=spread, class_centres=own)


def _closed_form(block: Block, directions: Directions, draws: int = 1, seed: int = 0) -> NormalInverseWishart | None:
    if block.rows is not None:
        return None
    moments, prior = block.moments, block.prior
    if prior.adaptive:
        exact: Conjugacy | None = _pooled(block, directions.variance / block.spread**2)
    else:
        prior.require_rows(block.classes, block.family.marginal.count, block.shape)
        exact = prior.closed_form(moments, moments.scatter + moments.count[..., None, None] * block.floor, block.shape)
    return exact and NormalInverseWishart(block.family.columns, block.origin, block.spread, *exact, draws, seed)


def _pooled(block: Block, variance: Floats) -> Conjugacy:
    """The hierarchical model, Σₖ ~ InverseWishart(ν, ν P) and μₖ ~ Normal(0, κ² Σₖ), with P at its estimate,
    diag(``variance``), κ by its moments, and ν at its posterior mode."""
    count, mean, scatter = (part[:, 0] for part in vars(block.moments).values())
    q, freedom = len(variance), np.maximum(count - 1, 0)[:, None]
    lengths = np.linalg.eigvalsh(scatter / outer(np.sqrt(variance)))
    median, sd = block.prior.hyperpriors(q, tied=False)["pooling"]  # type: ignore[attr-defined]

    def loss(log_pooling: float) -> float:
        df = q + 1 + np.exp(log_pooling)
        gammas = gammaln((df + freedom - np.arange(q)) / 2) - gammaln((df - np.arange(q)) / 2)
        evidence = gammas - freedom / 2 * np.log(df) - (df + freedom) / 2 * np.log1p(lengths / df)
        return float(((log_pooling - np.log(median)) / sd) ** 2 / 2 - evidence.sum())

    pooling = np.exp(minimize_scalar(loss, bounds=np.log(median) + np.array([-6, 6]) * sd, method="bounded").x)
    df, worth = q + 1 + pooling, mean_rows(mean / np.sqrt(variance), count, q)
    rows = count + worth
    location = mean * (count / rows)[:, None]
    scatter = scatter + df * np.diag(variance) + (worth * count / rows)[:, None, None] * outer(mean)
    return Conjugacy(location[:, None], rows[:, None], (df + count)[:, None], scatter[:, None], (worth, pooling))
