"""`fit` and `predict`, and the flags that all commands share, run in this process."""

import inspect
import io
import json
import logging
import shutil
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bayesnb
from bayesnb.cli import main
from bayesnb.core.datasets import load_builtin
from bayesnb.tables.formats import limits
from bayesnb.tables.options import ReadOptions

ORCHARD = Path(__file__).parents[1] / "samples" / "orchard.csv"
FIT = "fit orchard.csv --target variety -o model.nc"
PLUG_IN = f"{FIT} --method plug-in --smoothing 1"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BAYESNB_CACHE", "off")
    shutil.copy(ORCHARD, tmp_path)


def run(line, code=0, input=None):
    result = CliRunner().invoke(main, line, input=input)
    assert result.exit_code == code, result.output
    return result


def predictions(line, **options):
    return pd.read_csv(io.StringIO(run(line, **options).stdout), dtype={"prediction": str})


def flags_of(command):
    return {flag.name for flag in main.commands[command].params}


def test_every_setting_and_keyword_has_a_flag():
    for classifier in (bayesnb.PlugInClassifier, bayesnb.BayesianClassifier):
        assert set(classifier().get_params()) - {"absent_as_gaps"} <= flags_of("fit") & flags_of("compare")
    assert "absent_as_gaps" in flags_of("predict")
    keywords = {field.name for field in fields(ReadOptions)}
    assert keywords == set(inspect.signature(bayesnb.read_table).parameters) - {"source"}
    assert keywords <= flags_of("fit") & flags_of("compare")
    assert set(inspect.signature(classifier.predict_table).parameters) - {"self", "X"} <= flags_of("predict")


@pytest.mark.parametrize("command", ["", *main.commands])
def test_help_has_examples(command):
    assert f"  bayesnb {command}" in run(f"{command} --help").stdout.split("Examples:")[1]


def test_version():
    assert run("--version").stdout == f"bayesnb {bayesnb.__version__}\n"


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
def test_the_commands_give_what_the_library_gives():
    run(PLUG_IN)
    table = bayesnb.read_table(ORCHARD, "variety")
    model = bayesnb.PlugInClassifier(smoothing=1).fit(table.drop(columns="variety"), table["variety"])
    result = predictions("predict model.nc orchard.csv")
    assert list(result) == ["tree_id", *model.predict_table(table)]
    assert result["tree_id"].tolist() == pd.read_csv(ORCHARD)["tree_id"].tolist()
    np.testing.assert_allclose(result.filter(like="probability_"), model.predict_proba(table), rtol=1e-12)


def test_results_and_messages_are_kept_apart():
    result = run(PLUG_IN)
    assert "36 rows of 3 classes" in result.stdout
    for words in ("UTF-8, comma-separated", "Warning: Set aside as dates: 'picked'", "bernoulli: 'organic'"):
        assert words in result.stderr
        assert words not in result.stdout
    assert ".py" not in result.stderr


@pytest.mark.parametrize("line", [f"{PLUG_IN} --quiet --json", f"-q --json {PLUG_IN}"])
def test_quiet_json(line):
    result = run(line)
    facts = json.loads(result.stdout)
    assert result.stderr == ""
    assert facts["classes"] == {"Bramley": 12, "Cox": 12, "Gala": 12}
    assert any("tree_id" in warning for warning in facts["warnings"])


def test_settings_reach_the_model():
    run(f"{PLUG_IN} --covariance tied --family seeds=poisson --class-prior Gala=0.5,Cox=0.25,Bramley=0.25")
    model = bayesnb.load("model.nc")
    assert (model.covariance, model.families_["seeds"]) == ("tied", "poisson")
    np.testing.assert_allclose(model.class_weights_, [0.25, 0.25, 0.5])


def test_columns_are_chosen_by_lists_or_repeats():
    run(f"{PLUG_IN} --columns 'mass (g), seeds' --columns farm,organic --drop organic")
    assert list(bayesnb.load("model.nc").families_) == ["mass (g)", "seeds", "farm"]


def test_new_rows_are_read_as_the_model_was_trained():
    Path("train.csv").write_text("x,code,ok,kind\n1,01,true,a\n2,01,true,a\n1,1,false,b\n2,B7,false,b\n")
    run("fit train.csv --target kind --text code -o model.nc --method plug-in --smoothing 1")
    result = predictions("predict model.nc - --id tag", input="OK;tag;code;more;X\n;007;01;?;\n;008;1;?;\n")
    assert result["prediction"].tolist() == ["a", "b"]
    assert result["unseen"].tolist() == [0, 0]
    assert run("predict model.nc - --id tag", input="ok,tag,code,x\n,007,1,\n").stdout.split()[1][:4] == "007,"
    assert "line 2, column 'x'" in run("predict model.nc -", 2, input="ok,code,x\ntrue,1,tall\n").stderr
    assert "Did you mean 'cod'" in run("predict model.nc -", 2, input="ok,cod,x\ntrue,1,2\n").stderr


