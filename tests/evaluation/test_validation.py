"""Validation as a clinician does it: no leaks, a verdict that can say no, subgroups, time and a cutoff."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import KFold

from bayesnb import BayesianClassifier, DataWarning, InputError, PlugInClassifier, assess, compare, read_table
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.splits import make_folds

QUICK = {"prior": "conjugate", "chains": 2, "draws": 300, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


def cohort(rows, seed, share=0.25):
    rng = np.random.default_rng(seed)
    event = rng.random(rows) < share
    X = pd.DataFrame(rng.normal(size=(rows, 2)) + event[:, None], columns=["a", "b"])
    return X, pd.Series(np.where(event, "ill", "well"))


def visits(patients=30, each=4):
    """Each patient's label is random, and their visits are nearly the same."""
    rng, patient = np.random.default_rng(0), np.arange(patients).repeat(each)
    X = pd.DataFrame(rng.normal(size=(patients, 8))[patient] + 0.05 * rng.normal(size=(len(patient), 8)))
    return X.add_prefix("x"), rng.permutation(patients)[patient] % 2, patient


@pytest.fixture(scope="module")
def model():
    return PlugInClassifier().fit(*cohort(3000, 0))


def test_another_site_is_told_to_recalibrate_and_then_to_use_the_model(model):
    X, y = cohort(1500, 1, share=0.06)
    assert assess(model, *cohort(600, 2)).summary()["use"] == "yes"
    before = assess(model, X[300:], y[300:])
    summary = before.summary()
    assert (summary["use"], summary["outcomes"]["calibration"]) == ("recalibrate", "miscalibrated")
    risk, observed = model.predict_proba(X[300:])[:, 0].mean(), (y[300:] == "ill").mean()
    assert f"too high ({risk:.0%} predicted, {observed:.0%} observed)" in before.verdict[0]
    assert summary["outcomes"]["base_rate"] == "worse"  # Than this site's own.
    assert "recalibrated(X, y)" in before.verdict[-1]

    after = assess(model.recalibrated(X[:300], y[:300]), X[300:], y[300:])
    assert after.summary()["use"] == "yes"
    own_rows = assess(after.model, X[:300], y[:300], positive="well")
    assert own_rows.summary()["outcomes"]["calibration"] == "unchecked"
    assert "rows that it was recalibrated on" in own_rows.verdict[1]
    assert "recalibrated on 300 labelled rows" in after.methods
    assert assess(model, X[300:], y[300:], class_prior={"ill": 0.06, "well": 0.94}).summary()["use"] == "yes"


@pytest.mark.parametrize("case", ["noise", "no labels", "one class"])
def test_what_cannot_be_shown_to_predict_is_not_to_be_used(model, case):
    X, y = cohort(400, 3)
    rows = {"noise": (X, y[::-1]), "no labels": (X,), "one class": (X[y == "ill"], y[y == "ill"])}[case]
    assessment = assess(model, *rows)
    assert assessment.summary()["use"] == "no"
    assert assessment.verdict[0].startswith("Do not use the model")
    assert (assessment.summary()["outcomes"]["calibration"] == "unchecked") == (case != "noise")


def test_subgroup_scores_are_scikit_learns_and_the_site_at_fault_is_named(model):
    X, y = (pd.concat(parts, ignore_index=True) for parts in zip(cohort(900, 4), cohort(250, 5, 0.04), strict=True))
    site = pd.Series(np.where(X.index < 900, "own", "other")).mask(X.index < 20)
    assessment = assess(model, X, y, by=site, cutoff=0.2)
    assert assessment.subgroups["calibration"].to_dict() == {
        "other": "miscalibrated",
        "own": "calibrated",
        "(missing)": "unchecked",
    }
    for name, found in assessment.subgroups.iterrows():
        rows = site.fillna("(missing)") == name
        event, risk = y[rows] == "ill", model.predict_proba(X[rows])[:, 0]
        expected = {
            "rows": rows.sum(),
            "auc": metrics.roc_auc_score(event, risk),
            "log_loss": metrics.log_loss(event, risk),
            "brier": 2 * metrics.brier_score_loss(event, risk),
            "accuracy": metrics.accuracy_score(event, risk >= 0.2),
            "sensitivity": metrics.recall_score(event, risk >= 0.2),
        }
        assert found[list(expected)].to_dict() == pytest.approx(expected)
        assert found["auc_lower"] < found["auc"] <= found["auc_upper"]
    assert assessment.summary()["use"] == "recalibrate"
    assert "miscalibrated in 'other'" in " ".join(assessment.verdict)


def test_the_net_benefit_that_the_verdict_quotes_is_the_decision_curves(model):
    assessment = assess(model, *cohort(600, 2), cutoff=0.125)
    curve = assessment.decision_curve.query("threshold == 0.125").set_index("classifier")["net_benefit"]
    quoted = re.search(r"over treating all is (\S+)", " ".join(assessment.verdict))[1]
    assert float(quoted) == pytest.approx(100 * (curve["model"] - curve["treat all"]), abs=0.06)


