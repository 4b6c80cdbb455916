"""One interface to arrays, sparse matrices and data frames, as tables of named columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal, Self

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesnb.core.arrays import Mask, at_most
from bayesnb.core.errors import InputError, listed, suggestion, warn

Name = str | int
Kind = Literal["number", "boolean", "string", "category", "date", "duration", "mixed", "empty"]

_NUMERIC: dict[str, Kind] = {"b": "boolean", "i": "number", "u": "number", "f": "number"}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal", "integer-na"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date", "period"), "date"),
    **dict.fromkeys(("timedelta64", "timedelta", "time"), "duration"),
    "boolean": "boolean",
    "string": "string",
    "bytes": "string",
    "categorical": "category",
    "empty": "empty",
}


class ColumnTypeError(InputError, TypeError):
    """A column's values are not of the type that its family reads."""


@dataclass(frozen=True)
class Table:
    """Rows by columns. The columns of an array or a sparse matrix are named 0, 1, 2 and so on.

    That a value is missing can be evidence of the class. ``unasked`` (rows, columns) marks the gaps that must not
    count as evidence: those of a column that the new rows lack, and cells that we hide ourselves, as for importance.
    """

    data: Any
    names: tuple[Name, ...]
    container: Literal["array", "sparse", "frame"]
    unasked: Mask | None = None

    @classmethod
    def of(cls, X: Any) -> "Table":
        """View any supported input as a table, without copying its numbers."""
        if isinstance(X, Table):
            return X
        X = in_pandas(X)
        if isinstance(X, pd.Series) and not pd.api.types.is_numeric_dtype(X):
            X = X.to_frame()
        if isinstance(X, dict) and not sparse.issparse(X):
            X = pd.DataFrame(X)
        if isinstance(X, pd.DataFrame):
            return cls(X, _frame_names(X), "frame")
        if sparse.issparse(X):
            _require_matrix(X)
            return cls(sparse.csr_array(X), tuple(range(X.shape[1])), "sparse")
        array = _to_array(X)
        _require_matrix(array)
        data = array if array.dtype.kind in "biuf" else pd.DataFrame(array).infer_objects()
        return cls(data, tuple(range(array.shape[1])), "array")

    def __len__(self) -> int:
        return int(self.data.shape[0])

    @property
    def index(self) -> pd.Index:
        """The rows' labels in a pandas frame, and their positions otherwise."""
        return self.data.index if isinstance(self.data, pd.DataFrame) else pd.RangeIndex(len(self))

    @property
    def is_matrix(self) -> bool:
        """Whether every column is of one numeric type."""
        return not isinstance(self.data, pd.DataFrame)

    def is_private(self, name: object) -> bool:
        """Whether no report may show the values of this column, or this level, which is written "column = value"."""
        return False

    def row(self, position: int) -> str:
        """The words that name a row in a message."""
        return f"row {listed([self.index[position]])}"

    def take(self, rows: Any) -> Self:
        """Some of the rows, by position, slice or mask."""
        data = self.data.iloc[rows] if isinstance(self.data, pd.DataFrame) else self.data[rows]
        return replace(self, data=data, unasked=None if self.unasked is None else self.unasked[rows])

    def sample(self, most: int) -> Self:
        """All the rows, or a random ``most`` of them, which are the same in every call."""
        return self.take(at_most(len(self), most, np.random.default_rng(0)))

    def with_columns(self, values: Mapping[Name, Any]) -> Self:
        """The table with these columns replaced or added, in one step, as there may be thousands.

        Cells are matched to rows by position, whatever the index of a series.
        """
        frame = pd.DataFrame(self.data, copy=False).set_axis(pd.Index(self.names, dtype=object), axis=1)
        series = {name: cells.reset_index(drop=True) for name, cells in values.items() if isinstance(cells, pd.Series)}
        new = pd.DataFrame({**values, **series}, index=pd.RangeIndex(len(self)))
        kept = frame.drop(columns=new.columns, errors="ignore").reset_index(drop=True)
        names = tuple(dict.fromkeys([*self.names, *values]))
        return replace(self, data=pd.concat([kept, new], axis=1)[list(names)].set_axis(frame.index), names=names)

    def matched(self, names: tuple[Name, ...], by_name: bool, reader: str) -> "Table":
        """This table under a model's column names: matched by name between frames, else by position."""
        if by_name and self.container == "frame":
            return self
        if len(self.names) != len(names):
            raise InputError(
                f"X has {len(self.names)} features, but {reader} is expecting {len(names)} features as input. "
                "Pass the columns that it was fitted on, in the same order."
            )
        if isinstance(names[0], str) and not isinstance(self.names[0], str):  # In scikit-learn's words.
            warn(f"X does not have valid feature names, but {reader} was fitted with feature names", UserWarning)
        elif isinstance(self.names[0], str) and not isinstance(names[0], str):
            warn(f"X has feature names, but {reader} was fitted without feature names", UserWarning)
        return Table(self.data, names, self.container, self.unasked)

    def kind(self, name: Name) -> Kind:
        """The type of a column's values, ignoring gaps."""
        return self._kinds[0 if self.is_matrix else self._positions([name])[0]]

    def of_kind(self, kind: Kind) -> tuple[Name, ...]:
        """The names of the columns whose values have this type."""
        kinds = self._kinds * len(self.names) if self.is_matrix else self._kinds
        return tuple(compress(self.names, map(kind.__eq__, kinds)))

    @cached_property
    def _kinds(self) -> list[Kind]:
        """The type of each column, or one for a whole matrix. Values are inspected only if the dtype does not say."""
        return [
            _NUMERIC.get(dtype.kind) or _KINDS.get(pd.api.types.infer_dtype(self.data.iloc[:, j], skipna=True), "mixed")
            for j, dtype in enumerate([self.data.dtype] if self.is_matrix else self.data.dtypes)
        ]

    def series(self, name: Name) -> pd.Series:
        """One column, whatever its type."""
        (position,) = self._positions([name])
        if isinstance(self.data, pd.DataFrame):
            return self.data.iloc[:, position]
        column = self.data[:, [position]]
        return pd.Series((column.toarray() if self.container == "sparse" else column)[:, 0])

    def numbers(self, names: Sequence[Name]) -> NDArray[Any]:
        """(rows, columns) of a numeric type, with NaN for gaps. It may share memory with the user's data."""
        if self.container == "sparse":
            raise InputError(
                "A sparse matrix is never made dense, which this family needs. Use family='multinomial', "
                "'bernoulli' or 'poisson', or pass X.toarray()."
            )
        if not isinstance(self.data, pd.DataFrame):
            return self._columns(names)
        frame = self.data if tuple(names) == self.names else self.data.iloc[:, self._positions(names)]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes.tolist())):
            return frame.to_numpy(dtype=np.float64)
        return np.column_stack([self._column_numbers(name) for name in names])

    def cells(self, names: Sequence[Name]) -> sparse.csr_array:
        """``numbers(names)`` as a sparse matrix."""
        if self.container != "sparse":
            return sparse.csr_array(self.numbers(names).astype(np.float64, copy=False))
        return self._columns(names)

    def _columns(self, names: Sequence[Name]) -> Any:
        return self.data if tuple(names) == self.names else self.data[:, self._positions(names)]

    def _column_numbers(self, name: Name) -> NDArray[np.float64]:
        column = self.series(name).astype(object)
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
        wrong = np.flatnonzero(np.isnan(numbers) & column.notna().to_numpy())
        if len(wrong):
            raise ColumnTypeError(
                f"Column {name!r} is read as numbers, but {self.row(wrong[0])} holds {column.iloc[wrong[0]]!r}. "
                "Correct it, leave it empty, or give the column family='categorical'."
            )
        return numbers

    @cached_property
    def _position(self) -> dict[Name, int]:
        return {name: position for position, name in enumerate(self.names)}

    def require(self, names: Collection[Name]) -> None:
        """Refuse a table that lacks any of these columns."""
        if absent := [name for name in names if name not in self._position]:
            spare = [name for name in self.names if name not in names]
            raise InputError(
                f"The data lack the column {listed(absent)}, which the model uses.{suggestion(absent[0], spare)} "
                "If it was not recorded for these rows, set_params(absent_as_gaps=True) predicts without it."
            )

    def _positions(self, names: Sequence[Name]) -> list[int]:
        self.require(names)
        return [self._position[name] for name in names]


