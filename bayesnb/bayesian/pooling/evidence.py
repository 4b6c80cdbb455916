"""Fit the views without each fold, and collect the evidence that they and the stated model give about its rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax, softmax

from bayesnb.bayesian.pooling.folds import Columns, FoldedRows, read_by_views
from bayesnb.bayesian.pooling.stated import block_names, held_out_blocks, log_odds_of_normality
from bayesnb.bayesian.pooling.views import SEMI_SUPERVISED, VIEWS
from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.discriminants import leading_directions
from bayesnb.bayesian.pooling.views.interface import TrainingRows, View, centred
from bayesnb.core.arrays import Floats, Integers, Mask, ratio
from bayesnb.core.disclosure import Individuals, individuals_of
from bayesnb.core.hashing import Hashes
from bayesnb.core.labels import Labels
from bayesnb.core.threads import in_parallel
from bayesnb.families import FAMILIES
from bayesnb.model.fitted import FittedModel
from bayesnb.model.sample import NO_GROUP, Sample
from bayesnb.tables.checks import unordered

WORTH_A_THREAD = 100_000  # Entries for each thread. With fewer, threads mostly wait for Python's global lock.

# For the EM that classifies unlabelled rows:
_STEPS = 25  # It need not converge, since its probabilities only weight the rows.
_WIDEST = 60  # A table with more entries is reduced to so many principal components, to save time.
_OUTLYING = 4  # Values are clipped at so many standard deviations, so that an outlier cannot capture a class.
_LEAST = 0.05  # A row is left out of a class that is less likely than this, which saves most of the work.


@dataclass(frozen=True)
class HeldOutEvidence:
    """The log densities (rows, K) of the ``folded`` rows under each view, as fitted without their folds.

    Each is computed when it is first needed.
    """

    model: FittedModel
    folded: FoldedRows

    @classmethod
    def of(cls, model: FittedModel, sample: Sample) -> "HeldOutEvidence":
        return cls(
            model,
            FoldedRows.of(sample, model.layout.schema, list(model.families), model.classes, model.summary.counts),
        )

    @cached_property
    def of_blocks(self) -> dict[str, Floats]:
        """The evidence of the stated model's blocks, by name."""
        return dict(zip(block_names(self.model), held_out_blocks(self.model, self.folded), strict=True))

    @cached_property
    def of_all(self) -> dict[str, Floats]:
        """The evidence of the stated model's blocks, and then of the other views, by name."""
        rows, found = self.rows, dict(self.of_blocks)

        def scored(held: Mask) -> dict[str, Floats]:
            new = rows.take(held)
            return {name: view.log_density(new).T for name, view in self.views(held).items()}

        folds, threads = self.folded.folds, 1 + rows.entries.size // WORTH_A_THREAD
        if len(folds) > 1:
            for held, densities in zip(folds, in_parallel(scored, folds, most=threads), strict=True):
                for name, density in densities.items():
                    found.setdefault(name, np.zeros((len(held), rows.classes)))[held] = density
        return found

    def log_probability(self, weights: dict[str, float] | None = None, shares: Floats | None = None) -> Floats:
        """(rows, K): the held-out log probabilities under the views' ``weights``, or with none under the stated model
        alone. The class ``shares`` are the model's unless they are given.

        An older file may name a view that no longer exists. Its weight is shared among the others.
        """
        if weights is None:
            weighed = list(self.of_blocks.values())
        else:
            made = {name: weight for name, weight in weights.items() if name in self.of_all}
            scale = sum(weights.values()) / sum(made.values())
            weighed = [scale * weight * self.of_all[name] for name, weight in made.items()]
        with np.errstate(divide="ignore"):
            log_shares = np.log(self.model.stated().weights("joint") if shares is None else shares)
        return log_softmax(sum(weighed, np.tile(log_shares, (len(self.folded.codes), 1))), axis=1)

    @cached_property
    def rows(self) -> TrainingRows:
        """The folded rows as the views read them.

        If the classes may be Gaussian, the coding is learned from the unlabelled rows too, so that it does not clip
        their values to the range of the labelled ones.
        """
        folded, classes = self.folded, self.model.classes
        columns, weight, individual = folded.columns, folded.weight, folded.individual
        whole_numbers = [name for name in self.model.layout.schema.codes if name in columns]
        codes = unordered(folded.table, Labels(classes, folded.codes, weight), whole_numbers)
        if self._others and self.log_odds_of_gaussian() > 0:
            columns, weight = self._with_others(columns), np.append(weight, self._others.weight)
            individual = np.append(individual, _individuals(self._others))
        coding = Coding.learn(columns, weight, individual, codes)
        entries = coding.entries(coding.encode(folded.table))
        return TrainingRows(
            coding, entries, folded.codes, folded.weight, folded.individual, len(classes), order=self.model.order
        )

    def views(self, held: Mask | None = None) -> dict[str, View]:
        """Fit the views. If some rows are ``held`` out, leave out those and the unlabelled rows of their groups."""
        known = np.ones(len(self.rows.codes), dtype=bool) if held is None else ~held
        rows = replace(self.rows.take(known), fold=held is not None)
        views = {name: kind.learn(rows) for name, kind in VIEWS.items()}
        if self.unlabelled:
            rows = self.unlabelled.with_likely_classes(known)
            views |= {name: kind.learn(rows) for name, kind in SEMI_SUPERVISED.items()}
        return {name: view for name, view in views.items() if view}

    @cached_property
    def unlabelled(self) -> "Unlabelled | None":
        """The unlabelled rows, if there are any and the views can read them."""
        if not self._others or not self.rows.entries.size:
            return None
        entries = self.rows.coding.entries(self.rows.coding.encode(self._others.table))
        others = self._others
        return Unlabelled(self.rows, self.folded.group, entries, others.weight, others.group, _individuals(others))

    def log_odds_of_gaussian(self, with_unlabelled: bool = False) -> float:
        """The log odds that the stated Gaussian classes are the true model, judged by the labelled rows, and if asked
        by the others too. A model with discrete columns has odds of zero, since nothing tests whether those are
        independent.
        """
        once = self.folded.distinct
        columns, codes = {name: values[once] for name, values in self.folded.columns.items()}, self.folded.codes[once]
        if with_unlabelled and self.unlabelled:
            columns, codes = self._with_others(columns), np.append(codes, self.unlabelled.drawn_classes())
        is_continuous = all(FAMILIES[family].continuous for family, _ in self.model.fit.families)
        return log_odds_of_normality(columns, codes) if columns and is_continuous else -np.inf

    @cached_property
    def _others(self) -> Sample | None:
        """The sample of the unlabelled rows."""
        reservoir = self.model.summary.unlabelled
        return reservoir and reservoir.thinned()

    def _with_others(self, columns: Columns) -> Columns:
        assert self._others
        more = read_by_views(self._others.table, self.model.layout.schema, list(columns))
        return {name: np.append(values, more[name]) for name, values in columns.items()}


