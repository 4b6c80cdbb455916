"""Files as people save them: each gives its right values or a message, and the remedy that it names works."""

import io
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnb
from bayesnb import BayesianClassifier, InputError, PlugInClassifier, read_table
from bayesnb.tables.formats import limits

CASES = Path(__file__).parents[1] / "cases"


def read(text, target=None, **options):
    return read_table(io.StringIO(text), target, **options)


def test_thousands_that_could_be_decimals_are_refused():
    content = (CASES / "rents_thousands.csv").read_text()
    for delimiter in ";\t":
        with pytest.raises(InputError, match=r"line 6, column 'Miete': '1\.156' is ambiguous"):
            read(content.replace(";", delimiter), "Lage")
    assert read(content, "Lage", decimal="comma")["Miete"][4] == 1156


@pytest.mark.parametrize("name", ["soil_gap_as_float", "soil_gap_code"])
@pytest.mark.parametrize("code", ["-999", "-999.0"])
def test_a_gap_code_matches_by_value_in_every_chunk(name, code, said, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 700)
    header, rows = (CASES / f"{name}.csv").read_text().split("\n", 1)
    assert read(f"{header}\n{rows * 10}", "soil", missing=code)["nitrate"].isna().sum() == 40
    assert not said()


def test_a_gap_code_that_matches_nothing_is_pointed_out(said):
    read_table(CASES / "soil_gap_code.csv", "soil", missing=["-999", "-99", "ND"])
    assert said().startswith("--missing '-99', 'ND' matched no cell")


@pytest.mark.parametrize(
    ("name", "target", "column", "value", "count", "words"),
    [
        ("error_cells.xlsx", "group", "bmi", -1, 2, "read as a gap, in 2 cells: '#DIV/0!'"),
        ("lead_detection_limit.csv", "site", "lead", 0.5, 4, "the limit itself, in 4 cells: '<0.5'"),
        ("children_top_coded.csv", "group", "children", 3, 3, "the limit itself, in 3 cells: '3+'"),
    ],
)
def test_errors_and_limits_are_read_and_counted(said, name, target, column, value, count, words):
    assert np.sum(read_table(CASES / name, target)[column].fillna(-1) == value) == count
    assert words in said()


def test_two_units_are_named(said):
    read_table(CASES / "weights_two_units.csv", "c")
    assert "'1.1 kg' and '600 g' are not written alike" in said()


def test_marks_of_a_missing_label_are_no_classes(said):
    assert set(read_table(CASES / "label_error_cells.csv", "group")["group"]) == {"low", "high"}
    assert "Left out 3 rows" in said()
    assert read("x,y\n1,a\n2,#NULL!\n3,.\n4,b\n", "y")["y"].tolist() == ["a", "b"]
    assert read("x,y\n1,NN\n2,:\n3,.\n", "y")["y"].tolist() == ["NN", ":", "."]


@pytest.mark.parametrize(("odd", "words"), [("#N/A", "marks a missing label"), ("0", r"both 0 and the text '0'")])
def test_such_labels_are_refused_in_python(said, odd, words):
    X, y = np.random.default_rng(0).normal(size=(20, 1)), pd.Series([0, 1] * 9 + [odd] * 2)
    with pytest.raises(InputError, match=words):
        PlugInClassifier().fit(X, y)
    mended = y.astype(str) if odd == "0" else y.replace(odd, None)
    assert len(BayesianClassifier(prior="conjugate", draws=20, semi_supervised=True).fit(X, mended).classes_) == 2


def test_weights_that_sum_to_one_get_a_word(said):
    X, y, shares = np.random.default_rng(0).normal(size=(20, 1)), np.arange(20) % 2, np.full(20, 0.05)
    PlugInClassifier().fit(X, y, shares)
    assert "these 20 rows are taken as 1." in said()
    assert PlugInClassifier().fit(X, y, shares / shares.mean()).class_counts_.sum() == pytest.approx(20)
    assert not said()


BODY = "".join(f"{n / 4}\t{'AB'[n % 2]}\t{'yz'[n % 3 > 0]}\n" for n in range(30))


@pytest.mark.parametrize(
    "further",
    [
        "continuous\tdiscrete\tdiscrete\n\t\tclass\n",
        "c\tA B\td\n\t\tclass\n",
        "How long is it?\tWhich farm?\tWhat kind?\n",
        "Length\tFarm\tKind\ncm\t-\t-\n",
    ],
)
def test_further_headers_are_left_out_wherever_they_stand(said, further, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 900)
    header = "length\tfarm\tkind\n"
    table = read(f"{header}{further}{BODY * 8}\ufeff{header}{further}{BODY}", "kind")
    assert re.search(r"Left out line 2.*\n.*repeated header", said())
    pd.testing.assert_frame_equal(table, read(header + BODY * 9, "kind"))


