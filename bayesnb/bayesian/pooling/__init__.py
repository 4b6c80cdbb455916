"""Weigh the stated model's evidence, and that of other views, by how well each predicts rows that it has not seen.

``learning`` has the steps in order:

    folds       deal the training rows into folds, by their ``contents``
    evidence    score each fold under the ``held_out_blocks`` of the stated model, and the ``held_out_views``
    weights     draw the views' weights, under their ``prior``
    error       learn how far the pooled log odds may be off
    pool        predict from all that
"""

from bayesnb.bayesian.pooling.carrying import carried_over
from bayesnb.bayesian.pooling.folds import repeats
from bayesnb.bayesian.pooling.learning import cross_validated
from bayesnb.bayesian.pooling.training_rows import held_out

__all__ = ["carried_over", "cross_validated", "held_out", "repeats"]
