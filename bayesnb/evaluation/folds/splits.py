"""Which rows train and which are scored. Every classifier gets the same folds."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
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

    No fold trains on a group that it scores or, where the rows have times, on rows as late as those that it scores.
    Unlabelled rows train wherever that allows.
    """
    known = data.labelled
    rows = np.flatnonzero(data.codes >= 0)
    try:
        if known.time is not None:
            splits = [(rows[train], rows[test]) for train, test in _forwards(known.time, cv)]
        elif isinstance(cv, Integral):
            splits = [(rows[train], rows[test]) for train, test in _stratified(known, cv, seed, notes)]
        elif hasattr(cv, "split") and not isinstance(cv, str):
            parts = cv.split(known.table.data, known.codes, known.groups)
            splits = [(rows[train], rows[test]) for train, test in parts]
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
    folds = _without_scored_groups(folds, data)
    return [_with_unlabelled(fold, data) for fold in _scorable(folds, data, np.random.default_rng(seed), notes)]


def with_repeats_grouped(data: Dataset, family: Any, notes: list[str]) -> Dataset:
    """Rows that repeat far beyond chance, as after oversampling, become groups: a copy is no held-out row.

    Rows that have groups keep those, and rows that the user called independent stay so.
    """
    if data.groups is not None or data.table.schema.independent:
        return data
    known = data.labelled
    with quietly():
        found = internals.copies(known.table, known.coded, family)
    if found is None:
        return data
    repeated = len(found) - len(np.unique(found))
    notes.append(f"Identical rows are held out together: {repeated:,} of {len(found):,} repeat an earlier row exactly.")
    groups = len(data) + np.arange(len(data))
    groups[data.codes >= 0] = found
    return replace(data, groups=groups, copies=True)


def _forwards(time: Integers, count: Any) -> list[Fold]:
    """Periods of about equal rows, one more than the folds. Each but the first is scored after those before it."""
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


def _without_scored_groups(folds: list[Fold], data: Dataset) -> list[Fold]:
    """Periods, and splitters that ignore groups, put some on both sides. Their other rows then leave the training."""
    if data.groups is None:
        return folds
    purged = [Fold(train[~np.isin(data.groups[train], data.groups[test])], test) for train, test in folds]
    lost = 1 - sum(len(fold.train) for fold in purged) / max(sum(len(fold.train) for fold in folds), 1)
    if lost > 0:
        advice = " Folds that keep groups whole, such as cv=5, waste none." if data.time is None else ""
        warn(f"No fold may train on a group that it scores, which costs {lost:.1%} of the training rows.{advice}")
    return purged


def _with_unlabelled(fold: Fold, data: Dataset) -> Fold:
    usable = data.codes < 0
    if data.groups is not None:
        usable &= ~np.isin(data.groups, data.groups[fold.test])
    if data.time is not None:
        usable &= data.time < data.time[fold.test].min()
    return Fold(np.append(fold.train, np.flatnonzero(usable)), fold.test)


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
    kept = np.flatnonzero(small[data.codes])
    rows = np.flatnonzero(~small[data.codes])
    splits = StratifiedKFold(count, shuffle=True, random_state=seed).split(rows, data.codes[rows])
    return [Fold(np.union1d(rows[train], kept), rows[test]) for train, test in splits]


def _scorable(folds: list[Fold], data: Dataset, rng: np.random.Generator, notes: list[str]) -> list[Fold]:
    """No classifier can predict a class that it never saw, so such rows would only make every loss infinite."""
    known = [Fold(train, test[np.isin(data.codes[test], data.codes[train])]) for train, test in folds]
    lost = sum(len(fold.test) for fold in folds) - sum(len(fold.test) for fold in known)
    if lost:
        notes.append(f"{lost:,} held-out rows are not scored, because their fold trains on no row of their class.")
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
        notes.append(f"Each fold trains on all its rows, and scores a random {MOST_SCORED:,} of those held out.")
    return [Fold(train, at_most(test, MOST_SCORED, rng)) for train, test in known]
