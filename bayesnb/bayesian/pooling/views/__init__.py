"""The views: models of a whole table that are quick to fit, whose evidence is pooled with that of the stated model."""

from bayesnb.bayesian.pooling.views.clusters import Clusters
from bayesnb.bayesian.pooling.views.discriminants import Kernel, Linear, Shared, Sparse
from bayesnb.bayesian.pooling.views.interface import View
from bayesnb.bayesian.pooling.views.naive_bayes import Histograms, Spreads
from bayesnb.bayesian.pooling.views.ordered import CurvedOrdered, Ordered
from bayesnb.bayesian.pooling.views.trees import Trees

VIEWS: dict[str, type[View]] = {
    "shared": Shared,
    "sparse": Sparse,
    "spreads": Spreads,
    "histograms": Histograms,
    "clusters": Clusters,
    "kernel": Kernel,
    "trees": Trees,
    "ordered": Ordered,
    "ordered, curved": CurvedOrdered,
}

# These views are added when there are unlabelled rows, and learn from them too. The first is the true model if the
# classes are Gaussian with one covariance.
GAUSSIAN_SEMI_SUPERVISED = "measured, with unlabelled rows"
SEMI_SUPERVISED: dict[str, type[View]] = {
    GAUSSIAN_SEMI_SUPERVISED: Linear,
    "shared, with unlabelled rows": Shared,
    "clusters, with unlabelled rows": Clusters,
}
