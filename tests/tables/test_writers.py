"""Tables as pandas, R, Weka, Excel and Arrow write them: each reads back the same, or a message names the cause."""

import io
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayesnb import DataWarning, PlugInClassifier, read_table
from bayesnb.tables.formats import limits

pytestmark = pytest.mark.filterwarnings("error")

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize("target", ["kind", None])
@pytest.mark.parametrize("name", [".csv", "_single_quotes.csv", ".arff", "_r_table.txt", "_aligned.txt"])
def test_the_plants_give_scipys_probability(name, target):
    table, said = read((CASES / f"plants{name}").read_bytes(), target=target)
    assert not said or (name == "_r_table.txt" and "Set aside as identifiers" in said)
    assert len(table) == 24
    assert set(table["soil"]) == {"sand", "clay_loam" if "aligned" in name else "clay loam"}
    model = PlugInClassifier().fit(table.drop(columns="kind"), table["kind"])
    query = pd.DataFrame({"length": [5.5], "width": 2.8, "soil": "sand"})
    assert model.predict_proba(query)[0, 0] == pytest.approx(0.630888, abs=1e-6)


def test_rs_bare_na_is_a_missing_label():
    with pytest.warns(DataWarning, match="Left out 3 rows with no label"):
        assert set(read_table(CASES / "plants_r_missing_label.csv", "kind")["kind"]) == {"early", "late"}


def test_quotes_tell_the_word_na_from_a_gap():
    with pytest.warns(DataWarning, match="Left out 1 row "):
        table = read_table(io.StringIO('"area","kind"\n"NA","NA"\nNA,"EU"\n"EU",NA\n"EU","EU"\n'), "kind")
    assert table.fillna("gap").to_dict("list") == {"area": ["NA", "gap", "EU"], "kind": ["NA", "EU", "EU"]}


@pytest.mark.parametrize("rows", ['1,"a, b"\n2,"c, d"\n3,NA\n', "1,0\n2,1\n3,NA\n", '1,"a"\n2,b\n3,NA\n'])
def test_na_stays_a_class_unless_the_quotes_are_needless(rows):
    with pytest.warns(DataWarning, match="--unlabelled NA"):
        assert read_table(io.StringIO('"x","kind"\n' + rows), "kind")["kind"].iloc[-1] == "NA"


@pytest.mark.parametrize("target", [None, "0"])
def test_a_first_line_of_data_gets_a_warning(target):
    with pytest.warns(DataWarning, match="Line 1 .* looks like data.*--header-line 0"):
        read_table(CASES / "plants_no_header.csv", target)
    assert len(read_table(CASES / "plants_no_header.csv", "column_3", header_line=0)) == 24


def test_years_are_names_when_something_confirms_it():
    content = "2019,2020,kind\n1.5,2.5,a\n3.5,4.5,b\n"
    for confirming in ({"target": "kind"}, {"header_line": 1}):
        assert list(read_table(io.StringIO(content), **confirming)) == ["2019", "2020", "kind"]


WORDS = ["sand", "clay loam", "été", "a,b", "c;d", 'say "hi" now', "it's", "50% off", "Nil", "C:\\data"]


def random_table(rng):
    rows = int(rng.integers(8, 150))
    makers = [
        lambda: np.round(rng.normal(size=rows) * 10.0 ** rng.integers(0, 4), 4) + 0.0625,
        lambda: rng.integers(-50, 5000, rows).astype(float),
        lambda: rng.choice(rng.choice(WORDS, 3), rows).tolist(),
    ]
    names = rng.choice(["mass", "größe", "body length", "x.1", "V2"], rng.integers(1, 5), replace=False).tolist()
    table = pd.DataFrame({name: makers[rng.integers(3)]() for name in names})
    table = table.mask((rng.random(table.shape) < rng.choice([0, 0.1])) & (table.index > 1)[:, None])
    table["kind"] = np.resize(rng.choice(WORDS, 2, replace=False), rows).tolist()
    return table


def lines(table, header, text, gap, delimiter):
    def cell(value):
        return gap if pd.isna(value) else text(value) if isinstance(value, str) else f"{value:.12g}"

    return [delimiter.join(map(cell, row)) for row in [table.columns] * header + table.to_numpy().tolist()]


def weka_word(word):
    return "'" + re.sub(r"""['"%\\]""", r"\\\g<0>", word) + "'" if re.search(r"""['"%\\ ,]""", word) else word


def pandas_csv(table, header, rng):
    style = {"sep": rng.choice(list(",;\t")), "quoting": int(rng.integers(3)), "index": header and rng.random() < 0.3}
    return table.to_csv(header=header, **style)


