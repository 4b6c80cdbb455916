"""The commands that ask a saved model about some rows: `predict`, the questions, and `scorecard`."""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import TYPE_CHECKING, Any

import click

import bayesnb
from bayesnb.cli.data import columns_of, reading_flags
from bayesnb.cli.flags import Flag, class_prior_flag, cutoff_flag, flag_group, items, positive_flag
from bayesnb.cli.saved import Classes, Query, found_target_flag, query_command, with_labels
from bayesnb.core.errors import InputError, warn
from bayesnb.files.outputs import check_writable

if TYPE_CHECKING:
    import pandas as pd

_CELLS_AT_ONCE = 2_000_000  # Of output. With many classes it is far wider than the input, so a chunk is split.
_MOSTLY = 0.5  # When a larger share of the rows is novel, the file is more likely at fault than its rows.


@reading_flags
@flag_group(
    "policy",
    "Decisions",
    Flag("--prob", "The probability that each credible interval holds.  [default: 0.9]", "P", type=float),
    Flag("--novelty", "Call a row novel if its tail probability is below this.  [default: 0.01]", "P", type=float),
    cutoff_flag(),
    positive_flag(),
    Flag("--threshold", "Abstain unless some class has this probability. It changes no prediction.", "P", type=float),
    Flag("--coverage", "Add prediction sets that hold the true class this often, in each class.", "P", type=float),
    Flag(
        "--marginal-sets",
        "Make smaller sets, which reach --coverage over all rows but not in each class.",
        is_flag=True,
    ),
    Flag("--costs", "A table of costs, with a row for each true class and a column for each decision.", "FILE"),
    class_prior_flag("The classes' shares in the new population, if they differ from those in training."),
)
@query_command("Classify new rows with a saved model.")
def predict(query: Query, policy: dict[str, Any]) -> None:
    """Classify the rows of DATA with a saved MODEL.

    Gives a row for each row of DATA, in order: its identifiers, the prediction, the class
    probabilities, and any reason not to trust them. DATA may be larger than memory.

    \b
    Examples:
      bayesnb predict penguins.nc new.csv
      bayesnb predict penguins.nc new.xlsx --id tag --threshold 0.9 -o predictions.csv
      bayesnb predict penguins.nc new.csv --coverage 0.9 --absent-as-gaps
      cat new.csv | bayesnb predict penguins.nc - --json
    """
    labels = Classes(query.model.classes_.tolist())
    if path := policy.get("costs"):
        check_writable(query.output, [path])
        true_class = columns_of(path, {"columns": labels})[0] or "column_1"
        costs = bayesnb.read_table(path, id=true_class, columns=labels, numeric=labels)
        policy["costs"] = costs.rename(index=labels, columns=labels)
    with query.chunks() as chunks:
        query.write(_predictions(query.model, chunks, **with_labels(policy, query.model)))


def _predictions(
    model: Any,
    chunks: Iterable["pd.DataFrame"],
    coverage: float | None = None,
    marginal_sets: bool = False,
    **policy: Any,
) -> Iterator["pd.DataFrame"]:
    """Yield ``predict_table`` in pieces, with prediction sets if there is a ``coverage``."""
    from bayesnb.core.arrays import spans

    if coverage is None and marginal_sets:
        raise InputError("--marginal-sets needs --coverage, such as --coverage 0.9.")
    if coverage is not None and not hasattr(model, "predict_set"):
        raise InputError("A plug-in model has no prediction sets. Fit a Bayesian classifier, or leave --coverage out.")
    step, rows, novel = _CELLS_AT_ONCE // (4 * len(model.classes_) + 10), 0, 0
    for some in (chunk.iloc[span] for chunk in chunks for span in spans(len(chunk), step)):
        piece = model.predict_table(some, **policy)
        rows += len(piece)
        novel += piece["novel"].sum()
        if coverage is not None:
            sets = model.predict_set(some, coverage, by_class=not marginal_sets, class_prior=policy.get("class_prior"))
            piece = _with_sets(piece, sets)
        yield piece
    if novel > _MOSTLY * rows and policy.get("novelty", 0) < _MOSTLY / 2:
        warn(
            f"{novel:,} of {rows:,} rows are novel, unlike every class, so their probabilities mean little. "
            "Check that the columns have the units and meaning that they had in training."
        )


def _with_sets(table: "pd.DataFrame", sets: Any) -> "pd.DataFrame":
    """Add each row's set as text after its prediction, and as a Boolean column for each class at the end."""
    names = [name.partition("_")[2] for name in table.columns if name.startswith("probability_")]
    table.insert(1, "prediction_set", [" | ".join(compress(names, row)) for row in sets])
    return table.assign(**{f"in_set_{name}": held for name, held in zip(names, sets.T, strict=True)})


@reading_flags
@query_command("Rank a saved model's columns by importance.")
@found_target_flag
def importance(query: Query, target: str | None) -> None:
    """Rank the columns of a saved MODEL by how much each improves its log score on DATA, in nats.

    If DATA has no column of labels, the model's own probabilities are used in their place.

    \b
    Examples:
      bayesnb importance penguins.nc penguins.csv
    """
    query.write([query.model.importance(*query.labelled_rows(target))])


