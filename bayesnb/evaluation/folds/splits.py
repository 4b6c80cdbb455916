"""Which rows train and which are scored. Every classifier gets the same folds."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from bayesnb.core.arrays import Integers
from bayesnb.core.errors import InputError, listed, require_count, warn
from bayesnb.evaluation import internals
from bayesnb.evaluation.dataset import Dataset, at_most
from bayesnb.evaluation.notes import quietly

SPLITTABLE = 3  # Holding out a row must leave two, the fewest that have a spread.
MOST_SCORED = 5_000  # In each fold. Beyond this, more rows cost time and barely narrow an interval.


class Fold(NamedTuple):
    """Positions of rows."""

    train: Integers
    test: Integers


def make_folds(data: Dataset, cv: Any, seed: int, notes: list[str]) -> list[Fold]:
    """``cv`` is a number of stratified folds, a scikit-learn splitter, or (train, test) pairs.

    Unlabelled rows train in every fold that does not hold out their group.
    """
    known, rows = data.labelled, np.flatnonzero(data.codes >= 0)
    try:
        if isinstance(cv, Integral):
            splits = [(rows[train], rows[test]) for train, test in _stratified(known, cv, seed, notes)]
        elif hasattr(cv, "split") and not isinstance(cv, str):
            splits = [
                (rows[train], rows[test]) for train, test in cv.split(known.table.data, known.codes, known.groups)
            ]
        else:
            splits = check_cv(cv, data.codes, classifier=True).split(data.codes, data.codes)
        folds = [Fold(*(np.arange(len(data))[part] for part in split)) for split in splits]
    except InputError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"cv cannot split these rows: {error} Change cv or groups.") from error
    if any(len(np.intersect1d(*fold)) for fold in folds):
        raise InputError("A fold of cv scores rows that it also trains on. Pass folds whose two parts are apart.")
    folds = [Fold(*(part[data.codes[part] >= 0] for part in fold)) for fold in folds]
    return [_with_unlabelled(fold, data) for fold in _scorable(folds, data, np.random.default_rng(seed), notes)]


def with_repeats_grouped(data: Dataset, family: Any, cv: Any, notes: list[str]) -> Dataset:
    """Rows that repeat far beyond chance, as after oversampling, become groups: a copy is no held-out row."""
    known = data.labelled
    with quietly():
        found = internals.copies(known.table, known.coded, family)
    if found is None:
        return data
    if not isinstance(cv, Integral):
        warn("Many rows are copies of others. Unless cv keeps copies in one fold, every score is too kind.")
        return data
    notes.append("Many rows are copies of others, so each row stays in one fold with its copies.")
    groups = len(data) + np.arange(len(data))
    groups[data.codes >= 0] = found
    return replace(data, groups=groups)


def _with_unlabelled(fold: Fold, data: Dataset) -> Fold:
    apart = True if data.groups is None else ~np.isin(data.groups, data.groups[fold.test])
    return Fold(np.append(fold.train, np.flatnonzero((data.codes < 0) & apart)), fold.test)


def _stratified(data: Dataset, count: Any, seed: int, notes: list[str]) -> list[Fold]:
    require_count("cv", count, 2)
    small = data.counts < SPLITTABLE
    if small.all():
        raise InputError(f"Cross-validation needs a class of {SPLITTABLE} rows or more, and there is none. Add rows.")
    count = min(int(count), int(data.counts.max()))
    if data.groups is not None:  # No row may be moved here, since that would split its group.
        splitter = StratifiedGroupKFold(min(count, len(np.unique(data.groups))), shuffle=True, random_state=seed)
        return [Fold(*split) for split in splitter.split(data.codes, data.codes, data.groups)]
    if small.any():
        notes.append(f"Class {listed(data.classes[small])} is too small to split, so it stays in training, unscored.")
    kept, rows = np.flatnonzero(small[data.codes]), np.flatnonzero(~small[data.codes])
    splits = StratifiedKFold(count, shuffle=True, random_state=seed).split(rows, data.codes[rows])
    return [Fold(np.union1d(rows[train], kept), rows[test]) for train, test in splits]


def _scorable(folds: list[Fold], data: Dataset, rng: np.random.Generator, notes: list[str]) -> list[Fold]:
    """No classifier can predict a class that it never saw, so such rows would only make every loss infinite."""
    known = [Fold(train, test[np.isin(data.codes[test], data.codes[train])]) for train, test in folds]
    if lost := sum(len(before.test) - len(after.test) for before, after in zip(folds, known, strict=True)):
        notes.append(f"{lost:,} held-out rows are not scored, because their fold trains on no row of their class.")
    known = [fold for fold in known if len(fold.test) and len(np.unique(data.codes[fold.train])) > 1]
    if len(known) < 2:
        raise InputError(
            "A comparison needs two folds or more that train on two classes and score rows of those classes. "
            "Use a splitter that shuffles and stratifies, such as cv=5."
        )
    if any(len(fold.test) > MOST_SCORED for fold in known):
        notes.append(f"Each fold trains on all its rows, and scores a random {MOST_SCORED:,} of those held out.")
    return [Fold(train, at_most(test, MOST_SCORED, rng)) for train, test in known]
