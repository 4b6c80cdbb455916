"""`bayesnb report`."""

from typing import Any

import click

import bayesnb
from bayesnb.cli.compare import Destination, export_flag, report_command, scoring_flags
from bayesnb.cli.data import reading_flags
from bayesnb.cli.flags import flag_group
from bayesnb.cli.saved import Classes, absent_flag, found_target_flag, labelled_rows
from bayesnb.cli.settings import class_prior_flag, seed_flag
from bayesnb.cli.training import NO_GROUPS


@reading_flags
@flag_group(
    "settings",
    "Options",
    *scoring_flags(),
    class_prior_flag("The classes' shares in these rows' population.  [default: the model's]"),
    seed_flag(),
)
@report_command("Validate a saved model on some rows, and write a report.")
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@found_target_flag
@absent_flag
@export_flag
def report(
    to: Destination,
    model_path: str,
    data: str,
    target: str | None,
    absent_as_gaps: bool,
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
    model = bayesnb.load(model_path)
    if settings.get("groups") == NO_GROUPS:
        settings["groups"] = False
    elif "groups" in settings:
        reading = reading | {"id": (*reading.get("id", ()), settings["groups"])}
    if "by" in settings:
        reading = reading | {"carried": [settings["by"]]}
    rows, labels = labelled_rows(to.console, model, data, target, absent_as_gaps, reading)
    if labels is None:
        to.console.say("No column holds the model's classes, so nothing is scored. --target names one.")
    classes = Classes(model.classes_.tolist())
    if "positive" in settings:
        settings["positive"] = classes.get(settings["positive"], settings["positive"])
    if isinstance(settings.get("class_prior"), dict):
        settings["class_prior"] = {classes.get(text, text): share for text, share in settings["class_prior"].items()}
    to.prepare(model_path, data)
    to.deliver(bayesnb.assess(model, rows, labels, **settings), data)
