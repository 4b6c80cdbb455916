import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from bayesnb.model.predictor import centred


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize("noise", [0.0, 1.0, 30.0])
def test_draws_reach_their_mean_by_one_shift_a_class(classes, noise):
    rng = np.random.default_rng(0)
    typical = rng.normal(0, 8, (classes, 50))
    logits, target = rng.normal(typical[..., None], noise, (classes, 50, 200)), softmax(typical, axis=0)
    probability = centred(logits - logits.max(axis=0), target)
    assert_allclose(probability.mean(axis=-1), target, rtol=1e-6)
    assert_allclose(probability.sum(axis=0), 1)
    if noise < 30:
        assert_allclose(np.std(np.diff(np.log(probability) - logits, axis=0), axis=-1), 0, atol=1e-8)
