"""Draw the views' weights w from their posterior, given each view's log densities eᵥ of held-out rows.

    label ~ Categorical(softmax(log class shares + Σᵥ wᵥ eᵥ))

The prior is a mixture. In a component where no view is the true model, the views share the evidence:

    log wᵥ = log(0.65 aᵥ / sᵥ) + g + hᵥ        g ~ Normal(0, 0.25)        hᵥ ~ Normal(0, 1.1)

The shares aᵥ sum to one, and sᵥ ≥ 1 scales down a view whose evidence varies by more than a few nats. The common term g
lets all the weights shrink together if no view is of use. In a component where some views are trusted to be true, their
log wᵥ ~ Normal(0, 0.35), and the other weights are a twentieth of the above.

The posterior is smooth and has few dimensions, so an independence Metropolis–Hastings sampler draws from it quickly,
without JAX.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from bayesnb.bayesian.diagnosis import FOR_INTERVALS, Diagnosis, Draws, Run, Standard, diagnose
from bayesnb.core.arrays import Floats, Integers, log_mean_exp, outer, ratio, spans
from bayesnb.core.wording import on_page
from bayesnb.families.continuous.elliptical import student_t_constant

# These were chosen for the log loss on the suite of real tables, which moves by about 1% if any changes by a third.
_TOTAL, _COMMON_SD, _OWN_SD = 0.65, 0.25, 1.1
_MODEST = 3.0  # A view's prior weight is scaled down if the standard deviation of its evidence exceeds so many nats.

# These were chosen on simulated Gaussian classes, whose log loss is 5% higher if no view can be trusted.
_TRUSTED_SD, _SIDELINED = 0.35, 0.05

PRIOR_IN_WORDS = (
    f"Each log weight had a normal prior, with standard deviations of {_OWN_SD} of its own and {_COMMON_SD} in common, "
    f"around the log of the view's share of a total of {_TOTAL}; this was mixed with a prior under which the posterior "
    "is the true model"
)

_MOST_CLASSES = 12  # With more, the likelihood merges each row's unlikely classes, to save time.
_NEGLIGIBLE = 6.0  # A component of the prior is not sampled if its log posterior odds are so far below the best.

# The effort spent on the proposal. With this much, the weights of the suite's tables pass their diagnostics.
_ADAPTATIONS = 4  # The rounds of importance sampling.
_TRIALS = 1_200  # The points in each round.
_COMPONENTS = 4  # The components of the proposal.
_MORE_TRIALS = 10_000  # The points in each further round, after a failed diagnosis.

_TAILS = 4  # The proposal's degrees of freedom. Its tails must be heavier than the target's.
_BURN_IN = 20  # Few draws are discarded, since an independence sampler forgets its start at its first move.
_CUT = 12  # So many of the largest importance weights are truncated, so that no one point decides the proposal.


@dataclass(frozen=True)
class WeightPosterior:
    """The posterior under one component of the prior.

    ``evidence`` is (V, rows, K), and ``codes`` are the true classes. Each row's log likelihood is multiplied by its
    ``importance``. ``share`` (V,) is proportional to a, and ``trusted`` has the positions of the trusted views.
    """

    evidence: Floats
    codes: Integers
    importance: Floats
    share: Floats
    trusted: tuple[int, ...] = ()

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
        """(V + 1, K, rows): each view's log odds of each class against the true one, and last those of the class
        shares.
        """
        # The class shares are those of these rows, which in a long table differ from those of all the rows.
        counts = np.bincount(self.codes, self.importance, self.evidence.shape[-1]) + 1
        terms = np.concatenate([self.evidence, np.broadcast_to(np.log(counts), self.evidence[:1].shape)])
        return np.ascontiguousarray((terms - terms[:, np.arange(len(self.codes)), self.codes][..., None]).mT)

    @cached_property
    def _condensed(self) -> tuple[Floats, Floats]:
        """``_against_truth`` with the classes merged into a few bands, and the curvature (V, V) that merging loses.

        The likelihood is evaluated many thousands of times, and among many classes most are very unlikely. So each
        row's classes are ranked by their probability at the mode, and merged into bands of growing size. A band has its
        classes' total probability and mean terms at the mode. With the lost curvature added back, the result is exact
        to second order.
        """
        terms = self._against_truth
        classes = terms.shape[1]
        if classes <= _MOST_CLASSES:
            return terms, np.zeros((len(self.mode), len(self.mode)))
        starts = np.unique(np.geomspace(1, classes, _MOST_CLASSES, endpoint=False).astype(int)) - 1
        log_odds = _log_odds(self.mode, terms)
        order = np.argsort(-log_odds, axis=0)
        ranked = np.take_along_axis(log_odds, order, axis=0)
        of_band = np.logaddexp.reduceat(ranked, starts)
        share = np.exp(ranked - of_band.repeat(np.diff(starts, append=classes), axis=0))
        bands = np.array([np.add.reduceat(np.take_along_axis(term, order, axis=0) * share, starts) for term in terms])
        bands[-1] += of_band - _log_odds(self.mode, bands)
        return bands, self.information - self._information(bands)

    def log_density(self, log_weight: Floats) -> Floats:
        """(S,): the log of prior times likelihood, at S values (S, V) of log w."""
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
        """(V,): the posterior mode of log w."""
        (mean, precision), terms = self.prior, self._against_truth

        def loss(log_weight: Floats) -> tuple[float, Floats]:
            weight, pull = np.exp(log_weight), precision @ (log_weight - mean)
            log_probability = log_softmax(_log_odds(log_weight, terms), axis=0)
            slope = weight * np.tensordot(terms[:-1], np.exp(log_probability) * self.importance, 2)
            fit = log_probability[self.codes, np.arange(len(self.codes))] @ self.importance
            return pull @ (log_weight - mean) / 2 - fit, pull + slope

        return minimize(loss, mean, jac=True, method="L-BFGS-B", bounds=[(None, 10)] * len(mean)).x

    @property
    def log_loss(self) -> float:
        """The mean log loss of the held-out rows, at the mode."""
        odds = _log_odds(self.mode, self._against_truth)
        return float(ratio(logsumexp(odds, axis=0) @ self.importance, self.importance.sum()))

    def log_mass_by_laplace(self) -> float:
        """Laplace's approximation to the log marginal likelihood."""
        curvature = self.information * outer(np.exp(self.mode)) + self.prior[1]
        return self.log_density(self.mode[None])[0] - np.linalg.slogdet(curvature / (2 * np.pi)).logabsdet / 2

    @cached_property
    def information(self) -> Floats:
        """(V, V): the Fisher information about w, at the mode."""
        return self._information(self._against_truth)

    def _information(self, terms: Floats) -> Floats:
        probability = softmax(_log_odds(self.mode, terms), axis=0)
        spread = terms[:-1] - np.einsum("vkn,kn->vn", terms[:-1], probability)[:, None]
        spread *= np.sqrt(probability * self.importance)
        return np.tensordot(spread, spread, ((1, 2), (1, 2)))


