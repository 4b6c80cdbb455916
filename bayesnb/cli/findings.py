"""What `compare` and `report` share: a folder checked before the work, and a verdict after it."""

import gc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bayesnb.cli.console import Console
from bayesnb.cli.exits import DiagnosticsFailed
from bayesnb.cli.flags import Flag
from bayesnb.files.outputs import check_writable, make_folder, require_ours

if TYPE_CHECKING:
    from bayesnb.api.results import Results

_EXPORTS = "export"


def folder_flag(default: str) -> Callable[..., Any]:
    words = "The folder to write into; it is created if need be."
    return click.option("-o", "--output", metavar="DIR", default=default, show_default=True, help=words)


export_flag = click.option(
    "--export", is_flag=True, help="Also write each table as CSV and LaTeX, and each figure as SVG and PDF."
)


def by_flag() -> Flag:
    return Flag(
        "--by", "Also give scores and calibration for each value of this column, such as a site.", metavar="COLUMN"
    )


def cutoff_flag() -> Flag:
    return Flag("--cutoff", "The risk from which the event is called.  [default: 0.5]", type=float, metavar="RISK")


def collect_rarely() -> None:
    """Imports and tracing make many lasting objects, which Python's cycle collector would walk again and again."""
    gc.set_threshold(100_000)


def prepare_folder(output: str, inputs: Sequence[str], export: bool = False) -> Path:
    folder = make_folder(output)
    outputs = [folder / "report.html", folder / "summary.json"]
    if export:  # The names of the exports are not known yet, so any file there might be replaced.
        outputs += [path for path in make_folder(folder / _EXPORTS).iterdir() if path.is_file()]
    for path in outputs:
        check_writable(path, inputs)
    if export:  # Every export has this file, so one that is not ours shows before the work is done.
        require_ours(folder / _EXPORTS, ["methods.txt"])
    return folder


def deliver(console: Console, results: "Results", data: str, folder: Path, export: bool) -> None:
    """The verdict comes first, since figures take seconds. The report is written even if nobody reads the verdict,
    and even when --strict then fails the run, since it says what went wrong."""
    results.source = None if data == "-" else Path(data).name
    unprinted = None
    try:
        console.result(results.verdict, results.summary())
    except OSError as error:
        unprinted = error
    results.write(folder)
    if export:
        console.say(f"Exported the tables and figures to {results.export(folder / _EXPORTS)}.")
    if unprinted:
        raise unprinted
    console.say(f"Wrote {folder / 'report.html'} and {folder / 'summary.json'}.")
    if console.strict and not results.ok:
        raise DiagnosticsFailed
