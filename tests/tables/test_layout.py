"""However a table was saved, it reads as the clean file does."""

import csv
import gzip
import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayesnb import DataWarning, InputError, read_table
from bayesnb.tables.formats import limits

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "mass,count,farm,kind\n1.5,3,Côte,a\n2.25,NA,Hill,b\n-0.5,7,,a\n4.0,1,Hill,b\n"
EXPECTED = pd.DataFrame(
    {
        "mass": [1.5, 2.25, -0.5, 4.0],
        "count": [3, np.nan, 7, 1],
        "farm": ["Côte", "Hill", np.nan, "Hill"],
        "kind": ["a", "b", "a", "b"],
    }
)
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Harvest, autumn 2024\n\n" + CLEAN,
    "padded title": "Harvest,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nBy,Ann\n\n" + CLEAN,
    "group names": "Size,,Origin,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("b\n", "b\n\n  \n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": CLEAN.replace("a\n", "a,\n"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes and spaces": CLEAN.replace("Hill", ' "Hill" '),
    "question mark": CLEAN.replace("NA", "?"),
    "separate accent": CLEAN.replace("ô", "o\u0302"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Markdown's fence": f"```csv\n{CLEAN}```\n",
    "UTF-32": CLEAN.encode("utf-32"),
    "padding with NULs": CLEAN.replace("Hill", "Hill\0\0"),
    "DOS end of file": (CLEAN + "\x1a").encode("cp1252"),
    "single quotes": CLEAN.replace("Hill", "'Hill'"),
    "doubled tabs": CLEAN.replace("7,,", "7,NA,").replace(",Hill", "\t\tHill").replace(",", "\t"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


def read(content, target="kind", **options):
    return read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), target, **options)


@pytest.mark.parametrize("target", ["kind", None])
@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving_give_the_clean_result(way, target):
    assert_frame_equal(read(SAVED[way], target), EXPECTED)


def test_paths_streams_and_standard_input_agree(tmp_path, monkeypatch):
    path = tmp_path / "no suffix"
    path.write_bytes(SAVED["gzip"])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["UTF-16"])))
    stream = io.StringIO(CLEAN)
    for source in (path, str(path), "-", stream):
        assert_frame_equal(read_table(source, "kind"), EXPECTED)
    assert not stream.closed


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.replace(",", ":"), {"delimiter": ":"}),
        (CLEAN.encode("mac-roman"), {"encoding": "mac-roman"}),
        ("w,x,y,kind\n" + CLEAN, {"header_line": 2}),
        (CLEAN.replace("NA", "-999.0"), {"missing": "-999.0"}),
    ],
)
def test_a_keyword_overrides_each_guess(content, options):
    assert_frame_equal(read(content, **options), EXPECTED)


def test_a_file_without_a_header():
    table = read(CLEAN.split("\n", 1)[1], "column_4", header_line=0)
    assert_frame_equal(table.set_axis(EXPECTED.columns, axis=1), EXPECTED)


def test_a_label_spelt_like_the_target_is_not_the_header():
    with pytest.warns(DataWarning, match="identifiers"):
        table = read(",x,spam\n0,1.5,spam\n1,2.5,ham\n", "spam")
    assert table.to_dict("list") == {"x": [1.5, 2.5], "spam": ["spam", "ham"]}


def test_a_frame_as_r_and_pandas_print_it():
    printed = "  Sepal.Length Sepal.Width kind\n" + "".join(f"{i}          5.{i}         3.5    a\n" for i in (1, 2, 3))
    with pytest.warns(DataWarning, match="identifiers"):
        assert read(printed).to_dict("list") == {
            "Sepal.Length": [5.1, 5.2, 5.3],
            "Sepal.Width": [3.5] * 3,
            "kind": ["a"] * 3,
        }


def test_one_column_keeps_its_commas():
    assert read("x\n1,5\n2,25\n", None, columns="x")["x"].tolist() == [1.5, 2.25]
    assert read("job\nhead cook\nnight nurse\n", None)["job"].tolist() == ["head cook", "night nurse"]
    assert read("the note\nsee you soon\nall is well now\nok\n", None).shape == (3, 1)
    assert read("the job\nhead cook\n", None, columns="the job")["the job"].tolist() == ["head cook"]
    assert read("text\nwell, yes\nno\nmaybe\n", None)["text"].tolist() == ["well, yes", "no", "maybe"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("kind\n", "kind\nkg,-,,\n"), "line 2 .* units"),
        (CLEAN + "Total,11,,\n", "line 6 .* totals"),
    ],
)
def test_units_and_totals_are_left_out_with_a_warning(content, words):
    with pytest.warns(DataWarning, match=words):
        assert_frame_equal(read(content), EXPECTED)


def test_bare_quotes_in_a_tab_separated_file_swallow_no_rows():
    texts = ['"Never closed', "in between", 'closed at last"', "plain", "also plain"]
    assert read("kind\ttext\n" + "".join(f"a\t{text}\n" for text in texts))["text"].tolist() == texts