def test_identifiers_named_at_fit_are_copied_where_present():
    run("fit - --target y --id tag -o model.nc --method plug-in", input="tag,x,y\n5,1,a\n3,2,a\n8,7,b\n1,9,b\n")
    assert predictions("predict model.nc -", input="x,tag\n1,42\n")["tag"].tolist() == [42]
    assert predictions("predict model.nc -", input="x\n1\n").columns[0] == "prediction"


def test_true_and_false_may_be_categories_of_either_type():
    Path("train.csv").write_text("a,b,kind\ntrue,true,x\nfalse,false,y\nfalse,maybe,y\n")
    run("fit train.csv --target kind --family categorical -o model.nc --method plug-in --smoothing 1")
    assert predictions("predict model.nc -", input="a,b\ntrue,true\n")["unseen"].tolist() == [0]


def test_json_file_and_standard_output_agree():
    run(PLUG_IN)
    printed = run("predict model.nc orchard.csv").stdout
    assert run("predict model.nc orchard.csv -o out.csv").stdout == ""
    assert Path("out.csv").read_text() == printed
    records = pd.DataFrame(json.loads(run("predict model.nc orchard.csv --json").stdout))
    pd.testing.assert_frame_equal(records, pd.read_csv("out.csv", keep_default_na=False))


def test_decisions():
    run(PLUG_IN)
    Path("costs.csv").write_text(",Gala,Cox,Bramley\nCox,1,0,1\nGala,1,0,1\nBramley,1,0,1\n")
    assert set(predictions("predict model.nc orchard.csv --costs costs.csv")["prediction"]) == {"Cox"}
    assert set(predictions("predict model.nc orchard.csv --class-prior 0,0,1")["prediction"]) == {"Gala"}
    result = predictions("predict model.nc orchard.csv --threshold 0.9 --novelty 0")
    assert result["abstain"].equals(result.filter(like="probability_").max(axis=1) < 0.9)


def test_a_model_fitted_in_python_with_numbers_for_labels():
    X = pd.DataFrame({"x": [0.0, 1, 2, 5, 6, 7]})
    bayesnb.PlugInClassifier().fit(X, [1, 1, 1, 2, 2, 2]).save("model.nc")
    result = predictions("predict model.nc - --class-prior 1=0.9,2=0.1", input="x\n3.5\n")
    assert result["probability_1"][0] == pytest.approx(0.9)


def test_labels_that_are_formulas_stay_text():
    run("fit - --target y -o model.nc --method plug-in", input="x,y\n1,=1+1\n2,=1+1\n7,b\n9,b\n")
    assert predictions("predict model.nc -", input="x\n1\n")["prediction"][0] == "'=1+1"


def test_the_seed_decides_the_draws():
    results = []
    for seed in (1, 1, 2):
        run(f"fit iris -o model.nc --prior conjugate --draws 200 --seed {seed}")
        results.append(run("predict model.nc iris").stdout)
    assert results[0] == results[1] != results[2]
    assert "lower_setosa" in results[0]


