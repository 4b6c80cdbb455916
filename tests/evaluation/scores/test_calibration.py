"""The test of calibration, by simulation: it must catch what matters, and seldom anything else."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from bayesnb.evaluation.scores.calibration import CalibrationLine


def line(seed, rows=500, centre=-1.6, spread=1.2, truth=lambda risk: risk, visits=1):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(centre, spread, rows)
    event = rng.random(rows) < truth(special.expit(log_odds))
    return CalibrationLine.of(*(each.repeat(visits) for each in (log_odds, event, np.arange(rows))))


def failures(count=100, **design):
    return sum(line(seed, **design).outcome() == "miscalibrated" for seed in range(count))


@pytest.mark.parametrize("design", [{}, {"centre": -4}, {"centre": 0, "spread": 8}, {"rows": 100, "visits": 5}])
def test_right_risks_are_seldom_called_miscalibrated(design):
    assert failures(**design) <= 3


def test_risks_three_times_too_high_are_caught():
    assert failures(truth=lambda risk: risk / 3) >= 98


@pytest.mark.parametrize("slope", [0.4, 2.5])
def test_a_wrong_slope_is_caught_though_the_mean_is_right(slope):
    assert failures(20, centre=0, truth=lambda risk: special.expit(slope * special.logit(risk))) >= 19


def test_the_p_value_is_that_of_the_likelihood_ratio():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=2000)
    event = rng.random(2000) < special.expit(0.1 + log_odds)
    refitted = LogisticRegression(C=1e12, tol=1e-10).fit(log_odds[:, None], event).predict_proba(log_odds[:, None])
    ratio = 2 * 2000 * (log_loss(event, special.expit(log_odds)) - log_loss(event, refitted))
    assert CalibrationLine.of(log_odds, event, np.arange(2000)).p_value == pytest.approx(stats.chi2.sf(ratio, 2), 0.02)


def test_a_small_flaw_in_very_many_rows_is_no_miscalibration():
    found = line(0, rows=100_000, truth=lambda risk: 0.95 * risk)
    assert found.p_value < 1e-6
    assert found.outcome() == "calibrated"


@pytest.mark.parametrize(
    ("log_odds", "wrong", "outcome"),
    [(40, 1, "calibrated"), (40, 15, "miscalibrated"), (4, 0, "calibrated"), (1.5, 0, "miscalibrated")],
)
def test_classes_that_are_far_apart(log_odds, wrong, outcome):
    """One wrong label, or a little modesty, is no reason to recalibrate."""
    event = np.arange(500) % 2 == 0
    predicted = np.where(event, log_odds, -log_odds) * np.where(np.arange(500) < wrong, -1.0, 1.0)
    assert CalibrationLine.of(predicted, event, np.arange(500)).outcome() == outcome


def test_few_events_leave_it_unchecked():
    assert line(0, rows=40).outcome() == "unchecked"
