"""What a researcher would really use instead: a plug-in classifier and logistic regression, tuned, or the base rate.

Each takes a fold's training and held-out rows, and gives (held-out rows, K) log probabilities.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.errors import InputError
from bayesnb.core.labels import positions
from bayesnb.core.table import Name, Table
from bayesnb.evaluation import internals
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds.splits import Fold, make_folds
from bayesnb.evaluation.internals import GenerativeClassifier
from bayesnb.evaluation.names import BASE_RATE, LOGISTIC, PLUG_IN, REGULARISED
from bayesnb.plug_in import PlugInClassifier

Rival = Callable[[Dataset, Dataset], Floats]

INNER_FOLDS = 4
# In each, the strongest comes first.
GRIDS = {"shrinkage": (0.7, 0.3, 0.1, 0.03, 0.01, 0.003, 1e-3, 1e-4), "smoothing": (3.0, 1.0, 0.3, 0.1, 0.01)}
PENALTIES = np.logspace(-3, 3, 13)  # scikit-learn's C.
MOST_TUNING_ROWS = 20_000
_UNTUNED = {"shrinkage": 0.1, "smoothing": 1.0}
_UNTUNED_C = 1.0


def rivals_of(plug_in: PlugInClassifier, guests: dict[str, Any], seed: int) -> dict[str, Rival]:
    """Ours, and then the user's ``guests``."""
    rivals: dict[str, Rival] = {
        PLUG_IN: partial(refitted, plug_in),
        REGULARISED: partial(regularised, plug_in, seed),
        LOGISTIC: partial(logistic, plug_in, seed),
        BASE_RATE: base_rate,
    }
    return rivals | {name: partial(refitted, guest) for name, guest in guests.items()}


def plug_in_form(model: GenerativeClassifier) -> str:
    """The model's covariance form or, where that has no maximum-likelihood estimate, the diagonal one."""
    form = internals.stated(model).form
    return form.plug_in.name if form.plug_in else "diagonal"


def base_rate(train: Dataset, test: Dataset) -> Floats:
    with np.errstate(divide="ignore"):
        return np.tile(np.log(train.counts / len(train)), (len(test), 1))


def refitted(classifier: Any, train: Dataset, test: Dataset) -> Floats:
    """Any scikit-learn classifier. One without probabilities is taken to be certain of each prediction."""
    if isinstance(classifier, GenerativeClassifier):
        return held_out(train.fit(classifier), test)
    model = clone(classifier).fit(train.without_identifiers, train.classes[train.codes])
    X = test.without_identifiers
    if hasattr(model, "predict_proba"):
        probability = np.asarray(model.predict_proba(X), dtype=np.float64)
    else:
        probability = np.eye(len(model.classes_))[positions(model.predict(X), model.classes_)]
    if not np.all(probability >= 0):
        raise InputError("Some of its probabilities are not numbers (NaN).")
    with np.errstate(divide="ignore"):
        return among(test, model.classes_, np.log(probability))


def held_out(model: GenerativeClassifier, test: Dataset) -> Floats:
    return among(test, model.classes_, model.predict_log_proba(test.table))


def among(data: Dataset, classes: Any, values: Any, absent: float = -np.inf) -> Any:
    """(rows, ``classes``, …) among all the classes, some of which a fold may lack."""
    placed = np.full((len(values), len(data.classes), *values.shape[2:]), absent, dtype=values.dtype)
    placed[:, positions(classes, data.classes)] = values
    return placed


def inner_folds(train: Dataset, seed: int) -> list[Fold]:
    """They keep groups whole, as the outer ones do. Too few rows to split again give none, and nothing is tuned."""
    try:
        return make_folds(train, INNER_FOLDS, seed, [])
    except InputError:
        return []


def _loss(log_probability: Floats, codes: Integers) -> float:
    return float(-log_probability[np.arange(len(codes)), codes].sum())


def _best(penalties: Iterable[float], loss: Callable[[float], float]) -> float | None:
    """The penalty of least loss, unless all fail. Weak ones take by far the longest to fit, so the search starts at the
    strongest, and ends once two in a row have been worse than the best."""
    losses: dict[float, float] = {}
    for penalty in penalties:
        losses[penalty] = loss(penalty)
        if np.argmin(list(losses.values())) < len(losses) - 2:
            break
    best = min(losses, key=losses.__getitem__)
    return best if losses[best] < np.inf else None


def regularised(plug_in: PlugInClassifier, seed: int, train: Dataset, test: Dataset) -> Floats:
    return held_out(tuned_plug_in(plug_in, seed, train), test)


