"""What every family provides: statistics that merge, and a density that scores rows.

Throughout, K counts classes, d columns, V table entries (words or levels), and S draws.
A plug-in estimate is a density with one draw.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Integers, Mask, totals
from bayesnb.core.errors import SingularClassError, listed
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.surprise import Reference

Tokenizer = str | Callable[[str], Iterable[str]] | None


@saved("Options")
@dataclass(frozen=True)
class SummaryOptions:
    """The settings that decide which statistics are gathered."""

    covariance: str = "full"
    tokenizer: Tokenizer = None
    sampled: bool = False  # Whether a bounded sample of the rows is kept too,
    unlabelled: bool = False  # and one of the rows whose label is missing.
    order_free: bool = False  # Whether redundant columns are chosen by merit, rather than for coming last.


@dataclass(frozen=True)
class Estimation:
    """What a plug-in estimate needs beside the statistics: the classes, their sizes, and the user's choices."""

    classes: NDArray[Any]
    counts: Floats
    smoothing: float = 0.0
    shrinkage: float = 0.0
    rough: bool = False  # Whether an iterative estimate may stop early, since it is only to be compared with others.

    def require_observed(self, count: Floats, columns: tuple[Name, ...]) -> None:
        """Refuse a class that has rows but, by ``count`` (K, d), no value in one of the columns."""
        unobserved = (count == 0) & (self.counts[:, None] > 0)
        if unobserved.any():
            k, j = np.argwhere(unobserved)[0]
            raise SingularClassError(
                f"Class {listed([self.classes[k]])} has no plug-in fit: column {columns[j]!r} is never observed in it. "
                "Drop the column, or use the Bayesian classifier."
            )


class Evidence(NamedTuple):
    """Terms of a log likelihood ratio, as vectors of one length.

    A term is ``decisive`` where the second class gives it probability zero and the first does not; its
    ``value`` is then only the finite part.
    """

    row: Integers
    feature: NDArray[Any]
    value: Floats
    decisive: Mask | bool = False

    @classmethod
    def added(cls, parts: Iterable["Evidence"]) -> "Evidence":
        """With one term for each row and feature."""
        row, feature, value = (np.concatenate(field) for field in list(zip(*parts, strict=True))[:3])
        which, features = pd.factorize(feature)
        pair, pairs = pd.factorize(row * len(features) + which)
        return cls(pairs // len(features), features[pairs % len(features)], totals(pair, value, len(pairs)))


class Variable(NamedTuple):
    """Draws (S, K, V) of one parameter, for ``idata_``, with the names of its V entries.

    ``log_prior`` (S,) is up to a constant, and proportional to the prior's pseudo-counts.
    """

    name: str
    values: Floats
    entries: list[str]
    log_prior: Floats


class Scorer(ABC):
    """Scores rows for each class, under each of S draws: a block of the stated model, or a view."""

    @property
    @abstractmethod
    def draws(self) -> int:
        """S."""

    @abstractmethod
    def log_density(self, data: Any) -> Floats:
        """(K, rows, S), as a new array, with gaps marginalised. Factors that are exactly zero are left out."""

    @abstractmethod
    def evidence(self, data: Any, first: Integers, second: Integers) -> Evidence:
        """log p(x | first) − log p(x | second), by feature, at the mean of θ. Each row has its own two classes."""


class Density(Scorer):
    """p(x | class, θ) for one block of columns, under each of S draws of θ."""

    columns: tuple[Name, ...]
    degrees_of_freedom: Floats | None = None  # (S, K), where the tails are heavy.

    @property
    def shared_work(self) -> int:
        """The fewest rows to score at once, so that the work that they share is worth doing."""
        return 1

    def thinned(self, most: int) -> Self:
        """Every ⌈S / most⌉-th draw. A density that cannot drop draws returns itself, and its scores are thinned."""
        return self

    @abstractmethod
    def encode(self, table: Table) -> Any:
        """This block's columns, checked, in a form that can be sliced by rows and passed to the rest."""

    def log_predictive(self, data: Any) -> Floats:
        """(K, rows, any): logs of values whose mean estimates the predictive density; one value if exact."""
        return self.log_density(data)

    def zeros(self, data: Any) -> Floats | None:
        """(K, rows): how many zero factors ``log_density`` left out; ``None`` if there can be none.

        With smoothing ε, the density tends to ``exp(log_density) * ε ** zeros``.
        """
        return None

    def unseen(self, data: Any) -> Integers | None:
        """(rows,): how many words or categories were ignored as unknown; ``None`` if there can be none."""
        return None

    @abstractmethod
    def tail(self, data: Any) -> Floats:
        """(K, rows): the chance of a row at least this unusual; NaN where nothing was observed."""

    @abstractmethod
    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
        """(rows, columns), dense or sparse: one row from each given class and draw."""

    def variables(self) -> list[Variable]:
        """The exact draws that this density holds."""
        return []


class Family(ABC):
    """The statistics of one block of columns, by class."""

    continuous: ClassVar[bool] = False  # Whether the columns are measurements, under a prior on means and covariances.
    one_column: ClassVar[bool] = False  # Whether each column is a block of its own.
    by_column: ClassVar[bool] = True  # Whether a simulated column is comparable with a real one, whatever its row.
    needs_rows: ClassVar[bool] = False  # Whether the statistics are the rows themselves.
    columns: tuple[Name, ...]

    @classmethod
    @abstractmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        """Check the columns, and reduce them to statistics."""

    @abstractmethod
    def merge(self, other: Self) -> Self:
        """The statistics of both sets of rows, which have the same classes."""

    @abstractmethod
    def relabel(self, position: Integers, classes: int) -> Self:
        """The same statistics among more classes, the present ones at the given positions."""

    def informative(self) -> tuple[Self, dict[Name, str]]:
        """These statistics without the columns that cannot be modelled, and the reason for each."""
        return self, {}

    def reference(self) -> Reference | None:
        """What new rows are like, by these statistics alone; ``None`` leaves novelty to the density's ``tail``."""
        return None

    def without_rows(self) -> Self:
        """What a model file may hold of these statistics."""
        return self

    @property
    def whole(self) -> bool:
        """Whether more rows can be merged in: false once ``without_rows`` has taken something away."""
        return True

    @abstractmethod
    def estimate(self, estimation: Estimation) -> Density:
        """The maximum-likelihood density."""


class ConjugateFamily(Family):
    """A family whose posterior is known, and so is drawn exactly."""

    @abstractmethod
    def posterior(self, strength: float | None, draws: int, seed: int) -> Density:
        """Draws under a prior of ``strength`` pseudo-counts an entry; ``None`` chooses it from the data."""
