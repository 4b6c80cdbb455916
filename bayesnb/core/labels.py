"""Validation of class labels, row weights, groups and fixed class probabilities."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, positions
from bayesnb.core.errors import InputError, listed, warn
from bayesnb.core.table import in_pandas

SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#NAME?", "#SPILL!", "#CALC!"})


@dataclass(frozen=True)
class Labels:
    """Each row's class, as a position in ``classes``, and its frequency weight (``None``: all one)."""

    classes: NDArray[Any]
    codes: Integers
    weights: Floats | None

    @classmethod
    def of(cls, y: Any, weights: Floats | None = None) -> "Labels":
        # pandas 2 compares an array of nothing but strings only up to their first NUL. The appended NaN prevents that.
        codes, distinct = pd.factorize(np.append(y, np.nan) if y.dtype == object else y)
        codes = codes[: len(y)]
        if len(codes) and codes.min() < 0:
            raise InputError(
                f"{np.sum(codes < 0):,} of the labels are missing (NaN), the first at position "
                f"{np.argmin(codes)}. Leave those rows out, label them, or give the Bayesian classifier "
                "semi_supervised=True."
            )
        classes = ordered(np.asarray(distinct, dtype=y.dtype))
        return cls(classes, positions(distinct, classes)[codes], weights)

    @property
    def counts(self) -> Floats:
        """The total weight of each class."""
        return np.bincount(self.codes, self.weights, len(self.classes)).astype(np.float64)

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.codes)) if self.weights is None else self.weights


def as_labels(y: Any, rows: int) -> NDArray[Any]:
    """``y`` as a vector with one label a row, each of the type it was given in."""
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None. Pass each row's class.")
    if not isinstance(y, pd.Series) and nw.dependencies.is_into_series(y):
        y = nw.from_native(y, series_only=True).to_list()
    y = in_pandas(y)
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        given = np.asarray(y, dtype=object)
        labels = labels if all(isinstance(label, str) and "\0" not in label for label in given.flat) else given
    if labels.ndim == 2 and labels.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning  # Slow to load, and reading a file needs none of it.

        warn("A column-vector y was passed when a 1d array was expected. Use y.ravel().", DataConversionWarning)
        labels = labels[:, 0]
    if labels.shape != (rows,):
        raise InputError(f"y has shape {labels.shape}, but X has {rows:,} rows. Pass one label for each row.")
    return labels


def as_weights(sample_weight: Any, rows: int) -> Floats | None:
    """Frequency weights: a row of weight 3 counts as three rows."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {rows:,} rows. Pass one a row.")
    wrong = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(wrong):
        raise InputError(
            f"sample_weight is {weights[wrong[0]]} at position {wrong[0]}. Weights count rows, so they must be "
            "finite and not negative."
        )
    return weights


def warn_of_shares(weights: Floats | None) -> None:
    """Warn of weights that seem to be normalised. They are frequencies, so a sum of one counts as a single row."""
    if weights is not None and weights.max(initial=0) < 1 and 0 < weights.sum() <= len(weights) / 2:
        warn(
            f"The sample weights sum to {weights.sum():.3g}, and they count rows, so these {len(weights):,} rows are "
            f"taken as {weights.sum():.3g}. If they are only relative, divide them by their mean."
        )


def as_groups(groups: Any, rows: int) -> NDArray[Any]:
    """``groups`` as a vector with one entry a row. The rows of a group are held out together."""
    groups = np.asarray(groups)
    if groups.shape != (rows,) or pd.isna(groups).any():
        raise InputError(f"groups must name a group for each of the {rows:,} rows, with no gaps.")
    return groups


def ordered(labels: NDArray[Any]) -> NDArray[Any]:
    """Distinct labels in sorted order; labels of mixed types sort by type first."""
    try:
        return np.sort(labels)
    except TypeError:
        return labels[sorted(range(len(labels)), key=lambda i: (type(labels[i]).__name__, str(labels[i])))]


def united(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """The sorted union of two arrays of classes."""
    if not len(first) or not len(second):
        return first if len(first) else second
    kinds = {first.dtype.kind, second.dtype.kind}
    both = np.concatenate([first, second], dtype=None if len(kinds) == 1 or kinds <= set("iuf") else object)
    return ordered(both[~pd.Index(both, dtype=object).duplicated()])


def name_of(y: Any) -> str | None:
    """The name of the labels' column, if they have one."""
    name = getattr(y, "name", None)
    return None if name in (None, "") else str(name)


def stated_order(order: Any, y: Any = None) -> tuple[Any, ...]:
    """The labels from lowest to highest: the ``order`` setting, or else an ordered categorical ``y``'s, or else
    none."""
    if order is None:
        dtype = getattr(y, "dtype", None)
        order = dtype.categories if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else ()
    if not pd.api.types.is_list_like(order, allow_sets=False) or pd.Index(order, dtype=object).has_duplicates:
        raise InputError(f"order must list each class once, from the lowest to the highest, not {order!r}.")
    return tuple(order)


