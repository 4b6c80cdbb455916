"""`bayesnb report`."""

from typing import Any

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import as_trained, labels_by_text, open_data, reading_flags
from bayesnb.cli.findings import deliver, export_flag, folder_flag, prepare_folder
from bayesnb.cli.flags import Command, flag_group
from bayesnb.cli.settings import seed_flag


@reading_flags
@flag_group("settings", "Options", seed_flag())
@click.command(cls=Command, short_help="Write the diagnostics of a saved model.")
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column of class labels.  [default: found by its values]")
@folder_flag("bayesnb-report")
@export_flag
@console_flags
@pass_console
def report(
    console: Console,
    model_path: str,
    data: str,
    target: str | None,
    output: str,
    export: bool,
    settings: dict[str, int],
    reading: dict[str, Any],
) -> None:
    """Check a saved MODEL: did sampling work, and does it fit the rows of DATA?

    Prints a verdict, and writes DIR/report.html and DIR/summary.json.

    \b
    Examples:
      bayesnb report penguins.nc penguins.csv
      bayesnb report penguins.nc next-season.csv --target species -o check --strict
    """
    model = bayesnb.load(model_path)
    classes = labels_by_text(model)
    with open_data(data, classes=classes, target=target, **reading, **as_trained(model)) as table:
        rows = table.joined(console.chunks(table))
    labels = None
    if table.target is None:
        console.say("No column holds the model's classes, so nothing is scored. --target names one.")
    else:
        console.say(f"The labels are in {table.target!r}.")
        labels = rows.pop(table.target).astype(object).map(lambda text: classes.get(text, text)).tolist()
    folder = prepare_folder(output, [model_path, data], export)
    deliver(console, bayesnb.assess(model, rows, labels, **settings), folder, export)
