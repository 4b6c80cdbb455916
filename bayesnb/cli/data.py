"""The DATA argument, and the flags that say how to read it."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from bayesnb.cli.flags import Flag, flag_group, list_flag
from bayesnb.core.datasets import NAMES, load_builtin
from bayesnb.core.errors import InputError, listed, suggestion

if TYPE_CHECKING:
    from bayesnb.files.reading.table import OpenTable

_TEXT_FAMILIES = {"word_counts", "word_presence"}
_NUMERIC_FAMILIES = {"gaussian", "student_t", "multinomial", "poisson"}

column_flags = flag_group(
    "columns",
    "Choosing columns",
    list_flag("--columns", "Use only these features.", "A,B"),
    list_flag("--drop", "Leave these out.", "A,B"),
    list_flag("--numeric", "Read these as numbers, whatever they look like; dates as days.", "A,B"),
    list_flag("--text", "Read these as categories or words, whatever they look like.", "A,B"),
)
reading_flags = flag_group(
    "reading",
    "Reading the file (each is worked out unless given)",
    list_flag("--id", "Columns that name the rows.", "A,B"),
    Flag("--missing", "Another spelling of a gap. May be repeated.", multiple=True, metavar="TEXT"),
    Flag("--unlabelled", "A label that means unknown. May be repeated.", multiple=True, metavar="TEXT"),
    Flag("--delimiter", "comma, semicolon, tab, bar, space, or one character.", metavar="MARK"),
    Flag("--decimal", "point or comma.", metavar="MARK"),
    Flag("--encoding", "Such as utf-8, utf-16 or cp1252.", metavar="NAME"),
    Flag("--quoting", "With none, quotes are ordinary characters.", type=click.Choice(["standard", "single", "none"])),
    Flag("--header-line", "The line of the column names; 0 if there is none.", type=int, metavar="N"),
    Flag("--sheet", "The Excel sheet.", metavar="NAME"),
    Flag(
        "--ragged",
        "For rows of the wrong length.  [default: refuse]",
        type=click.Choice(["refuse", "pad", "skip"]),
    ),
    Flag("--number-repeats", "Call a second column x 'x_2'.", is_flag=True),
)


@contextmanager
def open_data(data: str, **settings: Any) -> Iterator["OpenTable"]:
    """A file, standard input or a built-in table, which is read as a file is, so that every flag applies.

    `settings` are the fields of `ReadOptions` and of `Hints`.
    """
    from bayesnb.files.reading.options import Hints, ReadOptions
    from bayesnb.files.reading.table import open_table

    source: Any = data
    if _is_built_in(data):
        source = io.StringIO(load_builtin(data)[0].to_csv(index=False))
        source.name = data
    else:
        _require_known(data)
    hints = {field.name: settings.pop(field.name) for field in fields(Hints) if field.name in settings}
    with open_table(source, ReadOptions(**settings), Hints(**hints)) as table:
        yield table


def target_of(data: str, target: str | None, reading: dict[str, Any]) -> str:
    """The column of labels. That of a file is never guessed, but the error shows what there is."""
    if target is not None:
        return target
    if _is_built_in(data):
        return load_builtin(data)[1]
    names = columns_of(data, reading)
    raise InputError(f"Name the column of class labels with --target. {data} has {listed(names, most=30)}.")


def columns_of(data: str, reading: dict[str, Any]) -> list[str]:
    """The names of a file's or a built-in table's columns."""
    if _is_built_in(data):
        return list(load_builtin(data)[0].columns)
    from bayesnb.files.reading.options import ReadOptions
    from bayesnb.files.reading.table import column_names

    _require_known(data)
    return list(column_names(data, ReadOptions(**reading)))


def as_chosen(columns: dict[str, Any], family: Any) -> dict[str, Any]:
    """Reading options for training: a column that was given a family is read as that family needs."""
    families = family if isinstance(family, dict) else {}
    numeric = [column for column, name in families.items() if name in _NUMERIC_FAMILIES]
    text = [column for column, name in families.items() if name in _TEXT_FAMILIES]
    return columns | {
        "numeric": (*columns.get("numeric", ()), *numeric),
        "text": (*columns.get("text", ()), *text),
        "kept": [column for column, name in families.items() if name != "auto"],
    }


def as_trained(model: Any) -> dict[str, Any]:
    """Reading options for a fitted model, so that a few new rows cannot change a column's type."""
    from bayesnb.estimator.classifier import fitted

    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            "This model was fitted on columns without names, which cannot be matched with a file's. "
            "Fit it on a data frame, or use it from Python."
        )
    learned = fitted(model)
    related = [column for relations in learned.relations for column in relations.columns]
    return {"columns": tuple(model.families_), "trained": learned.layout.schema, "optional": related}


def _require_known(data: str) -> None:
    """A bare word that is no file was most likely meant as a built-in name."""
    if re.fullmatch(r"\w[\w-]*", data) and not os.path.exists(data):
        raise InputError(
            f"There is no file {data}, and the built-in data are {listed(NAMES)}.{suggestion(data, NAMES)}"
        )


def _is_built_in(data: str) -> bool:
    return data in NAMES and not os.path.isfile(data)
