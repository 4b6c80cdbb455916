"""``to_arviz``: its groups against SciPy, and ArviZ's own functions on it."""

from importlib import import_module
from importlib.metadata import version

import arviz_plots
import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bench import parameters
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from bayesnb import BayesianClassifier, Conjugate, InputError, load

WITH_ROWS = {"posterior", "log_likelihood", "observed_data", "posterior_predictive"}
PROPER = {"prior", "prior_predictive", "log_prior"}
FAMILY = {"visits": "poisson"}
pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


@pytest.fixture(scope="module")
def mixed(gaussian_classes):
    """Every kind of column, gaps, and names that netCDF or the tree has other uses for."""
    (X, y), rng = gaussian_classes(), np.random.default_rng(0)
    frame = pd.DataFrame(X, columns=["mg/dl", "row", "y"]).assign(
        colour=np.array(["red", "blue", None])[rng.choice(3, len(y), p=[0.5, 0.4, 0.1])],
        flag=rng.random(len(y)) < 0.2 + 0.2 * y,
        visits=rng.poisson(2 + y),
    )
    return frame, np.array(["a", "b", "c"])[y]


def fit(rows, prior="conjugate", family=FAMILY, **settings):
    return BayesianClassifier(prior=prior, family=family, draws=250, random_state=0, **settings).fit(*rows)


def drawn(collection):
    """Whether a figure has marks, all at finite places."""
    axes = plt.gcf().axes
    marks = [line.get_xydata() for axis in axes for line in axis.lines]
    marks += [path.vertices for axis in axes for each in axis.collections for path in each.get_paths()]
    plt.close("all")
    return bool(marks) and all(np.isfinite(np.asarray(mark, dtype=float)).all() for mark in marks)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("prior", "gathered"),
    [("conjugate", False), pytest.param("hierarchical", True, marks=pytest.mark.slow)],
)
def test_arviz_accepts_the_tree_of_a_loaded_model(mixed, prior, gathered, tmp_path):
    """Through ArviZ's two packages, or the one in which version 1 has ``gathered`` them."""
    numbers, plots = arviz_stats, arviz_plots
    if gathered and version("arviz") >= "1":
        numbers = plots = import_module("arviz")
    model = fit(mixed, prior)
    model.save(tmp_path / "model.nc")
    tree = load(tmp_path / "model.nc").to_arviz(*mixed)
    xr.testing.assert_identical(tree, model.to_arviz(*mixed))
    assert set(tree.children) == WITH_ROWS | PROPER | ({"sample_stats"} if prior == "hierarchical" else set())

    for name, group in model.idata_.children.items():
        xr.testing.assert_identical(group.to_dataset(), tree[name].to_dataset())
    with xr.open_datatree(tmp_path / "model.nc") as file:
        assert np.isfinite(numbers.summary(file, var_names=["correlation"]).to_numpy(dtype=float)).all()

    summary = numbers.summary(model.idata_)
    assert np.isfinite(summary.to_numpy(dtype=float)).all()
    assert float(summary.loc["mean[b, mg/dl]", "mean"]) == pytest.approx(model.means_[1, 0], abs=0.05)
    assert np.isfinite(numbers.psense_summary(tree)[["prior", "likelihood"]].to_numpy(dtype=float)).all()
    assert np.isfinite(numbers.loo(tree).elpd)
    blunt = fit(mixed, Conjugate(covariance_rows=500, mean_rows=500)).to_arviz(*mixed)
    assert numbers.compare({"blunt": blunt, "ours": tree}).index.tolist() == ["ours", "blunt"]

    assert drawn(plots.plot_trace(tree, var_names=["class_weight"], backend="matplotlib"))
    assert drawn(plots.plot_forest(tree, var_names=["mean"], backend="matplotlib"))
    assert drawn(plots.plot_ppc_dist(tree, backend="matplotlib"))
    if prior == "hierarchical":
        assert {"lp", "tree_depth", "reached_max_treedepth", "energy", "diverging"} <= set(tree["sample_stats"])
        assert drawn(plots.plot_energy(tree, backend="matplotlib"))


def test_the_likelihood_is_the_joint_density_and_sums_over_a_missing_label(gaussian_classes):
    X, y = gaussian_classes()
    model, labels = fit((X, y), family="auto"), np.where(np.arange(len(y)) == 4, np.nan, y)
    found = model.to_arviz(X, labels)["log_likelihood"]["joint"][2, 7]
    draw = model.idata_.posterior.isel(chain=2, draw=7)
    parts = zip(*parameters(draw), strict=True)
    joint = np.array([w * stats.multivariate_normal(m, np.outer(s, s) * r).pdf(X) for w, m, s, r in parts])
    assert_allclose(found, np.log(np.where(np.isnan(labels), joint.sum(axis=0), joint[y, np.arange(len(y))])))


