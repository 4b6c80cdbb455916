"""The schema: what each column of a table is, decided once and by one set of rules for files and frames.

`survey` holds the rules, with `numbers`, `times` and `identifiers`. It gives a `Column` for some cells, and
`conversion` turns cells into that column's values. `frames` makes a whole table's `Schema`, which the fitted model
keeps and reads new rows through.
"""
