"""Tables with a line for each row: its predictions, and whether it deserves a look."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.arrays import Floats
from bayesnb.core.labels import positions
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.internals import GenerativeClassifier
from bayesnb.evaluation.scores.performance import Target

_OF_NOVELTY = ["tail_probability", "novel", "abstain", "reason"]


def predictions(
    model: GenerativeClassifier, data: Dataset, target: Target, held_out: Floats | None, class_prior: Any
) -> pd.DataFrame:
    """``predict_table``, with each row's name and any label in front.

    ``held_out`` probabilities replace the model's own where they are not NaN. Its intervals and entropies would then
    belong to other probabilities, and are left out.
    """
    table = model.predict_table(data.table, class_prior=class_prior).reset_index(drop=True)
    columns = _probability_columns(table)
    if held_out is not None:
        table = table[["prediction", *columns, *_OF_NOVELTY]].copy()
        table[columns] = np.where(np.isnan(held_out), table[columns], held_out)
    called = data.classes[target.called(table[columns].to_numpy())]
    table["prediction"] = pd.Series(called, dtype=table["prediction"].dtype)
    table.insert(0, "row", data.row_names)
    if data.counts.any():
        table.insert(1, "label", data.labels)
    return table


def _probability_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name.startswith("probability_")]


def in_brief(table: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    """Of ``predictions``: the ``probability`` of the prediction and, if there are labels, that of the label."""
    probability = table[_probability_columns(table)].to_numpy()
    rows = np.arange(len(table))
    brief = table.filter(["row", "label", "prediction"])
    brief = brief.assign(probability=probability[rows, positions(table["prediction"], data.classes)])
    if "label" in table:
        brief["label_probability"] = np.where(data.codes >= 0, probability[rows, data.codes], np.nan)
    return brief.assign(tail_probability=table["tail_probability"])


def most_doubtful_first(brief: pd.DataFrame) -> pd.DataFrame:
    """By the probability of a row's label or, where it has none, of its prediction."""
    belief = brief.get("label_probability", brief["probability"]).fillna(brief["probability"])
    return brief.iloc[np.argsort(belief.to_numpy(), kind="stable")]


def coordinates(model: GenerativeClassifier, table: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    """The rows of ``predictions`` along the two directions that best part the classes."""
    found = model.discriminant_coordinates(data.table)[:, :2]
    if not found.shape[1]:
        return pd.DataFrame()
    likeliest = table[_probability_columns(table)].to_numpy().argmax(axis=1)  # Whatever the cutoff.
    table = table.filter(["row", "label", "prediction", "novel"])
    if "label" in table:
        table = table.assign(mistake=(data.codes >= 0) & (data.codes != likeliest))
    return table.assign(**{f"coordinate_{number}": values for number, values in enumerate(found.T, start=1)})
