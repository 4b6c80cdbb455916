"""Sparse rows of counts, and their totals by class: the statistics of every discrete family."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import gammaln

from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, Mask, placed
from bayesnb.core.errors import InputError
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name, Table
from bayesnb.families.interface import ConjugateFamily


@dataclass(frozen=True)
class Cells:
    """Rows by V entries. A row with nothing at all in this block is not ``observed``, and has no ``gaps``."""

    values: sparse.csr_array
    gaps: sparse.csr_array | None  # One where a single cell is missing.
    observed: Mask
    unseen: Integers | None = None

    def __len__(self) -> int:
        return len(self.observed)

    def __getitem__(self, rows: Any) -> "Cells":
        return Cells(*(None if part is None else part[rows] for part in vars(self).values()))  # type: ignore[arg-type]

    @classmethod
    def read(cls, table: Table, columns: tuple[Name, ...]) -> "Cells":
        """Numeric columns as counts, which must be finite and not negative."""
        values = table.cells(columns).astype(np.float64, copy=False)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        observed = np.ones(len(table), dtype=bool)
        if not values.nnz or (values.data.min() >= 0 and values.data.max() < np.inf):
            return cls(values, None, observed)
        wrong = (values.data < 0) | np.isinf(values.data)
        refuse(
            wrong,
            values,
            table,
            columns,
            "counts must be finite and not negative. Negative values in data cannot be counts: correct the value",
        )
        gaps = with_data(values, np.isnan(values.data).astype(np.float64))
        observed = gaps.sum(axis=1) < len(columns)
        gaps = sparse.csr_array(gaps.multiply(observed[:, None]))
        gaps.eliminate_zeros()
        return cls(with_data(values, np.nan_to_num(values.data)), gaps if gaps.nnz else None, observed)

    @property
    def present(self) -> sparse.csr_array:
        """One where a count is above zero."""
        return with_data(self.values, (self.values.data > 0).astype(np.float64))

    def sum_observed(self, table: Floats) -> Floats:
        """(rows, …): a (V, …) table summed over each row's observed entries, zeros among them."""
        total = np.multiply.outer(self.observed, table.sum(axis=0))
        return total if self.gaps is None else total - product(self.gaps, table)

    def observed_entries(self) -> tuple[Integers, Integers, Floats]:
        """Row, entry and value of every observed cell, zeros too."""
        seen = np.broadcast_to(self.observed[:, None], self.values.shape)
        row, entry = np.nonzero(seen if self.gaps is None else seen & (self.gaps.toarray() == 0))
        return row, entry, self.values.toarray()[row, entry]


@dataclass(frozen=True)
class Counts(ConjugateFamily):
    """By class, the weighted ``total`` (K, V) of each entry, and the ``exposure``: the weight of the rows
    that could have shown it, (K, V), or (K, 1) if that is the same for all entries."""

    columns: tuple[Name, ...]
    total: Floats
    exposure: Floats

    @staticmethod
    def tally(cells: Cells, labels: Labels) -> tuple[Floats, Floats]:
        """``total`` and ``exposure``."""
        classes, entries = len(labels.classes), cells.values.shape[1]
        limits.require_memory(6 * classes * entries, "The table of counts", "Use fewer words, columns or classes.")
        exposure = np.bincount(labels.codes, labels.row_weights * cells.observed, classes)[:, None]
        if cells.gaps is not None:
            exposure = np.maximum(exposure - _by_class(cells.gaps, labels), 0.0)
        return _by_class(cells.values, labels), exposure.astype(np.float64)

    def merge(self, other: Self) -> Self:
        return replace(self, total=self.total + other.total, exposure=self.exposure + other.exposure)

    def relabel(self, position: Integers, classes: int) -> Self:
        return replace(
            self, total=placed(self.total, position, classes), exposure=placed(self.exposure, position, classes)
        )

    def reference(self) -> Any:
        """The predictive distribution under the prior that best explains the counts."""
        return self.posterior(None, 1, 0)


