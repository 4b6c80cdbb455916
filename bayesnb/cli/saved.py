"""What the commands on a saved model share: rows read as it was trained, its labels, and a table as the result."""

import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TextIO

import click

import bayesnb
from bayesnb.cli.console import Console
from bayesnb.cli.data import as_trained, open_data
from bayesnb.cli.exits import DiagnosticsFailed
from bayesnb.core.errors import silenced
from bayesnb.files.outputs import atomic, check_writable
from bayesnb.files.writing import write_csv, write_json

if TYPE_CHECKING:
    import pandas as pd

absent_flag = click.option("--absent-as-gaps", is_flag=True, help="Do without the trained columns that DATA lacks.")
file_flag = click.option(
    "-o", "--output", default="-", metavar="FILE", help="The CSV file to write.  [default: standard output]"
)
found_target_flag = click.option(
    "--target", metavar="COLUMN", help="The column of class labels.  [default: found by its values]"
)


class Classes(Mapping[str, Any]):
    """A model's labels by their text. Where that matches none, a number or truth value may be spelt another way.

    >>> classes = Classes([0, "1.5", "01", "001"])
    >>> classes["0.0"], classes["1.50"], classes["01"], "1" in classes
    (0, '1.5', '01', False)
    """

    def __init__(self, labels: Iterable[Any]) -> None:
        self._labels = {str(label): label for label in labels}
        self._alike: dict[Any, list[Any]] = {}
        for text, label in self._labels.items():
            self._alike.setdefault(_meaning(text), []).append(label)

    def __getitem__(self, text: str) -> Any:
        if text not in self._labels and len(alike := self._alike.get(_meaning(text), [])) == 1:
            return alike[0]
        return self._labels[text]

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)


def _meaning(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text.lower() if text.lower() in ("true", "false") else text


def trusted_model(console: Console, path: str, output: str, inputs: list[str]) -> Any:
    """The saved model, once it is clear that its answers may be given and can be written."""
    if output != "-":
        check_writable(output, inputs=[path, *inputs])
    model = bayesnb.load(path)
    if console.strict and hasattr(model, "diagnose") and not model.diagnose().ok:
        raise DiagnosticsFailed
    return model


@contextmanager
def chunks_for(
    console: Console, model: Any, data: str, absent_as_gaps: bool, reading: dict[str, Any]
) -> Iterator[Iterator["pd.DataFrame"]]:
    """The model's columns of a file of any size. Its blank cells are judged once, when all have been counted."""
    from bayesnb.columns.gaps import Blanks, BlankWarning
    from bayesnb.core.table import Table
    from bayesnb.estimator.classifier import fitted

    blanks = Blanks(0, {})

    def counting(chunks: Iterable["pd.DataFrame"]) -> Iterator["pd.DataFrame"]:
        nonlocal blanks
        for chunk in chunks:
            blanks += Blanks.of(Table.of(chunk))
            yield chunk

    with open_data(data, **reading, **_reading_for(model, absent_as_gaps)) as table, silenced(BlankWarning):
        yield counting(console.chunks(table))
    fitted(model).layout.schema.warn_of_blanks(blanks, model.families_)


def _reading_for(model: Any, absent_as_gaps: bool) -> dict[str, Any]:
    """Options for the reader. The flag becomes the model's setting, which may be on already."""
    model.set_params(absent_as_gaps=absent_as_gaps or model.absent_as_gaps)
    return as_trained(model) | {"absent": "gaps" if model.absent_as_gaps else "refuse"}


def labelled_rows(
    console: Console, model: Any, data: str, target: str | None, absent_as_gaps: bool, reading: dict[str, Any]
) -> tuple["pd.DataFrame", "pd.Series | None"]:
    """A whole file, and its labels if it has a column of them. A row with no label is kept."""
    classes = Classes(model.classes_.tolist())
    options = _reading_for(model, absent_as_gaps) | {"keep_unlabelled": True}
    with open_data(data, classes=classes, target=target, **reading, **options) as table:
        rows = table.joined(console.chunks(table))
    if table.target is None:
        return rows, None
    console.say(f"The labels are in {table.target!r}.")
    texts = rows.pop(table.target).astype(object)
    labels = texts.map(lambda text: classes.get(text, text), na_action="ignore")
    return rows, labels


def write_table(console: Console, pieces: Iterable["pd.DataFrame"], output: str) -> None:
    """As CSV, or as JSON on standard output. An index that has a name goes first."""
    rows = 0

    def shown() -> Iterator["pd.DataFrame"]:
        nonlocal rows
        for piece in pieces:
            rows += len(piece)
            yield piece.reset_index(allow_duplicates=True) if piece.index.names[0] else piece

    with _destination(output) as stream:
        if console.json and output == "-":
            write_json(shown(), stream)
        else:
            for number, piece in enumerate(shown()):
                write_csv(piece, stream, header=number == 0)
    if output != "-" and console.json:
        console.result([], {"output": output, "rows": rows, "warnings": console.warnings})
    elif output != "-":
        console.say(f"Wrote {output}.")


@contextmanager
def _destination(output: str) -> Iterator[TextIO]:
    if output == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # The same bytes as in a file, in any locale.
        yield sys.stdout
        return
    with atomic(output) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        yield stream
