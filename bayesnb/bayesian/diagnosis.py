"""Whether a set of chains can be trusted, and what to do if not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.bayesian.convergence import MEASURES, SUMMARIES, e_bfmi, summarised
from bayesnb.core.arrays import Floats, Mask, spans
from bayesnb.core.records import saved
from bayesnb.core.threads import in_parallel


class Standard(NamedTuple):
    """The limits of a diagnosis. With fewer than ``enough`` draws in all, even independent ones often fail them."""

    r_hat: float
    ess: int
    enough: int


FOR_INTERVALS = Standard(1.01, 400, 2_000)  # The limits of Vehtari and others (2021).
# Scores need only mean probabilities. Beyond these limits the chains differ by a third of a standard deviation, or a
# mean is in doubt by a tenth of one.
FOR_MEANS = Standard(1.05, 100, 500)
E_BFMI = 0.3  # Stan's limit.
# Among very many parameters, the largest R-hat of good chains passes its limit by chance. There a share of them must be
# under that limit, and all must be under one that is twice as far from 1.
MANY_PARAMETERS = 1000
SHARE_UNDER_R_HAT = 0.995
_TRACED = 3  # Parameters whose chains are kept for a plot.
_CHUNK = 1 << 17  # Draws that are summarised at a time, which fit a core's cache.


@dataclass(frozen=True)
class Diagnosis:
    """The sampling diagnostics, which decide ``ok``. ``parameters`` has a row for each free parameter, the worst
    first, with its posterior ``mean``, ``sd`` and central 90% from ``lower`` to ``upper``.

    A figure that could not be computed, as for a parameter that never moves, is NaN and fails.
    """

    chains: int
    draws: int
    divergences: int
    e_bfmi: float | None  # The smallest among the chains; None where no sampler reported its energy.
    parameters: pd.DataFrame = field(repr=False)
    discarded_divergences: int = 0  # Among draws that were thrown away, when NUTS began again with a smaller step.
    exact: bool = False  # Whether every draw is exact and independent, so that only their number can fail.
    thinning: int = 1
    # For plots, each (chains, draws): the worst parameter of each of the worst variables, and the sampler's record.
    traces: dict[str, Floats] = field(default_factory=dict, repr=False, compare=False)
    diverging: Any = field(default=None, repr=False, compare=False)
    energy: Any = field(default=None, repr=False, compare=False)
    out_of_budget: bool = False  # Whether the sampler stopped because its budget of steps was spent.
    standard: Standard = FOR_INTERVALS

    @property
    def r_hat(self) -> float:
        """The largest R-hat of any parameter."""
        return float(np.max(self.parameters["r_hat"].to_numpy(), initial=1.0))

    @property
    def r_hat_text(self) -> str:
        """``r_hat``, with enough decimals to show which side of the limit it is on."""
        limit = self.standard.r_hat
        places = next((n for n in range(3, 17) if (round(self.r_hat, n) < limit) == (self.r_hat < limit)), 3)
        return f"{self.r_hat:.{places}f}"

    @property
    def ess_bulk(self) -> float:
        """The smallest such effective sample size of any parameter."""
        return self._smallest("ess_bulk")

    @property
    def ess_tail(self) -> float:
        """The smallest such effective sample size of any parameter."""
        return self._smallest("ess_tail")

    def _smallest(self, measure: str) -> float:
        values = self.parameters[measure].to_numpy()
        return float(values.min()) if len(values) else float(self.chains * self.draws)

    @property
    def chains_agree(self) -> bool:
        """R-hat is under its limit, which among very many parameters a few may pass by chance."""
        limit = self.standard.r_hat
        if self.exact or len(self.parameters) <= MANY_PARAMETERS:
            return self.exact or self.r_hat < limit
        return self.r_hat < 2 * limit - 1 and bool(np.mean(self.parameters["r_hat"] < limit) >= SHARE_UNDER_R_HAT)

    @property
    def ok(self) -> bool:
        return next(self._faults(), None) is None

    @property
    def advice(self) -> tuple[str, ...]:
        """Plain sentences: each fault with its remedy, or that there is none."""
        sentences = list(self._faults()) or [self._success()]
        if self.out_of_budget:
            sentences.append(
                "NUTS was stopped at its budget, because each draw took so many steps. The rows barely determine "
                f"{self.parameters.index[0]}: look there for a column that is seldom observed in a class, or nearly a "
                "function of others. Leave it out, or use covariance='diagonal'."
            )
        if self.discarded_divergences:
            sentences.append(
                f"{self.discarded_divergences:,} earlier {'draw' if self.discarded_divergences == 1 else 'draws'} "
                "diverged, so NUTS discarded all that it had, and began again with a smaller step."
            )
        return tuple(sentences)

    def _success(self) -> str:
        if self.exact:
            return f"The draws are exact and independent, and there are {self.chains * self.draws:,} of them."
        if self.e_bfmi is None:
            how = "The chains agree:"
        elif self.discarded_divergences:
            how = "Sampling worked: no divergences among the draws kept,"
        else:
            how = "Sampling worked: no divergences,"
        limit = self.standard.r_hat
        chance = (
            "" if self.r_hat < limit else f" (among {len(self.parameters):,} parameters, a few pass {limit} by chance)"
        )
        return (
            f"{how} R-hat is at most {self.r_hat_text}{chance}, and every parameter has an effective sample size of "
            f"at least {int(min(self.ess_bulk, self.ess_tail)):,}."
        )

    def _faults(self) -> Iterator[str]:
        r_hat, ess, _ = self.standard
        if self.exact:
            draws = self.chains * self.draws
            if len(self.parameters) and draws < ess:
                yield f"The draws are exact, but there are {draws} independent ones, and {ess} are needed. Raise draws."
            return
        if self.divergences:
            yield (
                f"{self.divergences:,} of {self.chains * self.draws:,} draws diverged, so part of the posterior may "
                "have been missed. Look for columns that are nearly constant in a class or take few values, and give "
                "them a discrete family, or use covariance='tied' or 'diagonal'."
            )
        if np.isnan([self.r_hat, self.ess_bulk, self.ess_tail]).any():
            yield (
                f"{self.parameters.index[0]} never moves, or has too few draws to judge, so the chains do not "
                "describe its posterior. Do not use this fit; raise draws, or try another prior or covariance."
            )
            return
        if not self.chains_agree:
            yield (
                f"The chains disagree about {self.parameters['r_hat'].idxmax()}: R-hat is {self.r_hat_text}, and "
                f"should be under {r_hat}. Raise draws and warmup."
            )
        for measure, effect in (("ess_bulk", "means"), ("ess_tail", "intervals")):
            if self._smallest(measure) < ess:
                yield (
                    f"The draws of {self.parameters[measure].idxmin()} are worth {self._smallest(measure):,.0f} "
                    f"independent ones for {effect}, and {ess} are needed. Raise draws."
                )
        if self.e_bfmi is not None and not self.e_bfmi >= E_BFMI:
            yield (
                f"The sampler moves slowly between energy levels (E-BFMI {self.e_bfmi:.2f}, under {E_BFMI}), so it may "
                "miss the tails. Raise warmup, or use covariance='tied' or 'diagonal'."
            )

    def to_dict(self) -> dict[str, Any]:
        """The headline figures, as values that strict JSON can hold."""
        figures = {name: getattr(self, name) for name in (*MEASURES, "e_bfmi")}
        return {
            "ok": self.ok,
            "chains": self.chains,
            "draws": self.draws,
            "free_parameters": len(self.parameters),
            "divergences": self.divergences,
            "discarded_divergences": self.discarded_divergences,
            **{name: value if value is not None and np.isfinite(value) else None for name, value in figures.items()},
            "advice": list(self.advice),
        }

    def __str__(self) -> str:
        return "\n".join(self.advice)


@saved("Draws", unsaved=("summary",))
@dataclass(frozen=True)
class Draws:
    """One variable: ``values`` (chains, draws, …), and the name of each further dimension."""

    values: Floats
    dims: tuple[str, ...] = ()
    summary: Floats | None = None  # The ``MEASURES`` and ``SUMMARIES`` of each free entry, once they are computed.

    @property
    def is_correlation(self) -> bool:
        return len(self.dims) > 1 and self.dims[-1] == f"{self.dims[-2]}_2"

    @property
    def free(self) -> Mask:
        """Which entries are parameters. Of a correlation matrix, those below the diagonal, unless fixed at zero."""
        if self.is_correlation:
            return np.tril(self.values[0, 0] != 0, -1)
        return np.ones(self.values.shape[2:], dtype=bool)


def with_summaries(variables: Mapping[str, Draws]) -> dict[str, Draws]:
    """The variables, each with its ``summary``, which is most of the cost of a diagnosis."""
    found = dict(variables)
    for name, variable in variables.items():
        if variable.summary is None:
            found[name] = replace(variable, summary=_summary(variable))
    return found


def _summary(variable: Draws) -> Floats:
    chains, draws = variable.values.shape[:2]
    flat = variable.values.reshape(chains, draws, -1)
    entries = np.flatnonzero(variable.free)
    pieces = spans(len(entries), max(8, _CHUNK // (chains * draws)))
    rows = in_parallel(lambda piece: summarised(np.moveaxis(flat[:, :, entries[piece]], -1, 0)), pieces)
    return np.concatenate([np.zeros((0, len(MEASURES + SUMMARIES))), *rows])


@saved("Run")
@dataclass(frozen=True)
class Run:
    """Facts about a sampler's run that cannot be computed from the kept draws."""

    discarded_divergences: int = 0
    e_bfmi: float | None = None  # Of consecutive transitions. Thinning would inflate it.
    out_of_budget: bool = False  # Whether it stopped because its budget of steps was spent.
    warmup: int | None = None  # Files before format 5 do not say.


