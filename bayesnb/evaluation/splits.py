"""Which rows train and which are scored. Every classifier gets the same folds."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from bayesnb.core.arrays import Integers, at_most
from bayesnb.core.errors import InputError, listed, note, quietly, require_count, warn
from bayesnb.evaluation.dataset import Dataset

FEWEST_IN_CLASS = 2  # Training rows. Fewer have no variance.
MOST_SCORED = 5_000  # In each fold. Beyond this, more rows cost time and barely narrow an interval.
STUDY_FOLDS = 5


class Fold(NamedTuple):
    """The positions of the rows that train, and of those that are scored."""

    train: Integers
    test: Integers


@dataclass(frozen=True)
class Splits:
    """A table and its folds. A splitter may hold a row out several times, or never."""

    data: Dataset
    folds: list[Fold]

    @property
    def training_rows(self) -> Integers:
        """(folds,): the number of labelled rows that each fold trains on."""
        return np.array([np.sum(self.data.codes[fold.train] >= 0) for fold in self.folds])

    @property
    def overlap(self) -> float:
        """Held-out rows over training rows: Nadeau and Bengio's (2003) allowance for the correlation of the folds."""
        return sum(len(fold.test) for fold in self.folds) / self.training_rows.sum()


def make_folds(data: Dataset, cv: Any) -> list[Fold]:
    """``cv`` is a number of stratified folds, a scikit-learn splitter, or (train, test) pairs.

    No fold trains on a group that it scores or, where the rows have times, on rows as late as those that it scores.
    Unlabelled rows train wherever that allows.
    """
    known = data.labelled
    rows = np.flatnonzero(data.codes >= 0)
    try:
        if known.time is not None:
            splits = _forwards(known.time, cv)
        elif isinstance(cv, Integral):
            splits = _stratified(known, cv)
        elif hasattr(cv, "split") and not isinstance(cv, str):
            splits = cv.split(known.table.data, known.codes, known.groups)
        else:  # The user's own pairs are positions among all the rows, labelled or not.
            splits, rows = check_cv(cv, data.codes, classifier=True).split(data.codes, data.codes), np.arange(len(data))
        folds = [Fold(rows[train], rows[test]) for train, test in splits]
    except InputError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"cv cannot split these rows: {error} Change cv or groups.") from error
    if any(len(np.intersect1d(*fold)) for fold in folds):
        raise InputError("A fold of cv scores rows that it also trains on. Pass folds whose two parts are apart.")
    folds = [Fold(*(part[data.codes[part] >= 0] for part in fold)) for fold in folds]
    return [_with_unlabelled(fold, data) for fold in _scorable(_without_scored_groups(folds, data), data)]


def _forwards(time: Integers, count: Any) -> list[Fold]:
    """Cut the rows into ``count`` + 1 periods of about equal size, and score each but the first from earlier ones."""
    if not isinstance(count, Integral):
        raise InputError("time makes the folds itself, so cv must be their number. Pass cv=5, or leave time out.")
    require_count("cv", count, 2)
    periods = int(count) + 1
    by_rank = (rankdata(time) - 0.5) * periods // len(time)  # Rows of one time share their mean rank.
    period = time if time.max() < periods else by_rank
    later = np.unique(period)[1:]
    if len(later) < 2:
        raise InputError(
            "Forward validation needs rows from three times or more. With two, fit a model to the earlier rows, and "
            "assess it on the later ones."
        )
    return [Fold(np.flatnonzero(period < each), np.flatnonzero(period == each)) for each in later]


def _stratified(data: Dataset, count: Any) -> Any:
    """A class that could not spare a row always trains, unless moving its rows would split their groups."""
    require_count("cv", count, 2)
    small = data.counts <= FEWEST_IN_CLASS
    if small.all():
        raise InputError(
            f"Cross-validation needs a class of {FEWEST_IN_CLASS + 1} rows or more, and there is none. Add rows."
        )
    count = min(int(count), int(data.counts.max()))
    if data.group_count:
        splitter = StratifiedGroupKFold(min(count, data.group_count), shuffle=True, random_state=data.seed)
        return splitter.split(data.codes, data.codes, data.groups)
    if small.any():
        note(f"Class {listed(data.classes[small])} is too small to split, so it stays in training, unscored.")
    kept = np.flatnonzero(small[data.codes])
    rows = np.flatnonzero(~small[data.codes])
    splits = StratifiedKFold(count, shuffle=True, random_state=data.seed).split(rows, data.codes[rows])
    return [(np.union1d(rows[train], kept), rows[test]) for train, test in splits]


