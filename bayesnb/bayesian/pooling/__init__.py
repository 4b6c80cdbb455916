"""Weigh the stated model's evidence, and that of other views, by how well each predicts rows that it has not seen."""

from bayesnb.bayesian.pooling.folds import repeats
from bayesnb.bayesian.pooling.learning import cross_validated, held_out

__all__ = ["cross_validated", "held_out", "repeats"]
