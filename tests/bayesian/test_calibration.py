"""A quick, seeded simulation-based calibration; the benchmark runs more simulations."""

from dataclasses import dataclass

import jax
import pytest
from calibration import MODELS, not_uniform, ranks

from bayesnb import Independent
from bayesnb.bayesian.nuts import chains
from bayesnb.bayesian.nuts.target import IndependentTarget

QUICK = {"simulations": 60, "chains": 1, "warmup": 60, "draws": 100}


@pytest.mark.parametrize("model", [pytest.param(name, marks=[pytest.mark.slow] * ("hier" in name)) for name in MODELS])
def test_ranks_are_uniform(model):
    assert not_uniform(ranks(*MODELS[model], **QUICK), level=0.999) == []


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WrongJacobian(IndependentTarget):
    """Has d for d + 1 in the power of |Σ|."""

    def evaluate(self, position):
        density, values = super().evaluate(position)
        return density - jax.numpy.linalg.slogdet(values["covariance"]).logabsdet.sum(), values


def test_a_wrong_jacobian_fails(monkeypatch):
    monkeypatch.setitem(chains._FAST, Independent.program, WrongJacobian)
    assert "determinant" in not_uniform(ranks(*MODELS["independent"], **QUICK), level=0.999)
