"""A study from end to end: its scores, its folder, its refusals, its page and its command."""

import json
import logging

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from joblib.externals.loky import get_reusable_executor
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

import bayesnb
from bayesnb import DataWarning, InputError
from bayesnb.cli import main
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.splits import NestedSplits

QUICK = {"prior": "conjugate", "chains": 1, "draws": 400, "repeats": 2}
IRIS = load_iris(return_X_y=True)
pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


class Counted(ClassifierMixin, BaseEstimator):
    """Naive Bayes, which counts its fits and is interrupted at the ``last``."""

    fits, last = 0, None

    def fit(self, X, y):
        Counted.fits += 1
        if Counted.fits == Counted.last:
            raise KeyboardInterrupt
        self.model_ = GaussianNB().fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


@pytest.fixture(autouse=True)
def _no_fits_yet():
    Counted.fits, Counted.last = 0, None


@pytest.fixture(scope="module")
def iris():
    return bayesnb.study({"iris": IRIS}, sizes=[9, 60], classifiers={"naive": GaussianNB()}, **QUICK)


def test_scores_are_scikit_learns_on_the_same_splits(iris):
    X, y = IRIS
    splits = NestedSplits.repeated(Dataset.for_training(X, y), 2).at(60)
    expected = [
        log_loss(y[test], GaussianNB().fit(X[train], y[train]).predict_proba(X[test])) for train, test in splits
    ]
    losses = iris.scores.query("rows == 60").pivot(index="repeat", columns="classifier", values="log_loss")
    np.testing.assert_allclose(losses["naive"], expected)
    ratio = iris.differences.set_index(["rows", "classifier", "rival"]).loc[(60, "Bayesian", "naive"), "ratio"]
    assert ratio == pytest.approx(losses["Bayesian"].mean() / np.mean(expected))
    assert iris.data.loc[0, "parameters"] == 2 + 3 * (4 + 10)


def test_a_plug_in_fit_that_does_not_exist_is_counted_apart(iris):
    failed = iris.scores.query("rows == 9 and classifier == 'plug-in'")
    assert np.isinf(failed["log_loss"]).all()
    assert failed["failure"].str.contains("singular").all()
    unfitted = iris.differences.query("rows == 9 and rival == 'plug-in'")
    assert unfitted["ratio"].isna().all()
    assert unfitted["tables"].tolist() == [0, 0, 0]
    assert "at 1 more, one of the two could not be fitted" in iris.verdict[0]
    assert "regularised" in iris.verdict[0]
    assert "plug-in in 2 of 4 fits" in iris.verdict[-1]
    assert iris.forecast["rows"].tolist() == [300, 600, 1500]


def test_a_study_that_fits_nothing_is_refused(monkeypatch):
    with pytest.raises(InputError, match=r"could not be fitted at any size.*Jeffreys"):
        bayesnb.study({"iris": IRIS}, sizes=[9], repeats=2, prior="jeffreys")
    monkeypatch.setattr("bayesnb.core.limits.BAYESIAN_CLASSES", 2)
    with pytest.raises(InputError, match=r"^The target has 3 classes"):
        bayesnb.study({"iris": IRIS}, sizes=[30], **QUICK)


def test_a_study_with_no_plug_in_fit_has_a_page(tmp_path):
    found = bayesnb.study({"a": IRIS, "b": (IRIS[0][::-1], IRIS[1])}, sizes=[9], **QUICK)
    assert found.verdict[0].startswith("The posterior cannot be compared with the plug-in fit")
    found.export(found.write(tmp_path) / "export")
    assert "nan" not in (tmp_path / "report.html").read_text("utf-8").split("<main")[1].split("base64")[0]


def test_a_stopped_run_resumes_and_nothing_stale_is_used(tmp_path, iris):
    def run(table=IRIS, **changes):
        Counted.fits = 0
        with joblib.parallel_config(n_jobs=1):
            settings = QUICK | {"sizes": [9, 60], "classifiers": {"naive": Counted()}, "folder": tmp_path} | changes
            return bayesnb.study({"iris": table}, **settings).scores

    Counted.last = 3
    with pytest.raises(KeyboardInterrupt):
        run()
    with (tmp_path / "fits.jsonl").open("a") as file:
        file.write('\n{"cut short')
    Counted.last = None
    pd.testing.assert_frame_equal(run(), iris.scores)
    assert Counted.fits == 2

    before = run(sizes=[9]).set_index("classifier")["log_loss"]
    after = run(sizes=[9], covariance="diagonal").set_index("classifier")["log_loss"]
    assert Counted.fits == 0
    assert (before["Bayesian"] != after["Bayesian"]).all()
    run((IRIS[0] + np.eye(150, 4), IRIS[1]), sizes=[9])
    assert Counted.fits == 2


def test_a_column_that_becomes_the_groups_is_not_scored_from_the_folder(tmp_path):
    """The cells and the folds stay the same. Only the schema says that the column is no longer a feature."""
    ward = np.arange(100) // 5
    X = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=100), "ward": ward + 1000.0 * (ward % 2)})

    def loss(groups):
        scores = bayesnb.study({"t": (X, ward % 2, groups)}, sizes=[60], folder=tmp_path, **QUICK).scores
        return scores.query("classifier == 'Bayesian'")["log_loss"].mean()

    assert loss(X["ward"].to_numpy()) < 0.05
    assert loss("ward") == pytest.approx(np.log(2), abs=0.15)


