"""The sizes of a block's model. NUTS compiles once for each."""

from typing import NamedTuple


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