def _log_odds(log_weight: Floats, terms: Floats) -> Floats:
    """(K, rows): the sum of the ``terms`` (V + 1, K, rows), each view's times its weight."""
    return np.tensordot(np.append(np.exp(log_weight), 1), terms, 1)


class _Softplus:
    """A sampler of the posterior in the coordinates u, where w = c softplus(u) and c is about w's standard error.

    The likelihood is nearly normal in w, and the prior is normal in log w. u is linear in w where the rows determine a
    weight, and linear in log w where they do not, so the posterior is nearly normal in u.
    """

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
    trust: Floats  # (V,): the posterior probability that each view is the true model.


def draw_weights(
    mixture: Sequence[tuple[float, WeightPosterior]],
    names: Sequence[object],
    shape: tuple[int, int],
    rng: np.random.Generator,
    standard: Standard = FOR_INTERVALS,
) -> DrawnWeights:
    """Draw ``shape`` = (chains, draws) values of the weights. ``mixture`` has the log prior odds of each component of
    the prior, and the posterior under it.

    Each component supplies draws in proportion to its posterior probability. If the chains fail their diagnostics, they
    are run again with better proposals and more thinning.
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
        diagnosis = diagnosed(drawn, names, shape, standard)
        if total < standard.enough or diagnosis.ok:
            break
        for part in parts:
            part.sampler.adapt(_MORE_TRIALS)
    trusted = [np.isin(np.arange(len(names)), posterior.trusted) for _, posterior in kept]
    return DrawnWeights(drawn, diagnosis, belief @ np.array(trusted))


def diagnosed(
    weights: Floats, names: Sequence[object], shape: tuple[int, int], standard: Standard = FOR_INTERVALS
) -> Diagnosis:
    """The convergence diagnostics of draws (V, chains · draws) of the weights."""
    draws = Draws(weights.T.reshape(*shape, -1), ("view",))
    return diagnose(
        {"evidence_weight": draws}, {"view": [on_page(str(name)) for name in names]}, {}, shape, [Run()], 1, standard
    )


class Metropolis:
    """An independence sampler for a ``log_density`` of points (S, d) that is near a normal with this ``centre`` and
    ``covariance``.

    Rounds of importance sampling fit the proposal. They also estimate ``log_mass``, the log of the density's integral.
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
        """Points drawn from the proposal, and their log importance ratios."""
        points = self._proposal.draw(count, self._rng)
        return points, self._log_density(points) - self._proposal.log_density(points)

    def adapt(self, count: int) -> None:
        """Fit the proposal again to more points, which may reach tails that the first ones missed."""
        for _ in range(2):
            self._proposal = self._proposal.refitted(*self._proposed(count), self._rng)

    def draw(self, chains: int, draws: int, thinning: int) -> Floats:
        """(chains · draws, d): the draws of one chain after another."""
        points, log_ratio = self._proposed(chains * (_BURN_IN + draws) * thinning)
        return points[_accepted(log_ratio.reshape(chains, -1), self._rng)[:, _BURN_IN * thinning :: thinning].ravel()]


