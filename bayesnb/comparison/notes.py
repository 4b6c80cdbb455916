"""Warnings, kept for the report. A dozen fits of one table would otherwise say the same thing a dozen times."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from bayesnb.errors import DataWarning, SamplingWarning, warn


@contextmanager
def noted(notes: list[str]) -> Iterator[None]:
    """Add what is said about the data to ``notes``, and pass each warning on, once."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for message, category in dict.fromkeys((str(warning.message), warning.category) for warning in caught):
        if message not in notes:
            notes += [message] if category is DataWarning else []
            warn(message, category)


@contextmanager
def quietly() -> Iterator[None]:
    """For refits on parts of a table whose own fit has spoken. Their diagnostics are read, not heard."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        warnings.simplefilter("ignore", SamplingWarning)
        yield
