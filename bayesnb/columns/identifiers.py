"""Recognise columns that name rows instead of describing them.

In a file sorted by class, a row number predicts the label perfectly and means nothing.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from bayesnb.core.text import is_free_text

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_FRACTION = re.compile(r"[.,]0*[1-9]")
_ALWAYS = {"id", "uuid", "guid", "rowid", "rownames", "row names", "row name", "unnamed 0"}
_ENDINGS = {"id", "uuid", "guid", "identifier"}
_THINGS = {"case", "record", "row", "sample", "serial", "specimen", "subject", "patient", "participant", "obs"}
_NUMBERINGS = {"number", "no", "nr", "num", "code", "name"}
_IF_DISTINCT = _THINGS | _NUMBERINGS | {"", "index", "idx", "key", "observation"}


def is_identifier(name: str, numeric: bool, values: Callable[[], Iterable[Any]], rows: int) -> bool:
    """Judged by name and values together: "id" needs little support, and an ordinary name much.

    ``values`` gives those of ``rows`` rows, with or without repeats. It is not called for numbers under an ordinary
    name, which may well be a measurement.

    >>> [is_identifier(name, True, lambda: [3, 1, 4, 1, 5], 5) for name in ("PatientId", "index", "lipid")]
    [True, False, False]
    """
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    name = " ".join(words)
    numbering = words[-1] in _ENDINGS or (len(words) > 1 and words[0] in _THINGS and words[-1] in _NUMBERINGS)
    if numeric and not (numbering or name in _ALWAYS or name in _IF_DISTINCT):
        return False
    distinct = list(dict.fromkeys(values()))
    if numeric and any(_FRACTION.search(str(value)) for value in distinct):
        return False
    if name in _ALWAYS or (name in _IF_DISTINCT and len(distinct) == rows):
        return True
    if numbering:
        return len(distinct) > rows / 4  # A subject may be measured a few times; a "store id" is a category.
    return not numeric and rows >= 20 and len(distinct) >= 0.95 * rows and not is_free_text(distinct, rows)
