"""Whether to use the model, the verdict on the model's own checks, and the order in which findings are told."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from scipy.special import bdtrc

from bayesnb.bayesian.diagnosis import FOR_MEANS, Diagnosis
from bayesnb.bayesian.posteriors.posterior import form_of
from bayesnb.core.errors import counted, listed
from bayesnb.core.wording import NOT_POOLED, TRY_POOLING, percentages
from bayesnb.estimator.classifier import fitted
from bayesnb.evaluation.checks.give_away import GiveAway
from bayesnb.evaluation.checks.model_fit import MAIN_AXIS, ModelFit
from bayesnb.evaluation.checks.prior import SMALL_SHIFT, Sensitivity
from bayesnb.evaluation.predicted import Predicted
from bayesnb.evaluation.scores.performance import ScoredRows
from bayesnb.evaluation.verdict import LEADING, Finding
from bayesnb.evaluation.verdict.predictive import ranks_well
from bayesnb.families import FAMILIES

MEND = "Mend the sampling, as advised above, and run again."
GRAVE_DIVERGENT = 0.01  # A larger share of divergent draws puts the mean probabilities in doubt.
CONFLICT = 0.25  # A prior is plainly wrong if this share of a feature's values lie beyond its 99% range.


def on_use(
    findings: list[Finding], scored: ScoredRows | None, predicted: Predicted, diagnosis: Diagnosis | None
) -> Finding:
    """The verdict's first sentence. "yes" needs evidence from rows that the model has not seen, and "recalibrate" is
    for a model whose only fault is its calibration."""
    if is_grave(diagnosis):
        return _no("its sampling failed, so its probabilities cannot be trusted", MEND)
    if scored is None:
        return _no("without labels, nothing here shows how well it predicts", "Assess it on rows that have labels.")
    by_topic = {finding.topic: finding for finding in findings}
    base_rate = by_topic["base_rate"]
    calibration = by_topic["calibration"]
    if base_rate.outcome == "unchecked":
        return _no(f"{base_rate.reason}, which cannot show how well it predicts", base_rate.remedy)

    beats = base_rate.outcome == "better"
    faults = [finding for finding in findings if finding.outcome == "miscalibrated"]
    if faults and (beats or (ranks_well(scored) and not predicted.was_seen)):
        merit = "it beats the base rate" if beats else f"it ranks the rows usefully (AUC {scored.auc.value:.2f})"
        sentence = f"Recalibrate the model before you use it: {merit}, but {faults[0].reason}."
        return Finding("use", "recalibrate", sentence, faults[0].remedy)
    if base_rate.outcome == "worse":
        sentence = "Do not use the model: its probabilities are worse than the base rate, which ignores every column."
        return Finding("use", "no", sentence, base_rate.remedy)
    if not beats:
        return _no("it does not clearly beat the base rate, which ignores every column", base_rate.remedy)
    if calibration.outcome == "unchecked":
        sentence = (
            "Use the model, with care: it beats the base rate, but these rows cannot show that its risks are right."
        )
        return Finding("use", "yes", sentence, calibration.remedy)
    sentence = "Use the model on rows like these: it beats the base rate, and its risks pass the test of calibration."
    return Finding("use", "yes", sentence)


def on_give_away(use: Finding, found: GiveAway | None) -> Finding:
    """The decision, withheld if the scores that favour the model may come from a column that gives the label away."""
    if found is None:
        return use
    name = listed([found.column])
    sentence = (
        f"Check whether {name} is known before the outcome: its {'blanks' if found.by_blanks else 'values'} alone give "
        f"the label in {found.right:,} of {found.rows:,} held-out rows."
    )
    remedy = f"If {name} is recorded with the outcome or after it, drop it and run again. Otherwise these scores stand."
    return Finding("use", "check", sentence, f"{remedy} {use.remedy}".strip())


def _no(reason: str, remedy: str) -> Finding:
    return Finding("use", "no", f"Do not use the model yet: {reason}.", remedy)


def is_usable(use: Finding, findings: list[Finding]) -> bool:
    """Whether the probabilities may be used as they are, and no other classifier's are better."""
    beaten = any(finding.outcome == "worse" for finding in findings if finding.topic in ("pooling", "best_rival"))
    return use.outcome == "yes" and not beaten


