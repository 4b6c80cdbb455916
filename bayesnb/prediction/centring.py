"""Shift each row's draws, by one log odds a class, so that their probabilities have a given mean."""

import numpy as np

from bayesnb.core.arrays import Floats

_FLOOR = -250.0  # Of a logarithm here. A smaller probability is as good as zero.
_TOLERANCE = 1e-10  # Of the log mean.
_STEPS = 60


def centred(logits: Floats, target: Floats) -> Floats:
    """Probabilities (K, rows, S) from ``logits``, whose largest over classes is 0, with the mean ``target`` (K, rows).

    Newton's method, on log means. Each row's step is bounded, and the bound halves when the step overshoots.
    """
    odds = np.exp(np.maximum(logits, _FLOOR, out=logits), out=logits).swapaxes(0, 1)
    goal, (rows, classes, draws) = np.log(np.maximum(target.T, np.exp(_FLOOR))), odds.shape
    probability = odds / odds.sum(axis=1, keepdims=True)
    active, reach, last = np.arange(rows), np.full(rows, 8.0), np.zeros((rows, classes))
    current = probability
    for _ in range(_STEPS):
        mean = current.mean(axis=-1)
        error = goal[active] - np.log(mean)
        if not (unsettled := np.abs(error).max(axis=1, initial=0) > _TOLERANCE).all():
            probability[active[~unsettled]] = current[~unsettled]
            active, current, mean, error = active[unsettled], current[unsettled], mean[unsettled], error[unsettled]
        if not len(active):
            break
        # The Jacobian is singular along a shift of all classes alike, which the last term pins down.
        jacobian = np.eye(classes) * (1 + 1e-9) - current @ current.mT / draws / mean[..., None] + mean[:, None, :]
        step = np.linalg.solve(jacobian, error[..., None])[..., 0]
        reach[active] *= np.where(np.vecdot(step, last[active]) < 0, 0.5, 1.2)
        last[active] = step = step * np.minimum(1, reach[active] / np.abs(step).max(axis=1))[:, None]
        current *= np.exp(np.minimum(step, 200))[..., None]
        current /= current.sum(axis=1, keepdims=True)
        np.maximum(current, 1e-300, out=current)
    probability[active] = current
    return np.where(target[..., None] > 0, probability.swapaxes(0, 1), 0.0)
