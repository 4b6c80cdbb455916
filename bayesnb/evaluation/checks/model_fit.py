"""Posterior predictive checks: do rows that the model simulates look like the observed rows of each class?

A check fails only if its discrepancy is both significant and large. Significance is judged for all checks at once,
against the worst of them in each replicate (Westfall and Young's method), so that a table of many columns is not bound
to fail somewhere. The size is required too, so that a table of many rows is not bound to fail either.

New rows differ from any fitted model by the error of its estimates, which is no misfit. Replicates from a posterior
include that error. Those from a point estimate do not, so their discrepancies are scaled up to those of two samples.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import betabinom, binom

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats, at_most
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.evaluation.checks.replicates import (
    MOST_FEATURES,
    REPLICATES,
    Histogram,
    Replicated,
    correlation_discrepancy,
    distribution_discrepancy,
    main_axis,
    replicate,
    shape_discrepancy,
    skew_discrepancy,
)
from bayesnb.evaluation.dataset import Dataset
from bayesnb.families import FAMILIES
from bayesnb.model.novel_rows import block_tail

LEVEL = 0.005  # For the replicated checks, and again for the unusual rows: 1% of right models fail one or the other.
OUTER = 0.01  # A row is unusual if its tail probability in its own class is below this.
# Discrepancies that matter. For scale, the shape of uniform rows is 0.05 from a Gaussian's, and that of two clusters
# four standard deviations apart is 0.09.
LARGE = {"shape": 0.07, "skew": 0.7, "distribution": 0.1, "correlation": 0.25, "unusual rows": 0.05}
MAIN_AXIS = "(main axis)"
FEWEST_ROWS = 8  # A smaller class has no shape to check.
# Limits that trade the checks' power against their time.
MOST_ROWS = 500  # In a class.
_MOST_CELLS = 40_000  # Observed cells that are replicated, over all classes.
_MOST_PAIRED = 40  # Features whose correlations are checked.
_MOST_DISCRETE = 2_000  # Columns of a discrete block, which can only be simulated whole.
_HISTOGRAMS = 6
_COLUMNS = ["label", "feature", "check", "rows", "discrepancy", "chance_discrepancy", "p_value"]


class _Check(NamedTuple):
    feature: Any
    check: str
    rows: int
    discrepancies: Floats  # (1 + R,): observed, then replicated.

    @property
    def z_scores(self) -> Floats:
        """The observed discrepancy is standardised together with the others, which keeps the p-values exact."""
        return (self.discrepancies - self.discrepancies.mean()) / max(self.discrepancies.std(), 1e-3)

    def widened(self, training_rows: float) -> "_Check":
        """Allow for the error of estimates from so many other rows. It does not affect a standardised sample."""
        factor = 1.0 if self.check in ("shape", "skew") else np.sqrt(1 + self.rows / training_rows)
        return self._replace(discrepancies=np.append(self.discrepancies[0], factor * self.discrepancies[1:]))


@dataclass(frozen=True)
class ModelFit:
    """The results of the predictive checks.

    Attributes
    ----------
    checks : a row for each check, the worst first
    histograms : the observed and simulated values of the features that fit worst
    limits : sentences on what was not checked
    heavy_tails : whether one of the three features that fit worst has heavier tails than the model gives it
    """

    checks: pd.DataFrame
    histograms: list[Histogram]
    limits: list[str]
    heavy_tails: bool

    @property
    def outcome(self) -> str:
        """One of "misfit", "slight misfit", "fits" and "unchecked"."""
        return next(iter(self.checks["result"]), "unchecked")

    @property
    def failed(self) -> int:
        return (self.checks["result"] == "misfit").sum()

    def to_dict(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "checks": len(self.checks),
            "failed": self.failed,
            "worst": self.checks.head(5),
        }


def check_fit(model: GenerativeClassifier, data: Dataset) -> ModelFit:
    rng, learned = data.rng(), fitted(model)
    blocks = list(zip((family for family, _ in learned.fit.families), learned.stated().densities, strict=True))
    simulated, width = [], 0
    measured: set[Any] = set()
    for family, density in blocks:
        continuous, size = FAMILIES[family].continuous, len(density.columns)
        if FAMILIES[family].by_column and (continuous or size <= _MOST_DISCRETE):
            simulated.append((family, density))
            measured.update(density.columns if continuous else ())
            width += min(size, MOST_FEATURES) if continuous else size
    names = [name for _, density in simulated for name in density.columns if not data.table.is_private(name)]
    columns = {names[j] for j in at_most(len(names), MOST_FEATURES, rng)}
    # A numeric column of two values is plainly not bell-shaped, and would hide the flaws of the other columns.
    columns -= {name for name in columns & measured if data.table.series(name).nunique() == 2}
    judged = np.flatnonzero(data.counts >= FEWEST_ROWS)
    most = int(np.clip(_MOST_CELLS // max(width * len(judged), 1), 60, MOST_ROWS))

    checks: list[tuple[Any, _Check]] = []
    unusual: list[tuple[Any, ...]] = []
    worst: list[tuple[float, Any, Replicated]] = []
    for code, label in zip(judged.tolist(), data.classes[judged], strict=True):
        table = data.table.take(at_most(np.flatnonzero(data.codes == code), most, rng))
        training_rows = np.inf if data.trained_on else max(model.class_counts_[code], 1.0)
        features = [each for block in simulated for each in replicate(*block, table, code, columns, rng)]
        features = [each for each in features if each.seen.shape[1] >= FEWEST_ROWS]
        found: list[_Check] = []
        for feature in features:
            found += (own := list(_of_one_feature(feature)))
            worst.append((max(check.z_scores[0] for check in own), label, feature))
        worst = sorted(worst, key=lambda each: -each[0])[:_HISTOGRAMS]
        for check in (*found, *_of_features_together(features)):
            checks.append((label, check if isinstance(model, BayesianClassifier) else check.widened(training_rows)))
        for family, density in blocks:
            tail = block_tail(learned, density, table)[code]
            unusual.append((label, f"({family} columns)", *_unusual(tail, training_rows)))

    limits = {
        f"Each class is checked on a random {most} of its rows at most.": data.counts.max() > most,
        f"A random {MOST_FEATURES} of the features are checked.": len(names) > MOST_FEATURES,
        f"Classes of under {FEWEST_ROWS} rows are too small to check.": len(judged) < np.sum(data.counts > 0),
    }
    return ModelFit(
        _judged(checks, unusual),
        [feature.histogram(label) for _, label, feature in worst],
        [limit for limit, applies in limits.items() if applies],
        heavy_tails=any(feature.has_heavier_tails for *_, feature in worst[:3]),
    )


def _of_one_feature(feature: Replicated) -> Iterator[_Check]:
    measures = {"distribution": distribution_discrepancy}
    if feature.continuous:
        measures |= {"shape": shape_discrepancy, "skew": skew_discrepancy}
    values = feature.seen
    return (_Check(feature.feature, name, values.shape[1], measure(values)) for name, measure in measures.items())


def _of_features_together(features: list[Replicated]) -> Iterator[_Check]:
    """Check the joint distribution of the features with the fewest gaps, on the rows that have them all."""
    features = sorted(features, key=lambda each: np.isnan(each.values[0]).sum())[:_MOST_PAIRED]
    if len(features) < 2:
        return
    values = np.stack([each.values for each in features], axis=-1)
    values = values[:, ~np.isnan(values[0]).any(axis=1)]
    rows = values.shape[1]
    if rows < FEWEST_ROWS:
        return
    discrepancies, pair = correlation_discrepancy(values)
    yield _Check(" and ".join(str(features[j].feature) for j in pair), "correlation", rows, discrepancies)
    continuous = [each.continuous for each in features]
    if sum(continuous) > 1:
        yield _Check(MAIN_AXIS, "shape", rows, shape_discrepancy(main_axis(values[..., continuous])))


def _unusual(tail: Floats, training_rows: float) -> tuple[Any, ...]:
    """How many rows have a ``tail`` probability, how many of those are unusual, and the p-value of that count.

    Tail probabilities are approximate, so a right model is allowed a rate of 2%. For new rows the rate also varies with
    the training sample, as the share beyond a sample's quantile does, and the count is beta-binomial.
    """
    rows, count, rate = np.sum(~np.isnan(tail)), np.sum(tail < OUTER), 2 * OUTER
    if np.isinf(training_rows):
        return rows, count, binom.sf(count - 1, rows, rate)
    return rows, count, betabinom.sf(count - 1, rows, 1 + rate * training_rows, (1 - rate) * training_rows)


def _judged(checks: list[tuple[Any, _Check]], unusual: list[tuple[Any, ...]]) -> pd.DataFrame:
    """The table of checks, with p-values that are adjusted for their number, the worst first."""
    records: list[tuple[Any, ...]] = []
    largest = np.max([check.z_scores[1:] for _, check in checks], axis=0, initial=-np.inf)
    for label, check in checks:
        *description, values = check
        p_value = (1 + np.sum(largest >= check.z_scores[0])) / (1 + REPLICATES)
        records.append((label, *description, values[0], np.median(values[1:]), p_value))
    for label, block, rows, count, chance in unusual:
        if rows >= FEWEST_ROWS:
            records.append((label, block, "unusual rows", rows, count / rows, OUTER, min(1.0, len(unusual) * chance)))
    table = pd.DataFrame(records, columns=_COLUMNS)
    size = (table["discrepancy"] / table["check"].map(LARGE)).to_numpy(dtype=float)
    grade = np.where(table["p_value"] <= LEVEL, 1 + (size >= 1), 0)
    table["result"] = np.array(["fits", "slight misfit", "misfit"])[grade]
    symptom = table["check"] == "unusual rows"  # Any other flaw also makes rows unusual, and is more informative.
    return table.iloc[np.lexsort((-size, table["p_value"], symptom & (grade > 0), -grade))].reset_index(drop=True)
