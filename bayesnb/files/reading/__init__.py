"""Read tables as people save them.

`source` opens the input and decodes text. `delimited`, `weka`, `excel` and `parquet` each turn it into a `grid` of raw
cells. `table` decides from the grid's first rows what each column is, and converts every chunk accordingly.
"""

from collections.abc import Iterable

import pandas as pd

from bayesnb.columns.frames import repeating
from bayesnb.core.table import Table
from bayesnb.files.reading.options import ReadOptions
from bayesnb.files.reading.source import Location
from bayesnb.files.reading.table import open_table

__all__ = ["read_table"]


def read_table(
    source: Location,
    target: str | None = None,
    *,
    columns: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
    id: str | Iterable[str] = (),
    numeric: str | Iterable[str] = (),
    text: str | Iterable[str] = (),
    missing: str | Iterable[str] = (),
    unlabelled: str | Iterable[str] = (),
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    quoting: str | None = None,
    header_line: int | None = None,
    sheet: str | None = None,
    ragged: str = "refuse",
    number_repeats: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, ARFF, Excel or Parquet file as a data frame that is ready for `fit`.

    Numbers come back as floats, true/false columns as nullable booleans, and everything else,
    labels included, as text. Identifier, date and empty columns are set aside with a `DataWarning`.
    An identifier that repeats becomes the index, from which `fit` and `compare` take the rows' groups.
    What cannot be read in just one way raises an `InputError` that names the line, the column and
    a flag; each flag is the keyword of the same name here.

    Parameters
    ----------
    source
        A path, "-" for standard input, or an open file. It may be gzipped.
    target
        The column of labels. Rows without one are left out. Like every name given here, it may
        differ from the file's in letter case, and the frame uses the spelling given.
    columns, drop
        The only features to read, or those to leave out.
    id
        Columns that name the rows. They become the index.
    numeric, text
        Columns to read as numbers or as text, whatever they look like. As numbers, dates are days.
    missing
        More ways in which the features spell a gap, such as "-999".
    unlabelled
        Labels that mean "class unknown".
    delimiter
        One character, or "comma", "semicolon", "tab", "bar" or "space".
    decimal
        "." or ",", or "point" or "comma". The other mark may then separate thousands.
    encoding
        The name of any text encoding that Python knows.
    quoting
        "standard", "single", or "none" where quotes are ordinary characters.
    header_line
        The line of the column names, from 1. With 0 there is none, and they are `column_1` and so on.
    sheet
        The name of an Excel sheet.
    ragged
        For a row of the wrong length: "refuse", "skip", or "pad" a short one with gaps.
    number_repeats
        Whether a second column `x` becomes `x_2`, instead of being refused.

    Examples
    --------
    >>> import io
    >>> read_table(io.StringIO("Survey of 2024\\n\\nMass;Kind\\n3,5;EU\\n?;01\\n"), target="kind")
       Mass kind
    0   3.5   EU
    1   NaN   01
    """
    options = ReadOptions(**{keyword: value for keyword, value in locals().items() if keyword != "source"})
    with open_table(source, options) as table:
        frame = table.joined()
    levels = [name for name in frame.index.names if name is not None]
    kept = [*table.schema.named_identifiers, repeating(Table.of(frame), levels)]
    if set(levels).isdisjoint(kept):
        return frame.reset_index(drop=True)
    return frame.droplevel([name for name in levels if name not in kept])
