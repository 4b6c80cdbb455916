"""Fit every classifier on each fold's training rows, and keep its probabilities for the rows held out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.core.errors import InputError
from bayesnb.evaluation import internals
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds.rivals import Rival, among, held_out
from bayesnb.evaluation.folds.splits import Fold
from bayesnb.evaluation.names import ALONE, BAYESIAN, LABELLED_ONLY, OTHER_PREDICTIVE
from bayesnb.evaluation.notes import quietly, stage
from bayesnb.evaluation.scores.performance import COVERAGE
from bayesnb.evaluation.scores.scoring import Design, row_scores
from bayesnb.sampling.diagnosis import Diagnosis

CREDIBLE = 0.9

Each = Callable[..., Iterator[Any]]  # ``map``, or that of a pool of threads.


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


def cross_validate(
    bayesian: BayesianClassifier, rivals: dict[str, Rival], data: Dataset, folds: list[Fold], each: Each = map
) -> CrossValidation:
    def run(number: int, fold: Fold) -> FoldResult:
        stage(f"Cross-validating: fold {number} of {len(folds)}, with {len(fold.train):,} training rows.")
        with quietly():
            return _fold(internals.for_parts_of(bayesian, data.counts).set_params(progress=False), rivals, data, fold)

    results = each(run, range(1, len(folds) + 1), folds)
    hidden = None if bayesian.progress is None else not bayesian.progress
    bar = tqdm(results, "Cross-validating", len(folds), unit="fold", leave=False, disable=hidden)
    return CrossValidation(data, folds, list(bar))


def _fold(bayesian: BayesianClassifier, rivals: dict[str, Rival], data: Dataset, fold: Fold) -> FoldResult:
    train, test = map(data.take, fold)
    try:
        result = _predictions(train.fit(bayesian), test)
        if data.labelled is not data:
            refit = train.labelled.fit(bayesian)
            result.log_probability[LABELLED_ONLY] = held_out(refit, test)
            result.diagnoses[LABELLED_ONLY] = refit.diagnose()
    except InputError as error:
        raise type(error)(f"On a fold's {len(train):,} training rows: {error}") from error
    for name, rival in rivals.items():
        try:
            result.log_probability[name] = rival(train.labelled, test)
        except (ValueError, TypeError, np.linalg.LinAlgError) as error:
            result.failures[name] = str(error).strip().partition("\n")[0]
    return result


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
