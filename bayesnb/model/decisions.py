"""The tables of ``predict_table`` and ``explain``: what to predict, how sure that is, when to abstain, and why."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import entr

from bayesnb.core.arrays import Floats, Integers
from bayesnb.core.errors import InputError, listed
from bayesnb.core.labels import spelt
from bayesnb.families.interface import Evidence
from bayesnb.model.predictor import Scores

CLASS_WEIGHTS = "(class weights)"
AVERAGING = "(averaging over draws)"
RECALIBRATION = "(recalibration)"
_NO_AND_YES = (["0", "1"], ["false", "true"], ["no", "yes"], ["n", "y"])


def require_probability(name: str, value: Any, closed: bool = True) -> None:
    if not isinstance(value, Real) or not (0 <= float(value) <= 1 if closed else 0 < float(value) < 1):
        raise InputError(f"{name} must be a number between 0 and 1, not {value!r}.")


def cost_matrix(costs: Any, classes: NDArray[Any]) -> Floats | None:
    """The costs as a (true class, decision) array. A frame, or a dictionary of dictionaries, is matched by label."""
    if costs is None:
        return None
    if isinstance(costs, Mapping):
        costs = pd.DataFrame.from_dict(dict(costs), orient="index")
    if isinstance(costs, pd.DataFrame):
        costs = costs.reindex(index=classes, columns=classes)
    message = f"costs needs a finite number for each true class (rows) and decision (columns) of {listed(classes)}."
    try:
        matrix = np.asarray(costs, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(message) from None
    if matrix.shape != (len(classes), len(classes)) or not np.isfinite(matrix).all():
        raise InputError(message)
    return matrix


def event_of(classes: NDArray[Any], counts: Floats, positive: Any, cutoff: Any) -> int | None:
    """Of two classes, the position of the event, after checking its ``cutoff``.

    That is ``positive``, or the class that says yes. Otherwise it is the rarer by ``counts``, and in a tie the last.
    """
    if len(classes) != 2:
        for setting, value in (("positive", positive), ("cutoff", cutoff)):
            if value is not None:
                raise InputError(f"{setting} is for an event among two classes, but there are {len(classes)}. Omit it.")
        return None
    if cutoff is not None and not (isinstance(cutoff, Real) and 0 < float(cutoff) < 1):
        raise InputError(f"cutoff must be a risk between 0 and 1, such as 0.1 for 10%, not {cutoff!r}.")
    if positive is None:
        words = [spelt(label).lower() for label in classes]
        return words.index(max(words)) if sorted(words) in _NO_AND_YES else int(counts[1] <= counts[0])
    for k, label in enumerate(classes.tolist()):
        if positive == label or str(positive) == str(label):
            return k
    raise InputError(f"positive must be one of the classes {listed(classes)}, not {positive!r}.")


def called(probability: Floats, event: int | None, cutoff: float | None) -> Integers:
    """Each row's class, from (K, rows) probabilities: the event from a risk of ``cutoff``, or else the likeliest."""
    if event is None or cutoff is None:
        return probability.argmax(axis=0)
    return np.where(probability[event] >= cutoff, event, 1 - event)


def interval(scores: Scores, prob: float, predictive: str) -> Floats:
    """(K, rows, 2): each class's central interval, extended if need be to hold its probability."""
    return holding(
        quantiles(scores.draw_probabilities, [(1 - prob) / 2, (1 + prob) / 2]), scores.probability(predictive)
    )


def holding(ends: Floats, value: Floats) -> Floats:
    """The intervals (…, 2), extended to hold the ``value``. The mean of very skewed draws can lie beyond a quantile."""
    return np.stack([np.minimum(ends[..., 0], value), np.maximum(ends[..., -1], value)], axis=-1)


def quantiles(draws: Floats, levels: list[float]) -> Floats:
    """(…, levels): quantiles of the (…, S) ``draws``, at rising ``levels``.

    This equals ``np.quantile``, but partitions the draws at one place at a time, which NumPy does much faster.
    """
    draws = draws.copy()
    found, start = [], 0
    for position in np.multiply(levels, draws.shape[-1] - 1):
        place = int(position)
        draws[..., start:].partition(place - start)
        below, above = draws[..., place], draws[..., place + (position > place) :].min(axis=-1)
        found.append(below + (above - below) * (position % 1))
        start = place
    return np.stack(found, axis=-1)


class Policy(NamedTuple):
    """The arguments of ``predict_table``, once they are checked."""

    prob: float
    novelty: float
    threshold: float | None
    costs: Floats | None
    event: int | None
    cutoff: float | None
    order: list[int]