def test_a_backend_that_cannot_stream_its_results_gives_the_same_scores(iris):
    class AllAtOnce(joblib.parallel.ThreadingBackend):
        supports_return_generator = False

    with joblib.parallel_config(AllAtOnce(), n_jobs=2):
        found = bayesnb.study({"iris": IRIS}, sizes=[9, 60], classifiers={"naive": GaussianNB()}, **QUICK)
    pd.testing.assert_frame_equal(found.scores, iris.scores)


@pytest.mark.slow
def test_the_multiprocessing_backend_gives_the_same_scores(iris, request):
    request.addfinalizer(lambda: get_reusable_executor(reuse=True).shutdown())  # joblib keeps its workers for later.
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        found = bayesnb.study({"iris": IRIS}, sizes=[9, 60], classifiers={"naive": GaussianNB()}, **QUICK)
    pd.testing.assert_frame_equal(found.scores, iris.scores)


def test_the_log_has_the_studys_progress_and_not_that_of_each_fit(caplog):
    class Talkative(GaussianNB):
        def fit(self, X, y):
            logging.getLogger("bayesnb").info("Weighing the evidence.")
            return super().fit(X, y)

    with caplog.at_level(logging.INFO, "bayesnb"):
        bayesnb.study({"iris": IRIS}, sizes=[9], classifiers=[Talkative()], **QUICK)
        Talkative().fit(*IRIS)
    assert {message.split()[0] for message in caplog.messages[:-1]} == {"Finished"}
    assert caplog.messages[-1] == "Weighing the evidence."


def test_patients_with_random_labels_teach_nothing():
    rng, patient = np.random.default_rng(0), np.arange(160) // 4
    X = rng.normal(size=(40, 12))[patient] + 0.05 * rng.normal(size=(160, 12))
    y = rng.permutation(40)[patient] % 2
    tables = {"leaky": (X, y), "grouped": (X, y, patient)}
    scores = bayesnb.study(tables, sizes=[120], **QUICK).scores
    accuracy = scores.query("classifier == 'Bayesian'").groupby("table")["accuracy"].mean()
    assert accuracy["grouped"] < 0.7 < 0.85 < accuracy["leaky"]


@pytest.mark.parametrize(
    ("second", "settings", "message"),
    [
        ((IRIS[0], np.zeros(150)), {}, "Table 'b': y has one class"),
        ((np.where(np.eye(150, 4), np.inf, IRIS[0]), IRIS[1]), {}, "Table 'b': .*infinite"),
        (IRIS[0], {}, r"Table 'b' must be \(X, y\)"),
        ((IRIS[0][::5], IRIS[1][::5]), {"sizes": [100]}, "Table 'b' can train on 6 to 24 rows"),
        (IRIS, {"sizes": [0.5]}, "number of training rows"),
        (IRIS, {"repeats": 1}, "repeats must be a whole number, 2 or more"),
    ],
)
def test_what_cannot_be_studied_is_named_before_any_fit(second, settings, message):
    with pytest.raises(InputError, match=message):
        bayesnb.study({"a": IRIS, "b": second}, classifiers=[Counted()], **QUICK | settings)
    assert not Counted.fits


def test_a_size_that_no_table_reaches_is_said():
    with pytest.warns(DataWarning, match="No table can train on 500 rows"):
        assert set(bayesnb.study({"iris": IRIS}, sizes=[9, 500], **QUICK).scores["rows"]) == {9}


@pytest.mark.slow
def test_the_command_reads_files_with_their_own_labels_and_exports_everything(tmp_path, monkeypatch):
    import xarray as xr

    monkeypatch.chdir(tmp_path)
    X, y = load_iris(return_X_y=True, as_frame=True)
    X.assign(species=y).to_csv("a_$b&c$.csv", index=False)
    X.assign(species=y % 2, wide=X.iloc[:, 1] > 3).drop(columns=X.columns[1]).to_csv("sepals.csv", index=False)
    command = "study a_$b&c$.csv sepals.csv --sizes 20 --repeats 2 --prior conjugate --target species --export --json"
    assert "--target sepals.csv=species" in CliRunner().invoke(main, f"{command} --target wide").stderr

    summary = json.loads(CliRunner().invoke(main, f"{command} --target sepals.csv=wide").stdout)
    assert [(each["table"], each["classes"]) for each in summary["data"]] == [("a_$b&c$", 3), ("sepals", 2)]
    assert all(
        each["better"] + each["equivalent"] + each["worse"] == pytest.approx(1) for each in summary["differences"]
    )
    folder = tmp_path / "bayesnb-study"
    assert "a_$b&amp;c$" in (folder / "report.html").read_text()
    assert r"a\_\$b\&c\$" in (folder / "export" / "forecast.tex").read_text()
    assert "a_$b&amp;c$" in (folder / "export" / "forest_plug_in.svg").read_text()
    draws = xr.open_datatree(folder / "export" / "arviz.nc", engine="h5netcdf")["posterior"]["log_ratio"]
    medians = np.exp(draws.median(["chain", "draw"]))
    combined = [each for each in summary["differences"] if each["tables"] == 2]  # Plug-in fits fail on one table.
    np.testing.assert_allclose(medians, [each["ratio"] for each in combined])
