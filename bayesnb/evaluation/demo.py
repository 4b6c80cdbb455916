"""The three-class example, by the plug-in classifier and the Bayesian one side by side."""

import io
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.image import imread, imsave

from bayesnb import plots
from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.datasets import THREE_CLASSES, THREE_POINTS, three_classes
from bayesnb.core.errors import require_count
from bayesnb.estimator.classifier import GenerativeClassifier
from bayesnb.evaluation.comparing import compare
from bayesnb.evaluation.comparison import Comparison
from bayesnb.files.outputs import atomic, write_csv
from bayesnb.plug_in import PlugInClassifier
from bayesnb.report.canvas import draw, rendered
from bayesnb.report.gallery import Named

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
    comparison = compare(X, y, random_state=random_state, evidence="model", **settings)
    comparison.source = "three-classes"
    models = {"plug-in": PlugInClassifier().fit(X, y), "Bayesian": comparison.model}

    table = _bayes_rule(models, pd.DataFrame(THREE_POINTS, columns=X.columns))
    panels = dict(_panels(models, X, y))
    write_csv(table, folder / "bayes_table.csv")
    for name, grid in _PICTURES.items():
        pixels = [np.hstack([imread(io.BytesIO(rendered(panels[each], ".png"))) for each in row]) for row in grid]
        with atomic(folder / f"{name}.png") as draft:
            imsave(draft, np.vstack(pixels))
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


def _panels(models: dict[str, GenerativeClassifier], X: pd.DataFrame, y: pd.Series) -> Named:
    for name, model in models.items():
        title = name.capitalize()
        yield f"classes_{name}", draw(plots.plot_classes, X, y, model=model, title=title)
        yield f"densities_{name}", draw(plots.plot_densities, model, X, points=THREE_POINTS, title=title)
        yield f"decisions_{name}", draw(plots.plot_decision_map, model, X, title=title)
    for label, name in product(THREE_CLASSES, models):
        title = f"{name.capitalize()}, class {label}"
        yield f"probability_{label}_{name}", draw(plots.plot_probability_map, models[name], X, label, title=title)
    yield "interval_width", draw(plots.plot_interval_width, models["Bayesian"], X, title="Bayesian interval width")
