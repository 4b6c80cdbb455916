"""The verdict: each finding as a plain sentence that quotes the figure it rests on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bayesnb.core.arrays import Floats
from bayesnb.core.errors import counted, listed
from bayesnb.evaluation import internals
from bayesnb.evaluation.checks.leave_one_out import LeaveOneOut
from bayesnb.evaluation.checks.model_fit import MAIN_AXIS, ModelFit
from bayesnb.evaluation.checks.sensitivity import Sensitivity
from bayesnb.evaluation.folds.cross_validation import CrossValidation
from bayesnb.evaluation.names import ALONE, BASE_RATE, BAYESIAN, LABELLED_ONLY, PLUG_IN, VARIANTS
from bayesnb.evaluation.scores.performance import Scored
from bayesnb.evaluation.scores.scoring import MEASURES, Design, differences, negligible, row_scores
from bayesnb.evaluation.scores.shares import wilson
from bayesnb.evaluation.verdict.wording import decimals, rounded_down, supported
from bayesnb.sampling.diagnosis import R_HAT, Diagnosis

CONFLICT = 0.25  # The share of a feature's values beyond the prior's 99% range at which it is plainly wrong.
_WIDE_GAP = 0.1  # In log loss.
_ROWS_TO_PROVE = 50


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
    least = min(min(fit.ess_bulk, fit.ess_tail) for fit in fits)
    worth = f"every parameter's draws are worth at least {rounded_down(least)} independent ones"
    where = f" in all {len(fits)} fits" if others else ""
    if all(fit.exact for fit in fits):
        return Finding("sampling", "ok", f"Sampling worked{where}: the draws are exact, and {worth}.")
    how = "no draw diverged"
    if discarded := sum(fit.discarded_divergences for fit in fits):
        how = (
            f"it restarted with smaller steps after {counted(discarded, 'divergence')}, no draw that was kept diverged"
        )
    worst = max(fits, key=lambda fit: fit.r_hat)
    chance = f" (among {len(worst.parameters):,} parameters a few pass {R_HAT} by chance)" * (worst.r_hat >= R_HAT)
    r_hat = worst.r_hat_text + chance
    return Finding("sampling", "ok", f"Sampling worked{where}: {how}, R-hat is at most {r_hat}, and {worth}.")


def on_fit(fit: ModelFit | None, model: Any, absorbed: bool) -> Finding:
    """The checks are of the stated model. A misfit is ``absorbed`` if the pooled probabilities do not suffer by it."""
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
    flaws = f"it fails {failed:,} of {len(checks):,} checks. At worst, {_flaw(worst)}."
    if absorbed:
        opening = "Pooling has absorbed a misfit, so the probabilities stand, but the stated model's parameters do not"
        return Finding("fit", "misfit", f"{opening} describe the classes well: {flaws}")
    return Finding("fit", "misfit", f"The model does not fit: {flaws}", _fit_remedy(worst, model))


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
    family, form = model.families_.get(check["feature"]), internals.stated(model).form.name
    if check["check"] == "correlation":
        if form in ("diagonal", "tied") and model.continuous_columns_:
            return "Try covariance='full', which learns each class's correlations."
        return "Drop or merge columns that depend on each other, since the model counts their evidence twice."
    if check["check"] == "unusual rows":
        light = model.continuous_columns_ and np.isinf(model.degrees_of_freedom_).all()
        return "Look for errors among the unusual rows" + (", or try family='student_t'." if light else ".")
    if family and not internals.is_continuous(family):
        return f"Try another family than {family} for {listed([check['feature']])}."
    if check["check"] == "distribution" and form == "tied":
        return "Try covariance='full', which gives each class its own spread."
    if check["check"] == "skew":
        return f"Try the logarithm of {listed([check['feature']])}, or another transformation that makes it symmetric."
    return "See whether the column that misfits is skewed (take logs) or has two clusters (split the class)."


def on_rivals(run: CrossValidation, pooled: bool) -> Iterator[Finding]:
    """The gain in steps, from the plug-in classifier to the posterior to the pool; then against all the others."""
    yield _on_plug_in(run, pooled)
    if pooled:
        outcome, evidence = _against(run, run.supervised, ALONE)
        stance = _stance(outcome, "improves on", "does worse than", "shows no clear gain over")
        remedy = "Set evidence='model', since the model alone predicts better here." * (outcome == "worse")
        yield _judged("pooling", outcome, f"Pooling the evidence {stance} the model alone: {evidence}.", remedy)
    if LABELLED_ONLY in run.scores.index:
        outcome, evidence = _against(run, BAYESIAN, LABELLED_ONLY)
        rows = counted(len(run.data) - len(run.data.labelled), "unlabelled row")
        stance = _stance(outcome, "improves on", "does worse than", "shows no clear gain over")
        sentence = f"Learning from {rows} too {stance} the labelled rows alone: {evidence}."
        yield _judged("unlabelled", outcome, sentence, "Leave semi_supervised off." * (outcome == "worse"))
    if len(others := run.scores.drop([*VARIANTS, PLUG_IN, BASE_RATE], errors="ignore")):
        best = others.sort_values(["log_loss", "brier"]).index[0]
        outcome, evidence = _against(run, BAYESIAN, best)
        stance = _stance(outcome, "is better than", "is worse than", "is not clearly ahead of or behind")
        remedy = f"If you need only class probabilities, prefer {best}." * (outcome == "worse")
        sentence = f"The Bayesian classifier {stance} the best of the others, {best}: {evidence}."
        yield _judged("best_rival", outcome, sentence, remedy)
    yield _on_base_rate(*_against(run, BAYESIAN, BASE_RATE))


def _on_plug_in(run: CrossValidation, pooled: bool) -> Finding:
    if PLUG_IN in run.failures:
        opening = "The plug-in classifier cannot be fitted to these data, while the Bayesian one can."
        return Finding("plug_in", "no plug-in fit", f"{opening} {run.failures[PLUG_IN].partition(' Set shrinkage')[0]}")
    outcome, evidence = _against(run, ALONE, PLUG_IN)
    undecided = "brings no gain over" if outcome == "equal" else "shows no gain beyond chance over"
    stance = _stance(outcome, "is better than", "is worse than", undecided)
    remedies = {
        "worse": "Prefer the plug-in classifier here, or try another prior.",
        "equal": "The plug-in classifier is enough, unless you need credible intervals.",
    }
    remedy = remedies.get(outcome, "") if not pooled or _against(run, BAYESIAN, PLUG_IN)[0] == outcome else ""
    subject = "The Bayesian model alone" if pooled else "The Bayesian classifier"
    return _judged("plug_in", outcome, f"{subject} {stance} the plug-in one: {evidence}.", remedy)


def _on_base_rate(outcome: str, evidence: str) -> Finding:
    stance = _stance(outcome, "beats", "does worse than", "does not clearly beat")
    sentence = f"The classifier {stance} the base rate, which ignores every column: {evidence}."
    remedy = "Do not rely on the predictions yet: they may need more rows, or columns that say more of the class."
    return _judged("base_rate", outcome, sentence, remedy * (outcome != "better"))


def on_base_rate_of(scored: Scored, shares: Floats) -> Iterator[Finding]:
    """One fitted model against its training rows' class shares. It speaks only if it has bad news."""
    with np.errstate(divide="ignore"):
        guesses = np.tile(np.log(shares), (len(scored.codes), 1))
    if len(scored.codes) > 1:
        ours, theirs = (row_scores(each, scored.codes) for each in (scored.log_probability, guesses))
        table = differences(ours, theirs, Design(scored.unit, scored.unit, overlap=0.0))
        outcome, evidence = _decided(table, ours.mean(), theirs.mean(), len(scored.codes))
        # Among a few new rows, or those of one class, a good model may well fail to prove itself.
        if outcome == "worse" or (outcome != "better" and len(scored.codes) >= _ROWS_TO_PROVE):
            yield _on_base_rate(outcome, evidence)


