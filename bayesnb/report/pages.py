"""Fill the templates. Everything that goes into one is escaped, and an unknown name in one is an error."""

import re
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.core.errors import counted
from bayesnb.estimator.classifier import fitted
from bayesnb.evaluation import Comparison
from bayesnb.evaluation.findings import Findings
from bayesnb.plots.style import class_colour, short
from bayesnb.report import scorecards, tables
from bayesnb.report.canvas import data_url, styled
from bayesnb.report.gallery import figures
from bayesnb.sampling import diagnosis

# For each topic of the verdict: its heading, and the section that holds its figures.
_TOPICS = {
    "base_rate": ("Base rate", "comparison"),
    "sampling": ("Sampling", "sampler"),
    "fit": ("Model fit", "fit"),
    "plug_in": ("Plug-in", "comparison"),
    "pooling": ("Pooling", "evidence"),
    "unlabelled": ("Unlabelled", "comparison"),
    "best_rival": ("Best rival", "comparison"),
    "scores": ("Scores", "scores"),
    "novelty": ("Novel rows", "rows"),
    "prior": ("Prior", "sensitivity"),
    "next": ("What to do", None),
}


def page(findings: Findings, example: pd.DataFrame | None = None, more_figures: dict[str, Figure] | None = None) -> str:
    """The whole report. The demo adds its ``example`` and that section's figures."""
    with styled():
        images = {name: data_url(figure) for name, figure in (figures(findings) | (more_figures or {})).items()}
    return _filled("report.html", findings, images=images, example=example)


def notebook(findings: Findings) -> str:
    """The verdict and the scores, with no figure, so that showing a result is instant."""
    return _filled("notebook.html", findings)


def _filled(template: str, findings: Any, **more: Any) -> str:
    comparison = findings if isinstance(findings, Comparison) else None
    assessment = comparison.assessment if comparison else findings
    model = assessment.model
    subjects = {"findings": findings, "comparison": comparison, "assessment": assessment, "model": model}
    stated = {
        "form": form_of(fitted(model)),
        "prior": posterior_of(fitted(model)).prior if isinstance(model, BayesianClassifier) else None,
    }
    text = _environment().get_template(template).render(subjects | stated, summary=findings.summary(), **more)
    return "".join(f"{tables.printable(line)}\n" for line in text.split("\n") if line.strip())


def _tone(finding: Any) -> str:
    """A fault for which there is nothing to do, such as a misfit that pooling has absorbed, is plain."""
    if finding.topic == "next":
        return "next"
    if finding.outcome in ("ok", "fits", "better", "insensitive", "few"):
        return "good"
    faulty = finding.outcome in ("failed", "worse", "sensitive", "many")
    return "bad" if faulty or (finding.remedy and finding.topic in ("fit", "base_rate")) else "plain"


def _formula(text: str) -> Markup:
    """
    >>> str(_formula("x_kj < |Σ|^(−(d + 1) / 2)"))
    'x<sub>kj</sub> &lt; |Σ|<sup>−(d + 1) / 2</sup>'
    """
    lowered = re.sub(r"_([a-z]+)", r"<sub>\1</sub>", str(escape(text)))
    return Markup(re.sub(r"\^\(((?:[^()]|\([^()]*\))*)\)", r"<sup>\1</sup>", lowered))


@cache
def _environment() -> Environment:
    loader = PackageLoader("bayesnb.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, lstrip_blocks=True)
    environment.filters |= {"cell": tables.cell, "heading": tables.heading, "short": short, "g": "{:.3g}".format}
    environment.filters |= {"counted": counted, "formula": _formula, "tone": _tone}
    environment.globals |= {"is_numeric": tables.is_numeric, "class_colour": class_colour}
    environment.globals |= {"topics": _TOPICS, "cards": scorecards, "rules": diagnosis}
    return environment