def in_order(classes: NDArray[Any], order: tuple[Any, ...]) -> list[int]:
    """The positions of the classes from lowest to highest, or none if there is no ``order``.

    The order may name more labels, since a fold may lack a class, and may give them as text, as a command does.
    """
    rank = {spelt(label): place for place, label in enumerate(order)}
    if order and (stray := [label for label in classes if spelt(label) not in rank]):
        raise InputError(f"order has {listed(order)}, and lacks the class {listed(stray)}. List every class in it.")
    return np.argsort([rank[spelt(label)] for label in classes]).tolist() if order else []


def spelt(label: Any) -> str:
    """A label's text, which is the same for 1, 1.0 and "1"."""
    return str(label).removesuffix(".0")


def label_codes(y: Any, rows: int, classes: NDArray[Any]) -> Integers:
    """Where each label stands among a model's classes; -1 for a gap. Any other label is refused."""
    labels = as_labels(y, rows)
    codes = positions(labels, classes)
    strange = labels[(codes < 0) & pd.notna(labels)]
    if len(strange) or (codes < 0).all():
        held = listed(pd.unique(strange)) or "no label"
        raise InputError(f"y holds {held}, but the model's classes are {listed(classes)}. Pass labels among those.")
    return codes


def marks_of_no_label(labels: Collection[str]) -> frozenset[str]:
    """What spreadsheets, SAS and Stata write for a missing label. "." is a class if other labels are punctuation."""
    is_punctuation = any(label in labels for label in ",;:!")
    return SPREADSHEET_ERRORS | {"#N/A"} | (set() if is_punctuation else {"."})


def _require_plain_labels(classes: list[Any]) -> None:
    texts = {label for label in classes if isinstance(label, str)}
    if marks := sorted(texts & marks_of_no_label(texts)):
        raise InputError(
            f"y holds {listed(marks)}, which marks a missing label and is no class. Leave those rows out, or make "
            "their labels None and give the Bayesian classifier semi_supervised=True."
        )
    for label in classes if texts else ():
        spellings = {str(label), str(label).removesuffix(".0")}
        if not isinstance(label, str) and (twins := texts & spellings):
            raise InputError(
                f"y holds both {label!r} and the text {twins.pop()!r}, which would be two classes. Give all labels "
                "one type, as with y.astype(str)."
            )


def require_classes(classes: NDArray[Any], counts: Floats, whole_table: bool) -> None:
    """Refuse a target that looks continuous, has too many classes, or holds a mark of a missing label."""
    _require_plain_labels(classes.tolist())
    numbers = pd.to_numeric(pd.Series(classes, dtype=object), errors="coerce").to_numpy(dtype=np.float64)
    if classes.dtype.kind == "f" and np.isinf(numbers).any():
        raise InputError("y holds an infinite value. Leave those rows out, or label them.")
    if len(classes) and classes.dtype.kind not in "mM" and np.isfinite(numbers).all():
        lone = np.mean(counts == 1)  # The share of values seen once, which is high for a measurement.
        if np.any(numbers % 1):
            continuous = (len(classes) > 5 and lone > 0.5) or (len(classes) > 20 and lone > 0.1)
        else:
            continuous = whole_table and len(classes) > 30 and lone > 0.1 and np.ptp(numbers) > len(classes)
        if continuous:
            raise InputError(
                f"Unknown label type: the target looks continuous, with {len(classes):,} different numbers such "
                f"as {listed(classes[:3])}. Choose the column that holds classes, or cut this one into classes."
            )
    if len(classes) > limits.CLASSES:
        raise InputError(
            f"The target has {len(classes):,} classes, and the limit is {limits.CLASSES:,}. Check that it is not "
            "an identifier, or merge rare classes."
        )
    if whole_table and len(classes) > 30 and len(classes) > counts.sum() / 2:
        warn(
            f"The target has {len(classes):,} different values in {counts.sum():,.0f} rows, such as "
            f"{listed(classes[:3])}, and each is taken as a class. If it is an identifier or a text, choose the column "
            "that holds classes (--target)."
        )


def fixed_class_weights(class_prior: Any, classes: NDArray[Any]) -> Floats | None:
    """The probabilities that ``class_prior`` fixes, in the order of the classes; ``None`` to learn them."""
    if class_prior is None:
        return None
    if isinstance(class_prior, str) and class_prior == "uniform":
        return np.full(len(classes), 1 / len(classes))
    if isinstance(class_prior, Mapping | pd.Series):
        given = dict(class_prior)
        if set(given) != set(classes.tolist()):
            raise InputError(f"class_prior names {listed(given)}, but must name the classes {listed(classes)}.")
        class_prior = [given[label] for label in classes.tolist()]
    try:
        weights = np.asarray(class_prior, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"class_prior must be None, 'uniform' or probabilities, not {class_prior!r}.") from None
    if weights.shape != classes.shape:
        raise InputError(
            f"class_prior has length {weights.size}, but needs one probability for each of the {len(classes)} "
            f"classes {listed(classes)}."
        )
    if not np.all(weights >= 0):
        raise InputError(f"class_prior holds a negative or missing value, {weights.min()}. Give probabilities.")
    if abs(weights.sum() - 1) > 1e-6:
        raise InputError(f"class_prior must sum to 1, but sums to {weights.sum():.7g}. Divide it by its sum.")
    return weights / weights.sum()
