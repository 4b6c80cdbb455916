"""Weigh the stated model's evidence, and that of other views, by how well each predicts rows that it has not seen.

The *stated model* is the one that the user specified, and a *view* is a quick model of the whole table. A model's
*evidence* about a row is log p(x | k), for each class k. ``learning`` runs these steps in order:

    folds       split a sample of the training rows into folds
    evidence    score each fold under the ``stated`` model and the ``views``, fitted without it
    weights     draw the views' weights from their posterior
    error       learn how far the pooled log odds may be from the truth
    pool        predict with the result
"""

from bayesnb.bayesian.pooling.folds import copy_groups
from bayesnb.bayesian.pooling.learning import carried_over, cross_validated
from bayesnb.bayesian.pooling.reading import out_of_fold

__all__ = ["carried_over", "copy_groups", "cross_validated", "out_of_fold"]
