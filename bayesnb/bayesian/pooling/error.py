"""The error of the pooled log odds, as a random function of the row. Its draws give the intervals.

    true log odds of class k = pooled log odds + linear error + local error + error of shrinkage

The first two are Gaussian processes over the embedded rows z, with mean zero and the covariances

    linear: a (z · z′ + 1)        local: b exp(−|z − z′|² / 2ℓ²)

A training row with held-out probability p carries the Fisher information p (1 − p) about them, as in Laplace's
approximation to a Gaussian-process classifier. Only their posterior variance is used, so the probability stays the
pool's. The rows are merged into *cells* of five or more neighbours, so that a model file holds none of them.

With few rows the pool shrinks every effect, and the strong ones by most. So the third error is linear too, and each of
its coefficients has a standard deviation in proportion to the pool's own slope in that direction.

C is the number of classes that have an error. Of two classes, only the second needs one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import logit

from bayesnb.bayesian.pooling.folds import FoldedRows
from bayesnb.bayesian.pooling.views.discriminants import Embedding, leading_directions, waves
from bayesnb.bayesian.pooling.views.interface import CodedRows, TrainingRows
from bayesnb.core.arrays import Floats, Integers, ratio, totals
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS, Individuals, are_enough, count_of
from bayesnb.core.records import saved
from bayesnb.core.threads import cached_property

# These were chosen for the interval score, on the suite of real tables with labels drawn from known rules, and on
# simulated curved rules. a and b are given for two classes, and grow with the square root of the number of classes.
_LINEAR = 10.0  # a
_LOCAL, _LOCAL_GROWTH = 0.1, 1.75  # b grows with the nonlinearity that the pool found, since it then misses more too.
_LENGTH_SCALE = 0.7  # ℓ. Two embedded rows lie about 1.4 apart.
_FOCUS = 0.3  # How strongly distances favour relevant entries: see ``Embedding.learn``.
_SURE = 6.0  # Log odds are clipped at this when their slopes and nonlinearity are measured.
# The error of shrinkage, as a share of a slope, is this many rows over the training rows, up to a limit. The two were
# chosen for the coverage of effects under logistic rules, where strong effects are a fifth too small at 100 rows.
_SHRUNK_ROWS, _MOST_SHRUNK = 55.0, 0.6

# Errors saturate at so many log odds. Otherwise the mean of a small probability would come from a few huge draws, and
# a larger error would then make its interval narrower.
_LARGEST = 5.0

_MOST_CELLS = 128  # More would resolve the local error more finely, at a cost in every prediction.
_FREQUENCIES = 128  # The local error's random features. So many give its variance to about a tenth.

# The number of functions drawn for each class, and for all together. Each costs one dot product for every row.
_MOST_FUNCTIONS, _FEWEST_FUNCTIONS, _FUNCTIONS_OF_ALL_CLASSES = 500, 32, 4_000


@saved("ErrorProcess")
@dataclass(frozen=True)
class ErrorProcess:
    """The posterior of the errors.

    The information about a class's linear error is L Lᵀ, for its ``loadings`` L, and is the ``remainder`` in every
    direction orthogonal to them. That about its local error is the ``information`` at each cell's centre.
    """

    metric: Embedding
    linear: float  # a
    local: float  # b
    loadings: Floats  # (C, d + 1, directions): L, whose columns are orthogonal or zero.
    remainder: Floats  # (C,)
    centres: Floats  # (cells, d)
    information: Floats  # (C, cells)
    functions: int  # B, the number of functions drawn. Each is used with both signs.
    seed: int
    shrinkage: Floats | None = None  # (C, d): the third error's standard deviations. Format 4 has none.

    @classmethod
    def learn(cls, rows: TrainingRows, folded: FoldedRows, held_out: Floats, draws: int, seed: int) -> Self:
        """Learn it from the rows' ``held_out`` probabilities (rows, K), for a posterior with so many ``draws``."""
        metric = Embedding.learn(rows, _FOCUS)
        points = np.nan_to_num(metric.points(rows))
        of_rows = (held_out * (1 - held_out)).T * rows.weight / _design_effect(folded, held_out)
        of_rows = of_rows[1:] if rows.classes == 2 else of_rows

        cells = _cells(points, rows.individual)
        information = np.column_stack([of_rows[:, cell].sum(axis=1) for cell in cells])
        for cell, total in zip(cells, information.T, strict=True):  # So that the file singles out no row.
            of_rows[:, cell] = total[:, None] / len(cell)
        design = _with_intercept(points)
        loadings, remainder = zip(*(_summarised(design, each, rows.individual) for each in of_rows), strict=True)
        slopes, nonlinearity = _linear_fit(points, held_out)
        shrunk = min(_SHRUNK_ROWS / rows.weight.sum(), _MOST_SHRUNK)
        affordable = np.clip(_FUNCTIONS_OF_ALL_CLASSES // len(of_rows), _FEWEST_FUNCTIONS, _MOST_FUNCTIONS)
        return cls(
            metric=metric,
            linear=float(_LINEAR * np.sqrt(rows.classes / 2)),
            local=float((_LOCAL + _LOCAL_GROWTH * nonlinearity) * np.sqrt(rows.classes / 2)),
            loadings=np.array(loadings),
            remainder=np.array(remainder),
            centres=np.array([points[cell].mean(axis=0) for cell in cells]),
            information=information,
            functions=int(min(affordable, -(-draws // 2))),
            seed=seed,
            shrinkage=shrunk * np.abs(slopes[-len(of_rows) :]),
        )

    def draws(self, rows: CodedRows, count: int) -> Floats:
        """(C, rows, at most ``count``): the errors of these rows. Each draw is the same function in every call, so the
        differences between rows have the right distribution too.
        """
        points = np.nan_to_num(self.metric.points(rows))
        frequencies, weights = self._functions
        features = np.hstack([_with_intercept(points), waves(points, frequencies), _kernel(points, self.centres)])
        errors = saturated(features @ weights[..., : -(-count // 2)])
        return np.stack([errors, -errors], axis=-1).reshape(*errors.shape[:2], 2 * errors.shape[2])[..., :count]

    @cached_property
    def _functions(self) -> tuple[Floats, Floats]:
        """The frequencies (d, M) of the random features, and each draw's coefficients (C, d + 1 + 2 M + cells, B).

        The coefficients are on the point, a constant, the random features and the kernel at each cell. They need not be
        saved, because NumPy never changes the stream of ``RandomState``.
        """
        rng = np.random.RandomState(self.seed)
        frequencies = rng.standard_normal((self.centres.shape[1], _FREQUENCIES)) / _LENGTH_SCALE
        classes = range(len(self.information))
        weights = [np.vstack([self._linear(c, rng), self._local(c, frequencies, rng)]) for c in classes]
        return frequencies, np.array(weights)

    def _linear(self, c: int, rng: np.random.RandomState) -> Floats:
        """Draw the coefficients of class c's two linear errors together."""
        lengths = np.linalg.norm(self.loadings[c], axis=0)
        basis = ratio(self.loadings[c], lengths)
        noise = rng.standard_normal((len(basis), self.functions))
        along, elsewhere = (1 / self.linear + lengths**2) ** -0.5, (1 / self.linear + self.remainder[c]) ** -0.5
        drawn = elsewhere * noise + basis * (along - elsewhere) @ (basis.T @ noise)
        if self.shrinkage is not None:
            drawn[:-1] += self.shrinkage[c, :, None] * rng.standard_normal(drawn[:-1].shape)
        return drawn

    def _local(self, c: int, frequencies: Floats, rng: np.random.RandomState) -> Floats:
        """Draw class c's local error by Matheron's rule: take a draw from the prior, and subtract its posterior mean
        given noisy observations of it at the cells.
        """
        prior = rng.standard_normal((2 * _FREQUENCIES, self.functions))
        root = np.sqrt(self.information[c] * self.local)[:, None]
        observed = root * waves(self.centres, frequencies) @ prior + rng.standard_normal((len(root), self.functions))
        covariance = np.eye(len(root)) + root * _kernel(self.centres, self.centres) * root.T
        return np.sqrt(self.local) * np.vstack([prior, -root * cho_solve(cho_factor(covariance), observed)])


def saturated(errors: Floats) -> Floats:
    """The errors, smoothly limited in size."""
    return _LARGEST * np.tanh(errors / _LARGEST)


def contrast_variance(log_odds: Floats) -> Floats:
    """For log odds (K, …), the variance along the last axis of the difference between two classes, averaged over the
    pairs of classes.
    """
    return 2 * np.var(log_odds - log_odds.mean(axis=0), axis=-1).sum(axis=0) / (len(log_odds) - 1)


def _with_intercept(points: Floats) -> Floats:
    return np.column_stack([points, np.ones(len(points))])


def _kernel(points: Floats, centres: Floats) -> Floats:
    return np.exp(-cdist(points, centres, "sqeuclidean") / (2 * _LENGTH_SCALE**2))


def _linear_fit(points: Floats, held_out: Floats) -> tuple[Floats, float]:
    """The slopes (K, d) and the residual variance of a ridge regression of the held-out log odds on the points."""
    log_odds = np.clip(logit(held_out), -_SURE, _SURE)
    log_odds -= log_odds.mean(axis=0)
    axes, lengths, directions = np.linalg.svd(points, full_matrices=False)
    fitted_share = lengths**2 / (lengths**2 + 1)
    residual = log_odds - axes * fitted_share @ (axes.T @ log_odds)
    freedom = len(points) - 1 - np.sum(fitted_share * (2 - fitted_share))
    slopes = log_odds.T @ axes * (lengths / (lengths**2 + 1)) @ directions
    return slopes, float(np.sum(residual**2, axis=0) @ held_out.mean(axis=0) / max(freedom, 1))


def _cells(points: Floats, individual: Individuals) -> list[Integers]:
    """The rows of each cell. Split the rows in half along their first principal component, and repeat for as long as
    both halves are large enough.
    """
    fewest = max(FEWEST_INDIVIDUALS, -(-len(points) // _MOST_CELLS))
    parts: list[Integers] = [np.arange(len(points))]
    cells = []
    while parts:
        rows = parts.pop()
        if len(rows) < 2 * fewest or not points.shape[1]:
            cells.append(rows)
            continue
        x = points[rows] - points[rows].mean(axis=0)
        along = x @ leading_directions(x, 1)[:, 0]
        along *= np.sign(np.sum(along**3)) or 1  # Fix the sign, which decides the half that gets the middle row.
        halves = np.array_split(rows[np.argsort(along.astype(np.float32), kind="stable")], 2)
        if all(are_enough(individual[half]) for half in halves):
            parts += halves
        else:
            cells.append(rows)
    return cells


def _summarised(design: Floats, information: Floats, individual: Individuals) -> tuple[Floats, float]:
    """A low-rank form of Σ information · z zᵀ: its leading directions, and its mean eigenvalue in the others.

    One direction is kept for every five effective individuals, so that the directions do not disclose their rows.
    """
    weighted = design * np.sqrt(information)[:, None]
    of_each = totals(np.unique(individual, return_inverse=True)[1], information)
    counting = ratio(of_each.sum() ** 2, of_each @ of_each)
    width = min(design.shape[1], max(count_of(individual) // FEWEST_INDIVIDUALS, 1))
    kept = int(np.clip(counting / FEWEST_INDIVIDUALS + 1e-9, 1, width))
    leading = leading_directions(weighted, kept)
    left_out = max(float(np.sum(weighted**2) - np.sum(leading**2)), 0.0)
    return np.pad(leading, ((0, 0), (0, width - kept))), left_out / max(design.shape[1] - kept, 1)


def _design_effect(folded: FoldedRows, held_out: Floats) -> float:
    """The factor by which correlation within groups inflates the variance of the summed residuals."""
    if not folded.group.any():
        return 1.0
    residual = (np.eye(held_out.shape[1])[folded.codes] - held_out) * folded.weight[:, None]
    of_units = np.array([totals(folded.unit, each) for each in residual.T])
    return max(1.0, float(np.sum(of_units**2) / (np.sum(residual**2) + 1e-300)))