def test_strict_turns_failed_diagnostics_into_code_3(monkeypatch):
    line = "fit iris -o model.nc --prior conjugate"
    run(f"{line} --strict")
    diagnosis = replace(bayesnb.load("model.nc").diagnose(), divergences=7, exact=False)
    monkeypatch.setattr(bayesnb.BayesianClassifier, "diagnose", lambda self: diagnosis)
    run(line)
    Path("model.nc").unlink()
    assert "diagnostics failed" in run(f"{line} --strict", 3).stderr
    assert run("predict model.nc iris --strict", 3).stdout == ""


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_streaming_gives_what_reading_whole_gives(suffix, monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.repeat(["a", "b", "late"], 300)
    frame = pd.DataFrame({"id": range(900), "x": rng.normal(size=900), "y": rng.normal(size=900) + (labels == "b")})
    frame = frame.assign(farm=rng.choice(["Hill", "Vale"], 900), kind=labels)
    getattr(frame, "to_parquet" if suffix == "parquet" else "to_csv")(f"rows.{suffix}", index=False)
    fit = f"fit rows.{suffix} --target kind --method plug-in -o model.nc"
    run(fit)
    whole = predictions(f"predict model.nc rows.{suffix}")

    monkeypatch.setattr(limits, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(inspect.getmodule(main.commands["fit"].callback), "MOST_HELD", 10_000)
    assert "--no-stream" in run(f"{fit} --family x=student_t,y=student_t", 2).stderr
    run(f"{fit} --family x=student_t,y=student_t --no-stream")
    monkeypatch.setattr(bayesnb.PlugInClassifier, "fit", None)
    assert "%|" in run(f"{fit} --progress").stderr
    pd.testing.assert_frame_equal(predictions(f"predict model.nc rows.{suffix}"), whole, rtol=1e-9)


def test_a_late_fault_leaves_the_old_predictions_whole(monkeypatch):
    run(PLUG_IN)
    header, rows = ORCHARD.read_text("utf-8").split("\n", 1)
    Path("new.csv").write_text(f"{header}\n{rows * 5}T,,heavy,,,,,\n", "utf-8")
    Path("out.csv").write_text("old")
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1000)
    assert "line 182, column 'Mass (g)'" in run("predict model.nc new.csv -o out.csv", 2).stderr
    assert Path("out.csv").read_text() == "old"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compare orchard.csv", "with --target. orchard.csv has 'tree_id', 'picked'"),
        ("compare irs", "Did you mean 'iris'"),
        ("compare orchad.csv --target variety", "Did you mean 'orchard.csv'"),
        ("compare orchard.csv --target varity", "Did you mean 'variety'"),
        ("compare iris -o orchard.csv", "it is a file"),
        ("fit orchard.csv --target width_cm -o model.nc", "continuous"),
        ("fit orchard.csv --target variety -o orchard.csv", "would replace the input"),
        ("fit absent.csv --target variety -o absent/model.nc", "Create its folder first"),
        ("fit iris -o -", "name a file"),
        (f"{FIT} --covariance ful", "'ful' is not one of"),
        (f"{FIT} --family gausian", "Did you mean 'gaussian'"),
        (f"{FIT} --family gaussian,poisson", "COLUMN=FAMILY"),
        (f"{FIT} --class-prior a=b", "LABEL=P"),
        (f"{FIT} --shrinkage 0.1", "--shrinkage is a setting of --method plug-in"),
        (f"{FIT} --draws 0", "draws"),
        (f"{PLUG_IN} --shrinkage 2", "between 0 and 1"),
        ("predict absent.nc orchard.csv", "absent.nc"),
        ("predict orchard.csv orchard.csv", "not a bayesnb model"),
    ],
)
def test_bad_input_is_one_message_and_code_2(line, words):
    result = run(line, 2)
    assert words in result.stderr
    assert result.stdout == ""
    assert [path.name for path in Path().iterdir()] == ["orchard.csv"]


@pytest.mark.parametrize(
    ("rows", "words"), [("", "no rows"), ("1,a\n2,a\n", "one class"), ("1,a\ninf,b\n", "infinite")]
)
def test_unusable_rows(rows, words):
    assert words in run("fit - --target y -o model.nc", 2, input="x,y\n" + rows).stderr


@pytest.mark.parametrize(("flag", "is_shown"), [("", True), ("--json", True), ("-q", False), ("--no-progress", False)])
def test_the_progress_that_a_fit_logs_reaches_a_pipe(flag, is_shown, monkeypatch):
    line, fit = "Sampling: 1,200 of 4,600 iterations.", bayesnb.PlugInClassifier.fit

    def slow_fit(self, **rows):
        logging.getLogger("bayesnb").info(line)
        return fit(self, **rows)

    monkeypatch.setattr(bayesnb.PlugInClassifier, "fit", slow_fit)
    result = run(f"{PLUG_IN} {flag}")
    assert result.stderr.splitlines().count(line) == is_shown
    assert line not in result.stdout


def test_a_fault_of_our_own_is_not_passed_off_as_bad_input(monkeypatch):
    monkeypatch.setattr(bayesnb.PlugInClassifier, "fit", lambda *arguments: 1 / 0)
    assert "BAYESNB_TRACEBACK" in run(PLUG_IN, 1).stderr


def test_a_repeated_warning_is_not_repeated_for_ever(monkeypatch):
    run(PLUG_IN)
    rows = "".join(f"150,7,5,true,farm {n}\n" for n in range(400))
    monkeypatch.setattr(limits, "BLOCK_BYTES", 500)
    said = run("predict model.nc -", input="mass (g),width_cm,seeds,organic,farm\n" + rows).stderr
    assert said.count("unseen in training") == 5
    assert "not shown" in said


