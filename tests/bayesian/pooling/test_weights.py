"""The weights' sampler, against integration on a grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_softmax, softmax

from bayesnb.bayesian.pooling.weights import WeightPosterior, diagnosed, draw_weights


@pytest.mark.parametrize("rows", [10, 300])
def test_draws_have_the_moments_of_the_written_out_posterior(rows):
    rng, y = np.random.default_rng(0), np.arange(rows) % 2
    signal = rng.normal(2 * np.eye(2)[y])
    evidence = np.array([signal, signal + rng.normal(size=signal.shape)])
    hypotheses = [
        (odds, WeightPosterior(evidence, y, np.ones(rows), np.array([1, 3]), trusted))
        for odds, trusted in ((0, ()), (-1, (0,)))
    ]
    drawn, diagnosis, trust = draw_weights(hypotheses, "ab", (4, 1000), rng)

    grid = np.stack(np.meshgrid(*[np.linspace(-10, 4, 170)] * 2), axis=-1).reshape(-1, 2)
    likelihood = log_softmax(np.tensordot(np.exp(grid), evidence, 1), axis=-1)[:, np.arange(rows), y].sum(axis=1)
    shared = stats.multivariate_normal(np.log([0.65 / 4, 0.65 * 3 / 4]), 1.1**2 * np.eye(2) + 0.25**2)
    first = stats.multivariate_normal([0, np.log(0.65 * 3 / 4 / 20)], [0.35**2, 1.1**2 + 0.25**2])
    mass = softmax(likelihood + np.logaddexp(shared.logpdf(grid), first.logpdf(grid) - 1))
    mean = mass @ grid
    sd = np.sqrt(mass @ (grid - mean) ** 2)
    assert_allclose((np.log(drawn).mean(axis=1) - mean) / sd, 0, atol=0.08)
    assert_allclose(np.log(drawn).std(axis=1), sd, rtol=0.08)
    assert diagnosis.ok
    of_first = softmax([first.logpdf(grid) - 1, shared.logpdf(grid)], axis=0)[0]
    assert_allclose(trust, [mass @ of_first, 0], atol=0.02)


def test_a_weight_that_never_moves_fails():
    assert not diagnosed(np.vstack([np.ones(4000), np.random.default_rng(0).random(4000)]), "ab", (4, 1000)).ok


@pytest.mark.parametrize(("signal", "nats"), [(0.5, 0.05), (2.5, 0.05), (6.0, 0.25)])
def test_bands_of_many_classes_keep_the_written_out_likelihood(signal, nats):
    """The last classes are wholly apart, so that the weights stray far from their mode."""
    rng, rows, classes = np.random.default_rng(0), 600, 100
    y = np.arange(rows) % classes
    evidence = signal * rng.normal(signal * np.eye(classes)[y], size=(3, rows, classes))
    posterior = WeightPosterior(evidence, y, np.ones(rows), np.ones(3))
    logs = np.log(draw_weights([(0.0, posterior)], "abc", (4, 50), rng).weights.T)

    likelihood = log_softmax(np.tensordot(np.exp(logs), evidence, 1), axis=-1)[:, np.arange(rows), y].sum(axis=1)
    mean, precision = posterior.prior
    error = (
        posterior.log_density(logs)
        - likelihood
        - stats.multivariate_normal(mean, np.linalg.inv(precision)).logpdf(logs)
    )
    assert np.abs(error).mean() < nats
