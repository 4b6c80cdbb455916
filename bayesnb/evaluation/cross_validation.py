"""Fit every classifier on each fold's training rows, and keep its probabilities for the rows held out."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm import tqdm

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.errors import InputError
from bayesnb.core.labels import positions
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds import Fold
from bayesnb.evaluation.notes import quietly
from bayesnb.evaluation.rivals import Logistic, TunedPlugIn
from bayesnb.evaluation.scoring import MEASURES, Design, paired_difference, row_scores
from bayesnb.prediction.decisions import quantiles
from bayesnb.prediction.predictor import Scores
from bayesnb.sampling.diagnosis import Diagnosis

BAYESIAN, GAUSSIAN = "Bayesian", "Bayesian, Gaussian classes"
PLUG_IN, REGULARISED, LOGISTIC = "plug-in", "regularised plug-in", "logistic regression"
OTHER_PREDICTIVE = {"mean": "Bayesian, joint predictive", "joint": "Bayesian, mean predictive"}
CREDIBLE = 0.9


@dataclass
class FoldResult:
    """One fold. Arrays are (held-out rows, K), with a last axis of two for ``interval``."""

    log_probability: dict[str, Floats]
    interval: Floats
    joint_error: Floats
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
        return self.data.truth[self.rows]

    @property
    def fold_of_row(self) -> Integers:
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds]) + 1

    @cached_property
    def failures(self) -> dict[str, str]:
        """Why a classifier has no score. Scoring it only on the folds where it exists would flatter it."""
        return {name: reason for result in reversed(self.results) for name, reason in result.failures.items()}

    @cached_property
    def log_probability(self) -> dict[str, Floats]:
        """(held-out rows, K) for each classifier. A fold that chose Gaussian classes is its own Gaussian model."""
        found = [result.log_probability for result in self.results]
        names = [name for name in max(found, key=lambda fold: GAUSSIAN in fold) if name not in self.failures]
        return {name: np.concatenate([fold.get(name, fold[BAYESIAN]) for fold in found]) for name in names}

    @cached_property
    def _row_scores(self) -> pd.DataFrame:
        """Each held-out row's measures, indexed by classifier and fold."""
        found = {name: row_scores(values, self.codes) for name, values in self.log_probability.items()}
        by_fold = {name: scores.set_axis(self.fold_of_row) for name, scores in found.items()}
        return pd.concat(by_fold, names=["classifier", "fold"])

    @property
    def fold_scores(self) -> pd.DataFrame:
        """The mean of each measure, indexed by classifier and fold."""
        return self._row_scores.groupby(["classifier", "fold"], sort=False).mean()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The mean of each measure over all held-out rows, indexed by classifier."""
        return self._row_scores.groupby("classifier", sort=False).mean()

    def differences(self, first: str, second: str) -> pd.DataFrame:
        """``first`` less ``second``, a row for each measure."""
        overlap = len(self.rows) / sum(len(fold.train) for fold in self.folds)
        design = Design(
            self.fold_of_row, self.rows if self.data.groups is None else self.data.groups[self.rows], overlap
        )
        one, other = self._row_scores.loc[first], self._row_scores.loc[second]
        found = [paired_difference(one[m].to_numpy(), other[m].to_numpy(), design, m) for m in MEASURES]
        return pd.DataFrame(map(asdict, found), index=pd.Index(list(MEASURES), name="measure"))


def cross_validate(
    bayesian: BayesianClassifier, rivals: dict[str, Any], data: Dataset, folds: list[Fold], progress: bool | None
) -> CrossValidation:
    bar = tqdm(
        folds, desc="Cross-validating", unit="fold", leave=False, disable=None if progress is None else not progress
    )
    with quietly():
        return CrossValidation(data, folds, [_fold(bayesian, rivals, *map(data.take, fold)) for fold in bar])


def _fold(bayesian: BayesianClassifier, rivals: dict[str, Any], train: Dataset, test: Dataset) -> FoldResult:
    try:
        model = clone(bayesian).fit(train.table, train.labels)
    except InputError as error:
        raise type(error)(f"On a fold's {len(train):,} training rows: {error}") from error
    result = _both_predictives(model, test)
    if (gaussian := with_gaussian_classes(model)) is not None:
        rivals = {GAUSSIAN: gaussian} | rivals
    for name, rival in rivals.items():
        try:
            trained = clone(rival).fit(_features(rival, train), train.labels)
            result.log_probability[name] = _among(test, trained, _log_probability(trained, _features(rival, test)))
        except (ValueError, TypeError, np.linalg.LinAlgError) as error:
            result.failures[name] = str(error).strip().partition("\n")[0]
        else:
            result.diagnoses |= {name: trained.diagnose()} if isinstance(trained, BayesianClassifier) else {}
    return result


def _both_predictives(model: BayesianClassifier, test: Dataset) -> FoldResult:
    """Everything that is wanted of the Bayesian model, from one pass over its draws."""

    def figures(scores: Scores) -> Floats:
        each = [scores.log_probability("mean"), scores.log_probability("joint"), scores.monte_carlo_error("joint")]
        return np.dstack([*each, quantiles(scores, [(1 - CREDIBLE) / 2, (1 + CREDIBLE) / 2])])

    found = fitted(model).predictor().stack(test.table, figures)
    mean, joint = (_among(test, model, found[..., i]) for i in range(2))
    own, other = (mean, joint) if model.predictive == "mean" else (joint, mean)
    log_probability = {BAYESIAN: own, OTHER_PREDICTIVE[model.predictive]: other}
    interval = _among(test, model, found[..., 3:], absent=0.0)
    return FoldResult(log_probability, interval, found[..., 2].max(axis=1), {BAYESIAN: model.diagnose()})


def with_gaussian_classes(model: BayesianClassifier) -> BayesianClassifier | None:
    """The same model without the heavy tails that ``family="auto"`` chose, or ``None`` if it chose none.

    The plug-in classifier stays Gaussian, so only this one differs from it by the prior alone.
    """
    asked = dict(model.family) if isinstance(model.family, Mapping) else dict.fromkeys(model.families_, model.family)
    chosen = [c for c, family in model.families_.items() if family == "student_t" and asked.get(c, "auto") == "auto"]
    return clone(model).set_params(family=asked | dict.fromkeys(chosen, "gaussian")) if chosen else None


def _features(classifier: Any, data: Dataset) -> Any:
    ours = isinstance(classifier, GenerativeClassifier | TunedPlugIn | Logistic)
    return data.table if ours else data.table.data


def _log_probability(classifier: Any, X: Any) -> Floats:
    """A classifier without probabilities is taken to be certain of each prediction."""
    if isinstance(classifier, GenerativeClassifier | TunedPlugIn):
        return classifier.predict_log_proba(X)
    if hasattr(classifier, "predict_proba"):
        probability = np.asarray(classifier.predict_proba(X), dtype=np.float64)
    else:
        probability = np.eye(len(classifier.classes_))[positions(classifier.predict(X), classifier.classes_)]
    if not np.all(probability >= 0):
        raise InputError("Some of its probabilities are not numbers (NaN).")
    with np.errstate(divide="ignore"):
        return np.log(probability)


def _among(data: Dataset, classifier: Any, values: Floats, absent: float = -np.inf) -> Floats:
    """(rows, the classifier's classes, …) among all classes, some of which its fold may lack."""
    placed = np.full((len(values), len(data.classes), *values.shape[2:]), absent)
    placed[:, positions(classifier.classes_, data.classes)] = values
    return placed