def _without_scored_groups(folds: list[Fold], data: Dataset) -> list[Fold]:
    """Periods, and splitters that ignore groups, may put a group on both sides. Its rows then leave the training."""
    if data.groups is None:
        return folds
    purged = [Fold(train[~np.isin(data.groups[train], data.groups[test])], test) for train, test in folds]
    lost = 1 - sum(len(fold.train) for fold in purged) / max(sum(len(fold.train) for fold in folds), 1)
    if lost > 0:
        advice = " Folds that keep groups whole, such as cv=5, waste none." if data.time is None else ""
        warn(f"No fold may train on a group that it scores, which costs {lost:.1%} of the training rows.{advice}")
    return purged


def _scorable(folds: list[Fold], data: Dataset) -> list[Fold]:
    """Leave unscored the rows of a class that their fold never trains on. They would make every log loss infinite."""
    known = [Fold(train, test[np.isin(data.codes[test], data.codes[train])]) for train, test in folds]
    if lost := sum(len(fold.test) for fold in folds) - sum(len(fold.test) for fold in known):
        note(f"{lost:,} held-out rows are not scored, because their fold trains on no row of their class.")
    known = [fold for fold in known if len(fold.test) and len(np.unique(data.codes[fold.train])) > 1]
    if len(known) < 2:
        remedy = "Use a splitter that shuffles and stratifies, such as cv=5."
        if data.time is not None:
            remedy = "With time, the earlier rows must hold two classes. Leave time out, or add rows."
        if data.groups is not None:
            remedy += " A fold cannot train on a group that it scores; if rows are independent, pass groups=False."
        raise InputError(
            f"A comparison needs two folds or more that train on two classes and score rows of those classes. {remedy}"
        )
    if any(len(fold.test) > MOST_SCORED for fold in known):
        note(f"Each fold trains on all its rows, and scores a random {MOST_SCORED:,} of those held out.")
    rng = data.rng()
    return [Fold(train, at_most(test, MOST_SCORED, rng)) for train, test in known]


def _with_unlabelled(fold: Fold, data: Dataset) -> Fold:
    usable = data.codes < 0
    if data.groups is not None:
        usable &= ~np.isin(data.groups, data.groups[fold.test])
    if data.time is not None:
        usable &= data.time < data.time[fold.test].min()
    return Fold(np.append(fold.train, np.flatnonzero(usable)), fold.test)


class NestedSplits(Splits):
    """The folds of a learning curve. Each trains on more and more of its rows, and always scores the same ones.

    A fold's ``train`` rows are in the order in which they are added.
    """

    @classmethod
    def of(cls, data: Dataset, folds: list[Fold]) -> Self:
        rng = data.rng()
        return cls(data, [Fold(_in_order_of_adding(data, rng.permutation(train)), test) for train, test in folds])

    @classmethod
    def repeated(cls, data: Dataset, repeats: int) -> Self:
        """Shuffle into ``STUDY_FOLDS`` folds as often as ``repeats`` needs. More repeats leave the first unchanged."""
        folds = make_folds(data, STUDY_FOLDS)
        with quietly():
            while len(folds) < repeats:
                folds += make_folds(replace(data, seed=(data.seed + len(folds)) % 2**32), STUDY_FOLDS)
        return cls.of(data, folds[:repeats])

    @property
    def sizes(self) -> range:
        """The numbers of labelled rows that every fold can train on."""
        return range(FEWEST_IN_CLASS * len(self.data.classes), self.training_rows.min() + 1)

    def at(self, size: int) -> list[Fold]:
        """The folds with their first ``size`` labelled rows, and all their unlabelled ones."""
        pairs = zip(self.folds, self.training_rows, strict=True)
        return [Fold(np.sort(train[: len(train) - labelled + size]), test) for (train, test), labelled in pairs]


def _in_order_of_adding(data: Dataset, shuffled: Integers) -> Integers:
    """Unlabelled rows come first, then ``FEWEST_IN_CLASS`` of each class, and then the classes in proportion.

    A group's rows are added together, because a larger sample would have more groups, and not larger ones.
    """
    frame = pd.DataFrame({"code": data.codes[shuffled], "unit": data.units(shuffled)}, index=shuffled)
    units = frame.drop_duplicates("unit").set_index("unit")["code"]
    share_before = (units.groupby(units).cumcount() + 0.5) / units.map(units.value_counts())
    frame = frame.assign(turn=frame["unit"].map(share_before)).sort_values(["turn", "unit"], kind="stable")
    stage = np.select([frame["code"] < 0, frame.groupby("code").cumcount() < FEWEST_IN_CLASS], [0, 1], 2)
    return frame.index.to_numpy()[np.argsort(stage, kind="stable")]
