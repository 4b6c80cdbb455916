"""Warnings, kept for the report. A dozen fits of one table would otherwise say the same thing a dozen times."""

import logging
import warnings
from contextlib import AbstractContextManager
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from bayesnb.core.errors import DataWarning, SamplingWarning, silenced, warn

stage = logging.getLogger("bayesnb").info  # Says what a long run has come to, for whoever listens.


class Noted:
    """Within it, what is said about the data is added to ``notes``, and each warning is passed on once, at the end.

    A class rather than a generator, so that those warnings point at the user's line and not at ``contextlib``.
    """

    def __init__(self, notes: list[str], about: str = "") -> None:
        self.notes = notes
        self._about = about  # Put before each warning, to say which table it is about.
        self._catcher = warnings.catch_warnings(record=True)

    def __enter__(self) -> None:
        self._caught = self._catcher.__enter__()
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "The least populated class")  # The folds' own note says it better.
        warnings.filterwarnings("ignore", "lbfgs failed to converge", ConvergenceWarning)

    def __exit__(self, *failure: Any) -> None:
        self._catcher.__exit__(*failure)
        for message, category in dict.fromkeys((str(each.message), each.category) for each in self._caught):
            self.notes += [message] if category is DataWarning else []
            warn(self._about + message, category)


def quietly() -> AbstractContextManager[None]:
    """For one thread's refits on parts of a table whose own fit has spoken. Their diagnostics are read, not heard."""
    return silenced(DataWarning, SamplingWarning)
