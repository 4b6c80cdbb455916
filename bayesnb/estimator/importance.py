"""Which columns matter: each one's Shapley value in the model's log score.

    v(S) = mean over rows of log p(y | the columns S)        importance of j = mean over orders of v(S ∪ j) − v(S)

where S is the columns before j. A generative model marginalises the others exactly, so no impossible row is ever
scored. Two copies of a column each get half of its importance, although dropping either alone would cost nothing.

With many columns that is too slow. Each row's gain over the class weights is then split in proportion to the terms of
its explanation, and only the leading columns' total is divided among them by Shapley values.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, log_expit, ndtri

from bayesnb.core.arrays import Floats, Mask, positions, spans
from bayesnb.core.errors import InputError, silenced
from bayesnb.core.labels import label_codes
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.model.decisions import AVERAGING, CLASS_WEIGHTS, RECALIBRATION, log_odds_terms
from bayesnb.model.fitted import FittedModel
from bayesnb.model.predictor import Predictor, Scores

QUICK_DRAWS = 32  # A question takes hundreds of predictions for each row and averages over them, so few draws suffice.
_PLAYERS = 20  # Up to this many columns, all get Shapley values. The cost grows with the square of their number.
_LEADERS = 12  # In a wider table, this many get them.
_WIDEST = 1_000  # In a table wider than this, none does, since hiding nearly all its columns is slow.
_ORDERS = 12  # Random orders of the columns. Each is also reversed, which makes the split of pairwise overlaps exact.
_ROWS = 1_200  # The most rows that are used.
_FEWEST_SCORED = 144  # The fewest rows that are scored, twelve for each order. A smaller table's rows are repeated.
_REVEALED = 6_000  # The most rows × columns for Shapley values, which bounds their time.
_TERMS = 4_000_000  # The most terms of explanations, which bounds the time for a wide table.
_FLOOR = 1e-3  # Added to each probability, so that one confident mistake cannot outweigh all other rows.
_MASS = 0.9  # The probability of the intervals.


def importance(model: FittedModel, table: Table, y: Any = None) -> pd.DataFrame:
    """A row for each column, best first, in nats. Without labels, the model's own probabilities replace them."""
    if not len(table):
        raise InputError("X has no rows (0 samples). Pass the rows on which to measure importance.")
    codes = None if y is None else label_codes(y, len(table), model.classes)
    rows = np.random.default_rng(0).permutation(len(table) if codes is None else np.flatnonzero(codes >= 0))[:_ROWS]
    table, predictor, used = table.take(rows), model.predictor().thinned(QUICK_DRAWS), list(model.families)
    belief = predictor.probability(table)
    truth = belief if codes is None else np.eye(len(model.classes))[codes[rows]]

    with silenced():
        if len(used) <= _PLAYERS and table.container != "sparse":
            found = _shapley(predictor, table, truth, used)
        else:
            found = _of_many(model, predictor, table, truth)
    found = found.reindex(pd.Index(model.layout.names, dtype=object, name="feature"), fill_value=0.0)
    if model.predictive:
        reach = ndtri((1 + _MASS) / 2) * found["error"]
        found = found.assign(lower=found["importance"] - reach, upper=found["importance"] + reach)
    return found.drop(columns="error").sort_values("importance", ascending=False, kind="stable")


def hidden(table: Table, cells: Mask) -> Table:
    """The table with gaps in the given ``cells``. Unlike cells that were left blank, these are not evidence."""
    data = table.data
    masked = data.mask(cells) if isinstance(data, pd.DataFrame) else np.where(cells, np.nan, data)
    return Table(masked, table.names, table.container, cells if table.unasked is None else cells | table.unasked)