def _accepted(log_ratio: Floats, rng: np.random.Generator) -> Integers:
    """The position of the proposal that each chain holds after each step, given the log importance ratios (chains,
    steps) of all the proposals.
    """
    ratios = log_ratio.ravel().tolist()
    allowed_fall = rng.standard_exponential(log_ratio.size).tolist()  # Minus the log of a uniform number.
    held = list(range(log_ratio.size))
    for i in range(log_ratio.size):
        if i % log_ratio.shape[1] and ratios[held[i - 1]] - ratios[i] > allowed_fall[i]:
            held[i] = held[i - 1]
    return np.reshape(held, log_ratio.shape)


@dataclass(frozen=True)
class _Proposal:
    """A mixture of Student-t components. ``root`` is the Cholesky factor of each one's scale matrix."""

    share: Floats
    mean: Floats
    root: Floats

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        which = rng.choice(len(self.share), count, p=self.share)
        noise = rng.standard_normal((count, self.mean.shape[1]))
        noise *= np.sqrt(_TAILS / rng.chisquare(_TAILS, (count, 1)))
        return self.mean[which] + (noise @ self.root.mT)[which, np.arange(count)]

    def _terms(self, u: Floats) -> Floats:
        """(components, S): the log of each component's share times its density, up to a constant."""
        whitened = (u - self.mean[:, None]) @ np.linalg.inv(self.root).mT
        constant = np.log(self.share) - np.linalg.slogdet(self.root).logabsdet
        return constant[:, None] - (_TAILS + u.shape[1]) / 2 * np.log1p(np.vecdot(whitened, whitened) / _TAILS)

    def log_density(self, u: Floats) -> Floats:
        return logsumexp(self._terms(u), axis=0) + student_t_constant(_TAILS, u.shape[1])

    def refitted(self, u: Floats, log_ratio: Floats, rng: np.random.Generator) -> "_Proposal":
        """The proposal after a few steps of EM on the importance-weighted points ``u``."""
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
