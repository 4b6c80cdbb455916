"""Sparse rows of counts, and the arithmetic on them that the discrete families share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import gammaln

from bayesnb.core.arrays import Floats, Integers, Mask, ratio
from bayesnb.core.errors import InputError
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name, Table


@dataclass(frozen=True)
class Cells:
    """A block's rows as sparse counts of V entries.

    ``gaps`` is one where a single cell is missing. A row whose every cell is missing is instead marked as not
    ``observed``, which keeps ``gaps`` sparse. ``unseen`` counts each row's words or levels that are not entries.
    """

    values: sparse.csr_array
    gaps: sparse.csr_array | None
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
        if (wrong := (values.data < 0) | np.isinf(values.data)).any():
            cell = wrong.argmax()
            raise InputError(
                f"Column {columns[values.indices[cell]]!r} holds {values.data[cell]:g} in "
                f"{table.row(values.tocoo().row[cell])}, but counts must be finite and not negative. Negative values "
                "in data cannot be counts: correct the value."
            )
        gaps = with_data(values, np.isnan(values.data).astype(np.float64))
        observed = gaps.sum(axis=1) < len(columns)
        gaps = sparse.csr_array(gaps.multiply(observed[:, None]))
        gaps.eliminate_zeros()
        return cls(with_data(values, np.nan_to_num(values.data)), gaps if gaps.nnz else None, observed)

    def presences(self) -> "Cells":
        """The same rows with each count above zero replaced by one."""
        return replace(self, values=with_data(self.values, (self.values.data > 0).astype(np.float64)))

    def sum_observed(self, table: Floats) -> Floats:
        """(rows, …): a (V, …) table summed over each row's observed entries, including those that hold zero."""
        total = np.multiply.outer(self.observed, table.sum(axis=0))
        return total if self.gaps is None else total - product(self.gaps, table)

    def observed_entries(self) -> tuple[Integers, Integers, Floats]:
        """The row, entry and value of every observed cell, including those that hold zero."""
        seen = np.broadcast_to(self.observed[:, None], self.values.shape)
        row, entry = np.nonzero(seen if self.gaps is None else seen & (self.gaps.toarray() == 0))
        return row, entry, self.values.toarray()[row, entry]


class EntrySum:
    """The function x ↦ Σᵥ (``slope``ᵥ xᵥ + ``intercept``ᵥ) over a row's observed entries. Both tables are (V, K, …).

    The intercepts are summed beforehand, so a row costs only as much as its nonzero cells and its gaps.
    """

    def __init__(self, slope: Floats, intercept: Floats | None = None) -> None:
        self.slope = np.ascontiguousarray(slope)
        self.intercept = None if intercept is None else np.ascontiguousarray(intercept)
        self.constant = 0.0 if intercept is None else intercept.sum(axis=0)

    def __call__(self, data: Cells) -> Floats:
        """(rows, K, …), as a new array."""
        total = product(data.values, self.slope)
        if self.intercept is not None:
            total += np.multiply.outer(data.observed, self.constant)
            if data.gaps is not None:
                total -= product(data.gaps, self.intercept)
        return total

    def term(self, entry: Integers, k: Integers, value: Floats) -> Floats:
        """The terms of single cells, each under its own class."""
        return value * self.slope[entry, k] + (0.0 if self.intercept is None else self.intercept[entry, k])


def class_totals(matrix: sparse.csr_array, labels: Labels) -> Floats:
    """(K, V): the weighted sum of each class's rows. SciPy adds up the cells once their row number is their class."""
    lengths = np.diff(matrix.indptr)
    values = matrix.data if labels.weights is None else matrix.data * np.repeat(labels.weights, lengths)
    codes = np.repeat(labels.codes.astype(matrix.indices.dtype), lengths)
    return sparse.coo_array((values, (codes, matrix.indices)), (len(labels.classes), matrix.shape[1])).toarray()


def merged_by_key(
    keys: Sequence[Any], total: Floats, other_keys: Sequence[Any], other_total: Floats
) -> tuple[tuple[Any, ...], Floats]:
    """The union of two sets of keys, and the sum of their totals. It is sorted, so that merging commutes."""
    union = sorted({*keys, *other_keys})
    position = {key: v for v, key in enumerate(union)}
    merged = np.zeros((len(total), len(union)))
    merged[:, [position[key] for key in keys]] = total
    merged[:, [position[key] for key in other_keys]] += other_total
    return tuple(union), merged


def with_data(matrix: sparse.csr_array, data: Floats) -> sparse.csr_array:
    """The matrix with other values in its stored cells."""
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def product(matrix: sparse.csr_array, table: Floats) -> Floats:
    """(rows, …): the product of a (rows, V) matrix with a (V, …) table, in the precision of the table."""
    flat = table.reshape(len(table), int(np.prod(table.shape[1:])))
    return (with_data(matrix, matrix.data.astype(flat.dtype, copy=False)) @ flat).reshape(
        matrix.shape[0], *table.shape[1:]
    )


def class_major(values: Floats) -> Floats:
    """An array (rows, K) or (rows, K, S), rearranged as the (K, rows, S) that densities return."""
    return np.ascontiguousarray(np.atleast_3d(values).swapaxes(0, 1))


def log_proportion(count: Floats, total: Floats, outcomes: Any) -> tuple[Floats, Mask]:
    """log (count / total), and where that proportion is zero.

    Zeros are resolved by adding s to each count and letting s vanish. A count of zero then has the proportion
    s / total, of which the finite part 1 / total is returned. If the total is zero, the ``outcomes`` are equally
    likely.
    """
    proportion = np.where(count > 0, count, 1.0)
    proportion /= np.where(total > 0, total, outcomes)
    return np.log(proportion, out=proportion), (count == 0) & (total > 0)


def cumulants(log_probability: Floats) -> Floats:
    """(…, 3): the mean, variance and third central moment of −log p, over the outcomes on the last axis."""
    probability = np.exp(log_probability)
    probability = ratio(probability, probability.sum(axis=-1, keepdims=True))
    mean = -np.vecdot(probability, log_probability)
    central = (np.vecdot(probability, (-log_probability - mean[..., None]) ** order) for order in (2, 3))
    return np.stack([mean, *central], axis=-1)


def log_rising(start: Any, count: Floats) -> Floats:
    """The log of the rising factorial, start (start + 1) … (start + count − 1), for any real count."""
    return gammaln(start + count) - gammaln(start)


def rising_sum(counts: NDArray[Any]) -> Callable[[float], float]:
    """The function a ↦ Σ log_rising(a, counts). Counts repeat, so each distinct one is evaluated once."""
    values, repeats = np.unique(counts[counts > 0], return_counts=True)
    return lambda start: float(repeats @ log_rising(start, values))


def best_strength(log_evidence: Callable[..., float], parameters: int = 1) -> Floats:
    """The pseudo-counts that maximise the marginal likelihood of the counts, whose log is ``log_evidence``.

    A standard normal prior on their logarithms keeps them near one when the counts say little.
    """
    best = minimize(
        lambda log: np.sum(log**2) / 2 - log_evidence(*np.exp(log)),
        np.zeros(parameters),
        method="Nelder-Mead",
        options={"xatol": 1e-4, "fatol": np.inf, "initial_simplex": np.eye(parameters + 1, parameters)},
    )
    return np.exp(np.round(best.x, 2))  # Rounding makes the result independent of the order of summation.
