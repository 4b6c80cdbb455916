"""``study``: fit every classifier to each table at each size, through joblib, and keep the scores as they come."""

import json
import pickle
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import count, takewhile
from numbers import Real
from os import PathLike
from typing import Any, NamedTuple
from uuid import uuid4

import joblib
import numpy as np
from joblib.parallel import MultiprocessingBackend, get_active_backend
from tqdm import tqdm

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.classifier import for_parts_of
from bayesnb.core.arrays import Integers
from bayesnb.core.errors import InputError, SamplingWarning, listed, noted, require_count, stage, warn
from bayesnb.core.threads import cores, single_threaded_blas
from bayesnb.core.wording import ALONE, BAYESIAN, PLUG_IN, VARIANTS
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.results import versions
from bayesnb.evaluation.rivals import Lineup
from bayesnb.evaluation.runner import CrossValidation, FoldResults, run_fold
from bayesnb.evaluation.scores import row_scores
from bayesnb.evaluation.splits import STUDY_FOLDS, NestedSplits
from bayesnb.evaluation.study import Study
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.forms import Form
from bayesnb.families.discrete.words import splitter
from bayesnb.families.interface import SummaryOptions
from bayesnb.files.outputs import check_writable, make_folder
from bayesnb.model.summary import Summary

SHARES = (0.1, 0.2, 0.4, 0.7)  # The parts of each fold that a comparison's learning curves train on.
# The default sizes for a single table are halvings of its largest, down to these limits.
FEWEST_ROWS, MOST_HALVINGS = 10, 5

Record = dict[str, Any]  # A row of ``Study.scores``.


def study(
    tables: Mapping[Any, tuple[Any, ...]],
    sizes: Iterable[int] | None = None,
    repeats: int | None = None,
    classifiers: Mapping[str, Any] | Iterable[Any] | None = None,
    folder: str | PathLike[str] | None = None,
    **settings: Any,
) -> Study:
    """Train the classifiers of ``compare`` on more and more rows of each table, and combine the results.

    Parameters
    ----------
    tables : {name: (X, y)}, or {name: (X, y, groups)}
    sizes : numbers of training rows
        Each table takes those up to four fifths of its rows. By default 20, 50, 100, 200, 500 and so on, or for a
        single table, halvings of the most that it allows.
    repeats : int
        Splits of each table; by default 5, which hold each row out once.
    classifiers : {name: classifier}, or a list
        More scikit-learn classifiers for the same splits, such as a ``BayesianClassifier`` with another prior.
    folder : a path
        Keeps each finished fit's scores, so that the same call resumes a run that was stopped.
    **settings
        Those of ``BayesianClassifier`` and ``PlugInClassifier``. ``random_state`` is 0 unless given.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> found = study({"iris": load_iris(return_X_y=True)}, sizes=[15], repeats=2, prior="conjugate")
    >>> pairs = found.differences.set_index(["classifier", "rival"])
    >>> bool(pairs.loc[("Bayesian", "plug-in"), "ratio"] < 0.5)
    True
    """
    lineup = Lineup(settings, () if classifiers is None else classifiers)
    repeats = STUDY_FOLDS if repeats is None else repeats
    require_count("repeats", repeats, 2)
    sizes = None if sizes is None else _checked_sizes(sizes)
    if not isinstance(tables, Mapping) or not tables:
        raise InputError("tables must be a dictionary with an entry for each table, such as {'wine': (X, y)}.")
    if len(set(map(str, tables))) < len(tables):
        raise InputError(f"Two of the tables {listed(tables)} have names that read alike. Give each its own.")

    with noted() as notes:
        read = {str(name): _read(str(name), table, lineup, repeats) for name, table in tables.items()}
        sizes = sizes or default_sizes([splits.sizes for splits in read.values()])
        curves = [
            LearningCurve.of(name, each, _sizes_of(name, each.sizes, sizes), lineup, lineup.expected_form(each.data))
            for name, each in read.items()
        ]
        used = sorted({rows for curve in curves for rows in curve.sizes})
        if unused := sorted(set(sizes) - set(used)):
            warn(f"No table can train on {listed(unused)} rows: each takes from two a class to four fifths of its own.")
    with noted():  # A second block, so that the warnings above are given before the long wait.
        scores = run(curves, Journal(folder), lineup.bayesian.progress)
    if all(failures := [each["failure"] for each in scores if each["classifier"] == BAYESIAN]):
        raise InputError(f"The Bayesian classifier could not be fitted at any size. {failures[-1]}")
    design = {"sizes": used, "repeats": repeats, "folds": "stratified five-fold cross-validation"} | lineup.settings
    found = Study(scores, [curve.description() for curve in curves], design | lineup.in_folds.get_params(), notes)
    if not found.ok:
        warn("Sampling diagnostics failed in some fits. See the study's failures and diagnostics.", SamplingWarning)
    return found


