"""The questions to a saved model: `importance`, `effects`, `discriminant-coordinates` and `next-measurement`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import reading_flags
from bayesnb.cli.flags import Command, items
from bayesnb.cli.saved import (
    absent_flag,
    chunks_for,
    file_flag,
    found_target_flag,
    labelled_rows,
    trusted_model,
    write_table,
)
from bayesnb.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def _question(name: str, summary: str) -> Callable[[Callable[..., None]], click.Command]:
    """A command that takes a saved model and some rows, and gives a table."""

    def attach(function: Any) -> click.Command:
        arguments: list[Any] = [
            click.argument("model_path", metavar="MODEL"),
            click.argument("data"),
            file_flag,
            absent_flag,
        ]
        for decorator in (pass_console, console_flags, *reversed(arguments)):
            function = decorator(function)
        return reading_flags(click.command(name, cls=Command, short_help=summary)(function))

    return attach


@_question("importance", "Rank a saved model's columns.")
@found_target_flag
def importance(
    console: Console,
    model_path: str,
    data: str,
    output: str,
    absent_as_gaps: bool,
    target: str | None,
    reading: dict[str, Any],
) -> None:
    """Rank the columns of a saved MODEL by what they tell of the classes of DATA, in nats.

    Without a column of labels, the model's own probabilities stand in for them.

    \b
    Examples:
      bayesnb importance penguins.nc penguins.csv
    """
    model = trusted_model(console, model_path, output, [data])
    rows, labels = labelled_rows(console, model, data, target, absent_as_gaps, reading)
    write_table(console, [model.importance(rows, labels)], output)


@_question("effects", "Show which way each column moves a saved model's probabilities.")
@click.option("--columns", multiple=True, metavar="A,B", help="The columns to vary.  [default: all but texts]")
def effects(
    console: Console,
    model_path: str,
    data: str,
    output: str,
    absent_as_gaps: bool,
    columns: tuple[str, ...],
    reading: dict[str, Any],
) -> None:
    """Give each class's mean probability over the rows of DATA, as one column is set to each of its usual values.

    difference is from the probability at the column's median or commonest level. A Bayesian MODEL adds 90%
    intervals. The effects are the model's, and are not causal.

    \b
    Examples:
      bayesnb effects penguins.nc penguins.csv --columns bill_length_mm,island
    """
    import pandas as pd

    model = trusted_model(console, model_path, output, [data])
    with chunks_for(console, model, data, absent_as_gaps, reading) as chunks:
        rows = pd.concat(chunks)
    found = model.effects(rows, items(columns) or None)
    # In one column with numbers, True would be taken for 1.
    found["value"] = found["value"].map(lambda value: str(value) if isinstance(value, bool) else value)
    write_table(console, [found], output)


@_question("discriminant-coordinates", "Place rows in the directions that best part the classes.")
def discriminant_coordinates(
    console: Console, model_path: str, data: str, output: str, absent_as_gaps: bool, reading: dict[str, Any]
) -> None:
    """Give the rows of DATA in the directions that best part the classes of a saved MODEL.

    \b
    Examples:
      bayesnb discriminant-coordinates penguins.nc penguins.csv -o coordinates.csv
    """
    import pandas as pd

    model = trusted_model(console, model_path, output, [data])
    with chunks_for(console, model, data, absent_as_gaps, reading) as chunks:
        pieces = (pd.DataFrame(model.discriminant_coordinates(chunk), chunk.index) for chunk in chunks)
        write_table(console, (piece.rename(columns=lambda j: f"coordinate_{j + 1}") for piece in pieces), output)


@_question("next-measurement", "Say which gap in each row is most worth filling.")
def next_measurement(
    console: Console, model_path: str, data: str, output: str, absent_as_gaps: bool, reading: dict[str, Any]
) -> None:
    """For each gap in DATA, give the information about the class that filling it is expected to bring.

    The figures are in nats, under a saved Bayesian MODEL. measure_next names each row's largest.

    \b
    Examples:
      bayesnb next-measurement penguins.nc partial.csv
      bayesnb next-measurement penguins.nc first-visit.csv --absent-as-gaps
    """
    model = trusted_model(console, model_path, output, [data])
    if not hasattr(model, "next_measurement"):
        raise InputError(f"{model_path} holds a plug-in classifier, which cannot say. Fit it with --method bayesian.")
    with chunks_for(console, model, data, absent_as_gaps, reading) as chunks:
        write_table(console, (_with_best(model.next_measurement(chunk)) for chunk in chunks), output)


def _with_best(worth: "pd.DataFrame") -> "pd.DataFrame":
    best = worth.fillna(-1).idxmax(axis=1).where(worth.notna().any(axis=1), "")
    worth.insert(0, "measure_next", best.to_numpy(), allow_duplicates=True)
    return worth
