"""`bayesnb predict`."""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import TYPE_CHECKING, Any

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import reading_flags
from bayesnb.cli.flags import Command, Flag, flag_group
from bayesnb.cli.saved import Classes, absent_flag, chunks_for, file_flag, trusted_model, write_table
from bayesnb.cli.settings import class_prior_flag
from bayesnb.core.errors import InputError, warn

if TYPE_CHECKING:
    import pandas as pd

_CELLS_AT_ONCE = 2_000_000  # Of output, which for many classes is far wider than the input.
_MOSTLY = 0.5  # The share of novel rows past which the file is more likely at fault than its rows.

decision_flags = flag_group(
    "policy",
    "Decisions",
    Flag("--prob", "The mass of the credible intervals.  [default: 0.9]", type=float, metavar="P"),
    Flag("--novelty", "A row is novel below this tail probability.  [default: 0.01]", type=float, metavar="P"),
    Flag("--threshold", "Abstain unless some class is this probable.", type=float, metavar="P"),
    Flag("--coverage", "Add sets of classes, which hold each true class this often.", type=float, metavar="P"),
    Flag("--marginal-sets", "Smaller sets, which reach --coverage only over all rows.", is_flag=True),
    Flag("--costs", "A table with a row for each true class and a column for each decision.", metavar="FILE"),
    class_prior_flag("Class weights for a population unlike the training rows."),
)


@reading_flags
@decision_flags
@click.command(cls=Command, short_help="Classify new rows with a saved model.")
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@file_flag
@absent_flag
@console_flags
@pass_console
def predict(
    console: Console,
    model_path: str,
    data: str,
    output: str,
    absent_as_gaps: bool,
    policy: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Classify the rows of DATA with a saved MODEL.

    Gives a row for each row of DATA, in order: its identifiers, the prediction, the class
    probabilities, and the reasons not to trust them. DATA may be larger than memory.

    \b
    Examples:
      bayesnb predict penguins.nc new.csv
      bayesnb predict penguins.nc new.xlsx --id tag --threshold 0.9 -o predictions.csv
      bayesnb predict penguins.nc new.csv --coverage 0.9 --absent-as-gaps
      cat new.csv | bayesnb predict penguins.nc - --json
    """
    model = trusted_model(console, model_path, output, [data, policy.get("costs", "")])
    policy = _in_terms_of(model, policy)
    with chunks_for(console, model, data, absent_as_gaps, reading) as chunks:
        write_table(console, _predictions(model, chunks, policy), output)


def _predictions(model: Any, chunks: Iterable["pd.DataFrame"], policy: dict[str, Any]) -> Iterator["pd.DataFrame"]:
    step, rows, novel = max(_CELLS_AT_ONCE // (4 * len(model.classes_) + 10), 1), 0, 0
    coverage, by_class = policy.pop("coverage", None), not policy.pop("marginal_sets", False)
    if coverage is None and not by_class:
        raise InputError("--marginal-sets needs --coverage, such as --coverage 0.9.")
    if coverage is not None and not hasattr(model, "predict_set"):
        raise InputError("A plug-in model has no prediction sets. Fit a Bayesian classifier, or leave --coverage out.")
    for chunk in chunks:
        for start in range(0, len(chunk), step):
            some = chunk.iloc[start : start + step]
            piece = model.predict_table(some, **policy)
            rows, novel = rows + len(piece), novel + int(piece["novel"].sum())
            if coverage is not None:
                sets = model.predict_set(some, coverage, by_class=by_class, class_prior=policy.get("class_prior"))
                piece = _with_sets(piece, sets)
            yield piece
    if novel > _MOSTLY * rows and policy.get("novelty", 0) < _MOSTLY / 2:
        warn(
            f"{novel:,} of {rows:,} rows are novel, unlike every class, so their probabilities mean little. "
            "Check that the columns have the units and meaning that they had in training."
        )


def _with_sets(table: "pd.DataFrame", sets: Any) -> "pd.DataFrame":
    """Each row's set after its prediction, for people, and a column for each class at the end, for programs."""
    names = [name.partition("_")[2] for name in table.columns if name.startswith("probability_")]
    table.insert(1, "prediction_set", [" | ".join(compress(names, row)) for row in sets])
    return table.assign(**{f"in_set_{name}": held for name, held in zip(names, sets.T, strict=True)})


def _in_terms_of(model: Any, policy: dict[str, Any]) -> dict[str, Any]:
    """The policy with the model's own labels, and with the cost file read."""
    labels, policy = Classes(model.classes_.tolist()), dict(policy)
    if isinstance(prior := policy.get("class_prior"), dict):
        policy["class_prior"] = {labels.get(name, name): weight for name, weight in prior.items()}
    if "costs" in policy:
        from bayesnb.files.reading.options import ReadOptions
        from bayesnb.files.reading.table import column_names

        true_class = column_names(policy["costs"], ReadOptions(columns=list(labels)))[0] or "column_1"
        costs = bayesnb.read_table(policy["costs"], id=true_class, columns=list(labels), numeric=list(labels))
        policy["costs"] = costs.rename(index=labels, columns=labels)
    return policy
