"""`bayesnb report`."""

from typing import Any

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import reading_flags
from bayesnb.cli.findings import collect_rarely, deliver, export_flag, folder_flag, prepare_folder
from bayesnb.cli.flags import Command, flag_group
from bayesnb.cli.saved import Classes, absent_flag, found_target_flag, labelled_rows
from bayesnb.cli.settings import positive_flag, seed_flag


@reading_flags
@flag_group("settings", "Options", positive_flag(), seed_flag())
@click.command(cls=Command, short_help="Write the diagnostics of a saved model.")
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@found_target_flag
@absent_flag
@folder_flag("bayesnb-report")
@export_flag
@console_flags
@pass_console
def report(
    console: Console,
    model_path: str,
    data: str,
    target: str | None,
    absent_as_gaps: bool,
    output: str,
    export: bool,
    settings: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Check a saved MODEL: did sampling work, and does it fit the rows of DATA?

    Prints a verdict, and writes DIR/report.html and DIR/summary.json.

    \b
    Examples:
      bayesnb report penguins.nc penguins.csv
      bayesnb report penguins.nc next-season.csv --target species -o check --strict
    """
    collect_rarely()
    model = bayesnb.load(model_path)
    rows, labels = labelled_rows(console, model, data, target, absent_as_gaps, reading)
    if labels is None:
        console.say("No column holds the model's classes, so nothing is scored. --target names one.")
    if "positive" in settings:
        settings["positive"] = Classes(model.classes_.tolist()).get(settings["positive"], settings["positive"])
    folder = prepare_folder(output, [model_path, data], export)
    deliver(console, bayesnb.assess(model, rows, labels, **settings), data, folder, export)