def test_ragged_rows_can_be_padded_or_skipped():
    content = "kind,x,y\na,1,2\nb,3\na,5,6\n"
    with pytest.warns(DataWarning, match="Padded 1 ragged row .* line 3"):
        assert read(content, ragged="pad")["y"].isna().tolist() == [False, True, False]
    with pytest.warns(DataWarning, match="Skipped 2 ragged rows"):
        assert read(content + "b,7,8,9\n", ragged="skip")["x"].tolist() == [1, 5]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("x,kind\n", "no rows of data"),
        ("x,kind\n1,\n2,\n", "no label in 'kind'"),
        ("x,knid\n1,a\n", "no column 'kind'. Did you mean 'knid'"),
        ("x,y,kind\n1,2,a\n3,b\n", "line 3: the row has 2 cells .* column 'kind'.*--ragged"),
        ("x,y,kind\n1,2,a\n3,4,5,b\n", "line 3: the row has 4 cells .*--ragged skip"),
        ("x,kind\n1,5,a\n3,5,b\n", "line 2: the row has 3 cells"),
        ("x,x,kind\n1,2,a\n", "line 1: the name 'x' is repeated, in columns 1 and 2.*--number-repeats"),
        ('x,kind\n1,a\n2,"b\n3,a\n', "line 3: a quote opens .*--quoting none"),
        ('x,kind\n1,"a\n2,b\n3,"a\n', "line 2: a quote opens"),
        ("x,kind\n1,é\n".encode() + "2,é\n".encode("cp1252"), "line 3: this is not UTF-8.*--encoding"),
        (SAVED["gzip"][:-12], "cut short or damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Save it as a plain .xlsx"),
        (b"\x89HDF\r\n\x1a\n", "perhaps a saved model"),
        (bytes(range(32)) * 9, "is not text"),
        ('[{"x": 1, "kind": "a"}]', "looks like JSON"),
    ],
)
def test_faults_are_named(content, words):
    with pytest.raises(InputError, match=words):
        read(content)


def test_absent_files_and_folders(tmp_path):
    (tmp_path / "penguins.csv").touch()
    with pytest.raises(InputError, match=r"no file .* Did you mean 'penguins\.csv'"):
        read_table(tmp_path / "pengiuns.csv")
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    "option",
    [{"delimiter": "::"}, {"decimal": "x"}, {"encoding": "utf-9"}, {"ragged": "?"}, {"quoting": "x"}],
)
def test_wrong_keywords_are_refused_by_name(option):
    with pytest.raises(InputError, match=next(iter(option))):
        read(CLEAN, **option)


def test_limits_name_the_way_out(monkeypatch):
    before = csv.field_size_limit()
    assert len(read("text,kind\n" + "a b" * 100_000 + ",a\n")["text"][0]) == 300_000
    with pytest.raises(InputError, match="line 2: a cell is longer than the limit of 1,000,000"):
        read("text,kind\n" + "a" * 1_000_001 + ",a\n")
    assert csv.field_size_limit() == before
    with pytest.raises(InputError, match=r"50,001 columns.*transpose"):
        read(("x," * 50_000 + "kind\n") * 2)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(limits, "most_memory", lambda: 5000)
    with pytest.raises(InputError, match=r"GB of memory.*--columns"):
        read("x,kind\n" + "1.5,a\n" * 1000)


def random_table(rng):
    rows = int(rng.integers(3, 400))
    pieces = [
        "été",
        "plain",
        "two words",
        "a,b",
        "c;d",
        "e|f",
        "g\th",
        'say "hi"',
        "two\nlines",
        "€uro",
        "it's",
    ]
    makers = [
        lambda: np.round(rng.normal(size=rows) * 10.0 ** rng.integers(0, 5), 4) + 0.0625,
        lambda: rng.normal(size=rows) * 10.0 ** rng.integers(-20, 20),
        lambda: rng.integers(-50, 5000, rows).astype(float),
        lambda: pd.array(rng.random(rows) < 0.5, dtype="boolean"),
        lambda: rng.choice(rng.choice(pieces, 3), rows).tolist(),
    ]
    table = pd.DataFrame({f"größe {i}": makers[rng.integers(5)]() for i in range(rng.integers(1, 6))})
    gaps = rng.random(table.shape) < rng.choice([0, 0.1])
    gaps[0] = False
    table = table.mask(gaps)
    labels = rng.choice(["NULL", "None", "01", "1", "two words"], rows).tolist()
    table.insert(rng.integers(table.shape[1] + 1), "kind", labels)
    return table


def saved_at_random(table, rng):
    delimiter, decimal = rng.choice(list(",;\t|")), rng.choice(list(".,"))
    gap, pad = rng.choice(["", "NA", "?", "NaN"]), " " * rng.integers(2)
    trailing = [""] * rng.integers(2)

    def cell(value):
        if pd.isna(value):
            return gap
        return pad + (repr(value).replace(".", decimal) if isinstance(value, float) else str(value)) + pad

    stream = io.StringIO()
    writer = csv.writer(
        stream,
        delimiter=delimiter,
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerows([["Trial results"], []] * rng.integers(2))
    writer.writerow([name.upper() if name == "kind" else name for name in table.columns] + trailing)
    for row in table.astype(object).itertuples(index=False):
        writer.writerows([[*map(cell, row), *trailing]] + [[]] * (rng.random() < 0.005))
    content = stream.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(content) if rng.random() < 0.2 else content


@pytest.mark.parametrize("seed", range(80))
def test_random_tables_in_random_dialects_read_back(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    monkeypatch.setattr(limits, "BLOCK_BYTES", int(rng.choice([701, 10**6])))
    assert_frame_equal(read(saved_at_random(table, rng)), table, rtol=1e-11, atol=0)


def test_the_sample_file():
    with pytest.warns(DataWarning, match="Set aside"):
        table = read_table(Path(__file__).parents[1] / "samples" / "orchard.csv", "variety")
    assert table.iloc[0].tolist() == ["2024-09-01", 178.6, 7.38, 5.0, False, "Hill Top", "Gala"]
