"""What a study needs to know of each table, beside its scores."""

from dataclasses import dataclass

from bayesnb.core.table import Name, Table
from bayesnb.evaluation import internals
from bayesnb.evaluation.study.ladder import Ladder
from bayesnb.plug_in import PlugInClassifier


@dataclass(frozen=True)
class Described:
    """``rows`` are the labelled ones. ``parameters`` are those that the plug-in classifier has to estimate."""

    rows: int
    classes: int
    columns: int
    parameters: int
    plug_in_covariance: str
    grouped: bool
    overlap: float
    sha256: str

    @classmethod
    def of(cls, ladder: Ladder, plug_in: PlugInClassifier) -> "Described":
        data = ladder.data
        classes, blocks = len(data.classes), internals.blocks_of(data.table, plug_in.family)
        of_blocks = sum(_parameters(data.table, family, columns, classes, plug_in) for family, columns in blocks)
        return cls(
            rows=len(data.labelled),
            classes=classes,
            columns=sum(len(columns) for _, columns in blocks),
            parameters=classes - 1 + of_blocks,
            plug_in_covariance=plug_in.covariance,
            grouped=data.groups is not None,
            overlap=ladder.overlap,
            sha256=data.fingerprint,
        )


def _parameters(table: Table, family: str, columns: tuple[Name, ...], classes: int, plug_in: PlugInClassifier) -> int:
    size = len(columns)
    if internals.is_continuous(family):
        matrix = size * (size + 1) // 2
        return classes * size + {"tied": matrix, "diagonal": classes * size}.get(plug_in.covariance, classes * matrix)
    if internals.is_text(family):
        split = internals.splitter(plug_in.tokenizer)
        return classes * len({word for text in table.series(columns[0]).dropna() for word in split(str(text))})
    if family == "categorical":
        return classes * sum(max(table.series(column).nunique() - 1, 0) for column in columns)
    return classes * size