def r_csv(table, header, rng):
    return "\n".join(lines(table, header, lambda word: '"' + word.replace('"', '""') + '"', "NA", ","))


def r_table(table, header, rng):
    mark = rng.choice([" ", "\t"])
    rows = lines(table, header, lambda word: '"' + word.replace('"', '\\"') + '"', "NA", mark)
    return "\n".join(f'"{i}"{mark}' * (header and i > 0) + row for i, row in enumerate(rows))


def aligned(table, header, rng):
    rows = [row.split("\0") for row in lines(table, header, str, "NA", "\0")]
    width = 2 + max(len(cell) for row in rows for cell in row)
    if rng.random() < 0.5:
        return "\n".join("".join(cell.ljust(width) for cell in row) for row in rows)
    return "\n".join("".join(cell + "\t" * (width // 8 + 1 - len(cell) // 8) for cell in row).strip() for row in rows)


def weka_csv(table, header, rng):
    return "\n".join(lines(table, header, weka_word, "?", ","))


def weka_arff(table, header, rng):
    def declared(column):
        levels = "{" + ",".join(weka_word(str(word)) for word in column.dropna().unique()) + "}"
        return "numeric" if column.dtype == float else rng.choice(["string", levels])

    attributes = [f"@attribute {weka_word(name)} {declared(table[name])}" for name in table]
    return "\n".join(["@relation t", *attributes, "@data", *lines(table, False, weka_word, "?", ",")])


def excel(table, header, rng):
    book = openpyxl.Workbook()
    for row in [list(table)] * header + table.astype(object).where(table.notna(), None).to_numpy().tolist():
        book.active.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def arrow(table, header, rng):
    return table.astype({"kind": rng.choice(["category", "object"])}).to_parquet(row_group_size=50)


WRITERS = [pandas_csv, r_csv, r_table, aligned, weka_csv, weka_arff, excel, arrow]


def read(content, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            table = read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)
        except ValueError as error:
            return None, " ".join([*(str(warning.message) for warning in caught), str(error)])
    return table, " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("writer", WRITERS)
def test_random_tables_read_back(writer, monkeypatch):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        monkeypatch.setattr(limits, "BLOCK_BYTES", int(rng.choice([701, 10**6])))
        table = random_table(rng)
        found, said = read(writer(table, True, rng), target=rng.choice(["kind", None]))
        assert found is not None, (seed, said)
        assert_frame_equal(found, table, rtol=1e-11, obj=f"seed {seed}")
        assert "looks like data" not in said
        if writer not in (weka_arff, arrow):  # These always name their columns.
            content = writer(table, False, rng)
            assert "--header-line 0" in read(content)[1], seed
            found, said = read(content, header_line=0)
            assert found is not None, (seed, said)
            assert_frame_equal(found.set_axis(table.columns, axis=1), table, rtol=1e-11, obj=f"seed {seed}")


FUZZ = """
import io, pickle, resource, sys, warnings
import numpy as np
from bayesnb import InputError, read_table

warnings.simplefilter("ignore")
samples, rng = pickle.load(sys.stdin.buffer), np.random.default_rng(0)
pieces = [*(bytes([byte]) for byte in b",;\\t |'\\"\\\\\\n\\r{}%@?\\0\\x1a\\xff\\xc3"), *b"NA 1,5 @data sep=".split()]
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for trial in range(int(sys.argv[1])):
    content = bytearray(samples[trial % len(samples)][: rng.choice([30, 300, 10**6])])
    for _ in range(rng.integers(1, 6)):
        place, piece = rng.integers(len(content) + 1), pieces[rng.integers(len(pieces))]
        content[place : place + rng.choice([0, 1, 20])] = piece * rng.choice([1, 1, 2, 3000])
    options = [{}, {"target": "kind"}, {"header_line": 0}, {"ragged": "pad"}, {"numeric": "mass"}][rng.integers(5)]
    try:
        read_table(io.BytesIO(content), **options)
    except InputError:
        pass
    except BaseException:
        print(trial, options, bytes(content[:300]), file=sys.stderr)
        raise
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's caps on memory and processor time")
@pytest.mark.parametrize("trials", [150, pytest.param(1000, marks=pytest.mark.slow)])
def test_mangled_files_end_in_a_table_or_a_message(trials, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Each thread's buffers count towards the cap.
    rng = np.random.default_rng(0)
    written = [writer(random_table(rng), True, rng) for writer in WRITERS * 3]
    samples = [content.encode() if isinstance(content, str) else content for content in written]
    run = subprocess.run([sys.executable, "-c", FUZZ, str(trials)], input=pickle.dumps(samples), capture_output=True)
    assert run.returncode == 0, run.stderr.decode()[-3000:]