@pytest.mark.parametrize("written", [lambda days: days, lambda days: days.strftime("%d/%m/%Y"), lambda days: days.year])
def test_every_fold_trains_on_earlier_rows(written):
    X, y = cohort(120, 6)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(70, size=120) * 17, "D")
    folds = make_folds(Dataset.for_training(X, y).with_design(X, None, written(days)), 3)
    assert len(folds) == 3
    assert all(days[train].max() < days[test].min() for train, test in folds)


def test_a_column_of_times_is_no_feature_and_the_methods_say_how_it_was_used():
    X, y = cohort(90, 7, share=0.5)
    comparison = compare(X.assign(year=np.arange(90) // 30 + 2020), y, time="year", by=X["a"] > 0, **QUICK)
    assert list(comparison.model.families_) == ["a", "b"]
    assert comparison.probabilities["row"].min() == 30
    assert comparison.subgroups["rows"].sum() == 60
    assert "forward validation in 2 periods" in comparison.methods


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": 10}, "between 0 and 1"),
        ({"by": "c"}, "no column of X"),
        ({"by": [1, 2]}, "each of its 300 rows"),
        ({"by": np.arange(300).astype(str)}, "the limit is 200"),
        ({"time": np.arange(300) % 2}, "three times or more"),
        ({"time": [None, *range(299)]}, "gaps in 1"),
        ({"time": ["soon", "late", "never"] * 100}, "numbers or dates"),
        ({"time": "a", "cv": KFold(3)}, "cv must be their number"),
    ],
)
def test_bad_designs_are_named(options, message):
    with pytest.raises(InputError, match=message):
        compare(*cohort(300, 0), **options)


def test_a_repeated_identifier_makes_the_groups_unless_the_user_says_otherwise():
    X, y, patient = visits()
    X = X.assign(patient_id=patient)
    with pytest.warns(DataWarning, match="patient_id"):
        grouped, split = (compare(X, y, cv=3, groups=groups, **QUICK) for groups in (None, False))
    assert (grouped.summary()["use"], grouped.summary()["data"]["groups"]) == ("no", 30)
    assert "group of a scored row (30 groups)" in grouped.methods
    assert split.scores.loc["Bayesian", "accuracy"] > 0.8
    assert "group" not in split.methods


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_that_ignores_groups_cannot_leak_them():
    X, y, patient = visits(each=2)
    with pytest.warns(DataWarning, match="No fold may train on a group"):
        folds = make_folds(Dataset.for_training(X, y, patient), KFold(5, shuffle=True, random_state=0))
    assert all(not set(patient[train]) & set(patient[test]) for train, test in folds)


@pytest.mark.parametrize("evidence", ["model", "pooled"])
def test_training_rows_are_held_out_by_the_groups_of_the_fit_or_not_at_all(evidence):
    X, y, patient = visits()
    model = BayesianClassifier(**QUICK, evidence=evidence).fit(X, y, groups=patient)
    held_out = assess(model, X, y, groups=patient).summary()
    assert (held_out["scored_on"], held_out["use"]) == ("held-out rows", "no")
    assert held_out["scores"]["auc"] < 0.7
    with pytest.warns(DataWarning, match="Pass groups"):
        flattered = assess(model, X, y).summary()
    assert (flattered["scored_on"], flattered["use"]) == ("training rows", "no")


@pytest.mark.parametrize("model", [PlugInClassifier(covariance="tied"), BayesianClassifier(**QUICK, evidence="pooled")])
def test_wrong_labels_head_the_rows_to_look_at(model):
    truth = np.arange(150) % 2
    X = np.random.default_rng(0).normal(size=(150, 12)) + 2.0 * truth[:, None]
    y = np.where(np.arange(150) < 15, 1 - truth, truth)
    assessment = assess(model.fit(X, y), X, y)
    assert (assessment.doubtful_rows["row"].head(15) < 15).sum() >= 14
    own = assessment.predictions[["probability_0", "probability_1"]].to_numpy()
    assert metrics.log_loss(y, own) == pytest.approx(assessment.scores["log_loss"].item())


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
@pytest.mark.parametrize("named", [False, True])
def test_rows_are_numbered_unless_the_user_named_their_identifier(named, tmp_path):
    X, y = cohort(60, 8)
    X.assign(patient_id=[f"SECRET{row}" for row in range(60)], y=y).to_csv(tmp_path / "ward.csv", index=False)
    X = read_table(tmp_path / "ward.csv", "y", id=["patient_id"] * named)
    y = X.pop("y")
    assessment = assess(PlugInClassifier().fit(X, y), X, y)
    written = [table.to_csv() for table in assessment.tables().values()] + [str(assessment.summary())]
    assert ("SECRET" in "".join(written)) == named
    assert ("SECRET" in assessment.explanation["row"].iloc[0]) == named


@pytest.mark.parametrize(("order", "declared"), [(["z", "a", "m"], True), (["2", "9", "10"], False)])
def test_each_class_has_a_calibration_curve_in_the_order_of_the_label(order, declared):
    codes = np.arange(150) % 3
    X = np.random.default_rng(0).normal(size=(150, 2)) + codes[:, None]
    y = pd.Series(pd.Categorical.from_codes(codes, order, ordered=declared))
    assessment = assess(PlugInClassifier().fit(X[:60], y[:60]), X[60:], y[60:])
    assert assessment.event_calibration["label"].unique().tolist() == order
    assert assessment.confusion["label"].unique().tolist() == order