def tuned_plug_in(plug_in: PlugInClassifier, seed: int, train: Dataset) -> PlugInClassifier:
    """With the shrinkage and smoothing of least log loss in the inner folds."""

    parts = [(train.take(fold.train), train.take(fold.test)) for fold in inner_folds(train, seed)]
    inner = [(internals.plug_in_fitter(plug_in, rows.table, rows.coded), test) for rows, test in parts]
    chosen = dict(_UNTUNED)

    def loss(setting: str, value: float) -> float:
        try:
            return sum(_loss(predict(test.table, **chosen | {setting: value}), test.codes) for predict, test in inner)
        except InputError:
            return np.inf

    families = [family for family, _ in internals.blocks_of(train.table, plug_in.family)] if inner else []
    for setting in sorted({"shrinkage" if internals.is_continuous(family) else "smoothing" for family in families}):
        chosen[setting] = _best(GRIDS[setting], partial(loss, setting)) or chosen[setting]
    return train.fit(clone(plug_in).set_params(**chosen))


def logistic(plug_in: PlugInClassifier, seed: int, train: Dataset, test: Dataset) -> Floats:
    """scikit-learn's logistic regression with a cross-validated penalty, on the columns as ``plug_in`` reads them.

    Numbers are standardised, with the mean in their gaps; categories are one-hot; texts are counts of words.
    """
    blocks = [_encoder(plug_in, *block, train.table) for block in internals.blocks_of(train.table, plug_in.family)]
    if not blocks:
        raise InputError("No column can be used.")
    encoder = make_union(*blocks)
    X = _stored_well(encoder.fit_transform(train.table))
    model = LogisticRegression(C=_penalty(X, train, seed), max_iter=1000).fit(X, train.codes)
    return _log_probability(model, encoder.transform(test.table), test)


def _penalty(X: Any, train: Dataset, seed: int) -> float:
    """The C of least log loss in the inner folds. It is a prior on the coefficients, so a sample of many rows will do
    to choose it."""
    rows = np.sort(np.random.default_rng(seed).permutation(len(train))[:MOST_TUNING_ROWS])
    X = X[rows]
    some = train.take(rows)
    folds = inner_folds(some, seed)
    if not folds:
        return _UNTUNED_C
    models = [LogisticRegression(max_iter=300, warm_start=True) for _ in folds]

    def loss(C: float) -> float:
        total = 0.0
        for model, fold in zip(models, folds, strict=True):
            model.set_params(C=C).fit(X[fold.train], some.codes[fold.train])
            total += _loss(_log_probability(model, X[fold.test], some), some.codes[fold.test])
        return total

    return _best(PENALTIES.tolist(), loss) or _UNTUNED_C


def _log_probability(model: LogisticRegression, X: Any, data: Dataset) -> Floats:
    """scikit-learn's own is the log of a rounded probability, and can be -inf."""
    scores = X @ model.coef_.T + model.intercept_
    scores = np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores
    return among(data, data.classes[model.classes_], scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))


def _stored_well(X: Any) -> Any:
    """One-hot categories make the whole matrix sparse, even where most of it is measurements."""
    if not sparse.issparse(X):
        return X
    return sparse.csr_array(X) if X.nnz < 0.1 * np.prod(X.shape) else X.toarray()


def _encoder(plug_in: PlugInClassifier, family: str, columns: tuple[Name, ...], table: Table) -> Any:
    def reading(read: Callable[..., Any], *steps: Any) -> Any:
        return make_pipeline(FunctionTransformer(partial(read, names=columns)), *steps)

    if internals.is_text(family):
        words = internals.splitter(plug_in.tokenizer)
        return reading(_texts, CountVectorizer(analyzer=words, binary=family == "word_presence"))
    if table.container == "sparse" and family != "categorical":
        return reading(Table.cells, SimpleImputer(strategy="constant", keep_empty_features=True), MaxAbsScaler())
    numeric = internals.is_continuous(family) or table.kind(columns[0]) in ("number", "boolean")
    if family == "categorical" or not numeric:
        return reading(_levels, OneHotEncoder(handle_unknown="ignore"))
    return reading(_numbers, SimpleImputer(keep_empty_features=True), StandardScaler())


def _numbers(table: Table, names: Any) -> Any:
    return table.numbers(names).astype(np.float64)


def _levels(table: Table, names: Any) -> Any:
    return np.column_stack([[str(value) for value in table.series(name).tolist()] for name in names])


def _texts(table: Table, names: Any) -> Any:
    return ["" if pd.isna(text) else str(text) for text in table.series(names[0]).tolist()]
