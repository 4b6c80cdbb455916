"""`bayesnb fit`."""

import inspect
import logging
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import column_flags, reading_flags, target_of
from bayesnb.cli.exits import DiagnosticsFailed
from bayesnb.cli.flags import Command, flag_group, spelt
from bayesnb.cli.settings import groups_flag, model_flags, with_prior_fields
from bayesnb.cli.training import open_training
from bayesnb.core.errors import InputError, listed
from bayesnb.files.outputs import check_writable

if TYPE_CHECKING:
    import pandas as pd

    from bayesnb.files.reading.table import OpenTable

MOST_HELD = 100_000_000  # Bytes of rows. A larger table is streamed.
_WEIGHTS = " weights"  # No column of a file has this name, since outer spaces are removed.


@reading_flags
@column_flags
@model_flags
@flag_group("design", "Options", groups_flag())
@click.command(cls=Command, short_help="Fit one classifier and save it.")
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column of class labels.")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--method", type=click.Choice(["bayesian", "plug-in"]), default="bayesian", show_default=True)
@click.option("--stream/--no-stream", default=None, help="Read in chunks.  [default: past 100 MB of rows]")
@console_flags
@pass_console
def fit(
    console: Console,
    data: str,
    target: str | None,
    output: str,
    method: str,
    stream: bool | None,
    design: dict[str, str],
    settings: dict[str, Any],
    columns: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Fit one classifier to DATA and save it.

    DATA is a CSV, TSV, ARFF, Excel or Parquet file, - for standard input, or one of iris, wine,
    breast-cancer and three-classes.

    \b
    Examples:
      bayesnb fit iris -o iris.nc
      bayesnb fit penguins.csv --target species --drop year -o penguins.nc
      bayesnb fit sms.tsv --target label --method plug-in --smoothing 1 -o spam.nc
    """
    if output == "-":
        raise click.BadParameter("A model is not text; name a file.", param_hint="-o")
    check_writable(output, inputs=[data])
    model = _classifier(method, settings, console)
    groups = design.get("groups")
    target = target_of(data, target, reading)
    with open_training(data, target, groups, settings, columns, reading, _WEIGHTS) as table:
        whole = settings.get("semi_supervised", False)
        _train(model, table, console.chunks(table), target, False if whole and stream is None else stream)
    del table  # Its buffers are better spent on sampling, which a streamed fit has yet to do.
    _say_families(console, model.families_)
    logging.getLogger("bayesnb").info("Saving the model.")
    model.save(output)

    diagnosis = model.diagnose() if method == "bayesian" else None
    gain = getattr(model, "unlabelled_gain_", None)
    counts = dict(zip(model.classes_.tolist(), map(round, model.class_counts_), strict=True))
    console.result(
        [
            f"Fitted the {method.replace('bayes', 'Bayes')} classifier to {sum(counts.values()):,} rows "
            f"of {len(counts):,} classes: {listed(counts)}.",
            *([] if gain is None else [f"The unlabelled rows changed the held-out log loss by {-gain:+z.3f}."]),
            *(diagnosis.advice if diagnosis else ()),
            f"Wrote {output}.",
        ],
        {
            "model": output,
            "method": method,
            "rows": sum(counts.values()),
            "classes": counts,
            "families": model.families_,
            "dropped_columns": model.dropped_columns_,
            "diagnostics": diagnosis.to_dict() if diagnosis else None,
            "unlabelled_gain": gain,
            "warnings": console.warnings,
        },
    )
    if console.strict and diagnosis and not diagnosis.ok:
        raise DiagnosticsFailed


def _say_families(console: Console, families: dict[str, str]) -> None:
    for family in dict.fromkeys(families.values()):
        members = [column for column in families if families[column] == family]
        console.say(f"  {family}: {listed(members, most=40)}")


def _classifier(method: str, settings: dict[str, Any], console: Console) -> Any:
    """A flag of the other method is refused, not ignored; but a seed does no harm to either."""
    classifier = bayesnb.BayesianClassifier if method == "bayesian" else bayesnb.PlugInClassifier
    known = inspect.signature(classifier).parameters
    allowed = {*known, "random_state", *(["prior_field"] if "prior" in known else [])}
    if foreign := [name for name in settings if name not in allowed]:
        other = "plug-in" if method == "bayesian" else "bayesian"
        raise click.UsageError(f"{spelt(foreign[0])} is a setting of --method {other}, not of {method}.")
    settings = {"random_state": 0, "progress": console.shows_progress} | with_prior_fields(settings)
    return classifier(**{name: value for name, value in settings.items() if name in known})


def _train(
    model: Any,
    table: "OpenTable",
    chunks: Iterator["pd.DataFrame"],
    target: str,
    stream: bool | None,
) -> None:
    """Through `fit` if the rows can be held, since it can do more with them; else a chunk at a time."""
    from bayesnb.files.reading.table import memory_of

    held = []
    size = 0
    if stream is None:
        for chunk in chunks:
            held.append(chunk)
            size += memory_of(chunk)
            if size > MOST_HELD:
                stream = True
                break
    if not stream:
        rows = table.joined(chain(held, chunks))
        logging.getLogger("bayesnb").info(f"Fitting to {len(rows):,} rows.")
        model.fit(**_examples(rows, target))
        return
    _require_streamable(model.family)
    for chunk in chain(_drained(held), chunks):
        model.partial_fit(**_examples(chunk, target))


def _examples(rows: "pd.DataFrame", target: str) -> dict[str, Any]:
    weights = rows[_WEIGHTS].fillna(1) if _WEIGHTS in rows else None
    return {"X": rows.drop(columns=[target, _WEIGHTS], errors="ignore"), "y": rows[target], "sample_weight": weights}


def _drained(held: list["pd.DataFrame"]) -> Iterator["pd.DataFrame"]:
    while held:
        yield held.pop(0)


def _require_streamable(family: str | dict[str, str]) -> None:
    """`partial_fit` would refuse too, but could not name the flag."""
    from bayesnb.families import FAMILIES

    for name in family.values() if isinstance(family, dict) else [family]:
        if name in FAMILIES and FAMILIES[name].needs_rows:
            raise InputError(f"The {name} family needs all rows at once. Pass --no-stream, or use gaussian.")
