"""An open table: which columns are its labels, identifiers and features, and its rows as chunks of a data frame."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.core.errors import InputError, counted, listed, silenced, warn
from bayesnb.core.labels import marks_of_no_label
from bayesnb.core.table import Name, Table
from bayesnb.tables.builder import repeating
from bayesnb.tables.checks import undeclared_codes, warn_of_undeclared
from bayesnb.tables.column import CellError, Column, cleaned, plain_spelling
from bayesnb.tables.conversion import Converter, warn_of_cells
from bayesnb.tables.formats import limits
from bayesnb.tables.formats.delimited import Delimited
from bayesnb.tables.formats.excel import Excel
from bayesnb.tables.formats.grid import ROWS_SEARCHED, Batch, Grid, folded, locate, numbered
from bayesnb.tables.formats.parquet import Parquet
from bayesnb.tables.formats.source import Location, Source, Text, open_source
from bayesnb.tables.formats.weka import Arff, is_arff
from bayesnb.tables.identifiers import makes_groups
from bayesnb.tables.options import Hints, ReadOptions
from bayesnb.tables.schema import MEASUREMENT, Schema, listing
from bayesnb.tables.survey import Notation, Survey, Wanted, describe

_MOST_COMPARED = 10_000  # Labels that are kept or searched, which bounds the cost of a column with very many.
_MOST_CATEGORIES = 50  # More values than this are free text, where differences of letter case are normal.
_BLANK = frozenset({""})
_SET_ASIDE = {
    "identifier": "identifiers, since each value has few rows and seems to name them: {names}. Name a column in "
    "--numeric or --text to use it",
    "date": "dates: {names}. Name a column in --numeric to use it, as days",
    "empty": "empty, with no value in {scope}: {names}. Name a column in --numeric or --text to use it",
}


class LabelColumn:
    """Reads a file's labels a batch at a time, and remembers what to warn of at the end.

    Labels stay text, so that `NA`, `None`, `01` and `1` are four classes.
    """

    def __init__(self, position: int, options: ReadOptions, grid: Grid, hints: Hints) -> None:
        self.position = position
        self.name = str(options.target)
        declared = grid.declared.get(position)
        first = set(map(cleaned, grid.head.cells[position].tolist()))
        gaps = frozenset({"", *options.unlabelled, *marks_of_no_label(first | set(hints.classes))})
        self.converter = Converter(self.name, Column("category"), declared, gaps=gaps)
        # Labels that may mean "unknown", unless the file has a way of its own to say that.
        self._doubtful = {None: ["?", "NA"], "text": [], "category": []}.get(declared, ["?"])
        self._keeps_all = hints.keep_unlabelled
        self._seen: set[str] = set()
        self._left_out = 0

    def labelled(self, block: Batch) -> Batch:
        """The rows that have a label. The others may be notes, so they are dropped before their cells are read."""
        labels = self.converter.convert(block.cells[self.position])
        known = ~labels.isna()
        if len(self._seen) < _MOST_COMPARED:
            self._seen.update(labels[known].unique())
        if self._keeps_all:
            return block
        self._left_out += int((~known).sum())
        return block.rows(known)

    def warn(self) -> None:
        if self._left_out:
            warn(f"Left out {counted(self._left_out, 'row')} with no label in {self.name!r}.")
        for label in filter(self._seen.__contains__, self._doubtful):
            remedy = f"--unlabelled {shlex.quote(label)}"
            warn(f"The label {label!r} in {self.name!r} is a class. If it means unknown, pass {remedy}.")
        warn_of_twins(self._seen, f"The labels of {self.name!r}", "classes")


def find_labels(file: str, columns: Mapping[str, np.ndarray], classes: Collection[str]) -> str | None:
    """The name of the one column that mostly holds these classes, if there is such a column."""

    def holds_classes(cells: np.ndarray) -> bool:
        labels = [label for label in map(cleaned, cells[:_MOST_COMPARED].tolist()) if label]
        return 2 * sum(label in classes for label in labels) > len(labels)

    found = [name for name, cells in columns.items() if holds_classes(cells)]
    if len(found) > 1:
        raise InputError(f"In {file}, any of {listed(found)} could hold the labels. Name one with --target.")
    return found[0] if found else None


def warn_of_twins(values: Iterable[str], subject: str, plural: str) -> None:
    """Warn of values that differ only in letter case or punctuation."""
    spellings = defaultdict(list)
    for value in sorted(values):
        spellings[plain_spelling(value)].append(value)
    if twins := [value for group in spellings.values() if len(group) > 1 for value in group]:
        warn(
            f"{subject} include {listed(twins)}, which differ only in letter case or punctuation. "
            f"They count as different {plural}; if they are the same, spell them alike."
        )


class Roles:
    """The role of each column of a file, by position: target, identifier, feature, or none.

    The first rows decide them by the rules in `survey`, unless a model's schema does.
    """

    def __init__(self, file: str, grid: Grid, options: ReadOptions, hints: Hints) -> None:
        names = [name or f"column_{position + 1}" for position, name in enumerate(grid.names)]
        self.names = numbered(names) if options.number_repeats else names
        self.name = file
        self.grid = grid
        self.hints = hints
        self._named_now = options.id
        self.options = options = self._hinted(options)
        remedy = " To treat it as gaps, pass --absent-as-gaps." if hints.absent == "refuse" else ""
        self._found = locate(file, self.names, [*options.expected_names, *hints.kept, *hints.carried], remedy)
        self._target = set() if options.target is None else set(self._found[options.target])
        offered = self._positions("columns") or set(range(len(names)))
        self._candidates = offered - self._positions("drop", "id") - self._target
        self._refuse_repeats()
        for name, (position, *_) in self._found.items():
            self.names[position] = name  # The caller's spelling, so that `table[target]` works.

        self.target = options.target
        self.labels = None
        self.head = grid.head
        if options.target is not None:
            self.labels = LabelColumn(self._found[options.target][0], options, grid, hints)
            self.head = self.labels.labelled(grid.head)
        self._require_rows()
        with self.locating(self.head):
            columns = self._columns()
        identifiers = {i: column for i, column in columns.items() if column.kind == "identifier"}
        carried = {self._found[name][0]: Column("category") for name in hints.carried}
        self.index = {i: Converter(self.names[i], column, gaps=_BLANK) for i, column in (carried | identifiers).items()}
        candidates = {i: column for i, column in columns.items() if i in self._candidates}
        self.features = {
            i: Converter(self.names[i], column, grid.declared.get(i), is_new=bool(hints.trained))
            for i, column in candidates.items()
            if column.is_feature
        }
        self._warn_of_set_aside(candidates)
        # A frame keeps its dates and unreadable numbers as they were written, for the user to name as a time or to
        # mend.
        self.as_written = {
            i: Converter(self.names[i], Column("category"))
            for i, column in candidates.items()
            if column.kind in hints.as_written and not column.is_feature
        }
        self.schema = self._schema(
            {self.names[i]: column for i, column in (carried | identifiers | candidates).items()}
        )

    @contextmanager
    def locating(self, block: Batch) -> Iterator[None]:
        """Say where in the file a bad cell of this block stands."""
        try:
            yield
        except CellError as error:
            place = f"{self.name}, {self.grid.unit} {block.lines[error.row]}, column {error.column!r}"
            raise InputError(f"{place}: {error}.") from None

    def _hinted(self, options: ReadOptions) -> ReadOptions:
        """The options, with what the hints say of columns that the options do not mention."""
        if self.hints.absent == "gaps":
            options = self._without_absent(options)
        unclaimed = set(map(folded, self.names)).difference(map(folded, options.expected_names))
        further = [name for name in self.hints.optional if folded(name) in unclaimed]
        options = replace(options, columns=(*options.columns, *further))
        taken = set(map(folded, options.expected_names))
        spare = {name: self.grid.head.cells[i] for i, name in enumerate(self.names) if folded(name) not in taken}
        if self.hints.classes and options.target is None:
            options = replace(options, target=find_labels(self.name, spare, self.hints.classes))
        present = {folded(name) for name in spare if name != options.target}
        known = map(str, self.hints.trained.identifiers) if self.hints.trained else ()
        return replace(options, id=(*options.id, *(name for name in known if folded(name) in present)))

    def _without_absent(self, options: ReadOptions) -> ReadOptions:
        here = set(map(folded, self.names))
        absent = [name for name in options.columns if folded(name) not in here]
        if len(absent) in (0, len(options.columns)):
            return options
        warn(f"{self.name} has no column {listed(absent)}, which is treated as gaps that are no evidence.")
        return replace(options, columns=[name for name in options.columns if folded(name) in here])

    def _positions(self, *settings: str) -> set[int]:
        names = [name for setting in settings for name in getattr(self.options, setting)]
        return {position for name in names for position in self._found[name]}

    def _refuse_repeats(self) -> None:
        if self._target & self._positions("drop", "id"):
            raise InputError(f"The target {self.options.target!r} cannot also be in --drop or --id.")
        if both := self._positions("numeric") & self._positions("text"):
            raise InputError(f"The column {self.names[min(both)]!r} cannot be both --numeric and --text.")
        first: dict[str, int] = {}
        for position in sorted(self._candidates | self._target | self._positions("id")):
            name = self.names[position]
            if first.setdefault(name, position) != position:
                line = f", {self.grid.unit} {self.grid.header_line}" if self.grid.header_line else ""
                raise InputError(
                    f"{self.name}{line}: the name {name!r} is repeated, in columns {first[name] + 1} and "
                    f"{position + 1}. Rename one, or pass --number-repeats to number them. "
                    "If the names are on another line, give it with --header-line, or --header-line 0 for none."
                )

    def _require_rows(self) -> None:
        if not len(self.grid.head.lines):
            raise InputError(f"{self.name} has column names but no rows of data.")
        if not len(self.head.lines):
            raise InputError(
                f"{self.name} has no label in {self.target!r} in {self._scope(self.grid.head)}. "
                "Check --target, or put the labelled rows first."
            )

    def _scope(self, head: Batch) -> str:
        return "any row" if self.grid.is_whole else f"its first {counted(len(head.lines), 'row')}"

    def _columns(self) -> dict[int, Column]:
        """What each column but the target is. One that is not a candidate counts only if it is an identifier."""
        options, schema = self.options, self.hints.trained
        wanted: dict[int, Wanted] = dict.fromkeys(
            self._positions("columns").union(*(self._found[name] for name in self.hints.kept)), "kept"
        )
        wanted.update(dict.fromkeys(self._positions("numeric"), "number"))
        wanted.update(dict.fromkeys(self._positions("text"), "string"))
        columns, surveys, trained, named, dropped = {}, {}, {}, self._positions("id"), self._positions("drop")
        for i, name in enumerate(self.names):
            if i in named:
                columns[i] = Column("identifier", named=name in self._named_now or not schema or schema[name].named)
            elif i in self.grid.index and i not in wanted:
                columns[i] = Column("identifier", named=bool(self.grid.names[i]))
            elif i not in self._target:
                if schema and i in wanted:
                    trained[i] = schema.in_file(name, self.grid.delimiter)
                missing = tuple(dict.fromkeys([*options.missing, *(trained[i].missing if i in trained else ())]))
                is_unnamed = i == 0 and options.header_line != 0 and not self.grid.names[0] and i not in wanted
                surveys[i] = Survey(
                    "" if is_unnamed else name, self.head.cells[i], self.grid.declared.get(i), missing, wanted.get(i)
                )
        notation = Notation(options.decimal or "", options.date_format or "", self.grid.delimiter)
        others = {i: surveys.pop(i) for i in surveys.keys() - self._candidates}
        columns |= describe(surveys, notation, trained)
        for i, survey in surveys.items():
            if (
                columns[i].kind == "category"
                and not (columns[i].named or schema)
                and len(survey.counts) <= _MOST_CATEGORIES
            ):
                warn_of_twins(map(str, survey.counts), f"The values of {survey.name!r}", "values")
        with silenced():  # A patient's number that is dropped still makes the groups.
            for i, survey in others.items():
                repeats = makes_groups(self.names[i], len(survey.counts), survey.counts.total())
                if (repeats or i not in dropped) and survey.identifies():
                    columns[i] = Column("identifier")
        return dict(sorted(columns.items()))

    def _warn_of_set_aside(self, candidates: dict[int, Column]) -> None:
        for kind, words in _SET_ASIDE.items():
            aside = [i for i, column in candidates.items() if column.kind == kind and not column.is_feature]
            names = [self.names[i] for i in aside if self.grid.names[i] or kind != "empty"]  # Others are only margins.
            if names := [name for name in names if name not in self.hints.carried]:
                warn(f"Set aside as {words.format(names=listed(names), scope=self._scope(self.head))}.")
        if not self.features:
            raise InputError(
                f"{self.name} has no column left to classify by. Its columns are {listed(self.names)}; "
                "choose among them with --columns, or check --delimiter."
            )

    def _schema(self, columns: dict[Name, Column]) -> Schema:
        measurements = Counter(column for column in columns.values() if column.kind == "measurement")
        usual = max(measurements, key=measurements.__getitem__, default=MEASUREMENT)
        return Schema(
            names=tuple(each.name for each in (self.features | self.as_written).values()),
            columns=listing(columns, usual),
            usual=usual,
            group=self.hints.groups or None,
            independent=self.hints.groups is False,
            delimiter=self.grid.delimiter,
            date_format=self.options.date_format or "",
        )


@contextmanager
def open_table(location: Location, options: ReadOptions, hints: Hints | None = None) -> Iterator["OpenTable"]:
    with open_source(location) as source:
        yield OpenTable(source.name, _grid(source, options), options, hints or Hints())


def column_names(location: Location, options: ReadOptions) -> list[str]:
    """A file's header, whatever the cells below it hold."""
    with open_source(location) as source:
        return _grid(source, options).names