def test_replicates_follow_their_own_draw_and_leave_out_gaps(mixed, tmp_path):
    X, y = mixed
    tree = fit(mixed).to_arviz(X, y)
    observed, replicated = tree["observed_data"], tree["posterior_predictive"]
    assert list(observed.data_vars) == ["y", "mg_dl", "row_", "y_", "colour", "flag", "visits"]
    assert_array_equal(np.array(observed["colour"].attrs["levels"])[observed["colour"]], X["colour"].dropna())
    assert replicated["colour"].shape == (4, 250, X["colour"].count())
    for column, name, variable in [("mg/dl", "mg_dl", "mean"), ("visits", "visits", "poisson_rate")]:
        for group in ("posterior", "prior"):
            parameter = tree[group][variable].sel({"class": "b"})
            parameter = parameter.sel({parameter.dims[-1]: column})
            average = tree[f"{group}_predictive"][name][..., y == "b"].mean("row")
            assert stats.spearmanr(parameter.data.ravel(), average.data.ravel()).statistic > 0.6
    tree.to_netcdf(tmp_path / "tree.nc", engine="h5netcdf")
    xr.testing.assert_equal(xr.load_datatree(tmp_path / "tree.nc"), tree)


def test_the_prior_group_is_the_prior(mixed):
    prior = fit(mixed, Conjugate(strength=2, class_concentration=3)).to_arviz()["prior"]
    rate = (mixed[0]["visits"].sum() + 0.5) / 60
    for values, right in [
        (prior["class_weight"][..., 0], stats.beta(3, 6)),
        (prior["bernoulli_probability"], stats.beta(2, 2)),
        (prior["categorical_probability"][..., 0], stats.beta(2, 2)),
        (prior["poisson_rate"], stats.gamma(2, scale=rate / 2)),
    ]:
        assert stats.kstest(values.data.ravel(), right.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("settings", "absent"),
    [({"covariance": "diagonal"}, "correlation"), ({"covariance": "tied", "class_prior": "uniform"}, "class_weight")],
)
def test_nothing_is_invented_and_nothing_is_constant(mixed, settings, absent):
    model = fit(mixed, "jeffreys", **settings)
    assert set(model.to_arviz().children) == {"posterior"}
    tree = model.to_arviz(*mixed)
    assert set(tree.children) == WITH_ROWS
    assert absent not in tree["posterior"]
    assert np.isfinite(arviz_stats.summary(tree).to_numpy(dtype=float)).all()


def test_counts_keep_their_totals_texts_are_left_out_and_large_tables_are_thinned():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    counts = sparse.csr_array(rng.multinomial(30, np.full(50, 1 / 50), len(y)))
    replicated = fit((counts, y), family="auto").to_arviz(counts, y)["posterior_predictive"].to_dataset()
    assert 100 <= replicated.sizes["chain"] * replicated.sizes["draw"] < 1000
    assert np.all(replicated.drop_vars("y").to_dataarray().sum("variable") == 30)
    texts = ["cheap pills now", "lunch at noon", "cheap lunch", "pills at noon"]
    tree = fit((texts, y[:4]), family="word_counts").to_arviz(texts, y[:4])
    assert list(tree["observed_data"].data_vars) == ["y"]
    assert np.isfinite(tree["log_likelihood"]["joint"]).all()


def test_a_wide_factor_model_shows_its_first_columns(gaussian_classes):
    X, y = gaussian_classes(30, 300, 2)
    tree = fit((X, y), family="auto", covariance="factor").to_arviz(X, y)
    assert set(tree.children) == WITH_ROWS | {"constant_data", "log_prior"}
    assert tree["posterior"].sizes["feature"] == tree["constant_data"].sizes["feature"] == 200
    assert len(tree["posterior_predictive"].data_vars) == 201
    assert_allclose(tree["posterior_predictive"]["7"].mean(), X[:, 7].mean(), atol=0.2)
    some = tree["posterior"].to_dataset().isel(feature=[0, 1])
    assert np.isfinite(arviz_stats.summary(some).to_numpy(dtype=float)).all()


def test_rows_need_labels_that_the_model_knows(mixed):
    model, (X, y) = fit(mixed), mixed
    with pytest.raises(InputError, match="both X and y"):
        model.to_arviz(X)
    with pytest.raises(InputError, match="holds 'z'"):
        model.to_arviz(X, np.where(y == "a", "z", y))


def test_too_many_rows_are_refused_with_a_number_that_is_taken(mixed, monkeypatch):
    monkeypatch.setattr("bayesnb.bayesian.exchange.inference_data._MOST_NUMBERS", 100_000)
    model, (X, y) = fit(mixed), mixed
    with pytest.raises(InputError, match="at most 41 rows, and X has 60"):
        model.to_arviz(X, y)
    assert model.to_arviz(X[:41], y[:41])["log_likelihood"].sizes["row"] == 41
