"""The Bayesian classifier. ``model`` states the priors, and ``coordinates`` makes them quick to sample."""

from bayesnb.bayesian.classifier import BayesianClassifier
from bayesnb.bayesian.priors import Conjugate, Hierarchical, Independent, Jeffreys

__all__ = ["BayesianClassifier", "Conjugate", "Hierarchical", "Independent", "Jeffreys"]
