"""64-bit hashes of cells and rows. A hash depends on a cell's value, and not on the type that holds it.

Model files depend on these hashes, so their values must not change.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import spans
from bayesnb.core.table import Name, Table

Hashes = NDArray[np.uint64]


def mixed(bits: Any) -> Hashes:
    """Scramble integers with the finaliser of SplitMix64, so that each bit of a result depends on every input bit."""
    bits = np.asarray(bits).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def of_values(values: Any) -> Hashes:
    """A hash of each value. 1, 1.0 and True have the same hash, and so do all kinds of gap."""
    codes, distinct = pd.factorize(values)
    if getattr(distinct.dtype, "kind", "O") in "biuf":
        return _of_numbers(np.append(np.asarray(distinct, dtype=np.float64), np.nan))[codes]
    known = [*distinct, np.nan]
    is_number = np.array([isinstance(value, Real | np.bool_) for value in known])
    hashes = pd.util.hash_array(np.array([ascii(str(value)) for value in known], dtype=object), categorize=False)
    hashes[is_number] = _of_numbers(np.array(known, dtype=object)[is_number])
    return hashes[codes]


def of_rows(table: Table, names: Sequence[Name]) -> Hashes:
    """A hash of each row's cells in the named columns.

    It is a sum over the cells, each hashed with its column's name, so the order of the columns does not matter.
    """
    salt, total = mixed(of_values(np.array(names, dtype=object))), np.zeros(len(table), dtype=np.uint64)
    if table.container == "sparse":
        cells = table.cells(names)
        running = np.cumsum(mixed(_of_numbers(cells.data) ^ salt[cells.indices]) * (cells.data != 0))
        return np.diff(np.append(np.uint64(0), running)[cells.indptr])
    plain = np.array([table.is_matrix or table.series(name).dtype.kind in "biuf" for name in names], dtype=bool)
    if plain.any():  # Numbers are hashed together, a few rows at a time, which stay in the processor's cache.
        numbers = table.numbers([name for name, is_plain in zip(names, plain, strict=True) if is_plain])
        for span in spans(len(table), (1 << 15) // numbers.shape[1]):
            total[span] = mixed(_of_numbers(numbers[span]) ^ salt[plain]).sum(axis=1)
    for j in np.flatnonzero(~plain).tolist():
        total += mixed(of_values(table.series(names[j])) ^ salt[j])
    return total


def _of_numbers(numbers: NDArray[Any]) -> Hashes:
    """The bits of each number as a double, with one pattern for zero and one for NaN."""
    numbers = numbers.astype(np.float64) + 0.0  # Adding zero turns −0 into 0.
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(np.uint64)