def _judged(topic: str, outcome: str, sentence: str, remedy: str) -> Finding:
    return Finding(topic, outcome if outcome in ("better", "worse") else "no gain", sentence, remedy)


def _stance(outcome: str, better: str, worse: str, undecided: str) -> str:
    words = {"better": better, "worse": worse}.get(outcome, undecided)
    return {"ahead": "appears far ahead of", "behind": "appears far behind"}.get(outcome, words)


def _against(run: CrossValidation, first: str, second: str) -> tuple[str, str]:
    rows = int(run.data.units(run.rows).max()) + 1
    return _decided(run.differences(first, second), run.scores.loc[first], run.scores.loc[second], rows)


def _decided(table: pd.DataFrame, ours: pd.Series, theirs: pd.Series, rows: int) -> tuple[str, str]:
    """The outcome and its evidence. Short of "better" or "worse", it is "equal", "no gain" or, where one log loss
    is twice the other and yet not beyond chance, "ahead" or "behind".

    Log loss decides. A few confident mistakes can make its interval very wide, and then the Brier score, which is
    bounded, decides if it points the same way.
    """
    loss, brier = table.loc["log_loss"], table.loc["brier"]
    outcome, evidence, gap = loss["outcome"], _evidence("log_loss", ours, theirs, loss), loss["difference"]
    if outcome == "no gain":
        if abs(gap) <= negligible(ours["log_loss"]):
            outcome = "equal"
        elif brier["outcome"] != "no gain" and not gap * brier["difference"] < 0:
            outcome, evidence = brier["outcome"], f"{evidence}, {_evidence('brier', ours, theirs, brier)}"
        elif abs(gap) > max(_WIDE_GAP, min(ours["log_loss"], theirs["log_loss"])):
            outcome = "ahead" if gap < 0 else "behind"
    evidence += f", and accuracy {_percent(ours['accuracy'], rows)} against {_percent(theirs['accuracy'], rows)}"
    return outcome, evidence + ". That gap rests on few rows, and may be chance" * (outcome in ("ahead", "behind"))


