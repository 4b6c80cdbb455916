"""NumPyro's NUTS on any target, compiled once for each shape of problem, with its chains in parallel."""
