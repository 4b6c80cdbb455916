"""Metropolis–Hastings with independent proposals, for a smooth density in a few dimensions. It needs no JAX."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from bayesnb.core.arrays import Floats, Integers, log_mean_exp

# With this much effort, the weights of the suite's tables pass their diagnostics.
_ADAPTATIONS = 4  # Rounds of importance sampling,
_TRIALS = 1_200  # of so many points,
_COMPONENTS = 4  # for a mixture of so many.

_TAILS = 4  # The proposals' degrees of freedom: their tails must be heavier than the target's.
_BURN_IN = 20  # Draws. An independence sampler forgets its start at the first move.
_CUT = 12  # Of the largest importance weights, so that none decides alone.


class Metropolis:
    """For a ``log_density`` of points (S, d), near a normal of this ``centre`` and ``covariance``.

    Rounds of importance sampling fit the proposal, and give the density's ``log_mass``.
    """

    def __init__(
        self, log_density: Callable[[Floats], Floats], centre: Floats, covariance: Floats, rng: np.random.Generator
    ) -> None:
        self._log_density, self._rng = log_density, rng
        self._proposal = _Proposal(np.ones(1), centre[None], np.linalg.cholesky(covariance)[None])
        trials: list[tuple[Floats, Floats]] = []
        for _ in range(_ADAPTATIONS):
            trials = [*trials[-1:], self._proposed(_TRIALS)]
            points, log_ratio = map(np.concatenate, zip(*trials, strict=True))
            self._proposal = self._proposal.refitted(points, log_ratio, rng)
        self.log_mass = float(log_mean_exp(log_ratio))

    def _proposed(self, count: int) -> tuple[Floats, Floats]:
        points = self._proposal.draw(count, self._rng)
        return points, self._log_density(points) - self._proposal.log_density(points)

    def adapt(self, count: int) -> None:
        """Fit the proposal again, to more trials, and so to tails that the first ones missed."""
        for _ in range(2):
            self._proposal = self._proposal.refitted(*self._proposed(count), self._rng)

    def draw(self, chains: int, draws: int, thinning: int) -> Floats:
        """(chains · draws, d)."""
        points, log_ratio = self._proposed(chains * (_BURN_IN + draws) * thinning)
        return points[_accepted(log_ratio.reshape(chains, -1), self._rng)[:, _BURN_IN * thinning :: thinning].ravel()]


def _accepted(log_ratio: Floats, rng: np.random.Generator) -> Integers:
    """Which proposal each chain holds after each step, given their (chains, steps) log target over proposal."""
    ratios = log_ratio.ravel().tolist()
    allowed_fall = rng.standard_exponential(log_ratio.size).tolist()  # Minus the log of a uniform number.
    held = list(range(log_ratio.size))
    for i in range(log_ratio.size):
        if i % log_ratio.shape[1] and ratios[held[i - 1]] - ratios[i] > allowed_fall[i]:
            held[i] = held[i - 1]
    return np.reshape(held, log_ratio.shape)


@dataclass(frozen=True)
class _Proposal:
    """A mixture of Student-t components, with the Cholesky ``root`` of each one's scale."""

    share: Floats
    mean: Floats
    root: Floats

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        which = rng.choice(len(self.share), count, p=self.share)
        noise = rng.standard_normal((count, self.mean.shape[1]))
        noise *= np.sqrt(_TAILS / rng.chisquare(_TAILS, (count, 1)))
        return self.mean[which] + (noise @ self.root.mT)[which, np.arange(count)]

    def _terms(self, u: Floats) -> Floats:
        whitened = (u - self.mean[:, None]) @ np.linalg.inv(self.root).mT
        constant = np.log(self.share) - np.linalg.slogdet(self.root).logabsdet
        return constant[:, None] - (_TAILS + u.shape[1]) / 2 * np.log1p(np.vecdot(whitened, whitened) / _TAILS)

    def log_density(self, u: Floats) -> Floats:
        d = u.shape[1]
        constant = gammaln((_TAILS + d) / 2) - gammaln(_TAILS / 2) - d / 2 * np.log(_TAILS * np.pi)
        return logsumexp(self._terms(u), axis=0) + constant

    def refitted(self, u: Floats, log_ratio: Floats, rng: np.random.Generator) -> "_Proposal":
        """By steps of EM on importance-weighted draws."""
        weight = np.exp(np.minimum(log_ratio - np.quantile(log_ratio, 1 - _CUT / max(len(u), 2 * _TRIALS)), 0))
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
