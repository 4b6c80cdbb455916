"""What every family provides: statistics that merge, and a density that scores rows.

Throughout, K counts classes, d columns, V table entries (words or levels), and S draws.
A plug-in estimate is a density with one draw.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaincc, log_ndtr

from bayesnb.core.arrays import Floats, Integers, Mask, totals
from bayesnb.core.errors import SingularClassError, listed
from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table

Tokenizer = str | Callable[[str], Iterable[str]] | None


@saved("Options")
@dataclass(frozen=True)
class SummaryOptions:
    """The settings that decide which statistics are gathered."""

    covariance: str = "full"
    tokenizer: Tokenizer = None
    sampled: bool = False  # Whether to keep a bounded sample of the rows too.
    unlabelled: bool = False  # Whether to keep a sample of the rows whose label is missing.
    order_free: bool = False  # Whether to ignore the columns' order in choosing which redundant ones to leave out.


@dataclass(frozen=True)
class Estimation:
    """What a plug-in estimate needs beside the statistics: the classes, their sizes, and the user's choices."""

    classes: NDArray[Any]
    counts: Floats
    smoothing: float = 0.0
    shrinkage: float = 0.0
    rough: bool = False  # Whether EM may stop early, because the estimate is only compared with others.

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
    def joined(cls, parts: Iterable["Evidence"]) -> "Evidence":
        """Several sets of terms, one after another. None is marked as decisive."""
        return cls(*map(np.concatenate, list(zip(*parts, strict=True))[:3]))

    @classmethod
    def added(cls, parts: Iterable["Evidence"]) -> "Evidence":
        """The sum of several sets of terms, with one term for each row and feature."""
        row, feature, value, _ = cls.joined(parts)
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


@dataclass(frozen=True)
class Surprise:
    """How unusual each row is in a block of columns, on a scale on which independent blocks add.

    ``value`` (K, rows) is the row's surprise in each class: −log of a tail probability in a continuous block, and −log
    of the row's own probability in a discrete one. ``cumulants`` (K, rows, 3) are those of the surprise of a new row
    of the class. Both add over blocks, and a shifted gamma distribution with the summed cumulants gives the tail
    probability. For continuous blocks alone this is Fisher's method of combining p-values.

    ``log_chance`` (K, rows) is the log probability of the row itself. The tail probability cannot be smaller, which
    matters when a block has too few outcomes for the gamma approximation. All three are zero for a row of gaps.
    """

    value: Floats
    cumulants: Floats
    log_chance: Floats

    @classmethod
    def of_tail(cls, log_tail: Floats) -> "Surprise":
        """The surprise −log(tail), which is standard exponential for new rows. The tail is NaN for a row of gaps."""
        judged = ~np.isnan(log_tail)
        return cls(np.where(judged, -log_tail, 0.0), judged[..., None] * [1.0, 1.0, 2.0], np.where(judged, -np.inf, 0))

    @classmethod
    def of_chance(cls, log_chance: Floats, cumulants: Floats) -> "Surprise":
        """The surprise −log p(x), given log p(x) (rows, K) and the cumulants (rows, K, 3) of that surprise.

        The surprise is scaled to a variance of at most one, so that a wide block does not outweigh a continuous one.
        """
        unit = np.sqrt(np.maximum(cumulants[..., 1].T, 1.0))
        return cls(-log_chance.T / unit, cumulants.swapaxes(0, 1) / unit[..., None] ** [1, 2, 3], log_chance.T)

    def __add__(self, other: "Surprise") -> "Surprise":
        return Surprise(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def log_tail(self) -> Floats:
        """(K, rows): the log of the chance that a new row of the class is as surprising; NaN for a row of gaps."""
        mean, variance, third = np.moveaxis(self.cumulants, -1, 0)
        varies = variance > 1e-12
        excess = self.value - mean
        sd = np.sqrt(np.where(varies, variance, 1.0))
        shape = 4 / np.clip(third / sd**3, 0.01, None) ** 2
        smooth = log_gamma_tail(shape, np.maximum(shape + excess / sd * np.sqrt(shape), 0.0))
        log_tail = np.maximum(np.where(varies, smooth, np.where(excess < 1e-6, 0.0, -np.inf)), self.log_chance)
        return np.where(self.cumulants.any(axis=-1), log_tail, np.nan)


class Reference(Protocol):
    """The distribution of new rows of each class, as far as a block's statistics determine it. Novelty uses it."""

    @property
    def exact(self) -> bool:
        """Whether its tail probabilities are right if the family is right. If not, they have to be calibrated."""

    def surprise(self, table: Table) -> Surprise: ...


def log_gamma_tail(shape: Floats, x: Floats) -> Floats:
    """log P(Gamma(``shape``) > x). Where that underflows, the root of the deviance is treated as normal."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_tail = np.log(gammaincc(shape, x))
        far = log_tail < -700
        if far.any():
            a = np.broadcast_to(shape, far.shape)[far]
            x = np.minimum(x[far], 1e300)
            log_tail[far] = np.minimum(log_ndtr(-np.sqrt(2 * (x - a - a * np.log(x / a)))), -700)
    return log_tail


class Density(ABC):
    """p(x | class, θ) for one block of columns, under each of S draws of θ."""

    columns: tuple[Name, ...]
    degrees_of_freedom: Floats | None = None  # (S, K), for Student-t classes.

    @property
    @abstractmethod
    def draws(self) -> int:
        """The number of draws, S."""

    @abstractmethod
    def log_density(self, data: Any) -> Floats:
        """(K, rows, S), as a new array, with gaps marginalised. Factors that are exactly zero are left out."""

    @abstractmethod
    def evidence(self, data: Any, first: Integers, second: Integers) -> Evidence:
        """log p(x | first) − log p(x | second), by feature, at the mean of θ. Each row has its own two classes."""

    @property
    def shared_work(self) -> int:
        """The fewest rows to score at once, so that the fixed cost of a call is spread over enough of them."""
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

    def unlearned(self, data: Any) -> Floats | None:
        """(K, rows): the variance of the log density that comes from directions in which the class means were not
        learned; ``None`` if there are none."""
        return None

    def unseen(self, data: Any) -> Integers | None:
        """(rows,): how many words or categories were ignored as unknown; ``None`` if there can be none."""
        return None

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
    by_column: ClassVar[bool] = True  # Whether a column's distribution is free of the row's length, as checks need.
    needs_rows: ClassVar[bool] = False  # Whether there are no sufficient statistics, so that the rows are kept.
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

    @abstractmethod
    def reference(self) -> Reference:
        """The distribution that new rows are compared with, to tell whether they are novel."""

    def without_rows(self) -> Self:
        """These statistics without anything that holds training rows, for a model file."""
        return self

    @property
    def whole(self) -> bool:
        """Whether more rows can be merged in. They cannot once ``without_rows`` has removed something."""
        return True

    @abstractmethod
    def estimate(self, estimation: Estimation) -> Density:
        """The maximum-likelihood density."""


class ConjugateFamily(Family):
    """A family with a conjugate prior, whose posterior is drawn exactly."""

    @abstractmethod
    def posterior(self, strength: float | None, draws: int, seed: int) -> Density:
        """Draws under a prior with the pseudo-count ``strength`` for each entry. ``None`` chooses it from the data."""
