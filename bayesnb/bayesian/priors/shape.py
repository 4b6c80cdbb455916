"""The sizes of a block's model. NUTS compiles once for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_ROOM = ContextVar("room", default=0)


class Shape(NamedTuple):
    """Of a block of continuous columns: K classes, and B independent sets of b columns.

    A full covariance is one set of d columns, and a diagonal one is d sets of one. Means are (K, B, b). Covariances
    are (G, B, b, b), where G is 1 if they are ``tied`` and K otherwise.
    """

    classes: int
    sets: int
    size: int
    tied: bool
    heavy_tails: bool

    @property
    def means(self) -> tuple[int, int, int]:
        return self.classes, self.sets, self.size

    @property
    def covariances(self) -> tuple[int, int]:
        """(G, B)."""
        return 1 if self.tied else self.classes, self.sets


@contextmanager
def room_for(rows: int) -> Iterator[None]:
    """Within the block and in this thread, fits leave room for a class of so many rows. Fits to parts of a table then
    share the program that was compiled for the whole."""
    token = _ROOM.set(rows)
    try:
        yield
    finally:
        _ROOM.reset(token)


def with_room(rows: int) -> int:
    """The rows to leave room for in a class of so many, unless that would cost more than to compile again."""
    room = _ROOM.get()
    return room if rows <= room <= max(2 * rows, 256) else rows