def in_pandas(data: Any) -> Any:
    """Convert a frame of any library to pandas, without Arrow types. Another library's series becomes an array."""
    if isinstance(data, pd.Series):
        return _from_arrow(data) if isinstance(data.dtype, pd.ArrowDtype) else data
    if isinstance(data, pd.DataFrame):
        arrow = [j for j, dtype in enumerate(data.dtypes) if isinstance(dtype, pd.ArrowDtype)]
        data = data.copy(deep=False) if arrow else data
        for j in arrow:
            data.isetitem(j, _from_arrow(data.iloc[:, j]))
        return data
    data = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(data, nw.LazyFrame):
        data = data.collect()
    if isinstance(data, nw.DataFrame):  # Column by column, because Polars' own conversion needs PyArrow.
        return pd.DataFrame({column.name: _from_narwhals(column) for column in data.iter_columns()})
    return _from_narwhals(data).to_numpy() if isinstance(data, nw.Series) else data


def _from_arrow(column: pd.Series) -> pd.Series:
    """The column in an ordinary pandas type. pandas cannot itself convert Arrow's dictionary, view and null types."""
    values = _from_narwhals(nw.from_native(column.array.__arrow_array__(), series_only=True))
    return values.set_axis(column.index).rename(column.name)


def _from_narwhals(column: nw.Series[Any]) -> pd.Series:
    if column.dtype in (nw.Int128, nw.UInt128):
        return pd.Series(column.to_list())
    if column.dtype.is_integer() or column.dtype.is_float():
        return pd.Series(column.to_numpy())
    if column.dtype in (nw.Categorical, nw.Enum):
        return pd.Series(column.to_list(), dtype="category")
    return pd.Series(column.to_list(), dtype="boolean" if column.dtype == nw.Boolean else object)


