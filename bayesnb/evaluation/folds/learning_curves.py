"""How each classifier's held-out loss falls as its training rows grow: where does the prior stop mattering?"""

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.arrays import Integers, groups
from bayesnb.core.errors import InputError, SingularClassError
from bayesnb.evaluation.folds.cross_validation import CrossValidation
from bayesnb.evaluation.folds.splits import Fold
from bayesnb.evaluation.names import ALONE, PLUG_IN
from bayesnb.evaluation.scores.scoring import negligible

SHARES = (0.1, 0.2, 0.4, 0.7)


def training_shares(setting: Any) -> list[float]:
    """The ``learning_curves`` setting as shares of the training rows, short of all of them."""
    if isinstance(setting, bool):
        return list(SHARES) if setting else []
    shares: list[Any] = list(setting) if isinstance(setting, Iterable) else [None]
    if not all(isinstance(share, Real) and 0 < float(share) <= 1 for share in shares):
        raise InputError(f"learning_curves must be True, or shares of the rows such as [0.1, 0.5], not {setting!r}.")
    return sorted({float(share) for share in shares} - {1.0})


def learning_runs(
    whole: CrossValidation, shares: list[float], run: Callable[[list[Fold]], CrossValidation], seed: int
) -> list[CrossValidation]:
    """The same held-out rows, after training on nested, stratified parts of each fold."""
    runs, codes = [], whole.data.codes
    for share in shares:
        rng = np.random.default_rng(seed)  # The same shuffle for every share makes the parts nested.
        try:
            runs.append(run([Fold(_part(train, codes[train], share, rng), test) for train, test in whole.folds]))
        except SingularClassError:  # Jeffreys' prior has no posterior on so few rows.
            continue
    return runs


def _part(rows: Integers, codes: Integers, share: float, rng: np.random.Generator) -> Integers:
    """Of the labelled rows. The others all stay."""
    unlabelled, *classes = (rows[members] for members in groups(codes + 1, codes.max() + 2))
    parts = [rng.permutation(members)[: max(2, round(share * len(members)))] for members in classes]
    return np.sort(np.concatenate([unlabelled, *parts]))


def curves(runs: list[CrossValidation]) -> pd.DataFrame:
    """A row for each size and classifier. One that does not exist at some size has no row there."""
    sizes = [round(run.training_rows) for run in runs]
    tables = [run.scores.reset_index().assign(training_rows=size) for size, run in zip(sizes, runs, strict=True)]
    table = pd.concat(tables, ignore_index=True).drop_duplicates(["training_rows", "classifier"], keep="last")
    return table[["training_rows", *table.columns[:-1]]].reset_index(drop=True)


def meeting_point(table: pd.DataFrame) -> int | None:
    """The size from which the plug-in's log loss is no more than negligibly above the Bayesian model's, if any."""
    loss = table.pivot(index="training_rows", columns="classifier", values="log_loss").reindex(columns=[ALONE, PLUG_IN])
    met = loss[PLUG_IN] - loss[ALONE] <= loss[ALONE].map(negligible)
    stays = met[::-1].cummin()[::-1]
    return int(stays.idxmax()) if stays.any() else None