def _checked_sizes(sizes: Any) -> list[int]:
    sizes = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    for rows in sizes:
        require_count("Each of sizes, a number of training rows,", rows, 4)
    if not sizes:
        raise InputError("sizes is empty. Give numbers of training rows, such as [20, 50, 100], or leave it out.")
    return sorted(set(map(int, sizes)))


def _read(name: str, table: Any, lineup: Lineup, repeats: int) -> NestedSplits:
    """Read and split a table. Whatever a fit would refuse or warn of is said now, under the table's name."""
    if not isinstance(table, tuple | list) or len(table) not in (2, 3):
        raise InputError(f"Table {name!r} must be (X, y) or (X, y, groups), not a {type(table).__name__}.")
    try:
        with noted(f"Table {name!r}: "):
            data = lineup.read(*(*table, None)[:3])
            known, options = data.labelled, SummaryOptions("diagonal", lineup.bayesian.tokenizer)
            Summary.of(known.table, known.coded, known.layout, options).informative(known.layout.left_out)
            return NestedSplits.repeated(data, repeats)
    except InputError as error:
        raise type(error)(f"Table {name!r}: {error}") from error


def default_sizes(possible: list[range]) -> list[int]:
    """Choose sizes, given those that each table allows. A table that no round number suits gets its largest."""
    largest = max(sizes.stop for sizes in possible) - 1
    if len(possible) == 1:
        halvings = (largest >> halving for halving in range(MOST_HALVINGS, 0, -1))
        return [*(rows for rows in halvings if rows >= FEWEST_ROWS), largest]
    round_numbers = (digits * 10**power for power in count() for digits in (20, 50, 100))
    shared = set(takewhile(lambda rows: rows <= largest, round_numbers))
    return sorted(shared | {sizes.stop - 1 for sizes in possible if shared.isdisjoint(sizes)})


def _sizes_of(name: str, possible: range, sizes: list[int]) -> list[int]:
    if not possible:
        raise InputError(f"Table {name!r} has too few rows to train on two of each class. Leave it out.")
    if own := [rows for rows in sizes if rows in possible]:
        return own
    raise InputError(
        f"Table {name!r} can train on {possible[0]:,} to {possible[-1]:,} rows, and sizes has no such number. Add one, "
        "or leave the table out."
    )


def training_shares(setting: Any) -> list[float]:
    """The ``learning_curves`` setting of ``compare``, as shares of the training rows, short of all of them."""
    if isinstance(setting, bool):
        return list(SHARES) if setting else []
    shares: list[Any] = list(setting) if isinstance(setting, Iterable) else [None]
    if not all(isinstance(share, Real) and 0 < float(share) <= 1 for share in shares):
        raise InputError(f"learning_curves must be True, or shares of the rows such as [0.1, 0.5], not {setting!r}.")
    return [share for share in shares if share < 1]


