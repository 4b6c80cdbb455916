"""Fit every classifier on each fold's training rows, and keep its probabilities for the rows held out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm import tqdm

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.core.errors import InputError
from bayesnb.core.threads import cores, in_parallel
from bayesnb.core.workers import Job, Workers
from bayesnb.evaluation import internals
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds.rivals import Rival, among, held_out
from bayesnb.evaluation.folds.splits import Fold
from bayesnb.evaluation.names import ALONE, BAYESIAN, LABELLED_ONLY, OTHER_PREDICTIVE
from bayesnb.evaluation.notes import quietly, stage
from bayesnb.evaluation.scores.performance import COVERAGE
from bayesnb.evaluation.scores.scoring import Design, row_scores

CREDIBLE = 0.9


class Rivalled(NamedTuple):
    """Some rivals on one fold: each has either its log probabilities, or the reason why it failed."""

    log_probability: dict[str, Floats]
    failures: dict[str, str]


@dataclass(frozen=True)
class FoldResult:
    """One fold. Arrays are (held-out rows, K), with a last axis of two for ``interval``."""

    log_probability: dict[str, Floats]
    interval: Floats
    sets: Mask
    joint_error: float
    diagnoses: dict[str, Diagnosis]
    failures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CrossValidation:
    """Held-out results, fold after fold. A splitter may hold a row out several times, or never."""

    data: Dataset
    folds: list[Fold]
    results: list[FoldResult]

    @cached_property
    def rows(self) -> Integers:
        return np.concatenate([fold.test for fold in self.folds])

    @property
    def codes(self) -> Integers:
        return self.data.codes[self.rows]

    @property
    def fold_of_row(self) -> Integers:
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds]) + 1

    @property
    def training_rows(self) -> float:
        """The mean number of labelled rows that a fold trains on."""
        return float(np.mean([np.sum(self.data.codes[fold.train] >= 0) for fold in self.folds]))

    @cached_property
    def failures(self) -> dict[str, str]:
        """Why a classifier has no score. Scoring it only on the folds where it exists would flatter it."""
        return {name: reason for result in reversed(self.results) for name, reason in result.failures.items()}

    @cached_property
    def log_probability(self) -> dict[str, Floats]:
        """(held-out rows, K) for each classifier."""
        found = [result.log_probability for result in self.results]
        return {name: np.concatenate([fold[name] for fold in found]) for name in found[0] if name not in self.failures}

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The mean of each measure over all held-out rows, indexed by classifier."""
        means = {name: row_scores(values, self.codes).mean() for name, values in self.log_probability.items()}
        return pd.DataFrame(means).T.rename_axis("classifier")

    @cached_property
    def design(self) -> Design:
        overlap = len(self.rows) / len(self.folds) / self.training_rows
        return Design(self.fold_of_row, self.data.units(self.rows), overlap)


def start_rivals(rivals: dict[str, Rival], data: Dataset, folds: list[Fold], workers: Workers) -> list[Job[Rivalled]]:
    return [workers.start(_rivalled, rivals, data, fold) for fold in folds]


def cross_validate(
    bayesian: BayesianClassifier, rivals: list[list[Job[Rivalled]]], data: Dataset, folds: list[Fold], workers: Workers
) -> CrossValidation:
    """NUTS runs here, where it is compiled. The rest of each fold is a job for the ``workers``, like the ``rivals``."""
    silent = clone(bayesian).set_params(progress=False)
    hidden = None if bayesian.progress is None else not bayesian.progress

    def start(number: int) -> Job[FoldResult]:
        fold = folds[number]
        stage(f"Cross-validating: fold {number + 1} of {len(folds)}, with {len(fold.train):,} training rows.")
        train, test = map(data.take, fold)
        with _on_fold(train):
            sampled = [train.fit(internals.until_sampled(silent))]
            if data.labelled is not data:
                sampled.append(train.labelled.fit(internals.until_sampled(silent)))
        job = workers.start(_fold, train, test, *sampled)
        of_fold: list[Job[Any]] = [job, *(of_folds[number] for of_folds in rivals)]
        for each in of_fold:
            if not each.is_shared:  # The table may be large, so its fits must not pile up.
                each.result()
        bar.update()
        return job

    with tqdm(desc="Cross-validating", total=len(folds), unit="fold", leave=False, disable=hidden) as bar:
        # Only NUTS gains from threads, and the user's own classifiers may not bear them.
        threads = cores() // bayesian.chains if all(of_folds[0].is_shared for of_folds in rivals) else 1
        numbers = range(len(folds))
        jobs = in_parallel(start, numbers, most=threads) if threads > 1 else list(map(start, numbers))
        if workers.count:  # Otherwise every job that is needed has been done.
            workers.finish()
    results = [job.result() for job in jobs]
    for of_folds in rivals:
        for result, job in zip(results, of_folds, strict=True):
            result.log_probability.update(job.result().log_probability)
            result.failures.update(job.result().failures)
    return CrossValidation(data, folds, results)


@contextmanager
def _on_fold(train: Dataset) -> Iterator[None]:
    try:
        with quietly():
            yield
    except InputError as error:
        raise type(error)(f"On a fold's {len(train):,} training rows: {error}") from error


def _fold(
    train: Dataset, test: Dataset, sampled: BayesianClassifier, of_labelled: BayesianClassifier | None = None
) -> FoldResult:
    with _on_fold(train):
        result = _predictions(internals.completed(sampled), test)
        if of_labelled is not None:
            refit = internals.completed(of_labelled)
            result.log_probability[LABELLED_ONLY] = held_out(refit, test)
            result.diagnoses[LABELLED_ONLY] = refit.diagnose()
    return result


def _rivalled(rivals: dict[str, Rival], data: Dataset, fold: Fold) -> Rivalled:
    train, test = map(data.take, fold)
    found = Rivalled({}, {})
    for name, rival in rivals.items():
        try:
            with quietly():
                found.log_probability[name] = rival(train.labelled, test)
        except (ValueError, TypeError, np.linalg.LinAlgError) as error:
            found.failures[name] = str(error).strip().partition("\n")[0]
    return found


def _predictions(model: BayesianClassifier, test: Dataset) -> FoldResult:
    """Those of the Bayesian classifier and of its variants, which need no fit of their own."""
    classes = model.classes_
    table = test.table
    joint, joint_error = internals.joint_predictive(model, table)
    alone = {"mean": internals.alone(model, predictive="mean").predict_log_proba(table), "joint": joint}
    found = {
        BAYESIAN: model.predict_log_proba(table) if model.evidence_ == "pooled" else alone[model.predictive],
        ALONE: alone[model.predictive],
        OTHER_PREDICTIVE[model.predictive]: alone["joint" if model.predictive == "mean" else "mean"],
    }
    return FoldResult(
        log_probability={name: among(test, classes, values) for name, values in found.items()},
        interval=among(test, classes, model.predict_interval(table, CREDIBLE), absent=0.0),
        sets=among(test, classes, model.predict_set(table, COVERAGE), absent=False),
        joint_error=joint_error,
        diagnoses={BAYESIAN: model.diagnose()},
    )
