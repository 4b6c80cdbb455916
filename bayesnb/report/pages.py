"""Fill the templates. Everything that goes into one is escaped, and an unknown name in one is an error."""

from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from bayesnb.evaluation import Comparison
from bayesnb.evaluation.findings import Findings
from bayesnb.plots.style import class_colour, short
from bayesnb.report import tables
from bayesnb.report.canvas import data_url
from bayesnb.report.gallery import figures

# For each topic of the verdict: its heading, and the section that holds its figures.
_TOPICS = {
    "sampling": ("Sampling", "sampler"),
    "fit": ("Model fit", "fit"),
    "plug_in": ("Against plug-in", "comparison"),
    "best_rival": ("Against others", "comparison"),
    "scores": ("Scores", "scores"),
    "novelty": ("Novel rows", "rows"),
    "prior": ("Prior", "sensitivity"),
    "next": ("What to do", None),
}
_TONES = dict.fromkeys(("ok", "fits", "better", "insensitive", "few"), "good")
_TONES |= dict.fromkeys(("failed", "misfit", "worse", "sensitive", "many"), "bad")


def page(findings: Findings, example: pd.DataFrame | None = None, more_figures: dict[str, Figure] | None = None) -> str:
    """The whole report. The demo adds its ``example`` and that section's figures."""
    images = {name: data_url(figure) for name, figure in (figures(findings) | (more_figures or {})).items()}
    return _filled("report.html", findings, images=images, example=example)


def notebook(findings: Findings) -> str:
    """The verdict and the scores, with no figure, so that showing a result is instant."""
    return _filled("notebook.html", findings)


def _filled(template: str, findings: Any, **more: Any) -> str:
    comparison = findings if isinstance(findings, Comparison) else None
    assessment = comparison.assessment if comparison else findings
    subjects = {"findings": findings, "comparison": comparison, "assessment": assessment, "model": assessment.model}
    text = _environment().get_template(template).render(subjects, summary=findings.summary(), **more)
    return "".join(f"{line}\n" for line in text.split("\n") if line.strip())


@cache
def _environment() -> Environment:
    loader = PackageLoader("bayesnb.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, lstrip_blocks=True)
    environment.filters |= {"cell": tables.cell, "heading": tables.heading, "short": short, "g": "{:.3g}".format}
    environment.globals |= {
        "is_numeric": tables.is_numeric,
        "class_colour": class_colour,
        "topics": _TOPICS,
        "tones": _TONES,
    }
    return environment
