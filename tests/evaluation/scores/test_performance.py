"""The reviewer's figures against scikit-learn and SciPy, and their intervals against simulation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from bayesnb.evaluation.scores.performance import Response, ScoredRows


def target(classes=2, cutoff=None):
    return Response(np.array(list("abcde")[:classes]), tuple(range(classes)), 0 if classes == 2 else None, cutoff)


def scored(classes, rows=300, seed=0, sharpness=1.0, shift=0.0, unit=None):
    """Labels drawn from true probabilities, beside predictions that may be distorted. Rounding makes ties."""
    rng = np.random.default_rng(seed)
    logits = (1.5 * rng.normal(size=(rows, classes))).round(1)
    codes = rng.multinomial(1, special.softmax(logits, axis=1)).argmax(axis=1)
    predicted = special.log_softmax(sharpness * logits + shift * np.eye(classes)[0], axis=1)
    unit = np.arange(rows) if unit is None else unit
    return ScoredRows(predicted, codes, unit, target(classes))


def values(found, column="value"):
    table = found.performance()
    return dict(zip(zip(table["measure"], table["label"], strict=True), table[column], strict=True))


@pytest.mark.parametrize("classes", [2, 4])
def test_every_measure_is_scikit_learns(classes):
    found = scored(classes)
    ours, y, probability = values(found), found.codes, np.exp(found.log_probability)
    predicted = probability.argmax(axis=1)
    area = metrics.roc_auc_score(
        *((y == 0, probability[:, 0]) if classes == 2 else (y, probability)), multi_class="ovr"
    )
    assert ours["auc", None] == found.scores()["auc"] == pytest.approx(area)
    assert ours["accuracy", None] == pytest.approx(metrics.accuracy_score(y, predicted))
    assert ours["balanced_accuracy", None] == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    for k, label in enumerate("a" if classes == 2 else "abcd"):
        precision, recall, *_ = metrics.precision_recall_fscore_support(y == k, predicted == k)
        names = ["negative_predictive_value", "positive_predictive_value", "specificity", "sensitivity"]
        assert [ours[name, label] for name in names] == pytest.approx([*precision, *recall])
    confusion = found.confusion()
    assert confusion["rows"].tolist() == metrics.confusion_matrix(y, predicted).ravel().tolist()
    assert confusion["share"].tolist() == pytest.approx(
        metrics.confusion_matrix(y, predicted, normalize="true").ravel()
    )


def test_the_curves_enclose_scikit_learns_areas():
    found = scored(3)
    for k, label in enumerate("abc"):
        actual, risk = found.codes == k, np.exp(found.log_probability[:, k])
        roc, curve = (table[table["label"] == label] for table in (found.roc(), found.precision_recall()))
        area = np.trapezoid(roc["sensitivity"], roc["false_positive_rate"])
        assert area == pytest.approx(metrics.roc_auc_score(actual, risk))
        steps = np.diff(curve["recall"]) @ curve["precision"][1:]
        assert steps == pytest.approx(metrics.average_precision_score(actual, risk))


def test_a_proportion_has_wilsons_interval_and_copies_within_a_group_do_not_narrow_it():
    found = scored(2)
    hits = found.log_probability.argmax(axis=1)[found.codes == 0] == 0
    expected = stats.binomtest(hits.sum(), len(hits)).proportion_ci(method="wilson")
    assert [values(found, end)["sensitivity", "a"] for end in ("lower", "upper")] == pytest.approx(expected)
    copies = (np.repeat(each, 5, axis=0) for each in (found.log_probability, found.codes, found.unit))
    lower, copied = values(found, "lower"), values(ScoredRows(*copies, found.response), "lower")
    assert copied == pytest.approx(lower, abs=0.03)
    assert copied["auc", None] == pytest.approx(lower["auc", None])


def test_intervals_cover_the_truth_on_few_rows():
    truth = values(scored(2, rows=200_000))
    covered = []
    for seed in range(1, 151):
        table = scored(2, rows=60, seed=seed).performance()
        covered.append(table["lower"].le([*truth.values()]) & table["upper"].ge([*truth.values()]))
    assert 0.9 <= np.mean(covered, axis=0).min() <= np.mean(covered) <= 0.98


def test_a_perfect_ranking_of_few_rows_leaves_doubt_and_has_no_slope():
    codes = np.arange(20) % 2
    found = ScoredRows(np.log(np.eye(2)[codes] * 0.8 + 0.1), codes, np.arange(20), target())
    assert values(found)["auc", None] == 1
    assert 0.7 < values(found, "lower")["auc", None] < 0.9
    assert np.isnan(values(found)["calibration_slope", "a"])


def test_the_calibration_line_is_a_logistic_regression_on_the_log_odds():
    found = scored(2, rows=3000, sharpness=2.0, shift=1.0)
    ours, log_odds, event = values(found), -np.diff(found.log_probability), found.codes == 0
    slope = LogisticRegression(C=1e12, tol=1e-10).fit(log_odds, event).coef_.item()
    intercept = optimize.brentq(lambda a: special.expit(a + log_odds).mean() - event.mean(), -9, 9)
    assert [ours["calibration_slope", "a"], ours["calibration_intercept", "a"]] == pytest.approx(
        [slope, intercept], 1e-4
    )
    assert slope == pytest.approx(0.5, abs=0.05)
    observed, risk = calibration_curve(event, np.exp(found.log_probability[:, 0]), n_bins=10, strategy="quantile")
    np.testing.assert_allclose(found.event_calibration()[["risk", "observed"]].T, [risk, observed], atol=0.005)


def test_net_benefit_counts_true_positives_less_weighted_false_ones():
    found = scored(2)
    for threshold in (0.1, 0.3, 0.8):
        (_, false), (_, true) = metrics.confusion_matrix(
            found.codes == 0, np.exp(found.log_probability[:, 0]) >= threshold
        )
        odds, prevalence = threshold / (1 - threshold), np.mean(found.codes == 0)
        assert found.net_benefit().set_index("threshold")["net_benefit"][threshold] == pytest.approx(
            (true - odds * false) / 300
        )
        assert found.net_benefit(treat_all=True).set_index("threshold")["net_benefit"][threshold] == pytest.approx(
            prevalence - odds * (1 - prevalence)
        )


def test_rows_of_one_class_leave_undefined_what_needs_both():
    found = scored(2)
    rows = found.codes == 1
    alone = ScoredRows(found.log_probability[rows], found.codes[rows], np.arange(rows.sum()), found.response)
    ours = values(alone)
    assert np.isnan([ours["auc", None], ours["sensitivity", "a"], ours["calibration_slope", "a"]]).all()
    assert ours["specificity", "a"] == ours["accuracy", None] == values(found)["specificity", "a"]
    assert alone.roc().empty


def test_delongs_variance_is_that_of_the_placements():
    found = scored(2, rows=40)
    risk, event = found.log_probability[:, 0], found.codes == 0
    wins = (np.sign(risk[event, None] - risk[~event]) + 1) / 2
    expected = wins.mean(axis=1).var(ddof=1) / event.sum() + wins.mean(axis=0).var(ddof=1) / (~event).sum()
    assert found.auc.influence @ found.auc.influence == pytest.approx(expected)


def test_rows_are_ranked_within_their_folds():
    """The site with more events is predicted from the one with fewer, and so gets the lower risks."""
    rng, fold = np.random.default_rng(0), np.repeat([1, 2], 200)
    event = np.arange(400) % 5 < np.where(fold == 1, 1, 4)
    risk = special.expit(rng.normal(size=400) + 0.9 * event + np.where(fold == 1, 2.0, -2.0))
    found = ScoredRows(np.log(np.column_stack([risk, 1 - risk])), 1 - event, np.arange(400), target(), fold)
    within = np.mean([metrics.roc_auc_score(event[fold == each], risk[fold == each]) for each in (1, 2)])
    assert metrics.roc_auc_score(event, risk) < 0.5 < 0.6 < within
    assert found.auc.value == pytest.approx(within)
    roc = found.roc()
    assert np.trapezoid(roc["sensitivity"], roc["false_positive_rate"]) == pytest.approx(within, abs=0.003)
    assert replace(found, fold=np.arange(400)).auc.value == pytest.approx(metrics.roc_auc_score(event, risk))


def test_the_event_is_called_from_the_cutoff():
    found = replace(scored(2), response=target(cutoff=0.2))
    event, called = found.codes == 0, np.exp(found.log_probability[:, 0]) >= 0.2
    ours = values(found)
    assert [ours["specificity", "a"], ours["sensitivity", "a"]] == pytest.approx(
        metrics.recall_score(event, called, average=None)
    )
    assert ours["accuracy", None] == found.scores()["accuracy"] == pytest.approx(metrics.accuracy_score(event, called))


def test_a_few_large_sites_give_an_interval_that_is_neither_empty_nor_useless():
    truth = scored(2, rows=200_000).auc.value
    ends = np.array([scored(2, 400, seed, unit=np.arange(400) // 100).auc.with_interval()[1:] for seed in range(200)])
    assert np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) >= 0.93
    assert np.median(ends[:, 1] - ends[:, 0]) < 0.2
