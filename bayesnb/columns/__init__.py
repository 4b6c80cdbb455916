"""The schema: what each column of a table is."""
