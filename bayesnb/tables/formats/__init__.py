"""File formats. ``source`` opens the input, and each format turns it into a ``grid`` of raw cells."""
