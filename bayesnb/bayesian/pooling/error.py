"""What the pool has not learned, as a random function of the row. Its draws give the intervals.

    true log odds of class k = pooled log odds + linear error + local error

Both errors are Gaussian processes over the rows' points z, with mean zero and the covariances

    linear: a (z · z′ + 1)        local: b exp(−|z − z′|² / 2ℓ²)

A labelled row pins them down by p (1 − p), for its held-out probability p, as in Laplace's approximation to a
Gaussian-process classifier. Only their posterior spread is used: the probability stays the pool's. The rows enter as
cells of five neighbours or more, so that none is kept. Of two classes, only the second needs an error.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import logit

from bayesnb.bayesian.pooling.folds import FoldedRows
from bayesnb.bayesian.pooling.views.discriminants import leading_directions
from bayesnb.bayesian.pooling.views.interface import CodedRows, TrainingRows
from bayesnb.bayesian.pooling.views.metric import Metric, waves
from bayesnb.core.arrays import Floats, Integers, ratio
from bayesnb.core.limits import FEWEST_ROWS
from bayesnb.core.records import saved
from bayesnb.core.threads import cached_property

# These were chosen for the interval score on the suite of real tables with labels drawn from known rules, and on
# simulated curved rules. a and b are for two classes, and grow with the root of their number.
_LINEAR = 10.0
_LOCAL, _LOCAL_GROWTH = 0.1, 1.75  # b grows with the curvature found, since where some was found more was missed.
_LENGTH_SCALE = 0.7  # ℓ. Two rows lie about 1.4 apart.
_FOCUS = 0.3
_SURE = 6.0  # Log odds beyond which a row counts as no surer.

# An error levels off at so many log odds. Without that, all of a small probability's mean would come from a few huge
# draws, and the more unsure the pool was of it, the narrower its interval would be.
_LARGEST = 5.0

_MOST_CELLS = 128
_FREQUENCIES = 128  # Of the local error's prior draws. They give its variance to about a tenth.
_MOST_FUNCTIONS, _FEWEST_FUNCTIONS, _FUNCTIONS_OF_ALL_CLASSES = 500, 32, 4_000  # A row costs one product with each.


class _Functions(NamedTuple):
    """B draws of the error of each of C classes: weights on a point and 1, on its waves, and on its cells' kernels."""

    frequencies: Floats  # (d, M)
    weights: Floats  # (C, d + 1 + 2 M + cells, B)


