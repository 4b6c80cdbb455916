"""Column names: tidy them, and find the ones that a user or a model asks for."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from bayesnb.core.errors import InputError, listed, suggestion

_JOINING_HYPHEN = re.compile(r"-(?<=\w-)(?=[^\W\d])")  # As in "crime-rate", but not in "CD4-" or "t-1".


def tidy(name: str) -> str:
    """A header cell without stray spaces or line breaks, and with accents stored one way."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())


def folded(name: str) -> str:
    """What is left of a name when letter case, width and what joins its words do not count.

    >>> folded("Body Mass（g）") == folded("body_mass(g)")
    True
    """
    words = _JOINING_HYPHEN.sub("", unicodedata.normalize("NFKC", name).casefold()).split()
    return "".join(words).replace("_", "")


def count_named(expected: set[str], cells: list[str]) -> int:
    """How many of some folded names a row holds. It is folded in one piece, as it may be very long."""
    return len(expected.intersection(folded("\0".join(cells)).split("\0"))) if expected else 0


def numbered(names: Sequence[str]) -> list[str]:
    """Names made distinct by numbering their repeats.

    >>> numbered(["x", "x", "x_2"])
    ['x', 'x_3', 'x_2']
    """
    taken = set(names)
    result = []
    last: Counter[str] = Counter()
    for name in names:
        last[name] += 1
        while last[name] > 1 and f"{name}_{last[name]}" in taken:
            last[name] += 1
        result.append(name if last[name] == 1 else f"{name}_{last[name]}")
        taken.add(result[-1])
    return result


def locate(file: str, header: Sequence[str], wanted: Iterable[str], remedy: str = "") -> dict[str, list[int]]:
    """The positions of each wanted name: where it stands exactly or, failing that, when folded.

    A column that is wanted by its exact name never stands in for another, as `x` might for `X`.
    """
    wanted = dict.fromkeys(wanted)
    exact, loose = defaultdict(list), defaultdict(list)
    for position, name in enumerate(header):
        exact[name].append(position)
        if name not in wanted:
            loose[folded(name)].append(position)
    found = {name: exact.get(name) or loose.get(folded(name), []) for name in wanted}
    if absent := [name for name, positions in found.items() if not positions]:
        near = suggestion(absent[0], [name for name in header if name not in wanted])
        raise InputError(
            f"{file} has no column {listed(absent)}.{near} Its columns are {listed(header, most=20)}."
            + ("" if near else " If those are not its names, see --header-line and --delimiter.")
            + remedy
        )
    for name, positions in found.items():
        if len(spellings := {header[position] for position in positions}) > 1:
            raise InputError(f"In {file}, {name!r} could mean any of {listed(sorted(spellings))}. Spell it exactly.")
    return found
