"""`bayesnb demo`."""

import json
from pathlib import Path

import click

from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.exits import DiagnosticsFailed
from bayesnb.cli.findings import collect_rarely, folder_flag, prepare_folder
from bayesnb.cli.flags import Command, flag_group
from bayesnb.cli.settings import seed_flag


@flag_group("settings", "Options", seed_flag())
@click.command(cls=Command, short_help="Work through an example with three classes.")
@folder_flag("bayesnb-demo")
@console_flags
@pass_console
def demo(console: Console, output: str, settings: dict[str, int]) -> None:
    """Work through an example with three classes and two features.

    Prints Bayes' rule for three points, and writes the density contours, the decision maps and a report.

    \b
    Examples:
      bayesnb demo
      bayesnb demo -o example --seed 1
    """
    collect_rarely()
    folder = prepare_folder(output, [])
    from bayesnb.api.demo import write_demo

    write_demo(folder, progress=console.shows_progress, **settings)
    summary = json.loads((folder / "summary.json").read_text("utf-8"))
    console.result([_as_table(folder / "bayes_table.csv"), "", *summary["verdict"]], summary)
    console.say(f"Wrote {folder / 'report.html'}, with its table and pictures beside it.")
    if console.strict and not summary["ok"]:
        raise DiagnosticsFailed


def _as_table(path: Path) -> str:
    import pandas as pd

    return pd.read_csv(path).to_string(index=False, float_format="{:.4f}".format, na_rep="")
