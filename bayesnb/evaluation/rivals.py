"""The classifiers that a comparison or a study fits, and the rivals that a researcher would otherwise use.

A rival is a function of a fold's training and held-out rows, which gives (held-out rows, K) log probabilities.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.diagnosis import FOR_MEANS
from bayesnb.core.arrays import Floats, Integers, at_most, positions
from bayesnb.core.errors import InputError, listed, require_choice, warn
from bayesnb.core.labels import stated_order
from bayesnb.core.table import Name, Table
from bayesnb.core.wording import (
    BASE_RATE,
    LOGISTIC,
    MODEL,
    PLUG_IN,
    REGULARISED,
    RIVALS,
    TREAT_ALL,
    TREAT_NONE,
    VARIANTS,
)
from bayesnb.estimator.classifier import GenerativeClassifier
from bayesnb.estimator.scorecard import Scorecard
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.splits import Fold, make_folds
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.forms import FORMS, Form
from bayesnb.families.discrete.words import splitter
from bayesnb.families.interface import Estimation, SummaryOptions
from bayesnb.model.summary import Summary
from bayesnb.plug_in import Estimate, PlugInClassifier

FOLD_CHAINS = 2  # Fewer, longer chains need less warm-up, and their R-hat is less often too high by chance.
INNER_FOLDS = 4
# The penalties that are tried, each from the strongest to the weakest.
GRIDS = {"shrinkage": (0.7, 0.3, 0.1, 0.03, 0.01, 0.003, 1e-3, 1e-4), "smoothing": (3.0, 1.0, 0.3, 0.1, 0.01)}
PENALTIES = np.logspace(-3, 3, 13)  # C, the prior variance of a coefficient of logistic regression.
_UNTUNED = {"shrinkage": 0.1, "smoothing": 1.0}  # For rows that are too few to split again.
MOST_TUNING_ROWS = 20_000  # C is a prior, so the best value barely changes beyond this, while the search gets slow.


class Lineup:
    """The classifiers that the user's ``settings`` and ``classifiers`` ask for, checked before anything is fitted.

    Attributes
    ----------
    seed : one whole number, from which everything random follows
    bayesian : for the fit to all rows
    in_folds : the same with fewer draws, unless the user chose them, since only its probabilities are needed
    plug_in : with its share of the settings
    guests : {name: classifier}, the user's own
    """

    def __init__(self, settings: dict[str, Any], classifiers: Any) -> None:
        self.bayesian, self.plug_in = both = BayesianClassifier(), PlugInClassifier()
        for name in settings:
            require_choice("A setting", name, self.bayesian.get_params() | self.plug_in.get_params())
        for model in both:
            model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
        self.bayesian._check_settings()
        self.plug_in.set_params(covariance="full")._check_settings()  # ``rivals`` gives it the form that it needs.
        seed = settings.get("random_state", 0)
        if not isinstance(seed, int | np.integer) or seed >= 1 << 32:
            seed = np.random.default_rng(seed).integers(1 << 32)
        self.seed = self.bayesian.random_state = int(seed)
        chains = settings.get("chains", self.bayesian.chains if "draws" in settings else FOLD_CHAINS)
        draws = settings.get("draws", -(-FOR_MEANS.enough // chains))
        self.in_folds = clone(self.bayesian).set_params(chains=chains, draws=draws)
        self.guests = _named_guests(classifiers, self.seed)

    def read(self, X: Any, y: Any, groups: Any) -> Dataset:
        data = Dataset.for_training(X, y, groups, self.bayesian.semi_supervised, self.bayesian.family, self.seed)
        return replace(data, order=stated_order(self.bayesian.order, y))

    def expected_form(self, data: Dataset) -> Form:
        """The covariance form that a fit to all the rows will have, unless it leaves columns out."""
        return FORMS[self.bayesian.covariance].resolved(len(data.classes), data.counts.sum(), data.continuous_columns)

    def rivals(self, form: Form) -> dict[str, Any]:
        """The plug-in rivals have this covariance form or, if it has no maximum-likelihood estimate, the diagonal."""
        plug_in = clone(self.plug_in).set_params(covariance=form.plug_in.name if form.plug_in else "diagonal")
        return {
            PLUG_IN: plug_in,
            REGULARISED: partial(regularised, plug_in),
            LOGISTIC: partial(logistic, plug_in.tokenizer),
            BASE_RATE: base_rate,
        }

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that a summary records besides those of the Bayesian classifier."""
        return {"smoothing": self.plug_in.smoothing, "shrinkage": self.plug_in.shrinkage, "classifiers": self.guests}


