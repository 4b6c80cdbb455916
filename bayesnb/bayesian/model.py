"""The models that NUTS samples, as NumPyro programs on standardised columns.

A covariance is (G, B, b, b): G classes, or one when tied; B blocks of b columns, which is one block of d
for a full covariance and d blocks of one for a diagonal one. ``prior`` holds the fields of the prior.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from bayesnb.bayesian.distributions import CentredNormal, InverseWishart, LKJCovariance, RowWeight, ZeroSumStudentT
from bayesnb.bayesian.likelihood import Data, integrated_log_likelihood

Fields = dict[str, Any]


def independent(data: Data, prior: Fields) -> None:
    """Every class has its own normal means, log-normal scales and LKJ correlations."""
    class_weights(data, prior)
    mean = numpyro.sample("mean", dist.Normal(0.0, prior["mean_sd"]))
    scale = dist.LogNormal(0.0, prior["scale_sd"])
    covariance = numpyro.sample("covariance", LKJCovariance(prior["concentration"], scale))
    numpyro.factor("rows", data.log_likelihood(mean, covariance, degrees_of_freedom(data)))


def hierarchical(data: Data, prior: Fields) -> None:
    """Classes vary around a shared LKJ covariance. How strongly it is correlated, how closely they follow it,
    and how far apart their means lie are all learned."""
    b, doubt = data.block_size, prior["doubt"]
    class_weights(data, prior)
    df = degrees_of_freedom(data)

    concentration = 1.0
    if b > 1:
        typical = jnp.log(prior["concentration"] * b)
        concentration = 0.5 + numpyro.sample("concentration", dist.LogNormal(typical, 1.5 * doubt))
    scale = dist.LogNormal(jnp.log(prior["scale"]), 0.7 * doubt)
    shared = numpyro.sample("shared_covariance", LKJCovariance(concentration, scale))

    # Class means differ in every direction alike, and also along the directions in which rows vary. Without the
    # second part, correlated columns allow a rival mode in which the means coincide and the covariances swell.
    mean_sd = numpyro.sample("mean_sd", dist.LogNormal(jnp.log(prior["mean_sd"]), doubt))
    between = mean_sd**2 * jnp.eye(b) + jnp.zeros_like(shared.root)
    if "separation" in prior:
        separation = numpyro.sample("separation", dist.LogNormal(jnp.log(prior["separation"]), doubt))
        between += separation**2 * shared.matrix
    mean = numpyro.sample("mean", CentredNormal(between))

    if data.tied:
        numpyro.factor("rows", data.log_likelihood(mean, shared, df))
        return

    pooling = numpyro.sample("pooling", dist.LogNormal(jnp.log(prior["pooling"] * (b + 1)), 1.5 * doubt))
    log_size = jnp.zeros(data.classes)
    if df is not None:
        log_size = numpyro.sample("log_size", ZeroSumStudentT(prior["size_sd"]))
    class_covariance = InverseWishart.around(shared, b + 1 + pooling, log_size)

    if data.has_gaps:
        covariance = numpyro.sample("covariance", class_covariance)
        numpyro.factor("rows", data.log_likelihood(mean, covariance, df))
    else:
        # Each class's covariance is conjugate, so it is integrated out here, and drawn exactly afterwards.
        # A Student-t row is a Gaussian one whose precision is multiplied by a random weight.
        row_weight = None
        if df is not None:
            row_weight = numpyro.sample("row_weight", RowWeight(df, data))
        numpyro.factor("rows", integrated_log_likelihood(data.moments(row_weight), mean, class_covariance))


def conjugate(data: Data, prior: Fields) -> None:
    """Normal-inverse-Wishart, for the likelihoods under which its posterior has no closed form."""
    b, rows = data.block_size, prior["covariance_rows"]
    class_weights(data, prior)
    covariance = numpyro.sample("covariance", InverseWishart.isotropic(b + 1 + rows, rows, b))
    mean = numpyro.sample("mean", covariance.normal(precision=prior["mean_rows"]))
    numpyro.factor("rows", data.log_likelihood(mean, covariance, degrees_of_freedom(data)))


def jeffreys(data: Data, prior: Fields) -> None:
    """Flat on the means, and |Σ|^(−(b + 1) / 2) on each covariance."""
    class_weights(data, prior)
    flat = dist.ImproperUniform(dist.constraints.real, (), ())
    mean = numpyro.sample("mean", flat)
    covariance = numpyro.sample("covariance", InverseWishart.improper())
    numpyro.factor("rows", data.log_likelihood(mean, covariance, degrees_of_freedom(data)))


def class_weights(data: Data, prior: Fields) -> None:
    weight = numpyro.sample("class_weight", dist.Dirichlet(jnp.full(data.classes, prior["class_concentration"])))
    numpyro.factor("labels", data.labels @ jnp.log(weight))


def degrees_of_freedom(data: Data) -> Array | None:
    """Of each Student-t class: 1 + a log-normal with median 7, most of whose variance the classes share."""
    if not data.heavy_tails:
        return None
    log_median, covariance = np.full(data.classes, np.log(7.0)), 1.0 + 0.25 * np.eye(data.classes)
    root = np.linalg.cholesky(covariance)
    tail = dist.MultivariateNormal(log_median, scale_tril=root, validate_args=False)  # Checking compiles for a second.
    return 1 + jnp.exp(numpyro.sample("tail", tail))


MODELS = {model.__name__: model for model in (independent, hierarchical, conjugate, jeffreys)}
