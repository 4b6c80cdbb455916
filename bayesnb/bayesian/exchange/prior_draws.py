"""Class densities drawn from the prior, for prior predictive checks.

Any prior's program can be run forwards. But compiling one takes far longer than drawing from it, so our own priors are
drawn in NumPy. A test holds each equal to its program.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesnb.bayesian.model import SIZE_DF
from bayesnb.bayesian.posteriors.continuous import prior_of_nearly_empty
from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.bayesian.posteriors.wishart import bartlett, draw_inverse_wishart
from bayesnb.bayesian.prior_interface import tail_prior
from bayesnb.bayesian.priors import Conjugate, Hierarchical, Independent, Prior, Shape
from bayesnb.core.arrays import Floats, cholesky, diagonal, outer
from bayesnb.core.table import Name
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.families.continuous.forms import FORMS
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.model.fitted import FittedModel


def prior_densities(model: FittedModel, draws: int, rng: np.random.Generator) -> list[Elliptical]:
    """Draws from the prior of each continuous block; none if it is improper, or lies along estimated directions."""
    prior = posterior_of(model).prior
    names = model.layout.names
    form = form_of(model)
    if not prior.proper or form.find_directions:
        return []
    densities = []
    observed = {
        column: units
        for block in model.summary.blocks
        if isinstance(block, Gaussian)
        for column, *units in zip(block.columns, *block.units, strict=True)
    }
    continuous = [(family, columns) for family, columns in model.fit.families if FAMILIES[family].continuous]
    for position, (family, columns) in enumerate(continuous):
        centre, spread = prior.units(columns, names, *np.array([observed[c] for c in columns]).T)
        own = prior.class_centres(model.classes, columns, names, centre)
        units = (centre if own is None else own, spread)
        is_nearly_empty = family in dict(continuous[:position])
        own_prior, own_form = (prior_of_nearly_empty(prior), FORMS["diagonal"]) if is_nearly_empty else (prior, form)
        sets = (1, len(columns)) if own_form.correlated else (len(columns), 1)
        shape = Shape(len(model.classes), *sets, own_form.tied, FAMILIES[family].needs_rows)
        densities.append(draw_prior(own_prior, columns, units, shape, draws, rng))
    return densities


def draw_prior(
    prior: Prior,
    columns: tuple[Name, ...],
    units: tuple[Floats, Floats],
    shape: Shape,
    draws: int,
    rng: np.random.Generator,
) -> Elliptical:
    """The class densities of one continuous block, whose ``units`` are its centre and spread."""
    centre, spread = units
    mean, covariance = _IN_NUMPY.get(type(prior).program, of_program)(prior, shape, draws, rng)
    tail = tail_prior(shape.classes)
    df = 1 + np.exp(rng.multivariate_normal(*tail, draws)) if shape.heavy_tails else None
    return Elliptical.of(columns, centre + spread * mean.reshape(draws, shape.classes, -1), covariance, spread, df)


def of_program(prior: Prior, shape: Shape, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The program's means and covariances, along a new first axis."""
    from bayesnb.bayesian.nuts.programmed import forward_draws  # Loads JAX.

    return forward_draws(lambda: prior.program(shape), draws, rng)


def _hierarchical(prior: Hierarchical, shape: Shape, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    classes, sets, b = shape.means
    means = (draws, *shape.means)
    learned = {
        name: rng.lognormal(np.log(median), sd, (draws, 1, 1))
        for name, (median, sd) in prior.hyperpriors(b, shape.tied).items()
    }
    scale = rng.lognormal(np.log(prior.scale), prior.scale_sd, (draws, 1, sets, b))
    shared = _draw_lkj(0.5 + learned.get("concentration", np.ones((draws, 1, 1))), b, rng) * outer(scale)
    mean = learned["mean_sd"][..., None] * rng.standard_normal(means)
    if prior.separation:
        mean += learned["separation"][..., None] * _draw_normal(shared, means, rng)
    if shape.tied:
        return mean, shared
    df = np.broadcast_to(b + 1 + learned["pooling"], means[:3])
    size = np.ones((draws, classes))
    if shape.heavy_tails:
        log_size = rng.standard_normal(size.shape) / np.sqrt(rng.chisquare(SIZE_DF, (draws, 1)) / SIZE_DF)
        size = np.exp(prior.size_sd * (log_size - log_size.mean(axis=1, keepdims=True)))
    return mean, draw_inverse_wishart(df, (df * size[..., None])[..., None, None] * shared, rng)


def _independent(prior: Independent, shape: Shape, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    batch = (draws, *shape.covariances)
    mean = prior.mean_sd * rng.standard_normal((draws, *shape.means))
    correlation = _draw_lkj(np.full(batch, prior.concentration), shape.size, rng)
    return mean, correlation * outer(rng.lognormal(0.0, prior.scale_sd, (*batch, shape.size)))


def _conjugate(prior: Conjugate, shape: Shape, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    df, scatter = prior.wishart(shape.size)
    covariance = draw_inverse_wishart(np.full((draws, *shape.covariances), df), scatter, rng)
    return _draw_normal(covariance / prior.mean_rows, (draws, *shape.means), rng), covariance


def _draw_lkj(concentration: Floats, b: int, rng: np.random.Generator) -> Floats:
    """LKJ(η) is the correlation matrix of a Wishart with b − 1 + 2η degrees of freedom."""
    root = bartlett(b - 1 + 2 * concentration, b, rng)
    wishart = root.mT @ root
    return wishart / outer(np.sqrt(diagonal(wishart)))


def _draw_normal(covariance: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Vectors of mean zero, in an array of this ``shape``."""
    return (cholesky(covariance) @ rng.standard_normal((*shape, 1)))[..., 0]


_IN_NUMPY: dict[Any, Callable[..., tuple[Floats, Floats]]] = {
    Hierarchical.program: _hierarchical,
    Independent.program: _independent,
    Conjugate.program: _conjugate,
}
