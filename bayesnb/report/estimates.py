"""The tables that a reader meets first, with each number cut to the digits that its interval supports."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.core.errors import counted
from bayesnb.core.wording import (
    ALONE,
    BASE_RATE,
    NULL_VALUES,
    PLUG_IN,
    RANKED,
    REGULARISED,
    SHARES,
    decimals,
    on_page,
    percentages,
    ratio_text,
    supported,
)
from bayesnb.report.tables import cell, heading

if TYPE_CHECKING:
    from bayesnb.evaluation.assessment import Assessment
    from bayesnb.evaluation.study import Study

_MEANINGLESS = 100  # A calibration coefficient whose interval is wider than this, in log odds, is not shown.
MOST_IN_MATRIX = 12  # The most classes whose confusion matrix fits a page.


class Printed(NamedTuple):
    """An estimate and its interval, as text."""

    value: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} ({self.interval})" if self.interval else self.value


def estimate(measure: str, value: float, lower: float, upper: float) -> Printed:
    """Write an estimate of a measure.

    >>> estimate("sensitivity", 0.9123, 0.85, 0.95), estimate("auc", float("nan"), 0, 1)
    (Printed(value='91%', interval='85 to 95'), Printed(value='–', interval=''))
    """
    if np.isnan(value) or (measure.startswith("calibration") and upper - lower > _MEANINGLESS):
        return Printed("–")
    texts = supported(value, lower, upper, NULL_VALUES.get(measure), percent=measure in SHARES)
    middle, *ends = (text.replace("-", "−") for text in texts)
    return Printed(middle, " to ".join(ends).replace("%", "") if np.isfinite([lower, upper]).all() else "")


def _own_performance(findings: "Assessment") -> pd.DataFrame:
    """The rows of ``performance`` that are about the classifier under study, and not its rivals."""
    table = findings.performance
    return table[table["classifier"] == findings.name] if "classifier" in table else table


def _overall(findings: "Assessment") -> pd.DataFrame:
    """Its ``value``, ``lower`` and ``upper``, by measure."""
    return _own_performance(findings).drop_duplicates("measure").set_index("measure").loc[:, "value":"upper"]


def tiles(findings: "Assessment", summary: dict[str, Any]) -> list[tuple[str, str, str]]:
    """The name, value and remark of each headline figure: rows and events, AUC, calibration, and accuracy."""
    figures = _overall(findings)
    auc, slope = (estimate(name, *figures.loc[name]) for name in ("auc", "calibration_slope"))
    by_class = findings.confusion.groupby("label", sort=False)["rows"].sum()
    accuracy, majority = percentages(figures["value"]["accuracy"], by_class.max() / by_class.sum())
    lines = summary["calibration"]
    outcome = summary["outcomes"]["calibration"]
    if findings.positive is None:
        events = f"{min(line['events'] for line in lines):,} in the rarest class"
        calibration = ("Calibration", outcome, f"each of {len(lines)} classes against the rest")
    else:
        risk, observed = percentages(lines[0]["mean_risk"], lines[0]["observed"])
        events = counted(lines[0]["events"], "event")
        aside = f"slope {slope.value}; {outcome}" if slope.interval else outcome
        calibration = ("Risk predicted : observed", f"{risk} : {observed}", aside)
    at = f" at {100 * findings.cutoff:g}% risk" if findings.cutoff else ""
    return [
        ("Rows scored", f"{summary['scored_rows']:,}", events),
        ("AUC", auc.value, f"95% interval {auc.interval}" if auc.interval else ""),
        calibration,
        (f"Accuracy{at}", accuracy, f"always the majority: {majority}"),
    ]


def subgroups(findings: "Assessment") -> pd.DataFrame:
    """The main estimates of each subgroup."""
    table = findings.subgroups
    cells = {name: table[name].map("{:,}".format) for name in ("rows", "events") if name in table}
    if "mean_risk" in table:
        cells["mean risk"] = table["mean_risk"].map(lambda risk: percentages(risk)[0])
    measures = ("observed", "auc", "calibration_slope", "sensitivity", "specificity")
    for name in measures if "observed" in table else ("auc", "accuracy", "log_loss"):
        cells[heading(name)] = _estimates(table[[name, f"{name}_lower", f"{name}_upper"]])
    return pd.DataFrame(cells | {"calibration": table["calibration"]})


def scores(comparison: "Assessment") -> pd.DataFrame:
    """Each classifier's scores. A score has the places that its typical paired difference supports."""
    table = comparison.scores.loc[[comparison.name, *comparison.rivals]].rename(index=on_page)
    rivals = comparison.differences
    rivals = rivals[(rivals["rival"] != BASE_RATE) & (rivals["upper"] > rivals["lower"])]
    margins = ((rivals["upper"] - rivals["lower"]) / 2).groupby(rivals["measure"]).median()
    own = _overall(comparison)

    def written(value: float, measure: str) -> str:
        if not np.isfinite(value):
            return cell(value)
        if measure in own.index:
            return estimate(measure, value, own["lower"][measure], own["upper"][measure]).value
        if value >= 10:
            return f"{value:,.0f}"
        if measure not in margins:
            return f"{value:.2f}"
        least = decimals(max(table[measure][comparison.name], 0.003) / 3)  # So that a small score does not read as 0.
        return f"{value:.{max(decimals(margins[measure]), least)}f}"

    measures = ["log_loss", RANKED if RANKED in table else "brier", "accuracy", "auc"]
    return pd.DataFrame({heading(name): table[name].apply(written, measure=name) for name in measures})


