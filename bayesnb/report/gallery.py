"""Which figures a report has. Their names are those of exported files, and those that the templates ask for."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from bayesnb import plots
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.core.wording import ALONE, BAYESIAN, LOGISTIC, MEASURES, PLUG_IN, REGULARISED
from bayesnb.core.workers import running_workers
from bayesnb.plots import checks
from bayesnb.plots.classes import MOST_CLASSES, plot_column
from bayesnb.plots.scores import MOST_SUBGROUPS
from bayesnb.report.canvas import draw, draw_stacked

if TYPE_CHECKING:
    from bayesnb.evaluation.assessment import Assessment
    from bayesnb.evaluation.comparison import Comparison
    from bayesnb.evaluation.study import Study

Named = Iterator[tuple[str, Figure]]

_IN_A_ROW = 3  # The most panels of one kind, unless they show a fault.
_RANKED = 12  # The most columns whose importance is drawn.
_ROW = 0.2  # Inches for each row of a dot or bar chart.


def of(results: Any) -> Named:
    """Draw each figure when it is asked for. Those of the columns come last, so a worker can compute their tables."""
    if results.kind == "study":
        yield from _of_study(results)
        return
    ahead = running_workers().start(attrgetter("importance", "effects"), results)
    yield from _of_predictions(results)
    if results.kind == "comparison":
        yield from _of_comparison(results)
    yield from _of_checks(results)
    if results.diagnosis:
        yield from _of_chains(results.diagnosis)
    results.importance, results.effects = ahead.result()
    yield from _of_classes(results)


def pairs_of(study: "Study") -> dict[str, tuple[str, str]]:
    """The pairs of classifiers that a study's verdict speaks of, by the names of their figures."""
    pairs = {"plug_in": (ALONE, PLUG_IN), "regularised": (ALONE, REGULARISED)}
    if study.pooled:
        pairs["pooling"] = BAYESIAN, ALONE
    guests = {f"guest_{number}": (BAYESIAN, name) for number, name in enumerate(study.guests, start=1)}
    return pairs | {"logistic": (BAYESIAN, LOGISTIC)} | guests


def _of_study(study: "Study") -> Named:
    tables = study.data["table"]
    for name, pair in pairs_of(study).items():
        yield f"gain_{name}", draw(plots.plot_gain, study, *pair, height=2.1)
        if len(tables) > 1:
            yield f"forest_{name}", draw(plots.plot_forest, study, *pair, height=0.24 * (len(tables) + 1))
    for number, table in enumerate(tables, start=1):
        yield f"learning_curves_{number}", draw(plots.plot_learning_curves, study, table, height=2.0)


def _of_classes(assessment: "Assessment") -> Named:
    classes = assessment.model.classes_
    if len(assessment.coordinates):
        height = 2.0 if "coordinate_2" in assessment.coordinates else min(0.7 * len(classes), 2.0)
        yield "discriminants", draw(plots.plot_discriminants, assessment, height=height)
    if len(assessment.importance) > 1:
        height = _ROW * min(len(assessment.importance), _RANKED)
        yield "importance", draw(plots.plot_importance, assessment.importance, most=_RANKED, height=height)
    effects = assessment.effects
    values = assessment.important_values
    for number, feature in enumerate(dict.fromkeys(effects.get("feature", ())), start=1):
        yield f"effect_{number}", draw(plots.plot_effects, effects, feature, positive=assessment.positive, height=1.3)
    for number, feature in enumerate(dict.fromkeys(values.get("feature", ())), start=1):
        height = 0.15 + _ROW * min(len(classes), MOST_CLASSES)
        yield f"column_{number}", draw(plot_column, values[values["feature"] == feature], classes, height=height)


def _of_predictions(findings: "Assessment") -> Named:
    for name, table, plot in [
        ("roc", findings.roc, plots.plot_roc),
        ("precision_recall", findings.precision_recall, plots.plot_precision_recall),
        ("calibration", findings.event_calibration, plots.plot_calibration),
        ("decision_curve", findings.decision_curve, plots.plot_decision_curve),
        ("reliability", findings.reliability, plots.plot_reliability),
        ("risk_coverage", findings.risk_coverage, plots.plot_risk_coverage),
    ]:
        if len(table):
            yield name, draw(plot, findings, height=1.9)
    labels = islice(dict.fromkeys(findings.event_calibration.get("label", ())), MOST_CLASSES)
    for number, label in enumerate(labels, start=1):
        if findings.positive is None:
            yield f"class_calibration_{number}", draw(plots.plot_calibration, findings, label, height=1.4)
        elif findings.kind == "comparison":
            yield "own_calibration", draw(plots.plot_calibration, findings, label, height=1.9)
    if len(findings.subgroups):
        height = 0.2 + _ROW * min(len(findings.subgroups), MOST_SUBGROUPS)
        for measure in ("auc", "accuracy" if findings.positive is None else "observed"):
            yield f"subgroup_{measure}", draw(plots.plot_subgroups, findings, measure, height=height)


def _of_comparison(comparison: "Comparison") -> Named:
    for measure in MEASURES:
        height = _ROW * (len(comparison.scores) - 2)
        yield f"difference_{measure}", draw(plots.plot_differences, comparison, measure, height=height)
    if comparison.plug_in_rival:
        yield "probabilities", draw(plots.plot_probabilities, comparison)
    if comparison.learning_curves is not None:
        yield "learning_curves", draw(plots.plot_learning_curves, comparison)


def _of_checks(assessment: "Assessment") -> Named:
    classes = assessment.model.classes_
    terms = assessment.explanation
    yield "explanation", draw(plots.plot_explanation, terms, classes=classes, height=_ROW * min(len(terms), 11))
    if fit := assessment.fit:
        for number, histogram in enumerate(fit.histograms[: None if fit.outcome == "misfit" else _IN_A_ROW], start=1):
            yield f"predictive_check_{number}", draw(checks.plot_histogram, histogram, classes, height=1.3)
    if assessment.prior_check is not None:
        ranges = assessment.prior_check.sort_values("beyond_prior", ascending=False, kind="stable")
        for number, (_, rows) in enumerate(islice(ranges.groupby("feature", sort=False), _IN_A_ROW), start=1):
            height = _ROW * (1 + min(len(classes), 8))
            yield f"prior_check_{number}", draw(checks.plot_prior_ranges, rows, classes, height=height)
    if assessment.sensitivity:
        yield "prior_sensitivity", draw(checks.plot_sensitivity, assessment.sensitivity, height=1.7)
    if assessment.leave_one_out:
        yield "pareto_k", draw(checks.plot_pareto_k, assessment.leave_one_out, height=1.5)


def _of_chains(diagnosis: Diagnosis) -> Named:
    """Draw the parameters that mixed worst, since the others mixed at least as well."""
    traces, energy = dict(islice(diagnosis.traces.items(), 2 if diagnosis.ok else None)), diagnosis.energy
    if not traces or diagnosis.draws < 8 or not np.isfinite(list(traces.values())).all():
        return
    yield "trace", draw_stacked(checks.plot_trace, {name: (own, diagnosis.diverging) for name, own in traces.items()})
    if diagnosis.chains > 1:
        sizes = diagnosis.parameters["ess_tail"].groupby(level=0).min()
        yield "rank", draw_stacked(checks.plot_ranks, {name: (own, sizes[name]) for name, own in traces.items()})
    yield "posterior", draw_stacked(checks.plot_posterior, {name: (own,) for name, own in traces.items()})
    if energy is not None and np.ptp(energy) > 0 and np.isfinite(energy).all():
        yield "energy", draw(checks.plot_energy, energy, height=1.3)
