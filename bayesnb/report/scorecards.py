"""The tables that a reader meets first, with each number cut to the digits that its interval supports."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.evaluation import Assessment, Comparison
from bayesnb.evaluation.names import ALONE, BASE_RATE, BAYESIAN, VARIANTS
from bayesnb.evaluation.verdict.wording import decimals, figure, supported
from bayesnb.report.tables import heading

_SHARES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "coverage", "share")
_MEANINGLESS = 100  # The width of an interval in log odds.
MOST_IN_MATRIX = 12  # Classes.


class Estimate(NamedTuple):
    value: str
    interval: str = ""


def estimate(measure: str, value: float, lower: float, upper: float) -> Estimate:
    """
    >>> estimate("sensitivity", 0.9123, 0.85, 0.95), estimate("auc", float("nan"), 0, 1)
    (Estimate(value='91%', interval='85 to 95'), Estimate(value='–', interval=''))
    """
    if np.isnan(value) or (measure.startswith("calibration") and upper - lower > _MEANINGLESS):
        return Estimate("–")
    percent = measure in _SHARES or measure.endswith("predictive_value")
    middle, *ends = (supported(each, lower, upper, percent).replace("-", "−") for each in (value, lower, upper))
    return Estimate(middle, " to ".join(ends).replace("%", "") if np.isfinite([lower, upper]).all() else "")


def shown(comparison: Comparison, briefly: bool = False) -> list[str]:
    """The classifiers, less the model alone where it is the Bayesian one, and ``briefly`` less our other variants."""
    hidden = ({*VARIANTS} - {BAYESIAN, ALONE} if briefly else set()) | (set() if comparison.pooled else {ALONE})
    return [name for name in comparison.scores.index if name not in hidden]


def scores(comparison: Comparison, briefly: bool = False) -> pd.DataFrame:
    """Text, by classifier. A score has the places that its typical difference from the Bayesian one supports."""
    table, rivals = comparison.scores.loc[shown(comparison, briefly)], comparison.differences
    rivals = rivals[(rivals["rival"] != BASE_RATE) & (rivals["upper"] > rivals["lower"])]
    margins = ((rivals["upper"] - rivals["lower"]) / 2).groupby(rivals["measure"]).median()
    own = comparison.performance.query("classifier == @BAYESIAN").drop_duplicates("measure").set_index("measure")

    def written(value: float, measure: str) -> str:
        if not np.isfinite(value):
            return "–" if np.isnan(value) else "infinite"
        if measure in own.index:
            return estimate(measure, value, own["lower"][measure], own["upper"][measure]).value
        if value >= 10:
            return f"{value:,.0f}"
        if measure not in margins:
            return f"{value:.2f}"
        least = decimals(max(table[measure][BAYESIAN], 0.003) / 3)  # So that a small score does not read as none.
        return f"{value:.{max(decimals(margins[measure]), least)}f}"

    measures = ["log_loss", "accuracy", "auc"] if briefly else list(table)
    return pd.DataFrame({heading(m): table[m].map(lambda value, m=m: written(value, m)) for m in measures})


def performance(findings: Comparison | Assessment) -> pd.DataFrame:
    """Estimates, with a row for each measure of the whole or of the event, and a column for each classifier."""
    table = findings.performance
    table = table if findings.positive is not None else table[table["label"].isna()]
    if isinstance(findings, Assessment):
        return _pivoted(table.assign(classifier="estimate"), "measure", "classifier").rename(index=heading)
    table = table[table["classifier"].isin(shown(findings, briefly=True))]
    return _pivoted(table, "measure", "classifier").rename(index=heading)


def by_class(findings: Comparison | Assessment) -> pd.DataFrame:
    """Estimates of the one classifier under study, for each class against the rest."""
    table = findings.performance.dropna(subset="label")
    table = table[table["classifier"] == BAYESIAN] if "classifier" in table else table
    return _pivoted(table, "label", "measure").rename(columns=heading)


def _pivoted(table: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    """In the order in which rows and columns first appear."""
    cells: dict[Any, dict[Any, Estimate]] = {}
    for record in table.to_dict("records"):
        found = estimate(record["measure"], record["value"], record["lower"], record["upper"])
        cells.setdefault(record[rows], {})[record[columns]] = found
    return pd.DataFrame(list(cells.values()), pd.Index(list(cells), dtype=object, name=rows, tupleize_cols=False))


def differences(comparison: Comparison) -> pd.DataFrame:
    """Estimates, by rival and measure."""
    table = comparison.differences.rename(columns={"difference": "value"})
    return _pivoted(table[table["rival"].isin(shown(comparison))], "rival", "measure").rename(columns=heading)


def with_intervals(table: pd.DataFrame, value: str, name: str) -> pd.DataFrame:
    """The table by ``name``, with its ``value``, ``lower`` and ``upper`` as one estimate."""
    found = [estimate(value, *each) for each in table[[value, "lower", "upper"]].to_numpy(dtype=float)]
    table = table.assign(**{value: pd.Series(found, table.index, dtype=object)}).drop(columns=["lower", "upper"])
    for column in table.columns.drop([name, value]):
        if table[column].dtype.kind in "iuf":
            table[column] = table[column].map("{:,}".format if table[column].dtype.kind != "f" else _two_places)
    return table.set_index(name).rename(columns=heading)


def _two_places(value: float) -> str:
    return f"{value:.2f}" if np.isfinite(value) else figure(value)
