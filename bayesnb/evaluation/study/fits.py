"""Run a study's fits through joblib, and keep each one's scores as it ends."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm import tqdm

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.threads import cores, single_threaded_blas
from bayesnb.evaluation import internals
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds.rivals import held_out, rivals_of
from bayesnb.evaluation.folds.splits import Fold
from bayesnb.evaluation.names import ALONE, BAYESIAN
from bayesnb.evaluation.notes import quietly, stage
from bayesnb.evaluation.scores.scoring import row_scores
from bayesnb.evaluation.study.journal import Journal, Record
from bayesnb.evaluation.study.ladder import Ladder
from bayesnb.plug_in import PlugInClassifier

# From training and held-out rows: the log probabilities of each of an entry's names, and whether its sampler converged.
# The whole table's class counts come last, so that all its Bayesian fits share one compiled sampler.
Predict = Callable[[Dataset, Dataset, Integers], tuple[list[Floats], bool]]
Entries = dict[tuple[str, ...], Predict]  # One fit gives both the pooled classifier and its stated model.


@dataclass(frozen=True)
class Plan:
    """What is fitted on one table."""

    ladder: Ladder
    sizes: list[int]
    entries: Entries


def entries_of(bayesian: BayesianClassifier, plug_in: PlugInClassifier, guests: dict[str, Any], seed: int) -> Entries:
    entries: Entries = {(BAYESIAN, ALONE): partial(_pooled_and_alone, clone(bayesian).set_params(progress=False))}
    for name, rival in rivals_of(plug_in, guests, seed).items():
        if isinstance(guests.get(name), BayesianClassifier):
            entries[name,] = partial(_bayesian_guest, clone(guests[name]).set_params(progress=False))
        else:
            entries[name,] = partial(_rival, rival)
    return entries


def _pooled_and_alone(
    classifier: BayesianClassifier, train: Dataset, test: Dataset, counts: Integers
) -> tuple[list[Floats], bool]:
    model = train.fit(internals.for_parts_of(classifier, counts))
    return [held_out(model, test), held_out(internals.alone(model), test)], model.diagnose().ok


def _bayesian_guest(
    classifier: BayesianClassifier, train: Dataset, test: Dataset, counts: Integers
) -> tuple[list[Floats], bool]:
    model = (train if classifier.semi_supervised else train.labelled).fit(internals.for_parts_of(classifier, counts))
    return [held_out(model, test)], model.diagnose().ok


def _rival(
    rival: Callable[[Dataset, Dataset], Floats], train: Dataset, test: Dataset, counts: Integers
) -> tuple[list[Floats], bool]:
    return [rival(train.labelled, test)], True


@dataclass(frozen=True)
class _Fit:
    """One entry on one split. Its ``key`` changes with anything that could change its scores."""

    table: str
    rows: int
    repeat: int
    names: tuple[str, ...]
    split: Fold
    key: str


def run(plans: Mapping[str, Plan], journal: Journal, progress: bool | None) -> pd.DataFrame:
    """A row for each table, size, repeat and classifier. What the ``journal`` holds is not fitted again.

    A table's fits go together, so that its compiled programs are reused. They run on threads, which share those
    programs, unless ``joblib.parallel_config`` names another backend.
    """
    fits = [fit for table, plan in plans.items() for fit in _fits(table, plan, journal)]
    missing = {fit.key: fit for fit in fits if fit.key not in journal}
    if len(missing) < len(fits):
        stage(f"{len(fits) - len(missing):,} of the {len(fits):,} fits are done already.")

    jobs = (_job(fit, plans[fit.table]) for fit in missing.values())
    workers = joblib.parallel.get_active_backend()[1] or cores()
    parallel = joblib.Parallel(workers, prefer="threads", return_as="generator_unordered", batch_size=1)
    with single_threaded_blas():
        for key, records in _with_progress(parallel(jobs), len(missing), progress):
            journal.add(key, records)

    scores = [
        {"table": fit.table, "rows": fit.rows, "repeat": fit.repeat, "classifier": name} | record
        for fit in fits
        for name, record in zip(fit.names, journal[fit.key], strict=True)
    ]
    return pd.DataFrame(scores)


def _fits(table: str, plan: Plan, journal: Journal) -> Iterator[_Fit]:
    data = plan.ladder.data
    entries = {names: journal.key(table, names, predict) for names, predict in plan.entries.items()}
    types = [repr(dtype) for dtype in getattr(data.table.data, "dtypes", [])]  # The fingerprint is of values alone.
    of_data = journal.key(data.fingerprint, types, data.table.container, data.groups)
    for rows in plan.sizes:
        for repeat, fold in enumerate(plan.ladder.folds, start=1):
            split = plan.ladder.rung(fold, rows)
            of_split = journal.key(of_data, split)
            for names, of_entry in entries.items():
                yield _Fit(table, rows, repeat, names, split, journal.key(of_split, of_entry))


def _job(fit: _Fit, plan: Plan) -> Any:
    data = plan.ladder.data
    train, test = map(data.take, fit.split)
    return joblib.delayed(_records)(fit.key, plan.entries[fit.names], len(fit.names), train, test, data.counts)


def _records(
    key: str, predict: Predict, count: int, train: Dataset, test: Dataset, counts: Integers
) -> tuple[str, list[Record]]:
    """A record for each of an entry's ``count`` names."""
    try:
        with quietly():
            predictions, converged = predict(train, test, counts)
    except (ValueError, TypeError, np.linalg.LinAlgError) as error:
        return key, [failed(str(error).strip().partition("\n")[0] or type(error).__name__)] * count
    return key, [scored(log_probability, test.codes, converged) for log_probability in predictions]


def scored(log_probability: Floats, codes: Integers, converged: bool) -> Record:
    return row_scores(log_probability, codes).mean().to_dict() | {"converged": bool(converged), "failure": ""}


def failed(reason: str) -> Record:
    return {"log_loss": np.inf, "brier": np.nan, "accuracy": np.nan, "converged": True, "failure": reason}


def _with_progress(results: Iterator[Any], total: int, shown: bool | None) -> Iterator[Any]:
    """With a bar, and a line in the log for each tenth of the fits. Both give the time left at the mean pace so far."""
    start, hidden = time.monotonic(), None if shown is None else not shown
    bar = tqdm(results, "Fitting", total, leave=False, unit="fit", smoothing=0, disable=hidden)
    for done, result in enumerate(bar, start=1):
        yield result
        if done < total and 10 * done // total > 10 * (done - 1) // total:
            left = (time.monotonic() - start) * (total - done) / done
            stage(f"Finished {done:,} of {total:,} fits; about {tqdm.format_interval(left)} left.")
