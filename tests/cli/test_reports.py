"""`compare`, `report` and `demo`, and whole journeys on files that nobody has cleaned."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bayesnb
from bayesnb.cli import main

ORCHARD = Path(__file__).parents[1] / "samples" / "orchard.csv"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BAYESNB_CACHE", "off")


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == code, result.output
    return result


def summary(folder="bayesnb-report"):
    assert "<html" in Path(folder, "report.html").read_text("utf-8")
    return json.loads(Path(folder, "summary.json").read_text("utf-8"))


@pytest.mark.slow
def test_compare_writes_what_it_prints():
    design = ["--cv", "2", "--groups", "picked", "--prior", "conjugate", "--draws", "250"]
    printed = run("compare", ORCHARD, "--target", "variety", *design, "--json", "-o", "a/b").stdout
    assert json.loads(printed) == summary("a/b")
    assert (summary("a/b")["folds"], summary("a/b")["settings"]["grouped"]) == (2, True)


def test_report_finds_the_labels_by_their_values():
    rows = pd.DataFrame({"x": np.arange(20) / 3, "kind": [1] * 10 + [2] * 10})
    bayesnb.PlugInClassifier().fit(rows[["x"]], rows["kind"]).save("model.nc")
    rows.to_csv("rows.csv", index=False)
    result = run("report", "model.nc", "rows.csv")
    assert "The labels are in 'kind'" in result.stderr
    assert result.stdout.splitlines() == [*summary()["verdict"][:4], summary()["verdict"][-1]]
    assert summary()["scores"]["accuracy"] == 1

    rows.assign(guess=1).to_csv("rows.csv", index=False)
    assert "'kind', 'guess' could hold the labels" in run("report", "model.nc", "rows.csv", code=2).stderr
    rows[["x"]].to_csv("rows.csv", index=False)
    assert "nothing is scored" in run("report", "model.nc", "rows.csv").stderr
    assert summary()["scores"] is None


@pytest.mark.parametrize(
    ("classes", "written"), [((0, 1), "0.0 1.0"), ((0.0, 1.0), "0 1"), ((False, True), "FALSE TRUE")]
)
def test_report_matches_labels_however_they_are_spelt_and_keeps_unlabelled_rows(classes, written):
    x = np.r_[np.arange(10), np.arange(10) + 30.5]
    bayesnb.PlugInClassifier().fit(pd.DataFrame({"x": x}), np.repeat(classes, 10)).save("model.nc")
    pd.DataFrame({"x": [*x + 0.1, 900], "kind": [*np.repeat(written.split(), 10), None]}).to_csv(
        "rows.csv", index=False
    )
    run("report", "model.nc", "rows.csv", "--positive", written.split()[0])
    assert (summary()["scores"]["accuracy"], summary()["positive"]) == (1, classes[0])
    assert summary()["novel_rows"] == {"count": 1, "of": 21}
    assert "Predicting kind in rows.csv" in Path("bayesnb-report/report.html").read_text("utf-8")


def test_report_holds_out_the_groups_of_the_fit_and_takes_a_clinicians_flags():
    rng, patient = np.random.default_rng(0), np.arange(30).repeat(4)
    rows = pd.DataFrame(rng.normal(size=(30, 8))[patient] + 0.05 * rng.normal(size=(120, 8))).add_prefix("x")
    rows.assign(bed=patient, ward=patient // 15, ill=rng.permutation(30)[patient] % 2).to_csv("rows.csv", index=False)
    run("fit", "rows.csv", "--target", "ill", "--groups", "bed", "--drop", "ward", "--prior", "conjugate", "-o", "m.nc")
    run(
        "report", "m.nc", "rows.csv", "--target", "ill", "--by", "ward", "--cutoff", "0.3", "--class-prior", "0=.5,1=.5"
    )
    found = summary()
    assert (found["use"], found["scored_on"], found["data"]["groups"]) == ("no", "held-out rows", 30)
    assert [(each["subgroup"], each["rows"]) for each in found["subgroups"]] == [("0", 60), ("1", 60)]
    assert "reached 0.3" in found["methods"]
    assert "fixed at 0.5 for '0'" in found["methods"]
    assert "not causal" in Path("bayesnb-report/report.html").read_text("utf-8")


def test_a_report_never_replaces_its_input():
    Path("export").mkdir()
    Path("export/scores.csv").write_bytes(ORCHARD.read_bytes())
    line = ["compare", "export/scores.csv", "--target", "variety", "--export", "-o", "."]
    assert "would replace the input" in run(*line, code=2).stderr


@pytest.mark.slow
def test_strict_still_writes_the_report_of_a_failed_run():
    run("fit", "three-classes", "--prior", "independent", "--draws", "20", "-o", "model.nc", "--strict", code=3)
    run("report", "model.nc", "three-classes", "--strict", "--export", code=3)
    assert summary()["ok"] is False
    assert {path.suffix for path in Path("bayesnb-report/export").rglob("*.*")} == {
        ".csv",
        ".tex",
        ".svg",
        ".pdf",
        ".txt",
        ".nc",
    }


@pytest.mark.slow
def test_demo():
    assert "likelihood" in run("demo", "--strict").stdout
    assert summary("bayesnb-demo")["data"]["rows"] == 320


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "target", "rows"), [("penguins_raw.csv", "Species", 344), ("sms_spam.tsv", "label", 5574)]
)
def test_raw_files_go_through_every_command(shared, file, target, rows):
    data = shared / "data" / file
    run("fit", data, "--target", target, "-o", "model.nc", "--strict")
    run("predict", "model.nc", data, "-o", "out.csv")
    truth = pd.read_csv(data, **({"sep": "\t", "quoting": 3} if file.endswith("tsv") else {}))[target]
    assert len(truth) == rows
    assert (pd.read_csv("out.csv")["prediction"] == truth).mean() > 0.98
    run("report", "model.nc", data, "-o", "check")
    assert summary("check")["data"]["training_rows"] is True
    run("compare", data, "--target", target, "--prior", "conjugate", "--covariance", "diagonal")  # Quick: no NUTS.
    assert summary()["data"]["rows"] == rows
    assert summary()["scores"]["Bayesian"]["accuracy"] > 0.97
