"""The one path from log densities to probabilities, decisions and explanations."""