def in_order(use: Finding, findings: list[Finding]) -> list[Finding]:
    """The decision, the leading topics, the urgent checks, the others, and lastly what to do next.

    Until the model may be used, that advice comes only from the decision and the urgent checks.
    """
    advised = [use, *(finding for finding in findings if finding.urgent or use.outcome == "yes")]
    advice = " ".join(dict.fromkeys(finding.remedy for finding in advised if finding.remedy))
    usual = "Heed the novel and abstain columns of its predictions, and validate it again on any other population."
    ordered = sorted(findings, key=lambda finding: (finding.topic not in LEADING, not finding.urgent))
    return [use, *ordered, Finding("next", "", advice or usual)]


def is_grave(found: Diagnosis | None) -> bool:
    """Whether sampling failed so badly that the mean probabilities are in doubt."""
    if found is None or found.ok:
        return False
    mixed = found.r_hat < FOR_MEANS.r_hat and found.ess_bulk >= FOR_MEANS.ess
    return not mixed or found.divergences > GRAVE_DIVERGENT * found.chains * found.draws


def on_sampling(main: Diagnosis | None, others: list[Diagnosis]) -> Finding:
    if main is None:
        return Finding("sampling", "none", "This is a plug-in model: one estimate, with no sampling and no intervals.")
    fits = [main, *others]
    failed = [fit for fit in fits if not fit.ok]
    if failed:
        where = f" in {len(failed)} of {len(fits)} fits" if others else ""
        harm = "the scores may be a little off, and the intervals rough"
        if is_grave(main):
            harm = "the Bayesian results cannot be trusted yet"
        sentence = f"Sampling failed{where}: {harm}. {failed[0].advice[0]}"
        return Finding("sampling", "failed", sentence, MEND, urgent=True)
    folds = f" The {len(others)} fits to folds passed too." if others else ""
    return Finding("sampling", "ok", " ".join(main.advice) + folds)


def on_evidence(share: float | None, model: Any) -> Iterator[Finding]:
    """How much of the evidence the posterior gives, which is how far the checks of it speak for the probabilities."""
    if share is None:
        return
    if pool := fitted(model).pool_in_use:
        own, others = percentages(share, 1 - share)
        count = counted(sum(not name.startswith("stated ") for name in pool.names), "other model")
        sentence = (
            f"The posterior gives {own} of the evidence, and {count}, pooled with it, {others}. The checks of NUTS, of "
            "the fit and of the prior cover only the posterior's part."
        )
        yield Finding("evidence", "pooled", sentence)
    elif model.evidence == "auto" and model.predictive == "mean":
        yield Finding("evidence", "model", f"The posterior gives all the evidence. {NOT_POOLED} {TRY_POOLING}")
    else:
        yield Finding("evidence", "model", "The posterior gives all the evidence: no other model is pooled with it.")


def on_fit(fit: ModelFit | None, model: Any, usable: bool) -> Finding:
    """The checks are of the stated model. A misfit is urgent only if it may be why the probabilities are not usable."""
    if fit is None or fit.outcome == "unchecked":
        why = "the rows have no labels" if fit is None else "its classes have too few rows"
        return Finding("fit", "unchecked", f"The model's fit cannot be checked, because {why}.")
    worst, count = fit.checks.iloc[0], len(fit.checks)
    if fit.outcome == "fits":
        sentence = f"The model fits the data: rows simulated from it match the real ones in all {count:,} checks."
        if set(fit.checks["check"]) == {"unusual rows"}:
            sentence = "No misfit was found, though counts and words are checked only for an excess of unusual rows."
        return Finding("fit", "fits", sentence)
    if fit.outcome == "slight misfit":
        sentence = f"The model fits well enough. So many rows expose small flaws, and at worst {_flaw(worst)}."
        return Finding("fit", "slight misfit", sentence)
    flaws = f"it fails {fit.failed:,} of {count:,} checks. At worst, {_flaw(worst)}."
    families = set(model.families_.values())
    if "gaussian" in families and (fit.heavy_tails or worst["check"] == "unusual rows"):
        flaws += " The tails are heavier than a Gaussian's, so try family='student_t' (--family student_t)."
        if len(families) > 1:
            flaws += " In a mixed table, name each measurement: family={name: 'student_t'} (--family NAME=student_t)."
    if fitted(model).pooled:
        scope = "This affects its means and covariances, simulated rows and the novel flag"
        scope += ", and not the pooled probabilities." if usable else "."
        return Finding("fit", "misfit", f"The posterior does not describe the rows well: {flaws} {scope}")
    return Finding("fit", "misfit", f"The model does not fit: {flaws}", _fit_remedy(worst, model), urgent=not usable)


