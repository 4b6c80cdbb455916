"""The three-class example, by the plug-in classifier and the Bayesian one side by side."""

import io
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import imread, imsave

from bayesnb import plots
from bayesnb.api.comparing import compare
from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.datasets import THREE_POINTS, three_classes
from bayesnb.core.errors import require_count
from bayesnb.estimator.classifier import GenerativeClassifier
from bayesnb.files.outputs import atomic, make_folder
from bayesnb.files.writing import write_csv
from bayesnb.plug_in import PlugInClassifier
from bayesnb.report import page
from bayesnb.report.canvas import draw, rendered

# Each picture's panels, in rows.
_PICTURES = {
    "classes": [["classes_plug-in", "classes_Bayesian"]],
    "densities": [["densities_plug-in", "densities_Bayesian"]],
    "decisions": [["decisions_plug-in", "decisions_Bayesian", "interval_width"]],
    "probabilities": [[f"probability_{label}_{name}" for label in "ABC"] for name in ("plug-in", "Bayesian")],
}


def write_demo(directory: str | PathLike[str], random_state: int = 0, **settings: Any) -> Path:
    """Write ``report.html``, ``summary.json``, ``bayes_table.csv`` and PNG pictures. Settings go to ``compare``."""
    require_count("random_state", random_state, 0)
    folder = make_folder(directory)
    rows = three_classes(random_state)
    X, y = rows.drop(columns="class"), rows["class"]
    # Bayes' rule, the ellipses and the densities are the stated model's, so its maps and intervals must be too.
    settings = {"evidence": "model"} | settings
    comparison = compare(X, y, random_state=random_state, **settings)
    comparison.source = "three-classes"
    shared = {
        "covariance": comparison.summary()["settings"]["plug_in_covariance"],
        "class_prior": comparison.model.class_prior,
    }
    models = {"plug-in": PlugInClassifier(**shared).fit(X, y), "Bayesian": comparison.model}

    table = _bayes_rule(models, pd.DataFrame(THREE_POINTS, columns=X.columns))
    panels = _panels(models, X, y)
    write_csv(table, folder / "bayes_table.csv")
    for name, grid in _PICTURES.items():
        with atomic(folder / f"{name}.png") as draft:
            imsave(draft, np.vstack([np.hstack([_pixels(panels[panel]) for panel in row]) for row in grid]))
    return comparison._write(folder, page(comparison, table, panels))


def _bayes_rule(models: dict[str, GenerativeClassifier], points: pd.DataFrame) -> pd.DataFrame:
    """A row for each classifier, point and class."""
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


def _pixels(figure: Figure) -> np.ndarray:
    return imread(io.BytesIO(rendered(figure, ".png")))
