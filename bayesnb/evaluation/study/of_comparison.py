"""``compare(learning_curves=True)``: a study of one table, whose repeats are the comparison's own folds."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import pandas as pd

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.errors import InputError
from bayesnb.evaluation.folds.cross_validation import CrossValidation
from bayesnb.evaluation.names import ALONE, BAYESIAN
from bayesnb.evaluation.study import fits, verdict
from bayesnb.evaluation.study.journal import Journal
from bayesnb.evaluation.study.ladder import Ladder
from bayesnb.evaluation.study.results import Study
from bayesnb.evaluation.study.tables import Described
from bayesnb.evaluation.verdict.finding import Finding
from bayesnb.plug_in import PlugInClassifier

SHARES = (0.1, 0.2, 0.4, 0.7)
_TABLE = ""  # A comparison's one table has no name.


def training_shares(setting: Any) -> list[float]:
    """The ``learning_curves`` setting as shares of the training rows, short of all of them."""
    if isinstance(setting, bool):
        return list(SHARES) if setting else []
    shares: list[Any] = list(setting) if isinstance(setting, Iterable) else [None]
    if not all(isinstance(share, Real) and 0 < float(share) <= 1 for share in shares):
        raise InputError(f"learning_curves must be True, or shares of the rows such as [0.1, 0.5], not {setting!r}.")
    return sorted({float(share) for share in shares} - {1.0})


def study_of(
    whole: CrossValidation,
    shares: list[float],
    bayesian: BayesianClassifier,
    plug_in: PlugInClassifier,
    guests: dict[str, Any],
) -> Study:
    """The largest size is the ``whole`` comparison itself, which is not fitted again."""
    seed, most = bayesian.random_state, round(whole.training_rows)
    ladder = Ladder.of(whole.data, whole.folds, seed)
    wanted = {max(round(share * most), ladder.smallest) for share in shares}
    sizes = sorted(rows for rows in wanted if rows <= ladder.largest and rows < most)
    plan = fits.Plan(ladder, sizes, fits.entries_of(bayesian, plug_in, guests, seed))
    smaller = fits.run({_TABLE: plan}, Journal(None), bayesian.progress)
    largest = pd.DataFrame(_records(whole, [name for names in plan.entries for name in names], most))
    settings = {"repeats": len(whole.folds), "folds": "the comparison's cross-validation"} | bayesian.get_params()
    scores = pd.concat([smaller, largest], ignore_index=True) if sizes else largest
    return Study(scores, {_TABLE: Described.of(ladder, plug_in)}, settings, [])


def _records(whole: CrossValidation, names: list[str], rows: int) -> Iterator[dict[str, Any]]:
    for repeat, (fold, result) in enumerate(zip(whole.folds, whole.results, strict=True), start=1):
        for name in names:
            place = {"table": _TABLE, "rows": rows, "repeat": repeat, "classifier": name}
            if name in result.failures:
                yield place | fits.failed(result.failures[name])
            else:
                converged = name not in (BAYESIAN, ALONE) or result.diagnoses[BAYESIAN].ok
                yield place | fits.scored(result.log_probability[name], whole.data.codes[fold.test], converged)


def findings(study: Study) -> list[Finding]:
    """Up to how many rows the posterior helps, and whether more rows would."""
    helps = verdict.reach(study.table_differences) is not None
    few_rows = verdict.of_posterior(study.table_differences)
    unconverged = int(study.failures.set_index("classifier").loc[BAYESIAN, "unconverged"])
    if unconverged:
        few_rows += f" Of the fits behind these curves, {unconverged} did not pass the sampler's diagnostics."
    found = [Finding("few_rows", "better" if helps else "no gain", few_rows)]
    if len(study.forecast):
        would_help = study.forecast["gain_lower"].iloc[1] > 0
        found.append(
            Finding("more_rows", "would help" if would_help else "unsure", verdict.of_forecast(study.forecast))
        )
    return found
