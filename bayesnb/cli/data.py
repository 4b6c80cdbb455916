"""The DATA argument, and the flags that say how to read it."""

import io
import os
import re
from contextlib import AbstractContextManager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from bayesnb.cli.flags import Flag, flag_group, list_flag
from bayesnb.core.datasets import NAMES, load_builtin
from bayesnb.core.errors import InputError, listed, suggestion

if TYPE_CHECKING:
    from bayesnb.tables.reading import OpenTable

column_flags = flag_group(
    "columns",
    "Choosing columns",
    list_flag("--columns", "Use only these columns as features.", "A,B"),
    list_flag("--drop", "Leave these columns out.", "A,B"),
    list_flag("--numeric", "Read these as numbers, whatever they look like. Dates become days.", "A,B"),
    list_flag("--text", "Read these as categories or words, whatever they look like.", "A,B"),
)
reading_flags = flag_group(
    "reading",
    "Reading the file (the layout is detected unless you give it)",
    list_flag("--id", "Columns that identify the rows, and are not features.", "A,B"),
    Flag("--missing", "A value that means missing, such as -999. May be repeated.", "TEXT", multiple=True),
    Flag("--unlabelled", "A label that means that the class is unknown. May be repeated.", "TEXT", multiple=True),
    Flag("--delimiter", "What separates cells: comma, semicolon, tab, bar, space, or one character.", "MARK"),
    Flag("--decimal", "The decimal mark: point or comma.", "MARK"),
    Flag("--date-format", "How times are written, as a strftime format such as %d/%m/%Y.", "FORMAT"),
    Flag("--encoding", "The text encoding, such as utf-8, utf-16 or cp1252.", "NAME"),
    Flag(
        "--quoting",
        "How cells are quoted. With none, quotes are ordinary characters.",
        type=click.Choice(["standard", "single", "none"]),
    ),
    Flag("--header-line", "The line that holds the column names, or 0 if there is none.", "N", type=int),
    Flag("--sheet", "The sheet to read from an Excel workbook.", "NAME"),
    Flag(
        "--ragged",
        "What to do with a row that has too few or too many cells.  [default: refuse]",
        type=click.Choice(["refuse", "pad", "skip"]),
    ),
    Flag("--number-repeats", "Number repeated column names, so that a second x becomes x_2.", is_flag=True),
)


def open_data(data: str, **settings: Any) -> AbstractContextManager["OpenTable"]:
    """Open DATA. ``settings`` are fields of ``ReadOptions`` and of ``Hints``."""
    from bayesnb.tables.options import Hints, ReadOptions
    from bayesnb.tables.reading import open_table

    hints = {field.name: settings.pop(field.name) for field in fields(Hints) if field.name in settings}
    return open_table(_source(data), ReadOptions(**settings), Hints(**hints))


def columns_of(data: str, reading: dict[str, Any]) -> list[str]:
    """The names of DATA's columns."""
    from bayesnb.tables.options import ReadOptions
    from bayesnb.tables.reading import column_names

    return column_names(_source(data), ReadOptions(**reading))


def target_of(data: str, target: str | None, reading: dict[str, Any]) -> str:
    """The name of the column of labels. It is never guessed for a file, but the error lists the file's columns."""
    if target is not None:
        return target
    if _is_built_in(data):
        return load_builtin(data)[1]
    names = columns_of(data, reading)
    raise InputError(f"Name the column of class labels with --target. {data} has {listed(names, most=30)}.")


def _source(data: str) -> str | io.StringIO:
    """What the reader should open. A built-in table becomes CSV text, so that every flag applies to it too."""
    if _is_built_in(data):
        text = io.StringIO(load_builtin(data)[0].to_csv(index=False))
        text.name = data
        return text
    if re.fullmatch(r"\w[\w-]*", data) and not os.path.exists(data):  # Probably a misspelt built-in name.
        raise InputError(
            f"There is no file {data}, and the built-in data are {listed(NAMES)}.{suggestion(data, NAMES)}"
        )
    return data


def _is_built_in(data: str) -> bool:
    return data in NAMES and not os.path.isfile(data)


if TYPE_CHECKING:
    from bayesnb.tables.reading import OpenTable

NO_GROUPS = "none"
_READ_AS = {  # The reading option that each family needs.
    "numeric": ("gaussian", "student_t", "multinomial", "poisson"),
    "text": ("word_counts", "word_presence"),
}


def open_training(
    data: str,
    target: str,
    groups: str | None,
    settings: dict[str, Any],
    columns: dict[str, Any],
    reading: dict[str, Any],
    weights: str | None = None,
) -> AbstractContextManager["OpenTable"]:
    """Open training rows. A column that the ``settings`` give a family is kept, and is read as that family needs.

    ``groups`` is a column's name or "none". The frames record it, so it need not be passed to the library again.
    """
    options = reading | columns
    families = settings["family"] if isinstance(settings.get("family"), dict) else {}
    for option, needing in _READ_AS.items():
        options[option] = [*options.get(option, ()), *(column for column in families if families[column] in needing)]
    if groups and groups != NO_GROUPS:  # Read as an identifier, so that it is not a feature.
        options["id"] = [*options.get("id", ()), groups]
    return open_data(
        data,
        **options,
        target=target,
        kept=[column for column in families if families[column] != "auto"],
        groups=False if groups == NO_GROUPS else groups,
        weights=weights,
        keep_unlabelled=settings.get("semi_supervised", False),
    )
