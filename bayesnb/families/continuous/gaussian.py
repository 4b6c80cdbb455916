"""The statistics and the maximum-likelihood estimates of Gaussian and Student-t classes.

x | class k ~ Normal(μₖ, Σₖ)        or        x | class k ~ StudentT(νₖ, μₖ, Σₖ)
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, Mask, diagonal, positions, ratio
from bayesnb.core.errors import InputError, SingularClassError, listed, warn
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.continuous import degeneracy, em, new_rows
from bayesnb.families.continuous.degeneracy import Relations
from bayesnb.families.continuous.elliptical import Elliptical, require_finite
from bayesnb.families.continuous.forms import FORMS, FULL, Directions, Form
from bayesnb.families.continuous.moments import Moments, Rows
from bayesnb.families.interface import Estimation, Family, Reference, SummaryOptions

_SLACK = 2  # Compressing wide rows costs columns³, so it waits until there are twice as many as it would leave.
_REMEDY = "Set shrinkage above 0 (0.1, say), or use the Bayesian classifier."


@saved("Gaussian")
@dataclass(frozen=True)
class Gaussian(Family):
    """The statistics of a block of Gaussian columns.

    ``marginal`` holds each column's moments, which are all that a diagonal ``form`` needs. The other forms also keep
    the ``joint`` moments of the complete rows, and the ``rows`` that have gaps. A wide table has no joint moments, and
    keeps all its ``rows``. ``rows`` is ``None`` if there were some and they have been removed, as in a model file.
    """

    continuous: ClassVar[bool] = True
    columns: tuple[Name, ...]
    form: Form
    marginal: Moments
    joint: Moments | None
    rows: Rows | None
    distinct: tuple[int, ...]  # Fingerprints of up to d + 1 distinct complete rows.
    order_free: bool = False  # See ``SummaryOptions``.

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        classes, d = len(labels.classes), len(columns)
        form = FORMS[options.covariance]
        X = table.numbers(columns)
        joint, rows = None, Rows.of(X[:0], labels.codes[:0], np.zeros(0))
        distinct: tuple[int, ...] = ()
        if form.keeps_scatter(d):
            limits.require_columns(d, limits.CORRELATED_COLUMNS, f"A {form.name} covariance")
            limits.require_memory(6 * classes * d * d, "The covariances", limits.DIAGONAL)
            joint = Moments.of(X, labels.codes, labels.weights, classes, joint=True)
        if joint and np.isfinite(joint.scatter).all():  # The rows are complete, so one pass over them is enough.
            return cls(
                columns, form, joint.by_column(), joint, rows, degeneracy.fingerprints(X, d + 1), options.order_free
            )

        marginal = Moments.of(X, labels.codes, labels.weights, classes, joint=False)
        if (overflowed := ~np.isfinite(marginal.scatter).all(axis=(0, 2, 3))).any():
            require_finite(X, table, columns)
            raise InputError(
                f"Column {columns[overflowed.argmax()]!r} holds values so large that their squares overflow. "
                "Correct them, or change the column's unit."
            )
        if joint:
            rows = Rows.of(X, labels.codes, labels.row_weights)
            complete, rows = rows.take(~rows.has_gaps), rows.take(rows.has_gaps).compressed()
            joint, distinct = complete.moments(classes, joint=True), degeneracy.fingerprints(complete.values, d + 1)
        elif form.correlated:
            limits.require_rows_held(X.size)
            rows = Rows.of(X, labels.codes, labels.row_weights).compressed(_SLACK)
        return cls(columns, form, marginal, joint, rows, distinct, options.order_free)

    def merge(self, other: Self) -> Self:
        assert self.rows is not None
        assert other.rows is not None
        limits.require_rows_held(self.rows.values.size + other.rows.values.size)
        rows = self.rows.merge(other.rows)
        return replace(
            self,
            marginal=self.marginal.merge(other.marginal),
            joint=self.joint.merge(other.joint) if self.joint and other.joint else None,
            rows=rows if self.needs_rows or not len(other.rows) else rows.compressed(1 if self.joint else _SLACK),
            distinct=tuple(sorted({*self.distinct, *other.distinct})[: len(self.columns) + 1]),
        )

    def relabel(self, position: Integers, classes: int) -> Self:
        return replace(
            self,
            marginal=self.marginal.relabel(position, classes),
            joint=self.joint and self.joint.relabel(position, classes),
            rows=replace(self.rows, codes=position[self.rows.codes]) if self.rows else self.rows,
        )

    def reference(self, fitted: Floats | None = None) -> Reference:
        """``fitted`` covariances (K, d, d) replace those of the complete rows, if they are given.

        They count as estimates from half as many rows as observe the average column, since a covariance needs two
        columns to be observed together.
        """
        joint, form = self.joint, self.form
        if joint and fitted is not None:
            count = self.marginal.count.mean(axis=1, keepdims=True) / 2
            joint = Moments(count, joint.mean, count[..., None, None] * fitted[:, None])
        return new_rows.reference(self.columns, self.marginal, joint, tied=form.tied, correlated=form.correlated)

    def without_rows(self) -> Self:
        """A fingerprint could confirm a guess at a training row, so only the number of fingerprints is kept."""
        filled = self._filled()
        return replace(filled, rows=None if filled.rows else filled.rows, distinct=tuple(range(len(filled.distinct))))

    @property
    def whole(self) -> bool:
        return self.rows is not None

    @cached_property
    def units(self) -> tuple[Floats, Floats]:
        """Each column's mean and standard deviation (divisor N) over all classes."""
        total = self.marginal.total()
        return total.mean.ravel(), np.sqrt(ratio(total.scatter.ravel(), total.count.ravel()))

    @property
    def moments(self) -> Moments:
        """The sufficient statistics, if there are no ``rows``."""
        return self.joint or self.marginal

    def standardised_rows(self, centre: Floats, spread: Floats) -> Rows:
        """Weighted rows with the same likelihood as all the training rows. Use them if there are ``rows``."""
        assert self.rows is not None
        rows = self.rows.standardised(centre, spread)
        if self.needs_rows or self.joint is None:
            return rows
        return rows.merge(Rows.with_moments(self.joint.standardised(centre, spread)))

    def directions(self, most: int = limits.CORRELATED_COLUMNS) -> Directions | None:
        """At most ``most`` directions of the factors, or ``None`` if the form has no factors."""
        if self.form.find_directions is None:
            return None
        assert self.rows is not None
        d = len(self.columns)
        rows = self.standardised_rows(*self.units)
        cases = len(self.distinct) + len(self.rows)
        if self.joint is None or self.needs_rows:
            cases = len(degeneracy.fingerprints(np.nan_to_num(rows.values), d + 1))
        marginal = self.marginal.standardised(*self.units)
        return self.form.find_directions(rows, marginal, cases if cases <= d else np.inf, most)

    def along(self, directions: Directions) -> Self:
        """The statistics of the factors, under a full covariance."""
        rows = directions.rows
        joint = rows.moments(len(self.marginal.count), joint=True)
        names = tuple(f"factor {j + 1}" for j in range(len(directions.variance)))
        return type(self)(names, FULL, joint.by_column(), joint, rows if self.needs_rows else rows.take([]), ())

    def informative(self) -> tuple[Self, dict[Name, str]]:
        varying = self._filled()._varying
        count, kept = self.marginal.count, set(varying.columns)
        reasons = {
            column: "it is constant" if observed else "it is empty"
            for column, observed in zip(self.columns, count.sum(axis=0), strict=True)
            if column not in kept
        }
        others = "other columns" if self.order_free else "the columns before it"
        for j in np.flatnonzero(varying._redundant):
            reasons[varying.columns[j]] = f"it is redundant, a linear function of {others}"
        block = varying.select(np.flatnonzero(~varying._redundant))
        width = len((block if self.joint else self).columns)  # A table that kept no scatter must stay wide.
        return replace(block, form=self.form.resolved(len(count), float(count.max(axis=1).sum()), width)), reasons

    @property
    def _varying(self) -> Self:
        """The statistics of the columns that are not constant."""
        centre, spread = self.units
        return self.select(np.flatnonzero(~degeneracy.constant(centre, spread**2)))

    @cached_property
    def _redundant(self) -> Mask:
        """(d,): the columns that are linear functions of those to be kept, in every row that has them all."""
        if self.joint is None or not self.columns or len(self.distinct) <= len(self.columns):
            return np.zeros(len(self.columns), dtype=bool)
        complete = self.joint.total()
        scatter = complete.scatter[0, 0]
        order: Integers = np.arange(len(scatter))
        if self.order_free:
            order = degeneracy.preferred_order(self.columns, self.marginal.count.sum(axis=0), self.joint)
        # A column that is constant only among the complete rows still varies in the others.
        redundant = degeneracy.dependent(scatter[np.ix_(order, order)])[np.argsort(order)] & (np.diag(scatter) > 0)
        if self.rows and redundant.any():
            relations = Relations.of(self.columns, complete, redundant)
            redundant[redundant] = ~relations.broken_by(self.rows.values[:, positions(relations.columns, self.columns)])
        return redundant

    @cached_property
    def relations(self) -> Relations | None:
        """The linear relations that make columns redundant, if there are any."""
        varying = self._varying
        redundant = varying._redundant
        if varying.joint is None or not redundant.any():
            return None
        return Relations.of(varying.columns, varying.joint.total(), redundant)

    def _filled(self) -> Self:
        """The statistics of the same rows, with the gaps filled that the ``relations`` determine."""
        if not self.rows or self.joint is None or self.relations is None:
            return self
        values = self.rows.values.copy()
        related = positions(self.relations.columns, self.columns)
        values[:, related] = self.relations.filled(values[:, related])
        rows = replace(self.rows, values=values)
        classes = len(self.joint.count)
        marginal = rows.moments(classes, joint=False)
        if self.needs_rows:  # Then the complete rows are among the ``rows`` too.
            return replace(
                self, marginal=marginal, joint=rows.take(~rows.has_gaps).moments(classes, joint=True), rows=rows
            )
        return replace(self, marginal=marginal.merge(self.joint.by_column()), rows=rows)._regrouped()

    def select(self, keep: Integers) -> Self:
        """The statistics of some of the columns."""
        if len(keep) == len(self.columns):
            return self
        return replace(
            self,
            columns=tuple(self.columns[j] for j in keep),
            marginal=self.marginal.select(keep, joint=False),
            joint=self.joint and self.joint.select(keep, joint=True),
            rows=None if self.rows is None else self.rows.select(keep),
        )._regrouped()

    def _regrouped(self) -> Self:
        """The same statistics, with any of the ``rows`` that no longer has gaps moved into the joint moments."""
        if self.joint is None or not self.rows or self.needs_rows:
            return self
        complete = self.rows.take(~self.rows.has_gaps)
        return replace(
            self,
            joint=self.joint.merge(complete.moments(len(self.joint.count), joint=True)),
            rows=self.rows.take(self.rows.has_gaps),
            distinct=(*self.distinct, *degeneracy.fingerprints(complete.values, len(self.columns) + 1)),
        )

    def estimate(self, estimation: Estimation) -> Elliptical:
        """μₖ is the class's mean, and Σₖ is its ``covariance``. Gaps and Student-t classes need EM instead."""
        self._require_variation(estimation)
        if self.rows:
            return self._estimate_by_em(estimation)
        centre, spread = self.units
        mean = np.where(self.marginal.count > 0, self.marginal.mean[..., 0], centre)
        covariance = self.covariance(self.moments.standardised(centre, spread), estimation.shrinkage)
        if self.joint and estimation.shrinkage < 1e-10:
            self._require_full_rank(covariance[:, 0], estimation)
        return Elliptical.of(self.columns, mean[None], covariance[None], spread)

    def covariance(self, moments: Moments, shrinkage: float) -> Floats:
        """(G, B, b, b): Σₖ = Σₙ (xₙ − μₖ)(xₙ − μₖ)ᵀ / Nₖ, pooled over the classes if the form is tied.

        Naive Bayes keeps only the diagonal. The ``moments`` are standardised, so the target of shrinkage is the
        identity. A class without rows gets the identity too.
        """
        count, scatter = moments.pooled(self.form.tied)
        count, identity = count[..., None, None], np.eye(scatter.shape[-1])
        covariance = np.where(count > 0, ratio(scatter, count), identity)
        if not self.form.correlated:
            covariance = covariance * identity
        return (1 - shrinkage) * covariance + shrinkage * identity

    def _estimate_by_em(self, estimation: Estimation) -> Elliptical:
        collapse = "EM heads for a singular covariance"

        def maximisation_step(expected: Moments) -> Floats:
            covariance = self.covariance(expected, estimation.shrinkage)[:, 0]
            smallest = np.linalg.eigvalsh(covariance)[:, 0]
            if smallest.min() < 1e-12:  # EM nears a singular matrix gradually. Stop it well before rounding matters.
                raise self._singular(estimation, smallest.argmin(), collapse)
            return covariance

        centre, spread = self.units
        tolerance = 1e-8 if self.needs_rows else 1e-10  # The degrees of freedom are only found to 1e-7.
        solution = em.maximise(
            self.standardised_rows(centre, spread),
            len(estimation.classes),
            maximisation_step,
            heavy_tails=self.needs_rows,
            tolerance=1e-2 if estimation.rough else tolerance,
            iterations=30 if estimation.rough else 3000,
        )
        change = 0.0 if estimation.rough else solution.change.max()
        if change > 1e-3:  # Steps stay this large, in a class's own units, only if its covariance is collapsing.
            raise self._singular(estimation, solution.change.argmax(), collapse)
        if change > 1e-5:
            warn(f"EM had not settled after 3,000 steps: the gaps leave the covariance barely determined. {_REMEDY}")
        covariance = solution.covariance[None, :, None]
        if not self.form.correlated:
            covariance = diagonal(solution.covariance)[None, :, :, None, None]
        df = solution.degrees_of_freedom
        mean = centre + spread * solution.mean
        return Elliptical.of(self.columns, mean[None], covariance, spread, None if df is None else df[None])

    def _require_full_rank(self, covariances: Floats, estimation: Estimation) -> None:
        count, _ = self.moments.pooled(self.form.tied)
        for k, (matrix, rows) in enumerate(zip(covariances, count[:, 0], strict=True)):
            if (lost := degeneracy.dependent(matrix)).any():
                names = listed(self.columns[j] for j in np.flatnonzero(lost))
                cause = f"within it, column {names} is a linear function of the columns before"
                if rows.is_integer() and rows <= len(matrix):
                    cause = f"it has {rows:.0f} rows for {len(matrix)} features, and needs more rows than features"
                raise self._singular(estimation, k, cause)

    def _require_variation(self, estimation: Estimation) -> None:
        count, mean, scatter = (part.reshape(len(part), -1) for part in vars(self.marginal).values())
        present = estimation.counts[:, None] > 0
        estimation.require_observed(count, self.columns)
        flat = degeneracy.constant(mean, ratio(scatter, count))
        flat = np.atleast_2d(flat.all(axis=0)) if self.form.tied else flat & present
        if estimation.shrinkage == 0 and flat.any():
            k = int(flat.any(axis=1).argmax())
            cause = f"column {listed(self.columns[j] for j in np.flatnonzero(flat[k]))} is constant in it"
            if estimation.counts[k] == 1 and not self.form.tied:
                cause = "it has only one row (1 sample), so every column is constant in it"
            raise self._singular(estimation, k, cause)

    def _singular(self, estimation: Estimation, k: int | np.intp, cause: str) -> SingularClassError:
        owner = "all classes together" if self.form.tied else f"class {listed([estimation.classes[k]])}"
        return SingularClassError(f"The covariance of {owner} is singular: {cause}. {_REMEDY}")


@saved("StudentT")
@dataclass(frozen=True)
class StudentT(Gaussian):
    """Student-t classes: Gaussian, but with a variance that differs from row to row, which gives heavy tails.

    There are no sufficient statistics, so ``rows`` holds every row, and the cost grows with their number. The Gaussian
    moments are kept too, to find constant and redundant columns and to judge novelty.
    """

    needs_rows: ClassVar[bool] = True

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        rows = Rows.of(table.numbers(columns), labels.codes, labels.row_weights)
        return replace(super().summarise(table, columns, labels, options), rows=rows)
