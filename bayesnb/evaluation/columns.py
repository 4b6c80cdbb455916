"""Tables with lines for columns and classes: what was read, and what the leading columns say."""

from itertools import islice

import numpy as np
import pandas as pd

from bayesnb.core.table import Name
from bayesnb.evaluation import internals
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.internals import GenerativeClassifier

_LEADING = 4  # Columns that get figures of their own.


def described(model: GenerativeClassifier, data: Dataset) -> pd.DataFrame:
    table = data.table
    families = model.families_
    present = set(table.names)
    names = [name for name in internals.stated(model).columns if name in present]
    found = pd.DataFrame({"column": names, "family": [families.get(name, "left out") for name in names]})
    if table.container == "sparse":
        return found
    gaps = dict(zip(table.names, np.asarray(pd.isna(table.data)).sum(axis=0), strict=True))
    return found.assign(gaps=[gaps[name] for name in names], gap_share=lambda it: it["gaps"] / len(table))


def classes(model: GenerativeClassifier, data: Dataset, trained_on: bool) -> pd.DataFrame:
    table = pd.DataFrame({"label": model.classes_, "training_rows": model.class_counts_})
    if data.counts.any() and not trained_on:
        table["rows_here"] = data.counts
    table["weight"] = model.class_weights_
    if np.isfinite(model.degrees_of_freedom_).any():
        table["degrees_of_freedom"] = model.degrees_of_freedom_
    return table


def leading(model: GenerativeClassifier, data: Dataset, importance: pd.DataFrame) -> list[Name]:
    """The most important columns that have values to show: no text, and none that is empty in these rows."""
    families = model.families_
    plain = (name for name in importance["feature"] if name in families and not internals.is_text(families[name]))
    return list(islice((name for name in plain if data.table.series(name).notna().any()), _LEADING))


def values(model: GenerativeClassifier, known: Dataset, names: list[Name]) -> pd.DataFrame:
    """A row for each cell of these columns."""
    tables = [
        pd.DataFrame({"feature": name, "label": known.labels, "value": known.table.series(name).to_numpy(object)})
        .assign(continuous=internals.is_continuous(model.families_[name]))
        .dropna()
        for name in names
    ]
    return pd.concat(tables, ignore_index=True) if tables and len(known) else pd.DataFrame()