def _individuals(sample: Sample) -> Individuals:
    return individuals_of(np.where(sample.group != NO_GROUP, sample.group, sample.key))


@dataclass(frozen=True)
class Unlabelled:
    """Rows that have no label, with the ``labelled`` rows from which their likely classes are learned.

    As in mclust, EM fits Gaussian classes with one covariance to both together. It works on the columns' own scale,
    since normal scores would shrink the empty space between classes. The methods learn only from the labelled rows that
    are ``known``, which are those outside a fold.
    """

    labelled: TrainingRows
    labelled_group: Hashes
    entries: Floats
    weight: Floats
    group: Hashes
    individual: Individuals

    @cached_property
    def _points(self) -> Floats:
        """The labelled and then the unlabelled rows, as standardised numbers and indicators, with the mean in gaps."""
        coding = self.labelled.coding
        x = coding.unscored(np.vstack([self.labelled.entries, self.entries]))[:, coding.plain]
        x, _, _ = centred(x, np.ones(len(x)))
        x = np.clip(ratio(x, x.std(axis=0)), -_OUTLYING, _OUTLYING)
        return x if x.shape[1] <= _WIDEST else leading_directions(x.T, _WIDEST)

    def allowed(self, known: Mask) -> Mask:
        """The unlabelled rows that share no group with a labelled row that is held out."""
        return ~np.isin(self.group, self.labelled_group[~known]) | (self.group == NO_GROUP)

    def probabilities(self, known: Mask) -> Floats:
        """(allowed rows, K): the class probabilities of the unlabelled rows, after EM."""
        rows, allowed = self.labelled.take(known), self.allowed(known)
        x = self._points[np.append(known, allowed)]
        others, d = x[len(rows.codes) :], x.shape[1]
        membership = np.hstack([rows.membership, np.zeros((rows.classes, len(others)))])
        for step in range(_STEPS):
            if step < 2:  # After that each row's total weight is fixed, and so is this moment.
                second_moment = x.T * membership.sum(axis=0) @ x
            count = membership.sum(axis=1, keepdims=True)
            mean = membership @ x / (count + 1)
            scatter = second_moment - mean.T @ (mean * (count + 2))
            diagonal = np.diag((np.diag(scatter) + 2) / (count.sum() + 2))
            covariance = (scatter + (d + 2) * diagonal) / (count.sum() + d + 2)
            slope = np.linalg.solve(covariance, mean.T)
            probability = softmax(others @ slope - np.vecdot(mean, slope.T) / 2 + np.log(count.T + 1), axis=1)
            membership[:, len(rows.codes) :] = probability.T * self.weight[allowed]
        return probability

    def drawn_classes(self) -> Integers:
        """A class for each unlabelled row, drawn from its probabilities."""
        probability = self.probabilities(np.ones(len(self.labelled.codes), dtype=bool))
        return np.argmax(probability / np.random.default_rng(0).exponential(size=probability.shape), axis=1)

    def with_likely_classes(self, known: Mask) -> TrainingRows:
        """The known labelled rows, and each allowed unlabelled row once for each of its likely classes, weighted by
        that class's probability.
        """
        rows, allowed, probability = self.labelled.take(known), self.allowed(known), self.probabilities(known)
        row, code = np.nonzero(probability >= min(_LEAST, 1 / rows.classes))
        return replace(
            rows,
            entries=np.vstack([rows.entries, self.entries[allowed][row]]),
            codes=np.append(rows.codes, code),
            weight=np.append(rows.weight, self.weight[allowed][row] * probability[row, code]),
            individual=np.append(rows.individual, self.individual[allowed][row]),
        )
