"""Draws on demand as formats 1 and 2 made them, so that models from those files keep their predictions.

The variable of each nonzero entry of a row is drawn exactly, and the other entries' sum is approximated. Results are
(rows, K, S). New fits use ``families/discrete/sums.py`` instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesnb.core.arrays import Floats, Integers, spans
from bayesnb.core.records import saved
from bayesnb.families.discrete.bernoulli import BernoulliDensity
from bayesnb.families.discrete.categorical import CategoricalDensity
from bayesnb.families.discrete.counts import Cells, class_major, product
from bayesnb.families.discrete.family import Gammas
from bayesnb.families.discrete.multinomial import MultinomialDensity
from bayesnb.families.discrete.poisson import PoissonDensity, log_factorials

_CHUNK = 1 << 21  # The most draws to make at a time: 16 MB.


@saved("Format2Gammas")
@dataclass(frozen=True)
class Format2Gammas(Gammas):
    def on_demand(self, density: Any, data: Cells) -> Floats:
        if isinstance(density, BernoulliDensity):
            return class_major(_bernoulli(self, data, density.absence_moments(data)))
        if isinstance(density, CategoricalDensity):
            return class_major(_categorical(self, data, density.column_total))
        if isinstance(density, MultinomialDensity):
            return class_major(_multinomial(self, data, density.observed_total(data)))
        assert isinstance(density, PoissonDensity)
        return class_major(_poisson(self, data, density.rate) - log_factorials(data)[..., None])


def _bernoulli(gammas: Gammas, data: Cells, absences: Floats) -> Floats:
    """``absences`` (rows, K, 2) holds the mean and variance of the absent entries' terms."""
    (density,) = _sums(gammas, (data.values, lambda g, _: -np.logaddexp(0, g[:, :, 0] - g[:, :, 1])))
    return density + absences[..., :1] + np.sqrt(np.maximum(absences[..., 1:], 0.0)) * _noise(gammas)


def _categorical(gammas: Gammas, data: Cells, column_total: Floats) -> Floats:
    others = replace(gammas, shape=column_total - gammas.shape, seed=gammas.seed + 1)
    return _sums(gammas, (data.values, lambda g, levels: g - np.logaddexp(g, others.logs(levels))))[0]


def _multinomial(gammas: Gammas, data: Cells, observed_total: Floats) -> Floats:
    """The sum of the other entries' Gamma variables is Wilson and Hilferty's cube of a normal draw."""
    present = data.presences().values
    density, own = _sums(gammas, (data.values, lambda logs, _: logs), (present, lambda logs, _: np.exp(logs)))
    rest = np.maximum(observed_total - product(present, gammas.shape), 1e-9)[..., None]
    cube_root = np.maximum(1 - 1 / (9 * rest) + _noise(gammas) / np.sqrt(9 * rest), 0.0)
    own += rest * cube_root * cube_root * cube_root + np.finfo(float).tiny
    return density - data.values.sum(axis=1)[:, None, None] * np.log(own)


def _poisson(gammas: Gammas, data: Cells, rate: Floats) -> Floats:
    present, moments = data.presences().values, np.stack([gammas.shape / rate, gammas.shape / rate**2], axis=-1)
    density, own = _sums(
        gammas,
        (data.values, lambda g, j: g - np.log(rate[j, :, None])),
        (present, lambda g, j: np.exp(g) / rate[j, :, None]),
    )
    rest = np.maximum(data.sum_observed(moments) - product(present, moments), 0.0)
    return density - own - rest[..., :1] - np.sqrt(rest[..., 1:]) * _noise(gammas)


def _noise(gammas: Gammas) -> Floats:
    return np.random.default_rng([gammas.seed]).standard_normal((gammas.shape.shape[1], gammas.draws))


def _sums(gammas: Gammas, *terms: tuple[sparse.csr_array, Callable[[Floats, Integers], Floats]]) -> list[Floats]:
    """For each (weights, f), the sum over entries v of weights[row, v] · f(log g[v], v)."""
    needed = np.unique(np.concatenate([weights.indices for weights, _ in terms]))
    totals = [np.zeros((weights.shape[0], gammas.shape.shape[1], gammas.draws)) for weights, _ in terms]
    for span in spans(len(needed), _CHUNK // max(gammas.shape[:1].size * gammas.draws, 1)):
        entries = needed[span]
        logs = gammas.logs(entries)
        for total, (weights, transform) in zip(totals, terms, strict=True):
            some = weights[:, entries]
            rows = np.flatnonzero(np.diff(some.indptr))
            total[rows] += product(some[rows], transform(logs, entries))
    return totals
