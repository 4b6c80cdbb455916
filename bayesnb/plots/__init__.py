"""Plots of fitted models and of comparisons. Each draws on a Matplotlib ``ax``, or on a new one, and returns it."""

from bayesnb.plots.classes import plot_discriminants, plot_importance
from bayesnb.plots.curves import plot_calibration, plot_decision_curve, plot_precision_recall, plot_roc
from bayesnb.plots.effects import plot_effects
from bayesnb.plots.evidence import plot_explanation
from bayesnb.plots.maps import (
    plot_classes,
    plot_decision_map,
    plot_densities,
    plot_interval_width,
    plot_probability_map,
)
from bayesnb.plots.scores import (
    plot_differences,
    plot_probabilities,
    plot_reliability,
    plot_risk_coverage,
)
from bayesnb.plots.study import plot_forest, plot_gain, plot_learning_curves
from bayesnb.plots.subgroups import plot_subgroups

__all__ = [
    "plot_calibration",
    "plot_classes",
    "plot_decision_curve",
    "plot_decision_map",
    "plot_densities",
    "plot_differences",
    "plot_discriminants",
    "plot_effects",
    "plot_explanation",
    "plot_forest",
    "plot_gain",
    "plot_importance",
    "plot_interval_width",
    "plot_learning_curves",
    "plot_precision_recall",
    "plot_probabilities",
    "plot_probability_map",
    "plot_reliability",
    "plot_risk_coverage",
    "plot_roc",
    "plot_subgroups",
]
