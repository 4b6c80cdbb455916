"""The Bayesian classifier: a posterior over every parameter, and predictions averaged over it."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesnb.bayesian.diagnosis import FOR_INTERVALS, FOR_MEANS, Diagnosis, Standard
from bayesnb.bayesian.exchange import user_draws
from bayesnb.bayesian.pooling import carried_over, cross_validated
from bayesnb.bayesian.pooling.reading import diagnosis_of, weights_table, with_weights
from bayesnb.bayesian.posteriors.block import Effort, Padding
from bayesnb.bayesian.posteriors.posterior import Posterior, infer, posterior_of
from bayesnb.bayesian.priors import Prior, as_prior
from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.core.errors import InputError, SamplingWarning, advise, require_choice, require_count, silenced, warn
from bayesnb.core.labels import Labels, fixed_class_weights
from bayesnb.core.table import Name, Table
from bayesnb.core.wording import NOT_POOLED, TRY_POOLING
from bayesnb.estimator.classifier import GenerativeClassifier, by_partition, fitted, holding
from bayesnb.estimator.labelling import next_labels
from bayesnb.estimator.measurement import next_measurement
from bayesnb.families.continuous.forms import FORMS
from bayesnb.families.interface import SummaryOptions, Tokenizer
from bayesnb.model import accelerator
from bayesnb.model.decisions import interval, require_probability
from bayesnb.model.fitted import FittedModel, Seen
from bayesnb.model.predictor import Predictor, Scores
from bayesnb.model.summary import Summary
from bayesnb.tables.checks import BlankWarning

LARGE_MONTE_CARLO_ERROR = 0.05


class _Part(NamedTuple):
    """How a fit to part of a table, such as a fold, differs from a user's own."""

    padding: Padding = Padding()
    until_sampled: bool = False
    standard: Standard = FOR_INTERVALS


