"""The base class of both classifiers: it reduces rows to statistics, holds the fitted model, and predicts from it.

A subclass only has to turn statistics into parameters, in ``_learn``.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial, wraps
from html import escape
from os import PathLike
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesnb.core.arrays import Floats, positions
from bayesnb.core.errors import InputError, listed, require_choice, require_count, silenced, warn
from bayesnb.core.labels import Labels, in_order, name_of, stated_order, warn_of_shares
from bayesnb.core.table import Name, Table
from bayesnb.core.text import storable
from bayesnb.estimator import partitions
from bayesnb.estimator.discriminants import discriminant_coordinates
from bayesnb.estimator.effects import effects
from bayesnb.estimator.importance import importance
from bayesnb.estimator.scorecard import Scorecard
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.forms import FORMS
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.discrete.words import OfWords, splitter
from bayesnb.families.interface import SummaryOptions, Tokenizer
from bayesnb.model.decisions import Policy, cost_matrix, decide, event_of, explain, require_probability
from bayesnb.model.fitted import Fit, FittedModel, Learning, Seen
from bayesnb.model.layout import Blocks, Layout, lay_out, training_table
from bayesnb.model.novel_rows import calibrate, tail_probability
from bayesnb.model.predictor import Predictor, Scores
from bayesnb.model.recalibration import recalibrated
from bayesnb.model.summary import Summary, filled, summarise_rows
from bayesnb.tables.checks import warn_of_codes
from bayesnb.tables.schema import TypedTable

Method = TypeVar("Method", bound=Callable[..., Any])
Classifier = TypeVar("Classifier", bound="GenerativeClassifier")


def by_partition(method: Method) -> Method:
    """Let a prediction method take a Dask collection, and then return one."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if not partitions.is_partitioned(X):
            return method(self, X, *arguments, **keywords)
        return partitions.lazily(lambda part: getattr(self, method.__name__)(part, *arguments, **keywords), X)

    return cast(Method, dispatch)


