"""Checks of the stated model: its fit to the rows, its prior, and each row's influence."""
