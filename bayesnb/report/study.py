"""A study's page: its figures, and its differences as a grid."""

import pandas as pd
from matplotlib.figure import Figure

from bayesnb.evaluation.names import ALONE, BAYESIAN, LOGISTIC, PLUG_IN, REGULARISED
from bayesnb.evaluation.study.results import Study
from bayesnb.evaluation.study.verdict import ratio_text
from bayesnb.plots import study as plots
from bayesnb.report.canvas import draw, styled
from bayesnb.report.pages import filled

_PAIRS = {
    "plug_in": (ALONE, PLUG_IN),
    "regularised": (ALONE, REGULARISED),
    "pooling": (BAYESIAN, ALONE),
    "logistic": (BAYESIAN, LOGISTIC),
}
_ROW = 0.24  # Inches, for each table of a forest plot.


def _pairs(study: Study) -> dict[str, tuple[str, str]]:
    """Those that the verdict speaks of, by the names of their figures."""
    ours = {name: pair for name, pair in _PAIRS.items() if study.pooled or name != "pooling"}
    return ours | {f"guest_{number}": (BAYESIAN, name) for number, name in enumerate(study.guests, start=1)}


def figures(study: Study) -> dict[str, Figure]:
    tables, found = study.data["table"].tolist(), {}
    with styled():
        for name, pair in _pairs(study).items():
            found[f"gain_{name}"] = draw(plots.plot_gain, study, *pair, height=2.1)
            if len(tables) > 1:
                found[f"forest_{name}"] = draw(plots.plot_forest, study, *pair, height=_ROW * (len(tables) + 1))
        for number, table in enumerate(tables, start=1):
            found[f"learning_curves_{number}"] = draw(plots.plot_learning_curves, study, table, height=2.0)
    return found


def page(study: Study) -> str:
    differences = study.differences.set_index(["classifier", "rival"])
    headline = {pair: _readable(differences.loc[[pair]]) for pair in _pairs(study).values()}
    return filled("study.html", figures(study).items(), study=study, summary=study.summary(), headline=headline)


def _readable(differences: pd.DataFrame) -> pd.DataFrame:
    ratios = differences[["ratio", "lower", "upper"]].map(ratio_text)
    return differences[["rows", "tables", "better", "equivalent", "worse"]].assign(
        ratio=ratios["ratio"] + " (" + ratios["lower"] + " to " + ratios["upper"] + ")"
    )[["rows", "tables", "ratio", "better", "equivalent", "worse"]]
