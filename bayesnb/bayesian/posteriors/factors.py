"""The posterior of a block under a factor covariance.

Along the factors, the classes have the prior's own model of a full covariance. If there are few classes and factors,
its posterior is drawn as any block's is. Otherwise it is taken in closed form. The factors' directions and each
column's noise are estimates, and are not drawn.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from bayesnb.bayesian.diagnosis import Draws
from bayesnb.bayesian.posteriors.block import Effort, StandardisedBlock
from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart, Rowwise
from bayesnb.bayesian.posteriors.continuous import block_posterior, closed_form
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.bayesian.prior_interface import Conjugacy
from bayesnb.bayesian.priors import Hierarchical, Prior, conjugate_posterior
from bayesnb.core import limits
from bayesnb.core.arrays import Floats, outer
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.families.continuous.factored import Factored
from bayesnb.families.continuous.forms import Directions, Form, mean_rows
from bayesnb.families.continuous.gaussian import Gaussian

_OF_EACH_FACTOR = ("mean", "scale", "correlation", "shared_scale", "shared_correlation")


_COPIES = 12  # Numbers for each class and draw, at the measured peak of a fit and a prediction with 10,000 classes.
MOST_HELD = 2_500  # Classes × factors², in a posterior whose draws are held: 80 MB for 4,000 draws.


@saved("Projected")
@dataclass(frozen=True)
class Projected:
    """A block's posterior under a factor covariance. ``inner`` is that of the factors, and ``density`` adds the rest.

    The factors' draws are either ``held`` in memory, or made for each row alone by ``Rowwise``.
    """

    form: Form
    inner: Sampled | NormalInverseWishart
    density: Factored

    @property
    def held(self) -> bool:
        return not isinstance(self.density.leading, Rowwise)

    @cached_property
    def integrated(self) -> Factored:
        assert isinstance(self.inner.integrated, Elliptical)
        return replace(self.density, leading=self.inner.integrated, error=np.zeros((len(self.density.error), 1)))

    @property
    def described(self) -> Factored:
        return self.density

    @property
    def sampled(self) -> Sampled | None:
        return self.inner.sampled

    @property
    def axes(self) -> tuple[Name, ...]:
        return self.density.leading.columns

    @property
    def exact(self) -> tuple[str, ...]:
        return tuple(map(_renamed, self.inner.exact)) if self.held else ("mean", "scale")

    @property
    def log_prior(self) -> dict[str, Floats]:
        return self.inner.log_prior if self.held else {}

    def free(self, shape: tuple[int, int]) -> dict[str, Draws]:
        return {
            _renamed(name): replace(variable, dims=tuple(dim.replace("feature", "factor") for dim in variable.dims))
            for name, variable in (self.inner.free(shape) if self.held else {}).items()
        }


def _renamed(name: str) -> str:
    return f"factor_{name}" if name in _OF_EACH_FACTOR else name


def factor_posterior(block: StandardisedBlock, directions: Directions, effort: Effort, seed: int) -> Projected:
    classes = len(block.classes)
    draws = effort.chains * effort.draws
    limits.require_memory(_COPIES * classes * draws, f"{draws:,} draws for {classes:,} classes", "Ask for fewer draws.")
    noise = np.random.default_rng([seed, 1]).standard_normal((classes, draws))
    inner = _along(block, directions)
    if classes * len(inner.centre) ** 2 > MOST_HELD:
        if exact := _closed_form(inner, directions, draws, seed):
            leading = Rowwise.of(exact, directions.freedom if block.prior.adaptive else np.inf)
            return Projected(block.family.form, exact, _density(block, directions, exact, leading, noise))
        fewer = block.family.directions(max(int(np.sqrt(MOST_HELD / classes)), 1))
        assert fewer is not None
        directions = fewer
        inner = _along(block, directions)
    part = block_posterior(inner, effort, seed)
    return Projected(block.family.form, part, _density(block, directions, part, part.density, noise))


def quick_predictive(family: Gaussian, classes: NDArray[Any], counts: Floats, prior: Prior) -> Factored | None:
    """A predictive density in closed form, which is cheap enough to fit in each fold; ``None`` if the form has no
    factors. Student-t classes are taken as Gaussian, and a prior with no closed form is replaced by the default."""
    directions = family.directions()
    if directions is None:
        return None
    block = StandardisedBlock(family, classes, counts, prior, *family.units)
    inner = _along(block, directions)
    inner = replace(inner, family=replace(inner.family, rows=None))
    exact = _closed_form(inner, directions) or _closed_form(replace(inner, prior=Hierarchical()), directions)
    assert exact is not None
    return _density(block, directions, exact, exact.integrated, np.zeros((len(classes), 1)))


def _density(block: StandardisedBlock, directions: Directions, part: Any, leading: Any, noise: Floats) -> Factored:
    covariance = part.described.covariances()
    if not np.isfinite(covariance).all():  # Jeffreys' prior, with few rows.
        covariance = part.integrated.covariances()
    unit = block.family.units[1] * directions.unit
    frame = (block.family.columns, block.family.units[0] + unit * directions.rest, unit, directions.basis)
    error = np.sqrt(directions.doubt)[:, None] * noise
    remainder = (error, directions.slope, directions.freedom, directions.doubt if directions.doubt.any() else None)
    return Factored(*frame, leading, part.described.means(), covariance, *remainder)


def _whitened(block: StandardisedBlock, directions: Directions, points: Floats) -> Floats:
    centre, spread = block.family.units
    return (points - centre) / (spread * directions.unit)


def _along(block: StandardisedBlock, directions: Directions) -> StandardisedBlock:
    """The factors as a block of their own. A prior's stated centres and spreads are carried over to them."""
    family = block.family.along(directions)
    basis = directions.basis
    centre, spread = family.units
    if block.prior.centre is not None:
        centre = _whitened(block, directions, block.centre) @ basis
    if block.prior.spread is not None:
        spread = np.sqrt((block.spread / (block.family.units[1] * directions.unit)) ** 2 @ basis**2)
    own = None if block.class_centres is None else _whitened(block, directions, block.class_centres) @ basis
    spread = np.where(spread > 0, spread, np.sqrt(directions.variance))
    return replace(block, family=family, centre=centre, spread=spread, class_centres=own)


