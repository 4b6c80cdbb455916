"""Whether a set of chains can be trusted, and what to do if not.

R-hat and effective sample sizes are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and
equal ArviZ's. They are computed here for all parameters at once because every fit is diagnosed, and ArviZ,
which takes one parameter at a time, would spend longer on that than NUTS spends on sampling.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft
from scipy.special import ndtri

from bayesnb.core.arrays import Floats, spans
from bayesnb.core.records import saved
from bayesnb.core.threads import in_parallel

R_HAT, R_HAT_OF_MANY, MANY_PARAMETERS, SHARE_UNDER_R_HAT = 1.01, 1.02, 1000, 0.995
ESS = 400
E_BFMI = 0.3
_MEASURES = ["r_hat", "ess_bulk", "ess_tail"]
_SYMMETRIC = ("correlation", "shared_correlation")


@dataclass(frozen=True)
class Diagnosis:
    """The figures behind ``ok``. ``parameters`` has a row for each free parameter, the worst first.

    A figure that could not be computed, as for a parameter that never moves, is NaN and fails.
    """

    chains: int
    draws: int
    divergences: int
    e_bfmi: float | None  # The smallest among the chains; None where every draw is exact.
    parameters: pd.DataFrame = field(repr=False)

    @property
    def r_hat(self) -> float:
        """The largest."""
        return float(np.max(self.parameters["r_hat"].to_numpy(), initial=1.0))

    @property
    def ess_bulk(self) -> float:
        """The smallest."""
        return self._smallest("ess_bulk")

    @property
    def ess_tail(self) -> float:
        """The smallest."""
        return self._smallest("ess_tail")

    def _smallest(self, measure: str) -> float:
        values = self.parameters[measure].to_numpy()
        return float(values.min()) if len(values) else float(self.chains * self.draws)

    @property
    def chains_agree(self) -> bool:
        """R-hat is under 1.01; among very many parameters a few may, by chance, reach up to 1.02."""
        if len(self.parameters) <= MANY_PARAMETERS:
            return self.r_hat < R_HAT
        return self.r_hat < R_HAT_OF_MANY and bool(np.mean(self.parameters["r_hat"] < R_HAT) >= SHARE_UNDER_R_HAT)

    @property
    def ok(self) -> bool:
        return next(self._faults(), None) is None

    @property
    def advice(self) -> tuple[str, ...]:
        """Plain sentences: each fault with its remedy, or that there is none."""
        if not self.ok:
            return tuple(self._faults())
        how = "The draws are exact" if self.e_bfmi is None else "Sampling worked: no divergences"
        return (
            f"{how}, R-hat is at most {self.r_hat:.3f}, and every parameter has an effective sample size of at least "
            f"{min(self.ess_bulk, self.ess_tail):,.0f}.",
        )

    def _faults(self) -> Iterator[str]:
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
                f"The chains disagree about {self.parameters['r_hat'].idxmax()}: R-hat is {self.r_hat:.3f}, and should "
                f"be under {R_HAT}. Raise draws and warmup."
            )
        for measure, effect in (("ess_bulk", "means"), ("ess_tail", "intervals")):
            if self._smallest(measure) < ESS:
                yield (
                    f"The draws of {self.parameters[measure].idxmin()} are worth {self._smallest(measure):,.0f} "
                    f"independent ones for {effect}, and {ESS} are needed. Raise draws."
                )
        if self.e_bfmi is not None and not self.e_bfmi >= E_BFMI:
            yield (
                f"The sampler moves slowly between energy levels (E-BFMI {self.e_bfmi:.2f}, under {E_BFMI}), so it may "
                "miss the tails. Raise warmup, or use covariance='tied' or 'diagonal'."
            )

    def to_dict(self) -> dict[str, Any]:
        """The headline figures, as values that strict JSON can hold."""
        figures = {name: getattr(self, name) for name in (*_MEASURES, "e_bfmi")}
        return {
            "ok": self.ok,
            "chains": self.chains,
            "draws": self.draws,
            "free_parameters": len(self.parameters),
            "divergences": self.divergences,
            **{name: value if value is not None and np.isfinite(value) else None for name, value in figures.items()},
            "advice": list(self.advice),
        }

    def __str__(self) -> str:
        return "\n".join(self.advice)


@saved("Draws")
@dataclass(frozen=True)
class Draws:
    """One variable: ``values`` (chains, draws, …), and the name of each further dimension."""

    values: Floats
    dims: tuple[str, ...] = ()


def diagnose(
    free: Mapping[str, Draws], coords: Mapping[str, Any], sample_stats: Mapping[str, Any], shape: tuple[int, int]
) -> Diagnosis:
    """Judge the free entries of the variables: of a correlation matrix, those below the diagonal."""
    labels, pieces = [], []
    for name, variable in free.items():
        entries = np.ones(variable.values.shape[2:], dtype=bool)
        entries = np.tril(entries, -1) if name.endswith(_SYMMETRIC) else entries
        names = [[str(value) for value in coords[dim]] for dim in variable.dims]
        for position in np.argwhere(entries).tolist():
            place = ", ".join(names[axis][index] for axis, index in enumerate(position))
            labels.append((f"{name}[{place}]" if place else name, name, tuple(position)))
        flat, columns = variable.values.reshape(*shape, -1), np.flatnonzero(entries)
        pieces += [(flat, columns[span]) for span in spans(len(columns), max(8, (1 << 17) // (shape[0] * shape[1])))]

    measures = in_parallel(lambda piece: convergence(np.moveaxis(piece[0][:, :, piece[1]], -1, 0)), pieces)
    table = pd.DataFrame(labels, columns=["parameter", "variable", "position"]).set_index("parameter")
    table[_MEASURES] = np.concatenate([np.zeros((0, 3)), *measures])
    fault = np.maximum((table["r_hat"] - 1) / (R_HAT - 1), ESS / table[_MEASURES[1:]].min(axis=1, skipna=False))
    table = table.iloc[np.argsort(-fault.fillna(np.inf).to_numpy(), kind="stable")]
    if "energy" not in sample_stats:
        return Diagnosis(*shape, 0, None, table)
    return Diagnosis(*shape, int(np.sum(sample_stats["diverging"])), e_bfmi(sample_stats["energy"]), table)


def e_bfmi(energy: Floats) -> float:
    """The smallest, among chains, of how far one step moves the energy against how far it ranges."""
    with np.errstate(invalid="ignore", divide="ignore"):
        steps, deviations = np.diff(energy, axis=1), energy - energy.mean(axis=1, keepdims=True)
        return float(np.min(np.sum(steps**2, axis=1) / np.sum(deviations**2, axis=1)))


def convergence(draws: Floats) -> Floats:
    """(parameters, 3): rank-normalised split R-hat, bulk ESS and tail ESS of (parameters, chains, draws)."""
    parameters, chains, length = draws.shape
    half = length // 2
    if half < 4:
        return np.full((parameters, 3), np.nan)
    split = np.concatenate([draws[..., :half], draws[..., length - half :]], axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        scores, ordered = _normal_scores(split)
        median = (ordered[:, chains * half - 1] + ordered[:, chains * half]) / 2
        r_hat = np.maximum(_r_hat(scores), _r_hat(_normal_scores(np.abs(split - median[:, None, None]))[0]))
        # A draw is at or below an interpolated quantile just when it is at or below the order statistic under it.
        edges = ordered[:, (np.array([0.05, 0.95]) * (ordered.shape[1] - 1)).astype(int)]
        tail = np.minimum(*(_ess((split <= edge[:, None, None]).astype(np.float32)) for edge in edges.T))
        measures = np.column_stack([r_hat, _ess(scores), tail])
    moves = np.isfinite(ordered[:, [0, -1]]).all(axis=1) & (ordered[:, 0] < ordered[:, -1])
    return np.where(moves[:, None], measures, np.nan)


@lru_cache(maxsize=4)
def _blom_scores(size: int) -> Any:
    """The normal score of each rank and half rank from 1 to ``size``."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)).astype(np.float32)


