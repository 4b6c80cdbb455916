"""How good some class probabilities are, given the true classes."""
