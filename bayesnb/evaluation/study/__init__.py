"""A study's scores, and the tables and the verdict that follow from them. ``fits`` makes the scores."""

from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.errors import stage
from bayesnb.core.wording import ALONE, BASE_RATE, BAYESIAN, RIVALS, VARIANTS
from bayesnb.evaluation.results import Results, strict, versions
from bayesnb.evaluation.study import verdict
from bayesnb.evaluation.study.paired import EQUIVALENT, LEAST_LOSS, UNKNOWN, LogRatio, forecast, paired_differences

PAIR = ["rows", "classifier", "rival"]
_FORECAST = ["table", "rows", "log_loss", "lower", "upper", "gain", "gain_lower", "gain_upper"]
_DIAGNOSTICS = ["ok", "r_hat", "ess_bulk", "ess_tail", "divergences", "e_bfmi"]


class Study(Results):
    """Classifiers compared at several training sizes, on one table or many. All intervals hold 90%.

    Attributes
    ----------
    scores : a row for each ``table``, ``rows``, ``repeat`` and ``classifier``
        Held-out ``log_loss``, ``brier`` and ``accuracy``; whether the sampler ``converged``; and the reason for a
        ``failure``, whose log loss is infinite.
    data : a row for each table, with its rows, classes and columns, and the plug-in classifier's parameters
    notes : what was said about the tables as they were read
    """

    kind = "study"
    equivalent_ratios = np.exp([-EQUIVALENT, EQUIVALENT])  # Between these, two log losses count as the same.
    _TABLES = (
        *("data", "scores", "learning_curves", "differences", "table_differences", "forecast", "failures"),
        "diagnostics",
    )

    def __init__(
        self, scores: list[dict[str, Any]], tables: list[dict[str, Any]], settings: dict[str, Any], notes: list[str]
    ) -> None:
        self.scores, self.notes = pd.DataFrame(scores), notes
        self.data = pd.DataFrame(tables).drop(columns="overlap")
        self._tables = {each["table"]: each for each in tables}
        self._settings = settings

    @property
    def guests(self) -> list[str]:
        """The names of the user's own classifiers."""
        return [name for name in self.scores["classifier"].unique() if name not in (*VARIANTS, *RIVALS)]

    @property
    def pooled(self) -> bool:
        """Whether the Bayesian classifier differs from its stated model."""
        losses = (self.scores.loc[self.scores["classifier"] == name, "log_loss"] for name in (BAYESIAN, ALONE))
        return not np.array_equal(*losses)

    @property
    def shared_sizes(self) -> list[int]:
        """The training sizes that most tables reach."""
        tables = self.scores.groupby("rows")["table"].nunique()
        return tables.index[tables > tables.max() / 2].tolist()

    @cached_property
    def learning_curves(self) -> pd.DataFrame:
        """The mean scores of each ``table``, ``rows`` and ``classifier``, with an interval for the log loss.

        The interval is found on the log scale, so it stays above zero.
        """
        curves = []
        for (table, rows, name), scores in self.scores.groupby(["table", "rows", "classifier"], sort=False):
            curve = {"table": table, "rows": rows, "classifier": name}
            curve |= scores[["log_loss", "brier", "accuracy"]].mean(skipna=False).to_dict()
            if np.isfinite(curve["log_loss"]):
                loss = scores["log_loss"].to_numpy().clip(LEAST_LOSS)
                log_mean = LogRatio.of(np.log(loss.mean()) + loss / loss.mean() - 1, self._tables[table]["overlap"])
                curve |= log_mean.to_dict()
            curves.append(curve)
        columns = ["table", "rows", "classifier", "log_loss", "lower", "upper", "brier", "accuracy"]
        return pd.DataFrame(curves, columns=columns)

    @cached_property
    def _by_table(self) -> pd.DataFrame:
        """A row for each size, classifier, rival and table, with the ``posterior`` of the log ratio.

        It rests on the repeats in which both could be fitted, and is unknown unless there are two. The usual rivals are
        not compared with each other.
        """
        everyone = [BAYESIAN, ALONE, *self.guests, *RIVALS]
        pairs = [(first, second) for first, second in combinations(everyone, 2) if first not in RIVALS]
        found = []
        for rows, at_size in self.scores.groupby("rows"):
            fitted = at_size.assign(log_loss=at_size["log_loss"].where(at_size["failure"] == ""))
            losses = fitted.pivot(index=["table", "repeat"], columns="classifier", values="log_loss")
            for (first, second), table in product(pairs, at_size["table"].unique()):
                own, size = losses.loc[table, [first, second, BASE_RATE]].to_numpy(), self._tables[table]
                both = own[~np.isnan(own).any(axis=1)]
                posterior = LogRatio.of(paired_differences(*both.T), size["overlap"]) if len(both) > 1 else UNKNOWN
                found.append(
                    {"table": table, "rows": rows, "classifier": first, "rival": second, "posterior": posterior}
                    | posterior.to_dict()
                    | {
                        "failed": len(own) - len(both),
                        "rows_per_class_and_column": rows / (size["classes"] * size["columns"]),
                        "rows_per_parameter": rows / size["parameters"],
                    }
                )
        return pd.DataFrame(found)

    @property
    def table_differences(self) -> pd.DataFrame:
        """As ``differences``, for each table by itself, with the number of repeats in which either fit ``failed``."""
        return self._by_table.drop(columns="posterior")

    @cached_property
    def _across(self) -> dict[tuple[int, str, str], Any]:
        """The hierarchical model of each size and pair that has several tables."""
        pairs = self._by_table.dropna(subset="ratio").groupby(PAIR, sort=False)["posterior"]
        several = {pair: list(ratios) for pair, ratios in pairs if len(ratios) > 1}
        if not several:
            return {}
        from bayesnb.evaluation.study.hierarchy import across_tables  # Loads JAX.

        stage(f"Combining the tables, in {len(several):,} hierarchical models.")
        return {pair: across_tables(ratios, self._settings["random_state"]) for pair, ratios in several.items()}

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A row for each ``rows``, ``classifier`` and ``rival``, over the ``tables`` that have so many rows, and
        on which both could be fitted.

        ``ratio`` is the classifier's log loss over the rival's on a typical table, from ``lower`` to ``upper``.
        ``better``, ``equivalent`` (within 2%) and ``worse`` are probabilities for a new table or, if there is only one
        table, for that one.
        """
        found = []
        for pair, ratios in self._by_table.groupby(PAIR, sort=False)["posterior"]:
            known = [each for each in ratios if each is not UNKNOWN]
            posterior = self._across.get(pair, known[0] if known else UNKNOWN)
            found.append(dict(zip(PAIR, pair, strict=True)) | posterior.to_dict() | {"tables": len(known)})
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
        import jax
        from arviz_base import from_dict

        groups = ({"posterior": each.draws, "sample_stats": each.sample_stats} for each in self._across.values())
        stacked = jax.tree.map(lambda *parts: np.dstack(parts), *groups)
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
                size = self._tables[table]
                found.append(forecast(losses, size["rows"], size["overlap"]).assign(table=table))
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

    def summary(self) -> dict[str, Any]:
        """Every headline number, as strict JSON."""
        return strict(
            {"verdict": self.verdict, "ok": self.ok, "posterior_helps_up_to": verdict.reach(self.table_differences)}
            | {name: getattr(self, name) for name in ("data", "differences", "forecast", "failures", "notes")}
            | {"settings": self._settings, "versions": versions()}
        )