def _named_guests(classifiers: Any, seed: int) -> dict[str, Any]:
    """Each is seeded, so that the report can be made again and two copies of one classifier predict alike."""
    if isinstance(classifiers, Mapping):
        pairs = [(str(name), classifier) for name, classifier in classifiers.items()]
    else:
        several = isinstance(classifiers, Iterable) and not hasattr(classifiers, "fit")
        pairs = [(type(each).__name__, each) for each in (classifiers if several else [classifiers])]
    named: dict[str, Any] = {}
    for name, classifier in pairs:
        if isinstance(classifier, type) or not hasattr(classifier, "__sklearn_tags__") or not is_classifier(classifier):
            raise InputError(f"classifiers holds {classifier!r}. Pass scikit-learn classifiers, such as GaussianNB().")
        parameters = classifier.get_params()
        seeds = {key: seed for key, value in parameters.items() if key.endswith("random_state") and value is None}
        spellings = [name, *(f"{name} ({copy})" for copy in range(2, len(pairs) + 3))]
        free = next(spelling for spelling in spellings if spelling not in (*VARIANTS, *RIVALS, *named))
        named[free] = clone(classifier).set_params(**seeds)
    return named


def in_all_classes(data: Dataset, classes: Any, values: Any, absent: float = -np.inf) -> Any:
    """Widen (rows, ``classes``, …) values to all the table's classes, some of which a fold may not have trained on."""
    placed = np.full((len(values), len(data.classes), *values.shape[2:]), absent, dtype=values.dtype)
    placed[:, positions(classes, data.classes)] = values
    return placed


def log_probabilities(model: GenerativeClassifier, test: Dataset) -> Floats:
    return in_all_classes(test, model.classes_, model.predict_log_proba(test.table))


def refitted(classifier: Any, train: Dataset, test: Dataset) -> Floats:
    """Fit any scikit-learn classifier. One without probabilities is taken to be certain of each prediction."""
    if isinstance(classifier, GenerativeClassifier):
        return log_probabilities(train.fit(classifier), test)
    model = clone(classifier).fit(train.without_identifiers, train.classes[train.codes])
    return _predicted(model, test.without_identifiers, test)


def fitted_rivals(classifiers: Any, X: Any, data: Dataset) -> dict[str, Floats]:
    """The (rows, K) log probabilities of ``assess``'s fitted ``classifiers``, which are given X as the user gave it."""
    if classifiers is not None and not isinstance(classifiers, Mapping):
        raise InputError("classifiers must be a dictionary of fitted classifiers, such as {'scorecard': scorecard}.")
    found = {}
    for name, model in (classifiers or {}).items():
        if name in (MODEL, TREAT_ALL, TREAT_NONE, BASE_RATE, *VARIANTS):
            raise InputError(f"The name {name!r} has a meaning of its own in the results. Give the classifier another.")
        if not hasattr(model, "classes_") or (positions(model.classes_, data.classes) < 0).any():
            raise InputError(f"{name!r} must be a fitted classifier whose classes_ are among {listed(data.classes)}.")
        if data.trained_on and isinstance(model, Scorecard | GenerativeClassifier):
            warn(f"{name!r} is not scored, since it cannot be held out from the training rows. Assess it on new rows.")
        else:
            found[str(name)] = _predicted(model, X, data)
    return found


def _predicted(model: Any, X: Any, test: Dataset) -> Floats:
    if hasattr(model, "predict_proba"):
        probability = np.asarray(model.predict_proba(X), dtype=np.float64)
    else:
        probability = np.eye(len(model.classes_))[positions(model.predict(X), model.classes_)]
    if not np.all(probability >= 0):
        raise InputError("Some of its probabilities are not numbers (NaN).")
    with np.errstate(divide="ignore"):
        return in_all_classes(test, model.classes_, np.log(probability))


def base_rate(train: Dataset, test: Dataset) -> Floats:
    """Give every row the classes' shares of the training rows."""
    with np.errstate(divide="ignore"):
        return np.tile(np.log(train.counts / len(train)), (len(test), 1))


def inner_folds(train: Dataset) -> list[Fold]:
    """The folds in which a penalty is tuned. There are none if the rows are too few to split again."""
    with suppress(InputError):
        return make_folds(train, INNER_FOLDS)
    return []


def _loss(log_probability: Floats, codes: Integers) -> float:
    return -log_probability[np.arange(len(codes)), codes].sum()


def _best(penalties: Iterable[float], loss: Callable[[float], float]) -> float | None:
    """The penalty of least loss, or ``None`` if every loss is infinite.

    Weak penalties take by far the longest to fit, so the search starts at the strongest, and ends once two in a row
    have been worse than the best.
    """
    losses: dict[float, float] = {}
    for penalty in penalties:
        losses[penalty] = loss(penalty)
        if np.argmin(list(losses.values())) < len(losses) - 2:
            break
    best = min(losses, key=losses.__getitem__)
    return best if losses[best] < np.inf else None


def regularised(plug_in: PlugInClassifier, train: Dataset, test: Dataset) -> Floats:
    return refitted(tuned(plug_in, train), train, test)


