"""To and from ArviZ and NumPyro."""
