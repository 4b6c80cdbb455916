"""What every view provides, and the rows that it learns from."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.core.arrays import Floats, Integers, ratio
from bayesnb.families.interface import Scorer

WORTH_A_THREAD = 100_000  # Entries. With fewer, threads spend their time passing Python's lock around.


@dataclass(frozen=True)
class CodedRows:
    """``entries`` (rows, D) as the ``coding`` gives them, with each row's class and weight."""

    coding: Coding
    entries: Floats
    codes: Integers
    weight: Floats
    classes: int

    def take(self, rows: Any) -> "CodedRows":
        return replace(self, entries=self.entries[rows], codes=self.codes[rows], weight=self.weight[rows])

    @cached_property
    def membership(self) -> Floats:
        """(K, rows): each row's weight, in its own class."""
        return (np.arange(self.classes)[:, None] == self.codes) * self.weight


@dataclass(frozen=True)
class Centred:
    """Some entries less their overall ``centre``, and zero in gaps; ``seen`` is ``None`` if there are none."""

    values: Floats
    seen: Floats | None
    centre: Floats

    @classmethod
    def of(cls, entries: Floats, weight: Floats) -> "Centred":
        gaps = np.isnan(entries)
        if not gaps.any():
            centre = ratio(weight @ entries, weight.sum())
            return cls(entries - centre, None, centre)
        seen, filled = 1.0 - gaps, np.where(gaps, 0.0, entries)
        centre = ratio(weight @ filled, weight @ seen)
        return cls((filled - centre) * seen, seen, centre)

    def moments(self, codes: Integers, membership: Floats) -> tuple[Floats, Floats, Floats]:
        """Counts (K, D), means (K, D) with a row's worth of pull to the centre, and residuals R (rows, D).

        Rᵀ R is the scatter within classes, with each entry's part scaled up for its gaps.
        """
        count = membership.sum(axis=1, keepdims=True) if self.seen is None else membership @ self.seen
        mean = membership @ self.values / (count + 1)
        residual = self.values - mean[codes]
        residual *= np.sqrt(membership.sum(axis=0))[:, None]
        if self.seen is not None:
            residual *= self.seen * np.sqrt((membership.sum() + 1) / (count.sum(axis=0) + 1))
        return count, mean, residual


class View(Scorer):
    """A generative model of coded rows. Its scores may omit what all classes share.

    Its first draw is the estimate. Each of the others is the estimate under one weighting of a Bayesian bootstrap.
    """

    share: ClassVar[float] = 1.0  # Of the evidence, before any row is seen. A block of the stated model has 1.

    @classmethod
    @abstractmethod
    def learn(cls, rows: CodedRows, bootstrap: Floats) -> Self | None:
        """``bootstrap`` (B, rows) multiplies the rows' weights. ``None`` if the table has nothing for this view."""
