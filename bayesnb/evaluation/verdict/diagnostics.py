"""The verdict on the model itself: its sampling, its fit to the rows, novel rows, and its prior."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from scipy.special import bdtrc

from bayesnb.bayesian.diagnosis import R_HAT, Diagnosis
from bayesnb.core.errors import counted, listed
from bayesnb.evaluation import internals
from bayesnb.evaluation.checks.checked import Checked
from bayesnb.evaluation.checks.model_fit import MAIN_AXIS
from bayesnb.evaluation.checks.sensitivity import SMALL_SHIFT
from bayesnb.evaluation.verdict.finding import Finding
from bayesnb.evaluation.verdict.wording import rounded_down

MEND = "Mend the sampling, as advised above, and run again."
GRAVE_R_HAT = 1.05  # The chains then differ by about a third of a standard deviation.
GRAVE_ESS = 100  # Fewer leave a mean in doubt by over a tenth of its standard deviation.
GRAVE_DIVERGENT = 0.01  # Of the draws.
CONFLICT = 0.25  # The share of a feature's values beyond the prior's 99% range at which it is plainly wrong.


def is_grave(found: Diagnosis | None) -> bool:
    """Whether a fit failed so badly that its mean probabilities are in doubt, and not only the ends of intervals."""
    if found is None or found.ok:
        return False
    mixed = found.r_hat < GRAVE_R_HAT and found.ess_bulk >= GRAVE_ESS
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
    least = min(min(fit.ess_bulk, fit.ess_tail) for fit in fits)
    worth = f"every parameter's draws are worth at least {rounded_down(least)} independent ones"
    where = f" in all {len(fits)} fits" if others else ""
    if all(fit.exact for fit in fits):
        return Finding("sampling", "ok", f"Sampling worked{where}: the draws are exact, and {worth}.")
    how = "no draw diverged"
    discarded = sum(fit.discarded_divergences for fit in fits)
    if discarded:
        how = f"it restarted with smaller steps after {counted(discarded, 'divergence')}, no kept draw diverged"
    worst = max(fits, key=lambda fit: fit.r_hat)
    r_hat = worst.r_hat_text
    if worst.r_hat >= R_HAT:
        r_hat += f" (among {len(worst.parameters):,} parameters a few pass {R_HAT} by chance)"
    return Finding("sampling", "ok", f"Sampling worked{where}: {how}, R-hat is at most {r_hat}, and {worth}.")


def on_fit(checked: Checked, probabilities_stand: bool) -> Finding:
    """The checks are of the stated model. Its misfit is urgent only where it may be why the probabilities fail."""
    fit = checked.fit
    if fit is None or fit.outcome == "unchecked":
        why = "the rows have no labels" if fit is None else "its classes have too few rows"
        return Finding("fit", "unchecked", f"The model's fit cannot be checked, because {why}.")
    checks = fit.checks
    worst = fit.checks.iloc[0]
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
    tails = ""
    families = set(checked.model.families_.values())
    if "gaussian" in families and (fit.heavy_tails or worst["check"] == "unusual rows"):
        tails = "For classes with heavier tails than a Gaussian's, try family='student_t' (--family student_t)."
        if len(families) > 1:
            tails += " In a mixed table, name each measurement: family={name: 'student_t'} (--family NAME=student_t)."
    if checked.pooled:
        opening = "The stated model, which is one of the pooled views, does not fit"
        if probabilities_stand:
            opening = "The stated model's parameters mislead, though the pooled probabilities do not suffer"
        return Finding("fit", "misfit", f"{opening}: {flaws}", tails)
    remedy = f"{_fit_remedy(worst, checked.model)} {tails}".strip()
    return Finding("fit", "misfit", f"The model does not fit: {flaws}", remedy, urgent=not probabilities_stand)


def _flaw(check: pd.Series) -> str:
    owner = f"class {listed([check['label']])}"
    feature = check["feature"]
    gap = check["gap"]
    if check["check"] == "correlation":
        return f"the correlation of {feature} in {owner} is {gap:.2f} away from the model's"
    if check["check"] == "unusual rows":
        return f"{gap:.0%} of {owner} lies where the model expects only its most unusual 1% of rows"
    subject = f"{owner} along its main axis" if feature == MAIN_AXIS else f"{listed([feature])} in {owner}"
    sizes = f"a gap of {gap:.2f}, where chance gives {check['chance_gap']:.2f}"
    return f"the {check['check']} of {subject} is not the model's ({sizes})"


def _fit_remedy(check: pd.Series, model: Any) -> str:
    family = model.families_.get(check["feature"])
    form = internals.stated(model).form.name
    if check["check"] == "correlation":
        if form in ("diagonal", "tied") and model.continuous_columns_:
            return "Try covariance='full', which learns each class's correlations."
        return "Drop or merge columns that depend on each other, since the model counts their evidence twice."
    if check["check"] == "unusual rows":
        return "Look for errors among the unusual rows."
    if family and not internals.is_continuous(family):
        return f"Try another family than {family} for {listed([check['feature']])}."
    if check["check"] == "distribution" and form == "tied":
        return "Try covariance='full', which gives each class its own spread."
    if check["check"] == "skew":
        return f"Try the logarithm of {listed([check['feature']])}, or another transformation that makes it symmetric."
    return "See whether the column that misfits is skewed (take logs) or has two clusters (split the class)."


def on_novelty(novel: int, rows: int) -> Finding:
    """A right model calls up to 1% of rows novel. They are many at five times that, if it is beyond chance."""
    verb = "is" if novel == 1 else "are"
    sentence = (
        f"{novel:,} of {rows:,} rows ({novel / rows:.1%}) {verb} unlike every class; chance alone gives about 1%."
    )
    if novel <= 0.05 * rows or bdtrc(novel - 1, rows, 0.01) >= 0.01:
        return Finding("novelty", "few", sentence)
    remedy = "Do not act on the predictions for novel rows: look for errors, or for a class that the model lacks."
    return Finding("novelty", "many", sentence, remedy, urgent=True)


def on_prior(checked: Checked) -> Iterator[Finding]:
    """Power scaling is local, and cannot move a prior so tight that nothing does. The share of each column's values
    beyond the prior's predictions exposes that one."""
    sensitivity = checked.sensitivity
    beyond = checked.prior_conflicts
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
    whose = "the stated model's" if checked.pooled else "a row's"
    shift = f"doubling its strength would move {whose} class probabilities by {amount} percentage points on average"
    if sensitivity.outcome != "sensitive":
        extent = "matters little"
        if sensitivity.probability_shift >= SMALL_SHIFT:
            extent = "has some effect"
        elif sensitivity.outcome == "slight":
            extent = "moves some parameters, but matters little to the predictions"
        yield Finding("prior", sensitivity.outcome, f"The prior {extent}: {shift}.")
    elif len(sensitivity.decisive):
        worst = sensitivity.decisive.iloc[0]
        sentence = (
            f"Some parameters are sensitive to the prior, above all {worst['parameter']} (power scaling gives "
            f"{worst['prior']:.2f}, against a threshold of {sensitivity.threshold:.2f}); {shift}."
        )
        yield Finding("prior", "sensitive", sentence, remedy)
    else:
        yield Finding("prior", "sensitive", f"The fit is sensitive to the prior: {shift}.", remedy)
