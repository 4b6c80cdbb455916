"""Pages and figures of the results that ``bayesnb.evaluation`` hands over. The words are in ``templates/``."""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import Any

import pandas as pd
from jinja2 import Environment
from matplotlib.figure import Figure

from bayesnb.bayesian import diagnosis
from bayesnb.core.wording import on_page
from bayesnb.files import pages
from bayesnb.plots.style import class_colour
from bayesnb.report import estimates, gallery, tables
from bayesnb.report.canvas import data_url, styled


def figures(results: Any) -> dict[str, Figure]:
    with styled():
        return dict(chain(gallery.on_page(results), gallery.off_page(results)))


def page(
    results: Any, example: pd.DataFrame | None = None, more_figures: dict[str, Figure] | None = None, **hooks: Any
) -> str:
    """The whole report. The demo adds its ``example`` and that section's figures."""
    drawn = chain(gallery.on_page(results, **hooks), (more_figures or {}).items())
    return _filled("study.html" if results.kind == "study" else "report.html", results, drawn, example=example)


def notebook(results: Any) -> str:
    """The verdict and the scores, with no figure, so that showing a result is instant."""
    return _filled("notebook.html", results, ())


def _filled(template: str, results: Any, drawn: Iterable[tuple[str, Figure]], **subjects: Any) -> str:
    subjects["summary"] = results.summary()
    if results.kind == "study":
        subjects |= {"study": results, "classes": [], "pairs": gallery.pairs_of(results).values()}
    else:
        model = results.model
        subjects |= {
            "findings": results,
            "comparison": results if results.kind == "comparison" else None,
            "model": model,
            "classes": model.classes_.tolist(),
        }
    with styled():
        images = {name: data_url(figure) for name, figure in drawn}
    return pages.filled(_environment(), template, subjects | {"images": images})


def _tone(finding: Any) -> str:
    """The CSS class of a finding. A misfit is marked as bad only if it is urgent."""
    if finding.topic == "next":
        return "next"
    if finding.outcome in ("ok", "fits", "better", "insensitive", "few", "calibrated"):
        return "good"
    faulty = finding.outcome in ("worse", "sensitive", "miscalibrated", "incomplete")
    unbeaten = finding.topic == "base_rate" and finding.outcome == "no gain"
    return "bad" if faulty or unbeaten or finding.urgent else "plain"


@cache
def _environment() -> Environment:
    environment = pages.environment()
    environment.filters |= {"cell": tables.cell, "heading": tables.heading, "g": "{:.3g}".format}
    environment.filters |= {"on_page": on_page, "tone": _tone}
    environment.globals |= {"is_numeric": tables.is_numeric, "class_colour": class_colour, "on_page": on_page}
    environment.globals |= {"cards": estimates, "rules": diagnosis}
    return environment
