"""The commands that write a model file: `fit` and `recalibrate`."""

import inspect
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, logger, pass_console
from bayesnb.cli.data import column_flags, open_training, reading_flags, target_of
from bayesnb.cli.exits import DiagnosticsFailed
from bayesnb.cli.flags import Command, flag_group, groups_flag, model_flags, with_prior_fields
from bayesnb.cli.saved import Query, found_target_flag, query_command
from bayesnb.core.errors import InputError, listed
from bayesnb.files.outputs import check_writable

if TYPE_CHECKING:
    import pandas as pd

    from bayesnb.tables.reading import OpenTable

MOST_HELD = 100_000_000  # Bytes of rows. A larger table is streamed, to keep memory use bounded.
_MOST_SHOWN = 10  # Classes that `recalibrate` describes in words. --json gives them all.
_WEIGHTS = " weights"  # No column of a file has this name, since the reader strips leading spaces.


def _require_file(context: click.Context, flag: click.Parameter, output: str) -> str:
    if output == "-":
        raise click.BadParameter("A model cannot be written to standard output; name a file.")
    return output


_output_flag = click.option(
    "-o", "--output", required=True, metavar="FILE", callback=_require_file, help="The model file to write."
)


@reading_flags
@column_flags
@model_flags
@flag_group("design", "Options", groups_flag())
@click.command(cls=Command, short_help="Fit one classifier and save it.")
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column of class labels.")
@_output_flag
@click.option("--method", type=click.Choice(["bayesian", "plug-in"]), default="bayesian", show_default=True)
@click.option("--stream/--no-stream", default=None, help="Fit a chunk at a time.  [default: past 100 MB of rows]")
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
    check_writable(output, [data])
    model = _classifier(method, settings, console)
    target = target_of(data, target, reading)
    if stream is None and settings.get("semi_supervised"):
        stream = False
    with open_training(data, target, design.get("groups"), settings, columns, reading, _WEIGHTS) as table:
        _train(model, table, console.chunks(table), target, stream)
    del table  # Frees its buffers for sampling, which a streamed fit has yet to do.
    families = model.families_
    for family in dict.fromkeys(families.values()):
        console.say(f"  {family}: {listed((column for column in families if families[column] == family), most=40)}")
    logger.info("Saving the model.")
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
            "families": families,
            "dropped_columns": model.dropped_columns_,
            "diagnostics": diagnosis.to_dict() if diagnosis else None,
            "unlabelled_gain": gain,
            "warnings": console.warnings,
        },
    )
    if console.strict and diagnosis and not diagnosis.ok:
        raise DiagnosticsFailed


def _classifier(method: str, settings: dict[str, Any], console: Console) -> Any:
    """The unfitted classifier. A flag of the other method is refused, except for the seed, which does no harm."""
    is_bayesian = method == "bayesian"
    classifier = bayesnb.BayesianClassifier if is_bayesian else bayesnb.PlugInClassifier
    known = inspect.signature(classifier).parameters
    for name in settings:
        if name.removesuffix("_field") not in (*known, "random_state"):  # --prior-field goes with --prior.
            other = "plug-in" if is_bayesian else "bayesian"
            raise click.UsageError(f"--{name.replace('_', '-')} is a setting of --method {other}, not of {method}.")
    settings = {"random_state": 0, "progress": console.shows_progress} | with_prior_fields(settings)
    return classifier(**{name: value for name, value in settings.items() if name in known})


def _train(model: Any, table: "OpenTable", chunks: Iterator["pd.DataFrame"], target: str, stream: bool | None) -> None:
    """Call ``fit`` on all the rows, or ``partial_fit`` on each chunk. If ``stream`` is None, their size decides."""
    from bayesnb.families import FAMILIES
    from bayesnb.tables.reading import memory_of

    def arguments(rows: "pd.DataFrame") -> dict[str, Any]:
        weights = rows[_WEIGHTS].fillna(1) if _WEIGHTS in rows else None
        return {
            "X": rows.drop(columns=[target, _WEIGHTS], errors="ignore"),
            "y": rows[target],
            "sample_weight": weights,
        }

    held, size = [], 0
    for chunk in chunks if stream is None else ():
        held.append(chunk)
        size += memory_of(chunk)
        if stream := size > MOST_HELD:
            break
    chunks = chain((held.pop(0) for _ in range(len(held))), chunks)  # Each is freed once it has been used.
    if not stream:
        rows = table.joined(chunks)
        logger.info(f"Fitting to {len(rows):,} rows.")
        model.fit(**arguments(rows))
        return
    for name in model.family.values() if isinstance(model.family, dict) else [model.family]:
        if name in FAMILIES and FAMILIES[name].needs_rows:  # `partial_fit` refuses too, but cannot name the flag.
            raise InputError(f"The {name} family needs all rows at once. Pass --no-stream, or use gaussian.")
    for chunk in chunks:
        model.partial_fit(**arguments(chunk))


@reading_flags
@query_command("Recalibrate a saved model to a new population, from labelled rows.", _output_flag)
@found_target_flag
def recalibrate(query: Query, target: str | None) -> None:
    """Save a copy of MODEL whose probabilities are calibrated to the population of DATA.

    DATA must be a labelled, representative sample of that population, on which the model was not trained.

    \b
    Examples:
      bayesnb recalibrate sepsis.nc other-hospital.csv -o sepsis-there.nc
    """
    rows, labels = query.labelled_rows(target)
    if labels is None:
        raise InputError(
            f"No column of {query.data} holds the model's classes. Name the column of labels with --target."
        )
    updated = query.model.recalibrated(rows, labels)
    updated.save(query.output)

    names = list(map(str, updated.classes_))
    before = query.model.predict_proba(rows[labels.notna()]).mean(axis=0)
    after, found = updated.class_weights_, updated.recalibration_
    sentences = [f"Recalibrated on {found['rows']:,} rows. The log odds are multiplied by {found['slope']:.2f}."]
    for name, old, new in zip(names[:_MOST_SHOWN], before, after, strict=False):
        sentences.append(f"The mean probability of {name!r} goes from {old:.1%} to {new:.1%}.")
    by_class = {"intercepts": found["intercepts"].values(), "mean_before": before, "mean_after": after}
    facts = {key: dict(zip(names, map(float, values), strict=True)) for key, values in by_class.items()}
    query.console.result(sentences, found | facts | {"output": query.output, "warnings": query.console.warnings})
    query.console.say(f"Wrote {query.output}.")
