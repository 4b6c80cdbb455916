"""The verdict: each finding as a plain sentence that quotes the figure it rests on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bayesnb.core.errors import listed
from bayesnb.evaluation.cross_validation import (
    BAYESIAN,
    GAUSSIAN,
    OTHER_PREDICTIVE,
    PLUG_IN,
    CrossValidation,
)
from bayesnb.evaluation.leave_one_out import LeaveOneOut
from bayesnb.evaluation.model_fit import MAIN_AXIS, ModelFit
from bayesnb.evaluation.scoring import MEASURES, negligible
from bayesnb.evaluation.sensitivity import Sensitivity
from bayesnb.sampling.diagnosis import Diagnosis

CONFLICT = 0.25  # The share of a feature's values beyond the prior's 99% range at which it is plainly wrong.


@dataclass(frozen=True)
class Finding:
    """``outcome`` is a word or two for programs. ``remedy`` is what to do about it, if anything."""

    topic: str
    outcome: str
    sentence: str
    remedy: str = ""


def on_sampling(main: Diagnosis | None, others: list[Diagnosis]) -> Finding:
    if main is None:
        return Finding("sampling", "none", "This is a plug-in model: one estimate, with no sampling and no intervals.")
    fits = [main, *others]
    if failed := [fit for fit in fits if not fit.ok]:
        where = f" in {len(failed)} of {len(fits)} fits" if others else ""
        sentence = f"Sampling failed{where}, so the Bayesian results cannot be trusted yet. {failed[0].advice[0]}"
        return Finding("sampling", "failed", sentence, "Mend the sampling first, as advised above, and run again.")
    figures = (
        f"R-hat is at most {max(fit.r_hat for fit in fits):.3f}, and every parameter's draws are worth at least "
        f"{min(min(fit.ess_bulk, fit.ess_tail) for fit in fits):,.0f} independent ones"
    )
    how = "the draws are exact" if all(fit.e_bfmi is None for fit in fits) else "no draw diverged"
    where = f" in all {len(fits)} fits" if others else ""
    return Finding("sampling", "ok", f"Sampling worked{where}: {how}, {figures}.")


def on_fit(fit: ModelFit | None, model: Any) -> Finding:
    if fit is None or fit.outcome == "unchecked":
        why = "the rows have no labels" if fit is None else "its classes have too few rows"
        return Finding("fit", "unchecked", f"The model's fit cannot be checked, because {why}.")
    checks, worst = fit.checks, fit.checks.iloc[0]
    if fit.outcome == "fits" and set(checks["check"]) == {"unusual rows"}:
        sentence = "No misfit was found, though counts and words are checked only for an excess of unusual rows."
        return Finding("fit", "fits", sentence)
    if fit.outcome == "fits":
        sentence = f"The model fits the data: rows simulated from it match the real ones in all {len(checks):,} checks."
        return Finding("fit", "fits", sentence)
    if fit.outcome == "slight misfit":
        sentence = f"The model fits well enough. So many rows expose small flaws, and at worst {_flaw(worst)}."
        return Finding("fit", "slight misfit", sentence)
    failed = (checks["result"] == "misfit").sum()
    sentence = f"The model does not fit: it fails {failed:,} of {len(checks):,} checks. At worst, {_flaw(worst)}."
    return Finding("fit", "misfit", sentence, _fit_remedy(worst, model))


def _flaw(check: pd.Series) -> str:
    owner, feature, gap = f"class {listed([check['label']])}", check["feature"], check["gap"]
    if check["check"] == "correlation":
        return f"the correlation of {feature} in {owner} is {gap:.2f} away from the model's"
    if check["check"] == "unusual rows":
        return f"{gap:.0%} of {owner} lies where the model expects only its most unusual 1% of rows"
    subject = f"{owner} along its main axis" if feature == MAIN_AXIS else f"{listed([feature])} in {owner}"
    sizes = f"a gap of {gap:.2f}, where chance gives {check['chance_gap']:.2f}"
    return f"the {check['check']} of {subject} is not the model's ({sizes})"


def _fit_remedy(check: pd.Series, model: Any) -> str:
    family = model.families_.get(check["feature"])
    if check["check"] == "correlation":
        if model.covariance != "full" and model.continuous_columns_:
            return "Try covariance='full', which learns each class's correlations."
        return "Drop or merge columns that depend on each other, since the model counts their evidence twice."
    if check["check"] == "unusual rows":
        gaussian = "gaussian" in check["feature"]
        return "Look for errors among the unusual rows" + (", or try family='student_t'." if gaussian else ".")
    if family not in (None, "gaussian", "student_t"):
        return f"Try another family than {family} for {listed([check['feature']])}."
    if check["check"] == "distribution" and model.covariance == "tied":
        return "Try covariance='full', which gives each class its own spread."
    return "See whether the column that misfits is skewed (take logs) or has two clusters (split the class)."


def on_rivals(run: CrossValidation) -> Iterator[Finding]:
    """Against the plug-in classifier, which is the question asked, and against the best of the others."""
    if PLUG_IN in run.failures:
        opening = "The plug-in classifier cannot be fitted to these data, while the Bayesian one can."
        yield Finding("plug_in", "no plug-in fit", f"{opening} {run.failures[PLUG_IN].partition(' Set shrinkage')[0]}")
    else:
        outcome, evidence = _against(run, PLUG_IN)
        opening = {
            "better": "The Bayesian classifier is better than the plug-in one",
            "worse": "The Bayesian classifier is worse than the plug-in one",
            "no gain": "The Bayesian classifier shows no gain over the plug-in one beyond chance",
            "equal": "The Bayesian classifier brings no gain over the plug-in one",
        }[outcome]
        remedy = {
            "worse": "Prefer the plug-in classifier here, or try another prior.",
            "equal": "The plug-in classifier is enough, unless you need credible intervals.",
        }.get(outcome, "")
        yield Finding("plug_in", outcome.replace("equal", "no gain"), f"{opening}: {evidence}.", remedy)

    others = run.scores.drop([BAYESIAN, GAUSSIAN, PLUG_IN, *OTHER_PREDICTIVE.values()], errors="ignore")
    if len(others):
        best = others.sort_values(["log_loss", "brier"]).index[0]
        outcome, evidence = _against(run, best)
        stance = {"better": "it is better", "worse": "it is worse"}.get(outcome, "neither is clearly ahead")
        remedy = f"If you need only class probabilities, prefer {best}." if outcome == "worse" else ""
        sentence = f"Against the best other classifier, {best}, {stance}: {evidence}."
        yield Finding("best_rival", outcome.replace("equal", "no gain"), sentence, remedy)


def _against(run: CrossValidation, rival: str) -> tuple[str, str]:
    """Log loss decides. A few confident mistakes can make its interval very wide, and then the Brier score, which
    is bounded, decides if it points the same way."""
    table, (ours, theirs) = run.differences(BAYESIAN, rival), (run.scores.loc[name] for name in (BAYESIAN, rival))
    loss, brier = table.loc["log_loss"], table.loc["brier"]
    outcome, evidence = loss["outcome"], _evidence("log_loss", ours, theirs, loss)
    small = abs(loss["difference"]) <= negligible(ours["log_loss"])
    agrees = not loss["difference"] * brier["difference"] < 0
    if outcome == "no gain" and not small and agrees and brier["outcome"] != "no gain":
        outcome, evidence = brier["outcome"], f"{evidence}, {_evidence('brier', ours, theirs, brier)}"
    evidence += f", and accuracy {ours['accuracy']:.1%} against {theirs['accuracy']:.1%}"
    return "equal" if outcome == "no gain" and small else outcome, evidence


def _evidence(measure: str, ours: pd.Series, theirs: pd.Series, difference: pd.Series) -> str:
    scores = f"{MEASURES[measure]} {figure(ours[measure])} against {figure(theirs[measure])}"
    if not np.isfinite(difference["difference"]):
        return scores
    return f"{scores} (95% interval of the gain {figure(-difference['upper'])} to {figure(-difference['lower'])})"


def on_scores(scores: pd.DataFrame, left_out: LeaveOneOut | None) -> Iterator[Finding]:
    for basis, found in scores.iterrows():
        figures = f"accuracy is {found['accuracy']:.1%} and log loss {figure(found['log_loss'])}"
        if left_out:
            doubt = f"; for {left_out.unreliable:,} rows that estimate is unreliable" * bool(left_out.unreliable)
            yield Finding("scores", str(basis), f"With each training row left out in turn, {figures}{doubt}.")
        elif basis == "training rows":
            sentence = f"On its own training rows, which flatter it, {figures}."
            yield Finding("scores", basis, sentence, "Score the model on rows that it has not seen, or run compare.")
        else:
            yield Finding("scores", str(basis), f"On these rows, which are not its training table, {figures}.")


def on_novelty(novel: int, rows: int) -> Iterator[Finding]:
    """A right model calls up to 1% of rows novel."""
    many = novel > 0.05 * rows and bdtrc(novel - 1, rows, 0.01) < 0.01
    sentence = f"{novel:,} of {rows:,} rows are unlike every class, where up to 1% would be by chance."
    remedy = "Do not act on the predictions for novel rows: look for errors, or for a class that the model lacks."
    yield Finding("novelty", "many" if many else "few", sentence, remedy if many else "")


def on_prior(sensitivity: Sensitivity | None, ranges: pd.DataFrame | None) -> Iterator[Finding]:
    """Power scaling is local, and cannot move a prior so tight that nothing does. Its predictions expose that one."""
    remedy = "Check that the prior says what you believe, or try a wider one."
    if ranges is not None and len(ranges):
        beyond = ranges[ranges["source"] == "observed"].groupby("feature", sort=False)["beyond_prior"].mean()
        if beyond.max() > CONFLICT and not (sensitivity and sensitivity.outcome == "sensitive"):
            sentence = (
                f"The fit may be sensitive to the prior, which conflicts with the data: {beyond.max():.0%} of the "
                f"values of {listed([beyond.idxmax()])} lie where it expected 1%."
            )
            yield Finding("prior", "sensitive", sentence, remedy)
            return
    if sensitivity is None:
        return
    points = 100 * sensitivity.probability_shift
    amount = f"{points:.1f}" if points >= 0.1 else "under 0.1"
    shift = f"doubling its strength would move a row's class probabilities by {amount} percentage points on average"
    if sensitivity.outcome == "sensitive":
        worst = sensitivity.decisive.iloc[0]
        sentence = (
            f"The fit is sensitive to the prior, above all in {worst['parameter']} (power scaling gives "
            f"{worst['prior']:.2f}, against a threshold of {sensitivity.threshold:.2f}); {shift}."
        )
        yield Finding("prior", "sensitive", sentence, remedy)
    else:
        extent = "matters little" if sensitivity.outcome == "insensitive" else "moves some parameters, but not far"
        yield Finding("prior", sensitivity.outcome, f"The prior {extent}: {shift}.")


def next_step(findings: list[Finding]) -> Finding:
    """Nothing else is worth acting on until sampling works."""
    remedies = [finding.remedy for finding in findings if finding.remedy]
    remedies = remedies[:1] if findings[0].outcome == "failed" else remedies
    advice = " ".join(remedies) or "Use the model, and heed the novel and abstain columns of its predictions."
    return Finding("next", "", f"Next, {advice[0].lower()}{advice[1:]}")


def figure(value: float) -> str:
    """A score in a sentence.

    >>> [figure(value) for value in (0.04567, -0.000012, 123.4, np.inf)]
    ['0.046', '0.000', '123', 'infinite']
    """
    if np.isinf(value):
        return "infinite"
    return f"{value:z,.{3 if abs(value) < 1 else 2 if abs(value) < 100 else 0}f}"
