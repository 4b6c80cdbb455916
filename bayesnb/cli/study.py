"""`bayesnb study`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

import bayesnb
from bayesnb.cli.compare import Destination, export_flag, report_command
from bayesnb.cli.console import Console
from bayesnb.cli.data import NO_GROUPS, columns_of, open_training, reading_flags, target_of
from bayesnb.cli.flags import Flag, flag_group, list_flag, model_flags, with_prior_fields
from bayesnb.core.errors import InputError, listed


def _sizes(given: tuple[str, ...]) -> list[int]:
    if not all(item.isdecimal() for item in given):
        raise click.BadParameter("Give whole numbers of training rows, such as 20,50,100.")
    return [int(item) for item in given]


design_flags = flag_group(
    "design",
    "The study",
    list_flag("--sizes", "Numbers of training rows.  [default: 20,50,100,200,500,...]", "N,N", _sizes),
    Flag("--repeats", "Splits of each table.  [default: 5]", type=int, metavar="N"),
)
role_flags = flag_group(
    "roles",
    "Columns (each table takes those that it has; FILE=COLUMN is for one table)",
    Flag("--target", "The column of class labels. May be repeated.", multiple=True, metavar="COLUMN"),
    Flag(
        "--groups", "Rows that share its value are held out together. May be repeated.", multiple=True, metavar="COLUMN"
    ),
    list_flag("--drop", "Leave these out.", "A,B"),
    list_flag("--numeric", "Read these as numbers, whatever they look like.", "A,B"),
    list_flag("--text", "Read these as categories or words, whatever they look like.", "A,B"),
)


@reading_flags
@model_flags
@role_flags
@design_flags
@report_command("Compare the classifiers across tables and training sizes.", "bayesnb-study")
@click.argument("data", nargs=-1, required=True)
@export_flag
def study(
    to: Destination,
    data: tuple[str, ...],
    design: dict[str, Any],
    roles: dict[str, tuple[str, ...]],
    settings: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Find when the Bayesian classifier helps, and whether more rows would, on one table or many.

    Prints a verdict, and writes DIR/report.html and DIR/summary.json. Finished fits are kept in DIR, so the same
    command resumes a run that was stopped. Each DATA is a file, or iris, wine, breast-cancer or three-classes.

    \b
    Examples:
      bayesnb study iris wine breast-cancer
      bayesnb study tables/*.csv --target class --sizes 25,100,400 --repeats 10
      bayesnb study penguins.csv votes.csv --target species --target party
    """
    if "-" in data:
        raise InputError("A study reads files, and not standard input. Save the table, and name the file.")
    settings, files = with_prior_fields(settings), list(dict.fromkeys(data))
    roles = roles | {"id": reading.pop("id", ())}
    columns = {file: columns_of(file, reading) for file in files}
    given = {role: _by_file(role, names, columns) for role, names in roles.items()}
    stems = Counter(Path(file).stem for file in files)
    tables = {}
    for file in files:  # A table is named after its file's stem, unless another file has the same one.
        name = Path(file).stem if stems[Path(file).stem] == 1 else file
        tables[name] = _read(to.console, file, {role: given[role][file] for role in given}, settings, reading)
    settings = {"progress": to.console.shows_progress} | settings
    to.deliver(bayesnb.study(tables, folder=to.prepare(*files), **design, **settings))


def _by_file(role: str, names: tuple[str, ...], columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """The columns that a flag names in each file. Those named as FILE=COLUMN replace the others."""
    if role == "groups" and names == (NO_GROUPS,):
        return {file: [NO_GROUPS] for file in columns}
    own = {file: [name.removeprefix(f"{file}=") for name in names if name.startswith(f"{file}=")] for file in columns}
    shared = [name for name in dict.fromkeys(names) if not any(name.startswith(f"{file}=") for file in columns)]
    if stray := [name for name in shared if not any(name in each for each in columns.values())]:
        raise InputError(f"--{role} names {listed(stray)}, which none of the tables has. Check its spelling.")
    return {file: own[file] or [name for name in shared if name in columns[file]] for file in columns}


def _read(
    console: Console, file: str, roles: dict[str, list[str]], settings: dict[str, Any], reading: dict[str, Any]
) -> tuple[Any, Any]:
    """Read one file as ``(X, y)``, given its columns for each role. The frame records its groups."""
    target, groups = (_only(role, roles.pop(role, []), file) for role in ("target", "groups"))
    target = target_of(file, target, reading)
    reading = reading | {"id": tuple(roles.pop("id"))}
    with open_training(file, target, groups, settings, roles, reading) as table:
        rows = table.joined(console.chunks(table))
    return rows.drop(columns=target), rows[target]


def _only(role: str, names: list[str], file: str) -> str | None:
    if len(names) > 1:
        raise InputError(f"--{role} names both {listed(names)} of {file}. Choose one, with --{role} {file}={names[0]}.")
    return names[0] if names else None