def _shapley(predictor: Predictor, table: Table, truth: Floats, players: list[Name]) -> pd.DataFrame:
    """The ``importance`` and standard ``error`` of each of the ``players``, with all other columns hidden."""
    rng, size = np.random.default_rng(0), len(players)
    position = positions(players, table.names)
    ranked = np.argsort(np.argsort([str(name) for name in players]))  # So that the table's order plays no part.
    scored = np.resize(np.arange(len(table)), max(len(table), _FEWEST_SCORED))
    scored, gains = scored[: max(_FEWEST_SCORED, _REVEALED // max(size, 1))], []
    for rows in np.array_split(scored, _ORDERS):
        turn = rng.permutation(size)[ranked]
        turns = np.stack([turn, size - 1 - turn])
        unseen = np.ones((2, size + 1, len(table.names)), dtype=bool)
        unseen[..., position] = turns[:, None, :] >= np.arange(size + 1)[:, None]
        copies = np.tile(rows, 2 * (size + 1))
        edited = hidden(table.take(copies), unseen.reshape(-1, len(table.names)).repeat(len(rows), axis=0))
        draws = predictor.draw_probabilities(edited)
        probability = np.concatenate([draws.mean(axis=-1, keepdims=True), draws], axis=-1)
        score = np.einsum("nk,nks->ns", truth[copies], np.log(_FLOOR + probability))
        steps = np.diff(score.reshape(2, size + 1, len(rows), -1), axis=1)
        gains.append((steps[0, turns[0]] + steps[1, turns[1]]) / 2)

    gain = np.concatenate(gains, axis=1)  # (players, rows, the mean of the draws and then each draw)
    by_order = np.stack([each[..., 0].mean(axis=1) for each in gains])
    # Each order has its own rows, so the variance among orders includes that among rows. But it is estimated from few
    # values, so the larger of the two is used.
    sampling = np.maximum(gain[..., 0].var(axis=1) / min(len(table), len(scored)), by_order.var(axis=0) / _ORDERS)
    variance = sampling + gain[..., 1:].mean(axis=1).var(axis=1)
    shares = {"importance": gain[..., 0].mean(axis=1), "error": np.sqrt(variance)}
    return pd.DataFrame(shares, pd.Index(players, dtype=object))


def _of_many(model: FittedModel, predictor: Predictor, table: Table, truth: Floats) -> pd.DataFrame:
    """The same for a wide table. A text always gets a Shapley value, since its terms are listed by word."""
    texts = [name for name, family in model.families.items() if FAMILIES[family].one_column]
    others = pd.Index([name for name in model.families if name not in set(texts)], dtype=object)
    shares = _split(predictor, table, truth, others)
    mean, square = shares.mean(axis=0), shares.power(2).mean(axis=0)
    error = np.sqrt(np.maximum(square - mean**2, 0) / shares.shape[0])
    found = pd.DataFrame({"importance": mean[:-1], "error": error[:-1]}, others)
    if table.container == "sparse" or (len(others) > _WIDEST and not texts):
        return found
    # Leaders are chosen by their terms' mean square, which is large even if a near copy took the column's mean share.
    leading = np.argsort(-square[:-1], kind="stable")[: _LEADERS * (len(others) <= _WIDEST)]
    leaders = _shapley(predictor, table, truth, [*others[leading], *texts])
    part, alone = mean[leading].sum() + mean[-1], leaders["importance"].sum()
    return pd.concat([found.drop(others[leading]), leaders * (part / alone if 0 < part < alone else 1)])


def _split(predictor: Predictor, table: Table, truth: Floats, columns: pd.Index) -> sparse.csr_array:
    """(rows, columns + 1): shares of each row's gain between its two likeliest classes. The last is for all words."""

    def shares(truth: Floats, scores: Scores) -> sparse.csr_array:
        first, second, (row, feature, value, _) = log_odds_terms(scores, "mean")
        rows, start = np.arange(len(first)), value[feature == CLASS_WEIGHTS].clip(-30, 30)
        own = ~pd.Series(feature).isin([CLASS_WEIGHTS, AVERAGING, RECALIBRATION]).to_numpy()
        row, value, truth = row[own], np.nan_to_num(value[own], posinf=-np.log(_FLOOR)), truth[scores.span]
        rate = _gain_per_nat(start, np.bincount(row, value, len(rows)), truth[rows, first], truth[rows, second])
        column = columns.get_indexer(feature[own]) % (len(columns) + 1)
        return sparse.csr_array((rate[row] * value, (row, column)), shape=(len(rows), len(columns) + 1))

    pieces = []
    for span in spans(len(table), _TERMS // 4 // max(len(columns), 1)):
        pieces += predictor.map(table.take(span), partial(shares, truth[span]))
        if sum(piece.nnz for piece in pieces) >= _TERMS:
            break
    return sparse.vstack(pieces, format="csr")


def _gain_per_nat(start: Floats, evidence: NDArray[Any], first: Floats, second: Floats) -> Floats:
    """The gain in expected log score for each nat of ``evidence`` that is added to the log odds ``start``.

    ``first`` and ``second`` are the probabilities that each of the two classes is the true one.
    """

    def score(odds: Floats) -> Floats:
        right, wrong = np.logaddexp(log_expit([odds, -odds]), np.log(_FLOOR))
        return first * right + second * wrong

    slight = np.abs(evidence) < 1e-6
    slope = first * expit(-start) - second * expit(start)
    return np.where(slight, slope, (score(start + evidence) - score(start)) / np.where(slight, 1, evidence))
