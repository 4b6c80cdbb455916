"""The commands that write a report: `compare`, `report` and `demo`."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import NO_GROUPS, column_flags, open_training, reading_flags, target_of
from bayesnb.cli.exits import DiagnosticsFailed
from bayesnb.cli.flags import (
    Command,
    Flag,
    class_prior_flag,
    cutoff_flag,
    flag_group,
    groups_flag,
    model_flags,
    positive_flag,
    seed_flag,
    with_prior_fields,
)
from bayesnb.cli.saved import absent_flag, found_target_flag, labelled_rows, with_labels
from bayesnb.files.outputs import check_writable, make_folder, require_ours

export_flag = click.option(
    "--export", is_flag=True, help="Also write every table and figure, and a folder of those for a paper."
)


@dataclass
class Destination:
    """Where a command's results go: the console, the ``folder`` of the report, and its ``export`` subfolder."""

    console: Console
    folder: Path
    export: bool

    def prepare(self, *inputs: str) -> Path:
        """Make the folder, and refuse before the work is done if an output cannot be written or is an input."""
        self.folder = make_folder(self.folder)
        outputs = [self.folder / "report.html", self.folder / "summary.json"]
        if self.export:  # The names of the exports are not known yet, so any file there might be replaced.
            outputs += [path for path in make_folder(self.folder / "export").rglob("*") if path.is_file()]
        for path in outputs:
            check_writable(path, inputs)
        if self.export:  # Every export writes this file, so a user's own file of that name is found now.
            require_ours(self.folder / "export", ["methods.txt"])
        return self.folder

    def deliver(self, results: Any, data: str = "-") -> None:
        """Print the verdict, and then write the report, whose figures take seconds.

        The report is written even if the verdict cannot be printed, and even if --strict then fails the run, since it
        says what went wrong.
        """
        console, folder = self.console, self.folder
        results.source = None if data == "-" else Path(data).name
        summary = results.summary()
        try:
            console.result(results.headline, summary)
        finally:
            results.write(folder)
            if self.export:
                console.say(f"Exported the tables and figures to {results.export(folder / 'export')}.")
        console.say(f"Wrote {folder / 'report.html'} and {folder / 'summary.json'}.")
        if console.strict and not results.ok:
            raise DiagnosticsFailed


def report_command(summary: str, folder: str = "bayesnb-report") -> Callable[[Callable[..., None]], click.Command]:
    """Make a command that writes into a folder, from a function of a ``Destination`` and of its own flags."""

    def attach(function: Callable[..., None]) -> click.Command:
        words = "The folder to write into; it is created if need be."

        @click.command(cls=Command, short_help=summary)
        @click.option("-o", "--output", metavar="DIR", default=folder, show_default=True, help=words)
        @console_flags
        @pass_console
        @wraps(function)
        def command(console: Console, output: Path, export: bool = False, **own: Any) -> None:
            # Imports and JAX make many lasting objects, which Python's cycle collector would scan again and again.
            gc.set_threshold(100_000)
            function(Destination(console, output, export), **own)

        return command

    return attach


def scoring_flags() -> list[Flag]:
    return [
        groups_flag(),
        Flag(
            "--by", "Also give scores and calibration for each value of this column, such as a site.", metavar="COLUMN"
        ),
        positive_flag(),
        cutoff_flag(),
    ]


design_flags = flag_group(
    "design",
    "The comparison",
    Flag("--cv", "The number of stratified folds.  [default: 5]", type=int, metavar="N"),
    Flag("--time", "Train on earlier rows and score later ones, by this column of dates or numbers.", metavar="COLUMN"),
    *scoring_flags(),
    Flag("--learning-curves", "Also train on parts of each fold.", is_flag=True),
    Flag("--ranking", "Also rank covariance forms and priors by leave-one-out.", is_flag=True),
)


@reading_flags
@column_flags
@model_flags
@design_flags
@report_command("Compare the plug-in and Bayesian classifiers, and write a report.")
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column of class labels.")
@export_flag
def compare(
    to: Destination,
    data: str,
    target: str | None,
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
    from bayesnb.core.workers import spare_cores

    # The workers load their libraries while this process does, and stay to help with the report.
    with spare_cores("bayesnb.evaluation.comparing"):
        target = target_of(data, target, reading)
        settings = with_prior_fields(settings)
        reading = reading | {"carried": [design[flag] for flag in ("by", "time") if flag in design]}
        if "time" in design:
            columns = columns | {"drop": (*columns.get("drop", ()), design["time"])}
        with open_training(data, target, design.pop("groups", None), settings, columns, reading) as table:
            rows = table.joined(to.console.chunks(table))
        to.prepare(data)
        settings = {"progress": to.console.shows_progress} | settings
        to.deliver(bayesnb.compare(rows.drop(columns=target), rows[target], **design, **settings), data)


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
    to.prepare(model_path, data)
    to.deliver(bayesnb.assess(model, rows, labels, **with_labels(settings, model)), data)


@flag_group("settings", "Options", seed_flag())
@report_command("Work through an example with three classes.", "bayesnb-demo")
def demo(to: Destination, settings: dict[str, int]) -> None:
    """Work through an example with three classes and two features.

    Prints Bayes' rule for three points, and writes the density contours, the decision maps and a report.

    \b
    Examples:
      bayesnb demo
      bayesnb demo -o example --seed 1
    """
    folder, console = to.prepare(), to.console
    from bayesnb.evaluation.demo import write_demo

    comparison, table = write_demo(folder, progress=console.shows_progress, **settings)
    text = table.to_string(index=False, float_format="{:.4f}".format, na_rep="")
    console.result([text, "", *comparison.headline], comparison.summary())
    console.say(f"Wrote {folder / 'report.html'}, with its table and pictures beside it.")
    if console.strict and not comparison.ok:
        raise DiagnosticsFailed
