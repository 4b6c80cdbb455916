"""What an export holds besides tables and figures."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayesnb import BayesianClassifier, assess


def test_an_export_has_arvizs_tree_estimates_with_intervals_and_the_methods(gaussian_classes, tmp_path, monkeypatch):
    monkeypatch.setattr("bayesnb.report.figures", lambda findings: {})
    X, y = gaussian_classes(features=2)
    assessment = assess(BayesianClassifier(prior="conjugate", draws=50, random_state=0).fit(X, y), X, y)
    assessment.export(tmp_path)
    with xr.open_datatree(tmp_path / "arviz.nc", engine="h5netcdf") as tree:
        assert tree["log_likelihood"]["joint"].shape == (4, 50, len(y))
        draws = tree["posterior"]["mean"].to_numpy()[:, :, 2, 1]
    row = pd.read_csv(tmp_path / "parameters.csv", index_col=0).loc["mean[2, 1]"]
    expected = [draws.mean(), *np.quantile(draws, [0.05, 0.95])]
    assert row[["mean", "lower", "upper"]].tolist() == pytest.approx(expected, abs=0.01)
    assert (tmp_path / "methods.txt").read_text(encoding="utf-8").strip() == assessment.methods
