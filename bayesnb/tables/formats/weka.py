"""Weka's ARFF, dense or sparse, through liac-arff."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

import arff
import numpy as np

from bayesnb.core.errors import InputError
from bayesnb.tables.column import Declared
from bayesnb.tables.conversion import Converter
from bayesnb.tables.formats import limits
from bayesnb.tables.formats.grid import Batch, Grid, tidy
from bayesnb.tables.formats.source import Text

_QUOTED = r"'(?:\\.|[^'\\])*+'" + r'|"(?:\\.|[^"\\])*+"'
_WORD = rf"""{_QUOTED}|[^\s,{{}}'"]++"""
_IGNORED = re.compile(rf"({_QUOTED})|(?<!\s)\s*+(?:%.*|(?<=\s)(?=,))")  # Comments, and spaces before a comma.
_ATTRIBUTE = re.compile(rf"@attribute\s+({_WORD})\s*(?:\{{(.*)\}}|(numeric|real|integer|string|date)\b)", re.IGNORECASE)
_TYPES: dict[str, Declared] = {"": "category", "string": "text", "date": "date"}  # The others are numbers.
_WEIGHT = re.compile(r"(?<=\S)[\s,]++\{\s*(\d[\d.]*(?:[eE][+-]?\d+)?)\s*\}$")  # A row's weight, after its values.
_BLANKS = re.compile(rf"({_QUOTED})|\s*+,\s*+|\s++")  # Weka takes tabs and spaces for commas.


def is_arff(text: str) -> bool:
    return bool(re.match(r"(?:\s++|%.*+)*+@relation\s", text, re.IGNORECASE))


class Arff(Grid):
    def __init__(self, text: Text) -> None:
        self.layout = ["ARFF"]
        self.names = []
        self._text = text
        self._line = 0  # The line of the last row that liac-arff was given, and below it that row's weight.
        self._weight = 1.0
        self.declared: dict[int, Declared] = {}
        self._rows = self._decoded()
        self.head = self._batch()

    def rest(self, wanted: Mapping[int, Converter]) -> Iterator[Batch]:
        while not self.is_whole:
            yield self._batch()

    def _batch(self) -> Batch:
        lines, rows, weights = [], [], []
        self.is_whole = True
        for row in self._rows:
            lines.append(self._line)
            rows.append(row)
            weights.append(self._weight)
            if 8 * len(rows) * len(row) > limits.BLOCK_BYTES and len(rows) >= 100:
                self.is_whole = False
                break
        self.share_read = self._text.share_read
        return replace(Batch.of(lines, rows, len(self.names)), weights=np.array(weights) if self.is_weighted else None)

    def _decoded(self) -> Iterator[list[str]]:
        try:
            yield from arff.load(self._plain_lines(), return_type=arff.DENSE_GEN)["data"]
        except InputError:
            raise
        except (arff.ArffException, ValueError, IndexError, TypeError, csv.Error):
            raise InputError(
                f"{self._text.source.name}, line {self._line}: this is not ARFF, or the row does not hold one declared "
                "value for each @attribute. Mend it, or save the table as CSV."
            ) from None

    def _plain_lines(self) -> Iterator[str]:
        """The file's lines, with each attribute redeclared as a string or as a tidy list of values.

        liac-arff knows no dates or ranges, cuts an `integer` 2.5 to 2, and can hang on an odd list of values. So it
        only splits the rows, and the numbers are parsed like any other file's.
        """
        lines = (line.strip() for block in chain([self._text.start], self._text) for line in block.split("\n")[:-1])
        yield "@relation table"
        for self._line, line in enumerate(lines, 1):
            if attribute := _ATTRIBUTE.match(line):
                name, values, kind = attribute.groups()
                position = len(self.names)
                self.declared[position] = _TYPES.get((kind or "").lower(), "number")
                self.names.append(tidy(re.sub(r"\\(.)", r"\1", name[1:-1] if name[0] in "'\"" else name)))
                limits.require_width(self._text.source.name, position + 1)
                yield f"@attribute a{position} " + ("string" if kind else f"{{{', '.join(re.findall(_WORD, values))}}}")
            elif line.lower().startswith("@attribute"):
                raise arff.BadAttributeType
            elif not line.lower().startswith("@relation"):
                yield self._plain_row(_IGNORED.sub(r"\1", line) if "%" in line or " ," in line else line)

    def _plain_row(self, line: str) -> str:
        """The row with commas between its values, and without its weight."""
        self._weight = 1.0
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            self._weight = float(weight[1])
            self.is_weighted = True
            line = line[: weight.start()]
        if line.startswith(("{", "@")) or (line.count(",") >= len(self.names) - 1 and "\t" not in line):
            return line
        return _BLANKS.sub(lambda found: found[1] or ",", line)
