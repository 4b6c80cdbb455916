"""Recognise columns that name rows, or the people behind them, instead of describing them.

In a file sorted by class, a row number predicts the label perfectly and means nothing. Names and values are judged
together: a column named "id" needs little evidence from its values, and one with an ordinary name needs much.
"""

import re
from collections.abc import Collection, Mapping
from typing import TypeVar

import numpy as np

Key = TypeVar("Key")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_INDIVIDUALS = _words(
    "patient pat pt subject subj participant respondent person individual customer client user student employee "
    "donor volunteer animal mouse rat"
)
_THINGS = _INDIVIDUALS | _words("case record row sample serial specimen obs observation")
_ENDINGS = _words("id uuid guid identifier")
_NUMBERINGS = _words("number no nr num code name")
_ABBREVIATIONS = _words("pid sid uid eid rid ppid mrn ssn seqn usubjid")
_HINTS = _THINGS | _ENDINGS | _NUMBERINGS | _ABBREVIATIONS | {"key"}
_ROW_NUMBERS = {"", "index", "idx", "row", "row id", "rownames", "row names", "row name", "unnamed 0", "level 0"}
_NAME_PARTS = _words("full first last given family middle sur")
# Titles, and given names that are common in many countries. They tell "Anna Smith" from "Senior Chef".
_GIVEN_NAMES = _words(
    "mr mrs ms miss dr adam ahmed alex ali alice amy ana andrew ann anna anne ben bob carl carlos carol charles chen "
    "chris daniel david elena elizabeth emily emma eva fatima frank george hannah hans helen ivan jack james jan jane "
    "jean jennifer john jose joseph juan julia karen laura li linda lisa luis maria marie mark mary michael mohammed "
    "muhammad olga olivia omar patricia paul peter priya raj richard robert sara sarah sofia susan thomas tom wei "
    "william yuki"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_JOINED = re.compile(f"({'|'.join(_THINGS | _NAME_PARTS)})({'|'.join(_ENDINGS | _NUMBERINGS)})")

FEWEST_ROWS = 5  # In fewer, any column's values may all differ by chance.
_FEWEST_UNAIDED = 20  # Distinct values that are needed when the column's name gives no hint.
_FEWEST_INDIVIDUALS = 8  # Distinct values under an ambiguous name. In surveys, "PID" is the party, with seven levels.
_FEWEST_GROUPS = 10  # Fewer values are sites or arms, unless the name says that they are people.
_MOST_VISITS = 10  # Rows for each value. With more, a "store id" is a category that can be learned.
_BEYOND_CHANCE = 14.0  # Nats: about one in a million, so that a table of thousands of counts loses none.
_SUGGESTIVE = 4.0  # Nats: one in fifty.


def words_of(name: str) -> list[str]:
    """
    >>> words_of("No_Pation"), words_of("PatientID"), words_of("patientid")
    (['no', 'pation'], ['patient', 'id'], ['patient', 'id'])
    """
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    joined = _JOINED.fullmatch(words[-1])
    return [*words[:-1], *joined.groups()] if joined else words


def is_suggestive(name: str) -> bool:
    """Whether the name can count towards an identifier at all: a quick test for tables of thousands of columns."""
    words = words_of(name)
    return " ".join(words) in _ROW_NUMBERS or not _HINTS.isdisjoint(words)


def numbers_identify(name: str, values: np.ndarray, distinct: int) -> bool:
    """Whether whole numbers, given without their gaps, are an identifier by their name and values together.

    >>> [numbers_identify(name, np.array([3, 1, 4, 1, 5]), 4) for name in ("PatientId", "index", "lipid")]
    [True, False, False]
    """
    words = words_of(name)
    rows = len(values)
    if _is_named_so(words, distinct, rows, coded=True):
        return True
    # "No_Pation" and "account number" number things, where "no of visits" and "no_claims" count them.
    counts = "of" in words or words[-1].endswith("s")
    if words[-1] in ("no", "nr", "number", "key") or (words[0] in ("no", "nr") and not counts):
        are_long = np.median(values) >= 1000 and _few_rows_each(distinct, rows)
        return bool(are_long or (rows >= _FEWEST_UNAIDED and distinct >= 0.9 * rows))
    return False


def counting_rows(columns: Mapping[Key, np.ndarray]) -> list[Key]:
    """The columns of whole numbers, given without their gaps, that repeat far less than any measurement would.

    Ranks do not repeat either. But a table has at most two row numbers, so three such columns are taken as ranks.
    """
    counting = []
    alike = 0
    for key, values in columns.items():
        distinct = np.unique(values)
        surprise = _surprise_at_no_repeat(distinct)
        repeats = len(values) - len(distinct)
        alike += surprise > _SUGGESTIVE + 2 * repeats
        if surprise > _BEYOND_CHANCE + 10 * repeats:  # A few repeats may be typing errors or second visits.
            counting.append(key)
    return counting if alike < 3 else []


def words_identify(name: str, some: Collection[str], distinct: int, rows: int, is_free_text: bool) -> bool:
    """Whether text is codes of rows, or people's names, by ``some`` of its ``distinct`` values."""
    words = words_of(name)
    if _are_personal_names(some, distinct, rows):
        return True
    coded = all(any(map(str.isdigit, value)) for value in some)
    if is_free_text:  # The "subject" of an email is not an identifier.
        return words[-1] == "name" and _is_named_so(words, distinct, rows, coded)
    if _is_named_so(words, distinct, rows, coded) or (rows >= _FEWEST_UNAIDED and distinct >= 0.95 * rows):
        return True
    # "P001" to "P060", five rows each or fewer: too few to learn anything of each as a category.
    prefixes = {value.rstrip("0123456789") for value in some}
    return coded and len(prefixes) == 1 and prefixes != {""} and distinct >= max(_FEWEST_UNAIDED, rows / 5)


def names_individuals(name: str) -> bool:
    words = words_of(name)
    return words == ["id"] or not (_INDIVIDUALS | _ABBREVIATIONS).isdisjoint(words)


def makes_groups(name: str, distinct: int, rows: int) -> bool:
    """Whether an identifier's repeats define groups. Row numbers do not: they repeat only where tables were stacked."""
    fewest = 3 if names_individuals(name) else _FEWEST_GROUPS
    return fewest <= distinct < rows and " ".join(words_of(name)) not in _ROW_NUMBERS | {"column 1"}


def _is_named_so(words: list[str], distinct: int, rows: int, coded: bool) -> bool:
    """Whether the name's ``words`` mark an identifier, given its number of values. ``coded`` values contain digits."""
    name = " ".join(words)
    last = words[-1]
    numbering = last in _ENDINGS or (len(words) > 1 and words[0] in _ENDINGS)
    if name in _ENDINGS or name in _ROW_NUMBERS - {"", "index", "idx", "row", "level 0"}:
        return True
    if len(words) > 1 and (numbering or last in _NUMBERINGS):
        if not _INDIVIDUALS.isdisjoint(words[:2]) and len(words) == 2:
            return distinct > 2 or distinct == rows
        numbering = numbering or words[0] in _THINGS or (words[0] in _NAME_PARTS and last == "name")
    if numbering:
        return distinct > rows / 4 or _few_rows_each(distinct, rows)
    if name in _ABBREVIATIONS | _INDIVIDUALS | {"name"}:
        are_many = distinct >= _FEWEST_INDIVIDUALS if coded and name != "name" else _few_rows_each(distinct, rows)
        if are_many:
            return True
    if distinct < rows or (rows < FEWEST_ROWS and name):
        return False
    return name in _THINGS | _NUMBERINGS | _ABBREVIATIONS | _ROW_NUMBERS | {"key"}


def _few_rows_each(distinct: int, rows: int) -> bool:
    return distinct >= max(_FEWEST_GROUPS, rows / _MOST_VISITS)


def _surprise_at_no_repeat(values: np.ndarray) -> float:
    """−log of the chance that a measurement takes these sorted whole numbers, and none of them twice.

    This is the birthday problem. Where a share λ of the whole numbers is taken, the chance that rows drawn there all
    differ falls by 1 + (1 − λ) log(1 − λ) / λ nats a row: λ/2 if they are sparse, and 1 for a count of the rows.
    """
    window = 5  # Neighbours over which λ is measured.
    density = np.minimum(window / (values[window:] - values[:-window]), 1 - 1e-9)
    return float(np.sum(1 + (1 - density) * np.log1p(-density) / density))


def _are_personal_names(some: Collection[str], distinct: int, rows: int) -> bool:
    """Whether the values are people's names: a few capitalised words, which are common given names or seldom recur."""
    if not _few_rows_each(distinct, rows):
        return False
    names = [re.findall(r"[^\s,.()\"]+", value) for value in some]
    if np.mean([_has_shape_of_name(words) for words in names]) < 0.8:
        return False
    with_given_name = np.mean([not _GIVEN_NAMES.isdisjoint(map(str.lower, words)) for words in names])
    vocabulary = {word for words in names for word in words}
    are_short = np.mean([len(words) for words in names]) <= 3  # Headlines are capitalised too, but are longer.
    return bool(with_given_name >= 0.2 or (are_short and distinct >= 0.8 * rows and len(vocabulary) >= len(names)))


def _has_shape_of_name(words: list[str]) -> bool:
    if not 2 <= len(words) <= 6 or any(map(str.isdigit, "".join(words))):
        return False
    return (words[0][0].isupper() and words[-1][0].isupper()) or (len(words) <= 3 and words[0] in _GIVEN_NAMES)
