"""The verdict's first sentence, whether to use the model; its last, what to do next; and the order of the rest."""

from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.evaluation.held_out import TRAINING, Predicted
from bayesnb.evaluation.scores.performance import Scored
from bayesnb.evaluation.verdict.contests import ranks_well
from bayesnb.evaluation.verdict.diagnostics import MEND, is_grave
from bayesnb.evaluation.verdict.finding import Finding

# What someone who must act on the predictions reads first. The other topics are for the statistician.
LEADING = ("scores", "calibration", "base_rate", "cutoff", "subgroups", "plug_in")


def on_use(
    findings: list[Finding], scored: Scored | None, predicted: Predicted, diagnosis: Diagnosis | None
) -> Finding:
    """The model must earn a "yes" on rows that it has not seen. "recalibrate" is for one whose only fault is a
    miscalibration that recalibrating would mend."""
    if is_grave(diagnosis):
        return _no(
            "its sampling failed, so its probabilities cannot be trusted",
            MEND,
        )
    if scored is None:
        return _no("without labels, nothing here shows how well it predicts", "Assess it on rows that have labels.")
    by_topic = {finding.topic: finding for finding in findings}
    base_rate = by_topic["base_rate"]
    calibration = by_topic["calibration"]
    if base_rate.outcome == "unchecked":
        return _no(f"{base_rate.reason}, which cannot show how well it predicts", base_rate.remedy)

    beats = base_rate.outcome == "better"
    faults = [finding for finding in findings if finding.outcome == "miscalibrated"]
    if faults and (beats or (ranks_well(scored) and predicted.basis != TRAINING)):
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


def _no(reason: str, remedy: str) -> Finding:
    return Finding("use", "no", f"Do not use the model yet: {reason}.", remedy)


def stands(use: Finding, findings: list[Finding]) -> bool:
    """Whether the probabilities may be used as they are, and no other classifier's are better."""
    beaten = any(finding.outcome == "worse" for finding in findings if finding.topic in ("pooling", "best_rival"))
    return use.outcome == "yes" and not beaten


def in_order(use: Finding, findings: list[Finding]) -> list[Finding]:
    """Until the model may be used, the only other advice is that of the urgent checks."""
    leading = [finding for finding in findings if finding.topic in LEADING]
    urgent = [finding for finding in findings if finding.urgent]
    others = [finding for finding in findings if finding not in (*leading, *urgent)]
    advised = findings if use.outcome == "yes" else urgent
    advice = " ".join(dict.fromkeys(finding.remedy for finding in (use, *advised) if finding.remedy))
    advice = (
        advice
        or "Heed the novel and abstain columns of its predictions, and validate it again on any other population."
    )
    return [use, *leading, *urgent, *others, Finding("next", "", advice)]
