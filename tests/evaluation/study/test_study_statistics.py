"""A study's ratios, hierarchical model, forecast and splits, on numbers whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from bayesnb.core.wording import ALONE, PLUG_IN
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.splits import NestedSplits
from bayesnb.evaluation.study.fits import default_sizes
from bayesnb.evaluation.study.hierarchy import across_tables
from bayesnb.evaluation.study.paired import LogRatio, forecast, paired_differences
from bayesnb.evaluation.study.verdict import of_posterior, reach


def test_one_table_gives_baycomps_correlated_t_test():
    differences = np.array([-0.08, 0.01, -0.05, -0.11, 0.02, -0.04, -0.06, 0.0, -0.09, -0.03])
    found = LogRatio.of(differences, overlap=1 / 4).to_dict()
    # baycomp 1.0.3: two_on_single(zeros, differences, log(1.02), runs=2)
    assert_allclose(
        [found[outcome] for outcome in ("better", "equivalent", "worse")], [0.803378, 0.177556, 0.019067], atol=1e-6
    )


def test_the_ratio_is_of_mean_losses_so_a_rare_disaster_counts():
    steady, bold = np.full(5, 0.2), np.array([0.1, 0.1, 0.1, 0.1, 1.6])
    assert np.exp(paired_differences(steady, bold, np.ones(5)).mean()) == pytest.approx(0.5)


def test_a_failed_fit_is_as_bad_as_any_other():
    ours, base_rate = np.full(3, 0.5), np.ones(3)
    ratios = [np.exp(paired_differences(ours, np.full(3, loss), base_rate).mean()) for loss in (2, 400, np.inf)]
    assert_allclose(ratios, [0.25, 0.1, 0.1])


def test_the_hierarchical_model_matches_integration_on_a_grid():
    tables = [LogRatio(*each) for each in [(-0.3, 0.05, 4), (-0.1, 0.1, 4), (-0.2, 0.15, 9), (0.4, 0.1, 4)]]
    step = 0.005
    mean = np.arange(-1200, 1201) * step
    spreads, tails = (
        prior.ppf((np.arange(count) + 0.5) / count)
        for prior, count in ((stats.halfcauchy(scale=0.5), 60), (stats.gamma(2, loc=1, scale=10), 12))
    )
    errors = [stats.t.pdf(mean, table.degrees_of_freedom, table.estimate, table.error) for table in tables]
    density, better = np.zeros(len(mean)), 0.0
    for spread in spreads:
        for tail in tails:
            between = np.diff(stats.t.cdf(np.append(mean, mean[-1] + step) - step / 2, tail, 0, spread))
            likelihood = np.prod([signal.fftconvolve(error, between, "same") for error in errors], axis=0)
            density += (joint := likelihood * stats.norm.pdf(mean, 0, 2))
            better += joint @ stats.t.cdf(-np.log(1.02), tail, mean, spread)
    expected = np.interp([0.5, 0.05, 0.95], density.cumsum() / density.sum(), mean + step / 2)

    model = across_tables(tables, 0)
    found = model.to_dict()
    assert model.diagnosis.ok
    error = np.abs(np.log([found["ratio"], found["lower"], found["upper"]]) - expected)
    assert np.all(error < 4 * np.array([0.004, 0.015, 0.016]))  # Their Monte Carlo standard errors.
    assert found["better"] == pytest.approx(better / density.sum(), abs=0.015)


@pytest.mark.parametrize(("floor", "scale"), [(0.3, 2.0), (0.6, 0.0)], ids=["falling", "flat"])
def test_a_forecast_follows_a_power_law(floor, scale):
    sizes = np.array([10, 20, 40, 80])
    noise = np.random.default_rng(0).lognormal(0, 0.02, (4, 5))
    found = forecast(pd.DataFrame((floor + scale * sizes**-0.5)[:, None] * noise, sizes), 100, 0.25)
    truth = floor + scale * found["rows"] ** -0.5
    assert found["rows"].tolist() == [200, 400, 1000]
    assert truth.between(found["lower"], found["upper"]).all()
    assert_allclose(found["log_loss"], truth, rtol=0.1)
    assert (found["gain_lower"] > 0).iloc[-1] == (scale > 0)


@pytest.mark.parametrize("grouped", [False, True])
def test_samples_are_nested_hold_every_class_and_keep_groups_apart(grouped):
    groups = np.arange(240) // 4
    y = np.repeat([0, 1, 2], [160, 60, 20])
    data = Dataset.for_training(np.random.default_rng(0).normal(size=(240, 2)), y, groups if grouped else None)
    splits = NestedSplits.repeated(data, 7)
    assert sorted(np.concatenate([fold.test for fold in splits.folds[:5]])) == list(range(240))
    for fold, (small, _), (large, _) in zip(splits.folds, splits.at(6), splits.at(96), strict=True):
        assert np.bincount(y[small]).tolist() == [2, 2, 2]
        assert set(small) < set(large)
        assert_allclose(np.bincount(y[large]), [64, 24, 8], atol=4 if grouped else 1)
        assert not set(large) & set(fold.test)
        if grouped:
            assert not set(groups[large]) & set(groups[fold.test])
            assert len(set(groups[large])) == 24


def test_default_sizes_reach_every_table():
    def possible(rows):
        data = Dataset.for_training(np.random.default_rng(0).random((rows, 1)), np.arange(rows) % 2)
        return NestedSplits.repeated(data, 2).sizes

    assert default_sizes([possible(100)]) == [10, 20, 40, 80]
    assert default_sizes([possible(20), possible(700)]) == [16, 20, 50, 100, 200, 500]


@pytest.mark.parametrize(
    ("ratios", "surest", "limit"),
    [
        ([0.1, 0.5, 0.9, 1.0, 0.9], 0.99, 3),
        ([0.1, 0.5, 0.9, 0.9], [0.99, 0.9, 0.96, 0.8], 3),
        ([0.9, 0.9, 1.0], 0.8, None),
        ([1.1, 0.5, 1.0], 0.99, None),
    ],
)
def test_the_verdict_claims_only_a_steady_and_sure_gain(ratios, surest, limit):
    sizes = np.arange(1, len(ratios) + 1)
    cases = pd.DataFrame({"table": "t", "classifier": ALONE, "rival": PLUG_IN, "ratio": ratios, "better": surest})
    cases = cases.assign(rows=10 * sizes, rows_per_class_and_column=sizes)
    cases = pd.concat([cases, cases.assign(rival="regularised plug-in")], ignore_index=True)
    assert reach(cases) == limit
    assert ("up to 3 rows for each class and column (30 rows)" if limit else "no clear") in of_posterior(cases)
