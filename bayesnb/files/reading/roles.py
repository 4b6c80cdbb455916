"""Give each column of a file its part: target, identifier, feature, or none. `columns` has the rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from bayesnb.columns.cells import CellError
from bayesnb.columns.column import Column
from bayesnb.columns.conversion import Converter
from bayesnb.columns.identifiers import makes_groups
from bayesnb.columns.notation import with_notation
from bayesnb.columns.schema import MEASUREMENT, Schema, listing
from bayesnb.columns.survey import Survey, Wanted, with_row_numbers
from bayesnb.core.errors import InputError, counted, listed, warn
from bayesnb.core.table import Name
from bayesnb.files.reading.grid import Batch, Grid
from bayesnb.files.reading.labels import LabelColumn, find_labels, warn_of_twins
from bayesnb.files.reading.names import folded, locate, numbered
from bayesnb.files.reading.options import Hints, ReadOptions

_MOST_CATEGORIES = 50  # More values than this are free text, in which letter case is no slip.
_SET_ASIDE = {
    "identifier": "identifiers: {names}. Name a column in --numeric or --text to use it",
    "date": "dates: {names}. Name a column in --numeric to use it, as days",
    "empty": "empty, with no value in {scope}: {names}. Name a column in --numeric or --text to use it",
}


class Roles:
    """Settled from a file's head, or by a model's schema, and binding on the rest. Columns go by their positions."""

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
        self._missing = tuple(dict.fromkeys([*options.missing, *(hints.trained.missing if hints.trained else ())]))
        self._surveys = [
            Survey(name, self.head.cells[i], grid.declared.get(i), self._missing) for i, name in enumerate(self.names)
        ]
        columns = self._columns()
        identifiers = {i: column for i, column in columns.items() if column.kind == "identifier"}
        carried = {self._found[name][0]: Column("category") for name in hints.carried}
        self.index = {
            i: Converter(self.names[i], column, gaps=frozenset({""})) for i, column in (carried | identifiers).items()
        }
        self.features = self._features({i: column for i, column in columns.items() if i in self._candidates})
        self.schema = self._schema()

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
        """What each column but the target is."""
        kept = self._positions("columns").union(*(self._found[name] for name in self.hints.kept))
        wanted: dict[int, Wanted] = dict.fromkeys(kept, "kept")
        wanted.update(dict.fromkeys(self._positions("numeric"), "number"))
        wanted.update(dict.fromkeys(self._positions("text"), "string"))
        named = self._positions("id")
        columns = {}
        for i in sorted(set(range(len(self.names))) - self._target):
            survey = self._surveys[i]
            if i in named:
                was_found = self.hints.trained and not self.hints.trained[survey.name].named
                columns[i] = Column("identifier", named=survey.name in self._named_now or not was_found)
            elif self.hints.trained and i in kept:
                columns[i] = self._as_trained(self.hints.trained, survey.name)
            elif i in self.grid.index and i not in wanted:
                columns[i] = Column("identifier", named=bool(self.grid.names[i]))
            else:
                is_unnamed = i == 0 and self.options.header_line != 0 and not self.grid.names[0]
                columns[i] = (replace(survey, name="") if is_unnamed else survey).column(wanted.get(i))
        columns = with_row_numbers(columns, {i: self._surveys[i] for i in columns if i not in wanted})
        for i in self._positions("drop") - named:  # A patient's number that is dropped still makes the groups.
            counts = self._surveys[i].counts
            if not makes_groups(self.names[i], len(counts), counts.total()):
                del columns[i]
        return columns

    def _as_trained(self, schema: Schema, name: Name) -> Column:
        """Commas and semicolons go with different decimal marks, so a change between them voids the mark."""
        if {schema.delimiter, self.grid.delimiter} == {",", ";"}:
            return replace(schema[name], decimal="", grouped=False)
        return schema[name]

    def _features(self, candidates: dict[int, Column]) -> dict[int, Converter]:
        aside = defaultdict(list)
        for i, column in candidates.items():
            is_margin = column.kind == "empty" and not self.grid.names[i]
            if not column.is_feature and not is_margin and self.names[i] not in self.hints.carried:
                aside[column.kind].append(self.names[i])
        for kind, names in aside.items():
            warn(f"Set aside as {_SET_ASIDE[kind].format(names=listed(names), scope=self._scope(self.head))}.")
        surveys = {i: self._surveys[i] for i, column in candidates.items() if column.is_feature}
        if not surveys:
            raise InputError(
                f"{self.name} has no column left to classify by. Its columns are {listed(self.names)}; "
                "choose among them with --columns, or check --delimiter."
            )
        for i, survey in surveys.items():
            if not candidates[i].named and not self.hints.trained:
                survey.warn_of_doubt(candidates[i])
                if candidates[i].holds == "string" and len(survey.counts) <= _MOST_CATEGORIES:
                    warn_of_twins(map(str, survey.counts), f"The values of {survey.name!r}", "values")
        with self.locating(self.head):
            columns = with_notation(
                {i: candidates[i] for i in surveys}, surveys, self.options.decimal, self.grid.delimiter
            )
        return {i: Converter(self.names[i], columns[i], surveys[i].declared, self._missing) for i in surveys}

    def _schema(self) -> Schema:
        columns = {each.name: each.column for each in (*self.index.values(), *self.features.values())}
        measurements = Counter(column for column in columns.values() if column.kind == "measurement")
        usual = max(measurements, key=measurements.__getitem__, default=MEASUREMENT)
        return Schema(
            names=tuple(each.name for each in self.features.values()),
            columns=listing(columns, usual),
            usual=usual,
            group=self.hints.groups or None,
            independent=self.hints.groups is False,
            missing=self._missing,
            delimiter=self.grid.delimiter,
        )
