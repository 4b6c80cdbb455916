"""The one prediction path: log p(x, y | θ) for every row, class and draw, a block of rows at a time.

A plug-in fit goes through it as a posterior with one draw. Arrays here are (K classes, rows, S draws).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from bayesnb.core.arrays import Floats, Integers, Mask, log_mean_exp, spans
from bayesnb.core.errors import InputError, warn
from bayesnb.core.table import Table
from bayesnb.core.threads import cached_property, in_parallel
from bayesnb.families.interface import Density, Evidence

Result = TypeVar("Result")

_BLOCK = 1 << 20  # Numbers in a block of scores. With fewer, threads spend their time passing Python's lock around.
_IN_FLIGHT = 1 << 24  # Numbers in all the blocks that threads work on at once.
BATCHES = 20  # Runs of consecutive draws, long enough to be nearly independent, for Monte Carlo errors.


@dataclass(frozen=True)
class Predictor:
    """Class weights (K, S) and one density for each block of columns.

    ``integrated`` holds the densities that the joint predictive averages: for each block the
    same, or one with some parameters integrated out exactly, whose average varies less.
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
        """Of at most ``most`` draws, evenly spaced, for work that takes very many predictions."""
        step = -(-self.draws // most)
        densities = tuple(density.thinned(most) for density in self.densities)
        return replace(
            self, class_weight=self.class_weight[:, ::step], densities=densities, thinned_to=-(-self.draws // step)
        )

    def ignoring_gaps(self) -> Self:
        """Blind to which cells are gaps, as the stated model always is."""
        return self

    def _encode(self, table: Table) -> list[Any]:
        return [density.encode(table) for density in self.densities]

    def _scores(self, data: list[Any], table: Table, span: slice) -> "Scores":
        return Scores(self, data, table, span)

    def map(self, table: Table, work: Callable[["Scores"], Result]) -> list[Result]:
        """``work`` on the scores of each block of rows, so that memory does not grow with rows × draws."""
        encoded = self._encode(table)
        per_row = len(self.class_weight) * self.draws
        dense_width = sum(data.shape[1] for data in encoded if isinstance(data, np.ndarray))
        rows = max(_BLOCK // max(per_row, 3 * dense_width), 1, *(d.shared_work for d in self.densities))
        rows = max(1, min(rows, _IN_FLIGHT // 4 // per_row))

        def on_block(span: slice) -> tuple[Result, int]:
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # Scores checks its results.
                scores = self._scores([data[span] for data in encoded], table, span)
                return work(scores), int(scores.ruled_out.sum())

        pieces = spans(len(table), rows) or [slice(0, 0)]
        # A first row, alone, builds each density's cached tables, so that threads do not build them twice.
        first = [on_block(slice(0, 1))] if len(pieces) > 1 else []
        pieces[0] = slice(len(first), pieces[0].stop)
        results = first + in_parallel(on_block, pieces, most=_IN_FLIGHT // (rows * per_row))
        if ruled_out := sum(count for _, count in results):
            warn(
                f"Every class rules out {ruled_out:,} of the rows, by giving probability zero to something in them. "
                "Their probabilities are the limit of vanishing smoothing. Set smoothing above 0 to avoid this."
            )
        return [result for result, _ in results]

    def stack(self, table: Table, work: Callable[["Scores"], Floats]) -> Floats:
        """The blocks' (K, rows, …) results as one (rows, K, …) array."""
        return np.concatenate(self.map(table, lambda scores: work(scores).swapaxes(0, 1).copy()))


class Scores:
    """One block of rows under one predictor. Each quantity is computed when first asked for."""

    def __init__(self, predictor: Predictor, data: list[Any], table: Table, span: slice) -> None:
        self.predictor, self.table, self.span = predictor, table, span
        self.blocks = list(zip(predictor.densities, data, strict=True))
        self.shape = (len(predictor.class_weight), span.stop - span.start, predictor.draws)

    @cached_property
    def zeros(self) -> Floats | None:
        """(K, rows): how many factors of the likelihood are exactly zero."""
        counts = [zeros for density, data in self.blocks if (zeros := density.zeros(data)) is not None]
        return np.sum(counts, axis=0) if counts else None

    @cached_property
    def _excluded(self) -> tuple[Mask | None, Mask]:
        """Which classes are out, and for which rows all are. As smoothing vanishes, the fewest zeros win."""
        if self.zeros is None:
            return None, np.zeros(self.shape[1], dtype=bool)
        zeros = np.where(self.predictor.class_weight[:, :1] > 0, self.zeros, np.inf)
        fewest = zeros.min(axis=0)
        return zeros > fewest * (1 + 1e-6), fewest > 0

    @property
    def ruled_out(self) -> Mask:
        return self._excluded[1]

    def _log_density(self, density: Density, data: Any) -> Floats:
        return density.log_density(data)[..., :: -(-density.draws // self.shape[2])]

    def log_likelihood(self) -> Floats:
        """log p(x | y, θ), as a new array, without the factors that are zero."""
        if not self.blocks:
            return np.zeros(self.shape)
        total, *others = (self._log_density(*block) for block in self.blocks)
        for other in others:
            total += other
        return total

    def log_joint(self) -> Floats:
        """log p(x, y | θ), as a new array."""
        joint = self.log_likelihood()
        joint += np.log(self.predictor.class_weight)[:, None, :]
        if (excluded := self._excluded[0]) is not None:
            joint[excluded] = -np.inf
        return joint

    def _relative(self, joint: Floats) -> Floats:
        """Each score less the largest among the classes, in place."""
        top = joint.max(axis=0)
        if not np.isfinite(top.sum()) and (wrong := ~np.isfinite(top).all(axis=-1)).any():
            raise InputError(
                f"The density of {self.table.row(self.span.start + int(wrong.argmax()))} overflows: it lies too far "
                "from every class to be scored. Check its values and their units."
            )
        joint -= top
        return joint

    @cached_property
    def _odds(self) -> tuple[Floats, Floats]:
        """Each draw's unnormalised class probabilities, and the reciprocal (rows, S) of their sum."""
        odds, total = self._odds_of_one_block() or self._odds_from_logs()
        return odds, np.reciprocal(total, out=total)

    def _odds_of_one_block(self) -> tuple[Floats, Floats] | None:
        if len(self.blocks) != 1 or not self.predictor.class_weight[0].all():
            return None
        ((density, data),) = self.blocks
        return density.odds(data, np.log(self.predictor.class_weight))

    def _odds_from_logs(self) -> tuple[Floats, Floats]:
        relative = self._relative(self.log_joint())
        odds = np.exp(relative, out=relative)
        return odds, odds.sum(axis=0)

    @cached_property
    def draw_probabilities(self) -> Floats:
        """p(y | x, θ)."""
        return self._odds[0] * self._odds[1]

    def probability(self, predictive: str) -> Floats:
        """(K, rows): the mean of p(y | x, θ), or the normalised mean of p(x, y | θ)."""
        if predictive == "joint":
            return np.exp(self.log_probability(predictive))
        odds, reciprocal = self._odds
        return odds[..., 0] * reciprocal[:, 0] if self.shape[2] == 1 else np.vecdot(odds, reciprocal) / odds.shape[2]

    def log_probability(self, predictive: str) -> Floats:
        """(K, rows), accurate also where the probability itself underflows."""
        if predictive == "joint":
            return self._bayes_rule(self._predictive_density[0][..., None])[..., 0]
        if self.shape[2] > 1 and np.all((probability := self.probability(predictive)) > 1e-190):
            return np.log(probability)
        return log_mean_exp(self._normalised(self.log_joint()))

    def _normalised(self, joint: Floats) -> Floats:
        relative = self._relative(joint)
        return relative - np.log(np.exp(relative).sum(axis=0))

    def _bayes_rule(self, log_density: Floats) -> Floats:
        return self._normalised(log_density + np.log(self.predictor.weights("joint"))[:, None, None])

    @cached_property
    def _predictive_density(self) -> tuple[Floats, Floats]:
        """log p(x | y, training rows) (K, rows), and the same without each batch of draws (K, rows, batches).

        Blocks are independent under the posterior, so the mean of their product is the product of their means.
        """
        predictor = self.predictor
        whole, without = np.zeros(self.shape[:2]), np.zeros((*self.shape[:2], BATCHES))
        densities = predictor.integrated or predictor.densities
        for density, (_, data) in zip(densities, self.blocks, strict=True):
            own = predictive_density(density, data)
            whole += own[0]
            without += own[1]
        return whole, without

    def log_predictive_density(self) -> Floats:
        """(K, rows): log p(x | y, training rows)."""
        density = self._predictive_density[0]
        return density if self.zeros is None else np.where(self.zeros > 0, -np.inf, density)

    def monte_carlo_error(self, predictive: str) -> Floats:
        """(K, rows): the standard error of ``probability``, by batch means or, for a ratio, the jackknife."""
        if predictive == "joint":
            return self._jackknife(self._predictive_density[1] + np.log(self.predictor.weights("joint"))[:, None, None])
        odds, reciprocal = self._odds
        batches = _batch_means(odds * reciprocal)
        return batches.std(axis=-1) / np.sqrt(max(batches.shape[-1] - 1, 1))

    def _jackknife(self, logits: Floats) -> Floats:
        """The standard error of probabilities, from their logits (K, rows, batches) without each batch of draws."""
        return np.minimum(np.exp(self._normalised(logits)).std(axis=-1) * np.sqrt(BATCHES - 1), 0.5)

    def evidence(self, first: Integers, second: Integers) -> list[Evidence]:
        """Each block's log likelihood ratios between each row's two classes."""
        return [density.evidence(data, first, second) for density, data in self.blocks]


def predictive_density(density: Any, data: Any) -> tuple[Floats, Floats]:
    """One block's log p(x | y, training rows) (K, rows), and the same without each batch of draws."""
    values = density.log_predictive(data)
    if values.shape[-1] < BATCHES:
        mean = log_mean_exp(values)
        return mean, np.broadcast_to(mean[..., None], (*mean.shape, BATCHES))
    top = np.nan_to_num(values.max(axis=-1, keepdims=True), neginf=0.0)
    values -= top
    relative = np.exp(values, out=values)
    others = _batch_means(relative) @ (1 - np.eye(BATCHES)) / (BATCHES - 1)
    return top[..., 0] + np.log(relative.mean(axis=-1)), top + np.log(np.maximum(others, np.finfo(float).tiny))


def _batch_means(values: Floats) -> Floats:
    draws = values.shape[-1]
    edges = np.linspace(0, draws, min(BATCHES, draws) + 1).astype(int)
    return np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges)
