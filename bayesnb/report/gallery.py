"""Which figures a result has. Their names are those of exported files, and those that the templates ask for."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from bayesnb import plots
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.core.wording import ALONE, BAYESIAN, LOGISTIC, PLUG_IN, REGULARISED
from bayesnb.plots import checks
from bayesnb.plots.scores import MOST_SUBGROUPS
from bayesnb.report.canvas import draw, draw_stacked

if TYPE_CHECKING:
    from bayesnb.evaluation.assessment import Assessment
    from bayesnb.evaluation.study import Study

Named = Iterator[tuple[str, Figure]]

_RANKED = 12  # The most columns whose importance is drawn.
_ROW = 0.2  # Inches for each row of a dot or bar chart.


def on_page(results: Any, before_columns: Callable[[], None] = lambda: None) -> Named:
    """Draw each figure when it is asked for. Those of the columns come last, so a worker can compute their tables."""
    if results.kind == "study":
        yield from _of_study(results)
        return
    yield from _of_predictions(results)
    if results.kind == "comparison":
        yield "difference_log_loss", _differences(results, "log_loss")
        if results.plug_in_rival:
            yield "probabilities", draw(plots.plot_probabilities, results)
        if results.learning_curves is not None:
            yield "learning_curves", draw(plots.plot_learning_curves, results)
    if results.diagnosis:
        yield from _of_chains(results.diagnosis)
    classes, terms = results.model.classes_, results.explanation
    yield "explanation", draw(plots.plot_explanation, terms, classes=classes, height=_ROW * min(len(terms), 11))
    for histogram in results.fit.histograms[:1] if results.fit else ():
        yield "predictive_check_1", draw(checks.plot_histogram, histogram, classes, height=1.3)
    before_columns()
    if len(results.importance) > 1:
        height = _ROW * min(len(results.importance), _RANKED)
        yield "importance", draw(plots.plot_importance, results.importance, most=_RANKED, height=height)
    for number, feature in enumerate(dict.fromkeys(results.effects.get("feature", ())), start=1):
        yield (
            f"effect_{number}",
            draw(
                plots.plot_effects,
                results.effects,
                feature,
                positive=results.positive,
                order=results.classes["label"],
                height=1.3,
            ),
        )


def off_page(results: Any) -> Named:
    """The figures that only an export or a program gets."""
    if results.kind == "study":
        return
    for name in ("precision_recall", "reliability", "risk_coverage"):
        if len(getattr(results, name)):
            yield name, draw(getattr(plots, f"plot_{name}"), results, height=1.9)
    if len(results.coordinates):
        yield "discriminants", draw(plots.plot_discriminants, results, height=2.0)
    for measure in ("brier", "accuracy") if results.kind == "comparison" else ():
        yield f"difference_{measure}", _differences(results, measure)


def pairs_of(study: "Study") -> dict[str, tuple[str, str]]:
    """The pairs that a study's verdict speaks of, and that could both be fitted, by the names of their figures."""
    pairs = {"plug_in": (ALONE, PLUG_IN), "regularised": (ALONE, REGULARISED)}
    if study.pooled:
        pairs["pooling"] = BAYESIAN, ALONE
    pairs["logistic"] = BAYESIAN, LOGISTIC
    pairs |= {f"guest_{number}": (BAYESIAN, name) for number, name in enumerate(study.guests, start=1)}
    compared = study.differences.dropna(subset="ratio").set_index(["classifier", "rival"]).index
    return {name: pair for name, pair in pairs.items() if pair in set(compared)}


def _of_study(study: "Study") -> Named:
    tables = study.data["table"]
    for name, pair in pairs_of(study).items():
        yield f"gain_{name}", draw(plots.plot_gain, study, *pair, height=2.1)
        if len(tables) > 1:
            yield f"forest_{name}", draw(plots.plot_forest, study, *pair, height=0.24 * (len(tables) + 1))
    for number, table in enumerate(tables, start=1):
        yield f"learning_curves_{number}", draw(plots.plot_learning_curves, study, table, height=2.0)


def _differences(results: Any, measure: str) -> Figure:
    return draw(plots.plot_differences, results, measure, height=1.5 * _ROW * len(results.rivals))


def _of_predictions(findings: "Assessment") -> Named:
    if len(findings.roc):
        yield "calibration", draw(plots.plot_calibration, findings, findings.positive, height=1.7)
        yield "roc", draw(plots.plot_roc, findings, height=1.9)
    if len(findings.decision_curve):
        yield "decision_curve", draw(plots.plot_decision_curve, findings, height=1.9)
    if len(findings.subgroups):
        height = 0.2 + _ROW * min(len(findings.subgroups), MOST_SUBGROUPS)
        for measure in ("auc", "accuracy" if findings.positive is None else "observed"):
            yield f"subgroup_{measure}", draw(plots.plot_subgroups, findings, measure, height=height)


def _of_chains(diagnosis: Diagnosis) -> Named:
    """Draw the parameters that mixed worst, since the others mixed at least as well."""
    traces, energy = dict(islice(diagnosis.traces.items(), 2 if diagnosis.ok else None)), diagnosis.energy
    if not traces or diagnosis.draws < 8 or not np.isfinite(list(traces.values())).all():
        return
    yield "trace", draw_stacked(checks.plot_trace, {name: (own, diagnosis.diverging) for name, own in traces.items()})
    if diagnosis.chains > 1:
        sizes = diagnosis.parameters["ess_tail"].groupby(level=0).min()
        yield "rank", draw_stacked(checks.plot_ranks, {name: (own, sizes[name]) for name, own in traces.items()})
    if energy is not None and np.ptp(energy) > 0 and np.isfinite(energy).all():
        yield "energy", draw(checks.plot_energy, energy, height=1.6)
