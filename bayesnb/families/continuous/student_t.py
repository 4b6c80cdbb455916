"""x | class k ~ StudentT(νₖ, μₖ, Σₖ): a Gaussian whose spread varies from row to row, giving heavy tails.

No fixed set of statistics is sufficient, so this family keeps its rows, and its cost grows with them.
"""

from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np

from bayesnb.core.labels import Labels
from bayesnb.core.records import saved
from bayesnb.core.table import Name, Table
from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.continuous.rows import Rows
from bayesnb.families.interface import SummaryOptions


@saved("StudentT")
@dataclass(frozen=True)
class StudentT(Gaussian):
    """The Gaussian statistics, which find degenerate columns, with every row in ``rows``."""

    needs_rows: ClassVar[bool] = True

    @classmethod
    def summarise(cls, table: Table, columns: tuple[Name, ...], labels: Labels, options: SummaryOptions) -> Self:
        return cls.beside(Gaussian.summarise(table, columns, labels, options), table, labels)

    @classmethod
    def beside(cls, gaussian: Gaussian, table: Table, labels: Labels) -> Self:
        """The heavy-tailed model of the rows that ``gaussian`` summarises."""
        columns = gaussian.columns
        rows = Rows(table.numbers(columns).astype(np.float64), labels.codes, labels.row_weights)
        statistics = {field.name: getattr(gaussian, field.name) for field in fields(gaussian)}
        return replace(cls(**statistics), rows=rows.select(np.arange(len(columns))))
