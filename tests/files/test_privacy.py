"""Try to read training rows back from a model file. The search finds them in a file of release 0.1.0."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.datasets import load_wine

from bayesnb import BayesianClassifier, DataWarning, load
from bayesnb.bayesian.pooling.views.clusters import Clusters
from bayesnb.bayesian.pooling.views.discriminants import Discriminant
from bayesnb.bayesian.pooling.views.trees import Trees
from bayesnb.core import hashing
from bayesnb.core.records import BY_KIND
from bayesnb.estimator.classifier import fitted

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning", "ignore:This model was fitted by")

OLD = Path(__file__).parents[1] / "released" / "0.1.0" / "wine.nc"


def entries_of(model, X):
    coding = fitted(model).pool.coding
    return coding.entries(coding.encode(fitted(model).table(X)))


def rows_in_clusters(model, X, y):
    """How many rows are a cluster's mean, once its pull of half a row towards its class's mean is undone."""
    entries, codes = entries_of(model, X), np.searchsorted(model.classes_, y)
    found = np.zeros(len(X), dtype=bool)
    for view in fitted(model).pool.views:
        for mixture in view.mixtures if isinstance(view, Clusters) else ():
            x = entries[:, mixture.used]
            centre = np.nanmean(x, axis=0)
            for k, means in enumerate(np.split(mixture.mean, mixture.starts[1:])):
                own = x[codes == k]
                class_mean = centre + np.nansum(own - centre, axis=0) / (np.sum(~np.isnan(own), axis=0) + 1)
                found |= cdist(x, 1.5 * means - 0.5 * class_mean, "chebyshev").min(axis=1) < 1e-6
    return found.sum()


def arrays_in(path):
    with xr.open_datatree(path, engine="h5netcdf", decode_cf=False) as tree:
        return {name: each.to_numpy() for name, each in tree["model"].data_vars.items()}


def values_in_knots(model, X):
    """How many of the values that only one row has are knots of the normal scores."""
    coding, found = fitted(model).pool.coding, 0
    for name, centre, spread, knots in zip(coding.numbers, coding.centre, coding.spread, coding.knots, strict=True):
        values = X[name].dropna().drop_duplicates(keep=False).to_numpy()
        found += np.sum(np.abs(values[:, None] - centre - spread * knots).min(axis=1) < 1e-9 * spread)
    return found


def test_the_search_finds_rows_in_an_old_file():
    X, y = load_wine(return_X_y=True, as_frame=True)
    model = load(OLD)
    assert rows_in_clusters(model, X, y) >= 3
    assert values_in_knots(model, X) >= 13


@pytest.mark.parametrize("prior", ["conjugate", pytest.param("hierarchical", marks=pytest.mark.slow)])
@pytest.mark.parametrize("rows", [178, 37])
def test_no_row_can_be_read_back(prior, rows, tmp_path):
    rng, (X, y) = np.random.default_rng(0), load_wine(return_X_y=True, as_frame=True)
    X = (X * rng.uniform(0.999, 1.001, X.shape)).assign(cellar=rng.choice(list("abcdefghijkl"), len(X)))
    X, y = X.sample(rows, random_state=0), y.sample(rows, random_state=0)
    BayesianClassifier(prior=prior, evidence="pooled", chains=1, draws=50).fit(X, y).save(tmp_path / "model.nc")
    model, arrays = load(tmp_path / "model.nc"), arrays_in(tmp_path / "model.nc")

    assert rows_in_clusters(model, X, y) == 0
    assert values_in_knots(model, X) == 0
    assert not [
        name for name, array in arrays.items() if rows in array.shape and "pool" in name and "views" not in name
    ]
    numbers = np.concatenate([array.ravel() for array in arrays.values() if array.dtype.kind == "f"])
    assert not np.isin(X.drop(columns="cellar").to_numpy(), numbers).any()

    pool = fitted(model).pool
    (trees,) = (view for view in pool.views if isinstance(view, Trees))
    assert trees.weight.sum(axis=1).min() > 5 - 1e-4
    points = np.nan_to_num(entries_of(model, X)[:, pool.error.metric.used] - pool.error.metric.centre)
    assert cdist(points * pool.error.metric.scale, pool.error.centres).min() > 0.05
    assert len(pool.error.centres) <= rows // 5
    assert all(view.loadings.shape[1] <= rows // 5 for view in pool.views if isinstance(view, Discriminant))
    counts = X["cellar"].value_counts()
    assert all(counts[level] >= 5 for _, levels in pool.coding.categories for level in levels if level is not None)
    assert len(fitted(model).sets["pooled"].score) <= rows // 5 + 2 * 3  # Each class's plot has two ends.


def pool_of(X, y, **arguments):
    model = BayesianClassifier(prior="conjugate", evidence="pooled", chains=1, draws=50, random_state=0)
    return model.fit(X, y, **arguments), fitted(model).pool


def test_thresholds_are_normal_quantiles_whatever_the_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(60, 4)), columns=list("abcd"))
    _, pool = pool_of(X, X["a"] > X["b"])
    (trees,) = (view for view in pool.views if isinstance(view, Trees))
    twelfths = 12 * norm.cdf(trees.threshold[trees.entry >= 0])
    assert len(twelfths) > 300
    np.testing.assert_allclose(twelfths, twelfths.round(), atol=1e-4)


@pytest.mark.parametrize("visits", [5, 12])
def test_what_a_pool_holds_rests_on_five_patients(visits):
    rng, patient = np.random.default_rng(visits), np.arange(30).repeat(visits)
    fixed = pd.DataFrame(rng.normal(size=(30, 4)), columns=list("abcd")).assign(town=rng.choice(list("pqrstu"), 30))
    X = fixed.iloc[patient].assign(pressure=rng.normal(size=len(patient)))
    X.loc[0, "d"] = np.nan  # The first patient's cells.
    model, pool = pool_of(X, (X["a"] > 0) ^ (patient % 7 == 0), groups=patient)
    entries = entries_of(model, X)

    assert values_in_knots(model, fixed.assign(pressure=0.0)) == 0
    assert "d" not in pool.coding.gaps
    towns = fixed["town"].value_counts()
    assert all(towns[town] >= 5 for town in dict(pool.coding.categories)["town"] if town is not None)

    (trees,) = (view for view in pool.views if isinstance(view, Trees))
    x, sizes = np.nan_to_num(entries[:, trees.used]), []
    reached = [(root, np.arange(len(x))) for root in trees.roots]
    while reached:
        node, rows = reached.pop()
        sizes.append(len(set(patient[rows])))
        if trees.entry[node] >= 0:
            right = x[rows, trees.entry[node]] > trees.threshold[node]
            reached += zip(trees.children[node], (rows[~right], rows[right]), strict=True)
    assert len(sizes) == len(trees.entry) > 3 * len(trees.roots)
    assert min(sizes) >= 5

    means = pd.DataFrame(np.nan_to_num(entries[:, pool.error.metric.used] - pool.error.metric.centre)).groupby(patient)
    assert cdist(means.mean() * pool.error.metric.scale, pool.error.centres).min() > 0.05
    assert len(pool.error.centres) <= 30 // 5
    assert all(view.loadings.shape[1] <= 30 // 5 for view in pool.views if isinstance(view, Discriminant))
    (clusters,) = (view for view in pool.views if isinstance(view, Clusters))
    assert all(len(mixture.mean) <= 30 // 5 for mixture in clusters.mixtures)


def test_a_pool_of_format_4_warns_even_if_it_is_saved_again(tmp_path):
    with pytest.warns(DataWarning, match="fit it again before you share it"):
        load(OLD.parents[2] / "models" / "format-4" / "pooled-sampled.nc").save(tmp_path / "again.nc")
    with pytest.warns(DataWarning, match="fit it again before you share it"):
        load(tmp_path / "again.nc")


def saved_numbers(value, place=""):
    """Each number or array of numbers that a file would hold, by its place."""
    if record := BY_KIND.get(type(value)):
        value = {key: getattr(value, key) for key in record.keys}
    if isinstance(value, dict | tuple):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: each for key, part in parts for name, each in saved_numbers(part, f"{place}.{key}").items()}
    return {place: np.ravel(value)} if np.asarray(value).dtype.kind == "f" else {}


@pytest.mark.parametrize(("visits", "column"), [(1, 0), (4, 1), pytest.param(1, 2, marks=pytest.mark.slow)])
def test_no_saved_number_follows_one_individual_more_closely_than_five(visits, column, monkeypatch):
    exact = hashing._of_numbers  # A row with a new hash would go to another fold, and so change every number.
    monkeypatch.setattr(hashing, "_of_numbers", lambda numbers: exact(numbers.astype(float).round(2)))
    rng, patient, nudge = np.random.default_rng(visits), np.arange(30).repeat(visits), 1e-5
    X = rng.lognormal(size=(30, 3))[patient] + [1, 0, 1] * rng.normal(size=(len(patient), 3))

    def numbers(X):
        model = fitted(pool_of(X, patient % 2, groups=patient)[0])
        return saved_numbers(replace(model, summary=model.summary.without_rows())) | {"planted": X.max(axis=0)}

    before = numbers(X)
    after = [numbers(X + nudge * np.outer(patient == one, np.arange(3) == column)) for one in range(30)]
    following = []
    for place, values in before.items():
        slopes = np.array([np.abs(each[place] - values) / nudge for each in after if each[place].shape == values.shape])
        slopes[~(slopes < 1e2)] = 0  # A jump, as when the weights' sampler accepts another proposal.
        fifth, *_, largest = np.sort(slopes, axis=0)[-5:]
        following += [place] if np.any(largest > np.maximum(20 * fifth, 1e-2)) else []
    assert sum(map(len, before.values())) > 4_000
    assert following == ["planted"]


def test_no_fixed_value_of_a_patient_is_in_the_file(tmp_path):
    X = pd.read_csv(OLD.parents[2] / "cases" / "fixed_values_visits.csv").drop(columns="postcode")
    model, pool = pool_of(X, X.pop("y"))
    model.save(tmp_path / "model.nc")
    fixed = X.drop_duplicates("patient_id")
    numbers = np.concatenate([array.ravel() for array in arrays_in(tmp_path / "model.nc").values()])
    assert not np.isin(fixed["income"], numbers).any()
    assert values_in_knots(model, fixed.assign(bp=0.0)) == 0
    assert all(len(levels) <= 30 // 5 for _, levels in pool.coding.codes)
