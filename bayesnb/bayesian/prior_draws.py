"""Draws from the priors of ``model``, forwards and in NumPy, for prior predictive checks."""

from typing import Any

import numpy as np

from bayesnb.bayesian.closed_form import bartlett, inverse_wishart
from bayesnb.bayesian.posterior import posterior_of
from bayesnb.bayesian.priors import Conjugate, Hierarchical, Independent, Prior
from bayesnb.core.arrays import Floats, cholesky, diagonal, outer
from bayesnb.core.table import Name
from bayesnb.estimator.fitted import FittedModel
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.families.continuous.gaussian import Gaussian


def prior_densities(model: FittedModel, draws: int, rng: np.random.Generator) -> list[Elliptical]:
    """Draws from the prior of each continuous block; none if the prior is improper."""
    prior, densities = posterior_of(model).prior, []
    observed = {
        column: units
        for block in model.summary.blocks
        if isinstance(block, Gaussian)
        for column, *units in zip(block.columns, *block.units, strict=True)
    }
    for family, columns in model.fit.families:
        if FAMILIES[family].continuous:
            units = prior.units(columns, model.layout.names, *np.array([observed[c] for c in columns]).T)
            shape: dict[str, Any] = {"classes": len(model.classes), "form": model.options.covariance, "draws": draws}
            heavy_tails = FAMILIES[family].needs_rows
            densities.append(draw_prior(prior, columns, units, heavy_tails=heavy_tails, rng=rng, **shape))
    return [density for density in densities if density is not None]


def draw_prior(
    prior: Prior,
    columns: tuple[Name, ...],
    units: tuple[Floats, Floats],
    *,
    classes: int,
    form: str,
    heavy_tails: bool,
    draws: int,
    rng: np.random.Generator,
) -> Elliptical | None:
    """The class densities of one continuous block, or ``None`` under an improper prior."""
    d = len(columns)
    blocks, b = (d, 1) if form == "diagonal" else (1, d)
    shape = (draws, 1 if form == "tied" else classes, blocks)
    noise = rng.standard_normal((draws, classes, blocks, b))

    def log_normal(median: float, sd: float) -> Floats:
        return rng.lognormal(np.log(median), sd, (draws, 1, 1))

    if isinstance(prior, Independent):
        mean = prior.mean_sd * noise
        covariance = _lkj(np.full(shape, prior.concentration), b, rng)
        covariance *= outer(rng.lognormal(0.0, prior.scale_sd, (*shape, b)))
    elif isinstance(prior, Conjugate):
        rows = prior.covariance_rows
        covariance = inverse_wishart(np.full(shape, b + 1 + rows), rows * np.eye(b), rng)
        mean = (cholesky(covariance) @ noise[..., None])[..., 0] / np.sqrt(prior.mean_rows)
    elif isinstance(prior, Hierarchical):
        mean = log_normal(prior.mean_sd, prior.doubt)[..., None] * noise
        covariance = _lkj(0.5 + log_normal(prior.concentration * b, 1.5 * prior.doubt), b, rng)
        covariance = covariance * outer(rng.lognormal(np.log(prior.scale), 0.7 * prior.doubt, (draws, 1, blocks, b)))
        if prior.separation is not None:
            along = (cholesky(covariance) @ rng.standard_normal((*noise.shape, 1)))[..., 0]
            mean += log_normal(prior.separation, prior.doubt)[..., None] * along
        if form != "tied":
            df = b + 1 + log_normal(prior.pooling * (b + 1), 1.5 * prior.doubt)
            scatter = df[..., None, None] * covariance
            if heavy_tails:
                log_size = rng.standard_normal((draws, classes)) / np.sqrt(rng.chisquare(3, (draws, 1)) / 3)
                log_size = prior.size_sd * (log_size - log_size.mean(axis=1, keepdims=True))
                scatter = scatter * np.exp(log_size)[..., None, None, None]
            covariance = inverse_wishart(np.broadcast_to(df, shape), scatter, rng)
    else:
        return None
    tails = 1 + log_normal(7.0, 1.0)[:, 0] * rng.lognormal(0.0, 0.5, (draws, classes)) if heavy_tails else None
    centre, spread = units
    return Elliptical.of(columns, centre + spread * mean.reshape(draws, classes, d), covariance, spread, tails)


def _lkj(concentration: Floats, b: int, rng: np.random.Generator) -> Floats:
    """LKJ(η) is the correlation matrix of a Wishart with b − 1 + 2η degrees of freedom."""
    root = bartlett(b - 1 + 2 * concentration, b, rng)
    wishart = root.mT @ root
    return wishart / outer(np.sqrt(diagonal(wishart)))
