"""Which decimal mark each column of numbers has. Where that cannot be known, ask; never guess."""

import re
from collections.abc import Mapping
from dataclasses import replace

from bayesnb.columns.cells import CellError
from bayesnb.columns.column import Column
from bayesnb.columns.identifiers import Key
from bayesnb.columns.numbers import OTHER_MARK, is_number, reads_two_ways
from bayesnb.columns.survey import Survey

_HUNDREDS = re.compile(r"\D*[1-9]\d\d(?![\d.,]).*")


def with_notation(
    columns: Mapping[Key, Column], surveys: Mapping[Key, Survey], decimal: str | None = None, delimiter: str = ""
) -> dict[Key, Column]:
    """The columns with their marks. In order of authority, those come from the user's ``decimal``, a column's own
    cells, the mark that it had in training, and the other columns."""
    numeric = [name for name, column in columns.items() if column.holds == "number" and column.kind != "date"]
    if decimal:
        return {**columns, **{name: replace(columns[name], decimal=decimal, grouped=True) for name in numeric}}
    shown = {name: _mark_shown(surveys[name]) for name in numeric}
    usual = "," if set(shown.values()) - {""} == {","} else "." * any(shown.values())
    proofs = [(mark, cell) for name in numeric for mark, cells in surveys[name].proofs.items() for cell in cells]
    grouping = {mark for mark, cell in proofs if OTHER_MARK[mark] in cell}
    # One column that is plainly not written as in training shows that the table is of the other convention.
    as_trained = not any({shown[name], columns[name].decimal} == {".", ","} for name in numeric)

    settled = dict(columns)
    for name in numeric:
        if as_trained and columns[name].decimal:
            settled[name] = replace(columns[name], grouped=True)
            continue
        mark = shown[name] or usual
        if not shown[name] and mark not in grouping:
            mark = _mark_without_proof(surveys[name], mark, delimiter)
        settled[name] = replace(columns[name], decimal=mark, grouped=mark in grouping)
    return settled


def _mark_shown(survey: Survey) -> str:
    mark = max(".,", key=lambda mark: len(survey.proofs[mark]))
    return mark if survey.proofs[mark] else ""


def _mark_without_proof(survey: Survey, usual: str, delimiter: str) -> str:
    """The table's ``usual`` mark, which may be unknown, unless the column's cells could then mean two things."""
    cells = survey.cells.tolist() if survey.cells.dtype == object and survey.declared != "number" else []
    doubtful = [cell for cell in dict.fromkeys(cells) if reads_two_ways(cell) and is_number(cell)]
    if not doubtful:
        return usual
    # Semicolons go with decimal commas, and beside 821, 1.156 is likelier to be over a thousand than near one.
    if (
        not usual
        and delimiter != ";"
        and not any(isinstance(cell, str) and _HUNDREDS.fullmatch(cell) for cell in cells)
    ):
        usual = "."
    for cell in doubtful:
        if not usual or usual not in cell:
            raise CellError(
                survey.name,
                cells.index(cell),
                f"{cell.strip()!r} is ambiguous, since its mark may be that of decimals or of thousands. "
                "Read the file with --decimal point or --decimal comma, or store numbers as numbers",
            )
    return usual
