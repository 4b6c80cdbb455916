"""Which rows to label next: those whose labels would most lower the variance of all the rows' probabilities.

The draws of the probabilities are taken as jointly normal, and a label as an observation of its row's probabilities,
with the noise of a single trial. The best row is chosen, the draws are conditioned on it, and so on. Under that
approximation the new variance does not depend on which label is seen, so a whole batch can be chosen at once.
"""

import numpy as np
import pandas as pd

from bayesnb.core.arrays import Floats, ratio
from bayesnb.core.errors import InputError, advise, require_count
from bayesnb.core.limits import require_memory
from bayesnb.core.table import Table
from bayesnb.model.fitted import FittedModel
from bayesnb.model.novel_rows import tail_probability

MOST_CHOSEN = 500  # Each takes up to a tenth of a second.
_MOST_ROWS, _MOST_CELLS = 5_000, 20_000  # Rows, and rows times classes. A random sample of so many stands for them all.
_DRAWS = 250  # A correlation between two rows is then known to about 0.06.
_NOISE = 0.02  # Added to each probability's variance, so that a class that is all but ruled out counts for little.
_NOVEL = 0.01  # A row with a lower tail probability is an outlier, whose label says little of the others.
_LAST = 1e-9  # The factor on an outlier's gain, by which it comes after every other row but a copy.


def next_labels(model: FittedModel, table: Table, count: int) -> pd.DataFrame:
    require_count("count", count, 1)
    if count > MOST_CHOSEN:
        raise InputError(
            f"count is {count:,}, and the limit is {MOST_CHOSEN}. Label so many, fit again, and ask for more."
        )
    if not len(table):
        raise InputError("X has no rows (0 samples). Pass the rows that could be labelled.")
    most = max(min(_MOST_ROWS, _MOST_CELLS // len(model.classes)), 2 * count)
    table = table.sample(most)
    require_memory(4 * len(table) * len(model.classes) * _DRAWS, f"Choosing {count} rows", "Ask for fewer at a time.")
    draws = model.predictor().thinned(_DRAWS).draw_probabilities(table)
    chosen, gains = _chosen(draws, np.where(tail_probability(model, table) < _NOVEL, _LAST, 1.0), count)
    advise("Chosen rows are no fair sample, so scores that are cross-validated on them mislead. Assess on random rows.")
    return pd.DataFrame({"gain": gains}, table.index[chosen])


def _chosen(draws: Floats, merit: Floats, count: int) -> tuple[list[int], list[float]]:
    """The rows, and the share of the total variance that each removes, from the ``draws`` (rows, K, S).

    A row is chosen by its gain times its ``merit``, and times one less its largest squared correlation with a row that
    was chosen before. So no near copy is taken, and noisy labels do not draw the whole batch to one boundary.
    """
    mean = draws.mean(axis=-1, keepdims=True)
    z = np.ascontiguousarray(
        (draws - mean) / np.sqrt((mean + _NOISE) * draws.shape[-1])
    )  # In units of a label's noise.
    flat, unit, total = z.reshape(-1, z.shape[-1]), z.reshape(len(z), -1), np.sum(z**2)
    unit, unlike = ratio(unit, np.linalg.norm(unit, axis=1, keepdims=True)), np.ones(len(z))
    chosen: list[int] = []
    gains = []
    for _ in range(min(count, len(z))):
        gain = np.vecdot(flat @ (flat.T @ flat), flat).reshape(len(z), -1).sum(axis=1) / (1 + np.sum(z**2, axis=(1, 2)))
        worth = gain * merit * unlike
        worth[chosen] = -np.inf
        chosen.append(best := int(worth.argmax()))
        gains.append(float(ratio(gain[best], total)))
        unlike = np.minimum(unlike, 1 - (unit @ unit[best]) ** 2)
        _, size, along = np.linalg.svd(z[best], full_matrices=False)
        flat -= flat @ along.T * (1 - (1 + size**2) ** -0.5) @ along  # This changes z too, of which it is a view.
    return chosen, gains
