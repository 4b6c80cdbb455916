"""What the density of a block of measurements provides, whatever the form of its covariance."""

from abc import abstractmethod
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.errors import InputError
from bayesnb.core.table import Name, Table
from bayesnb.families.interface import Density


class Simulator(Protocol):
    @property
    def columns(self) -> tuple[Name, ...]: ...

    @property
    def draws(self) -> int: ...

    def simulate(self, codes: Integers, draw: Integers, rng: np.random.Generator) -> Floats: ...


class ContinuousDensity(Density):
    """A density with means and covariances, over rows of numbers in which NaN is a gap."""

    def encode(self, table: Table) -> NDArray[Any]:
        X = table.numbers(self.columns)
        require_finite(X, table, self.columns)
        return X

    @abstractmethod
    def means(self) -> Floats:
        """(K, d): the mean over draws."""

    @abstractmethod
    def covariances(self) -> Floats:
        """(K, d, d): the mean over draws of Σ, which for Student-t is the scale matrix."""

    @abstractmethod
    def parameters(self, draws: Integers, columns: Integers) -> tuple[Floats, Floats]:
        """The means and scales (draws, K, columns) of some columns under some draws."""

    @abstractmethod
    def marginal(self, columns: tuple[Name, ...]) -> Simulator:
        """The same draws over some of the columns, to simulate those at a cost that the others do not add to."""

    def positions(self, columns: tuple[Name, ...]) -> Integers:
        place = {column: j for j, column in enumerate(self.columns)}
        return np.array([place[column] for column in columns], dtype=np.intp)

    def __getstate__(self) -> dict[str, Any]:
        """Without the tables that are built for prediction."""
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}  # type: ignore[attr-defined]


def require_finite(X: NDArray[Any], table: Table, columns: tuple[Name, ...]) -> None:
    """Refuse infinite values. NaN is a gap, and is allowed."""
    if X.dtype.kind == "f" and np.isinf(X).any():
        row, column = np.argwhere(np.isinf(X))[0]
        raise InputError(
            f"Column {columns[column]!r} is infinite (inf) in {table.row(row)}. Correct the value, or make it a "
            "gap (NaN)."
        )
