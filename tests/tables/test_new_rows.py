"""A model reads new rows as it read its training rows, whatever holds them."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnb
from bayesnb import BayesianClassifier, InputError, PlugInClassifier, read_table
from bayesnb.estimator.classifier import fitted
from bayesnb.tables.formats import limits

CASES = Path(__file__).parents[1] / "cases"
FIT = "--target y -o model.nc --method plug-in --smoothing 1"


def mixed_table(rng, mark="."):
    """Columns of every kind. The amounts that are text have this decimal ``mark``."""
    rows = int(rng.integers(40, 80))
    y = np.arange(rows) % 2

    def written(values, pattern):
        return [pattern.format(value).translate(str.maketrans(".,", mark + ".,".replace(mark, ""))) for value in values]

    def with_gaps(values):
        return pd.Series(values).mask(rng.random(rows) < 0.1)

    columns = {
        "length": with_gaps(np.round(rng.normal(3 + y, 0.5), 3)),
        "count": rng.poisson(4 + 2 * y),
        "price": with_gaps(written(rng.gamma(3, 400 + 300 * y), "{:,.2f} €")),
        "mass": written(rng.normal(600 + 50 * y, 60), "{:.1f} g"),
        "lead": ["<" + written([0.5], "{}")[0], *written(rng.uniform(0.6, 4, rows - 1), "{:.2f}")],
        "smoker": rng.random(rows) < 0.3 + 0.4 * y,
        "fever": np.where(rng.random(rows) < 0.3 + 0.4 * y, "x", None),
        "farm": with_gaps(rng.choice(["Hill", "Vale", "Côte"], rows)),
        "note": [" ".join(rng.choice(["red", "ripe", "soft", "small", "sweet", "late"], 5)) for _ in y],
        "picked": pd.date_range("2024-01-10", periods=rows),
        "lap": [f"1:{minutes:02}:30" for minutes in rng.integers(10, 40, rows) + 10 * y],
        "patient_id": 100 + np.arange(rows) // 2,
    }
    names = ["length", *rng.permutation(list(columns)[1:])[: rng.integers(6, 12)].tolist()]
    return pd.DataFrame({name: columns[name] for name in names}).assign(y=np.array(["a", "b"])[y])


def kinds(model):
    schema = fitted(model).layout.schema
    return {name: (schema.kind(name), schema[name].unit) for name in schema.features}, schema.group


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_a_table_gives_one_model_in_every_form_and_each_row_predicts_alone(run, said, seed):
    table, continental = (mixed_table(np.random.default_rng(seed), mark) for mark in ".,")
    X = table.drop(columns="y")
    model = PlugInClassifier(smoothing=1).fit(X, table["y"])
    expected = model.predict_proba(X)
    table.to_csv("point.csv", index=False)
    continental.to_csv("comma.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    continental.to_excel("book.xlsx", index=False)
    table.to_parquet("table.parquet")
    files = ["point.csv", "comma.csv", "book.xlsx", "table.parquet"]
    for training in files:
        run(f"fit {training} {FIT}")
        loaded = bayesnb.load("model.nc")
        assert kinds(loaded) == kinds(model)
        assert_allclose(loaded.predict_proba(X), expected, atol=1e-9)
        assert_allclose(run(f"predict model.nc {files[seed]}").probabilities, expected, atol=1e-9)
        if training.endswith("csv"):
            header, *lines = Path(training).read_text("utf-8").splitlines()
            for row in range(seed, len(lines), 15):
                alone = run("predict model.nc -", input=f"{header}\n{lines[row]}\n")
                assert_allclose(alone.probabilities[0], expected[row], atol=1e-9)
    assert_allclose([model.predict_proba(X[row : row + 1])[0] for row in range(len(X))], expected, atol=1e-9)


def test_the_decimal_mark_is_remembered_unless_a_file_plainly_has_the_other(run):
    run(f"fit - {FIT}", input="x;z;y\n1,5;1;a\n2,5;2,5;a\n900,5;3;a\n1800;2;b\n1900,5;1,5;b\n2100;3;b\n")
    small, large = run("predict model.nc -", input="x,z\n1.85,2\n1850,2\n").probabilities
    assert_allclose(run("predict model.nc -", input="x;z\n1.850;2\n1,850;2\n").probabilities, [large, small])
    assert_allclose(run("predict model.nc -", input="x;z\n1.850;2.0\n").probabilities, [small])
    assert_allclose(run("predict model.nc - --decimal point", input="x;z\n1.850;2\n").probabilities, [small])


def test_a_gap_code_is_remembered(run, said):
    path = CASES / "soil_gap_code.csv"
    run(f"fit {path} --target soil -o model.nc --method plug-in --missing -999")
    blank = run("predict model.nc -", input="ph,nitrate\n6.1,\n").probabilities
    for code in ("-999", "-999.0", "-9.99e2"):
        assert_allclose(run("predict model.nc -", input=f"ph,nitrate\n6.1,{code}\n").probabilities, blank)
    rows = read_table(path, "soil", missing=-999)
    for model in (bayesnb.load("model.nc"), PlugInClassifier().fit(rows.drop(columns="soil"), rows["soil"])):
        assert_allclose(model.predict_proba(pd.DataFrame({"ph": [6.1], "nitrate": -999})), blank)
        assert_allclose(model.predict_proba(np.array([[6.1, -999]])), blank)


def test_the_unit_is_remembered():
    model = PlugInClassifier().fit(pd.DataFrame({"mass": ["600 g", "650 g", "900 g", "990 g"]}), list("aabb"))
    assert_allclose(*model.predict_proba(pd.DataFrame({"mass": ["750 g", 750]})))
    with pytest.raises(InputError, match="'1 kg' is in 'kg', and the column in 'g'"):
        model.predict(pd.DataFrame({"mass": ["1 kg"]}))


def test_bare_numbers_may_gain_only_the_unit_in_their_name():
    model = PlugInClassifier().fit(pd.DataFrame({"mass (g)": [600, 650, 900, 990]}), list("aabb"))
    assert_allclose(*model.predict_proba(pd.DataFrame({"mass (g)": ["750 g", 750]})))
    with pytest.raises(InputError, match="'1 kg' is in 'kg'"):
        model.predict(pd.DataFrame({"mass (g)": ["1 kg"]}))


def test_a_category_is_known_in_another_letter_case(said):
    model = PlugInClassifier(smoothing=1).fit(pd.DataFrame({"farm": ["d'Or", "d'Or", "Vale", "Vale"]}), list("aabb"))
    new = pd.DataFrame({"farm": ["D’OR", "vale ", None]}, index=[5, 5, 3])
    assert_allclose(model.predict_proba(new)[:, 0], [0.75, 0.25, 0.5])
    assert not said()


def test_a_category_that_is_spelt_like_a_gap_is_remembered(run):
    PlugInClassifier(smoothing=1).fit(pd.DataFrame({"area": ["NA", "NA", "EU", "EU"]}), list("aabb")).save("model.nc")
    assert_allclose(run("predict model.nc -", input="area,tag\nNA,1\n,2\n").probabilities[:, 0], [0.75, 0.5])


def test_the_column_of_groups_is_remembered(run):
    Path("rows.csv").write_text("ward,x,y\n" + "".join(f"{n % 4},{n * n / 7},{n % 3}\n" for n in range(20)))
    run(f"fit rows.csv {FIT} --groups ward")
    assert kinds(bayesnb.load("model.nc")) == ({"x": ("measurement", "")}, "ward")
    assert run("predict model.nc rows.csv").stdout.startswith("ward,")


def test_groups_reach_the_folds_of_a_fit_from_a_file_and_a_frame(run, said):
    rows = pd.read_csv(CASES / "five_visits.csv")
    X, y = rows.drop(columns="y"), rows["y"]
    model = BayesianClassifier(prior="conjugate", draws=20, random_state=0)
    expected = model.fit(X[["a", "b"]], y, groups=X["patient_id"])._seen.summary.sample.group
    assert len(set(expected)) == 40
    assert np.array_equal(model.fit(X, y)._seen.summary.sample.group, expected)
    assert len(set(model.fit(X, y, groups=False)._seen.summary.sample.group)) == 1
    line = f"fit {CASES / 'five_visits.csv'} --target y -o model.nc --prior conjugate --draws 20"
    assert "as 40 groups" in run(line).stderr
    assert "as 40 groups" not in run(f"{line} --groups none").stderr
    assert kinds(bayesnb.load("model.nc"))[1] is None


@pytest.fixture(scope="module")
def clinic():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    X = pd.DataFrame({"x": rng.normal(y), "z": rng.normal(y), "ward": rng.choice(["A", "B"], 100)})
    return X.assign(fever=np.where(rng.random(100) < 0.2 + 0.6 * y, "x", None)), y


@pytest.mark.parametrize("absent", ["z", "ward", "fever"])
def test_an_absent_column_is_no_evidence(clinic, said, absent):
    X, y = clinic
    model, rest = PlugInClassifier(covariance="diagonal").fit(X, y), X.drop(columns=absent)
    with pytest.raises(InputError, match=rf"'{absent}'.*set_params\(absent_as_gaps=True\)"):
        model.predict(rest)
    without = PlugInClassifier(covariance="diagonal").fit(rest, y)
    assert_allclose(model.set_params(absent_as_gaps=True).predict_proba(rest), without.predict_proba(rest))
    table = fitted(model).table(rest)
    assert table.unasked.tolist() == [[name == absent for name in table.names]] * len(X)
    assert not said()


def test_far_more_blanks_than_in_training_get_one_warning(clinic, run, said, monkeypatch):
    X, y = clinic
    model = PlugInClassifier().fit(X, y)
    model.predict(X[:1].assign(z=np.nan))
    model.predict(X.assign(z=X["z"].mask(X.index < 6), fever=None))
    assert not said()
    model.predict(X.assign(z=np.nan))
    assert "'z' has far more blank cells than in training (100% against 0%" in said()
    model.save("model.nc")
    monkeypatch.setattr(limits, "BLOCK_BYTES", 500)
    rows = pd.concat([X.assign(z=X["z"].mask(X.index % 7 < 4))] * 4).to_csv(index=False)
    assert run("predict model.nc -", input=rows).stderr.count("far more blank") == 1
    lacking = X.drop(columns="z").to_csv(index=False)
    assert "far more blank" not in run("predict model.nc - --absent-as-gaps", input=lacking).stderr


def test_a_frame_that_was_read_can_be_written_and_changed(said):
    X = read_table(io.StringIO("mass;code\n" + "".join(f"{n},5 g;{n % 3}\n" for n in range(20))))
    assert json.dumps(pd.read_parquet(io.BytesIO(X.to_parquet())).attrs)
    changed = X.assign(code=X["code"].astype("category"), half=X["mass"] ** 2)
    families = PlugInClassifier().fit(changed, np.arange(20) % 2).families_
    assert families == {"mass": "gaussian", "code": "categorical", "half": "gaussian"}
