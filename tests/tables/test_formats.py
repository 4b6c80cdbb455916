"""Excel, Parquet and ARFF."""

import datetime
import io
import re
import sys
import tracemalloc
import zipfile
from decimal import Decimal

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayesnb import DataWarning, InputError, read_table
from bayesnb.model.layout import training_table

openpyxl = pytest.importorskip("openpyxl")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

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
    content = workbook(Data=[*ROWS, ["tall", True, "a"]])
    with pytest.raises(InputError, match="row 6, column 'x': 'tall' is not a number"):
        read_table(io.BytesIO(content), "kind")
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(io.BytesIO(content), sheet="Dat")


def test_stored_dates_are_set_aside():
    frame = pd.DataFrame({"when": [datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1, 9)], "x": 1.5})
    for content in (frame.to_parquet(), workbook(Data=[list(frame), *frame.itertuples(index=False)])):
        with pytest.warns(DataWarning, match="dates: 'when'"):
            assert training_table(read_table(io.BytesIO(content)), "auto").schema.features == ("x",)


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


@pytest.mark.filterwarnings("error")
def test_a_parquet_schema_is_not_guessed_at():
    stored = {
        "region": pa.array(["NA", "EU", None, "?"], pa.large_string()),
        "code": pa.array(["01", "1", "1", None]).dictionary_encode(),
        "answer": ["true", "false", "true", "true"],
        "price": [Decimal("1.234"), Decimal("2.500"), None, Decimal("4.000")],
        "kind": ["NA", "a", "NA", "b"],
    }
    pq.write_table(pa.table(stored), stream := io.BytesIO())
    table = read_table(io.BytesIO(stream.getvalue()), "kind", decimal="comma")
    assert table.astype(object).where(table.notna(), None).to_dict("list") == {
        "region": ["NA", "EU", None, "?"],
        "code": ["01", "1", "1", None],
        "answer": ["true", "false", "true", "true"],
        "price": [1.234, 2.5, None, 4.0],
        "kind": ["NA", "a", "NA", "b"],
    }
    assert read_table(io.BytesIO(stream.getvalue()), numeric="code")["code"].tolist()[:3] == [1, 1, 1]
    categories = pd.DataFrame({"ward": pd.Categorical([7, 3, 7])}).to_parquet()
    assert read_table(io.BytesIO(categories))["ward"].tolist() == ["7", "3", "7"]


def with_saved_values(content, *cells):
    """The workbook as a spreadsheet would save it: openpyxl calculates nothing."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name in old.namelist():
            member = old.read(name).decode()
            for cell in cells:
                member = re.sub(r"><f>[^<]*</f><v ?(/>|></v>)", cell, member, count=1)
            new.writestr(name, member)
    return stream.getvalue()


@pytest.mark.filterwarnings("error")
def test_a_formula_without_a_saved_value_is_pointed_out():
    content = workbook(Data=[["x", "kind"], [1, "a"], ["=A2*2", "b"], ["=A2*3", "b"]])
    with pytest.warns(DataWarning, match="cell 'A3', 'A4' .* no saved value, and is read as a gap"):
        assert read_table(io.BytesIO(content), "kind")["x"].isna().tolist() == [False, True, True]
    with pytest.warns(DataWarning, match="no saved value but 0"):
        read_table(io.BytesIO(with_saved_values(content, *["><f>A2</f><v>0</v>"] * 2)), "kind")
    saved = with_saved_values(content, "><f>A2*2</f><v>2</v>", ' t="str"><f>""</f><v></v>')
    assert read_table(io.BytesIO(saved), "kind")["x"].fillna(-1).tolist() == [1, 2, -1]


@pytest.mark.parametrize("address", ["XFD1", "XFD2000", "F3"])
def test_a_stray_cell_costs_no_memory(address):
    book = openpyxl.Workbook()
    for row in [["x", "kind"], *([i / 7, "ab"[i % 2]] for i in range(1000))]:
        book.active.append(row)
    book.active[address] = "oops"
    book.save(stream := io.BytesIO())
    tracemalloc.start()
    with pytest.warns(DataWarning, match=f"Left out cell '{address}'"):
        table = read_table(io.BytesIO(stream.getvalue()), "kind")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.shape == (1000, 2)
    assert peak < 30e6  # Padded to the stray cell, the rows would take 130 MB.


ARFF = """% A comment
@RELATION\t'the trial'

@ATTRIBUTE\t'body mass'\tINTEGER [0, 9]
@attribute day date "yyyy-MM-dd"
@attribute grade { 01, 1, 'it\\'s, so' } % and a remark
@attribute kind {NA,b}
@DATA
2.5 , 2024-01-31, 01, NA % the first
% Another
?,?,'it\\'s, so',"b"
{2 1}
"""


def test_arff_as_weka_and_people_write_it():
    with pytest.warns(DataWarning, match="dates: 'day'") as caught:
        table = read_table(io.StringIO(ARFF), "kind").drop(columns="day")
    assert len(caught) == 1
    assert table.fillna(-1).to_dict("list") == {
        "body mass": [2.5, -1, 0],
        "grade": ["01", "it's, so", "1"],
        "kind": ["NA", "b", "NA"],
    }


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ARFF + "1,?,02,b\n", "line 13: .* declared value"),
        (ARFF + "1,?,01\n", "line 13: "),
        (ARFF + "many,?,01,b\n", "line 13, column 'body mass': 'many' is not a number"),
        (ARFF.replace("{NA,b}", "relational"), "line 7: "),
        (ARFF.replace("{NA,b}", "{" + "a," * 60), "line 7: "),
    ],
)
def test_arff_faults_are_placed(content, words):
    with pytest.raises(InputError, match=words):
        read_table(io.StringIO(content), "kind", drop="day")
