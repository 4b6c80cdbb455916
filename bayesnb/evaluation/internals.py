"""The one doorway to what a classifier does not make public. The rest of this package uses public members only."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.bayesian import BayesianClassifier, pooling
from bayesnb.bayesian.classifier import completed, for_parts_of, until_sampled
from bayesnb.bayesian.exchange.prior_draws import prior_densities
from bayesnb.bayesian.exchange.user_draws import UsersOwn
from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.columns.schema import TypedTable
from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name, Table
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.forms import FORMS
from bayesnb.families.discrete.words import splitter
from bayesnb.families.interface import Estimation, SummaryOptions
from bayesnb.model import recognising
from bayesnb.model.layout import lay_out, training_table
from bayesnb.model.novel_rows import block_tail
from bayesnb.model.summary import Summary, training_rows
from bayesnb.plug_in import Estimate, PlugInClassifier

__all__ = ["GenerativeClassifier", "completed", "for_parts_of", "splitter", "until_sampled"]

# Before a fit


def classes_of(table: Table, labels: NDArray[Any]) -> NDArray[Any]:
    """The classes that a fit would find, or its refusal of the labels."""
    return training_rows(table, labels, None, whole_table=True)[1].classes


def read_for_training(X: Any, family: Any, groups: Any) -> TypedTable:
    """The rows through a schema made from them all, which fits to some of them then share."""
    return training_table(X, family, groups)


def blocks_of(table: Table, family: Any) -> tuple[tuple[str, tuple[Name, ...]], ...]:
    """The families that a fit would use, each with its columns."""
    return lay_out(table, family).blocks


def is_continuous(family: str) -> bool:
    return bool(FAMILIES[family].continuous)


def is_text(family: str) -> bool:
    return bool(FAMILIES[family].one_column)


def copies(table: Table, labels: Labels, family: Any) -> Integers | None:
    """A number for each set of identical rows, if rows repeat far more than chance allows."""
    return pooling.repeats(lay_out(table, family), table, labels)


def check_columns(model: GenerativeClassifier, table: Table, labels: NDArray[Any]) -> None:
    """Raise and warn as a fit would of the columns and their cells, in the time that reading them takes."""
    layout = lay_out(table, model.family)
    options = SummaryOptions("diagonal", model.tokenizer)
    Summary.of(table, Labels.of(labels), layout, options).informative(layout.left_out)


def measured_columns(model: GenerativeClassifier, table: Table) -> int:
    return sum(len(columns) for family, columns in blocks_of(table, model.family) if is_continuous(family))


def plug_in_form_for(model: BayesianClassifier, table: Table, counts: Integers) -> str:
    """The covariance form that a fit would choose or, where that has no maximum-likelihood estimate, the diagonal."""
    form = FORMS[model.covariance].resolved(len(counts), counts.sum(), measured_columns(model, table)).plug_in
    return form.name if form else "diagonal"


def plug_in_fitter(plug_in: PlugInClassifier, table: Table, labels: Labels) -> Callable[..., Floats]:
    """``predict(new, smoothing=, shrinkage=)``, which gives log probabilities without reading the rows again.

    With a whole fit for each setting, a comparison of 5,600 short texts takes 6 s longer.
    """
    layout = lay_out(table, plug_in.family)
    summary = Summary.of(table, labels, layout, SummaryOptions(plug_in.covariance, plug_in.tokenizer))

    def predict(new: Table, smoothing: float, shrinkage: float) -> Floats:
        estimation = Estimation(summary.classes, summary.counts, smoothing, shrinkage, rough=True)
        kept, dropped = summary.informative(layout.left_out)
        predictor = Estimate.of(kept, dropped, plug_in.class_prior, estimation).predictor
        return predictor.stack(new, lambda scores: scores.log_probability("mean"))

    return predict


# What was fitted


class Stated(NamedTuple):
    """The choices that a fit made. A plug-in model has no ``prior``."""

    columns: tuple[Name, ...]  # Of the training table, those left out too.
    form: Any  # Of the covariance: never "auto".
    prior: Any
    own_draws: bool  # Whether they came from the user's own model.
    sampled: bool  # By NUTS.
    has_sets: bool
    grouped: bool  # Whether its training rows were.


def stated(model: GenerativeClassifier) -> Stated:
    learned = fitted(model)
    posterior = posterior_of(learned) if isinstance(model, BayesianClassifier) else None
    return Stated(
        columns=learned.layout.names,
        form=form_of(learned),
        prior=posterior and posterior.prior,
        own_draws=posterior is not None and isinstance(posterior.prior, UsersOwn),
        sampled=posterior is not None and bool(posterior.sampled),
        has_sets=learned.sets_in_use is not None,
        grouped=learned.layout.schema.grouped,
    )


def stated_parameters(model: BayesianClassifier) -> pd.DataFrame:
    """The summary of each free parameter of the stated model, even where it was drawn exactly."""
    return posterior_of(fitted(model)).diagnosis.parameters


def alone(model: BayesianClassifier, **settings: Any) -> BayesianClassifier:
    """A copy that predicts by the stated model, from the same draws."""
    return copy(model).set_params(evidence="model", **settings)


def in_columns_of(model: GenerativeClassifier, X: Any) -> TypedTable:
    return fitted(model).table(X)


def class_moments(model: BayesianClassifier) -> Iterator[tuple[Name, Floats, Floats]]:
    """Each continuous column, with its mean and standard deviation in each class that has a value."""
    for block in fitted(model).summary.blocks:
        if block.continuous:
            moments: Any = block.marginal  # type: ignore[attr-defined]
            for j, column in enumerate(block.columns):
                seen = moments.count[:, j] > 0
                variance = moments.scatter[seen, j, 0, 0] / moments.count[seen, j]
                yield column, moments.mean[seen, j, 0], np.sqrt(variance)


def was_trained_on(model: GenerativeClassifier, table: Table, labels: Labels) -> bool:
    return recognising.was_trained_on(fitted(model), table, labels)


def was_recalibrated_on(model: GenerativeClassifier, table: Table, labels: Labels) -> bool:
    learned = fitted(model)
    found = learned.recalibration
    if found is None or found.rows != len(table):
        return False
    return found.fingerprint == recognising.fingerprint(learned, table, labels)


# Its densities


def held_out(model: BayesianClassifier, table: Table, labels: Labels, groups: Integers | None) -> Floats:
    """(rows, K): log probabilities of the model's training rows, each as if its fold had not been seen."""
    return pooling.held_out(fitted(model), table, labels, groups)


