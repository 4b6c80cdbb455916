"""The classifiers that a researcher would really use instead: a tuned plug-in, and logistic regression."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from bayesnb.core.arrays import Floats
from bayesnb.core.errors import InputError, SingularClassError
from bayesnb.core.labels import Labels, positions
from bayesnb.core.table import Name, Table
from bayesnb.estimator.classifier import fitted, holding
from bayesnb.estimator.fitted import Seen
from bayesnb.estimator.layout import lay_out
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds import make_folds
from bayesnb.families.discrete.words import splitter
from bayesnb.plug_in import PlugInClassifier

GRIDS = {"shrinkage": (1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.3, 0.7), "smoothing": (0.01, 0.1, 0.3, 1.0, 3.0)}
_UNTUNED = {"shrinkage": 0.1, "smoothing": 1.0}
_CONTINUOUS = {"gaussian", "student_t"}


class TunedPlugIn(BaseEstimator):
    """The plug-in classifier with the shrinkage and smoothing of least log loss, cross-validated in its own rows."""

    def __init__(self, plug_in: PlugInClassifier, random_state: int = 0) -> None:
        self.plug_in = plug_in
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        labels, start = Labels.of(np.asarray(y)), clone(self.plug_in).set_params(**_UNTUNED)
        data, chosen = Dataset(Table.of(X), labels.classes, labels.codes), dict(_UNTUNED)
        whole = clone(start).fit(data.table, data.labels)
        try:
            parts = [map(data.take, fold) for fold in make_folds(data, 4, self.random_state, [])]
            inner = [(clone(start).fit(train.table, train.labels), test) for train, test in parts]
        except InputError:  # Too few rows to split again, so nothing can be tuned.
            inner = []
        families = set(whole.families_.values())
        for setting, matters in (("shrinkage", families & _CONTINUOUS), ("smoothing", families - _CONTINUOUS)):
            if matters and inner:
                chosen[setting] = min(GRIDS[setting], key=lambda value: _loss(inner, chosen | {setting: value}))
        self.model_ = _with_settings(whole, chosen)
        self.classes_ = self.model_.classes_
        return self

    def predict_log_proba(self, X: Any) -> Floats:
        return self.model_.predict_log_proba(X)


def _with_settings(model: PlugInClassifier, settings: dict[str, float]) -> PlugInClassifier:
    """Estimated afresh from the same statistics, so that the rows are read once for the whole grid."""
    seen = fitted(model)
    return holding(clone(model).set_params(**settings), Seen(seen.layout, seen.options, seen.summary))


def _loss(inner: list[tuple[PlugInClassifier, Dataset]], settings: dict[str, float]) -> float:
    total = 0.0
    for model, test in inner:
        try:
            log_probability = _with_settings(model, settings).predict_log_proba(test.table)
        except SingularClassError:
            return np.inf
        total -= log_probability[np.arange(len(test)), positions(test.labels, model.classes_)].sum()
    return total


class Logistic(BaseEstimator):
    """scikit-learn's logistic regression, on the columns as ``plug_in`` reads them.

    Numbers are standardised, with the mean in their gaps; categories are one-hot; texts are counts of words.
    """

    def __init__(self, plug_in: PlugInClassifier) -> None:
        self.plug_in = plug_in

    def fit(self, X: Any, y: Any) -> Self:
        table, labels = Table.of(X), Labels.of(np.asarray(y))
        layout = lay_out(table, self.plug_in.family)
        blocks = [self._encoder(family, columns, table) for family, columns in layout.blocks]
        if not blocks:
            raise InputError("No column can be used.")
        self.pipeline_ = make_pipeline(make_union(*blocks), LogisticRegression(max_iter=1000)).fit(table, labels.codes)
        self.classes_ = labels.classes
        return self

    def predict_proba(self, X: Any) -> Floats:
        return self.pipeline_.predict_proba(Table.of(X))

    def _encoder(self, family: str, columns: tuple[Name, ...], table: Table) -> Any:
        read: Callable[..., Any]
        if family.startswith("word_"):
            words = splitter(self.plug_in.tokenizer)
            read, steps = _texts, [CountVectorizer(analyzer=words, binary=family == "word_presence")]
        elif family == "categorical":
            read, steps = _levels, [OneHotEncoder(handle_unknown="ignore")]
        elif table.container == "sparse":
            read, steps = Table.cells, [SimpleImputer(strategy="constant", keep_empty_features=True), MaxAbsScaler()]
        else:
            read, steps = _numbers, [SimpleImputer(keep_empty_features=True), StandardScaler()]
        return make_pipeline(FunctionTransformer(partial(read, names=columns)), *steps)


def _numbers(table: Table, names: Any) -> Any:
    return table.numbers(names).astype(np.float64)


def _levels(table: Table, names: Any) -> Any:
    return np.column_stack([[str(value) for value in table.series(name).tolist()] for name in names])


def _texts(table: Table, names: Any) -> Any:
    return ["" if pd.isna(text) else str(text) for text in table.series(names[0]).tolist()]