def _flaw(check: pd.Series) -> str:
    owner = f"class {listed([check['label']])}"
    feature = check["feature"]
    size = check["discrepancy"]
    if check["check"] == "correlation":
        return f"the correlation of {feature} in {owner} is {size:.2f} away from the model's"
    if check["check"] == "unusual rows":
        return f"{size:.0%} of {owner} lies where the model expects only its most unusual 1% of rows"
    subject = f"{owner} along its main axis" if feature == MAIN_AXIS else f"{listed([feature])} in {owner}"
    sizes = f"a discrepancy of {size:.2f}, where chance gives {check['chance_discrepancy']:.2f}"
    return f"the {check['check']} of {subject} is not the model's ({sizes})"


def _fit_remedy(check: pd.Series, model: Any) -> str:
    family = model.families_.get(check["feature"])
    form = form_of(fitted(model)).name
    if check["check"] == "correlation":
        if form in ("diagonal", "tied") and model.continuous_columns_:
            return "Try covariance='full', which learns each class's correlations."
        return "Drop or merge columns that depend on each other, since the model counts their evidence twice."
    if check["check"] == "unusual rows":
        return "Look for errors among the unusual rows."
    if family and not FAMILIES[family].continuous:
        return f"Try another family than {family} for {listed([check['feature']])}."
    if check["check"] == "distribution" and form == "tied":
        return "Try covariance='full', which gives each class its own spread."
    if check["check"] == "skew":
        return f"Try the logarithm of {listed([check['feature']])}, or another transformation that makes it symmetric."
    return "See whether the column that misfits is skewed (take logs) or has two clusters (split the class)."


def on_novelty(novel: int, rows: int) -> Finding:
    """A right model calls up to 1% of rows novel. They are "many" if they are over 5%, and significantly over 1%."""
    verb = "is" if novel == 1 else "are"
    sentence = (
        f"{novel:,} of {rows:,} rows ({novel / rows:.1%}) {verb} unlike every class; chance alone gives about 1%."
    )
    if novel <= 0.05 * rows or bdtrc(novel - 1, rows, 0.01) >= 0.01:
        return Finding("novelty", "few", sentence)
    remedy = "Do not act on the predictions for novel rows: look for errors, or for a class that the model lacks."
    return Finding("novelty", "many", sentence, remedy, urgent=True)


def on_prior(sensitivity: Sensitivity | None, beyond: pd.Series | None, pooled: bool) -> Iterator[Finding]:
    """Power scaling makes only a small change to the prior, and so misses a prior that is far too narrow. That shows
    instead in the share of each column's values that lie ``beyond`` what the prior predicts."""
    remedy = "Check that the prior says what you believe, or try a wider one."
    if beyond is not None and beyond.max() > CONFLICT and not (sensitivity and sensitivity.outcome == "sensitive"):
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
    whose, prior = ("the posterior's", "For the posterior, the prior") if pooled else ("a row's", "The prior")
    shift = f"doubling its strength would move {whose} class probabilities by {amount} percentage points on average"
    sentence = f"The fit is sensitive to the prior: {shift}."
    if sensitivity.outcome != "sensitive":
        extent = "matters little"
        if sensitivity.probability_shift >= SMALL_SHIFT:
            extent = "has some effect"
        elif sensitivity.outcome == "slight":
            extent = "moves some parameters, but matters little"
        sentence, remedy = f"{prior} {extent}: {shift}.", ""
    elif len(sensitivity.decisive):
        worst = sensitivity.decisive.iloc[0]
        sentence = (
            f"Some parameters are sensitive to the prior, above all {worst['parameter']} (power scaling gives "
            f"{worst['prior']:.2f}, against a threshold of {sensitivity.threshold:.2f}); {shift}."
        )
    yield Finding("prior", sensitivity.outcome, sentence, remedy)
