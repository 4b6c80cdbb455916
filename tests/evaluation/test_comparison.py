"""``compare`` against scikit-learn's own cross-validation, and its options."""

import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import accuracy_score, brier_score_loss, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesnb import BayesianClassifier, DataWarning, InputError, PlugInClassifier, assess, compare, load
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.rivals import PENALTIES, inner_folds, logistic, tuned
from bayesnb.evaluation.splits import make_folds

X, y = load_iris(return_X_y=True)
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
TUNED = GridSearchCV(
    LogisticRegression(max_iter=1000),
    {"C": np.logspace(0, 3, 7)},
    scoring="neg_log_loss",
    cv=StratifiedKFold(4, shuffle=True, random_state=0),
)
QUICK = {"prior": "conjugate", "draws": 20}  # Too few draws for the diagnostics, and for leave-one-out.

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.core.errors.SamplingWarning")


@pytest.fixture(scope="module")
def iris():
    guests = [GaussianNB(), ExtraTreesClassifier(3), ExtraTreesClassifier(3), RidgeClassifier()]
    return compare(X, y, prior="conjugate", classifiers=guests)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("plug-in", PlugInClassifier()),
        ("Bayesian", BayesianClassifier(prior="conjugate", chains=2, draws=250, random_state=0)),
        ("Bayesian, joint predictive", BayesianClassifier(prior="conjugate", predictive="joint", random_state=0)),
        ("logistic regression", make_pipeline(StandardScaler(), TUNED)),
        ("base rate", DummyClassifier()),
        ("GaussianNB", GaussianNB()),
    ],
)
def test_scores_are_those_of_scikit_learn_on_the_same_folds(iris, name, reference):
    probability = cross_val_predict(reference, X, y, cv=FOLDS, method="predict_proba")
    expected = [log_loss(y, probability), brier_score_loss(y, probability), accuracy_score(y, probability.argmax(1))]
    assert iris.scores.loc[name, ["log_loss", "brier", "accuracy"]].tolist() == pytest.approx(expected, rel=5e-3)
    areas = [roc_auc_score(y[test], probability[test], multi_class="ovr") for _, test in FOLDS.split(X, y)]
    assert iris.scores.loc[name, "auc"] == pytest.approx(np.mean(areas), rel=1e-3)
    assert iris.fold_scores.query("classifier == @name")["log_loss"].mean() == pytest.approx(expected[0], rel=5e-3)


def test_intervals_are_those_of_the_fold_that_held_the_row_out(iris):
    train, test = next(FOLDS.split(X, y))
    model = BayesianClassifier(prior="conjugate", chains=2, draws=250, random_state=0).fit(X[train], y[train])
    table = iris.probabilities.query("fold == 1")
    assert table["row"].unique().tolist() == test.tolist()
    np.testing.assert_allclose(table[["lower", "upper"]], model.predict_interval(X[test]).reshape(-1, 2))


def test_the_widest_disagreement_comes_first(iris):
    distances = (iris.probabilities["plug-in"] - iris.probabilities["Bayesian"]).abs()
    assert iris.disagreements["difference"].iloc[0] == pytest.approx(distances.max(), rel=0.05)
    assert iris.disagreements["difference"].is_monotonic_decreasing


def test_every_fold_is_diagnosed_and_has_enough_draws_for_its_means(iris):
    assert iris.ok
    assert len(iris.fold_diagnostics) == 5
    assert iris.fold_diagnostics["draws"].min() == 500


def test_two_copies_of_a_random_classifier_are_not_called_different(iris):
    assert set(iris.difference("ExtraTreesClassifier", "ExtraTreesClassifier (2)")["outcome"]) == {"no gain"}


def test_an_infinite_log_loss_is_shown_as_such_in_strict_json(iris):
    assert iris.scores.loc["RidgeClassifier", "log_loss"] == np.inf
    summary = json.loads(json.dumps(iris.summary(), allow_nan=False))
    assert summary["scores"]["RidgeClassifier"]["log_loss"] == "inf"
    assert summary["differences"]["RidgeClassifier"]["log_loss"]["difference"] == "-inf"
    assert summary["scores"]["Bayesian"]["brier"] == iris.scores.loc["Bayesian", "brier"]
    assert (summary["prior"], summary["predictive"]) == ("conjugate", "mean")


def test_the_default_seed_gives_the_same_summary_and_the_hash_sees_one_cell():
    first, second = (compare(X[::3], y[::3], **QUICK).summary() for _ in range(2))
    assert first == second
    changed = X[::3].copy()
    changed[7, 2] += 0.1
    assert Dataset.for_training(changed, y[::3]).fingerprint != first["data"]["sha256"]


@pytest.mark.parametrize("cv", [5, GroupKFold(3)])
def test_no_group_is_split(cv):
    groups = np.array([f"site {row % 10}" for row in range(150)])
    folds = make_folds(Dataset.for_training(X, y, groups), cv)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(150))
    assert all(not set(groups[train]) & set(groups[test]) for train, test in folds)