class GenerativeClassifier(ClassifierMixin, BaseEstimator, ABC):
    """p(y | x) ∝ p(y) p(x | y), where the log densities of blocks of columns add."""

    family: Any
    covariance: str
    class_prior: Any
    order: Any
    tokenizer: Tokenizer
    absent_as_gaps: bool
    _tag: ClassVar[str]  # The classifier's name in model files.
    _learning: Learning

    @abstractmethod
    def _learn(self, summary: Summary, dropped: tuple[Name, ...], names: tuple[Name, ...]) -> Fit:
        """Estimate or sample the parameters. The ``summary`` is of the table's ``names`` less those ``dropped``."""

    def _as_set(self, model: FittedModel) -> FittedModel:
        """The model with the current values of the settings that can change without a refit."""
        is_current = model.absent_as_gaps == self.absent_as_gaps
        return model if is_current else replace(model, absent_as_gaps=self.absent_as_gaps)

    def _published(self) -> dict[str, Any]:
        """The groups of a model file that other programs, such as ArviZ, can read."""
        return {}

    def _check_settings(self) -> None:
        require_choice("covariance", self.covariance, FORMS)
        stated_order(self.order)
        splitter(self.tokenizer)
        if not isinstance(self.absent_as_gaps, bool | np.bool_):
            raise InputError(f"absent_as_gaps must be True or False, not {self.absent_as_gaps!r}.")

    def _summary_options(self) -> SummaryOptions:
        return SummaryOptions(self.covariance, self.tokenizer)

    # Learning

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from an array, a sparse matrix, or a pandas, Polars, Arrow or Dask table.

        ``sample_weight`` holds frequency weights: a row of weight 3 counts as three rows.
        """
        return self._fit(X, y, sample_weight, None)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Self:
        self._check_settings()
        options = self._summary_options()
        if partitions.is_partitioned(X):
            if not isinstance(groups, str | bool | None):
                raise InputError("For a Dask table, groups must be the name of a column. Or pass X.compute().")
            _, layout = self._first_chunk(partitions.first_rows(X), groups=groups)
            summary = self._described(partitions.summarise(X, y, sample_weight, layout, options), y)
            return holding(self, Seen(layout, options, summary))
        table = training_table(X, self.family, groups, y=y, sample_weight=sample_weight, grouped=options.sampled)
        layout = lay_out(table, self.family)
        summary, rows, labels = summarise_rows(table, y, sample_weight, groups, layout, options, whole_table=True)
        warn_of_shares(labels.weights)
        warn_of_codes(rows, labels, layout.schema.codes)
        return holding(self, self._learned(Seen(layout, options, self._described(summary, y)), (rows, labels)))

    def _described(self, summary: Summary, y: Any) -> Summary:
        """The summary with the name of ``y`` and the order of its classes, which is checked before any sampling."""
        order = stated_order(self.order, y)
        in_order(summary.classes, order)
        return replace(summary, order=order, outcome=name_of(y))

    def _first_chunk(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> tuple[TypedTable, Layout]:
        """The first chunk of a table that comes in several, and the layout that it sets for them all."""
        grouped = self._summary_options().sampled
        table = training_table(
            X, self.family, groups, y=y, is_whole=False, sample_weight=sample_weight, grouped=grouped
        )
        layout = lay_out(table, self.family)
        _require_mergeable(layout.blocks)
        return table, layout

    def _learned(self, seen: Seen, rows: tuple[Table, Labels] | None = None) -> FittedModel:
        """The model that the statistics give. Only ``fit`` on a table in memory also has the ``rows``."""
        relations = seen.summary.relations
        summary, dropped = seen.summary.informative(seen.layout.left_out)
        fit = self._learn(summary, dropped, seen.layout.names)
        everything = seen.summary.with_filled_samples(relations) if relations else seen.summary
        model = FittedModel(seen.layout, seen.options, everything, fit, relations=relations)
        # Novelty is exact only for complete Gaussian rows. A fit that keeps a sample calibrates it later, on that.
        if rows and not summary.sample and any(isinstance(block, Gaussian) and block.rows for block in summary.blocks):
            table, labels = rows
            with silenced():
                calibration = calibrate(model, filled(table, relations), labels.codes, labels.row_weights)
            return replace(model, calibration=calibration)
        return model

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the statistics. Parameters are learned when a result is next needed.

        New classes, categories and words may come in any chunk. ``classes`` may name classes ahead of their rows.
        """
        self._check_settings()
        earlier = self._seen if self.__sklearn_is_fitted__() else None
        options = self._summary_options()
        if earlier:
            _require_open(earlier, options)
            if isinstance(earlier, FittedModel) and earlier.recalibration:
                warn("New training rows change the model, so its recalibration is dropped. Call recalibrated again.")
        if partitions.is_partitioned(X):
            layout = earlier.layout if earlier else self._first_chunk(partitions.first_rows(X))[1]
            summary = partitions.summarise(X, y, sample_weight, layout, options)
        else:
            if earlier:
                table = earlier.layout.schema.read(X, None, self.absent_as_gaps, type(self).__name__)
                layout = earlier.layout.with_blanks_of(table)
            else:
                table, layout = self._first_chunk(X, y, sample_weight)
            summary, *_ = summarise_rows(table, y, sample_weight, None, layout, options, whole_table=False)
        if classes is not None:
            declared = Labels.of(np.asarray(classes)).classes
            if len(stray := summary.classes[positions(summary.classes, declared) < 0]):
                raise InputError(f"y holds {listed(stray)}, which classes does not name. Add it, or omit classes.")
            summary = summary.with_classes(declared)
        summary = self._described(summary, y)
        settings, loaded = copy(self), None  # The deferred fit uses the settings as they are now.
        if earlier:
            del settings._learning
            summary = earlier.summary.merge(summary)
            if options.sampled and earlier.summary.sample is None:
                loaded = earlier if isinstance(earlier, FittedModel) else earlier.loaded
        self._learning = Learning(Seen(layout, options, summary, loaded=loaded), settings._learned)
        return self

    def recalibrated(self, X: Any, y: Any) -> Self:
        """A fitted copy whose probabilities suit the population of these labelled rows, which it did not train on.

        It multiplies the log odds by a slope and adds an intercept for each class, both shrunk towards no change.
        Intervals include the uncertainty in those, and prediction sets are calibrated on these rows.
        """
        return holding(copy(self), recalibrated(fitted(self), self._table(X), y))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learning")

    @property
    def _seen(self) -> Seen:
        """What is known without starting a fit that ``partial_fit`` has deferred."""
        check_is_fitted(self)
        return self._learning.seen

    # What was learned

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted."""
        return self._seen.summary.classes

    @property
    def class_counts_(self) -> Floats:
        """(classes,): the total weight of each class's training rows."""
        return self._seen.summary.counts

    @property
    def n_features_in_(self) -> int:
        return len(self._seen.layout.names)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The training frame's column names. Absent if it had none."""
        layout = self._seen.layout
        if not all(isinstance(name, str) for name in layout.names):
            raise AttributeError("feature_names_in_: the training data had no column names.")
        return np.array(layout.names, dtype=object)

    @property
    def families_(self) -> dict[Name, str]:
        """The family of each column in use."""
        return fitted(self).families

    @property
    def dropped_columns_(self) -> list[Name]:
        """The columns left out: constant, redundant, empty, dates or identifiers."""
        dropped = set(fitted(self).fit.dropped)
        return [name for name in self._seen.layout.names if name in dropped]

    @property
    def continuous_columns_(self) -> list[Name]:
        """The Gaussian and Student-t columns in use: the d features of ``means_`` and ``covariances_``."""
        return fitted(self).continuous_columns

    @property
    def class_weights_(self) -> Floats:
        """(classes,): p(y)."""
        model = fitted(self)
        return model.predictor().weights(model.predictive or "mean")

    @property
    def recalibration_(self) -> dict[str, Any] | None:
        """For a ``recalibrated`` model, its number of ``rows``, and the ``slope`` and each class's ``intercepts`` in
        p(k | x) ∝ exp(slope · log of the original probability + interceptₖ)."""
        if (found := fitted(self).recalibration) is None:
            return None
        intercepts = dict(zip(self.classes_.tolist(), found.intercepts.tolist(), strict=True))
        return {"rows": found.rows, "slope": found.slope, "intercepts": intercepts}

    @property
    def means_(self) -> Floats:
        """(classes, d), in the user's units."""
        return fitted(self).means()

    @property
    def covariances_(self) -> Floats:
        """(classes, d, d), in the user's units. For Student-t columns these are scale matrices."""
        return fitted(self).covariances()

    @property
    def degrees_of_freedom_(self) -> Floats:
        """(classes,): the median degrees of freedom of the Student-t columns, or infinity if there are none."""
        for density in fitted(self).stated().densities:
            if density.degrees_of_freedom is not None:
                return np.median(density.degrees_of_freedom, axis=0)
        return np.full(len(self.classes_), np.inf)

    # Prediction

    def _table(self, X: Any) -> TypedTable:
        return fitted(self).table(X, type(self).__name__)

    def _probabilities(self, table: Table, predictor: Predictor, log: bool) -> Floats:
        return predictor.log_probability(table) if log else predictor.probability(table)

    @by_partition
    def predict_proba(self, X: Any, *, class_prior: Any = None) -> Floats:
        """(rows, classes). ``class_prior`` replaces the class weights, for a population unlike the training rows."""
        return self._probabilities(self._table(X), fitted(self).predictor(class_prior), log=False)

    @by_partition
    def predict_log_proba(self, X: Any, *, class_prior: Any = None) -> Floats:
        """(rows, classes), finite even where the probability underflows."""
        return self._probabilities(self._table(X), fitted(self).predictor(class_prior), log=True)

    @by_partition
    def predict_joint_log_proba(self, X: Any) -> Floats:
        """(rows, classes): the stated model's log p(x, k), which is ``bayes_table``'s likelihood times its prior."""
        predictor = fitted(self).stated()
        with np.errstate(divide="ignore"):
            return predictor.stack(self._table(X), Scores.log_predictive_density) + np.log(predictor.weights("joint"))

    @by_partition
    def predict(self, X: Any, *, class_prior: Any = None) -> NDArray[Any]:
        """Each row's most probable class."""
        choice = self.predict_proba(X, class_prior=class_prior).argmax(axis=1)
        return self.classes_[choice]

    @by_partition
    def predict_table(
        self,
        X: Any,
        *,
        prob: float = 0.9,
        novelty: float = 0.01,
        threshold: float | None = None,
        cutoff: float | None = None,
        positive: Any = None,
        costs: Any = None,
        class_prior: Any = None,
    ) -> pd.DataFrame:
        """A row for each point: the prediction, its probabilities, and the reasons not to trust it.

        ``prob`` is the mass of the credible intervals. A row is ``novel`` when its ``tail_probability`` is
        below ``novelty``. The model abstains on novel rows, and on those where no class reaches the
        probability ``threshold``. With ``costs[true class][decision]``, ``prediction`` is the decision of
        least expected cost. Of two classes, it is the event from a risk of ``cutoff``; the event is ``positive``, with
        the default of ``assess``. ``class_prior`` replaces the class weights. Ordered classes add the chance of each
        grade or higher.
        """
        require_probability("prob", prob, closed=False)
        require_probability("novelty", novelty)
        require_probability("threshold", 0 if threshold is None else threshold)
        if cutoff is not None and costs is not None:
            raise InputError("cutoff and costs each decide the prediction. Pass one of them.")
        model, table, event = (
            fitted(self),
            self._table(X),
            event_of(self.classes_, self.class_counts_, positive, cutoff),
        )
        policy = Policy(prob, novelty, threshold, cost_matrix(costs, self.classes_), event, cutoff, model.order)
        tail = tail_probability(model, table, class_prior)
        blocks = model.predictor(class_prior).map(
            table, lambda scores: decide(scores, model.classes, model.predictive, policy, tail)
        )
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        if self.classes_.dtype.kind in "OU" and any(storable(str(label)) != str(label) for label in self.classes_):
            # The Arrow strings that pandas would choose cannot hold such labels.
            columns["prediction"] = pd.Series(columns["prediction"], table.index, dtype=object)
        return pd.DataFrame({storable(name): values for name, values in columns.items()}, index=table.index)

    def bayes_table(self, X: Any) -> pd.DataFrame:
        """Bayes' rule, a row for each point and class: ``posterior = likelihood * prior / marginal``.

        The Bayesian classifier's likelihood is the posterior predictive density, so its posterior is that
        of ``predictive="joint"``. ``log_likelihood`` stays finite where a density underflows.
        """
        table, predictor, classes = self._table(X), fitted(self).stated(), self.classes_
        prior, kind = predictor.weights("joint"), "joint" if fitted(self).predictive else "mean"
        terms = predictor.stack(
            table, lambda scores: np.dstack([scores.log_predictive_density(), scores.probability(kind)])
        )
        log_likelihood, posterior = np.moveaxis(terms, -1, 0)
        with np.errstate(over="ignore", divide="ignore"):
            likelihood = np.exp(log_likelihood)
            marginal = np.exp(logsumexp(log_likelihood + np.log(prior), axis=1))
        return pd.DataFrame(
            {
                "row": table.index.to_flat_index().repeat(len(classes)),
                "label": np.tile(classes, len(table)),
                "likelihood": likelihood.ravel(),
                "prior": np.tile(prior, len(table)),
                "marginal": marginal.repeat(len(classes)),
                "posterior": posterior.ravel(),
                "log_likelihood": log_likelihood.ravel(),
            }
        )

    def explain(self, X: Any) -> pd.DataFrame:
        """Evidence for each row's predicted class against the runner-up, a row for each feature or word.

        With the terms for the class weights and for averaging over draws, a row's ``evidence`` sums to the
        log odds of ``predict_proba``. Correlated features share each cross term equally.
        """
        work = partial(explain, classes=self.classes_, predictive=fitted(self).predictive or "mean")
        return pd.concat(fitted(self).predictor().map(self._table(X), work), ignore_index=True)

    def importance(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Each column's share of what the model knows of these rows' classes, in nats, best first.

        The shares are Shapley values of the log score, with hidden columns marginalised, so correlated columns
        divide what they have in common. Without ``y``, the model's own probabilities stand in for the labels.
        The Bayesian classifier adds a 90% interval, ``lower`` to ``upper``.
        """
        return importance(fitted(self), self._table(X), y)

    def effects(self, X: Any, columns: Any = None) -> pd.DataFrame:
        """The mean probability of each class over these rows, as one column is set to each of its usual values.

        A row for each ``feature``, ``value`` and ``class``: the ``probability``, and its ``difference`` from that at
        the column's median or commonest level. A value beyond the training range is ``extrapolated``. The Bayesian
        classifier adds 90% intervals of both. ``columns`` names the columns to vary, or maps each to the values to try.
        The effects are the model's, and are not causal.
        """
        return effects(fitted(self), self._table(X), columns)

    def scorecard(self, X: Any, columns: Any = None) -> Scorecard:
        """A small additive copy of the model, for a paper or a calculator, fitted to its probabilities of rows like X.

        It keeps the named ``columns``, or else the few that matter. Its ``fidelity`` says how near it comes.
        """
        return Scorecard(fitted(self), self._table(X), columns)

    @by_partition
    def discriminant_coordinates(self, X: Any) -> Floats:
        """(rows, at most classes − 1): the rows in the directions that best separate the classes, the best first.

        The unit is the spread within a class. For numeric columns these are Fisher's linear discriminants.
        """
        return discriminant_coordinates(fitted(self), self._table(X))

    def sample(self, n: int, random_state: Any = None) -> tuple[Any, NDArray[Any]]:
        """``n`` simulated rows and their labels, as ``(X, y)``."""
        require_count("n", n, 1)
        rng = np.random.default_rng(getattr(self, "random_state", None) if random_state is None else random_state)
        X, codes = self._seen.layout.simulate(fitted(self).stated(), n, rng)
        return X, self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows predicted correctly."""
        predicted, y = (
            np.asarray(self.predict(X)),
            np.ravel(y if isinstance(y, np.ndarray) else np.asarray(y, dtype=object)),
        )
        if len(y) != len(predicted):
            raise InputError(f"y has {len(y):,} labels, but X has {len(predicted):,} rows. Pass one for each row.")
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(positions(predicted, self.classes_) == positions(y, self.classes_), weights=weights))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF file that ``bayesnb.load``, ArviZ and xarray open."""
        from bayesnb.files import model_file  # Loads xarray.

        model, settings = fitted(self), self.get_params()
        if not isinstance(settings.get("random_state", 0), int | np.integer):
            settings["random_state"] = None
        model = replace(model, summary=model.summary.without_rows())
        model_file.write(path, model_file.Contents(self._tag, settings, model), self._published())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not any(self.family == name for name in FAMILIES if FAMILIES[name].continuous)
        tags.input_tags.categorical = isinstance(self.family, Mapping) or self.family in ("auto", "categorical")
        tags.input_tags.string = tags.input_tags.categorical or self.family in ("word_counts", "word_presence")
        tags.input_tags.positive_only = self.family in ("multinomial", "poisson", "bernoulli")
        return tags

    def _repr_html_inner(self) -> str:
        if not self.__sklearn_is_fitted__():
            return super()._repr_html_inner()
        classes = pd.DataFrame({"class": self.classes_, "rows": [f"{count:,g}" for count in self.class_counts_]})
        lines = ["Its parameters will be learned when a result is next needed."]
        if self._learning.done:  # Showing a model must not start a fit that partial_fit has deferred.
            model = fitted(self)
            classes["weight"] = self.class_weights_.round(3)
            lines = [f"{family}: {listed(columns)}" for family, columns in model.fit.families]
            lines += [f"left out: {listed(self.dropped_columns_)}"] if self.dropped_columns_ else []
            lines += [f"recalibrated on {model.recalibration.rows:,} rows"] if model.recalibration else []
            lines += self.diagnose().advice if hasattr(self, "diagnose") else []
        items = "".join(f"<li>{escape(line)}</li>" for line in lines)
        content = (
            f"<code>{escape(repr(self))}</code><ul>{items}</ul>{classes.to_html(index=False, border=0, max_rows=30)}"
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'

    def _repr_mimebundle_(self, **keywords: Any) -> dict[str, str]:
        diagram = {"text/html": self._repr_html_inner()} if get_config()["display"] == "diagram" else {}
        return {"text/plain": repr(self)} | diagram


def fitted(classifier: GenerativeClassifier) -> FittedModel:
    """The model inside a classifier. Higher layers use only this and the classifier's public members."""
    check_is_fitted(classifier)
    return classifier._as_set(classifier._learning.result())


