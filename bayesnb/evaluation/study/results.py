"""A study's scores, and the frames and the verdict that follow from them."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.evaluation.names import ALONE, BASE_RATE, BAYESIAN, COMPETITORS, LOGISTIC, PLUG_IN, REGULARISED
from bayesnb.evaluation.notes import stage
from bayesnb.evaluation.study import forecast, verdict
from bayesnb.evaluation.study.paired import LEAST_LOSS, LogRatio, paired_differences
from bayesnb.evaluation.study.tables import Described
from bayesnb.evaluation.verdict.provenance import strict, versions

RIVALS = (PLUG_IN, REGULARISED, LOGISTIC, BASE_RATE)
PAIR = ["rows", "classifier", "rival"]
_FORECAST = ["table", "rows", "log_loss", "lower", "upper", "gain", "gain_lower", "gain_upper"]
_DIAGNOSTICS = ["ok", "r_hat", "ess_bulk", "ess_tail", "divergences", "e_bfmi"]


class Study:
    """Classifiers compared on a ladder of training sizes, on one table or many. All intervals hold 90%.

    Attributes
    ----------
    scores : a row for each ``table``, ``rows``, ``repeat`` and ``classifier``
        Held-out ``log_loss``, ``brier`` and ``accuracy``; whether the sampler ``converged``; and the reason for a
        ``failure``, whose log loss is infinite.
    notes : what was said about the tables as they were read
    """

    def __init__(
        self, scores: pd.DataFrame, described: dict[str, Described], settings: dict[str, Any], notes: list[str]
    ) -> None:
        self.scores = scores
        self.notes = notes
        self._described = described
        self._settings = settings

    @cached_property
    def data(self) -> pd.DataFrame:
        """A row for each table: its rows, classes and columns, and the plug-in classifier's parameters."""
        described = pd.DataFrame([{"table": name} | asdict(each) for name, each in self._described.items()])
        return described.drop(columns="overlap")

    @property
    def guests(self) -> list[str]:
        """The names of the user's own classifiers."""
        return [name for name in self.scores["classifier"].unique() if name not in COMPETITORS]

    @property
    def pooled(self) -> bool:
        """Whether the Bayesian classifier differs from its stated model."""
        losses = (self.scores.loc[self.scores["classifier"] == name, "log_loss"] for name in (BAYESIAN, ALONE))
        return not np.array_equal(*losses)

    def _losses(self) -> Iterator[tuple[str, int, pd.DataFrame]]:
        """Each table and size, with its log losses by repeat and classifier."""
        for (table, rows), scores in self.scores.groupby(["table", "rows"], sort=False):
            yield table, rows, scores.pivot(index="repeat", columns="classifier", values="log_loss")

    @cached_property
    def learning_curves(self) -> pd.DataFrame:
        """The mean scores of each ``table``, ``rows`` and ``classifier``, with an interval for the log loss."""
        curves = []
        for (table, rows, name), scores in self.scores.groupby(["table", "rows", "classifier"], sort=False):
            loss = scores["log_loss"].to_numpy()
            curve = {"table": table, "rows": rows, "classifier": name, "log_loss": loss.mean()}
            curve |= _interval(loss.clip(LEAST_LOSS), self._described[table].overlap)
            curves.append(curve | scores[["brier", "accuracy"]].mean(skipna=False).to_dict())
        return pd.DataFrame(curves)

    @cached_property
    def _log_ratios(self) -> dict[tuple[int, str, str], dict[str, LogRatio]]:
        """For each size, classifier and rival, each table's posterior. The usual rivals do not meet each other."""
        everyone = [BAYESIAN, ALONE, *self.guests, *RIVALS]
        pairs = [(first, second) for first, second in combinations(everyone, 2) if first not in RIVALS]
        found: dict[tuple[int, str, str], dict[str, LogRatio]] = {}
        for table, rows, losses in self._losses():
            for first, second in pairs:
                differences = paired_differences(*losses[[first, second, BASE_RATE]].to_numpy().T)
                ratio = LogRatio.of(differences, self._described[table].overlap)
                found.setdefault((rows, first, second), {})[table] = ratio
        return dict(sorted(found.items(), key=lambda item: item[0][0]))

    @cached_property
    def table_differences(self) -> pd.DataFrame:
        """As ``differences``, for each table by itself; and how many fits of the pair ``failed`` there."""
        failed = self.scores.assign(failed=np.isinf(self.scores["log_loss"]))
        failed = failed.groupby(["table", "rows", "classifier"])["failed"].sum().to_dict()
        found = []
        for (rows, first, second), ratios in self._log_ratios.items():
            for table, ratio in ratios.items():
                size = self._described[table]
                found.append(
                    {"table": table, "rows": rows, "classifier": first, "rival": second}
                    | ratio.to_dict()
                    | {"failed": failed[table, rows, first] + failed[table, rows, second]}
                    | {"rows_per_class_and_column": rows / (size.classes * size.columns)}
                    | {"rows_per_parameter": rows / size.parameters}
                )
        return pd.DataFrame(found)

    @cached_property
    def _across(self) -> dict[tuple[int, str, str], Any]:
        """The hierarchical model of each size and pair that has several tables."""
        several = {pair: list(ratios.values()) for pair, ratios in self._log_ratios.items() if len(ratios) > 1}
        if not several:
            return {}
        from bayesnb.evaluation.study.hierarchy import across_tables  # Loads JAX.

        stage(f"Combining the tables, in {len(several):,} hierarchical models.")
        return {pair: across_tables(ratios, self._settings["random_state"]) for pair, ratios in several.items()}

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A row for each ``rows``, ``classifier`` and ``rival``, over the ``tables`` that have so many rows.

        ``ratio`` is the classifier's log loss over the rival's on a typical table, from ``lower`` to ``upper``.
        ``better``, ``equivalent`` (within 2%) and ``worse`` are probabilities for a new table or, if there is only one
        table, for that one.
        """
        found = []
        for pair, ratios in self._log_ratios.items():
            posterior = self._across.get(pair) or next(iter(ratios.values()))
            found.append(dict(zip(PAIR, pair, strict=True)) | posterior.to_dict() | {"tables": len(ratios)})
        return pd.DataFrame(found)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """The sampler's diagnostics of each hierarchical model."""
        models = self._across.items()
        found = [(*pair, *(getattr(model.diagnosis, name) for name in _DIAGNOSTICS)) for pair, model in models]
        return pd.DataFrame(found, columns=PAIR + _DIAGNOSTICS)

    def to_arviz(self) -> Any:
        """The hierarchical models' draws as a ``DataTree``, along a dimension ``comparison``; ``None`` if there is no
        such model, as with one table."""
        if not self._across:
            return None
        from arviz_base import from_dict

        models = list(self._across.values())
        groups = {"posterior": [each.draws for each in models], "sample_stats": [each.sample_stats for each in models]}
        stacked = {
            group: {name: np.stack([part[name] for part in parts], axis=-1) for name in parts[0]}
            for group, parts in groups.items()
        }
        names = [f"{first} / {second}, {rows} rows" for rows, first, second in self._across]
        dims = {name: ["comparison"] for variables in stacked.values() for name in variables}
        return from_dict(stacked, coords={"comparison": names}, dims=dims)

    _arviz_tree = to_arviz

    @cached_property
    def forecast(self) -> pd.DataFrame:
        """The Bayesian classifier's ``log_loss`` with two, four and ten times each table's rows, and its ``gain``:
        the share by which that is below the loss with the table's own rows."""
        found = []
        for table, scores in self.scores[self.scores["classifier"] == BAYESIAN].groupby("table", sort=False):
            losses = scores.pivot(index="rows", columns="repeat", values="log_loss").replace(np.inf, np.nan).dropna()
            if len(losses):
                size = self._described[table]
                found.append(forecast.forecast(losses, size.rows, size.overlap).assign(table=table))
        return pd.concat(found, ignore_index=True)[_FORECAST] if found else pd.DataFrame(columns=_FORECAST)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """For each classifier: its ``fits``, and how many ``failed``, had an ``infinite`` loss or did not converge."""
        failed = self.scores["failure"] != ""
        counts = {
            "fits": 1,
            "failed": failed,
            "infinite": np.isinf(self.scores["log_loss"]) & ~failed,
            "unconverged": ~self.scores["converged"],
        }
        totals = pd.DataFrame(counts).groupby(self.scores["classifier"], sort=False).sum()
        first_reason = self.scores[failed].groupby("classifier")["failure"].first()
        return totals.assign(reason=first_reason).fillna({"reason": ""}).reset_index()

    @property
    def ok(self) -> bool:
        """Whether every fit, and every hierarchical model, passed the sampler's diagnostics."""
        return bool(self.diagnostics["ok"].all() and self.scores["converged"].all())

    @cached_property
    def findings(self) -> dict[str, str]:
        """The verdict's sentences, by topic."""
        return verdict.findings(self)

    @property
    def verdict(self) -> list[str]:
        """A few plain sentences, the most important first."""
        return list(self.findings.values())

    @property
    def methods(self) -> str:
        """A paragraph for a paper, on what was fitted and how it was judged."""
        return " ".join(verdict.methods(self, self._settings))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every result as a data frame, by the name that ``export`` gives its files."""
        names = ("data", "scores", "learning_curves", "differences", "table_differences", "forecast", "failures")
        return {name: getattr(self, name) for name in (*names, "diagnostics") if len(getattr(self, name))}

    def summary(self) -> dict[str, Any]:
        """Every headline number, as strict JSON."""
        frames = {name: getattr(self, name) for name in ("data", "differences", "forecast", "failures")}
        return strict(
            {"verdict": self.verdict, "ok": self.ok, "posterior_helps_up_to": verdict.reach(self.table_differences)}
            | {name: frame.to_dict("records") for name, frame in frames.items()}
            | {"notes": self.notes, "settings": self._settings, "versions": versions()}
        )


def _interval(losses: Any, overlap: float) -> dict[str, float]:
    """Of a mean log loss. It is found on the log scale, so it stays above zero."""
    if not np.isfinite(losses).all():
        return {"lower": np.nan, "upper": np.nan}
    ends = LogRatio.of(np.log(losses.mean()) + losses / losses.mean() - 1, overlap).to_dict()
    return {"lower": ends["lower"], "upper": ends["upper"]}
