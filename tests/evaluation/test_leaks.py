"""Tables whose scores would flatter: repeated individuals with random labels, and columns that give the label away."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.datasets import load_iris

from bayesnb import BayesianClassifier, DataWarning, PlugInClassifier, assess, compare, load, read_table
from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.estimator.classifier import fitted
from bayesnb.evaluation.dataset import Dataset
from bayesnb.model.recognising import overlap

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.DataWarning", "ignore::bayesnb.SamplingWarning")


def visits(seed, marked_by, rows_each=None):
    """Patients who each have a random label and their own means, with the patient of each row."""
    rng = np.random.default_rng(seed)
    count = rng.integers(25, 60)
    patient = rng.permutation(np.arange(count).repeat(rows_each or rng.integers(2, rng.integers(3, 32), count)))
    X = pd.DataFrame(rng.normal(size=(count, 3))[patient] + 0.3 * rng.normal(size=(len(patient), 3)), columns=[*"abc"])
    marks = {
        "text": np.array(["".join(rng.choice([*"abcdefgh"], 8)) + "@example.org" for _ in range(count)]),
        "serial": 100 + np.arange(count),
        "measurement": rng.normal(170, 10, count),
    }
    return X.assign(q=marks[marked_by][patient]), rng.choice(["ill", "well"], count)[patient], patient


def quick():
    return BayesianClassifier(prior="conjugate", chains=1, draws=500, random_state=0)


@pytest.mark.parametrize("marked_by", ["text", "serial", "measurement"])
def test_individuals_are_found_under_a_meaningless_name(marked_by):
    for seed in range(14):
        X, y, patient = visits(seed, marked_by)
        data = Dataset.for_training(X, y)
        assert np.array_equal(pd.factorize(data.groups)[0], pd.factorize(patient)[0]), seed
        assert ("q" in data.table.schema.features) == (marked_by == "measurement")


def test_rounded_measurements_and_ordinary_categories_make_no_groups():
    for seed in range(30):
        rng, rows = np.random.default_rng(seed), [40, 150, 600][seed % 3]
        X = pd.DataFrame((4 * (rng.normal(size=(rows, 1)) + 0.3 * rng.normal(size=(rows, 4)))).round())
        y = X[0] + rng.normal(size=rows) > 2
        data = Dataset.for_training(X.assign(region=rng.choice([*"abcdefghijklmn"], rows)), y)
        assert data.table.schema.group is None, seed


def test_a_fit_says_what_it_grouped_and_saves_no_name(tmp_path):
    X, y, _ = visits(0, "text", 12)
    with pytest.warns(DataWarning, match="'q' repeats.*groups=False"):
        model = quick().fit(X, y)
    model.save(tmp_path / "model.nc")
    assert "q" not in model.families_
    assert b"example.org" not in (tmp_path / "model.nc").read_bytes()
    assert assess(load(tmp_path / "model.nc"), X, y).summary()["use"] == "no"
    assert assess(quick().fit(X, y, groups=False), X, y).summary()["use"] != "no"  # The flattery that is avoided.


def test_a_plug_in_model_is_assessed_with_individuals_held_out():
    X, y, _ = visits(1, "text", 12)
    assert assess(PlugInClassifier(smoothing=1).fit(X, y), X, y).summary()["use"] == "no"


def test_other_visits_are_not_new_to_a_plug_in_model_whose_individuals_were_found_by_value():
    X, y, patient = visits(1, "text", 6)
    first = (X.groupby("q").cumcount() < 3).to_numpy()
    model = PlugInClassifier(smoothing=1).fit(X[first], y[first])
    later = ~first & (patient % 2 == 0)  # Half of the patients, whose class means are not the training rows'.
    assert assess(model, X[later], y[later]).summary()["scored_on"] == "rows that overlap the training rows"


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "categorical"])
def test_no_export_shows_an_identifier_that_is_also_a_feature(family, tmp_path):
    X, y, patient = visits(3, "serial", 6)
    numbers = np.random.default_rng(0).integers(7_770_000, 7_780_000, patient.max() + 1)
    X, trained = X.assign(q=numbers[patient]), patient > 7
    model = quick().set_params(family={"q": family}).fit(X[trained], y[trained])
    assert "q" in model.families_
    found = assess(model, X, y)
    found.write(tmp_path)
    found.export(tmp_path)
    assert "q" not in xr.load_datatree(tmp_path / "arviz.nc")["observed_data"]
    for file in tmp_path.glob("*.*"):
        shown = set(map(int, re.findall(rb"(?<![\w.])777\d{4}\b", file.read_bytes())))
        # The diagnostics list every parameter. A class's mean of the column is nobody's value.
        assert shown.isdisjoint(numbers) if file.stem == "parameters" else not shown, file.name


def test_an_index_that_makes_the_groups_does_not_name_the_rows():
    X, y, patient = visits(3, "serial", 6)
    X = X.drop(columns="q").set_index(pd.Index(7_770_000 + patient, name="patient_id"))
    model = PlugInClassifier().fit(X, np.asarray(y))
    for data in Dataset.for_training(X, np.asarray(y)), Dataset.for_model(model, X, np.asarray(y)):
        assert list(data.row_names) == list(range(len(X)))
    assert Dataset.for_training(X, np.asarray(y), groups=False).row_names.equals(X.index)


@pytest.mark.parametrize("family", ["auto", "gaussian"])
@pytest.mark.parametrize("name", ["patient_id", "record_id"])
def test_a_column_named_as_an_id_makes_groups_however_many_rows_each_value_has(name, family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: np.arange(20).repeat(25), "a": rng.normal(size=500)})
    assert Dataset.for_training(X, rng.integers(2, size=500), family=family).group_count == 20


def outcomes(leak):
    rng = np.random.default_rng(0)
    died = rng.random(200) < 0.3
    told = {
        "copy": np.where(died, "mortuary", rng.choice(["home", "rehab"], 200)),
        "code": 1 + (died ^ (np.arange(200) == 0)),
        "blanks": np.where(died, rng.gamma(2, 20, 200), np.nan),
    }
    return pd.DataFrame({"age": rng.normal(60 + 15 * died, 8), "later": told[leak]}), died


@pytest.mark.parametrize(("leak", "right"), [("copy", 200), ("code", 199), ("blanks", 200)])
def test_a_column_that_gives_the_label_away_is_named(leak, right):
    X, y = outcomes(leak)
    found = assess(quick().fit(X, y), X, y)
    assert found.summary()["use"] == "check"
    assert found.verdict[0].startswith("Check whether 'later' is known before the outcome")
    assert f"in {right} of 200 held-out rows" in found.verdict[0]


def test_a_strong_measurement_gives_nothing_away():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X, y = X[:100], y[:100]  # The petals alone separate these two species.
    assert assess(quick().fit(X, y), X, y).summary()["use"] == "yes"


@pytest.mark.parametrize("change", [lambda X: X[1:], lambda X: X.round(3), lambda X: X.replace(X.iloc[0, 0], 2.0)])
def test_training_rows_are_not_new_after_a_small_change(change, tmp_path):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(120, 12)), columns=[*"abcdefghijkl"]), pd.Series(rng.integers(2, size=120))
    PlugInClassifier().fit(X, y).save(tmp_path / "model.nc")
    changed = change(X)
    found = assess(load(tmp_path / "model.nc"), changed, y[changed.index])
    assert found.summary()["use"] == "no"
    assert found.summary()["scored_on"] == "rows that overlap the training rows"
    assert "training rows" in found.verdict[0]


@pytest.mark.parametrize("kind", ["measurements", "categories"])
def test_a_table_that_holds_the_training_rows_among_others_is_not_new(kind, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)) if kind == "measurements" else rng.choice([*"abcd"], (400, 8)))
    y = rng.integers(2, size=400)
    PlugInClassifier(smoothing=1).fit(X[:150], y[:150]).save(tmp_path / "model.nc")
    model = load(tmp_path / "model.nc")
    assert assess(model, X, y).summary()["scored_on"] == "rows that overlap the training rows"
    assert assess(model, X[150:], y[150:]).summary()["scored_on"] == "new rows"
    with pytest.warns(DataWarning, match="overconfident, because many of these rows"):
        model.recalibrated(X, y)


def test_rows_that_repeat_by_chance_are_new():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        rows = rng.integers(20, 900)
        X, y = pd.DataFrame(rng.choice([*"aabc"], (2 * rows, 1 + seed % 8))), np.arange(rows) % 2
        model = fitted(PlugInClassifier(smoothing=1).fit(X[:rows], y))
        assert not overlap(model, model.table(X[rows:]), Labels.of(y)), seed


@pytest.mark.parametrize("classifier", [quick(), PlugInClassifier()])
def test_other_visits_of_the_training_patients_are_not_new(classifier, tmp_path):
    X, y, patient = visits(3, "serial", 6)
    X = X.drop(columns="q").assign(patient_id=patient)
    first = X.groupby("patient_id").cumcount() < 3
    classifier.fit(X[first], y[first]).save(tmp_path / "model.nc")
    model = load(tmp_path / "model.nc")
    assert assess(model, X[~first], y[~first]).summary()["scored_on"] == "rows that overlap the training rows"
    assert assess(model, X[~first], y[~first], groups=False).summary()["scored_on"] == "new rows"
    strangers = X.assign(patient_id=patient + 1000)[~first]
    assert assess(model, strangers, y[~first]).summary()["scored_on"] == "new rows"


@pytest.mark.parametrize(
    ("name", "target", "use"),
    [
        ("emails", "y", "no"),
        ("studyid", "outcome", "no"),
        ("eleven_visits", "dx", "no"),
        ("leak_by_copy", "outcome", "check"),
        ("leak_by_gaps", "outcome", "check"),
    ],
)
def test_the_cases_are_not_approved(name, target, use):
    X = read_table(Path(__file__).parents[1] / "cases" / f"{name}.csv", target)
    y = X.pop(target)
    assert assess(quick().set_params(evidence="pooled").fit(X, y), X, y).summary()["use"] == use


@pytest.mark.slow
def test_repeated_individuals_with_random_labels_seldom_beat_the_base_rate():
    tables = (visits(100 + seed, ["text", "serial", "measurement"][seed % 3])[:2] for seed in range(40))
    found = [assess(quick().set_params(evidence="pooled").fit(X, y), X, y).summary() for X, y in tables]
    assert sum(each["outcomes"]["base_rate"] == "better" for each in found) <= 2


def test_fresh_rows_are_seldom_taken_for_training_rows():
    alarms = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        rows, columns, shared = rng.integers(15, 200), rng.integers(1, 30), rng.choice([0, 1, 10])
        X = rng.standard_t(3, (2 * rows, columns)) + shared * rng.normal(size=(2 * rows, 1))
        y = np.arange(rows) % 2
        model = PlugInClassifier(covariance="diagonal").fit(X[:rows], y)
        alarms += bool(overlap(fitted(model), Table.of(X[rows:]), Labels.of(y)))
    assert alarms <= 2


@pytest.mark.slow
@pytest.mark.parametrize(("table", "use"), [(visits(2, "serial", 11), "no"), (outcomes("blanks"), "check")])
def test_compare_is_not_flattered(table, use):
    assert compare(*table[:2], prior="conjugate").summary()["use"] == use
