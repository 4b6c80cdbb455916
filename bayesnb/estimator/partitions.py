"""Dask data frames and arrays: statistics by partition, merged in a tree, and lazy prediction.

Tasks are pure functions of their partitions, so the scheduler can repeat those of a worker that dies.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesnb.columns.groups import row_groups
from bayesnb.core.errors import InputError
from bayesnb.core.table import Table
from bayesnb.families.interface import SummaryOptions
from bayesnb.model.layout import Layout, lay_out, training_table
from bayesnb.model.summary import Examples, Summary


def is_partitioned(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") and hasattr(X, "to_delayed")


def first_layout(X: Any, family: Any, groups: Any, options: SummaryOptions) -> Layout:
    """The layout of the first partition that has rows."""
    for part in _parts(_by_rows(X)):
        if len(table := Table.of(part.compute())):
            return lay_out(training_table(table, family, groups, is_whole=False, grouped=options.sampled), family)
    raise InputError("The training data have no rows (0 samples). Pass rows of two classes or more.")


def summarise(X: Any, y: Any, sample_weight: Any, layout: Layout, options: SummaryOptions) -> Summary:
    import dask

    X = _by_rows(X)
    pieces = zip(_parts(X), _parts_like(X, y, "y"), _parts_like(X, sample_weight, "sample_weight"), strict=True)
    level = [dask.delayed(_summarise)(*piece, _Opaque(layout, options)) for piece in pieces]
    while len(level) > 1:
        level = [dask.delayed(_merge)(*level[start : start + 8]) for start in range(0, len(level), 8)]
    return level[0].compute()


def lazily(predict: Callable[[Any], Any], X: Any) -> Any:
    """``predict`` on each partition, when computed: a Dask array, or a Dask frame for a frame of results."""
    import dask
    import dask.array

    X = _by_rows(X)
    example = predict(np.zeros((0, X.shape[1])) if isinstance(X, dask.array.Array) else X._meta)
    shared = dask.delayed(_Opaque(predict), traverse=False)  # The model travels once a worker, not once a task.
    results = [dask.delayed(_call)(shared, part) for part in _parts(X)]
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


class _Opaque:
    """Keeps Dask from searching an argument, field by field, for tasks."""

    def __init__(self, *contents: Any) -> None:
        self.contents = contents


def _call(shared: _Opaque, part: Any) -> Any:
    return shared.contents[0](part)


def _summarise(X: Any, y: Any, sample_weight: Any, settings: _Opaque) -> Summary:
    layout, options = settings.contents
    table = layout.schema.read(X)
    groups = row_groups(table) if options.sampled else None
    return Examples.of(table, y, sample_weight, groups, options, whole_table=False).summary(layout, options)


def _merge(first: Summary, *others: Summary) -> Summary:
    for other in others:
        first = first.merge(other)
    return first


def _by_rows(X: Any) -> Any:
    return X.rechunk({1: -1}) if hasattr(X, "rechunk") and X.ndim == 2 else X


def _parts(collection: Any) -> list[Any]:
    """A frame's optimiser would join small files, and differently for X and for y."""
    if hasattr(collection, "numblocks"):
        return list(collection.to_delayed().ravel())
    return collection.to_delayed(optimize_graph=False)


def _parts_like(X: Any, values: Any, name: str) -> list[Any]:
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
