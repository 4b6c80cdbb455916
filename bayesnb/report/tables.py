"""Data frames as people read them: plain headings, sensible digits, and users' text as text."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.text import printable
from bayesnb.core.wording import figure

_HEADINGS = {
    "brier": "Brier score",
    "auc": "AUC",
    "gap_share": "of the rows",
    "r_hat": "R-hat",
    "ess_bulk": "bulk ESS",
    "ess_tail": "tail ESS",
    "e_bfmi": "E-BFMI",
    "ok": "passed",
    "label": "class",
    "positive_predictive_value": "PPV",
    "negative_predictive_value": "NPV",
    "pareto_k": "Pareto k",
    "p_value": "p-value",
    "chance_discrepancy": "by chance",
}
_FORMATS = {
    "accuracy": ".1%",
    "gap_share": ".1%",
    "share": ".0%",
    "rough": "z.2f",
    "probability": ".3f",
    "label_probability": ".3f",
    "tail_probability": ".3f",
    "r_hat": ".4f",
    "ess_bulk": ",.0f",
    "ess_tail": ",.0f",
    "e_bfmi": ".2f",
}
# Columns of names, which are never formatted as numbers.
_NAMES = ("row", "label", "class", "prediction", "feature", "column", "point", "subgroup")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def heading(column: str) -> str:
    return _HEADINGS.get(column, column.replace("_", " "))


def is_numeric(table: pd.DataFrame, column: str) -> bool:
    return column not in _NAMES and table[column].dtype.kind in "iuf"


def cell(value: Any, column: str = "") -> str:
    """Write a value in the format of its column.

    >>> cell(0.97312, "accuracy"), cell(12345), cell(12345, "row"), cell(float("inf")), cell(3e-7, "tail_probability")
    ('97.3%', '12,345', '12345', 'infinite', '3e-07')
    """
    if pd.isna(value) is True:
        return "–"
    if value == "inf" and column not in _NAMES:  # As a summary spells it.
        return "infinite"
    if column in _NAMES or not isinstance(value, Real | np.bool_):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    number = float(value)
    if isinstance(value, Integral) or (column.endswith("rows") and number.is_integer()):
        return f"{int(number):,}"
    if column in ("label_probability", "tail_probability", "likelihood", "marginal") and 0 < number < 0.001:
        return f"{number:.0e}"
    return format(number, _FORMATS[column]) if column in _FORMATS and np.isfinite(number) else figure(number)


def latex(table: pd.DataFrame) -> str:
    """A ``tabular`` for the booktabs package. Scripts beyond Latin need XeLaTeX or LuaLaTeX, and a font for them."""

    def line(cells: Any) -> str:
        return (
            " & ".join(printable(text).translate(_LATEX).replace("–", "--").replace("−", "$-$") for text in cells)
            + r" \\"
        )

    alignment = "".join("r" if is_numeric(table, column) else "l" for column in table.columns)
    columns = [[cell(value, column) for value in table[column].tolist()] for column in table.columns]
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(map(heading, table.columns)), r"\midrule"]
    return "\n".join([*head, *map(line, zip(*columns, strict=True)), r"\bottomrule", r"\end{tabular}", ""])
