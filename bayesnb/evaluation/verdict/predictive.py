"""The verdict on the predictions: their discrimination and calibration, and how they compare with a rival's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnb.core.errors import counted, listed
from bayesnb.core.wording import MEASURES, decimals, in_words, percentages, supported, with_interval
from bayesnb.evaluation.checks.leave_one_out import LeaveOneOut
from bayesnb.evaluation.predicted import (
    LEFT_OUT,
    Predicted,
)
from bayesnb.evaluation.scores import Design, differences, negligible
from bayesnb.evaluation.scores.calibration import FEWEST_EVENTS, CalibrationLine
from bayesnb.evaluation.scores.performance import ScoredRows
from bayesnb.evaluation.verdict import Finding
from bayesnb.model.recognising import SHARED_GROUPS

USEFUL_AUC = 0.6  # Once calibrated, a lower one cuts the base rate's log loss by under 2%, which is negligible.
_LARGE_DIFFERENCE = 0.1  # In log loss. A smaller one that is not significant is called unclear.
RECALIBRATE = "with model.recalibrated(X, y) or bayesnb recalibrate"
WITHOUT_LABELS = Finding("calibration", "unchecked", "Calibration cannot be checked, because the rows have no labels.")
_VERBS = {
    "better": "is better than",
    "worse": "is worse than",
    "level": "is level with",
    "unclear": "is not clearly better or worse than",
    "ahead": "appears far ahead of",
    "behind": "appears far behind",
}


def on_scores(scored: ScoredRows, predicted: Predicted, left_out: LeaveOneOut | None) -> Finding:
    where = predicted.in_words.capitalize()
    accuracy, majority = percentages(scored.accuracy.value, scored.shares.max())
    at = "" if scored.response.cutoff is None else " at the cutoff"
    figures = f"accuracy{at} is {accuracy}, where always naming the commonest class gives {majority}"
    if not np.isnan(scored.auc.value):
        figures = f"the AUC is {with_interval(*scored.auc.with_interval(), null=0.5)} and {figures}"
    sentence = f"{where}, {figures}."
    if predicted.basis == LEFT_OUT and left_out and left_out.unreliable:
        sentence += f" For {counted(left_out.unreliable, 'row')} that estimate is unreliable."
    return Finding("scores", predicted.basis, sentence)


def on_classes(scored: ScoredRows) -> Iterator[Finding]:
    """Name the classes of which the scores say nothing, and those that the model never predicts."""
    classes, faults = scored.response.classes, []
    for missing, what in (
        (classes[scored.shares == 0], "had no scored row"),
        (np.delete(classes, scored.decisions), "got no prediction"),
    ):
        faults += [f"{len(missing):,} {what} ({listed(missing, most=3)})"] if len(missing) else []
    if faults:
        remedy = (
            "For a rare event, set a cutoff." if len(classes) == 2 else "Merge rare classes, or label more of them."
        )
        yield Finding("classes", "incomplete", f"Of the {len(classes):,} classes, {in_words(faults)}.", remedy)


def as_shown(calibration: str, predicted: Predicted) -> str:
    """Rows that a model was tuned to can show that it is miscalibrated, but cannot show that it is calibrated."""
    learned_from = predicted.was_seen or predicted.tuned
    return "unchecked" if calibration == "calibrated" and learned_from else calibration


def on_calibration(scored: ScoredRows, predicted: Predicted, fixed_weights: bool) -> Finding:
    """The sentence gives the figures of the event, or else of the class whose calibration is most in doubt."""
    outcome = scored.calibration()
    lines = scored.lines
    alike = [k for k, line in lines.items() if line.outcome(len(lines)) == outcome]
    worst = min(alike, key=lambda k: lines[k].p_value)
    line = lines[worst]
    risk, observed = percentages(line.mean_risk, line.observed)
    label = listed([scored.response.classes[worst]])
    level = f"the mean predicted risk of {label} is {risk} against {observed} observed"
    figures = level if len(lines) == 1 else f"at worst, {level}"
    if np.isfinite(line.slope).all():
        figures += f", and the calibration slope is {with_interval(*line.slope, null=1)}, where 1 is ideal"

    if outcome == "miscalibrated":
        # Risks that separate the events from the other rows have no slope, and could all have been more extreme.
        faults = in_words(_faults(line) or ["too cautious" if np.isnan(line.slope.value) else "off"])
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
        if _faults(line):
            opening = f"The risks may be {in_words(_faults(line))}, but not by enough, or surely enough, to correct"
        return Finding("calibration", outcome, f"{opening}: {figures}.")
    if outcome == "calibrated":
        why = "the model was tuned to these very rows"
        remedy = "To check its calibration, assess it on other rows."
    else:
        most = max(each.fewest for each in lines.values())
        units = "rows" if scored.units == round(len(scored) / scored.repeats) else "groups"
        why = f"that needs {FEWEST_EVENTS} {units} of a class and as many of others, and there are only {most}"
        remedy = "Check its calibration on more rows before you rely on its risks."
    return Finding("calibration", "unchecked", f"Calibration is unchecked, because {why}. Here {level}.", remedy)


def _faults(line: CalibrationLine) -> list[str]:
    """The faults that the 95% intervals of the intercept and the slope show."""
    faults = {
        "too high": line.intercept.upper < 0,
        "too low": line.intercept.lower > 0,
        "too extreme": line.slope.upper < 1,
        "too cautious": line.slope.lower > 1,
    }
    return [fault for fault, shown in faults.items() if shown]


def on_own_base_rate(scored: ScoredRows, predicted: Predicted) -> Finding:
    """Compare the model with the class shares of the scored rows, which a site knows without any model."""
    if scored.shares.max() == 1 or scored.units < 2:
        why = "are all of one class" if scored.shares.max() == 1 else "are all of one group"
        sentence = f"The model cannot be held against the base rate, because the scored rows {why}."
        return Finding("base_rate", "unchecked", sentence, "Assess it on more varied rows.", f"these rows {why}")
    with np.errstate(divide="ignore"):
        base_rate = replace(scored, log_probability=np.tile(np.log(scored.shares), (len(scored), 1)))
    found = Contest.of(scored, base_rate, scored.design)
    if found.standing == "better" and predicted.was_seen:
        sentence = f"On its training rows almost any model beats the base rate, so that is unchecked: {found.evidence}."
        remedy = "Assess it on rows that it has not seen, or run compare."
        reason = predicted.overlap or "it was scored on its own training rows"
        if reason == SHARED_GROUPS:
            remedy += " If other individuals merely have the same identifiers, pass groups=False (--groups none)."
        return Finding("base_rate", "unchecked", sentence, remedy, reason)
    return found.on_base_rate(scored, "these rows' own base rate")


def on_cutoff(scored: ScoredRows) -> Iterator[Finding]:
    """Compare the net benefit at the cutoff with that of treating all or treating none, whichever is better."""
    event = scored.response.event
    cutoff = scored.response.cutoff
    if event is None or cutoff is None or scored.shares.max() == 1 or scored.units < 2:
        return
    rates = scored.rates(event)
    sensitivity, specificity = percentages(rates["sensitivity"].value, rates["specificity"].value)
    worth = np.where(scored.codes == event, 100.0, -100 * cutoff / (1 - cutoff))  # The benefit of treating each row.
    treat_all = worth.mean() > 0
    gains = worth * (scored.decisions == event) - (worth if treat_all else 0)
    gain = gains.mean()
    margin = scored.design.margin(gains)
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
        reason = f"risks are miscalibrated in {listed(failed, most=4)}"
        remedy = f"Recalibrate it for each such subgroup, on labelled rows of its own, {RECALIBRATE}."
        yield Finding("subgroups", "miscalibrated", f"{sentence} the {reason}{rest}.", remedy, f"its {reason}")
    elif len(passed):
        yield Finding("subgroups", "calibrated", f"{sentence} none is miscalibrated beyond chance{rest}.")
    else:
        yield Finding("subgroups", "unchecked", f"{sentence} calibration could not be checked in any.")


def ranks_well(scored: ScoredRows) -> bool:
    """Whether the model ranks the rows well enough that recalibrating it would give useful probabilities."""
    area, lower, _ = scored.auc.with_interval()
    return area >= USEFUL_AUC and lower > 0.5


class Contest(NamedTuple):
    """One classifier's ``standing`` against another, which is a key of ``_VERBS``, and the ``evidence`` in words.

    "ahead" and "behind" are differences that are large, but not significant.
    """

    standing: str
    evidence: str

    @classmethod
    def of(cls, first: ScoredRows, second: ScoredRows, design: Design) -> "Contest":
        """Log loss decides. A few confident mistakes can make its interval very wide, and then the Brier score, which
        is bounded, decides if it points the same way."""
        table = differences(first.by_row, second.by_row, design)
        table = table.assign(first=first.by_row.mean(), second=second.by_row.mean())
        loss, brier = table.loc["log_loss"], table.loc["brier"]
        evidence, holds_zero = _evidence(loss), loss.lower <= 0 <= loss.upper
        if loss.outcome != "no gain":
            few = f"{_scores(loss)}, a difference that comes from a few confident mistakes"
            return cls(loss.outcome, few if holds_zero else evidence)
        if abs(loss.difference) <= negligible(loss.second):
            return cls("level", evidence if holds_zero else f"{evidence}, a difference too small to matter")
        if brier.outcome != "no gain" and not loss.difference * brier.difference < 0:
            return cls(brier.outcome, f"{_evidence(brier)}. The {_scores(loss)} is too uncertain to decide")
        if abs(loss.difference) > max(_LARGE_DIFFERENCE, min(loss["first"], loss["second"])):
            standing = "ahead" if loss.difference < 0 else "behind"
            return cls(standing, f"{evidence}. That difference rests on few rows, and may be chance")
        return cls("unclear", evidence)

    def finding(self, topic: str, first: str, second: str, **remedies: str) -> Finding:
        """``remedies`` are by standing."""
        outcome = self.standing if self.standing in ("better", "worse") else "no gain"
        sentence = f"{first} {_VERBS[self.standing]} {second}: {self.evidence}."
        return Finding(topic, outcome, sentence, remedies.get(self.standing, ""))

    def on_base_rate(self, scored: ScoredRows, rival: str) -> Finding:
        found = self.finding("base_rate", "The model", f"{rival}, which ignores every column")
        if found.outcome == "better":
            return found
        if not ranks_well(scored):
            return found._replace(remedy="Gather more rows, or columns that say more of the class.")
        advice = "look at its most confident mistakes" if found.outcome == "worse" else "more rows may well prove it"
        return found._replace(remedy=f"It ranks the rows better than chance, so {advice}.")


def _evidence(measure: pd.Series) -> str:
    if not np.isfinite(measure["difference"]):
        return _scores(measure)
    _, low, high = supported(measure.difference, measure.lower, measure.upper, null=0)
    return f"{_scores(measure)} (95% interval of the difference {low} to {high})"


def _scores(measure: pd.Series) -> str:
    """Write both scores to the places that the interval supports, and enough that a small one does not read as 0."""
    values = [measure["first"], measure["second"]]
    margin = (measure["upper"] - measure["lower"]) / 2
    places = max(decimals(each) for each in (margin, min(values) / 3, 0.1) if np.isfinite(each))
    first, second = (f"{value:,.{places}f}" if np.isfinite(value) else "infinite" for value in values)
    return f"{MEASURES[str(measure.name)]} {first} against {second}"
