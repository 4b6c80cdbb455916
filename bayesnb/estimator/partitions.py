"""Dask data frames and arrays: statistics by partition, merged in a tree, and lazy prediction.

Tasks are pure functions of their partitions, so the scheduler can repeat those of a worker that dies.
"""

from collections.abc import Callable
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesnb.core.errors import InputError
from bayesnb.core.table import Table
from bayesnb.families.interface import SummaryOptions
from bayesnb.model.layout import Layout
from bayesnb.model.summary import Summary, summarise_rows


def is_partitioned(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") and hasattr(X, "to_delayed")


def first_rows(X: Any) -> Table:
    """The first partition that has rows."""
    for part in _parts(_by_rows(X)):
        if len(table := Table.of(part.compute())):
            return table
    raise InputError("The training data have no rows (0 samples). Pass rows of two classes or more.")


def summarise(X: Any, y: Any, sample_weight: Any, layout: Layout, options: SummaryOptions) -> Summary:
    """The summary of all partitions, merged eight at a time so that no one task has to hold them all."""
    import dask

    X = _by_rows(X)
    pieces = zip(_parts(X), _parts_like(X, y, "y"), _parts_like(X, sample_weight, "sample_weight"), strict=True)
    level = [dask.delayed(partial(_summarise, layout, options))(*piece) for piece in pieces]
    while len(level) > 1:
        level = [dask.delayed(reduce)(Summary.merge, level[start : start + 8]) for start in range(0, len(level), 8)]
    return level[0].compute()


def lazily(predict: Callable[[Any], Any], X: Any) -> Any:
    """Apply ``predict`` lazily to each partition. The result is a Dask array, or a Dask frame if it gives frames."""
    import dask
    import dask.array

    X = _by_rows(X)
    example = predict(np.zeros((0, X.shape[1])) if isinstance(X, dask.array.Array) else X._meta)
    # As a task of its own, the model is sent to each worker only once.
    shared = dask.delayed(SimpleNamespace(predict=predict), traverse=False)
    results = [shared.predict(part) for part in _parts(X)]
    if not isinstance(example, np.ndarray):
        import dask.dataframe

        return dask.dataframe.from_delayed(results, meta=example, verify_meta=False)
    lengths = X.chunks[0] if isinstance(X, dask.array.Array) else [np.nan] * len(results)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(result, (length, *example.shape[1:]), example.dtype)
            for result, length in zip(results, lengths, strict=True)
        ]
    )


def _summarise(layout: Layout, options: SummaryOptions, X: Any, y: Any, sample_weight: Any) -> Summary:
    return summarise_rows(layout.schema.read(X), y, sample_weight, None, layout, options, whole_table=False)[0]


def _by_rows(X: Any) -> Any:
    return X.rechunk({1: -1}) if hasattr(X, "rechunk") and X.ndim == 2 else X


def _parts(collection: Any) -> list[Any]:
    """The partitions as delayed objects. A frame is not optimised, as that would join X's and y's differently."""
    if hasattr(collection, "numblocks"):
        return list(collection.to_delayed().ravel())
    return collection.to_delayed(optimize_graph=False)


def _parts_like(X: Any, values: Any, name: str) -> list[Any]:
    """The labels or weights, cut into the same partitions as X."""
    import dask.array

    count = X.numblocks[0] if hasattr(X, "numblocks") else X.npartitions
    if values is None:
        return [None] * count
    if isinstance(X, dask.array.Array) and not np.isnan(X.shape[0]) and not hasattr(values, "divisions"):
        values = dask.array.asarray(values if is_partitioned(values) else np.asarray(values))
        if values.shape[0] == X.shape[0]:
            values = values.rechunk({0: X.chunks[0]})
    if not is_partitioned(values) or len(parts := _parts(values)) != count:
        raise InputError(f"{name} must be partitioned like X, in {count} parts. Take both from one Dask data frame.")
    return parts
