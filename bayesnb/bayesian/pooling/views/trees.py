"""A view of extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for interactions among columns of any kind.

A forest estimates p(k | x), so its evidence is log p(k | x) − log p(k). scikit-learn grows the trees, and they are kept
as arrays. They are saved in model files, so they see a number only as its cell in a fixed grid of normal scores, and
every threshold is an edge of that grid. Each leaf holds several individuals.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, View, among_entries
from bayesnb.core.arrays import Floats, Integers, Mask, spans, totals
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS, Individuals, count_of, counts_by
from bayesnb.core.records import saved

_TREES, _TREES_OF_FOLD = 100, 30  # Each fold grows fewer, to save time.
_MOST_LEAVES = 256  # This bounds a file's size and the cost of predicting a row, however many the training rows.
_MOST_VALUES = 4_096  # A bound on leaves times classes in one tree, for the same reason.
_FEWEST_LEAVES = 16  # If the classes are so many that fewer are allowed, trees would be slow and of little use.
_MOST_ENTRIES = 100  # Every entry is tried at every split, which finds rules better than a random subset does.
_SMOOTHING = 0.02  # The weight of p(k) in p(k | x), so that a pure leaf does not rule the other classes out.
_PATHS = 1 << 19  # So many paths from root to leaf are followed at a time, to bound memory.


@saved("TreesView")
@dataclass(frozen=True)
class Trees(View):
    """A forest, with the nodes of all its trees in one list."""

    share: ClassVar[float] = 3.0  # Its log odds are smaller than the other views', and so need more weight.
    description: ClassVar[str] = f"{_TREES} extremely randomised trees, with {FEWEST_INDIVIDUALS} or more in a leaf"

    used: Integers  # (d,)
    roots: Integers  # (trees,)
    entry: Integers  # (nodes,): which of the used entries it splits on; negative in a leaf.
    threshold: NDArray[np.float32]  # (nodes,)
    children: Integers  # (nodes, 2): for an entry up to the threshold, and above it.
    weight: NDArray[np.float32]  # (nodes, K): the weight of its training rows in each class.
    smoothing: float = 0.05  # That of format 4, whose leaves were smaller.

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        used = np.flatnonzero(rows.coding.plain)
        most_leaves = min(_MOST_VALUES // rows.classes, _MOST_LEAVES)
        if not len(used) or not len(rows.codes) or most_leaves < _FEWEST_LEAVES:
            return None
        if len(used) > _MOST_ENTRIES:
            used = used[np.sort(ClassMoments.of(rows.entries[:, used], rows).most_relevant(_MOST_ENTRIES))]
        x, is_score = np.asfortranarray(np.nan_to_num(rows.entries[:, used]), np.float32), rows.coding.factor[used] < 0
        cells = max(count_of(rows.individual) // FEWEST_INDIVIDUALS, 2)
        grid = ndtri(np.arange(1, 2 * cells) / (2 * cells)).astype(np.float32)  # Each cell is equally likely.
        middles, edges = grid[::2], grid[1::2]
        x[:, is_score] = middles[np.searchsorted(edges, x[:, is_score])]
        indicators = np.eye(rows.classes)[rows.codes]  # Their squared error is Gini's impurity.
        grower = ExtraTreeRegressor(
            min_samples_leaf=FEWEST_INDIVIDUALS,
            max_features=None,
            max_leaf_nodes=most_leaves,
            random_state=np.random.RandomState(0),
        )
        with config_context(skip_parameter_validation=True):  # The checks would cost more than a small tree does.
            count = _TREES_OF_FOLD if rows.fold else _TREES
            trees = [grower.fit(x, indicators, rows.weight, check_input=False).tree_ for _ in range(count)]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = [root + np.c_[t.children_left, t.children_right] for root, t in zip(roots, trees, strict=True)]
        weight = [tree.value[..., 0] * tree.weighted_n_node_samples[:, None] for tree in trees]
        entry = np.concatenate([tree.feature for tree in trees]).astype(np.int16)
        threshold = np.concatenate([tree.threshold for tree in trees])
        on_score = (entry >= 0) & is_score[np.maximum(entry, 0)]
        threshold[on_score] = edges[np.searchsorted(middles, threshold[on_score], "right") - 1]
        forest = cls(
            used=used,
            roots=roots,
            entry=entry,
            threshold=threshold.astype(np.float32),
            children=np.concatenate(children).astype(np.int32),
            weight=np.concatenate(weight).astype(np.float32),
            smoothing=_SMOOTHING,
        )
        return forest if count_of(rows.individual) == len(x) else forest._pruned(x, rows.individual)

    def _pruned(self, x: Any, individual: Individuals) -> Self:
        """The forest without each split that leaves too few individuals on one side, and without all below it."""
        holders, kept = np.zeros(len(self.entry)), np.zeros(len(self.entry), dtype=bool)
        kept[self.roots] = True
        splits = np.zeros_like(kept)
        for row, node, child, _ in self._descent(x):
            holders += counts_by(child, individual[row], len(holders))
            splits[node] = kept[node] & (holders[self.children[node]].min(axis=1) >= FEWEST_INDIVIDUALS)
            kept[child] = splits[node]
        position = np.cumsum(kept, dtype=np.int32) - 1
        return replace(
            self,
            roots=position[self.roots].astype(np.int64),
            entry=np.where(splits, self.entry, -1)[kept],
            threshold=np.where(splits, self.threshold, 0)[kept],
            children=np.where(splits[:, None], position[self.children], -1)[kept],
            weight=self.weight[kept],
        )

    @cached_property
    def _shares(self) -> Floats:
        """(nodes, K): p(k) among each node's training rows."""
        weight = self.weight.astype(np.float64)
        return weight / weight.sum(axis=1, keepdims=True)

    @cached_property
    def _changes(self) -> Floats:
        """(nodes, K): the difference between each node's class shares and those of all the rows."""
        return self._shares - self._shares[0]

    @cached_property
    def _sends_gaps_right(self) -> Mask:
        """(nodes,): each node sends all gaps to one child, drawn with probability proportional to its training rows."""
        total = self.weight.sum(axis=1)
        return np.random.RandomState(0).random_sample(len(total)) * total < total[self.children[:, 1]]

    def _descent(self, x: Floats) -> Iterator[tuple[Integers, Integers, Integers, Mask]]:
        """Follow every row down every tree, one level at a time.

        For the paths that have not ended, yield the row, the node, the next node, and whether the split was on a gap.
        """
        row = np.repeat(np.arange(len(x)), len(self.roots))
        node = np.tile(self.roots, len(x))
        cells, children = x.ravel(), self.children.ravel().astype(np.intp)  # Flat arrays are the quickest to index.
        while (splits := self.entry[node] >= 0).any():
            row, node = row[splits], node[splits]
            value = cells[row * x.shape[1] + self.entry[node]]
            at_gap, right = np.isnan(value), value > self.threshold[node]
            right[at_gap] = self._sends_gaps_right[node[at_gap]]
            child = children[2 * node + right]
            yield row, node, child, at_gap
            node = child

    def _gain(self, x: Floats) -> Floats:
        """(rows, K): p(k | x) − p(k), as the sum of the changes in class shares at the splits on a row's paths.

        A split on a gap changes nothing in expectation, so it is left out, which marginalises the gap. The sum over a
        whole path telescopes, so only its leaf and its splits on gaps need to be visited.
        """
        rows, nodes, signs = [], [], []
        for row, node, child, at_gap in self._descent(x):
            ends = self.entry[child] < 0
            rows += [row[ends], row[at_gap], row[at_gap]]
            nodes += [child[ends], node[at_gap], child[at_gap]]
            signs += [np.ones(ends.sum()), np.ones(at_gap.sum()), -np.ones(at_gap.sum())]
        if not rows:
            return np.zeros((len(x), self.weight.shape[1]))
        cells = np.concatenate(rows), np.concatenate(nodes)
        counts = sparse.coo_array((np.concatenate(signs), cells), (len(x), len(self.weight)))
        return counts @ self._changes / len(self.roots)

    def _read(self, rows: CodedRows) -> Floats:
        return rows.coding.blanks_filled(rows.entries)[:, self.used]

    def log_density(self, rows: CodedRows) -> Floats:
        x, overall = self._read(rows), self._shares[0]
        gain = np.zeros((len(x), len(overall)))
        for span in spans(len(x), _PATHS // len(self.roots)):
            gain[span] = self._gain(x[span])
        probability = np.maximum(overall + gain, 0)
        odds = np.divide(probability, overall, out=np.ones_like(gain), where=overall > 0)
        return np.log((1 - self.smoothing) * odds + self.smoothing).T

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """The change in the two classes' log odds at each split, added up for each entry (Saabas, 2014)."""
        x = self._read(rows)
        log_shares = np.log((1 - self.smoothing) * self._shares + self.smoothing * self._shares[0] + 1e-300)
        terms = np.zeros(x.size)
        for row, node, child, at_gap in self._descent(x):
            a, b = first[row], second[row]
            change = log_shares[child, a] - log_shares[node, a] - log_shares[child, b] + log_shares[node, b]
            terms += totals(row * x.shape[1] + self.entry[node], change * ~at_gap, x.size)
        return among_entries(terms.reshape(x.shape) / len(self.roots), self.used, rows)