def tuned(plug_in: PlugInClassifier, train: Dataset) -> PlugInClassifier:
    """An unfitted copy with the shrinkage and smoothing of least log loss in the inner folds.

    The rows of each inner fold are summarised once, since their statistics do not depend on those settings.
    """
    options = SummaryOptions(plug_in.covariance, plug_in.tokenizer)
    parts = [(train.take(fold.train), train.take(fold.test)) for fold in inner_folds(train)]
    summaries = [Summary.of(rows.table, rows.coded, rows.layout, options) for rows, _ in parts]
    chosen = dict(_UNTUNED)

    def loss(setting: str, value: float) -> float:
        trial: dict[str, Any] = chosen | {setting: value}
        total = 0.0
        for summary, (rows, test) in zip(summaries, parts, strict=True):
            estimation = Estimation(summary.classes, summary.counts, **trial, rough=True)
            try:
                estimate = Estimate.of(*summary.informative(rows.layout.left_out), plug_in.class_prior, estimation)
                predicted = estimate.predictor.log_probability(test.table)
            except InputError:
                return np.inf
            total += _loss(predicted, test.codes)
        return total

    needed = {"shrinkage" if FAMILIES[family].continuous else "smoothing" for family, _ in train.layout.blocks}
    for setting in sorted(needed) if parts else ():
        chosen[setting] = _best(GRIDS[setting], partial(loss, setting)) or chosen[setting]
    return clone(plug_in).set_params(**chosen)


def logistic(tokenizer: Any, train: Dataset, test: Dataset) -> Floats:
    """scikit-learn's logistic regression, with a ridge penalty that is tuned in the inner folds.

    Numbers are standardised, with the mean in their gaps. Categories are one-hot, and texts are counts of words.
    """
    if not train.layout.blocks:
        raise InputError("No column can be used.")
    with config_context(transform_output="default"):  # The user may have asked for data frames, which cannot be sparse.
        encoder = make_union(*(_encoder(*block, train.table, tokenizer) for block in train.layout.blocks))
        X, new = encoder.fit_transform(train.table), encoder.transform(test.table)
    if sparse.issparse(X):  # One-hot categories make the whole matrix sparse, even if most of it is measurements.
        X = sparse.csr_array(X) if X.nnz < 0.1 * np.prod(X.shape) else X.toarray()
    model = _with_penalty(LogisticRegression(solver="lbfgs", max_iter=1000), _tuned_penalty(X, train))
    return _logistic_log_probabilities(model.fit(X, train.codes), new, test)


def _with_penalty(model: LogisticRegression, C: float) -> LogisticRegression:
    """From version 1.10, scikit-learn takes ``alpha`` = 1 / C, and warns of ``C``."""
    return model.set_params(alpha=1 / C) if hasattr(model, "alpha") else model.set_params(C=C)


def _tuned_penalty(X: Any, train: Dataset) -> float:
    """The C of least log loss in the inner folds, or 1 if there are none."""
    rows = at_most(len(train), MOST_TUNING_ROWS, train.rng())
    X, some = X[rows], train.take(rows)
    fits = [(LogisticRegression(solver="lbfgs", max_iter=300, warm_start=True), fold) for fold in inner_folds(some)]

    def loss(C: float) -> float:
        total = 0.0
        for model, (inner, test) in fits:
            _with_penalty(model, C).fit(X[inner], some.codes[inner])
            total += _loss(_logistic_log_probabilities(model, X[test], some), some.codes[test])
        return total

    return (_best(PENALTIES.tolist(), loss) if fits else None) or 1.0


def _logistic_log_probabilities(model: LogisticRegression, X: Any, data: Dataset) -> Floats:
    """scikit-learn's ``predict_log_proba`` takes the log of a rounded probability, and so can give -inf."""
    scores = X @ model.coef_.T + model.intercept_
    scores = np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores
    return in_all_classes(data, data.classes[model.classes_], scores - np.logaddexp.reduce(scores, axis=1)[:, None])


def _encoder(family: str, columns: tuple[Name, ...], table: Table, tokenizer: Any) -> Any:
    """A transformer from a table to one block of the design matrix."""

    def reading(read: Callable[[Table], Any], *steps: Any) -> Any:
        return make_pipeline(FunctionTransformer(read), *steps)

    if FAMILIES[family].one_column:
        return reading(
            lambda rows: ["" if pd.isna(text) else str(text) for text in rows.series(columns[0]).tolist()],
            CountVectorizer(analyzer=splitter(tokenizer), binary=family == "word_presence"),
        )
    if table.container == "sparse" and family != "categorical":
        zeros = SimpleImputer(strategy="constant", keep_empty_features=True)
        return reading(lambda rows: rows.cells(columns), zeros, MaxAbsScaler())
    numeric = FAMILIES[family].continuous or table.kind(columns[0]) in ("number", "boolean")
    if family == "categorical" or not numeric:
        return reading(
            lambda rows: np.column_stack([list(map(str, rows.series(name).tolist())) for name in columns]),
            OneHotEncoder(handle_unknown="ignore"),
        )
    means = SimpleImputer(keep_empty_features=True)
    return reading(lambda rows: rows.numbers(columns).astype(np.float64), means, StandardScaler())
