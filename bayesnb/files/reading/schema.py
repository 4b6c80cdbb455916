"""Give each column of a file its part: target, identifier, feature of some kind, or none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from bayesnb.core.errors import InputError, counted, listed, warn
from bayesnb.files.reading.grid import Batch, Grid
from bayesnb.files.reading.inference import Survey, notation_of
from bayesnb.files.reading.kinds import Booleans, CellError, Converter, Strings
from bayesnb.files.reading.labels import LabelColumn, find_labels, warn_of_twins
from bayesnb.files.reading.names import folded, locate, numbered
from bayesnb.files.reading.options import Hints, ReadOptions

_MOST_CATEGORIES = 50  # More values than this are free text, in which letter case is no slip.


class Schema:
    """Settled from a file's head, and binding on the rest. Columns are known by their positions."""

    def __init__(self, file: str, grid: Grid, options: ReadOptions, hints: Hints) -> None:
        names = [name or f"column_{position + 1}" for position, name in enumerate(grid.names)]
        self.names = numbered(names) if options.number_repeats else names
        self.name, self.grid = file, grid
        self._options = options = self._hinted(options, hints)
        remedy = " To treat it as gaps, pass --absent-as-gaps." if hints.absent == "refuse" else ""
        self._found = locate(file, self.names, options.expected_names, remedy)
        self._target = set() if options.target is None else set(self._found[options.target])
        offered = self._positions("columns") or set(range(len(names)))
        self._candidates = offered - self._positions("drop", "id") - self._target
        self._refuse_repeats()
        for name, (position, *_) in self._found.items():
            self.names[position] = name  # The caller's spelling, so that `table[target]` works.

        self.target, self.labels, self.head = options.target, None, grid.head
        if options.target is not None:
            position = self._found[options.target][0]
            kind = self._strings(position, ["", *options.unlabelled])
            self.labels = LabelColumn(position, options.target, kind, position in grid.declared, hints.keep_unlabelled)
            self.head = self.labels.labelled(grid.head)
        self._require_rows()
        self._surveys = {
            i: Survey(name, self.head.cells[i], options, grid.declared.get(i)) for i, name in enumerate(self.names)
        }
        self.identifiers = self._find_identifiers()
        self.features = self._read_features(self._choose_features())

    @contextmanager
    def locating(self, block: Batch, name: str) -> Iterator[None]:
        """Say where in the file a bad cell of this block and column stands."""
        try:
            yield
        except CellError as error:
            place = f"{self.name}, {self.grid.unit} {block.lines[error.row]}, column {name!r}"
            raise InputError(f"{place}: {error}.") from None

    def _hinted(self, options: ReadOptions, hints: Hints) -> ReadOptions:
        """The options, with what the hints say of columns that the options do not mention."""
        if hints.absent == "gaps":
            options = self._without_absent(options)
        taken = set(map(folded, options.expected_names))
        spare = {name: self.grid.head.cells[i] for i, name in enumerate(self.names) if folded(name) not in taken}
        if hints.classes and options.target is None:
            options = replace(options, target=find_labels(self.name, spare, hints.classes))
        present = {folded(name) for name in spare if name != options.target}
        return replace(options, id=(*options.id, *(name for name in hints.identifiers if folded(name) in present)))

    def _without_absent(self, options: ReadOptions) -> ReadOptions:
        here = set(map(folded, self.names))
        absent = [name for name in options.columns if folded(name) not in here]
        if len(absent) in (0, len(options.columns)):
            return options
        warn(f"{self.name} has no column {listed(absent)}, which is treated as gaps.")
        named = options.columns, options.numeric, options.text
        columns, numeric, text = ([name for name in names if folded(name) in here] for names in named)
        return replace(options, columns=columns, numeric=numeric, text=text)

    def _strings(self, position: int, gaps: Iterable[str]) -> Strings:
        verbatim = self.grid.declared.get(position) == "text" and self.grid.head.cells[position].dtype == object
        return Strings(frozenset(gaps), verbatim)

    def _positions(self, *settings: str) -> set[int]:
        names = [name for setting in settings for name in getattr(self._options, setting)]
        return {position for name in names for position in self._found[name]}

    def _refuse_repeats(self) -> None:
        if self._target & self._positions("drop", "id"):
            raise InputError(f"The target {self._options.target!r} cannot also be in --drop or --id.")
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

    def _find_identifiers(self) -> dict[int, Converter]:
        taken = self._positions("columns", "numeric", "text", "drop") | self._target
        unnamed = self._options.header_line != 0 and not self.grid.names[0]
        free = ((i, survey) for i, survey in self._surveys.items() if i not in taken and not survey.is_empty)
        found = {i for i, survey in free if survey.names_rows(unnamed and i == 0)}
        return dict.fromkeys(sorted(found | self._positions("id")), Strings(frozenset({""})))

    def _choose_features(self) -> list[int]:
        """The candidates, less those that are no use unless the user insists on them."""
        insisted = self._positions("columns", "numeric", "text")
        chosen, aside = [], defaultdict(list)
        for position in sorted(self._candidates):
            survey = self._surveys[position]
            if position in insisted:
                chosen.append(position)
            elif survey.is_empty:
                if self.grid.names[position]:
                    aside[f"empty, with no value in {self._scope(self.head)}"].append(survey.name)
            elif position in self.identifiers:
                aside["identifiers"].append(survey.name)
            elif survey.is_date:
                aside["dates"].append(survey.name)
            else:
                chosen.append(position)
        for reason, names in aside.items():
            warn(f"Set aside as {reason}: {listed(names)}. Name a column in --numeric or --text to use it.")
        if not chosen:
            raise InputError(
                f"{self.name} has no column left to classify by. Its columns are {listed(self.names)}; "
                "choose among them with --columns, or check --delimiter."
            )
        return chosen

    def _read_features(self, chosen: list[int]) -> dict[int, Converter]:
        as_text, as_numbers = self._positions("text"), self._positions("numeric")
        numeric = {i for i in chosen if i in as_numbers or (i not in as_text and self._surveys[i].is_numeric)}
        notation = notation_of(self._surveys[position] for position in numeric)
        features = {}
        for position in chosen:
            survey = self._surveys[position]
            kind: Converter = self._strings(position, survey.text_gaps)
            if position in numeric:
                with self.locating(self.head, survey.name):
                    kind = survey.numbers(*notation)
            elif position not in as_text and survey.is_boolean:
                kind = Booleans(survey.number_gaps)
            elif position not in as_text:
                if survey.doubt:
                    warn(f"The column {survey.name!r} is read as text: {survey.doubt}. --text confirms that.")
                if len(survey.counts) <= _MOST_CATEGORIES:
                    warn_of_twins(survey.counts, f"The values of {survey.name!r}", "values")
            features[position] = kind
        return features