def holding(classifier: Classifier, seen: Seen) -> Classifier:
    """Give the classifier a fitted model, or statistics that it fits at once under its own settings, and return it."""
    classifier._learning = Learning(seen if isinstance(seen, FittedModel) else classifier._learned(seen))
    return classifier


def _require_mergeable(blocks: Blocks) -> None:
    for family, columns in blocks:
        if FAMILIES[family].needs_rows:
            raise InputError(
                f"The {family} family, of column {listed(columns)}, needs all rows at once, so it cannot learn from "
                "chunks or partitions. Call fit on the whole table in memory, or use family='gaussian'."
            )


def _require_open(training: Seen, options: SummaryOptions) -> None:
    """Refuse to add rows to statistics that they cannot be merged with."""
    _require_mergeable(training.fit.families if isinstance(training, FittedModel) else training.layout.blocks)
    if options.covariance != training.options.covariance:
        raise InputError(
            f"The rows so far were summarised for covariance={training.options.covariance!r}. Keep that, or call fit."
        )
    if options.tokenizer != training.options.tokenizer and any(isinstance(b, OfWords) for b in training.summary.blocks):
        raise InputError(
            f"The texts so far were split by tokenizer={training.options.tokenizer!r}. Keep that, or call fit."
        )
    if not all(block.whole for block in training.summary.blocks):
        raise InputError(
            "This model needs its training rows, which were wide or had gaps, and a model file holds no rows. Call "
            "fit on the old and new rows together, or use covariance='diagonal', which needs none."
        )