def _grid(source: Source, options: ReadOptions) -> Grid:
    if source.format != "text":
        return (Excel if source.format == "excel" else Parquet)(source, options)
    text = Text(source, options.encoding, ROWS_SEARCHED + (options.header_line or 0))
    return Arff(text) if is_arff(text.start) else Delimited(text, options)


class OpenTable(Roles):
    """Iterates once over data frames of features and labels, indexed by the file's identifiers.

    Where the file has none, the index counts the rows from the start of the file.
    """

    rows_read = 0

    def __iter__(self) -> Iterator[pd.DataFrame]:
        labels = self.labels
        columns = dict(
            sorted((self.features | self.as_written | ({labels.position: labels.converter} if labels else {})).items())
        )
        rest = self.grid.rest(columns | self.index)
        codes: dict[Name, str] = {}
        measured = [
            each.name for each in self.features.values() if each.column.kind == "measurement" and not each.is_new
        ]
        for block in chain([self.head], map(labels.labelled, rest) if labels else rest):
            if len(block.lines):
                frame = self._frame(block, columns)
                codes |= undeclared_codes(Table.of(frame), measured)
                yield frame
        if labels:
            labels.warn()
        warn_of_cells(self.features.values())
        warn_of_undeclared(codes)
        matched = set().union(*(converter.matched for converter in self.features.values()))
        if unmatched := [code for code in self.options.missing if code not in matched]:
            warn(f"--missing {listed(unmatched)} matched no cell of the features in {self.name}.")
        if self.grid.is_weighted and not self.hints.weights and not self.hints.trained:
            warn(f"The rows of {self.name} have weights, which only `bayesnb fit` uses. Here each row counts once.")

    def joined(self, chunks: Iterable[pd.DataFrame] | None = None) -> pd.DataFrame:
        """All chunks as one frame. The size of the first few predicts whether all will fit in memory."""
        kept = []
        size = 0
        for chunk in self if chunks is None else chunks:
            kept.append(chunk)
            if not self.grid.is_whole:
                size += memory_of(chunk)
                limits.require_memory(self.name, size / (self.grid.share_read or 1))
        return pd.concat(kept) if len(kept) > 1 else kept[0]

    def description(self) -> str:
        """What has been read and how, so that a user can check each guess."""
        commas = any(each.column.decimal == "," for each in self.features.values())
        empty = [f"{counted(self.grid.empty_rows, 'empty row')} skipped"] if self.grid.empty_rows else []
        size = f"{counted(self.rows_read, 'row')} and {counted(len(self.features), 'feature')}"
        return f"{size} from {self.name} ({', '.join(self.grid.layout + empty + ['decimal commas'] * commas)})"

    def _frame(self, block: Batch, columns: dict[int, Converter]) -> pd.DataFrame:
        index = pd.RangeIndex(self.rows_read, self.rows_read + len(block.lines))
        self.rows_read += len(block.lines)
        if levels := self._values(block, self.index):
            frame = pd.DataFrame(levels)
            index = pd.MultiIndex.from_frame(frame) if len(levels) > 1 else pd.Index(frame.iloc[:, 0])
        values = self._values(block, columns)
        if self.hints.weights and block.weights is not None:
            values[self.hints.weights] = block.weights
        return self.schema.attach(pd.DataFrame(values, index=index))

    def _values(self, block: Batch, columns: dict[int, Converter]) -> dict[str, Any]:
        with self.locating(block):
            return {self.names[i]: converter.convert(block.cells[i]) for i, converter in columns.items()}