def _evidence(measure: str, ours: pd.Series, theirs: pd.Series, difference: pd.Series) -> str:
    """The interval is that of the table of differences: ours less theirs."""
    lower, upper = difference["lower"], difference["upper"]
    scores = f"{MEASURES[measure]} {' against '.join(_scores([ours[measure], theirs[measure]], (upper - lower) / 2))}"
    if not np.isfinite(difference["difference"]):
        return scores
    low, high = (supported(end, lower, upper) for end in (lower, upper))
    return f"{scores} (95% interval of the difference {low} to {high})"


def _scores(values: list[float], margin: float) -> list[str]:
    """To the same places: those that the margin supports, though never so few that a small score reads as none."""
    places = max(decimals(each) for each in (margin, min(values) / 3, 1.0) if np.isfinite(each))
    return [f"{value:,.{places}f}" if np.isfinite(value) else "infinite" for value in values]


def _percent(share: float, rows: int) -> str:
    return supported(share, *wilson(0.5, rows), percent=True)


def on_scores(scored: Scored, basis: str, left_out: LeaveOneOut | None) -> Finding:
    scores = row_scores(scored.log_probability, scored.codes)
    loss = scores["log_loss"]
    margin = 2 * loss.sem() if np.isfinite(loss).all() else np.nan
    accuracy, (mean,) = _percent(scores["accuracy"].mean(), len(scores)), _scores([loss.mean()], margin)
    figures = f"accuracy is {accuracy} and log loss {mean}"
    if basis == "held-out rows":
        sentence = f"With the training rows held out in turn from the views, though not from their weights, {figures}."
        return Finding("scores", basis, sentence)
    if left_out:
        doubt = f"; for {counted(left_out.unreliable, 'row')} that estimate is unreliable" * bool(left_out.unreliable)
        return Finding("scores", basis, f"With each training row left out in turn, {figures}{doubt}.")
    if basis == "training rows":
        sentence = f"On its own training rows, which flatter it, {figures}."
        return Finding("scores", basis, sentence, "Score the model on rows that it has not seen, or run compare.")
    return Finding("scores", basis, f"On these rows, which are not its training table, {figures}.")


def on_novelty(novel: int, rows: int) -> Finding:
    """A right model calls up to 1% of rows novel."""
    many = novel > 0.05 * rows and bdtrc(novel - 1, rows, 0.01) < 0.01
    sentence = f"{novel:,} of {rows:,} rows are unlike every class, where up to 1% would be by chance."
    remedy = "Do not act on the predictions for novel rows: look for errors, or for a class that the model lacks."
    return Finding("novelty", "many" if many else "few", sentence, remedy if many else "")


def on_prior(sensitivity: Sensitivity | None, beyond: pd.Series) -> Iterator[Finding]:
    """Power scaling is local, and cannot move a prior so tight that nothing does. The share of each column's values
    ``beyond`` its predictions exposes that one."""
    remedy = "Check that the prior says what you believe, or try a wider one."
    if beyond.max() > CONFLICT and not (sensitivity and sensitivity.outcome == "sensitive"):
        sentence = (
            f"The fit may be sensitive to the prior, which conflicts with the data: about {beyond.max():.0%} of the "
            f"training values of {listed([beyond.idxmax()])} lie where it expected 1%."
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


def in_order(findings: list[Finding]) -> list[Finding]:
    """A base rate that is not beaten comes first, and what to do next comes last.

    Nothing else is worth acting on until sampling works.
    """
    findings = sorted(findings, key=lambda finding: not (finding.topic == "base_rate" and finding.remedy))
    urgent = [finding.remedy for finding in findings if finding.outcome == "failed"]
    advice = " ".join(urgent or [finding.remedy for finding in findings if finding.remedy])
    advice = advice or "Use the model, and heed the novel and abstain columns of its predictions."
    return [*findings, Finding("next", "", f"Next, {advice[0].lower()}{advice[1:]}")]
