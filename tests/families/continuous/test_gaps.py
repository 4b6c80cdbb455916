"""Conditioning against the textbook formulas in the covariance, and every route to a marginal against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesnb.families.continuous import distances, gaps
from bayesnb.families.continuous.elliptical import Elliptical


@pytest.mark.parametrize(("draws", "covariances"), [(1, 2), (3, 2), (3, 1)])
@pytest.mark.parametrize("chunk", [200, 1 << 20])
def test_shared_and_single_patterns_of_every_width(monkeypatch, draws, covariances, chunk):
    monkeypatch.setattr(gaps, "_CHUNK", chunk)
    monkeypatch.setattr(gaps, "_SHARING", 10)
    monkeypatch.setattr(distances, "_GRADIENTS", chunk)
    rng, d = np.random.default_rng(0), 7
    mean, root = rng.normal(size=(draws, 2, d)), rng.normal(size=(draws, covariances, 1, d, 2 * d))
    covariance = np.broadcast_to((root @ root.mT)[:, :, 0], (draws, 2, d, d))
    missing = rng.random((40, d)) < np.linspace(0, 1, 40)[:, None]
    missing = rng.permutation(np.vstack([missing, np.repeat(missing[[12, 30]], 6, axis=0)]))
    X = np.where(missing, np.nan, rng.normal(size=missing.shape))
    found = Elliptical.of(tuple(range(d)), mean, root @ root.mT, np.ones(d)).log_density(X)
    for k, i, s in np.ndindex(found.shape):
        seen, expected = ~missing[i], 0.0
        if seen.any():
            expected = stats.multivariate_normal(mean[s, k, seen], covariance[s, k][seen][:, seen]).logpdf(X[i, seen])
        assert_allclose(found[k, i, s], expected, atol=1e-10)


@pytest.mark.parametrize("sharing", [1, 1 << 20])
def test_conditioning_equals_regression_on_the_observed_cells(monkeypatch, sharing):
    monkeypatch.setattr(gaps, "_SHARING", sharing)
    rng, d, q = np.random.default_rng(1), 7, 3
    basis, root = np.linalg.qr(rng.normal(size=(d, q))).Q, rng.normal(size=(2, q, 2 * q))
    of_factors = root @ root.mT
    covariance = basis @ (of_factors - np.eye(q)) @ basis.T + np.eye(d)
    missing = np.tile(rng.random((12, d)) < np.linspace(0, 1, 12)[:, None], (3, 1))
    residual, weights = np.where(missing, np.nan, rng.normal(size=(2, 36, d))), rng.random(36)
    dense = gaps.conditioned(residual, np.linalg.inv(covariance), weights)
    factored = gaps.conditioned_on_factors(residual, basis, np.linalg.inv(of_factors))

    scatter = np.zeros((2, d, d))
    for k, i in np.ndindex(2, 36):
        seen, whole = ~missing[i], covariance[k]
        slope = np.linalg.solve(whole[seen][:, seen], whole[seen])
        left = whole - whole[:, seen] @ slope
        scatter[k] += weights[i] * left
        log_determinant = np.linalg.slogdet(whole[seen][:, seen])[1] - np.linalg.slogdet(whole)[1]
        for found in (dense, factored):
            assert_allclose(found.residual[k, i], residual[k, i, seen] @ slope, atol=1e-10)
            assert_allclose(found.log_determinant[k, i], log_determinant, atol=1e-10)
        assert_allclose(dense.variance[k, i], np.diag(left), atol=1e-10)
        hidden = np.trace(np.linalg.solve(of_factors[k], basis.T @ left @ basis))
        assert_allclose(factored.hidden[k, i], hidden, atol=1e-10)
    assert_allclose(dense.scatter, scatter, atol=1e-10)
