"""The errors and warnings that bayesnb raises, and the wording they share."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from pathlib import Path
from types import FrameType


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy."""


class SingularClassError(InputError):
    """A class has no maximum-likelihood estimate, most often because its covariance is singular."""


class DataWarning(UserWarning):
    """Part of the data was left out or treated specially."""


class SamplingWarning(UserWarning):
    """The draws may not describe the posterior, or are too few for the result asked for."""


_silenced: ContextVar[tuple[type[Warning], ...]] = ContextVar("silenced", default=())


@contextmanager
def silenced(*categories: type[Warning]) -> Iterator[None]:
    """Give none of these warnings, by default ``DataWarning``, in this thread: each thing is said only once."""
    token = _silenced.set((*_silenced.get(), *(categories or [DataWarning])))
    try:
        yield
    finally:
        _silenced.reset(token)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, pointing at the first caller outside this package."""
    if category in _silenced.get():
        return
    package = str(Path(__file__).parents[1])
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(names: Iterable[object], most: int = 6) -> str:
    """Names as they stand in a message.

    >>> listed("abcd", most=2)
    "'a', 'b' and 2 more"
    """
    quoted = [repr(name.item() if hasattr(name, "item") else name) for name in names]
    if len(quoted) > most:
        return f"{', '.join(quoted[:most])} and {len(quoted) - most:,} more"
    return ", ".join(quoted)


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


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
