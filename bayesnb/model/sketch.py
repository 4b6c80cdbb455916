"""A sketch of a set of rows or of individuals, which shows whether another set shares many of them.

Each member's hash gives it B random signs, and the sketch is their B sums over all members (Alon, Matias and Szegedy,
1996). The mean product of two sets' sums estimates the number of members that they share. B is the number of members.
Then any single member is hidden in noise of its own size, and about fifteen together stand out.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from bayesnb.core import hashing
from bayesnb.core.arrays import Floats
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS
from bayesnb.core.hashing import Hashes
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.model.layout import Layout

MOST_MEMBERS = 512  # A larger set is sketched by a part of it, which is enough to show that it is in a new table.
MOST_COMPARED = 20_000  # Members of the other set. Their signs take 10 MB.
FALSE_ALARMS = 0.001  # The share of fresh samples that a test takes to overlap the training rows.
_ENOUGH_COLUMNS = 64  # To tell rows apart. Hashing thousands would double the time of a plug-in fit.
_NEGLIGIBLE = 0.1  # A smaller share of seen rows, such as a real table's few duplicates, hardly flatters a score.


@saved("Sketch")
@dataclass(frozen=True)
class Sketch:
    sums: Floats  # (B,)
    part: float  # The share of the set that was sketched.
    repeated: float  # The share of the members that occur twice. As many fresh ones match by chance (Good, 1953).

    @classmethod
    def of(cls, keys: Hashes, total: int) -> Self | None:
        """The sketch of some members, of ``total`` in all; ``None`` if they are too few to hide each other."""
        distinct, copies = np.unique(keys, return_counts=True)
        if len(distinct) < FEWEST_INDIVIDUALS:
            return None
        return cls(_sums(distinct, len(distinct)), len(keys) / total, float(copies[copies > 1].sum() / len(keys)))

    def shares_many(self, keys: Hashes) -> bool:
        """Whether many more of these are in the set than chance explains."""
        distinct = np.unique(keys)[:MOST_COMPARED]
        size, count = len(self.sums), len(distinct)
        excess = np.mean(_sums(distinct, size) * self.sums) - count * self.repeated
        variance = count * np.mean(self.sums**2) / size + 2 * count**2 * self.repeated * (1 - self.repeated) / size
        return bool(excess > _NEGLIGIBLE * self.part * count and ndtr(-excess / np.sqrt(variance)) < FALSE_ALARMS)


def sketched_columns(layout: Layout) -> tuple[Name, ...]:
    """The columns by which a row is known. Model files depend on this choice."""
    names = layout.schema.features
    return names[:: len(names) // _ENOUGH_COLUMNS + 1]


def _sums(keys: Hashes, size: int) -> Floats:
    words = hashing.mixed(keys[:, None] + hashing.mixed(np.arange(-(-size // 64)))).astype("<u8")
    return 2.0 * np.unpackbits(words.view(np.uint8), axis=1, count=size).sum(axis=0, dtype=np.int32) - len(keys)
