"""What each column is taken for."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesnb import DataWarning, InputError, read_table

pytestmark = pytest.mark.filterwarnings("error")


def read(columns, target=None, /, **options):
    return read_table(io.StringIO(pd.DataFrame(columns).to_csv(index=False)), target, **options)


def column(cells, **options):
    return read({"x": cells, "kind": "a"}, "kind", **options)["x"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", ".5", "−3", "１２"], [1000, 2, 0.5, -3, 12]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "2,345.5"], [1234, 2345.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "2.345,5"], [1234, 2345.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1 234,5", "2\xa0000"], [1234.5, 2000]),
        (["$5", "-$2.50"], [5, -2.5]),
        (["12%", "50 %"], [0.12, 0.5]),
        (["1", "NA", "?", "", "n/a", "None", ".", "#N/A"], [1] + [np.nan] * 7),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    np.testing.assert_allclose(column(cells), values)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["7", "1,234"], "line 3, column 'x': '1,234' is ambiguous.*--decimal"),
        (["1.5", "2.5", "1,234"], "line 4, column 'x': '1,234' .*--decimal"),
        (["1.5", "2,5", "3.5"], "line 3, column 'x': '2,5' .*--decimal"),
        (["1", "2", "about 3", "4"], "line 4, column 'x': 'about 3' is not a number.*--missing.*--text"),
        (["1", "1_0", "3"], "'1_0' is not a number"),
        (["ND"] * 50 + list(map(str, range(20))), "line 2, column 'x': 'ND' is not a number"),
        (["1", "-inf"], "line 3, column 'x': '-inf' is infinite"),
    ],
)
def test_doubtful_numbers_are_refused_with_line_column_and_flag(cells, words):
    with pytest.raises(InputError, match=words):
        column(cells)


def test_the_named_flags_settle_the_doubt():
    assert column(["7", "1,234"], decimal="comma").tolist() == [7, 1.234]
    assert column(["7", "1,234"], decimal=".").tolist() == [7, 1234]
    assert column(["1", "2", "ND"], missing="ND").isna().tolist() == [False, False, True]
    assert column(["1", "02", "ND"], text="x").tolist() == ["1", "02", "ND"]
    assert list(read_table(io.StringIO("x,x\n1,2\n"), number_repeats=True)) == ["x", "x_2"]


def test_other_columns_show_the_decimal_mark():
    assert read({"x": ["1,234"], "y": ["2,5"]})["x"].tolist() == [1.234]
    with pytest.raises(InputError, match=r"'1\.234' is ambiguous"):
        read({"x": ["1.234"], "y": ["2,5"]})


@pytest.mark.parametrize(
    "cells", [["2", "3", "4", "5more"] * 10, [f"{n % 14} {'kg' if n % 2 else 'g'}" for n in range(80)]]
)
def test_numbers_never_become_categories_silently(cells):
    with pytest.warns(DataWarning, match="'x' is read as text"):
        assert column(cells).tolist() == cells


def test_booleans_and_text():
    assert column(["TRUE", "false", "NA"]).equals(pd.Series([True, False, None], dtype="boolean"))
    assert column(["None", "Low", "?", "NA"]).fillna("gap").tolist() == ["None", "Low", "gap", "gap"]


def test_labels_stay_text():
    labels = ["NA", "None", "01", "1"]
    with pytest.warns(DataWarning, match="'NA' in 'kind' is a class.*--unlabelled NA"):
        assert read({"x": range(4), "kind": labels}, "kind")["kind"].tolist() == labels
    with pytest.warns(DataWarning, match="--unlabelled NA"):
        cases = read_table(Path(__file__).parents[1] / "cases" / "labels.csv", "label")
    assert set(cases["label"]) == {"NA", "None", "EU"}


def test_rows_without_a_label_are_counted_and_left_out():
    columns = {"x": ["1", "see notes", "3", "4"], "kind": ["a", "", "u", "b"]}
    with pytest.warns(DataWarning, match="Left out 2 rows with no label"):
        assert read(columns, "kind", unlabelled="u")["x"].tolist() == [1, 4]


@pytest.mark.parametrize("twins", [["Gala", "gala"], ["5", "5.0"], ["d'Or", "d’Or"]])
def test_labels_that_look_alike_get_a_warning(twins):
    with pytest.warns(DataWarning, match="differ only in letter case"):
        assert read({"x": [1, 2], "kind": twins}, "kind")["kind"].tolist() == twins


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("id", range(30), "identifiers"),
        ("", range(30), "identifiers"),
        ("PassengerId", range(30), "identifiers"),
        ("OrderId", range(2**60, 2**60 + 30), "identifiers"),
        ("Sample Number", list(range(15)) * 2, "identifiers"),
        ("tag", [f"N{n}A" for n in range(30)], "identifiers"),
        ("when", ["2024-01-31", "31/01/2024", "31 Jan 2024"] * 10, "dates"),
        ("when", ["2024-01-31T10:00:00Z", "Jan 31, 2024", "1/31/24 9:05 pm"] * 10, "dates"),
        ("notes", ["", "NA"] * 15, "empty"),
    ],
)
def test_columns_set_aside(name, cells, reason):
    with pytest.warns(DataWarning, match=f"Set aside as {reason}"):
        table = read({name: cells, "x": 1.5, "kind": "a"}, "kind")
    assert list(table) == [name] * (reason == "dates") + ["x", "kind"]  # Dates stay as text, to serve as a time.


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("lipid", range(0, 300, 10)),
        ("store_id", [1, 2, 3] * 10),
        ("index", np.arange(30) / 7),
        ("salary", [45000] * 30),
    ],
)
def test_columns_that_only_resemble_identifiers_or_dates_stay(name, cells):
    assert name in read({name: cells, "kind": "a"}, "kind")


def test_choosing_columns():
    columns = {"id": [7, 8], "Tag": ["007", "008"], "Body Mass": [1.5, 2.5], "y": [3, 4], "KIND": "a"}
    assert list(read(columns, "kind", columns=["body_mass", "id"])) == ["id", "body_mass", "kind"]
    table = read(columns, "kind", drop=["y", "id"], id="tag")
    assert list(table) == ["Body Mass", "kind"]
    assert table.index.tolist() == ["007", "008"]
    with pytest.raises(InputError, match="Did you mean 'Body Mass'"):
        read(columns, drop="Body Mas")
    with pytest.raises(InputError, match="cannot also be in --drop"):
        read(columns, "kind", drop="kind")


def test_a_column_never_stands_in_for_its_twin():
    with pytest.raises(InputError, match="no column 'X'"):
        read({"x": [1], "y": [2]}, columns=["x", "X"])


@pytest.mark.parametrize(
    ("file", "target", "rows", "numeric", "text", "aside"),
    [
        ("penguins.csv", "species", 344, 5, 2, []),
        ("penguins_raw.csv", "Species", 344, 6, 8, ["Sample Number", "Individual ID"]),
        ("house_votes_84.csv", "Class", 435, 0, 16, []),
        ("sms_spam.tsv", "label", 5574, 0, 1, []),
        ("winequality-red.csv", "quality", 1599, 11, 0, []),
        ("vowel_train.csv", "y", 528, 10, 0, ["row.names"]),
        ("Cushings.csv", "Type", 27, 2, 0, ["rownames"]),
    ],
)
def test_public_data(shared, file, target, rows, numeric, text, aside):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        X = read_table(shared / "data" / file, target).drop(columns=target)
    said = " ".join(str(warning.message) for warning in caught)
    assert X.shape == (rows, numeric + text)
    assert X.select_dtypes("number").shape[1] == numeric
    assert bool(said) == bool(aside)
    assert all(name in said and name not in X for name in aside)