def decide(
    scores: Scores, classes: NDArray[Any], predictive: str | None, policy: Policy, tail: Floats
) -> dict[str, Any]:
    """The columns of ``predict_table`` for one block of rows; ``predictive`` is ``None`` for a plug-in fit."""
    prob, novelty, threshold, costs, event, cutoff, order = policy
    probability = scores.probability(predictive or "mean")
    choice = called(probability if costs is None else -costs.T @ probability, event, cutoff)
    names = _distinct_names(classes)
    table: dict[str, Any] = {"prediction": classes[choice]}
    table |= {f"probability_{name}": values for name, values in zip(names, probability, strict=True)}
    if costs is not None:
        table["expected_cost"] = np.sum(costs[:, choice] * probability, axis=0)

    if predictive:
        found = quantiles(scores.draw_probabilities, [(1 - prob) / 2, 0.5, (1 + prob) / 2])
        for name, median, (lower, upper) in zip(names, found[..., 1], holding(found, probability).mT, strict=True):
            table |= {f"median_{name}": median, f"lower_{name}": lower, f"upper_{name}": upper}
        total = entr(scores.probability("mean")).sum(axis=0)
        aleatoric = np.minimum(entr(scores.draw_probabilities).sum(axis=0).mean(axis=-1), total)
        table |= {"entropy": total, "aleatoric_entropy": aleatoric, "epistemic_entropy": total - aleatoric}
        table["monte_carlo_error"] = scores.monte_carlo_error(predictive).max(axis=0)

    if order:
        table |= _at_least(scores, names, probability, order, prob if predictive else None)
    unseen = [count for density, data in scores.blocks if (count := density.unseen(data)) is not None]
    if unseen:
        table["unseen"] = np.sum(unseen, axis=0)
    tail = tail[scores.span]
    novel = tail < novelty
    unsure = probability.max(axis=0) < (threshold or 0.0)
    reasons = ["", f"no class reaches probability {threshold}", "novel: unlike the rows of every class"]
    reason = np.array([*reasons, f"{reasons[2]}; {reasons[1]}"], dtype=object)[unsure + 2 * novel]
    return table | {"tail_probability": tail, "novel": novel, "abstain": novel | unsure, "reason": reason}


def _at_least(
    scores: Scores, names: list[str], probability: Floats, order: list[int], prob: float | None
) -> dict[str, Any]:
    """For each of the ordered classes, the chance of it or a higher one, and its interval if there is a ``prob``."""

    def from_the_top(each: Floats) -> Floats:
        total = each[order[::-1]].cumsum(axis=0)[::-1]
        return total / total[0]

    found = {"": from_the_top(probability)}
    if prob:
        ends = holding(quantiles(from_the_top(scores.draw_probabilities), [(1 - prob) / 2, (1 + prob) / 2]), found[""])
        found |= {"lower_": ends[..., 0], "upper_": ends[..., 1]}
    return {f"{end}at_least_{names[k]}": found[end][place] for place, k in enumerate(order) for end in found}


def _distinct_names(classes: NDArray[Any]) -> list[str]:
    names = [str(label) for label in classes]
    return names if len(set(names)) == len(names) else [repr(label) for label in classes.tolist()]


def log_odds_terms(scores: Scores, predictive: str) -> tuple[Integers, Integers, Evidence]:
    """Each row's likeliest class and its runner-up, and the log odds between them as a term for each feature.

    Features are scored at the posterior mean of the parameters. One more term is for the class weights. The last is
    what averaging over the draws adds, which is usually a pull towards even odds.
    """
    log_probability = scores.log_probability(predictive)
    first, second = np.argsort(-log_probability, axis=0, kind="stable")[:2]
    rows = np.arange(len(first))
    parts = scores.evidence(first, second)
    for part, (density, data) in zip(parts, scores.blocks, strict=False):  # Only plug-in fits have zeros.
        zeros = density.zeros(data)
        if zeros is not None:
            certain = np.isinf(log_probability[second, rows]) & (zeros[second, rows] > zeros[first, rows])
            part.value[certain[part.row] & part.decisive] = np.inf

    log_weight = np.log(scores.predictor.weights(predictive))
    parts.append(Evidence(rows, np.full(len(rows), CLASS_WEIGHTS, object), log_weight[first] - log_weight[second]))
    averaging = np.zeros(len(rows))
    if scores.shape[2] > 1:
        explained = sum(np.bincount(part.row, part.value, len(rows)) for part in parts)
        averaging = np.nan_to_num(log_probability[first, rows] - log_probability[second, rows] - explained)
    parts.append(Evidence(rows, np.full(len(rows), AVERAGING, object), averaging))
    return first, second, Evidence.joined(parts)


def explain(scores: Scores, classes: NDArray[Any], predictive: str) -> pd.DataFrame:
    """The rows of the classifier's ``explain``, for one block."""
    first, second, (row, feature, value, _) = log_odds_terms(scores, predictive)
    order = np.argsort(row, kind="stable")
    row = row[order]
    return pd.DataFrame(
        {
            "row": scores.table.index[scores.span.start + row].to_flat_index(),
            "prediction": classes[first[row]],
            "runner_up": classes[second[row]],
            "feature": pd.Series(feature[order], dtype=object),
            "evidence": value[order],
        }
    )
