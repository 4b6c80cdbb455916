"""64-bit hashes of cells, which add up to hashes of rows. They follow a value, and not the type that holds it."""

from collections import Counter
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
    """The finaliser of SplitMix64: each bit of the result depends on all that were given."""
    bits = np.asarray(bits).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def of_values(values: Any) -> Hashes:
    """1, 1.0 and True are alike, and so are all gaps."""
    codes, distinct = pd.factorize(values)
    if getattr(distinct.dtype, "kind", "O") in "biuf":
        return _of_numbers(np.append(np.asarray(distinct, dtype=np.float64), np.nan))[codes]
    known = [*distinct, np.nan]
    is_number = np.array([isinstance(value, Real | np.bool_) for value in known])
    hashes = pd.util.hash_array(np.array([ascii(str(value)) for value in known], dtype=object), categorize=False)
    hashes[is_number] = _of_numbers(np.array(known, dtype=object)[is_number])
    return hashes[codes]


def of_rows(table: Table, names: Sequence[Name]) -> Hashes:
    """Of some columns. Their order plays no part, but their names do."""
    salt, total = mixed(of_values(np.array(names, dtype=object))), np.zeros(len(table), dtype=np.uint64)
    if table.container == "sparse":
        cells = table.cells(names)
        running = np.cumsum(mixed(_of_numbers(cells.data) ^ salt[cells.indices]) * (cells.data != 0))
        return np.diff(np.append(np.uint64(0), running)[cells.indptr])
    kinds = dict(zip(table.names, table.data.dtypes, strict=True)) if isinstance(table.data, pd.DataFrame) else None
    plain = np.array([kinds is None or name not in kinds or kinds[name].kind in "biuf" for name in names], dtype=bool)
    if plain.any():
        numbers = table.numbers([name for name, is_plain in zip(names, plain, strict=True) if is_plain])
        for span in spans(len(table), (1 << 15) // numbers.shape[1]):
            total[span] = mixed(_of_numbers(numbers[span]) ^ salt[plain]).sum(axis=1)
    for j in np.flatnonzero(~plain).tolist():
        total += mixed(of_values(table.series(names[j])) ^ salt[j])
    return total


def of_ranks(table: Table, salt: Hashes) -> Hashes:
    """Of each row's ranks within the columns of numbers, its other cells, and its ``salt``.

    The columns' units, names and order play no part: a column is known by how its cells go with the salt.
    """
    if table.container == "sparse":
        return mixed(of_rows(table, table.names) + salt)
    total, signatures = salt.copy(), Counter[int]()
    for name in table.names:
        column = table.series(name)
        is_number = table.kind(name) == "number"
        cells = mixed(pd.factorize(column, sort=True)[0] + 1 if is_number else of_values(column))
        signature = mixed(cells + salt).sum()
        signatures[int(signature)] += 1  # Only the columns of a symmetric design are told apart by their order.
        total += mixed(mixed(cells ^ signature) + np.uint64(signatures[int(signature)]))
    return mixed(total)


def _of_numbers(numbers: NDArray[Any]) -> Hashes:
    numbers = numbers.astype(np.float64) + 0.0  # Which makes −0 into 0.
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(np.uint64)
