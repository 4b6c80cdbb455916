"""Judge classifiers: one fitted model in an ``Assessment``, beside its rivals in a ``Comparison``, or over tables and
training sizes in a ``Study``.

All three get their held-out probabilities from ``runner``, and hand their results to ``bayesnb.report`` to be drawn.
"""
