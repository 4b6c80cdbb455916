"""What every view provides, and the rows that it learns from. D counts the entries of a coded row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.core.arrays import Floats, Integers, Mask, column_products, ratio


@dataclass(frozen=True)
class CodedRows:
    """``entries`` (rows, D) as the ``coding`` gives them."""

    coding: Coding
    entries: Floats


@dataclass(frozen=True)
class TrainingRows(CodedRows):
    """With each row's class and weight. A view of a ``fold`` scores a few rows once, and so may be rougher."""

    codes: Integers
    weight: Floats
    classes: int
    fold: bool = False

    def take(self, rows: Any) -> Self:
        return replace(self, entries=self.entries[rows], codes=self.codes[rows], weight=self.weight[rows])

    @cached_property
    def membership(self) -> Floats:
        """(K, rows): each row's weight, in its own class."""
        return (np.arange(self.classes)[:, None] == self.codes) * self.weight


class View(ABC):
    """A cheap model of how each class's rows look. It keeps nothing that rests on a single row."""

    # Of the evidence, before any row is seen. A block of the stated model has 1. Chosen on the suite of real tables.
    share: ClassVar[float] = 1.0

    @classmethod
    @abstractmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        """``None`` if the table has nothing for this view."""

    @abstractmethod
    def log_density(self, rows: CodedRows) -> Floats:
        """(K, rows): log p(x | k), up to a term that the classes share. Gaps are marginalised."""

    @abstractmethod
    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """(rows, D): each entry's part in the log density of a row's ``first`` class less that of its ``second``.

        They may leave a remainder, which ``evidence`` shares out.
        """

    def evidence(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """The ``terms``, made to add up. A gap has none, and the others take the remainder by their sizes."""
        observed = ~np.isnan(rows.entries)
        terms = np.where(observed, self.terms(rows, first, second), 0.0)
        density, each = self.log_density(rows), np.arange(len(first))
        remainder = density[first, each] - density[second, each] - terms.sum(axis=1)
        size = np.abs(terms) + 1e-12 * observed
        return terms + size * ratio(remainder, size.sum(axis=1))[:, None]


@dataclass(frozen=True)
class ClassMoments:
    """Of some entries, measured from their overall ``centre``.

    Each class's ``mean`` is drawn to the centre by a row's worth. With R the ``residual``, Rᵀ R is the scatter within
    the classes, in which each entry's part is scaled up for its gaps.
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
        """(d,): Fisher's F, which is about 1 for an entry that does not tell the classes apart."""
        return np.sum(self.count * self.mean**2, axis=0) / self.variance / (len(self.mean) - 1)

    def most_relevant(self, most: int) -> Integers:
        """Rounded, so that the last digits do not decide between the two indicators of a flag."""
        return np.argsort(-self.relevance.astype(np.float32), kind="stable")[:most]


def centred(entries: Floats, weight: Floats) -> tuple[Floats, Mask, Floats]:
    """The entries less their weighted means, with zero in gaps; which of them are observed; and those means."""
    observed = ~np.isnan(entries)
    filled = np.where(observed, entries, 0.0)
    centre = ratio(weight @ filled, weight @ observed)
    return (filled - centre) * observed, observed, centre


def among_entries(terms: Floats, used: Integers, rows: CodedRows) -> Floats:
    """(rows, D), from the terms of the ``used`` entries."""
    found = np.zeros(rows.entries.shape)
    found[:, used] = terms
    return found
