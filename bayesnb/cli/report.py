"""`bayesnb report`."""

from typing import Any

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import reading_flags
from bayesnb.cli.findings import by_flag, collect_rarely, cutoff_flag, deliver, export_flag, folder_flag, prepare_folder
from bayesnb.cli.flags import Command, flag_group
from bayesnb.cli.saved import Classes, absent_flag, found_target_flag, labelled_rows
from bayesnb.cli.settings import class_prior_flag, groups_flag, positive_flag, seed_flag
from bayesnb.cli.training import NO_GROUPS


@reading_flags
@flag_group(
    "settings",
    "Options",
    groups_flag(),
    by_flag(),
    positive_flag(),
    cutoff_flag(),
    class_prior_flag("The classes' shares in these rows' population.  [default: the model's]"),
    seed_flag(),
)
@click.command(cls=Command, short_help="Validate a saved model on some rows, and write a report.")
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
    """Validate a saved MODEL on the rows of DATA: may it be used for rows like these?

    Prints a verdict, and writes DIR/report.html and DIR/summary.json.

    \b
    Examples:
      bayesnb report penguins.nc penguins.csv
      bayesnb report risk.nc other-hospitals.csv --by hospital --cutoff 0.1
      bayesnb report penguins.nc next-season.csv --target species -o check --strict
    """
    collect_rarely()
    model = bayesnb.load(model_path)
    if settings.get("groups") == NO_GROUPS:
        settings["groups"] = False
    elif "groups" in settings:
        reading = reading | {"id": (*reading.get("id", ()), settings["groups"])}
    if "by" in settings:
        reading = reading | {"carried": [settings["by"]]}
    rows, labels = labelled_rows(console, model, data, target, absent_as_gaps, reading)
    if labels is None:
        console.say("No column holds the model's classes, so nothing is scored. --target names one.")
    classes = Classes(model.classes_.tolist())
    if "positive" in settings:
        settings["positive"] = classes.get(settings["positive"], settings["positive"])
    if isinstance(settings.get("class_prior"), dict):
        settings["class_prior"] = {classes.get(text, text): share for text, share in settings["class_prior"].items()}
    folder = prepare_folder(output, [model_path, data], export)
    deliver(console, bayesnb.assess(model, rows, labels, **settings), data, folder, export)
