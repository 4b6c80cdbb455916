"""What every view provides, and the rows that it learns from.

A view reads a table as a matrix of *entries*, which the ``Coding`` makes from the columns. D is their number, and K
that of the classes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.core.arrays import Floats, Integers, Mask, column_products, ratio
from bayesnb.core.disclosure import Individuals


@dataclass(frozen=True)
class CodedRows:
    """Rows as a matrix of ``entries`` (rows, D), with the ``coding`` that made it."""

    coding: Coding
    entries: Floats


@dataclass(frozen=True)
class TrainingRows(CodedRows):
    """Coded rows, with each one's class code, weight and individual, and the number of ``classes``.

    ``fold`` is true while a fold is left out. Such a view scores only a few rows, so it may be fitted more roughly.
    """

    codes: Integers
    weight: Floats
    individual: Individuals
    classes: int
    fold: bool = False
    order: list[int] = field(default_factory=list)  # The classes from lowest to highest, if they have an order.

    def take(self, rows: Any) -> Self:
        by_row = ("entries", "codes", "weight", "individual")
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})

    @cached_property
    def membership(self) -> Floats:
        """(K, rows): each row's weight in its own class, and zero in the others."""
        return (np.arange(self.classes)[:, None] == self.codes) * self.weight


class View(ABC):
    """A model of the rows of each class that is quick to fit.

    It is saved in model files, so its parameters must follow the rule of ``core.disclosure``.
    """

    # The view's relative weight in the prior, where a block of the stated model has 1. The values were chosen for the
    # log loss on the suite of real tables.
    share: ClassVar[float] = 1.0
    description: ClassVar[str]  # For the methods paragraph.

    @classmethod
    @abstractmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        """Fit the view, or return ``None`` if the table has no column that it can use."""

    @abstractmethod
    def log_density(self, rows: CodedRows) -> Floats:
        """(K, rows): log p(x | k), up to a term that the classes share. Gaps are marginalised."""

    @abstractmethod
    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """(rows, D): each entry's contribution to log p(x | ``first``) − log p(x | ``second``), for a pair of classes
        given for each row. They need not add up to it exactly.
        """

    def evidence(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """The ``terms``, made to add up exactly: the remainder is shared among the observed entries in proportion to
        the sizes of their terms.
        """
        observed = ~np.isnan(rows.entries)
        terms = np.where(observed, self.terms(rows, first, second), 0.0)
        density, each = self.log_density(rows), np.arange(len(first))
        remainder = density[first, each] - density[second, each] - terms.sum(axis=1)
        size = np.abs(terms) + 1e-12 * observed
        return terms + size * ratio(remainder, size.sum(axis=1))[:, None]


@dataclass(frozen=True)
class ClassMoments:
    """The means of some entries in each class, measured from their overall mean, the ``centre``.

    Each ``mean`` is shrunk as if its class had one more row at the centre. With R the ``residual``, Rᵀ R is the scatter
    within the classes, scaled up for each entry to make up for its gaps.
    """

    centre: Floats  # (d,)
    count: Floats  # (K, d)
    mean: Floats  # (K, d)
    residual: Floats  # (rows, d)
    variance: Floats  # (d,): within the classes, as if two more rows had had a variance of 1.

    @classmethod
    def of(cls, entries: Floats, rows: TrainingRows) -> "ClassMoments":
        values, observed, centre = centred(entries, rows.weight)
        total = rows.weight.sum()
        count = rows.membership @ observed
        mean = rows.membership @ values / (count + 1)
        residual = (values - mean[rows.codes]) * observed
        residual *= np.sqrt(rows.weight)[:, None] * np.sqrt((total + 1) / (count.sum(axis=0) + 1))
        return cls(centre, count, mean, residual, (column_products(residual, residual) + 2) / (total + 2))

    @property
    def relevance(self) -> Floats:
        """(d,): the F statistic of a one-way analysis of variance. It is about 1 for an entry that is unrelated to the
        class.
        """
        return np.sum(self.count * self.mean**2, axis=0) / self.variance / (len(self.mean) - 1)

    def most_relevant(self, most: int) -> Integers:
        """The positions of the entries with the largest F. It is rounded, so that ties, as between the two indicators
        of a flag, are not broken by rounding error.
        """
        return np.argsort(-self.relevance.astype(np.float32), kind="stable")[:most]


def centred(entries: Floats, weight: Floats) -> tuple[Floats, Mask, Floats]:
    """Return the entries less their weighted means, with zero in gaps; a mask of the observed ones; and the means."""
    observed = ~np.isnan(entries)
    filled = np.where(observed, entries, 0.0)
    centre = ratio(weight @ filled, weight @ observed)
    return (filled - centre) * observed, observed, centre


def among_entries(terms: Floats, used: Integers, rows: CodedRows) -> Floats:
    """(rows, D): the ``terms`` in the columns of the ``used`` entries, and zero in the others."""
    found = np.zeros(rows.entries.shape)
    found[:, used] = terms
    return found
