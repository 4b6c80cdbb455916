"""x | class k ~ Normal(μₖ, Σₖ), estimated by the class's mean and its covariance with divisor Nₖ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, Mask, diagonal, ratio
from bayesnb.core.errors import InputError, SingularClassError, listed, warn
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.continuous import degeneracy, em, new_rows
from bayesnb.families.continuous.density import require_finite
from bayesnb.families.continuous.directions import Directions
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.families.continuous.forms import FORMS, Form
from bayesnb.families.continuous.forms.form import FULL
from bayesnb.families.continuous.moments import Moments
from bayesnb.families.continuous.relations import Relations
from bayesnb.families.continuous.rows import Rows
from bayesnb.families.interface import Estimation, Family, SummaryOptions
from bayesnb.families.surprise import Reference

_SLACK = 2  # Compressing wide rows costs columns³, so they are let pile up between times.
_REMEDY = "Set shrinkage above 0 (0.1, say), or use the Bayesian classifier."


@saved("Gaussian")
@dataclass(frozen=True)
class Gaussian(Family):
    """``marginal`` holds each column's moments, which are all that a diagonal ``form`` needs.

    The other forms also have the ``joint`` moments of complete rows, and the remaining ``rows``, with gaps; or, if
    they keep no scatter, all the ``rows``. ``rows`` is ``None`` if there were some and they are gone, as in a file.
    """

    continuous: ClassVar[bool] = True
    columns: tuple[Name, ...]
    form: Form
    marginal: Moments
    joint: Moments | None
    rows: Rows | None
    distinct: tuple[int, ...]  # Fingerprints of up to d + 1 distinct complete rows.
    order_free: bool = False  # Whether redundant columns are chosen by merit, rather than for coming last.

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        classes, d = len(labels.classes), len(columns)
        form = FORMS[options.covariance]
        X = table.numbers(columns)
        rows = Rows(np.zeros((0, d)), labels.codes[:0], np.zeros(0))
        if not form.keeps_scatter(d):
            marginal = Moments.of(X, labels.codes, labels.weights, classes, joint=False)
            _require_representable(marginal, X, table, columns)
            if form.correlated:
                limits.require_rows_held(X.size)
                rows = rows.merge(Rows(X, labels.codes, labels.row_weights).select(np.arange(d))).compressed(_SLACK)
            return cls(columns, form, marginal, None, rows, ())

        limits.require_columns(d, limits.CORRELATED_COLUMNS, f"A {form.name} covariance")
        limits.require_memory(6 * classes * d * d, "The covariances", limits.DIAGONAL)
        joint = Moments.of(X, labels.codes, labels.weights, classes, joint=True)
        marginal = joint.by_column()
        if not np.isfinite(joint.scatter).all():
            marginal = Moments.of(X, labels.codes, labels.weights, classes, joint=False)
            everything = Rows(X, labels.codes, labels.row_weights)
            _require_representable(marginal, X, table, columns)
            has_gaps = np.isnan(X).any(axis=1)
            joint = everything.take(~has_gaps).moments(classes, joint=True)
            rows = rows.merge(everything.take(has_gaps).select(np.arange(d))).compressed()
            X = X[~has_gaps]
        return cls(columns, form, marginal, joint, rows, degeneracy.fingerprints(X, d + 1), options.order_free)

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

    def reference(self) -> Reference:
        form = self.form
        return new_rows.reference(self.columns, self.marginal, self.joint, tied=form.tied, correlated=form.correlated)

    def without_rows(self) -> Self:
        """A fingerprint would confirm a guess at a row, so only their number is kept."""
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
        """The moments that are sufficient, when there are no ``rows``."""
        return self.joint or self.marginal

    def standardised_rows(self, centre: Floats, spread: Floats) -> Rows:
        """Weighted rows that have the whole likelihood, when there are ``rows``."""
        assert self.rows is not None
        rows = self.rows.standardised(centre, spread)
        if self.needs_rows or self.joint is None:
            return rows
        return rows.merge(Rows.with_moments(self.joint.standardised(centre, spread)))

    def directions(self, most: int = limits.CORRELATED_COLUMNS) -> Directions | None:
        """Those in which the form gives the classes a covariance matrix, unless they are the columns themselves."""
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
        kept, reasons = self._without_degenerate()
        count = self.marginal.count.max(axis=1)
        columns = len((kept if self.joint else self).columns)  # Without a scatter, the table was taken as wide.
        return replace(kept, form=self.form.resolved(len(count), float(count.sum()), columns)), reasons

    def _without_degenerate(self) -> tuple[Self, dict[Name, str]]:
        varying = self._filled()._varying()
        observed = dict(zip(self.columns, self.marginal.count.sum(axis=0) > 0, strict=True))
        for column in varying.columns:
            del observed[column]
        reasons = {column: "it is constant" if seen else "it is empty" for column, seen in observed.items()}
        redundant = varying._redundant
        others = "other columns" if self.order_free else "the columns before it"
        for j in np.flatnonzero(redundant):
            reasons[varying.columns[j]] = f"it is redundant, a linear function of {others}"
        return varying.select(np.flatnonzero(~redundant)), reasons

    def _varying(self) -> Self:
        centre, spread = self.units
        return self.select(np.flatnonzero(~degeneracy.constant(centre, spread**2)))

    @cached_property
    def _redundant(self) -> Mask:
        """(d,): the columns that are linear functions of those to be kept, in every row that shows it."""
        if self.joint is None or not self.columns or len(self.distinct) <= len(self.columns):
            return np.zeros(len(self.columns), dtype=bool)
        complete = self.joint.total()
        scatter = complete.scatter[0, 0]
        order: Integers = np.arange(len(scatter))
        if self.order_free:
            order = degeneracy.by_merit(self.columns, self.marginal.count.sum(axis=0), self.joint)
        # A column that is constant only among the complete rows still varies in the others.
        redundant = degeneracy.dependent(scatter[np.ix_(order, order)])[np.argsort(order)] & (np.diag(scatter) > 0)
        if self.rows and redundant.any():
            relations = Relations.of(self.columns, complete, redundant)
            redundant[redundant] = ~relations.broken_by(self.rows.values[:, self._positions(relations.columns)])
        return redundant

    @cached_property
    def relations(self) -> Relations | None:
        """Those that make columns redundant."""
        varying = self._varying()
        redundant = varying._redundant
        if varying.joint is None or not redundant.any():
            return None
        return Relations.of(varying.columns, varying.joint.total(), redundant)

    def _filled(self) -> Self:
        """The statistics of the same rows, with the gaps filled that the ``relations`` determine."""
        if not self.rows or self.joint is None or self.relations is None:
            return self
        values = self.rows.values.copy()
        related = self._positions(self.relations.columns)
        values[:, related] = self.relations.filled(values[:, related])
        rows = replace(self.rows, values=values)
        classes = len(self.joint.count)
        marginal = rows.moments(classes, joint=False)
        if not self.needs_rows:
            return replace(self, marginal=marginal.merge(self.joint.by_column()), rows=rows)._regrouped()
        joint = rows.take(~np.isnan(values).any(axis=1)).moments(classes, joint=True)
        return replace(self, marginal=marginal, joint=joint, rows=rows)

    def _positions(self, columns: tuple[Name, ...]) -> list[int]:
        place = {column: j for j, column in enumerate(self.columns)}
        return [place[column] for column in columns]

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
        """Rows whose only gaps have gone join the complete ones."""
        if self.joint is None or not self.rows or self.needs_rows:
            return self
        has_gaps = np.isnan(self.rows.values).any(axis=1)
        complete = self.rows.take(~has_gaps)
        return replace(
            self,
            joint=self.joint.merge(complete.moments(len(self.joint.count), joint=True)),
            rows=self.rows.take(has_gaps),
            distinct=(*self.distinct, *degeneracy.fingerprints(complete.values, len(self.columns) + 1)),
        )

    def estimate(self, estimation: Estimation) -> Elliptical:
        assert self.form.plug_in == self.form
        centre, spread = self.units
        self._require_variation(estimation)
        if not self.rows:
            moments = self.moments.standardised(centre, spread)
            mean = np.where(self.marginal.count > 0, self.marginal.mean[..., 0], centre)
            covariance = self._covariance(moments, estimation)
            return Elliptical.of(self.columns, mean[None], covariance[None], spread)

        tolerance = 1e-8 if self.needs_rows else 1e-10  # The degrees of freedom are only found to 1e-7.
        solution = em.maximise(
            self.standardised_rows(centre, spread),
            len(estimation.classes),
            lambda expected: self._covariance(expected, estimation)[:, 0],
            heavy_tails=self.needs_rows,
            tolerance=1e-2 if estimation.rough else tolerance,
            iterations=30 if estimation.rough else 3000,
        )
        change = 0.0 if estimation.rough else solution.change.max()
        if change > 1e-3:  # Steps that stay large in a class's own units: it is collapsing.
            raise self._singular(estimation, int(solution.change.argmax()), "EM heads for a singular covariance")
        if change > 1e-5:
            warn(f"EM had not settled after 3,000 steps: the gaps leave the covariance barely determined. {_REMEDY}")
        covariance = solution.covariance[None, :, None]
        if not self.form.correlated:
            covariance = diagonal(solution.covariance)[None, :, :, None, None]
        df = solution.degrees_of_freedom
        mean = centre + spread * solution.mean
        return Elliptical.of(self.columns, mean[None], covariance, spread, None if df is None else df[None])

    def _covariance(self, moments: Moments, estimation: Estimation) -> Floats:
        """(G, B, b, b) in standard units, where the target of shrinkage is the identity."""
        count, scatter = moments.pooled(self.form.tied)
        identity = np.eye(scatter.shape[-1])
        count = count[..., None, None]
        covariance = np.where(count > 0, ratio(scatter, count), identity)
        if not self.form.correlated:
            covariance = covariance * identity
        covariance = (1 - estimation.shrinkage) * covariance + estimation.shrinkage * identity
        if self.rows:  # EM nears a singular matrix step by step, so it is stopped well before rounding decides.
            smallest = np.linalg.eigvalsh(covariance[:, 0])[:, 0]
            if smallest.min() < 1e-12:
                raise self._singular(estimation, int(smallest.argmin()), "EM heads for a singular covariance")
        elif self.joint and estimation.shrinkage < 1e-10:
            for k, matrix in enumerate(covariance[:, 0]):
                lost = degeneracy.dependent(matrix)
                if lost.any():
                    raise self._singular(estimation, k, self._lost_rank(lost, float(count[k].item())))
        return covariance

    def _lost_rank(self, lost: NDArray[np.bool_], rows: float) -> str:
        if rows.is_integer() and rows <= len(self.columns):
            return f"it has {rows:.0f} rows for {len(self.columns)} features, and needs more rows than features"
        names = listed(self.columns[j] for j in np.flatnonzero(lost))
        return f"within it, column {names} is a linear function of the columns before"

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

    def _singular(self, estimation: Estimation, k: int, cause: str) -> SingularClassError:
        owner = "all classes together" if self.form.tied else f"class {listed([estimation.classes[k]])}"
        return SingularClassError(f"The covariance of {owner} is singular: {cause}. {_REMEDY}")


def _require_representable(marginal: Moments, X: NDArray[Any], table: Table, columns: tuple[Name, ...]) -> None:
    overflowed = ~np.isfinite(marginal.scatter).all(axis=(0, 2, 3))
    if overflowed.any():
        require_finite(X, table, columns)
        raise InputError(
            f"Column {columns[overflowed.argmax()]!r} holds values so large that their squares overflow. "
            "Correct them, or change the column's unit."
        )
