"""One classifier's scores and calibration in each site or subgroup."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.arrays import Integers
from bayesnb.evaluation.scores.performance import Scored
from bayesnb.evaluation.scores.scoring import Design
from bayesnb.evaluation.scores.shares import share_of


def by_subgroup(scored: Scored, subgroup: pd.Categorical, row: Integers) -> pd.DataFrame:
    """A row for each subgroup, given each scored row's ``subgroup`` and its position, ``row``, in the table."""
    subgroup = subgroup.remove_unused_categories()
    count = len(subgroup.categories)
    records = [_record(_part(scored, subgroup.codes == code, row), count) for code in range(count)]
    return pd.DataFrame(records, pd.Index(subgroup.categories, name="subgroup"))


def _part(scored: Scored, members: Any, row: Integers) -> Scored:
    """A site that was held out as one group is judged by its own rows. A subgroup's share of each fold is too small
    to rank within, so its rows are ranked together."""
    unit = scored.unit[members] if np.ptp(scored.unit[members]) else row[members]
    unit = np.unique(unit, return_inverse=True)[1]
    return Scored(scored.log_probability[members], scored.codes[members], unit, scored.target, None, scored.repeats)


def _record(scored: Scored, tests: int) -> dict[str, Any]:
    event = scored.target.event
    record: dict[str, Any] = {"rows": round(len(scored) / scored.repeats)}
    estimates = {"auc": scored.auc.with_interval(), "accuracy": scored.accuracy.with_interval()}
    estimates |= {name: _mean(scored.by_row[name].to_numpy(), scored) for name in ("log_loss", "brier")}
    if event is not None:
        line = scored.lines[event]
        happened = scored.codes == event
        record |= {"events": round(happened.sum() / scored.repeats), "mean_risk": line.mean_risk}
        estimates["observed"] = share_of(happened, np.ones_like(happened), scored.unit).with_interval()
        estimates |= {name: scored.rates(event)[name].with_interval() for name in ("sensitivity", "specificity")}
        estimates |= {"calibration_slope": line.slope, "calibration_intercept": line.intercept}
    for name, (value, lower, upper) in estimates.items():
        record |= {name: value, f"{name}_lower": lower, f"{name}_upper": upper}
    return record | {"calibration": scored.calibration(tests)}


def _mean(losses: Any, scored: Scored) -> tuple[float, float, float]:
    """With a 95% t interval over the independent units."""
    mean = float(losses.mean())
    if scored.units < 2 or not np.isfinite(mean):
        return mean, np.nan, np.nan
    margin = Design(scored.unit, scored.unit, overlap=0.0).margin(losses)
    return mean, max(mean - margin, 0.0), mean + margin