def learning_curves_of(whole: CrossValidation, shares: list[float], lineup: Lineup, form: Form) -> Study:
    """A study whose repeats are a comparison's folds. The ``whole`` comparison is its largest size."""
    splits, most = NestedSplits.of(whole.data, whole.folds), round(whole.training_rows.mean())
    wanted = {max(round(share * most), splits.sizes.start) for share in shares}
    sizes = sorted(rows for rows in wanted if rows in splits.sizes and rows < most)
    curve = LearningCurve.of("", splits, sizes, lineup, form)
    scores = run([curve], Journal(None), lineup.bayesian.progress)
    for repeat, (fold, results) in enumerate(zip(whole.folds, whole.results, strict=True), start=1):
        scores += _records({"table": "", "rows": most, "repeat": repeat}, results, whole.data.codes[fold.test])
    design = {"repeats": len(whole.folds), "folds": "the comparison's cross-validation"}
    return Study(scores, [curve.description()], design | lineup.in_folds.get_params(), [])


class LearningCurve(NamedTuple):
    """What is fitted on one table: each of the ``classifiers``, at each of the ``sizes``, on each of the ``splits``."""

    table: str
    splits: NestedSplits
    sizes: list[int]
    classifiers: dict[str, Any]

    @classmethod
    def of(cls, table: str, splits: NestedSplits, sizes: list[int], lineup: Lineup, form: Form) -> "LearningCurve":
        """Bayesian fits are padded to the whole table's class counts, so that all sizes share a compiled sampler."""
        classifiers = {BAYESIAN: lineup.in_folds} | lineup.rivals(form) | lineup.guests
        for name, each in classifiers.items():
            if isinstance(each, BayesianClassifier):
                classifiers[name] = for_parts_of(each, splits.data.counts).set_params(progress=False)
        return cls(table, splits, sizes, classifiers)

    def description(self) -> dict[str, Any]:
        """The table's row of ``Study.data``, and its ``overlap``."""
        data, plug_in = self.splits.data, self.classifiers[PLUG_IN]
        classes, blocks = len(data.classes), data.layout.blocks
        return {
            "table": self.table,
            "rows": len(data.labelled),
            "classes": classes,
            "columns": sum(len(columns) for _, columns in blocks),
            "parameters": classes - 1 + sum(_parameters(data, *block, plug_in) for block in blocks),
            "plug_in_covariance": plug_in.covariance,
            "grouped": data.groups is not None,
            "sha256": data.fingerprint,
            "overlap": self.splits.overlap,
        }


def _parameters(data: Dataset, family: str, columns: tuple[Any, ...], plug_in: Any) -> int:
    """The number of parameters that the plug-in classifier estimates for one block of columns."""
    classes, size, series = len(data.classes), len(columns), data.table.series
    if FAMILIES[family].continuous:
        matrix = size * (size + 1) // 2
        return classes * size + {"tied": matrix, "diagonal": classes * size}.get(plug_in.covariance, classes * matrix)
    if FAMILIES[family].one_column:
        words = splitter(plug_in.tokenizer)
        size = len({word for text in series(columns[0]).dropna() for word in words(str(text))})
    elif family == "categorical":
        size = sum(max(series(column).nunique() - 1, 0) for column in columns)
    return classes * size


class Journal(dict[str, list[Record]]):
    """The scores of finished fits, by a hash of all that went into them. In a folder, they outlast a stopped run.

    The file has a line for each fit, and only ever grows. A fit whose line was cut short is done again.
    """

    def __init__(self, folder: str | PathLike[str] | None) -> None:
        self._path = None if folder is None else make_folder(folder) / "fits.jsonl"
        if self._path:
            check_writable(self._path)
            self._path.touch()
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):
                    self.update(json.loads(line))

    def key(self, *parts: Any) -> str:
        """A hash of these parts and of the installed versions. With no folder, any new key will do."""
        try:
            return joblib.hash((versions(), parts)) if self._path else uuid4().hex
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(
                "With a folder, every classifier and setting must be picklable, so that a later run can recognise it. "
                "Define functions at the top of a module and not as lambdas, or leave folder out."
            ) from error

    def add(self, key: str, records: list[Record]) -> None:
        self[key] = records
        if self._path:
            with self._path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps({key: records}))  # The break comes first, to end any line cut short.