def _closed_form(
    block: StandardisedBlock, directions: Directions, draws: int = 1, seed: int = 0
) -> NormalInverseWishart | None:
    if block.rows is not None or not isinstance(block.prior, Hierarchical):
        return closed_form(block, draws, seed)
    exact = _empirical_bayes(block, block.prior, directions.variance / block.spread**2)
    return NormalInverseWishart(block.family.columns, block.origin, block.spread, *exact, draws, seed)


def _empirical_bayes(block: StandardisedBlock, prior: Hierarchical, variance: Floats) -> Conjugacy:
    """With its hyperparameters fixed at estimates, the hierarchical prior is conjugate. The shared covariance is
    diag(``variance``), the spread of the means is a moment estimate, and the pooling is at its posterior mode."""
    moments = block.moments
    q = len(variance)
    freedom = np.maximum(moments.count - 1, 0)
    lengths = np.linalg.eigvalsh(moments.scatter[:, 0] / outer(np.sqrt(variance)))
    median, sd = prior.hyperpriors(q, tied=False)["pooling"]

    def loss(log_pooling: float) -> float:
        df = q + 1 + np.exp(log_pooling)
        gammas = gammaln((df + freedom - np.arange(q)) / 2) - gammaln((df - np.arange(q)) / 2)
        evidence = gammas - freedom / 2 * np.log(df) - (df + freedom) / 2 * np.log1p(lengths / df)
        return float(((log_pooling - np.log(median)) / sd) ** 2 / 2 - evidence.sum())

    df = q + 1 + np.exp(minimize_scalar(loss, bounds=np.log(median) + np.array([-6, 6]) * sd, method="bounded").x)
    worth = mean_rows(moments.mean[:, 0] / np.sqrt(variance), moments.count[:, 0], q)
    return conjugate_posterior(moments, moments.scatter + df * np.diag(variance), block.shape, df, worth)