def diagnose(
    free: Mapping[str, Draws],
    coords: Mapping[str, Any],
    sample_stats: Mapping[str, Any],
    shape: tuple[int, int],
    runs: Sequence[Run],
    thinning: int = 1,
    standard: Standard = FOR_INTERVALS,
) -> Diagnosis:
    """Judge the free entries of the variables. With no ``runs`` of a sampler, the draws are exact."""
    labels = []
    summaries: list[Any] = [np.zeros((0, len(MEASURES + SUMMARIES)))]
    for name, variable in with_summaries(free).items():
        names = [[str(value) for value in coords[dim]] for dim in variable.dims]
        for position in np.argwhere(variable.free).tolist():
            place = ", ".join(names[axis][index] for axis, index in enumerate(position))
            labels.append((f"{name}[{place}]" if place else name, name, tuple(position)))
        summaries.append(variable.summary)
    table = pd.DataFrame(labels, columns=["parameter", "variable", "position"]).set_index("parameter")
    table[MEASURES + SUMMARIES] = np.concatenate(summaries)
    table = worst_first(table)
    shown = table.drop_duplicates("variable").head(_TRACED)[["variable", "position"]]
    traces = {name: np.array(free[variable].values[:, :, *place]) for name, variable, place in shown.itertuples()}
    mixing = [run.e_bfmi for run in runs if run.e_bfmi is not None]
    if not mixing and "energy" in sample_stats:
        mixing = [e_bfmi(sample_stats["energy"])]
    return Diagnosis(
        *shape,
        divergences=int(np.sum(sample_stats.get("diverging", 0))),
        e_bfmi=float(np.min(mixing)) if mixing else None,
        parameters=table,
        discarded_divergences=sum(run.discarded_divergences for run in runs),
        exact=not runs,
        thinning=thinning,
        traces=traces,
        diverging=sample_stats.get("diverging"),
        energy=sample_stats.get("energy"),
        out_of_budget=any(run.out_of_budget for run in runs),
        standard=standard,
    )


def worst_first(table: pd.DataFrame) -> pd.DataFrame:
    """Parameters in the order of how near they come to failing, by any measure."""
    r_hat, ess, _ = FOR_INTERVALS
    fault = np.maximum((table["r_hat"] - 1) / (r_hat - 1), ess / table[MEASURES[1:]].min(axis=1, skipna=False))
    return table.iloc[np.argsort(-fault.fillna(np.inf).to_numpy(), kind="stable")]
