"""Plots of fitted models and of comparisons. Each draws on a Matplotlib ``ax``, or on a new one, and returns it."""

from bayesnb.plots.classes import plot_discriminants, plot_effects, plot_explanation, plot_importance
from bayesnb.plots.curves import (
    plot_calibration,
    plot_decision_curve,
    plot_precision_recall,
    plot_reliability,
    plot_risk_coverage,
    plot_roc,
)
from bayesnb.plots.maps import (
    plot_classes,
    plot_decision_map,
    plot_densities,
    plot_interval_width,
    plot_probability_map,
)
from bayesnb.plots.scores import plot_differences, plot_probabilities, plot_subgroups
from bayesnb.plots.study import plot_forest, plot_gain, plot_learning_curves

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