def _normal_scores(split: Floats) -> tuple[Any, Floats]:
    """Draws replaced by the normal scores of their ranks, ties sharing their mean rank; and the sorted draws."""
    flat = split.reshape(len(split), -1)
    size = flat.shape[1]
    order = np.argsort(flat, axis=1)
    order += size * np.arange(len(flat))[:, None]
    ordered = flat.take(order)
    fresh = np.ones(flat.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=fresh[:, 1:])
    first = np.flatnonzero(fresh)
    run = np.diff(first, append=flat.size)
    scores = np.empty(flat.size, dtype=np.float32)
    scores[order.ravel()] = np.repeat(_blom_scores(size)[2 * (first % size) + run - 1], run)
    return scores.reshape(split.shape), ordered


def _r_hat(chains: Any) -> Floats:
    length = chains.shape[-1]
    between, within = chains.mean(axis=-1).var(axis=-1, ddof=1), chains.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt(between.astype(np.float64) / within + (length - 1) / length)


def _ess(chains: Any) -> Floats:
    """By Geyer's initial monotone sequence: sums of pairs of autocorrelations, until one is not positive."""
    parameters, count, length = chains.shape
    means = chains.mean(axis=-1, keepdims=True)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(chains - means, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    autocovariance = fft.irfft(power.astype(np.float64), padded)[:, :length] / length
    within = autocovariance[:, :1] * length / (length - 1)
    rho = 1 - (within - autocovariance) / (autocovariance[:, :1] + means.var(axis=1, ddof=1))
    rho[:, 0] = 1.0
    last = (length - 3) // 2
    pairs = rho[:, 0 : 2 * last + 1 : 2] + rho[:, 1 : 2 * last + 2 : 2]
    stop = np.where((pairs <= 0).any(axis=1), (pairs <= 0).argmax(axis=1), last)
    kept = np.where(np.arange(last + 1) < stop[:, None], np.minimum.accumulate(pairs, axis=1), 0.0)
    each = np.arange(parameters)
    final = np.where(pairs[each, stop] >= 0, rho[each, 2 * stop], np.maximum(rho[each, 2 * stop], 0.0))
    return count * length / np.maximum(2 * kept.sum(axis=1) - 1 + final, 1 / np.log10(count * length))
