"""What a user says of the rows besides X and y, checked: the event and its cutoff, subgroups, and times."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Integers
from bayesnb.core.errors import InputError, listed, suggestion
from bayesnb.core.labels import ordered, positions
from bayesnb.core.table import in_pandas
from bayesnb.evaluation import internals
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.scores.performance import Target

MOST_SUBGROUPS = 200  # More are an identifier or a measurement, given by mistake.
NO_SUBGROUP = "(missing)"
# A file cannot say that its labels have an order, so the usual words for one are known.
_GRADES = ("none", "very low", "low", "mild", "small", "medium", "moderate", "large", "high", "severe", "very high")


def target_of(y: Any, classes: NDArray[Any], counts: Any, positive: Any, cutoff: Any) -> Target:
    """Of two classes, the event is ``positive``, or else the rarer by ``counts``, and in a tie the last."""
    name = getattr(y, "name", None)
    name = None if name in (None, "") else str(name)
    if len(classes) != 2:
        for setting, value in (("positive", positive), ("cutoff", cutoff)):
            if value is not None:
                raise InputError(f"{setting} is for an event among two classes, but there are {len(classes)}. Omit it.")
        return Target(classes, _order(y, classes), name=name)
    if cutoff is not None and not (isinstance(cutoff, Real) and 0 < float(cutoff) < 1):
        raise InputError(f"cutoff must be a risk between 0 and 1, such as 0.1 for 10%, not {cutoff!r}.")
    event = int(counts[1] <= counts[0]) if positive is None else _position(positive, classes)
    return Target(classes, _order(y, classes), event, None if cutoff is None else float(cutoff), name)


def _position(positive: Any, classes: NDArray[Any]) -> int:
    for names, name in ((classes.tolist(), positive), (list(map(str, classes)), str(positive))):
        if name in names:
            return int(names.index(name))
    raise InputError(f"positive must be one of the classes {listed(classes)}, not {positive!r}.")


def _order(given: Any, labels: NDArray[Any]) -> tuple[int, ...]:
    """Positions of the ``labels``: as an ordered categorical lists them, or by size if all are grades or numbers."""
    dtype = getattr(given, "dtype", None)
    words = [str(label).lower() for label in labels]
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        rank = positions(labels, dtype.categories.to_numpy())
    elif set(words) <= set(_GRADES):
        rank = np.array([_GRADES.index(word) for word in words])
    else:
        rank = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").to_numpy(dtype=float)
    return tuple(range(len(labels)) if np.isnan(rank).any() else np.argsort(rank, kind="stable").tolist())


def with_design(data: Dataset, X: Any, by: Any, time: Any = None) -> Dataset:
    """Each of ``by`` and ``time`` is a value for each row, the name of a column or index level of X, or ``None``."""
    if by is not None:
        data = replace(data, by=subgroups_of(_column(X, by, "by", len(data))))
    if time is not None:
        data = replace(data, time=ranks_in_time(_column(X, time, "time", len(data))))
    return data


def _column(X: Any, given: Any, setting: str, rows: int) -> pd.Series:
    if isinstance(given, str):
        frame = in_pandas(X)
        names = [*frame.columns, *filter(None, frame.index.names)] if isinstance(frame, pd.DataFrame) else []
        if given not in names:
            raise InputError(f"{setting} names {given!r}, which is no column of X.{suggestion(given, names)}")
        given = frame.index.get_level_values(given) if given in frame.index.names else frame[given]
    given = in_pandas(given)
    if np.shape(given) != (rows,):
        raise InputError(f"{setting} must name a column of X, or hold a value for each of its {rows:,} rows.")
    return pd.Series(given).reset_index(drop=True)


def subgroups_of(values: pd.Series) -> pd.Categorical:
    """In their natural order. Rows with a gap are a subgroup of their own, the last."""
    names = ordered(values.dropna().astype(object).unique())
    if len(names) > MOST_SUBGROUPS:
        raise InputError(
            f"by has {len(names):,} different values, and the limit is {MOST_SUBGROUPS}. Pass each row's site or "
            "subgroup; cut a measurement into bands first, as pandas.cut does."
        )
    names = names[list(_order(values, names))]
    codes = positions(values, names)
    if (codes < 0).any() and NO_SUBGROUP not in names:
        names = np.append(names, np.array([NO_SUBGROUP], dtype=object))
    codes[codes < 0] = positions([NO_SUBGROUP], names)[0]
    return pd.Categorical.from_codes(codes, pd.Index(names.tolist(), tupleize_cols=False))


def ranks_in_time(values: pd.Series) -> Integers:
    """0 for the earliest time, 1 for the next, and so on."""
    if values.isna().any():
        raise InputError(f"time has gaps in {values.isna().sum():,} of the rows. Fill them, or leave those rows out.")
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.codes if values.dtype.ordered else values.astype(object)
    if pd.api.types.is_object_dtype(values) or pd.api.types.is_string_dtype(values):
        try:
            read = internals.read_for_training(values.to_frame("time"), "gaussian", groups=False)
        except InputError as error:
            raise InputError(f"time must hold numbers or dates. {error}") from error
        return ranks_in_time(pd.Series(read.numbers(["time"])[:, 0]))
    return np.asarray(pd.factorize(values, sort=True)[0])


def without_time(X: Any, time: Any) -> Any:
    """A column that ``time`` names is no feature: every row that is scored lies beyond its training values."""
    frame = in_pandas(X)
    if not isinstance(time, str) or not isinstance(frame, pd.DataFrame):
        return X
    frame = frame.drop(columns=time, errors="ignore")
    return frame.reset_index(time, drop=True) if time in frame.index.names else frame
