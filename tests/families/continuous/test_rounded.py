"""Rounded draws stay the same posterior, and make a small file that predicts as the fit does."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from bayesnb import BayesianClassifier, Jeffreys, load
from bayesnb.bayesian.diagnosis import Draws
from bayesnb.bayesian.exchange.user_draws import as_part
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.estimator.classifier import fitted, holding
from bayesnb.families.continuous.elliptical import RoundedElliptical


@pytest.mark.parametrize("twin", [1, 1e-4])
def test_rounding_is_far_below_the_posterior_spread_however_collinear(gaussian_classes, twin):
    X, y = gaussian_classes(90, 12)
    X[:, 1] = X[:, 0] + twin * X[:, 1]
    model = BayesianClassifier(prior=Jeffreys(floor=0), draws=50, random_state=0).fit(X * np.logspace(-6, 6, 12), y)
    density = fitted(model).stated().densities[0]
    rounded = RoundedElliptical.near(replace(density, correlation=density.correlation.copy()))
    before, after = (each.log_density(X * np.logspace(-6, 6, 12)) for each in (density, rounded))
    assert 0 < np.max(np.std(after - before, axis=-1) / before.std(axis=-1)) < 0.03


def test_a_file_is_small_and_predicts_identically(gaussian_classes, tmp_path):
    X, y = gaussian_classes(300, 40)
    model = BayesianClassifier(prior="conjugate", draws=100, random_state=0).fit(X, y)
    posterior, whole = posterior_of(fitted(model)), 400 * 3 * 40 * 40 * 8
    model.save(tmp_path / "exact.nc")
    assert (tmp_path / "exact.nc").stat().st_size < whole / 8
    assert np.array_equal(load(tmp_path / "exact.nc").predict_interval(X[:9]), model.predict_interval(X[:9]))

    density = posterior.parts[0].density
    shared = Draws(density.correlation[:, 0].reshape(4, 100, 40, 40).copy(), ("feature", "feature_2"))
    part = replace(as_part(density), variables={"shared_correlation": shared}).compact()
    holding(model, replace(fitted(model), fit=replace(posterior, parts=(part,)))).save(tmp_path / "sampled.nc")
    loaded = load(tmp_path / "sampled.nc")
    assert (tmp_path / "sampled.nc").stat().st_size < 4 / 3 * whole / 7
    assert np.array_equal(loaded.predict_interval(X[:9]), model.predict_interval(X[:9]))
    assert loaded.idata_.posterior.equals(model.idata_.posterior)
    with xr.open_datatree(tmp_path / "sampled.nc") as tree:
        for name in ("class_weight", "mean", "scale"):
            assert_allclose(tree.posterior[name], model.idata_.posterior[name], rtol=0)