@saved("ErrorProcess")
@dataclass(frozen=True)
class ErrorProcess:
    """The rows' information about a class's linear error is L Lᵀ, and ``remainder`` in the directions that L lacks."""

    metric: Metric
    linear: float  # a
    local: float  # b
    loadings: Floats  # (C, d + 1, directions): L, whose columns are orthogonal or zero.
    remainder: Floats  # (C,)
    centres: Floats  # (cells, d)
    information: Floats  # (C, cells)
    functions: int  # B. Each is used with both signs.
    seed: int

    @classmethod
    def learn(cls, rows: TrainingRows, folded: FoldedRows, held_out: Floats, draws: int, seed: int) -> Self:
        """From the rows' ``held_out`` probabilities (rows, K)."""
        metric = Metric.learn(rows, _FOCUS)
        points = np.nan_to_num(metric.points(rows))
        of_rows = (held_out * (1 - held_out)).T * rows.weight / _design_effect(folded, held_out)
        of_rows = of_rows[1:] if rows.classes == 2 else of_rows

        cells = _cells(points)
        information = np.column_stack([of_rows[:, cell].sum(axis=1) for cell in cells])
        for cell, total in zip(cells, information.T, strict=True):  # So that no doubtful row stands out.
            of_rows[:, cell] = total[:, None] / len(cell)
        loadings, remainder = zip(*(_summarised(_with_intercept(points), each) for each in of_rows), strict=True)
        affordable = np.clip(_FUNCTIONS_OF_ALL_CLASSES // len(of_rows), _FEWEST_FUNCTIONS, _MOST_FUNCTIONS)
        return cls(
            metric=metric,
            linear=float(_LINEAR * np.sqrt(rows.classes / 2)),
            local=float((_LOCAL + _LOCAL_GROWTH * _curvature(points, held_out)) * np.sqrt(rows.classes / 2)),
            loadings=np.array(loadings),
            remainder=np.array(remainder),
            centres=np.array([points[cell].mean(axis=0) for cell in cells]),
            information=information,
            functions=int(min(affordable, -(-draws // 2))),
            seed=seed,
        )

    def draws(self, rows: CodedRows, count: int) -> Floats:
        """(C, rows, at most ``count``). A draw is the same function in every call, so differences between rows are
        right too."""
        points = np.nan_to_num(self.metric.points(rows))
        frequencies, weights = self._functions
        features = np.hstack([_with_intercept(points), waves(points, frequencies), _kernel(points, self.centres)])
        errors = levelled(features @ weights[..., : -(-count // 2)])
        return np.stack([errors, -errors], axis=-1).reshape(*errors.shape[:2], 2 * errors.shape[2])[..., :count]

    @cached_property
    def _functions(self) -> _Functions:
        """They are not saved: NumPy never changes the stream of ``RandomState``."""
        rng = np.random.RandomState(self.seed)
        frequencies = rng.standard_normal((self.centres.shape[1], _FREQUENCIES)) / _LENGTH_SCALE
        classes = range(len(self.information))
        weights = [np.vstack([self._linear(c, rng), self._local(c, frequencies, rng)]) for c in classes]
        return _Functions(frequencies, np.array(weights))

    def _linear(self, c: int, rng: np.random.RandomState) -> Floats:
        lengths = np.linalg.norm(self.loadings[c], axis=0)
        basis = ratio(self.loadings[c], lengths)
        noise = rng.standard_normal((len(basis), self.functions))
        along, elsewhere = (1 / self.linear + lengths**2) ** -0.5, (1 / self.linear + self.remainder[c]) ** -0.5
        return elsewhere * noise + basis * (along - elsewhere) @ (basis.T @ noise)

    def _local(self, c: int, frequencies: Floats, rng: np.random.RandomState) -> Floats:
        """Matheron's rule: a draw from the prior, less what noisy observations of it at the cells would explain."""
        prior = rng.standard_normal((2 * _FREQUENCIES, self.functions))
        root = np.sqrt(self.information[c] * self.local)[:, None]
        observed = root * waves(self.centres, frequencies) @ prior + rng.standard_normal((len(root), self.functions))
        covariance = np.eye(len(root)) + root * _kernel(self.centres, self.centres) * root.T
        return np.sqrt(self.local) * np.vstack([prior, -root * cho_solve(cho_factor(covariance), observed)])


def levelled(errors: Floats) -> Floats:
    return _LARGEST * np.tanh(errors / _LARGEST)


def contrast_variance(log_odds: Floats) -> Floats:
    """The variance along the last axis of (K, …) log odds between two classes, on average over the pairs."""
    return 2 * np.var(log_odds - log_odds.mean(axis=0), axis=-1).sum(axis=0) / (len(log_odds) - 1)


def _with_intercept(points: Floats) -> Floats:
    return np.column_stack([points, np.ones(len(points))])


def _kernel(points: Floats, centres: Floats) -> Floats:
    return np.exp(-cdist(points, centres, "sqeuclidean") / (2 * _LENGTH_SCALE**2))


def _curvature(points: Floats, held_out: Floats) -> float:
    """The variance of the held-out log odds that a ridge regression on the points leaves."""
    log_odds = np.clip(logit(held_out), -_SURE, _SURE)
    log_odds -= log_odds.mean(axis=0)
    axes, lengths, _ = np.linalg.svd(points, full_matrices=False)
    fitted_share = lengths**2 / (lengths**2 + 1)
    residual = log_odds - axes * fitted_share @ (axes.T @ log_odds)
    freedom = len(points) - 1 - np.sum(fitted_share * (2 - fitted_share))
    return float(np.sum(residual**2, axis=0) @ held_out.mean(axis=0) / max(freedom, 1))


def _cells(points: Floats) -> list[Integers]:
    """Halve the rows along their widest direction, for as long as both halves are large enough."""
    fewest = max(FEWEST_ROWS, -(-len(points) // _MOST_CELLS))
    parts: list[Integers] = [np.arange(len(points))]
    cells = []
    while parts:
        rows = parts.pop()
        if len(rows) < 2 * fewest or not points.shape[1]:
            cells.append(rows)
            continue
        x = points[rows] - points[rows].mean(axis=0)
        along = x @ leading_directions(x, 1)[:, 0]
        along *= np.sign(np.sum(along**3)) or 1  # An eigenvector's sign is arbitrary, and an odd row goes to one half.
        parts += np.array_split(rows[np.argsort(along.astype(np.float32), kind="stable")], 2)
    return cells


def _summarised(design: Floats, information: Floats) -> tuple[Floats, float]:
    """The leading directions of Σ information · z zᵀ, one for every five rows that count, and its mean in the rest."""
    weighted = design * np.sqrt(information)[:, None]
    counting = ratio(information.sum() ** 2, information @ information)
    width = min(design.shape[1], max(len(design) // FEWEST_ROWS, 1))
    kept = int(np.clip(counting / FEWEST_ROWS + 1e-9, 1, width))
    leading = leading_directions(weighted, kept)
    left_out = max(float(np.sum(weighted**2) - np.sum(leading**2)), 0.0)
    return np.pad(leading, ((0, 0), (0, width - kept))), left_out / max(design.shape[1] - kept, 1)


def _design_effect(folded: FoldedRows, held_out: Floats) -> float:
    """How many rows of one group are worth one independent row, going by how far their errors go together."""
    if not folded.group.any():
        return 1.0
    residual = (np.eye(held_out.shape[1])[folded.codes] - held_out) * folded.weight[:, None]
    of_units = np.zeros((folded.unit.max() + 1, residual.shape[1]))
    np.add.at(of_units, folded.unit, residual)
    return max(1.0, float(np.sum(of_units**2) / (np.sum(residual**2) + 1e-300)))
