"""Work out from its first lines how a text file separates and quotes its cells."""

from collections import Counter
from contextlib import suppress

from bayesnb.core.errors import InputError
from bayesnb.files.reading.header import ROWS_SEARCHED
from bayesnb.files.reading.names import count_named, folded
from bayesnb.files.reading.options import DELIMITERS, ReadOptions
from bayesnb.files.reading.records import NO_DELIMITER, Dialect, Row


def detect_dialect(name: str, lines: list[str], options: ReadOptions) -> Dialect:
    delimiter = options.delimiter_mark or _delimiter(name, lines, options)
    if options.quoting is not None:
        return Dialect(delimiter, quoted=options.quoting == "standard")
    return Dialect(delimiter, quoted=not (delimiter == "\t" and _quotes_are_text(name, lines)))


def _delimiter(name: str, lines: list[str], options: ReadOptions) -> str:
    """The delimiter that reveals most of the expected names and, next, gives the most even rows.

    A tie goes against the comma, which is the likeliest of them to stand inside numbers and text.
    """
    start = max((options.header_line or 1) - 1, 0)
    lines = lines[start : start + 4 * ROWS_SEARCHED]
    expected = {folded(wanted) for wanted in options.expected_names}

    def merit(delimiter: str) -> tuple[int, float]:
        rows = [record.cells for record in _sample(name, lines, delimiter, options) if not record.is_blank]
        widths = Counter(map(len, rows))
        named = max((count_named(expected, row) for row in rows[:ROWS_SEARCHED]), default=0)
        even = max((count for width, count in widths.items() if width > 1), default=0) / max(len(rows), 1)
        return named, even

    merits = {delimiter: merit(delimiter) for delimiter in DELIMITERS.values()}
    best = max(merits, key=merits.__getitem__)
    first = next((line for line in lines if line.strip()), "")
    if merits[best][1] == 0 or (merits[best][1] < 1 and _is_lone_name(first, lines, best, expected)):
        return NO_DELIMITER
    return best


def _is_lone_name(first: str, lines: list[str], delimiter: str, expected: set[str]) -> bool:
    """Whether the first line heads a single column, as against being the title of a table."""
    if delimiter in first:
        return False
    naming = [line for line in lines if expected & {folded(cell.strip(' "')) for cell in line.split(delimiter)}]
    if naming:
        return naming == [first]
    return 2 * sum(delimiter in line for line in lines) < sum(bool(line.strip()) for line in lines) - 1


def _sample(name: str, lines: list[str], delimiter: str, options: ReadOptions) -> list[Row]:
    """Records for a trial. Faults are left for the real reading to report."""
    with suppress(InputError):
        records, unfinished = Dialect(delimiter, options.quoting != "none").split(name, lines, 1)
        if len(unfinished) < len(records):
            return records
    return [Row(number, line.split(delimiter)) for number, line in enumerate(lines, 1)]


def _quotes_are_text(name: str, lines: list[str]) -> bool:
    """Whether a tab-separated file has bare quotes, as corpora do, rather than a spreadsheet's quoting.

    It has if some line leaves a quote open, and yet every line below the header is a whole row.
    """
    quoting = [line for line in lines if line.startswith('"') or '\t"' in line]
    if not quoting or 2 * len(quoting) > len(lines):
        return False
    tabs = [line.count("\t") for line in lines if line.strip()]
    if len(set(tabs[tabs.index(max(tabs)) :])) > 1:
        return False
    try:
        records, _ = Dialect("\t").split(name, quoting, 1)
    except InputError:
        return True
    return len(records) < len(quoting)
