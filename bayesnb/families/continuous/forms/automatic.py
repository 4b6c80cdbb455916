"""A full covariance while its posterior is quick and has rows to learn from, and a factor one past that."""

from dataclasses import dataclass

from bayesnb.core.records import saved
from bayesnb.families.continuous.forms.factor import FACTOR
from bayesnb.families.continuous.forms.form import FULL, Form

MOST_ENTRIES = 15_000  # Classes × columns². The default number of draws then fills about 1 GB.
MOST_COLUMNS_FOR_FEW_ROWS = 64  # In a table with no more rows than columns.


@saved("Automatic")
@dataclass(frozen=True)
class Automatic(Form):
    """Its statistics serve either form, so a stream need not know how many rows and classes are to come."""

    @property
    def plug_in(self) -> Form:
        return FULL

    def keeps_scatter(self, columns: int) -> bool:
        return FACTOR.keeps_scatter(columns)

    def resolved(self, classes: int, rows: float, columns: int) -> Form:
        few_rows = columns > MOST_COLUMNS_FOR_FEW_ROWS and rows <= columns
        return FACTOR if few_rows or classes * columns**2 > MOST_ENTRIES else FULL


AUTOMATIC = Automatic("auto", "the covariance is full, or has factors if the table is wide")
