"""Views: cheap generative models of a whole table, whose evidence is pooled with that of the stated model."""

from bayesnb.bayesian.pooling.views.clusters import Clusters, LocalClusters
from bayesnb.bayesian.pooling.views.histograms import Histograms
from bayesnb.bayesian.pooling.views.interface import View
from bayesnb.bayesian.pooling.views.shared import Measured, Shared, Sparse

VIEWS: dict[str, type[View]] = {
    "shared": Shared,
    "measured": Measured,
    "sparse": Sparse,
    "histograms": Histograms,
    "clusters": Clusters,
    "local clusters": LocalClusters,
}

# Given unlabelled rows, these views also learn from them. The first is right if the classes are Gaussian.
SEMI_SUPERVISED: dict[str, type[View]] = {
    "measured, with unlabelled rows": Measured,
    "shared, with unlabelled rows": Shared,
    "clusters, with unlabelled rows": Clusters,
}
