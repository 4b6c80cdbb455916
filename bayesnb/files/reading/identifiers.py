"""Recognise columns that name rows instead of describing them.

In a file sorted by class, a row number predicts the label perfectly and means nothing.
"""

import re

import numpy as np

from bayesnb.estimator.layout import looks_like_identifier
from bayesnb.files.reading.inference import Survey

_ALWAYS = {"id", "uuid", "guid", "rowid", "rownames", "row names", "row name", "unnamed 0"}
_ENDINGS = {"id", "uuid", "guid", "identifier"}
_THINGS = {
    "case",
    "record",
    "row",
    "sample",
    "serial",
    "specimen",
    "subject",
    "patient",
    "participant",
    "obs",
}
_NUMBERINGS = {"number", "no", "nr", "num", "code", "name"}
_IF_DISTINCT = _THINGS | _NUMBERINGS | {"", "index", "idx", "key", "observation"}


def is_identifier(survey: Survey, *, unnamed: bool) -> bool:
    """Judged by name and values together: "id" needs little support, and an ordinary name much."""
    floats = survey.floats
    if floats is not None and np.any(floats[np.isfinite(floats)] % 1):
        return False
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+", survey.name)]
    name = " ".join(words)
    if name in _ALWAYS:
        return True
    present, distinct = survey.counts.total(), len(survey.counts)
    if words and (words[-1] in _ENDINGS or (words[0] in _THINGS and words[-1] in _NUMBERINGS and words[1:])):
        return distinct > present / 4  # A subject may be measured a few times; a "store id" is a category.
    if distinct < present or present < len(survey.cells):
        return False
    if unnamed or name in _IF_DISTINCT:
        return True
    # Under an ordinary name, distinct whole numbers may well be a measurement; `fit` warns of those.
    return not survey.is_numeric and not survey.is_date and looks_like_identifier("", list(survey.counts))
