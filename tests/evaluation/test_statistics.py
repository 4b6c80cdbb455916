"""The statistics under a comparison, each against SciPy, scikit-learn, ArviZ or simulation."""

import numpy as np
import pytest
import xarray as xr
from arviz_stats import psense
from scipy import stats
from sklearn.calibration import calibration_curve

from bayesnb import BayesianClassifier, Conjugate
from bayesnb.evaluation.checks.prior import check_prior, power_scale, prior_rows
from bayesnb.evaluation.checks.replicates import correlation_discrepancy, distribution_discrepancy
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.scores import Design, paired_difference
from bayesnb.evaluation.scores.curves import calibration_error, reliability, risk_coverage

FOLD, ROW = np.arange(200) % 5, np.arange(200)


def test_the_interval_is_wider_than_a_paired_t_interval_by_the_overlap():
    first, second = np.random.default_rng(0).random((2, 200))
    found, plain = paired_difference(first, second, Design(FOLD, ROW, 0.25), "brier"), stats.ttest_rel(first, second)
    low, high = plain.confidence_interval()
    assert found.difference == pytest.approx((low + high) / 2)
    assert found.upper - found.lower == pytest.approx((high - low) * np.sqrt(1 + 5 * 0.25))


def test_folds_that_differ_get_nadeau_and_bengios_own_interval():
    rng = np.random.default_rng(0)
    differences = 0.01 * rng.random(200) + rng.random(5)[FOLD]
    means = [differences[j == FOLD].mean() for j in range(5)]
    expected = stats.t.ppf(0.975, 4) * np.sqrt((1 / 5 + 1 / 4) * np.var(means, ddof=1))
    assert Design(FOLD, ROW, 0.25).margin(differences) == pytest.approx(expected)


def test_copies_of_a_row_within_a_group_add_no_evidence():
    differences = np.random.default_rng(1).random(200)
    copied = Design(FOLD.repeat(9), ROW.repeat(9), 0.25).margin(differences.repeat(9))
    assert copied == pytest.approx(Design(FOLD, ROW, 0.25).margin(differences))


def test_equally_good_classifiers_are_seldom_called_different_even_with_wild_losses():
    rng, design = np.random.default_rng(0), Design(FOLD, ROW, 0.25)
    outcomes = [paired_difference(*rng.lognormal(-2, 2.5, (2, 200)), design, "log_loss").outcome for _ in range(100)]
    assert outcomes.count("no gain") >= 95


@pytest.mark.parametrize(
    ("shift", "measure", "outcome"),
    [
        (0.1, "brier", "worse"),
        (-0.1, "log_loss", "better"),
        (0.1, "accuracy", "better"),
        (-0.001, "log_loss", "no gain"),
        (np.inf, "log_loss", "worse"),
    ],
)
def test_outcomes(shift, measure, outcome):
    base = np.full(200, 0.5)
    assert paired_difference(base + shift, base, Design(FOLD, ROW, 0.25), measure).outcome == outcome


def test_one_more_terrible_mistake_does_not_hide_a_loss():
    ours, theirs = np.full(200, 0.3), np.where(ROW < 40, 5.0, 0.3)
    theirs[0] = 1e4
    assert paired_difference(ours, theirs, Design(FOLD, ROW, 0.25), "log_loss").outcome == "better"


def test_two_ruinous_mistakes_are_no_draw():
    ours, theirs = np.where(ROW < 2, 363.0, 0.01), np.full(200, 0.011)
    found = paired_difference(ours, theirs, Design(FOLD, ROW, 0.25), "log_loss")
    assert (ours.mean(), found.outcome) == (pytest.approx(3.64, abs=0.01), "worse")


@pytest.fixture(scope="module")
def calibrated():
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.01, 0.99, 20_000)
    return np.log(np.column_stack([1 - chance, chance])), (rng.random(20_000) < chance).astype(int)


def test_reliability_agrees_with_scikit_learn_and_exposes_overconfidence(calibrated):
    logs, codes = calibrated
    accuracy, confidence = calibration_curve(logs.argmax(1) == codes, np.exp(logs.max(1)), n_bins=5, strategy="uniform")
    table = reliability(logs, codes)
    np.testing.assert_allclose(table[["confidence", "accuracy"]][:2].T, [confidence[:2], accuracy[:2]])
    sharp = 4 * logs - np.logaddexp(*(4 * logs).T)[:, None]
    assert calibration_error(table) < 0.01 < 0.1 < calibration_error(reliability(sharp, codes))


def test_risk_is_the_error_rate_above_the_threshold(calibrated):
    logs, codes = calibrated
    for _, point in risk_coverage(logs, codes).iloc[[10, 100, -1]].iterrows():
        answered = np.exp(logs.max(1)) >= point["threshold"] - 1e-12
        assert [point["coverage"], point["risk"]] == pytest.approx(
            [answered.mean(), np.mean((logs.argmax(1) != codes)[answered])]
        )


def test_discrepancies_are_those_of_kolmogorov_and_spearman():
    samples = np.random.default_rng(0).normal(size=(200, 300, 3))
    samples[0, :, 2] += samples[0, :, 0] + 0.5
    expected = stats.kstest(samples[0, :, 2], "norm").statistic
    assert distribution_discrepancy(samples[..., 2])[0] == pytest.approx(expected, abs=0.02)
    distances, pair = correlation_discrepancy(samples)
    assert pair == (0, 2)
    assert distances[0] == pytest.approx(stats.spearmanr(samples[0, :, 0], samples[0, :, 2]).statistic, abs=0.01)


@pytest.fixture(scope="module")
def one_feature():
    labels = np.arange(40) % 2
    rows = np.random.default_rng(0).normal(size=(40, 1)) + 2 * labels[:, None]
    prior = Conjugate(centre=1.0, spread=2.0, mean_rows=5.0, covariance_rows=4.0)
    return BayesianClassifier(prior=prior, random_state=0).fit(rows, labels), Dataset.for_training(rows, labels)


@pytest.mark.parametrize("group", ["prior", "likelihood"])
def test_power_scaling_equals_arvizs_psense(one_feature, group):
    model, data = one_feature
    idata, codes = model.idata_, data.codes
    mean, scale = (idata["posterior"][name].to_numpy()[:, :, codes, 0] for name in ("mean", "scale"))
    joint = stats.norm.logpdf(data.table.data[:, 0], mean, scale)
    joint += np.log(idata["posterior"]["class_weight"].to_numpy()[..., codes])
    idata["log_likelihood"] = xr.Dataset({"rows": (("chain", "draw", "row"), joint)})
    expected = psense(idata, var_names=["mean", "scale"], group=group)
    found = power_scale(model, data).parameters.set_index("parameter")[group]
    for name in ("mean", "scale"):
        assert [found[f"{name}[{k}, 0]"] for k in (0, 1)] == pytest.approx(expected[name].to_numpy().ravel(), rel=0.02)


def test_the_prior_predictive_is_the_conjugate_priors_student_t(one_feature):
    ranges = (
        check_prior(prior_rows(one_feature[0], np.random.default_rng(0)), one_feature[1])
        .query("source == 'prior'")
        .iloc[0]
    )
    exact = stats.t(df=6, loc=1.0, scale=2.0 * np.sqrt(4 / 6 * (1 + 1 / 5)))
    found = ranges[["lowest", "lower", "median", "upper", "highest"]].tolist()
    assert found == pytest.approx(exact.ppf([0.05, 0.25, 0.5, 0.75, 0.95]), abs=0.3)
