"""The errors, warnings and progress messages that bayesnb gives, and the wording they share.

Nothing here uses ``warnings.catch_warnings``. That saves and restores the state of the whole process, so two threads
that overlap in it can leave every later warning hidden. Context variables belong to one thread, and are safe.
"""

import contextlib
import difflib
import logging
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from numbers import Integral
from pathlib import Path
from types import FrameType
from typing import Any


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy."""


class SingularClassError(InputError):
    """A class has no maximum-likelihood estimate, most often because its covariance is singular."""


class DataWarning(UserWarning):
    """Part of the data was left out or treated specially."""


class SamplingWarning(UserWarning):
    """The draws may not describe the posterior, or are too few for the result asked for."""


class _Note(DataWarning):
    """A remark about the data that belongs in a report, but does not deserve a warning."""


_silenced: ContextVar[tuple[type, ...]] = ContextVar("silenced", default=())
_collected: ContextVar[list[tuple[str, type[Warning]]] | None] = ContextVar("collected", default=None)

_logger = logging.getLogger("bayesnb")
_logger.addFilter(lambda record: logging.LogRecord not in _silenced.get())
stage = _logger.info  # Logs the step that a long run has reached.
advise = _logger.warning  # Logs a remark on the settings, which is shown by default but stops no strict program.


@contextmanager
def silenced(*categories: type) -> Iterator[None]:
    """In this thread, drop bayesnb's warnings of exactly these categories, by default ``DataWarning``."""
    token = _silenced.set((*_silenced.get(), *(categories or [DataWarning])))
    try:
        yield
    finally:
        _silenced.reset(token)


def quietly() -> AbstractContextManager[None]:
    """In this thread, drop bayesnb's warnings, notes and progress messages.

    This is for the many fits to parts of a table, which would repeat what was said of the whole table.
    """
    return silenced(DataWarning, SamplingWarning, _Note, logging.LogRecord)


@contextmanager
def ignoring(pattern: str = "", module: str = "") -> Iterator[None]:
    """Ignore any library's warnings whose text and module start with these regular expressions.

    One filter is added and then removed, so the filters that other threads add meanwhile are left as they are.
    """
    entry = ("ignore", re.compile(pattern), Warning, re.compile(module), 0)
    before: Any = warnings.filters
    before.insert(0, entry)
    try:
        yield
    finally:
        after: Any = warnings.filters  # Another thread may have replaced the list with a copy.
        for filters in (before, after):
            filters[:] = [each for each in filters if each is not entry]


@contextmanager
def noted(prefix: str = "") -> Iterator[list[str]]:
    """Hold back this thread's warnings, and give each distinct one at the end, after the ``prefix``.

    The list that this yields is then filled with the data warnings and the notes, for a report. Two of scikit-learn's
    warnings are ignored: a note already covers small classes, and a search over penalties tries some that are too
    weak for logistic regression to converge.
    """
    notes: list[str] = []
    collected: list[tuple[str, type[Warning]]] = []
    with ignoring("The least populated class|lbfgs failed to converge"):
        token = _collected.set(collected)
        try:
            yield notes
        finally:
            _collected.reset(token)
            for message, category in dict.fromkeys(collected):
                if category in (DataWarning, _Note):
                    notes.append(message)
                warn(prefix + message, category)


def note(message: str) -> None:
    """Add a remark to the notes of the enclosing ``noted``, without a warning."""
    warn(message, _Note)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, pointing at the first caller outside this package."""
    if category in _silenced.get():
        return
    if (collected := _collected.get()) is not None:
        collected.append((message, category))
    elif category is not _Note:
        ours = (str(Path(__file__).parents[1]), contextlib.__file__)
        frame: FrameType | None = sys._getframe()
        level = 1
        while frame is not None and frame.f_code.co_filename.startswith(ours):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, category, stacklevel=level)


def listed(names: Iterable[object], most: int = 6) -> str:
    """Quote names for a message, and cut the list short after ``most`` of them.

    >>> listed("abcd", most=2)
    "'a', 'b' and 2 more"
    """
    quoted = [repr(name.item() if hasattr(name, "item") else name) for name in names]
    if len(quoted) > most:
        return f"{', '.join(quoted[:most])} and {len(quoted) - most:,} more"
    return ", ".join(quoted)


def counted(count: int, noun: str) -> str:
    """A count with its noun, in the plural if need be.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known name nearest to a misspelt one, or nothing.

    >>> suggestion("Speceis", ["island", "species"])
    " Did you mean 'species'?"
    """
    folded = {str(candidate).casefold(): str(candidate) for candidate in known}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def require_choice(setting: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a setting that is not one of its allowed names."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{setting} must be one of {listed(choices, most=12)}, not {value!r}.{suggestion(value, choices)}"
        )


def require_count(setting: str, value: object, least: int) -> None:
    """Refuse a setting that is not a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{setting} must be a whole number, {least} or more, not {value!r}.")
