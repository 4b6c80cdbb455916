"""The verdict, on data made for each of its cases."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from bayesnb import (
    BayesianClassifier,
    Conjugate,
    Hierarchical,
    Independent,
    PlugInClassifier,
    SamplingWarning,
    assess,
    compare,
)
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.estimator.classifier import fitted, holding
from bayesnb.evaluation.checks.model_fit import check_fit
from bayesnb.evaluation.dataset import Dataset


def gaussian(rows, features, seed=0):
    y = np.arange(rows) % 2
    X = np.random.default_rng(seed).normal(size=(rows, features))
    X[:, :2] += 1.5 * y[:, None]
    return X, y


def outcomes(findings):
    return findings.summary()["outcomes"]


def said(findings, topic):
    (sentence,) = [finding.sentence for finding in findings.findings if finding.topic == topic]
    return sentence


def conjugate(X, y, **settings):
    return BayesianClassifier(**{"prior": "conjugate", "draws": 500, "random_state": 0} | settings).fit(X, y)


def test_bayes_is_better_on_few_rows():
    comparison = compare(*gaussian(60, 15), prior="conjugate")
    assert outcomes(comparison)["plug_in"] == "better"
    assert "better than the plug-in" in " ".join(comparison.verdict)


def test_there_is_no_gain_on_many_rows_and_nothing_else_is_wrong():
    comparison = compare(*gaussian(1200, 2), prior="conjugate", chains=2, draws=600)
    expected = {"sampling": "ok", "fit": "fits", "plug_in": "no gain", "best_rival": "no gain", "prior": "insensitive"}
    predictions = {"scores": "held-out rows", "calibration": "calibrated", "base_rate": "better", "novelty": "few"}
    assert outcomes(comparison) == expected | predictions | {"evidence": "model"}
    assert comparison.summary()["use"] == "yes"
    assert "plug-in classifier is enough" in comparison.verdict[-1]


def test_a_tight_wrong_prior_is_worse_and_is_named_as_the_cause():
    comparison = compare(*gaussian(200, 2), prior=Conjugate(centre=10.0, spread=1.0, mean_rows=200.0))
    assert outcomes(comparison)["plug_in"] == "worse"
    assert outcomes(comparison)["prior"] == "sensitive"
    assert comparison.assessment.sensitivity.outcome == "sensitive"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "sensitive"),
    [
        (Independent(centre=5.0, spread=1.0, mean_sd=0.1), True),
        (Independent(), False),
        (Hierarchical(centre=20.0, spread=1.0, mean_sd=0.1, doubt=0.02), True),
        (Hierarchical(), False),
    ],
)
def test_only_a_tight_wrong_prior_is_called_sensitive_under_nuts(prior, sensitive):
    X, y = gaussian(80, 2)
    assessment = assess(BayesianClassifier(prior=prior, family="gaussian", random_state=0).fit(X, y), X, y)
    assert (outcomes(assessment)["prior"] == "sensitive") == sensitive


def test_gaussian_classes_fit_even_when_rounded():
    """A test at the 1% level fails a right model now and then, so one of ten may."""
    found = []
    for seed in range(10):
        X, y = gaussian(300, 4, seed)
        X[:, 3] = X[:, 3].round()
        found.append(assess(PlugInClassifier().fit(X, y), X, y).fit.outcome)
    assert found.count("fits") >= 9


def test_bimodal_classes_misfit_and_the_feature_is_named():
    X, y = gaussian(200, 3)
    X[:, 2] += 6 * np.random.default_rng(1).integers(2, size=200)
    X = pd.DataFrame(X, columns=["a", "b", "twin peaks"])
    assessment = assess(conjugate(X, y), X, y)
    assert outcomes(assessment)["fit"] == "misfit"
    assert "twin peaks" in said(assessment, "fit")
    assert assessment.fit.histograms[0].feature == "twin peaks"
    assert "student_t" not in assessment.verdict[-1]


@pytest.mark.parametrize("evidence", ["model", "pooled"])
def test_heavy_tails_are_told_to_try_student_t_classes(evidence):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = rng.normal(size=(300, 2)) / np.sqrt(rng.chisquare(2, (300, 1)) / 2) + 4 * y[:, None]
    model = BayesianClassifier(prior="conjugate", evidence=evidence, random_state=0).fit(X, y)
    finding = next(each for each in assess(model, X, y).findings if each.topic == "fit")
    assert finding.outcome == "misfit"
    assert "family='student_t' (--family student_t)" in finding.sentence


def test_two_clusters_that_no_one_column_shows_misfit():
    X, y = gaussian(400, 16)
    X += 1.8 * np.random.default_rng(1).integers(2, size=(400, 1))
    worst = assess(PlugInClassifier().fit(X, y), X, y).fit.checks.iloc[0]
    assert (worst["feature"], worst["result"]) == ("(main axis)", "misfit")


def test_naive_bayes_on_correlated_columns_is_told_to_learn_them():
    X, y = gaussian(200, 3)
    X[:, 2] += 2 * X[:, 0]
    assessment = assess(PlugInClassifier(covariance="diagonal").fit(X, y), X, y)
    assert outcomes(assessment)["fit"] == "misfit"
    assert "covariance='full'" in assessment.verdict[-1]


@pytest.mark.parametrize(("spread", "outcome"), [(0.0, "fits"), (1.0, "misfit")])
def test_counts_misfit_only_if_overdispersed(spread, outcome):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = rng.poisson((4 + 4 * y[:, None]) * rng.lognormal(0, spread, (300, 2)))
    assert assess(PlugInClassifier(family="poisson").fit(X, y), X, y).fit.outcome == outcome


def test_a_small_flaw_in_a_huge_table_is_put_in_proportion():
    X, y = gaussian(100_000, 3)
    X[:, 2] = np.random.default_rng(1).standard_t(8, len(X))
    assert assess(PlugInClassifier().fit(X, y), X, y).fit.outcome in ("fits", "slight misfit")


def test_unlabelled_rows_of_another_population_are_called_novel():
    X, y = gaussian(200, 2)
    model = PlugInClassifier().fit(X, y)
    assert outcomes(assess(model, X + 6)) == {
        "calibration": "unchecked",
        "sampling": "none",
        "fit": "unchecked",
        "novelty": "many",
    }
    assert outcomes(assess(model, gaussian(200, 2, seed=1)[0]))["novelty"] == "few"


@pytest.mark.parametrize(("fault", "words"), [("stuck", "disagree"), ("divergent", "diverged"), (None, "worked")])
def test_a_stuck_or_divergent_chain_fails(fault, words):
    """Exact draws stand in for NUTS's, and are then spoilt."""
    X, y = gaussian(60, 2)
    model = conjugate(X, y)
    posterior, (exact,) = posterior_of(fitted(model)), posterior_of(fitted(model)).parts
    stats = {"diverging": np.zeros((4, 500), bool), "energy": np.random.default_rng(0).normal(size=(4, 500))}
    if fault == "stuck":
        exact.density.mean[:500] = exact.density.mean[0]
    stats["diverging"][2, ::10] = fault == "divergent"
    chains = Sampled(exact.density, exact.integrated, {}, (), exact.log_prior, stats, 1)
    holding(model, replace(fitted(model), fit=replace(posterior, parts=(chains,))))

    assessment = assess(model, X, y)
    assert assessment.ok == assessment.summary()["ok"] == (fault is None)
    assert words in said(assessment, "sampling")
    assert assessment.summary()["use"] == ("no" if fault else "yes")
    assert ("Mend the sampling" in assessment.verdict[-1]) == (fault is not None)


