"""The schema: what each column of a table is, decided once and by one set of rules for files and frames.

`survey` holds the rules, with help from `numbers`, `times` and `identifiers`, and describes some cells as a `Column`.
`conversion` turns cells into that column's values. `frames` makes a whole table's `Schema`, which the fitted model
keeps and uses to read new rows.
"""