def test_the_rivals_are_tuned_on_folds_that_keep_groups_whole():
    groups = np.arange(150) % 10
    folds = inner_folds(Dataset.for_training(X, y, groups).take(np.flatnonzero(groups > 1)))
    kept = groups[groups > 1]
    assert len(folds) == 4
    assert all(not set(kept[train]) & set(kept[test]) for train, test in folds)


def test_a_class_that_a_fold_never_saw_is_not_scored():
    labels = np.where(np.arange(150) < 5, -1, y)
    groups = np.where(labels == -1, 0, np.arange(150) % 3)
    comparison = compare(X, labels, cv=GroupKFold(3), groups=groups, covariance="tied", **QUICK)
    assert comparison.summary()["scored_rows"] == 145
    assert comparison.scores.loc["Bayesian", "accuracy"] > 0.9


def test_a_lone_row_stays_in_training_and_the_plug_in_failure_is_explained():
    comparison = compare(np.vstack([X, [[9, 9, 9, 9]]]), [*y, 7], **QUICK)
    assert 7 not in comparison.probabilities["label"].tolist()
    assert "class 7" in comparison.failures["plug-in"]
    assert "plug-in" not in comparison.scores.index
    assert "regularised plug-in" in comparison.disagreements


def test_a_warning_is_heard_once_at_the_callers_line_and_kept_for_the_report():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        comparison = compare(pd.DataFrame(X[::3]).assign(flat=1.0), y[::3], **QUICK)
    (warning,) = [each for each in caught if each.category is DataWarning]
    assert warning.filename == __file__
    assert "'flat'" in comparison.summary()["data"]["notes"][0]


def test_shrinkage_is_tuned_to_the_number_of_rows():
    rng = np.random.default_rng(0)
    labels = np.arange(2000) % 2
    rows = rng.normal(size=(2000, 8)) + rng.normal(size=(2000, 1)) * 3
    rows[:, 0] += 2 * labels
    few, many = (tuned(PlugInClassifier(), Dataset.for_training(rows[:n], labels[:n])).shrinkage for n in (20, 2000))
    assert few >= 0.03 > many


def test_text_categories_gaps_and_sparse_counts_go_through():
    rng = np.random.default_rng(0)
    words = [[f"word{k}{rng.integers(4)}" if rng.random() < 0.6 else "filler" for _ in range(6)] for k in y]
    frame = pd.DataFrame({"text": map(" ".join, words), "colour": rng.choice(["red", "blue", None], 150), "n": X[:, 1]})
    frame.loc[::7, "n"] = np.nan
    counts = sparse.csr_array(rng.poisson(1 + 6 * np.eye(3)[y]))
    for features, settings in [(frame, {"covariance": "diagonal"}), (counts, {})]:
        comparison = compare(features, y, cv=3, **settings, **QUICK)
        assert not comparison.failures
        assert comparison.scores["accuracy"].drop("base rate").min() > 0.85


def test_learning_curves_end_at_the_main_scores_and_the_ranking_finds_the_true_form():
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 2
    rows = rng.normal(size=(120, 2))
    rows[:, 1] = 0.3 * rows[:, 1] + np.where(labels, 1, -1) * rows[:, 0]  # Only the correlations differ.
    forms = {"covariance": ["tied", "full", "diagonal"]}
    comparison = compare(rows, labels, prior="conjugate", draws=50, cv=3, learning_curves=[0.1], ranking=forms)
    curve = comparison.learning_curves.query("classifier == 'plug-in'").set_index("training_rows")["log_loss"]
    assert curve.index.tolist() == [8, 80]
    assert curve[8] > curve[80] == pytest.approx(comparison.scores.loc["plug-in", "log_loss"])
    assert comparison.forecast["rows"].tolist() == [240, 480, 1200]
    assert {"few_rows", "more_rows"} <= {finding.topic for finding in comparison.findings}
    best, second = comparison.ranking.iloc[0], comparison.ranking.iloc[1]
    assert (best["model"], best["behind_best"]) == ("full", 0)
    assert second["behind_best"] > 3 * second["standard_error"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priorr": "conjugate"}, "Did you mean 'prior'"),
        ({"covariance": "ful"}, "covariance must be"),
        ({"cv": 1}, "cv must be a whole number"),
        ({"cv": "five"}, "cv cannot split"),
        ({"cv": GroupKFold(3)}, "groups"),
        ({"cv": KFold(3)}, "shuffles and stratifies"),
        ({"cv": [(np.arange(150), np.arange(10))] * 2}, "also trains on"),
        ({"positive": 1}, "among two classes"),
        ({"groups": [1, 2]}, "each of the 150 rows"),
        ({"classifiers": [LinearRegression()]}, "scikit-learn classifiers"),
        ({"classifiers": [GaussianNB]}, "scikit-learn classifiers"),
        ({"learning_curves": [5]}, "shares of the rows"),
        ({"ranking": {"prior": ["flat"]}}, "prior must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        compare(X, y, **options)


@pytest.mark.parametrize(("rows", "message"), [([], "no rows"), (range(50), "one class"), ([0, 1, 60], "Add rows")])
def test_too_little_data_is_named(rows, message):
    with pytest.raises(InputError, match=message):
        compare(X[list(rows)], y[list(rows)])


def test_only_the_training_rows_get_leave_one_out(iris, tmp_path):
    iris.model.save(tmp_path / "model.nc")
    order = np.random.default_rng(0).permutation(150)
    assert assess(load(tmp_path / "model.nc"), X[order], y[order]).summary()["scored_on"] == "leave-one-out"
    other = assess(iris.model, X + np.eye(150, 4) * 0.1, y)  # The same class counts, and four other cells.
    assert other.leave_one_out is None
    assert other.scores.loc["rows that overlap the training rows", "log_loss"] == pytest.approx(
        log_loss(y, iris.model.predict_proba(X + np.eye(150, 4) * 0.1))
    )


def test_rows_whose_label_is_missing_or_unknown_are_not_scored_but_may_be_novel():
    model, labels = PlugInClassifier().fit(X, y), np.array([9, None, np.nan, *y[3:]], dtype=object)
    with pytest.warns(DataWarning, match="1 of the rows"):
        assessment = assess(model, X + 20 * (np.arange(150) < 3)[:, None], labels)
    assert {0, 1, 2} == set(assessment.novel_rows["row"][:3])
    assert assessment.scores["log_loss"].item() == pytest.approx(log_loss(y[3:], model.predict_proba(X[3:])))
    mistakes = np.flatnonzero(model.predict(X) != y)
    assert set(assessment.doubtful_rows["row"][: len(mistakes)]) == set(mistakes)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (PlugInClassifier(), y, "not fitted"),
        (GaussianNB().fit(X, y), y, "pass it in classifiers"),
        (PlugInClassifier().fit(X, y), y.astype(str), "the model's classes"),
    ],
)
def test_assess_names_bad_input(model, labels, message):
    with pytest.raises(InputError, match=message):
        assess(model, X, labels)


