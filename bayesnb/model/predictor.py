"""The one path to a probability: Bayes' rule under each draw of the parameters, averaged over the draws.

``Scores.log_joint`` adds the log class weights to the log densities, and ``Scores.probability`` normalises them.
``Predictor.map`` does that for a block of rows at a time. A plug-in fit is treated as a posterior with one draw. Arrays
here are (K classes, rows, S draws).

To predict from other log odds than the stated model's, as the pool does, subclass ``Scores`` and override
``log_odds`` and ``evidence``; then subclass ``Predictor``, and return those from ``scores``.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter, methodcaller
from typing import Any, Self, TypeVar

import numpy as np

from bayesnb.core.arrays import Floats, Integers, log_mean_exp, spans
from bayesnb.core.errors import InputError, warn
from bayesnb.core.table import Table
from bayesnb.core.threads import cached_property, in_parallel
from bayesnb.families.interface import Density, Evidence

Result = TypeVar("Result")

_BLOCK = 1 << 20  # The numbers in a block of scores. With smaller blocks, threads mostly wait for Python's lock.
_IN_FLIGHT = 1 << 24  # The most numbers in all the blocks that threads work on at once: 128 MB.
_UNDERFLOW = 1e-190  # If a mean probability is above this, the draws that underflowed cannot matter to it.
# Enough to average a pooled probability to its third digit, and to place the ends of a 90% interval to 2% of its width.
FEW_DRAWS = 1_000
BATCHES = 20  # For Monte Carlo errors, the draws are cut into so many runs, long enough to be nearly independent.

# Newton's method in ``centred``.
_FLOOR = -250.0  # The least log probability. Products of two such probabilities still do not underflow.
_TOLERANCE = 1e-10  # The error in a log mean at which it stops.
_STEPS = 60  # The most steps that it takes.
_NEAR = 1e-3  # Below this error the Jacobian hardly changes, and is not computed again.


@dataclass(frozen=True)
class Predictor:
    """Class weights (K, S) and one density for each block of columns.

    ``integrated`` holds the densities that the joint predictive averages. For each block that is the same density, or
    one with some parameters integrated out exactly, whose average has less Monte Carlo error.
    """

    class_weight: Floats
    densities: tuple[Density, ...]
    integrated: tuple[Any, ...] = ()
    exact_weight: Floats | None = None  # (K,): the class weights' posterior mean, without Monte Carlo error.
    thinned_to: int | None = None

    def weights(self, predictive: str) -> Floats:
        """(K,): the class probabilities of a row in which nothing is observed."""
        exact = self.exact_weight if predictive == "joint" else None
        return self.class_weight.mean(axis=1) if exact is None else exact

    @property
    def draws(self) -> int:
        return self.thinned_to or max([self.class_weight.shape[1], *(density.draws for density in self.densities)])

    def thinned(self, most: int) -> Self:
        """A copy with at most ``most`` draws, evenly spaced, for work that takes very many predictions."""
        step = -(-self.draws // most)
        densities = tuple(density.thinned(most) for density in self.densities)
        return replace(
            self, class_weight=self.class_weight[:, ::step], densities=densities, thinned_to=-(-self.draws // step)
        )

    @cached_property
    def few(self) -> "Predictor":
        """A copy with every n-th draw, for the largest n that divides their number and leaves at least ``FEW_DRAWS``.

        It is cached, so that the tables that its densities build are reused.
        """
        step = max(n for n in range(1, max(self.draws // FEW_DRAWS, 1) + 1) if self.draws % n == 0)
        integrated = tuple(density.thinned(FEW_DRAWS) for density in self.integrated)
        return replace(self.thinned(self.draws // step), integrated=integrated)

    def encode(self, table: Table) -> list[Any]:
        """What ``scores`` needs of a table, as items that can each be sliced by rows."""
        return [density.encode(table) for density in self.densities]

    def scores(self, data: list[Any], table: Table, span: slice) -> "Scores":
        """The scores of the table's rows ``span``. The encoded ``data`` hold only those rows."""
        return Scores(self, data, table, span)

    def map(self, table: Table, work: Callable[["Scores"], Result]) -> list[Result]:
        """Apply ``work`` to the scores of each block of rows, so that memory does not grow with rows × draws."""
        encoded = self.encode(table)
        rows = self._rows_in_block(encoded)

        def on_block(span: slice) -> tuple[Result, int]:
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # Scores checks its results.
                scores = self.scores([data[span] for data in encoded], table, span)
                return work(scores), scores.ruled_out

        pieces = spans(len(table), rows) or [slice(0, 0)]
        # The first row is scored alone. That builds each density's cached tables before the threads need them.
        first = [on_block(slice(0, 1))] if len(pieces) > 1 else []
        pieces[0] = slice(len(first), pieces[0].stop)
        threads = _IN_FLIGHT // (rows * len(self.class_weight) * self.draws)
        results = first + in_parallel(on_block, pieces, most=threads)
        if ruled_out := sum(count for _, count in results):
            warn(
                f"Every class rules out {ruled_out:,} of the rows, by giving probability zero to something in them. "
                "Their probabilities are the limit of vanishing smoothing. Set smoothing above 0 to avoid this."
            )
        return [result for result, _ in results]

    def _rows_in_block(self, encoded: list[Any]) -> int:
        scores_of_row = len(self.class_weight) * self.draws
        cells_of_row = sum(data.shape[1] for data in encoded if isinstance(data, np.ndarray))
        usual = _BLOCK // max(scores_of_row, 3 * cells_of_row)  # A density makes about three copies of its cells.
        worthwhile = max((density.shared_work for density in self.densities), default=1)
        affordable = _IN_FLIGHT // 4 // scores_of_row  # Leaves room for four threads.
        return max(1, min(max(usual, worthwhile), affordable))

    def stack(self, table: Table, work: Callable[["Scores"], Floats]) -> Floats:
        """Like ``map``, with the blocks' (K, rows, …) results joined into one (rows, K, …) array."""
        return np.concatenate(self.map(table, lambda scores: work(scores).swapaxes(0, 1).copy()))

    def probability(self, table: Table, predictive: str = "mean") -> Floats:
        """(rows, K)."""
        return self.stack(table, methodcaller("probability", predictive))

    def log_probability(self, table: Table, predictive: str = "mean") -> Floats:
        """(rows, K)."""
        return self.stack(table, methodcaller("log_probability", predictive))

    def draw_probabilities(self, table: Table) -> Floats:
        """(rows, K, S)."""
        return self.stack(table, attrgetter("draw_probabilities"))


