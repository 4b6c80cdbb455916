"""Class densities drawn from the prior, for prior predictive checks."""

import numpy as np

from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.bayesian.priors import Prior, Shape, degrees_of_freedom
from bayesnb.core.arrays import Floats
from bayesnb.core.table import Name
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.model.fitted import FittedModel


def prior_densities(model: FittedModel, draws: int, rng: np.random.Generator) -> list[Elliptical]:
    """Draws from the prior of each continuous block; none if it is improper, or lies along estimated directions."""
    prior, names, densities = posterior_of(model).prior, model.layout.names, []
    if not prior.proper or (form := form_of(model)).find_directions:
        return []
    observed = {
        column: units
        for block in model.summary.blocks
        if isinstance(block, Gaussian)
        for column, *units in zip(block.columns, *block.units, strict=True)
    }
    for family, columns in model.fit.families:
        if FAMILIES[family].continuous:
            centre, spread = prior.units(columns, names, *np.array([observed[c] for c in columns]).T)
            own = prior.class_centres(model.classes, columns, names, centre)
            sets = (1, len(columns)) if form.correlated else (len(columns), 1)
            shape = Shape(len(model.classes), *sets, form.tied, FAMILIES[family].needs_rows)
            densities.append(draw_prior(prior, columns, (centre if own is None else own, spread), shape, draws, rng))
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
    (centre, spread), (mean, covariance) = units, prior.draw(shape, draws, rng)
    tail = degrees_of_freedom.normal(shape.classes)
    df = 1 + np.exp(rng.multivariate_normal(*tail, draws)) if shape.heavy_tails else None
    return Elliptical.of(columns, centre + spread * mean.reshape(draws, shape.classes, -1), covariance, spread, df)