def _identity(data: Dataset) -> tuple[Any, ...]:
    """All that a fit can see of the data: the cells, their types, the schema, and every other field of the dataset."""
    table = data.table
    others = replace(data, table=None, row_names=None)  # type: ignore[arg-type]
    return data.fingerprint, list(getattr(table.data, "dtypes", [])), table.container, asdict(table.schema), others


def run(curves: list[LearningCurve], journal: Journal, progress: bool | None) -> list[Record]:
    """A record for each table, size, repeat and classifier. What the ``journal`` holds is not fitted again.

    A table's fits go together, so that its compiled programs are reused. They run on threads, which share those
    programs, unless ``joblib.parallel_config`` names another backend.
    """
    fits = {}
    for table, splits, sizes, classifiers in curves:
        of_data = journal.key(_identity(splits.data))
        for rows in sizes:
            for repeat, fold in enumerate(splits.at(rows), start=1):
                place = {"table": table, "rows": rows, "repeat": repeat}
                for name, each in classifiers.items():
                    fits[journal.key(of_data, place, fold, name, each)] = place, {name: each}, splits.data, fold
    missing = {key: fit for key, fit in fits.items() if key not in journal}
    if len(missing) < len(fits):
        stage(f"{len(fits) - len(missing):,} of the {len(fits):,} fits are done already.")

    jobs = (
        joblib.delayed(_fit)(key, place, classifier, *map(data.take, fold))
        for key, (place, classifier, data, fold) in missing.items()
    )
    start, total, hidden = time.monotonic(), len(missing), None if progress is None else not progress
    with single_threaded_blas():
        bar = tqdm(_parallel()(jobs), "Fitting", total, leave=False, unit="fit", smoothing=0, disable=hidden)
        for done, (key, records) in enumerate(bar, start=1):
            journal.add(key, records)
            if done < total and 10 * done // total > 10 * (done - 1) // total:  # After each tenth of the fits.
                left = (time.monotonic() - start) * (total - done) / done
                stage(f"Finished {done:,} of {total:,} fits; about {tqdm.format_interval(left)} left.")
    return [record for key in fits for record in journal[key]]


def _parallel() -> Any:
    """The user's joblib backend, which hands over each result as it finishes if it can.

    The "multiprocessing" backend forks, and a fork of a process that has used JAX can deadlock. So "loky", which also
    runs local processes, takes its place.
    """
    backend, jobs = get_active_backend()
    forks = isinstance(backend, MultiprocessingBackend)
    return_as = "generator_unordered" if forks or backend.supports_return_generator else "list"
    return joblib.Parallel(jobs or cores(), "loky" if forks else None, return_as, batch_size=1, prefer="threads")


def _fit(
    key: str, place: Record, classifier: dict[str, Any], train: Dataset, test: Dataset
) -> tuple[str, list[Record]]:
    return key, _records(place, run_fold(classifier, train, test), test.codes)


def _records(place: Record, results: FoldResults, codes: Integers) -> list[Record]:
    """Score one fold's results. Of the Bayesian classifier's variants, a study has only the model alone."""
    records = []
    for name, each in results.items():
        if name in (BAYESIAN, ALONE) or name not in VARIANTS:
            scores = {"log_loss": np.inf, "brier": np.nan, "accuracy": np.nan}
            if not each.failure:
                scores = row_scores(each.log_probability, codes).mean().to_dict()
            converged = each.diagnosis is None or bool(each.diagnosis.ok)
            records.append(place | {"classifier": name, **scores, "converged": converged, "failure": each.failure})
    return records
