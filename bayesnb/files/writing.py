"""Tables as CSV that is safe to open in a spreadsheet, and as strict JSON."""

import json
import os
import re
from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, TextIO

from bayesnb.files.outputs import atomic

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_MANY_ROWS = 1000  # For fewer, importing Arrow costs more time than it saves.
# Text that a spreadsheet would run as a formula. A lone sign and a signed number are not, and both are common labels.
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?!((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?\Z)")
# Where decimals take a comma, spreadsheets split at semicolons, which could start a new formula.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def write_csv(frames: "pd.DataFrame | Iterable[pd.DataFrame]", destination: str | os.PathLike[str] | TextIO) -> int:
    """Write a frame, or the pieces of one, as CSV without the index. Return the number of rows.

    Labels and identifiers come from other people's files, so text that a spreadsheet would run as
    a formula gets a leading apostrophe.

    >>> import sys, pandas as pd
    >>> write_csv(pd.DataFrame({"label": ["=1+1", "-1.5"], "p": [0.25, -1.5]}), sys.stdout)
    label,p
    '=1+1,0.25
    -1.5,-1.5
    2
    """
    import pandas as pd

    if isinstance(destination, str | os.PathLike):
        with atomic(destination) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            return write_csv(frames, stream)
    rows = 0
    for number, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
        if number == 0:
            destination.write(",".join(map(_text_cell, frame.columns)) + "\n")
        is_large = len(frame) >= _MANY_ROWS and frame.shape[1] > 1 and find_spec("pyarrow")
        destination.write(_rows_by_arrow(frame) if is_large else _rows(frame))
        rows += len(frame)
    return rows


def write_json(frames: Iterable["pd.DataFrame"], stream: TextIO) -> None:
    """Write frames, as they come, as one strict JSON array with an object on a line for each row."""
    opening = "[\n"
    for frame in frames:
        finite = frame.notna() & ~frame.isin([float("inf"), float("-inf")])
        for row in frame.astype(object).where(finite, None).to_numpy().tolist():
            stream.write(opening + json.dumps(dict(zip(frame.columns, row, strict=True)), ensure_ascii=False))
            opening = ",\n"
    stream.write("[]\n" if opening == "[\n" else "\n]\n")


def _rows(frame: "pd.DataFrame") -> str:
    columns = []
    for _, column in frame.items():
        if column.dtype.kind == "f":
            columns.append([repr(value) if value == value else "" for value in _floats(column).tolist()])
        else:
            cells, codes = _distinct_cells(column)
            columns.append([cells[code] for code in codes.tolist()])
    # A row of one empty cell is quoted, or readers would skip it as a blank line.
    return "".join([(",".join(row) or '""') + "\n" for row in zip(*columns, strict=True)])


def _rows_by_arrow(frame: "pd.DataFrame") -> str:
    """The same values as `_rows`, but quicker. Formatting floats takes most of a large prediction's time."""
    import pyarrow as pa
    import pyarrow.compute as pc

    columns = []
    for _, column in frame.items():
        if column.dtype.kind == "f":
            columns.append(pa.array(_floats(column), from_pandas=True).cast(pa.string()).fill_null(""))
        else:
            cells, codes = _distinct_cells(column)
            columns.append(pa.array(cells).take(codes))
    return "\n".join(pc.binary_join_element_wise(*columns, ",").to_pylist()) + "\n"


def _floats(column: "pd.Series") -> "np.ndarray":
    return column.to_numpy(dtype=float, na_value=float("nan"))


def _distinct_cells(column: "pd.Series") -> tuple[list[str], "np.ndarray"]:
    """The distinct values as CSV cells, and each row's position among them. Each is thus escaped only once."""
    codes, distinct = column.factorize()
    return ["", *map(_text_cell, distinct.tolist())], codes + 1  # A gap has the code -1.


def _text_cell(value: object) -> str:
    text = str(value)
    if isinstance(value, str) and _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
