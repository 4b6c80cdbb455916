"""The scikit-learn shell around one immutable fitted model."""
