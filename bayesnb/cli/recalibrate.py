"""`bayesnb recalibrate`."""

from typing import Any

import click

from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import reading_flags
from bayesnb.cli.flags import Command
from bayesnb.cli.saved import absent_flag, found_target_flag, labelled_rows, trusted_model
from bayesnb.core.errors import InputError

MOST_SHOWN = 10  # Classes, in words. --json has them all.


@reading_flags
@click.command(cls=Command, short_help="Update a saved model to a new population, from labelled rows.")
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="FILE", help="The model file to write.")
@found_target_flag
@absent_flag
@console_flags
@pass_console
def recalibrate(
    console: Console,
    model_path: str,
    data: str,
    output: str,
    target: str | None,
    absent_as_gaps: bool,
    reading: dict[str, Any],
) -> None:
    """Save a copy of MODEL whose probabilities suit the population of DATA.

    DATA is a fair sample of that population, with labels, on which the model did not train.

    \b
    Examples:
      bayesnb recalibrate sepsis.nc other-hospital.csv -o sepsis-there.nc
    """
    if output == "-":
        raise InputError("A model cannot be written to standard output. Give -o a file name.")
    model = trusted_model(console, model_path, output, [data])
    rows, labels = labelled_rows(console, model, data, target, absent_as_gaps, reading)
    if labels is None:
        raise InputError(f"No column of {data} holds the model's classes. Name the column of labels with --target.")
    updated = model.recalibrated(rows, labels)
    updated.save(output)

    names = [str(label) for label in model.classes_]
    before = model.predict_proba(rows[labels.notna()]).mean(axis=0)
    after, found = updated.class_weights_, updated.recalibration_
    sentences = [f"Recalibrated on {found['rows']:,} rows. The log odds are multiplied by {found['slope']:.2f}."]
    for name, old, new in list(zip(names, before, after, strict=True))[:MOST_SHOWN]:
        sentences.append(f"The mean probability of {name!r} goes from {old:.1%} to {new:.1%}.")
    by_class = {"intercepts": found["intercepts"].values(), "mean_before": before, "mean_after": after}
    facts = {key: dict(zip(names, map(float, values), strict=True)) for key, values in by_class.items()}
    console.result(sentences, found | facts | {"output": output, "warnings": console.warnings})
    console.say(f"Wrote {output}.")
