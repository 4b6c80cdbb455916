"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for rules among columns of any kind.

A forest estimates p(k | x), so its evidence is log p(k | x) − log p(k). scikit-learn grows the trees, and they are kept
as arrays. A threshold is drawn at random between two rows' values, and so is no row's own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from bayesnb.bayesian.pooling.views.interface import ClassMoments, CodedRows, TrainingRows, View, among_entries
from bayesnb.core.arrays import Floats, Integers, Mask, spans, totals
from bayesnb.core.records import saved

ROWS_IN_LEAF = 3  # At least. Fewer would overfit, and would say too much about one row.
_TREES, _TREES_OF_FOLD = 100, 30  # A fold's are fewer, since there are ten folds.
_MOST_LEAVES = 256  # Which bounds a file's size and a row's cost, however many the training rows.
_MOST_VALUES = 4_096  # In a tree: leaves times classes.
_FEWEST_LEAVES = 16  # With fewer, among so many classes, trees would take most of a fit's time and say little.
_MOST_ENTRIES = 100  # Every one is tried at every split, which suits rules better than a random few do.
_SMOOTHING = 0.05  # The share of p(k) in p(k | x), since a pure leaf does not rule the other classes out.
_PATHS = 1 << 19  # Followed at a time.


class _Step(NamedTuple):
    """Paths that go one level down. ``row`` is that of each path."""

    row: Integers
    node: Integers
    child: Integers
    blind: Mask  # Whether the node's entry is a gap.


@saved("TreesView")
@dataclass(frozen=True)
class Trees(View):
    """The nodes of all the trees, in one list."""

    share: ClassVar[float] = 3.0  # Its log odds are modest beside the other views', and need more weight.

    used: Integers  # (d,)
    roots: Integers  # (trees,)
    entry: Integers  # (nodes,): among the used ones; negative in a leaf.
    threshold: NDArray[np.float32]  # (nodes,)
    children: Integers  # (nodes, 2): for an entry up to the threshold, and above it.
    weight: NDArray[np.float32]  # (nodes, K): of the training rows in each class.

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self | None:
        used = np.flatnonzero(rows.coding.plain)
        most_leaves = min(_MOST_VALUES // rows.classes, _MOST_LEAVES)
        if not len(used) or not len(rows.codes) or most_leaves < _FEWEST_LEAVES:
            return None
        if len(used) > _MOST_ENTRIES:
            used = used[np.sort(ClassMoments.of(rows.entries[:, used], rows).most_relevant(_MOST_ENTRIES))]
        x = np.asfortranarray(np.nan_to_num(rows.entries[:, used]), dtype=np.float32)
        indicators = np.eye(rows.classes)[rows.codes]  # Their squared error is Gini's impurity.
        grower = ExtraTreeRegressor(
            min_samples_leaf=ROWS_IN_LEAF,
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
        return cls(
            used=used,
            roots=roots,
            entry=np.concatenate([tree.feature for tree in trees]).astype(np.int16),
            threshold=np.concatenate([tree.threshold for tree in trees]).astype(np.float32),
            children=np.concatenate(children).astype(np.int32),
            weight=np.concatenate(weight).astype(np.float32),
        )

    @cached_property
    def _shares(self) -> Floats:
        """(nodes, K): p(k) among each node's training rows."""
        weight = self.weight.astype(np.float64)
        return weight / weight.sum(axis=1, keepdims=True)

    @cached_property
    def _changes(self) -> Floats:
        """(nodes, K): from p(k) at the roots."""
        return self._shares - self._shares[0]

    @cached_property
    def _right_if_blind(self) -> Mask:
        """(nodes,): each node sends all its gaps one way, drawn in proportion to its training rows."""
        total = self.weight.sum(axis=1)
        return np.random.RandomState(0).random_sample(len(total)) * total < total[self.children[:, 1]]

    def _descent(self, x: Floats) -> Iterator[_Step]:
        row = np.repeat(np.arange(len(x)), len(self.roots))
        node = np.tile(self.roots, len(x))
        cells, children = x.ravel(), self.children.ravel().astype(np.intp)  # Flat arrays are the quickest to index.
        while (splits := self.entry[node] >= 0).any():
            row, node = row[splits], node[splits]
            value = cells[row * x.shape[1] + self.entry[node]]
            blind, right = np.isnan(value), value > self.threshold[node]
            right[blind] = self._right_if_blind[node[blind]]
            child = children[2 * node + right]
            yield _Step(row, node, child, blind)
            node = child

    def _gain(self, x: Floats) -> Floats:
        """(rows, K): p(k | x) − p(k), as the sum of what each split on a row's paths changed.

        A split on a gap changes nothing on average, so it is left out. That marginalises the gap over the forest. The
        other changes cancel along each stretch of a path, but for the nodes at its two ends.
        """
        rows, nodes, signs = [], [], []
        for row, node, child, blind in self._descent(x):
            ends = self.entry[child] < 0
            rows += [row[ends], row[blind], row[blind]]
            nodes += [child[ends], node[blind], child[blind]]
            signs += [np.ones(ends.sum()), np.ones(blind.sum()), -np.ones(blind.sum())]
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
        return np.log((1 - _SMOOTHING) * odds + _SMOOTHING).T

    def terms(self, rows: CodedRows, first: Integers, second: Integers) -> Floats:
        """What each split changed in the two classes' log odds, over the splits on each entry (Saabas, 2014)."""
        x = self._read(rows)
        log_shares = np.log((1 - _SMOOTHING) * self._shares + _SMOOTHING * self._shares[0] + 1e-300)
        terms = np.zeros(x.size)
        for row, node, child, blind in self._descent(x):
            a, b = first[row], second[row]
            change = log_shares[child, a] - log_shares[node, a] - log_shares[child, b] + log_shares[node, b]
            terms += totals(row * x.shape[1] + self.entry[node], change * ~blind, x.size)
        return among_entries(terms.reshape(x.shape) / len(self.roots), self.used, rows)
