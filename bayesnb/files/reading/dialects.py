"""How a text file separates and quotes its cells. CleverCSV judges that; the names we expect narrow its choice."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import clevercsv

from bayesnb.core.errors import InputError
from bayesnb.files.reading import limits
from bayesnb.files.reading.header import ROWS_SEARCHED, Row
from bayesnb.files.reading.names import count_named, folded
from bayesnb.files.reading.options import DELIMITERS, QUOTES, ReadOptions

NO_DELIMITER = "\x1f"  # For a file of one column, whose commas belong to its cells.
_PADDING = r"(?<=\S)(?: *\t[ \t]*| {2,})"  # Between aligned columns, whose cells may hold single spaces.


class QuoteError(InputError):
    """A quote opens a cell that never properly closes, and so swallows the lines below it."""

    def __init__(self, name: str, line: int) -> None:
        super().__init__(
            f"{name}, line {line}: a quote opens a cell and does not close it. Close the quote, or "
            "pass --quoting none if quotes are ordinary characters in this file."
        )


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'  # Or none, where quotes are ordinary characters.
    escaped: bool = False  # Whether a quote within a cell follows a backslash, as in R and Weka.
    padded: bool = False

    @property
    def keywords(self) -> dict[str, Any]:
        """For the `csv` module and for pandas, given `standardised` text."""
        quoting = {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        return {"delimiter": self.delimiter, "skipinitialspace": True, **quoting}

    def standardised(self, text: str) -> str:
        """The same cells on the same lines, in plain CSV. A quoted NA gains a space, to tell it from a bare one."""
        if self.padded:
            text = re.sub(_PADDING, "\t", text)
        if self.escaped:
            text = re.sub(r"""\\([\\%'"])""", lambda match: match[1] * (1 + (match[1] == self.quote)), text)
        if self.quote and (quoted := f"{self.quote}NA{self.quote}") in text:
            edge = rf"[^{re.escape(self.delimiter)}\n]"
            text = re.sub(rf"{quoted}(?<!{edge}....)(?!{edge})", f"{self.quote}NA {self.quote}", text)
        return text

    def split(self, name: str, lines: list[str], first_line: int) -> tuple[list[Row], list[str]]:
        """The rows in some lines, and the lines of a last row whose quote is still open.

        A misplaced quote within one line loses nothing, and is let pass. One that joins lines may be
        hiding whole rows in a cell, so such a row must be quoted exactly by the rules.
        """
        reader = csv.reader((line + "\n" for line in [*lines, ""]), **self.keywords)  # An open quote swallows the last.
        rows = []
        start = 0
        usual_limit = csv.field_size_limit(limits.LONGEST_CELL)  # The whole process shares it, so it is put back.
        try:
            for cells in reader:
                if reader.line_num > len(lines):
                    break
                if reader.line_num > start + 1 and not self._is_well_quoted(lines[start : reader.line_num]):
                    raise QuoteError(name, first_line + start)
                rows.append(Row(first_line + start, cells if lines[start].strip() else []))
                start = reader.line_num
        except csv.Error:
            if reader.line_num > start + 1000:
                raise QuoteError(name, first_line + start) from None
            raise InputError(
                f"{name}, line {first_line + start}: a cell is longer than the limit of "
                f"{limits.LONGEST_CELL:,} characters. Shorten it, or check --delimiter and --quoting."
            ) from None
        finally:
            csv.field_size_limit(usual_limit)
        return rows, lines[start:]

    def trial(self, lines: list[str]) -> list[Row]:
        """No rows if there is a fault, which is left for the real reading to report."""
        with suppress(InputError):
            return self.split("", self.standardised("\n".join(lines)).split("\n"), 1)[0]
        return []

    def _is_well_quoted(self, lines: list[str]) -> bool:
        padding = re.compile(f"{self.quote} +(?={re.escape(self.delimiter)}|$)")
        trimmed = lines if self.delimiter == " " else [padding.sub(self.quote, line) for line in lines]
        with suppress(csv.Error):
            return len(list(csv.reader((line + "\n" for line in trimmed), strict=True, **self.keywords))) == 1
        return False


def detect_dialect(lines: list[str], options: ReadOptions) -> Dialect:
    lines = [line for line in lines[max((options.header_line or 1) - 1, 0) :] if line.strip()] or [""]
    top = lines[:ROWS_SEARCHED]
    marks = [options.delimiter] if options.delimiter else _revealing(top, options)
    escaping = [line for line in lines[ROWS_SEARCHED:] if '\\"' in line][:20]
    shortened = (line[:300] + line[300:][-100:] + "\n" for line in top + escaping)
    found = clevercsv.Detector().detect(re.sub("\0|(?<![^ \n]) | +(?=\n)", "", "".join(shortened)), delimiters=marks)
    mark = found.delimiter if found and found.delimiter in marks else max(marks, key=top[0].count)
    if len(marks) > 1 and mark not in top[0] and (mark == " " or 2 * sum(mark in line for line in top) < len(top)):
        mark = NO_DELIMITER  # The first line heads one column, and is not the title of a table.
    quote = QUOTES[options.quoting] if options.quoting else _quote(mark, lines)
    dialect = Dialect(mark, quote, escaped=quote == "'" or bool(quote and found and found.escapechar == "\\"))

    if options.delimiter or not {" ", "\t"} & set(marks):
        return dialect
    padded = replace(dialect, delimiter="\t", padded=True)
    even = max(_widths(dialect, top).values(), default=0)
    aligned = _widths(padded, top)
    # Where both readings are even: a header does not skip columns, and single spaces between words join a phrase.
    hole = mark == "\t" and "\t\t" in top[0].strip() and options.header_line != 0
    phrases = mark == " " and even == len(top) and not re.search(r"""[\d"'] \S|\S [-\d]""", "\n".join(top[1:]))
    if len(aligned) == 1 and aligned.total() + (hole or phrases) > max(even, len(top) / 2):
        return padded
    is_prose = mark == " " and len(marks) > 1 and 2 * even <= len(top)
    return replace(dialect, delimiter=NO_DELIMITER) if is_prose else dialect


def _revealing(lines: list[str], options: ReadOptions) -> list[str]:
    """The delimiters that show most of the expected names in one line; of those, any that are in every line."""
    expected = {folded(name) for name in options.expected_names}

    def named(mark: str, lines: list[str]) -> int:
        rows = ([cell.strip(" '\"") for cell in line.split(mark)] for line in lines if expected)
        return max((count_named(expected, row) for row in rows), default=0)

    if named(NO_DELIMITER, lines[:1]) and not any(named(mark, lines[1:]) for mark in ",;\t|"):
        return [NO_DELIMITER]
    shown = {mark: named(mark, lines) for mark in DELIMITERS.values()}
    marks = [mark for mark in shown if shown[mark] == max(shown.values())]
    everywhere = [mark for mark in marks if mark != " " and all(mark in line for line in lines)]
    return everywhere + [" "] * (" " in marks) if everywhere else marks


def _quote(mark: str, lines: list[str]) -> str:
    """CleverCSV takes Weka's escaped quotes for text, and sees too few lines to know of a corpus's bare ones."""
    text = "\n".join(lines)
    start = rf"(?<![^{re.escape(mark)}\n]) ?"
    if "'" in text:
        rest, cells = re.subn(rf"{start}'(?:\\.|''|[^'\\])*+' ?(?![^{re.escape(mark)}\n])", "", text)
        if cells and not re.search(f"{start}['\"]", rest):
            return "'"
    # Quotes are text if some line leaves one open, and yet every line below the header is a whole row.
    if mark == "\t" and (quoting := [line for line in lines if '"' in line]):
        tabs = [line.count("\t") for line in lines]
        whole = tabs[tabs.index(max(tabs)) :]
        if len(set(whole)) == 1 and 2 * len(whole) > len(tabs) and len(Dialect(mark).trial(quoting)) < len(quoting):
            return ""
    return '"'


def _widths(dialect: Dialect, lines: list[str]) -> Counter[int]:
    return Counter(len(row.cells) for row in dialect.trial([line.rstrip(" ") for line in lines]) if row.cells[1:])
