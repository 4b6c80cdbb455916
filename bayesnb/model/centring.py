"""Shift each row's draws, by one log odds a class, so that their probabilities have a given mean."""

import numpy as np

from bayesnb.core.arrays import Floats

_FLOOR = -250.0  # Of a logarithm here. A smaller probability is as good as zero.
_TOLERANCE = 1e-10  # Of the log mean.
_STEPS = 60
_NEAR = 1e-3  # Within this error a Jacobian still holds, and need not be found again.


def centred(logits: Floats, target: Floats) -> Floats:
    """Probabilities (K, rows, S) from ``logits``, whose largest over classes is 0, with the mean ``target`` (K, rows).
    They take the place of the logits."""
    odds = np.exp(np.maximum(logits, _FLOOR, out=logits), out=logits)
    by_row = odds.swapaxes(0, 1)
    goal = np.log(np.maximum(target.T, np.exp(_FLOOR)))
    factor = np.exp(_shift(by_row, goal)) * (target.T > 0)
    odds *= _reciprocal(by_row, factor)
    odds *= factor.T[..., None]
    return odds


def _shift(odds: Floats, goal: Floats) -> Floats:
    """(rows, K), for ``odds`` (rows, K, S), by Newton's method on the log means.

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
        if 2 * len(moving) <= len(active):  # Until then, to copy the others costs more than to carry these along.
            active, odds = moving, odds[unsettled]
    return shift


def _reciprocal(odds: Floats, factor: Floats) -> Floats:
    """(rows, S): of the sum over classes of the odds, each times its ``factor``."""
    return 1 / (factor[:, None] @ odds)[:, 0]


def _jacobian(relative: Floats, factor: Floats) -> Floats:
    """Of the log means in the shift, where the probabilities are ``relative`` (rows, K, S) times ``factor``.

    It is singular along a shift of all classes alike, which the last term pins down.
    """
    total = relative.sum(axis=-1)
    few = factor.shape[1] < 8  # BLAS takes three times as long over so thin a product.
    products = np.vecdot(relative[:, None], relative[:, :, None]) if few else relative @ relative.mT
    together = products / total[..., None] - total[:, None] / relative.shape[-1]
    return np.eye(factor.shape[1]) * (1 + 1e-9) - together * factor[:, None]
