"""Which figures a report has. Their names are those of exported files, and those that the templates ask for."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from bayesnb import plots
from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.posterior import posterior_of
from bayesnb.core.labels import positions
from bayesnb.estimator.classifier import fitted
from bayesnb.evaluation import Assessment, Comparison
from bayesnb.evaluation.findings import Findings
from bayesnb.evaluation.scoring import MEASURES
from bayesnb.plots import checks
from bayesnb.report.canvas import draw, draw_stacked

Named = Iterator[tuple[str, Figure]]

_PARAMETERS, _PRIOR_FEATURES = 3, 3


def figures(findings: Findings) -> dict[str, Figure]:
    assert isinstance(findings, Comparison | Assessment)
    found = dict(_of_comparison(findings)) if isinstance(findings, Comparison) else {}
    if len(findings.reliability):
        found["reliability"] = draw(plots.plot_reliability, findings, height=3.1)
        found["risk_coverage"] = draw(plots.plot_risk_coverage, findings, height=3.1)
    assessment = findings.assessment if isinstance(findings, Comparison) else findings
    found |= _of_checks(assessment)
    if isinstance(assessment.model, BayesianClassifier):
        found |= _of_chains(assessment.model)
    return found


def _of_comparison(comparison: Comparison) -> Named:
    for measure in MEASURES:
        height = 0.5 + 0.24 * len(comparison.scores)
        yield f"difference_{measure}", draw(plots.plot_differences, comparison, measure, height=height)
    if comparison._plug_in:
        yield "probabilities", draw(plots.plot_probabilities, comparison, height=3.2)
    if comparison.learning_curves is not None:
        yield "learning_curves", draw(plots.plot_learning_curves, comparison, height=3.1)


def _of_checks(assessment: Assessment) -> Named:
    classes, terms = assessment.model.classes_, assessment.explanation
    yield "explanation", draw(plots.plot_explanation, terms, classes=classes, height=0.6 + 0.21 * min(len(terms), 11))
    for number, histogram in enumerate(assessment.fit.histograms if assessment.fit else [], start=1):
        (code,) = positions([histogram.label], classes)
        yield f"predictive_check_{number}", draw(checks.plot_histogram, histogram, code, height=2.0)
    if (ranges := assessment.prior_check) is not None and len(ranges):
        features = ranges.sort_values("beyond_prior", ascending=False, kind="stable")["feature"].unique()
        for number, feature in enumerate(features[:_PRIOR_FEATURES], start=1):
            rows, height = ranges[ranges["feature"] == feature], 0.8 + 0.2 * min(len(classes), 8)
            yield f"prior_check_{number}", draw(checks.plot_prior_ranges, rows, classes, height=height)
    if assessment.sensitivity:
        yield "prior_sensitivity", draw(checks.plot_sensitivity, assessment.sensitivity, height=2.6)
    if assessment.leave_one_out:
        yield "pareto_k", draw(checks.plot_pareto_k, assessment.leave_one_out, height=2.2)


def _of_chains(model: BayesianClassifier) -> Named:
    """The worst parameter of each of the worst variables. If those mixed, the others did."""
    from bayesnb.plots import chains  # Loads ArviZ's plots.

    idata, diagnosis = model.idata_, model.diagnose()
    worst = diagnosis.parameters.drop_duplicates("variable").head(_PARAMETERS)
    if not len(worst) or diagnosis.draws < 8:
        return
    columns = []
    for variable, position in zip(worst["variable"], worst["position"], strict=True):
        columns.append(_free_draws(model, variable)[(..., *position)])
    draws, names, stats = np.stack(columns, axis=-1), worst.index.tolist(), idata["sample_stats"]
    if not np.isfinite(draws).all():
        return
    yield "trace", draw_stacked(chains.plot_traces, draws, stats["diverging"].to_numpy(), titles=names)
    if diagnosis.chains > 1:
        yield "rank", draw_stacked(chains.plot_ranks, draws, titles=names)
    yield "posterior", draw_stacked(chains.plot_posteriors, draws, titles=names)
    if np.ptp(energy := stats["energy"].to_numpy()) > 0 and np.isfinite(energy).all():
        yield "energy", draw(chains.plot_energy, energy, height=1.9)


def _free_draws(model: BayesianClassifier, variable: str) -> np.ndarray:
    """(chains, draws, …) as ``diagnose`` indexes it. ``idata_`` repeats for each class what the classes share."""
    posterior = posterior_of(fitted(model))
    if variable == "class_weight":
        return posterior.class_weight.reshape(*posterior.shape, -1)
    blocks = (posterior.variables_of(part)[0] for part in posterior.continuous)
    return next(block[variable].values for block in blocks if variable in block)
