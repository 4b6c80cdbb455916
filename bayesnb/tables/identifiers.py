"""Recognise columns that name rows, or the people behind them, instead of describing them.

In a file sorted by class, a row number predicts the label perfectly and means nothing. The values decide. A name such
as "patient" or "number" lowers the evidence that they must give, and never outweighs values that look measured.
"""

import re
from collections.abc import Collection, Mapping
from typing import TypeVar

import numpy as np

Key = TypeVar("Key")

# Each pattern matches a name that has been split into lower-case words.
_PERSON = (
    "patient|pat|pt|subject|subj|participant|respondent|person|individual|customer|client|user|student|employee|donor"
    "|volunteer|animal|mouse|rat|pid|sid|uid|eid|rid|ppid|mrn|ssn|seqn|usubjid"
)
_THING = "case|record|row|sample|serial|specimen|obs|observation|full|first|last|given|family|middle|sur"
_ID = "id|uuid|guid|identifier"
_NUMBER = "number|no|nr|num|code|name|key"
_ROW_NUMBER = re.compile("row id|row ?names?|unnamed 0")
_OF_A_PERSON = re.compile(f"{_ID}|({_PERSON}) ({_ID}|{_NUMBER})|({_ID}) ({_PERSON})")
_OF_ANYTHING = re.compile(f".* ({_ID})")
# "No_Pation" numbers things, where "no of visits" and "no_claims" count them.
_MAY_NUMBER = re.compile(f"{_PERSON}|name|({_THING}) ({_NUMBER})|.* (number|no|nr|key)|({_ID}|no|nr) (?!of ).*[^s]")
_MAY_COUNT = re.compile(f"|index|idx|level 0|{_THING}|{_NUMBER}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_PROPER_NAME = re.compile(r"[^\W\da-z_][^\s\d]*( [^\s\d]+){0,4} \W?[^\W\da-z_][^\s\d]*")  # Both ends are capitalised.

FEWEST_ROWS = 5  # In fewer, any column's values may all differ by chance.
FEWEST_UNAIDED = 20  # Distinct values that are needed when the column's name gives no hint.
_FEWEST_INDIVIDUALS = 8  # Distinct values under a person's name. In surveys, "PID" is the party, with seven levels.
_FEWEST_GROUPS = 10  # Fewer values are sites or arms, unless the name says that they are people.
_LARGEST_GROUP = 0.25  # A value with a larger share of the rows is a usual one, such as a count of zero.
_MOST_VISITS = 10  # Rows for each value. With more, a "store id" is a category that can be learned.
_BEYOND_CHANCE = 14.0  # Nats: about one in a million, so that a table of thousands of counts loses none.
_SUGGESTIVE = 4.0  # Nats: one in fifty.


def _spelt(name: object) -> str:
    """
    >>> _spelt("No_Pation"), _spelt("PatientID"), _spelt("patientid")
    ('no pation', 'patient id', 'patient id')
    """
    words = " ".join(_WORD.findall(str(name))).lower()
    return re.sub(rf"\b({_PERSON}|{_THING})({_ID}|{_NUMBER})$", r"\1 \2", words)


def is_suggestive(name: object) -> bool:
    """Whether the name can count towards an identifier at all: a quick test for tables of thousands of columns."""
    return any(
        kind.fullmatch(_spelt(name)) for kind in (_ROW_NUMBER, _OF_A_PERSON, _OF_ANYTHING, _MAY_NUMBER, _MAY_COUNT)
    )


def names_individuals(name: object) -> bool:
    return bool(re.search(rf"\b({_PERSON})\b|^id$", _spelt(name)))


def is_named_as_id(name: object) -> bool:
    return any(kind.fullmatch(_spelt(name)) for kind in (_OF_A_PERSON, _OF_ANYTHING))


def could_be_groups(rows: np.ndarray) -> bool:
    """Whether a feature whose values have so many ``rows`` each could also define groups."""
    return bool(len(rows) >= _FEWEST_GROUPS and 1 < rows.max() <= _LARGEST_GROUP * rows.sum())


def makes_groups(name: object, distinct: int, rows: int) -> bool:
    """Whether an identifier's repeats define groups. Row numbers do not: they repeat only where tables were stacked."""
    fewest = 3 if names_individuals(name) else _FEWEST_GROUPS
    return fewest <= distinct < rows and not re.fullmatch(
        f"{_ROW_NUMBER.pattern}|index|idx|row|level 0|column 1", _spelt(name)
    )


def is_named_identifier(name: object, distinct: int, rows: int, numbers: np.ndarray | None, coded: bool) -> bool:
    """Whether a column with so many ``distinct`` values is the identifier that its name suggests.

    ``numbers`` are its values if they are whole numbers, and ``coded`` says whether every value has a digit.

    >>> [is_named_identifier(name, 4, 5, np.array([3, 1, 4, 1, 5]), True) for name in ("PatientId", "index", "lipid")]
    [True, False, False]
    """
    name = _spelt(name)
    few_rows_each = distinct >= max(_FEWEST_GROUPS, rows / _MOST_VISITS)
    if _ROW_NUMBER.fullmatch(name) or _OF_A_PERSON.fullmatch(name):
        return distinct > 2 or distinct == rows
    if _OF_ANYTHING.fullmatch(name):
        return few_rows_each or distinct > rows / 4
    if numbers is not None and _thins_out(numbers):
        return False
    if _MAY_NUMBER.fullmatch(name) and (
        few_rows_each or (coded and names_individuals(name) and distinct >= _FEWEST_INDIVIDUALS)
    ):
        return True
    return distinct == rows and (rows >= FEWEST_ROWS or not name) and is_suggestive(name)


def are_codes_or_names(some: Collection[str], distinct: int, rows: int, is_free_text: bool) -> bool:
    """Whether text identifies rows or people whatever its column is called, by ``some`` of its ``distinct`` values.

    It does if its values nearly all differ. So do serial codes such as "P001", and capitalised phrases such as "Anna
    Smith", with five rows each or fewer, which is too few to learn anything of each as a category.
    """
    if distinct < max(FEWEST_UNAIDED, rows / 5):
        return False
    are_serial = len({re.sub(r"(?<=\D)\d+$", "", value) for value in some}) == 1
    are_names = np.mean([bool(_PROPER_NAME.fullmatch(value)) for value in some]) >= 0.8
    return bool(are_names or ((are_serial or distinct >= 0.95 * rows) and not is_free_text))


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


def _thins_out(numbers: np.ndarray) -> bool:
    """Whether the values become rare towards an end of their range, as measurements do and numbers given out do not.

    Of five equal bins, a normal sample's outer ones hold about a fifth as many rows as its fullest.
    """
    rows, _ = np.histogram(numbers, 5)
    return bool(3 * min(rows[0], rows[-1]) < rows.max() > 5)


def _surprise_at_no_repeat(values: np.ndarray) -> float:
    """−log of the chance that a measurement takes these sorted whole numbers, and none of them twice.

    This is the birthday problem. Where a share λ of the whole numbers is taken, the chance that rows drawn there all
    differ falls by 1 + (1 − λ) log(1 − λ) / λ nats a row: λ/2 if they are sparse, and 1 for a count of the rows.
    """
    window = 5  # Neighbours over which λ is measured.
    density = np.minimum(window / (values[window:] - values[:-window]), 1 - 1e-9)
    return float(np.sum(1 + (1 - density) * np.log1p(-density) / density))