def _by_class(matrix: sparse.csr_array, labels: Labels) -> Floats:
    """(K, V): the weighted sum of each class's rows. Giving each row its class's number lets SciPy add them."""
    lengths = np.diff(matrix.indptr)
    values = matrix.data if labels.weights is None else matrix.data * np.repeat(labels.weights, lengths)
    codes = np.repeat(labels.codes.astype(matrix.indices.dtype), lengths)
    return sparse.coo_array((values, (codes, matrix.indices)), (len(labels.classes), matrix.shape[1])).toarray()


def merged_by_key(
    keys: Sequence[Any], total: Floats, other_keys: Sequence[Any], other_total: Floats
) -> tuple[tuple[Any, ...], Floats]:
    """Two tables of totals added under the union of their keys, sorted so that the order of rows never shows."""
    union = sorted({*keys, *other_keys})
    position = {key: v for v, key in enumerate(union)}
    merged = np.zeros((len(total), len(union)))
    merged[:, [position[key] for key in keys]] = total
    merged[:, [position[key] for key in other_keys]] += other_total
    return tuple(union), merged


def with_data(matrix: sparse.csr_array, data: Floats) -> sparse.csr_array:
    """Other values in the same places."""
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def product(matrix: sparse.csr_array, table: Floats) -> Floats:
    """(rows, V) times (V, …)."""
    flat = table.reshape(len(table), int(np.prod(table.shape[1:])))
    return (matrix @ flat).reshape(matrix.shape[0], *table.shape[1:])


def assembled(pieces: Iterable[tuple[Integers, NDArray[Any]]], shape: tuple[int, int], dtype: type) -> sparse.csr_array:
    """One sparse matrix from dense pieces, each given after the positions of its rows."""
    cells = [(np.zeros(0, int),) * 3]
    for rows, values in pieces:
        row, column = np.nonzero(values)
        cells.append((rows[row], column, values[row, column]))
    row, column, value = map(np.concatenate, zip(*cells, strict=True))
    return sparse.csr_array((value, (row, column)), shape, dtype)


def class_major(values: Floats) -> Floats:
    """(rows, K) or (rows, K, S) as the (K, rows, S) that densities return."""
    return np.ascontiguousarray(np.atleast_3d(values).swapaxes(0, 1))


def refuse(wrong: Mask, values: sparse.csr_array, table: Table, columns: tuple[Name, ...], remedy: str) -> None:
    """Raise an error that names the first wrong one of the stored values."""
    if wrong.any():
        first = int(wrong.argmax())
        row = int(np.searchsorted(values.indptr, first, side="right")) - 1
        column = columns[values.indices[first]]
        value = values.data[first]
        raise InputError(f"Column {column!r} holds {value:g} in {table.row(row)}, but {remedy}.")


def vanishing_smoothing(count: Floats, total: Floats, outcomes: Any, smoothing: float) -> tuple[Floats, Mask]:
    """log (count + s) / (total + s · outcomes), and where that probability is zero.

    There the logarithm is that of the probability divided by s, as s vanishes: 1 / total.
    """
    if smoothing > 0:
        return np.log((count + smoothing) / (total + smoothing * outcomes)), np.zeros(count.shape, dtype=bool)
    numerator = np.where(count > 0, count, 1.0)
    denominator = np.where(total > 0, total, np.maximum(outcomes, 1))
    return np.log(numerator / denominator), (count == 0) & (total > 0)


def log_rising(start: Any, count: Floats) -> Floats:
    """log start (start + 1) … (start + count − 1), for any real count."""
    return gammaln(start + count) - gammaln(start)


def rising_sum(counts: NDArray[Any]) -> Callable[[float], float]:
    """a ↦ Σ log_rising(a, counts). Counts repeat, so each distinct one is evaluated once."""
    values, repeats = np.unique(counts[counts > 0], return_counts=True)
    return lambda start: float(repeats @ log_rising(start, values))


def best_strength(log_evidence: Callable[..., float], parameters: int = 1) -> Floats:
    """The pseudo-counts that best explain the training counts, held near one when the data say little."""
    best = minimize(
        lambda log: np.sum(log**2) / 2 - log_evidence(*np.exp(log)),
        np.zeros(parameters),
        method="Nelder-Mead",
        options={"xatol": 1e-4, "fatol": np.inf, "initial_simplex": np.eye(parameters + 1, parameters)},
    )
    return np.exp(np.round(best.x, 2))  # Rounded, so that the order of summation cannot show in the result.
