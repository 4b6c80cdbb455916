"""A file read in chunks gives what it gives whole, and a late fault is placed as exactly as an early one."""

import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayesnb import DataWarning, InputError, read_table
from bayesnb.tables.column import Column
from bayesnb.tables.formats import limits
from bayesnb.tables.formats.delimited import Delimited
from bayesnb.tables.options import Hints, ReadOptions
from bayesnb.tables.reading import open_table
from bayesnb.tables.schema import Schema

START = "x,flag,farm,kind\n" + "1.5,true,Hill,a\n2,false,Vale,None\n" * 200  # Lines 1 to 401.
END = "3,true,Hill,a\n" * 100


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 500)


def test_chunks_share_their_types_and_count_rows_on(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text(START + "NA,,,a\n" * 200)
    with open_table(path, ReadOptions(target="kind")) as table:
        chunks = list(table)
        assert table.grid.share_read == 1
    assert len(chunks) > 5
    assert all(chunk.dtypes.equals(chunks[0].dtypes) for chunk in chunks)
    assert pd.concat(chunks).index.tolist() == list(range(600))


def test_plain_blocks_take_the_quick_parser(monkeypatch):
    split, calls = Delimited._split, []
    monkeypatch.setattr(Delimited, "_split", lambda *arguments: calls.append(1) or split(*arguments))
    table = read_table(io.StringIO(START.replace("Hill", '"Hill"') + "?,,,a\n"), "kind")
    assert len(calls) == 1
    assert table["kind"].value_counts().to_dict() == {"a": 201, "None": 200}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("oops,true,Hill,a", "line 402, column 'x': 'oops' is not a number.*--missing"),
        ('"1,234",true,Hill,a', "line 402, column 'x': '1,234' .*--decimal"),
        ("inf,true,Hill,a", "line 402, column 'x': 'inf' is infinite"),
        ("1,maybe,Hill,a", "line 402, column 'flag': 'maybe' is neither true nor false.*--text"),
        ("1,true,a", "line 402: the row has 3 cells.*--ragged"),
        ("1,true,Hill,a,b\n1,true,a", "line 402: the row has 5 cells"),
        ('1,"true,Hill",a', "line 402: the row has 3 cells"),
        ('1,true,"Hill,a', "line 402: a quote opens"),
        ('1,true,"two\nlines",a\n\n\noops,true,Hill,a', "line 406, column 'x'"),
    ],
)
def test_late_faults_name_line_column_and_flag(row, words):
    with pytest.raises(InputError, match=words):
        read_table(io.StringIO(START + row + "\n" + END), "kind")


def test_a_quoted_cell_may_span_blocks():
    essay = "\n".join(["so, it goes on"] * 100)
    table = read_table(io.StringIO(f'{START}1,true,"{essay}",a\n{END}'), "kind")
    assert len(table) == 501
    assert table["farm"][400] == essay


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late_and_at_any_place_in_a_block(encoding, monkeypatch):
    content = (START + "1,true,Côte,a\n" + END).encode(encoding)
    for size in [500, *range(len(START) + 7, len(START) + 12)]:
        monkeypatch.setattr(limits, "BLOCK_BYTES", size)
        assert read_table(io.BytesIO(content), "kind")["farm"][400] == "Côte"
    monkeypatch.undo()
    long = "x,farm\n" + "1,Hill\n" * 40_000 + "1,Côte\n"  # Past the 200,000 bytes that chardet looks at.
    assert read_table(io.BytesIO(long.encode(encoding)))["farm"].iloc[-1] == "Côte"


def test_a_late_bare_na_among_quoted_labels_is_missing():
    with pytest.warns(DataWarning, match="Left out 1 row with no label"):
        table = read_table(io.StringIO('"x","kind"\n' + '1.5,"a"\n' * 300 + "2,NA\n" + '1.5,"a"\n' * 300), "kind")
    assert table["kind"].tolist() == ["a"] * 600


def test_late_labels_are_counted_and_compared():
    with pytest.warns(DataWarning) as caught:
        read_table(io.StringIO(START + "1,true,Hill,\n" * 90 + "1,true,Hill,A\n"), "kind")
    assert "90 rows with no label" in str(caught[0].message)
    assert "'A', 'a'" in str(caught[1].message)


def test_a_column_empty_at_the_start_says_how_far_it_looked():
    content = "x,y,kind\n" + "1,,a\n" * 300 + "2,5,b\n"
    with pytest.warns(DataWarning, match=r"no value in its first \d+ rows: 'y'.*--numeric"):
        read_table(io.StringIO(content), "kind")
    assert read_table(io.StringIO(content), "kind", numeric="y")["y"].iloc[-1] == 5


def test_parquet_in_batches_equals_csv(tmp_path):
    pytest.importorskip("pyarrow")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "key": 2**60 + np.arange(350),
            "x": np.where(rng.random(350) < 0.1, np.nan, rng.normal(size=350)),
            "count": rng.integers(0, 9, 350),
            "flag": rng.random(350) < 0.5,
            "farm": pd.Categorical(rng.choice(["Hill", "Vale"], 350)),
            "kind": rng.integers(1, 4, 350),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=120)
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = read_table(tmp_path / "t.parquet", "kind", id="key")
    assert_frame_equal(table, read_table(tmp_path / "t.csv", "kind", id="key"))
    assert table.index[-1] == str(2**60 + 349)


def test_late_empty_rows_are_skipped_but_rows_of_gaps_are_not():
    assert len(read_table(io.StringIO(START + ",,,\n" + END + "NA,NA,NA,NA\n" + END))) == 601


def test_hints_apply_where_they_can():
    hints = Hints(
        classes={"a", "b"}, trained=Schema(("x",), columns=dict.fromkeys(["tag", "absent"], Column("identifier")))
    )
    with open_table(io.StringIO("TAG,x,kind\n7,1.5,a\n"), ReadOptions(columns=["x"]), hints) as table:
        (chunk,) = table
    assert table.target == "kind"
    assert chunk.reset_index().to_dict("records") == [{"tag": "7", "x": 1.5, "kind": "a"}]
