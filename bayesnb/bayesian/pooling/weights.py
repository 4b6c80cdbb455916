"""The posterior of the evidence weights, given each view's log densities eᵥ of held-out rows.

    log wᵥ = log(0.5 / V / sᵥ) + g + hᵥ        g ~ Normal(0, 0.4)        hᵥ ~ Normal(0, 1.25)
    label ~ Categorical(softmax(log class shares + Σᵥ wᵥ eᵥ))

sᵥ tempers a view whose evidence spreads over more than a few nats. Through g, views that are all useless fade together.
The weights are few, so they are drawn in NumPy, by Metropolis–Hastings with independent proposals.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from bayesnb.core.arrays import Floats, Integers, ratio, spans
from bayesnb.sampling.diagnosis import Diagnosis, Draws, Run, diagnose

TOTAL, COMMON_SD, OWN_SD = 0.5, 0.4, 1.25
_MODEST = 3.0  # Nats.
_ADAPTATIONS, _TRIALS, _COMPONENTS = 4, 1_200, 4
_TAILS = 4  # The proposals' degrees of freedom.
_ENOUGH_TO_PASS = 2_000  # With fewer draws in all, even independent ones often fail the diagnostics.


@dataclass(frozen=True)
class WeightPosterior:
    """``evidence`` is (V, rows, K). Each row counts by its ``importance``."""

    evidence: Floats
    codes: Integers
    importance: Floats

    @cached_property
    def log_shares(self) -> Floats:
        """(K,): of these rows, which for a large table are not the classes' own."""
        counts = np.bincount(self.codes, self.importance, self.evidence.shape[-1]) + 1
        return np.log(counts / counts.sum())

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """The mean and the precision of log w."""
        views, spread = len(self.evidence), np.sqrt(self.evidence.var(axis=-1).mean(axis=-1))
        mean = np.log(TOTAL / views / np.maximum(1, spread / _MODEST))
        return mean, np.linalg.inv(OWN_SD**2 * np.eye(views) + COMMON_SD**2)

    @cached_property
    def _against_truth(self) -> Floats:
        """(V + 1, K, rows): each class's log odds against the true one. The last are those of the shares."""
        terms = np.concatenate([self.evidence, np.broadcast_to(self.log_shares, self.evidence[:1].shape)])
        return np.ascontiguousarray((terms - terms[:, np.arange(len(self.codes)), self.codes][..., None]).mT)

    def log_density(self, log_weight: Floats) -> Floats:
        """(S,) at (S, V), up to a constant."""
        (mean, precision), (_, classes, rows) = self.prior, self._against_truth.shape
        density = -np.vecdot((log_weight - mean) @ precision, log_weight - mean) / 2
        weight = np.column_stack([np.exp(np.minimum(log_weight, 20)), np.ones(len(density))]).astype(np.float32)
        terms = self._against_truth.reshape(-1, classes * rows).astype(np.float32)
        for span in spans(len(density), (1 << 17) // terms.shape[1]):
            odds = (weight[span] @ terms).reshape(-1, classes, rows)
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

    def information(self) -> Floats:
        """(V, V): the likelihood's curvature in w, at the mode."""
        terms = self._against_truth
        probability = softmax(np.tensordot(np.append(np.exp(self.mode), 1), terms, 1), axis=0)
        spread = (terms - np.sum(terms * probability, axis=1, keepdims=True))[:-1] * np.sqrt(
            probability * self.importance
        )
        return np.tensordot(spread, spread, ((1, 2), (1, 2)))


def draw_weights(posterior: WeightPosterior, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    """(V, chains · draws). Chains that fail the diagnostics run again, longer, and are thinned.

    The likelihood is nearly normal in w, and the prior is normal in log w. The coordinates u, where w = a softplus(u),
    are like the first where the rows pin a weight down, and like the second where they do not.
    """
    information, weight = posterior.information(), np.exp(posterior.mode)
    unit = np.minimum(1 / np.sqrt(np.diag(information) + 1e-12), 100 * weight)

    def weight_at(u: Floats) -> Floats:
        return unit * np.logaddexp(0, np.maximum(u, -200))

    def log_target(u: Floats) -> Floats:
        log_weight = np.log(weight_at(u))
        return posterior.log_density(log_weight) - np.sum(log_weight + np.logaddexp(0, -u), axis=1)

    centre, slope = weight / unit + np.log(-np.expm1(-weight / unit)), -unit * np.expm1(-weight / unit)
    curvature = (information + posterior.prior[1] / np.outer(weight, weight)) * np.outer(slope, slope)
    proposal = _Proposal(np.ones(1), centre[None], np.linalg.cholesky(np.linalg.inv(curvature))[None])
    trials: list[tuple[Floats, Floats]] = []
    for _ in range(_ADAPTATIONS):
        u = proposal.draw(_TRIALS, rng)
        trials = [*trials[-1:], (u, log_target(u) - proposal.log_density(u))]
        proposal = proposal.refitted(*map(np.concatenate, zip(*trials, strict=True)), rng)

    chains, draws = shape
    for thinning in (3, 9, 27):
        u = proposal.draw(chains * (draws + 20) * thinning, rng)
        state = _accepted((log_target(u) - proposal.log_density(u)).reshape(chains, -1), rng)
        drawn = np.ascontiguousarray(weight_at(u[state[:, 20 * thinning :: thinning].ravel()]).T)
        if chains * draws < _ENOUGH_TO_PASS or diagnosed(drawn, range(len(drawn)), shape).ok:
            break
    return drawn


def diagnosed(weights: Floats, names: Sequence[object], shape: tuple[int, int]) -> Diagnosis:
    draws = Draws(weights.T.reshape(*shape, -1), ("view",))
    return diagnose({"evidence_weight": draws}, {"view": names}, {}, shape, [Run()])


def _accepted(log_ratio: Floats, rng: np.random.Generator) -> Integers:
    """Which proposal each chain holds after each step, given their (chains, steps) log target over proposal."""
    ratios, luck = log_ratio.ravel().tolist(), rng.standard_exponential(log_ratio.size).tolist()
    held = list(range(log_ratio.size))
    for i in range(log_ratio.size):
        if i % log_ratio.shape[1] and ratios[held[i - 1]] - ratios[i] > luck[i]:
            held[i] = held[i - 1]
    return np.reshape(held, log_ratio.shape)


@dataclass(frozen=True)
class _Proposal:
    """A mixture of Student-t components, with the Cholesky ``root`` of each one's scale."""

    share: Floats
    mean: Floats
    root: Floats

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        which, noise = (
            rng.choice(len(self.share), count, p=self.share),
            rng.standard_normal((count, self.mean.shape[1])),
        )
        noise *= np.sqrt(_TAILS / rng.chisquare(_TAILS, (count, 1)))
        return self.mean[which] + (noise @ self.root.mT)[which, np.arange(count)]

    def _terms(self, u: Floats) -> Floats:
        whitened = (u - self.mean[:, None]) @ np.linalg.inv(self.root).mT
        constant = np.log(self.share) - np.linalg.slogdet(self.root).logabsdet
        return constant[:, None] - (_TAILS + u.shape[1]) / 2 * np.log1p(np.vecdot(whitened, whitened) / _TAILS)

    def log_density(self, u: Floats) -> Floats:
        return logsumexp(self._terms(u), axis=0)

    def refitted(self, u: Floats, log_ratio: Floats, rng: np.random.Generator) -> "_Proposal":
        """By steps of EM on importance-weighted draws. The largest weights are cut, so that none decides alone."""
        weight = np.exp(np.minimum(log_ratio - np.quantile(log_ratio, 0.995), 0))
        weight /= weight.sum()
        overall, proposal = np.atleast_2d(np.cov(u.T, aweights=weight, ddof=0)) + 1e-9 * np.eye(u.shape[1]), self
        if len(self.share) == 1:
            starts = u[rng.choice(len(u), _COMPONENTS, p=weight)]
            proposal = _Proposal(
                np.full(_COMPONENTS, 1 / _COMPONENTS), starts, np.linalg.cholesky([overall] * _COMPONENTS)
            )
        for _ in range(4):
            own = softmax(proposal._terms(u), axis=0) * weight + 0.02 * weight
            share = own.sum(axis=1)
            mean = own @ u / share[:, None]
            residual = u - mean[:, None]
            covariance = (residual.mT * own[:, None]) @ residual / share[:, None, None] + 0.01 * overall
            proposal = _Proposal(share / share.sum(), mean, np.linalg.cholesky(0.85 * covariance))
        return proposal
