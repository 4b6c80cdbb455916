"""`bayesnb predict`."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import as_trained, labels_by_text, open_data, reading_flags
from bayesnb.cli.exits import DiagnosticsFailed
from bayesnb.cli.flags import Command, Flag, flag_group
from bayesnb.cli.settings import class_prior_flag
from bayesnb.files.writing import atomic, check_writable, write_csv, write_json

if TYPE_CHECKING:
    import pandas as pd

_CELLS_AT_ONCE = 2_000_000  # Of output, which for many classes is far wider than the input.

decision_flags = flag_group(
    "policy",
    "Decisions",
    Flag("--prob", "The mass of the credible intervals.  [default: 0.9]", type=float, metavar="P"),
    Flag("--novelty", "A row is novel below this tail probability.  [default: 0.01]", type=float, metavar="P"),
    Flag("--threshold", "Abstain unless some class is this probable.", type=float, metavar="P"),
    Flag("--costs", "A table with a row for each true class and a column for each decision.", metavar="FILE"),
    class_prior_flag("Class weights for a population unlike the training rows."),
)


@reading_flags
@decision_flags
@click.command(cls=Command, short_help="Classify new rows with a saved model.")
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("-o", "--output", default="-", metavar="FILE", help="The CSV file to write.  [default: standard output]")
@console_flags
@pass_console
def predict(
    console: Console, model_path: str, data: str, output: str, policy: dict[str, Any], reading: dict[str, Any]
) -> None:
    """Classify the rows of DATA with a saved MODEL.

    Gives a row for each row of DATA, in order: its identifiers, the prediction, the class
    probabilities, and the reasons not to trust them. DATA may be larger than memory.

    \b
    Examples:
      bayesnb predict penguins.nc new.csv
      bayesnb predict penguins.nc new.xlsx --id tag --threshold 0.9 -o predictions.csv
      cat new.csv | bayesnb predict penguins.nc - --json
    """
    if output != "-":
        check_writable(output, inputs=[model_path, data, policy.get("costs", "")])
    model = bayesnb.load(model_path)
    if console.strict and hasattr(model, "diagnose") and not model.diagnose().ok:
        raise DiagnosticsFailed
    policy = _in_terms_of(model, policy)
    with open_data(data, **reading, **as_trained(model)) as table, _destination(output) as stream:
        pieces = _predictions(model, console.chunks(table), policy)
        if console.json and output == "-":
            write_json(pieces, stream)
        else:
            for number, piece in enumerate(pieces):
                write_csv(piece, stream, header=number == 0)
    if output != "-" and console.json:
        console.result([], {"output": output, "rows": table.rows_read, "warnings": console.warnings})
    elif output != "-":
        console.say(f"Wrote {output}.")


def _predictions(model: Any, chunks: Iterable["pd.DataFrame"], policy: dict[str, Any]) -> Iterator["pd.DataFrame"]:
    step = max(_CELLS_AT_ONCE // (4 * len(model.classes_) + 10), 1)
    for chunk in chunks:
        for start in range(0, len(chunk), step):
            piece = model.predict_table(chunk.iloc[start : start + step], **policy)
            yield piece.reset_index(allow_duplicates=True) if piece.index.names[0] else piece


def _in_terms_of(model: Any, policy: dict[str, Any]) -> dict[str, Any]:
    """The policy with the model's own labels, and with the cost file read."""
    labels, policy = labels_by_text(model), dict(policy)
    if isinstance(prior := policy.get("class_prior"), dict):
        policy["class_prior"] = {labels.get(name, name): weight for name, weight in prior.items()}
    if "costs" in policy:
        from bayesnb.files.reading.options import Options
        from bayesnb.files.reading.table import column_names

        true_class = column_names(policy["costs"], Options(columns=list(labels)))[0] or "column_1"
        costs = bayesnb.read_table(policy["costs"], id=true_class, columns=labels, numeric=labels)
        policy["costs"] = costs.rename(index=labels, columns=labels)
    return policy


@contextmanager
def _destination(output: str) -> Iterator[TextIO]:
    if output == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # The same bytes as in a file, in any locale.
        yield sys.stdout
        return
    with atomic(output) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        yield stream
