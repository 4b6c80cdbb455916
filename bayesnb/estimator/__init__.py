"""The scikit-learn interface to a fitted model, and the questions that can be put to one."""
