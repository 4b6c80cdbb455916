"""Judge classifiers: several against each other with ``compare``, or one fitted model with ``assess``.

This package computes. ``bayesnb.plots`` and ``bayesnb.report`` draw what it finds.
"""

from bayesnb.evaluation.assessment import Assessment, assess
from bayesnb.evaluation.contest import Comparison, compare

__all__ = ["Assessment", "Comparison", "assess", "compare"]