def _frame_names(frame: pd.DataFrame) -> tuple[Name, ...]:
    given = frame.columns.tolist()
    names = pd.Index([int(n) if isinstance(n, (int, np.integer)) else str(n) for n in given], dtype=object)
    if names.has_duplicates:
        repeated = listed(names[names.duplicated()].unique())
        raise InputError(f"More than one column is named {repeated}. Give each column its own name.")
    _require_matrix(frame)
    return tuple(names)


def _to_array(X: Any) -> NDArray[Any]:
    if np.ma.isMaskedArray(X):
        return np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError("The rows of X differ in length. Give every row the same columns.") from error
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # NumPy would turn the numbers beside a string into strings.
    if array.ndim == 1 and array.dtype.kind in "OU" and any(isinstance(value, str) for value in array):
        return array[:, None]  # A list of documents.
    return array


def _require_matrix(X: Any) -> None:
    if X.ndim != 2:
        raise InputError(
            f"X must be rows by columns, but has shape {X.shape}. Reshape your data with X.reshape(-1, 1) "
            "for one feature, or X.reshape(1, -1) for one row."
        )
    if X.shape[1] == 0:
        raise InputError(
            f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required. Add a feature column."
        )
    if any(dtype.kind == "c" for dtype in (X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype])):
        raise InputError("Complex data not supported. Pass the real and imaginary parts as two columns.")
