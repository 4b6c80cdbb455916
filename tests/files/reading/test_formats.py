"""Excel and Parquet."""

import datetime
import io
import sys

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayesnb import DataWarning, InputError, read_table

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("pyarrow")

ROWS = [["x", "flag", "kind"], [1.234, True, 1], [None, False, "01"], [3, None, "b"], [0.5, True, 1.0]]
EXPECTED = pd.DataFrame(
    {
        "x": [1.234, None, 3, 0.5],
        "flag": pd.array([True, False, None, True], dtype="boolean"),
        "kind": ["1", "01", "b", "1"],
    }
)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize("options", [{}, {"target": "kind"}, {"sheet": "data"}, {"decimal": "comma"}])
def test_the_table_is_found_behind_notes_titles_and_margins(options):
    content = workbook(Notes=[["Read me"]], Data=[["Trial"], [], *([None, *row] for row in ROWS)])
    assert_frame_equal(read_table(io.BytesIO(content), text="kind", **options), EXPECTED)


def test_excel_faults_are_placed():
    content = workbook(Data=[*ROWS, ["#DIV/0!", True, "a"]])
    with pytest.raises(InputError, match="row 6, column 'x': '#DIV/0!' is not a number"):
        read_table(io.BytesIO(content), "kind")
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(io.BytesIO(content), sheet="Dat")


def test_stored_dates_are_set_aside():
    frame = pd.DataFrame({"when": [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1, 9)], "x": 1.5})
    for content in (frame.to_parquet(), workbook(Data=[list(frame), *frame.itertuples(index=False)])):
        with pytest.warns(DataWarning, match="dates: 'when'"):
            assert list(read_table(io.BytesIO(content))) == ["x"]


def test_parquet_keeps_types_and_takes_codes_for_gaps():
    content = EXPECTED.fillna({"x": -999}).to_parquet()
    assert_frame_equal(read_table(io.BytesIO(content), "kind", missing="-999"), EXPECTED)
    with pytest.raises(InputError, match="no rows of data"):
        read_table(io.BytesIO(EXPECTED[:0].to_parquet()))


@pytest.mark.parametrize("extra", ["excel", "parquet"])
def test_damage_and_missing_extras_are_named(extra, monkeypatch):
    content = workbook(Data=ROWS) if extra == "excel" else EXPECTED.to_parquet()
    with pytest.raises(InputError, match="damaged"):
        read_table(io.BytesIO(content[: len(content) // 2]))
    monkeypatch.setitem(sys.modules, "openpyxl" if extra == "excel" else "pyarrow.parquet", None)
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        read_table(io.BytesIO(content))