def by_class(findings: "Assessment") -> pd.DataFrame:
    """Estimates for the event, or for each class against the rest."""
    cells: dict[Any, dict[str, Printed]] = {}
    for row in _own_performance(findings).dropna(subset="label").to_dict("records"):
        cells.setdefault(row["label"], {})[heading(row["measure"])] = estimate(
            *(row[key] for key in ("measure", "value", "lower", "upper"))
        )
    return pd.DataFrame(list(cells.values()), pd.Index(list(cells), dtype=object, name="label", tupleize_cols=False))


def with_intervals(table: pd.DataFrame, value: str, name: str) -> pd.DataFrame:
    """Index the table by ``name``, and write its ``value``, ``lower`` and ``upper`` as one estimate."""
    table = table.set_index(name)
    others = table.drop(columns=["lower", "upper"]).apply(lambda column: column.apply(cell, column="rough"))
    return others.assign(**{value: _estimates(table[[value, "lower", "upper"]])}).rename(columns=heading)


def _estimates(ends: pd.DataFrame) -> pd.Series:
    """The three columns are a measure and the ends of its interval."""
    return pd.Series([estimate(ends.columns[0], *row) for row in ends.to_numpy(float)], ends.index, dtype=object)


def ratios(study: "Study", classifier: str, rival: str) -> pd.DataFrame:
    """One pair's rows of a study's ``differences``, with each ratio and its interval as one text."""
    table = study.differences.set_index(["classifier", "rival"]).loc[[(classifier, rival)]].dropna(subset="ratio")
    texts = ["{} ({} to {})".format(*map(ratio_text, ends)) for ends in table.loc[:, "ratio":"upper"].to_numpy()]
    return table.assign(ratio=texts)[["rows", "tables", "ratio", "better", "equivalent", "worse"]]


def for_paper(results: Any) -> dict[str, pd.DataFrame]:
    """The page's main tables, by the names of the full ones. Each is narrow enough for a printed page."""
    if results.kind == "study":
        tables = {rival: ratios(results, ALONE, rival) for rival in (PLUG_IN, REGULARISED)}
        return {"posterior_over_plug_in": pd.concat(tables, names=["against"]).reset_index(0)}
    found = {}
    if len(results.performance):
        table = by_class(results)
        found["performance"] = table.T.rename_axis("measure") if len(table) <= 4 else table.iloc[:, :4]
    if results.rivals:
        found["scores"] = scores(results)
    if len(results.subgroups):
        found["subgroups"] = subgroups(results).drop(
            columns=["sensitivity", "specificity", "calibration"], errors="ignore"
        )
    return {
        name: table.map(str).rename(columns=str).reset_index(allow_duplicates=True) for name, table in found.items()
    }
