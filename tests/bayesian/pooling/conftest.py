import pytest

from bayesnb import BayesianClassifier


@pytest.fixture(scope="session")
def quick():
    """Make a pooled classifier that needs no JAX."""
    usual = {"prior": "conjugate", "evidence": "pooled", "chains": 1, "draws": 200, "random_state": 0}
    return lambda **settings: BayesianClassifier(**usual | settings)