def test_nothing_heavy_is_imported_before_it_is_needed():
    code = "import sys, bayesnb; bayesnb.compare; print({'matplotlib', 'jax', 'arviz_stats'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_event_is_the_rarer_class_unless_it_is_named():
    rows, labels = X[50:130], pd.Series(np.where(y[50:130] == 2, "ill", "well"), name="state")
    model = PlugInClassifier().fit(rows, labels)
    rarer, named = assess(model, rows[15:], labels[15:]), assess(model, rows[15:], labels[15:], positive="well")
    assert (rarer.positive, named.positive, rarer.outcome) == ("ill", "well", "state")
    one, other = (each.performance.set_index("measure")["value"] for each in (rarer, named))
    assert one["sensitivity"] == other["specificity"] != one["specificity"]
    assert set(rarer.decision_curve["classifier"]) == {"model", "treat all", "treat none"}
    with pytest.raises(InputError, match="one of the classes 'ill', 'well'"):
        assess(model, rows, labels, positive="sick")


def test_the_methods_paragraph_is_read_from_the_fit(iris):
    for words in (
        "150 labelled rows",
        "Gaussian for 4 columns",
        "conjugate prior: Σ_k ~ InverseWishart",
        "Dirichlet(1)",
        "4,000",
        "5-fold",
        "GaussianNB",
    ):
        assert words in iris.methods
    assert "NUTS" not in iris.methods
    assert "group" not in iris.methods
    other = assess(PlugInClassifier(covariance="tied", shrinkage=0.1).fit(X, y), X, y).methods
    assert all(words in other for words in ("one covariance matrix", "shrinkage 0.1", "on held-out rows"))


def test_logistic_regression_on_a_wide_table_is_scikit_learns():
    rng, labels = np.random.default_rng(0), np.arange(50) % 2
    rows = rng.normal(size=(50, 200)) + 0.3 * labels[:, None]
    data = Dataset.for_training(rows, labels)
    found = logistic(None, data.take(np.arange(40)), data.take(np.arange(40, 50)))
    reference = make_pipeline(StandardScaler(), clone(TUNED).set_params(param_grid={"C": PENALTIES}))
    expected = reference.fit(rows[:40], labels[:40]).predict_proba(rows[40:])
    np.testing.assert_allclose(np.exp(found), expected, atol=0.03)


def test_a_factor_covariance_has_diagonal_rivals_and_goes_through_every_check():
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    rows = rng.normal(size=(40, 300)) + 0.5 * labels[:, None]
    comparison = compare(rows, labels, cv=2, covariance="factor", **QUICK)
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    expected = cross_val_predict(GaussianNB(var_smoothing=0), rows, labels, cv=folds, method="predict_proba")
    assert comparison.scores.loc["plug-in", "brier"] == pytest.approx(2 * brier_score_loss(labels, expected[:, 1]))
    assert "rivals are diagonal" in comparison.summary()["data"]["notes"][0]
    assert comparison.assessment.fit.checks.query("check == 'skew'")["feature"].nunique() == 200
