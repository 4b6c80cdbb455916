"""The Bayesian classifier. Start at ``model.py``, which states the model. ``nuts/`` makes it quick to sample."""

from bayesnb.bayesian.classifier import BayesianClassifier
from bayesnb.bayesian.priors import Conjugate, Hierarchical, Independent, Jeffreys

__all__ = ["BayesianClassifier", "Conjugate", "Hierarchical", "Independent", "Jeffreys"]