class BayesianClassifier(GenerativeClassifier):
    """p(k | x, data), with priors on the class weights and on every parameter of the class densities.

    Parameters
    ----------
    family, class_prior, order, tokenizer, absent_as_gaps
        As in ``PlugInClassifier``. Numeric columns have Gaussian classes, unless ``family`` asks for ``"student_t"``.
    covariance : "auto", "full", "diagonal", "tied" or "factor"
        ``"auto"`` is full, and factor for a wide table.
    prior : "hierarchical", "independent", "conjugate", "jeffreys", or the dataclass of that name
    evidence : "auto", "pooled" or "model"
        ``"pooled"`` weighs the stated model's evidence, and that of a few other views, by how well each predicts
        held-out training rows. ``"auto"`` pools under the hierarchical prior, but for a diagonal or tied covariance.
    semi_supervised : bool
        Whether rows whose label is missing are learned from too. They enter through views, so ``"auto"`` then pools.
    predictive : "mean" or "joint"
        Average each draw's class probabilities, or average the joint densities and then normalise. The second
        is always the stated model's.
    chains, draws : int
        The posterior holds ``chains * draws`` draws. If they fail the diagnostics, NUTS runs longer and thins.
    warmup : int or None
        ``None`` takes what the model needs: 150 iterations, or 300 with hyperparameters and many columns.
    random_state : int, Generator or None
    progress : bool or None
        ``None`` shows a progress bar on a terminal. Elsewhere, long sampling prints a line every ten seconds.
    device : "auto", "cpu" or "gpu"
        ``"auto"`` uses a GPU, if JAX has one, for jobs large enough to gain from it.

    Examples
    --------
    >>> X = [[0, 0], [1, 2], [2, 1], [1, 0], [3, 3], [4, 5], [5, 3], [2, 4], [4, 2], [6, 6]]
    >>> model = BayesianClassifier(prior="conjugate", random_state=0).fit(X, list("aaaabbbbbb"))
    >>> lower, upper = model.predict_interval([[2, 2]])[0, 0]
    >>> bool(lower < 0.3 and upper > 0.7)  # Ten rows leave this point's class in real doubt.
    True
    """

    _tag = "BayesianClassifier"
    _part = _Part()  # See ``for_parts_of``.

    def __init__(
        self,
        *,
        family: Any = "auto",
        covariance: str = "auto",
        class_prior: Any = None,
        order: Any = None,
        prior: Any = "hierarchical",
        evidence: str = "auto",
        semi_supervised: bool = False,
        predictive: str = "mean",
        chains: int = 4,
        warmup: int | None = None,
        draws: int = 1000,
        random_state: Any = None,
        progress: bool | None = None,
        device: str = "auto",
        tokenizer: Tokenizer = None,
        absent_as_gaps: bool = False,
    ) -> None:
        self.family = family
        self.covariance = covariance
        self.class_prior = class_prior
        self.order = order
        self.prior = prior
        self.evidence = evidence
        self.semi_supervised = semi_supervised
        self.predictive = predictive
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.random_state = random_state
        self.progress = progress
        self.device = device
        self.tokenizer = tokenizer
        self.absent_as_gaps = absent_as_gaps

    def __sklearn_clone__(self) -> Self:
        copy: Self = super().__sklearn_clone__()
        if self._part != _Part():
            copy._part = self._part
        return copy

    def _check_settings(self) -> None:
        super()._check_settings()
        self._pools(as_prior(self.prior), self.covariance)
        require_choice("predictive", self.predictive, ["mean", "joint"])
        if not isinstance(self.semi_supervised, bool | np.bool_):
            raise InputError(f"semi_supervised must be True or False, not {self.semi_supervised!r}.")
        require_choice("device", self.device, ["auto", "cpu", "gpu"])
        require_count("chains", self.chains, 1)
        require_count("draws", self.draws, 2)
        if self.warmup is not None:
            require_count("warmup", self.warmup, 0)
        if not isinstance(self.random_state, np.random.Generator | np.random.RandomState | None):
            require_count("random_state", self.random_state, 0)

    def _pools(self, prior: Prior, covariance: str) -> bool:
        require_choice("evidence", self.evidence, ["auto", "pooled", "model"])
        form = FORMS[covariance]
        by_default = self.semi_supervised or (prior.adaptive and form.correlated and not form.tied)
        return self.evidence == "pooled" or (self.evidence == "auto" and by_default)

    def _as_set(self, model: FittedModel) -> FittedModel:
        require_choice("predictive", self.predictive, ["mean", "joint"])
        if self.evidence == "pooled" and model.pool is None and not model.pool_requested:
            raise InputError("This model was fitted without views to pool. Refit it, or set evidence='model'.")
        pooled = self._pools(posterior_of(model).prior, model.options.covariance) and model.pool is not None
        pooled = pooled and self.predictive == "mean"  # The joint predictive is the stated model's.
        return replace(super()._as_set(model), predictive=self.predictive, pooled=pooled)

    def _published(self) -> dict[str, Any]:
        from bayesnb.bayesian.exchange.inference_data import published  # Loads xarray.

        groups = published(fitted(self))
        return groups | {"posterior": with_weights(groups["posterior"], fitted(self))}

    def _summary_options(self) -> SummaryOptions:
        return replace(super()._summary_options(), sampled=True, unlabelled=self.semi_supervised, order_free=True)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn from an array, a sparse matrix, or a pandas, Polars, Arrow or Dask table.

        ``sample_weight`` holds frequency weights: a row of weight 3 counts as three rows. Rows that share one of
        the ``groups``, such as a patient's, are held out together when the evidence is weighed. ``groups`` is each
        row's group or a column's name. By default an identifier that repeats makes them, and ``False`` prevents that.
        """
        self._fit(X, y, sample_weight, groups)
        if self.evidence == "auto" and not self._pools(as_prior(self.prior), self.covariance):
            advise(f"{NOT_POOLED} {TRY_POOLING} evidence='model' silences this message.")
        return self

    def _learned(self, seen: Seen, rows: tuple[Table, Labels] | None = None) -> FittedModel:
        model = super()._learned(seen, rows)
        return model if self._part.until_sampled else self._completed(model, seen.loaded)

    def _completed(self, model: FittedModel, loaded: FittedModel | None = None) -> FittedModel:
        """The stated ``model``, with all that is learned by holding rows out."""
        pools = self._pools(as_prior(self.prior), self.covariance)
        if model.summary.unlabelled and not pools:
            warn("The unlabelled rows were not used: they enter only through pooled evidence. Set evidence='auto'.")
        if model.summary.sample is not None:
            return cross_validated(model, pools, self._generator().spawn(1)[0])
        assert loaded is not None
        return carried_over(loaded, model, pools)

    def _generator(self) -> np.random.Generator:
        state = self.random_state
        return np.random.default_rng(state.randint(1 << 31) if isinstance(state, np.random.RandomState) else state)

    def _learn(self, summary: Summary, dropped: tuple[Name, ...], names: tuple[Name, ...]) -> Posterior:
        if len(summary.classes) > limits.BAYESIAN_CLASSES:
            raise InputError(
                f"The target has {len(summary.classes):,} classes, and the Bayesian classifier takes at most "
                f"{limits.BAYESIAN_CLASSES:,}. Merge rare classes, or use the plug-in classifier (--method plug-in) "
                f"with a tied covariance, which takes {limits.CLASSES:,}."
            )
        padding, until_sampled, standard = self._part
        effort = Effort(
            int(self.chains),
            int(self.draws),
            self.warmup,
            self.progress,
            self.device,
            padding,
            not until_sampled,
            standard,
        )
        fixed = fixed_class_weights(self.class_prior, summary.classes)
        return infer(
            summary, dropped, names, as_prior(self.prior), self.covariance == "auto", fixed, effort, self._generator()
        )

    @property
    def idata_(self) -> Any:
        """The draws as an ArviZ ``DataTree``, in the user's units."""
        from xarray import DataTree

        from bayesnb.bayesian.exchange.inference_data import inference_data

        groups = inference_data(posterior_of(fitted(self)), self.continuous_columns_)
        return self._with_weights(DataTree.from_dict(groups))

    def _with_weights(self, tree: Any) -> Any:
        tree["posterior"] = with_weights(tree["posterior"].to_dataset(), fitted(self))
        return tree

    @property
    def evidence_(self) -> str:
        """Where the probabilities come from: ``"pooled"`` evidence, or the stated ``"model"`` alone."""
        return "pooled" if fitted(self).pooled else "model"

    @property
    def evidence_weights_(self) -> pd.DataFrame:
        """A row for each view: the posterior mean of its ``weight``, and a 90% interval from ``lower`` to ``upper``."""
        return weights_table(fitted(self))

    @property
    def unlabelled_gain_(self) -> float | None:
        """How far the unlabelled rows lowered the log loss of held-out labelled rows; ``None`` if none was used."""
        pool = fitted(self).pool_in_use
        return pool.unlabelled_gain if pool else None

    def to_arviz(self, X: Any = None, y: Any = None) -> Any:
        """``idata_``, with draws from the prior too.

        With rows and their labels, it also has ``observed_data``, the predictive groups, and ``log_likelihood``. That
        is the stated model's joint log p(x, y | θ), so ArviZ's ``loo`` and ``compare`` rank density fit.
        """
        from bayesnb.bayesian.exchange.inference_data import arviz_tree  # Loads xarray.

        return self._with_weights(arviz_tree(fitted(self), X, y))

    def numpyro_program(self) -> tuple[Any, tuple[Any, ...]]:
        """``(model, args)``: the stated model of the class weights and continuous columns, with the training rows'
        statistics, for NumPyro's ``render_model``, ``Predictive`` or ``MCMC``. Its draws suit ``with_draws``."""
        from bayesnb.bayesian.exchange.program import numpyro_program  # Loads JAX.

        return numpyro_program(fitted(self))

    def with_draws(self, draws: Any) -> Self:
        """A fitted copy that predicts from your own model's draws, and pools no evidence.

        ``draws`` is a dictionary, ``Dataset`` or ``DataTree`` with ``class_weight``, ``mean``, ``scale``,
        ``correlation`` and, for Student-t, ``degrees_of_freedom``: in the table's units and the shapes of ``idata_``,
        with or without the axis of chains.
        """
        return holding(clone(self).set_params(evidence="model"), user_draws.with_draws(fitted(self), draws))

    def diagnose(self) -> Diagnosis:
        """Whether sampling worked: ``ok``, the figures behind it, and ``advice`` in plain words."""
        return diagnosis_of(fitted(self))

    def _probabilities(self, table: Table, predictor: Predictor, log: bool) -> Floats:
        if self.predictive == "mean":
            quick = None if log else accelerator.probabilities(self.device, predictor, table)
            return super()._probabilities(table, predictor, log) if quick is None else quick

        def with_error(scores: Scores) -> Floats:
            return np.stack([scores.log_probability("joint"), scores.monte_carlo_error("joint")], axis=-1)

        log_probability, error = np.moveaxis(predictor.stack(table, with_error), -1, 0)
        if (unsteady := error.max(axis=1) > LARGE_MONTE_CARLO_ERROR).any():
            warn(
                f"The joint predictive has Monte Carlo error over {LARGE_MONTE_CARLO_ERROR} in {unsteady.sum():,} of "
                f"{len(table):,} rows, at most {error.max():.2f}: a few draws dominate it. Use predictive='mean', "
                "more draws, or prior='conjugate', under which it is exact.",
                SamplingWarning,
            )
        return log_probability.copy() if log else np.exp(log_probability)

    def predict_proba_draws(self, X: Any, *, class_prior: Any = None) -> Floats:
        """(draws, rows, classes): the class probabilities under each draw. Pooled evidence uses about 1,000 of the
        draws, evenly spaced, and each of those is repeated here to make up the full number."""
        table, predictor = self._table(X), fitted(self).predictor(class_prior)
        draws = int(np.prod(posterior_of(fitted(self)).shape))
        numbers = 2 * draws * len(table) * len(self.classes_)
        limits.require_memory(
            numbers, "Every draw for every row", "Pass fewer rows at a time, or use predict_interval."
        )
        probabilities = predictor.draw_probabilities(table).transpose(2, 0, 1)
        copies = draws // len(probabilities)
        return probabilities if copies == 1 else probabilities.repeat(copies, axis=0)

    @by_partition
    def predict_interval(self, X: Any, prob: float = 0.9, *, class_prior: Any = None) -> Floats:
        """(rows, classes, 2): the central credible interval, of mass ``prob``, of each class probability.

        Where the draws are so skewed that their mean lies outside it, it is extended to that probability.
        """
        require_probability("prob", prob, closed=False)
        bounds = partial(interval, prob=prob, predictive=self.predictive)
        return fitted(self).predictor(class_prior).stack(self._table(X), bounds)

    @by_partition
    def predict_set(self, X: Any, coverage: float = 0.9, *, by_class: bool = True, class_prior: Any = None) -> Mask:
        """(rows, classes): true for the classes that cannot be ruled out, and always for the likeliest.

        A set of ordered classes also holds every class between two of its own.

        Sets like these held the true class of a share ``coverage`` of each class's training rows, held out in turn.
        For new rows that is approximate, and holds on average. ``by_class=False`` gives smaller sets, which reach it
        only over all rows, and may seldom hold a rare class. ``class_prior`` replaces the class weights.
        """
        require_probability("coverage", coverage, closed=False)
        model, table = fitted(self), self._table(X)
        if model.sets_in_use is None:
            raise InputError(
                "Prediction sets are calibrated on held-out training rows, and this model has no scores of any: it is "
                "from an old file or from your own draws, or has gained a class since it was saved. Fit it again."
            )
        population = fixed_class_weights(class_prior, model.classes)
        probability = self._probabilities(table, model.predictor(), log=False)
        members = model.sets_in_use.members(probability, coverage, by_class, population)
        if population is not None:
            probability = self._probabilities(table, model.predictor(class_prior), log=False)
        members |= probability == probability.max(axis=1, keepdims=True)
        ranked, reached = members[:, model.order], partial(np.logical_or.accumulate, axis=1)
        members[:, model.order] = reached(ranked) & reached(ranked[:, ::-1])[:, ::-1]
        return members

    def next_labels(self, X: Any, count: int = 10) -> pd.DataFrame:
        """The ``count`` rows of X to label next, best first, as a frame with their index.

        ``gain`` is the share of the doubt about all the rows that each label should remove, after those before it.
        The chosen rows are no fair sample, so scores that are cross-validated on them mislead.
        """
        return next_labels(fitted(self), self._table(X), count)

    @by_partition
    def next_measurement(self, X: Any) -> pd.DataFrame:
        """A frame shaped like X. Each gap holds the information about the class that filling it would give, in nats.

        Other cells are NaN, so ``idxmax(axis=1)`` names the column to measure next.
        """
        with silenced(BlankWarning):  # Gaps are what this question is about.
            return next_measurement(fitted(self), self._table(X))