def test_an_absent_column_is_gaps_on_the_flag_that_the_refusal_names():
    run(f"{PLUG_IN} --columns seeds,farm,organic")
    assert "--absent-as-gaps" in run("predict model.nc -", 2, input="seeds\n4\n").stderr
    absent = predictions("predict model.nc - --absent-as-gaps", input="seeds\n4\n")
    pd.testing.assert_frame_equal(absent, predictions("predict model.nc -", input="seeds,farm,organic\n4,,\n"))


def test_predict_says_when_the_rows_are_novel():
    run("fit iris -o model.nc --method plug-in")
    assert "novel" not in run("predict model.nc iris").stderr
    millimetres = (load_builtin("iris")[0].drop(columns="class") * 10).to_csv(index=False)
    assert "150 of 150 rows are novel" in run("predict model.nc -", input=millimetres).stderr


def test_every_field_of_a_prior_can_be_set():
    given = """--prior-field mean_rows=2,strength=none --prior-field 'centre={"seeds": 4}' --prior-field exact=True"""
    run(f"{FIT} --columns seeds --prior conjugate {given} --prior-field spread=3")
    assert bayesnb.load("model.nc").prior == bayesnb.Conjugate(mean_rows=2, centre={"seeds": 4}, spread=3)
    assert "Did you mean 'doubt'" in run(f"{FIT} --prior-field dout=1", 2).stderr
    assert "must be a positive number" in run(f"{FIT} --prior-field doubt=-1", 2).stderr
    assert "Give NAME=VALUE" in run(f"{FIT} --prior-field doubt", 2).stderr
    assert "--method bayesian" in run(f"{PLUG_IN} --prior-field doubt=1", 2).stderr


def test_the_three_questions_give_what_the_library_gives():
    run("fit iris -o model.nc --prior conjugate --draws 100")
    model, (rows, _) = bayesnb.load("model.nc"), load_builtin("iris")
    ranked = predictions("importance model.nc iris").set_index("feature")
    np.testing.assert_allclose(ranked, model.importance(rows, rows["class"]))
    assert ranked.index[0].startswith("petal")
    placed = predictions("discriminant-coordinates model.nc iris")
    np.testing.assert_allclose(placed[["coordinate_1", "coordinate_2"]], model.discriminant_coordinates(rows))
    worth = predictions("next-measurement model.nc - --absent-as-gaps", input="sepal length (cm)\n6.1\n").iloc[0]
    assert worth["measure_next"] == worth.drop("measure_next").astype(float).idxmax()
    assert worth["measure_next"].startswith("petal")
    assert np.isnan(worth["sepal length (cm)"])
    run("fit iris -o model.nc --method plug-in")
    assert "--method bayesian" in run("next-measurement model.nc iris", 2).stderr


def test_evidence_groups_and_coverage_reach_the_library():
    rows = load_builtin("iris")[0].assign(pot=np.arange(150) // 3)
    rows.to_csv("pots.csv", index=False)
    run("fit pots.csv --target class -o model.nc --prior conjugate --draws 100 --evidence pooled --groups pot")
    settings = {"prior": "conjugate", "draws": 100, "evidence": "pooled", "random_state": 0}
    model = bayesnb.BayesianClassifier(**settings).fit(rows.iloc[:, :4], rows["class"], groups=rows["pot"])
    pd.testing.assert_frame_equal(bayesnb.load("model.nc").evidence_weights_, model.evidence_weights_)
    result = predictions("predict model.nc pots.csv --coverage 0.99")
    np.testing.assert_array_equal(result.filter(like="in_set_"), model.predict_set(rows, 0.99))
    marginal = predictions("predict model.nc pots.csv --coverage 0.99 --marginal-sets --class-prior uniform")
    expected = model.predict_set(rows, 0.99, by_class=False, class_prior="uniform")
    np.testing.assert_array_equal(marginal.filter(like="in_set_"), expected)
    assert "versicolor | virginica" in set(result["prediction_set"])
    run("fit iris -o model.nc --method plug-in")
    assert "Fit a Bayesian classifier" in run("predict model.nc iris --coverage 0.9", 2).stderr


def test_unlabelled_rows_are_learned_from_on_request():
    rows = load_builtin("iris")[0]
    rows.assign(**{"class": rows["class"].where(rows.index % 10 == 0)}).to_csv("few.csv", index=False)
    line = "fit few.csv --target class -o model.nc --prior conjugate --draws 100"
    assert "Left out 135 rows" in run(line).stderr
    facts = json.loads(run(f"{line} --semi-supervised --json").stdout)
    assert facts["rows"] == 15
    assert facts["unlabelled_gain"] == bayesnb.load("model.nc").unlabelled_gain_ > 0
