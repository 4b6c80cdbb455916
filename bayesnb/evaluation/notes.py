"""Warnings, kept for the report. A dozen fits of one table would otherwise say the same thing a dozen times."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from bayesnb.core.errors import DataWarning, SamplingWarning, warn

stage = logging.getLogger("bayesnb").info  # Says what a long run has come to, for whoever listens.


class Noted:
    """Within it, what is said about the data is added to ``notes``, and each warning is passed on once, at the end.

    A class rather than a generator, so that those warnings point at the user's line and not at ``contextlib``.
    """

    def __init__(self, notes: list[str]) -> None:
        self.notes, self._catcher = notes, warnings.catch_warnings(record=True)

    def __enter__(self) -> None:
        self._caught = self._catcher.__enter__()
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "The least populated class")  # The folds' own note says it better.

    def __exit__(self, *failure: Any) -> None:
        self._catcher.__exit__(*failure)
        for message, category in dict.fromkeys((str(each.message), each.category) for each in self._caught):
            self.notes += [message] if category is DataWarning else []
            warn(message, category)


@contextmanager
def quietly() -> Iterator[None]:
    """For refits on parts of a table whose own fit has spoken. Their diagnostics are read, not heard."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        warnings.simplefilter("ignore", SamplingWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