def for_parts_of(
    classifier: BayesianClassifier, counts: Floats | Integers, whole: BayesianClassifier | None = None
) -> BayesianClassifier:
    """An unfitted copy for parts of a table with these class ``counts``, such as its folds. Its fits share a compiled
    sampler: they pad their rows as the fit to the ``whole`` table did, or else to the size of its largest class. They
    are only scored, so their draws need only give the mean probabilities."""
    taken = [block.padding for block in posterior_of(fitted(whole)).sampled if block.padding] if whole else []
    copy: BayesianClassifier = clone(classifier)
    copy._part = _Part(taken[0] if taken else Padding(int(counts.max())), standard=FOR_MEANS)
    return copy


def until_sampled(classifier: BayesianClassifier) -> BayesianClassifier:
    """An unfitted copy whose ``fit`` ends with the stated model. The rest needs no JAX, and is for ``completed``."""
    copy: BayesianClassifier = clone(classifier)
    copy._part = copy._part._replace(until_sampled=True)
    return copy


def completed(sampled: BayesianClassifier) -> BayesianClassifier:
    """Finish the fit of an ``until_sampled`` classifier. The result is what a whole ``fit`` would have given."""
    copy: BayesianClassifier = clone(sampled)
    copy._part = copy._part._replace(until_sampled=False)
    return holding(copy, sampled._completed(sampled._learning.result()))
