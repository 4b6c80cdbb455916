"""Fill the templates. Everything that goes into one is escaped, and an unknown name in one is an error."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from bayesnb.bayesian import diagnosis
from bayesnb.core.errors import counted
from bayesnb.evaluation import Comparison, internals
from bayesnb.plots.style import class_colour, short
from bayesnb.report import scorecards, tables
from bayesnb.report.canvas import data_url, styled
from bayesnb.report.gallery import in_turn

# For each topic of the verdict: its heading, and the section that holds its figures.
_TOPICS = {
    "calibration": ("Calibration", "calibration"),
    "cutoff": ("Cutoff", "calibration"),
    "subgroups": ("Subgroups", "subgroups"),
    "base_rate": ("Base rate", "comparison"),
    "sampling": ("Sampling", "sampler"),
    "fit": ("Model fit", "fit"),
    "plug_in": ("Plug-in", "comparison"),
    "pooling": ("Pooling", "evidence"),
    "unlabelled": ("Unlabelled", "comparison"),
    "best_rival": ("Best rival", "comparison"),
    "few_rows": ("Few rows", "comparison"),
    "more_rows": ("More rows", "comparison"),
    "scores": ("Accuracy", "scores"),
    "novelty": ("Novel rows", "rows"),
    "prior": ("Prior", "sensitivity"),
    "next": ("What to do", None),
}


def page(findings: Any, example: pd.DataFrame | None = None, more_figures: dict[str, Figure] | None = None) -> str:
    """The whole report. The demo adds its ``example`` and that section's figures."""
    drawn = chain(in_turn(findings), (more_figures or {}).items())
    return filled("report.html", drawn, **_subjects(findings), example=example)


def notebook(findings: Any) -> str:
    """The verdict and the scores, with no figure, so that showing a result is instant."""
    return filled("notebook.html", (), **_subjects(findings))


def filled(template: str, drawn: Iterable[tuple[str, Figure]], **subjects: Any) -> str:
    """The template finds the figures in ``images``. If there are ``classes``, tables give each its colour."""
    with styled():
        images = {name: data_url(figure) for name, figure in drawn}
    text = _environment().get_template(template).render({"classes": [], "images": images} | subjects)
    return "".join(f"{tables.printable(line)}\n" for line in text.split("\n") if line.strip())


def _subjects(findings: Any) -> dict[str, Any]:
    comparison = findings if isinstance(findings, Comparison) else None
    stated = internals.stated(findings.model)
    return {
        "findings": findings,
        "comparison": comparison,
        "summary": findings.summary(),
        "model": findings.model,
        "classes": findings.model.classes_.tolist(),
        "form": stated.form,
        "prior": stated.prior,
    }


def _tone(finding: Any) -> str:
    """A misfit is bad only if it is urgent."""
    if finding.topic == "next":
        return "next"
    if finding.outcome in ("ok", "fits", "better", "insensitive", "few", "calibrated"):
        return "good"
    faulty = finding.outcome in ("worse", "sensitive", "miscalibrated")
    unbeaten = finding.topic == "base_rate" and finding.outcome == "no gain"
    return "bad" if faulty or unbeaten or finding.urgent else "plain"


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
