"""The dataclasses that a model file may hold. A file knows each by a fixed tag, so the class can be renamed."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type)
Stored = dict[str, Any]
Upgrade = Callable[[Stored], tuple[str, Stored]]  # From a record's fields to its tag and fields in the next format.


@dataclass(frozen=True)
class Record:
    """How one dataclass is saved: its tag, the class, the names of its saved fields, and ``unpack`` as in ``saved``."""

    tag: str
    kind: type
    keys: tuple[str, ...]
    unpack: Callable[[Stored], Stored]


BY_TAG: dict[str, Record] = {}
BY_KIND: dict[type, Record] = {}


def saved(
    tag: str, *, unsaved: tuple[str, ...] = (), unpack: Callable[[Stored], Stored] = dict
) -> Callable[[Kind], Kind]:
    """Allow a dataclass in model files. Loading builds no other class.

    A file holds the fields, less the ``unsaved`` ones. ``unpack`` computes unsaved fields from the saved ones.
    """

    def register(kind: Kind) -> Kind:
        if tag in BY_TAG and repr(BY_TAG[tag].kind) != repr(kind):  # A notebook may define a class again.
            raise TypeError(f"The tag {tag!r} already belongs to {BY_TAG[tag].kind.__name__}.")
        keys = tuple(field.name for field in fields(kind) if field.name not in unsaved)  # type: ignore[arg-type]
        BY_TAG[tag] = BY_KIND[kind] = Record(tag, kind, keys, unpack)
        return kind

    return register
