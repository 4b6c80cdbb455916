"""The rule that keeps a model file from revealing anyone: what it holds is computed from several individuals.

An *individual* is a group of rows, such as one patient's visits, or else a single row. Each row has a number that says
whose it is.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Integers

FEWEST_INDIVIDUALS = 5  # The usual rule for the smallest cell of a published table.

Individuals = NDArray[np.integer[Any]]


def individuals_of(unit: Individuals) -> Individuals:
    """Each row's individual, given the units that are held out together.

    Units that are too few to be divided into two parts under the rule are taken as sites, whose rows are individuals.
    """
    return (unit if count_of(unit) >= 2 * FEWEST_INDIVIDUALS else np.arange(len(unit))).astype(np.uint64)


def count_of(individual: Individuals) -> int:
    """The number of individuals among some rows."""
    return len(pd.unique(individual))


def counts_by(codes: Integers, individual: Individuals, count: int) -> Integers:
    """The number of individuals among the rows of each code, for ``count`` codes.

    >>> counts_by(np.array([0, 0, 2, 2]), np.array([7, 7, 7, 9]), 3).tolist()
    [1, 0, 2]
    """
    whose, distinct = pd.factorize(individual)
    base = max(len(distinct), 1)
    return np.bincount(np.unique(codes * base + whose) // base, minlength=count)


def are_enough(individual: Individuals) -> bool:
    return count_of(individual) >= FEWEST_INDIVIDUALS


def bin_starts(individual: Individuals, wanted: Iterable[int]) -> list[int]:
    """Where each bin of consecutive rows starts: at 0, and at each ``wanted`` row that leaves no bin too small.

    >>> bin_starts(np.arange(12), range(12)), bin_starts(np.arange(24) // 2, range(24))
    ([0, 5], [0, 9])
    """
    rows, starts = individual.tolist(), [0]
    last_rows = np.flatnonzero(~pd.Index(individual).duplicated("last"))  # Of each individual.
    for start in wanted if are_enough(individual) else ():
        if start <= last_rows[-FEWEST_INDIVIDUALS] and len(set(rows[starts[-1] : start])) >= FEWEST_INDIVIDUALS:
            starts.append(start)
    return starts
