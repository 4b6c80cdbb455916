"""The tables that a reader meets first, with each number cut to the digits that its interval supports."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.core.errors import counted
from bayesnb.evaluation import Assessment, Comparison
from bayesnb.evaluation.names import ALONE, BASE_RATE, BAYESIAN, VARIANTS
from bayesnb.evaluation.verdict.decision import LEADING
from bayesnb.evaluation.verdict.finding import Finding
from bayesnb.evaluation.verdict.wording import decimals, figure, percentages, supported
from bayesnb.report.tables import heading

_SHARES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "coverage", "share", "observed")
_NULLS = {"auc": 0.5, "calibration_slope": 1.0, "calibration_intercept": 0.0, "log_loss": 0.0, "brier": 0.0}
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
    null = _NULLS.get(measure)
    middle, *ends = (supported(each, lower, upper, percent, null).replace("-", "−") for each in (value, lower, upper))
    return Estimate(middle, " to ".join(ends).replace("%", "") if np.isfinite([lower, upper]).all() else "")


def parted(findings: Assessment) -> tuple[Finding, list[Finding], list[Finding]]:
    """The verdict's first sentence, those that belong on the first screen, and the others."""
    use, *rest = findings.findings
    leading = [each for each in rest if each.topic in (*LEADING, "next") or each.urgent]
    return use, leading, [each for each in rest if each not in leading]


class Tile(NamedTuple):
    name: str
    value: str
    aside: str


def tiles(findings: Assessment) -> list[Tile]:
    """Rows and events, AUC, calibration, and accuracy beside the majority's."""
    summary = findings.summary()
    table = findings.performance
    if "classifier" in table:
        table = table[table["classifier"] == BAYESIAN]
    figures = table.drop_duplicates("measure").set_index("measure")[["value", "lower", "upper"]]
    auc, slope = (estimate(name, *figures.loc[name]) for name in ("auc", "calibration_slope"))
    by_class = findings.confusion.groupby("label", sort=False)["rows"].sum()
    accuracy, majority = percentages(figures["value"]["accuracy"], by_class.max() / by_class.sum())
    lines = summary["calibration"]
    outcome = summary["outcomes"]["calibration"]
    if findings.positive is None:
        events = f"{min(line['events'] for line in lines):,} in the rarest class"
        calibration = Tile("Calibration", outcome, f"each of {len(lines)} classes against the rest")
    else:
        risk, observed = percentages(lines[0]["mean_risk"], lines[0]["observed"])
        events = counted(lines[0]["events"], "event")
        aside = f"slope {slope.value}; {outcome}" if slope.interval else outcome
        calibration = Tile("Risk predicted : observed", f"{risk} : {observed}", aside)
    at = f" at {100 * findings.cutoff:g}% risk" if findings.cutoff else ""
    return [
        Tile("Rows scored", f"{summary['scored_rows']:,}", events),
        Tile("AUC", auc.value, f"95% interval {auc.interval}" if auc.interval else ""),
        calibration,
        Tile(f"Accuracy{at}", accuracy, f"always the majority: {majority}"),
    ]


def subgroups(findings: Assessment) -> pd.DataFrame:
    """Estimates, by subgroup."""
    table = findings.subgroups
    cells = {name: table[name].map("{:,}".format) for name in ("rows", "events") if name in table}
    if "mean_risk" in table:
        cells["mean risk"] = table["mean_risk"].map(lambda risk: percentages(risk)[0])
    measures = ("observed", "auc", "calibration_slope", "sensitivity", "specificity")
    for name in measures if "observed" in table else ("auc", "accuracy", "log_loss"):
        ends = table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
        cells[heading(name)] = pd.Series([estimate(name, *each) for each in ends], table.index, dtype=object)
    return pd.DataFrame(cells | {"calibration": table["calibration"]})


def shown(comparison: Comparison, briefly: bool = False) -> list[str]:
    """The classifiers, less the model alone where it is the Bayesian one, and ``briefly`` less our other variants."""
    hidden = {*VARIANTS} - {BAYESIAN, ALONE} if briefly else set()
    if not comparison.pooled:
        hidden.add(ALONE)
    return [name for name in comparison.scores.index if name not in hidden]


def scores(comparison: Comparison, briefly: bool = False) -> pd.DataFrame:
    """Text, by classifier. A score has the places that its typical difference from the Bayesian one supports."""
    table = comparison.scores.loc[shown(comparison, briefly)]
    rivals = comparison.differences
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


def performance(findings: Assessment) -> pd.DataFrame:
    """Estimates, with a row for each measure of the whole or of the event, and a column for each classifier."""
    table = findings.performance
    table = table if findings.positive is not None else table[table["label"].isna()]
    if not isinstance(findings, Comparison):
        return _pivoted(table.assign(classifier="estimate"), "measure", "classifier").rename(index=heading)
    table = table[table["classifier"].isin(shown(findings, briefly=True))]
    return _pivoted(table, "measure", "classifier").rename(index=heading)


def by_class(findings: Assessment) -> pd.DataFrame:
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