@pytest.mark.parametrize("block", [900, 10**6])
def test_a_survey_has_forty_rows_and_two_classes_each_time_that_it_is_pasted(said, block, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block)
    table = read((CASES / "survey_three_headers.csv").read_text() * 6, "Q3")
    assert (len(table), set(table["Q3"])) == (240, {"No", "Yes"})
    assert "line 2 and line 3" in said()


def test_a_rare_first_row_is_a_case():
    assert len(read("length\tfarm\tkind\n9\tC\tw\n" + BODY, "kind")) == 31


def saved(rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(stream := io.BytesIO())
    return io.BytesIO(stream.getvalue())


def test_a_stored_number_is_never_parsed_again():
    rows = [["x", "price"], [1.234, "1.200,50 €"], [2.5, 1.234], [3.125, "2.000 €"]]
    assert read_table(saved(rows)).to_dict("list") == {"x": [1.234, 2.5, 3.125], "price": [1200.5, 1.234, 2000]}


def test_merged_cells_give_their_value_to_each_row():
    rows = [["x", "dose", "kind"], [1, 0.5, "a"], [2], [3, None, "b"], [4, None, None]]
    table = read_table(saved(rows, "B2:B4", "C2:C3", "C4:C5"), "kind").fillna(-1)
    assert table.to_dict("list") == {"x": [1, 2, 3, 4], "dose": [0.5, 0.5, 0.5, -1], "kind": list("aabb")}


ARFF = "@relation t\n@attribute x numeric\n@attribute soil {sand,'clay loam'}\n@attribute y {a,b}\n@data\n"


@pytest.mark.parametrize("mark", ["\t", " ", ",\t"])
def test_arff_may_have_tabs_between_values(mark):
    table = read(ARFF + "1.5,'clay loam',a\n?,sand,b\n".replace(",", mark), "y").fillna(-1)
    assert table.to_dict("list") == {"x": [1.5, -1], "soil": ["clay loam", "sand"], "y": ["a", "b"]}


def test_arffs_weights_count_in_a_fit(run, said):
    content = ARFF + "1,sand,a,{3}\n5,'clay loam',a\n{0 7, 2 b}, {0.5}\n9,'clay loam',b {1.5}\n"
    run("fit - --target y -o model.nc --method plug-in", input=content)
    assert_allclose(bayesnb.load("model.nc").means_[:, 0], [2, 8.5])
    assert read(content, "y")["x"].tolist() == [1, 5, 7, 9]
    assert "only `bayesnb fit` uses" in said()


NUMBERS = [f"{n / 4}" for n in range(1, 30)]
DATES = pd.date_range("2024-01-01", periods=30).strftime("%d/%m/%Y").tolist()


@pytest.mark.parametrize(
    ("cells", "remedy", "family"),
    [
        (DATES, "--numeric x", "gaussian"),
        ([f"{n}" for n in range(30)], "--numeric x", "gaussian"),
        ([f"T{n}" for n in range(30)], "--text x", "categorical"),
        (["-999", *NUMBERS], "--missing -999", "gaussian"),
        (["inf", *NUMBERS], "--missing inf", "gaussian"),
        (["ND", *NUMBERS], "--missing ND", "gaussian"),
        (["ND", *NUMBERS], "--text x", "categorical"),
        (["ND", *NUMBERS], "--drop x", None),
        (["821", "1.156", "2.300"] * 10, "--decimal point", "gaussian"),
        (["2", "4", "5more"] * 10, "--text x", "categorical"),
        ([f"{n} {'k' * (n % 2)}g" for n in range(30)], "--text x", "word_counts"),
        (["1", "7", "2", "6", "3"] * 6, "--family x=categorical", "categorical"),
    ],
)
def test_the_remedy_in_a_message_works(run, cells, remedy, family):
    classes = {"1": "a", "3": "a", "7": "a"} if "family" in remedy else {}
    rows = [f"{x};{n * n % 11};{classes.get(x, 'b') if classes else 'ab'[n % 2]}\n" for n, x in enumerate(cells)]
    Path("rows.csv").write_text("x;z;y\n" + "".join(rows * (4 if classes else 1)))
    line = "fit rows.csv --target y -o model.nc --method plug-in --smoothing 1"
    assert remedy.split()[0] in run(line, 2 if cells[0] in ("inf", "ND", "821") else 0).stderr
    assert "Warning" not in run(f"{line} {remedy}").stderr
    assert bayesnb.load("model.nc").families_.get("x") == family
    assert len(run("predict model.nc rows.csv").probabilities) == len(rows) * (4 if classes else 1)
