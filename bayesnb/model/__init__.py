"""One immutable fitted model, and the statistics that it is learned from."""
