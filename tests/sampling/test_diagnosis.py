import json

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from bayesnb.sampling.diagnosis import Draws, convergence, diagnose

RNG = np.random.default_rng(0)
HEALTHY = {"energy": RNG.normal(size=(4, 1000)), "diverging": np.zeros((4, 1000), dtype=bool)}


def judged(values, **stats):
    return diagnose({"x": Draws(values, ("j",))}, {"j": range(values.shape[-1])}, HEALTHY | stats, (4, 1000))


@pytest.mark.parametrize("memory", [-0.6, 0, 0.5, 0.95, 0.999])
@pytest.mark.parametrize("length", [40, 500])
def test_figures_equal_arvizs(memory, length):
    rng = np.random.default_rng(length)
    draws = np.exp(lfilter([1], [1, -memory], rng.normal(size=(6, 4, length))) / 5)
    draws[1, 0] += 0.5
    draws[2] = np.repeat(draws[2, :, ::2], 2, axis=1)  # Ties, as from rejected proposals.
    expected = [
        array_stats.rhat(draws),
        array_stats.ess(draws),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
    ]
    assert_allclose(convergence(draws), np.column_stack(expected), rtol=2e-4)


def test_healthy_chains_pass():
    diagnosis = judged(RNG.normal(size=(4, 1000, 5)))
    assert diagnosis.ok
    assert diagnosis.e_bfmi == pytest.approx(array_stats.bfmi(HEALTHY["energy"]).min(), rel=2e-3)


def test_a_parameter_that_never_moves_fails():
    values = RNG.normal(size=(4, 1000, 5))
    values[..., 3] = 1.0
    diagnosis = judged(values)
    assert not diagnosis.ok
    assert "x[3] never moves" in str(diagnosis)
    assert json.loads(json.dumps(diagnosis.to_dict(), allow_nan=False))["r_hat"] is None


def test_each_fault_fails_and_is_named():
    values = RNG.normal(size=(4, 1000, 2))
    apart, slow = values + np.arange(4)[:, None, None] * [0, 1], lfilter([1], [1, -0.9], values, axis=1)
    for diagnosis, words in [
        (judged(apart), "disagree about x[1]"),
        (judged(slow), "independent ones"),
        (judged(values, diverging=np.eye(4, 1000)), "4 of 4,000 draws diverged"),
        (judged(values, energy=np.cumsum(HEALTHY["energy"], axis=1)), "E-BFMI"),
    ]:
        assert not diagnosis.ok
        assert words in str(diagnosis)


@pytest.mark.parametrize(
    ("parameters", "high", "value", "ok"),
    [(1000, 1, 1.015, False), (2000, 10, 1.015, True), (2000, 11, 1.015, False), (2000, 1, 1.021, False)],
)
def test_r_hat_among_very_many_parameters(monkeypatch, parameters, high, value, ok):
    monkeypatch.setattr(
        "bayesnb.sampling.diagnosis.convergence", lambda draws: np.tile([1.0, 900, 900], (len(draws), 1))
    )
    diagnosis = judged(np.zeros((4, 1000, parameters)))
    diagnosis.parameters.loc[diagnosis.parameters.index[:high], "r_hat"] = value
    assert diagnosis.ok == ok