@reading_flags
@query_command("Show which way each column moves a saved model's probabilities.")
@click.option("--columns", multiple=True, metavar="A,B", help="The columns to vary.  [default: all but texts]")
def effects(query: Query, columns: tuple[str, ...]) -> None:
    """Give the partial dependence of a saved MODEL's probabilities on each column.

    One column at a time is set to each of its usual values, and each class's probability is averaged over the rows of
    DATA. The output's "difference" is the change from the column's median or commonest level. A Bayesian model adds
    90% intervals. The effects describe the model, and are not causal.

    \b
    Examples:
      bayesnb effects penguins.nc penguins.csv --columns bill_length_mm,island
    """
    import pandas as pd

    with query.chunks() as chunks:
        rows = pd.concat(chunks)
    found = query.model.effects(rows, items(columns) or None)
    # In a column that also holds numbers, True would be written as 1.
    found["value"] = found["value"].map(lambda value: str(value) if isinstance(value, bool) else value)
    query.write([found])


@reading_flags
@query_command("Project rows on the directions that best separate the classes.")
def discriminant_coordinates(query: Query) -> None:
    """Project the rows of DATA on the directions that best separate the classes of a saved MODEL.

    \b
    Examples:
      bayesnb discriminant-coordinates penguins.nc penguins.csv -o coordinates.csv
    """
    import pandas as pd

    with query.chunks() as chunks:
        pieces = (pd.DataFrame(query.model.discriminant_coordinates(chunk), chunk.index) for chunk in chunks)
        query.write(piece.rename(columns=lambda j: f"coordinate_{j + 1}") for piece in pieces)


@reading_flags
@query_command("Say which missing value in each row is most worth measuring.")
def next_measurement(query: Query) -> None:
    """For each missing value in DATA, give the expected information about the class from measuring it.

    The figures are in nats, and need a Bayesian MODEL. The output's "measure_next" names each row's best column.

    \b
    Examples:
      bayesnb next-measurement penguins.nc partial.csv
      bayesnb next-measurement penguins.nc first-visit.csv --absent-as-gaps
    """
    if not hasattr(query.model, "next_measurement"):
        raise InputError("A plug-in model cannot say what to measure next. Fit it with --method bayesian.")
    with query.chunks() as chunks:
        query.write(_with_best(query.model.next_measurement(chunk)) for chunk in chunks)


def _with_best(information: "pd.DataFrame") -> "pd.DataFrame":
    best = information.fillna(-1).idxmax(axis=1).where(information.notna().any(axis=1), "")
    information.insert(0, "measure_next", best.to_numpy(), allow_duplicates=True)
    return information


@reading_flags
@query_command("Choose the rows that are most worth labelling next.")
@click.option("--count", type=int, default=10, show_default=True, help="How many rows to choose.")
@found_target_flag
def next_labels(query: Query, count: int, target: str | None) -> None:
    """Give the rows of DATA whose labels would most lower a Bayesian MODEL's doubt about them all, best first.

    Each has its identifiers, its "row" in DATA, counted from 0, and its "gain". If only some rows of DATA have labels,
    those are passed over.

    \b
    Examples:
      bayesnb next-labels penguins.nc unlabelled.csv --count 20 -o to-label.csv
    """
    if not hasattr(query.model, "next_labels"):
        raise InputError("A plug-in model cannot say which rows to label. Fit it with --method bayesian.")
    rows, labels = query.labelled_rows(target)
    numbered = rows.reset_index(drop=True)
    found = query.model.next_labels(
        numbered if labels is None or labels.notna().all() else numbered[labels.isna().to_numpy()], count
    )
    chosen = rows.iloc[found.index].copy()
    chosen.insert(0, "gain", found["gain"].to_numpy(), allow_duplicates=True)
    chosen.insert(0, "row", found.index, allow_duplicates=True)
    query.write([chosen])


@reading_flags
@flag_group("decision", "Options", cutoff_flag(), positive_flag())
@query_command(
    "Make a page on which anyone can work out a risk, with a table of points.",
    click.option(
        "-o", "--output", default="calculator.html", show_default=True, metavar="FILE", help="The page to write."
    ),
)
@click.option("--columns", multiple=True, metavar="A,B", help="The columns to keep.  [default: the few that matter]")
def scorecard(query: Query, columns: tuple[str, ...], decision: dict[str, Any]) -> None:
    """Fit a small additive copy of MODEL on rows like those of DATA, and write it as one page that works offline.

    \b
    Examples:
      bayesnb scorecard risk.nc patients.csv --cutoff 0.2 -o calculator.html
    """
    import pandas as pd

    if query.output == "-":
        raise InputError("The page cannot be written to standard output. Name a file with -o.")
    with query.chunks() as chunks:
        card = query.model.scorecard(pd.concat(chunks), items(columns) or None)
    card.write(query.output, **with_labels(decision, query.model))
    facts = {"output": query.output, "columns": card.columns, "fidelity": card.fidelity}
    query.console.result([card.verdict, f"Wrote {query.output}."], facts)
