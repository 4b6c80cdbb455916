"""Posterior predictive checks: do rows that the model simulates look like the observed rows of each class?

A check fails only if its gap is both beyond chance and large. Chance is judged for all checks at once, against the
worst of them in each replicate (Westfall and Young's method), so that a table of many columns is not bound to fail
somewhere. Size is judged apart, so that a table of many rows is not bound to either.

New rows differ from any fitted model by the error of its estimates, which is no misfit. Replicates from a posterior
carry that error. Those from one estimate do not, so their gaps are widened to those between two samples.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import betabinom, binom

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats, ratio
from bayesnb.core.table import Name, Table
from bayesnb.evaluation import internals
from bayesnb.evaluation.checks.discrepancies import correlation_gap, distribution_gap, main_axis, shape_gap, skew_gap
from bayesnb.evaluation.checks.replicates import REPLICATES, Histogram, Replicated, replicate
from bayesnb.evaluation.dataset import Dataset, at_most
from bayesnb.evaluation.internals import Block, GenerativeClassifier

LEVEL = 0.005  # Of the replicated checks, and of the counts of unusual rows: 1% of right models fail one or the other.
OUTER = 0.01  # The share of a class's rows that are unusual.
# The gaps that matter. For scale: uniform rows are 0.05 from a Gaussian, and two clusters 4 sd apart 0.09.
LARGE = {"shape": 0.07, "skew": 0.7, "distribution": 0.1, "correlation": 0.25, "unusual rows": 0.05}
MAIN_AXIS = "(main axis)"
FEWEST_ROWS, MOST_ROWS = 8, 500  # Of a class.
MOST_FEATURES = 200
_MOST_PAIRED = 40  # Features whose correlations are checked.
_MOST_SIMULATED = 2_000  # Columns of a discrete block, which simulates all of them or none.
_CELLS = 40_000  # Observed cells that are replicated, over all classes.
_HISTOGRAMS = 6
_COLUMNS = ["label", "feature", "check", "rows", "gap", "chance_gap", "p_value", "result"]


class _Check(NamedTuple):
    code: int
    feature: Any
    check: str
    rows: int
    gaps: Floats  # (1 + R,): observed, then replicated.

    def widened(self, learned_from: float) -> "_Check":
        """For an estimate made from that many other rows. A shape does not depend on the centre and spread."""
        factor = 1.0 if self.check in ("shape", "skew") else np.sqrt(1 + self.rows / learned_from)
        return self._replace(gaps=np.append(self.gaps[0], factor * self.gaps[1:]))


@dataclass(frozen=True)
class ModelFit:
    """``checks`` has a row for each check, the worst first; ``histograms`` show the worst features."""

    checks: pd.DataFrame
    histograms: list[Histogram]
    limits: list[str]
    heavy_tails: bool  # Whether the feature that fits worst has heavier tails than the model gives it.

    @property
    def outcome(self) -> str:
        """One of "misfit", "slight misfit", "fits" and "unchecked"."""
        return str(self.checks["result"].iloc[0]) if len(self.checks) else "unchecked"

    def to_dict(self) -> dict[str, Any]:
        failed = int((self.checks["result"] == "misfit").sum())
        worst = self.checks.head(5).to_dict("records")
        return {"outcome": self.outcome, "checks": len(self.checks), "failed": failed, "worst": worst}


def check_fit(model: GenerativeClassifier, data: Dataset, trained_on: bool, seed: int) -> ModelFit:
    rng = np.random.default_rng(seed)
    blocks = internals.posterior_blocks(model)
    simulated = [
        each for each in blocks if each.by_column and (each.continuous or len(each.columns) <= _MOST_SIMULATED)
    ]
    names = [name for block in simulated for name in block.columns]
    columns = {names[j] for j in at_most(np.arange(len(names)), MOST_FEATURES, rng)}
    columns -= {name for block in simulated if block.continuous for name in _flags(block, columns, data.table)}
    judged = np.flatnonzero(data.counts >= FEWEST_ROWS)
    width = sum(min(len(each.columns), MOST_FEATURES) if each.continuous else len(each.columns) for each in simulated)
    most = int(np.clip(_CELLS // max(width * len(judged), 1), 60, MOST_ROWS))

    checks: list[_Check] = []
    unusual: list[tuple[Any, ...]] = []
    pictures: list[tuple[float, Any, Replicated]] = []
    for code in judged.tolist():
        table = data.table.take(at_most(np.flatnonzero(data.codes == code), most, rng))
        learned_from = np.inf if trained_on else max(model.class_counts_[code], 1.0)
        features = [each for block in simulated for each in replicate(block, table, code, columns, rng)]
        features = [each for each in features if each.seen.shape[1] >= FEWEST_ROWS]
        own = [list(_one_feature(code, each)) for each in features]
        worst = [max(_excess(check.gaps)[0] for check in group) for group in own]
        pictures += [(worst[j], data.classes[code], features[j]) for j in np.argsort(worst)[::-1][:3]]
        pictures = sorted(pictures, key=lambda picture: -picture[0])[:_HISTOGRAMS]
        found = [*(check for group in own for check in group), *_together(code, features)]
        checks += found if isinstance(model, BayesianClassifier) else [check.widened(learned_from) for check in found]
        unusual += [
            (code, f"({each.family} columns)", *_unusual(each.tail(table, code), learned_from)) for each in blocks
        ]

    limits = {
        f"Each class is checked on a random {most} of its rows at most.": data.counts.max() > most,
        f"A random {MOST_FEATURES} of the features are checked.": len(names) > MOST_FEATURES,
        f"Classes of under {FEWEST_ROWS} rows are too small to check.": len(judged) < np.sum(data.counts > 0),
    }
    histograms = [feature.histogram(label) for _, label, feature in pictures]
    applied = [limit for limit, applies in limits.items() if applies]
    heavy_tails = any(feature.has_heavier_tails for *_, feature in pictures[:1])
    return ModelFit(_judged(checks, unusual, data), histograms, applied, heavy_tails)


def _flags(block: Block, columns: set[Name], table: Table) -> list[Name]:
    """Numeric columns of two values. That they are not bell-shaped is no news, and would hide the flaws that are."""
    return [name for name in block.columns if name in columns and table.series(name).nunique() == 2]


def _one_feature(code: int, feature: Replicated) -> Iterator[_Check]:
    values = feature.seen
    yield _Check(code, feature.feature, "distribution", values.shape[1], distribution_gap(values))
    if feature.continuous:
        yield _Check(code, feature.feature, "shape", values.shape[1], shape_gap(values))
        yield _Check(code, feature.feature, "skew", values.shape[1], skew_gap(values))


def _together(code: int, features: list[Replicated]) -> Iterator[_Check]:
    """Checks of the rows that are complete in the features with the fewest gaps."""
    features = sorted(features, key=lambda each: np.isnan(each.values[0]).sum())[:_MOST_PAIRED]
    if len(features) < 2:
        return
    values = np.stack([each.values for each in features], axis=-1)
    values = values[:, ~np.isnan(values[0]).any(axis=1)]
    rows = values.shape[1]
    if rows < FEWEST_ROWS:
        return
    gaps, pair = correlation_gap(values)
    yield _Check(code, " and ".join(str(features[j].feature) for j in pair), "correlation", rows, gaps)
    continuous = [each.continuous for each in features]
    if sum(continuous) > 1:
        yield _Check(code, MAIN_AXIS, "shape", rows, shape_gap(main_axis(values[..., continuous])))


def _unusual(tail: Floats, learned_from: float) -> tuple[int, int, float]:
    """How many rows a block can judge, how many lie in the outer 1% of their own class, and the chance of as many.

    The rate under a right model may reach 2%. For new rows it varies too, with the rows that the model was
    ``learned_from``, as the share beyond a quantile of theirs would.
    """
    rows = int(np.sum(~np.isnan(tail)))
    count = int(np.sum(tail < OUTER))
    rate = 2 * OUTER
    if np.isinf(learned_from):
        return rows, count, binom.sf(count - 1, rows, rate)
    return rows, count, betabinom.sf(count - 1, rows, 1 + rate * learned_from, (1 - rate) * learned_from)


def _excess(gaps: Floats) -> Floats:
    """Gaps in standard deviations above their mean, the observed treated like the rest to keep p-values exact."""
    return (gaps - gaps.mean()) / max(gaps.std(), 1e-3)


def _judged(checks: list[_Check], unusual: list[tuple[Any, ...]], data: Dataset) -> pd.DataFrame:
    records: list[tuple[Any, ...]] = []
    worst = np.max([_excess(check.gaps)[1:] for check in checks], axis=0) if checks else np.zeros(REPLICATES)
    for code, feature, check, rows, gaps in checks:
        p_value = (1 + np.sum(worst >= _excess(gaps)[0])) / (1 + REPLICATES)
        records.append((data.classes[code], feature, check, rows, gaps[0], np.median(gaps[1:]), p_value))
    for code, block, rows, count, chance in unusual:
        if rows >= FEWEST_ROWS:
            p_value = min(1.0, len(unusual) * chance)
            records.append((data.classes[code], block, "unusual rows", rows, count / rows, OUTER, p_value))
    table = pd.DataFrame(records, columns=_COLUMNS[:-1])
    size = ratio(table["gap"].to_numpy(dtype=float), table["check"].map(LARGE).to_numpy(dtype=float))
    beyond_chance = table["p_value"].to_numpy(dtype=float) <= LEVEL
    grade = np.select([beyond_chance & (size >= 1), beyond_chance], [2, 1], 0)
    table["result"] = np.array(["fits", "slight misfit", "misfit"])[grade]
    symptom = table["check"] == "unusual rows"  # Any other flaw also makes rows unusual, and says more.
    return table.iloc[np.lexsort((-size, table["p_value"], symptom & (grade > 0), -grade))].reset_index(drop=True)