def joint_predictive(model: BayesianClassifier, table: Table) -> tuple[Floats, float]:
    """The stated model's (rows, K) log probabilities under ``predictive="joint"``, and the worst Monte Carlo error."""

    def with_error(scores: Any) -> Floats:
        return np.dstack([scores.log_probability("joint"), scores.monte_carlo_error("joint")])

    found = fitted(model).stated().stack(in_columns_of(model, table), with_error)
    return found[..., 0], float(found[..., 1].max())


def stated_draws(model: BayesianClassifier) -> int:
    return fitted(model).stated().draws


def map_log_joint(model: BayesianClassifier, table: Table, work: Callable[[slice, Floats], Any]) -> list[Any]:
    """``work(span, log_joint)`` for each block of rows, given the stated model's (K, rows, S) log p(x, k | θ)."""
    table = in_columns_of(model, table)
    return fitted(model).stated().map(table, lambda scores: work(scores.span, scores.log_joint()))


@dataclass(frozen=True)
class Block:
    """Columns that share one of the stated model's densities."""

    family: str
    _density: Any
    _model: Any = None

    @property
    def columns(self) -> tuple[Name, ...]:
        return tuple(self._density.columns)

    @property
    def draws(self) -> int:
        return int(self._density.draws)

    @property
    def continuous(self) -> bool:
        return is_continuous(self.family)

    @property
    def by_column(self) -> bool:
        """Whether each column has a distribution of its own, as a word of a text has not."""
        return bool(FAMILIES[self.family].by_column)

    def narrowed(self, columns: tuple[Name, ...]) -> "Block":
        """The marginal of some columns. A discrete block stays whole."""
        if not self.continuous or columns == self.columns:
            return self
        return Block(self.family, self._density.marginal(columns))

    def simulate(self, codes: Integers, draws: Integers, rng: np.random.Generator) -> Any:
        """(rows, columns): a row for each class in ``codes``, under the matching draw."""
        return self._density.simulate(codes, draws, rng)

    def levels(self, column: int) -> list[Any]:
        """Of a categorical column, in the model's order."""
        return [value for position, _, value in self._density.levels if position == column]

    def level_numbers(self, table: Table) -> Floats:
        """(rows, columns): each cell's position among its column's ``levels``; NaN for a gap or an unknown level."""
        column = pd.Series([position for position, *_ in self._density.levels])
        number = column.groupby(column).cumcount().to_numpy()
        rows, level = self._density.encode(table).values.nonzero()
        found = np.full((len(table), len(self.columns)), np.nan)
        found[rows, column.to_numpy()[level]] = number[level]
        return found

    def tail(self, table: Table, code: int) -> Floats:
        return block_tail(self._model, self._density, table)[code]


def posterior_blocks(model: GenerativeClassifier) -> list[Block]:
    learned = fitted(model)
    pairs = zip(learned.fit.families, learned.stated().densities, strict=True)
    return [Block(family, density, learned) for (family, _), density in pairs]


def prior_blocks(model: BayesianClassifier, draws: int, rng: np.random.Generator) -> list[Block]:
    """The continuous blocks under the prior alone; none under an improper prior, or one that is on factors."""
    return [Block(model.families_[each.columns[0]], each) for each in prior_densities(fitted(model), draws, rng)]
