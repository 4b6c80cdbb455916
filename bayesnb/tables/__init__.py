"""Raw cells in, and a schema and a typed table out, by one set of rules for files and frames.

1. ``formats`` gives a file's cells to ``reading``, and ``builder`` takes a frame's.
2. Both hand them to ``survey.describe``, which says what each column is, with ``numbers``, ``times`` and
``identifiers``. 3. ``conversion`` turns the cells into values. 4. The fitted model keeps the ``schema``, and reads all
new rows through it.
"""
