"""The fitted model, the statistics that it is learned from, and the path from it to a probability."""
