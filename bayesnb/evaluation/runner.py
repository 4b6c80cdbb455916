"""Fit classifiers to a fold's training rows, and keep their probabilities for the rows that it holds out.

``run_fold`` does this for ``compare``, ``assess``, ``study`` and learning curves alike. They differ only in where it
runs: in a worker process, in this one, or wherever joblib sends it.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.core.arrays import Integers
from bayesnb.core.errors import InputError, quietly
from bayesnb.core.wording import ALONE, BAYESIAN
from bayesnb.core.workers import Job, Workers
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.rivals import log_probabilities, refitted
from bayesnb.evaluation.splits import Fold, Splits


class FoldResult(NamedTuple):
    """One classifier on one fold: its (held-out rows, K) log probabilities, or the reason why it has none.

    A comparison also keeps the Bayesian classifier's credible ``interval`` and its prediction ``sets``.
    """

    log_probability: Any = None
    diagnosis: Diagnosis | None = None
    failure: str = ""
    interval: Any = None
    sets: Any = None


FoldResults = dict[str, FoldResult]  # By classifier.


def run_fold(classifiers: dict[str, Any], train: Dataset, test: Dataset) -> FoldResults:
    """Each of the ``classifiers`` is an unfitted scikit-learn classifier, or a function from ``rivals``.

    One that cannot be fitted gets a ``failure``, and does not stop the others. But if the Bayesian classifier refuses
    the table for any reason but its few rows, such as a limit of size, that error is raised.
    """
    found: FoldResults = {}
    for name, classifier in classifiers.items():
        rows = train if getattr(classifier, "semi_supervised", False) else train.labelled
        try:
            with quietly():
                if isinstance(classifier, BayesianClassifier):
                    found |= bayesian_results(name, rows.fit(classifier), test)
                elif hasattr(classifier, "fit"):
                    found[name] = FoldResult(refitted(classifier, rows, test))
                else:
                    found[name] = FoldResult(classifier(rows, test))
        except (ValueError, TypeError, np.linalg.LinAlgError) as error:
            if name == BAYESIAN and type(error) is InputError:
                raise
            failed = FoldResult(failure=str(error).strip().partition("\n")[0] or type(error).__name__)
            found |= dict.fromkeys([name, ALONE] if name == BAYESIAN else [name], failed)
    return found


def bayesian_results(name: str, model: BayesianClassifier, test: Dataset) -> FoldResults:
    """The results of a fitted Bayesian classifier. The main one also gives those of its stated model alone."""
    found = {name: FoldResult(log_probabilities(model, test), model.diagnose())}
    if name == BAYESIAN:
        found[ALONE] = found[name]
        if model.evidence_ == "pooled":
            alone = copy(model).set_params(evidence="model")
            found[ALONE] = found[name]._replace(log_probability=log_probabilities(alone, test))
    return found


def start_folds(classifiers: dict[str, Any], splits: Splits, workers: Workers) -> list[Job[FoldResults]]:
    """Start a job for each fold. It copies its rows only when it runs, so waiting jobs take no memory."""
    return [workers.start(_run_on_rows, classifiers, splits.data, fold) for fold in splits.folds]


def _run_on_rows(classifiers: dict[str, Any], data: Dataset, fold: Fold) -> FoldResults:
    return run_fold(classifiers, *map(data.take, fold))


@dataclass(frozen=True)
class CrossValidation(Splits):
    """The results of every fold. Arrays have an entry for each held-out row, fold after fold."""

    results: list[FoldResults]

    @classmethod
    def of(cls, splits: Splits, *jobs: Iterable[Job[FoldResults]]) -> Self:
        """Wait for one or more lists of ``jobs``, each of which has a job for every fold."""
        by_fold = zip(*jobs, strict=True)
        results = [{name: each for job in own for name, each in job.result().items()} for own in by_fold]
        return cls(splits.data, splits.folds, results)

    @cached_property
    def rows(self) -> Integers:
        return np.concatenate([fold.test for fold in self.folds])

    @property
    def fold_of_row(self) -> Integers:
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds]) + 1

    @cached_property
    def failures(self) -> dict[str, str]:
        """The first reason why each classifier failed in some fold. Scoring it on the other folds would flatter it."""
        return {name: each.failure for fold in reversed(self.results) for name, each in fold.items() if each.failure}

    def joined(self, name: str, field: str = "log_probability") -> Any:
        """One field of one classifier's results, for all held-out rows."""
        return np.concatenate([getattr(fold[name], field) for fold in self.results])
