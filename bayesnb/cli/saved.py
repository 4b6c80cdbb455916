"""What the commands that use a saved model share: their arguments, reading rows for the model, and writing a table."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

import bayesnb
from bayesnb.cli.console import Console, console_flags, pass_console
from bayesnb.cli.data import open_data
from bayesnb.cli.exits import DiagnosticsFailed
from bayesnb.cli.flags import Command
from bayesnb.core.errors import InputError, silenced
from bayesnb.files.outputs import check_writable, write_csv, write_json

if TYPE_CHECKING:
    import pandas as pd

    from bayesnb.tables.reading import OpenTable

absent_flag = click.option(
    "--absent-as-gaps", is_flag=True, help="If DATA lacks one of the model's columns, treat its values as missing."
)
found_target_flag = click.option(
    "--target", metavar="COLUMN", help="The column of class labels.  [default: the one that holds the model's classes]"
)
_csv_flag = click.option(
    "-o", "--output", default="-", metavar="FILE", help="The CSV file to write.  [default: standard output]"
)


@dataclass
class Query:
    """A loaded model, the DATA to ask it about, and where the answer goes."""

    console: Console
    model: Any
    data: str
    output: str
    absent_as_gaps: bool
    reading: dict[str, Any]

    @contextmanager
    def chunks(self) -> Iterator[Iterator["pd.DataFrame"]]:
        """The model's columns of a file of any size. Blank cells are counted over all chunks, and warned of once."""
        from bayesnb.core.table import Table
        from bayesnb.tables.checks import Blanks, BlankWarning

        blanks = Blanks(0, {})

        def counted(chunk: "pd.DataFrame") -> "pd.DataFrame":
            nonlocal blanks
            blanks += Blanks.of(Table.of(chunk))
            return chunk

        with _open_for(self.model, self.data, self.absent_as_gaps, **self.reading) as table, silenced(BlankWarning):
            yield map(counted, self.console.chunks(table))
        assert table.hints.trained
        table.hints.trained.warn_of_blanks(blanks, self.model.families_)

    def labelled_rows(self, target: str | None) -> tuple["pd.DataFrame", "pd.Series | None"]:
        return labelled_rows(self.console, self.model, self.data, target, self.absent_as_gaps, self.reading)

    def write(self, pieces: Iterable["pd.DataFrame"]) -> None:
        """Write the pieces of one table as CSV, or as JSON on standard output. A named index becomes columns."""
        pieces = (piece.reset_index(allow_duplicates=True) if piece.index.names[0] else piece for piece in pieces)
        if self.output == "-":
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8", newline="")  # The same bytes as in a file, in any locale.
            (write_json if self.console.json else write_csv)(pieces, sys.stdout)
            return
        rows = write_csv(pieces, self.output)
        if self.console.json:
            self.console.result([], {"output": self.output, "rows": rows, "warnings": self.console.warnings})
        else:
            self.console.say(f"Wrote {self.output}.")


def query_command(summary: str, output_flag: Any = _csv_flag) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command with the arguments MODEL and DATA, from a function of a ``Query`` and of its own flags.

    The function runs only if the output can be written and, under --strict, the model passed its diagnostics.
    """

    def attach(function: Callable[..., None]) -> click.Command:
        @click.command(cls=Command, short_help=summary)
        @click.argument("model_path", metavar="MODEL")
        @click.argument("data")
        @output_flag
        @absent_flag
        @console_flags
        @pass_console
        @wraps(function)
        def command(
            console: Console, model_path: str, data: str, output: str, absent_as_gaps: bool, reading: Any, **own: Any
        ) -> None:
            check_writable(output, [model_path, data])
            model = bayesnb.load(model_path)
            if console.strict and hasattr(model, "diagnose") and not model.diagnose().ok:
                raise DiagnosticsFailed
            function(Query(console, model, data, output, absent_as_gaps, reading), **own)

        return command

    return attach


def labelled_rows(
    console: Console, model: Any, data: str, target: str | None, absent_as_gaps: bool, reading: dict[str, Any]
) -> tuple["pd.DataFrame", "pd.Series | None"]:
    """All the rows of DATA, and their labels if it has a column of them. Rows with no label are kept."""
    classes = Classes(model.classes_.tolist())
    with _open_for(
        model, data, absent_as_gaps, target=target, classes=classes, keep_unlabelled=True, **reading
    ) as table:
        rows = table.joined(console.chunks(table))
    if table.target is None:
        return rows, None
    console.say(f"The labels are in {table.target!r}.")
    texts = rows.pop(table.target).astype(object)
    return rows, texts.map(lambda text: classes.get(text, text), na_action="ignore")


def _open_for(model: Any, data: str, absent_as_gaps: bool, **settings: Any) -> AbstractContextManager["OpenTable"]:
    """Open DATA through the model's schema, so that a few new rows cannot change a column's type."""
    from bayesnb.estimator.classifier import fitted

    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            "This model was fitted on columns without names, which cannot be matched with a file's. "
            "Fit it on a data frame, or use it from Python."
        )
    model.absent_as_gaps |= absent_as_gaps
    learned = fitted(model)
    return open_data(
        data,
        columns=model.families_,
        trained=learned.layout.schema,
        optional=[column for relations in learned.relations for column in relations.columns],
        absent="gaps" if model.absent_as_gaps else "refuse",
        **settings,
    )


def with_labels(settings: dict[str, Any], model: Any) -> dict[str, Any]:
    """The settings, with the model's own labels in place of their texts."""
    classes, settings = Classes(model.classes_.tolist()), dict(settings)
    if "positive" in settings:
        settings["positive"] = classes.get(settings["positive"], settings["positive"])
    if isinstance(settings.get("class_prior"), dict):
        settings["class_prior"] = {classes.get(text, text): share for text, share in settings["class_prior"].items()}
    return settings


class Classes(Mapping[str, Any]):
    """Maps the text of a label to the model's own label. A number or a truth value may be spelt in another way,
    as long as it then matches only one class.

    >>> classes = Classes([0, "1.5", "01", "001"])
    >>> classes["0.0"], classes["1.50"], classes["01"], "1" in classes
    (0, '1.5', '01', False)
    """

    def __init__(self, labels: Iterable[Any]) -> None:
        self._labels = {str(label): label for label in labels}
        self._by_value: dict[Any, list[Any]] = {}
        for text, label in self._labels.items():
            self._by_value.setdefault(_value_of(text), []).append(label)

    def __getitem__(self, text: str) -> Any:
        alike = self._by_value.get(_value_of(text), [])
        return alike[0] if len(alike) == 1 else self._labels[text]

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)


def _value_of(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text.lower() if text.lower() in ("true", "false") else text