def test_too_few_draws_in_the_folds_fail_and_warn():
    with pytest.warns(SamplingWarning, match="5 of the fits"):
        comparison = compare(*gaussian(40, 2), prior="conjugate", draws=20)
    assert not comparison.ok
    assert said(comparison, "sampling").startswith("Sampling failed in 6 of 6 fits")


def test_a_base_rate_that_is_not_beaten_means_no():
    X, y = gaussian(80, 4)
    y = np.random.default_rng(1).permutation(y)
    comparison = compare(X, y, prior="conjugate", cv=3)
    assert comparison.summary()["use"] == "no"
    assert outcomes(comparison)["base_rate"] != "better"
    assert comparison.verdict[0].startswith("Do not use the model")
    assert "base rate" in assess(comparison.model, *gaussian(200, 4, seed=2)).verdict[0]


def test_the_verdict_quotes_the_table_of_differences_with_its_sign():
    comparison = compare(*gaussian(200, 3), prior="conjugate", cv=3)
    (sentence,) = [finding.sentence for finding in comparison.findings if finding.topic == "base_rate"]
    quoted = re.search(r"difference (\S+) to (\S+)\)", sentence).groups()
    row = comparison.differences.query("rival == 'base rate' and measure == 'log_loss'")
    assert quoted == (f"{row['lower'].item():.2f}", f"{row['upper'].item():.2f}")
    assert row["upper"].item() < 0


@pytest.mark.parametrize("prior", [Conjugate(), Conjugate(centre=10.0, spread=1.0, mean_rows=200.0)])
def test_the_verdict_on_the_prior_does_not_depend_on_the_rows_passed(prior):
    X, y = gaussian(24, 3)
    model, found = conjugate(X, y, prior=prior), []
    for rows in [(X, y), (X[:5], y[:5]), (X + 50, y), (X,)]:
        found += [finding for finding in assess(model, *rows).findings if finding.topic == "prior"]
    assert found == [found[0]] * 4


@pytest.mark.parametrize(
    "kind", [partial(PlugInClassifier, smoothing=1.0), partial(BayesianClassifier, prior="conjugate", draws=50)]
)
def test_a_right_model_of_few_rows_is_no_misfit_on_many_new_ones(kind):
    misfits = 0
    for seed in range(6):
        X, y = gaussian(660, 2, seed)
        X = pd.DataFrame(X).assign(shade=np.random.default_rng(seed + 9).choice(list("abcd"), 660))
        model = kind().fit(X[:60], y[:60])
        misfits += check_fit(model, Dataset.for_model(model, X[60:], y[60:], seed=seed)).outcome == "misfit"
    assert misfits <= 1


def test_log_normal_columns_are_caught_on_few_rows():
    X, y = gaussian(60, 3)
    assessment = assess(PlugInClassifier().fit(np.exp(X), y), np.exp(X), y)
    assert outcomes(assessment)["fit"] == "misfit"
    assert "log" in assessment.verdict[-1]


def test_a_flag_coded_as_numbers_is_no_misfit():
    X, y = gaussian(300, 3)
    X[:, 2] = X[:, 2] > 0.5
    assessment = assess(PlugInClassifier(family="gaussian").fit(X, y), X, y)
    assert assessment.fit.outcome == "fits"
    assert 2 not in assessment.fit.checks["feature"].tolist()
