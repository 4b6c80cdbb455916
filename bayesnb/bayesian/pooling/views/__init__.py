"""Views: cheap models of a whole table, whose evidence is pooled with that of the stated model."""

from bayesnb.bayesian.pooling.views.clusters import Clusters
from bayesnb.bayesian.pooling.views.discriminants import Linear, Shared, Sparse
from bayesnb.bayesian.pooling.views.histograms import Histograms
from bayesnb.bayesian.pooling.views.interface import View
from bayesnb.bayesian.pooling.views.kernel import Kernel
from bayesnb.bayesian.pooling.views.spreads import Spreads
from bayesnb.bayesian.pooling.views.trees import Trees

VIEWS: dict[str, type[View]] = {
    "shared": Shared,
    "sparse": Sparse,
    "spreads": Spreads,
    "histograms": Histograms,
    "clusters": Clusters,
    "kernel": Kernel,
    "trees": Trees,
}

# Given unlabelled rows, these views learn from them too. The first is right if the classes are Gaussian.
GAUSSIAN_SEMI_SUPERVISED = "measured, with unlabelled rows"
SEMI_SUPERVISED: dict[str, type[View]] = {
    GAUSSIAN_SEMI_SUPERVISED: Linear,
    "shared, with unlabelled rows": Shared,
    "clusters, with unlabelled rows": Clusters,
}
