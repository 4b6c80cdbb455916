"""The verdict on the predictions: discrimination, calibration, the base rate, the cutoff, and subgroups."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesnb.core.errors import counted, listed
from bayesnb.evaluation.checks.checked import Checked
from bayesnb.evaluation.held_out import HELD_OUT, LEFT_OUT, NEW, RECALIBRATION, TRAINING, WEIGHTS, Predicted
from bayesnb.evaluation.scores.calibration_line import FEWEST_EVENTS, CalibrationLine
from bayesnb.evaluation.scores.performance import Scored
from bayesnb.evaluation.scores.scoring import Design
from bayesnb.evaluation.verdict import contests
from bayesnb.evaluation.verdict.finding import Finding
from bayesnb.evaluation.verdict.wording import in_words, percentages, with_interval

RECALIBRATE = "with model.recalibrated(X, y) or bayesnb recalibrate"
WITHOUT_LABELS = Finding("calibration", "unchecked", "Calibration cannot be checked, because the rows have no labels.")
_WHERE = {
    NEW: "On these rows, which are not its training table",
    HELD_OUT: "On held-out rows",
    LEFT_OUT: "With each training row left out in turn",
    TRAINING: "On its own training rows, which flatter it",
    WEIGHTS: "On training rows held out from its views, though not from their weights",
    RECALIBRATION: "On the rows that it was recalibrated on",
}


def on_scores(scored: Scored, predicted: Predicted, checked: Checked) -> Finding:
    where = _WHERE[predicted.tuned or predicted.basis]
    accuracy, majority = percentages(scored.accuracy.value, scored.shares.max())
    at = "" if scored.target.cutoff is None else " at the cutoff"
    figures = f"accuracy{at} is {accuracy}, where always naming the commonest class gives {majority}"
    if not np.isnan(scored.auc.value):
        figures = f"the AUC is {with_interval(*scored.auc.with_interval(), null=0.5)} and {figures}"
    sentence = f"{where}, {figures}."
    left_out = checked.leave_one_out
    if predicted.basis == LEFT_OUT and left_out and left_out.unreliable:
        sentence += f" For {counted(left_out.unreliable, 'row')} that estimate is unreliable."
    return Finding("scores", predicted.basis, sentence)


def as_shown(calibration: str, predicted: Predicted) -> str:
    """Rows from which a model, or its last step, learned can show that it is miscalibrated, but not that it is not."""
    learned_from = predicted.basis == TRAINING or predicted.tuned
    return "unchecked" if calibration == "calibrated" and learned_from else calibration


def on_calibration(scored: Scored, predicted: Predicted, fixed_weights: bool) -> Finding:
    """It quotes the event, or else the class whose calibration is most in doubt."""
    outcome = scored.calibration()
    lines = scored.lines
    alike = [k for k, line in lines.items() if line.outcome(len(lines)) == outcome]
    worst = min(alike, key=lambda k: lines[k].p_value)
    line = lines[worst]
    risk, observed = percentages(line.mean_risk, line.observed)
    label = listed([scored.target.classes[worst]])
    level = f"the mean predicted risk of {label} is {risk} against {observed} observed"
    figures = level if len(lines) == 1 else f"at worst, {level}"
    if np.isfinite(line.slope).all():
        figures += f", and the calibration slope is {with_interval(*line.slope, null=1)}, where 1 is ideal"

    if outcome == "miscalibrated":
        faults = in_words(_faults(line) or ["off"])
        sentence = f"The risks are {faults}: {figures}."
        if fixed_weights:
            sentence += " If these rows are not from the population that class_prior describes, that is to be expected."
        reason = f"its risks are {faults}" if len(lines) == 1 else f"its risks of {label} are {faults}"
        if line.intercept.lower > 0 or line.intercept.upper < 0:
            reason += f" ({risk} predicted, {observed} observed)"
        remedy = f"Recalibrate it on labelled rows that it was not trained on, {RECALIBRATE}. Check it on others."
        return Finding("calibration", outcome, sentence, remedy, reason)
    if as_shown(outcome, predicted) == "calibrated":
        opening = "No miscalibration was found"
        if _faults(line, plain=True):
            opening = f"The risks may be {in_words(_faults(line))}, but not by enough, or surely enough, to correct"
        return Finding("calibration", outcome, f"{opening}: {figures}.")
    if outcome == "calibrated":
        why = "the model was tuned to these very rows"
        remedy = "To check its calibration, assess it on other rows."
    else:
        most = max(each.fewest for each in lines.values())
        units = "rows" if scored.units == round(len(scored) / scored.repeats) else "groups"
        why = f"that needs {FEWEST_EVENTS} {units} of a class and as many of others, and there are only {most}"
        remedy = "Check its calibration on more rows before you take its risks at their word."
    return Finding("calibration", "unchecked", f"Calibration is unchecked, because {why}. Here {level}.", remedy)


def _faults(line: CalibrationLine, plain: bool = False) -> list[str]:
    """Each is named only if its 95% interval shows it. Risks that part the two sides have no slope, and could all
    have been bolder; that is not ``plain``."""
    separated = np.isnan(line.slope.value) and line.fewest > 0 and not plain
    faults = {
        "too high": line.intercept.upper < 0,
        "too low": line.intercept.lower > 0,
        "too extreme": line.slope.upper < 1,
        "too cautious": line.slope.lower > 1,
    }
    return [fault for fault, shown in faults.items() if shown] or (["too cautious"] if separated else [])


def on_own_base_rate(scored: Scored, predicted: Predicted) -> Finding:
    """Against the class shares of these very rows, which is what a site knows without any model."""
    if scored.shares.max() == 1 or scored.units < 2:
        why = "are all of one class" if scored.shares.max() == 1 else "are all of one group"
        sentence = f"The model cannot be held against the base rate, because the scored rows {why}."
        return Finding("base_rate", "unchecked", sentence, "Assess it on more varied rows.", f"these rows {why}")
    with np.errstate(divide="ignore"):
        base_rate = replace(scored, log_probability=np.tile(np.log(scored.shares), (len(scored), 1)))
    found = contests.contest(scored, base_rate, Design(scored.unit, scored.unit, overlap=0.0))
    if found.standing == "better" and predicted.basis == TRAINING:
        sentence = f"On its training rows almost any model beats the base rate, so that is unchecked: {found.evidence}."
        remedy = "Assess it on rows that it has not seen, or run compare."
        return Finding("base_rate", "unchecked", sentence, remedy, "it was scored on its own training rows")
    return contests.on_base_rate(found, scored, "these rows' own base rate, which ignores every column")


def on_cutoff(scored: Scored) -> Iterator[Finding]:
    """The outcome is that of its net benefit, against the better of treating all and treating none."""
    event = scored.target.event
    cutoff = scored.target.cutoff
    if event is None or cutoff is None or scored.shares.max() == 1 or scored.units < 2:
        return
    rates = scored.rates(event)
    sensitivity, specificity = percentages(rates["sensitivity"].value, rates["specificity"].value)
    worth = np.where(scored.codes == event, 100.0, -100 * cutoff / (1 - cutoff))  # Of treating each row.
    treat_all = worth.mean() > 0
    gains = worth * (scored.called == event) - (worth if treat_all else 0)
    gain = gains.mean()
    margin = Design(scored.unit, scored.unit, overlap=0.0).margin(gains)
    benefit = with_interval(gain, gain - margin, gain + margin, null=0)
    sentence = (
        f"From a risk of {100 * cutoff:g}%, sensitivity is {sensitivity} and specificity {specificity}. The net "
        f"benefit over treating {'all' if treat_all else 'none'} is {benefit} true positives in 100 rows."
    )
    if gain > margin:
        yield Finding("cutoff", "better", sentence)
    elif gain < -margin:
        yield Finding("cutoff", "worse", sentence, "As it stands, acting on it at this cutoff does harm.")
    else:
        yield Finding("cutoff", "no gain", sentence, "It is not shown to improve decisions at this cutoff.")


def on_subgroups(table: pd.DataFrame) -> Iterator[Finding]:
    if table.empty:
        return
    sentence = f"Among {counted(len(table), 'subgroup')},"
    areas = table["auc"].dropna().sort_values()
    if len(areas) > 1:
        low, high = (f"{areas.iloc[end]:.2f} in {listed([areas.index[end]])}" for end in (0, -1))
        sentence += f" the AUC runs from {low} to {high}, and"
    failed, passed = (table.index[table["calibration"] == each] for each in ("miscalibrated", "calibrated"))
    unchecked = len(table) - len(failed) - len(passed)
    rest = f"; {unchecked:,} could not be checked" if unchecked else ""
    if len(failed):
        where = f"miscalibrated in {listed(failed, most=4)}"
        remedy = f"Recalibrate it for each such subgroup, on labelled rows of its own, {RECALIBRATE}."
        yield Finding(
            "subgroups", "miscalibrated", f"{sentence} the risks are {where}{rest}.", remedy, f"its risks are {where}"
        )
    elif len(passed):
        yield Finding("subgroups", "calibrated", f"{sentence} none is miscalibrated beyond chance{rest}.")
    else:
        yield Finding("subgroups", "unchecked", f"{sentence} calibration could not be checked in any.")
