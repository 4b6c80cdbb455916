"""The target column. Labels stay text, so that `NA`, `None`, `01` and `1` are four classes."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from bayesnb.columns.cells import cleaned, plain_spelling
from bayesnb.columns.column import Column
from bayesnb.columns.conversion import Converter
from bayesnb.core.errors import InputError, counted, listed, warn
from bayesnb.core.labels import marks_of_no_label
from bayesnb.files.reading.grid import Batch, Grid
from bayesnb.files.reading.options import Hints, ReadOptions

_MOST_COMPARED = 10_000


class LabelColumn:
    """Reads a file's labels block by block, and keeps what must be said about them at the end."""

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
        """The rows that have a label. The others go before their cells are read, as they may be notes."""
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
    """Point out values that a reader would take for one."""
    spellings = defaultdict(list)
    for value in sorted(values):
        spellings[plain_spelling(value)].append(value)
    if twins := [value for group in spellings.values() if len(group) > 1 for value in group]:
        warn(
            f"{subject} include {listed(twins)}, which differ only in letter case or punctuation. "
            f"They count as different {plural}; if they are the same, spell them alike."
        )
