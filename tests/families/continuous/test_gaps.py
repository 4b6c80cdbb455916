"""Every route to a marginal distance, against SciPy."""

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
