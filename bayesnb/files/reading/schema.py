"""Give each column of a file its part: target, identifier, feature of some kind, or none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from bayesnb.core.errors import InputError, listed, warn
from bayesnb.files.reading.grid import Batch, Grid, counted
from bayesnb.files.reading.inference import Notation, Survey
from bayesnb.files.reading.kinds import Booleans, CellError, Converter, Strings
from bayesnb.files.reading.labels import LabelColumn, find_labels, warn_of_twins
from bayesnb.files.reading.names import folded, locate, numbered
from bayesnb.files.reading.options import Hints, ReadOptions

_MOST_CATEGORIES = 50  # More values than this are free text, in which letter case is no slip.


@dataclass(frozen=True)
class Column:
    position: int
    name: str
    kind: Converter


class Schema:
    """Settled from the head of a file, and binding on the rest of it."""

    def __init__(self, file: str, grid: Grid, options: ReadOptions, hints: Hints) -> None:
        names = [name or f"column_{position + 1}" for position, name in enumerate(grid.names)]
        self._names = numbered(names) if options.number_repeats else names
        self._file, self._grid = file, grid
        self._options = options = self._hinted(options, hints)
        remedy = " To treat it as gaps, pass --absent-as-gaps." if hints.absent == "refuse" else ""
        self._found = locate(file, self._names, options.expected_names, remedy)
        self._refuse_repeats()
        for name, (position, *_) in self._found.items():
            self._names[position] = name  # The caller's spelling, so that `table[target]` works.

        self.labels = None
        self.head = grid.head
        if options.target is not None:
            position = self._found[options.target][0]
            kind = self._strings(position, ["", *options.unlabelled])
            self.labels = LabelColumn(position, options.target, kind, position in grid.declared, hints.keep_unlabelled)
            self.head = self.labels.labelled(grid.head)
        self._require_rows()
        self._surveys = {
            i: Survey(name, self.head.cells[i], options, grid.declared.get(i)) for i, name in enumerate(self._names)
        }
        self.identifiers = self._find_identifiers()
        self.features = self._read_features(self._choose_features())

    @contextmanager
    def locating(self, block: Batch, name: str) -> Iterator[None]:
        """Say where in the file a bad cell of this block and column stands."""
        try:
            yield
        except CellError as error:
            place = f"{self._file}, {self._grid.unit} {block.lines[error.row]}, column {name!r}"
            raise InputError(f"{place}: {error}.") from None

    def _hinted(self, options: ReadOptions, hints: Hints) -> ReadOptions:
        """The options, with what the hints say of columns that the options do not mention."""
        if hints.absent == "gaps":
            options = self._without_absent(options)
        taken = set(map(folded, options.expected_names))
        spare = {name: self._grid.head.cells[i] for i, name in enumerate(self._names) if folded(name) not in taken}
        if hints.classes and options.target is None:
            options = replace(options, target=find_labels(self._file, spare, hints.classes))
        present = {folded(name) for name in spare if name != options.target}
        return replace(options, id=(*options.id, *(name for name in hints.identifiers if folded(name) in present)))

    def _without_absent(self, options: ReadOptions) -> ReadOptions:
        here = set(map(folded, self._names))
        absent = [name for name in options.columns if folded(name) not in here]
        if len(absent) in (0, len(options.columns)):
            return options
        warn(f"{self._file} has no column {listed(absent)}, which is treated as gaps.")
        columns, numeric, text = (
            [name for name in names if folded(name) in here]
            for names in (options.columns, options.numeric, options.text)
        )
        return replace(options, columns=columns, numeric=numeric, text=text)

    def _strings(self, position: int, gaps: Iterable[str]) -> Strings:
        verbatim = self._grid.declared.get(position) == "text" and self._grid.head.cells[position].dtype == object
        return Strings(frozenset(gaps), verbatim)

    def _positions(self, *settings: str) -> set[int]:
        names = [name for setting in settings for name in getattr(self._options, setting)]
        return {position for name in names for position in self._found[name]}

    @property
    def _target(self) -> set[int]:
        return set() if self._options.target is None else set(self._found[self._options.target])

    @property
    def _candidates(self) -> set[int]:
        offered = self._positions("columns") or set(range(len(self._names)))
        return offered - self._positions("drop", "id") - self._target

    def _refuse_repeats(self) -> None:
        if self._target & self._positions("drop", "id"):
            raise InputError(f"The target {self._options.target!r} cannot also be in --drop or --id.")
        if both := self._positions("numeric") & self._positions("text"):
            raise InputError(f"The column {self._names[min(both)]!r} cannot be both --numeric and --text.")
        first: dict[str, int] = {}
        for position in sorted(self._candidates | self._target | self._positions("id")):
            name = self._names[position]
            if first.setdefault(name, position) != position:
                line = f", {self._grid.unit} {self._grid.header_line}" if self._grid.header_line else ""
                raise InputError(
                    f"{self._file}{line}: the name {name!r} is repeated, in columns {first[name] + 1} and "
                    f"{position + 1}. Rename one, or pass --number-repeats to number them. "
                    "If the names are on another line, give it with --header-line, or --header-line 0 for none."
                )

    def _require_rows(self) -> None:
        if len(self.head.lines):
            return
        if not len(self._grid.head.lines):
            raise InputError(f"{self._file} has column names but no rows of data.")
        raise InputError(
            f"{self._file} has no label in {self._options.target!r} in {self._scope(self._grid.head)}. "
            "Check --target, or put the labelled rows first."
        )

    def _scope(self, head: Batch) -> str:
        return "any row" if self._grid.is_whole else f"its first {counted(len(head.lines), 'row')}"

    def _find_identifiers(self) -> list[Column]:
        taken = self._positions("columns", "numeric", "text", "drop") | self._target
        named = self._positions("id")
        return [
            Column(position, survey.name, Strings(frozenset({""})))
            for position, survey in self._surveys.items()
            if position in named
            or (
                position not in taken
                and not survey.is_empty
                and survey.names_rows(unnamed=position == 0 and self._lacks_name(position))
            )
        ]

    def _lacks_name(self, position: int) -> bool:
        return self._options.header_line != 0 and not self._grid.names[position]

    def _choose_features(self) -> list[int]:
        """The candidates, less those that are no use unless the user insists on them."""
        insisted = self._positions("columns", "numeric", "text")
        identifiers = {column.position for column in self.identifiers}
        chosen, aside = [], defaultdict(list)
        for position in sorted(self._candidates):
            survey = self._surveys[position]
            if position in insisted:
                chosen.append(position)
            elif survey.is_empty:
                if self._grid.names[position]:
                    aside[f"empty, with no value in {self._scope(self.head)}"].append(survey.name)
            elif position in identifiers:
                aside["identifiers"].append(survey.name)
            elif survey.is_date:
                aside["dates"].append(survey.name)
            else:
                chosen.append(position)
        for reason, names in aside.items():
            warn(f"Set aside as {reason}: {listed(names)}. Name a column in --numeric or --text to use it.")
        if not chosen:
            raise InputError(
                f"{self._file} has no column left to classify by. Its columns are {listed(self._names)}; "
                "choose among them with --columns, or check --delimiter."
            )
        return chosen

    def _read_features(self, chosen: list[int]) -> list[Column]:
        as_text, as_numbers = self._positions("text"), self._positions("numeric")
        numeric = {i for i in chosen if i in as_numbers or (i not in as_text and self._surveys[i].is_numeric)}
        notation = Notation.of(self._surveys[position] for position in numeric)
        features = []
        for position in chosen:
            survey = self._surveys[position]
            kind: Converter = self._strings(position, survey.text_gaps)
            if position in numeric:
                with self.locating(self.head, survey.name):
                    kind = survey.numbers(notation)
            elif position not in as_text and survey.is_boolean:
                kind = Booleans(survey.number_gaps)
            elif position not in as_text:
                if survey.doubt:
                    warn(f"The column {survey.name!r} is read as text: {survey.doubt}. --text confirms that.")
                if len(survey.counts) <= _MOST_CATEGORIES:
                    warn_of_twins(survey.counts, f"The values of {survey.name!r}", "values")
            features.append(Column(position, survey.name, kind))
        return features
