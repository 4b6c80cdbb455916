"""The three-class example, by the plug-in classifier and the Bayesian one side by side."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import imread, imsave

from bayesnb import plots
from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.datasets import THREE_POINTS, three_classes
from bayesnb.core.errors import require_count
from bayesnb.estimator.classifier import GenerativeClassifier
from bayesnb.evaluation.comparing import compare
from bayesnb.evaluation.comparison import Comparison
from bayesnb.files.outputs import atomic
from bayesnb.files.writing import write_csv
from bayesnb.plug_in import PlugInClassifier
from bayesnb.report.canvas import draw, rendered

# Each picture's panels, in rows.
_PICTURES = {
    "classes": [["classes_plug-in", "classes_Bayesian"]],
    "densities": [["densities_plug-in", "densities_Bayesian"]],
    "decisions": [["decisions_plug-in", "decisions_Bayesian", "interval_width"]],
    "probabilities": [[f"probability_{label}_{name}" for label in "ABC"] for name in ("plug-in", "Bayesian")],
}


def write_demo(folder: Path, random_state: int = 0, **settings: Any) -> tuple[Comparison, pd.DataFrame]:
    """Write ``report.html``, ``summary.json``, ``bayes_table.csv`` and PNG pictures into a folder that exists.

    The settings go to ``compare``. The result is the comparison, and the table of Bayes' rule.
    """
    require_count("random_state", random_state, 0)
    rows = three_classes(random_state)
    X, y = rows.drop(columns="class"), rows["class"]
    # Bayes' rule, the ellipses and the densities are the stated model's, so its maps and intervals must be too.
    settings = {"evidence": "model"} | settings
    comparison = compare(X, y, random_state=random_state, **settings)
    comparison.source = "three-classes"
    plug_in = PlugInClassifier(covariance=comparison.summary()["settings"]["plug_in_covariance"])
    plug_in.set_params(class_prior=comparison.model.class_prior)
    models = {"plug-in": plug_in.fit(X, y), "Bayesian": comparison.model}

    table = _bayes_rule(models, pd.DataFrame(THREE_POINTS, columns=X.columns))
    panels = _panels(models, X, y)
    write_csv(table, folder / "bayes_table.csv")
    for name, grid in _PICTURES.items():
        with atomic(folder / f"{name}.png") as draft:
            imsave(
                draft,
                np.vstack(
                    [np.hstack([imread(io.BytesIO(rendered(panels[panel], ".png"))) for panel in row]) for row in grid]
                ),
            )
    comparison._write(folder, comparison._page(example=table, more_figures=panels))
    return comparison, table


def _bayes_rule(models: dict[str, GenerativeClassifier], points: pd.DataFrame) -> pd.DataFrame:
    """Bayes' rule at the points, with a row for each classifier, point and class."""
    tables = {}
    for name, model in models.items():
        table = model.bayes_table(points.set_axis(points.index + 1)).rename(columns={"row": "point"})
        tables[name] = table.drop(columns="log_likelihood")
        if isinstance(model, BayesianClassifier):
            tables[name][["lower", "upper"]] = model.predict_interval(points).reshape(-1, 2)
    return pd.concat(tables, names=["classifier"]).reset_index(0)


def _panels(models: dict[str, GenerativeClassifier], X: pd.DataFrame, y: pd.Series) -> dict[str, Figure]:
    panels = {}
    for name, model in models.items():
        title = name.capitalize()
        panels[f"classes_{name}"] = draw(plots.plot_classes, X, y, model=model, title=title)
        panels[f"densities_{name}"] = draw(plots.plot_densities, model, X, points=THREE_POINTS, title=title)
        panels[f"decisions_{name}"] = draw(plots.plot_decision_map, model, X, title=title)
    for label in np.unique(y):
        for name, model in models.items():
            title = f"{name.capitalize()}, class {label}"
            panels[f"probability_{label}_{name}"] = draw(plots.plot_probability_map, model, X, label, title=title)
    return panels | {
        "interval_width": draw(plots.plot_interval_width, models["Bayesian"], X, title="Bayesian interval width")
    }
