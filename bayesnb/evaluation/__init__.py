"""Judge classifiers: one fitted model in an ``Assessment``, or beside its rivals in a ``Comparison``.

This package computes. ``bayesnb.plots`` and ``bayesnb.report`` draw what it finds, and ``bayesnb.api`` joins them.
"""

from bayesnb.evaluation.assessment import Assessment
from bayesnb.evaluation.comparison import Comparison

__all__ = ["Assessment", "Comparison"]
