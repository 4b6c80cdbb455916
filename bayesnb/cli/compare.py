"""`bayesnb compare`."""

from typing import Any

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import column_flags, reading_flags, target_of
from bayesnb.cli.findings import by_flag, collect_rarely, cutoff_flag, deliver, export_flag, folder_flag, prepare_folder
from bayesnb.cli.flags import Command, Flag, flag_group
from bayesnb.cli.settings import groups_flag, model_flags, positive_flag, with_prior_fields
from bayesnb.cli.training import open_training

design_flags = flag_group(
    "design",
    "The comparison",
    Flag("--cv", "The number of stratified folds.  [default: 5]", type=int, metavar="N"),
    groups_flag(),
    Flag("--time", "Train on earlier rows and score later ones, by this column of dates or numbers.", metavar="COLUMN"),
    by_flag(),
    positive_flag(),
    cutoff_flag(),
    Flag("--learning-curves", "Also train on parts of each fold.", is_flag=True),
    Flag("--ranking", "Also rank covariance forms and priors by leave-one-out.", is_flag=True),
)


@reading_flags
@column_flags
@model_flags
@design_flags
@click.command(cls=Command, short_help="Compare the plug-in and Bayesian classifiers, and write a report.")
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column of class labels.")
@folder_flag("bayesnb-report")
@export_flag
@console_flags
@pass_console
def compare(
    console: Console,
    data: str,
    target: str | None,
    output: str,
    export: bool,
    design: dict[str, Any],
    settings: dict[str, Any],
    columns: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Cross-validate the plug-in and Bayesian classifiers on DATA.

    Prints a verdict, and writes DIR/report.html and DIR/summary.json. DATA is a CSV, TSV, ARFF, Excel or
    Parquet file, - for standard input, or one of iris, wine, breast-cancer and three-classes.

    \b
    Examples:
      bayesnb compare wine
      bayesnb compare penguins.csv --target species -o results
      bayesnb compare visits.csv --target died --time admitted --by site --cutoff 0.1
      bayesnb compare votes.xlsx --target party --covariance diagonal --strict
    """
    collect_rarely()
    from bayesnb.core.workers import spare_cores

    with spare_cores("bayesnb.api.comparing"):  # They load while this process does, and help with the report too.
        target = target_of(data, target, reading)
        settings = with_prior_fields(settings)
        reading = reading | {"carried": [design[flag] for flag in ("by", "time") if flag in design]}
        if "time" in design:
            columns = columns | {"drop": (*columns.get("drop", ()), design["time"])}
        with open_training(data, target, design.pop("groups", None), settings, columns, reading) as table:
            rows = table.joined(console.chunks(table))
        folder = prepare_folder(output, [data], export)
        settings = {"random_state": 0, "progress": console.shows_progress} | settings
        comparison = bayesnb.compare(rows.drop(columns=target), rows[target], **design, **settings)
        deliver(console, comparison, data, folder, export)