class Scores:
    """One block of rows under one predictor. Each quantity is computed when first asked for.

    ``predictive`` is ``"mean"``, to average each draw's class probabilities, or ``"joint"``, to average the densities.
    """

    def __init__(self, predictor: Predictor, data: list[Any], table: Table, span: slice) -> None:
        self.predictor = predictor
        self.table = table
        self.span = span
        self.blocks = list(zip(predictor.densities, data, strict=True))
        self.shape = (len(predictor.class_weight), span.stop - span.start, predictor.draws)
        self._odds_by_predictive: dict[str, tuple[Floats, Floats]] = {}

    # What a subclass replaces

    def log_odds(self, predictive: str) -> Floats:
        """(K, rows, any number of draws), as a new array: each draw's log p(k | x), up to a constant for each row.

        The probability is the mean of their softmax.
        """
        if predictive == "joint":
            return self._with_class_weights(self._predictive_density[..., None])
        return self.log_joint()

    def evidence(self, first: Integers, second: Integers) -> list[Evidence]:
        """Each block's terms of the log odds between each row's two classes, without the class weights."""
        return [density.evidence(data, first, second) for density, data in self.blocks]

    # What follows from the log odds

    def probability(self, predictive: str) -> Floats:
        """(K, rows): p(k | x) = p(x, k) / Σⱼ p(x, j), averaged over the draws."""
        odds, reciprocal = self._odds(predictive)
        if odds.shape[2] == 1:  # NumPy is slow at very many sums of one term.
            return odds[..., 0] * reciprocal[:, 0]
        return np.vecdot(odds, reciprocal) / odds.shape[2]

    def log_probability(self, predictive: str) -> Floats:
        """(K, rows), accurate also where the probability itself underflows."""
        probability = self.probability(predictive)
        if np.all(probability > _UNDERFLOW):
            return np.log(probability)
        return log_mean_exp(self._normalised(self.log_odds(predictive)))

    @cached_property
    def draw_probabilities(self) -> Floats:
        """(K, rows, S): p(k | x, θ), for intervals and entropies. A subclass may add further uncertainty."""
        unlearned = [found for density, data in self.blocks if (found := density.unlearned(data)) is not None]
        if unlearned:
            return centred(self.relative(self._given_the_row(sum(unlearned))), self.probability("mean"))
        odds, reciprocal = self._odds("mean")
        return odds * reciprocal

    def _given_the_row(self, variance: Any) -> Floats:
        """The log odds, with the errors of the class means drawn from their posterior given the new row too.

        In a wide table a row says much of the error in its own class's mean, along its own direction. Bayes' rule then
        raises that class's log density by the error's ``variance`` (K, rows). Each draw takes one class as the row's.
        """
        turn = np.random.RandomState(0).permutation(self.shape[2]) + 0.5
        below = self.probability("joint").cumsum(axis=0)[:-1, :, None] * self.shape[2] < turn
        is_own = below.sum(axis=0) == np.arange(self.shape[0])[:, None, None]
        return self.log_joint() + is_own * variance[..., None]

    def monte_carlo_error(self, predictive: str) -> Floats:
        """(K, rows): the standard error of ``probability``, by batch means or, for a ratio, the jackknife."""
        if predictive == "joint":
            nothing = np.zeros((*self.shape[:2], BATCHES))
            without = sum((block.without_batches() for block in self._predictive_densities), nothing)
            return self.jackknife(self._with_class_weights(without))
        odds, reciprocal = self._odds(predictive)
        batches = _batch_means(odds * reciprocal)
        return batches.std(axis=-1) / np.sqrt(max(batches.shape[-1] - 1, 1))

    def jackknife(self, log_odds: Floats) -> Floats:
        """The standard error of probabilities, from their log odds (K, rows, batches) without each batch of draws."""
        return np.minimum(np.exp(self._normalised(log_odds)).std(axis=-1) * np.sqrt(BATCHES - 1), 0.5)

    def relative(self, log_odds: Floats) -> Floats:
        """The log odds against the likeliest class, in place. A row without finite log odds raises an error."""
        top = log_odds.max(axis=0)
        if not np.isfinite(top).all():
            row = self.span.start + int(np.isfinite(top).all(axis=-1).argmin())
            raise InputError(
                f"The density of {self.table.row(row)} overflows: it lies too far from every class to be scored. "
                "Check its values and their units."
            )
        log_odds -= top
        return log_odds

    def _odds(self, predictive: str) -> tuple[Floats, Floats]:
        """Each draw's unnormalised class probabilities, and the reciprocal (rows, draws) of their sum."""
        if predictive not in self._odds_by_predictive:
            relative = self.relative(self.log_odds(predictive))
            odds = np.exp(relative, out=relative)
            self._odds_by_predictive[predictive] = odds, 1 / odds.sum(axis=0)
        return self._odds_by_predictive[predictive]

    def _normalised(self, log_odds: Floats) -> Floats:
        relative = self.relative(log_odds)
        return relative - np.log(np.exp(relative).sum(axis=0))

    # The stated model's densities, whatever the log odds

    def log_density(self, density: Density, data: Any) -> Floats:
        """One block's log p(x | y, θ) under the predictor's draws, without the factors that are zero."""
        return density.log_density(data)[..., :: -(-density.draws // self.shape[2])]

    def log_joint(self) -> Floats:
        """log p(x, k | θ) = log p(k) + Σ log p(x | k, θ) over the blocks, as a new array."""
        densities = (self.log_density(*block) for block in self.blocks)
        joint = next(densities) if self.blocks else np.zeros(self.shape)
        for density in densities:
            joint += density
        joint += np.log(self.predictor.class_weight)[:, None, :]
        if self.zeros is not None:  # As smoothing vanishes, the classes with the fewest zeros win.
            zeros = self._zeros_of_weighted_classes
            joint[zeros > zeros.min(axis=0) * (1 + 1e-6)] = -np.inf  # Fractional counts carry rounding.
        return joint

    def log_predictive_density(self) -> Floats:
        """(K, rows): log p(x | y, training rows)."""
        density = self._predictive_density
        return density if self.zeros is None else np.where(self.zeros > 0, -np.inf, density)

    @cached_property
    def zeros(self) -> Floats | None:
        """(K, rows): how many factors of the likelihood are exactly zero; ``None`` if there can be none."""
        counts = [density.zeros(data) for density, data in self.blocks]
        possible = [count for count in counts if count is not None]
        return np.sum(possible, axis=0) if possible else None

    @property
    def ruled_out(self) -> int:
        """The number of rows to which every class gives probability zero."""
        return 0 if self.zeros is None else int(np.sum(self._zeros_of_weighted_classes.min(axis=0) > 0))

    @property
    def _zeros_of_weighted_classes(self) -> Floats:
        assert self.zeros is not None
        return np.where(self.predictor.class_weight[:, :1] > 0, self.zeros, np.inf)

    @cached_property
    def _predictive_densities(self) -> list["PredictiveDensity"]:
        densities = self.predictor.integrated or self.predictor.densities
        return [PredictiveDensity(density, data) for density, (_, data) in zip(densities, self.blocks, strict=True)]

    @property
    def _predictive_density(self) -> Floats:
        """(K, rows). The blocks' parameters are independent under the posterior, so their log predictives add."""
        return sum((block.whole for block in self._predictive_densities), np.zeros(self.shape[:2]))

    def _with_class_weights(self, log_density: Floats) -> Floats:
        return log_density + np.log(self.predictor.weights("joint"))[:, None, None]


class PredictiveDensity:
    """One block's log p(x | y, training rows): ``whole`` (K, rows), the logarithm of a mean over draws."""

    def __init__(self, density: Any, data: Any) -> None:
        values = density.log_predictive(data)
        self._top = np.nan_to_num(values.max(axis=-1, keepdims=True), neginf=0.0)
        self._relative = np.exp(values - self._top)
        self.whole = self._top[..., 0] + np.log(self._relative.mean(axis=-1))

    def without_batches(self) -> Floats:
        """(K, rows, batches): the same without each batch of draws, for its Monte Carlo error."""
        if self._relative.shape[-1] < BATCHES:
            return np.broadcast_to(self.whole[..., None], (*self.whole.shape, BATCHES))
        others = _batch_means(self._relative) @ (1 - np.eye(BATCHES)) / (BATCHES - 1)
        return self._top + np.log(np.maximum(others, np.finfo(float).tiny))


def _batch_means(values: Floats) -> Floats:
    draws = values.shape[-1]
    edges = np.linspace(0, draws, min(BATCHES, draws) + 1).astype(int)
    return np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges)


def centred(logits: Floats, target: Floats) -> Floats:
    """Draws of probabilities (K, rows, S) whose mean is ``target`` (K, rows).

    Each row's ``logits`` are shifted by one constant for each class. Their largest over the classes must be 0, and they
    are overwritten with the result.
    """
    odds = np.exp(np.maximum(logits, _FLOOR, out=logits), out=logits)
    by_row = odds.swapaxes(0, 1)
    goal = np.log(np.maximum(target.T, np.exp(_FLOOR)))
    factor = np.exp(_shift(by_row, goal)) * (target.T > 0)
    odds *= _reciprocal(by_row, factor)
    odds *= factor.T[..., None]
    return odds


def _shift(odds: Floats, goal: Floats) -> Floats:
    """The shifts (rows, K) that give ``odds`` (rows, K, S) the log mean ``goal``, by Newton's method.

    Each row's step is bounded, and the bound halves when the step overshoots.
    """
    rows, classes, draws = odds.shape
    shift = np.zeros((rows, classes))
    reach, last = np.full(rows, 8.0), np.zeros((rows, classes))
    jacobian = np.empty((rows, classes, classes))
    active, is_near = np.arange(rows), np.zeros(rows, dtype=bool)
    for _ in range(_STEPS):
        factor = np.exp(shift[active])
        reciprocal = _reciprocal(odds, factor)
        log_mean = shift[active] + np.log(np.vecdot(odds, reciprocal[:, None]) / draws)
        error = goal[active] - log_mean
        size = np.abs(error).max(axis=1, initial=0)
        if not (unsettled := size > _TOLERANCE).any():
            break
        if (stale := unsettled & ~is_near[active]).any():
            some = slice(None) if stale.all() else stale
            jacobian[active[some]] = _jacobian(odds[some] * reciprocal[some, None], factor[some])
        is_near[active] = size < _NEAR

        moving = active[unsettled]
        step = np.linalg.solve(jacobian[moving], error[unsettled, :, None])[..., 0]
        reach[moving] *= np.where(np.vecdot(step, last[moving]) < 0, 0.5, 1.2)
        last[moving] = step = step * np.minimum(1, reach[moving] / np.abs(step).max(axis=1))[:, None]
        moved = shift[moving] + step
        shift[moving] = np.maximum(moved - moved.max(axis=1, keepdims=True), 2 * _FLOOR)
        if 2 * len(moving) <= len(active):  # Dropping settled rows copies the rest, so it waits until half are settled.
            active, odds = moving, odds[unsettled]
    return shift


def _reciprocal(odds: Floats, factor: Floats) -> Floats:
    """(rows, S): 1 / Σₖ ``factor``ₖ · ``odds``ₖ."""
    return 1 / (factor[:, None] @ odds)[:, 0]


def _jacobian(relative: Floats, factor: Floats) -> Floats:
    """The derivative of the log means by the shifts. The probabilities are ``relative`` (rows, K, S) × ``factor``.

    Shifting all classes alike changes nothing, so a term is added that makes the matrix invertible.
    """
    total = relative.sum(axis=-1)
    few = factor.shape[1] < 8  # BLAS is slow at very small matrix products.
    products = np.vecdot(relative[:, None], relative[:, :, None]) if few else relative @ relative.mT
    together = products / total[..., None] - total[:, None] / relative.shape[-1]
    return np.eye(factor.shape[1]) * (1 + 1e-9) - together * factor[:, None]
