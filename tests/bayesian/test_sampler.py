"""The sampler alone, on targets whose answers are known."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesnb.bayesian.nuts.sampler import Sampler
from bayesnb.bayesian.nuts.segment import _GENERATOR


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LogGamma:
    """Independent logarithms of Gamma(shape) variables, scaled to be standard normal as the shape grows."""

    shape: np.ndarray
    coupled, provisional = 0, False

    @property
    def size(self):
        return len(self.shape)

    def evaluate(self, position):
        x = position / jnp.sqrt(self.shape)
        return jnp.sum(self.shape * (x - jnp.expm1(x))), {"log": jnp.log(self.shape) + x}


def sampled(shape, warmup, step_size=None, draws=2000):
    sampler = Sampler(LogGamma(np.full(40, shape)), 2, np.random.default_rng(0), lambda _: None)
    sampler.warm_up(warmup)
    sampler.step_size = step_size or sampler.step_size
    _, positions, records = zip(*sampler.sample(draws, 1), strict=True)
    logs = [chain["log"] for segment in positions for chain in sampler.values(segment)]
    return np.concatenate(logs), {name: np.hstack([record[name] for record in records]) for name in records[0]}


@pytest.mark.parametrize(("step_size", "steps"), [(0.25, 15), (0.43, 7), (0.5, 7)])
def test_steps_make_no_error_on_a_standard_normal(step_size, steps):
    logs, record = sampled(1e12, warmup=0, step_size=step_size)
    assert record["acceptance_rate"].min() > 1 - 1e-5
    assert record["n_steps"].max() == steps  # Fifteen of 0.43 would come full circle, and miss the U-turn.
    assert record["tree_depth"].max() == np.log2(steps + 1)
    assert not record["reached_max_treedepth"].any()
    assert_allclose(record["lp"].mean(), -20, atol=0.5)
    assert_allclose(logs.std(), 1e-6, rtol=0.01)


@pytest.mark.parametrize("shape", [1.0, 5.0])
def test_a_skewed_target_keeps_its_exact_moments(shape):
    logs, record = sampled(shape, warmup=150, draws=8000)
    assert record["acceptance_rate"].mean() < 0.97
    assert_allclose(logs.mean(), special.digamma(shape), atol=0.015)
    assert_allclose(logs.var(), special.polygamma(1, shape), rtol=0.03)


def test_the_generator_is_split_mix_and_its_streams_are_independent():
    with jax.enable_x64(True):
        key = jax.random.wrap_key_data(np.array([1234567, 0], dtype=np.uint32), impl=_GENERATOR)
        first = jax.random.bits(key, (2,)).tolist()
        normal = np.array(jax.vmap(lambda own: jax.random.normal(own, (2000,)))(jax.random.split(key, 200)))
    assert first == [6457827717110365317, 3203168211198807973]  # SplitMix64's outputs for this seed.
    assert stats.kstest(stats.kstest(normal, "norm", axis=1).pvalue, "uniform").pvalue > 0.001
    assert np.abs(np.corrcoef(normal) - np.eye(200)).max() < 5 / np.sqrt(2000)
