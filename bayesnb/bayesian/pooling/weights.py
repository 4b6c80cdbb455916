"""The posterior of the evidence weights, given each view's log densities eᵥ of held-out rows.

    label ~ Categorical(softmax(log class shares + Σᵥ wᵥ eᵥ))

The prior has two parts. If no view is right, they share the evidence:

    log wᵥ = log(0.65 aᵥ / sᵥ) + g + hᵥ        g ~ Normal(0, 0.25)        hᵥ ~ Normal(0, 1.1)

The shares aᵥ sum to one, and sᵥ tempers a view whose evidence spreads over more than a few nats. Through g, views that
are all useless fade together.
If some views are trusted to be right, their log wᵥ ~ Normal(0, 0.35), and the others have a twentieth of the above.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from bayesnb.bayesian.diagnosis import ENOUGH_TO_PASS, Diagnosis, Draws, Run, diagnose
from bayesnb.bayesian.pooling.metropolis import Metropolis
from bayesnb.core.arrays import Floats, Integers, outer, ratio, spans

# Chosen for the log loss on the suite of real tables. It moves by about 1% if any is a third larger or smaller.
_TOTAL, _COMMON_SD, _OWN_SD = 0.65, 0.25, 1.1
_MODEST = 3.0  # Nats.

_TRUSTED_SD, _SIDELINED = 0.35, 0.05  # Chosen on simulated Gaussian classes, which lose 5% without this part.
_MOST_CLASSES = 12  # That the likelihood takes one by one.
_MORE_TRIALS = 10_000  # To fit the proposal again, after a failed diagnosis.
_NEGLIGIBLE = 6.0  # A part of the prior whose log posterior odds are lower by so much is not drawn from.


@dataclass(frozen=True)
class WeightPosterior:
    """``evidence`` is (V, rows, K), and ``share`` (V,) is in proportion to a. Each row counts by its ``importance``."""

    evidence: Floats
    codes: Integers
    importance: Floats
    share: Floats
    trusted: tuple[int, ...] = ()

    @cached_property
    def log_shares(self) -> Floats:
        """(K,): of these rows, which for a large table are not the classes' own."""
        counts = np.bincount(self.codes, self.importance, self.evidence.shape[-1]) + 1
        return np.log(counts / counts.sum())

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """The mean and the precision of log w."""
        views, spread = len(self.evidence), np.sqrt(self.evidence.var(axis=-1).mean(axis=-1))
        mean = np.log(_TOTAL * self.share / self.share.sum() / np.maximum(1, spread / _MODEST))
        trusted = np.isin(np.arange(views), self.trusted)
        covariance = np.diag(np.where(trusted, _TRUSTED_SD, _OWN_SD) ** 2) + outer(_COMMON_SD * ~trusted)
        return np.where(trusted, 0.0, mean + np.log(_SIDELINED) * trusted.any()), np.linalg.inv(covariance)

    @cached_property
    def _against_truth(self) -> Floats:
        """(V + 1, K, rows): each class's log odds against the true one. The last are those of the shares."""
        terms = np.concatenate([self.evidence, np.broadcast_to(self.log_shares, self.evidence[:1].shape)])
        return np.ascontiguousarray((terms - terms[:, np.arange(len(self.codes)), self.codes][..., None]).mT)

    @cached_property
    def _condensed(self) -> tuple[Floats, Floats]:
        """``_against_truth`` for a few bands of classes, and the curvature (V, V) that those lose.

        The likelihood is evaluated some 20,000 times, and among many classes most are all but ruled out. Each row's
        are ranked by their probability at the mode. A band stands for the next few, with their total probability and
        mean terms there. With the lost curvature put back, that is exact to second order.
        """
        terms, weight = self._against_truth, np.append(np.exp(self.mode), 1)
        classes = terms.shape[1]
        if classes <= _MOST_CLASSES:
            return terms, np.zeros((len(self.mode), len(self.mode)))
        starts = np.unique(np.geomspace(1, classes, _MOST_CLASSES, endpoint=False).astype(int)) - 1
        log_odds = np.tensordot(weight, terms, 1)
        order = np.argsort(-log_odds, axis=0)
        ranked = np.take_along_axis(log_odds, order, axis=0)
        of_band = np.logaddexp.reduceat(ranked, starts)
        share = np.exp(ranked - of_band.repeat(np.diff(starts, append=classes), axis=0))
        bands = np.array([np.add.reduceat(np.take_along_axis(term, order, axis=0) * share, starts) for term in terms])
        bands[-1] += of_band - np.tensordot(weight, bands, 1)
        return bands, self.information - self._information(bands)

    def log_density(self, log_weight: Floats) -> Floats:
        """(S,) at (S, V): prior times likelihood."""
        (mean, precision), (bands, lost) = self.prior, self._condensed
        density = -np.vecdot((log_weight - mean) @ precision, log_weight - mean) / 2
        density += np.linalg.slogdet(precision / (2 * np.pi)).logabsdet / 2
        weight = np.exp(np.minimum(log_weight, 20))
        departure = weight - np.exp(self.mode)
        density -= np.vecdot(departure @ lost, departure) / 2
        weight = np.column_stack([weight, np.ones(len(density))]).astype(np.float32)
        terms = bands.reshape(len(bands), -1).astype(np.float32)
        for span in spans(len(density), (1 << 17) // terms.shape[1]):
            odds = (weight[span] @ terms).reshape(-1, *bands.shape[1:])
            top = odds.max(axis=1, keepdims=True)
            odds -= top
            np.exp(np.maximum(odds, -60, out=odds), out=odds)
            density[span] -= (top[:, 0] + np.log(odds.sum(axis=1))) @ self.importance
        return density

    @cached_property
    def mode(self) -> Floats:
        """(V,): of log w."""
        (mean, precision), terms = self.prior, self._against_truth

        def loss(log_weight: Floats) -> tuple[float, Floats]:
            weight, pull = np.exp(log_weight), precision @ (log_weight - mean)
            log_probability = log_softmax(np.tensordot(np.append(weight, 1), terms, 1), axis=0)
            slope = weight * np.tensordot(terms[:-1], np.exp(log_probability) * self.importance, 2)
            fit = log_probability[self.codes, np.arange(len(self.codes))] @ self.importance
            return pull @ (log_weight - mean) / 2 - fit, pull + slope

        return minimize(loss, mean, jac=True, method="L-BFGS-B", bounds=[(None, 10)] * len(mean)).x

    @property
    def log_loss(self) -> float:
        """Of the held-out rows, at the mode."""
        odds = np.tensordot(np.append(np.exp(self.mode), 1), self._against_truth, 1)
        return float(ratio(logsumexp(odds, axis=0) @ self.importance, self.importance.sum()))

    def log_mass_by_laplace(self) -> float:
        curvature = self.information * outer(np.exp(self.mode)) + self.prior[1]
        return self.log_density(self.mode[None])[0] - np.linalg.slogdet(curvature / (2 * np.pi)).logabsdet / 2

    @cached_property
    def information(self) -> Floats:
        """(V, V): the likelihood's curvature in w, at the mode."""
        return self._information(self._against_truth)

    def _information(self, terms: Floats) -> Floats:
        probability = softmax(np.tensordot(np.append(np.exp(self.mode), 1), terms, 1), axis=0)
        spread = terms[:-1] - np.einsum("vkn,kn->vn", terms[:-1], probability)[:, None]
        spread *= np.sqrt(probability * self.importance)
        return np.tensordot(spread, spread, ((1, 2), (1, 2)))


class _Softplus:
    """The likelihood is nearly normal in w, and the prior is normal in log w. The coordinates u, where
    w = a softplus(u), are like the first where the rows pin a weight down, and like the second where they do not."""

    def __init__(self, posterior: WeightPosterior, rng: np.random.Generator) -> None:
        information, weight = posterior.information, np.exp(posterior.mode)
        self._posterior, self._unit = posterior, np.minimum(1 / np.sqrt(np.diag(information) + 1e-12), 100 * weight)
        slope = -np.expm1(-weight / self._unit)
        curvature = (information + posterior.prior[1] / np.outer(weight, weight)) * outer(slope * self._unit)
        self.sampler = Metropolis(self._log_density, weight / self._unit + np.log(slope), np.linalg.inv(curvature), rng)

    def weight(self, u: Floats) -> Floats:
        return self._unit * np.logaddexp(0, np.maximum(u, -200))

    def _log_density(self, u: Floats) -> Floats:
        log_weight = np.log(self.weight(u))
        jacobian = np.log(self._unit) - log_weight - np.logaddexp(0, -u)
        return self._posterior.log_density(log_weight) + jacobian.sum(axis=1)


class DrawnWeights(NamedTuple):
    weights: Floats  # (V, chains · draws)
    diagnosis: Diagnosis
    trust: Floats  # (V,): the posterior probability that each view is simply right.


def draw_weights(
    mixture: Sequence[tuple[float, WeightPosterior]],
    names: Sequence[object],
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> DrawnWeights:
    """From the posterior under each part of the prior's ``mixture``, which comes with its log prior odds.

    Each part gives its share of the draws. Chains that fail the diagnostics run again, with better proposals, and
    are thinned more.
    """
    rough = np.array([odds + posterior.log_mass_by_laplace() for odds, posterior in mixture])
    kept = [mixture[h] for h in np.flatnonzero(rough > rough.max() - _NEGLIGIBLE).tolist()]
    parts = [_Softplus(posterior, rng) for _, posterior in kept]
    belief = softmax([odds + part.sampler.log_mass for (odds, _), part in zip(kept, parts, strict=True)])
    chains, total = shape[0], shape[0] * shape[1]
    which = rng.permutation(np.searchsorted(np.cumsum(belief)[:-1], (np.arange(total) + 0.5) / total))
    drawn = np.empty((len(names), total))
    for thinning in (3, 9, 27, 81):
        for h, part in enumerate(parts):
            count = np.sum(which == h)
            drawn[:, which == h] = part.weight(part.sampler.draw(chains, -(-count // chains), thinning)[:count]).T
        diagnosis = diagnosed(drawn, names, shape)
        if total < ENOUGH_TO_PASS or diagnosis.ok:
            break
        for part in parts:
            part.sampler.adapt(_MORE_TRIALS)
    trusted = [np.isin(np.arange(len(names)), posterior.trusted) for _, posterior in kept]
    return DrawnWeights(drawn, diagnosis, belief @ np.array(trusted))


def diagnosed(weights: Floats, names: Sequence[object], shape: tuple[int, int]) -> Diagnosis:
    draws = Draws(weights.T.reshape(*shape, -1), ("view",))
    return diagnose({"evidence_weight": draws}, {"view": names}, {}, shape, [Run()])
