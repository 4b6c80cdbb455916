"""All that is only needed to open model files of earlier formats. Nothing imports this package but ``bayesnb.load``.

A file is a tree of records, each a tag and some fields. The module ``format_n`` holds ``UPGRADES``, which take a
record of format n to format n + 1, and the classes that today's fits no longer make.
"""

from bayesnb.core.records import Stored
from bayesnb.files.older import format_1, format_2, format_3

_UPGRADES = {1: format_1.UPGRADES, 2: format_2.UPGRADES, 3: format_3.UPGRADES}


def upgraded(format: int, tag: str, fields: Stored) -> tuple[str, Stored]:
    """A record of that format as today's. The records among its ``fields`` have been built already."""
    for step, upgrades in _UPGRADES.items():
        if step >= format and tag in upgrades:
            tag, fields = upgrades[tag](fields)
    return tag, fields
