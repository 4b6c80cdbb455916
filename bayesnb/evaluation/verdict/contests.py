"""The verdict on one classifier against another, in words that follow from the figures beside them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnb.core.errors import counted
from bayesnb.evaluation.scores.performance import Scored
from bayesnb.evaluation.scores.scoring import MEASURES, Design, differences, negligible
from bayesnb.evaluation.verdict.finding import Finding
from bayesnb.evaluation.verdict.wording import decimals, supported

USEFUL_AUC = 0.6  # Once calibrated, a lower one cuts the base rate's log loss by under 2%, which is negligible.
_WIDE_GAP = 0.1  # In log loss.
_VERBS = {
    "better": "is better than",
    "worse": "is worse than",
    "level": "is level with",
    "unclear": "is not clearly better or worse than",
    "ahead": "appears far ahead of",
    "behind": "appears far behind",
}


class Contest(NamedTuple):
    """``standing`` is a key of ``_VERBS``. "ahead" and "behind" are wide gaps that are yet not beyond chance."""

    standing: str
    evidence: str

    def finding(self, topic: str, first: str, second: str, **remedies: str) -> Finding:
        """With the remedy that is named by the standing, if any."""
        outcome = self.standing if self.standing in ("better", "worse") else "no gain"
        sentence = f"{first} {_VERBS[self.standing]} {second}: {self.evidence}."
        return Finding(topic, outcome, sentence, remedies.get(self.standing, ""))


def contest(first: Scored, second: Scored, design: Design) -> Contest:
    """Log loss decides. A few confident mistakes can make its interval very wide, and then the Brier score, which is
    bounded, decides if it points the same way."""
    table = differences(first.by_row, second.by_row, design)
    table = table.assign(first=first.by_row.mean(), second=second.by_row.mean())
    loss = table.loc["log_loss"]
    brier = table.loc["brier"]
    evidence = _evidence(loss)
    if loss["outcome"] != "no gain":
        if loss["lower"] <= 0 <= loss["upper"]:
            evidence = f"{_scores(loss)}, a gap that a few confident mistakes make"
        return Contest(loss["outcome"], evidence)
    if abs(loss["difference"]) <= negligible(loss["second"]):
        beyond_chance = loss["lower"] > 0 or loss["upper"] < 0
        return Contest("level", f"{evidence}, a gap too small to matter" if beyond_chance else evidence)
    if brier["outcome"] != "no gain" and not loss["difference"] * brier["difference"] < 0:
        return Contest(brier["outcome"], f"{_evidence(brier)}. The {_scores(loss)}, is too unsteady to decide")
    if abs(loss["difference"]) > max(_WIDE_GAP, min(loss["first"], loss["second"])):
        standing = "ahead" if loss["difference"] < 0 else "behind"
        return Contest(standing, f"{evidence}. That gap rests on few rows, and may be chance")
    return Contest("unclear", evidence)


def _evidence(measure: pd.Series) -> str:
    lower, upper = measure["lower"], measure["upper"]
    if not np.isfinite(measure["difference"]):
        return _scores(measure)
    low, high = (supported(end, lower, upper, null=0) for end in (lower, upper))
    return f"{_scores(measure)} (95% interval of the difference {low} to {high})"


def _scores(measure: pd.Series) -> str:
    """To the same places: those that the interval supports, though never so few that a small score reads as none."""
    values = [measure["first"], measure["second"]]
    margin = (measure["upper"] - measure["lower"]) / 2
    places = max(decimals(each) for each in (margin, min(values) / 3, 0.1) if np.isfinite(each))
    first, second = (f"{value:,.{places}f}" if np.isfinite(value) else "infinite" for value in values)
    return f"{MEASURES[str(measure.name)]} {first} against {second}"


def ranks_well(scored: Scored) -> bool:
    """Whether the model orders the rows well enough that right probabilities could be made of its own."""
    area, lower, _ = scored.auc.with_interval()
    return bool(area >= USEFUL_AUC and lower > 0.5)


def on_base_rate(found: Contest, scored: Scored, rival: str = "the base rate, which ignores every column") -> Finding:
    remedies = dict.fromkeys(_VERBS.keys() - {"better"}, "Gather more rows, or columns that say more of the class.")
    if ranks_well(scored):
        remedies = dict.fromkeys(remedies, "It ranks the rows better than chance, so more rows may well prove it.")
        remedies["worse"] = "It ranks the rows better than chance, so look at its most confident mistakes."
    return found.finding("base_rate", "The model", rival, **remedies)


def on_plug_in(alone: Contest, whole: Contest, pooled: bool) -> Finding:
    """The stated model ``alone`` is judged. Advice is given only if the ``whole`` classifier stands likewise."""
    remedies = {
        "worse": "Prefer the plug-in classifier here, or try another prior.",
        "level": "The plug-in classifier is enough, unless you need credible intervals.",
    }
    subject = "The Bayesian model alone" if pooled else "The Bayesian classifier"
    return alone.finding(
        "plug_in", subject, "the plug-in one", **(remedies if whole.standing == alone.standing else {})
    )


def without_plug_in(failure: str) -> Finding:
    opening = "The plug-in classifier cannot be fitted to these data, while the Bayesian one can."
    return Finding("plug_in", "no plug-in fit", f"{opening} {failure.partition(' Set shrinkage')[0]}")


def on_pooling(found: Contest) -> Finding:
    remedy = "Set evidence='model', since the model alone predicts better here."
    return found.finding("pooling", "Pooling the evidence", "the model alone", worse=remedy)


def on_unlabelled(found: Contest, rows: int) -> Finding:
    subject = f"Learning from {counted(rows, 'unlabelled row')} too"
    return found.finding("unlabelled", subject, "the labelled rows alone", worse="Leave semi_supervised off.")


def on_best_rival(found: Contest, best: str) -> Finding:
    remedy = f"If you need only class probabilities, prefer {best}."
    finding = found.finding("best_rival", "The Bayesian classifier", f"the best of the others, {best}", worse=remedy)
    return replace(finding, urgent=finding.outcome == "worse")
