"""Which rows train at each size. A repeat is one fold of a cross-validation, which trains on more and more of its rows
and always scores the same held-out ones."""

from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np
import pandas as pd

from bayesnb.core.arrays import Integers
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds.splits import Fold, make_folds

FOLDS = 5
FEWEST_IN_CLASS = 2  # The fewest rows that have a spread.
SMALLEST = 10  # Rows, in the default ladder of one table.
MOST_HALVINGS = 5


@dataclass(frozen=True)
class Ladder:
    """One table's repeats. Each fold's ``train`` rows are in the order in which they join."""

    data: Dataset
    folds: list[Fold]

    @classmethod
    def of(cls, data: Dataset, folds: list[Fold], seed: int) -> "Ladder":
        rng = np.random.default_rng(seed)
        return cls(data, [Fold(_in_joining_order(data, fold.train, rng), fold.test) for fold in folds])

    @classmethod
    def repeated(cls, data: Dataset, repeats: int, seed: int, notes: list[str]) -> "Ladder":
        """From as many shuffles into ``FOLDS`` folds as the repeats need. More repeats leave the first unchanged."""
        folds = make_folds(data, FOLDS, seed, notes)
        while len(folds) < repeats:
            folds += make_folds(data, FOLDS, (seed + len(folds)) % 2**32, [])
        return cls.of(data, folds[:repeats], seed)

    @property
    def smallest(self) -> int:
        return FEWEST_IN_CLASS * len(self.data.classes)

    @property
    def largest(self) -> int:
        return min(map(self._labelled, self.folds))

    @property
    def overlap(self) -> float:
        """The rows held out over the rows left, which says how far the repeats' errors go together."""
        return sum(len(fold.test) for fold in self.folds) / sum(map(self._labelled, self.folds))

    def _labelled(self, fold: Fold) -> int:
        return int(np.sum(self.data.codes[fold.train] >= 0))

    def rung(self, fold: Fold, rows: int) -> Fold:
        """The fold with its first so many labelled rows, and all the unlabelled ones."""
        unlabelled = len(fold.train) - self._labelled(fold)
        return Fold(np.sort(fold.train[: unlabelled + rows]), fold.test)


def default_sizes(ladders: list[Ladder]) -> list[int]:
    """For one table, halvings of all that it can train on. Several share 20, 50, 100, 200, 500 and so on."""
    largest = max(ladder.largest for ladder in ladders)
    if len(ladders) == 1:
        halvings = (largest >> halving for halving in range(MOST_HALVINGS, 0, -1))
        return [*(rows for rows in halvings if rows >= SMALLEST), largest]
    round_numbers = (digits * 10**power for power in count() for digits in (20, 50, 100))
    sizes = list(takewhile(lambda rows: rows <= largest, round_numbers))
    unreached = (ladder for ladder in ladders if not any(ladder.smallest <= n <= ladder.largest for n in sizes))
    return sorted({*sizes, *(ladder.largest for ladder in unreached)})


def _in_joining_order(data: Dataset, rows: Integers, rng: np.random.Generator) -> Integers:
    """Unlabelled rows, then ``FEWEST_IN_CLASS`` of each class, and then the rest with the classes in proportion.

    A group's rows follow one another, since more rows would come as more groups.
    """
    shuffled = rng.permutation(rows)
    frame = pd.DataFrame({"code": data.codes[shuffled], "unit": data.units(shuffled)}, index=shuffled)
    units = frame.drop_duplicates("unit").set_index("unit")["code"]
    share_before = (units.groupby(units).cumcount() + 0.5) / units.map(units.value_counts())
    frame = frame.assign(turn=frame["unit"].map(share_before)).sort_values(["turn", "unit"], kind="stable")
    stage = np.select([frame["code"] < 0, frame.groupby("code").cumcount() < FEWEST_IN_CLASS], [0, 1], 2)
    return frame.index.to_numpy()[np.argsort(stage, kind="stable")]
