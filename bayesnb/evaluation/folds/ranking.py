"""Covariance forms and priors, ranked by leave-one-out log loss: one fit of each, on all rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.errors import InputError, SingularClassError, require_choice
from bayesnb.evaluation.checks.leave_one_out import FEWEST_DRAWS, leave_one_out
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.notes import quietly

GRID = {"covariance": ["full", "tied", "diagonal"], "prior": ["hierarchical", "independent", "conjugate"]}
_COLUMNS = ["model", "log_loss", "behind_best", "standard_error", "accuracy", "unreliable_rows", "sampling_ok", "note"]


def candidates(setting: Any, model: BayesianClassifier) -> dict[str, BayesianClassifier]:
    """The models that the ``ranking`` setting names, checked before anything is fitted."""
    if setting is False:
        return {}
    grid = GRID if setting is True else setting
    if not isinstance(grid, Mapping) or not all(isinstance(v, list | tuple) and v for v in grid.values()):
        raise InputError(f"ranking must be True, or lists of settings such as {GRID}, not {setting!r}.")
    for name in grid:
        require_choice("A setting to rank", name, model.get_params())
    found = {", ".join(map(str, each.values())): clone(model).set_params(**each) for each in ParameterGrid(dict(grid))}
    for candidate in found.values():
        candidate._check_settings()
        if candidate.chains * candidate.draws < FEWEST_DRAWS:
            raise InputError(f"A ranking by leave-one-out needs {FEWEST_DRAWS} draws or more in all. Raise draws.")
    return found


def rank(models: dict[str, BayesianClassifier], data: Dataset, seed: int) -> pd.DataFrame:
    """The best first. ``standard_error`` is that of ``behind_best``, a difference paired by row."""
    records = {}
    losses = {}
    for name, candidate in models.items():
        try:
            with quietly():
                model = data.fit(candidate)
                found = leave_one_out(model, data.labelled, seed)
        except SingularClassError as error:
            records[name] = {"note": str(error)}
            continue
        assert found is not None
        losses[name] = found.scores["log_loss"]
        trust = {"unreliable_rows": found.unreliable, "sampling_ok": model.diagnose().ok, "note": ""}
        records[name] = found.scores.mean().to_dict() | trust
    best = min(losses.values(), key=np.mean, default=0.0)
    for name, loss in losses.items():
        records[name] |= {"behind_best": (loss - best).mean(), "standard_error": (loss - best).sem()}
    table = pd.DataFrame([{"model": name} | record for name, record in records.items()], columns=_COLUMNS)
    return table.astype({"unreliable_rows": "Int64"}).sort_values("log_loss", ignore_index=True)
