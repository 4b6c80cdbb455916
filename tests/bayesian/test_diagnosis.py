import json

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from bayesnb.bayesian.convergence import summarised
from bayesnb.bayesian.diagnosis import Draws, Run, diagnose

RNG = np.random.default_rng(0)
HEALTHY = {"energy": RNG.normal(size=(4, 1000)), "diverging": np.zeros((4, 1000), dtype=bool)}


def judged(values, run=None, **stats):
    return diagnose(
        {"x": Draws(values, ("j",))}, {"j": range(values.shape[-1])}, HEALTHY | stats, (4, 1000), [run or Run()]
    )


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
    assert_allclose(summarised(draws)[:, :3], np.column_stack(expected), rtol=2e-4)
    flat = draws.reshape(6, -1)
    expected = [flat.mean(axis=1), flat.std(axis=1, ddof=1), *np.quantile(flat, [0.05, 0.95], axis=1)]
    assert_allclose(summarised(draws)[:, 3:], np.column_stack(expected))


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
        "bayesnb.bayesian.diagnosis.summarised", lambda draws: np.tile([1.0, 900, 900, 0, 1, -1, 1], (len(draws), 1))
    )
    diagnosis = judged(np.zeros((4, 1000, parameters)))
    diagnosis.parameters.loc[diagnosis.parameters.index[:high], "r_hat"] = value
    assert diagnosis.ok == ok


@pytest.mark.parametrize(("value", "text"), [(1.0096, "1.0096"), (1.00999, "1.00999"), (1.0042, "1.004")])
def test_r_hat_is_never_rounded_up_to_its_limit(value, text):
    diagnosis = judged(RNG.normal(size=(4, 1000, 2)))
    diagnosis.parameters["r_hat"] = value
    assert f"R-hat is at most {text}," in str(diagnosis)


def test_exact_draws_fail_only_by_their_number():
    def exact(draws):
        values = np.random.default_rng(0).normal(size=(4, draws, 300))
        return diagnose({"x": Draws(values, ("j",))}, {"j": range(300)}, {}, (4, draws), [])

    enough, few = exact(100), exact(99)
    assert enough.r_hat > 1.01
    assert enough.ok
    assert not few.ok
    assert "disagree" not in str(few)


def test_what_the_kept_draws_do_not_show_is_reported():
    values = RNG.normal(size=(4, 1000, 2))
    restarted = judged(values, Run(discarded_divergences=3))
    assert restarted.ok
    assert "3 earlier draws diverged" in str(restarted)
    assert restarted.to_dict()["discarded_divergences"] == 3
    assert "E-BFMI 0.10" in str(judged(values, Run(e_bfmi=0.1)))


def test_draws_from_elsewhere_are_judged_without_a_claim_about_divergences():
    values = RNG.normal(size=(4, 1000))
    together, apart = (diagnose({"x": Draws(v)}, {}, {}, (4, 1000), [Run()]) for v in (values, np.sort(values)))
    assert together.ok
    assert "diverge" not in str(together)
    assert "disagree" in str(apart)