def memory_of(frame: pd.DataFrame) -> int:
    """Bytes that a frame fills. Its numbers are counted in one step, as there may be many columns."""
    others = frame.select_dtypes(exclude="number")
    return 8 * (frame.size - others.size) + int(others.memory_usage(deep=True).sum())


def read_table(
    source: Location,
    target: str | None = None,
    *,
    columns: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
    id: str | Iterable[str] = (),
    numeric: str | Iterable[str] = (),
    text: str | Iterable[str] = (),
    missing: str | Iterable[str] = (),
    unlabelled: str | Iterable[str] = (),
    delimiter: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    quoting: str | None = None,
    header_line: int | None = None,
    sheet: str | None = None,
    ragged: str = "refuse",
    number_repeats: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, ARFF, Excel or Parquet file as a data frame that is ready for `fit`.

    Numbers come back as floats, true/false columns as nullable booleans, and everything else,
    labels included, as text. Identifiers and empty columns are left out, with a `DataWarning`. Dates, and numbers that
    have no one notation, get one too; they stay in the frame as text, and `fit` does not use them.
    An identifier that repeats becomes the index, from which `fit` and `compare` take the rows' groups.
    What cannot be read in just one way raises an `InputError` that names the line, the column and
    a flag; each flag is the keyword of the same name here.

    Parameters
    ----------
    source
        A path, "-" for standard input, or an open file. It may be gzipped.
    target
        The column of labels. Rows without one are left out. Like every name given here, it may
        differ from the file's in letter case, and the frame uses the spelling given.
    columns, drop
        The only features to read, or those to leave out.
    id
        Columns that name the rows. They become the index.
    numeric, text
        Columns to read as numbers or as text, whatever they look like. As numbers, dates are days.
    missing
        More ways in which the features spell a gap, such as "-999".
    unlabelled
        Labels that mean "class unknown".
    delimiter
        One character, or "comma", "semicolon", "tab", "bar" or "space".
    decimal
        "." or ",", or "point" or "comma". The other mark may then separate thousands.
    date_format
        A `strftime` format for the columns of times, such as "%d/%m/%Y %H:%M". `%q` is a quarter.
    encoding
        The name of any text encoding that Python knows.
    quoting
        "standard", "single", or "none" where quotes are ordinary characters.
    header_line
        The line of the column names, from 1. With 0 there is none, and they are `column_1` and so on.
    sheet
        The name of an Excel sheet.
    ragged
        For a row of the wrong length: "refuse", "skip", or "pad" a short one with gaps.
    number_repeats
        Whether a second column `x` becomes `x_2`, instead of being refused.

    Examples
    --------
    >>> import io
    >>> read_table(io.StringIO("Survey of 2024\\n\\nMass;Kind\\n3,5;EU\\n?;01\\n"), target="kind")
       Mass kind
    0   3.5   EU
    1   NaN   01
    """
    options = ReadOptions(**{keyword: value for keyword, value in locals().items() if keyword != "source"})
    with open_table(source, options, Hints(as_written=("date", "mixed"))) as table:
        frame = table.joined()
    levels = [name for name in frame.index.names if name is not None]
    kept = [*table.schema.named_identifiers, repeating(Table.of(frame), levels)]
    if set(levels).isdisjoint(kept):
        return frame.reset_index(drop=True)
    return frame.droplevel([name for name in levels if name not in kept])
